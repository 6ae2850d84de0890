//! The encoder and classifier. Sequences lie end to end in one matrix, so nothing is padded.

use std::ops::Range;

use rayon::prelude::*;
use rten_simd::SimdUnaryOp;
use rten_vecmath::Tanh;

use super::config::{Config, Family};
use super::relative::{Distances, Relative};
use crate::Error;
use crate::nn::{Head, LayerNorm, Linear, Matrix, Quantized, gelu};
use crate::weights::{Table, Weights};

/// A premise and a hypothesis as the model reads them, with its special tokens.
pub(super) struct Sequence {
    pub(super) ids: Vec<u32>,
    /// Where the hypothesis starts.
    pub(super) second: usize,
}

pub(super) struct Encoder {
    embeddings: Embeddings,
    layers: Vec<Layer>,
    pooler: Linear,
    classifier: Linear,
    family: Family,
}

impl Encoder {
    pub(super) fn load(weights: &Weights, config: &Config, labels: usize) -> Result<Self, Error> {
        let (root, pooler, classifier) = match config.family {
            Family::Bert => ("bert", "bert.pooler.dense", "classifier"),
            Family::Roberta => ("roberta", "classifier.dense", "classifier.out_proj"),
            Family::Deberta => ("deberta", "pooler.dense", "classifier"),
        };
        let distances = (config.family == Family::Deberta).then(|| Distances::load(weights, config));
        let distances = distances.transpose()?;
        let layers = (0..config.shape.num_hidden_layers)
            .map(|index| Layer::load(weights, config, &format!("{root}.encoder.layer.{index}"), distances.as_ref()));
        Ok(Self {
            embeddings: Embeddings::load(weights, config, &format!("{root}.embeddings"))?,
            layers: layers.collect::<Result<_, _>>()?,
            pooler: Linear::load(weights, pooler, config.shape.hidden_size, config.shape.hidden_size)?,
            classifier: Linear::load(weights, classifier, config.shape.hidden_size, labels)?,
            family: config.family,
        })
    }

    /// A row of logits for each sequence.
    pub(super) fn classify(&self, sequences: &[Sequence]) -> Result<Matrix, Error> {
        let mut hidden = Matrix::zeros(0, self.embeddings.words.width);
        let mut spans = Vec::new();
        for sequence in sequences {
            spans.push(hidden.height()..hidden.height() + sequence.ids.len());
            hidden.values.extend(self.embeddings.apply(sequence)?.values);
        }
        for (index, layer) in self.layers.iter().enumerate() {
            // The classifier reads each first token alone, so the last layer computes no others.
            hidden = layer.apply(hidden, &spans, index + 1 == self.layers.len());
        }
        let pooled = self.pooler.apply(&hidden).map_rows(|row| match self.family {
            Family::Deberta => gelu(row),
            Family::Bert | Family::Roberta => Tanh {}.map_mut(row),
        });
        Ok(self.classifier.apply(&pooled))
    }
}

struct Embeddings {
    words: Table,
    positions: Option<Matrix>,
    segments: Option<Matrix>,
    norm: LayerNorm,
}

impl Embeddings {
    fn load(weights: &Weights, config: &Config, name: &str) -> Result<Self, Error> {
        let width = config.shape.hidden_size;
        let table = |kind, rows| weights.table(&format!("{name}.{kind}_embeddings.weight"), rows, width);
        let positions = config.first_position().map(|first| {
            table("position", config.shape.max_position_embeddings)?.read(first..first + config.max_tokens())
        });
        let segments = config.type_vocab_size;
        let segments = (segments > 0).then(|| table("token_type", segments)?.read(0..segments));
        Ok(Self {
            words: table("word", config.shape.vocab_size)?,
            positions: positions.transpose()?,
            segments: segments.transpose()?,
            norm: LayerNorm::load(weights, &format!("{name}.LayerNorm"), width, config.layer_norm_eps)?,
        })
    }

    fn apply(&self, sequence: &Sequence) -> Result<Matrix, Error> {
        let mut hidden = self.words.gather(sequence.ids.iter().copied())?;
        if let Some(segments) = &self.segments {
            let segment = |at| usize::from(at >= sequence.second).min(segments.height() - 1);
            hidden = hidden.plus(&segments.select((0..sequence.ids.len()).map(segment)));
        }
        if let Some(positions) = &self.positions {
            hidden = hidden.plus(positions);
        }
        Ok(self.norm.apply(hidden))
    }
}

struct Layer {
    query: Linear,
    key: Linear,
    value: Linear,
    /// One for each head in DeBERTa, and otherwise empty.
    relative: Vec<Relative>,
    head_size: usize,
    attention_output: Linear,
    attention_norm: LayerNorm,
    expand: Linear,
    contract: Linear,
    output_norm: LayerNorm,
}

impl Layer {
    fn load(weights: &Weights, config: &Config, name: &str, distances: Option<&Distances>) -> Result<Self, Error> {
        let (width, inner) = (config.shape.hidden_size, config.shape.intermediate_size);
        let linear = |part: &str, inputs, outputs| Linear::load(weights, &format!("{name}.{part}"), inputs, outputs);
        let norm = |part| LayerNorm::load(weights, &format!("{name}.{part}"), width, config.layer_norm_eps);
        let suffix = if config.family == Family::Deberta { "_proj" } else { "" };
        let projection = |part| linear(&format!("attention.self.{part}{suffix}"), width, width);
        let (query, key) = (projection("query")?, projection("key")?);
        Ok(Self {
            relative: distances.map(|distances| distances.project(&query, &key)).unwrap_or_default(),
            query,
            key,
            value: projection("value")?,
            head_size: config.head_size(),
            attention_output: linear("attention.output.dense", width, width)?,
            attention_norm: norm("attention.output.LayerNorm")?,
            expand: linear("intermediate.dense", width, inner)?,
            contract: linear("output.dense", inner, width)?,
            output_norm: norm("output.LayerNorm")?,
        })
    }

    /// With `first_only`, the result has one row for each sequence: that of its first token.
    fn apply(&self, mut hidden: Matrix, spans: &[Range<usize>], first_only: bool) -> Matrix {
        let mut input = Quantized::new(&hidden);
        let keys = self.key.apply_quantized(&input);
        let values = self.value.apply_quantized(&input);
        let mut query_spans = spans.to_vec();
        if first_only {
            hidden = hidden.select(spans.iter().map(|span| span.start));
            input = Quantized::new(&hidden);
            query_spans = (0..spans.len()).map(|row| row..row + 1).collect();
        }
        let queries = self.query.apply_quantized(&input);

        let mut context = Matrix::zeros(hidden.height(), hidden.width);
        for (span, query_span) in spans.iter().zip(query_spans) {
            let attend = |head| {
                let part = |matrix, rows| self.head_rows(matrix, rows, head);
                let queries = part(&queries, &query_span);
                self.attend(head, &queries, &part(&keys, span), &part(&values, span))
            };
            let heads: Vec<_> = (0..hidden.width / self.head_size).into_par_iter().map(attend).collect();
            for (index, row) in query_span.enumerate() {
                for (out, head) in context.row_mut(row).chunks_mut(self.head_size).zip(&heads) {
                    out.copy_from_slice(&head.row(index)[..self.head_size]);
                }
            }
        }

        let hidden = self.attention_norm.apply(self.attention_output.apply(&context).plus(&hidden));
        let inner = self.expand.apply(&hidden).map_rows(gelu);
        self.output_norm.apply(self.contract.apply(&inner).plus(&hidden))
    }

    fn head_rows<'a>(&self, matrix: &'a Matrix, rows: &Range<usize>, head: usize) -> Vec<&'a [f32]> {
        rows.clone().map(|row| &matrix.row(row)[head * self.head_size..][..self.head_size]).collect()
    }

    fn attend(&self, index: usize, queries: &[&[f32]], keys: &[&[f32]], values: &[&[f32]]) -> Matrix {
        let mut head = Head::default();
        keys.iter().zip(values).for_each(|(key, value)| head.push(key, value));
        let mut scores = head.scores(queries);
        let mut terms = 1;
        if let Some(relative) = self.relative.get(index) {
            relative.add_to(&mut scores, queries, keys);
            terms = 3;
        }
        head.mix(scores, ((terms * self.head_size) as f32).sqrt().recip(), |_| keys.len())
    }
}
