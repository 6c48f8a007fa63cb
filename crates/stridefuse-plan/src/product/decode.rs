//! Decodes GGUF blocks whose bytes are in 32-bit lanes, one column of weights to a lane.

use crate::lower::small::Format;
use stridefuse_ir::DType;
use stridefuse_ir::op::{BitFields, BlockFormat, BlockLayout, Scaling};
use stridefuse_lanes::{Float, Int};

/// One block among the words of a step.
pub struct Block<'a, 'b> {
    pub format: BlockFormat,
    pub word: &'a dyn Fn(usize) -> Int<'b>,
    /// The byte that it starts at.
    pub start: usize,
}

const LOW_BITS: i64 = 0x0101_0101;

impl<'b> Block<'_, 'b> {
    /// The lanes whose lowest `count` bytes are those from byte `at`.
    fn bytes(&self, at: usize, count: usize) -> Int<'b> {
        let word = (self.start + at) / 4;
        let within = (self.start + at) % 4;
        let low = (self.word)(word) >> (8 * within as u32);
        if within + count <= 4 {
            low
        } else {
            low | (self.word)(word + 1) << (32 - 8 * within as u32)
        }
    }

    /// From each of four bytes at `at`, so many `bits` from the bit `from`, moved to the bit `to`.
    fn fields(&self, at: usize, from: usize, bits: usize, to: usize) -> Int<'b> {
        let bytes = self.bytes(at, 4);
        let moved =
            if from < to { bytes << (to - from) as u32 } else { bytes >> (from - to) as u32 };
        moved & (LOW_BITS * (((1 << bits) - 1) << to))
    }

    fn half(&self, at: usize) -> Float<'b> {
        Format::of(DType::F16).decode(self.bytes(at, 2))
    }

    /// The `fields` of the four weights from number `i`, one to a byte and moved to the bit `to`.
    fn four(&self, fields: BitFields, i: usize, to: usize) -> Int<'b> {
        let at = fields.byte(i);
        let from = fields.shift(i);
        if fields.bits == 8 {
            return self.bytes(at, 4);
        }
        if fields.width.is_multiple_of(4) {
            return self.fields(at, from, fields.bits, to);
        }
        assert!(fields.bits == 1 && fields.width == 1, "no kernel unpacks {fields:?}");
        // The four bits lie side by side. The product has copies of them that start 7 bits apart, so
        // bit 0 of the first copy, bit 1 of the second and so on are 8 bits apart.
        let adjacent = (self.bytes(at, 1) >> from as u32) & 15;
        (adjacent * (0x0020_4081 << to)) & (LOW_BITS << to)
    }

    /// The unsigned codes of the four weights from number `i`.
    pub fn codes(&self, i: usize) -> Int<'b> {
        let layout = BlockLayout::of(self.format);
        let mut codes = self.four(layout.low, i, 0);
        if let Some(high) = layout.high {
            codes = codes | self.four(high, i, layout.low.bits);
        }
        // Flipping the sign bit adds 128.
        let is_signed = matches!(layout.scaling, Scaling::Signed { .. });
        if is_signed { codes ^ (LOW_BITS << 7) } else { codes }
    }

    /// The scale of the group that starts with weight `i`, and its minimum if it has one.
    pub fn scales(&self, i: usize) -> (Float<'b>, Option<Float<'b>>) {
        let layout = BlockLayout::of(self.format);
        let group = i / layout.group();
        match layout.scaling {
            Scaling::Signed { scale_at } | Scaling::Centered { scale_at, .. } => {
                (self.half(scale_at), None)
            }
            // A minimum is subtracted.
            Scaling::Offset { scale_at, offset_at } => {
                (self.half(scale_at), Some(-self.half(offset_at)))
            }
            Scaling::ByteFactors { scale_at, factors_at, .. } => {
                let scale = self.half(scale_at);
                (scale * (self.bytes(factors_at + group, 1) << 24).sar(24).to_float(), None)
            }
            Scaling::SixBitFactors { scale_at, minimum_at, factors_at } => {
                // `skip` is 0 for `s`. For `m` it is 4: both in bytes, and in bits of the last four bytes.
                let scaled = |half_at: usize, skip: usize| {
                    let four = match group {
                        ..4 => self.fields(factors_at + skip, 0, 6, 0),
                        _ => {
                            self.fields(factors_at + 8, skip, 4, 0)
                                | self.fields(factors_at + skip, 6, 2, 4)
                        }
                    };
                    self.half(half_at) * ((four >> (8 * (group % 4) as u32)) & 63).to_float()
                };
                (scaled(scale_at, 0), Some(scaled(minimum_at, 4)))
            }
        }
    }
}
