//! Ops that read shapes, or move elements by them.

use super::reductions::positions;
use super::signed;
use crate::errors::{malformed, misfit, past_limit};
use crate::file::tensors;
use crate::limits;
use crate::run::{Node, Outcome, axis_in, shape_of, sizes_of, slice_range};
use stridefuse::{Padding, Result, Value};

/// What a `Shape` node gives.
pub fn sizes_in_shape(node: &Node) -> Result<Vec<i64>> {
    let shape = node.shape(0)?;
    let taken = slice_range(shape.len(), node.int("start", 0)?, node.int("end", i64::MAX)?, 1);
    Ok(shape[taken.first..][..taken.count].iter().map(|&size| size as i64).collect())
}

pub fn shape<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let sizes = sizes_in_shape(node)?;
    Ok(node.table(&sizes, &[sizes.len()])?)
}

pub fn reshape<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let old = node.shape(0)?;
    let mut sizes = node.ints(1)?;
    if !node.flag("allowzero", false)? {
        for (axis, size) in sizes.iter_mut().enumerate().filter(|(_, size)| **size == 0) {
            *size = old[axis_in(axis as i64, old.len())?] as i64;
        }
    }
    Ok(node.input(0)?.reshape(&sizes[..]))
}

/// `x` as a matrix whose columns are the axes from `axis` on.
pub fn as_matrix(x: Value, axis: usize) -> Result<Value> {
    let shape = shape_of(x)?;
    let count = |sizes: &[usize]| sizes.iter().copied().fold(1, usize::saturating_mul);
    Ok(x.reshape([count(&shape[..axis]), count(&shape[axis..])]))
}

pub fn flatten<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let rank = node.shape(0)?.len();
    let axis = node.int("axis", 1)?;
    Ok(as_matrix(node.input(0)?, if axis == rank as i64 { rank } else { axis_in(axis, rank)? })?)
}

pub fn squeeze<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let shape = node.shape(0)?;
    let axes = match node.ints_from("axes", 1)?.filter(|axes| !axes.is_empty()) {
        Some(axes) => positions(&axes, shape.len())?,
        None => (0..shape.len()).filter(|&axis| shape[axis] == 1).collect(),
    };
    Ok(axes.iter().rev().fold(node.input(0)?, |x, &axis| x.squeeze(axis as isize)))
}

pub fn unsqueeze<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let listed = node.ints_from("axes", 1)?.ok_or_else(|| malformed("axes", "none"))?;
    let axes = positions(&listed, node.shape(0)?.len() + listed.len())?;
    if axes.len() < listed.len() {
        return Err(malformed("different axes", "one twice").into());
    }
    Ok(axes.iter().fold(node.input(0)?, |x, &axis| x.unsqueeze(axis as isize)))
}

pub fn transpose<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let order = match node.list("perm")? {
        Some(order) => order.iter().map(|&axis| axis as isize).collect(),
        None => signed((0..node.shape(0)?.len()).rev()),
    };
    Ok(node.input(0)?.permute(order))
}

/// Both sides broadcast, so a 1 in the new shape keeps the old size.
pub fn expand<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let old = node.shape(0)?;
    let mut shape = tensors::shape(&node.ints(1)?)?;
    shape.splice(..0, vec![1; old.len().saturating_sub(shape.len())]);
    for (size, &old) in shape.iter_mut().rev().zip(old.iter().rev()).filter(|(size, _)| **size == 1)
    {
        *size = old;
    }
    Ok(node.input(0)?.broadcast(shape))
}

pub fn tile<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let repeats = tensors::shape(&node.ints(1)?)?;
    let mut shape = node.shape(0)?;
    if repeats.len() != shape.len() {
        return Err(misfit(format_args!("{} repeats", shape.len()), repeats.len()).into());
    }
    let mut x = node.input(0)?;
    for (axis, &times) in repeats.iter().enumerate().filter(|(_, times)| **times != 1) {
        let mut apart = shape.clone();
        apart.insert(axis, times);
        shape[axis] = shape[axis].saturating_mul(times);
        x = x.unsqueeze(axis as isize).broadcast(apart).reshape(&shape);
    }
    Ok(x)
}

pub fn slice<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let shape = node.shape(0)?;
    let starts = node.ints_from("starts", 1)?.ok_or_else(|| malformed("starts", "none"))?;
    let ends = node.ints_from("ends", 2)?.unwrap_or_default();
    let axes = node.ints_from("axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = node.ints_from("steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    let distinct_axes = positions(&axes, shape.len())?.len();
    if [ends.len(), axes.len(), steps.len(), distinct_axes] != [starts.len(); 4]
        || steps.contains(&0)
    {
        return Err(malformed(
            "a start, an end and a step other than 0 for each of some axes",
            "others",
        )
        .into());
    }
    let mut x = node.input(0)?;
    for (number, &step) in steps.iter().enumerate() {
        let axis = axis_in(axes[number], shape.len())?;
        let taken = slice_range(shape[axis], starts[number], ends[number], step);
        let distance = if taken.count > 1 { step.unsigned_abs() as usize } else { 1 };
        let span = (taken.count * distance).saturating_sub(distance - 1);
        let axis = axis as isize;
        x = match step > 0 || taken.count == 0 {
            true => x.slice_step(axis, taken.first..taken.first + span, distance as isize),
            false => x
                .slice_step(axis, taken.first + 1 - span..taken.first + 1, distance as isize)
                .flip(axis),
        };
    }
    Ok(x)
}

pub fn split<'g>(node: &Node<'_, 'g>) -> Outcome<Vec<Value<'g>>> {
    let shape = node.shape(0)?;
    let axis = node.axis(0, shape.len())?;
    let length = shape[axis];
    let parts = node.output_count().max(1);
    let sizes =
        node.ints_from("split", 1)?.filter(|sizes| !sizes.is_empty()).unwrap_or_else(|| {
            let each = length.div_ceil(parts);
            (0..parts).map(|part| each.min(length.saturating_sub(part * each)) as i64).collect()
        });
    let total: i128 = sizes.iter().copied().map(i128::from).sum();
    if sizes.len() != parts || total != length as i128 || sizes.iter().any(|&size| size < 0) {
        return Err(misfit(
            format_args!("{parts} sizes that add up to {length}"),
            format_args!("{} that give {total}", sizes.len()),
        )
        .into());
    }
    let x = node.input(0)?;
    let mut end = 0;
    let part = |size: i64| {
        end += size;
        x.slice(axis as isize, end - size..end)
    };
    Ok(sizes.into_iter().map(part).collect())
}

/// A negative amount cuts elements off, before any are added.
pub fn pad<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let shape = node.shape(0)?;
    let amounts = node.ints_from("pads", 1)?.unwrap_or_default();
    let axes = node.ints_from("axes", 3)?.unwrap_or_else(|| (0..shape.len() as i64).collect());
    if amounts.len() != 2 * axes.len() || positions(&axes, shape.len())?.len() != axes.len() {
        return Err(misfit(
            format_args!("two pads for each of {} different axes", axes.len()),
            amounts.len(),
        )
        .into());
    }
    if amounts.iter().any(|amount| amount.unsigned_abs() > limits::ELEMENTS as u64) {
        return Err(past_limit(limits::ELEMENTS, "elements of padding").into());
    }
    let mut x = node.input(0)?;
    let filling = match node.optional(2)? {
        Some(given) => given.reshape(()),
        None => {
            node.graph().constant(stridefuse::DType::F64, node.float("value", 0.0)?).cast(x.dtype())
        }
    };
    let mode = node.choice("mode", &["constant", "edge", "reflect", "wrap"])?;
    for (number, &axis) in axes.iter().enumerate() {
        let axis = axis_in(axis, shape.len())?;
        let before = amounts[number];
        let after = amounts[number + axes.len()];
        if before < 0 || after < 0 {
            let kept = -before.min(0)..shape[axis] as i64 + after.min(0);
            if kept.start > kept.end {
                return Err(misfit(
                    format_args!("at most {} elements cut off axis {axis}", shape[axis]),
                    "more",
                )
                .into());
            }
            x = x.slice(axis as isize, kept);
        }
        let [before, after] = [before, after].map(|amount| amount.max(0) as usize);
        x = match Padding::from_name(mode) {
            _ if before + after == 0 => x,
            Some(Padding::Constant) | None => x.pad(axis as isize, before, after, filling),
            Some(mode) => x.pad_with(axis as isize, before, after, mode),
        };
    }
    Ok(x)
}

/// Whether the channels are ordered as `[row, column, depth]`, and not as `[depth, row, column]`.
fn has_depth_last(node: &Node) -> Result<bool> {
    Ok(node.choice("mode", &["DCR", "CRD"])? == "DCR")
}

pub fn depth_to_space<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    let [batch, channels, height, width] = sizes_of(x)?;
    let block = node.count("blocksize", None)?;
    let depth = channels / (block * block);
    let in_blocks = match has_depth_last(node)? {
        true => x.reshape([batch, block, block, depth, height, width]).permute([0, 3, 4, 1, 5, 2]),
        false => x.reshape([batch, depth, block, block, height, width]).permute([0, 1, 4, 2, 5, 3]),
    };
    Ok(in_blocks.reshape([batch, depth, height.saturating_mul(block), width.saturating_mul(block)]))
}

pub fn space_to_depth<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    let [batch, depth, height, width] = sizes_of(x)?;
    let block = node.count("blocksize", None)?;
    let in_blocks = x.reshape([batch, depth, height / block, block, width / block, block]);
    let order = if has_depth_last(node)? { [0, 3, 5, 1, 2, 4] } else { [0, 1, 3, 5, 2, 4] };
    Ok(in_blocks.permute(order).reshape([
        batch,
        depth.saturating_mul(block * block),
        height / block,
        width / block,
    ]))
}
