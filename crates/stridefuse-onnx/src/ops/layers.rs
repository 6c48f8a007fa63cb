//! Norms, softmaxes and losses.

use super::reductions::{self, positions};
use super::shapes::as_matrix;
use super::{along, signed};
use crate::errors::{misfit, unsupported};
use crate::run::{Node, Outcome, axis_in, filled, shape_of};
use stridefuse::{DType, Result, Value};

/// Before opset 13, all axes from `axis` on are one row.
pub fn over_rows<'g>(
    node: &Node<'_, 'g>,
    op: fn(Value<'g>, usize) -> Result<Value<'g>>,
) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    let axis = node.axis(if node.opset() < 13 { 1 } else { -1 }, x.rank())?;
    if node.opset() < 13 && axis + 1 < x.rank() {
        return Ok(op(as_matrix(x, axis)?, 1)?.reshape(node.shape(0)?));
    }
    Ok(op(x, axis)?)
}

pub fn hardmax(x: Value, axis: usize) -> Result<Value> {
    let places = along(x.graph().iota(DType::I64, shape_of(x)?[axis]), axis, x.rank());
    Ok(places.eq(x.argmax(axis as isize)).cast(x.dtype()))
}

/// The 1 of the greatest element stays out of the sum, so a class that is nearly certain keeps its small logarithm.
pub fn log_softmax(x: Value, axis: usize) -> Result<Value> {
    let wide = converted(x, x.dtype().carrier());
    let shifted = wide - reductions::max(wide, &[axis])?;
    let is_greatest = shifted.eq(0);
    let ties = is_greatest.cast(wide.dtype()).sum(axis as isize) - 1;
    let others = is_greatest.select(0, shifted.exp()).sum(axis as isize);
    Ok(converted(shifted - (others + ties).log1p(), x.dtype()))
}

/// A cast that does not round a narrow float which keeps its dtype.
pub fn converted(x: Value, dtype: DType) -> Value {
    if x.dtype() == dtype { x } else { x.cast(dtype) }
}

/// Applies `norm` to the axes from the attribute `axis` on, as one row.
fn over_last_axes<'g>(
    node: &Node<'_, 'g>,
    norm: impl FnOnce(Value<'g>) -> Value<'g>,
) -> Result<Value<'g>> {
    let x = node.input(0)?;
    let axis = node.axis(-1, x.rank())?;
    Ok(if axis + 1 == x.rank() {
        norm(x)
    } else {
        norm(as_matrix(x, axis)?).reshape(node.shape(0)?)
    })
}

pub fn layer_norm<'g>(node: &Node<'_, 'g>) -> Outcome<Vec<Value<'g>>> {
    let x = node.input(0)?;
    let epsilon = node.float("epsilon", 1e-5)?;
    let scale = node.input(1)?;
    let bias = node.optional(2)?.unwrap_or_else(|| node.graph().constant(x.dtype(), 0));
    let axis = node.axis(-1, x.rank())?;
    let y = match axis + 1 == x.rank() {
        true => x.layer_norm(scale, bias, epsilon),
        false => over_last_axes(node, |rows| rows.layer_norm(1, 0, epsilon))? * scale + bias,
    };
    if node.output_count() == 1 {
        return Ok(vec![y]);
    }
    let stored = node.dtype("stash_type")?.unwrap_or(DType::F32);
    let rows = || x.cast(x.dtype().carrier()).over(&signed(axis..x.rank())[..]).keep();
    Ok(vec![y, rows().mean().cast(stored), (rows().var(0.0) + epsilon).rsqrt().cast(stored)])
}

pub fn rms_norm<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let epsilon = node.float("epsilon", 1e-5)?;
    let scale = node.input(1)?;
    Ok(converted(over_last_axes(node, |rows| rows.rms_norm(1, epsilon))?, scale.dtype()) * scale)
}

/// Input `place`, which has one number for each channel, in this `dtype` and ready to broadcast against input 0.
fn per_channel<'g>(node: &Node<'_, 'g>, place: usize, dtype: DType) -> Result<Value<'g>> {
    let shape = node.shape(0)?;
    let channels = shape.get(1).copied().unwrap_or(1);
    Ok(along(converted(node.input(place)?, dtype).reshape([channels]), 1, shape.len()))
}

pub fn group_norm<'g>(node: &Node<'_, 'g>, groups: usize) -> Outcome<Value<'g>> {
    let shape = node.shape(0)?;
    let [batch, channels, ..] = shape[..] else {
        return Err(misfit("a batch and channels", format_args!("{shape:?}")).into());
    };
    if groups == 0 || channels % groups != 0 {
        return Err(misfit(format_args!("channels in {groups} whole groups"), channels).into());
    }
    let x = node.input(0)?;
    let group_elements = shape[2..].iter().copied().fold(channels / groups, usize::saturating_mul);
    let rows =
        x.reshape([batch, groups, group_elements]).layer_norm(1, 0, node.float("epsilon", 1e-5)?);
    if node.shape(1)? != [channels] {
        // Opset 18 has a scale and a bias for each group.
        return Ok(
            (rows * node.input(1)?.unsqueeze(-1) + node.input(2)?.unsqueeze(-1)).reshape(shape)
        );
    }
    Ok(rows.reshape(shape).fma(per_channel(node, 1, x.dtype())?, per_channel(node, 2, x.dtype())?))
}

/// In inference the factor and the shift are constants, so it is one `fma`.
pub fn batch_norm<'g>(node: &Node<'_, 'g>) -> Outcome<Vec<Value<'g>>> {
    if !node.flag("spatial", true)? {
        return Err(unsupported("1 as `spatial`", 0).into());
    }
    let dtype = node.input(0)?.dtype();
    let x = converted(node.input(0)?, dtype.carrier());
    let statistic = |place: usize| per_channel(node, place, x.dtype());
    let mut mean = statistic(3)?;
    let mut variance = statistic(4)?;
    let mut running = Vec::new();
    if node.flag("training_mode", false)? {
        let others = signed((0..x.rank()).filter(|&axis| axis != 1));
        mean = x.over(&others[..]).keep().mean();
        variance = x.over(&others[..]).keep().var(0.0);
        let momentum = node.float("momentum", 0.9)?;
        for (place, latest) in [(3, mean), (4, variance)] {
            let updated = statistic(place)? * momentum + latest * (1.0 - momentum);
            running.push(updated.reshape([-1]).cast(node.input(place)?.dtype()));
        }
    }
    let factor = statistic(1)? / (variance + node.float("epsilon", 1e-5)?).sqrt();
    let y = x.fma(factor, statistic(2)? - mean * factor);
    Ok([converted(y, dtype)].into_iter().chain(running).collect())
}

pub fn mean_variance_norm<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    let mut axes = positions(node.list("axes")?.unwrap_or(&[0, 2, 3]), x.rank())?;
    if axes.is_empty() {
        axes.extend(0..x.rank());
    }
    let centred = x - reductions::mean(x, &axes)?;
    Ok(centred
        / (reductions::mean(centred * centred, &axes)?.sqrt() + node.float("epsilon", 1e-9)?))
}

pub fn lp_norm<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    let axes = [node.axis(-1, x.rank())?];
    let norm = match node.int("p", 2)? {
        1 => reductions::sum(x.abs(), &axes)?,
        2 => reductions::length(x, &axes)?,
        other => return Err(unsupported("1 or 2 as `p`", other).into()),
    };
    Ok(norm.eq(0).select(0, x / norm))
}

pub fn local_response_norm<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    let size = node.count("size", None)?;
    let squares = (x * x).pad(1, (size - 1) / 2, size / 2, 0).windows(1, size, 1).over(-1).sum();
    let base = squares * (node.float("alpha", 1e-4)? / size as f64) + node.float("bias", 1.0)?;
    Ok(x / base.pow(node.float("beta", 0.75)?))
}

pub fn dropout<'g>(node: &Node<'_, 'g>) -> Outcome<Vec<Value<'g>>> {
    let is_training = node.has_input(2) && node.number(2)? != 0.0;
    if is_training && (!node.has_input(1) || node.number(1)? != 0.0) {
        return Err(unsupported("a model for inference", "dropout in training mode").into());
    }
    let x = node.input(0)?;
    Ok(vec![
        x,
        filled(
            node.graph(),
            if node.opset() < 10 { x.dtype() } else { DType::Bool },
            1.0,
            &node.shape(0)?,
        ),
    ])
}

pub fn cross_entropy<'g>(node: &Node<'_, 'g>) -> Outcome<Vec<Value<'g>>> {
    let logarithms = log_softmax(node.input(0)?, axis_in(1, node.shape(0)?.len())?)?;
    Ok(vec![likelihood_loss(node, logarithms)?, logarithms])
}

/// The `logarithms` are `[batch, class, ..]`, and the other inputs are the labels and the weight of each class.
pub fn likelihood_loss<'g>(node: &Node<'_, 'g>, logarithms: Value<'g>) -> Outcome<Value<'g>> {
    let labels = node.input(1)?.to::<i64>();
    let counts = match node.optional_int("ignore_index")? {
        Some(ignored) => labels.ne(ignored),
        None => labels.eq(labels),
    };
    let labels = counts.select(labels, 0);
    let weights = match node.optional(2)? {
        Some(of_classes) => counts.select(of_classes.gather(labels).named(node.label()), 0),
        None => counts.cast(logarithms.dtype()),
    };
    let taken = logarithms.take_along(labels.unsqueeze(1), 1).named(node.label()).squeeze(1);
    let losses = counts.select(-taken * weights, 0);
    let total = |x: Value<'g>| x.reshape([-1]).over(0).sum();
    Ok(match node.choice("reduction", &["mean", "sum", "none"])? {
        "mean" => total(losses) / total(weights),
        "sum" => total(losses),
        _ => losses,
    })
}
