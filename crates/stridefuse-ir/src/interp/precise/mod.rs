//! The true values of the functions of `f64` arguments, in double-double arithmetic.

mod constants;
mod series;
mod slopes;
mod wide;

pub use slopes::true_slope;

use super::functions;
use crate::Op;
use crate::op::{BinaryOp, UnaryOp as U};
use series::{atan2, erf_and_erfc, exp, expm1, ln_2, log, log1p, pi, sin};
use wide::Wide;

const ONE: Wide = Wide::ONE;

/// A real number as `nearest + rest * ulp`, which also holds what lies between subnormals.
#[derive(Clone, Copy, Debug)]
pub struct TrueValue {
    /// The number, rounded to `f64`.
    pub nearest: f64,
    /// The spacing of `f64` at the number.
    pub ulp: f64,
    /// What the rounding lost, in ULP.
    pub rest: f64,
}

impl TrueValue {
    fn rounded(value: Wide) -> Self {
        let last_place = (value.binade() - 52).clamp(-1074, 971);
        let rough = value.rough();
        let ulp = libm::scalbn(1.0, last_place);
        if rough.is_infinite() {
            return Self { nearest: rough, ulp, rest: 0.0 };
        }
        let rest = (value - rough).scaled(-last_place).rough();
        // A subnormal was rounded twice, perhaps to the wrong side.
        let step = rest.round_ties_even();
        Self { nearest: (rough + step * ulp).copysign(rough), ulp, rest: rest - step }
    }

    /// Takes an `f64` for the true value.
    pub(super) fn plain(value: f64) -> Self {
        let power_of_two = f64::from_bits(value.to_bits() & (0x7ff << 52));
        let ulp = (power_of_two * f64::EPSILON).clamp(f64::from_bits(1), f64::MAX);
        Self { nearest: value, ulp, rest: 0.0 }
    }
}

/// The value of a transcendental function, `recip`, `sqrt` or `rsqrt` at `a`, or at `a` and `b` if it
/// takes two operands. Other ops give `None`.
pub fn true_value(op: &Op, a: f64, b: f64) -> Option<TrueValue> {
    let ordinary = |x: f64| x.is_finite() && x != 0.0;
    let (plain, wide) = match *op {
        Op::Unary(op) => {
            let plain = match op {
                U::Recip => 1.0 / a,
                U::Sqrt => a.sqrt(),
                U::Rsqrt => 1.0 / a.sqrt(),
                _ => functions::unary(op)?(a),
            };
            let pole = matches!(op, U::Log1p | U::Atanh) && plain.is_infinite();
            let inside = a.is_finite() && (a != 0.0 || ordinary(plain)) && !plain.is_nan() && !pole;
            (plain, inside.then(|| unary(op, a)))
        }
        Op::Binary(op) => {
            let plain = functions::binary(op)?(a, b);
            let inside = ordinary(a) && ordinary(b) && !plain.is_nan();
            (
                plain,
                inside.then(|| {
                    if op == BinaryOp::Pow { pow(a, b) } else { atan2(a.into(), b.into()) }
                }),
            )
        }
        _ => return None,
    };
    Some(
        wide.filter(|value| !value.is_zero())
            .map_or_else(|| TrueValue::plain(plain), TrueValue::rounded),
    )
}

fn pow(base: f64, power: f64) -> Wide {
    let magnitude = exp(log(base.abs().into()) * power);
    if base < 0.0 && power % 2.0 != 0.0 { -magnitude } else { magnitude }
}

fn sigmoid(x: Wide) -> Wide {
    ONE / (ONE + exp(-x))
}

fn unary(op: U, at: f64) -> Wide {
    let x = Wide::from(at);
    let size = Wide::from(at.abs());
    let other_leg = || ((ONE - x) * (ONE + x)).sqrt();
    match op {
        U::Recip => ONE / x,
        U::Sqrt => x.sqrt(),
        U::Rsqrt => ONE / x.sqrt(),
        U::Exp => exp(x),
        U::Exp2 => exp(x * ln_2()),
        U::Expm1 => expm1(x),
        U::Log => log(x),
        U::Log2 => log(x) / ln_2(),
        U::Log1p => log1p(x),
        U::Sin => sin(at.abs(), 0).times_sign_of(x),
        U::Cos => sin(at.abs(), 1),
        U::Tan => (sin(at.abs(), 0) / sin(at.abs(), 1)).times_sign_of(x),
        U::Sinh => (expm1(x) - expm1(-x)).scaled(-1),
        U::Cosh => (exp(x) + exp(-x)).scaled(-1),
        U::Tanh => {
            let grown = expm1(x.scaled(1));
            grown / (grown + 2.0)
        }
        U::Asin => atan2(x, other_leg()),
        U::Acos => atan2(other_leg(), x),
        U::Atan => atan2(x, ONE),
        U::Asinh => log1p(size + x * x / (ONE + (ONE + x * x).sqrt())).times_sign_of(x),
        U::Acosh => log1p(x - ONE + ((x - ONE) * (x + ONE)).sqrt()),
        U::Atanh => log1p(size.scaled(1) / (ONE - size)).scaled(-1).times_sign_of(x),
        U::Erf => erf_and_erfc(size).0.times_sign_of(x),
        U::Sigmoid => sigmoid(x),
        U::Silu => x * sigmoid(x),
        U::Softplus => log1p(exp(-size)) + at.max(0.0),
        U::Gelu => {
            let tail = erf_and_erfc(x.abs() / Wide::from(2.0).sqrt()).1.scaled(-1);
            x * if x.is_negative() { tail } else { ONE - tail }
        }
        U::GeluTanh => {
            x * sigmoid((Wide::from(8.0) / pi()).sqrt() * (x + x * x * x * 44715.0 / 1e6))
        }
        _ => unreachable!("{op} is exact"),
    }
}
