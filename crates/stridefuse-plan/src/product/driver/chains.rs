//! Multiplies a panel of floats or bytes, with one call for each [chain](crate::product::chains).
//!
//! A microkernel's loops are the steps of its chain, the register tiles of a group, and the strips of the
//! panel. So the weights of one chain stay in L1 while the tiles pass over them.

use super::strips::{Operands, Tiles};
use super::{Area, Call, Executor, Job, Pointer};
use crate::product::chains::{Chain, Source, Target};
use crate::product::{Argument, Duty, Order, Packing, dealt_position};
use stridefuse_lanes::order::PRODUCT_LANES;

/// One for each lane, and one that copies a narrow strip to the result.
const PREPARED_CALLS: usize = PRODUCT_LANES + 1;

impl Job {
    pub(super) fn multiply_chains<E: Executor>(
        &self,
        executor: &mut E,
        operands: &Operands,
        tiles: Tiles,
    ) {
        let panel = operands.panel;
        let steps = panel.first_step..panel.first_step + panel.steps;
        let is_last_panel = steps.end == self.shape.inner;
        // Whole vectors would pass the end of a row, so such a strip ends in slot 0.
        let needs_copying = is_last_panel && panel.columns < self.gemm.tile.columns;
        let mut chains = 0;
        self.gemm.chains(steps.clone(), self.shape.inner, |_| chains += 1);

        if chains < PREPARED_CALLS && tiles.calls > 1 {
            // Short chains would not pay for their arguments, so the same calls serve group after group.
            let mut calls: [Option<E::Call>; PREPARED_CALLS] = [const { None }; PREPARED_CALLS];
            let mut prepared = 0;
            self.gemm.chains(steps, self.shape.inner, |chain| {
                let call = calls[prepared].insert(self.call_for(executor, operands, tiles, chain));
                self.pass_arguments(call, operands, tiles, chain);
                prepared += 1;
            });
            if needs_copying {
                calls[prepared] = Some(self.copy_to_result(executor, panel, tiles));
            }
            return executor.run_in_turn(&mut calls, tiles.calls);
        }
        for number in 0..tiles.calls {
            let group = Tiles {
                first_row: tiles.first_row + number * tiles.per_call * self.gemm.tile.rows,
                sums: tiles.sums.plus(number as isize * tiles.sums_apart),
                calls: 1,
                ..tiles
            };
            self.gemm.chains(steps.clone(), self.shape.inner, |chain| {
                let mut call = self.call_for(executor, operands, group, chain);
                self.pass_arguments(&mut call, operands, group, chain);
                executor.run(&mut call);
            });
            if needs_copying {
                executor.run(&mut self.copy_to_result(executor, panel, group));
            }
        }
    }

    #[inline]
    fn call_for<E: Executor>(
        &self,
        executor: &E,
        operands: &Operands,
        tiles: Tiles,
        chain: Chain,
    ) -> E::Call {
        let duty = match (chain.ending.target, chain.ending.added.len()) {
            (Target::Result, _) => Duty::MultiplyAndFinish,
            (Target::Slot(_), 0) => Duty::Multiply,
            (Target::Slot(_), 1) => Duty::MultiplyAndAddOne,
            (Target::Slot(_), _) => Duty::MultiplyAndAddTwo,
        };
        let strips = operands.panel.columns.div_ceil(self.gemm.tile.columns);
        executor.call(duty, [chain.steps, tiles.per_call, strips])
    }

    #[inline]
    fn pass_arguments(
        &self,
        call: &mut impl Call,
        operands: &Operands,
        tiles: Tiles,
        chain: Chain,
    ) {
        self.pass_rows_of_x(call, operands, tiles, chain);
        let weights = self.weights_of(operands, chain);
        call.pass(Argument::Weights(0), weights);
        if !self.gemm.is_unrolled {
            call.pass(Argument::Prefetch, self.prefetch(operands, tiles, chain, weights));
        }
        call.pass(Argument::SumsIn, self.sums_in(chain.start, tiles));
        for (number, &source) in chain.ending.added.iter().enumerate() {
            call.pass(Argument::Added(number), self.sums_in(source, tiles));
        }
        match chain.ending.target {
            Target::Slot(slot) => call.pass(Argument::SumsOut(0), self.slot(slot, tiles)),
            Target::Result => self.pass_rows_of_results(call, operands, tiles),
        }
    }

    #[inline]
    fn pass_rows_of_x(
        &self,
        call: &mut impl Call,
        operands: &Operands,
        tiles: Tiles,
        chain: Chain,
    ) {
        let x = operands.x;
        let product = &self.gemm.product;
        let mut first = chain.first_step;
        let mut stride = product.order.stride() as isize * x.strides.inner;
        if product.is_x_dealt {
            first = dealt_position(chain.first_step, self.shape.inner);
            stride = x.strides.inner;
        } else if self.gemm.is_unrolled {
            stride = self.shape.inner as isize * x.strides.inner;
        }
        let tile_apart = self.tile_apart(x.strides.rows);
        for number in 0..self.gemm.tile.rows {
            let start = x.at(first, 0, self.row_in_tile(tiles.first_row, number));
            let row = Pointer::new(start, [stride, tile_apart, 0]);
            call.pass(Argument::XRow(number), row.advancing(tile_apart * tiles.per_call as isize));
        }
    }

    #[inline]
    fn weights_of(&self, Operands { panel, weights, .. }: &Operands, chain: Chain) -> Pointer {
        let order = self.gemm.product.order;
        if panel.is_in_place {
            let step_apart = order.stride() as isize * weights.strides.inner;
            let strip_apart = weights.strides.columns * self.gemm.tile.columns as isize;
            let start = weights.at(chain.first_step - panel.first_step, 0, 0);
            return Pointer::new(start, [step_apart, 0, strip_apart]);
        }
        if self.gemm.is_unrolled {
            let strip_bytes = self.shape.inner as isize * weights.strides.inner;
            return Pointer::new(weights.start, [strip_bytes, 0, strip_bytes]);
        }
        let packed_steps = match self.gemm.packing {
            Packing::Ahead => 0..self.shape.inner,
            _ => panel.first_step..panel.first_step + panel.steps,
        };
        let step = chain.first_step - packed_steps.start;
        let position =
            if order == Order::Lanes { dealt_position(step, packed_steps.len()) } else { step };
        Pointer::new(weights.at(position, 0, 0), [weights.strides.inner, 0, 0])
    }

    /// Weights in place fetch the next lane. Otherwise the tiles share the work of fetching the next strip.
    #[inline]
    fn prefetch(
        &self,
        operands: &Operands,
        tiles: Tiles,
        chain: Chain,
        weights: Pointer,
    ) -> Pointer {
        let gemm = &self.gemm;
        let panel = operands.panel;
        if panel.is_in_place {
            return Pointer { start: weights.start.plus(self.weights.inner), ..weights };
        }
        let is_dense_along_columns = self.weights.columns == gemm.weights.size() as isize;
        let start;
        let step_apart;
        let tile_apart;
        if is_dense_along_columns {
            // Each tile fetches its share of the columns, in the rows that this chain takes.
            let strip_bytes = self.weights.columns * gemm.tile.columns as isize;
            tile_apart = strip_bytes / self.shape.rows.div_ceil(gemm.tile.rows) as isize;
            let tiles_before = (tiles.first_row / gemm.tile.rows) as isize;
            let strip =
                self.weights().at(chain.first_step, panel.first_column + gemm.tile.columns, 0);
            start = strip.plus(tiles_before * tile_apart);
            step_apart = gemm.product.order.stride() as isize * self.weights.inner;
        } else {
            let next = self.next_strip(panel, tiles.first_row);
            let step = chain.first_step - panel.first_step;
            let has_lanes = gemm.product.order == Order::Lanes;
            let steps_before = if has_lanes { dealt_position(step, panel.steps) } else { step };
            start = next.start.plus(next.bytes_per_step * steps_before as isize);
            step_apart = next.bytes_per_step;
            tile_apart = next.bytes_per_step * panel.steps as isize;
        }
        Pointer::new(start, [step_apart, tile_apart, 0])
            .advancing(tile_apart * tiles.per_call as isize)
    }

    #[inline]
    fn sums_in(&self, source: Source, tiles: Tiles) -> Pointer {
        match source {
            Source::Zeros => Pointer::new(Area::Zeros.at(0), [0; 3]),
            Source::Slot(slot) => self.slot(slot, tiles),
        }
    }

    #[inline]
    fn slot(&self, slot: usize, tiles: Tiles) -> Pointer {
        let tile_bytes = self.gemm.tile_bytes() as isize;
        let strip_apart = tile_bytes * self.gemm.waiting.down as isize;
        let start = tiles.sums.plus((slot * self.gemm.slot_bytes()) as isize);
        Pointer::new(start, [0, tile_bytes, strip_apart]).advancing(tiles.sums_apart)
    }

    #[inline]
    fn pass_rows_of_results(&self, call: &mut impl Call, operands: &Operands, tiles: Tiles) {
        let tile = self.gemm.tile;
        let strip_bytes = self.result.columns * tile.columns as isize;
        let tile_apart = self.tile_apart(self.result.rows);
        for number in 0..tile.rows {
            let row = if operands.panel.columns < tile.columns {
                let slot = self.slot(0, tiles);
                Pointer { start: slot.start.plus(number as isize * strip_bytes), ..slot }
            } else {
                let row = self.row_in_tile(tiles.first_row, number);
                let start = self.result().at(0, operands.panel.first_column, row);
                Pointer::new(start, [0, tile_apart, strip_bytes])
                    .advancing(tile_apart * tiles.per_call as isize)
            };
            call.pass(Argument::SumsOut(number), row);
        }
    }
}
