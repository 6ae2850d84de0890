//! What the `config.json` of any transformer says, and what each kind of model adds.

use serde::Deserialize;
use serde::de::DeserializeOwned;

/// The `config.json` of one kind of model.
pub(crate) trait Architecture: DeserializeOwned {
    /// The values of `model_type` that can be run.
    const MODEL_TYPES: &[&str];
    /// Files that are used if the model has them.
    const OPTIONAL_FILES: &[&str];

    /// Says which setting cannot be run, if there is one.
    fn check(&self) -> Result<(), String>;
}

/// The sizes of a transformer, under the names that `transformers` gives them.
#[derive(Deserialize)]
pub(crate) struct Shape {
    pub(crate) vocab_size: usize,
    pub(crate) hidden_size: usize,
    pub(crate) intermediate_size: usize,
    pub(crate) num_hidden_layers: usize,
    pub(crate) num_attention_heads: usize,
    pub(crate) max_position_embeddings: usize,
    hidden_act: String,
}

impl Shape {
    /// `fits` says whether the sizes that only one kind of model has agree with these.
    pub(crate) fn check(&self, activation: &str, fits: bool) -> Result<(), String> {
        if self.hidden_act != activation {
            Err(format!("its activation is `{}`, not {activation}", self.hidden_act))
        } else if !fits || self.num_hidden_layers == 0 {
            Err("the sizes in its config.json do not fit together".into())
        } else {
            Ok(())
        }
    }
}
