//! The formats of block-quantized weights, and where each keeps its bits.
//!
//! [`BlockLayout::of`] is the only place that tells the formats apart. The interpreter, `dequantize`
//! and the product kernels all decode from its description.

use crate::named::named_enum;

named_enum! {
    /// How GGUF packs consecutive weights into a block of bytes. See the manual's page on products.
    #[non_exhaustive]
    pub enum BlockFormat {
        /// 32 weights of 8 bits, with one scale.
        Q8_0 = "q8_0",
        /// 32 weights of 4 bits, with one scale.
        Q4_0 = "q4_0",
        /// 32 weights of 5 bits, with one scale.
        Q5_0 = "q5_0",
        /// 256 weights of 4 bits, with a scale and a minimum for each 32.
        Q4K = "q4_k",
        /// 256 weights of 5 bits, with a scale and a minimum for each 32.
        Q5K = "q5_k",
        /// 256 weights of 6 bits, with a scale for each 16.
        Q6K = "q6_k",
        /// 32 weights of 4 bits, with one scale and one offset.
        Q4_1 = "q4_1",
        /// 32 weights of 5 bits, with one scale and one offset.
        Q5_1 = "q5_1",
    }
}

impl BlockFormat {
    /// The weights in a block.
    #[inline]
    pub const fn elements(self) -> usize {
        BlockLayout::of(self).elements
    }

    /// The bytes in a block.
    #[inline]
    pub const fn bytes(self) -> usize {
        BlockLayout::of(self).bytes
    }
}

/// What the bytes of a block mean. Each weight has an integer code, which [`Scaling`] turns into a float.
#[derive(Clone, Copy, Debug)]
pub struct BlockLayout {
    /// The weights in a block.
    pub elements: usize,
    /// The bytes in a block.
    pub bytes: usize,
    /// The low bits of each code.
    pub low: BitFields,
    /// The bits above those, if a code is stored in two pieces.
    pub high: Option<BitFields>,
    /// From codes to weights.
    pub scaling: Scaling,
}

/// One field of `bits` bits for each weight of a block.
///
/// A run of `width` bytes holds `width` fields in its lowest bits, the next `width` fields in the bits
/// above, and so on until its bytes are full. Then the next run begins. With 4 bits and a width of 2:
///
/// ```text
/// byte          start   +1   +2   +3
/// bits 4 to 7       2    3    6    7
/// bits 0 to 3       0    1    4    5     <- the numbers of the weights
/// ```
#[derive(Clone, Copy, Debug)]
pub struct BitFields {
    /// The first byte.
    pub start: usize,
    /// The bits in a field: 1, 2, 4 or 8.
    pub bits: usize,
    /// The bytes in a run.
    pub width: usize,
}

impl BitFields {
    /// The byte of the block that holds the field of weight `index`.
    pub const fn byte(self, index: usize) -> usize {
        let fields_in_run = self.width * 8 / self.bits;
        self.start + index / fields_in_run * self.width + index % self.width
    }

    /// The lowest bit of that field within its byte.
    pub const fn shift(self, index: usize) -> usize {
        index / self.width * self.bits % 8
    }
}

/// How a code becomes a weight. A field whose name ends in `_at` is a position in the block, in bytes.
/// Scales, offsets and minimums are `f16`.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Scaling {
    /// `scale * code`, where the code is a byte in two's complement.
    Signed { scale_at: usize },
    /// `scale * (code - zero)`.
    Centered { scale_at: usize, zero: i32 },
    /// `scale * code + offset`.
    Offset { scale_at: usize, offset_at: usize },
    /// `(scale * factor) * (code - zero)`. Each group of 16 weights has a factor, which is a signed byte.
    ByteFactors { scale_at: usize, factors_at: usize, zero: i32 },
    /// `(scale * s) * code - minimum * m`. Each of 8 groups of 32 weights has its factors `s` and `m`,
    /// of 6 bits. They take 12 bytes, in which those of the last four groups are in two pieces:
    ///
    /// ```text
    /// bytes      bits 0 to 5             bits 6 and 7
    /// 0 to 3     s of groups 0 to 3      the top of s of groups 4 to 7
    /// 4 to 7     m of groups 0 to 3      the top of m of groups 4 to 7
    ///
    ///            bits 0 to 3             bits 4 to 7
    /// 8 to 11    the rest of those s     the rest of those m
    /// ```
    SixBitFactors { scale_at: usize, minimum_at: usize, factors_at: usize },
}

impl BlockLayout {
    /// The layout that GGUF gives `format`.
    #[inline]
    pub const fn of(format: BlockFormat) -> &'static Self {
        match format {
            BlockFormat::Q8_0 => &Self {
                elements: 32,
                bytes: 34,
                low: BitFields { start: 2, bits: 8, width: 32 },
                high: None,
                scaling: Scaling::Signed { scale_at: 0 },
            },
            BlockFormat::Q4_0 => &Self {
                elements: 32,
                bytes: 18,
                low: BitFields { start: 2, bits: 4, width: 16 },
                high: None,
                scaling: Scaling::Centered { scale_at: 0, zero: 8 },
            },
            BlockFormat::Q4_1 => &Self {
                elements: 32,
                bytes: 20,
                low: BitFields { start: 4, bits: 4, width: 16 },
                high: None,
                scaling: Scaling::Offset { scale_at: 0, offset_at: 2 },
            },
            BlockFormat::Q5_0 => &Self {
                elements: 32,
                bytes: 22,
                low: BitFields { start: 6, bits: 4, width: 16 },
                high: Some(BitFields { start: 2, bits: 1, width: 1 }),
                scaling: Scaling::Centered { scale_at: 0, zero: 16 },
            },
            BlockFormat::Q5_1 => &Self {
                elements: 32,
                bytes: 24,
                low: BitFields { start: 8, bits: 4, width: 16 },
                high: Some(BitFields { start: 4, bits: 1, width: 1 }),
                scaling: Scaling::Offset { scale_at: 0, offset_at: 2 },
            },
            BlockFormat::Q4K => &Self {
                elements: 256,
                bytes: 144,
                low: BitFields { start: 16, bits: 4, width: 32 },
                high: None,
                scaling: Scaling::SixBitFactors { scale_at: 0, minimum_at: 2, factors_at: 4 },
            },
            BlockFormat::Q5K => &Self {
                elements: 256,
                bytes: 176,
                low: BitFields { start: 48, bits: 4, width: 32 },
                high: Some(BitFields { start: 16, bits: 1, width: 32 }),
                scaling: Scaling::SixBitFactors { scale_at: 0, minimum_at: 2, factors_at: 4 },
            },
            BlockFormat::Q6K => &Self {
                elements: 256,
                bytes: 210,
                low: BitFields { start: 0, bits: 4, width: 64 },
                high: Some(BitFields { start: 128, bits: 2, width: 32 }),
                scaling: Scaling::ByteFactors { scale_at: 208, factors_at: 192, zero: 32 },
            },
        }
    }

    /// The weights that share a scale.
    #[inline]
    pub const fn group(&self) -> usize {
        match self.scaling {
            Scaling::Signed { .. } | Scaling::Centered { .. } | Scaling::Offset { .. } => {
                self.elements
            }
            Scaling::ByteFactors { .. } => 16,
            Scaling::SixBitFactors { .. } => 32,
        }
    }

    /// The bits of a whole code.
    pub const fn code_bits(&self) -> usize {
        match self.high {
            Some(high) => self.low.bits + high.bits,
            None => self.low.bits,
        }
    }

    /// The unsigned code that stands for 0, unless an offset or a minimum moves the weights. A signed
    /// code becomes unsigned by adding 128.
    #[inline]
    pub const fn zero_code(&self) -> Option<i32> {
        match self.scaling {
            Scaling::Signed { .. } => Some(128),
            Scaling::Centered { zero, .. } | Scaling::ByteFactors { zero, .. } => Some(zero),
            Scaling::Offset { .. } | Scaling::SixBitFactors { .. } => None,
        }
    }
}

#[test]
fn each_bit_of_a_block_has_one_meaning() {
    for &format in BlockFormat::ALL {
        let layout = BlockLayout::of(format);
        let mut uses = vec![0; 8 * layout.bytes];
        let mut mark = |byte: usize, shift: usize, bits: usize| {
            uses[8 * byte + shift..][..bits].iter_mut().for_each(|count| *count += 1);
        };
        for fields in [layout.low].into_iter().chain(layout.high) {
            for index in 0..layout.elements {
                mark(fields.byte(index), fields.shift(index), fields.bits);
            }
        }
        let groups = layout.elements / layout.group();
        match layout.scaling {
            Scaling::Signed { scale_at } | Scaling::Centered { scale_at, .. } => {
                mark(scale_at, 0, 16);
            }
            Scaling::Offset { scale_at, offset_at } => {
                mark(scale_at, 0, 16);
                mark(offset_at, 0, 16);
            }
            Scaling::ByteFactors { scale_at, factors_at, .. } => {
                mark(scale_at, 0, 16);
                mark(factors_at, 0, 8 * groups);
            }
            Scaling::SixBitFactors { scale_at, minimum_at, factors_at } => {
                mark(scale_at, 0, 16);
                mark(minimum_at, 0, 16);
                mark(factors_at, 0, 2 * 6 * groups);
            }
        }
        assert!(uses.iter().all(|&count| count == 1), "{format}: {uses:?}");
    }
}
