//! The ops that only move elements.

use super::array::{Array, tabulate};
use super::convert::{narrow, widen};
use crate::memory::{collect, reserve};
use crate::op::{Like, Pad, Padding};
use crate::{Bindings, DType, Op, Result};

/// The elements of a view of `x` that has `shape`.
pub(super) fn view(op: &Op, x: &Array, shape: &[usize], bindings: &Bindings) -> Result<Vec<u64>> {
    let rank = shape.len();
    let stepping = |along: usize, first: usize, step: isize| {
        let moved = |index: usize| (first as isize + index as isize * step) as usize;
        tabulate(shape, |index| {
            x.pick(|axis| if axis == along { moved(index[axis]) } else { index[axis] })
        })
    };
    match op {
        _ if op.is_reshape() => collect(x.bits.iter().copied()),
        Op::Broadcast(_) => collect(x.spread(shape)?.iter().copied()),
        Op::Permute(axes) => {
            let mut moved_to = vec![0; rank];
            axes.iter().enumerate().for_each(|(to, from)| moved_to[from.index(rank)] = to);
            tabulate(shape, |index| x.pick(|axis| index[moved_to[axis]]))
        }
        Op::Flip(axis) => stepping(axis.index(rank), shape[axis.index(rank)].saturating_sub(1), -1),
        Op::Slice(slice) => {
            let axis = slice.axis.index(rank);
            stepping(axis, slice.resolve(x.shape[axis], bindings)?.0, slice.step)
        }
        Op::Windows(windows) => {
            let along = windows.axis.index(rank - 1);
            tabulate(shape, |index| {
                x.pick(|axis| {
                    if axis == along {
                        index[axis] * windows.step + index[rank - 1]
                    } else {
                        index[axis]
                    }
                })
            })
        }
        _ => unreachable!("`{}` is not a view", op.name()),
    }
}

/// The elements of a view of `x` that takes its `shape`, which is not empty, from `models`.
pub(super) fn like(
    like: &Like,
    x: &Array,
    models: &[&Array],
    shape: &[usize],
    bindings: &Bindings,
) -> Result<Vec<u64>> {
    match like {
        Like::Reshape => collect(x.bits.iter().copied()),
        Like::Broadcast => collect(x.spread(shape)?.iter().copied()),
        Like::Repeats => {
            // Each element of the model lists the elements of `x` that it was spread to.
            let model = models[0];
            let count = models[0].bits.len();
            let places = Array {
                bits: collect((0..count).map(|at| at as u64))?,
                shape: model.shape.clone(),
                ..*model
            };
            let mut bits = tabulate(shape, |_| 0)?;
            let mut seen = tabulate(&[count], |_| 0)?;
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
            for (place, &value) in view(&Op::Slice(slice.clone()), &places, &x.shape, bindings)?
                .into_iter()
                .zip(&x.bits)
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

pub(super) fn pad(pad: &Pad, operands: &[&Array], shape: &[usize]) -> Result<Vec<u64>> {
    let x = operands[0];
    let along = pad.axis.index(shape.len());
    let length = x.shape[along] as isize;
    tabulate(shape, |index| {
        let at = index[along] as isize - pad.before as isize;
        let at = match pad.mode {
            _ if (0..length).contains(&at) => at,
            Padding::Constant => return operands[1].bits[0],
            Padding::Edge => at.clamp(0, length - 1),
            Padding::Wrap => at.rem_euclid(length),
            Padding::Reflect => {
                length - 1 - (at.rem_euclid((2 * length - 2).max(1)) - (length - 1)).abs()
            }
        };
        x.pick(|axis| if axis == along { at as usize } else { index[axis] })
    })
}

pub(super) fn bitcast(x: &Array, to: DType) -> Result<Vec<u64>> {
    let mut bytes = reserve(x.bits.len() * x.dtype.size())?;
    for &bits in &x.bits {
        bytes.extend(&narrow(x.dtype, bits).to_le_bytes()[..x.dtype.size()]);
    }
    let join = |bytes: &[u8]| bytes.iter().rfold(0, |all, &byte| all << 8 | u64::from(byte));
    collect(bytes.chunks(to.size()).map(|bytes| widen(to, join(bytes))))
}
