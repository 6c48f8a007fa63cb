//! How one product runs.

use super::blocks::{blocks_in_words, decoded_words, group};
use super::microkernel::{Microkernel, Multiply, MultiplyBlocks};
use super::{Factors, Operand};
use crate::tuning::LINE_BYTES;
use stridefuse_ir::DType;
use stridefuse_lanes::order::PRODUCT_LANES;

/// The most bytes of sums that a microkernel keeps in registers.
pub const MOST_SUM_BYTES: usize = 32 * 64;

/// Which way the vectors run. The [module above](super) compares the two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// Along the inner axis.
    Dots,
    /// Along the columns.
    Strips,
}

/// The results whose sums are in registers together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegisterTile {
    /// How they lie there.
    pub form: Form,
    /// Their rows, often called `mr`.
    pub rows: usize,
    /// Their columns, often called `nr`. So many columns of weights are a *strip*.
    pub columns: usize,
}

/// How the weights get to the microkernel that multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Packing {
    /// It reads them where they lie.
    InPlace,
    /// One K block of one strip at a time is packed into the work area, as `[k, column]`.
    Packed,
    /// The same, and then decoded once for all rows: narrow floats to `f32`, and blocks to whole bytes.
    Decoded,
}

/// How many register tiles have their sums in the work area together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Waiting {
    /// Along the columns.
    pub across: usize,
    /// Along the rows.
    pub down: usize,
}

/// The blocking and the microkernels of a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gemm {
    /// What is multiplied.
    pub factors: Factors,
    /// The dtype of the weights in memory.
    pub weights: DType,
    /// What stays in registers.
    pub tile: RegisterTile,
    /// How the weights get there.
    pub packing: Packing,
    /// For strips, the most steps of the inner axis that one call of a microkernel takes.
    pub k_block: usize,
    /// The tiles whose sums wait for the next K block, or to be joined.
    pub waiting: Waiting,
    /// Whether the last quantized block of a row has no other to make whole words with.
    pub has_odd_block: bool,
    /// Whether `x` is contiguous along the inner axis.
    pub has_dense_rows: bool,
    /// Whether the weights are [fetched from far](stridefuse_lanes::Prefetch::is_far).
    pub is_far: bool,
}

/// What a microkernel does for a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    /// Adds products to the sums of a register tile.
    Multiply,
    /// Adds up the sums of each result, and stores that.
    Join,
    /// See [`Packing::Decoded`].
    Decode,
    /// [`Self::Multiply`] for the [odd block](Gemm::has_odd_block).
    MultiplyOddBlock,
    /// [`Self::Decode`] for that.
    DecodeOddBlock,
}

impl Duty {
    /// In the order of their numbers.
    pub const ALL: [Self; 5] =
        [Self::Multiply, Self::Join, Self::Decode, Self::MultiplyOddBlock, Self::DecodeOddBlock];
}

/// The bytes in each part of the scratch that a product works in. They lie in this order, and each is
/// a whole number of cache lines.
#[derive(Clone, Copy)]
pub struct WorkArea {
    /// The waiting sums.
    pub sums: usize,
    /// A packed K block of a strip, or for dots the last few elements of each row and column.
    pub packed: usize,
    /// That K block once it is decoded.
    pub decoded: usize,
}

impl WorkArea {
    /// The size of the whole.
    pub fn bytes(&self) -> usize {
        self.sums + self.packed + self.decoded
    }
}

impl Gemm {
    /// The dtype of the result and of the sums.
    #[inline]
    pub fn dtype(&self) -> DType {
        match self.factors {
            Factors::Floats => self.weights.carrier(),
            Factors::Bytes { .. } => DType::I32,
            Factors::Blocks(_) => DType::F32,
        }
    }

    /// The dtype that `operand` has in memory.
    pub fn dtype_of(&self, operand: Operand) -> DType {
        match (operand, self.factors) {
            (Operand::Result, _) | (Operand::X, Factors::Floats) => self.dtype(),
            (Operand::X | Operand::Weights, Factors::Bytes { .. }) => DType::U32,
            (Operand::X, Factors::Blocks(_)) => DType::I8,
            (Operand::Weights, Factors::Floats) => self.weights,
            (Operand::Weights, Factors::Blocks(_)) => DType::U8,
            (Operand::Side, _) => DType::I32,
        }
    }

    /// The sums of one result. Integers have no order to keep, and blocks have their own.
    #[inline]
    pub fn lanes(&self) -> usize {
        let has_lanes = self.factors == Factors::Floats || self.tile.form == Form::Dots;
        if has_lanes { PRODUCT_LANES } else { 1 }
    }

    /// The bytes of all sums of one register tile.
    #[inline]
    pub fn tile_bytes(&self) -> usize {
        self.tile.rows * self.tile.columns * self.lanes() * self.dtype().size()
    }

    /// The bytes that `steps` of a strip take once they are packed.
    #[inline]
    pub fn packed_bytes(&self, steps: usize) -> usize {
        let column_bytes = match self.factors {
            Factors::Blocks(format) => (steps * format.bytes()).next_multiple_of(4),
            Factors::Floats | Factors::Bytes { .. } => steps * self.weights.size(),
        };
        column_bytes * self.tile.columns
    }

    /// The same once they are decoded.
    #[inline]
    pub fn decoded_bytes(&self, steps: usize) -> usize {
        let column_bytes = match self.factors {
            Factors::Blocks(format) => {
                steps * format.elements() / group(format) * decoded_words(format) * 4
            }
            Factors::Floats | Factors::Bytes { .. } => steps * self.dtype().size(),
        };
        column_bytes * self.tile.columns
    }

    /// Whichever of those two the microkernel that multiplies reads.
    #[inline]
    pub fn strip_bytes(&self, steps: usize) -> usize {
        match self.packing {
            Packing::Decoded => self.decoded_bytes(steps),
            Packing::InPlace | Packing::Packed => self.packed_bytes(steps),
        }
    }

    /// The scratch that it needs.
    pub fn work_area(&self) -> WorkArea {
        let sums = self.waiting.across * self.waiting.down * self.tile_bytes();
        let packed = match self.tile.form {
            Form::Strips => self.packed_bytes(self.k_block),
            Form::Dots => {
                let ends = self.tile.rows + self.tile.columns * self.waiting.across;
                ends * PRODUCT_LANES * self.dtype().size()
            }
        };
        let is_decoded = self.packing == Packing::Decoded;
        let decoded = if is_decoded { self.decoded_bytes(self.k_block) } else { 0 };
        let in_lines = |bytes: usize| bytes.next_multiple_of(LINE_BYTES as usize);
        WorkArea { sums: in_lines(sums), packed: in_lines(packed), decoded: in_lines(decoded) }
    }

    /// The microkernel that has this `duty`, if the product needs one.
    pub fn microkernel(&self, duty: Duty) -> Option<Microkernel> {
        let is_decoded = self.packing == Packing::Decoded;
        let is_needed = match duty {
            Duty::Multiply | Duty::Join => true,
            Duty::Decode => is_decoded,
            Duty::MultiplyOddBlock => self.has_odd_block && !is_decoded,
            Duty::DecodeOddBlock => self.has_odd_block && is_decoded,
        };
        is_needed.then(|| match (duty, self.factors) {
            (Duty::Join, _) => {
                Microkernel::Join { dtype: self.dtype(), form: self.tile.form, lanes: self.lanes() }
            }
            (Duty::Decode | Duty::DecodeOddBlock, Factors::Blocks(format)) => {
                let blocks = self.steps_at_once(duty);
                Microkernel::DecodeBlocks { format, blocks, columns: self.tile.columns }
            }
            (Duty::Decode | Duty::DecodeOddBlock, _) => Microkernel::DecodeFloats(self.weights),
            (_, Factors::Blocks(format)) => Microkernel::MultiplyBlocks(MultiplyBlocks {
                format,
                blocks: self.steps_at_once(duty),
                is_decoded,
                is_far: self.is_far,
                tile: self.tile,
            }),
            (_, factors) => Microkernel::Multiply(Multiply {
                factors,
                weights: if is_decoded { self.dtype() } else { self.weights },
                is_in_place: self.packing == Packing::InPlace,
                has_dense_rows: self.has_dense_rows,
                is_far: self.is_far,
                tile: self.tile,
            }),
        })
    }

    /// Every microkernel that it needs, in the order of their duties.
    pub fn microkernels(&self) -> impl Iterator<Item = Microkernel> {
        Duty::ALL.into_iter().filter_map(|duty| self.microkernel(duty))
    }

    /// The quantized blocks that one iteration of a microkernel takes. What reads packed blocks takes
    /// whole words.
    #[inline]
    pub(super) fn steps_at_once(&self, duty: Duty) -> usize {
        let reads_packed_blocks = match duty {
            Duty::Multiply => self.packing != Packing::Decoded,
            Duty::Decode => true,
            Duty::Join | Duty::MultiplyOddBlock | Duty::DecodeOddBlock => false,
        };
        match self.factors {
            Factors::Blocks(format) if reads_packed_blocks => blocks_in_words(format),
            _ => 1,
        }
    }
}
