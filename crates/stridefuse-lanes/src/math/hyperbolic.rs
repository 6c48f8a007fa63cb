//! The hyperbolic functions and their inverses.

use super::arithmetic::{Integer, two_to};
use super::exponential::Reduced;
use super::logarithm::{Split, with_special_cases};
use crate::{Float, Lane, Width};
use std::f64::consts::{LN_2, LOG2_E};

/// What `e^a / 2` and `e^-a / 2` share, for `a = |x| = n ln 2 + r`.
struct Halves<'b> {
    a: Float<'b>,
    reduced: Reduced<'b>,
    /// `2^n / 2`.
    rising: Float<'b>,
    /// `2^-n / 2`.
    falling: Float<'b>,
    /// `cosh(r) - 1`.
    even: Float<'b>,
    /// `sinh(r) - reduced.head`.
    odd: Float<'b>,
}

impl<'b> Halves<'b> {
    fn new(x: Float<'b>) -> Self {
        let a = x.abs();
        let reduced = Reduced::new(a, -1);
        let rising = reduced.n.power_of_two();
        let twice_half = i64::from(x.bias() - 1) << (x.fraction_bits() + 1);
        let square = reduced.r * reduced.r;
        let every_other = |first: usize| {
            let terms = x.coefficients().exp_precise[first..].iter().step_by(2);
            square.polynomial(&terms.copied().collect::<Vec<_>>())
        };
        Self {
            a,
            reduced,
            rising,
            falling: (twice_half - rising.bits()).as_float(),
            even: square * every_other(2),
            odd: (square * reduced.r).mul_add(every_other(3), reduced.tail()),
        }
    }

    /// `usual` while both powers of two are normal, and `e^a / 2` beyond.
    fn unless_large(&self, usual: Float<'b>) -> Float<'b> {
        let is_large = self.a.gt(self.a.by_width(86.0, 707.0));
        is_large.rarely(self.reduced.near_overflow(self.a, -1), usual)
    }
}

/// The hyperbolic sine.
pub fn sinh<'b>(x: Float<'b>) -> Float<'b> {
    let halves = Halves::new(x);
    let sum = halves.rising + halves.falling;
    let difference = halves.rising - halves.falling;
    let leading = sum.mul_add(halves.reduced.head, difference);
    let rest = difference.mul_add(halves.even, sum * halves.odd);
    halves.unless_large(leading + rest).or_sign_of(x)
}

/// The hyperbolic cosine.
pub fn cosh<'b>(x: Float<'b>) -> Float<'b> {
    let halves @ Halves { rising, falling, even, .. } = Halves::new(x);
    let sinh_r = halves.reduced.head + halves.odd;
    let lesser = falling.mul_add(even - sinh_r, falling);
    halves.unless_large(rising + rising.mul_add(even + sinh_r, lesser))
}

/// The hyperbolic tangent, never outside -1 to 1.
pub fn tanh<'b>(x: Float<'b>) -> Float<'b> {
    let a = x.abs().at_most(20.0);
    let magnitude =
        if x.width() == Width::W32 { tanh_in_one_piece(a) } else { tanh_in_two_pieces(a) };
    magnitude.or_sign_of(x)
}

/// With `a = n ln(2)/2 + r` and `c = r coth r`, `e^2r` is `(c + r) / (c - r)`. So `tanh a` is
/// `N / (N + c - r)`, where `N = (c + r) (2^n - 1)/2 + r`.
///
/// Its worst error is so near 2 ULP that only trying every input shows it to be within.
fn tanh_in_one_piece(a: Float<'_>) -> Float<'_> {
    // Rounding `n` down, nearly, keeps `r` from cancelling the rest of N.
    let n = Integer::nearest_product(a - 0.16, 2.0 * LOG2_E, a.bias() - 1);
    let r = n.value.neg_mul_add(0.5 * LN_2, a);
    let square = r * r;
    let series = square.polynomial(a.coefficients().coth);
    let above = (n.power_of_two() - 0.5).mul_add(square.mul_add(series, r) + 1.0, r);
    // The 1 in `c` comes last, so that the divisor is rounded only once where `n` is 0.
    above / ((above + square.mul_sub(series, r)) + 1.0)
}

fn tanh_in_two_pieces(a: Float<'_>) -> Float<'_> {
    // `a coth(a)` needs a far shorter polynomial than tanh, and the divider has time to spare.
    let square = a * a;
    let near_zero = a / square.mul_add(square.polynomial(a.coefficients().coth), 1.0);

    // 1 - 2 / (e^2a + 1).
    let n = Integer::nearest_product(a, 2.0 * LOG2_E, a.bias());
    let fraction = a.mul_sub(2.0 * LOG2_E, n.value).polynomial(a.coefficients().exp2);
    let beyond = 1.0 - 2.0 / fraction.mul_add(n.power_of_two(), 1.0);
    a.lt(0.8).select(near_zero, beyond)
}

/// Beyond this, `a² ± 1` has the root `a` in either width.
const LARGE: f64 = (1u64 << 30) as f64;

/// `ln(a + √(root² + residual))`, where `exact_sum` is `a + root`. Where `a` is [`LARGE`] those may
/// have been formed from a bounded `a`, and the result is `ln(2a)`.
fn log_of_sum_with_root<'b>(
    a: Float<'b>,
    (sum, sum_low): (Float<'b>, Float<'b>),
    root: Float<'b>,
    residual: Float<'b>,
) -> Float<'b> {
    // (sum_low + residual / 2 root) / sum, with one division. The addend avoids 0/0.
    let twice_root = root + root;
    let correction = sum_low.mul_add(twice_root, residual) / twice_root.mul_add(sum, two_to(-100));
    let is_large = a.gt(LARGE);
    let mut split = Split::of_normal(is_large.select(a, sum));
    split.exponent = split.exponent + is_large.keep(a.like(1.0));
    a.lt(f64::INFINITY).select(split.log_plus(correction), a)
}

/// The inverse hyperbolic sine.
pub fn asinh<'b>(x: Float<'b>) -> Float<'b> {
    let a = x.abs().at_most(LARGE);
    let root = a.mul_add(a, 1.0).sqrt();
    let residual = a.mul_add(a, root.neg_mul_add(root, 1.0));
    log_of_sum_with_root(x.abs(), root.exact_sum_with_small(a), root, residual).or_sign_of(x)
}

/// The inverse hyperbolic cosine.
pub fn acosh<'b>(x: Float<'b>) -> Float<'b> {
    let a = x.at_most(LARGE);
    let root = a.mul_sub(a, 1.0).sqrt();
    let (square, square_low) = a.exact_product(a);
    let residual = root.neg_mul_add(root, square - 1.0) + square_low;
    log_of_sum_with_root(x, a.exact_sum_with_small(root), root, residual).nan_where(x.lt(1.0))
}

/// The inverse hyperbolic tangent.
pub fn atanh<'b>(x: Float<'b>) -> Float<'b> {
    let a = x.abs();
    let one = x.like(1.0);
    // Half the logarithm of (1 + a) / (1 - a), corrected for that quotient's three roundings.
    let (above, above_low) = one.exact_sum_with_small(a);
    let below = 1.0 - a;
    let below_low = (1.0 - below) - a;
    let quotient = above / below;
    let residual = quotient.neg_mul_add(below_low, quotient.neg_mul_add(below, above) + above_low);
    let log = with_special_cases(quotient, Split::of_normal(quotient).log_plus(residual / above));
    a.lt(0.17).select(a.odd_series(x.coefficients().atanh), log * 0.5).or_sign_of(x)
}
