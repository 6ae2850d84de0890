//! Normalization layers.

use rten_simd::SimdOp;
use rten_vecmath::{Normalize, NormalizeOptions, Sum, SumSquare, SumSquareSub};

use super::Matrix;
use crate::Error;
use crate::nn::weights::Weights;

pub(crate) struct LayerNorm {
    gain: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl LayerNorm {
    pub(crate) fn load(weights: &Weights, name: &str, width: usize, epsilon: f32) -> Result<Self, Error> {
        let gain = weights.vector(&format!("{name}.weight"), width)?;
        Ok(Self { gain, bias: weights.vector(&format!("{name}.bias"), width)?, epsilon })
    }

    pub(crate) fn apply(&self, input: Matrix) -> Matrix {
        input.map_rows(|row| {
            let mean = Sum::new(row).dispatch() / row.len() as f32;
            let variance = SumSquareSub::new(row, mean).dispatch() / row.len() as f32;
            let options = NormalizeOptions {
                pre_scale_bias: mean,
                scale: (variance + self.epsilon).sqrt().recip(),
                element_scale: Some(&self.gain),
                bias: 0.0,
                element_bias: Some(&self.bias),
            };
            Normalize::new_mut(row, options).dispatch();
        })
    }
}

pub(crate) struct RmsNorm {
    gain: Vec<f32>,
    epsilon: f32,
}

impl RmsNorm {
    pub(crate) fn load(weights: &Weights, name: &str, width: usize, epsilon: f32) -> Result<Self, Error> {
        Ok(Self { gain: weights.vector(&format!("{name}.weight"), width)?, epsilon })
    }

    /// A row wider than the norm, such as one that holds several heads, is normalized part by part.
    pub(crate) fn apply(&self, input: Matrix) -> Matrix {
        input.map_rows(|row| {
            for part in row.chunks_exact_mut(self.gain.len()) {
                let mean_square = SumSquare::new(part).dispatch() / part.len() as f32;
                let scale = (mean_square + self.epsilon).sqrt().recip();
                part.iter_mut().zip(&self.gain).for_each(|(value, gain)| *value *= scale * gain);
            }
        })
    }
}
