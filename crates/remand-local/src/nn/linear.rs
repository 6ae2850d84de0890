//! Dense layers in int8, where nearly all of a model's time goes.
//!
//! Transformers carry a few activations that are tens to thousands of times larger than the rest.
//! With one scale for a row they would round the others to nothing, so both weights and inputs
//! get a scale for each [`GROUP`] of values. Each group is also rotated first, which evens out its
//! values and, being done to both sides, leaves their dot product as it was.

use rayon::prelude::*;

use super::kernel::{Block, GROUP, Group, Kernel, PANEL, WEIGHT_LIMIT};
use super::{Matrix, ROWS_PER_TASK, TILE_ROWS, vectorized, with_tile_rows};
use crate::Error;
use crate::nn::weights::Weights;

/// Multiplications that are worth handing to another thread.
const WORK_PER_TASK: usize = 1 << 18;

/// A layer's input, quantized once for all the layers that read it.
pub(crate) struct Quantized {
    groups: Vec<Group>,
    groups_per_row: usize,
}

impl Quantized {
    pub(crate) fn new(matrix: &Matrix) -> Self {
        let (groups_per_row, limit) = (matrix.width.div_ceil(GROUP), Kernel::best().input_limit());
        let mut groups = vec![Group::ZERO; matrix.height() * groups_per_row];
        groups
            .par_chunks_exact_mut(groups_per_row)
            .zip(matrix.values.par_chunks_exact(matrix.width))
            .with_min_len(ROWS_PER_TASK)
            .for_each(|(groups, row)| quantize(row, limit, groups));
        Self { groups, groups_per_row }
    }
}

fn quantize(row: &[f32], limit: f32, groups: &mut [Group]) {
    vectorized(
        #[inline(always)]
        || {
            let (whole, rest) = row.as_chunks();
            for (group, values) in groups.iter_mut().zip(whole) {
                *group = Group::new(&rotate(*values), limit);
            }
            if let Some(last) = groups.get_mut(whole.len()) {
                let mut padded = [0.0; GROUP];
                padded[..rest.len()].copy_from_slice(rest);
                *last = Group::new(&rotate(padded), limit);
            }
        },
    );
}

/// The Hadamard transform, scaled to keep lengths. It spreads each value over the whole group.
#[inline(always)]
fn rotate(mut values: [f32; GROUP]) -> [f32; GROUP] {
    for _ in 0..GROUP.ilog2() {
        let before = values;
        for pair in 0..GROUP / 2 {
            values[pair] = before[2 * pair] + before[2 * pair + 1];
            values[pair + GROUP / 2] = before[2 * pair] - before[2 * pair + 1];
        }
    }
    for value in &mut values {
        *value /= (GROUP as f32).sqrt();
    }
    values
}

pub(crate) struct Linear {
    panels: Vec<Panel>,
    outputs: usize,
    kernel: Kernel,
}

/// The weights of [`PANEL`] outputs.
struct Panel {
    blocks: Vec<Block>,
    bias: [f32; PANEL],
}

impl Linear {
    /// Loads `{name}.weight`, and `{name}.bias` if there is one.
    pub(crate) fn load(weights: &Weights, name: &str, inputs: usize, outputs: usize) -> Result<Self, Error> {
        let table = weights.table(&format!("{name}.weight"), outputs, inputs)?;
        let bias = format!("{name}.bias");
        let bias = if weights.has(&bias) { weights.vector(&bias, outputs)? } else { Vec::new() };
        let panels = (0..table.rows).into_par_iter().step_by(PANEL).map(|first| {
            let rows = first..table.rows.min(first + PANEL);
            Ok(Panel::new(&table.read(rows.clone())?, bias.get(rows).unwrap_or_default()))
        });
        let panels = panels.collect::<Result<_, Error>>()?;
        Ok(Self { panels, outputs: table.rows, kernel: Kernel::best() })
    }

    pub(crate) fn apply(&self, input: &Matrix) -> Matrix {
        self.apply_quantized(&Quantized::new(input))
    }

    pub(crate) fn apply_quantized(&self, input: &Quantized) -> Matrix {
        let rows: Vec<_> = input.groups.chunks_exact(input.groups_per_row).collect();
        let mut output = Matrix::zeros(rows.len(), self.outputs);

        // Each panel owns a vertical stripe of the output.
        let mut stripes: Vec<_> = self.panels.iter().map(|_| Vec::with_capacity(rows.len())).collect();
        for row in output.rows_mut() {
            stripes.iter_mut().zip(row.chunks_mut(PANEL)).for_each(|(all, part)| all.push(part));
        }
        let work_per_panel = input.groups.len() * GROUP * PANEL;
        self.panels.par_iter().zip(stripes).with_min_len(WORK_PER_TASK.div_ceil(work_per_panel.max(1))).for_each(
            |(panel, mut stripe)| {
                for (rows, out) in rows.chunks(TILE_ROWS).zip(stripe.chunks_mut(TILE_ROWS)) {
                    with_tile_rows!(rows.len(), R => panel.apply::<R>(self.kernel, rows, out));
                }
            },
        );
        output
    }
}

impl Panel {
    fn new(weights: &Matrix, biases: &[f32]) -> Self {
        let mut groups = vec![Group::ZERO; weights.width.div_ceil(GROUP)];
        let mut blocks = vec![Block::ZERO; groups.len()];
        for (output, row) in weights.rows().enumerate() {
            quantize(row, WEIGHT_LIMIT, &mut groups);
            blocks.iter_mut().zip(&groups).for_each(|(block, group)| block.set(output, group));
        }
        let mut bias = [0.0; PANEL];
        bias[..biases.len()].copy_from_slice(biases);
        Self { blocks, bias }
    }

    fn apply<const R: usize>(&self, kernel: Kernel, rows: &[&[Group]], out: &mut [&mut [f32]]) {
        #[repr(align(64))]
        struct Aligned<T>(T);

        let Aligned(sums) = &mut Aligned([self.bias; R]);
        kernel.accumulate(&self.blocks, std::array::from_fn(|row| rows[row]), sums);
        for (out, sums) in out.iter_mut().zip(sums) {
            out.copy_from_slice(&sums[..out.len()]);
        }
    }
}
