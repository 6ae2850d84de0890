//! Attention for one head, in f32. Keys and values are stored as the product reads them, and can
//! grow a token at a time, so the same type serves as a decoder's cache.

use std::array::from_fn;
use std::ops::Range;

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use super::{Matrix, TILE_ROWS, softmax, with_tile_rows};

/// Columns that are stored together: two of the widest vectors.
const STRIP: usize = 32;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Line([f32; STRIP]);

/// [`STRIP`] columns of a matrix, from top to bottom.
type Strip = Vec<Line>;

/// Vectors that rows are to be multiplied by.
#[derive(Clone, Default)]
pub(crate) struct Columns {
    strips: Vec<Strip>,
    len: usize,
}

impl Columns {
    pub(crate) fn push(&mut self, column: &[f32]) {
        if self.len == self.strips.len() * STRIP {
            self.strips.push(vec![Line::default(); column.len()]);
        }
        self.replace(self.len, column);
        self.len += 1;
    }

    fn replace(&mut self, index: usize, column: &[f32]) {
        for (line, value) in self.strips[index / STRIP].iter_mut().zip(column) {
            line.0[index % STRIP] = *value;
        }
    }

    /// The dot products of each row with at least the `wanted` columns, and the index in a row of
    /// the result at which the wanted ones start.
    pub(crate) fn dot(&self, rows: &[&[f32]], wanted: Range<usize>) -> (Matrix, usize) {
        let strips = &self.strips[wanted.start / STRIP..wanted.end.div_ceil(STRIP)];
        (Product { rows, strips }.dispatch(), wanted.start % STRIP)
    }
}

/// The keys and values of the tokens that one head has seen.
#[derive(Clone, Default)]
pub(crate) struct Head {
    keys: Columns,
    values: Vec<Strip>,
}

impl Head {
    pub(crate) fn push(&mut self, key: &[f32], value: &[f32]) {
        self.keys.push(key);
        self.values.resize_with(value.len().div_ceil(STRIP), Strip::new);
        for (strip, part) in self.values.iter_mut().zip(value.chunks(STRIP)) {
            let mut line = Line::default();
            line.0[..part.len()].copy_from_slice(part);
            strip.push(line);
        }
    }

    pub(crate) fn replace(&mut self, token: usize, key: &[f32], value: &[f32]) {
        self.keys.replace(token, key);
        for (strip, part) in self.values.iter_mut().zip(value.chunks(STRIP)) {
            strip[token].0[..part.len()].copy_from_slice(part);
        }
    }

    /// Forgets all but the first `tokens`.
    pub(crate) fn truncate(&mut self, tokens: usize) {
        self.keys.len = self.keys.len.min(tokens);
        self.values.iter_mut().for_each(|strip| strip.truncate(tokens));
    }

    /// Each query's dot product with every key. Rows may have padding at the end.
    pub(crate) fn scores(&self, queries: &[&[f32]]) -> Matrix {
        self.keys.dot(queries, 0..self.keys.len).0
    }

    /// Averages the values by the softmax of the scaled scores, where the query in `row` sees the
    /// first `visible(row)` tokens. Rows may have padding at the end.
    pub(crate) fn mix(&self, mut scores: Matrix, scale: f32, visible: impl Fn(usize) -> usize) -> Matrix {
        for (index, row) in scores.rows_mut().enumerate() {
            let (seen, hidden) = row.split_at_mut(visible(index));
            seen.iter_mut().for_each(|score| *score *= scale);
            softmax(seen);
            hidden.fill(0.0);
        }
        let rows: Vec<_> = scores.rows().collect();
        Product { rows: &rows, strips: &self.values }.dispatch()
    }
}

struct Product<'a> {
    rows: &'a [&'a [f32]],
    strips: &'a [Strip],
}

impl SimdOp for Product<'_> {
    type Output = Matrix;

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> Matrix {
        let width = self.strips.len() * STRIP;
        let mut output = Matrix::zeros(self.rows.len(), width);
        for (index, strip) in self.strips.iter().enumerate() {
            let outputs = output.values.chunks_mut(TILE_ROWS * width);
            for (rows, out) in self.rows.chunks(TILE_ROWS).zip(outputs) {
                let out = &mut out[index * STRIP..];
                with_tile_rows!(rows.len(), R => tile::<I, R>(isa, rows, strip, out, width));
            }
        }
        output
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant loops by index unroll into registers")]
fn tile<I: Isa, const R: usize>(isa: I, rows: &[&[f32]], strip: &[Line], out: &mut [f32], stride: usize) {
    let ops = isa.f32();
    let lanes = ops.len();
    let rows: [&[f32]; R] = from_fn(|row| &rows[row][..strip.len()]);
    for column in (0..STRIP).step_by(2 * lanes) {
        let mut sums = [[ops.zero(); 2]; R];
        for depth in 0..strip.len() {
            let line = &strip[depth].0[column..];
            let (left, right) = (ops.load(line), ops.load(&line[lanes..]));
            for r in 0..R {
                let value = ops.splat(rows[r][depth]);
                sums[r] = [ops.mul_add(value, left, sums[r][0]), ops.mul_add(value, right, sums[r][1])];
            }
        }
        for r in 0..R {
            ops.store(sums[r][0], &mut out[r * stride + column..]);
            ops.store(sums[r][1], &mut out[r * stride + column + lanes..]);
        }
    }
}
