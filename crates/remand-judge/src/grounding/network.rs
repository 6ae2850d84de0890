//! The small fitted network that turns a claim's features into the odds that it is unsupported.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

/// One hidden layer beside a linear term.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Network {
    /// The names of the features, in order.
    pub features: Vec<String>,
    /// The linear term.
    pub linear: Neuron,
    /// Each adds its `tanh`, times its gain.
    pub hidden: Vec<(f32, Neuron)>,
    /// What a word adds when the evidence lacks it: less than 0 for those that faithful rewordings bring in.
    #[serde(default)]
    pub stems: BTreeMap<String, f32>,
}

/// A weighted sum.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Neuron {
    /// Added to the sum.
    pub bias: f32,
    /// One for each feature.
    pub weights: Vec<f32>,
}

impl Neuron {
    /// The sum for these features.
    pub fn sum(&self, features: &[f32]) -> f32 {
        self.bias + self.weights.iter().zip(features).map(|(weight, feature)| weight * feature).sum::<f32>()
    }
}

impl Network {
    /// The log of the odds that a claim with these features is unsupported.
    pub fn log_odds(&self, features: &[f32], new_stems: &[String]) -> f32 {
        let words = new_stems.iter().filter_map(|stem| self.stems.get(stem)).sum::<f32>()
            / (new_stems.len().max(1) as f32).sqrt();
        words
            + self.linear.sum(features)
            + self.hidden.iter().map(|(gain, neuron)| gain * neuron.sum(features).tanh()).sum::<f32>()
    }
}

fn load(json: &str) -> Network {
    serde_json::from_str(json).expect("the built-in weights are valid")
}

pub(super) static LEXICAL: LazyLock<Network> = LazyLock::new(|| load(include_str!("fitted/lexical.json")));
pub(super) static WITH_MODEL: LazyLock<Network> = LazyLock::new(|| load(include_str!("fitted/model.json")));
