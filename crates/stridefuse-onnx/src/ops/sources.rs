//! Ops that make a tensor out of a few numbers.

use crate::errors::{malformed, past_limit};
use crate::file::tensors;
use crate::limits;
use crate::run::{Node, Outcome, sizes_of};
use stridefuse::{DType, Value};

pub fn constant_of_shape<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let element = node.literal("value")?.unwrap_or_else(|| node.graph().constant(DType::F32, 0));
    Ok(element.broadcast(tensors::shape(&node.ints(0)?)?))
}

pub fn eye_like<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let model = node.input(0)?;
    let [rows, columns] = sizes_of(model)?.map(|size| node.graph().iota(DType::I64, size));
    Ok((columns - rows.unsqueeze(1))
        .eq(node.int("k", 0)?)
        .cast(node.dtype("dtype")?.unwrap_or(model.dtype())))
}

pub fn range<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let dtype = node.input(0)?.dtype();
    let [start, limit, step] = [node.number(0)?, node.number(1)?, node.number(2)?];
    if step == 0.0 {
        return Err(malformed("a delta other than 0", step).into());
    }
    let count = match dtype {
        DType::F32 => f64::from((limit - start) as f32) / step,
        _ if dtype.is_float() => (limit - start) / step,
        _ => (i128::from(node.ints(1)?[0]) - i128::from(node.ints(0)?[0])) as f64 / step,
    };
    if count > limits::ELEMENTS as f64 {
        return Err(past_limit(limits::ELEMENTS, "elements in a value").into());
    }
    // A narrow float could not count that far.
    let wide = if dtype.is_float() { dtype.carrier() } else { dtype };
    let scalar =
        |place: usize| Ok::<_, stridefuse::Error>(node.input(place)?.reshape(()).cast(wide));
    Ok((node.graph().iota(wide, count.ceil() as usize) * scalar(2)? + scalar(0)?).cast(dtype))
}

/// The numbers follow from the node's `seed`, its place in the model, and how many calls came before.
pub fn random_normal<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let model = node.optional(0)?;
    let shape = match model {
        Some(_) => node.shape(0)?,
        None => tensors::shape(node.list("shape")?.unwrap_or_default())?,
    };
    let dtype = node.dtype("dtype")?.or(model.map(Value::dtype)).unwrap_or(DType::F32);
    // The calls count in the low 32 bits of the key.
    let stream = (node.float("seed", 0.0)? as f32).to_bits().wrapping_add(2 * node.position as u32);
    let uniform = |number: u32| {
        node.graph()
            .random(node.call_number() + (u64::from(stream.wrapping_add(number)) << 32), &shape)
    };
    // This is the Box-Muller transform.
    let radius = ((1.0 - uniform(0)).log() * -2).sqrt();
    let normal = radius * (uniform(1) * std::f64::consts::TAU).cos();
    Ok((normal * node.float("scale", 1.0)? + node.float("mean", 0.0)?).cast(dtype))
}
