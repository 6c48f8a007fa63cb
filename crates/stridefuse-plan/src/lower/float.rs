//! Float ops. The transcendental ones are in [`math`].

use stridefuse_ir::op::{BinaryOp, UnaryOp};
use stridefuse_lanes::math;
use stridefuse_lanes::{Float, Int, Lane, Unary};

pub fn unary(op: UnaryOp, x: Float) -> Int {
    let result = match op {
        UnaryOp::IsNan => return x.is_nan().bits(),
        UnaryOp::IsInf => return x.abs().eq(f64::INFINITY).bits(),
        UnaryOp::Not => unreachable!("`{op}` does not take floats"),
        UnaryOp::StopGradient => x,
        UnaryOp::Neg => -x,
        UnaryOp::Abs => x.abs(),
        UnaryOp::Sign => x.abs().gt(0.0).select(x.like(1.0).times_sign_of(x), x),
        UnaryOp::Recip => 1.0 / x,
        UnaryOp::Sqrt => x.unary(Unary::Sqrt),
        UnaryOp::Rsqrt => 1.0 / x.unary(Unary::Sqrt),
        UnaryOp::Round => x.unary(Unary::Nearest),
        UnaryOp::Floor => x.unary(Unary::Floor),
        UnaryOp::Ceil => x.unary(Unary::Ceil),
        UnaryOp::Trunc => x.unary(Unary::Trunc),
        UnaryOp::Relu => x.bits().and_not(x.le(0.0).bits()).as_float(),
        UnaryOp::Exp => math::exp(x),
        UnaryOp::Exp2 => math::exp2(x),
        UnaryOp::Expm1 => math::expm1(x),
        UnaryOp::Log => math::log(x),
        UnaryOp::Log2 => math::log2(x),
        UnaryOp::Log1p => math::log1p(x),
        UnaryOp::Sin => math::sin(x),
        UnaryOp::Cos => math::cos(x),
        UnaryOp::Tan => math::tan(x),
        UnaryOp::Sinh => math::sinh(x),
        UnaryOp::Cosh => math::cosh(x),
        UnaryOp::Tanh => math::tanh(x),
        UnaryOp::Asin => math::asin(x),
        UnaryOp::Acos => math::acos(x),
        UnaryOp::Atan => math::atan(x),
        UnaryOp::Asinh => math::asinh(x),
        UnaryOp::Acosh => math::acosh(x),
        UnaryOp::Atanh => math::atanh(x),
        UnaryOp::Erf => math::erf(x),
        UnaryOp::Sigmoid => math::sigmoid(x),
        UnaryOp::Silu => math::silu(x),
        UnaryOp::Softplus => math::softplus(x),
        UnaryOp::Gelu => math::gelu(x),
        UnaryOp::GeluTanh => math::gelu_tanh(x),
    };
    result.bits()
}

pub fn binary<'b>(op: BinaryOp, a: Float<'b>, b: Float<'b>) -> Int<'b> {
    match op {
        BinaryOp::Add => (a + b).bits(),
        BinaryOp::Sub => (a - b).bits(),
        BinaryOp::Mul => (a * b).bits(),
        BinaryOp::Div => (a / b).bits(),
        BinaryOp::Rem => math::fmod(a, b).bits(),
        BinaryOp::FloorDiv => floor_divide(a, b).0.bits(),
        BinaryOp::Mod => floor_divide(a, b).1.bits(),
        BinaryOp::Pow => math::pow(a, b).bits(),
        BinaryOp::Atan2 => math::atan2(a, b).bits(),
        BinaryOp::Min | BinaryOp::Max => extreme(op, a, b),
        BinaryOp::Eq => a.eq(b).bits(),
        BinaryOp::Ne => a.ne(b).bits(),
        BinaryOp::Lt => a.lt(b).bits(),
        BinaryOp::Le => a.le(b).bits(),
        BinaryOp::Gt => a.gt(b).bits(),
        BinaryOp::Ge => a.ge(b).bits(),
        BinaryOp::And | BinaryOp::Or | BinaryOp::Xor | BinaryOp::Shl | BinaryOp::Shr => {
            unreachable!("`{op}` does not take floats")
        }
    }
}

/// `min` or `max`, passing NaN on and with -0 below +0.
fn extreme<'b>(op: BinaryOp, a: Float<'b>, b: Float<'b>) -> Int<'b> {
    let pick = |a: Float<'b>, b: Float<'b>| {
        if op == BinaryOp::Min { a.min_or(b) } else { a.max_or(b) }.bits()
    };
    let is_plain_constant = |x: Float| x.as_constant().is_some_and(|value| value.abs() > 0.0);
    // The two orders differ only for a NaN, which survives the OR, and for zeros.
    let one = pick(a, b);
    let other = pick(b, a);
    match op {
        _ if is_plain_constant(a) => one,
        _ if is_plain_constant(b) => other,
        BinaryOp::Min => one | other,
        _ => (one | other) ^ (one ^ other).as_float().sign(),
    }
}

/// Python's `divmod`, except that dividing by zero gives what `div` and `rem` do.
fn floor_divide<'b>(a: Float<'b>, b: Float<'b>) -> (Float<'b>, Float<'b>) {
    let truncated = math::fmod(a, b);
    let overshot = truncated.ne(0.0) & (truncated.lt(0.0) ^ b.lt(0.0));
    let remainder =
        truncated.eq(0.0).select(b.sign().as_float(), overshot.select(truncated + b, truncated));

    // This quotient is within rounding of a whole number.
    let near = (a - truncated) / b - overshot.keep(a.like(1.0));
    let below = near.unary(Unary::Floor);
    let whole = (near - below).gt(0.5).select(below + 1.0, below);
    let quotient = near.eq(0.0).select((a / b).sign().as_float(), whole);
    (b.eq(0.0).select(a / b, quotient), remainder)
}
