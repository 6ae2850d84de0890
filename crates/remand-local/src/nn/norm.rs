//! Normalization layers.

use rten_simd::SimdOp;
use rten_vecmath::{Normalize, NormalizeOptions, Sum, SumSquareSub};

use super::Matrix;
use crate::Error;
use crate::weights::Weights;

pub(crate) struct LayerNorm {
    gain: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl LayerNorm {
    pub(crate) fn load(
        weights: &Weights,
        name: &str,
        width: usize,
        epsilon: f32,
    ) -> Result<Self, Error> {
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
