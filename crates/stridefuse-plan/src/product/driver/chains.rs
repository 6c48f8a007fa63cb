//! Multiplies a panel of floats or bytes, with one call for each [chain](crate::product::chains).
//!
//! A microkernel's loops are the steps of its chain, the register tiles of a group, and the strips of the
//! panel. So the weights of one chain stay in L1 while the tiles pass over them.

use super::packing::place_in_dealt_row;
use super::strips::{Operands, Tiles};
use super::{Address, Area, Call, Executor, Job, Matrix, Pointer, pass_sums};
use crate::product::chains::{Chain, Source, Target};
use crate::product::{Argument, Duty, Epilogue, Order, Packing, dealt_position};
use smallvec::SmallVec;
use stridefuse_lanes::order::PRODUCT_LANES;

/// One for each lane.
const MOST_PREPARED_CHAINS: usize = PRODUCT_LANES;
const PLACE_BYTES: usize = size_of::<usize>();
/// One more call copies a narrow strip to the result.
const PREPARED_CALLS: usize = MOST_PREPARED_CHAINS + 1;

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
        let has_lanes = self.gemm.product.order == Order::Lanes;
        if panel.is_in_place && has_lanes && !is_last_panel && tiles.per_call * tiles.calls == 1 {
            return self.multiply_all_lanes(executor, operands, tiles);
        }
        // Whole vectors would pass the end of a row, so such a strip ends in slot 0.
        let needs_copying = is_last_panel && panel.columns < self.gemm.tile.columns;
        let has_few_chains = || {
            let mut chains = 0;
            self.gemm.chains(steps.clone(), self.shape.inner, |_| chains += 1);
            chains <= MOST_PREPARED_CHAINS
        };
        if tiles.calls > 1 && has_few_chains() {
            return self.multiply_group_after_group(executor, operands, tiles, needs_copying);
        }
        let mut call = executor.blank();
        for number in 0..tiles.calls {
            let group = Tiles {
                first_row: tiles.first_row + number * tiles.per_call * self.gemm.tile.rows,
                sums: tiles.sums.plus(number as isize * tiles.sums_apart),
                calls: 1,
                ..tiles
            };
            self.gemm.chains(steps.clone(), self.shape.inner, |chain| {
                self.prepare_chain(&mut call, operands, group, chain);
                executor.run(&mut call);
            });
            if needs_copying {
                self.copy_to_result(&mut call, panel, group);
                executor.run(&mut call);
            }
        }
    }

    /// For one register tile on weights in place, before the last K block. Nothing is joined there, so the lanes can be
    /// the outer loop of one call. Each step of a chain then reads 8 rows of the weights in the order of memory.
    fn multiply_all_lanes(&self, executor: &mut impl Executor, operands: &Operands, tiles: Tiles) {
        let Operands { panel, weights, x } = *operands;
        let gemm = &self.gemm;
        let strips = panel.columns / gemm.tile.columns;
        let mut call = executor.blank();
        call.begin(Duty::Multiply, [panel.steps / PRODUCT_LANES, strips, PRODUCT_LANES]);
        let walk = |start: Address, step_apart: isize, strip_apart: isize| {
            Pointer::new(start, [PRODUCT_LANES as isize * step_apart, strip_apart, step_apart])
        };
        for number in 0..gemm.tile.rows {
            let start = x.at(panel.first_step, 0, self.row_in_tile(tiles.first_row, number));
            call.pass(Argument::XRow(number), walk(start, x.strides.inner, 0));
        }
        let strip_apart = weights.strides.columns * gemm.tile.columns as isize;
        let rows = walk(weights.start, weights.strides.inner, strip_apart);
        call.pass(Argument::Weights(0), rows);
        call.pass(Argument::Prefetch, self.next_lane(rows));
        let first_lane = self.slot(gemm.slot_of_a_lane(0), tiles);
        let sums =
            Pointer::new(first_lane.start, [0, first_lane.strides[2], gemm.slot_bytes() as isize]);
        pass_sums(&mut call, sums, panel.first_step == 0);
        executor.run(&mut call);
    }

    /// Short chains would not pay for their arguments, so the same calls serve each group.
    #[inline(never)]
    fn multiply_group_after_group<E: Executor>(
        &self,
        executor: &mut E,
        operands: &Operands,
        tiles: Tiles,
        needs_copying: bool,
    ) {
        let panel = operands.panel;
        let mut calls = SmallVec::<[E::Call; PREPARED_CALLS]>::new();
        self.gemm.chains(
            panel.first_step..panel.first_step + panel.steps,
            self.shape.inner,
            |chain| {
                calls.push(executor.blank());
                self.prepare_chain(
                    calls.last_mut().expect("it has just got one"),
                    operands,
                    tiles,
                    chain,
                );
            },
        );
        if needs_copying {
            calls.push(executor.blank());
            self.copy_to_result(calls.last_mut().expect("it has just got one"), panel, tiles);
        }
        executor.run_in_turn(&mut calls, tiles.calls);
    }

    #[inline]
    fn prepare_chain(&self, call: &mut impl Call, operands: &Operands, tiles: Tiles, chain: Chain) {
        let duty = match (chain.ending.target, chain.ending.added.len()) {
            (Target::Result, _) if self.epilogue_in_registers(operands).is_some() => {
                Duty::MultiplyAndApply
            }
            (Target::Result, _) => Duty::MultiplyAndFinish,
            (Target::Slot(_), 0) => Duty::Multiply,
            (Target::Slot(_), 1) => Duty::MultiplyAndAddOne,
            (Target::Slot(_), _) => Duty::MultiplyAndAddTwo,
        };
        let columns = operands.panel.columns;
        let strips =
            if columns > self.gemm.tile.columns { columns / self.gemm.tile.columns } else { 1 };
        call.begin(duty, [chain.steps, tiles.per_call, strips]);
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
            Target::Result => match self.epilogue_in_registers(operands) {
                Some(epilogue) => self.pass_epilogue(call, epilogue, operands, tiles),
                None => self.pass_rows_of_results(call, operands, tiles),
            },
        }
    }

    #[inline]
    fn epilogue_in_registers(&self, operands: &Operands) -> Option<&Epilogue> {
        self.gemm.epilogue.as_ref().filter(|_| operands.panel.columns >= self.gemm.tile.columns)
    }

    #[inline]
    fn pass_epilogue(
        &self,
        call: &mut impl Call,
        epilogue: &Epilogue,
        operands: &Operands,
        tiles: Tiles,
    ) {
        for (number, operand) in epilogue.operands() {
            for row in 0..operand.arguments(self.gemm.tile.rows) {
                let pointer =
                    self.row_of_strips(self.epilogue_operand(number), row, operands, tiles);
                call.pass(Argument::Epilogue { operand: number, row }, pointer);
            }
        }
    }

    /// The row of each register tile with this `number`, in a `matrix` of the result's shape.
    #[inline]
    fn row_of_strips(
        &self,
        matrix: Matrix,
        number: usize,
        operands: &Operands,
        tiles: Tiles,
    ) -> Pointer {
        let start =
            matrix.at(0, operands.panel.first_column, self.row_in_tile(tiles.first_row, number));
        let tile_apart = self.tile_apart(matrix.strides.rows);
        let strip_apart = matrix.strides.columns * self.gemm.tile.columns as isize;
        Pointer::new(start, [0, tile_apart, strip_apart])
            .advancing(tile_apart * tiles.per_call as isize)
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
        } else if self.gemm.deals_rows {
            let panel = operands.panel;
            first = panel.first_step + place_in_dealt_row(first - panel.first_step, panel.steps);
            stride = x.strides.inner;
        } else if self.gemm.is_unrolled {
            stride = x.strides.inner;
        }
        let tile_apart = self.tile_apart(x.strides.rows);
        for number in 0..self.gemm.tile.rows {
            let start = x.at(first, 0, self.row_in_tile(tiles.first_row, number));
            let row = Pointer::new(start, [stride, tile_apart, 0]);
            call.pass(Argument::XRow(number), row.advancing(tile_apart * tiles.per_call as isize));
        }
        if self.gemm.band.is_some() {
            let place = (chain.first_step - operands.panel.first_step) * PLACE_BYTES;
            let places = Pointer::new(Area::Places.at(place), [PLACE_BYTES as isize, 0, 0]);
            call.pass(Argument::Places, places);
            call.reads_windows(tiles.first_row);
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
            let half_bytes = (self.shape.inner / 2) as isize * weights.strides.inner;
            return Pointer::new(weights.start, [half_bytes, 0, strip_bytes]);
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
            return self.next_lane(weights);
        }
        let is_dense_along_columns = self.weights.columns == gemm.weights.size() as isize;
        let start;
        let step_apart;
        let tile_apart;
        if gemm.packing == Packing::Ahead && gemm.product.order == Order::Lanes {
            // The chains are one run of memory. Each tile fetches its share of a later one, which for many rows is in
            // the next strip.
            let row_tiles = self.shape.rows.div_ceil(gemm.tile.rows);
            let strip_bytes = gemm.packed_bytes(self.shape.inner);
            let ahead = if row_tiles <= gemm.tiles_per_call {
                gemm.packed_bytes(chain.steps)
            } else {
                strip_bytes
            };
            step_apart = gemm.packed_bytes(1).div_ceil(row_tiles) as isize;
            tile_apart = step_apart * chain.steps as isize;
            start = weights
                .start
                .plus(ahead as isize + (tiles.first_row / gemm.tile.rows) as isize * tile_apart);
        } else if is_dense_along_columns {
            // Each tile fetches its share of the columns, in the rows that this chain takes.
            let strip_bytes = self.weights.columns * gemm.tile.columns as isize;
            tile_apart = strip_bytes / self.shape.rows.div_ceil(gemm.tile.rows) as isize;
            let tiles_before = (tiles.first_row / gemm.tile.rows) as isize;
            let next_column = panel.first_column + gemm.tile.columns;
            let strip = match next_column >= self.shape.columns && gemm.has_several_k_blocks {
                true => self.weights().at(chain.first_step + panel.steps, 0, 0),
                false => self.weights().at(chain.first_step, next_column, 0),
            };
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
    fn next_lane(&self, weights_in_place: Pointer) -> Pointer {
        Pointer { start: weights_in_place.start.plus(self.weights.inner), ..weights_in_place }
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
        for number in 0..tile.rows {
            let row = if operands.panel.columns < tile.columns {
                let slot = self.slot(0, tiles);
                Pointer { start: slot.start.plus(number as isize * strip_bytes), ..slot }
            } else {
                self.row_of_strips(self.result(), number, operands, tiles)
            };
            call.pass(Argument::SumsOut(number), row);
        }
    }
}
