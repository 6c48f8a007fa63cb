//! Chooses the form, the register tile and the blocking of a product. None changes a bit of the result.

use super::blocks::blocks_in_words;
use super::gemm::Waiting;
use super::{Factors, Form, Gemm, Operand, Packing, PerAxis, RegisterTile, Shape};
use stridefuse_ir::DType;
use stridefuse_lanes::order::PRODUCT_LANES;
use stridefuse_lanes::{Machine, SHORTEST_STRIP};

/// Up to this many rows, packing the weights would take longer than multiplying them.
pub const FEW_ROWS: usize = 12;
/// Up to this many, blocks are decoded in the registers that multiply them.
const FEW_ROWS_FOR_BLOCKS: usize = 4;
/// A product with fewer columns than this, and more rows, is transposed.
pub const FEW_COLUMNS: usize = 16;
/// A product of bytes with a shorter inner axis is a sum of elements.
pub const SHORTEST_BYTE_PRODUCT: usize = 32;
/// The most rows in a register tile of strips.
const MOST_STRIP_ROWS: usize = 6;
/// The most rows, and the most columns, in a register tile of dots.
const MOST_DOTS_EACH_WAY: usize = 4;
/// Weights that are read in place come from this many of their rows at a time for each sum.
const STREAMS: usize = 8;

/// A product within one tile of a sweep, as its nest has it. Strides are in elements.
pub struct Problem {
    pub factors: Factors,
    pub weights: DType,
    pub shape: Shape,
    pub x_strides: PerAxis<i64>,
    pub weight_strides: PerAxis<i64>,
    /// The size of all the weights, unless they are computed tile by tile.
    pub stored_weight_bytes: Option<i64>,
}

impl Problem {
    pub fn choose(&self, machine: &Machine) -> Gemm {
        let is_contiguous_along_k = self.x_strides.inner == 1 && self.weight_strides.inner == 1;
        let has_few_rows = self.shape.rows <= FEW_ROWS;
        let takes_dots = !matches!(self.factors, Factors::Blocks(_))
            && is_contiguous_along_k
            && (has_few_rows || self.shape.columns < PRODUCT_LANES);
        let has_odd_block = match self.factors {
            Factors::Blocks(format) => !self.shape.inner.is_multiple_of(blocks_in_words(format)),
            Factors::Floats | Factors::Bytes { .. } => false,
        };
        // Main memory counts from far below the size of L3, since a model has many matrices, and reads
        // each once in a call.
        let is_far = self.stored_weight_bytes.is_some_and(|bytes| bytes > machine.l2_bytes as i64);
        let mut gemm = Gemm {
            factors: self.factors,
            weights: self.weights,
            tile: if takes_dots {
                self.tile_of_dots(machine)
            } else {
                self.tile_of_strips(machine)
            },
            packing: if takes_dots { Packing::InPlace } else { self.packing_of_strips() },
            k_block: 1,
            waiting: Waiting { across: 1, down: 1 },
            has_odd_block,
            has_dense_rows: self.x_strides.inner == self.factors.run(Operand::X) as i64,
            is_far,
        };
        match (gemm.tile.form, gemm.packing) {
            (Form::Dots, _) => block_dots(&mut gemm, self.shape, machine),
            (Form::Strips, Packing::InPlace) => block_in_place(&mut gemm, self.shape, machine),
            (Form::Strips, _) => block_packed(&mut gemm, self.shape, machine),
        }
        gemm
    }

    fn packing_of_strips(&self) -> Packing {
        let has_few_rows = self.shape.rows <= FEW_ROWS;
        match self.factors {
            Factors::Blocks(_) if self.shape.rows <= FEW_ROWS_FOR_BLOCKS => Packing::Packed,
            Factors::Blocks(_) => Packing::Decoded,
            _ if has_few_rows && self.weight_strides.columns == 1 => Packing::InPlace,
            _ if has_few_rows || self.weights == self.weights.carrier() => Packing::Packed,
            _ => Packing::Decoded,
        }
    }

    fn sum_bytes(&self) -> usize {
        self.weights.carrier().size().max(4)
    }

    /// Three quarters of the registers hold sums, and the rest what they are made of. Blocks need an
    /// integer beside each sum.
    fn registers_for_sums(&self, machine: &Machine) -> usize {
        let is_blocks = matches!(self.factors, Factors::Blocks(_));
        machine.registers * 3 / if is_blocks { 8 } else { 4 }
    }

    fn tile_of_dots(&self, machine: &Machine) -> RegisterTile {
        let used_vector_bytes = machine.vector_bytes.min(4 * PRODUCT_LANES);
        let registers_per_result = PRODUCT_LANES * self.sum_bytes() / used_vector_bytes;
        let results = self.registers_for_sums(machine) / registers_per_result;
        let rows = even_share(self.shape.rows, (results / 3).clamp(1, MOST_DOTS_EACH_WAY));
        let columns =
            (results / rows).min(MOST_DOTS_EACH_WAY).min(self.shape.columns.next_power_of_two());
        RegisterTile { form: Form::Dots, rows, columns }
    }

    /// With 32 registers of 16 lanes, many rows get 6 rows by 64 columns, and 8 rows get 4 by 64 twice.
    fn tile_of_strips(&self, machine: &Machine) -> RegisterTile {
        let lanes = machine.vector_bytes / self.sum_bytes();
        let vectors = match (self.factors, self.shape.rows) {
            // A strip, its packed copy and the next one have to fit L1, so 16 columns are the most.
            (Factors::Blocks(_), 1) => (16 / lanes).min(2),
            (Factors::Blocks(_), ..=FEW_ROWS_FOR_BLOCKS) => 1,
            (Factors::Blocks(_), _) => machine.registers / 16,
            (_, 1 | 2) => machine.registers / 4,
            _ => machine.registers / 8,
        };
        let columns =
            (vectors * lanes).min(self.shape.columns.next_power_of_two()).max(SHORTEST_STRIP);
        let registers_per_row = columns * self.sum_bytes() / machine.vector_bytes.min(4 * columns);
        let most_rows =
            (self.registers_for_sums(machine) / registers_per_row).clamp(1, MOST_STRIP_ROWS);
        let has_few_rows = self.shape.rows <= FEW_ROWS;
        let rows = if has_few_rows { even_share(self.shape.rows, most_rows) } else { most_rows };
        RegisterTile { form: Form::Strips, rows, columns }
    }
}

/// The size of the fewest equal shares of `total` that have `most` at most: 8 by at most 6 is 4.
fn even_share(total: usize, most: usize) -> usize {
    total.div_ceil(total.div_ceil(most))
}

/// How many items of `item_bytes` fit in `room`, or else 1.
fn fitting(room: usize, item_bytes: usize) -> usize {
    (room / item_bytes.max(1)).max(1)
}

/// Takes as many columns at a time as later rows still find in L2.
fn block_dots(gemm: &mut Gemm, shape: Shape, machine: &Machine) {
    let column_bytes = shape.inner.saturating_mul(gemm.weights.size());
    let by_weights = fitting(machine.l2_bytes / 4, gemm.tile.columns.saturating_mul(column_bytes));
    let by_sums = fitting(machine.l1_bytes / 4, gemm.tile_bytes());
    gemm.waiting.across = by_weights.min(by_sums).min(shape.columns.div_ceil(gemm.tile.columns));
}

/// Takes a short K block of many strips, so that the weights come in long runs of memory.
fn block_in_place(gemm: &mut Gemm, shape: Shape, machine: &Machine) {
    let strips = shape.columns.div_ceil(gemm.tile.columns);
    let down = shape.rows.div_ceil(gemm.tile.rows);
    let is_one_tile = strips == 1 && down == 1;
    gemm.k_block = if is_one_tile { 4 * STREAMS } else { STREAMS } * PRODUCT_LANES;
    let across = fitting(2 * machine.l1_bytes, gemm.tile_bytes() * down).min(strips);
    gemm.waiting = Waiting { across, down };
}

/// Takes one strip at a time, and all of its inner axis if that fits.
fn block_packed(gemm: &mut Gemm, shape: Shape, machine: &Machine) {
    let row_tiles = shape.rows.div_ceil(gemm.tile.rows);
    // A strip that many rows pass over may stream from L2.
    let room = if row_tiles == 1 { machine.l1_bytes / 2 } else { machine.l2_bytes };
    // A K block is whole pairs of quantized blocks, or whole rounds of the sums.
    let unit = if matches!(gemm.factors, Factors::Blocks(_)) { 2 } else { PRODUCT_LANES };
    let unit_bytes = gemm.strip_bytes(unit);
    let units = shape.inner.div_ceil(unit);
    if units <= fitting(room, unit_bytes) {
        gemm.k_block = units * unit;
        return;
    }
    // The waiting sums take their share of L2.
    let room = if row_tiles == 1 { room } else { room / 2 };
    gemm.k_block = even_share(units, fitting(room, unit_bytes)) * unit;
    gemm.waiting.down = even_share(row_tiles, fitting(machine.l2_bytes, gemm.tile_bytes()));
}
