//! Pooling and resizing.

use crate::{DType, Interpolation, Value};
use stridefuse_ir::Op;
use stridefuse_ir::op::{Like, Pooling, PoolingKind, Resize};

/// The batch and the channels come before the spatial axes.
const LEADING: usize = 2;

pub(super) fn pool<'g>(x: Value<'g>, op: &Pooling) -> Value<'g> {
    let dtype = x.dtype();
    let PoolingKind::Average { counts_padding } = op.kind else {
        let least = match dtype.integer_range() {
            Some((least, _)) => x.graph.constant(dtype, least as i64),
            None => x.graph.constant(dtype, f64::NEG_INFINITY),
        };
        return join_windows(x, op, least, |taps| taps.amax(-1));
    };
    let zero = x.graph.zero(dtype);
    let add_up = |x| join_windows(x, op, zero, |taps| taps.sum(-1));
    let spatial_axes = 0..x.rank() - LEADING;
    let sliding = &op.sliding;
    let is_padded = spatial_axes
        .clone()
        .any(|axis| sliding.padding.of(axis) + sliding.padding_after.of(axis) > 0);
    if counts_padding || !is_padded {
        return add_up(x) / spatial_axes.map(|axis| op.size.of(axis) as f64).product::<f64>();
    }
    let one_image =
        spatial_axes.map(|axis| x.iota_like((LEADING + axis) as isize)).reduce(|a, b| a + b);
    let ones = x.graph.constant(dtype, 1).like(Like::Broadcast, one_image.unwrap_or(x));
    add_up(x) / add_up(ones)
}

/// Pads `x` with `filling`, and has `join` reduce the taps of each window, one spatial axis at a time from the last.
fn join_windows<'g>(
    x: Value<'g>,
    op: &Pooling,
    filling: Value<'g>,
    join: impl Fn(Value<'g>) -> Value<'g>,
) -> Value<'g> {
    let sliding = &op.sliding;
    let spatial_axes = 0..x.rank() - LEADING;
    let mut x = x;
    for axis in spatial_axes.clone() {
        let before = sliding.padding.of(axis);
        let after = sliding.padding_after.of(axis);
        if before + after > 0 {
            x = x.pad((LEADING + axis) as isize, before, after, filling);
        }
    }
    for axis in spatial_axes.rev() {
        let dilation = sliding.dilation.of(axis);
        let reach = (op.size.of(axis) - 1) * dilation + 1;
        let windows = x.windows((LEADING + axis) as isize, reach, sliding.stride.of(axis));
        x = join(windows.slice_step(-1, .., dilation as isize)).squeeze(-1);
    }
    x
}

/// Places are fractions of integers, so no rounding moves one to another element.
pub(super) fn resize<'g>(x: Value<'g>, op: &Resize) -> Value<'g> {
    let axis = op.axis.index(x.rank()) as isize;
    let index = x.graph.try_apply(Ok(Op::Iota(DType::I64, op.length.clone())), &[]);
    let old = x.count(&[op.axis]);
    let new = index.count(&[stridefuse_ir::Axis(0)]);
    let (numerator, denominator) = match op.mode {
        Interpolation::Linear => (((index * 2 + 1) * old - new).max(0), new * 2),
        Interpolation::LinearCorners => (index * (old - 1), (new - 1).max(1)),
        _ => return x.take(index * old / new, axis),
    };
    let below = numerator / denominator;
    let above = (below + 1).min(old - 1);
    let share = (numerator - below * denominator).to::<f64>() / denominator.to::<f64>();
    let mut share = share.cast(x.dtype().carrier());
    for _ in axis + 1..x.rank() as isize {
        share = share.unsqueeze(-1);
    }
    let lower = x.take(below, axis).widened();
    let upper = x.take(above, axis).widened();
    // An element that lies on an old one must not get NaN from an infinite neighbour.
    let mixed = share.eq(0).select(lower, upper.fma(share, lower * (1.0 - share)));
    if mixed.dtype() == x.dtype() { mixed } else { mixed.cast(x.dtype()) }
}
