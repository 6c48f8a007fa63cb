//! The elementwise ops that have one right result, on carrier bits.
//!
//! Floats are computed in `f64` and rounded to the carrier after each step. That is the correctly
//! rounded `f32` result too, as `f64` has over twice the digits. Integers are computed in `i128`
//! and wrapped.

use super::convert::{float, float_bits, integer, integer_bits, round};
use crate::op::{BinaryOp as B, Composite, UnaryOp as U};
use crate::{DType, Op};
use std::cmp::Ordering;

/// One element of `op`, whose data operands have `dtype`.
pub(super) fn element(op: &Op, dtype: DType, [a, b, c]: [u64; 3]) -> u64 {
    match *op {
        Op::Unary(U::StopGradient) => a,
        Op::Unary(op) if dtype.is_float() => float_unary(op, dtype, float(dtype, a)),
        Op::Unary(op) => integer_bits(dtype, integer_unary(op, dtype, integer(dtype, a))),
        Op::Binary(op) => binary(op, dtype, a, b),
        Op::Select if a != 0 => b,
        Op::Select => c,
        Op::Composite(Composite::Clamp) => binary(B::Min, dtype, binary(B::Max, dtype, a, b), c),
        Op::Fma if dtype.is_integer() => binary(B::Add, dtype, binary(B::Mul, dtype, a, b), c),
        Op::Fma if dtype == DType::F64 => {
            let [a, b, c] = [a, b, c].map(f64::from_bits);
            a.mul_add(b, c).to_bits()
        }
        Op::Fma => {
            let [a, b, c] = [a, b, c].map(|bits| f32::from_bits(bits as u32));
            a.mul_add(b, c).to_bits().into()
        }
        Op::Composite(Composite::LeakyRelu(_)) if float(dtype, a) > 0.0 => a,
        Op::Composite(Composite::LeakyRelu(slope)) => {
            binary(B::Mul, dtype, a, float_bits(dtype, slope.0))
        }
        _ => unreachable!("`{}` is not elementwise", op.name()),
    }
}

pub(super) fn binary(op: B, dtype: DType, a: u64, b: u64) -> u64 {
    if dtype.is_float() {
        let a = float(dtype, a);
        let b = float(dtype, b);
        compare(op, a.partial_cmp(&b))
            .unwrap_or_else(|| float_bits(dtype, float_binary(op, dtype, a, b)))
    } else {
        let a = integer(dtype, a);
        let b = integer(dtype, b);
        compare(op, Some(a.cmp(&b)))
            .unwrap_or_else(|| integer_bits(dtype, integer_binary(op, a, b)))
    }
}

/// The result of `op` if it is a comparison.
fn compare(op: B, order: Option<Ordering>) -> Option<u64> {
    let holds = match op {
        B::Eq => order.is_some_and(Ordering::is_eq),
        B::Ne => order.is_none_or(Ordering::is_ne),
        B::Lt => order.is_some_and(Ordering::is_lt),
        B::Le => order.is_some_and(Ordering::is_le),
        B::Gt => order.is_some_and(Ordering::is_gt),
        B::Ge => order.is_some_and(Ordering::is_ge),
        _ => return None,
    };
    Some(holds.into())
}

fn float_unary(op: U, dtype: DType, x: f64) -> u64 {
    let value = match op {
        U::IsNan => return x.is_nan().into(),
        U::IsInf => return x.is_infinite().into(),
        U::Neg => -x,
        U::Abs => x.abs(),
        U::Sign if x == 0.0 => x,
        U::Sign => x.signum(),
        U::Recip => 1.0 / x,
        U::Sqrt => x.sqrt(),
        U::Rsqrt => 1.0 / round(dtype, x.sqrt()),
        U::Round => x.round_ties_even(),
        U::Floor => x.floor(),
        U::Ceil => x.ceil(),
        U::Trunc => x.trunc(),
        U::Relu => float_binary(B::Max, dtype, x, 0.0),
        _ => unreachable!("`{op}` is not an exact op on floats"),
    };
    float_bits(dtype, value)
}

fn float_binary(op: B, dtype: DType, a: f64, b: f64) -> f64 {
    match op {
        B::Add => a + b,
        B::Sub => a - b,
        B::Mul => a * b,
        B::Div => a / b,
        B::Rem => a % b,
        B::FloorDiv if b == 0.0 => a / b,
        B::FloorDiv => floor_div_mod(dtype, a, b).0,
        B::Mod => floor_div_mod(dtype, a, b).1,
        B::Min | B::Max if a.is_nan() || b.is_nan() => f64::NAN,
        B::Min => std::cmp::min_by(a, b, f64::total_cmp),
        B::Max => std::cmp::max_by(a, b, f64::total_cmp),
        _ => unreachable!("`{op}` is not an exact op on floats"),
    }
}

/// Python's `divmod`, with each step rounded to the carrier.
fn floor_div_mod(dtype: DType, a: f64, b: f64) -> (f64, f64) {
    let round = |value| round(dtype, value);
    let rest = a % b;
    let truncated = round(round(a - rest) / b);
    let (quotient, rest) = match rest {
        0.0 => (truncated, 0f64.copysign(b)),
        _ if (rest < 0.0) != (b < 0.0) => (round(truncated - 1.0), rest + b),
        _ => (truncated, rest),
    };
    // The quotient is whole but for rounding, so it goes to the nearest integer.
    let whole = match quotient.floor() {
        _ if quotient == 0.0 => 0f64.copysign(a / b),
        below if round(quotient - below) > 0.5 => below + 1.0,
        below => below,
    };
    (whole, rest)
}

fn integer_unary(op: U, dtype: DType, x: i128) -> i128 {
    match op {
        U::Neg => -x,
        U::Abs => x.abs(),
        U::Sign => x.signum(),
        U::Relu => x.max(0),
        U::Not if dtype == DType::Bool => 1 - x,
        U::Not => !x,
        U::Round | U::Floor | U::Ceil | U::Trunc => x,
        U::IsNan | U::IsInf => 0,
        _ => unreachable!("`{op}` takes no integers"),
    }
}

fn integer_binary(op: B, a: i128, b: i128) -> i128 {
    // A shift by 64 leaves nothing of any dtype.
    let count = if (0..64).contains(&b) { b } else { 64 };
    match op {
        B::Add => a + b,
        B::Sub => a - b,
        B::Mul => a.wrapping_mul(b),
        B::Div | B::Rem | B::FloorDiv | B::Mod if b == 0 => 0,
        B::Div => a / b,
        B::Rem => a % b,
        B::FloorDiv => (a * b.signum()).div_euclid(b.abs()),
        B::Mod => a - b * integer_binary(B::FloorDiv, a, b),
        B::Pow if b < 0 && a.abs() != 1 => 0,
        B::Pow => (0..64).rev().fold(1, |power: i128, bit| {
            power.wrapping_mul(power).wrapping_mul(if (b.abs() >> bit) & 1 == 1 { a } else { 1 })
        }),
        B::Min => a.min(b),
        B::Max => a.max(b),
        B::And => a & b,
        B::Or => a | b,
        B::Xor => a ^ b,
        B::Shl => a << count,
        B::Shr => a >> count,
        _ => unreachable!("`{op}` is not arithmetic on integers"),
    }
}
