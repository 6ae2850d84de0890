//! The decoder that Llama and Qwen share. Qwen2 adds biases, and Qwen3 a norm for each head.

use rayon::prelude::*;
use rten_simd::SimdUnaryOp;
use rten_vecmath::Silu;

use super::config::Config;
use super::rope::{Rope, Rotations};
use crate::Error;
use crate::folder::Folder;
use crate::nn::weights::{Table, Weights};
use crate::nn::{Head, Linear, Matrix, Quantized, RmsNorm};

pub(super) struct Decoder {
    embeddings: Table,
    layers: Vec<Layer>,
    norm: RmsNorm,
    output: Linear,
    rope: Rope,
    key_value_heads: usize,
}

/// What the decoder remembers of one conversation.
pub(super) struct Cache {
    layers: Vec<Vec<Head>>,
    tokens: usize,
}

impl Decoder {
    pub(super) fn load(folder: &Folder, config: &Config) -> Result<Self, Error> {
        let weights = Weights::open(folder)?;
        let (width, vocabulary) = (config.shape.hidden_size, config.shape.vocab_size);
        let output = if config.tie_word_embeddings { "model.embed_tokens" } else { "lm_head" };
        let layers = (0..config.shape.num_hidden_layers).map(|index| Layer::load(&weights, config, index));
        Ok(Self {
            embeddings: weights.table("model.embed_tokens.weight", vocabulary, width)?,
            layers: layers.collect::<Result<_, _>>()?,
            norm: RmsNorm::load(&weights, "model.norm", width, config.rms_norm_eps)?,
            output: Linear::load(&weights, output, width, vocabulary)?,
            rope: Rope::new(&config.rope(), config.head_size())
                .map_err(|reason| Error::unsupported(&folder.name, reason))?,
            key_value_heads: config.key_value_heads(),
        })
    }

    pub(super) fn new_cache(&self) -> Cache {
        let heads = vec![Head::default(); self.key_value_heads];
        Cache { layers: vec![heads; self.layers.len()], tokens: 0 }
    }

    /// Reads more tokens, at least one, and returns the last one's hidden state.
    pub(super) fn read(&self, ids: &[u32], cache: &mut Cache) -> Result<Matrix, Error> {
        let rotations = self.rope.at(cache.tokens..cache.tokens + ids.len());
        let mut hidden = self.embeddings.gather(ids.iter().copied())?;
        for (layer, heads) in self.layers.iter().zip(&mut cache.layers) {
            hidden = layer.attend(&hidden, &rotations, heads, cache.tokens).plus(&hidden);
            hidden = layer.feed_forward(&hidden).plus(&hidden);
        }
        cache.tokens += ids.len();
        Ok(hidden.select([ids.len() - 1]))
    }

    /// The logits of the token that follows a hidden state.
    pub(super) fn predict(&self, hidden: Matrix) -> Vec<f32> {
        self.output.apply(&self.norm.apply(hidden)).values
    }
}

struct Layer {
    attention_norm: RmsNorm,
    query: Linear,
    key: Linear,
    value: Linear,
    /// For queries and for keys.
    head_norms: Option<(RmsNorm, RmsNorm)>,
    head_size: usize,
    attention_output: Linear,
    feed_forward_norm: RmsNorm,
    gate: Linear,
    up: Linear,
    down: Linear,
}

impl Layer {
    fn load(weights: &Weights, config: &Config, index: usize) -> Result<Self, Error> {
        let name = |part: &str| format!("model.layers.{index}.{part}");
        let linear = |part, inputs, outputs| Linear::load(weights, &name(part), inputs, outputs);
        let norm = |part, width| RmsNorm::load(weights, &name(part), width, config.rms_norm_eps);
        let (width, inner, head_size) = (config.shape.hidden_size, config.shape.intermediate_size, config.head_size());
        let query_width = config.shape.num_attention_heads.saturating_mul(head_size);
        let key_width = config.key_value_heads().saturating_mul(head_size);
        Ok(Self {
            attention_norm: norm("input_layernorm", width)?,
            query: linear("self_attn.q_proj", width, query_width)?,
            key: linear("self_attn.k_proj", width, key_width)?,
            value: linear("self_attn.v_proj", width, key_width)?,
            head_norms: if weights.has(&name("self_attn.q_norm.weight")) {
                Some((norm("self_attn.q_norm", head_size)?, norm("self_attn.k_norm", head_size)?))
            } else {
                None
            },
            head_size,
            attention_output: linear("self_attn.o_proj", query_width, width)?,
            feed_forward_norm: norm("post_attention_layernorm", width)?,
            gate: linear("mlp.gate_proj", width, inner)?,
            up: linear("mlp.up_proj", width, inner)?,
            down: linear("mlp.down_proj", inner, width)?,
        })
    }

    /// Adds the new tokens to `heads`, which hold `earlier` ones, and attends to all that precede.
    fn attend(&self, hidden: &Matrix, rotations: &Rotations, heads: &mut [Head], earlier: usize) -> Matrix {
        let input = Quantized::new(&self.attention_norm.apply(hidden.clone()));
        let mut queries = self.query.apply_quantized(&input);
        let mut keys = self.key.apply_quantized(&input);
        let values = self.value.apply_quantized(&input);
        if let Some((query_norm, key_norm)) = &self.head_norms {
            (queries, keys) = (query_norm.apply(queries), key_norm.apply(keys));
        }
        let (queries, keys) = (rotations.apply(queries), rotations.apply(keys));

        // Several query heads share each stored head, and go through it together.
        let size = self.head_size;
        let sharers = queries.width / keys.width;
        let mix = |(index, head): (usize, &mut Head)| {
            for (key, value) in keys.rows().zip(values.rows()) {
                head.push(&key[index * size..][..size], &value[index * size..][..size]);
            }
            let own = queries.rows().flat_map(|row| row.chunks(size).skip(index * sharers).take(sharers));
            let scores = head.scores(&own.collect::<Vec<_>>());
            head.mix(scores, (size as f32).sqrt().recip(), |row| earlier + row / sharers + 1)
        };
        let mixed: Vec<_> = heads.par_iter_mut().enumerate().map(mix).collect();

        let mut context = Matrix::zeros(queries.height(), queries.width);
        for (token, row) in context.rows_mut().enumerate() {
            for (head, out) in row.chunks_mut(size).enumerate() {
                out.copy_from_slice(&mixed[head / sharers].row(token * sharers + head % sharers)[..size]);
            }
        }
        self.attention_output.apply(&context)
    }

    fn feed_forward(&self, hidden: &Matrix) -> Matrix {
        let input = Quantized::new(&self.feed_forward_norm.apply(hidden.clone()));
        let mut inner = self.gate.apply_quantized(&input).map_rows(|row| Silu {}.map_mut(row));
        let up = self.up.apply_quantized(&input);
        inner.values.iter_mut().zip(up.values).for_each(|(gate, up)| *gate *= up);
        self.down.apply(&inner)
    }
}
