//! Reductions, running sums and selections.

use super::signed;
use crate::errors::{malformed, misfit};
use crate::run::{Node, Outcome, axis_in, filled, shape_of};
use stridefuse::{DType, Over, Result, Value};

/// It keeps the `axes`, which may be none, with size 1.
pub type Reduction = for<'g> fn(Value<'g>, &[usize]) -> Result<Value<'g>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Extreme {
    Least,
    Greatest,
}

/// The positions of `axes`, each once and in order.
pub fn positions(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut positions = axes.iter().map(|&axis| axis_in(axis, rank)).collect::<Result<Vec<_>>>()?;
    positions.sort_unstable();
    positions.dedup();
    Ok(positions)
}

pub fn reduce<'g>(node: &Node<'_, 'g>, reduction: Reduction) -> Outcome<Value<'g>> {
    let rank = node.shape(0)?.len();
    let mut axes = positions(&node.ints_from("axes", 1)?.unwrap_or_default(), rank)?;
    if axes.is_empty() && !node.flag("noop_with_empty_axes", false)? {
        axes.extend(0..rank);
    }
    let reduced = reduction(node.input(0)?, &axes)?;
    let keeps_axes = node.flag("keepdims", true)?;
    Ok(axes
        .iter()
        .rev()
        .filter(|_| !keeps_axes)
        .fold(reduced, |reduced, &axis| reduced.squeeze(axis as isize)))
}

pub fn over_pixels<'g>(node: &Node<'_, 'g>, reduction: Reduction) -> Outcome<Value<'g>> {
    Ok(reduction(node.input(0)?, &Vec::from_iter(2..node.shape(0)?.len()))?)
}

fn keeping<'g>(x: Value<'g>, axes: &[usize], op: fn(Over<'g>) -> Value<'g>) -> Result<Value<'g>> {
    Ok(if axes.is_empty() { x } else { op(x.over(&signed(axes.iter().copied())[..]).keep()) })
}

pub fn sum<'g>(x: Value<'g>, axes: &[usize]) -> Result<Value<'g>> {
    keeping(x, axes, Over::sum)
}

pub fn product<'g>(x: Value<'g>, axes: &[usize]) -> Result<Value<'g>> {
    keeping(x, axes, Over::prod)
}

pub fn log_sum_exp<'g>(x: Value<'g>, axes: &[usize]) -> Result<Value<'g>> {
    keeping(x, axes, Over::logsumexp)
}

/// Integers take a way through f64.
fn in_floats<'g>(
    x: Value<'g>,
    op: impl FnOnce(Value<'g>) -> Result<Value<'g>>,
) -> Result<Value<'g>> {
    if x.dtype().is_float() { op(x) } else { Ok(op(x.to::<f64>())?.cast(x.dtype())) }
}

pub fn mean<'g>(x: Value<'g>, axes: &[usize]) -> Result<Value<'g>> {
    in_floats(x, |x| keeping(x, axes, Over::mean))
}

/// The Euclidean one.
pub fn length<'g>(x: Value<'g>, axes: &[usize]) -> Result<Value<'g>> {
    in_floats(x, |x| Ok(sum(x * x, axes)?.sqrt()))
}

pub fn max<'g>(x: Value<'g>, axes: &[usize]) -> Result<Value<'g>> {
    extreme(x, axes, Extreme::Greatest)
}

pub fn min<'g>(x: Value<'g>, axes: &[usize]) -> Result<Value<'g>> {
    extreme(x, axes, Extreme::Least)
}

/// Of no elements, it is the other end of the dtype's range.
fn extreme<'g>(x: Value<'g>, axes: &[usize], wanted: Extreme) -> Result<Value<'g>> {
    let mut shape = shape_of(x)?;
    if axes.iter().all(|&axis| shape[axis] > 0) {
        return keeping(x, axes, if wanted == Extreme::Greatest { Over::amax } else { Over::amin });
    }
    axes.iter().for_each(|&axis| shape[axis] = 1);
    let other_end = match wanted {
        Extreme::Greatest if x.dtype() == DType::Bool => 0.0,
        Extreme::Greatest => f64::NEG_INFINITY,
        Extreme::Least => f64::INFINITY,
    };
    Ok(filled(x.graph(), x.dtype(), other_end, &shape))
}

pub fn arg<'g>(node: &Node<'_, 'g>, wanted: Extreme) -> Outcome<Value<'g>> {
    let shape = node.shape(0)?;
    let axis = node.axis(0, shape.len())?;
    let first = |x: Value<'g>| {
        if wanted == Extreme::Greatest { x.argmax(axis as isize) } else { x.argmin(axis as isize) }
    };
    let x = node.input(0)?;
    let place = match node.flag("select_last_index", false)? {
        true => shape[axis] as i64 - 1 - first(x.flip(axis as isize)),
        false => first(x),
    };
    Ok(if node.flag("keepdims", true)? { place } else { place.squeeze(axis as isize) })
}

pub fn cum_sum<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let axis = axis_in(node.number(1)? as i64, node.shape(0)?.len())? as isize;
    let is_reversed = node.flag("reverse", false)?;
    let turned = |x: Value<'g>| if is_reversed { x.flip(axis) } else { x };
    let mut sums = turned(node.input(0)?).cumsum(axis);
    if node.flag("exclusive", false)? {
        sums = sums.pad(axis, 1, 0, 0).slice(axis, ..-1);
    }
    Ok(turned(sums))
}

pub fn top_k<'g>(node: &Node<'_, 'g>) -> Outcome<Vec<Value<'g>>> {
    let shape = node.shape(0)?;
    let axis = node.axis(-1, shape.len())?;
    let k = match node.optional_int("k")? {
        Some(k) => k,
        None => node.number(1)? as i64,
    };
    let k = usize::try_from(k).map_err(|_| malformed("a `k` of 0 or more", k))?;
    if k > shape[axis] {
        return Err(misfit(format_args!("a `k` of at most {}", shape[axis]), k).into());
    }
    let axis = axis as isize;
    let x = node.input(0)?;
    let places = if node.flag("largest", true)? {
        x.top_k(k, axis)
    } else {
        x.argsort(axis, false).slice(axis, ..k)
    };
    Ok(vec![x.take_along(places, axis), places])
}
