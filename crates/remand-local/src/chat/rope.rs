//! Rotary position embeddings.

use std::f64::consts::TAU;

use serde::Deserialize;

use crate::nn::Matrix;

#[derive(Clone, Default, Deserialize)]
pub(super) struct RopeConfig {
    pub(super) rope_theta: Option<f64>,
    rope_type: Option<String>,
    /// The older name of `rope_type`. Some configs have both.
    r#type: Option<String>,
    factor: Option<f64>,
    low_freq_factor: Option<f64>,
    high_freq_factor: Option<f64>,
    original_max_position_embeddings: Option<f64>,
}

/// How a model's context was stretched after its first training.
#[derive(Clone, Copy)]
pub(super) enum Scaling {
    /// Slows every rotation by this factor.
    Linear(f64),
    /// Slows rotations of under `low` turns in the first context, and spares those of over `high`.
    Llama3 { factor: f64, low: f64, high: f64, context: f64 },
}

impl RopeConfig {
    pub(super) fn scaling(&self) -> Result<Scaling, String> {
        let kind = self.rope_type.as_deref().or(self.r#type.as_deref()).unwrap_or("default");
        let scaling = || match kind {
            "default" => Some(Scaling::Linear(1.0)),
            "linear" => self.factor.map(Scaling::Linear),
            "llama3" => Some(Scaling::Llama3 {
                factor: self.factor?,
                low: self.low_freq_factor?,
                high: self.high_freq_factor?,
                context: self.original_max_position_embeddings?,
            }),
            _ => None,
        };
        scaling().ok_or_else(|| format!("its `{kind}` rope scaling is unsupported or incomplete"))
    }
}

impl Scaling {
    fn apply(self, frequency: f64) -> f64 {
        match self {
            Self::Linear(factor) => frequency / factor,
            Self::Llama3 { factor, low, high, context } => {
                let spared = ((context * frequency / TAU - low) / (high - low)).clamp(0.0, 1.0);
                frequency * (spared + (1.0 - spared) / factor)
            }
        }
    }
}

pub(super) struct Rope {
    /// Radians a token, for each pair of a head's values.
    frequencies: Vec<f64>,
}

impl Rope {
    pub(super) fn new(config: &RopeConfig, head_size: usize) -> Result<Self, String> {
        let (theta, scaling) = (config.rope_theta.unwrap_or(10_000.0), config.scaling()?);
        let frequency = |pair| scaling.apply(theta.powf(-2.0 * pair as f64 / head_size as f64));
        Ok(Self { frequencies: (0..head_size / 2).map(frequency).collect() })
    }

    /// The rotations of a run of tokens, which all layers share.
    pub(super) fn at(&self, positions: std::ops::Range<usize>) -> Rotations {
        let turn = |position| {
            let angles = self.frequencies.iter().map(|frequency| position as f64 * frequency);
            angles.map(|angle| (angle.sin() as f32, angle.cos() as f32)).collect()
        };
        Rotations(positions.map(turn).collect())
    }
}

/// For each token, the sine and cosine of each pair's angle.
pub(super) struct Rotations(Vec<Vec<(f32, f32)>>);

impl Rotations {
    pub(super) fn apply(&self, mut heads: Matrix) -> Matrix {
        for (row, angles) in heads.rows_mut().zip(&self.0) {
            for head in row.chunks_exact_mut(2 * angles.len()) {
                let (front, back) = head.split_at_mut(angles.len());
                for ((x, y), (sin, cos)) in front.iter_mut().zip(back).zip(angles) {
                    (*x, *y) = (*x * cos - *y * sin, *y * cos + *x * sin);
                }
            }
        }
        heads
    }
}
