//! Writes tiny models with seeded random weights, for architectures too large to download.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::PathBuf;

use serde_json::{Map, Value, json};
use tempfile::TempDir;

/// Not a multiple of any vector or block size, so that every remainder is exercised.
const WIDTH: usize = 72;
const INNER: usize = 100;
const LAYERS: usize = 2;
const SPECIAL_TOKENS: [&str; 3] = ["<s>", "</s>", "<unk>"];
const VOCABULARY: usize = SPECIAL_TOKENS.len() + 26 + 1;

/// Uses whitespace control, a Python method and both helper functions, as real templates do.
const TEMPLATE: &str = "{{ bos_token }}{% set year = strftime_now('%Y') %}
{% for message in messages %}
    {% if not message.role.startswith('user') %}{{ raise_exception('users only') }}{% endif %}
{{ message['content'].strip() }}{{ eos_token }}
{%- endfor %}
{% if add_generation_prompt and tools is none %}a{% endif %}";

pub(crate) struct Tiny {
    folder: TempDir,
}

type Shapes = Vec<(String, Vec<usize>)>;

impl Tiny {
    pub(crate) fn name(&self) -> &str {
        self.folder.path().to_str().unwrap()
    }

    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    /// Sets top-level keys of a JSON file, which need not exist yet.
    pub(crate) fn set(&self, file: &str, changes: Value) {
        let mut all: Map<_, _> =
            fs::read(self.path(file)).map_or_else(|_| Map::new(), |bytes| serde_json::from_slice(&bytes).unwrap());
        all.extend(changes.as_object().unwrap().clone());
        fs::write(self.path(file), Value::Object(all).to_string()).unwrap();
    }

    /// A model whose tokens are the letters and the space.
    fn new(model_type: &str) -> Self {
        let model = Self { folder: TempDir::new().unwrap() };
        model.set(
            "config.json",
            json!({
                "model_type": model_type, "vocab_size": VOCABULARY, "hidden_size": WIDTH,
                "intermediate_size": INNER, "num_hidden_layers": LAYERS, "num_attention_heads": 4,
                "max_position_embeddings": 128,
            }),
        );
        let letters = ('a'..='z').chain([' ']).map(String::from);
        let tokens = SPECIAL_TOKENS.map(String::from).into_iter().chain(letters);
        let vocabulary: Map<_, _> = tokens.zip((0..).map(Value::from)).collect();
        let added = SPECIAL_TOKENS.map(|token| {
            json!({
                "id": vocabulary[token], "content": token, "special": true, "normalized": false,
                "single_word": false, "lstrip": false, "rstrip": false,
            })
        });
        model.set(
            "tokenizer.json",
            json!({
                "version": "1.0", "added_tokens": added, "decoder": {"type": "Fuse"},
                "post_processor": {"type": "BertProcessing", "cls": ["<s>", 0], "sep": ["</s>", 1]},
                "model": {"type": "BPE", "vocab": vocabulary, "merges": [], "unk_token": "<unk>"},
            }),
        );
        model
    }

    pub(crate) fn bert() -> Self {
        let model = Self::new("bert");
        model.set(
            "config.json",
            json!({
                "hidden_act": "gelu", "layer_norm_eps": 1e-12, "type_vocab_size": 2,
                "id2label": {"0": "NEUTRAL", "1": "CONTRADICTION", "2": "ENTAILMENT"},
            }),
        );
        let mut shapes = Shapes::new();
        for (kind, rows) in [("word", VOCABULARY), ("position", 128), ("token_type", 2)] {
            add(&mut shapes, &format!("bert.embeddings.{kind}_embeddings"), &[rows, WIDTH], false);
        }
        add(&mut shapes, "bert.embeddings.LayerNorm", &[WIDTH], true);
        add(&mut shapes, "bert.pooler.dense", &[WIDTH, WIDTH], true);
        add(&mut shapes, "classifier", &[3, WIDTH], true);
        for layer in 0..LAYERS {
            let mut add = |part: &str, shape: &[usize]| {
                add(&mut shapes, &format!("bert.encoder.layer.{layer}.{part}"), shape, true);
            };
            for part in ["self.query", "self.key", "self.value", "output.dense"] {
                add(&format!("attention.{part}"), &[WIDTH, WIDTH]);
            }
            add("attention.output.LayerNorm", &[WIDTH]);
            add("intermediate.dense", &[INNER, WIDTH]);
            add("output.dense", &[WIDTH, INNER]);
            add("output.LayerNorm", &[WIDTH]);
        }
        model.write_weights("model.safetensors", &shapes, "F32");
        model
    }

    /// Llama is tied and in two shards, Qwen2 has biases, and Qwen3 has wider, normalized heads.
    pub(crate) fn chat(model_type: &str, dtype: &str) -> Self {
        let model = Self::new(model_type);
        let (tied, biased, normed) = (model_type == "llama", model_type == "qwen2", model_type == "qwen3");
        let head = if normed { 40 } else { WIDTH / 4 };
        model.set(
            "config.json",
            json!({
                "hidden_act": "silu", "rms_norm_eps": 1e-6, "num_key_value_heads": 2, "head_dim": head,
                "tie_word_embeddings": tied,
            }),
        );
        model.set(
            "tokenizer_config.json",
            json!({
                "chat_template": TEMPLATE, "bos_token": "<s>", "eos_token": "</s>",
            }),
        );
        let mut shapes = Shapes::new();
        add(&mut shapes, "model.embed_tokens", &[VOCABULARY, WIDTH], false);
        add(&mut shapes, "model.norm", &[WIDTH], false);
        for layer in 0..LAYERS {
            let mut add = |part: &str, shape: &[usize], bias| {
                add(&mut shapes, &format!("model.layers.{layer}.{part}"), shape, bias);
            };
            add("input_layernorm", &[WIDTH], false);
            add("self_attn.q_proj", &[4 * head, WIDTH], biased);
            add("self_attn.k_proj", &[2 * head, WIDTH], biased);
            add("self_attn.v_proj", &[2 * head, WIDTH], biased);
            add("self_attn.o_proj", &[WIDTH, 4 * head], false);
            add("post_attention_layernorm", &[WIDTH], false);
            add("mlp.gate_proj", &[INNER, WIDTH], false);
            add("mlp.up_proj", &[INNER, WIDTH], false);
            add("mlp.down_proj", &[WIDTH, INNER], false);
            if normed {
                add("self_attn.q_norm", &[head], false);
                add("self_attn.k_norm", &[head], false);
            }
        }
        if tied {
            let mut map = Map::new();
            for (index, shapes) in shapes.chunks(shapes.len().div_ceil(2)).enumerate() {
                let file = format!("model-{index}.safetensors");
                model.write_weights(&file, shapes, dtype);
                map.extend(shapes.iter().map(|(name, _)| (name.clone(), file.clone().into())));
            }
            model.set("model.safetensors.index.json", json!({"metadata": {}, "weight_map": map}));
        } else {
            add(&mut shapes, "lm_head", &[VOCABULARY, WIDTH], false);
            model.write_weights("model.safetensors", &shapes, dtype);
        }
        model
    }

    fn write_weights(&self, file: &str, shapes: &[(String, Vec<usize>)], dtype: &str) {
        let mut header = json!({"__metadata__": {"format": "pt"}});
        let mut data = Vec::new();
        for (name, shape) in shapes {
            let start = data.len();
            for value in random_values(name).take(shape.iter().product()) {
                match dtype {
                    "F16" => data.extend(rten_simd::f16::from_f32(value).to_bits().to_le_bytes()),
                    "BF16" => data.extend(&value.to_le_bytes()[2..]),
                    _ => data.extend(value.to_le_bytes()),
                }
            }
            header[name] = json!({"dtype": dtype, "shape": shape, "data_offsets": [start, data.len()]});
        }
        let header = header.to_string().into_bytes();
        let length = (header.len() as u64).to_le_bytes().to_vec();
        fs::write(self.path(file), [length, header, data].concat()).unwrap();
    }
}

fn add(shapes: &mut Shapes, name: &str, shape: &[usize], bias: bool) {
    shapes.push((format!("{name}.weight"), shape.to_vec()));
    if bias {
        shapes.push((format!("{name}.bias"), vec![shape[0]]));
    }
}

/// Knuth's linear congruential generator, so that no library's update can change the weights.
fn random_values(name: &str) -> impl Iterator<Item = f32> {
    let step = |state: u64| state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
    let mut state = name.bytes().fold(0, |state, byte| step(state ^ u64::from(byte)));
    let centre = if name.to_lowercase().ends_with("norm.weight") { 1.0 } else { 0.0 };
    std::iter::repeat_with(move || {
        state = step(state);
        centre + ((state >> 40) as f32 / (1 << 24) as f32 - 0.5) * 0.6
    })
}
