//! Packs constant weights as `[.., strip, k, column]`, with ordinary views and copies, and unpacks them for the interpreter.

use super::Value;
use super::composites::rewritten;
use crate::Result;
use stridefuse_ir::op::{BlockFormat, ConvolutionKind, Internal};
use stridefuse_ir::{self as ir, DType, Dim, Node, Op};
use stridefuse_lanes::Machine;
use stridefuse_lanes::order::{PRODUCT_BLOCK, PRODUCT_LANES};
use stridefuse_plan::convolves_by_a_product;
use stridefuse_plan::product::{
    Factors, LANES_IN_TURN, SHORTEST_BYTE_PRODUCT, dealt_position, is_decoded_ahead,
    is_worth_unrolling, strip_columns, strip_columns_of_blocks,
};

/// Up to so many rows read the transposed weights of a linear layer faster where they lie.
const FEW_ROWS: usize = 2;
const WORD_BYTES: usize = 4;
/// Flipping these bits adds 128 to each byte of a word.
const SIGN_BITS: u32 = 0x8080_8080;

/// How the weights of a node are packed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Packing {
    /// With `k` dealt to the lanes.
    Floats,
    /// Four steps of `k` to a word.
    Bytes,
    /// As words of four bytes. The last axis has as many bytes as one block has in all columns. `q8_0` is also
    /// [decoded](is_decoded_ahead), which makes the 34 bytes of a block 36.
    Blocks(BlockFormat),
    Convolution {
        groups: usize,
    },
}

impl Packing {
    /// That of the `weights` of `node`, which have this `shape`, if packing them pays.
    pub fn of(node: &Node, weights: &Node, shape: &[usize]) -> Option<Self> {
        match (&node.op, shape) {
            (op, &[first, second]) => {
                let rows = node
                    .shape
                    .iter()
                    .rev()
                    .skip(1)
                    .fold(Dim::Fixed(1), |rows, size| rows.times(size));
                let has_few_rows = rows.fixed().is_some_and(|rows| rows <= FEW_ROWS);
                let is_transposed = matches!(weights.op, Op::Permute(_));
                let stays = *op == Op::Matmul && has_few_rows && is_transposed;
                Self::of_matrix(op, weights.dtype, [first, second]).filter(|_| !stays)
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

    /// That of a matrix as the second operand of `op`, if it has one.
    pub fn of_matrix(op: &Op, dtype: DType, shape: [usize; 2]) -> Option<Self> {
        match (op, shape) {
            (Op::Matmul, [inner, columns]) if columns >= PRODUCT_LANES => match dtype {
                DType::F32 | DType::F64 => {
                    (PRODUCT_LANES..=PRODUCT_BLOCK).contains(&inner).then_some(Self::Floats)
                }
                DType::I8 | DType::U8 => (inner >= SHORTEST_BYTE_PRODUCT).then_some(Self::Bytes),
                _ => None,
            },
            (&Op::QuantizedLinear(format), [columns, bytes]) if columns >= PRODUCT_LANES => {
                let is_blocks = dtype == DType::U8 && bytes.is_multiple_of(format.bytes());
                let inner = bytes / format.bytes() * format.elements();
                let is_words = is_decoded_ahead(format) || bytes.is_multiple_of(WORD_BYTES);
                let fits = is_blocks && is_words && (1..=PRODUCT_BLOCK).contains(&inner);
                fits.then_some(Self::Blocks(format))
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
            Self::Blocks(format) => {
                let count = shape[1] / format.bytes();
                let words = if is_decoded_ahead(format) {
                    decoded_q8_0(weights.reshape([shape[0], count, format.bytes()]))
                        .reshape((shape[0], -1))
                } else {
                    weights.bitcast(DType::U32)
                };
                let step = Factors::Blocks(format).packed_step();
                let strip = strip_columns_of_blocks(machine);
                let packed = in_strips(words, &[shape[0], count * step / WORD_BYTES], strip);
                packed.bitcast(DType::U8).reshape([shape[0].div_ceil(strip), count, step * strip])
            }
            Self::Convolution { groups } => {
                let sizes = [groups, shape[0] / groups, shape[1..].iter().product()];
                let strip = strip_columns(machine, sum_bytes, sizes[1], None);
                in_strips(weights.reshape(sizes), &sizes, strip)
            }
        }
    }
}

/// The last axis has the bytes of a block, and gets its words: the codes plus 128, and then the scale as an `f32`.
fn decoded_q8_0(blocks: Value) -> Value {
    let scales = blocks.slice(-1, ..2).bitcast(DType::F16).to::<f32>().bitcast(DType::U32);
    let codes = blocks.slice(-1, 2..).bitcast(DType::U32) ^ SIGN_BITS;
    blocks.graph.concat(&[codes, scales], -1)
}

/// Undoes [`decoded_q8_0`].
fn encoded_q8_0(words: Value) -> Value {
    let codes = (words.slice(-1, ..-1) ^ SIGN_BITS).bitcast(DType::U8);
    let scales = words.slice(-1, -1..).bitcast(DType::F32).cast(DType::F16);
    words.graph.concat(&[scales.bitcast(DType::U8), codes], -1)
}

/// From `[.., column, k]`, which are the `sizes` of the `matrices`. The last strip is filled up with zeros.
fn in_strips<'g>(matrices: Value<'g>, sizes: &[usize], strip: usize) -> Value<'g> {
    let axis = sizes.len() - 2;
    let columns = sizes[axis];
    let padded = matrices.pad(axis as isize, 0, columns.next_multiple_of(strip) - columns, 0);
    let sizes = [&sizes[..axis], &[columns.div_ceil(strip), strip, sizes[axis + 1]]].concat();
    padded.reshape(&sizes[..]).transpose(-1, -2)
}

/// The `graph` with views and copies that undo the packing in place of each [`Internal::Unpacked`].
pub fn with_weights_unpacked(graph: ir::Graph) -> Result<ir::Graph> {
    let is_unpacked = |node: &Node| matches!(node.op, Op::Internal(Internal::Unpacked(..)));
    if !graph.nodes().any(|(_, node)| is_unpacked(node)) {
        return Ok(graph);
    }
    rewritten(&graph, |_, node, operands| {
        let shape: Vec<_> = node.shape.iter().filter_map(Dim::fixed).collect();
        is_unpacked(node).then(|| unpacked(operands[0], node.dtype, &shape))
    })
}

/// The weights of this `dtype` and `shape` that [`Packing::apply`] has made `packed` of.
fn unpacked<'g>(packed: Value<'g>, dtype: DType, shape: &[usize]) -> Value<'g> {
    let graph = packed.graph;
    let sizes: Vec<_> = packed.shape().iter().filter_map(|size| size.fixed()).collect();
    match (packed.dtype(), shape) {
        (DType::U32, &[inner, columns]) => {
            out_of_strips(packed, &sizes, columns).bitcast(dtype).slice(1, ..inner).transpose(0, 1)
        }
        (DType::U8, &[columns, bytes]) => {
            let count = sizes[1];
            let block_bytes = bytes / count;
            // No other format has blocks of its size.
            let is_q8_0 = block_bytes == BlockFormat::Q8_0.bytes();
            let step = if is_q8_0 {
                Factors::Blocks(BlockFormat::Q8_0).packed_step()
            } else {
                block_bytes
            };
            let word_sizes = [sizes[0], count * step / WORD_BYTES, sizes[2] / step];
            let strips = packed.bitcast(DType::U32).reshape(word_sizes);
            let words = out_of_strips(strips, &word_sizes, columns);
            if is_q8_0 {
                encoded_q8_0(words.reshape([columns, count, step / WORD_BYTES])).reshape(shape)
            } else {
                words.bitcast(DType::U8)
            }
        }
        (_, &[inner, columns]) => {
            let dealt = out_of_strips(packed, &sizes, columns);
            let rounds = inner.div_ceil(PRODUCT_LANES);
            let lane = |number: usize| {
                let first = dealt_position(number, inner);
                let steps = (inner - number).div_ceil(PRODUCT_LANES);
                dealt.slice(1, first..first + steps).pad(1, 0, rounds - steps, 0).unsqueeze(2)
            };
            let rounds_of_lanes = graph.concat(&Vec::from_iter((0..PRODUCT_LANES).map(lane)), 2);
            rounds_of_lanes.reshape((columns, -1)).slice(1, ..inner).transpose(0, 1)
        }
        _ => out_of_strips(packed, &sizes, shape[0] / sizes[0]).reshape(shape),
    }
}

/// Undoes [`in_strips`]. The `strips` have these `sizes`.
fn out_of_strips<'g>(strips: Value<'g>, sizes: &[usize], columns: usize) -> Value<'g> {
    let axis = sizes.len() - 3;
    let padded = [&sizes[..axis], &[sizes[axis] * sizes[axis + 2], sizes[axis + 1]]].concat();
    strips.transpose(-1, -2).reshape(&padded[..]).slice(axis as isize, ..columns)
}
