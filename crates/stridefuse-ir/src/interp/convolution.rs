//! Convolutions, in the order that the manual gives.

use super::array::{Array, tabulate};
use super::convert::{integer, integer_bits};
use crate::op::{Convolution, ConvolutionKind};
use crate::{DType, Extents, Result};

/// The products that are added up from 0, before they join the total.
const RUN: usize = 512;
/// A line of taps with so many products starts a run of its own.
const SHORTEST_OWN_LINE: usize = 64;

/// The carrier bits of the two factors of a product.
type Factors = (u64, u64);

pub(super) fn convolution(
    op: &Convolution,
    a: &Array,
    b: &Array,
    shape: &[usize],
) -> Result<Vec<u64>> {
    // What a result is summed over, beside channels or the batch: the taps, or else the windows.
    let mut places = tabulate(&b.shape[2..], Extents::from_slice)?;
    if !matches!(op.kind, ConvolutionKind::Forward | ConvolutionKind::Weights) {
        // The taps go from the last to the first, so that the windows go forward.
        places.reverse();
    }
    let lines: Vec<_> = places.chunks(b.shape[b.shape.len() - 1].max(1)).collect();
    let mut terms = Vec::new();
    tabulate(shape, |index| {
        terms.clear();
        let mut line_length = 0;
        for line in &lines {
            let before = terms.len();
            match op.kind {
                ConvolutionKind::Forward => list_for_a_feature(op, a, b, line, index, &mut terms),
                ConvolutionKind::Weights => list_for_a_weight(op, a, b, line, index, &mut terms),
                _ => list_for_a_pixel(op, a, b, line, index, &mut terms),
            }
            line_length = line_length.max(terms.len() - before);
        }
        sum(&terms, line_length, a.dtype, b.dtype)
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
    for tap in taps {
        for channel in 0..channels {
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
    for tap in taps {
        let from_first_window =
            |axis: usize| index[2 + axis] as i128 - pixel(op, axis, 0, tap[axis]);
        if (0..tap.len()).any(|axis| from_first_window(axis) % stride(axis) != 0) {
            continue;
        }
        for feature in first_feature..first_feature + group_features {
            let x = element_or_zero(features, index[0], feature, |axis| {
                from_first_window(axis) / stride(axis)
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
    for window in windows {
        for image in 0..images.shape[0] {
            let x = element_or_zero(images, image, channel, |axis| {
                pixel(op, axis, window[axis], index[2 + axis])
            });
            terms
                .push((x, element_or_zero(features, image, index[0], |axis| window[axis] as i128)));
        }
    }
}

fn sum(terms: &[Factors], line_length: usize, a_dtype: DType, b_dtype: DType) -> u64 {
    let restart = if line_length >= SHORTEST_OWN_LINE { line_length } else { usize::MAX };
    let runs = terms.chunks(restart).flat_map(|line| line.chunks(RUN));
    match a_dtype {
        DType::I8 | DType::U8 => {
            let product = |&(a, b): &Factors| integer(a_dtype, a) * integer(b_dtype, b);
            integer_bits(DType::I32, terms.iter().map(product).sum())
        }
        DType::F64 => {
            let add =
                |sum: f64, &(a, b): &Factors| f64::from_bits(a).mul_add(f64::from_bits(b), sum);
            runs.fold(0.0, |total, run| total + run.iter().fold(0.0, add)).to_bits()
        }
        _ => {
            let add = |sum: f32, &(a, b): &Factors| {
                f32::from_bits(a as u32).mul_add(f32::from_bits(b as u32), sum)
            };
            runs.fold(0.0, |total, run| total + run.iter().fold(0.0, add)).to_bits().into()
        }
    }
}
