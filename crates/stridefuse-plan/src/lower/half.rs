//! Conversions between `f32` and the two 16-bit floats.

use crate::lanes::{Element, Float, Int, Lane, Unary};
use stridefuse_ir::DType;

const F32_EXPONENT: i64 = 0x7f80_0000;
/// The mantissa bits that `f32` has beyond binary16's.
const EXTRA_BITS: u32 = 13;
/// The `f32` exponent field of 2^-14, the least normal binary16.
const LEAST_NORMAL: i64 = 113;

/// How a back end deals with binary16.
#[derive(Clone, Copy)]
pub struct Halves {
    pub in_hardware: bool,
}

impl Halves {
    /// Sign extension puts the sign bit where an `f32` has it.
    pub fn f16_element(self) -> Element {
        if self.in_hardware { Element::F16 } else { Element::I16 }
    }

    /// The value of a loaded element.
    pub fn decode(self, dtype: DType, bits: Int) -> Float {
        match dtype {
            DType::BF16 => (bits << 16).as_float(),
            _ if self.in_hardware => bits.as_float(),
            _ => {
                // The product moves the exponent's bias, and normalises subnormals.
                let finite = ((bits << EXTRA_BITS) & 0x8fff_e000).as_float() * 2f64.powi(112);
                (finite.bits() | (bits & 0x7c00).eq(0x7c00).keep(bits.like(F32_EXPONENT)))
                    .as_float()
            }
        }
    }

    /// The element to store for `x`, rounded to nearest with ties to even.
    pub fn encode(self, dtype: DType, x: Float) -> Int {
        let bits = x.bits();
        match dtype {
            DType::BF16 => {
                let is_even = (bits & 0x1_0000).eq(0).bits();
                ((bits + 0x8000 + is_even) | x.is_nan().bits()) >> 16
            }
            _ if self.in_hardware => bits,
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
    pub fn round(self, dtype: DType, x: Float) -> Float {
        if dtype == DType::F16 && self.in_hardware {
            x.unary(Unary::RoundToHalf)
        } else {
            self.decode(dtype, self.encode(dtype, x))
        }
    }
}
