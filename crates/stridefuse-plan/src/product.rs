//! How a matrix product runs: the driver's loops, and the small leaves that they call.
//!
//! A product multiplies a few *rows* of `x` by many *columns* of weights `w`, and keeps
//! [`PRODUCT_LANES`] sums for each result. There are two ways to lay those out in registers, and both
//! give the same bits.
//!
//! | [`Form`] | A register holds | For |
//! |---|---|---|
//! | `Dots` | The 8 sums of one result | Few rows, and weights that are contiguous along the inner axis |
//! | `Strips` | One sum each of neighbouring columns | All else. It walks the inner axis 8 times, in steps of 8 |
//!
//! Either leaves its sums in a work area, and another leaf joins them. Blocks of quantized weights go
//! in strips too, and have one sum for each result.

use crate::tuning::{self, Machine};
use stridefuse_ir::DType;
use stridefuse_ir::op::{BlockFormat, BlockLayout};
use stridefuse_lanes::order::PRODUCT_LANES;

/// The elements of `x` that share a scale, beside quantized weights.
pub const RUN: usize = 32;
/// The most bytes of sums in a [`Tile`].
pub const MOST_SUM_BYTES: usize = 32 * 64;

/// What is multiplied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Factors {
    /// Floats. `x` has the carrier of the weights' dtype.
    Floats,
    /// Words of four bytes. Those of either `x` or the weights are signed, and the others are not.
    #[expect(missing_docs, reason = "the variant explains its field")]
    Bytes { signed_weights: bool },
    /// Blocks, and beside them the signed bytes of `x` and the [`side_words`] of each of its runs.
    Blocks(BlockFormat),
}

/// The words beside each run of `x`: its scale, and what each group of weights adds for its codes.
pub const fn side_words(format: BlockFormat) -> usize {
    1 + RUN / group(format)
}

/// The weights that share a scale.
#[inline]
pub const fn group(format: BlockFormat) -> usize {
    BlockLayout::of(format).group()
}

/// The bits of a weight's code.
pub const fn code_bits(format: BlockFormat) -> u8 {
    BlockLayout::of(format).code_bits() as u8
}

/// The unsigned code that stands for 0, unless each group has a minimum of its own.
#[inline]
pub const fn zero_code(format: BlockFormat) -> Option<i32> {
    BlockLayout::of(format).zero_code()
}

/// The words that an unpacked group takes: its codes, its scale, and any minimum.
#[inline]
pub const fn unpacked_words(format: BlockFormat) -> usize {
    group(format) / 4 + 1 + zero_code(format).is_none() as usize
}

/// The fewest blocks that are whole words.
#[inline]
pub const fn blocks_in_words(format: BlockFormat) -> usize {
    if format.bytes().is_multiple_of(4) { 1 } else { 2 }
}

impl Factors {
    /// For a step along the inner axis, the elements of `x`, of the weights and of any side words.
    pub fn steps(self) -> [usize; 3] {
        match self {
            Self::Blocks(format) => {
                [format.elements(), format.bytes(), format.elements() / RUN * side_words(format)]
            }
            _ => [1, 1, 0],
        }
    }

    /// The accesses of a product's nest: the result, `x`, the weights, and any side words. A work area
    /// follows once the nest is scheduled.
    #[inline]
    pub fn accesses(self) -> usize {
        if matches!(self, Self::Blocks(_)) { 4 } else { 3 }
    }
}

/// See the module's table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// Along the inner axis.
    Dots,
    /// Along the columns.
    Strips,
}

/// The results whose sums are in registers together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    /// How they lie there.
    pub form: Form,
    /// Their rows.
    pub rows: usize,
    /// Their columns.
    pub columns: usize,
}

/// How the weights get to the leaf that multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Supply {
    /// It reads them where they lie.
    InPlace,
    /// One strip at a time is copied to the work area, with its columns side by side.
    Copied,
    /// The same, and then unpacked or converted once for all rows.
    Unpacked,
}

/// A scheduled product. The loops of its nest are the inner axis, the columns and the rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    /// What is multiplied.
    pub factors: Factors,
    /// The dtype of the weights in memory.
    pub weights: DType,
    /// What stays in registers.
    pub tile: Tile,
    /// How the weights get there.
    pub supply: Supply,
    /// The most steps of the inner axis that go in one call, for strips.
    pub chunk: usize,
    /// The tiles whose sums wait in the work area together: along the columns, and along the rows.
    pub waiting: [usize; 2],
    /// Whether the last of the blocks in a row has no other to make whole words with.
    pub has_odd_block: bool,
    /// Whether `x` is contiguous along the inner axis.
    pub has_dense_rows: bool,
    /// Whether the weights are [fetched from far](stridefuse_lanes::Prefetch::is_far).
    pub is_far: bool,
}

/// One of the leaves of a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the variants explain their fields")]
pub enum Stage {
    /// Adds products to the sums of a tile. Its accesses are the rows of `x`, the weights or each column
    /// of them, the two of the sums, and for strips one to fetch through.
    Multiply {
        factors: Factors,
        weights: DType,
        is_in_place: bool,
        has_dense_rows: bool,
        is_far: bool,
        tile: Tile,
    },
    /// The same for so many `blocks` in each step. The side words of each row follow.
    MultiplyBlocks {
        format: BlockFormat,
        blocks: usize,
        is_unpacked: bool,
        is_far: bool,
        tile: Tile,
    },
    /// From the words of so many `blocks`, in strips of `columns`, to those of each group.
    Unpack { format: BlockFormat, blocks: usize, columns: usize },
    /// From a float to its carrier.
    Convert(DType),
    /// From so many sums of each result to the result, which is the last access.
    Join { dtype: DType, form: Form, lanes: usize },
}

/// The sizes of the parts of a work area, each a whole number of cache lines.
#[derive(Clone, Copy)]
pub struct Work {
    /// The waiting sums.
    pub sums: usize,
    /// A copied chunk of a strip, or the ends of the rows and columns of dots.
    pub copied: usize,
    /// The same, unpacked.
    pub unpacked: usize,
}

impl Product {
    /// The product of this many inner steps, columns and rows in one tile of a sweep. `strides` are
    /// those of `x` along the inner axis, and of the weights along that and the columns.
    pub fn choose(
        factors: Factors,
        weights: DType,
        is_far: bool,
        [inner, columns, rows]: [usize; 3],
        strides: [i64; 3],
        machine: &Machine,
    ) -> Self {
        let size = weights.carrier().size().max(4);
        let is_few = rows <= tuning::FEW_PRODUCT_ROWS;
        let (form, supply) = match (factors, strides) {
            (Factors::Blocks(_), _) if rows <= tuning::FEW_BLOCK_ROWS => {
                (Form::Strips, Supply::Copied)
            }
            (Factors::Blocks(_), _) => (Form::Strips, Supply::Unpacked),
            (_, [1, 1, _]) if is_few || columns < PRODUCT_LANES => (Form::Dots, Supply::InPlace),
            (_, [_, _, 1]) if is_few => (Form::Strips, Supply::InPlace),
            _ if is_few || weights == weights.carrier() => (Form::Strips, Supply::Copied),
            _ => (Form::Strips, Supply::Unpacked),
        };
        let tile = machine.product_tile(factors, form, size, [columns, rows]);
        let has_odd_block = matches!(factors, Factors::Blocks(format) if !inner.is_multiple_of(blocks_in_words(format)));
        let has_dense_rows = strides[0] == factors.steps()[0] as i64;
        let mut product = Self {
            factors,
            weights,
            tile,
            supply,
            chunk: 1,
            waiting: [1, 1],
            has_odd_block,
            has_dense_rows,
            is_far,
        };
        (product.chunk, product.waiting) =
            machine.product_blocking(&product, [inner, columns, rows]);
        product
    }

    /// The dtype of the result and of the sums.
    #[inline]
    pub fn dtype(&self) -> DType {
        match self.factors {
            Factors::Floats => self.weights.carrier(),
            Factors::Bytes { .. } => DType::I32,
            Factors::Blocks(_) => DType::F32,
        }
    }

    /// The sums of one result.
    #[inline]
    pub fn lanes(&self) -> usize {
        let is_ordered = self.factors == Factors::Floats || self.tile.form == Form::Dots;
        if is_ordered { PRODUCT_LANES } else { 1 }
    }

    /// The bytes of all sums of one tile.
    #[inline]
    pub fn tile_bytes(&self) -> usize {
        self.tile.rows * self.tile.columns * self.lanes() * self.dtype().size()
    }

    /// For a strip, the bytes of so many inner `steps` once they are copied, and once they are unpacked.
    #[inline]
    pub fn strip_bytes(&self, steps: usize) -> [usize; 2] {
        let each = match self.factors {
            Factors::Blocks(format) => [
                (steps * format.bytes()).next_multiple_of(4),
                steps * format.elements() / group(format) * unpacked_words(format) * 4,
            ],
            _ => [steps * self.weights.size(), steps * self.dtype().size()],
        };
        each.map(|bytes| bytes * self.tile.columns)
    }

    /// What its work area holds, in this order.
    pub fn work(&self) -> Work {
        let [mut copied, unpacked] = self.strip_bytes(self.chunk);
        if self.tile.form == Form::Dots {
            let ends = self.tile.rows + self.tile.columns * self.waiting[0];
            copied = ends * PRODUCT_LANES * self.dtype().size();
        }
        let unpacked = if self.supply == Supply::Unpacked { unpacked } else { 0 };
        let sums = self.waiting[0] * self.waiting[1] * self.tile_bytes();
        let [sums, copied, unpacked] = [sums, copied, unpacked]
            .map(|bytes| bytes.next_multiple_of(tuning::LINE_BYTES as usize));
        Work { sums, copied, unpacked }
    }

    /// The size of its work area.
    pub fn work_bytes(&self) -> usize {
        let Work { sums, copied, unpacked } = self.work();
        sums + copied + unpacked
    }

    /// The leaf that multiplies. For blocks it takes whole words, or else the odd one.
    pub fn multiply(&self, is_odd: bool) -> Stage {
        let (Self { factors, tile, is_far, .. }, is_unpacked) =
            (*self, self.supply == Supply::Unpacked);
        match factors {
            Factors::Blocks(format) => {
                let blocks = if is_odd || is_unpacked { 1 } else { blocks_in_words(format) };
                Stage::MultiplyBlocks { format, blocks, is_unpacked, is_far, tile }
            }
            _ => {
                let weights = if is_unpacked { self.dtype() } else { self.weights };
                Stage::Multiply {
                    factors,
                    weights,
                    is_in_place: self.supply == Supply::InPlace,
                    has_dense_rows: self.has_dense_rows,
                    is_far,
                    tile,
                }
            }
        }
    }

    /// The leaf that unpacks, in the same way.
    pub fn unpack(&self, is_odd: bool) -> Stage {
        let Factors::Blocks(format) = self.factors else { return Stage::Convert(self.weights) };
        let blocks = if is_odd { 1 } else { blocks_in_words(format) };
        Stage::Unpack { format, blocks, columns: self.tile.columns }
    }

    /// The leaves that multiply, join, unpack and take an odd block, as far as it has them.
    pub fn stages(&self) -> [Option<Stage>; 4] {
        let is_unpacked = self.supply == Supply::Unpacked;
        [
            Some(self.multiply(false)),
            Some(Stage::Join { dtype: self.dtype(), form: self.tile.form, lanes: self.lanes() }),
            is_unpacked.then(|| self.unpack(false)),
            self.has_odd_block
                .then(|| if is_unpacked { self.unpack(true) } else { self.multiply(true) }),
        ]
    }
}

impl Stage {
    /// A name for listings.
    pub fn name(self) -> &'static str {
        match self {
            Self::Multiply { .. } | Self::MultiplyBlocks { .. } => "multiply",
            Self::Unpack { .. } => "unpack",
            Self::Convert(_) => "convert",
            Self::Join { .. } => "join",
        }
    }
}
