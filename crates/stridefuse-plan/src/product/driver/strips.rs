//! Products whose vectors run along the columns.
//!
//! ```text
//! for each strip of columns (or several, if the weights are read in place)
//!     for each block of rows whose sums fit the work area
//!         for each K block                     the two together are a panel of the weights
//!             pack the panel
//!             for each register tile of those rows
//!                 multiply
//!                 after the last K block, join the sums into the result
//! ```
//!
//! The sums of a register tile lie in the work area as `[lane, row, column]`.

use super::packing::{Panel, block_runs};
use super::{Address, Area, Call, Executor, Job, Matrix, Pointer, pass_sums};
use crate::product::{Argument, Duty, Factors, Packing};

/// Register tiles, one below the other. The same calls serve each in turn.
#[derive(Clone, Copy)]
struct Tiles {
    first_row: usize,
    count: usize,
    /// The sums of the first.
    sums: Address,
    /// The bytes from there to the sums of the next.
    sums_apart: isize,
}

/// Up to two calls multiply a panel, and one joins.
type Calls<E> = [Option<<E as Executor>::Call>; 3];
const JOIN: usize = 2;

impl Job {
    pub(super) fn strips(&self, executor: &mut impl Executor) {
        let gemm = &self.gemm;
        // With one K block no sums have to wait, so all tiles use the same room for them.
        let sums_wait = self.shape.inner > gemm.k_block;
        let row_block =
            if sums_wait { gemm.waiting.down * gemm.tile.rows } else { self.shape.rows };
        let sums_apart = if sums_wait { gemm.waiting.across * gemm.tile_bytes() } else { 0 };

        let mut first_column = 0;
        while first_column < self.shape.columns {
            let columns_left = self.shape.columns - first_column;
            let whole_strips = (columns_left / gemm.tile.columns).min(gemm.waiting.across);
            // A strip that lacks columns is always packed, with zeros in their place.
            let is_in_place = gemm.packing == Packing::InPlace && whole_strips > 0;
            let strips = if is_in_place { whole_strips } else { 1 };
            let columns = columns_left.min(strips * gemm.tile.columns);

            for first_row in (0..self.shape.rows).step_by(row_block) {
                let rows = row_block.min(self.shape.rows - first_row);
                let full_tiles = Tiles {
                    first_row,
                    count: rows / gemm.tile.rows,
                    sums: Area::Sums.at(0),
                    sums_apart: sums_apart as isize,
                };
                // A tile that lacks rows needs calls of its own.
                let last_tile = Tiles {
                    first_row: first_row + full_tiles.count * gemm.tile.rows,
                    count: usize::from(!rows.is_multiple_of(gemm.tile.rows)),
                    sums: Area::Sums.at(full_tiles.count * sums_apart),
                    ..full_tiles
                };
                for first_step in (0..self.shape.inner).step_by(gemm.k_block) {
                    let steps = gemm.k_block.min(self.shape.inner - first_step);
                    let panel = Panel { first_column, columns, first_step, steps, is_in_place };
                    let weights = self.prepare(executor, panel);
                    for tiles in [full_tiles, last_tile] {
                        if tiles.count > 0 {
                            self.apply_panel(executor, panel, weights, tiles);
                        }
                    }
                }
            }
            first_column += columns;
        }
    }

    /// Adds the products of `panel`, which is ready in `weights`, to the sums of `tiles`.
    fn apply_panel<E: Executor>(
        &self,
        executor: &mut E,
        panel: Panel,
        weights: Matrix,
        tiles: Tiles,
    ) {
        let mut calls: Calls<E> = [None, None, None];
        match self.gemm.factors {
            Factors::Blocks(_) => {
                self.multiply_blocks(executor, &mut calls, panel, weights.start, tiles)
            }
            _ => self.multiply(executor, &mut calls, panel, weights, tiles),
        }
        if panel.first_step + panel.steps == self.shape.inner {
            self.join_strips(executor, &mut calls[JOIN], panel, tiles);
        }
        executor.run_in_turn(&mut calls, tiles.count);
    }

    /// Lane `l` of the sums takes the steps `l`, `l + 8` and so on. The microkernel's loops are those
    /// steps, the strips, and the lanes.
    ///
    /// Of 19 steps, lanes 0 to 2 take three and lanes 3 to 7 take two, so that is two calls.
    fn multiply<E: Executor>(
        &self,
        executor: &E,
        calls: &mut Calls<E>,
        panel: Panel,
        weights: Matrix,
        tiles: Tiles,
    ) {
        let gemm = &self.gemm;
        let lanes = gemm.lanes();
        let round = lanes as isize;
        let strips = panel.columns.div_ceil(gemm.tile.columns);
        let lane_bytes = (gemm.tile_bytes() / lanes) as isize;
        let strip_stride = weights.strides.columns * gemm.tile.columns as isize;
        let weight_strides = [round * weights.strides.inner, strip_stride, weights.strides.inner];

        let longer_lanes = panel.steps % lanes;
        for (some_lanes, call) in [0..longer_lanes, longer_lanes..lanes].into_iter().zip(calls) {
            let first_lane = some_lanes.start;
            let steps = panel.steps / lanes + usize::from(first_lane < longer_lanes);
            if some_lanes.is_empty() || steps == 0 {
                continue;
            }
            let call =
                call.insert(executor.call(Duty::Multiply, [steps, strips, some_lanes.len()]));
            for number in 0..gemm.tile.rows {
                let row = self.row_in_tile(tiles.first_row, number);
                let start = self.x().at(panel.first_step + first_lane, 0, row);
                let x = Pointer::new(start, [round * self.x.inner, 0, self.x.inner]);
                call.pass(Argument::XRow(number), x.advancing(self.tile_apart(self.x.rows)));
            }
            let lane_weights = |lane: usize| Pointer::new(weights.at(lane, 0, 0), weight_strides);
            call.pass(Argument::Weights(0), lane_weights(first_lane));

            let sums = tiles.sums.plus(first_lane as isize * lane_bytes);
            let sums = Pointer::new(sums, [0, gemm.tile_bytes() as isize, lane_bytes]);
            pass_sums(call, sums.advancing(tiles.sums_apart), panel.first_step == 0);

            let prefetch = if panel.is_in_place {
                lane_weights(first_lane + 1)
            } else {
                let next = self.next_strip(panel, tiles.first_row);
                let bytes_per_lane = next.bytes_per_step * steps as isize;
                let start = next.start.plus(bytes_per_lane * first_lane as isize);
                Pointer::new(start, [next.bytes_per_step, 0, bytes_per_lane])
                    .advancing(next.bytes_per_step * panel.steps as isize)
            };
            call.pass(Argument::Prefetch, prefetch);
        }
    }

    /// The same for quantized weights, which are at `words`. A step is one block, each result has one sum,
    /// and the microkernel has one loop.
    fn multiply_blocks<E: Executor>(
        &self,
        executor: &E,
        calls: &mut Calls<E>,
        panel: Panel,
        words: Address,
        tiles: Tiles,
    ) {
        let gemm = &self.gemm;
        let runs = block_runs(gemm, panel.steps, Duty::Multiply, Duty::MultiplyOddBlock);
        for (run, call) in runs.zip(calls) {
            let call = call.insert(executor.call(run.duty, [run.iterations, 1, 1]));
            let first_step = panel.first_step + run.first_block;
            let row_of = |matrix: Matrix, row: usize| {
                let stride = run.blocks_at_once as isize * matrix.strides.inner;
                Pointer::new(matrix.at(first_step, 0, row), [stride, 0, 0])
                    .advancing(self.tile_apart(matrix.strides.rows))
            };
            for number in 0..gemm.tile.rows {
                let row = self.row_in_tile(tiles.first_row, number);
                call.pass(Argument::XRow(number), row_of(self.x(), row));
                call.pass(Argument::SideRow(number), row_of(self.side(), row));
            }
            let start = words.plus(gemm.strip_bytes(run.first_block) as isize);
            let stride = gemm.strip_bytes(run.blocks_at_once) as isize;
            call.pass(Argument::Weights(0), Pointer::new(start, [stride, 0, 0]));

            let sums = Pointer::new(tiles.sums, [0; 3]).advancing(tiles.sums_apart);
            pass_sums(call, sums, first_step == 0);

            let next = self.next_strip(panel, tiles.first_row);
            let bytes_per_tile = next.bytes_per_step * panel.steps as isize;
            let fetched_by_packing =
                if gemm.packing == Packing::Decoded { 0 } else { bytes_per_tile / 2 };
            let start = next.start.plus(fetched_by_packing);
            let prefetch = Pointer::new(start, [next.bytes_per_step, 0, 0]);
            call.pass(Argument::Prefetch, prefetch.advancing(bytes_per_tile));
        }
    }

    /// The microkernel's loops are the columns of a strip, the rows of a tile, and the strips.
    fn join_strips<E: Executor>(
        &self,
        executor: &E,
        call: &mut Option<E::Call>,
        panel: Panel,
        tiles: Tiles,
    ) {
        let gemm = &self.gemm;
        let columns = panel.columns.min(gemm.tile.columns);
        let rows = gemm.tile.rows.min(self.shape.rows - tiles.first_row);
        let strips = panel.columns.div_ceil(gemm.tile.columns);
        let call = call.insert(executor.call(Duty::Join, [columns, rows, strips]));

        let element_bytes = self.result.columns;
        let strip_bytes = gemm.tile.columns as isize * element_bytes;
        let lane_bytes = gemm.tile_bytes() / gemm.lanes();
        for lane in 0..gemm.lanes() {
            let start = tiles.sums.plus((lane * lane_bytes) as isize);
            let sums =
                Pointer::new(start, [element_bytes, strip_bytes, gemm.tile_bytes() as isize]);
            call.pass(Argument::Source(lane), sums.advancing(tiles.sums_apart));
        }
        let start = self.result().at(0, panel.first_column, tiles.first_row);
        let results = Pointer::new(start, [element_bytes, self.result.rows, strip_bytes]);
        call.pass(Argument::Target, results.advancing(self.tile_apart(self.result.rows)));
    }

    /// The bytes from one register tile to the one below, in a matrix with this `row_stride`.
    #[inline]
    fn tile_apart(&self, row_stride: isize) -> isize {
        row_stride.wrapping_mul(self.gemm.tile.rows as isize)
    }
}
