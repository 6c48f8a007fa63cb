//! `x^y = e^(y ln x)`. The exponential magnifies the logarithm's error hundreds of times, so the
//! logarithm is carried in two words.

use super::exponential::Reduced;
use super::logarithm::{Split, with_special_cases};
use crate::{Float, Lane, Unary};

/// `ln a` in two words, for a positive and finite `a`.
fn precise_log(a: Float<'_>) -> (Float<'_>, Float<'_>) {
    let tables = a.coefficients();
    let Split { exponent, f } = Split::new(a);

    // s = f / (2 + f).
    let reciprocal = 1.0 / (f + 2.0);
    let s = f * reciprocal;
    let s_low = s.neg_mul_add(f, s.neg_mul_add(2.0, f)) * reciprocal;

    // atanh(s) = s + s³ (1/3 + s² P(s²)), whose slope is 1 + s² + s⁴ + ...
    let (square, square_low) = s.exact_product(s);
    let (cube, cube_low) = s.exact_product(square);
    let cube_low = s.mul_add(square_low, cube_low);
    let series = square.polynomial(tables.atanh_precise);
    let (factor, factor_low) = square.exact_mul_add(series, a.like(tables.third[0]));
    let (atanh, low) = cube.exact_mul_add(factor, s);
    let low = cube_low.mul_add(factor, cube.mul_add(factor_low + tables.third[1], low));
    let low = s_low.mul_add(square.polynomial(&[1.0, 1.0, 1.0]), low);

    let (log, log_low) = atanh.exact_mul_add(2.0, exponent * tables.ln2_short[0]);
    (log, exponent.mul_add(tables.ln2_short[1], low.mul_add(2.0, log_low)))
}

/// `x` to the power `y`.
pub fn pow<'b>(x: Float<'b>, y: Float<'b>) -> Float<'b> {
    let a = x.abs();
    let (log, log_low) = precise_log(a);
    let (product, low) = y.exact_product(with_special_cases(a, log));
    // Beyond this the result is zero or infinite, and the low word may be anything.
    let limit = x.by_width(110.0, 760.0);
    let bounded = product.at_least(-limit).at_most(limit);
    let low = bounded.eq(product).keep(y.mul_add(log_low, low));
    let Reduced { n, r, .. } = Reduced::new(bounded, 0).plus(low);
    let power = r.polynomial(x.coefficients().exp_precise).times_two_to(n.value);
    let magnitude = (y.eq(0.0) | a.eq(1.0)).select(x.like(1.0), power);

    let is_fractional = |value: Float<'b>| value.unary(Unary::Trunc).ne(value);
    let is_odd = is_fractional(y * 0.5).and_not(is_fractional(y));
    let has_no_real_power = is_fractional(y) & x.lt(0.0) & x.gt(f64::NEG_INFINITY);
    magnitude.flipped(is_odd.keep(x.sign())).nan_where(has_no_real_power)
}

/// `x` to the power `y` by products and a root, if `y` is a small constant that is whole or half.
pub fn small_power<'b>(x: Float<'b>, y: Float<'b>) -> Option<Float<'b>> {
    const LARGEST: f64 = 8.0;
    let exponent = y.as_constant().filter(|y| y.abs() <= LARGEST && (2.0 * y).fract() == 0.0)?;
    if exponent.fract() == 0.0 {
        // Each of these has few enough roundings as it stands.
        return Some(match exponent as i32 {
            0 => x.like(1.0),
            1 => x,
            2 => x * x,
            3 => x * x * x,
            4 => (x * x) * (x * x),
            -1 => 1.0 / x,
            -2 => (1.0 / x) * (1.0 / x),
            count => times_power(None, x, count),
        });
    }
    // Unlike a root, a power takes -0 as +0, and negative infinity as infinity.
    let base = x.eq(f64::NEG_INFINITY).select(x.like(f64::INFINITY), x + 0.0);
    let root = base.unary(Unary::Sqrt);
    Some(match exponent.floor() as i32 {
        0 => root,
        1 => base * root,
        -1 => 1.0 / root,
        count @ 2.. => times_power(Some(root), base, count),
        // The root of 0 or of infinity would meet its own reciprocal. These bounds change no other.
        count => {
            let (least, most) = x.by_width((1e-30, 1e30), (1e-200, 1e200));
            times_power(Some(root.at_least(least).at_most(most)), base, count)
        }
    })
}

/// `first` times `x` to the power `count`, one factor at a time. A second word collects what each
/// product and the reciprocal lose, so the sum of the two has one rounding.
fn times_power<'b>(first: Option<Float<'b>>, x: Float<'b>, count: i32) -> Float<'b> {
    let factor = if count < 0 { 1.0 / x } else { x };
    let mut high = first.unwrap_or(factor);
    let mut low = x.like(0.0);
    for _ in u32::from(first.is_none())..count.unsigned_abs() {
        let (product, lost) = high.exact_product(factor);
        high = product;
        low = low.mul_add(factor, lost);
    }
    if count < 0 {
        let shortfall = factor.neg_mul_add(x, 1.0);
        low = (shortfall * f64::from(-count)).mul_add(high, low);
    }
    // At a zero or an infinity the second word means nothing.
    low.abs().lt(high.abs()).select(high + low, high)
}
