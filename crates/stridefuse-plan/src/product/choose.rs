//! Chooses the form, the register tile and the blocking of a product. None changes a bit of the result.

use super::blocks::{blocks_in_words, is_decoded_ahead};
use super::gemm::Waiting;
use super::{
    Band, Factors, Form, Gemm, Operand, Order, Orientation, Packing, PerAxis, Product,
    RegisterTile, Shape, Windows,
};
use stridefuse_ir::DType;
use stridefuse_lanes::order::{CONVOLUTION_RUN, PRODUCT_BLOCK, PRODUCT_LANES};
use stridefuse_lanes::{Machine, SHORTEST_STRIP};

/// Up to this many rows, packing the weights would take longer than multiplying them.
pub const FEW_ROWS: usize = 12;
/// A product with fewer columns than this, and more rows, is transposed.
pub const FEW_COLUMNS: usize = 16;
/// From this many columns, widening a 16-bit `x` costs less than transposing the result.
pub const COLUMNS_FOR_WIDENING: usize = 32;
/// A product of bytes with a shorter inner axis is a sum of elements.
pub const SHORTEST_BYTE_PRODUCT: usize = 32;
/// With a longer inner axis, chains are as fast as unrolled code.
const LONGEST_UNROLLED: usize = 128;
/// Shorter rows of `x` stay in L1 from one lane to the next.
const SHORTEST_DEALT_ROW: usize = 384;
/// With fewer columns, the pass that deals `x` costs more than it gains.
const FEWEST_COLUMNS_FOR_DEALING: usize = 256;
/// Fewer rows stay in L1 too.
const FEWEST_ROWS_FOR_DEALING: usize = 32;
/// The most rows in a register tile of strips. Each takes a general register.
const MOST_STRIP_ROWS: usize = 8;
/// The same beside quantized blocks, where each takes two. Up to this many rows, blocks are decoded in the
/// registers that multiply them.
const MOST_ROWS_FOR_BLOCKS: usize = 6;
/// Up to so many rows, the register tile is fitted to them. More share one piece of code.
const MOST_FITTED_ROWS: usize = 64;
/// The same for the columns.
const MOST_FITTED_COLUMNS: usize = 512;
/// The most register tiles that one call takes. If that is all of them, the weights pass through the caches once.
const MOST_TILES_PER_CALL: usize = 48;
/// The most rows in a block that has a band. Each block packs the weights again, and copies the rim of its band again.
const BAND_ROWS: usize = 384;
/// The most rows, and the most columns, in a register tile of dots.
const MOST_DOTS_EACH_WAY: usize = 4;
/// Weights that are read in place come from this many of their rows at a time for each sum.
const STREAMS: usize = 8;

/// A product within one tile of a sweep, as its nest has it. Strides are in elements.
pub struct Problem {
    pub product: Product,
    pub weights: DType,
    pub shape: Shape,
    pub x_strides: PerAxis<i64>,
    pub weight_strides: PerAxis<i64>,
    /// The size of all the weights, unless they are computed tile by tile.
    pub stored_weight_bytes: Option<i64>,
}

/// The registers of results in a tile whose inner axis is [unrolled](Gemm::is_unrolled) and has this length. Each takes
/// four sums at a time. With long lanes it pays to have twice as many, whose waiting sums go to the stack.
fn unrolled_results(machine: &Machine, inner: usize) -> usize {
    const SHORTEST_SPILLED: usize = 48;
    let in_registers = machine.registers * 3 / 4 / 4;
    if inner >= SHORTEST_SPILLED { 2 * in_registers } else { in_registers }
}

/// Whether a product of floats in the order of lanes is so short that it is unrolled. Its chains would spend more
/// time on storing their sums than on adding to them.
pub fn is_worth_unrolling(machine: &Machine, sum_bytes: usize, inner: usize) -> bool {
    let fits = SHORTEST_STRIP * sum_bytes <= unrolled_results(machine, 0) * machine.vector_bytes;
    fits && inner <= LONGEST_UNROLLED
}

/// The columns in a strip of floats or bytes whose sums have so many bytes, if there are so many `columns` in all.
///
/// It takes the width that leaves the least of the last strip unused, as far as that makes up for the further
/// loads of a narrow tile. With AVX-512, 96 columns of f32 go in strips of 48, and 1,000 in strips of 64. A strip that
/// has all columns may be wider, as 80 are.
pub fn strip_columns(
    machine: &Machine,
    sum_bytes: usize,
    columns: usize,
    unrolled_steps: Option<usize>,
) -> usize {
    let lanes = machine.vector_bytes / sum_bytes;
    if let Some(steps) = unrolled_steps {
        let results = unrolled_results(machine, steps);
        let cost = |width: &usize| {
            let vectors = width / lanes;
            let rows = results / vectors;
            let loads_for_100_products = 100 * (rows + vectors) / (rows * vectors);
            let counted_columns =
                if columns > MOST_FITTED_COLUMNS { 1 } else { columns.next_multiple_of(*width) };
            counted_columns * loads_for_100_products
        };
        let widths = (1..=results).map(|vectors| vectors * lanes);
        let widths = widths.filter(|width| width.is_multiple_of(SHORTEST_STRIP));
        return widths.rev().min_by_key(cost).unwrap_or(SHORTEST_STRIP);
    }
    let most_vectors = machine.registers / 8;
    if columns > MOST_FITTED_COLUMNS {
        return most_vectors * lanes;
    }
    let cost = |width: &usize| {
        let percent = match width / lanes {
            1 => 160,
            2 => 110,
            3 => 102,
            4 => 100,
            _ => 105,
        };
        columns.next_multiple_of(*width) * percent
    };
    let for_all = Some(columns.div_ceil(lanes)).filter(|&vectors| vectors < 2 * most_vectors);
    let widths = (1..=most_vectors).chain(for_all).map(|vectors| vectors * lanes);
    // A strip that is not a power of two must be whole registers on any back end that runs it.
    let widths = widths.filter(|width| width.is_multiple_of(SHORTEST_STRIP));
    widths.min_by_key(cost).unwrap_or(SHORTEST_STRIP)
}

/// The columns in a strip of quantized blocks that many rows pass over.
pub fn strip_columns_of_blocks(machine: &Machine) -> usize {
    (machine.registers / 16 * machine.vector_bytes / 4).max(SHORTEST_STRIP)
}

/// Whether a pass that [deals](super::dealt_position) the rows of `x` pays. Without it, each lane reads every
/// cache line of a row.
pub fn wants_x_dealt(shape: Shape) -> bool {
    shape.inner >= SHORTEST_DEALT_ROW
        && shape.columns >= FEWEST_COLUMNS_FOR_DEALING
        && shape.rows >= FEWEST_ROWS_FOR_DEALING
}

/// Whether weights that a call computes, such as the keys of attention, are packed as they are computed. Many tiles of rows
/// would each pack them again.
pub fn is_worth_packing_whole(shape: Shape) -> bool {
    const FEWEST_ROWS: usize = 384;
    const MOST_ELEMENTS: usize = 1 << 19;
    let elements = shape.inner.saturating_mul(shape.columns);
    shape.rows >= FEWEST_ROWS && shape.columns >= FEW_COLUMNS && elements <= MOST_ELEMENTS
}

/// Whether two bfloat16 operands had better be made [pairs](Factors::Pairs). That takes a pass over each, and halves
/// the chains.
pub fn is_worth_pairing(machine: &Machine, shape: Shape) -> bool {
    const SHORTEST_INNER: usize = 64;
    const SHORTEST_SIDE: usize = 16;
    machine.abilities.bf16_dots
        && (SHORTEST_INNER..=PRODUCT_BLOCK).contains(&shape.inner)
        && shape.rows.min(shape.columns) >= SHORTEST_SIDE
}

impl Problem {
    pub fn choose(&self, machine: &Machine) -> Gemm {
        let factors = self.product.factors;
        let has_odd_block = match factors {
            Factors::Blocks(format) => !self.shape.inner.is_multiple_of(blocks_in_words(format)),
            Factors::Floats | Factors::Pairs | Factors::Bytes { .. } => false,
        };
        // Main memory counts from far below the size of L3, since a model has many matrices, and reads
        // each once in a call.
        let is_far = self.stored_weight_bytes.is_some_and(|bytes| bytes > machine.l2_bytes as i64);
        let takes_dots = self.takes_dots();
        let mut gemm = Gemm {
            product: self.product,
            weights: self.weights,
            tile: if takes_dots {
                self.tile_of_dots(machine)
            } else {
                self.tile_of_strips(machine)
            },
            is_unrolled: !takes_dots && self.is_unrolled(machine),
            packing: if takes_dots { Packing::InPlace } else { self.packing_of_strips() },
            k_block: self.shape.inner,
            has_several_k_blocks: false,
            longest_chain: usize::MAX,
            waiting: Waiting { across: 1, down: 1 },
            tiles_per_call: 1,
            strips_per_panel: 1,
            row_block: self.shape.rows,
            has_odd_block,
            has_dense_rows: self.x_strides.inner == factors.run(Operand::X) as i64,
            deals_rows: false,
            band: None,
            is_far,
            parts_pairs: false,
            epilogue: None,
            unused_columns: 0,
        };
        if let Some(windows) = &self.product.windows {
            block_windows(&mut gemm, windows, self.shape, machine);
            return gemm;
        }
        match (gemm.tile.form, gemm.packing, factors) {
            (Form::Dots, ..) => block_dots(&mut gemm, self.shape, machine),
            _ if gemm.is_unrolled => block_unrolled(&mut gemm, self.shape, machine),
            (Form::Strips, Packing::InPlace, _) => block_in_place(&mut gemm, self.shape, machine),
            (Form::Strips, _, Factors::Blocks(_)) => {
                block_quantized(&mut gemm, self.shape, machine)
            }
            (Form::Strips, ..) => block_packed(&mut gemm, self.shape, machine),
        }
        gemm
    }

    fn takes_dots(&self) -> bool {
        let Product { factors, order, packed_strip, is_x_dealt, windows } = self.product;
        let has_their_order = match factors {
            Factors::Floats => order == Order::Lanes,
            Factors::Bytes { .. } => true,
            Factors::Pairs | Factors::Blocks(_) => false,
        };
        let has_plain_matrices = packed_strip.is_none() && !is_x_dealt && windows.is_none();
        let is_contiguous_along_k = self.x_strides.inner == 1 && self.weight_strides.inner == 1;
        let is_thin = self.shape.rows <= FEW_ROWS || self.shape.columns < PRODUCT_LANES;
        has_their_order && has_plain_matrices && is_contiguous_along_k && is_thin
    }

    fn is_unrolled(&self, machine: &Machine) -> bool {
        let Product { factors, order, packed_strip, is_x_dealt, .. } = self.product;
        let has_plain_rows = self.x_strides.inner == 1 && !is_x_dealt;
        let is_packed = self.shape.rows > FEW_ROWS || packed_strip.is_some();
        factors == Factors::Floats
            && order == Order::Lanes
            && has_plain_rows
            && is_packed
            && is_worth_unrolling(machine, self.sum_bytes(), self.shape.inner)
    }

    fn packing_of_strips(&self) -> Packing {
        let has_few_rows = self.shape.rows <= FEW_ROWS;
        let is_ahead = self.product.packed_strip.is_some();
        // Weights in place take many register tiles in a call, and windows one.
        let can_stay = self.weight_strides.columns == 1 && self.product.windows.is_none();
        match self.product.factors {
            Factors::Blocks(format) if is_ahead && is_decoded_ahead(format) => Packing::Ahead,
            Factors::Blocks(_) if self.shape.rows > MOST_ROWS_FOR_BLOCKS => Packing::Decoded,
            _ if is_ahead => Packing::Ahead,
            Factors::Blocks(_) => Packing::Packed,
            _ if has_few_rows && can_stay => Packing::InPlace,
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
        let is_blocks = matches!(self.product.factors, Factors::Blocks(_));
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
        let is_blocks = matches!(self.product.factors, Factors::Blocks(_));
        let columns = self.product.packed_strip.unwrap_or_else(|| self.columns_of_strips(machine));
        let registers_per_row = (columns * self.sum_bytes()).div_ceil(machine.vector_bytes);
        let registers = match self.is_unrolled(machine) {
            true => unrolled_results(machine, self.shape.inner),
            false => self.registers_for_sums(machine),
        };
        let most_rows = (registers / registers_per_row)
            .clamp(1, if is_blocks { MOST_ROWS_FOR_BLOCKS } else { MOST_STRIP_ROWS });
        // A tile costs its rows, and a quarter of a row for its weights.
        let cost = |rows: &usize| self.shape.rows.div_ceil(*rows) * (4 * rows + 1);
        let rows = match self.shape.rows {
            ..=FEW_ROWS => even_share(self.shape.rows, most_rows),
            ..=MOST_FITTED_ROWS if !is_blocks => {
                ((2 * most_rows).div_ceil(3)..=most_rows).min_by_key(cost).unwrap_or(most_rows)
            }
            _ => most_rows,
        };
        RegisterTile { form: Form::Strips, rows, columns }
    }

    fn columns_of_strips(&self, machine: &Machine) -> usize {
        let lanes = machine.vector_bytes / self.sum_bytes();
        let vectors = match (self.product.factors, self.shape.rows) {
            // A strip, its packed copy and the next one have to fit L1, so 16 columns are the most.
            (Factors::Blocks(_), 1) => (16 / lanes).min(2),
            (Factors::Blocks(_), ..=MOST_ROWS_FOR_BLOCKS) => 1,
            (Factors::Blocks(_), _) => strip_columns_of_blocks(machine) / lanes,
            (_, 1 | 2) => machine.registers / 4,
            (_, ..=FEW_ROWS) => machine.registers / 8,
            _ => {
                return strip_columns(
                    machine,
                    self.sum_bytes(),
                    self.shape.columns,
                    self.is_unrolled(machine).then_some(self.shape.inner),
                );
            }
        };
        (vectors * lanes).min(self.shape.columns.next_power_of_two()).max(SHORTEST_STRIP)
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

/// The size of the fewest equal shares of `total` that are whole `unit`s, and about `wanted` at most.
fn in_whole_units(total: usize, wanted: usize, unit: usize) -> usize {
    even_share(total.div_ceil(unit), fitting(wanted, unit)) * unit
}

/// Sets the K block to about `wanted` steps. It is whole lanes or whole runs, and the last block has a step for
/// each lane.
fn set_k_block(gemm: &mut Gemm, inner: usize, wanted: usize) {
    let has_lanes = gemm.product.order == Order::Lanes;
    let unit = if has_lanes { PRODUCT_LANES } else { CONVOLUTION_RUN };
    let mut k_block = in_whole_units(inner, wanted, unit);
    while has_lanes && k_block < inner && (1..PRODUCT_LANES).contains(&(inner % k_block)) {
        k_block += PRODUCT_LANES;
    }
    gemm.k_block = k_block.min(inner);
    gemm.has_several_k_blocks = k_block < inner;
}

/// Takes a short K block of many strips, so that the weights come in long runs of memory.
fn block_in_place(gemm: &mut Gemm, shape: Shape, machine: &Machine) {
    let strips = shape.columns.div_ceil(gemm.tile.columns);
    let down = shape.rows.div_ceil(gemm.tile.rows);
    let streams = match (down, strips) {
        (1, 1) => 4 * STREAMS,
        (1, _) => STREAMS,
        _ => 2 * STREAMS,
    };
    set_k_block(gemm, shape.inner, streams * PRODUCT_LANES);
    // One row only reads a few long runs, which the CPU's own prefetcher follows best.
    let reads_long_runs = shape.rows == 1 && strips > 1;
    gemm.is_far &= !reads_long_runs;
    let room = if reads_long_runs { machine.l2_bytes / 2 } else { 2 * machine.l1_bytes };
    let across = fitting(room, PRODUCT_LANES * gemm.tile_bytes() * down).min(strips);
    gemm.waiting = Waiting { across, down };
    gemm.tiles_per_call = down;
    gemm.strips_per_panel = across;
}

/// Takes as many strips at a time as stay in L1, so that the rows of the result are written in long runs.
fn block_unrolled(gemm: &mut Gemm, shape: Shape, machine: &Machine) {
    /// So many register tiles pay for a call.
    const TILES_IN_A_CALL: usize = 32;
    let strips = shape.columns.div_ceil(gemm.tile.columns);
    let strip_bytes = shape.inner * gemm.tile.columns * gemm.dtype().size();
    gemm.strips_per_panel = even_share(strips, fitting(machine.l1_bytes * 3 / 4, strip_bytes));
    let row_tiles = shape.rows.div_ceil(gemm.tile.rows);
    gemm.tiles_per_call = even_share(row_tiles, TILES_IN_A_CALL.div_ceil(gemm.strips_per_panel));
    gemm.waiting.down = gemm.tiles_per_call;
}

/// Takes one strip at a time, and all of its inner axis if that fits.
fn block_quantized(gemm: &mut Gemm, shape: Shape, machine: &Machine) {
    /// A K block is whole pairs of blocks.
    const UNIT: usize = 2;
    let row_tiles = shape.rows.div_ceil(gemm.tile.rows);
    // A strip that many rows pass over may stream from L2.
    let room = if row_tiles == 1 { machine.l1_bytes / 2 } else { machine.l2_bytes };
    let unit_bytes = gemm.strip_bytes(UNIT);
    let units = shape.inner.div_ceil(UNIT);
    if units <= fitting(room, unit_bytes) || gemm.packing == Packing::Ahead {
        gemm.tiles_per_call = even_share(row_tiles, MOST_TILES_PER_CALL);
        gemm.waiting.down = gemm.tiles_per_call;
        return;
    }
    // The waiting sums take their share of L2.
    let room = if row_tiles == 1 { room } else { room / 2 };
    gemm.k_block = even_share(units, fitting(room, unit_bytes)) * UNIT;
    gemm.has_several_k_blocks = true;
    gemm.waiting.down = even_share(row_tiles, fitting(machine.l2_bytes, gemm.tile_bytes()));
    gemm.row_block = gemm.waiting.down * gemm.tile.rows;
}

/// The weights of a chain stay in L1, and a panel in L2.
fn block_packed(gemm: &mut Gemm, shape: Shape, machine: &Machine) {
    let row_tiles = shape.rows.div_ceil(gemm.tile.rows);
    let step_bytes = gemm.tile.columns * gemm.dtype().size();
    let is_ahead = gemm.packing == Packing::Ahead;
    let lane_steps = shape.inner.div_ceil(PRODUCT_LANES);
    gemm.longest_chain = even_share(lane_steps, fitting(machine.l1_bytes * 3 / 2, step_bytes));

    let mut block_tiles = row_tiles;
    if row_tiles == 1 && !is_ahead {
        set_k_block(gemm, shape.inner, fitting(machine.l1_bytes / 2, step_bytes));
    } else if shape.inner * step_bytes > 2 * machine.l2_bytes && !is_ahead {
        let has_plain_rows = gemm.has_dense_rows && !gemm.product.is_x_dealt;
        gemm.deals_rows = gemm.product.order == Order::Lanes
            && has_plain_rows
            && shape.columns > gemm.tile.columns;
        // Without that, each lane reads every cache line of the rows, which must then stay in L2 too.
        let room = machine.l2_bytes / if has_plain_rows && !gemm.deals_rows { 4 } else { 2 };
        set_k_block(gemm, shape.inner, fitting(room, step_bytes));
        let tile_bytes = gemm.slots() * gemm.tile_bytes();
        block_tiles = even_share(row_tiles, fitting(2 * machine.l2_bytes, tile_bytes));
    }
    gemm.row_block = block_tiles * gemm.tile.rows;

    gemm.tiles_per_call = even_share(block_tiles, MOST_TILES_PER_CALL);
    make_room_for_sums(gemm, shape, machine);
}

/// A band stays in L2 for all strips. Each row has a place of its own in it, so a call takes one register tile.
fn block_windows(gemm: &mut Gemm, windows: &Windows, shape: Shape, machine: &Machine) {
    set_k_block(gemm, shape.inner, CONVOLUTION_RUN);
    let unit = windows.rows_of_a_slab().unwrap_or(1).next_multiple_of(gemm.tile.rows);
    let all_rows = shape.rows.next_multiple_of(gemm.tile.rows);
    gemm.row_block = in_whole_units(shape.rows, BAND_ROWS, unit).min(all_rows);
    gemm.band = Some(match windows.orientation {
        Orientation::WindowsAsRows => Band::smallest(windows, gemm.row_block, gemm.k_block),
        Orientation::WindowsAsSteps => Band::smallest(windows, gemm.k_block, gemm.row_block),
    });
    make_room_for_sums(gemm, shape, machine);
}

/// With several K blocks, the sums of a whole block of rows and columns wait in L2.
fn make_room_for_sums(gemm: &mut Gemm, shape: Shape, machine: &Machine) {
    let block_tiles = gemm.row_block / gemm.tile.rows;
    gemm.waiting.down = if gemm.has_several_k_blocks { block_tiles } else { gemm.tiles_per_call };
    if gemm.has_several_k_blocks {
        let strips = shape.columns.div_ceil(gemm.tile.columns);
        let strip_bytes = gemm.slots() * gemm.slot_bytes();
        // Each block of columns deals the rows again.
        let room = if gemm.deals_rows { machine.l3_bytes / 8 } else { machine.l2_bytes };
        gemm.waiting.across = even_share(strips, fitting(room, strip_bytes));
    }
}
