//! The shape rules of every op.

use super::{Type, convolution, indexing, products};
use crate::op::{Composite, Internal, Like, Pad, Padding, ReduceOp, Slice, Windows};
use crate::quoting::check_name;
use crate::rope::Rotation;
use crate::shape::{permutation, positions};
use crate::{
    Axis, Bindings, DType, Dim, Error, ErrorKind, Extents, List, Op, Result, Shape, element_count,
};
use smallvec::smallvec;
use std::fmt::Display;

const ONE: Dim = Dim::Fixed(1);

/// The shape of the result. With `bindings`, every dimension of it is a number.
pub fn shape(op: &Op, operands: &[Type], bindings: Option<&Bindings>) -> Result<Shape> {
    let bind = |dims: &[Dim]| match bindings {
        Some(bindings) => dims.iter().map(|dim| dim.bind(bindings)).collect(),
        None => Ok(Shape::from(dims)),
    };
    if bindings.is_none() {
        op.sizes().into_iter().flat_map(Dim::names).try_for_each(|name| check_name(name))?;
    }
    let x = operands.first().map_or(&[][..], |operand| operand.shape);
    let with = |axis: usize, dim: Dim| {
        let mut shape = Shape::from(x);
        shape[axis] = dim;
        shape
    };
    let shape = match op {
        Op::Input(_, shape) => bind(known(shape)?)?,
        Op::Constant(..) => smallvec![],
        Op::Unary(_) | Op::Cast(_) | Op::Internal(Internal::Carried(_)) => x.into(),
        Op::Binary(_)
        | Op::Select
        | Op::Fma
        | Op::Composite(Composite::Function(_) | Composite::Clamp | Composite::LeakyRelu(_)) => {
            operands[1..]
                .iter()
                .try_fold(x.into(), |all: Shape, next| broadcast(&all, next.shape))?
        }
        Op::Reshape(target) => reshape(x, bind(target)?)?,
        Op::Permute(axes) => {
            let order = permutation(axes.iter().copied(), x.len())?;
            order.iter().map(|&axis| x[axis].clone()).collect()
        }
        Op::Flip(axis)
        | Op::Scan(_, axis)
        | Op::Argsort(axis, _)
        | Op::Composite(Composite::Softmax(axis) | Composite::LogSoftmax(axis)) => {
            axis.check(x.len()).map(|_| x.into())?
        }
        Op::Broadcast(target) => {
            let target = bind(known(target)?)?;
            check_broadcast("an operand", x, &target)?;
            target
        }
        Op::Slice(range) => slice(x, range, bindings)?,
        Op::Like(view) => like(view, x, &operands[1..], bindings)?,
        Op::Concat(axis) => concat(operands, axis.check(x.len())?)?,
        Op::Iota(_, length) => bind(known(std::slice::from_ref(length))?)?,
        Op::IotaLike(axis) => {
            let axis = axis.check(x.len())?;
            (0..x.len()).map(|other| if other == axis { x[axis].clone() } else { ONE }).collect()
        }
        Op::Squeeze(axis) => {
            let axis = axis.check(x.len())?;
            let mut shape = Shape::from(x);
            if shape.remove(axis).differs_from(&ONE) {
                return Err(misfit(format_args!("size 1 on axis {axis}"), List(x)));
            }
            shape
        }
        Op::Unsqueeze(axis) => {
            let mut shape = Shape::from(x);
            shape.insert(axis.check(x.len() + 1)?, ONE);
            shape
        }
        Op::Pad(pad) => self::pad(pad, operands)?,
        Op::Windows(windows) => self::windows(windows, x)?,
        Op::Bitcast(to) => bitcast(x, operands[0].dtype, *to)?,
        Op::Convolution(op) => convolution::convolution(op, operands)?,
        Op::Composite(Composite::Pooling(op)) => convolution::pooling(op, x)?,
        Op::Composite(Composite::Resize(resize)) => {
            reduce(x, &[resize.axis], 1)?;
            with(
                resize.axis.index(x.len()),
                bind(known(std::slice::from_ref(&resize.length))?)?.remove(0),
            )
        }
        Op::Internal(Internal::Unpacked(_, shape)) => shape.clone(),
        Op::Matmul => products::matmul(x, operands[1].shape)?,
        Op::Composite(Composite::Attend) => products::attend(x, operands[1].shape)?,
        Op::QuantizedLinear(format) => products::quantized_linear(x, operands[1].shape, *format)?,
        Op::Composite(Composite::Dequantize(format)) => products::dequantize(x, *format)?,
        Op::Gather(axis) => indexing::gather(x, operands[1].shape, *axis)?,
        Op::TakeAlong(axis) => indexing::take_along(x, operands[1].shape, *axis)?,
        Op::Scatter(op, axis) => indexing::scatter(*op, operands, *axis)?,
        Op::Composite(update @ (Composite::Updated(axis) | Composite::UpdatedRows(axis))) => {
            let is_rows = matches!(update, Composite::UpdatedRows(_));
            let [value, index] = [1, 2].map(|position| operands[position].shape);
            indexing::check_store(x, value, Some((*axis, index, is_rows))).map(|()| x.into())?
        }
        Op::Reduce(ReduceOp::Argmax | ReduceOp::Argmin, axes) if axes.len() != 1 => {
            return Err(misfit("one axis", axes.len()));
        }
        Op::Reduce(ReduceOp::Sum | ReduceOp::Mean | ReduceOp::Prod | ReduceOp::Peak, axes)
        | Op::Internal(Internal::Greatest(axes))
        | Op::Composite(Composite::Var(axes, _) | Composite::LogSumExp(axes)) => {
            reduce(x, axes, 0)?
        }
        Op::Reduce(_, axes) => reduce(x, axes, 1)?,
        Op::Internal(Internal::First(axes)) => first(x, axes)?,
        Op::TopK(axis, count) => {
            reduce(x, &[*axis], *count)?;
            with(axis.index(x.len()), Dim::Fixed(*count))
        }
        Op::Composite(Composite::Random(_)) if !x.is_empty() => {
            return Err(misfit("a scalar as the seed", List(x)));
        }
        Op::Composite(Composite::Random(shape)) => bind(known(shape)?)?,
        Op::Composite(Composite::Norm(norm, _)) => {
            split_channels(x)?;
            for (role, operand) in norm.parameters().iter().zip(&operands[1..]) {
                check_broadcast(role, operand.shape, x)?;
            }
            x.into()
        }
        Op::Rope(rotation) => {
            let (channels, rows) = split_channels(x)?;
            let cos = operands[1].shape;
            let sin = operands[2].shape;
            if differ(cos, sin) {
                let found = format!("{} and {}", List(cos), List(sin));
                return Err(misfit("cos and sin tables of one shape", found));
            }
            let Some((pairs, table_rows)) = cos.split_last() else {
                return Err(misfit(
                    "tables whose last axis has one entry for each pair",
                    "scalars",
                ));
            };
            check_rotated(rotation, pairs.fixed().map(|pairs| 2 * pairs), channels).map_err(|error| {
                error.with_help("the tables' last axis has one entry for each pair, so `dim` is twice its size")
            })?;
            check_broadcast("tables whose other axes have a shape", table_rows, rows)?;
            x.into()
        }
        Op::RopeAt(rope) => {
            let (channels, rows) = split_channels(x)?;
            let dim = rope.rotated(channels.fixed());
            rope.check(dim)?;
            check_rotated(&rope.rotation, dim, channels)?;
            let mut positions = operands[1].shape;
            if let Some((_, sections)) = &rope.sections {
                if positions
                    .first()
                    .is_none_or(|streams| streams.differs_from(&Dim::Fixed(sections.len())))
                {
                    let expected =
                        format!("positions whose first axis has {} streams", sections.len());
                    return Err(misfit(expected, List(positions)));
                }
                positions = &positions[1..];
            }
            check_broadcast("positions", positions, rows)?;
            x.into()
        }
    };
    element_count(&shape.iter().map(|dim| dim.fixed().unwrap_or(1)).collect::<Extents>())?;
    Ok(shape)
}

pub(super) fn misfit(expected: impl Display, found: impl Display) -> Error {
    Error::new(ErrorKind::Shape, expected, found)
}

fn known(dims: &[Dim]) -> Result<&[Dim]> {
    if dims.contains(&Dim::Unknown) {
        return Err(misfit("sizes that are numbers or names", List(dims)));
    }
    Ok(dims)
}

/// `x` with size 1 on `axes`, each of which must have this many elements at `least`.
fn reduce(x: &[Dim], axes: &[Axis], least: usize) -> Result<Shape> {
    let mut shape = Shape::from(x);
    for axis in positions(axes, x.len())? {
        if std::mem::replace(&mut shape[axis], ONE).fixed().is_some_and(|size| size < least) {
            let least = if least == 1 { "one element".into() } else { format!("{least} elements") };
            return Err(misfit(format_args!("at least {least} on axis {axis}"), List(x)));
        }
    }
    Ok(shape)
}

/// `x` with at most one element on each of the `axes`.
fn first(x: &[Dim], axes: &[Axis]) -> Result<Shape> {
    let mut shape = Shape::from(x);
    for axis in positions(axes, x.len())? {
        shape[axis] = Dim::Fixed(x[axis].fixed().map_or(1, |size| size.min(1)));
    }
    Ok(shape)
}

fn pad(pad: &Pad, operands: &[Type]) -> Result<Shape> {
    let x = operands[0].shape;
    let more = pad.before.saturating_add(pad.after);
    if let Some(value) = operands.get(1).filter(|value| !value.shape.is_empty()) {
        return Err(misfit("a scalar to pad with", List(value.shape)));
    }
    let mut shape = reduce(x, &[pad.axis], usize::from(pad.mode != Padding::Constant && more > 0))?;
    let axis = pad.axis.index(x.len());
    shape[axis] = x[axis].plus(&Dim::Fixed(more));
    Ok(shape)
}

fn windows(&Windows { axis, size, step }: &Windows, x: &[Dim]) -> Result<Shape> {
    if step == 0 {
        return Err(Error::new(ErrorKind::Graph, "a `step` other than 0", 0));
    }
    let mut shape = reduce(x, &[axis], size)?;
    let axis = axis.index(x.len());
    shape[axis] =
        x[axis].fixed().map_or(Dim::Unknown, |length| Dim::Fixed((length - size) / step + 1));
    shape.push(Dim::Fixed(size));
    Ok(shape)
}

fn bitcast(x: &[Dim], from: DType, to: DType) -> Result<Shape> {
    if from.size() == to.size() {
        return Ok(x.into());
    }
    let (last, rest) = split_channels(x)?;
    let bytes = last.times(&Dim::Fixed(from.size()));
    match bytes.over(&Dim::Fixed(to.size())) {
        None if bytes.fixed().is_some() => Err(misfit(
            format_args!("a last axis that holds whole {to}, of {} bytes each", to.size()),
            format_args!("{bytes} bytes in {from}{}", List(x)),
        )),
        length => Ok(rest.iter().cloned().chain([length.unwrap_or(Dim::Unknown)]).collect()),
    }
}

fn split_channels(x: &[Dim]) -> Result<(&Dim, &[Dim])> {
    x.split_last().ok_or_else(|| misfit("an operand with at least one axis", "a scalar"))
}

fn check_rotated(rotation: &Rotation, dim: Option<usize>, channels: &Dim) -> Result<()> {
    match (dim, channels.fixed()) {
        (Some(dim), Some(channels)) if rotation.start.saturating_add(dim) > channels => {
            Err(misfit(
                format_args!("`start` + `dim` of at most the last axis's {channels} channels"),
                format_args!("start={} and dim={dim}", rotation.start),
            ))
        }
        _ => Ok(()),
    }
}

/// Checks that `from` broadcasts to `to` and leaves it as it is.
pub fn check_broadcast(role: &str, from: &[Dim], to: &[Dim]) -> Result<()> {
    let clash = |(a, b): (&Dim, &Dim)| *a != ONE && a.differs_from(b);
    if from.len() > to.len() || from.iter().rev().zip(to.iter().rev()).any(clash) {
        return Err(misfit(format_args!("{role} that can broadcast to {}", List(to)), List(from)));
    }
    Ok(())
}

pub(super) fn broadcast(a: &[Dim], b: &[Dim]) -> Result<Shape> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Shape::from(long);
    for (joint, other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *other == ONE || other == joint {
            continue;
        }
        *joint = match (&*joint, other) {
            (Dim::Fixed(1), _) => other.clone(),
            _ if joint.differs_from(other) => {
                let found = format!("{} and {}", List(a), List(b));
                return Err(misfit("shapes that broadcast together", found));
            }
            (Dim::Fixed(size), _) | (_, Dim::Fixed(size)) => Dim::Fixed(*size),
            _ => Dim::Unknown,
        };
    }
    Ok(shape)
}

fn reshape(x: &[Dim], mut target: Shape) -> Result<Shape> {
    let product = |dims: &mut dyn Iterator<Item = &Dim>| dims.fold(ONE, |all, dim| all.times(dim));
    let count = product(&mut x.iter());
    let given = product(&mut target.iter().filter(|dim| **dim != Dim::Unknown));
    let refuse = |target: &Shape| {
        let found = crate::shape::spelt(target);
        misfit(format_args!("a shape with the {count} elements of {}", List(x)), found)
    };
    let mut free = (0..target.len()).filter(|&axis| target[axis] == Dim::Unknown);
    match (free.next(), free.next()) {
        (None, _) if count.differs_from(&given) => return Err(refuse(&target)),
        (None, _) => {}
        (Some(_), Some(_)) => return Err(misfit("at most one -1 in the shape", "several")),
        (Some(axis), None) => match count.over(&given) {
            Some(size) => target[axis] = size,
            None if count.fixed().is_some() && given.fixed().is_some() => {
                return Err(refuse(&target));
            }
            None => {}
        },
    }
    Ok(target)
}

fn slice(x: &[Dim], slice: &Slice, bindings: Option<&Bindings>) -> Result<Shape> {
    let axis = slice.axis.check(x.len())?;
    let whole = slice.start.is_none() && slice.stop.is_none() && slice.step.unsigned_abs() == 1;
    let mut shape = Shape::from(x);
    match x[axis].fixed() {
        _ if slice.step == 0 => {
            return Err(Error::new(ErrorKind::Graph, "a `step` other than 0", 0));
        }
        _ if slice.sizes().any(|size| *size == Dim::Unknown) => {
            return Err(misfit(
                "ends that are numbers or names",
                "a size that only a call can tell",
            ));
        }
        _ if bindings.is_none() && slice.sizes().next().is_some() => shape[axis] = Dim::Unknown,
        Some(size) => {
            shape[axis] =
                Dim::Fixed(slice.resolve(size, bindings.unwrap_or(&Bindings::default()))?.1)
        }
        None if whole => {}
        None => shape[axis] = Dim::Unknown,
    }
    Ok(shape)
}

fn differ(a: &[Dim], b: &[Dim]) -> bool {
    a.len() != b.len() || a.iter().zip(b).any(|(a, b)| a.differs_from(b))
}

fn like(view: &Like, x: &[Dim], models: &[Type], bindings: Option<&Bindings>) -> Result<Shape> {
    let model = models.last().ok_or_else(|| misfit("an operand to take sizes from", "none"))?.shape;
    let refuse = |expected: &[Dim]| {
        Err(misfit(format_args!("an operand that fits {}", List(expected)), List(x)))
    };
    match view {
        Like::Reshape if !model.contains(&Dim::Unknown) => drop(reshape(x, model.into())?),
        Like::Reshape => {}
        Like::Broadcast => check_broadcast("an operand", x, model)?,
        Like::Repeats => {
            check_broadcast("a model", model, x)?;
            let padded = model.iter().rev().chain(std::iter::repeat(&ONE));
            let count =
                x.iter().rev().zip(padded).fold(ONE, |count, (size, modelled)| match modelled {
                    Dim::Fixed(1) => count.times(size),
                    Dim::Fixed(_) => count,
                    _ => Dim::Unknown,
                });
            return Ok([count].into_iter().chain(model.iter().cloned()).collect());
        }
        Like::Unslice(range) if differ(x, &slice(model, range, bindings)?) => {
            return refuse(&slice(model, range, bindings)?);
        }
        Like::Unslice(_) => {}
        Like::Part(axis) => {
            let axis = axis.check(model.len())?;
            let mut start = concat(models, axis)?;
            let room = x.get(axis).cloned().unwrap_or(Dim::Unknown);
            if start[axis].fixed().zip(room.fixed()).is_none_or(|(end, room)| end <= room) {
                start[axis] = room;
            }
            if differ(x, &start) {
                return refuse(&start);
            }
        }
    }
    Ok(model.into())
}

fn concat(operands: &[Type], axis: usize) -> Result<Shape> {
    let mut shape = Shape::from(operands[0].shape);
    for next in &operands[1..] {
        let clash = |other: usize| other != axis && shape[other].differs_from(&next.shape[other]);
        if next.shape.len() != shape.len() || (0..shape.len()).any(clash) {
            let found = format!("{} and {}", List(operands[0].shape), List(next.shape));
            return Err(misfit(format_args!("shapes that differ only on axis {axis}"), found));
        }
        shape[axis] = shape[axis].plus(&next.shape[axis]);
    }
    Ok(shape)
}
