//! Brings a panel of weights into the form that the microkernels of strips take.
//!
//! ```text
//! weights, anywhere   --pack-->   [k, column], dense   --decode-->   the same, as f32 or whole bytes
//! ```
//!
//! Quantized blocks are packed as plain words of four bytes: word `w` of every column, then word `w + 1`.

use super::{Address, Area, Call, Executor, Job, Matrix, Pack, Pointer};
use crate::product::{Argument, Duty, Factors, Gemm, Order, Packing, Strides, dealt_position};
use stridefuse_ir::op::BlockFormat;
use stridefuse_lanes::order::PRODUCT_LANES;

const WORD_BYTES: usize = 4;

/// One K block of one strip of the weights, or of several whole strips.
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

/// Where [`Job::deal_row`] puts a `step`. Each lane has the room of the longest.
#[inline]
pub(super) fn place_in_dealt_row(step: usize, steps: usize) -> usize {
    dealt_position(step, steps.next_multiple_of(PRODUCT_LANES))
}

/// A register tile's share in prefetching the next strip.
pub(super) struct NextStrip {
    pub start: Address,
    /// How far it goes on with each step of the inner axis.
    pub bytes_per_step: isize,
}

impl Job {
    /// Packs and decodes `panel` as far as it needs that, and says where it then is. Weights that
    /// were packed ahead give their whole strip.
    pub(super) fn prepare(&self, executor: &mut impl Executor, panel: Panel) -> Matrix {
        let start = self.weights().at(panel.first_step, panel.first_column, 0);
        let source = Matrix { start, strides: self.weights };
        if panel.is_in_place {
            return source;
        }
        if self.gemm.product.packed_strip.is_some() {
            let strip = self.weights().at(0, panel.first_column, 0);
            if self.gemm.packing == Packing::Decoded {
                let blocks = strip.plus(self.gemm.packed_bytes(panel.first_step) as isize);
                return self.decode_blocks(executor, blocks, panel.steps);
            }
            return Matrix {
                start: strip,
                ..self.strip_in(Area::Weights, self.gemm.weights.size())
            };
        }
        if panel.columns < self.gemm.tile.columns {
            executor.clear(Area::Packed.at(0), self.gemm.packed_bytes(panel.steps));
        }
        match self.gemm.product.factors {
            Factors::Blocks(format) => self.prepare_blocks(executor, panel, source, format),
            Factors::Floats | Factors::Pairs | Factors::Bytes { .. } => {
                self.prepare_elements(executor, panel, source)
            }
        }
    }

    fn prepare_elements(&self, executor: &mut impl Executor, panel: Panel, from: Matrix) -> Matrix {
        let packed = self.strip_in(Area::Packed, self.gemm.weights.size());
        let Panel { steps, columns, .. } = panel;
        let deals = self.gemm.product.order == Order::Lanes;
        let strip = self.gemm.tile.columns;
        let strips = columns.div_ceil(strip);
        for number in 0..strips {
            let from = Matrix { start: from.at(0, number * strip, 0), ..from };
            let to = Matrix { start: packed.at(number * steps, 0, 0), ..packed };
            executor.pack(Pack {
                from,
                to,
                steps,
                columns: columns.min(strip),
                deals,
                prefetch: None,
            });
        }
        if self.gemm.packing != Packing::Decoded {
            return packed;
        }
        let decoded = self.strip_in(Area::Decoded, self.gemm.dtype().size());
        let in_one_run = |strip: Matrix| Pointer::new(strip.start, [strip.strides.columns, 0, 0]);
        let mut call = executor.blank();
        call.begin(Duty::Decode, [strips * steps * strip, 1, 1]);
        call.pass(Argument::Source, in_one_run(packed));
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
            deals: false,
            prefetch: (!is_decoded).then(|| self.next_strip(panel, 0).start),
        });
        // An odd block ends in the middle of a word.
        let bytes_left = column_bytes % WORD_BYTES;
        for column in (0..panel.columns).filter(|_| bytes_left > 0) {
            let last_word = packed.at(whole_words, column, 0);
            executor.clear(last_word, WORD_BYTES);
            executor.copy(words.at(whole_words, column, 0), last_word, bytes_left);
        }
        if is_decoded { self.decode_blocks(executor, packed.start, panel.steps) } else { packed }
    }

    /// Decodes `count` blocks of each column of a strip, which lie `packed` there.
    fn decode_blocks(&self, executor: &mut impl Executor, packed: Address, count: usize) -> Matrix {
        let gemm = &self.gemm;
        for run in block_runs(gemm, count, Duty::Decode, Duty::DecodeOddBlock) {
            let mut call = executor.blank();
            call.begin(run.duty, [run.iterations, 1, 1]);
            let source = packed.plus(gemm.packed_bytes(run.first_block) as isize);
            let source_stride = gemm.packed_bytes(run.blocks_at_once) as isize;
            call.pass(Argument::Source, Pointer::new(source, [source_stride, 0, 0]));
            let target = Area::Decoded.at(gemm.decoded_bytes(run.first_block));
            let target_stride = gemm.decoded_bytes(run.blocks_at_once) as isize;
            call.pass(Argument::Target, Pointer::new(target, [target_stride, 0, 0]));
            executor.run(&mut call);
        }
        self.strip_in(Area::Decoded, WORD_BYTES)
    }

    /// Deals so many `steps` of a row of `x`. As a matrix of 8 columns, that is a transposition.
    pub(super) fn deal_row(
        &self,
        executor: &mut impl Executor,
        from: Address,
        to: Address,
        steps: usize,
    ) {
        let element_bytes = self.x.inner;
        let rounds = steps / PRODUCT_LANES;
        let round_bytes = PRODUCT_LANES as isize * element_bytes;
        let lane_bytes = steps.div_ceil(PRODUCT_LANES) as isize * element_bytes;
        executor.pack(Pack {
            from: Matrix {
                start: from,
                strides: Strides { inner: element_bytes, columns: round_bytes, rows: 0 },
            },
            to: Matrix {
                start: to,
                strides: Strides { inner: lane_bytes, columns: element_bytes, rows: 0 },
            },
            steps: PRODUCT_LANES,
            columns: rounds,
            deals: true,
            prefetch: None,
        });
        for step in rounds * PRODUCT_LANES..steps {
            executor.copy(
                from.plus(step as isize * element_bytes),
                to.plus(place_in_dealt_row(step, steps) as isize * element_bytes),
                element_bytes as usize,
            );
        }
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
        let mut next_column = panel.first_column + tile.columns;
        let mut next_step = panel.first_step;
        if self.gemm.packing == Packing::Ahead && next_column >= self.shape.columns {
            // The first strip comes again with its next K block, or else the next job starts.
            next_step = (panel.first_step + panel.steps) % self.shape.inner;
            next_column = if next_step == 0 { next_column } else { 0 };
        }
        let steps_before =
            next_step as isize * row_tiles + (first_row / tile.rows * panel.steps) as isize;
        let strip = self.weights().at(0, next_column, 0);
        NextStrip { start: strip.plus(bytes_per_step * steps_before), bytes_per_step }
    }
}
