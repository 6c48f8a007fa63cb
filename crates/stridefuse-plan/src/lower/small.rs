//! Floats of 8 and 16 bits as integers, with every NaN's payload kept. Bitcasts need that, and the
//! 8-bit floats have no faster way.

use stridefuse_ir::DType;
use stridefuse_lanes::{Float, Int, Lane};

const F32_EXPONENT: i64 = 0x7f80_0000;

/// The fields of a format.
#[derive(Clone, Copy)]
pub struct Format {
    sign_at: u32,
    fraction_bits: u32,
    /// The first code that is no finite number.
    beyond: i64,
}

impl Format {
    pub fn of(dtype: DType) -> Self {
        let (sign_at, fraction_bits, beyond) = match dtype {
            DType::F16 => (15, 10, 0x7c00),
            DType::BF16 => (15, 7, 0x7f80),
            DType::F8E4M3 => (7, 3, 0x7f),
            DType::F8E5M2 => (7, 2, 0x7c),
            _ => unreachable!("{dtype} is its own carrier"),
        };
        Self { sign_at, fraction_bits, beyond }
    }

    /// The bits of fraction that `f32` has beyond the format's.
    fn extra_bits(self) -> u32 {
        23 - self.fraction_bits
    }

    /// How much greater the bias of `f32` is.
    fn extra_bias(self) -> i64 {
        128 - (1 << (self.sign_at - self.fraction_bits - 1))
    }

    /// The value of the low `bits`.
    pub fn decode(self, bits: Int) -> Float {
        let code = bits & ((1 << self.sign_at) - 1);
        let moved = code << self.extra_bits();
        let sign = (bits >> self.sign_at) << 31;
        if self.extra_bias() == 0 {
            return (moved | sign).as_float();
        }
        // Moving the bias gives a subnormal a leading 1 that it lacks: half of the least normal, too
        // much. Only there is twice that, less the least normal, the lesser. No step has a subnormal
        // operand, over which some CPUs take a hundred cycles.
        let normal = (moved + (self.extra_bias() << 23)).as_float();
        let least_normal = 2f64.powi(self.extra_bias() as i32 - 126);
        let finite = (normal + normal - least_normal).min_or(normal).bits();
        (finite | code.gt(self.beyond - 1).keep(bits.like(F32_EXPONENT)) | sign).as_float()
    }

    /// The nearest code, or of two the even one.
    pub fn encode(self, x: Float) -> Int {
        let extra = self.extra_bits();
        let size = x.abs().bits();
        let least_normal = (self.extra_bias() + 1) << 23;
        // A normal number keeps its leading bits. Adding just under half of the last place, and that
        // place's own bit, rounds a tie to even.
        let rounded = (size + ((1 << (extra - 1)) - 1) + ((size >> extra) & 1)) >> extra;
        let normal = (rounded - (self.extra_bias() << self.fraction_bits)).min(self.beyond);
        // Adding a power of two whose last bit is the least subnormal leaves a count of those.
        let carrier = size.like(least_normal + (i64::from(extra) << 23));
        let subnormal = (size.as_float() + carrier.as_float()).bits() - carrier;
        let number = size.gt(least_normal - 1).select(normal, subnormal);
        let payload = (size >> extra) & ((1 << self.fraction_bits) - 1);
        let payload = payload.eq(0).select(size.like(1 << (self.fraction_bits - 1)), payload);
        x.is_nan().select(payload | self.beyond, number) | ((x.bits() >> 31) << self.sign_at)
    }
}
