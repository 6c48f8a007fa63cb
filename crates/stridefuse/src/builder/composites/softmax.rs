//! Softmax and its kin. Each takes the greatest of a row from it, so that no exponential overflows.

use crate::Value;
use stridefuse_ir::op::Internal;
use stridefuse_ir::{Axes, Axis};

pub(super) fn softmax(x: Value, axis: Axis) -> Value {
    // A NaN that this maximum loses still reaches the whole row through the sum.
    let greatest = x.internal(Internal::Greatest(Axes::from_elem(axis, 1)));
    let weights = (x - greatest).exp();
    weights * weights.sum(axis.0).recip()
}

pub(super) fn log_softmax(x: Value, axis: Axis) -> Value {
    let shifted = x - x.peak(Axes::from_elem(axis, 1));
    shifted - shifted.exp().sum(axis.0).log()
}

pub(super) fn logsumexp<'g>(x: Value<'g>, axes: &Axes) -> Value<'g> {
    let shift = finite_peak(x, axes);
    (x - shift).exp().along(axes).sum().log() + shift
}

/// It divides after the product, where there are fewer elements.
pub(super) fn attend<'g>(scores: Value<'g>, values: Value<'g>) -> Value<'g> {
    // As a position, the axis is written as in a `logsumexp` of the same scores, which then shares the work.
    let last = Axes::from_elem(Axis(scores.rank() as isize - 1), 1);
    let weights = (scores - finite_peak(scores, &last)).exp();
    let total = weights.along(&last).sum();
    let scale = total.eq(0).select(1, total).recip();
    let sums = weights.matmul(values);
    sums * if sums.dtype() == scale.dtype() { scale } else { scale.cast(sums.dtype()) }
}

/// An infinite shift would make NaN of a row that has an answer.
fn finite_peak<'g>(x: Value<'g>, axes: &Axes) -> Value<'g> {
    let peak = x.peak(axes.clone());
    peak.is_inf().select(0, peak)
}
