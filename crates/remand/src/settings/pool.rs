//! A `[pools.NAME]` table.

use serde::Deserialize;
use serde_json::Value;

use crate::Error;

/// Far more than anyone has keys or regions for.
const MAX_MEMBERS: usize = 64;

/// Several models under one name. They are equals, such as one model under several keys or in several clouds.
///
/// ```
/// use remand::{Agent, Pool, Provider};
///
/// let agent = Agent::builder()
///     .add_provider("east", Provider::at("http://127.0.0.1:8000/v1"))
///     .add_provider("west", Provider::at("http://127.0.0.1:8001/v1"))
///     .add_pool("main", Pool::of(["east/qwen", "west/qwen"]).weights([3.0, 1.0]))
///     .model("main")
///     .build()?;
/// # Ok::<(), remand::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `models`")]
#[non_exhaustive]
pub struct Pool {
    /// Its members, each as `provider/model`.
    pub models: Vec<String>,
    /// Each member's share of the traffic. Default: all the same.
    #[serde(default)]
    pub weights: Vec<f64>,
}

impl Pool {
    /// A pool of these models, with equal weights.
    pub fn of(models: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { models: models.into_iter().map(Into::into).collect(), weights: Vec::new() }
    }

    /// Gives each member's share of the traffic, in order.
    #[must_use]
    pub fn weights(self, weights: impl IntoIterator<Item = f64>) -> Self {
        Self { weights: weights.into_iter().collect(), ..self }
    }

    pub(super) fn from_value(table: Value) -> Result<Self, Error> {
        Self::deserialize(table).map_err(|error| Error::Settings(error.to_string()))
    }

    /// Each member with its weight, where the mean is 1.
    pub(crate) fn members(&self) -> Result<impl Iterator<Item = (&str, f64)>, String> {
        let count = self.models.len();
        if !(1..=MAX_MEMBERS).contains(&count) {
            return Err(format!("`models` has {count}; give from 1 to {MAX_MEMBERS}"));
        }
        let weights = if self.weights.is_empty() { vec![1.0; count] } else { self.weights.clone() };
        if weights.len() != count || !weights.iter().all(|weight| weight.is_finite() && *weight > 0.0) {
            return Err(format!("`weights` needs a number above 0 for each of the {count} models"));
        }
        let mean = weights.iter().map(|weight| weight / count as f64).sum::<f64>();
        Ok(self.models.iter().zip(weights).map(move |(model, weight)| (model.trim(), weight / mean)))
    }
}
