//! The int8 dot products under [`Linear`](super::Linear), once for each instruction set.
//!
//! Integer sums are exact in all of them: none saturates, with or without VNNI.

#[cfg(target_arch = "aarch64")]
mod arm;
#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(target_arch = "aarch64")]
use std::arch::is_aarch64_feature_detected as has;
#[cfg(target_arch = "x86_64")]
use std::arch::is_x86_feature_detected as has;

/// Values that share a scale.
pub(super) const GROUP: usize = 64;
/// Outputs that are computed together.
pub(super) const PANEL: usize = 64;
/// A dot-product instruction takes four bytes to each 32-bit lane.
const QUADS: usize = GROUP / 4;
/// VNNI multiplies unsigned bytes by signed ones, so weights are stored with this added.
const WEIGHT_BIAS: u8 = 128;
/// The largest magnitude of a quantized weight.
pub(super) const WEIGHT_LIMIT: f32 = 127.0;

/// [`GROUP`] consecutive values of one row.
#[derive(Clone, Copy)]
pub(super) struct Group {
    quads: [[i8; 4]; QUADS],
    scale: f32,
    /// Cancels what [`WEIGHT_BIAS`] adds to a dot product with these values.
    correction: i32,
}

impl Group {
    pub(super) const ZERO: Self = Self { quads: [[0; 4]; QUADS], scale: 0.0, correction: 0 };

    /// Scales `values` to lie within ±`limit`. Written in integer operations, which the compiler is free to vectorize.
    #[inline(always)]
    pub(super) fn new(values: &[f32; GROUP], limit: f32) -> Self {
        /// Adding this leaves a small number, rounded, in the low bits of the sum.
        const ROUNDER: f32 = 1.5 * (1 << 23) as f32;

        let mut largest = 1e-30_f32.to_bits();
        for value in values {
            largest = largest.max(value.abs().to_bits());
        }
        let largest = f32::from_bits(largest);
        let inverse = limit / largest;
        let mut bytes = [0_i8; GROUP];
        let mut sum = 0;
        for (byte, value) in bytes.iter_mut().zip(values) {
            *byte = (value * inverse + ROUNDER).to_bits() as i8;
            sum += i32::from(*byte);
        }
        let correction = -sum * i32::from(WEIGHT_BIAS);
        Self { quads: bytemuck::cast(bytes), scale: largest / limit, correction }
    }
}

/// One [`Group`] of weights for each of [`PANEL`] outputs, in the order that they are read.
#[derive(Clone)]
#[repr(C, align(64))]
pub(super) struct Block {
    quads: [[[u8; 4]; PANEL]; QUADS],
    scales: [f32; PANEL],
}

impl Block {
    pub(super) const ZERO: Self = Self { quads: [[[WEIGHT_BIAS; 4]; PANEL]; QUADS], scales: [0.0; PANEL] };

    pub(super) fn set(&mut self, output: usize, group: &Group) {
        let bias = u32::from_ne_bytes([WEIGHT_BIAS; 4]);
        for (quads, quad) in self.quads.iter_mut().zip(group.quads) {
            quads[output] = (bytemuck::cast::<_, u32>(quad) ^ bias).to_ne_bytes();
        }
        self.scales[output] = group.scale;
    }
}

/// The running outputs of `R` rows.
type Sums<const R: usize> = [[f32; PANEL]; R];

/// An instruction set that this CPU was found to have.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kernel(Instructions);

#[derive(Clone, Copy, Debug)]
enum Instructions {
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni,
    #[cfg(target_arch = "x86_64")]
    AvxVnni,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    Dotprod,
    #[cfg(target_arch = "aarch64")]
    Neon,
    Portable,
}

impl Kernel {
    pub(super) fn best() -> Self {
        Self::available().next().unwrap_or(Self(Instructions::Portable))
    }

    /// The largest magnitude of a quantized input. Giving up one bit makes AVX2 a third faster.
    pub(super) fn input_limit(self) -> f32 {
        #[cfg(target_arch = "x86_64")]
        if let Instructions::Avx2 = self.0 {
            return 63.0;
        }
        127.0
    }

    /// The vector kernels that this CPU can run, fastest first.
    fn available() -> impl Iterator<Item = Self> {
        let candidates = [
            #[cfg(target_arch = "x86_64")]
            (Instructions::Avx512Vnni, has!("avx512vnni")),
            #[cfg(target_arch = "x86_64")]
            (Instructions::AvxVnni, has!("avxvnni") && has!("fma")),
            #[cfg(target_arch = "x86_64")]
            (Instructions::Avx2, has!("avx2") && has!("fma")),
            #[cfg(target_arch = "aarch64")]
            (Instructions::Dotprod, has!("dotprod")),
            #[cfg(target_arch = "aarch64")]
            (Instructions::Neon, has!("neon")),
        ];
        candidates.into_iter().filter_map(|(set, found): (_, bool)| found.then_some(Self(set)))
    }

    /// Adds the product of each row and the panel of `blocks` to that row's sums.
    #[allow(unsafe_code)]
    pub(super) fn accumulate<const R: usize>(self, blocks: &[Block], rows: [&[Group]; R], sums: &mut Sums<R>) {
        // SAFETY: these functions are safe but for the CPU features that they enable, and a
        // `Kernel` names only features that `available` has detected.
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512Vnni => unsafe { x86::avx512_vnni(blocks, rows, sums) },
            #[cfg(target_arch = "x86_64")]
            Instructions::AvxVnni => unsafe { x86::avx_vnni(blocks, rows, sums) },
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2 => unsafe { x86::avx2(blocks, rows, sums) },
            #[cfg(target_arch = "aarch64")]
            Instructions::Dotprod => unsafe { arm::dotprod(blocks, rows, sums) },
            #[cfg(target_arch = "aarch64")]
            Instructions::Neon => unsafe { arm::neon(blocks, rows, sums) },
            Instructions::Portable => portable(blocks, rows, sums),
        }
    }
}

/// A loop and not `array::map`, which is not inlined into a function with more CPU features.
#[inline(always)]
fn groups_at<const R: usize>(rows: [&[Group]; R], index: usize) -> [&Group; R] {
    let mut groups = [&Group::ZERO; R];
    for row in 0..R {
        groups[row] = &rows[row][index];
    }
    groups
}

fn portable<const R: usize>(blocks: &[Block], rows: [&[Group]; R], sums: &mut Sums<R>) {
    for (row, sums) in rows.into_iter().zip(sums) {
        for (block, group) in blocks.iter().zip(row) {
            let mut dots = [group.correction; PANEL];
            for (weights, inputs) in block.quads.iter().zip(group.quads) {
                for (dot, weights) in dots.iter_mut().zip(weights) {
                    *dot += (0..4).map(|i| i32::from(weights[i]) * i32::from(inputs[i])).sum::<i32>();
                }
            }
            for ((sum, dot), scale) in sums.iter_mut().zip(dots).zip(block.scales) {
                *sum += dot as f32 * (scale * group.scale);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::array::from_fn;

    use super::*;

    fn every_kernel() -> impl Iterator<Item = Kernel> {
        Kernel::available().chain([Kernel(Instructions::Portable)])
    }

    fn product<const R: usize>(kernel: Kernel, weights: &[[f32; GROUP]; PANEL], inputs: &[[f32; GROUP]; R]) -> Sums<R> {
        let mut block = Block::ZERO;
        weights.iter().enumerate().for_each(|(output, row)| block.set(output, &Group::new(row, WEIGHT_LIMIT)));
        let rows = inputs.each_ref().map(|row| [Group::new(row, kernel.input_limit()); 2]);
        let mut sums = [[1.0; PANEL]; R];
        kernel.accumulate(&[block.clone(), block], rows.each_ref().map(|row| &row[..]), &mut sums);
        sums
    }

    /// Whole numbers up to the limit quantize without loss, so every sum must be exact.
    fn assert_exact<const R: usize>(mut value: impl FnMut() -> f32) {
        for kernel in every_kernel() {
            let mut row = |limit: f32| from_fn(|index| if index == 0 { limit } else { value().clamp(-limit, limit) });
            let weights: [[f32; GROUP]; PANEL] = from_fn(|_| row(WEIGHT_LIMIT));
            let inputs: [[f32; GROUP]; R] = from_fn(|_| row(kernel.input_limit()));
            let dot = |row: [f32; GROUP], input: [f32; GROUP]| row.iter().zip(input).map(|(w, x)| w * x).sum::<f32>();
            let expected = inputs.map(|input| weights.map(|row| 1.0 + 2.0 * dot(row, input)));
            assert_eq!(product(kernel, &weights, &inputs), expected, "{kernel:?}");
        }
    }

    #[test]
    fn every_kernel_is_exact_on_random_bytes() {
        let mut rng = fastrand::Rng::with_seed(1);
        assert_exact::<1>(|| f32::from(rng.i8(-127..=127)));
        assert_exact::<5>(|| f32::from(rng.i8(-127..=127)));
        assert_exact::<6>(|| f32::from(rng.i8(-127..=127)));
    }

    #[test]
    fn no_kernel_saturates_on_the_largest_bytes() {
        let mut rng = fastrand::Rng::with_seed(2);
        assert_exact::<6>(|| 127.0);
        assert_exact::<6>(|| -127.0);
        assert_exact::<6>(|| if rng.bool() { 127.0 } else { -127.0 });
    }

    #[test]
    fn every_kernel_applies_each_rows_and_outputs_own_scale() {
        let weights = from_fn(|output| [output as f32 / 8.0; GROUP]);
        let inputs = [[0.0; GROUP], [-0.25; GROUP], [3000.0; GROUP]];
        for kernel in every_kernel() {
            for (sums, input) in product(kernel, &weights, &inputs).iter().zip(inputs) {
                for (sum, weight) in sums.iter().zip(weights) {
                    let expected = 1.0 + 2.0 * GROUP as f32 * weight[0] * input[0];
                    assert!((sum - expected).abs() <= expected.abs() * 1e-5, "{kernel:?}");
                }
            }
        }
    }
}
