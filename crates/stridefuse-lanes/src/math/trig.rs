//! Sine, cosine and tangent.
//!
//! In `f32`, sine and cosine each take one polynomial over half a turn. In `f64` they choose between
//! two over a quarter turn, so that the sine and cosine of one angle share nearly all their work.

use super::angle::{Angle, is_huge, less_turns};
use super::arithmetic::{Integer, two_to};
use crate::{Float, Int, Lane, Mask, Width};
use std::f64::consts::FRAC_1_PI;

impl<'b> Angle<'b> {
    fn is_even(self) -> Mask<'b> {
        (self.quadrant.bits() & 1).eq(0)
    }

    fn sin_and_cos(self) -> (Float<'b>, Float<'b>) {
        let r = self.r;
        let square = self.r * self.r;
        let sin = r.odd_series(r.coefficients().sin);
        let cos = square.mul_add(square.polynomial(r.coefficients().cos), 1.0);
        let second_bit = |n: Int<'b>| (n << (r.width().bits() - 2)).as_float();
        let n = self.quadrant.bits();
        let is_even = self.is_even();
        (
            is_even.select(sin, cos).times_sign_of(second_bit(n)),
            is_even.select(cos, sin).times_sign_of(second_bit(n + 1)),
        )
    }
}

/// The sine of `x` less `half_turns`, negated where `flips` is odd.
fn sin_less<'b>(x: Float<'b>, half_turns: Float<'b>, flips: Integer<'b>) -> Float<'b> {
    less_turns(x, half_turns, 2.0).odd_series(x.coefficients().sin_wide).flipped(flips.parity())
}

/// The sine.
pub fn sin<'b>(x: Float<'b>) -> Float<'b> {
    if x.width() == Width::W64 {
        return Angle::rounded(x).sin_and_cos().0;
    }
    let n = Integer::nearest_product(x, FRAC_1_PI, 0);
    is_huge(x).rarely(Angle::huge(x).sin_and_cos().0, sin_less(x, n.value, n))
}

/// The cosine.
pub fn cos<'b>(x: Float<'b>) -> Float<'b> {
    if x.width() == Width::W64 {
        return Angle::rounded(x).sin_and_cos().1;
    }
    let n = Integer::nearest(x.mul_add(FRAC_1_PI, 0.5), 0);
    is_huge(x).rarely(Angle::huge(x).sin_and_cos().1, sin_less(x, n.value - 0.5, n))
}

/// The tangent.
pub fn tan<'b>(x: Float<'b>) -> Float<'b> {
    let angle @ Angle { r, low, .. } = Angle::precise(x.abs());
    // r cot(r + low), to first order in `low`. The addend avoids 0/0.
    let square = r * r;
    let correction = low / (r + two_to(-120)) * square.mul_add(1.0 / 3.0, 1.0);
    let r_cot = 1.0 + square.mul_sub(square.polynomial(x.coefficients().cot), correction);
    let is_even = angle.is_even();
    (is_even.select(r, r_cot) / is_even.select(r_cot, -r)).times_sign_of(x)
}
