//! Products whose vectors run along the columns.
//!
//! ```text
//! for each block of columns                    the sums of one such pair of blocks fit the work area
//!     for each block of rows
//!         for each K block
//!             gather a band if the rows of x are windows, or deal them if they are long
//!             for each few strips of columns   a *panel* is one K block of those
//!                 pack the panel
//!                 for each few register tiles of the rows
//!                     multiply
//! ```
//!
//! A *K block* is a range of steps of the inner axis, and a *strip* is the columns of one register tile. A *slot* holds
//! the sums of a tile between two calls, as [`chains`](crate::product::chains) shows.
//!
//! The last call of a tile stores its rows, or takes them through the [epilogue](crate::product::Epilogue).
//!
//! Most panels have one strip. Weights that are read in place are not packed, and one panel has all strips of the block.

use super::packing::Panel;
use super::{Address, Area, Argument, Call, Duty, Executor, Job, Matrix, Pointer};
use crate::product::chains::in_ranges;
use crate::product::{Factors, Gather, Packing, Strides, Usage};
use std::ops::Range;
use stridefuse_lanes::order::PRODUCT_LANES;

/// A part of the product whose sums are in the work area together.
struct Block {
    columns: Range<usize>,
    rows: Range<usize>,
    steps: Range<usize>,
}

/// A panel of the weights that is ready to be multiplied, and the rows that it is for.
#[derive(Clone, Copy)]
pub(super) struct Operands {
    pub panel: Panel,
    /// What [`Job::prepare`] gave.
    pub weights: Matrix,
    /// Its row numbers are those of the whole job, even if only a few rows have been dealt.
    pub x: Matrix,
}

/// Register tiles, one below the other: `calls` groups of `per_call` each.
#[derive(Clone, Copy)]
pub(super) struct Tiles {
    pub first_row: usize,
    pub per_call: usize,
    pub calls: usize,
    /// Slot 0 of the first. The next tile's follows, and a strip has those of `waiting.down` tiles.
    pub sums: Address,
    /// The bytes from the sums of one group to those of the next.
    pub sums_apart: isize,
}

impl Job {
    pub(super) fn strips(&self, executor: &mut impl Executor) {
        let gemm = &self.gemm;
        let block_columns = if self.sums_wait() {
            gemm.waiting.across * gemm.tile.columns
        } else {
            self.shape.columns
        };
        for columns in in_ranges(0..self.shape.columns, block_columns) {
            for rows in in_ranges(0..self.shape.rows, gemm.row_block) {
                for steps in in_ranges(0..self.shape.inner, gemm.k_block) {
                    self.multiply_block(
                        executor,
                        &Block { columns: columns.clone(), rows: rows.clone(), steps },
                    );
                }
            }
        }
    }

    /// Whether each tile of a block needs slots of its own. If not, each group of tiles is finished before the
    /// next starts, and all use the same slots. A call on weights in place takes several strips, so it does.
    #[inline]
    fn sums_wait(&self) -> bool {
        self.gemm.has_several_k_blocks || self.gemm.packing == Packing::InPlace
    }

    /// Whether the last K block has a step for each of the 8 interleaved sums of a result, which are its *lanes*.
    pub(in crate::product) fn ends_with_every_lane(&self) -> bool {
        (self.shape.inner - 1) % self.gemm.k_block + 1 >= PRODUCT_LANES
    }

    fn multiply_block(&self, executor: &mut impl Executor, block: &Block) {
        let gemm = &self.gemm;
        let x = self.rows_of_x(executor, block);
        let mut first_column = block.columns.start;
        while first_column < block.columns.end {
            let strips_before = (first_column - block.columns.start) / gemm.tile.columns;
            // In place, a last strip that lacks columns overlaps the one before it, and gives the same results again.
            if gemm.packing == Packing::InPlace && block.columns.end >= gemm.tile.columns {
                first_column = first_column.min(block.columns.end - gemm.tile.columns);
            }
            let columns_left = block.columns.end - first_column;
            let whole_strips = columns_left / gemm.tile.columns;
            // Any other strip that lacks columns is packed, with zeros in their place.
            let is_in_place = gemm.packing == Packing::InPlace && whole_strips > 0;
            let strips = whole_strips.clamp(1, gemm.strips_per_panel);
            let panel = Panel {
                first_column,
                columns: columns_left.min(strips * gemm.tile.columns),
                first_step: block.steps.start,
                steps: block.steps.len(),
                is_in_place,
            };
            let operands = Operands { panel, weights: self.prepare(executor, panel), x };
            for tiles in self.groups_of_tiles(&block.rows, strips_before) {
                match gemm.product.factors {
                    Factors::Blocks(_) => self.multiply_blocks(executor, &operands, tiles),
                    Factors::Floats | Factors::Pairs | Factors::Bytes { .. } => {
                        self.multiply_chains(executor, &operands, tiles)
                    }
                }
            }
            first_column += panel.columns;
        }
    }

    /// Copies the block's rows to the work area if they need that, and says where they are.
    fn rows_of_x(&self, executor: &mut impl Executor, block: &Block) -> Matrix {
        if self.gemm.band.is_some() {
            executor.gather(Gather { rows: block.rows.clone(), steps: block.steps.clone() });
            return Matrix { start: Area::Gathered.at(0), strides: Strides::default() };
        }
        if !self.gemm.deals_rows {
            return self.x();
        }
        let element_bytes = self.gemm.dtype().size() as isize;
        let row_bytes = self.gemm.dealt_pitch() as isize * element_bytes;
        let strides = Strides { inner: element_bytes, columns: 0, rows: row_bytes };
        let before =
            block.steps.start as isize * strides.inner + block.rows.start as isize * strides.rows;
        let copy = Matrix { start: Area::Gathered.at(0).plus(-before), strides };
        for row in block.rows.clone() {
            let start_in = |matrix: Matrix| matrix.at(block.steps.start, 0, row);
            self.deal_row(executor, start_in(self.x()), start_in(copy), block.steps.len());
        }
        copy
    }

    /// With tiles of 6 rows and 4 tiles for a call, 63 `rows` are two groups of 4 tiles, one of 2, and a tile
    /// that lacks 3 rows.
    fn groups_of_tiles(
        &self,
        rows: &Range<usize>,
        strips_before: usize,
    ) -> impl Iterator<Item = Tiles> + use<> {
        let gemm = &self.gemm;
        let whole_tiles = rows.len() / gemm.tile.rows;
        let in_whole_groups = whole_tiles / gemm.tiles_per_call * gemm.tiles_per_call;
        let tile_bytes = if self.sums_wait() { gemm.tile_bytes() } else { 0 };
        let group = |tiles_before: usize, per_call: usize, calls: usize| Tiles {
            first_row: rows.start + tiles_before * gemm.tile.rows,
            per_call,
            calls,
            sums: Area::Sums.at((strips_before * gemm.waiting.down + tiles_before) * tile_bytes),
            sums_apart: (per_call * tile_bytes) as isize,
        };
        let groups = [
            group(0, gemm.tiles_per_call, whole_tiles / gemm.tiles_per_call),
            group(in_whole_groups, whole_tiles - in_whole_groups, 1),
            group(whole_tiles, usize::from(!rows.len().is_multiple_of(gemm.tile.rows)), 1),
        ];
        groups.into_iter().filter(|tiles| tiles.per_call > 0 && tiles.calls > 0)
    }

    /// Makes `call` the one that copies slot 0 of `tiles` to the result or through the epilogue, for a panel of one strip. Its loops are the
    /// columns, the rows of a tile, and the tiles.
    pub(super) fn copy_to_result(&self, call: &mut impl Call, panel: Panel, tiles: Tiles) {
        let gemm = &self.gemm;
        let rows = gemm.tile.rows.min(self.shape.rows - tiles.first_row);
        call.begin(Duty::Join, [panel.columns, rows, tiles.per_call]);
        // That is the stride from one column to the next.
        let element_bytes = self.result.columns;
        let strip_bytes = gemm.tile.columns as isize * element_bytes;
        let sums =
            Pointer::new(tiles.sums, [element_bytes, strip_bytes, gemm.tile_bytes() as isize]);
        let sums = sums.advancing(tiles.sums_apart);
        let in_matrix = |matrix: Matrix| {
            let start = matrix.at(0, panel.first_column, tiles.first_row);
            let tile_apart = self.tile_apart(matrix.strides.rows);
            Pointer::new(start, [matrix.strides.columns, matrix.strides.rows, tile_apart])
                .advancing(tile_apart * tiles.per_call as isize)
        };
        let Some(epilogue) = &gemm.epilogue else {
            call.pass(Argument::Source, sums);
            call.pass(Argument::Target, in_matrix(self.result()));
            return;
        };
        for (number, operand) in epilogue.operands() {
            let pointer = if operand.usage == Usage::Sums {
                sums
            } else {
                in_matrix(self.epilogue_operand(number))
            };
            call.pass(Argument::Epilogue { operand: number, row: 0 }, pointer);
        }
    }
}
