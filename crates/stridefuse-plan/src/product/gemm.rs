//! How one product runs.

use super::blocks::{blocks_in_words, decoded_words, group, is_decoded_ahead};
use super::microkernel::{Finish, Microkernel, Multiply, MultiplyBlocks, Outlet, XSteps};
use super::{Band, Epilogue, FEW_ROWS, Factors, MOST_ARGUMENTS, Operand, Order, Product, Shape};
use crate::tuning::LINE_BYTES;
use stridefuse_ir::DType;
use stridefuse_lanes::order::PRODUCT_LANES;

/// The most bytes of sums that a microkernel keeps in registers.
pub const MOST_SUM_BYTES: usize = 32 * 64;

/// The weights, what is prefetched, the sums, and four that are added. Windows add one, and have their places.
const ARGUMENTS_BESIDE_ROWS: usize = 7;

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
    /// They have been [packed ahead](Product::packed_strip).
    Ahead,
    /// One K block of one strip at a time is packed into the work area, as `[k, column]`. In the order of
    /// lanes, `k` is [dealt](super::dealt_position).
    Packed,
    /// The same, and then decoded once for all rows: narrow floats to `f32`, and blocks to whole bytes. Blocks may
    /// have been packed ahead.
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
    pub product: Product,
    /// The dtype of the weights in memory.
    pub weights: DType,
    /// What stays in registers.
    pub tile: RegisterTile,
    /// Whether the code of the microkernel has the whole inner axis, so that no sums wait.
    pub is_unrolled: bool,
    /// How the weights get there.
    pub packing: Packing,
    /// For strips, the most steps of the inner axis whose weights are packed at a time.
    pub k_block: usize,
    /// Whether the inner axis is longer than that.
    pub has_several_k_blocks: bool,
    /// The most steps in a chain of one lane.
    pub longest_chain: usize,
    /// The tiles whose sums are in the work area together.
    pub waiting: Waiting,
    /// The register tiles, one below the other, that one call of a microkernel takes.
    pub tiles_per_call: usize,
    /// The most strips, side by side, that such a call takes.
    pub strips_per_panel: usize,
    /// The most rows that pass over a strip of weights before the next strip comes.
    pub row_block: usize,
    /// Whether the last quantized block of a row has no other to make whole words with.
    pub has_odd_block: bool,
    /// Whether `x` is contiguous along the inner axis.
    pub has_dense_rows: bool,
    /// Whether the driver [deals](super::dealt_position) each K block of `x` into the work area. It does where the rows are
    /// too long for a pass to have done that.
    pub deals_rows: bool,
    /// How the pixels of [windows](super::Windows) lie in the work area.
    pub band: Option<Band>,
    /// Whether the weights are [fetched from far](stridefuse_lanes::Prefetch::is_far).
    pub is_far: bool,
    /// Whether [pairs](Factors::Pairs) are taken apart for two FMAs, in place of the CPU's dot.
    pub parts_pairs: bool,
    /// What becomes of the sums, if they do not go to the result.
    pub epilogue: Option<Epilogue>,
    /// The padding in the last packed strip, which the epilogue leaves out.
    pub unused_columns: usize,
}

/// What a microkernel does for a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    /// Adds products to the sums of a register tile.
    Multiply,
    /// The same, and then adds the sums that wait in one slot.
    MultiplyAndAddOne,
    /// The same for two slots.
    MultiplyAndAddTwo,
    /// The same for all that still wait, and stores the rows of the result.
    MultiplyAndFinish,
    /// The same, but the sums go through the [`Epilogue`].
    MultiplyAndApply,
    /// Takes sums from the work area to the result, or through the epilogue. For dots it adds up the lanes of each.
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
    pub const ALL: [Self; 9] = [
        Self::Multiply,
        Self::MultiplyAndAddOne,
        Self::MultiplyAndAddTwo,
        Self::MultiplyAndFinish,
        Self::MultiplyAndApply,
        Self::Join,
        Self::Decode,
        Self::MultiplyOddBlock,
        Self::DecodeOddBlock,
    ];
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
    /// A K block of some rows of `x`, as a [band](Gemm::band) or once they have been [dealt](Gemm::deals_rows).
    pub gathered: usize,
    /// The places of that block's steps in the band, and then those of its rows.
    pub places: usize,
}

impl WorkArea {
    /// The size of the whole.
    pub fn bytes(&self) -> usize {
        self.sums + self.packed + self.decoded + self.gathered + self.places
    }
}

impl Gemm {
    /// The dtype of the result and of the sums.
    #[inline]
    pub fn dtype(&self) -> DType {
        match self.product.factors {
            Factors::Floats => self.weights.carrier(),
            Factors::Bytes { .. } => DType::I32,
            Factors::Pairs | Factors::Blocks(_) => DType::F32,
        }
    }

    /// The dtype that `operand` has in memory.
    pub fn dtype_of(&self, operand: Operand) -> DType {
        match (operand, self.product.factors) {
            (Operand::Result, _) | (Operand::X, Factors::Floats) => self.dtype(),
            (Operand::X | Operand::Weights, Factors::Pairs | Factors::Bytes { .. }) => DType::U32,
            (Operand::X, Factors::Blocks(_)) => DType::I8,
            (Operand::Weights, Factors::Floats) => self.weights,
            (Operand::Weights, Factors::Blocks(_)) => DType::U8,
            (Operand::Side, Factors::Blocks(_)) => DType::I32,
            (Operand::Side, _) => DType::U8,
        }
    }

    /// The size of a job whose nest has so many `iterations`.
    #[inline]
    pub fn shape_of(&self, iterations: Shape) -> Shape {
        let columns = iterations.columns * self.product.columns_at_once();
        Shape { columns: columns.saturating_sub(self.unused_columns), ..iterations }
    }

    /// The bytes of the sums that one register tile has in registers.
    #[inline]
    pub fn tile_bytes(&self) -> usize {
        let lanes = if self.tile.form == Form::Dots { PRODUCT_LANES } else { 1 };
        self.tile.rows * self.tile.columns * lanes * self.dtype().size()
    }

    /// The bytes of one slot of every waiting tile.
    #[inline]
    pub(super) fn slot_bytes(&self) -> usize {
        self.waiting.across * self.waiting.down * self.tile_bytes()
    }

    /// The elements from one dealt row to the next. An odd number of cache lines spreads the rows over L1.
    #[inline]
    pub(super) fn dealt_pitch(&self) -> usize {
        let line = LINE_BYTES as usize / self.dtype().size();
        (self.k_block.div_ceil(line) | 1) * line
    }

    /// The bytes that `steps` of a strip take once they are packed.
    #[inline]
    pub fn packed_bytes(&self, steps: usize) -> usize {
        let column_bytes = match self.product.factors {
            Factors::Blocks(format) => (steps * format.bytes()).next_multiple_of(4),
            Factors::Floats | Factors::Pairs | Factors::Bytes { .. } => steps * self.weights.size(),
        };
        column_bytes * self.tile.columns
    }

    /// The same once they are decoded.
    #[inline]
    pub fn decoded_bytes(&self, steps: usize) -> usize {
        let column_bytes = match self.product.factors {
            Factors::Blocks(format) => {
                steps * format.elements() / group(format) * decoded_words(format) * 4
            }
            Factors::Floats | Factors::Pairs | Factors::Bytes { .. } => steps * self.dtype().size(),
        };
        column_bytes * self.tile.columns
    }

    /// Whether the microkernel that multiplies finds the weights decoded.
    #[inline]
    fn reads_decoded(&self) -> bool {
        match (self.packing, self.product.factors) {
            (Packing::Ahead, Factors::Blocks(format)) => is_decoded_ahead(format),
            (packing, _) => packing == Packing::Decoded,
        }
    }

    /// Whichever of those two the microkernel that multiplies reads.
    #[inline]
    pub fn strip_bytes(&self, steps: usize) -> usize {
        if self.reads_decoded() { self.decoded_bytes(steps) } else { self.packed_bytes(steps) }
    }

    /// The scratch that it needs.
    pub fn work_area(&self) -> WorkArea {
        let slots = if self.tile.form == Form::Strips { self.slots() } else { 1 };
        let sums = slots * self.slot_bytes();
        let packed = match self.tile.form {
            Form::Strips if self.product.packed_strip.is_some() => 0,
            Form::Strips if self.packing == Packing::InPlace => self.packed_bytes(self.k_block),
            Form::Strips => self.packed_bytes(self.k_block) * self.strips_per_panel,
            Form::Dots => {
                let ends = self.tile.rows + self.tile.columns * self.waiting.across;
                ends * PRODUCT_LANES * self.dtype().size()
            }
        };
        let is_decoded = self.packing == Packing::Decoded;
        let decoded =
            if is_decoded { self.decoded_bytes(self.k_block) * self.strips_per_panel } else { 0 };
        let gathered = match self.band.zip(self.product.windows) {
            Some((band, windows)) => band.elements(&windows),
            None if self.deals_rows => self.row_block * self.dealt_pitch(),
            None => 0,
        };
        let places = if self.band.is_some() { self.k_block + self.row_block } else { 0 };
        let in_lines = |bytes: usize| bytes.next_multiple_of(LINE_BYTES as usize);
        WorkArea {
            sums: in_lines(sums),
            packed: in_lines(packed),
            decoded: in_lines(decoded),
            gathered: in_lines(gathered * self.dtype().size()),
            places: in_lines(places * size_of::<usize>()),
        }
    }

    /// The microkernel that has this `duty`, if the product needs one.
    pub fn microkernel(&self, duty: Duty) -> Option<Microkernel> {
        let is_decoded = self.packing == Packing::Decoded;
        let has_chains =
            self.tile.form == Form::Strips && !matches!(self.product.factors, Factors::Blocks(_));
        let has_lanes = self.product.order == Order::Lanes;
        let is_needed = match duty {
            Duty::Multiply | Duty::MultiplyAndAddOne | Duty::MultiplyAndAddTwo
                if self.is_unrolled =>
            {
                false
            }
            Duty::Multiply => !has_chains || has_lanes,
            Duty::MultiplyAndAddOne => has_chains,
            Duty::MultiplyAndFinish if self.epilogue.is_some() => {
                self.microkernel(Duty::Join).is_some()
            }
            Duty::MultiplyAndFinish => has_chains,
            Duty::MultiplyAndAddTwo => has_chains && has_lanes,
            Duty::MultiplyAndApply => self.epilogue.is_some(),
            Duty::Join => !has_chains || self.packing != Packing::Ahead || self.unused_columns > 0,
            Duty::Decode => is_decoded,
            Duty::MultiplyOddBlock => self.has_odd_block && !self.reads_decoded(),
            Duty::DecodeOddBlock => self.has_odd_block && is_decoded,
        };
        is_needed.then(|| match (duty, self.product.factors) {
            (Duty::Join, _) => match self.epilogue {
                Some(epilogue) => Microkernel::Epilogue(epilogue),
                None => Microkernel::Join { dtype: self.dtype(), form: self.tile.form },
            },
            (Duty::Decode | Duty::DecodeOddBlock, Factors::Blocks(format)) => {
                let blocks = self.steps_at_once(duty);
                Microkernel::DecodeBlocks { format, blocks, columns: self.tile.columns }
            }
            (Duty::Decode | Duty::DecodeOddBlock, _) => Microkernel::DecodeFloats(self.weights),
            (_, Factors::Blocks(format)) => Microkernel::MultiplyBlocks(MultiplyBlocks {
                format,
                blocks: self.steps_at_once(duty),
                is_decoded: self.reads_decoded(),
                is_far: self.is_far,
                tile: self.tile,
                fetched_bytes: self.fetched_bytes(self.steps_at_once(duty)),
            }),
            _ => Microkernel::Multiply(self.multiply(duty)),
        })
    }

    /// How much of the weights to come a register tile prefetches as so many `steps` of a strip go by, if
    /// that is more than a cache line. The tiles that pass over a strip share the work.
    fn fetched_bytes(&self, steps: usize) -> Option<usize> {
        let stored_bytes = match self.packing {
            Packing::Ahead => self.strip_bytes(steps),
            _ => self.packed_bytes(steps),
        };
        let sharers = match self.packing {
            // Packing fetches the other half.
            Packing::Packed => 2,
            // Rounded down to a power of two, so that few numbers of rows need code of their own.
            _ => 1 << self.row_block.div_ceil(self.tile.rows).max(1).ilog2(),
        };
        Some(stored_bytes / sharers).filter(|&bytes| bytes > LINE_BYTES as usize)
    }

    fn multiply(&self, duty: Duty) -> Multiply {
        let x_stride = match self.tile.form {
            Form::Dots => PRODUCT_LANES,
            Form::Strips if self.product.is_x_dealt || self.deals_rows => 1,
            Form::Strips => self.product.order.stride(),
        };
        let added_at_the_end =
            if self.is_unrolled { 0 } else { self.product.order.added_at_the_end() };
        let finish = match (duty, self.epilogue) {
            (Duty::MultiplyAndAddOne, _) => Finish { added: 1, outlet: Outlet::Slot },
            (Duty::MultiplyAndAddTwo, _) => Finish { added: 2, outlet: Outlet::Slot },
            (Duty::MultiplyAndFinish, _) => {
                Finish { added: added_at_the_end, outlet: Outlet::Rows }
            }
            (Duty::MultiplyAndApply, Some(epilogue)) => {
                Finish { added: added_at_the_end, outlet: Outlet::Epilogue(epilogue) }
            }
            _ => Finish { added: 0, outlet: Outlet::Slot },
        };
        Multiply {
            factors: self.product.factors,
            parts_pairs: self.parts_pairs,
            weights: if self.packing == Packing::Decoded { self.dtype() } else { self.weights },
            is_in_place: self.packing == Packing::InPlace,
            x_steps: match (self.band, self.has_dense_rows) {
                (Some(_), _) => XSteps::Listed,
                (None, true) => XSteps::Fixed(x_stride),
                (None, false) => XSteps::Strided,
            },
            unrolled_steps: self.is_unrolled.then_some(self.k_block),
            is_far: self.is_far && !self.is_unrolled,
            fetched_bytes: self
                .fetched_bytes(1)
                .filter(|_| self.packing == Packing::Ahead && !self.is_unrolled),
            tile: self.tile,
            finish,
        }
    }

    /// Whether it can take this `epilogue`, and gains from that.
    pub(crate) fn suits(&self, epilogue: &Epilogue, rows: usize) -> bool {
        let has_chains =
            self.tile.form == Form::Strips && !matches!(self.product.factors, Factors::Blocks(_));
        let others = self.tile.rows + ARGUMENTS_BESIDE_ROWS;
        has_chains
            && rows > FEW_ROWS
            && others + epilogue.arguments(self.tile.rows) <= MOST_ARGUMENTS
    }

    /// For pairs, the same product with microkernels that are also right for tiny factors. They take the same arguments.
    pub fn for_tiny_factors(&self) -> Option<Self> {
        (self.product.factors == Factors::Pairs).then_some(Self { parts_pairs: true, ..*self })
    }

    /// Every microkernel that it needs, in the order of their duties, and then those [for tiny factors](Self::for_tiny_factors).
    pub fn microkernels(&self) -> impl Iterator<Item = Microkernel> {
        let variants = [*self].into_iter().chain(self.for_tiny_factors());
        variants
            .flat_map(|gemm| Duty::ALL.into_iter().filter_map(move |duty| gemm.microkernel(duty)))
    }

    /// The quantized blocks that one iteration of a microkernel takes. What reads packed blocks takes
    /// whole words.
    #[inline]
    pub(super) fn steps_at_once(&self, duty: Duty) -> usize {
        let reads_packed_blocks = match duty {
            Duty::Multiply => !self.reads_decoded(),
            Duty::Decode => true,
            _ => false,
        };
        match self.product.factors {
            Factors::Blocks(format) if reads_packed_blocks => blocks_in_words(format),
            _ => 1,
        }
    }
}
