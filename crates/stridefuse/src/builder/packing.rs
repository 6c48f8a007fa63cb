//! Packs constant weights as `[.., strip, k, column]`, with ordinary views and copies.

use super::Value;
use stridefuse_ir::op::{BlockFormat, ConvolutionKind};
use stridefuse_ir::{DType, Dim, Node, Op};
use stridefuse_lanes::Machine;
use stridefuse_lanes::order::{PRODUCT_BLOCK, PRODUCT_LANES};
use stridefuse_plan::convolves_by_a_product;
use stridefuse_plan::product::{
    Factors, LANES_IN_TURN, SHORTEST_BYTE_PRODUCT, is_worth_unrolling, strip_columns,
    strip_columns_of_blocks,
};

/// Up to so many rows read the transposed weights of a linear layer faster where they lie.
const FEW_ROWS: usize = 2;
const WORD_BYTES: usize = 4;

/// How the weights of a node are packed.
#[derive(Clone, Copy, PartialEq)]
pub enum Packing {
    /// With `k` dealt to the lanes.
    Floats,
    /// Four steps of `k` to a word.
    Bytes,
    /// Decoded, which makes the 34 bytes of a block 36. The last axis has the words of one block in all columns.
    Q8_0,
    Convolution {
        groups: usize,
    },
}

impl Packing {
    /// That of the `weights` of `node`, which have this `shape`, if packing them pays.
    pub fn of(node: &Node, weights: &Node, shape: &[usize]) -> Option<Self> {
        match (&node.op, shape) {
            (Op::Matmul, &[inner, columns]) => {
                let rows = node
                    .shape
                    .iter()
                    .rev()
                    .skip(1)
                    .fold(Dim::Fixed(1), |rows, size| rows.times(size));
                let has_few_rows = rows.fixed().is_some_and(|rows| rows <= FEW_ROWS);
                let is_transposed = matches!(weights.op, Op::Permute(_));
                let pays = columns >= PRODUCT_LANES && !(has_few_rows && is_transposed);
                match weights.dtype.is_float() {
                    true => (pays && (PRODUCT_LANES..=PRODUCT_BLOCK).contains(&inner))
                        .then_some(Self::Floats),
                    false => (pays && inner >= SHORTEST_BYTE_PRODUCT).then_some(Self::Bytes),
                }
            }
            (Op::QuantizedLinear(BlockFormat::Q8_0), &[columns, bytes]) => {
                let inner = bytes / BlockFormat::Q8_0.bytes() * BlockFormat::Q8_0.elements();
                (inner <= PRODUCT_BLOCK && columns >= PRODUCT_LANES).then_some(Self::Q8_0)
            }
            (Op::Convolution(op), _)
                if op.kind == ConvolutionKind::Forward && weights.dtype.is_float() =>
            {
                let pays = convolves_by_a_product(shape, op.groups)
                    && shape[0] / op.groups >= PRODUCT_LANES;
                pays.then_some(Self::Convolution { groups: op.groups })
            }
            _ => None,
        }
    }

    /// The packed form of `weights`, which have this `shape`.
    pub fn apply<'g>(self, weights: Value<'g>, shape: &[usize], machine: &Machine) -> Value<'g> {
        let sum_bytes = weights.dtype().size().max(WORD_BYTES);
        match self {
            Self::Floats => {
                let lanes =
                    LANES_IN_TURN.map(|lane| weights.slice_step(0, lane.., PRODUCT_LANES as isize));
                let unrolled_steps =
                    is_worth_unrolling(machine, sum_bytes, shape[0]).then_some(shape[0]);
                let strip = strip_columns(machine, sum_bytes, shape[1], unrolled_steps);
                in_strips(
                    weights.graph.concat(&lanes, 0).transpose(0, 1),
                    &[shape[1], shape[0]],
                    strip,
                )
            }
            Self::Bytes => {
                let words = shape[0].div_ceil(WORD_BYTES);
                let columns = weights.pad(0, 0, words * WORD_BYTES - shape[0], 0).transpose(0, 1);
                in_strips(
                    columns.bitcast(DType::U32),
                    &[shape[1], words],
                    strip_columns(machine, sum_bytes, shape[1], None),
                )
            }
            Self::Q8_0 => {
                let count = shape[1] / BlockFormat::Q8_0.bytes();
                let blocks = weights.reshape([shape[0], count, BlockFormat::Q8_0.bytes()]);
                let scales =
                    blocks.slice(-1, ..2).bitcast(DType::F16).to::<f32>().bitcast(DType::U32);
                // Flipping the sign bit adds 128.
                let codes = blocks.slice(-1, 2..).bitcast(DType::U32) ^ 0x8080_8080_u32;
                let words = weights.graph.concat(&[codes, scales], -1).reshape((shape[0], -1));
                let step = Factors::Blocks(BlockFormat::Q8_0).packed_step();
                let strip = strip_columns_of_blocks(machine);
                let packed = in_strips(words, &[shape[0], count * step / WORD_BYTES], strip);
                packed.bitcast(DType::U8).reshape([shape[0].div_ceil(strip), count, step * strip])
            }
            Self::Convolution { groups } => {
                let channels_last: Vec<_> =
                    [0].into_iter().chain(2..shape.len() as isize).chain([1]).collect();
                let sizes = [groups, shape[0] / groups, shape[1..].iter().product()];
                let strip = strip_columns(machine, sum_bytes, sizes[1], None);
                in_strips(weights.permute(channels_last).reshape(sizes), &sizes, strip)
            }
        }
    }
}

/// From `[.., column, k]`, which are the `sizes` of the `matrices`. The last strip is filled up with zeros.
fn in_strips<'g>(matrices: Value<'g>, sizes: &[usize], strip: usize) -> Value<'g> {
    let axis = sizes.len() - 2;
    let columns = sizes[axis];
    let padded = matrices.pad(axis as isize, 0, columns.next_multiple_of(strip) - columns, 0);
    let sizes = [&sizes[..axis], &[columns.div_ceil(strip), strip, sizes[axis + 1]]].concat();
    padded.reshape(&sizes[..]).transpose(-1, -2)
}
