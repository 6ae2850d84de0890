//! Kernels for 64-bit Arm. Loops are over constants and by index, so that they unroll.
#![allow(clippy::needless_range_loop)]

use std::arch::aarch64::*;
use std::arch::asm;

use bytemuck::cast;

use super::{Block, Group, PANEL, QUADS, Sums, WEIGHT_BIAS, groups_at};

const LANES: usize = 4;

#[target_feature(enable = "dotprod")]
pub(super) fn dotprod<const R: usize>(blocks: &[Block], rows: [&[Group]; R], sums: &mut Sums<R>) {
    const VECTORS: usize = 4;

    for (index, block) in blocks.iter().enumerate() {
        let groups = groups_at(rows, index);
        for first in (0..PANEL / LANES).step_by(VECTORS) {
            let mut dots = [[vdupq_n_s32(0); VECTORS]; R];
            for quad in 0..QUADS {
                for r in 0..R {
                    for v in 0..VECTORS {
                        dots[r][v] = sdot(dots[r][v], weights(block, quad, first + v), inputs(groups[r], quad));
                    }
                }
            }
            for r in 0..R {
                for v in 0..VECTORS {
                    add_scaled(&mut sums[r], first + v, dots[r][v], block, groups[r]);
                }
            }
        }
    }
}

/// Multiplies two quads at a time into 16 bits, where 2 × 127 × 127 fits, before widening.
#[target_feature(enable = "neon")]
pub(super) fn neon<const R: usize>(blocks: &[Block], rows: [&[Group]; R], sums: &mut Sums<R>) {
    for (index, block) in blocks.iter().enumerate() {
        let groups = groups_at(rows, index);
        for v in 0..PANEL / LANES {
            let mut halves = [[vdupq_n_s32(0); 2]; R];
            for quad in (0..QUADS).step_by(2) {
                let (w0, w1) = (weights(block, quad, v), weights(block, quad + 1, v));
                for r in 0..R {
                    let (x0, x1) = (inputs(groups[r], quad), inputs(groups[r], quad + 1));
                    let low = vmull_s8(vget_low_s8(w0), vget_low_s8(x0));
                    let low = vmlal_s8(low, vget_low_s8(w1), vget_low_s8(x1));
                    let high = vmlal_high_s8(vmull_high_s8(w0, x0), w1, x1);
                    halves[r] = [vpadalq_s16(halves[r][0], low), vpadalq_s16(halves[r][1], high)];
                }
            }
            for r in 0..R {
                let dots = vpaddq_s32(halves[r][0], halves[r][1]);
                add_scaled(&mut sums[r], v, dots, block, groups[r]);
            }
        }
    }
}

/// One quad of signed weights for each of the `v`th four outputs.
#[inline]
#[target_feature(enable = "neon")]
fn weights(block: &Block, quad: usize, v: usize) -> int8x16_t {
    let biased = cast(block.quads[quad].as_chunks::<LANES>().0[v]);
    veorq_s8(biased, vdupq_n_s8(WEIGHT_BIAS.cast_signed()))
}

/// One quad of inputs, in every lane.
#[inline]
#[target_feature(enable = "neon")]
fn inputs(group: &Group, quad: usize) -> int8x16_t {
    vreinterpretq_s8_s32(vdupq_n_s32(cast(group.quads[quad])))
}

/// Adds one group's integer dot products to the `v`th vector of a row's sums.
#[inline]
#[target_feature(enable = "neon")]
fn add_scaled(sums: &mut [f32; PANEL], v: usize, dots: int32x4_t, block: &Block, group: &Group) {
    let sum = &mut sums.as_chunks_mut::<LANES>().0[v];
    let scale = vmulq_n_f32(cast(block.scales.as_chunks::<LANES>().0[v]), group.scale);
    *sum = cast(vfmaq_f32(cast(*sum), vcvtq_f32_s32(dots), scale));
}

/// `vdotq_s32`, which is not in stable Rust.
#[inline]
#[allow(unsafe_code)]
#[target_feature(enable = "dotprod")]
fn sdot(mut sums: int32x4_t, left: int8x16_t, right: int8x16_t) -> int32x4_t {
    // SAFETY: the instruction belongs to the enabled feature, and touches only these registers.
    unsafe {
        asm!(
            "sdot {sums:v}.4s, {left:v}.16b, {right:v}.16b",
            sums = inout(vreg) sums,
            left = in(vreg) left,
            right = in(vreg) right,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}
