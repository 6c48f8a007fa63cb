//! The ops that only move elements.

use super::array::{Array, collect, reserve, tabulate};
use crate::{Op, Result};

/// The elements of a view of `x` that has `shape`.
pub(super) fn view(op: &Op, x: &Array, shape: &[usize]) -> Result<Vec<u64>> {
    let rank = shape.len();
    let stepping = |along: usize, first: usize, step: isize| {
        let moved = |index: usize| (first as isize + index as isize * step) as usize;
        tabulate(shape, |index| {
            x.pick(|axis| if axis == along { moved(index[axis]) } else { index[axis] })
        })
    };
    match op {
        Op::Reshape(_) => collect(x.bits.iter().copied()),
        Op::Broadcast(_) => collect(x.spread(shape)?.iter().copied()),
        Op::Permute(axes) => {
            let mut moved_to = vec![0; rank];
            axes.iter().enumerate().for_each(|(to, from)| moved_to[from.index(rank)] = to);
            tabulate(shape, |index| x.pick(|axis| index[moved_to[axis]]))
        }
        Op::Flip(axis) => stepping(axis.index(rank), shape[axis.index(rank)].saturating_sub(1), -1),
        Op::Slice(slice) => {
            let axis = slice.axis.index(rank);
            stepping(axis, slice.resolve(x.shape[axis]).0, slice.step)
        }
        _ => unreachable!("`{}` is not a view", op.name()),
    }
}

/// `shape`, that of the result, is not empty.
pub(super) fn concat(parts: &[&Array], axis: usize, shape: &[usize]) -> Result<Vec<u64>> {
    let mut bits = reserve(shape.iter().product())?;
    for outer in 0..shape[..axis].iter().product() {
        for part in parts {
            let length: usize = part.shape[axis..].iter().product();
            bits.extend(&part.bits[outer * length..][..length]);
        }
    }
    Ok(bits)
}

pub(super) fn gather(table: &Array, indices: &Array) -> Result<Vec<u64>> {
    let rows = indices.indices(table.shape[0])?;
    let length = table.shape[1..].iter().product();
    tabulate(&[rows.len(), length], |index| table.bits[rows[index[0]] * length + index[1]])
}
