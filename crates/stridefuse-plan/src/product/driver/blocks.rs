//! Multiplies a panel of quantized weights. A step is one GGUF block, such as 32 weights with their scale.
//! Unlike a product of floats, it adds all steps of a result to one sum.

use super::packing::{Panel, block_runs};
use super::strips::{Operands, Tiles};
use super::{Call, Executor, Job, Matrix, Pointer, pass_sums};
use crate::product::{Argument, Duty, Packing};

/// Up to two calls multiply, and one copies the sums to the result.
const CALLS: usize = 3;

impl Job {
    /// `tiles` has one tile for each call, so the microkernel loops only over the blocks.
    pub(super) fn multiply_blocks<E: Executor>(
        &self,
        executor: &mut E,
        operands: &Operands,
        tiles: Tiles,
    ) {
        let gemm = &self.gemm;
        let Operands { panel, weights, .. } = *operands;
        let Panel { steps, .. } = panel;
        let mut calls: [Option<E::Call>; CALLS] = [const { None }; CALLS];
        let runs = block_runs(gemm, steps, Duty::Multiply, Duty::MultiplyOddBlock);
        for (run, call) in runs.zip(&mut calls) {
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
            let start = weights.start.plus(gemm.strip_bytes(run.first_block) as isize);
            let stride = gemm.strip_bytes(run.blocks_at_once) as isize;
            call.pass(Argument::Weights(0), Pointer::new(start, [stride, 0, 0]));

            let sums = Pointer::new(tiles.sums, [0; 3]).advancing(tiles.sums_apart);
            let starts_from_zero = first_step == 0;
            pass_sums(call, sums, starts_from_zero);

            // With few rows, packing takes as long as multiplying, so each prefetches half of the next strip. Weights are
            // decoded only for many rows, and then the calls that multiply have time for all of it.
            let next = self.next_strip(panel, tiles.first_row);
            let bytes_per_tile = next.bytes_per_step * panel.steps as isize;
            let fetched_by_packing =
                if gemm.packing == Packing::Decoded { 0 } else { bytes_per_tile / 2 };
            let start = next.start.plus(fetched_by_packing);
            let prefetch = Pointer::new(start, [next.bytes_per_step, 0, 0]);
            call.pass(Argument::Prefetch, prefetch.advancing(bytes_per_tile));
        }
        if panel.first_step + steps == self.shape.inner {
            calls[CALLS - 1] = Some(self.copy_to_result(executor, panel, tiles));
        }
        executor.run_in_turn(&mut calls, tiles.calls);
    }
}
