//! The floats of 8 and 16 bits, by their fields.

use crate::DType;

/// The bits of the exponent and of the fraction.
fn fields(dtype: DType) -> (u32, u32) {
    match dtype {
        DType::F16 => (5, 10),
        DType::BF16 => (8, 7),
        DType::F8E4M3 => (4, 3),
        _ => (5, 2),
    }
}

/// What the bits below the sign would stand for if no exponent were special.
fn magnitude(dtype: DType, code: u32) -> f64 {
    let (exponent_bits, fraction_bits) = fields(dtype);
    let exponent = code >> fraction_bits;
    let fraction = code % (1 << fraction_bits);
    let whole = fraction + (exponent.min(1) << fraction_bits);
    let bias = (1 << (exponent_bits - 1)) - 1;
    libm::scalbn(whole.into(), exponent.max(1) as i32 - bias - fraction_bits as i32)
}

/// The first code that is no finite number.
fn beyond(dtype: DType) -> u32 {
    let (exponent_bits, fraction_bits) = fields(dtype);
    if dtype == DType::F8E4M3 { 0x7f } else { ((1 << exponent_bits) - 1) << fraction_bits }
}

/// The bits of the `f32` that has this value, or this NaN's payload.
pub(super) fn to_f32(dtype: DType, stored: u32) -> u32 {
    let sign_at = 8 * dtype.size() as u32 - 1;
    let fraction_bits = fields(dtype).1;
    let code = stored % (1 << sign_at);
    let magnitude = match code < beyond(dtype) {
        true => (magnitude(dtype, code) as f32).to_bits(),
        false => f32::INFINITY.to_bits() | (code % (1 << fraction_bits)) << (23 - fraction_bits),
    };
    stored >> sign_at << 31 | magnitude
}

/// The nearest code, or of two the even one. A NaN keeps its sign and the top of its payload.
pub(super) fn from_f32(dtype: DType, bits: u32) -> u32 {
    let size = f64::from(f32::from_bits(bits).abs());
    let fraction_bits = fields(dtype).1;
    let code = if size.is_nan() {
        let payload = (bits % (1 << 23)) >> (23 - fraction_bits);
        beyond(dtype) | if payload == 0 { 1 << (fraction_bits - 1) } else { payload }
    } else {
        let is_past = |code: u32| {
            let middle = (magnitude(dtype, code - 1) + magnitude(dtype, code)) / 2.0;
            code <= beyond(dtype) && (size > middle || size == middle && code.is_multiple_of(2))
        };
        let bits = (0..8 * dtype.size() - 1).rev().map(|place| 1 << place);
        bits.fold(0, |code, bit| if is_past(code | bit) { code | bit } else { code })
    };
    bits >> 31 << (8 * dtype.size() - 1) | code
}
