//! The elementary functions of [`Wide`] numbers, from their textbook series.

use super::constants::{LN_2, PI, TWO_OVER_PI};
use super::wide::Wide;

const ONE: Wide = Wide::ONE;

pub fn ln_2() -> Wide {
    Wide::new(LN_2[0], LN_2[1], 0)
}

pub fn pi() -> Wide {
    Wide::new(PI[0], PI[1], 0)
}

/// The sum of the series in which term k is term k - 1 times `ratio(k)`.
fn series(first: Wide, ratio: impl Fn(f64) -> Wide) -> Wide {
    let mut sum = first;
    let mut term = first;
    let mut k = 0.0;
    while !term.is_zero() && term.exponent > sum.exponent - 100 {
        k += 1.0;
        term = term * ratio(k);
        sum = sum + term;
    }
    sum
}

pub fn exp(x: Wide) -> Wide {
    // Beyond this, no factor in `f64` brings the power back into range.
    let x = if x.exponent >= 12 { Wide::from(4096.0).times_sign_of(x) } else { x };
    let twos = (x / ln_2()).rough().round();
    let rest = x - ln_2() * twos;
    series(ONE, |k| rest / k).scaled(twos as i32)
}

pub fn expm1(x: Wide) -> Wide {
    if x.exponent < -2 { series(x, |k| x / (k + 1.0)) } else { exp(x) - ONE }
}

/// `x + x * step / 3 + x * step^2 / 5 + ..`: atanh if `step` is x^2, and atan if it is -x^2.
fn odd_series(x: Wide, step: Wide) -> Wide {
    series(x, |k| step * (2.0 * k - 1.0) / (2.0 * k + 1.0))
}

pub fn log(x: Wide) -> Wide {
    let twos = (x * 1.4).exponent;
    ln_2() * f64::from(twos) + log1p(x.scaled(-twos) - ONE)
}

pub fn log1p(x: Wide) -> Wide {
    if x.exponent >= -1 {
        return log(x + ONE);
    }
    let ratio = x / (x + 2.0);
    odd_series(ratio, ratio * ratio).scaled(1)
}

/// The angle of the point (x, y), which is not the origin.
pub fn atan2(y: Wide, x: Wide) -> Wide {
    if x.is_negative() {
        return pi().times_sign_of(y) - atan2(y, -x);
    }
    // Each step halves the angle.
    let x = (0..3).fold(x, |x, _| x + (x * x + y * y).sqrt());
    let slope = y / x;
    odd_series(slope, -slope * slope).scaled(3)
}

/// The nearest count of quarter turns in a positive `x`, modulo 4, and the angle that is left.
fn reduce(x: f64) -> (u64, Wide) {
    if x < 0.75 {
        return (0, x.into());
    }
    let significand = u128::from(x.to_bits() & ((1 << 52) - 1) | 1 << 52);
    let exponent = (x.to_bits() >> 52) as i32 - 1075;
    let word = |at: i32| usize::try_from(at).map_or(0, |at| u128::from(TWO_OVER_PI[at]));
    // The product with 2/π, with 2 bits before the point and 254 after. Earlier bits of 2/π add
    // whole turns.
    let mut product = [0; 4];
    let mut carry = 0;
    for at in (0..4).rev() {
        let bit = exponent - 2 + 64 * at;
        let window = (word(bit >> 6) << 64 | word((bit >> 6) + 1)) << (bit & 63) >> 64;
        carry += window * significand;
        product[at as usize] = carry as u64;
        carry >>= 64;
    }
    let quarters = product[0].wrapping_add(1 << 61) >> 62;
    product[0] = product[0].wrapping_sub(quarters << 62);
    let sign = Wide::from(-((product[0] >> 63) as f64));
    let digits = product.into_iter().flat_map(|word| [(word >> 32) as u32, word as u32]);
    let rest = digits.fold(sign, |sum, digit| sum.scaled(32) + f64::from(digit));
    (quarters, rest.scaled(-255) * pi())
}

/// The sine of a positive `x` plus some quarter turns.
pub fn sin(x: f64, quarters: u64) -> Wide {
    let (whole, angle) = reduce(x);
    let quarters = quarters + whole;
    let step = -angle * angle;
    let value = match quarters % 2 {
        0 => series(angle, |k| step / (2.0 * k * (2.0 * k + 1.0))),
        _ => series(ONE, |k| step / (2.0 * k * (2.0 * k - 1.0))),
    };
    if quarters % 4 < 2 { value } else { -value }
}

/// `erf(x)` and `erfc(x)`, for a positive `x`.
pub fn erf_and_erfc(x: Wide) -> (Wide, Wide) {
    let square = x * x;
    let density = exp(-square) / pi().sqrt();
    if x.rough() < 3.0 {
        let erf = density.scaled(1) * series(x, |k| square / (k + 0.5));
        return (erf, ONE - erf);
    }
    // Laplace's continued fraction, which converges the faster the greater x is.
    let depth = 12 + (800.0 / square.rough()) as i32;
    let erfc =
        density / (1..=depth).rev().fold(x, |rest, k| x + Wide::from(f64::from(k) / 2.0) / rest);
    (ONE - erfc, erfc)
}
