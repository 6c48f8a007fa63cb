//! Elementwise functions that NumPy and PyTorch have, and that are no single op.

use crate::{DType, Value};
use stridefuse_ir::op::Function;

pub(super) fn function<'g>(function: Function, operands: &[Value<'g>]) -> Value<'g> {
    let a = operands[0];
    let b = operands[operands.len() - 1];
    match function {
        Function::Log10 => log10(a),
        Function::Hypot => hypot(a, b),
        Function::LogAddExp => logaddexp(a, b),
        Function::SignBit => has_sign_bit(a),
        Function::CopySign => has_sign_bit(b).select(-a.abs(), a.abs()),
        Function::FMin => unless_nan(a, b, a.min(b)),
        Function::FMax => unless_nan(a, b, a.max(b)),
    }
}

/// A result within a rounding of a whole number is that number, so 1000 gives 3 and not 2.9999998.
fn log10(x: Value) -> Value {
    let epsilon = if x.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    let estimate = x.log2() * std::f64::consts::LOG10_2;
    let whole = estimate.round();
    let correction = (estimate - whole).abs();
    let is_whole = correction.le(whole.abs() * epsilon);
    // This is `whole`, with the slope of the estimate.
    is_whole.select(estimate - (estimate - whole).stop_gradient(), estimate)
}

/// Very large and very small operands are scaled by a power of two, so that no square leaves the range.
fn hypot<'g>(a: Value<'g>, b: Value<'g>) -> Value<'g> {
    let is_f64 = a.dtype() == DType::F64;
    let limit = 2f64.powi(if is_f64 { 500 } else { 50 });
    let scale = 2f64.powi(if is_f64 { 600 } else { 90 });
    let larger = a.abs().max(b.abs());
    let factor = |if_large: f64| {
        let one = a.graph.constant(a.dtype(), 1);
        let unless_large = larger.lt(1.0 / limit).select(1.0 / if_large, one);
        larger.gt(limit).select(if_large, unless_large)
    };
    let x = a * factor(1.0 / scale);
    let y = b * factor(1.0 / scale);
    let length = x.fma(x, y * y).sqrt() * factor(scale);
    (a.is_inf() | b.is_inf()).select(f64::INFINITY, length)
}

fn logaddexp<'g>(a: Value<'g>, b: Value<'g>) -> Value<'g> {
    // Equal infinities have no difference.
    let gap = a.eq(b).select(0, (a - b).abs());
    a.max(b) + (-gap).exp().log1p()
}

fn has_sign_bit(x: Value) -> Value {
    let integer = match x.dtype().size() {
        2 => DType::I16,
        4 => DType::I32,
        _ => DType::I64,
    };
    x.bitcast(integer).lt(0)
}

/// `result`, or the other operand where one is NaN.
fn unless_nan<'g>(a: Value<'g>, b: Value<'g>, result: Value<'g>) -> Value<'g> {
    if !a.dtype().is_float() {
        return result;
    }
    a.is_nan().select(b, b.is_nan().select(a, result))
}
