//! `dequantize`, over the public ops. A format of your own can be written in the same way.

use super::Value;
use crate::{BlockFormat, DType};
use stridefuse_ir::op::{BitFields, BlockLayout, Like, Scaling};
use stridefuse_ir::{Dim, Op};

/// The values of the blocks along the last axis of `bytes`.
pub(super) fn dequantize(bytes: Value<'_>, format: BlockFormat) -> Value<'_> {
    let layout = BlockLayout::of(format);
    let blocks = bytes.reshape((-1, layout.bytes));
    let field = |start: usize, length: usize| blocks.slice(1, start..start + length);
    let half = |start: usize| field(start, 2).bitcast(DType::F16).to::<f32>();
    let float = |codes, zero: i32| (Value::to::<i32>(codes) - zero).to::<f32>();

    let mut codes = unpack(blocks, layout.low, layout.elements);
    if let Some(high) = layout.high {
        codes |= unpack(blocks, high, layout.elements) << layout.low.bits;
    }
    let groups = layout.elements / layout.group();
    let by_group = (-1, groups, layout.group());
    let values = match layout.scaling {
        Scaling::Signed { scale_at } => float(codes.bitcast(DType::I8), 0) * half(scale_at),
        Scaling::Centered { scale_at, zero } => float(codes, zero) * half(scale_at),
        Scaling::Offset { scale_at, offset_at } => {
            float(codes, 0) * half(scale_at) + half(offset_at)
        }
        Scaling::ByteFactors { scale_at, factors_at, zero } => {
            let scales = float(field(factors_at, groups).bitcast(DType::I8), 0) * half(scale_at);
            float(codes, zero).reshape(by_group) * scales.unsqueeze(2)
        }
        Scaling::SixBitFactors { scale_at, minimum_at, factors_at } => {
            // `skip` is 0 for `s`. For `m` it is 4: both in bytes, and in bits of the last four bytes.
            let factors = |skip: usize| {
                let first = field(factors_at + skip, 4);
                let rest = field(factors_at + 8, 4) >> skip & 15;
                float(bytes.graph.concat(&[first & 63, rest | (first >> 6) << 4], 1), 0)
            };
            let scales = (factors(0) * half(scale_at)).unsqueeze(2);
            let minimums = (factors(4) * half(minimum_at)).unsqueeze(2);
            float(codes, 0).reshape(by_group) * scales - minimums
        }
    };
    let dims = bytes.dequantize(format).dims();
    if !dims.contains(&Dim::Unknown) {
        return values.apply(Op::Reshape(dims), &[]);
    }
    // Only a call can tell the shape. One byte of each block has it, once it has grown into 32 or 256.
    let widths = [DType::U32, DType::U64, DType::U64].into_iter();
    let widths = widths.take(if format.elements() == 32 { 2 } else { 3 });
    let firsts = bytes.slice_step(-1, .., format.bytes() as isize);
    values
        .like(Like::Reshape, widths.fold(firsts, |model, wide| model.cast(wide).bitcast(DType::U8)))
}

/// The `count` fields in each row of `blocks`, one to a byte.
fn unpack(blocks: Value<'_>, fields: BitFields, count: usize) -> Value<'_> {
    let BitFields { start, bits, width } = fields;
    let length = count * bits / 8;
    let bytes = blocks.slice(1, start..start + length);
    if bits == 8 {
        return bytes;
    }
    if bits == 1 && width == 1 && count == 32 {
        // These are the bits of one word in order, which a single shift of a vector takes apart.
        let places = blocks.graph.iota(DType::U32, count);
        return (bytes.bitcast(DType::U32) >> places & 1).to::<u8>();
    }
    let runs = bytes.reshape((-1, length / width, width));
    let planes: Vec<_> = (0..8).step_by(bits).map(|low| runs >> low & ((1 << bits) - 1)).collect();
    blocks.graph.concat(&planes, 2).reshape((-1, count))
}
