//! The schedule: tiles, loop order, stride classes and the place of each buffer.

mod loops;
mod memory;
mod tile;
mod traffic;
mod transpose;

use crate::flow::Flow;
use crate::fuse::Draft;
use crate::group::{Kernel, SharedAxis};
use crate::plan::{Buffer, Home, Plan, Sweep, Task, TileAxis};
use loops::Loops;
use rustc_hash::FxHashMap;

/// The plan that runs `kernels`.
pub fn schedule(flow: Flow, kernels: Vec<Kernel>) -> Plan {
    let Flow { mut buffers, constants, checks, machine, .. } = flow;
    let temporary_bytes = memory::place_temporaries(&kernels, &mut buffers);
    let mut plan =
        Plan { machine, buffers, constants, tasks: Vec::new(), temporary_bytes, scratch_bytes: 0 };

    // Indices that are computed are checked right after their kernel, and the others first of all.
    let (mut tasks, mut waiting) = (Vec::new(), FxHashMap::<_, Vec<_>>::default());
    for check in checks {
        match plan.buffers[check.buffer].materialised {
            Some(_) => waiting.entry(check.buffer).or_default().push(Task::Check(check)),
            None => tasks.push(Task::Check(check)),
        }
    }
    for kernel in kernels {
        let result = kernel.drafts[0].store().buffer;
        // Pieces that cannot be cut along any common axis are better cut each on its own.
        let apart =
            kernel.scratch.is_empty() && (kernel.drafts.len() == 1 || kernel.axes.is_empty());
        let sweeps = if apart {
            kernel.drafts.into_iter().rev().map(|nest| lone_sweep(nest, &mut plan)).collect()
        } else {
            let tilings = tile::choose(&kernel, &plan.buffers, &plan.machine);
            vec![sweep(kernel, &tilings, &mut plan)]
        };
        tasks.push(Task::Kernel(sweeps));
        tasks.extend(waiting.remove(&result).unwrap_or_default());
    }
    Plan { tasks, ..plan }
}

fn lone_sweep(nest: Draft, plan: &mut Plan) -> Sweep {
    let nest = loops::simplify(nest, &plan.buffers);
    let (kernel, tilings) = transpose::stage(nest, &mut plan.buffers).unwrap_or_else(|nest| {
        let kernel =
            Kernel { axes: SharedAxis::all_of(&nest), drafts: vec![*nest], scratch: Vec::new() };
        let tilings = tile::choose(&kernel, &plan.buffers, &plan.machine);
        (kernel, tilings)
    });
    sweep(kernel, &tilings, plan)
}

/// `tilings` has the axes to tiling, each with its tile length.
fn sweep(kernel: Kernel, tilings: &[(SharedAxis, i64)], plan: &mut Plan) -> Sweep {
    let bytes = kernel.drafts.iter().map(|nest| nest.bytes(&plan.buffers)).fold(0.0, f64::max);
    let nanoseconds = kernel.drafts.iter().map(|nest| {
        let operations = nest.space.len() as f64 * f64::from(nest.body.cost());
        plan.machine.nanoseconds(nest.bytes(&plan.buffers), operations)
    });
    let nanoseconds = nanoseconds.sum();

    let mut nests: Vec<Loops> = kernel
        .drafts
        .iter()
        .enumerate()
        .map(|(number, nest)| Loops::new(nest, number, tilings))
        .collect();
    let mut scratch_bytes = 0;
    for &id in &kernel.scratch {
        // A transposed tile has its final shape already.
        let is_whole = plan.buffers[id].home == Home::Temporaries;
        let writer = kernel
            .drafts
            .iter()
            .position(|nest| nest.store().buffer == id)
            .expect("scratch has a writer");
        let digit = |(axis, tile): &(SharedAxis, i64)| {
            (axis.stride(writer, &kernel.drafts[writer].store().position), axis.extent, *tile)
        };
        let mut digits: Vec<_> = tilings.iter().filter(|_| is_whole).map(digit).collect();
        digits.sort_by_key(|&(stride, ..)| std::cmp::Reverse(stride));
        // Scratch is the value's row-major form with each cut axis shortened to one tile.
        let shrink = |position: i64| {
            digits.iter().fold(position, |position, (stride, extent, tile)| {
                position / (stride * extent) * (stride * tile) + position % (stride * extent)
            })
        };
        for (loops, nest) in nests.iter_mut().zip(&kernel.drafts) {
            (0..nest.regions.len())
                .filter(|&access| nest.regions[access].buffer == id)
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

    let mut sweep = Sweep {
        axes: tilings
            .iter()
            .map(|(axis, tile)| TileAxis { extent: axis.extent as usize, tile: *tile as usize })
            .collect(),
        nests: nests
            .into_iter()
            .zip(kernel.drafts)
            .rev()
            .map(|(loops, nest)| loops.finish(nest, &plan.buffers))
            .collect(),
        nanoseconds,
    };
    traffic::add_hints(&mut sweep, bytes, &plan.machine);
    sweep
}
