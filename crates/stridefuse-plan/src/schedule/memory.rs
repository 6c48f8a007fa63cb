//! Places temporaries in one block, and scratch in another. Values that are never alive together share room.

use super::TiledDraft;
use crate::group::{Kernel, Tiling};
use crate::holes::Holes;
use crate::plan::{Buffer, BufferId, Home, Nest, Work};
use crate::tuning::LINE_BYTES;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The room that `buffer` takes, so that the next one is aligned too.
fn padded_bytes(buffer: &Buffer) -> i64 {
    buffer.bytes().saturating_add(LINE_BYTES - 1) / LINE_BYTES * LINE_BYTES
}

/// A value in scratch: its row-major form with each tiled axis shortened to one tile.
pub struct ScratchShape {
    buffer: BufferId,
    /// The slowest first.
    axes: Vec<Shortened>,
}

struct Shortened {
    stride: i64,
    extent: i64,
    tile: i64,
}

impl ScratchShape {
    /// Where a position in the first tile goes. With tiles of 4 of the 60 rows of `[2, 60, 100]`,
    /// 6,000 becomes 400.
    fn shrink(&self, position: i64) -> i64 {
        self.axes.iter().fold(position, |position, Shortened { stride, extent, tile }| {
            position / (stride * extent) * (stride * tile) + position % (stride * extent)
        })
    }
}

pub fn scratch_shapes(
    kernel: &Kernel,
    tilings: &[Tiling],
    buffers: &[Buffer],
) -> Vec<ScratchShape> {
    let shape = |&buffer: &BufferId| {
        let writer = kernel.drafts.iter().position(|draft| draft.store().buffer == buffer);
        let writer = writer.expect("scratch has a writer");
        let position = &kernel.drafts[writer].store().position;
        // A transposed tile has its final shape already.
        let tiled = tilings.iter().filter(|_| buffers[buffer].home == Home::Temporaries);
        let shortened = |Tiling { axis, length }: &Tiling| Shortened {
            stride: axis.stride(writer, position),
            extent: axis.extent,
            tile: *length,
        };
        let mut axes: Vec<_> = tiled.map(shortened).collect();
        axes.sort_by_key(|axis| std::cmp::Reverse(axis.stride));
        ScratchShape { buffer, axes }
    };
    kernel.scratch.iter().map(shape).collect()
}

/// Moves these values to scratch, where all start at 0 until they are [placed](place_scratch).
pub fn shrink_scratch(shapes: &[ScratchShape], drafts: &mut [TiledDraft], buffers: &mut [Buffer]) {
    for shape in shapes {
        let walks = drafts.iter_mut().flat_map(|draft| &mut draft.loops.walks);
        for walk in walks.filter(|walk| walk.buffer == shape.buffer) {
            walk.offset = shape.shrink(walk.offset);
            walk.strides.iter_mut().for_each(|stride| *stride = shape.shrink(*stride));
            walk.tile_strides.fill(0);
        }
        let buffer = &mut buffers[shape.buffer];
        *buffer =
            Buffer { home: Home::Scratch, start: 0, len: shape.shrink(buffer.len), ..*buffer };
    }
}

/// Gives each value in scratch its start, and returns the size of all. A value takes the room of one that no later nest
/// reads. Products run in turn, so all have their work area right behind the values.
pub fn place_scratch(nests: &mut [Nest], buffers: &mut [Buffer]) -> usize {
    let mut last_use = FxHashMap::default();
    for (number, nest) in nests.iter().enumerate() {
        // A product reads until its epilogue has ended.
        let end = number + usize::from(nest.work.has_epilogue());
        let in_scratch = nest.pointers.iter().filter(|pointer| pointer.home == Home::Scratch);
        last_use.extend(in_scratch.map(|pointer| (pointer.buffer, end)));
    }
    let mut holes = Holes::new();
    let mut alive: Vec<(BufferId, Range<i128>)> = Vec::new();
    let mut size = 0;
    for (number, nest) in nests.iter_mut().enumerate() {
        for pointer in nest.pointers.iter_mut().filter(|pointer| pointer.home == Home::Scratch) {
            let buffer = &mut buffers[pointer.buffer];
            if alive.iter().all(|(id, _)| *id != pointer.buffer) {
                let room = holes.take_snugly(padded_bytes(buffer).into());
                buffer.start = i64::try_from(room.start).unwrap_or(i64::MAX);
                size = size.max(room.end);
                alive.push((pointer.buffer, room));
            }
            pointer.offset = pointer.offset.saturating_add(buffer.start as isize);
        }
        alive
            .extract_if(.., |(id, _)| last_use[id] == number)
            .for_each(|(_, room)| holes.give_back(room));
    }
    let value_bytes = i64::try_from(size).unwrap_or(i64::MAX) as usize;
    let mut work_bytes = 0;
    for nest in nests {
        if let Work::Product { gemm, work_start, .. } = &mut nest.work {
            *work_start = value_bytes;
            work_bytes = work_bytes.max(gemm.work_area().bytes());
        }
    }
    value_bytes.saturating_add(work_bytes)
}

/// Sets the start of each temporary, and returns the size of the block.
pub fn place_temporaries(kernels: &[Kernel], buffers: &mut [Buffer]) -> usize {
    let mut last_use = vec![0; buffers.len()];
    for (number, kernel) in kernels.iter().enumerate() {
        kernel
            .drafts
            .iter()
            .flat_map(|draft| &draft.regions)
            .for_each(|access| last_use[access.buffer] = number);
    }

    let mut expiring = vec![Vec::new(); kernels.len()];
    let mut is_placed = vec![false; buffers.len()];
    let mut holes = Holes::new();
    let mut size = 0;
    for (number, kernel) in kernels.iter().enumerate() {
        let mut results: Vec<_> = kernel.drafts.iter().map(|draft| draft.store().buffer).collect();
        results.dedup();
        results.retain(|id| buffers[*id].home == Home::Temporaries && !kernel.scratch.contains(id));
        // The border of a padded value has a kernel of its own.
        results.retain(|&id| !std::mem::replace(&mut is_placed[id], true));
        for result in results {
            let buffer = &mut buffers[result];
            let room = holes.take(padded_bytes(buffer).into());
            // No allocation of a size that saturates can succeed.
            buffer.start = i64::try_from(room.start).unwrap_or(i64::MAX);
            size = size.max(room.start + i128::from(buffer.len) * buffer.dtype.size() as i128);
            expiring[last_use[result]].push(room);
        }
        std::mem::take(&mut expiring[number]).into_iter().for_each(|room| holes.give_back(room));
    }
    usize::try_from(size).unwrap_or(usize::MAX)
}
