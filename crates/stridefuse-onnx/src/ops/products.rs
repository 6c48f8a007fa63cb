//! `MatMul` and `Gemm`.

use super::layers::converted;
use crate::Weights;
use crate::errors::misfit;
use crate::run::{Node, Outcome, shape_of, sizes_of};
use stridefuse::{BlockFormat, DType, Result, Value};

/// The weights in a block of `q8_0`.
const BLOCK: usize = 32;

/// NumPy's `matmul`, for any numbers. The result has their dtype.
pub fn multiply<'g>(a: Value<'g>, b: Value<'g>) -> Result<Value<'g>> {
    if a.dtype().is_float() {
        return Ok(a.matmul(b));
    }
    let columns = if b.rank() == 1 { b.unsqueeze(1) } else { b };
    let rows = if a.rank() == 1 { a.unsqueeze(0) } else { a };
    match (&shape_of(rows)?[..], &shape_of(columns)?[..]) {
        ([.., _, inner], [.., other, _]) if inner == other => {}
        (a, b) => {
            return Err(misfit("matrices with one inner length", format_args!("{a:?} and {b:?}")));
        }
    }
    let mut product = (rows.unsqueeze(-1) * columns.unsqueeze(-3)).over(-2).sum();
    if a.rank() == 1 {
        product = product.squeeze(-2);
    }
    Ok(if b.rank() == 1 { product.squeeze(-1) } else { product })
}

/// `x` times `weights`, which are input 1 or its transpose.
pub fn by_weights<'g>(node: &Node<'_, 'g>, x: Value<'g>, weights: Value<'g>) -> Result<Value<'g>> {
    let is_wanted = node.weights == Weights::Q8_0 && node.is_constant(1) && !node.is_constant(0);
    let blocks = match node.is_packed(1) {
        true => Some(weights).filter(|packed| packed.dtype() == DType::U8),
        false if is_wanted => quantized_blocks(weights)?,
        false => None,
    };
    let Some(blocks) = blocks else { return multiply(x, weights) };
    Ok(converted(converted(x, DType::F32).quantized_linear(blocks, BlockFormat::Q8_0), x.dtype()))
}

/// The `weights` of a `matmul` as `quantized_linear` takes them, if they are whole blocks.
pub fn quantized_blocks(weights: Value) -> Result<Option<Value>> {
    let is_narrow_enough = matches!(weights.dtype(), DType::F32 | DType::F16 | DType::BF16);
    Ok(match shape_of(weights)?[..] {
        [inner, columns] if inner.min(columns) > 0 && is_narrow_enough && inner % BLOCK == 0 => {
            let runs = weights.to::<f32>().transpose(0, 1).reshape([columns, inner / BLOCK, BLOCK]);
            Some(in_blocks(runs).reshape((columns, -1)))
        }
        _ => None,
    })
}

/// The bytes of a block for each run of weights: its scale as an f16, and then each weight in steps of that.
fn in_blocks(runs: Value) -> Value {
    let scale = (runs.abs().amax(-1) / 127).cast(DType::F16);
    // The scale has been rounded, so a step may pass 127. A scale of 0 gives NaN, which becomes 0.
    let steps = (runs / scale.to::<f32>()).round().clamp(-127, 127).to::<i8>();
    runs.graph().concat(&[scale.bitcast(DType::U8), steps.bitcast(DType::U8)], -1)
}

pub fn gemm<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let matrix = |place: usize, attribute: &str| -> Result<_> {
        let x = node.input(place)?;
        Ok(if node.flag(attribute, false)? && x.rank() > 1 { x.transpose(-1, -2) } else { x })
    };
    sizes_of::<2>(node.input(1)?)?;
    let product = by_weights(node, matrix(0, "transA")?, matrix(1, "transB")?)?;
    let dtype = product.dtype();
    let alpha = node.float("alpha", 1.0)?;
    let beta = node.float("beta", 1.0)?;
    let has_fractions = dtype.is_integer() && (alpha.fract() != 0.0 || beta.fract() != 0.0);
    let scaled = |x: Value<'g>, factor: f64| match factor {
        _ if has_fractions => x.to::<f64>() * factor,
        1.0 => x,
        _ if dtype.is_integer() => x * node.graph().constant(DType::I64, factor as i64).cast(dtype),
        _ => x * factor,
    };
    let sum = match node.optional(2)?.filter(|_| beta != 0.0) {
        Some(addend) => scaled(product, alpha) + scaled(addend, beta).broadcast(shape_of(product)?),
        None => scaled(product, alpha),
    };
    Ok(converted(sum, dtype))
}
