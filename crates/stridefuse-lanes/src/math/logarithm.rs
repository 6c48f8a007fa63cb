//! Logarithms: `ln x = e ln 2 + ln(1 + f)`, and `ln(1 + f) = 2 atanh(f / (2 + f))`.

use super::arithmetic::two_to;
use crate::{Float, Lane};
use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

/// A positive number as `2^exponent (1 + f)`, with `1 + f` from √½ to √2. Other inputs give
/// finite nonsense.
#[derive(Clone, Copy)]
pub(super) struct Split<'b> {
    pub exponent: Float<'b>,
    pub f: Float<'b>,
}

impl<'b> Split<'b> {
    pub fn new(x: Float<'b>) -> Self {
        let is_subnormal = x.lt(x.min_normal());
        let normal = is_subnormal.select(x * two_to(x.fraction_bits()), x);
        let zero = Self::zero_exponent(x);
        let origin = is_subnormal.select(x.like(zero + f64::from(x.fraction_bits())), zero);
        Self::counting_from(normal, origin)
    }

    /// For an `x` that is not subnormal.
    pub fn of_normal(x: Float<'b>) -> Self {
        Self::counting_from(x, x.like(Self::zero_exponent(x)))
    }

    /// The float that stands for an exponent of 0 in [`Self::counting_from`].
    fn zero_exponent(x: Float<'b>) -> f64 {
        x.rounder() + f64::from(x.bias())
    }

    fn counting_from(x: Float<'b>, origin: Float<'b>) -> Self {
        let shift = x.fraction_bits() as u32;
        let least = x.by_width((FRAC_1_SQRT_2 as f32).to_bits().into(), FRAC_1_SQRT_2.to_bits());
        // Significands from √2 up carry into the exponent.
        let carried = x.bits() + ((i64::from(x.bias()) << shift) - least as i64);
        let exponent = ((carried >> shift) | x.like(x.rounder()).bits()).as_float() - origin;
        let significand = (carried & ((1i64 << shift) - 1)) + least as i64;
        Self { exponent, f: significand.as_float() - 1.0 }
    }

    /// The logarithm, plus a `correction` of about one rounding error.
    pub fn log_plus(self, correction: Float<'b>) -> Float<'b> {
        let (s, factor) = log1p_shortfall(self.f, self.f.coefficients().atanh);
        self.exponent.mul_add(LN_2, self.f + s.neg_mul_add(factor, correction))
    }
}

/// Two factors whose product is `f - ln(1 + f)`. That is small beside `f`, and so are its errors.
pub(super) fn log1p_shortfall<'b>(f: Float<'b>, atanh: &[f64]) -> (Float<'b>, Float<'b>) {
    let s = f / (f + 2.0);
    let square = s * s;
    (s, square.neg_mul_add(square.scaled_polynomial(2.0, 1.0, atanh), f))
}

/// `log` where `x` is positive and finite, and elsewhere the logarithm that IEEE 754 gives `x`.
pub(super) fn with_special_cases<'b>(x: Float<'b>, log: Float<'b>) -> Float<'b> {
    let not_positive = x.like(f64::NEG_INFINITY).nan_where(x.ne(0.0));
    x.gt(0.0).select(x.lt(f64::INFINITY).select(log, x), not_positive)
}

/// The natural logarithm.
pub fn log<'b>(x: Float<'b>) -> Float<'b> {
    let Split { exponent, f } = Split::new(x);
    let (s, factor) = log1p_shortfall(f, x.coefficients().atanh);
    with_special_cases(x, exponent.mul_add(LN_2, s.neg_mul_add(factor, f)))
}

/// The logarithm to base 2, exact for powers of two.
pub fn log2<'b>(x: Float<'b>) -> Float<'b> {
    let Split { exponent, f } = Split::new(x);
    let (s, factor) = log1p_shortfall(f, x.coefficients().atanh);
    let shortfall = s * factor;
    with_special_cases(x, exponent + f.mul_sub(LOG2_E, shortfall * LOG2_E))
}

/// `ln(1 + x)`.
pub fn log1p<'b>(x: Float<'b>) -> Float<'b> {
    let sum = x + 1.0;
    let lost = x - (sum - 1.0);
    let log = Split::of_normal(sum).log_plus(lost / sum);
    with_special_cases(sum, log).or_sign_of(x)
}
