//! Kernels for x86-64. Loops are over constants and by index, so that they unroll into registers.
#![allow(clippy::needless_range_loop)]

use std::arch::x86_64::*;
use std::hint::black_box;

use bytemuck::cast;

use super::{Block, Group, PANEL, QUADS, Sums, groups_at};

#[target_feature(enable = "avx512vnni")]
pub(super) fn avx512_vnni<const R: usize>(blocks: &[Block], rows: [&[Group]; R], sums: &mut Sums<R>) {
    const LANES: usize = 16;
    const VECTORS: usize = PANEL / LANES;

    for (index, block) in blocks.iter().enumerate() {
        let groups = groups_at(rows, index);
        let mut dots = [[_mm512_setzero_si512(); VECTORS]; R];
        for r in 0..R {
            dots[r] = [_mm512_set1_epi32(groups[r].correction); VECTORS];
        }
        for quad in 0..QUADS {
            let weights: [__m512i; VECTORS] = cast(block.quads[quad]);
            for r in 0..R {
                let inputs = _mm512_set1_epi32(cast(groups[r].quads[quad]));
                for v in 0..VECTORS {
                    dots[r][v] = _mm512_dpbusd_epi32(dots[r][v], weights[v], inputs);
                }
            }
        }
        // Keeps the sums in memory. The compiler would try registers, and spill them twice over.
        let sums = black_box(&mut *sums);
        let scales: [__m512; VECTORS] = cast(block.scales);
        for r in 0..R {
            let sums = sums[r].as_chunks_mut::<LANES>().0;
            for v in 0..VECTORS {
                let scale = _mm512_mul_ps(scales[v], _mm512_set1_ps(groups[r].scale));
                sums[v] = cast(_mm512_fmadd_ps(_mm512_cvtepi32_ps(dots[r][v]), scale, cast(sums[v])));
            }
        }
    }
}

#[target_feature(enable = "avxvnni,fma")]
pub(super) fn avx_vnni<const R: usize>(blocks: &[Block], rows: [&[Group]; R], sums: &mut Sums<R>) {
    const LANES: usize = 8;

    for (index, block) in blocks.iter().enumerate() {
        let groups = groups_at(rows, index);
        for pair in 0..PANEL / (2 * LANES) {
            let mut dots = [[_mm256_setzero_si256(); 2]; R];
            for r in 0..R {
                dots[r] = [_mm256_set1_epi32(groups[r].correction); 2];
            }
            for quad in 0..QUADS {
                let weights: [__m256i; 2] = cast(block.quads[quad].as_chunks::<{ 2 * LANES }>().0[pair]);
                for r in 0..R {
                    let inputs = _mm256_set1_epi32(cast(groups[r].quads[quad]));
                    for v in 0..2 {
                        dots[r][v] = _mm256_dpbusd_avx_epi32(dots[r][v], weights[v], inputs);
                    }
                }
            }
            for r in 0..R {
                for v in 0..2 {
                    add_scaled(&mut sums[r], 2 * pair + v, dots[r][v], block, groups[r]);
                }
            }
        }
    }
}

/// `maddubs` adds pairs of products in 16 bits, so inputs must be within ±63: 2 × 255 × 63 fits.
#[target_feature(enable = "avx2,fma")]
pub(super) fn avx2<const R: usize>(blocks: &[Block], rows: [&[Group]; R], sums: &mut Sums<R>) {
    const LANES: usize = 8;

    for (index, block) in blocks.iter().enumerate() {
        let groups = groups_at(rows, index);
        for v in 0..PANEL / LANES {
            let mut dots = [_mm256_setzero_si256(); R];
            for r in 0..R {
                dots[r] = _mm256_set1_epi32(groups[r].correction);
            }
            for quad in 0..QUADS {
                let weights = cast(block.quads[quad].as_chunks::<LANES>().0[v]);
                for r in 0..R {
                    let inputs = _mm256_set1_epi32(cast(groups[r].quads[quad]));
                    let pairs = _mm256_maddubs_epi16(weights, inputs);
                    let quads = _mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
                    dots[r] = _mm256_add_epi32(dots[r], quads);
                }
            }
            for r in 0..R {
                add_scaled(&mut sums[r], v, dots[r], block, groups[r]);
            }
        }
    }
}

/// Adds one group's integer dot products to the `v`th vector of a row's sums.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn add_scaled(sums: &mut [f32; PANEL], v: usize, dots: __m256i, block: &Block, group: &Group) {
    let sum = &mut sums.as_chunks_mut::<8>().0[v];
    let scale = _mm256_mul_ps(cast(block.scales.as_chunks::<8>().0[v]), _mm256_set1_ps(group.scale));
    *sum = cast(_mm256_fmadd_ps(_mm256_cvtepi32_ps(dots), scale, cast(*sum)));
}
