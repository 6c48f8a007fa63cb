//! Convolutions, in the order that the manual gives.

use super::array::{Array, tabulate};
use super::convert::{integer, integer_bits};
use super::products::{Float, dot};
use crate::op::{Convolution, ConvolutionKind};
use crate::{DType, Extents, Result};

/// The products that are added up from 0, before they join the total.
const RUN: usize = 512;
/// The windows in a block of the weights' gradient.
const WINDOWS_IN_A_BLOCK: usize = 4096;

/// The carrier bits of the two factors of a product.
type Factors = (u64, u64);

pub(super) fn convolution(
    op: &Convolution,
    a: &Array,
    b: &Array,
    shape: &[usize],
) -> Result<Vec<u64>> {
    // What a result is summed over, beside channels or the batch: the taps, or else the windows.
    let places = tabulate(&b.shape[2..], Extents::from_slice)?;
    let block = if op.kind == ConvolutionKind::Weights { WINDOWS_IN_A_BLOCK } else { usize::MAX };
    let mut terms = Vec::new();
    tabulate(shape, |index| {
        terms.clear();
        match op.kind {
            ConvolutionKind::Forward => list_for_a_feature(op, a, b, &places, index, &mut terms),
            ConvolutionKind::Weights => list_for_a_weight(op, a, b, &places, index, &mut terms),
            _ => list_for_a_pixel(op, a, b, &places, index, &mut terms),
        }
        sum(&terms, block, a.dtype, b.dtype)
    })
}

/// The element with these two leading indices, or 0 if the spatial `place` lies outside.
fn element_or_zero(x: &Array, first: usize, second: usize, place: impl Fn(usize) -> i128) -> u64 {
    if (2..x.shape.len()).any(|axis| !(0..x.shape[axis] as i128).contains(&place(axis - 2))) {
        return 0;
    }
    x.pick(|axis| match axis {
        0 => first,
        1 => second,
        _ => place(axis - 2) as usize,
    })
}

fn pixel(op: &Convolution, axis: usize, window: usize, tap: usize) -> i128 {
    let sliding = &op.sliding;
    (window * sliding.stride.of(axis) + tap * sliding.dilation.of(axis)) as i128
        - sliding.padding.of(axis) as i128
}

fn list_for_a_feature(
    op: &Convolution,
    images: &Array,
    weights: &Array,
    taps: &[Extents],
    index: &[usize],
    terms: &mut Vec<Factors>,
) {
    let channels = weights.shape[1];
    let group = index[1] / (weights.shape[0] / op.groups);
    for channel in 0..channels {
        for tap in taps {
            let place = |axis: usize| pixel(op, axis, index[2 + axis], tap[axis]);
            let x = element_or_zero(images, index[0], group * channels + channel, place);
            terms.push((x, element_or_zero(weights, index[1], channel, |axis| tap[axis] as i128)));
        }
    }
}

fn list_for_a_pixel(
    op: &Convolution,
    features: &Array,
    weights: &Array,
    taps: &[Extents],
    index: &[usize],
    terms: &mut Vec<Factors>,
) {
    let channels = weights.shape[1];
    let group_features = weights.shape[0] / op.groups;
    let first_feature = index[1] / channels * group_features;
    let stride = |axis: usize| op.sliding.stride.of(axis) as i128;
    let from_first_window =
        |tap: &Extents, axis: usize| index[2 + axis] as i128 - pixel(op, axis, 0, tap[axis]);
    let reaches_the_pixel = |tap: &&Extents| {
        (0..tap.len()).all(|axis| from_first_window(tap, axis) % stride(axis) == 0)
    };
    let taps: Vec<_> = taps.iter().filter(reaches_the_pixel).collect();
    for feature in first_feature..first_feature + group_features {
        for tap in &taps {
            let x = element_or_zero(features, index[0], feature, |axis| {
                from_first_window(tap, axis) / stride(axis)
            });
            terms.push((
                x,
                element_or_zero(weights, feature, index[1] % channels, |axis| tap[axis] as i128),
            ));
        }
    }
}

fn list_for_a_weight(
    op: &Convolution,
    images: &Array,
    features: &Array,
    windows: &[Extents],
    index: &[usize],
    terms: &mut Vec<Factors>,
) {
    let group = index[0] / (features.shape[1] / op.groups);
    let channel = group * (images.shape[1] / op.groups) + index[1];
    for image in 0..images.shape[0] {
        for window in windows {
            let x = element_or_zero(images, image, channel, |axis| {
                pixel(op, axis, window[axis], index[2 + axis])
            });
            terms
                .push((x, element_or_zero(features, image, index[0], |axis| window[axis] as i128)));
        }
    }
}

/// The `terms` go in blocks of this length.
fn sum(terms: &[Factors], block: usize, a_dtype: DType, b_dtype: DType) -> u64 {
    match a_dtype {
        DType::I8 | DType::U8 => {
            let product = |&(a, b): &Factors| integer(a_dtype, a) * integer(b_dtype, b);
            integer_bits(DType::I32, terms.iter().map(product).sum())
        }
        DType::F64 => {
            let add =
                |sum: f64, &(a, b): &Factors| f64::from_bits(a).mul_add(f64::from_bits(b), sum);
            sum_of_floats(terms, block, add).to_bits()
        }
        _ => {
            let add = |sum: f32, &(a, b): &Factors| {
                f32::from_bits(a as u32).mul_add(f32::from_bits(b as u32), sum)
            };
            sum_of_floats(terms, block, add).to_bits().into()
        }
    }
}

fn sum_of_floats<T: Float>(terms: &[Factors], block: usize, add: fn(T, &Factors) -> T) -> T {
    let zero = T::default();
    let sum_of_runs = |block: &[Factors]| {
        block.chunks(RUN).fold(zero, |total, run| total + run.iter().fold(zero, add))
    };
    let blocks: Vec<_> = terms.chunks(block).collect();
    dot(0..blocks.len(), &|number, sum| sum_of_runs(blocks[number]) + sum)
}
