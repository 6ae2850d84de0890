//! The settings files of a Llama or Qwen model.

use serde::Deserialize;

use super::rope::RopeConfig;
use crate::architecture::{Architecture, Shape};

pub(super) const GENERATION_CONFIG: &str = "generation_config.json";
pub(super) const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
pub(super) const CHAT_TEMPLATE: &str = "chat_template.jinja";

#[derive(Deserialize)]
pub(super) struct Config {
    #[serde(flatten)]
    pub(super) shape: Shape,
    pub(super) rms_norm_eps: f32,
    pub(super) eos_token_id: Option<TokenIds>,
    #[serde(default)]
    pub(super) tie_word_embeddings: bool,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    #[serde(default)]
    use_sliding_window: bool,
    /// `transformers` 5 writes this one, and earlier versions the next two.
    rope_parameters: Option<RopeConfig>,
    rope_scaling: Option<RopeConfig>,
    rope_theta: Option<f64>,
}

impl Config {
    pub(super) fn key_value_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.shape.num_attention_heads)
    }

    pub(super) fn head_size(&self) -> usize {
        self.head_dim.or(self.shape.hidden_size.checked_div(self.shape.num_attention_heads)).unwrap_or(0)
    }

    pub(super) fn rope(&self) -> RopeConfig {
        let mut rope = self.rope_scaling.clone().or(self.rope_parameters.clone()).unwrap_or_default();
        rope.rope_theta = rope.rope_theta.or(self.rope_theta);
        rope
    }
}

impl Architecture for Config {
    const MODEL_TYPES: &[&str] = &["llama", "qwen2", "qwen3"];
    const OPTIONAL_FILES: &[&str] = &[GENERATION_CONFIG, TOKENIZER_CONFIG, CHAT_TEMPLATE];

    fn check(&self) -> Result<(), String> {
        let fits = self.shape.num_attention_heads.checked_rem(self.key_value_heads()) == Some(0)
            && self.head_size().is_multiple_of(2);
        self.shape.check("silu", fits)?;
        if self.use_sliding_window {
            Err("it uses sliding-window attention".into())
        } else {
            self.rope().scaling().map(drop)
        }
    }
}

/// The maker's own choice of sampling settings and stop tokens.
#[derive(Default, Deserialize)]
pub(super) struct GenerationConfig {
    pub(super) eos_token_id: Option<TokenIds>,
    pub(super) do_sample: Option<bool>,
    pub(super) temperature: Option<f64>,
    pub(super) top_k: Option<usize>,
    pub(super) top_p: Option<f64>,
    pub(super) repetition_penalty: Option<f32>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum TokenIds {
    One(u32),
    Many(Vec<u32>),
}

impl TokenIds {
    pub(super) fn as_slice(&self) -> &[u32] {
        match self {
            Self::One(id) => std::slice::from_ref(id),
            Self::Many(ids) => ids,
        }
    }
}
