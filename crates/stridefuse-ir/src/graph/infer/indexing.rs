//! The shape rules of the ops that take indices, and of stores.

use super::Type;
use super::shapes::{broadcast, check_broadcast, misfit};
use crate::op::ScatterOp;
use crate::{Axis, Dim, List, Result, Shape};

pub(super) fn gather(table: &[Dim], indices: &[Dim], axis: Axis) -> Result<Shape> {
    if table.is_empty() {
        return Err(misfit("a table with at least one axis", "a scalar"));
    }
    let axis = axis.check(table.len())?;
    Ok([&table[..axis], indices, &table[axis + 1..]].concat().into())
}

/// `x` with the size that `indices` have on `axis`.
fn along(x: &[Dim], indices: &[Dim], axis: Axis) -> Result<Shape> {
    let axis = axis.check(x.len())?;
    let mut shape = Shape::from(x);
    if indices.len() != x.len() {
        let expected = format!("indices of rank {}, like the operand {}", x.len(), List(x));
        return Err(misfit(expected, List(indices)).with_help("`unsqueeze` adds an axis"));
    }
    shape[axis] = indices[axis].clone();
    Ok(shape)
}

pub(super) fn take_along(x: &[Dim], indices: &[Dim], axis: Axis) -> Result<Shape> {
    broadcast(&along(x, indices, axis)?, indices).map_err(|_| {
        misfit(
            "other axes that broadcast together",
            format_args!("{} and {}", List(x), List(indices)),
        )
    })
}

pub(super) fn scatter(op: ScatterOp, operands: &[Type], axis: Axis) -> Result<Shape> {
    let [x, indices, values] = [0, 1, 2].map(|position| operands[position].shape);
    let region = match op {
        ScatterOp::IndexAdd => gather(x, indices, axis)?,
        ScatterOp::Add | ScatterOp::Replace => {
            let region = along(x, indices, axis)?;
            check_broadcast("indices", indices, &region).map(|()| region)?
        }
    };
    crate::element_count(&Vec::from_iter(region.iter().map(|dim| dim.fixed().unwrap_or(1))))?;
    check_broadcast("values", values, &region).map(|()| x.into())
}

/// For a store of `value` to `target`. `index` has its axis, the shape of its offset or rows, and
/// whether they are rows.
pub fn check_store(
    target: &[Dim],
    value: &[Dim],
    index: Option<(Axis, &[Dim], bool)>,
) -> Result<()> {
    let mut region = Shape::from(target);
    let refuse = |expected: &str, found: &[Dim]| {
        Err(misfit(expected, format_args!("shape {}", List(found))))
    };
    match index {
        None => {}
        Some((axis, offset, false)) => {
            let axis = axis.check(region.len())?;
            if offset.iter().any(|dim| dim.differs_from(&Dim::Fixed(1))) {
                return refuse("one number as the offset", offset);
            }
            if value.len() != region.len() {
                return refuse(
                    &format!("a value of rank {}, like the target", region.len()),
                    value,
                );
            }
            if let (Some(length), Some(room)) = (value[axis].fixed(), region[axis].fixed())
                && length > room
            {
                return refuse(&format!("a value that fits in {}", List(&region)), value);
            }
            region[axis] = value[axis].clone();
        }
        Some((axis, rows, true)) => {
            let axis = axis.check(region.len())?;
            let [count] = rows else { return refuse("rows of rank 1", rows) };
            region[axis] = count.clone();
        }
    }
    check_broadcast("a value", value, &region)
}
