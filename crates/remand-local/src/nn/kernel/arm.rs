//! The kernel for 64-bit Arm. Loops are over constants and by index, so that they unroll.
#![allow(clippy::needless_range_loop)]

use std::arch::aarch64::*;

use bytemuck::cast;

use super::{Block, Group, PANEL, QUADS, Sums, WEIGHT_BIAS, groups_at};

/// Multiplies two quads at a time into 16 bits, where 2 × 127 × 127 fits, before widening.
#[target_feature(enable = "neon")]
pub(super) fn neon<const R: usize>(blocks: &[Block], rows: [&[Group]; R], sums: &mut Sums<R>) {
    const LANES: usize = 4;

    let bias = vdupq_n_s8(WEIGHT_BIAS.cast_signed());
    for (index, block) in blocks.iter().enumerate() {
        let groups = groups_at(rows, index);
        for v in 0..PANEL / LANES {
            let mut halves = [[vdupq_n_s32(0); 2]; R];
            for quad in (0..QUADS).step_by(2) {
                let w0 = veorq_s8(cast(block.quads[quad].as_chunks::<LANES>().0[v]), bias);
                let w1 = veorq_s8(cast(block.quads[quad + 1].as_chunks::<LANES>().0[v]), bias);
                for r in 0..R {
                    let x0 = vreinterpretq_s8_s32(vdupq_n_s32(cast(groups[r].quads[quad])));
                    let x1 = vreinterpretq_s8_s32(vdupq_n_s32(cast(groups[r].quads[quad + 1])));
                    let low = vmull_s8(vget_low_s8(w0), vget_low_s8(x0));
                    let low = vmlal_s8(low, vget_low_s8(w1), vget_low_s8(x1));
                    let high = vmlal_high_s8(vmull_high_s8(w0, x0), w1, x1);
                    halves[r] = [vpadalq_s16(halves[r][0], low), vpadalq_s16(halves[r][1], high)];
                }
            }
            let scales = cast(block.scales.as_chunks::<LANES>().0[v]);
            for r in 0..R {
                let sum = &mut sums[r].as_chunks_mut::<LANES>().0[v];
                let dots = vcvtq_f32_s32(vpaddq_s32(halves[r][0], halves[r][1]));
                *sum = cast(vfmaq_f32(cast(*sum), dots, vmulq_n_f32(scales, groups[r].scale)));
            }
        }
    }
}
