//! The inverse circular functions. Each is some quarter turns plus an odd series.

use crate::{Float, Lane, Mask};

/// `quarters π/2 + t + t z P(z)`.
fn turns_plus_series<'b>(
    quarters: Float<'b>,
    t: Float<'b>,
    z: Float<'b>,
    coefficients: &[f64],
) -> Float<'b> {
    let half_pi = t.coefficients().half_pi;
    let rest = (t * z).mul_add(z.polynomial(coefficients), quarters * half_pi[1]);
    quarters.mul_add(half_pi[0], t) + rest
}

/// Whether `a = |x|` is above 1/2, and then `2s` and `s²` in `acos(a) = 2 asin(s)`. Otherwise `a`
/// and `a²`.
fn halve_angle(x: Float<'_>) -> (Mask<'_>, Float<'_>, Float<'_>) {
    let a = x.abs();
    let is_large = a.gt(0.5);
    let twice_sine = a.neg_mul_add(2.0, 2.0).sqrt();
    (is_large, is_large.select(twice_sine, a), is_large.select(a.neg_mul_add(0.5, 0.5), a * a))
}

/// The inverse sine.
pub fn asin<'b>(x: Float<'b>) -> Float<'b> {
    let (is_large, t, z) = halve_angle(x);
    let t = t.flipped(is_large.keep(x.bits().sign_bit()));
    // The leading sum can be above 1 when the result is below, where its rounding would count twice.
    let half_pi = |part: usize| is_large.keep(x.like(x.coefficients().half_pi[part]));
    let (leading, lost) = half_pi(0).exact_sum_with_small(t);
    let rest = (t * z).mul_add(z.polynomial(x.coefficients().asin), lost + half_pi(1));
    (leading + rest).or_sign_of(x)
}

/// The inverse cosine.
pub fn acos<'b>(x: Float<'b>) -> Float<'b> {
    let (is_large, t, z) = halve_angle(x);
    let quarters = is_large.select(x.lt(0.0).keep(x.like(2.0)), 1.0);
    let t = is_large.select(t.or_sign_of(x), -x);
    turns_plus_series(quarters, t, z, x.coefficients().asin)
}

/// The inverse tangent.
pub fn atan<'b>(x: Float<'b>) -> Float<'b> {
    let a = x.abs();
    let is_steep = a.gt(1.0);
    let t = is_steep.select(-1.0 / a, a);
    turns_plus_series(is_steep.keep(x.like(1.0)), t, t * t, x.coefficients().atan).or_sign_of(x)
}

/// The angle of the point `(x, y)`, from -π to π.
pub fn atan2<'b>(y: Float<'b>, x: Float<'b>) -> Float<'b> {
    let rise = y.abs();
    let run = x.abs();
    let is_steep = rise.gt(run);
    let ratio = is_steep.select(run, rise) / is_steep.select(rise, run);
    // Two zeros count as flat, and two infinities as a diagonal.
    let ratio = rise.eq(run).select(run.ne(0.0).keep(x.like(1.0)), ratio);
    let t = ratio.flipped(x.sign() ^ is_steep.keep(x.bits().sign_bit()));
    let quarters = is_steep.select(x.like(1.0), x.bits().is_negative().keep(x.like(2.0)));
    turns_plus_series(quarters, t, ratio * ratio, x.coefficients().atan).or_sign_of(y)
}
