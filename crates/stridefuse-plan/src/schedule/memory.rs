//! Places temporaries in one block, where those that are never alive together share room.

use crate::group::Kernel;
use crate::plan::{Buffer, BufferId};

/// A cache line.
const ALIGNMENT: i64 = 64;

/// The room that `buffer` takes, so that the next one is aligned too.
pub fn padded_bytes(buffer: &Buffer) -> i64 {
    (buffer.len * buffer.dtype.size() as i64 + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT
}

/// Sets the start of each temporary, and returns the size of the block.
pub fn place_temporaries(kernels: &[Kernel], buffers: &mut [Buffer]) -> usize {
    let mut last_use = vec![0; buffers.len()];
    for (number, kernel) in kernels.iter().enumerate() {
        kernel
            .nests
            .iter()
            .flat_map(|nest| &nest.accesses)
            .for_each(|access| last_use[access.buffer] = number);
    }

    // By rising start.
    let mut alive: Vec<BufferId> = Vec::new();
    let mut size = 0;
    for (number, kernel) in kernels.iter().enumerate() {
        let result = kernel.nests[0].store().buffer;
        if buffers[result].materialised.is_none() {
            continue;
        }
        alive.retain(|&buffer| last_use[buffer] >= number);
        let needed = padded_bytes(&buffers[result]);
        let (mut start, mut slot) = (0, 0);
        while let Some(next) = alive.get(slot).map(|&buffer| &buffers[buffer])
            && next.start - start < needed
        {
            (start, slot) = (next.start.saturating_add(padded_bytes(next)), slot + 1);
        }
        alive.insert(slot, result);
        buffers[result].start = start;
        size = size
            .max(start.saturating_add(buffers[result].len * buffers[result].dtype.size() as i64));
    }
    size as usize
}
