//! Reductions and softmax, in compensated `f64`.
//!
//! Each bound follows the op's usual evaluation in the carrier step by step, to first order, with
//! [`SECOND_ORDER`] for the rest.

use super::array::Array;
use super::estimate::{Estimate, Precision};
use super::exact;
use super::views;
use crate::memory::{collect, reserve};
use crate::op::BinaryOp;
use crate::{Axis, Bindings, Op, Result};

pub(super) const SECOND_ORDER: f64 = 1.01;

/// For each row along `axis`, the positions of its elements.
pub(super) fn rows(
    shape: &[usize],
    axis: usize,
) -> impl ExactSizeIterator<Item = impl ExactSizeIterator<Item = usize> + Clone> {
    let length = shape[axis];
    let inner = shape[axis + 1..].iter().product::<usize>();
    (0..shape[..axis].iter().product::<usize>() * inner)
        .map(move |row| (0..length).map(move |k| (row / inner * length + k) * inner + row % inner))
}

/// `x` as a matrix whose rows are what a reduction over `axes` joins.
pub(super) fn as_rows(x: &Array, axes: &[usize]) -> Result<Array> {
    let kept = (0..x.shape.len()).filter(|axis| !axes.contains(axis));
    let order: Vec<usize> = kept.chain(axes.iter().copied()).collect();
    let sizes: Vec<usize> = order.iter().map(|&axis| x.shape[axis]).collect();
    let permute = Op::Permute(order.iter().map(|&axis| Axis(axis as isize)).collect());
    let (outer, inner) = sizes.split_at(sizes.len() - axes.len());
    let shape = [outer, inner].iter().map(|sizes| sizes.iter().product()).collect();
    Ok(Array { bits: views::view(&permute, x, &sizes, &Bindings::default())?, shape, ..*x })
}

/// Reduces the rows of a matrix with an exact op. An empty one gives the bits of `empty`.
pub(super) fn fold(op: BinaryOp, x: &Array, empty: u64) -> Result<Vec<u64>> {
    let join = |a, b| exact::binary(op, x.dtype, a, b);
    collect(rows(&x.shape, 1).map(|row| row.map(|at| x.bits[at]).reduce(join).unwrap_or(empty)))
}

/// Reduces the rows of a matrix that was made of so many `axes`.
pub(super) fn reduce(
    reduce: fn(&[f64], Precision) -> Estimate,
    x: &Array,
    axes: usize,
) -> Result<Vec<Estimate>> {
    let mut terms = reserve(x.shape[1])?;
    let precision = Precision { axes, ..Precision::of(x.dtype) };
    collect(rows(&x.shape, 1).map(|row| {
        terms.clear();
        terms.extend(row.map(|at| x.float(at)));
        reduce(&terms, precision)
    }))
}

pub(super) fn product(factors: &[f64], precision: Precision) -> Estimate {
    // The exponent is kept apart, so that the oracle's own product stays in range.
    let (fraction, exponent) = factors.iter().fold((1.0, 0i64), |(all, exponents), &factor| {
        let (mantissa, own_exponent) = libm::frexp(factor);
        let (fraction, exponent) = libm::frexp(all * mantissa);
        (fraction, exponents + i64::from(exponent + own_exponent))
    });
    let value = libm::scalbn(fraction, exponent.clamp(-5000, 5000) as i32);
    let logarithms =
        factors.iter().map(|factor| libm::log2(factor.abs())).filter(|log| log.is_finite());
    let (up, down) =
        logarithms.fold((0.0, 0.0), |(up, down), log| (up + log.max(0.0), down + log.min(0.0)));
    // The least normal number is about the reciprocal of the greatest.
    let leaves_the_range = f64::max(up, -down) > libm::log2(precision.max) - 3.0;
    if factors.len() > 1 && leaves_the_range && !factors.iter().any(|factor| factor.is_nan()) {
        return Estimate::unbounded(value);
    }
    let roundings = libm::expm1(factors.len() as f64 * precision.unit) * SECOND_ORDER;
    Estimate::new(value, roundings * value.abs())
}

/// `a + b`, and what its rounding lost, which is 0 unless the sum is finite.
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let (large, small) = if a.abs() >= b.abs() { (a, b) } else { (b, a) };
    let sum = a + b;
    (sum, if sum.is_finite() { small - (sum - large) } else { 0.0 })
}

/// Neumaier's compensated sum, from +0.
pub(super) fn total(terms: impl Iterator<Item = f64>) -> f64 {
    let (sum, lost) = terms.fold((0.0, 0.0), |(sum, lost), term| {
        let (sum, rest) = two_sum(sum, term);
        (sum, lost + rest)
    });
    sum + lost
}

/// The error of the JIT's sum of `count` terms, relative to the sum of their magnitudes. Each level
/// reduces 512 terms, of which one passes at most 32 adds in turn and a tree of 4 more. Each
/// further axis may add a level.
pub(super) fn summing_error(count: usize, precision: Precision) -> f64 {
    let Some(log) = count.saturating_sub(1).checked_ilog(512) else { return 0.0 };
    (count - 1).min(36 * (log as usize + precision.axes)) as f64 * precision.unit * SECOND_ORDER
}

/// The sum of `terms` over `divisor`.
fn quotient(terms: &[f64], divisor: f64, precision: Precision) -> Estimate {
    // Scaling by a power of two keeps the oracle's own partial sums finite.
    let huge = terms.iter().any(|term| term.abs() > 1e280);
    let scale = if huge { 2f64.powi(-64) } else { 1.0 };
    let scaled = terms.iter().map(|term| term * scale);
    let magnitude = total(scaled.clone().map(f64::abs).filter(|term| term.is_finite()));
    let error = summing_error(terms.len(), precision) * magnitude;
    Estimate {
        may_overflow: terms.len() > 1 && magnitude + error > precision.max * scale,
        ..Estimate::new(total(scaled) / divisor / scale, error / divisor / scale)
    }
}

pub(super) fn sum(terms: &[f64], precision: Precision) -> Estimate {
    quotient(terms, 1.0, precision)
}

pub(super) fn mean(terms: &[f64], precision: Precision) -> Estimate {
    let mut mean = quotient(terms, terms.len() as f64, precision);
    if mean.value.is_finite() {
        // The count is rounded, and so may its reciprocal be.
        mean.bound += 3.0 * precision.unit * mean.value.abs() + precision.tiny;
    }
    mean
}

pub(super) fn softmax(x: &Array, axis: usize) -> Result<Vec<Estimate>> {
    let precision @ Precision { unit, tiny, .. } = Precision::of(x.dtype);
    let mut results = collect(x.bits.iter().map(|_| Estimate::new(0.0, 0.0)))?;
    for row in rows(&x.shape, axis) {
        // This skips NaN, which reaches every element through the sum.
        let max = row.clone().map(|at| x.float(at)).fold(f64::NEG_INFINITY, f64::max);
        for at in row.clone() {
            let (exponent, rest) = two_sum(x.float(at), -max);
            let power = libm::exp(exponent);
            // `exp` is off by 2 ULP, and magnifies the rounding of the exponent.
            results[at] = Estimate::new(power + power * rest, power * (4.0 - exponent) * unit);
        }
        let sum = total(row.clone().map(|at| results[at].value));
        let sum_error = total(row.clone().map(|at| results[at].bound)) / sum
            + summing_error(row.len(), precision);
        for at in row {
            let Estimate { value, bound, .. } = results[at];
            let error = (bound + value * (sum_error + 2.0 * unit)) / sum * SECOND_ORDER;
            let masked = x.float(at) == f64::NEG_INFINITY;
            results[at] = Estimate::new(value / sum, if masked { 0.0 } else { error + 4.0 * tiny });
        }
    }
    Ok(results)
}
