//! The ops that only move elements.

use super::array::{Array, tabulate};
use crate::memory::{collect, reserve};
use crate::op::Like;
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

/// The elements of a view of `x` that takes its `shape`, which is not empty, from `models`.
pub(super) fn like(like: &Like, x: &Array, models: &[&Array], shape: &[usize]) -> Result<Vec<u64>> {
    match like {
        Like::Reshape => collect(x.bits.iter().copied()),
        Like::Broadcast => collect(x.spread(shape)?.iter().copied()),
        Like::Repeats => {
            // Each element of the model lists the elements of `x` that it was spread to.
            let (model, count) = (models[0], models[0].bits.len());
            let places = Array {
                bits: collect((0..count).map(|at| at as u64))?,
                shape: model.shape.clone(),
                ..*model
            };
            let (mut bits, mut seen) = (tabulate(shape, |_| 0)?, tabulate(&[count], |_| 0)?);
            for (&place, &value) in places.spread(&x.shape)?.iter().zip(&x.bits) {
                bits[seen[place as usize] * count + place as usize] = value;
                seen[place as usize] += 1;
            }
            Ok(bits)
        }
        Like::Unslice(slice) => {
            let mut bits = tabulate(shape, |_| 0)?;
            let places = Array {
                bits: collect((0..bits.len()).map(|at| at as u64))?,
                shape: shape.into(),
                ..*x
            };
            for (place, &value) in
                view(&Op::Slice(*slice), &places, &x.shape)?.into_iter().zip(&x.bits)
            {
                bits[place as usize] = value;
            }
            Ok(bits)
        }
        Like::Part(axis) => {
            let along = axis.index(shape.len());
            let first = models.iter().map(|model| model.shape[along]).sum::<usize>() - shape[along];
            tabulate(shape, |index| {
                x.pick(|axis| index[axis] + if axis == along { first } else { 0 })
            })
        }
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
