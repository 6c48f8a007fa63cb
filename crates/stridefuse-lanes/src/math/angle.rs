//! Takes whole quarter turns out of an angle of any size.

use super::arithmetic::{Integer, two_to};
use crate::{Float, Lane, Mask, Unary};
use std::f64::consts::FRAC_2_PI;

/// An angle as `n π/2 + r + low`, with `|r|` at most about π/4.
#[derive(Clone, Copy)]
pub(super) struct Angle<'b> {
    /// Its lowest two bits are those of `n`.
    pub quadrant: Float<'b>,
    pub r: Float<'b>,
    /// What the rounding of `r` lost.
    pub low: Float<'b>,
}

/// Where three parts of π are too few.
pub(super) fn is_huge(x: Float<'_>) -> Mask<'_> {
    x.abs().gt(two_to(x.by_width(17, 32)))
}

/// `x` less `n` times `quarters` quarter turns. The parts are positive, so -0 stays.
pub(super) fn less_turns<'b>(x: Float<'b>, n: Float<'b>, quarters: f64) -> Float<'b> {
    x.coefficients().half_pi.iter().fold(x, |rest, part| n.neg_mul_add(part * quarters, rest))
}

impl<'b> Angle<'b> {
    /// Reduces any `x`, without `low`.
    pub fn rounded(x: Float<'b>) -> Self {
        let n = Integer::nearest_product(x, FRAC_2_PI, 0);
        let r = less_turns(x, n.value, 1.0);
        Self { quadrant: n.tagged, r, low: x.like(0.0) }.unless_huge(x)
    }

    /// Reduces any `x`.
    pub fn precise(x: Float<'b>) -> Self {
        let parts = x.coefficients().half_pi;
        let n = Integer::nearest_product(x, FRAC_2_PI, 0);
        let (middle, middle_low) = n.value.exact_product(-parts[1]);
        let (rest, rest_low) = n.value.neg_mul_add(parts[0], x).exact_sum_with_small(middle);
        let (r, low) =
            rest.exact_sum_with_small(n.value.neg_mul_add(parts[2], rest_low + middle_low));
        Self { quadrant: n.tagged, r, low }.unless_huge(x)
    }

    fn unless_huge(self, x: Float<'b>) -> Self {
        let is_huge = is_huge(x);
        let huge = Self::huge(x);
        Self {
            quadrant: is_huge.rarely(huge.quadrant, self.quadrant),
            r: is_huge.rarely(huge.r, self.r),
            low: is_huge.rarely(huge.low, self.low),
        }
    }

    /// Payne and Hanek's reduction: multiplies `x` by only those digits of 2/π that bear on the
    /// last two bits of the quotient and on its fraction.
    pub fn huge(x: Float<'b>) -> Self {
        let nearest = |value: Float<'b>| value.unary(Unary::Nearest);
        let (scaled, digits) = window(x);
        let digit = two_to(-x.fraction_bits() - 1);
        let mut products = Vec::new();
        let mut factor = scaled;
        for chunk in digits {
            products.extend(<[_; 2]>::from(factor.exact_product(chunk)));
            factor = factor * digit;
        }

        // Whole turns leave as the products join, largest first. So if the fraction ends up tiny,
        // each partial sum is small enough to be exact.
        let modulo_four = |value: Float<'b>| nearest(value * 0.25).neg_mul_add(4.0, value);
        let first = modulo_four(products[0]);
        let mut n = nearest(first);
        let mut fraction = first - n;
        let mut low = products[7] + products[8];
        for (position, &product) in products[..7].iter().enumerate().skip(1) {
            let mut term = product;
            if position <= 2 {
                let whole = nearest(term);
                n = n + modulo_four(whole);
                term = term - whole;
            }
            let (sum, lost) = fraction.exact_sum(term);
            fraction = sum;
            low = low + lost;
            if position <= 4 {
                let whole = nearest(fraction);
                n = n + whole;
                fraction = fraction - whole;
            }
        }

        let half_pi = x.coefficients().half_pi;
        let (r, r_low) = fraction.exact_product(half_pi[0]);
        let r_low = low.mul_add(half_pi[0], fraction.mul_add(half_pi[1], r_low));
        let (r, low) = r.exact_sum_with_small(r_low);
        Self { quadrant: Integer::nearest(n, 0).tagged, r, low }
    }
}

/// The five digits of 2/π that matter to `x`, and `x` scaled to the first of them. Earlier digits
/// add only multiples of 4 to the product. Lanes has no tables, so a binary search slides the
/// digits along.
fn window(x: Float<'_>) -> (Float<'_>, Vec<Float<'_>>) {
    const WINDOW: usize = 5;
    let digit_bits = x.fraction_bits() + 1;
    let mut digits: Vec<_> = x.coefficients().two_over_pi.iter().map(|&d| x.like(d)).collect();
    let mut scaled = x;
    while digits.len() > WINDOW {
        let step = (digits.len() - WINDOW).div_ceil(2);
        let bits = digit_bits * step as i32;
        let skips = scaled.abs().ge(two_to(bits + digit_bits + 1));
        scaled = skips.select(scaled * two_to(-bits), scaled);
        digits = digits.windows(step + 1).map(|run| skips.select(run[step], run[0])).collect();
    }
    (scaled, digits)
}
