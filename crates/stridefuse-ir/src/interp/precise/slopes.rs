//! The true slopes of the functions. With an exponent of their own, the textbook formulas will do.

use super::series::{erf_and_erfc, exp, ln_2, log, pi, sin};
use super::wide::Wide;
use super::{ONE, pow, sigmoid, true_value, unary};
use crate::Op;
use crate::op::{BinaryOp, UnaryOp as U};

/// The slope of a function of [`true_value`] along its operand at `position`, rounded to `f64`. It is
/// `None` outside the function's domain, at its ends and poles, and where an operand is 0 or infinite.
pub fn true_slope(op: &Op, [a, b]: [f64; 2], position: usize) -> Option<f64> {
    let ordinary = |x: f64| x.is_finite() && x != 0.0;
    if !ordinary(a) || true_value(op, a, b)?.nearest.is_nan() {
        return None;
    }
    let squares = || Wide::from(a) * a + Wide::from(b) * b;
    let slope = match (op, position) {
        (Op::Unary(op), _) => of_unary(*op, a)?,
        _ if !ordinary(b) => return None,
        (Op::Binary(BinaryOp::Pow), 0) => pow(a, b) * b / a,
        (Op::Binary(BinaryOp::Pow), _) => (a > 0.0).then(|| pow(a, b) * log(a.into()))?,
        (_, 0) => Wide::from(b) / squares(),
        _ => Wide::from(-a) / squares(),
    };
    Some(slope.rough())
}

fn of_unary(op: U, at: f64) -> Option<Wide> {
    let x = Wide::from(at);
    let of = |op| unary(op, at);
    let inverse = |x: Wide| (!x.is_zero()).then(|| ONE / x);
    let gated = |u: Wide, slope: Wide| sigmoid(u) + x * sigmoid(u) * sigmoid(-u) * slope;
    Some(match op {
        U::Recip => -ONE / (x * x),
        U::Sqrt => ONE / x.sqrt().scaled(1),
        U::Rsqrt => -ONE / (x * x.sqrt()).scaled(1),
        U::Exp | U::Expm1 => exp(x),
        U::Exp2 => of(U::Exp2) * ln_2(),
        U::Log => ONE / x,
        U::Log2 => ONE / (x * ln_2()),
        U::Log1p => inverse(ONE + x)?,
        U::Sin => of(U::Cos),
        U::Cos => -of(U::Sin),
        U::Tan => ONE / (sin(at.abs(), 1) * sin(at.abs(), 1)),
        U::Sinh => of(U::Cosh),
        U::Cosh => of(U::Sinh),
        U::Tanh => ONE / (of(U::Cosh) * of(U::Cosh)),
        U::Asin => inverse((ONE - x * x).sqrt())?,
        U::Acos => -inverse((ONE - x * x).sqrt())?,
        U::Atan => ONE / (ONE + x * x),
        U::Asinh => ONE / (ONE + x * x).sqrt(),
        U::Acosh => inverse((x * x - ONE).sqrt())?,
        U::Atanh => inverse(ONE - x * x)?,
        U::Erf => exp(-x * x).scaled(1) / pi().sqrt(),
        U::Sigmoid => sigmoid(x) * sigmoid(-x),
        U::Silu => gated(x, ONE),
        U::Softplus => sigmoid(x),
        U::Gelu => {
            let tail = erf_and_erfc(x.abs() / Wide::from(2.0).sqrt()).1.scaled(-1);
            let density = exp((-x * x).scaled(-1)) / pi().scaled(1).sqrt();
            (if x.is_negative() { tail } else { ONE - tail }) + x * density
        }
        U::GeluTanh => {
            let scale = (Wide::from(8.0) / pi()).sqrt();
            let square = x * x * 44715.0 / 1e6;
            gated(scale * x * (ONE + square), scale * (ONE + square * 3.0))
        }
        _ => unreachable!("{op} is exact"),
    })
}
