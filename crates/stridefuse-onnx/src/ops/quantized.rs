//! Ops on tensors that stand for `(stored - zero_point) * scale`.

use super::along;
use super::images::{self, padded_with, window, with_bias};
use super::layers::converted;
use crate::errors::{misfit, unsupported};
use crate::run::{Node, Outcome, filled, shape_of};
use stridefuse::{DType, Result, Value};

/// A scale or a zero point, ready to broadcast against input 0. It has one number in all, one for each index of an
/// axis, or one for each block along that.
fn parameter<'g>(node: &Node<'_, 'g>, place: usize) -> Result<Value<'g>> {
    let shape = node.shape(0)?;
    let mut given = node.shape(place)?;
    let parameter = node.input(place)?;
    if given.len() <= 1 && given.iter().all(|&size| size == 1) {
        return Ok(parameter.reshape(()));
    }
    let axis = node.axis(1, shape.len())?;
    if node.int("block_size", 0)? == 0 {
        return Ok(along(parameter.reshape([shape[axis]]), axis, shape.len()));
    }
    let block = node.count("block_size", None)?;
    if given.len() != shape.len() || given[axis] != shape[axis].div_ceil(block) {
        return Err(misfit(
            format_args!("a number for each block of {block} in {shape:?}"),
            format_args!("{given:?}"),
        ));
    }
    let mut repeated = given.clone();
    repeated.insert(axis + 1, block);
    given[axis] *= block;
    Ok(parameter
        .unsqueeze(axis as isize + 1)
        .broadcast(repeated)
        .reshape(given)
        .slice(axis as isize, ..shape[axis]))
}

/// The nearest integers to `steps`, from the `zero_point` on. The cast saturates.
fn rounded<'g>(steps: Value<'g>, zero_point: Value<'g>) -> Value<'g> {
    (steps.cast(steps.dtype().carrier()).round() + zero_point.cast(steps.dtype().carrier()))
        .cast(zero_point.dtype())
}

pub fn quantize<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let scale = parameter(node, 1)?;
    let precision = node.dtype("precision")?.unwrap_or(scale.dtype());
    let zero_point = match node.has_input(2) {
        true => parameter(node, 2)?,
        false => node.graph().constant(node.dtype("output_dtype")?.unwrap_or(DType::U8), 0),
    };
    if !zero_point.dtype().is_integer() {
        return Err(unsupported("integers as the result", zero_point.dtype()).into());
    }
    Ok(rounded(
        (node.input(0)?.cast(precision) / scale.cast(precision)).cast(precision),
        zero_point,
    ))
}

pub fn dequantize<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let scale = parameter(node, 1)?;
    let mut steps = node.input(0)?.to::<f32>();
    if !node.is_zero(2) {
        steps -= parameter(node, 2)?.to::<f32>();
    }
    Ok(converted(steps * scale.to::<f32>(), node.dtype("output_dtype")?.unwrap_or(scale.dtype())))
}

/// The range is that of the whole tensor, so a row's result depends on the rows beside it.
pub fn quantize_dynamically<'g>(node: &Node<'_, 'g>) -> Outcome<Vec<Value<'g>>> {
    let x = node.input(0)?;
    let with_zero = x.reshape([-1]).pad(0, 0, usize::from(node.shape(0)?.contains(&0)), 0);
    let least = with_zero.over(0).amin().min(0);
    let range = with_zero.over(0).amax().max(0) - least;
    let scale = range.eq(0).select(1, range / 255);
    let zero_point = (-least / scale).round().to::<u8>();
    Ok(vec![rounded(x / scale, zero_point), scale, zero_point])
}

/// Where the operands of a product are among the inputs. Each has its zero point at `zero_point` places after it.
#[derive(Clone, Copy)]
struct Places {
    weights: usize,
    zero_point: usize,
}

const INTEGER: Places = Places { weights: 1, zero_point: 2 };
const LINEAR: Places = Places { weights: 3, zero_point: 2 };

/// A list with one number for each row of a matrix becomes a column.
fn for_rows(parameter: Value) -> Result<Value> {
    Ok(match shape_of(parameter)?[..] {
        [1] => parameter.reshape(()),
        [_] => parameter.unsqueeze(1),
        _ => parameter,
    })
}

/// `(x - a)(w - b)` is `xw - a sum(w) - b sum(x - a)`, so the product itself is one of bytes.
fn product_of_bytes<'g>(node: &Node<'_, 'g>, places: Places) -> Result<Value<'g>> {
    let left = node.input(0)?;
    let right = node.input(places.weights)?;
    let x = if left.rank() == 1 { left.unsqueeze(0) } else { left };
    let weights = if right.rank() == 1 { right.unsqueeze(1) } else { right };
    let mut sums = x.matmul(weights);
    let mut centred = x.to::<i32>();
    if !node.is_zero(places.zero_point) {
        let zero_point = for_rows(node.input(places.zero_point)?)?.to::<i32>();
        sums -= zero_point * weights.to::<i32>().sum(-2);
        centred -= zero_point;
    }
    if !node.is_zero(places.weights + places.zero_point) {
        sums -= node.input(places.weights + places.zero_point)?.to::<i32>() * centred.sum(-1);
    }
    if left.rank() == 1 {
        sums = sums.squeeze(-2);
    }
    Ok(if right.rank() == 1 { sums.squeeze(-1) } else { sums })
}

pub fn matmul_integer<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    Ok(product_of_bytes(node, INTEGER)?)
}

pub fn linear_matmul<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let scale = |place: usize| Ok::<_, stridefuse::Error>(node.input(place)?.to::<f32>());
    let factor = for_rows(scale(1)?)? * scale(4)? / for_rows(scale(6)?)?;
    Ok(rounded(product_of_bytes(node, LINEAR)?.to::<f32>() * factor, for_rows(node.input(7)?)?))
}

/// As for a product. The padding is the zero point of the images.
fn convolution_of_bytes<'g>(node: &Node<'_, 'g>, places: Places) -> Result<Value<'g>> {
    let shape = node.shape(places.weights)?;
    let mut axes = images::axes(node, Some(&shape))?;
    let groups = node.count("group", Some(1))?;
    let weights = node.input(places.weights)?;
    let mut x = node.input(0)?;
    let zero_point = node
        .optional(places.zero_point)?
        .filter(|_| !node.is_zero(places.zero_point))
        .map(|given| given.reshape(()));
    if let Some(zero_point) = zero_point {
        x = padded_with(x, &mut axes, zero_point);
    }
    let convolve = |weights: Value<'g>| {
        let sums = x.conv(weights, &window(&axes), groups);
        let Some(zero_point) = zero_point else { return sums };
        let totals =
            (1..weights.rank()).fold(weights.to::<i32>(), |totals, _| totals.over(-1).sum());
        sums - along(totals, 1, shape.len()) * zero_point.to::<i32>()
    };
    let sums = convolve(weights);
    if node.is_zero(places.weights + places.zero_point) {
        return Ok(sums);
    }
    // The sum of each window of a group serves all its features.
    let result = shape_of(sums)?;
    let ones = filled(node.graph(), weights.dtype(), 1.0, &[&[groups], &shape[1..]].concat());
    let in_groups = [&[result[0], groups, result[1] / groups], &result[2..]].concat();
    let window_sums = convolve(ones).unsqueeze(2).broadcast(in_groups).reshape(result);
    let weights_zero_point =
        node.input(places.weights + places.zero_point)?.reshape([-1]).to::<i32>();
    Ok(sums - window_sums * along(weights_zero_point, 1, shape.len()))
}

pub fn conv_integer<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    Ok(convolution_of_bytes(node, INTEGER)?)
}

pub fn linear_conv<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let sums = with_bias(convolution_of_bytes(node, LINEAR)?, node.optional(8)?);
    let factor =
        node.input(1)?.reshape(()) * node.input(4)?.reshape([-1]) / node.input(6)?.reshape(());
    Ok(rounded(sums.to::<f32>() * along(factor, 1, sums.rank()), node.input(7)?.reshape(())))
}
