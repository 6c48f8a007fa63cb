//! The exact remainder of a float division.

use super::arithmetic::two_to;
use crate::{Float, Lane, Unary};

/// `x - y trunc(x / y)` with no rounding, and with the sign of `x`.
pub fn fmod<'b>(x: Float<'b>, y: Float<'b>) -> Float<'b> {
    let a = x.abs();
    let b = y.abs();
    let quotient = a / b;
    // The rounded quotient may be one too high.
    let usual = not_negative(quotient.unary(Unary::Trunc).neg_mul_add(b, a), b);
    let is_huge = quotient.ge(two_to(x.fraction_bits()));
    is_huge.rarely(by_squaring(a, b), a.lt(b).select(a, usual)).or_sign_of(x)
}

fn not_negative<'b>(residue: Float<'b>, modulus: Float<'b>) -> Float<'b> {
    residue + residue.lt(0.0).keep(modulus)
}

/// With `a = i 2^(e + k)` and `b = m 2^e` for integers `i` and `m`, the remainder is
/// `(i 2^k mod m) 2^e`. This finds `2^k mod m` by squaring, one bit of `k` at a time.
fn by_squaring<'b>(a: Float<'b>, b: Float<'b>) -> Float<'b> {
    let shift = a.fraction_bits();
    let binade = |value: Float<'b>| {
        (value.bits() & value.like(f64::INFINITY).bits()).as_float().max_or(value.min_normal())
    };
    let significand = |value: Float<'b>| value / binade(value) * two_to(shift);
    let k = (binade(a).bits() - binade(b).bits()) >> shift as u32;

    // Residues are signed and at most about half the modulus, so every step is exact.
    let modulus = significand(b);
    let reduce = |v: Float<'b>| (v / modulus).unary(Unary::Nearest).neg_mul_add(modulus, v);
    let multiply = |u: Float<'b>, v: Float<'b>| {
        let (high, low) = u.exact_product(v);
        reduce(high) + low
    };

    // The leading bits of `k` give a power small enough to start from.
    let squarings = a.by_width(4, 6);
    let start = (((k >> squarings) + i64::from(a.bias())) << shift as u32).as_float();
    let power = (0..squarings).rev().fold(reduce(start), |power, bit| {
        let square = multiply(power, power);
        reduce((k & (1i64 << bit)).eq(0).select(square, square + square))
    });
    let residue = not_negative(reduce(multiply(reduce(significand(a)), power)), modulus);
    residue * two_to(-shift) * binade(b)
}
