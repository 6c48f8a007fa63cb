//! The transcendental functions in plain `f64`: the oracle for `f32`, and for the special values of
//! `f64`. `libm` gives the same bits on every platform.

use crate::op::{BinaryOp, UnaryOp as U};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

/// The function of `op`, unless the op is exact.
pub(super) fn unary(op: U) -> Option<fn(f64) -> f64> {
    Some(match op {
        U::Exp => libm::exp,
        U::Exp2 => libm::exp2,
        U::Expm1 => libm::expm1,
        U::Log => libm::log,
        U::Log2 => libm::log2,
        U::Log1p => libm::log1p,
        U::Sin => libm::sin,
        U::Cos => libm::cos,
        U::Tan => libm::tan,
        U::Sinh => libm::sinh,
        U::Cosh => libm::cosh,
        U::Tanh => libm::tanh,
        U::Asin => libm::asin,
        U::Acos => libm::acos,
        U::Atan => libm::atan,
        U::Asinh => libm::asinh,
        // `libm` gives numbers for some negative arguments.
        U::Acosh => |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) },
        U::Atanh => libm::atanh,
        U::Erf => libm::erf,
        U::Sigmoid => |x| times_sigmoid(1.0, x),
        U::Silu => |x| times_sigmoid(x, x),
        U::Softplus => |x| x.max(0.0) + libm::log1p(libm::exp(-x.abs())),
        U::Gelu => gelu,
        // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel.
        U::GeluTanh => {
            |x| times_sigmoid(x, 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x))
        }
        _ => return None,
    })
}

/// The function of `op` on floats, unless the op is exact.
pub(super) fn binary(op: BinaryOp) -> Option<fn(f64, f64) -> f64> {
    match op {
        BinaryOp::Pow => Some(libm::pow),
        BinaryOp::Atan2 => Some(libm::atan2),
        _ => None,
    }
}

fn times_sigmoid(factor: f64, x: f64) -> f64 {
    if x == f64::NEG_INFINITY { 0f64.copysign(factor) } else { factor / (1.0 + libm::exp(-x)) }
}

fn gelu(x: f64) -> f64 {
    if x == f64::NEG_INFINITY { -0.0 } else { x * (0.5 * libm::erfc(-x * FRAC_1_SQRT_2)) }
}
