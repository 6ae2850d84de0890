//! The `config.json` of a BERT, RoBERTa or DeBERTa classifier.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::architecture::{Architecture, Shape};

/// The most tokens read at once. These models were trained on no more.
const MAX_TOKENS: usize = 512;

#[derive(Clone, Copy, Deserialize, PartialEq)]
pub(crate) enum Family {
    #[serde(rename = "bert")]
    Bert,
    #[serde(rename = "roberta", alias = "xlm-roberta")]
    Roberta,
    #[serde(rename = "deberta-v2")]
    Deberta,
}

#[derive(Deserialize)]
pub(crate) struct Config {
    #[serde(rename = "model_type")]
    pub(crate) family: Family,
    #[serde(flatten)]
    pub(crate) shape: Shape,
    pub(crate) type_vocab_size: usize,
    pub(crate) layer_norm_eps: f32,
    pad_token_id: Option<u32>,
    position_embedding_type: Option<String>,
    #[serde(default)]
    id2label: BTreeMap<usize, String>,

    // DeBERTa's own settings.
    position_biased_input: Option<bool>,
    position_buckets: Option<i64>,
    max_relative_positions: Option<i64>,
    conv_kernel_size: Option<usize>,
    norm_rel_ebd: Option<String>,
    pooler_hidden_act: Option<String>,
    #[serde(default)]
    relative_attention: bool,
    #[serde(default)]
    share_att_key: bool,
    #[serde(default)]
    pos_att_type: serde_json::Value,
}

impl Config {
    pub(crate) fn head_size(&self) -> usize {
        self.shape.hidden_size / self.shape.num_attention_heads
    }

    /// The row of the position table that the first token takes, if the model has such a table.
    pub(crate) fn first_position(&self) -> Option<usize> {
        match self.family {
            Family::Bert => Some(0),
            Family::Roberta => Some(self.pad_token_id.unwrap_or(1) as usize + 1),
            Family::Deberta => self.position_biased_input.unwrap_or(true).then_some(0),
        }
    }

    pub(crate) fn max_tokens(&self) -> usize {
        let first = self.first_position().unwrap_or(0);
        self.shape.max_position_embeddings.saturating_sub(first).min(MAX_TOKENS)
    }

    /// How many buckets DeBERTa sorts distances into, in each direction.
    pub(crate) fn buckets(&self) -> usize {
        positive(self.position_buckets).unwrap_or(0)
    }

    /// The distance that falls in DeBERTa's last bucket.
    pub(crate) fn max_distance(&self) -> usize {
        positive(self.max_relative_positions).unwrap_or(self.shape.max_position_embeddings)
    }

    /// For each output, its place in `[entailment, neutral, contradiction]`. A two-way model's
    /// "not entailment" counts as neutral, since it does not claim a contradiction.
    pub(crate) fn label_places(&self) -> Option<Vec<usize>> {
        let place = |label: &String| match label.to_lowercase().replace(['-', ' '], "_").as_str() {
            "entailment" => Some(0),
            "neutral" | "not_entailment" | "non_entailment" => Some(1),
            "contradiction" => Some(2),
            _ => None,
        };
        let places: Vec<_> = self.id2label.values().map(place).collect::<Option<_>>()?;
        (places.len() >= 2 && places.contains(&0)).then_some(places)
    }

    fn is_deberta_v3_layout(&self) -> bool {
        // A list in some configs, and "p2c|c2p" in others.
        let terms = self.pos_att_type.to_string();
        self.relative_attention
            && self.share_att_key
            && terms.contains("c2p")
            && terms.contains("p2c")
            && self.buckets() >= 2
            && self.norm_rel_ebd.as_deref() == Some("layer_norm")
            && self.pooler_hidden_act.as_deref().is_none_or(|name| name == "gelu")
            && self.conv_kernel_size.unwrap_or(0) == 0
    }
}

fn positive(setting: Option<i64>) -> Option<usize> {
    setting.and_then(|value| usize::try_from(value).ok()).filter(|&value| value > 0)
}

impl Architecture for Config {
    const MODEL_TYPES: &[&str] = &["bert", "roberta", "xlm-roberta", "deberta-v2"];
    const OPTIONAL_FILES: &[&str] = &[];

    fn check(&self) -> Result<(), String> {
        if self.label_places().is_none() {
            let labels: Vec<_> = self.id2label.values().take(5).collect();
            Err(format!("its labels are {labels:?}, not entailment, neutral and contradiction"))
        } else if self.position_embedding_type.as_ref().is_some_and(|kind| kind != "absolute") {
            Err("its position embeddings are not absolute".into())
        } else if self.family == Family::Deberta && !self.is_deberta_v3_layout() {
            Err("its attention is not laid out as DeBERTa-v3's is".into())
        } else {
            let fits = self.shape.hidden_size.checked_rem(self.shape.num_attention_heads) == Some(0)
                && self.max_tokens() >= 32;
            self.shape.check("gelu", fits)
        }
    }
}
