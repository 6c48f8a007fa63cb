//! Multiplies a panel of quantized weights. A step is one GGUF block, such as 32 weights with their scale.
//! Unlike a product of floats, it adds all steps of a result to one sum.

use super::packing::{Panel, block_runs};
use super::strips::{Operands, Tiles};
use super::{Call, Executor, Job, Matrix, Pointer, pass_sums};
use crate::product::{Argument, Duty, Packing};

/// How far blocks that are read as one stream are prefetched, beyond the next block. A block is not read in the order of
/// its bytes: `q6_k` has its scale last.
const STREAM_AHEAD_BYTES: isize = 8192;

impl Job {
    /// The microkernel's loops are the blocks and the register tiles of a group.
    pub(super) fn multiply_blocks<E: Executor>(
        &self,
        executor: &mut E,
        operands: &Operands,
        tiles: Tiles,
    ) {
        let gemm = &self.gemm;
        let Operands { panel, weights, .. } = *operands;
        let Panel { steps, .. } = panel;
        let per_call = tiles.per_call as isize;
        // Up to two calls multiply, and one copies the sums to the result.
        let mut calls = [executor.blank(), executor.blank(), executor.blank()];
        let mut prepared = 0;
        let runs = block_runs(gemm, steps, Duty::Multiply, Duty::MultiplyOddBlock);
        for (run, call) in runs.zip(&mut calls) {
            call.begin(run.duty, [run.iterations, tiles.per_call, 1]);
            prepared += 1;
            let first_step = panel.first_step + run.first_block;
            let row_of = |matrix: Matrix, row: usize| {
                let stride = run.blocks_at_once as isize * matrix.strides.inner;
                let tile_apart = self.tile_apart(matrix.strides.rows);
                Pointer::new(matrix.at(first_step, 0, row), [stride, tile_apart, 0])
                    .advancing(tile_apart * per_call)
            };
            for number in 0..gemm.tile.rows {
                let row = self.row_in_tile(tiles.first_row, number);
                call.pass(Argument::XRow(number), row_of(self.x(), row));
                call.pass(Argument::SideRow(number), row_of(self.side(), row));
            }
            let start = weights.start.plus(gemm.strip_bytes(run.first_block) as isize);
            let stride = gemm.strip_bytes(run.blocks_at_once) as isize;
            call.pass(Argument::Weights(0), Pointer::new(start, [stride, 0, 0]));

            let sums = Pointer::new(tiles.sums, [0, gemm.tile_bytes() as isize, 0])
                .advancing(tiles.sums_apart);
            let starts_from_zero = first_step == 0;
            pass_sums(call, sums, starts_from_zero);

            let next = self.next_strip(panel, tiles.first_row);
            let bytes_per_tile = next.bytes_per_step * panel.steps as isize;
            let start = match gemm.packing {
                // A lone register tile reads all of the weights as one stream.
                Packing::Ahead if gemm.tiles_per_call == 1 => {
                    weights.start.plus(STREAM_AHEAD_BYTES + gemm.strip_bytes(1) as isize)
                }
                // Packing takes as long as multiplying, so each prefetches half of the next strip.
                Packing::Packed => next.start.plus(bytes_per_tile / 2),
                _ => next.start,
            };
            let prefetch = Pointer::new(start, [next.bytes_per_step, bytes_per_tile, 0]);
            call.pass(Argument::Prefetch, prefetch.advancing(bytes_per_tile * per_call));
        }
        if panel.first_step + steps == self.shape.inner {
            self.copy_to_result(&mut calls[prepared], panel, tiles);
            prepared += 1;
        }
        executor.run_in_turn(&mut calls[..prepared], tiles.calls);
    }
}
