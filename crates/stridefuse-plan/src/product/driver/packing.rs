//! Brings a panel of weights into the form that the microkernels of strips take.
//!
//! ```text
//! weights, anywhere   --pack-->   [k, column], dense   --decode-->   the same, as f32 or whole bytes
//! ```
//!
//! Quantized blocks are packed as plain words of four bytes: word `w` of every column, then word `w + 1`.

use super::{Address, Area, Call, Executor, Job, Matrix, Pack, Pointer};
use crate::product::{Argument, Duty, Factors, Gemm, Packing, Strides};
use stridefuse_ir::op::BlockFormat;

const WORD_BYTES: usize = 4;

/// One K block of one strip of the weights, or of several strips that are read in place.
#[derive(Clone, Copy)]
pub(super) struct Panel {
    pub first_column: usize,
    pub columns: usize,
    pub first_step: usize,
    pub steps: usize,
    pub is_in_place: bool,
}

/// The quantized blocks of a panel that one call takes.
pub(super) struct BlockRun {
    pub duty: Duty,
    pub first_block: usize,
    pub iterations: usize,
    pub blocks_at_once: usize,
}

/// The calls for a panel of `blocks`. If the `usual` microkernel takes pairs, 5 blocks are two iterations
/// of that and one of the `odd` one.
#[inline]
pub(super) fn block_runs(
    gemm: &Gemm,
    blocks: usize,
    usual: Duty,
    odd: Duty,
) -> impl Iterator<Item = BlockRun> + use<> {
    let blocks_at_once = gemm.steps_at_once(usual);
    let left = blocks % blocks_at_once;
    let runs = [
        BlockRun {
            duty: usual,
            first_block: 0,
            iterations: blocks / blocks_at_once,
            blocks_at_once,
        },
        BlockRun { duty: odd, first_block: blocks - left, iterations: left, blocks_at_once: 1 },
    ];
    runs.into_iter().filter(|run| run.iterations > 0)
}

/// A register tile's share in prefetching the next strip.
pub(super) struct NextStrip {
    pub start: Address,
    /// How far it goes on with each step of the inner axis.
    pub bytes_per_step: isize,
}

impl Job {
    /// Packs and decodes `panel` as far as it needs that, and says where it then is.
    pub(super) fn prepare(&self, executor: &mut impl Executor, panel: Panel) -> Matrix {
        let start = self.weights().at(panel.first_step, panel.first_column, 0);
        let source = Matrix { start, strides: self.weights };
        if panel.is_in_place {
            return source;
        }
        if panel.columns < self.gemm.tile.columns {
            executor.clear(Area::Packed.at(0), self.gemm.packed_bytes(panel.steps));
        }
        match self.gemm.factors {
            Factors::Blocks(format) => self.prepare_blocks(executor, panel, source, format),
            Factors::Floats | Factors::Bytes { .. } => {
                self.prepare_elements(executor, panel, source)
            }
        }
    }

    fn prepare_elements(&self, executor: &mut impl Executor, panel: Panel, from: Matrix) -> Matrix {
        let packed = self.strip_in(Area::Packed, self.gemm.weights.size());
        let Panel { steps, columns, .. } = panel;
        executor.pack(Pack { from, to: packed, steps, columns, prefetch: None });
        if self.gemm.packing != Packing::Decoded {
            return packed;
        }
        let decoded = self.strip_in(Area::Decoded, self.gemm.dtype().size());
        let in_one_run = |strip: Matrix| Pointer::new(strip.start, [strip.strides.columns, 0, 0]);
        let mut call = executor.call(Duty::Decode, [steps * self.gemm.tile.columns, 1, 1]);
        call.pass(Argument::Source(0), in_one_run(packed));
        call.pass(Argument::Target, in_one_run(decoded));
        executor.run(&mut call);
        decoded
    }

    fn prepare_blocks(
        &self,
        executor: &mut impl Executor,
        panel: Panel,
        blocks: Matrix,
        format: BlockFormat,
    ) -> Matrix {
        let gemm = &self.gemm;
        let is_decoded = gemm.packing == Packing::Decoded;
        let strides = Strides { inner: WORD_BYTES as isize, ..blocks.strides };
        let words = Matrix { strides, ..blocks };
        let packed = self.strip_in(Area::Packed, WORD_BYTES);
        let column_bytes = panel.steps * format.bytes();
        let whole_words = column_bytes / WORD_BYTES;
        executor.pack(Pack {
            from: words,
            to: packed,
            steps: whole_words,
            columns: panel.columns,
            prefetch: (!is_decoded).then(|| self.next_strip(panel, 0).start),
        });
        // An odd block ends in the middle of a word.
        let bytes_left = column_bytes % WORD_BYTES;
        for column in (0..panel.columns).filter(|_| bytes_left > 0) {
            let last_word = packed.at(whole_words, column, 0);
            executor.clear(last_word, WORD_BYTES);
            executor.copy(words.at(whole_words, column, 0), last_word, bytes_left);
        }
        if !is_decoded {
            return packed;
        }
        for run in block_runs(gemm, panel.steps, Duty::Decode, Duty::DecodeOddBlock) {
            let mut call = executor.call(run.duty, [run.iterations, 1, 1]);
            let source = Area::Packed.at(gemm.packed_bytes(run.first_block));
            let source_stride = gemm.packed_bytes(run.blocks_at_once) as isize;
            call.pass(Argument::Source(0), Pointer::new(source, [source_stride, 0, 0]));
            let target = Area::Decoded.at(gemm.decoded_bytes(run.first_block));
            let target_stride = gemm.decoded_bytes(run.blocks_at_once) as isize;
            call.pass(Argument::Target, Pointer::new(target, [target_stride, 0, 0]));
            executor.run(&mut call);
        }
        self.strip_in(Area::Decoded, WORD_BYTES)
    }

    /// A dense `[k, column]` at the start of `area`.
    #[inline]
    fn strip_in(&self, area: Area, element_bytes: usize) -> Matrix {
        let inner = (self.gemm.tile.columns * element_bytes) as isize;
        let strides = Strides { inner, columns: element_bytes as isize, rows: 0 };
        Matrix { start: area.at(0), strides }
    }

    /// What the register tile from `first_row` prefetches while it passes over a packed `panel`. All tiles
    /// together pass once over the next strip, if that is one run of memory. If not, they stand still.
    #[inline]
    pub(super) fn next_strip(&self, panel: Panel, first_row: usize) -> NextStrip {
        let tile = self.gemm.tile;
        let is_one_run = self.weights.columns == self.weights.inner * self.shape.inner as isize;
        let row_tiles = self.shape.rows.div_ceil(tile.rows) as isize;
        let strip_bytes_per_step = self.weights.inner * tile.columns as isize;
        let bytes_per_step =
            if is_one_run { (strip_bytes_per_step + row_tiles - 1) / row_tiles } else { 0 };
        let steps_before =
            panel.first_step as isize * row_tiles + (first_row / tile.rows * panel.steps) as isize;
        let strip = self.weights().at(0, panel.first_column + tile.columns, 0);
        NextStrip { start: strip.plus(bytes_per_step * steps_before), bytes_per_step }
    }
}
