//! Integer ops. They wrap at the dtype's own width, and never trap.

use super::Converter;
use super::divide::divide;
use stridefuse_ir::DType;
use stridefuse_ir::op::{BinaryOp, UnaryOp};
use stridefuse_lanes::{Int, Lane, Mask};

/// The low bits of `x`, extended as `dtype` says.
pub fn wrap(x: Int, dtype: DType) -> Int {
    let bits = 8 * dtype.size() as u32;
    match x.width().bits().saturating_sub(bits) {
        0 => x,
        spare if dtype.is_signed_integer() => (x << spare).sar(spare),
        _ => x & ((1 << bits) - 1),
    }
}

/// Bits that compare as signed integers the way `x` compares as a `dtype`. It is its own inverse.
pub fn signed_order(x: Int, dtype: DType) -> Int {
    if !dtype.is_signed_integer() && dtype.size() == x.width().bytes() {
        x ^ x.sign_bit()
    } else {
        x
    }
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
pub fn sign_fill(x: Int, dtype: DType) -> Int {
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

/// Squares and multiplies. A negative exponent gives 0 unless the base is 1 or -1.
fn power<'b>(base: Int<'b>, exponent: Int<'b>, dtype: DType) -> Int<'b> {
    let mut result = base.like(1);
    let mut square = base;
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
