//! Conversions between `f32` and the narrower floats, for loads, stores and casts.

use super::Converter;
use super::small::Format;
use stridefuse_ir::DType;
use stridefuse_lanes::{Element, Float, Int, Lane, Mask, Unary};

const F32_EXPONENT: i64 = 0x7f80_0000;
/// The mantissa bits that `f32` has beyond binary16's.
const EXTRA_BITS: u32 = 13;
/// The `f32` exponent field of 2^-14, the least normal binary16.
const LEAST_NORMAL: i64 = 113;

impl Converter {
    /// Sign extension puts the sign bit where an `f32` has it.
    pub(crate) fn f16_element(self) -> Element {
        if self.has.f16 { Element::F16 } else { Element::I16 }
    }

    /// The value of a loaded element.
    pub(crate) fn decode(self, dtype: DType, bits: Int) -> Float {
        match dtype {
            DType::F8E4M3 | DType::F8E5M2 => Format::of(dtype).decode(bits),
            DType::BF16 => (bits << 16).as_float(),
            _ if self.has.f16 => bits.as_float(),
            _ => {
                // The product moves the exponent's bias, and normalises subnormals.
                let finite = ((bits << EXTRA_BITS) & 0x8fff_e000).as_float() * 2f64.powi(112);
                (finite.bits() | (bits & 0x7c00).eq(0x7c00).keep(bits.like(F32_EXPONENT)))
                    .as_float()
            }
        }
    }

    /// The element to store for `x`, rounded to nearest with ties to even.
    pub(crate) fn encode(self, dtype: DType, x: Float) -> Int {
        let bits = x.bits();
        match dtype {
            DType::F8E4M3 | DType::F8E5M2 => Format::of(dtype).encode(x),
            DType::BF16 if self.has.bf16 => Mask::from_bits(bits.unary(Unary::IsSubnormal))
                .rarely(rounded_bf16(x) >> 16, bits.unary(Unary::ToBf16)),
            DType::BF16 => rounded_bf16(x) >> 16,
            _ if self.has.f16 => bits,
            _ => {
                // Adding a power of two whose last bit is binary16's last bit does the rounding, and
                // leaves the mantissa in the low bits. 65536 comes out as infinity.
                let magnitude = x.abs().min_or(65536.0);
                let exponent = (magnitude.bits() & F32_EXPONENT).max(LEAST_NORMAL << 23);
                let carrier =
                    exponent + ((i64::from(EXTRA_BITS) << 23) + ((256 - LEAST_NORMAL) << 10));
                let rounded =
                    ((magnitude + carrier.as_float()).bits() + (exponent >> EXTRA_BITS)) & 0x7fff;
                rounded | x.is_nan().bits() | (bits.sar(16) & -0x8000)
            }
        }
    }

    /// `x` rounded to `dtype`, as an `f32`.
    pub(crate) fn round(self, dtype: DType, x: Float) -> Float {
        match dtype {
            DType::BF16 => (rounded_bf16(x) & -0x1_0000).as_float(),
            DType::F16 if self.has.f16 => x.unary(Unary::RoundToHalf),
            _ => self.decode(dtype, self.encode(dtype, x)),
        }
    }
}

/// Bits whose upper half is the nearest bfloat16. Adding half of its last place rounds a tie up,
/// so one less is added where the last bit is even already: 0x3f80_8000 gives 0x3f80_ffff.
fn rounded_bf16(x: Float) -> Int {
    let is_even = (x.bits() & 0x1_0000).eq(0).bits();
    (x.bits() + 0x8000 + is_even) | x.is_nan().bits()
}
