//! The elementwise ops that take more than a line.

use crate::errors::malformed;
use crate::run::{Node, Outcome};
use stridefuse::{DType, Result, Value};

pub fn target(node: &Node) -> Result<DType> {
    node.dtype("to")?.ok_or_else(|| malformed("the attribute `to`", "none"))
}

pub fn bit_cast<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    let to = target(node)?;
    if to.size() != x.dtype().size() {
        return Err(malformed(format_args!("a dtype as wide as {}", x.dtype()), to).into());
    }
    Ok(x.bitcast(to))
}

pub fn bit_shift<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    let count = node.input(1)?;
    Ok(if node.choice("direction", &["LEFT", "RIGHT"])? == "LEFT" {
        x << count
    } else {
        x >> count
    })
}

pub fn modulo<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    let divisor = node.input(1)?;
    Ok(if node.flag("fmod", false)? { x % divisor } else { x.modulo(divisor) })
}

/// The result has the dtype of the base, which the exponent need not have.
pub fn pow<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let base = node.input(0)?;
    let exponent = node.input(1)?;
    let dtype = base.dtype();
    if dtype.is_float() && node.is_constant(1) && node.shape(1)?.iter().all(|&size| size == 1) {
        // With a literal, a square is one product.
        let number = node.number(1)?;
        if number.abs() <= 8.0 && (2.0 * number).fract() == 0.0 {
            return Ok((node.shape(0)?.len()..node.shape(1)?.len())
                .fold(base.pow(number), |power, _| power.unsqueeze(0)));
        }
    }
    Ok(match exponent.dtype() {
        same if same == dtype => base.pow(exponent),
        other if other.is_integer() && dtype.is_integer() => {
            base.to::<i64>().pow(exponent.to::<i64>()).cast(dtype)
        }
        _ => base.to::<f64>().pow(exponent.to::<f64>()).cast(dtype),
    })
}

pub fn join<'g>(
    node: &Node<'_, 'g>,
    op: fn(Value<'g>, Value<'g>) -> Value<'g>,
) -> Outcome<Value<'g>> {
    let inputs = node.inputs()?;
    Ok(inputs[1..].iter().copied().fold(inputs[0], op))
}

pub fn clip<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    let bound = |name: &str, place: usize| -> Result<_> {
        let of_old_opsets =
            node.optional_float(name)?.map(|number| node.graph().constant(x.dtype(), number));
        Ok(of_old_opsets.or(node.optional(place)?))
    };
    let raised = bound("min", 1)?.map_or(x, |low| x.max(low));
    Ok(bound("max", 2)?.map_or(raised, |high| raised.min(high)))
}

pub fn elu(x: Value, alpha: f64) -> Value {
    x.lt(0).select(x.expm1() * alpha, x)
}

pub fn celu<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    let alpha = node.float("alpha", 1.0)?;
    Ok(x.relu() + ((x / alpha).expm1() * alpha).min(0))
}

pub fn gelu<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    /// ONNX's formula gives 0 below this, in any dtype. Ours would go on to subnormals, which slow the next product.
    const LOWEST: f64 = -9.0;
    let x = node.input(0)?;
    let is_approximate = node.choice("approximate", &["none", "tanh"])? == "tanh";
    let curve = if is_approximate { x.max(LOWEST).gelu_tanh() } else { x.max(LOWEST).gelu() };
    Ok(x.lt(LOWEST).select(-0.0, curve))
}

pub fn swish<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    Ok(x * (x * node.float("alpha", 1.0)?).sigmoid())
}

pub fn shrink<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let dtype = node.input(0)?.dtype();
    let x = if dtype.is_float() { node.input(0)? } else { node.input(0)?.to::<f64>() };
    let bias = node.float("bias", 0.0)?;
    let threshold = node.float("lambd", 0.5)?;
    Ok(x.lt(-threshold).select(x + bias, x.gt(threshold).select(x - bias, 0)).cast(dtype))
}

pub fn is_inf<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let x = node.input(0)?;
    let positive = x.gt(0) & node.flag("detect_positive", true)?;
    let negative = x.lt(0) & node.flag("detect_negative", true)?;
    Ok(x.is_inf() & (positive | negative))
}
