//! Products whose vectors run along the inner axis.
//!
//! The columns are read as a few long *streams*. Of 100 columns, a register tile of four takes 0, 25, 50
//! and 75, and the next tile 1, 26, 51 and 76. Each stream then runs on through memory, and is easy to
//! prefetch.
//!
//! A *round* is 8 steps of the inner axis, one for each sum of a result. The sums lie in the work area as
//! `[tile, row, stream, lane]`.

use super::{Address, Area, Call, Executor, Job, Pointer, pass_sums};
use crate::product::{Argument, Duty};
use stridefuse_lanes::order::PRODUCT_LANES;

const ROUND: isize = PRODUCT_LANES as isize;

/// Register tiles that have the same rows, and neighbouring columns in each stream.
#[derive(Clone, Copy)]
struct Tiles {
    first_row: usize,
    /// How far into each stream the first one is.
    first: usize,
    count: usize,
}

impl Job {
    pub(super) fn dots(&self, executor: &mut impl Executor) {
        let at_once = self.gemm.waiting.across;
        for first in (0..self.stream_length()).step_by(at_once) {
            let count = at_once.min(self.stream_length() - first);
            for first_row in (0..self.shape.rows).step_by(self.gemm.tile.rows) {
                let tiles = Tiles { first_row, first, count };
                if self.shape.inner >= PRODUCT_LANES {
                    self.whole_rounds(executor, tiles);
                }
                if !self.shape.inner.is_multiple_of(PRODUCT_LANES) {
                    self.last_round(executor, tiles);
                }
                self.join_dots(executor, tiles);
            }
        }
    }

    /// The columns in each stream.
    #[inline]
    fn stream_length(&self) -> usize {
        self.shape.columns.div_ceil(self.gemm.tile.columns)
    }

    /// The column that the first of the `tiles` has in a stream. The last streams overlap, if the columns
    /// do not divide evenly.
    #[inline]
    fn first_column(&self, tiles: Tiles, stream: usize) -> usize {
        let length = self.stream_length();
        (stream * length).min(self.shape.columns - length) + tiles.first
    }

    #[inline]
    fn sums_of_each_tile(&self) -> Pointer {
        Pointer::new(Area::Sums.at(0), [0, self.gemm.tile_bytes() as isize, 0])
    }

    /// The microkernel's loops are the rounds and the tiles.
    fn whole_rounds(&self, executor: &mut impl Executor, tiles: Tiles) {
        let rounds = self.shape.inner / PRODUCT_LANES;
        let mut call = executor.blank();
        call.begin(Duty::Multiply, [rounds, tiles.count, 1]);
        for number in 0..self.gemm.tile.rows {
            let start = self.x().at(0, 0, self.row_in_tile(tiles.first_row, number));
            call.pass(Argument::XRow(number), Pointer::new(start, [ROUND * self.x.inner, 0, 0]));
        }
        for stream in 0..self.gemm.tile.columns {
            let start = self.weights().at(0, self.first_column(tiles, stream), 0);
            let strides = [ROUND * self.weights.inner, self.weights.columns, 0];
            call.pass(Argument::Weights(stream), Pointer::new(start, strides));
        }
        pass_sums(&mut call, self.sums_of_each_tile(), true);
        executor.run(&mut call);
    }

    /// Adds the products that make no whole round, from copies that end in zeros.
    fn last_round(&self, executor: &mut impl Executor, tiles: Tiles) {
        let steps = self.shape.inner % PRODUCT_LANES;
        let first_step = self.shape.inner - steps;
        let slot_bytes = PRODUCT_LANES * self.gemm.dtype().size();
        let slot = |number: usize| Area::Packed.at(number * slot_bytes);
        let mut call = executor.blank();
        call.begin(Duty::Multiply, [1, tiles.count, 1]);
        let mut copy_to = |slot: Address, from: Address, element_bytes: isize| {
            executor.clear(slot, slot_bytes);
            executor.copy(from, slot, steps * element_bytes as usize);
        };

        let rows = self.gemm.tile.rows;
        for number in 0..rows {
            let row = self.row_in_tile(tiles.first_row, number);
            copy_to(slot(number), self.x().at(first_step, 0, row), self.x.inner);
            let pointer = Pointer::new(slot(number), [ROUND * self.x.inner, 0, 0]);
            call.pass(Argument::XRow(number), pointer);
        }
        for stream in 0..self.gemm.tile.columns {
            let first_slot = rows + stream * tiles.count;
            for tile in 0..tiles.count {
                let end = self.weights().at(first_step, self.first_column(tiles, stream) + tile, 0);
                copy_to(slot(first_slot + tile), end, self.weights.inner);
            }
            let strides = [ROUND * self.weights.inner, slot_bytes as isize, 0];
            call.pass(Argument::Weights(stream), Pointer::new(slot(first_slot), strides));
        }
        pass_sums(&mut call, self.sums_of_each_tile(), first_step == 0);
        executor.run(&mut call);
    }

    /// One call for each stream, whose loops are the tiles and their rows.
    fn join_dots(&self, executor: &mut impl Executor, tiles: Tiles) {
        let tile = self.gemm.tile;
        let rows = tile.rows.min(self.shape.rows - tiles.first_row);
        // The sums of one result, and those of one row of a tile.
        let result_bytes = PRODUCT_LANES * self.gemm.dtype().size();
        let row_bytes = tile.columns * result_bytes;
        for stream in 0..tile.columns {
            let mut call = executor.blank();
            call.begin(Duty::Join, [tiles.count, rows, 1]);
            let sums = Area::Sums.at(stream * result_bytes);
            let strides = [self.gemm.tile_bytes() as isize, row_bytes as isize, 0];
            call.pass(Argument::Source, Pointer::new(sums, strides));
            let results = self.result().at(0, self.first_column(tiles, stream), tiles.first_row);
            let strides = [self.result.columns, self.result.rows, 0];
            call.pass(Argument::Target, Pointer::new(results, strides));
            executor.run(&mut call);
        }
    }
}
