//! The schedule: tiles, loop order, stride classes and the place of each buffer.

mod loops;
mod memory;
mod tile;

use crate::flow::Flow;
use crate::group::{Axis, Kernel};
use crate::plan::{Buffer, Home, Plan, Step, Sweep, TileAxis};
use loops::Loops;

/// What one thread gets through in a nanosecond, roughly: bytes of cache, and lane operations.
const BYTES_PER_NANOSECOND: f64 = 64.0;
const OPERATIONS_PER_NANOSECOND: f64 = 64.0;

/// The plan that runs `kernels`.
pub fn schedule(flow: Flow, kernels: Vec<Kernel>) -> Plan {
    let Flow { mut buffers, constants, mut checks, .. } = flow;
    let temporary_bytes = memory::place_temporaries(&kernels, &mut buffers);
    let mut plan = Plan { buffers, constants, temporary_bytes, ..Plan::default() };

    let ready = checks.extract_if(.., |check| plan.buffers[check.buffer].materialised.is_none());
    let mut steps: Vec<Step> = ready.map(Step::Check).collect();
    for kernel in kernels {
        let result = kernel.nests[0].store().buffer;
        // Pieces that cannot be cut along any common axis are better cut each on its own.
        let apart =
            kernel.scratch.is_empty() && (kernel.nests.len() == 1 || kernel.axes.is_empty());
        let sweeps = if apart {
            let lone = |nest| {
                let nest = loops::simplify(nest, &plan.buffers);
                sweep(
                    Kernel { axes: Axis::all_of(&nest), nests: vec![nest], scratch: Vec::new() },
                    &mut plan,
                )
            };
            kernel.nests.into_iter().rev().map(lone).collect()
        } else {
            vec![sweep(kernel, &mut plan)]
        };
        steps.push(Step::Kernel(sweeps));
        steps.extend(checks.extract_if(.., |check| check.buffer == result).map(Step::Check));
    }
    Plan { steps, ..plan }
}

fn sweep(kernel: Kernel, plan: &mut Plan) -> Sweep {
    let nanoseconds = kernel.nests.iter().map(|nest| {
        let operations = nest.space.len() as f64 * f64::from(nest.body.cost());
        (nest.bytes(&plan.buffers) / BYTES_PER_NANOSECOND)
            .max(operations / OPERATIONS_PER_NANOSECOND)
    });
    let nanoseconds = nanoseconds.sum();
    let cuts = tile::choose(&kernel, &plan.buffers);

    let mut nests: Vec<Loops> = kernel
        .nests
        .iter()
        .enumerate()
        .map(|(number, nest)| Loops::new(nest, number, &cuts))
        .collect();
    let mut scratch_bytes = 0;
    for &id in &kernel.scratch {
        let mut digits: Vec<_> =
            kernel.nests.iter().enumerate().find(|(_, nest)| nest.store().buffer == id).map_or(
                Vec::new(),
                |(number, nest)| {
                    cuts.iter()
                        .map(|(axis, tile)| {
                            (axis.stride(number, &nest.store().position), axis.extent, *tile)
                        })
                        .collect()
                },
            );
        digits.sort_by_key(|&(stride, ..)| std::cmp::Reverse(stride));
        // Scratch is the value's row-major form with each cut axis shortened to one tile.
        let shrink = |position: i64| {
            digits.iter().fold(position, |position, (stride, extent, tile)| {
                position / (stride * extent) * (stride * tile) + position % (stride * extent)
            })
        };
        for (loops, nest) in nests.iter_mut().zip(&kernel.nests) {
            (0..nest.accesses.len())
                .filter(|&access| nest.accesses[access].buffer == id)
                .for_each(|access| loops.move_to_scratch(access, shrink));
        }
        let buffer = &mut plan.buffers[id];
        *buffer = Buffer {
            home: Home::Scratch,
            start: scratch_bytes,
            len: shrink(buffer.len),
            ..*buffer
        };
        scratch_bytes = scratch_bytes.saturating_add(memory::padded_bytes(buffer));
    }
    plan.scratch_bytes = plan.scratch_bytes.max(scratch_bytes as usize);

    Sweep {
        axes: cuts
            .iter()
            .map(|(axis, tile)| TileAxis { extent: axis.extent as usize, tile: *tile as usize })
            .collect(),
        nests: nests
            .into_iter()
            .zip(kernel.nests)
            .rev()
            .map(|(loops, nest)| loops.finish(nest, &plan.buffers))
            .collect(),
        nanoseconds,
    }
}
