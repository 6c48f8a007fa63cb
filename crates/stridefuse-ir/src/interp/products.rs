//! Products, in the order that the manual gives.

use super::array::{Array, tabulate};
use super::convert::{float_bits, integer, integer_bits};
use crate::memory::collect;
use crate::op::{BitFields, BlockFormat, BlockLayout, Scaling};
use crate::{DType, Result};
use half::f16;
use std::ops::Range;

pub(super) fn matmul(a: &Array, b: &Array, shape: &[usize]) -> Result<Vec<u64>> {
    let a_rank = a.shape.len();
    let b_rank = b.shape.len();
    let inner = a.shape[a.shape.len() - 1];
    let batch = shape.len() - usize::from(a_rank > 1) - usize::from(b_rank > 1);
    let columns = if b_rank > 1 { b.shape[b_rank - 1] } else { 1 };
    tabulate(shape, |index| {
        let matrix = |x: &Array| {
            let sizes = &x.shape[..x.shape.len().saturating_sub(2)];
            let axes = sizes.iter().zip(&index[batch - sizes.len()..]);
            axes.fold(0, |number, (size, at)| number * size + at % size)
        };
        let row = if a_rank > 1 { matrix(a) * a.shape[a_rank - 2] + index[batch] } else { 0 };
        let column = if b_rank > 1 { index[index.len() - 1] } else { 0 };
        let left = row * inner;
        let right = matrix(b) * inner * columns + column;
        let x = |k: usize| a.bits[left + k];
        let y = |k: usize| b.bits[right + k * columns];
        let single = |bits| f32::from_bits(bits as u32);
        match a.dtype {
            DType::I8 | DType::U8 => integer_bits(
                DType::I32,
                (0..inner).map(|k| integer(a.dtype, x(k)) * integer(b.dtype, y(k))).sum(),
            ),
            DType::F64 => {
                dot(0..inner, &|k, sum| f64::from_bits(x(k)).mul_add(f64::from_bits(y(k)), sum))
                    .to_bits()
            }
            _ => dot(0..inner, &|k, sum| single(x(k)).mul_add(single(y(k)), sum)).to_bits().into(),
        }
    })
}

/// The longest part of an inner axis that is added up in one go.
const BLOCK: usize = 32_768;

pub(super) trait Float: Copy + Default + std::ops::Add<Output = Self> {}
impl Float for f32 {}
impl Float for f64 {}

/// What `sum_of` gives for these terms. More than a block are added up block by block.
fn in_blocks<T: Float>(terms: Range<usize>, sum_of: &dyn Fn(Range<usize>) -> T) -> T {
    if terms.len() <= BLOCK {
        return sum_of(terms);
    }
    let block = |number: usize| {
        let start = terms.start + number * BLOCK;
        sum_of(start..terms.end.min(start + BLOCK))
    };
    dot(0..terms.len().div_ceil(BLOCK), &|number, sum| block(number) + sum)
}

pub(super) fn dot<T: Float>(terms: Range<usize>, add_term: &dyn Fn(usize, T) -> T) -> T {
    in_blocks(terms, &|block| dot_of_a_block(block, add_term))
}

fn dot_of_a_block<T: Float>(terms: Range<usize>, add_term: &dyn Fn(usize, T) -> T) -> T {
    let mut sums = [T::default(); 8];
    for k in terms {
        sums[k % 8] = add_term(k, sums[k % 8]);
    }
    let [s0, s1, s2, s3, s4, s5, s6, s7] = sums;
    ((s0 + s4) + (s2 + s6)) + ((s1 + s5) + (s3 + s7)) + T::default()
}

/// One weight, which is `scale * code - minimum`.
struct Weight {
    code: i32,
    scale: f32,
    minimum: Option<f32>,
}

/// Weight `i` of a `block` of bytes.
fn weight(format: BlockFormat, block: &[u64], i: usize) -> Weight {
    let byte = |at: usize| block[at] as i32;
    let bits = |at: usize, from: usize, count: usize| byte(at) >> from & ((1 << count) - 1);
    let half = |at: usize| f16::from_bits((byte(at) | byte(at + 1) << 8) as u16).to_f32();
    let field = |fields: BitFields| bits(fields.byte(i), fields.shift(i), fields.bits);
    let plain = |code, scale| Weight { code, scale, minimum: None };

    let layout = BlockLayout::of(format);
    let code = field(layout.low) | layout.high.map_or(0, field) << layout.low.bits;
    let group = i / layout.group();
    match layout.scaling {
        Scaling::Signed { scale_at } => plain((code as i8).into(), half(scale_at)),
        Scaling::Centered { scale_at, zero } => plain(code - zero, half(scale_at)),
        Scaling::Offset { scale_at, offset_at } => {
            Weight { code, scale: half(scale_at), minimum: Some(-half(offset_at)) }
        }
        Scaling::ByteFactors { scale_at, factors_at, zero } => {
            plain(code - zero, half(scale_at) * f32::from(byte(factors_at + group) as i8))
        }
        Scaling::SixBitFactors { scale_at, minimum_at, factors_at } => {
            // `skip` is 0 for `s`. For `m` it is 4: both in bytes, and in bits of the last four bytes.
            let factor = |skip: usize| match group {
                ..4 => bits(factors_at + skip + group, 0, 6),
                _ => {
                    let top = bits(factors_at + skip + group - 4, 6, 2);
                    bits(factors_at + 4 + group, skip, 4) + 16 * top
                }
            };
            let minimum = half(minimum_at) * factor(4) as f32;
            Weight { code, scale: half(scale_at) * factor(0) as f32, minimum: Some(minimum) }
        }
    }
}

pub(super) fn quantized_linear(
    x: &Array,
    blocks: &Array,
    format: BlockFormat,
    shape: &[usize],
) -> Result<Vec<u64>> {
    const RUN: usize = 32;
    let inner = x.shape[x.shape.len() - 1];
    let outputs = blocks.shape[0];
    let weights = collect((0..outputs * inner).map(|at| {
        let block = &blocks.bits[at / format.elements() * format.bytes()..];
        weight(format, block, at % format.elements())
    }))?;
    let scales = collect((0..x.bits.len() / RUN).map(|run| {
        let sizes = (run * RUN..(run + 1) * RUN).map(|at| (x.float(at) as f32).abs());
        sizes.fold(0.0, |top: f32, size| if size > top || size.is_nan() { size } else { top })
            / 127.0
    }))?;
    let code =
        |at: usize| i32::from((x.float(at) as f32 / scales[at / RUN]).round_ties_even() as i8);
    let codes = collect((0..x.bits.len()).map(code))?;

    let group = BlockLayout::of(format).group();
    let rows = shape[..shape.len() - 1].iter().product();
    tabulate(&[rows, outputs], |index| {
        let add_group = |sum: f32, k: usize| {
            let at = index[0] * inner + k;
            let codes = &codes[at..][..group];
            let of_group = &weights[index[1] * inner + k..][..group];
            let dot: i32 =
                codes.iter().zip(of_group).map(|(code, weight)| code * weight.code).sum();
            let sum = (dot as f32).mul_add(of_group[0].scale * scales[at / RUN], sum);
            let total = codes.iter().sum::<i32>() as f32 * scales[at / RUN];
            of_group[0].minimum.map_or(sum, |minimum| minimum.mul_add(-total, sum))
        };
        let sum = in_blocks(0..inner, &|block| block.step_by(group).fold(0.0, add_group));
        float_bits(DType::F32, sum.into())
    })
}
