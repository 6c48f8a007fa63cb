//! The slopes of the functions, written so that no step cancels, overflows or underflows where the
//! slope itself is a normal number.
//!
//! They choose between formulas with `select`, and never with `abs`, whose slope of 0 at 0 would
//! spoil a gradient of the gradient.

use crate::{DType, Value};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};
use stridefuse_ir::Op;
use stridefuse_ir::op::UnaryOp;

/// The normal density at 0.
const PEAK_DENSITY: f64 = 0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
/// The weight of the cube in `gelu_tanh`.
const GELU_CUBE: f64 = 0.044715;
/// Beyond these, the slope of an activation is 0 or 1 in any dtype, and its formula may be 0 times
/// infinity.
const SILU_IS_FLAT: f64 = 1000.0;
const GELU_IS_FLAT: f64 = 40.0;
/// Beyond this, `x² + 1` has the root `x` in any dtype.
const ONE_IS_LOST: f64 = 1e9;

/// The slope of `y = op(x)`, if `op` is a smooth function.
pub(super) fn unary<'g>(op: UnaryOp, x: Value<'g>, y: Value<'g>) -> Option<Value<'g>> {
    let one_minus_square = || (1.0 - x) * (1.0 + x);
    Some(match op {
        UnaryOp::Abs => x.sign(),
        UnaryOp::Recip => -y * y,
        UnaryOp::Sqrt => 0.5 / y,
        UnaryOp::Rsqrt => -0.5 * y * y * y,
        UnaryOp::Exp => y,
        // 2^128.5 overflows in f32, and its product with ln 2 does not.
        UnaryOp::Exp2 => (x - 1.0).exp2() * (2.0 * LN_2),
        UnaryOp::Expm1 => x.exp(),
        UnaryOp::Log => x.recip(),
        UnaryOp::Log2 => LOG2_E / x,
        UnaryOp::Log1p => (x + 1.0).recip(),
        UnaryOp::Sin => x.cos(),
        UnaryOp::Cos => -x.sin(),
        UnaryOp::Tan => y * y + 1.0,
        UnaryOp::Sinh => x.cosh(),
        UnaryOp::Cosh => x.sinh(),
        UnaryOp::Tanh => {
            let (gate, rest) = logistic(x + x);
            4.0 * gate * rest
        }
        UnaryOp::Asin => one_minus_square().rsqrt(),
        UnaryOp::Acos => -one_minus_square().rsqrt(),
        UnaryOp::Atan => (x * x + 1.0).recip(),
        UnaryOp::Asinh => x.abs().gt(ONE_IS_LOST).select(x.abs(), (x * x + 1.0).sqrt()).recip(),
        UnaryOp::Acosh => ((x - 1.0).sqrt() * (x + 1.0).sqrt()).recip(),
        UnaryOp::Atanh => one_minus_square().recip(),
        UnaryOp::Erf => FRAC_2_SQRT_PI * (-x * x).exp(),
        UnaryOp::Sigmoid => {
            let (gate, rest) = logistic(x);
            gate * rest
        }
        UnaryOp::Silu => {
            let x = x.clamp(-SILU_IS_FLAT, SILU_IS_FLAT);
            let (gate, rest) = logistic(x);
            gate * (x * rest + 1.0)
        }
        UnaryOp::Softplus => x.sigmoid(),
        UnaryOp::Gelu => {
            let x = x.clamp(-GELU_IS_FLAT, GELU_IS_FLAT);
            // 1 + erf cancels in the tail, where `gelu` itself still has every digit.
            let below = x.lt(-1).select(x.gelu() / x, ((x * FRAC_1_SQRT_2).erf() + 1.0) * 0.5);
            below + x * PEAK_DENSITY * (x * x * -0.5).exp()
        }
        UnaryOp::GeluTanh => {
            let x = x.clamp(-GELU_IS_FLAT, GELU_IS_FLAT);
            let scale = 4.0 * PEAK_DENSITY;
            let (gate, rest) = logistic(x * (x * x).fma(scale * GELU_CUBE, scale));
            gate * (x * rest * (x * x).fma(3.0 * scale * GELU_CUBE, scale) + 1.0)
        }
        _ => return None,
    })
}

/// `sigmoid(x)` and what it lacks of 1, each with all its digits, from one exponential. At 18 the
/// second is 1.5e-8, where a subtraction in `f32` gives 0.
fn logistic(x: Value<'_>) -> (Value<'_>, Value<'_>) {
    let is_low = x.lt(0);
    let decay = is_low.select(x, -x).exp();
    let larger = (decay + 1.0).recip();
    let smaller = decay * larger;
    (is_low.select(smaller, larger), is_low.select(larger, smaller))
}

/// The slope of `y = a / b` along `b`.
pub(super) fn of_divisor<'g>(a: Value<'g>, b: Value<'g>, y: Value<'g>) -> Value<'g> {
    // 1e-45 / 3e-4 is subnormal and has 12 bits left, yet the slope there is a normal number.
    let least = if y.dtype() == DType::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() };
    let is_subnormal = y.abs().lt(least) & y.ne(0);
    -is_subnormal.select(a, y) / is_subnormal.select(b * b, b)
}

/// The slope of `a^b` along `a`.
pub(super) fn of_base<'g>(a: Value<'g>, b: Value<'g>) -> Value<'g> {
    // A literal stays one, so that a square's slope is a product too.
    if let Some(b) =
        literal(b).filter(|&b| (0.5..=64.0).contains(&b) || (-64.0..=-1.0).contains(&b))
    {
        return b * a.pow(b - 1.0);
    }
    // `a^(b-1)` may be out of range where its product with `b` is not, so it goes in as two halves.
    // The sign comes from `b`, as `b - 1` may round to an even number.
    let is_whole = b.trunc().eq(b);
    let is_even = (b * 0.5).trunc().eq(b * 0.5);
    let minus_one = a.graph.constant(a.dtype(), -1);
    let below_zero = is_whole.select(is_even.select(minus_one, 1), f64::NAN);
    let is_limit = a.eq(0) | a.is_inf();
    let half = is_limit.select(a, a.abs()).pow((b - 1.0) * is_limit.select(-minus_one, 0.5));
    b.times(half).times(is_limit.select(1, a.lt(0).select(half * below_zero, half)))
}

/// The slope of `a^b` along `b`.
pub(super) fn of_exponent<'g>(a: Value<'g>, b: Value<'g>) -> Value<'g> {
    let half = a.pow(b * 0.5);
    (a.eq(0) & b.ge(0)).select(0, half.times(a.log()) * half)
}

/// `above / (a² + b²)`, where `above` is one of the two. It is 0 at the origin and at infinity.
pub(super) fn over_squares<'g>(above: Value<'g>, a: Value<'g>, b: Value<'g>) -> Value<'g> {
    // Past 2^±far, a power of two brings the squares back into range.
    let (far, down, up) = if a.dtype() == DType::F64 { (500, -520, 570) } else { (60, -70, 90) };
    let two_to = |exponent: i64| f64::from_bits(((1023 + exponent) as u64) << 52);
    let size = a.abs().max(b.abs());
    let one = a.graph.constant(a.dtype(), 1);
    let scale =
        size.gt(two_to(far)).select(two_to(down), size.lt(two_to(-far)).select(two_to(up), one));
    let [above, a, b] = [above, a, b].map(|value| value * scale);
    (size.eq(0) | size.is_inf()).select(0, above / (a * a + b * b) * scale)
}

/// The number that a float constant stands for.
pub(super) fn literal(value: Value<'_>) -> Option<f64> {
    value.inspect(|node| match node.op {
        Op::Constant(DType::F64, bits) => Some(f64::from_bits(bits)),
        Op::Constant(_, bits) => Some(f32::from_bits(bits as u32).into()),
        _ => None,
    })?
}
