//! `exp` and its kin: `e^x = 2^n e^r`, where `r = x - n ln 2` is small enough for a polynomial.

use super::arithmetic::{Integer, two_to};
use crate::{Float, Lane};
use std::f64::consts::{LN_2, LOG2_E};

/// `x` as `n ln 2 + r`, with `|r| <= ln(2) / 2`.
#[derive(Clone, Copy)]
pub(super) struct Reduced<'b> {
    /// Its [`Integer::power_of_two`] is `2^(n + lift)`.
    pub n: Integer<'b>,
    pub r: Float<'b>,
    /// `r` without the low part of `n ln 2`, which is exact.
    pub head: Float<'b>,
}

impl<'b> Reduced<'b> {
    pub fn new(x: Float<'b>, lift: i32) -> Self {
        let ln2 = x.coefficients().ln2;
        let n = Integer::nearest_product(x, LOG2_E, x.bias() + lift);
        let head = n.value.neg_mul_add(ln2[0], x);
        Self { n, r: n.value.neg_mul_add(ln2[1], head), head }
    }

    /// The same for `x + low`, where `low` is tiny.
    pub fn plus(self, low: Float<'b>) -> Self {
        let ln2 = low.coefficients().ln2;
        Self { r: self.head + self.n.value.neg_mul_add(ln2[1], low), ..self }
    }

    /// `r - head`, before `r` was rounded.
    pub fn tail(self) -> Float<'b> {
        self.n.value * -self.r.coefficients().ln2[1]
    }

    /// `2^exponent e^x`, for a large `x` that need not leave it finite.
    pub fn near_overflow(self, x: Float<'b>, exponent: i32) -> Float<'b> {
        let power = self.r.scaled_polynomial(two_to(exponent), 1.0, x.coefficients().exp_precise);
        overflowing(x, LN_2, power.times_two_to(self.n.value))
    }
}

/// `result`, or infinity where `x` is so large that its reduction means nothing. `x` grows by
/// `doubling` when the result doubles.
fn overflowing<'b>(x: Float<'b>, doubling: f64, result: Float<'b>) -> Float<'b> {
    x.gt(f64::from(x.bias() + 3) * doubling).select(x.like(f64::INFINITY), result)
}

/// A power as `(2^-lift P(r)) * 2^(n + lift)`. The lift keeps both factors normal down to the last
/// subnormal result. Below that the second is zero, so that `-inf` is as fast as any other input.
struct Lifted<'b> {
    n: Integer<'b>,
    fraction: Float<'b>,
}

impl<'b> Lifted<'b> {
    fn lift(x: Float<'b>) -> i32 {
        x.fraction_bits() + 1
    }

    /// The `n` at which the second factor is zero.
    fn lowest(x: Float<'b>) -> f64 {
        -f64::from(x.bias() + Self::lift(x))
    }

    fn new(n: Integer<'b>, r: Float<'b>, coefficients: &[f64]) -> Self {
        Self { n, fraction: r.scaled_polynomial(two_to(-Self::lift(r)), 1.0, coefficients) }
    }

    fn exp(x: Float<'b>, coefficients: &[f64]) -> Self {
        let Reduced { n, r, .. } = Reduced::new(x.at_least(Self::lowest(x) * LN_2), Self::lift(x));
        Self::new(n, r, coefficients)
    }

    /// The power, as long as the second factor is finite.
    fn moderate(&self) -> Float<'b> {
        self.fraction * self.n.power_of_two()
    }

    /// The power for any `x`. See [`overflowing`] for `doubling`.
    fn anywhere(&self, x: Float<'b>, doubling: f64) -> Float<'b> {
        let lift = Self::lift(x);
        let large = self.fraction.times_two_to(self.n.value + f64::from(lift));
        let is_large = x.gt(f64::from(x.bias() - lift) * doubling);
        is_large.rarely(overflowing(x, doubling, large), self.moderate())
    }
}

/// `e^x`.
pub fn exp<'b>(x: Float<'b>) -> Float<'b> {
    Lifted::exp(x, x.coefficients().exp).anywhere(x, LN_2)
}

/// `e^x` for `x <= 0`, to 1 ULP.
pub(super) fn decay(x: Float<'_>) -> Float<'_> {
    Lifted::exp(x, x.coefficients().exp_precise).moderate()
}

/// `2^x`, exact for integers.
pub fn exp2<'b>(x: Float<'b>) -> Float<'b> {
    let bounded = x.at_least(Lifted::lowest(x));
    let n = Integer::nearest(bounded, x.bias() + Lifted::lift(x));
    Lifted::new(n, bounded - n.value, x.coefficients().exp2).anywhere(x, 1.0)
}

/// `e^x - 1`.
pub fn expm1<'b>(x: Float<'b>) -> Float<'b> {
    let reduced = Reduced::new(x.at_least(-40.0), 0);
    let Reduced { n, r, head } = reduced;
    let scale = n.power_of_two();
    // Where the leading terms cancel, they do so exactly.
    let leading = scale.mul_add(head, scale - 1.0);
    let rest = (r * r).mul_add(r.polynomial(&x.coefficients().exp_precise[2..]), reduced.tail());
    let usual = scale.mul_add(rest, leading).or_sign_of(x);
    x.gt(f64::from(x.bias()) * LN_2).rarely(reduced.near_overflow(x, 0), usual)
}
