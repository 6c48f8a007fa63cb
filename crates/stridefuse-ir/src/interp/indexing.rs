//! The ops that take indices. Each checks all of them, even where its result is empty.

use super::array::{Array, tabulate};
use super::exact;
use crate::Result;
use crate::memory::collect;
use crate::op::{BinaryOp, ScatterOp};

/// The shape of the slices of `x` that `indices` name along `axis`, and each one's position in `x`.
fn slices(x: &Array, indices: &Array, axis: usize) -> Result<(Vec<usize>, Vec<usize>)> {
    let before = &x.shape[..axis];
    let after = &x.shape[axis + 1..];
    let rows = indices.indices(x.shape[axis])?;
    let run = after.iter().product();
    let positions = tabulate(&[before.iter().product(), rows.len(), run], |index| {
        (index[0] * x.shape[axis] + rows[index[1]]) * run + index[2]
    })?;
    Ok(([before, &indices.shape, after].concat(), positions))
}

/// The position in `x` that each of `indices` names along `axis`, once both are spread to `shape`.
fn elements(x: &Array, indices: &Array, along: usize, shape: &[usize]) -> Result<Vec<usize>> {
    indices.indices(x.shape[along])?;
    tabulate(shape, |index| {
        let index_in =
            |array: &Array, axis: usize| if array.shape[axis] == 1 { 0 } else { index[axis] };
        let named = indices.pick(|axis| index_in(indices, axis)) as usize;
        let coordinate = |axis: usize| if axis == along { named } else { index_in(x, axis) };
        (0..shape.len()).fold(0, |position, axis| position * x.shape[axis] + coordinate(axis))
    })
}

pub(super) fn gather(table: &Array, indices: &Array, axis: usize) -> Result<Vec<u64>> {
    collect(slices(table, indices, axis)?.1.into_iter().map(|at| table.bits[at]))
}

pub(super) fn take_along(
    x: &Array,
    indices: &Array,
    axis: usize,
    shape: &[usize],
) -> Result<Vec<u64>> {
    collect(elements(x, indices, axis, shape)?.into_iter().map(|at| x.bits[at]))
}

pub(super) fn scatter(
    op: ScatterOp,
    [x, indices, values]: [&Array; 3],
    axis: usize,
) -> Result<Vec<u64>> {
    let (shape, positions) = match op {
        ScatterOp::IndexAdd => slices(x, indices, axis)?,
        ScatterOp::Add | ScatterOp::Replace => {
            let mut shape = x.shape.to_vec();
            shape[axis] = indices.shape[axis];
            let positions = elements(x, indices, axis, &shape)?;
            (shape, positions)
        }
    };
    let mut bits = collect(x.bits.iter().copied())?;
    for (at, &value) in positions.into_iter().zip(&*values.spread(&shape)?) {
        let sum = || exact::binary(BinaryOp::Add, x.dtype, bits[at], value);
        bits[at] = if op == ScatterOp::Replace { value } else { sum() };
    }
    Ok(bits)
}
