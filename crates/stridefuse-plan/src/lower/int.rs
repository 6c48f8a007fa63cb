//! Integer ops. They wrap at the dtype's own width, and never trap.

use super::Converter;
use stridefuse_ir::DType;
use stridefuse_ir::op::{BinaryOp, UnaryOp};
use stridefuse_lanes::{Int, Lane, Mask, Unary, Width};

/// The low bits of `x`, extended as `dtype` says.
pub fn wrap(x: Int, dtype: DType) -> Int {
    let bits = 8 * dtype.size() as u32;
    match bits {
        32.. => x,
        _ if dtype.is_signed_integer() => (x << (32 - bits)).sar(32 - bits),
        _ => x & ((1 << bits) - 1),
    }
}

/// Bits that compare as signed integers the way `x` compares as a `dtype`. It is its own inverse.
pub fn signed_order(x: Int, dtype: DType) -> Int {
    if matches!(dtype, DType::U32 | DType::U64) { x ^ x.sign_bit() } else { x }
}

pub fn unary(op: UnaryOp, x: Int, dtype: DType) -> Int {
    let signed = dtype.is_signed_integer();
    match op {
        UnaryOp::Neg => wrap(0 - x, dtype),
        UnaryOp::Not => wrap(x ^ -1, dtype),
        UnaryOp::Abs if signed => wrap(x.max(0 - x), dtype),
        UnaryOp::Relu if signed => x.max(0),
        UnaryOp::Sign if signed => x.min(1).max(-1),
        UnaryOp::Sign => x.eq(0).bits() + 1,
        UnaryOp::IsNan | UnaryOp::IsInf => x.like(0),
        UnaryOp::Abs
        | UnaryOp::Relu
        | UnaryOp::Round
        | UnaryOp::Floor
        | UnaryOp::Ceil
        | UnaryOp::Trunc => x,
        _ => unreachable!("`{op}` does not take integers"),
    }
}

pub fn binary<'b>(
    op: BinaryOp,
    a: Int<'b>,
    b: Int<'b>,
    dtype: DType,
    converter: Converter,
) -> Int<'b> {
    let divide = |floor| divide(a, b, dtype, floor, converter);
    let ordered = |x| signed_order(x, dtype);
    match op {
        BinaryOp::Add => wrap(a + b, dtype),
        BinaryOp::Sub => wrap(a - b, dtype),
        BinaryOp::Mul => wrap(a * b, dtype),
        BinaryOp::Div | BinaryOp::FloorDiv => divide(op == BinaryOp::FloorDiv).0,
        BinaryOp::Rem | BinaryOp::Mod => divide(op == BinaryOp::Mod).1,
        BinaryOp::Pow => power(a, b, dtype),
        BinaryOp::Min => ordered(ordered(a).min(ordered(b))),
        BinaryOp::Max => ordered(ordered(a).max(ordered(b))),
        BinaryOp::Eq => a.eq(b).bits(),
        BinaryOp::Ne => (!a.eq(b)).bits(),
        BinaryOp::Lt => ordered(a).lt(ordered(b)).bits(),
        BinaryOp::Le => (!ordered(a).gt(ordered(b))).bits(),
        BinaryOp::Gt => ordered(a).gt(ordered(b)).bits(),
        BinaryOp::Ge => (!ordered(a).lt(ordered(b))).bits(),
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
        BinaryOp::Shl | BinaryOp::Shr => shift(op, a, b, dtype),
        BinaryOp::Atan2 => unreachable!("`{op}` does not take integers"),
    }
}

/// All ones where `x` is a negative `dtype`.
fn sign_fill(x: Int, dtype: DType) -> Int {
    if dtype.is_signed_integer() { x.is_negative().bits() } else { x.like(0) }
}

fn shift<'b>(op: BinaryOp, x: Int<'b>, count: Int<'b>, dtype: DType) -> Int<'b> {
    // Not every machine shifts each lane by its own count, but all shift by a constant.
    let constant = count
        .as_constant()
        .filter(|&count| count < x.width().bits().into())
        .map(|count| count as u32);
    match (op, constant, dtype.is_signed_integer()) {
        (BinaryOp::Shl, Some(count), _) => wrap(x << count, dtype),
        (BinaryOp::Shl, None, _) => wrap(x.shl_by(count), dtype),
        (_, Some(count), true) => x.sar(count),
        (_, Some(count), false) => x >> count,
        (_, None, true) => (x ^ sign_fill(x, dtype)).shr_by(count) ^ sign_fill(x, dtype),
        (_, None, false) => x.shr_by(count),
    }
}

/// The quotient and the remainder, both 0 where `b` is.
fn divide<'b>(
    a: Int<'b>,
    b: Int<'b>,
    dtype: DType,
    floor: bool,
    converter: Converter,
) -> (Int<'b>, Int<'b>) {
    let negate_where =
        |x: Int<'b>, fill: Int<'b>| if dtype.is_signed_integer() { (x ^ fill) - fill } else { x };
    let (sign_a, sign_b, by_zero) = (sign_fill(a, dtype), sign_fill(b, dtype), b.eq(0).bits());
    let (dividend, divisor) = (negate_where(a, sign_a), negate_where(b, sign_b) - by_zero);
    // A float with more bits than the dividend cannot round a quotient up to the next integer.
    let magnitude = match dtype.size() {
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
        (quotient, remainder) = (quotient + rounded_up, remainder + (b & rounded_up));
    }
    (wrap(quotient.and_not(by_zero), dtype), remainder.and_not(by_zero))
}

/// Squares and multiplies. A negative exponent gives 0 unless the base is 1 or -1.
fn power<'b>(base: Int<'b>, exponent: Int<'b>, dtype: DType) -> Int<'b> {
    let (mut result, mut square) = (base.like(1), base);
    for bit in (0..8 * dtype.size()).map(|position| 1u64 << position) {
        result = match exponent.as_constant() {
            Some(exponent) if exponent & bit == 0 => result,
            Some(_) => result * square,
            None => (exponent & bit as i64).eq(0).select(result, result * square),
        };
        square = square * square;
    }
    let vanishes = Mask::from_bits(sign_fill(exponent, dtype)).and_not(base.eq(1) | base.eq(-1));
    wrap(result.and_not(vanishes.bits()), dtype)
}
