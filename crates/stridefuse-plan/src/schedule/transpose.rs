//! Inputs whose fast axis is not the output's.
//!
//! Loading one lane by lane touches a cache line for each element. Instead, each tile of it is first
//! copied into scratch by a transposing copy, which moves square blocks through vector shuffles. If
//! that is all there is to do, the copy writes the output itself.

use crate::affine::{Affine, PerLoop};
use crate::flow::FixedLengths;
use crate::fuse::{Draft, DraftWork, Region};
use crate::group::{Kernel, SharedAxis, Tiling};
use crate::plan::{Buffer, Home, Reason};
use crate::routine::{Routine, SOURCE, TARGET};
use crate::tuning::{
    CONFLICTING_PITCH_BYTES, LINE_BYTES, MOST_TRANSPOSED_INPUTS, TRANSPOSED_BATCH_BYTES,
    TRANSPOSED_INPUT_RUN_BYTES, TRANSPOSED_OUTPUT_RUN_BYTES,
};

/// The loop that the output is contiguous along, once a draft is [simplified](super::loops::simplify).
const FAST: usize = 0;

/// The inputs of a draft that go through transposing copies.
pub struct Transposed {
    regions: Vec<usize>,
    /// The loop that they are contiguous along.
    across: usize,
    /// One more loop, so that small matrices can share a tile.
    batch: Option<usize>,
    /// The size of their largest element.
    element_bytes: i64,
}

impl Transposed {
    pub fn find(draft: &Draft, buffers: &[Buffer], fixed: FixedLengths) -> Option<Self> {
        let across_of = |region: &Region| draft.transposed_loop(region, FAST, buffers, fixed);
        let across = draft.regions.iter().find_map(across_of)?;
        let alike =
            (0..draft.regions.len()).filter(|&at| across_of(&draft.regions[at]) == Some(across));
        let regions: Vec<usize> = alike.take(MOST_TRANSPOSED_INPUTS).collect();
        let size = |&region: &usize| buffers[draft.regions[region].buffer].dtype.size() as i64;
        Some(Self {
            element_bytes: regions.iter().map(size).max()?,
            regions,
            across,
            batch: (1..draft.space.extents.len()).find(|&at| at != across),
        })
    }

    /// The length of a tile along each loop.
    pub fn tiles(&self, draft: &Draft) -> PerLoop {
        let extents = &draft.space.extents;
        let mut tiles = PerLoop::from_elem(1, extents.len());
        tiles[self.across] =
            extents[self.across].min(TRANSPOSED_INPUT_RUN_BYTES / self.element_bytes);
        tiles[FAST] = extents[FAST].min(TRANSPOSED_OUTPUT_RUN_BYTES / self.element_bytes);
        if let Some(batch) = self.batch {
            let matrix_bytes = tiles[FAST] * tiles[self.across] * self.element_bytes;
            tiles[batch] = (TRANSPOSED_BATCH_BYTES / matrix_bytes).clamp(1, extents[batch]);
        }
        tiles
    }

    /// The copies, and then `draft` on what they leave in scratch.
    pub fn kernel(&self, mut draft: Draft, tiles: &[i64], buffers: &mut Vec<Buffer>) -> Kernel {
        let mut drafts = Vec::new();
        let mut scratch = Vec::new();
        if self.is_all_there_is_to_do(&draft, buffers) {
            draft.work = DraftWork::Routine(Routine::Transpose);
        } else {
            for &region in &self.regions {
                let source = draft.regions[region].clone();
                let tile = self.add_tile_buffer(&source, tiles, buffers);
                scratch.push(tile.buffer);
                drafts.push(Draft {
                    space: draft.space.clone(),
                    regions: vec![source, Region { is_store: true, ..tile.clone() }],
                    work: DraftWork::Routine(Routine::Transpose),
                    nodes: Vec::new(),
                });
                draft.regions[region] = tile;
            }
        }
        let mut axes = SharedAxis::all_of(&draft);
        drafts.push(draft);
        axes.iter_mut().for_each(|axis| axis.digits.resize(drafts.len(), axis.digits[0]));
        Kernel { drafts, axes, scratch }
    }

    /// Whether the draft only moves elements, to rows that a copy can write well.
    fn is_all_there_is_to_do(&self, draft: &Draft, buffers: &[Buffer]) -> bool {
        let DraftWork::Loop(body) = &draft.work else { return false };
        if draft.regions.len() != 2 || body.terms.len() != 1 || body.in_place {
            return false;
        }
        let dtype = |region: usize| buffers[draft.regions[region].buffer].dtype;
        let strides = &draft.regions[TARGET].position.strides;
        let rows_conflict =
            strides[self.across] * self.element_bytes % CONFLICTING_PITCH_BYTES == 0;
        dtype(SOURCE) == dtype(TARGET) && strides[FAST] == 1 && !rows_conflict
    }

    /// Scratch for one tile of `source`. It has the output's order, so that the loops that read it merge
    /// and group as they would with no transpose.
    fn add_tile_buffer(&self, source: &Region, tiles: &[i64], buffers: &mut Vec<Buffer>) -> Region {
        let Buffer { dtype, node, .. } = buffers[source.buffer];
        let mut position = Affine { offset: 0, strides: PerLoop::from_elem(0, tiles.len()) };
        let mut len = 1;
        let is_in_tile = |&at: &usize| at == FAST || at == self.across || Some(at) == self.batch;
        for at in (0..tiles.len()).filter(is_in_tile) {
            // One line more keeps long rows from all falling into one cache set.
            if at == self.across && len * self.element_bytes >= CONFLICTING_PITCH_BYTES {
                len += LINE_BYTES / dtype.size() as i64;
            }
            position.strides[at] = len;
            len *= tiles[at];
        }
        let reason = Some(Reason::Transposed);
        buffers.push(Buffer {
            home: Home::Scratch,
            start: 0,
            dtype,
            len,
            node,
            reason,
            prim: None,
        });
        Region::load(buffers.len() - 1, position)
    }
}

/// Those axes of such a kernel that its `tiles` cut.
pub fn tilings(kernel: &Kernel, tiles: &[i64]) -> Vec<Tiling> {
    let all =
        kernel.axes.iter().zip(tiles).map(|(axis, &length)| Tiling { axis: axis.clone(), length });
    all.filter(|tiling| tiling.length < tiling.axis.extent).collect()
}
