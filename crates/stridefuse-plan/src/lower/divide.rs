//! Integer division, which no vector unit has.

use super::Converter;
use super::int::{sign_fill, wrap};
use crate::bounds::Bounds;
use stridefuse_ir::DType;
use stridefuse_lanes::{Int, Lane, Unary, Width};

/// `x / divisor` for an unsigned `x`, as a product with the divisor's reciprocal.
///
/// With `l` the bits of `divisor - 1`, the reciprocal `2^(n + l) / divisor` rounded up is exact for
/// all `x` up to `2^n`. It has `n + 1` bits, so it fits a lane if `x` `is_small`: at most half the
/// lane's range. For 32 bits and 1,009 it is 0x81e7_22c3, and the product's upper half is shifted by 9.
fn by_constant(x: Int, divisor: u64, is_small: bool) -> Int {
    if divisor.is_power_of_two() {
        return x >> divisor.ilog2();
    }
    let bits = x.width().bits();
    let l = divisor.ilog2() + 1;
    let divisor = u128::from(divisor);
    if is_small {
        return x.mul_high((1u128 << (bits - 1 + l)).div_ceil(divisor) as i64) >> (l - 1);
    }
    // The reciprocal's top bit stands for `x` itself, which is added by halves so as not to overflow.
    let low = x.mul_high((((1u128 << l) - divisor) << bits).div_ceil(divisor) as i64);
    (((x - low) >> 1) + low) >> (l - 1)
}

/// The quotient and the remainder, both 0 where `b` is.
pub fn divide<'b>(
    a: Int<'b>,
    b: Int<'b>,
    dtype: DType,
    floor: bool,
    converter: Converter,
) -> (Int<'b>, Int<'b>) {
    let literal =
        b.as_constant().map(|bits| Bounds::of_constant(bits, dtype).low).filter(|&b| b != 0);
    let is_small = dtype.is_signed_integer() || dtype.size() < 4;
    if let Some(divisor @ 1..) = literal.filter(|_| floor || !dtype.is_signed_integer()) {
        // Flipping the bits of a negative number gives its distance below -1, which rounds the right way.
        let flip = |x: Int<'b>| if dtype.is_signed_integer() { x ^ sign_fill(a, dtype) } else { x };
        let quotient = flip(by_constant(flip(a), divisor as u64, is_small));
        let is_a_mask = (divisor as u64).is_power_of_two();
        return (quotient, if is_a_mask { a & (divisor - 1) as i64 } else { a - quotient * b });
    }
    let negate_where =
        |x: Int<'b>, fill: Int<'b>| if dtype.is_signed_integer() { (x ^ fill) - fill } else { x };
    let sign_a = sign_fill(a, dtype);
    let sign_b = sign_fill(b, dtype);
    let by_zero = if literal.is_some() { b.like(0) } else { b.eq(0).bits() };
    let dividend = negate_where(a, sign_a);
    let divisor = negate_where(b, sign_b) - by_zero;
    // A float with more bits than the dividend cannot round a quotient up to the next integer.
    let magnitude = match dtype.size() {
        _ if let Some(divisor) = literal => {
            by_constant(dividend, divisor.unsigned_abs() as u64, is_small)
        }
        8 => dividend.unsigned_div(divisor),
        4 => {
            let float = |x: Int<'b>| converter.small_to_f64(x.unary(Unary::ZeroExtend));
            converter.small_from_f64(float(dividend) / float(divisor)).resize(Width::W32)
        }
        _ => (dividend.to_float() / divisor.to_float()).bits().unary(Unary::FloatToInt),
    };
    let mut quotient = negate_where(magnitude, sign_a ^ sign_b);
    let mut remainder = a - quotient * b;
    if floor && dtype.is_signed_integer() {
        let rounded_up = (sign_a ^ sign_b).and_not(remainder.eq(0).bits());
        quotient = quotient + rounded_up;
        remainder = remainder + (b & rounded_up);
    }
    (wrap(quotient.and_not(by_zero), dtype), remainder.and_not(by_zero))
}
