//! Chooses how large a tile is along each axis, and in which order tiles run.

use super::loops::lead;
use crate::group::{Kernel, SharedAxis};
use crate::plan::Buffer;
use crate::tuning::{MOST_SCATTERED_ROWS, Machine, PAGE_BYTES, SHORTEST_RUN_BYTES, TILE_MULTIPLE};

/// An axis and its tile length.
pub type Tiling = (SharedAxis, i64);

/// The axes to cut. The one that changes fastest is first.
pub fn choose(kernel: &Kernel, buffers: &[Buffer], machine: &Machine) -> Vec<Tiling> {
    let budget = machine.tile_bytes(kernel.drafts.len());
    let bytes = kernel.drafts.iter().map(|draft| draft.bytes(buffers)).fold(1.0, f64::max);
    if bytes <= budget {
        return Vec::new();
    }
    let rows: f64 = kernel.axes.iter().map(|axis| axis.extent as f64).product();
    let mut rows_left = budget / bytes * rows;

    // An axis's step through memory, in the draft that moves the most.
    let (number, draft) = kernel
        .drafts
        .iter()
        .enumerate()
        .find(|(_, draft)| draft.bytes(buffers) >= bytes)
        .expect("one is the largest");
    let lead = &draft.regions[lead(draft, buffers)];
    let step = |axis: &SharedAxis| match axis.stride(number, &lead.position).abs() {
        0 => i64::MAX,
        stride => stride * buffers[lead.buffer].dtype.size() as i64,
    };
    let mut axes: Vec<&SharedAxis> = kernel.axes.iter().collect();
    axes.sort_by_key(|axis| step(axis));

    let mut tilings = Vec::new();
    for axis in axes {
        let scatters = draft.regions.iter().any(|access| {
            axis.stride(number, &access.position).abs()
                * buffers[access.buffer].element_bytes() as i64
                >= PAGE_BYTES
        });
        let wanted = if scatters && step(axis) < PAGE_BYTES {
            rows_left.min(MOST_SCATTERED_ROWS)
        } else {
            rows_left
        };
        let longest = (wanted as i64).max(SHORTEST_RUN_BYTES / step(axis)).max(1) as u64;
        let extent = axis.extent as u64;
        let mut tile = extent.div_ceil(extent.div_ceil(longest));
        if tile > 4 * TILE_MULTIPLE {
            tile = tile.next_multiple_of(TILE_MULTIPLE).min(extent);
        }
        rows_left /= tile as f64;
        if tile < extent {
            tilings.push((axis.clone(), tile as i64));
        }
    }

    // Step first along an axis that a large table is broadcast over: its tile is then still in cache.
    let reuses_a_table = |axis: &SharedAxis| {
        kernel.drafts.iter().enumerate().any(|(number, draft)| {
            let still = draft.regions.iter().filter(|access| {
                access.reach.is_none() && axis.stride(number, &access.position) == 0
            });
            still
                .into_iter()
                .any(|access| draft.footprint(access, buffers) > machine.large_table_bytes())
        })
    };
    tilings.sort_by_key(|(axis, _)| !reuses_a_table(axis));
    tilings
}
