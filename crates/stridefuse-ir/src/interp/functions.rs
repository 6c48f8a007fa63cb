//! The transcendental functions in `f64`. `libm` gives the same bits on every platform.

use crate::op::{BinaryOp, UnaryOp as U};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

/// How many ULP of `f64` the functions here may be off themselves, `gelu_tanh` aside.
pub(super) fn own_ulps(op: &crate::Op) -> f64 {
    match op {
        crate::Op::Unary(U::Gelu) => 4.0,
        crate::Op::Unary(U::Sigmoid | U::Silu) => 3.0,
        crate::Op::Unary(U::Sinh | U::Cosh | U::Tanh | U::Asinh | U::Acosh | U::Atanh) => 2.0,
        crate::Op::Unary(U::Softplus) => 2.0,
        _ => 1.0,
    }
}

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
    if x == f64::NEG_INFINITY {
        0f64.copysign(factor)
    } else if x < -700.0 {
        // exp(x) would be subnormal, and lose digits that the product needs.
        let root = libm::exp(x / 2.0);
        factor * root * root
    } else {
        factor / (1.0 + libm::exp(-x))
    }
}

fn gelu(x: f64) -> f64 {
    /// What `FRAC_1_SQRT_2` lacks.
    const FRAC_1_SQRT_2_REST: f64 = -4.833646656726457e-17;
    if x.abs() > 40.0 {
        return if x < 0.0 { -0.0 } else { x };
    }
    if x < -30.0 {
        // `erfc` nears the subnormals. The tail is -pdf(x) * (1 - 1/x^2 + 1*3/x^4 - ..).
        let (square, square_rest) = (x * x, x.mul_add(x, -(x * x)));
        let series = (0..12).rev().fold(1.0, |rest, k| 1.0 - f64::from(2 * k + 1) / square * rest);
        let scale = -0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (series - series * square_rest / 2.0);
        return scale * libm::exp(-square / 2.0);
    }
    // `erfc` magnifies the rounding of its argument, so one step of its slope takes that back.
    let z = -x * FRAC_1_SQRT_2;
    let z_rest = (-x).mul_add(FRAC_1_SQRT_2, -z) - x * FRAC_1_SQRT_2_REST;
    x * (0.5 * (libm::erfc(z) - z_rest * FRAC_2_SQRT_PI * libm::exp(-z * z)))
}
