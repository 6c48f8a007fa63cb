//! The schedule: loop order, stride classes and the place of each buffer.
//!
//! | Module | Job |
//! |---|---|
//! | `transpose` | Adds transposing copies to a lone draft, and tiles that suit them |
//! | `loops` | A draft's loops within one tile, in memory order |
//! | `memory` | Places temporaries and scratch |
//! | `combine` | Makes one loop of two that run on the same elements |
//! | `form`, `unroll` | Decide which way the vectors of a loop run |
//! | `classify` | Gives each of its pointers a stride class |
//! | `routines`, `products` | Order the loops as those two kinds of work take them |
//! | `epilogue` | Lets a product do the work of the loop after it |
//! | `traffic` | Adds prefetches and streaming stores |

mod classify;
mod combine;
mod epilogue;
mod form;
mod loops;
mod memory;
mod products;
mod routines;
mod traffic;
mod transpose;
mod unroll;

use crate::flow::{FixedLengths, Flow};
use crate::fuse::{Draft, DraftWork};
use crate::group::{Kernel, SharedAxis, Tiling};
use crate::plan::{Buffer, Nest, Plan, Sweep, Task, TileAxis};
use loops::Loops;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use stridefuse_ir::NodeId;
use stridefuse_lanes::Machine;

/// A draft within one tile, on its way to becoming a nest.
struct TiledDraft {
    loops: Loops,
    work: DraftWork,
    nodes: Vec<NodeId>,
}

/// What the choices for a nest depend on, beside its loops.
struct Setting<'a> {
    machine: Machine,
    fixed: FixedLengths,
    buffers: &'a [Buffer],
}

/// The plan that runs `kernels`.
pub fn schedule(flow: Flow, kernels: Vec<Kernel>) -> Plan {
    let Flow { mut buffers, constants, checks, machine, fixed, .. } = flow;
    let temporary_bytes = memory::place_temporaries(&kernels, &mut buffers);
    let mut plan =
        Plan { machine, buffers, constants, tasks: Vec::new(), temporary_bytes, scratch_bytes: 0 };

    // Indices that are computed are checked right after their kernel, and the others first of all.
    let mut tasks = Vec::new();
    let mut waiting = FxHashMap::<_, Vec<_>>::default();
    for check in checks {
        match plan.buffers[check.buffer].reason {
            Some(_) => waiting.entry(check.buffer).or_default().push(Task::Check(check)),
            None => tasks.push(Task::Check(check)),
        }
    }
    for kernel in kernels {
        let result = kernel.drafts[kernel.drafts.len() - 1].store().buffer;
        // Pieces are better cut each on its own if they have no axis in common, or need transposing.
        let transposes =
            || kernel.drafts.iter().any(|draft| draft.needs_transposing(&plan.buffers, fixed));
        let apart = kernel.scratch.is_empty()
            && (kernel.drafts.len() == 1 || kernel.axes.is_empty() || transposes());
        let sweeps = if apart {
            kernel.drafts.into_iter().map(|draft| lone_sweep(draft, fixed, &mut plan)).collect()
        } else {
            let tilings = kernel.tilings(&plan.buffers, &plan.machine);
            vec![sweep(kernel, &tilings, fixed, &mut plan)]
        };
        tasks.push(Task::Kernel(sweeps));
        tasks.extend(waiting.remove(&result).unwrap_or_default());
    }
    plan.tasks = tasks;
    plan.assign_threads(0.0);
    plan
}

fn lone_sweep(draft: Draft, fixed: FixedLengths, plan: &mut Plan) -> Sweep {
    let draft = loops::simplify(draft, &plan.buffers);
    if let Some(transposed) = transpose::Transposed::find(&draft, &plan.buffers, fixed) {
        let tiles = transposed.tiles(&draft);
        let kernel = transposed.kernel(draft, &tiles, &mut plan.buffers);
        let tilings = transpose::tilings(&kernel, &tiles);
        return sweep(kernel, &tilings, fixed, plan);
    }
    let kernel =
        Kernel { axes: SharedAxis::all_of(&draft), drafts: vec![draft], scratch: Vec::new() };
    let tilings = kernel.tilings(&plan.buffers, &plan.machine);
    sweep(kernel, &tilings, fixed, plan)
}

fn sweep(kernel: Kernel, tilings: &[Tiling], fixed: FixedLengths, plan: &mut Plan) -> Sweep {
    let machine = plan.machine;
    let bytes = kernel.bytes(&plan.buffers);
    let nanoseconds = kernel.nanoseconds(&plan.buffers, &machine);

    let shapes = memory::scratch_shapes(&kernel, tilings, &plan.buffers);
    let mut drafts = Vec::with_capacity(kernel.drafts.len());
    for (number, draft) in kernel.drafts.into_iter().enumerate() {
        let loops = Loops::new(&draft, number, tilings, &plan.buffers);
        drafts.push(TiledDraft { loops, work: draft.work, nodes: draft.nodes });
    }
    memory::shrink_scratch(&shapes, &mut drafts, &mut plan.buffers);
    drafts.iter_mut().for_each(|draft| draft.loops.sort_and_merge());

    let setting = Setting { machine, fixed, buffers: &plan.buffers };
    let mut nests: Vec<Nest> = Vec::with_capacity(drafts.len());
    let mut later = VecDeque::from(combine::neighbours(drafts, &setting));
    while let Some(TiledDraft { mut loops, work, nodes }) = later.pop_front() {
        match work {
            DraftWork::Loop(mut body) => {
                form::choose(&mut loops, &mut body, &setting);
                nests.push(classify::into_nest(&loops, body, nodes, &setting));
            }
            DraftWork::Routine(routine) => {
                nests.push(routines::into_nest(loops, routine, nodes, setting.buffers))
            }
            DraftWork::Product(product) => {
                nests.extend(products::into_nests(loops, &product, nodes, &mut later, &setting))
            }
        }
    }
    let scratch_bytes = memory::place_scratch(&mut nests, &mut plan.buffers);
    plan.scratch_bytes = plan.scratch_bytes.max(scratch_bytes);

    let axis = |tiling: &Tiling| TileAxis {
        extent: tiling.axis.extent as usize,
        tile: tiling.length as usize,
    };
    let mut sweep =
        Sweep { axes: tilings.iter().map(axis).collect(), nests, nanoseconds, threads: 1 };
    traffic::add_hints(&mut sweep, bytes, &plan.buffers, &machine);
    sweep
}
