//! The few operations that both kinds of transformer are made of.
//!
//! Each row of a result depends on its own input row alone, and is summed in a fixed order. So
//! neither the rest of a batch nor the number of threads can change a token's result by one bit.

mod attention;
mod kernel;
mod linear;
mod norm;
mod pool;
pub(crate) mod weights;

use std::f32::consts::FRAC_1_SQRT_2;
use std::slice::{ChunksExact, ChunksExactMut};

use rayon::prelude::*;
use rten_simd::{Isa, SimdOp};

pub(crate) use attention::{Columns, Head};
pub(crate) use linear::{Linear, Quantized};
pub(crate) use norm::{LayerNorm, RmsNorm};
pub(crate) use pool::on_workers;

/// Rows that are worth handing to another thread.
const ROWS_PER_TASK: usize = 16;

/// A row-major matrix, usually with one row for each token.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Matrix {
    pub(crate) values: Vec<f32>,
    pub(crate) width: usize,
}

impl Matrix {
    pub(crate) fn zeros(height: usize, width: usize) -> Self {
        Self { values: vec![0.0; height * width], width }
    }

    pub(crate) fn height(&self) -> usize {
        self.values.len() / self.width
    }

    pub(crate) fn row(&self, index: usize) -> &[f32] {
        &self.values[index * self.width..][..self.width]
    }

    pub(crate) fn row_mut(&mut self, index: usize) -> &mut [f32] {
        &mut self.values[index * self.width..][..self.width]
    }

    pub(crate) fn rows(&self) -> ChunksExact<'_, f32> {
        self.values.chunks_exact(self.width)
    }

    pub(crate) fn rows_mut(&mut self) -> ChunksExactMut<'_, f32> {
        self.values.chunks_exact_mut(self.width)
    }

    /// Changes every row, in parallel.
    pub(crate) fn map_rows(mut self, change: impl Fn(&mut [f32]) + Send + Sync) -> Self {
        self.values.par_chunks_exact_mut(self.width).with_min_len(ROWS_PER_TASK).for_each(change);
        self
    }

    pub(crate) fn select(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        let values = rows.into_iter().flat_map(|row| self.row(row)).copied().collect();
        Self { values, width: self.width }
    }

    pub(crate) fn plus(mut self, other: &Self) -> Self {
        add(&mut self.values, &other.values);
        self
    }
}

/// Adds the product of `left` and `right` to `sums`.
pub(crate) fn add_product(sums: &mut Matrix, left: &Matrix, right: &Matrix) {
    vectorized(
        #[inline(always)]
        || {
            for (sums, factors) in sums.rows_mut().zip(left.rows()) {
                for (factor, terms) in factors.iter().zip(right.rows()) {
                    for (sum, term) in sums.iter_mut().zip(terms) {
                        *sum += factor * term;
                    }
                }
            }
        },
    );
}

pub(crate) fn add(sums: &mut [f32], terms: &[f32]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}

pub(crate) fn softmax(values: &mut [f32]) {
    rten_vecmath::Softmax::new_mut(values).dispatch();
}

/// GELU by formula 7.1.28 of Abramowitz and Stegun, which has erf to 3e-7 without an exponential.
pub(crate) fn gelu(values: &mut [f32]) {
    const SERIES: [f32; 7] = [4.30638e-5, 2.765672e-4, 1.520143e-4, 9.270527e-3, 4.228201e-2, 7.052308e-2, 1.0];
    vectorized(
        #[inline(always)]
        || {
            for value in values {
                let distance = value.abs();
                let mut series = SERIES[0];
                for term in &SERIES[1..] {
                    series = series * (distance * FRAC_1_SQRT_2) + term;
                }
                for _ in 0..4 {
                    series *= series;
                }
                *value = 0.5 * (*value + distance - distance / series);
            }
        },
    );
}

/// Compiles plain loops once for each vector width, and runs the widest that this CPU has.
/// The closure, and what it calls, must be `#[inline(always)]`.
#[inline(always)]
fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    struct Work<F>(F);

    impl<T, F: FnOnce() -> T> SimdOp for Work<F> {
        type Output = T;

        #[inline(always)]
        fn eval<I: Isa>(self, _: I) -> T {
            self.0()
        }
    }
    Work(work).dispatch()
}

/// Calls a function whose const parameter is the number of rows in a tile, 1 to [`TILE_ROWS`].
macro_rules! with_tile_rows {
    ($count:expr, $rows:ident => $call:expr) => {
        with_tile_rows!($count, $rows => $call, 1 2 3 4 5 6)
    };
    ($count:expr, $rows:ident => $call:expr, $($case:literal)*) => {
        match $count {
            $($case => {
                const $rows: usize = $case;
                $call
            })*
            _ => unreachable!("a tile has 1 to TILE_ROWS rows"),
        }
    };
}
use with_tile_rows;

/// The most rows whose sums fit in vector registers together.
const TILE_ROWS: usize = 6;
