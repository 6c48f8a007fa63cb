//! Casts. Each rounds once, and those to integers saturate.

use super::{Converter, int, width};
use stridefuse_ir::DType;
use stridefuse_lanes::{Float, Int, Lane, Mask, Unary, Width};

/// Between 2^52 and 2^53 an `f64` counts in ones, so adding this puts an integer in the low bits.
const INTEGER_CARRIER: f64 = (3u64 << 51) as f64;
const TWO_TO_32: f64 = (1u64 << 32) as f64;

/// `x`, of the carrier dtype `from`, as a `to`.
pub fn cast(x: Int, from: DType, to: DType, converter: Converter) -> Int {
    let is_half = to != to.carrier();
    match (from, to) {
        (_, DType::Bool) if from.is_float() => x.as_float().ne(0.0).bits(),
        (_, DType::Bool) => (!x.eq(0)).bits(),
        (DType::Bool, _) => {
            let mask = x.resize(width(to));
            Mask::from_bits(mask).keep(if to.is_float() {
                mask.as_float().like(1.0).bits()
            } else {
                mask.like(1)
            })
        }
        _ if to.is_float() => {
            let float = match from {
                DType::F32 | DType::F64 => x.as_float(),
                DType::I32 if to == DType::F32 => x.to_float(),
                DType::U32 if to == DType::F32 && converter.has.all_integers => {
                    x.unary(Unary::UnsignedToFloat).as_float()
                }
                _ if from.size() < 4 => x.to_float(),
                _ if from.size() == 4 => converter.small_to_f64(widen(x, from)),
                _ if to == DType::F64 => converter.wide_to_f64(x, from),
                _ => converter.wide_to_f64(fit_53_bits(x, from), from),
            };
            match float.width() {
                _ if !is_half => float.resize(width(to)).bits(),
                Width::W32 => converter.round(to, float).bits(),
                // 13 significant bits are two more than any such type has, and exact in an `f32`.
                _ => converter
                    .round(to, round_to_odd(float.bits(), 40).as_float().resize(Width::W32))
                    .bits(),
            }
        }
        _ if from.is_float() => converter.saturate(x.as_float(), to),
        _ if to.size() == 8 => widen(x, from),
        _ => int::wrap(x.resize(Width::W32), to),
    }
}

fn widen(x: Int, from: DType) -> Int {
    if from == DType::U32 { x.unary(Unary::ZeroExtend) } else { x.resize(Width::W64) }
}

/// Clears the low `count` bits, and sets the next one if any of them was set. A later rounding
/// to at least two bits fewer then comes out as if it were the only one.
fn round_to_odd(bits: Int, count: u32) -> Int {
    let low = (1 << count) - 1;
    (bits | ((bits & low) + low)).and_not(low)
}

/// A 64-bit integer that an `f64` holds exactly, and that rounds to a narrower float as `x` does.
fn fit_53_bits(x: Int, from: DType) -> Int {
    let excess = if from == DType::I64 { (x + (1 << 53)) >> 54 } else { x >> 53 };
    excess.gt(0).rarely(round_to_odd(x, 11), x)
}

impl Converter {
    /// A 64-bit integer below 2^51 in magnitude, as an `f64`.
    pub(super) fn small_to_f64(self, x: Int) -> Float {
        if self.has.all_integers {
            return x.to_float();
        }
        (x + INTEGER_CARRIER.to_bits() as i64).as_float() - INTEGER_CARRIER
    }

    /// An `f64` below 2^51 in magnitude, toward zero to a 64-bit integer.
    pub(super) fn small_from_f64(self, x: Float) -> Int {
        if self.has.all_integers {
            return x.bits().unary(Unary::FloatToInt);
        }
        whole_from_f64(x.unary(Unary::Trunc))
    }

    fn wide_to_f64(self, x: Int, from: DType) -> Float {
        match (from, self.has.all_integers) {
            (DType::I64, true) => x.to_float(),
            (_, true) => x.unary(Unary::UnsignedToFloat).as_float(),
            (_, false) => {
                // Each half becomes the low bits of a large float, and the sum is the one rounding.
                let bias = if from == DType::I64 { 1u64 << 31 } else { 0 };
                let upper = 2f64.powi(84);
                let lower = 2f64.powi(52);
                let high = ((x >> 32) ^ (upper.to_bits() | bias) as i64).as_float();
                let low = ((x & 0xffff_ffff) | lower.to_bits() as i64).as_float();
                (high - (upper + bias as f64 * TWO_TO_32 + lower)) + low
            }
        }
    }

    fn saturate(self, x: Float, to: DType) -> Int {
        let (low, high) = to.integer_range().expect("an integer dtype");
        let in_f32 = x.width() == Width::W32
            && (to.size() < 4 || to == DType::I32 || to == DType::U32 && self.has.all_integers);
        let x = if in_f32 { x } else { x.resize(Width::W64) };
        // The highest float that is in range. Where it is below `high`, all above it saturate.
        let beyond = (high + 1) as f64;
        let top = if in_f32 { f64::from((beyond as f32).next_down()) } else { beyond.next_down() };
        let clamped = x.eq(x).keep(x).max_or(low as f64).min_or(top);
        let whole = if !in_f32 && to.size() < 8 {
            self.small_from_f64(clamped).resize(Width::W32)
        } else if in_f32 || self.has.all_integers {
            let is_unsigned = matches!(to, DType::U32 | DType::U64);
            clamped.bits().unary(if is_unsigned {
                Unary::FloatToUnsigned
            } else {
                Unary::FloatToInt
            })
        } else {
            let whole = clamped.unary(Unary::Trunc);
            let upper = (whole * TWO_TO_32.recip()).unary(Unary::Floor);
            (whole_from_f64(upper) << 32) + whole_from_f64(whole - upper * TWO_TO_32)
        };
        if top as i128 == high { whole } else { x.gt(top).select(whole.like(high as i64), whole) }
    }
}

/// A whole `f64` below 2^51 in magnitude, as a 64-bit integer.
fn whole_from_f64(x: Float) -> Int {
    (x + INTEGER_CARRIER).bits() - INTEGER_CARRIER.to_bits() as i64
}
