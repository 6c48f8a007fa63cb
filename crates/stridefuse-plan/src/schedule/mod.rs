//! The schedule: tiles, loop order, stride classes and the place of each buffer.

mod loops;
mod memory;
mod tile;
mod traffic;
mod transpose;

use crate::flow::Flow;
use crate::fuse;
use crate::group::{Axis, Kernel};
use crate::plan::{Buffer, Home, Plan, Step, Sweep, TileAxis};
use loops::Loops;
use rustc_hash::FxHashMap;

/// The plan that runs `kernels`.
pub fn schedule(flow: Flow, kernels: Vec<Kernel>) -> Plan {
    let Flow { mut buffers, constants, checks, machine, .. } = flow;
    let temporary_bytes = memory::place_temporaries(&kernels, &mut buffers);
    let mut plan =
        Plan { machine, buffers, constants, steps: Vec::new(), temporary_bytes, scratch_bytes: 0 };

    // Indices that are computed are checked right after their kernel, and the others first of all.
    let (mut steps, mut waiting) = (Vec::new(), FxHashMap::<_, Vec<_>>::default());
    for check in checks {
        match plan.buffers[check.buffer].materialised {
            Some(_) => waiting.entry(check.buffer).or_default().push(Step::Check(check)),
            None => steps.push(Step::Check(check)),
        }
    }
    for kernel in kernels {
        let result = kernel.nests[0].store().buffer;
        // Pieces that cannot be cut along any common axis are better cut each on its own.
        let apart =
            kernel.scratch.is_empty() && (kernel.nests.len() == 1 || kernel.axes.is_empty());
        let sweeps = if apart {
            kernel.nests.into_iter().rev().map(|nest| lone_sweep(nest, &mut plan)).collect()
        } else {
            let cuts = tile::choose(&kernel, &plan.buffers, &plan.machine);
            vec![sweep(kernel, &cuts, &mut plan)]
        };
        steps.push(Step::Kernel(sweeps));
        steps.extend(waiting.remove(&result).unwrap_or_default());
    }
    Plan { steps, ..plan }
}

fn lone_sweep(nest: fuse::Nest, plan: &mut Plan) -> Sweep {
    let nest = loops::simplify(nest, &plan.buffers);
    let (kernel, cuts) = transpose::stage(nest, &mut plan.buffers).unwrap_or_else(|nest| {
        let kernel = Kernel { axes: Axis::all_of(&nest), nests: vec![*nest], scratch: Vec::new() };
        let cuts = tile::choose(&kernel, &plan.buffers, &plan.machine);
        (kernel, cuts)
    });
    sweep(kernel, &cuts, plan)
}

/// `cuts` has the axes to cut, each with its tile length.
fn sweep(kernel: Kernel, cuts: &[(Axis, i64)], plan: &mut Plan) -> Sweep {
    let bytes = kernel.nests.iter().map(|nest| nest.bytes(&plan.buffers)).fold(0.0, f64::max);
    let nanoseconds = kernel.nests.iter().map(|nest| {
        let operations = nest.space.len() as f64 * f64::from(nest.body.cost());
        plan.machine.nanoseconds(nest.bytes(&plan.buffers), operations)
    });
    let nanoseconds = nanoseconds.sum();

    let mut nests: Vec<Loops> = kernel
        .nests
        .iter()
        .enumerate()
        .map(|(number, nest)| Loops::new(nest, number, cuts))
        .collect();
    let mut scratch_bytes = 0;
    for &id in &kernel.scratch {
        // A transposed tile has its final shape already.
        let is_whole = plan.buffers[id].home == Home::Temporaries;
        let writer = kernel
            .nests
            .iter()
            .position(|nest| nest.store().buffer == id)
            .expect("scratch has a writer");
        let digit = |(axis, tile): &(Axis, i64)| {
            (axis.stride(writer, &kernel.nests[writer].store().position), axis.extent, *tile)
        };
        let mut digits: Vec<_> = cuts.iter().filter(|_| is_whole).map(digit).collect();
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

    let mut sweep = Sweep {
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
    };
    traffic::add_hints(&mut sweep, bytes, &plan.machine);
    sweep
}
