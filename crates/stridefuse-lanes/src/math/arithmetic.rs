//! What the functions are built from: polynomials, powers of two and sums without rounding error.

use super::coefficients::{Coefficients, F32, F64};
use crate::{Float, Int, Lane, Mask, Splat, Unary, Width};

impl<'b> Float<'b> {
    /// Whichever is meant for this width.
    pub(super) fn by_width<T>(self, single: T, double: T) -> T {
        if self.width() == Width::W32 { single } else { double }
    }

    pub(super) fn coefficients(self) -> &'static Coefficients {
        self.by_width(&F32, &F64)
    }

    /// The stored bits of the significand.
    pub(super) fn fraction_bits(self) -> i32 {
        self.by_width(23, 52)
    }

    /// The exponent's bias, which is also the greatest exponent.
    pub(super) fn bias(self) -> i32 {
        self.by_width(127, 1023)
    }

    /// The least positive number that is not subnormal.
    pub(super) fn min_normal(self) -> f64 {
        two_to(1 - self.bias())
    }

    /// Adding this to a small number rounds it to an integer, which lands in the sum's low bits.
    pub(super) fn rounder(self) -> f64 {
        1.5 * two_to(self.fraction_bits())
    }

    pub(super) fn sqrt(self) -> Self {
        self.unary(Unary::Sqrt)
    }

    /// The greater of `self` and `bound`. NaN stays.
    pub(super) fn at_least(self, bound: f64) -> Self {
        self.like(bound).max_or(self)
    }

    /// The lesser of `self` and `bound`. NaN stays.
    pub(super) fn at_most(self, bound: f64) -> Self {
        self.like(bound).min_or(self)
    }

    /// The lesser of `|self|` and `bound`, and either for NaN. Positive floats are in the order of
    /// their bits, and the integer minimum does not compete with multiplications for a port.
    pub(super) fn magnitude_up_to(self, bound: f64) -> Self {
        let a = self.abs();
        // Most CPUs have no minimum of 64-bit integers.
        self.by_width(a.bits().min(self.like(bound).bits()).as_float(), a.at_most(bound))
    }

    /// `self` with its sign bit set wherever that of `other` is.
    pub(super) fn or_sign_of(self, other: Self) -> Self {
        (self.bits() | other.sign()).as_float()
    }

    /// `self`, negated wherever `sign` has its only bit set.
    pub(super) fn flipped(self, sign: Int<'b>) -> Self {
        (self.bits() ^ sign).as_float()
    }

    /// `self`, or NaN where the mask is set.
    pub(super) fn nan_where(self, mask: Mask<'b>) -> Self {
        (self.bits() | mask.bits()).as_float()
    }

    /// The polynomial with these coefficients, constant term first.
    pub(super) fn polynomial(self, coefficients: &[f64]) -> Self {
        self.scaled_polynomial(1.0, 1.0, coefficients)
    }

    /// `outer * P(inner * self)`. The factors go into the coefficients, so they cost nothing, and
    /// powers of two change no rounding.
    pub(super) fn scaled_polynomial(self, outer: f64, inner: f64, coefficients: &[f64]) -> Self {
        let mut factor = outer / inner;
        let terms = coefficients.iter().map(|coefficient| {
            factor *= inner;
            self.like(coefficient * factor)
        });
        let terms: Vec<_> = terms.collect();
        let one = self.like(1.0).bits().as_constant();
        let horner = terms.into_iter().rev().reduce(|sum, term| {
            if sum.bits().as_constant() == one { self + term } else { sum.mul_add(self, term) }
        });
        horner.unwrap_or_else(|| self.like(0.0))
    }

    /// `x + x³ P(x²)`, for a P that is negative at 0 if the sign of zero is to stay.
    pub(super) fn odd_series(self, coefficients: &[f64]) -> Self {
        let square = self * self;
        // Adding 0 makes the cube of -0 positive, and so the product -0, which changes no sum.
        square.mul_add(self, 0.0).mul_add(square.polynomial(coefficients), self)
    }

    /// `self * 2^n`, for an integer `n` of up to twice the exponent range. A `self` near 1 is
    /// rounded once, also to a subnormal.
    pub(super) fn times_two_to(self, n: Self) -> Self {
        let power = |n| Integer::nearest(n, self.bias()).power_of_two();
        let half = (n * 0.5).unary(Unary::Floor);
        self * power(half) * power(n - half)
    }

    /// The rounded product, and what the rounding lost.
    pub(super) fn exact_product(self, factor: impl Splat<Self>) -> (Self, Self) {
        let product = self * factor;
        (product, self.mul_sub(factor, product))
    }

    /// The rounded sum, and what the rounding lost.
    pub(super) fn exact_sum(self, other: Self) -> (Self, Self) {
        let sum = self + other;
        let other_part = sum - self;
        (sum, (self - (sum - other_part)) + (other - other_part))
    }

    /// A cheaper [`Self::exact_sum`], for a `self` that is a multiple of the last place of `small`,
    /// as any larger float is.
    pub(super) fn exact_sum_with_small(self, small: Self) -> (Self, Self) {
        let sum = self + small;
        (sum, (self - sum) + small)
    }

    /// The rounded `self * factor + large`, and nearly all that the rounding lost.
    pub(super) fn exact_mul_add(self, factor: impl Splat<Self>, large: Self) -> (Self, Self) {
        let sum = self.mul_add(factor, large);
        (sum, self.mul_add(factor, large - sum))
    }
}

/// `2^exponent`, for a normal `f64`. `powi` is not sure to be exact.
pub(super) fn two_to(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// A small integer, held both as a float and as bits, with no conversion instruction.
#[derive(Clone, Copy)]
pub(super) struct Integer<'b> {
    /// The integer.
    pub value: Float<'b>,
    /// A float whose low bits are the integer plus the `offset` that it was made with.
    pub tagged: Float<'b>,
}

impl<'b> Integer<'b> {
    /// The integer nearest to `x`.
    pub fn nearest(x: Float<'b>, offset: i32) -> Self {
        let rounder = x.rounder() + f64::from(offset);
        let tagged = x + rounder;
        Self { value: tagged - rounder, tagged }
    }

    /// The integer nearest to `x * factor`.
    pub fn nearest_product(x: Float<'b>, factor: impl Splat<Float<'b>>, offset: i32) -> Self {
        let rounder = x.rounder() + f64::from(offset);
        let tagged = x.mul_add(factor, rounder);
        Self { value: tagged - rounder, tagged }
    }

    /// The lowest bit of the integer plus its offset, as a sign bit.
    pub fn parity(self) -> Int<'b> {
        self.tagged.bits() << (self.tagged.width().bits() - 1)
    }

    /// The float whose exponent field is the integer plus its offset. A field of 0 gives zero.
    pub fn power_of_two(self) -> Float<'b> {
        (self.tagged.bits() << self.tagged.fraction_bits() as u32).as_float()
    }

    /// `x` over two to the integer plus its offset, where both `x` and the result are normal.
    pub fn divide_by_power(self, x: Float<'b>) -> Float<'b> {
        (x.bits() - self.power_of_two().bits()).as_float()
    }
}
