//! All that runs for one kind of call: the plan of the whole graph, or that of each of its parts.

use super::arguments::{ARGUMENT_BYTES, LEAF_LOOPS};
use super::compiled::CompiledTask;
use super::signature::Signature;
use super::threads::SweepSize;
use super::tile::{self, Memory, ThreadArea};
use super::workspace::{ALIGNMENT, Workspace};
use super::{Call, Compiled, Tensors, Threads, indices, tensors_of, threads};
use crate::{Result, View, ViewMut};
use std::mem::{MaybeUninit, discriminant};
use std::sync::Arc;
use stridefuse_ir::Graph;
use stridefuse_plan::parts::{Part, Parts, Passing, Source};
use stridefuse_plan::plan::{Home, Plan, Pointer, Sweep, Task};

/// The most pointers that a direct call keeps on the stack.
const DIRECT_POINTERS: usize = 16;

/// The kind of task that an observer is given to run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Check,
    Kernel,
}

pub struct Executable {
    signature: Signature,
    inputs: usize,
    /// What the segments are of, unless there is one for the whole graph.
    parts: Option<InParts>,
    segments: Vec<Segment>,
    /// For each sweep of each segment.
    sweep_sizes: Vec<SweepSize>,
    segment_of_sweep: Vec<usize>,
    /// The tasks that are run twice: first of all, so that a bad index leaves nothing written.
    early_tasks: Vec<TaskPlace>,
    room: Room,
    most_threads: usize,
    /// If the whole plan is one call of one leaf on the ports, its pointers.
    direct: Option<Vec<DirectPointer>>,
}

struct InParts {
    parts: Arc<Parts>,
    passing: Passing,
}

/// One plan, with the numbers of its first port and sweep among those of all.
struct Segment {
    compiled: Arc<Compiled>,
    first_port: usize,
    first_sweep: usize,
}

#[derive(Clone, Copy)]
struct TaskPlace {
    segment: usize,
    task: usize,
}

struct DirectPointer {
    port: usize,
    offset: isize,
}

/// The bytes in each piece of the workspace, as the segment that needs the most has them.
///
/// ```text
/// | passed | temporaries | arguments | scratch | arguments | scratch | ..
///                        '----- thread 0 ------'----- thread 1 ------'
/// ```
///
/// Scratch is last, so that what ran past its end would leave the workspace, where tests have a guard page.
#[derive(Clone, Copy)]
struct Room {
    /// For the values that pass from part to part.
    passed: usize,
    temporaries: usize,
    /// How many pointers the arguments of a leaf are for.
    pointers: usize,
    scratch: usize,
}

impl Room {
    fn shared_bytes(self) -> usize {
        padded(self.passed).saturating_add(padded(self.temporaries))
    }

    fn thread_bytes(self) -> usize {
        padded(self.scratch.saturating_add(self.pointers * ARGUMENT_BYTES))
    }

    fn bytes(self, threads: usize) -> usize {
        self.shared_bytes().saturating_add(self.thread_bytes().saturating_mul(threads))
    }

    /// In a workspace that begins at `start`.
    #[inline]
    fn area_of(self, start: usize, thread: usize) -> ThreadArea {
        let pointers = start + self.shared_bytes() + thread * self.thread_bytes();
        ThreadArea {
            pointers,
            steps: pointers + self.pointers * size_of::<usize>(),
            scratch: pointers + self.thread_bytes() - self.scratch,
        }
    }
}

impl Executable {
    /// The executable of a whole graph on these `tensors`, of which the first are `inputs`.
    pub fn whole(tensors: &Tensors, inputs: usize, compiled: Compiled) -> Self {
        assert!(compiled.signature.fits(tensors));
        let direct = direct_pointers(&compiled.plan);
        Self { direct, ..Self::of(tensors, inputs, None, vec![Arc::new(compiled)]) }
    }

    /// The same of `parts`, given the plan of each. There is none if a check has to wait for a part that
    /// writes the caller's memory.
    pub fn in_parts(
        tensors: &Tensors,
        inputs: usize,
        parts: &Arc<Parts>,
        passing: Passing,
        plans: Vec<Arc<Compiled>>,
    ) -> Option<Self> {
        assert_eq!(parts.parts.len(), plans.len());
        for (part, compiled) in parts.parts.iter().zip(&plans) {
            assert!(compiled.signature.fits(&tensors_of(part, &passing, tensors)));
        }
        let early_tasks = early_tasks(parts, &plans)?;
        Some(Self {
            early_tasks,
            ..Self::of(tensors, inputs, Some(InParts { parts: parts.clone(), passing }), plans)
        })
    }

    fn of(
        tensors: &Tensors,
        inputs: usize,
        parts: Option<InParts>,
        plans: Vec<Arc<Compiled>>,
    ) -> Self {
        let most =
            |of: fn(&Compiled) -> usize| plans.iter().map(|each| of(each)).max().unwrap_or(0);
        let room = Room {
            passed: parts.as_ref().map_or(0, |parts| parts.passing.bytes),
            temporaries: most(|compiled| compiled.plan.temporary_bytes),
            pointers: most(|compiled| compiled.most_pointers),
            scratch: most(|compiled| compiled.plan.scratch_bytes),
        };
        let mut segments = Vec::new();
        let mut sweep_sizes = Vec::new();
        let mut segment_of_sweep = Vec::new();
        let mut first_port = 0;
        for (number, compiled) in plans.into_iter().enumerate() {
            let first_sweep = sweep_sizes.len();
            for sweep in compiled.plan.kernels().flatten() {
                sweep_sizes.push(SweepSize { tiles: sweep.tiles(), threads: sweep.threads });
                segment_of_sweep.push(number);
            }
            segments.push(Segment { compiled, first_port, first_sweep });
            first_port +=
                parts.as_ref().map_or(0, |in_parts| in_parts.parts.parts[number].ports.len());
        }
        Self {
            signature: Signature::of(tensors.iter().copied()),
            inputs,
            parts,
            segments,
            most_threads: sweep_sizes.iter().map(|size| size.threads).max().unwrap_or(1),
            sweep_sizes,
            segment_of_sweep,
            early_tasks: Vec::new(),
            room,
            direct: None,
        }
    }

    /// Whether it is for this call.
    #[inline]
    pub fn matches(&self, call: Call) -> bool {
        self.signature.matches(self.inputs, call)
    }

    /// Whether it is for a call on these tensors.
    pub fn fits(&self, tensors: &Tensors) -> bool {
        self.signature.fits(tensors)
    }

    /// What it has a plan for each of, unless it has one for the whole graph.
    pub fn parts(&self) -> Option<&Parts> {
        self.parts.as_ref().map(|in_parts| &*in_parts.parts)
    }

    /// Where values pass between those parts.
    pub fn passing(&self) -> Option<&Passing> {
        self.parts.as_ref().map(|in_parts| &in_parts.passing)
    }

    /// Each plan in its turn, with its part unless it is of the whole graph.
    pub fn plans(&self) -> impl Iterator<Item = (&Arc<Compiled>, Option<&Part>)> {
        self.segments
            .iter()
            .enumerate()
            .map(|(number, segment)| (&segment.compiled, self.part(number)))
    }

    fn part(&self, segment: usize) -> Option<&Part> {
        self.parts().map(|parts| &parts.parts[segment])
    }

    /// Runs on these `threads`, and passes each task to `observe` to be run. Returns
    /// `None`, having done nothing, unless the tensors match the signature.
    #[inline]
    pub fn run(
        &self,
        graph: &Graph,
        inputs: &[View],
        targets: &mut [ViewMut],
        threads: &Threads,
        workspace: &mut Workspace,
        mut observe: impl FnMut(Phase, &mut dyn FnMut()),
    ) -> Option<Result<()>> {
        let call = Call { inputs, targets };
        if !self.matches(call) {
            return None;
        }
        let Some(direct) = &self.direct else {
            return Some(self.run_tasks(graph, call, threads, workspace, observe));
        };
        let mut pointers = [MaybeUninit::uninit(); DIRECT_POINTERS];
        for (pointer, &DirectPointer { port, offset }) in pointers.iter_mut().zip(direct) {
            pointer.write(call.address(port).wrapping_add_signed(offset));
        }
        let launch = &self.segments[0].compiled.launches[0];
        // SAFETY: conditions 1 and 2 hold, the plan needs no workspace and has no check, and each
        // of the leaf's pointers has been written.
        observe(Phase::Kernel, &mut || unsafe { launch.call(pointers.as_ptr().cast()) });
        Some(Ok(()))
    }

    /// Whether [`Self::run`] uses its workspace.
    #[inline]
    pub fn needs_workspace(&self) -> bool {
        self.direct.is_none()
    }

    /// Lists the address of each port of each segment. Values pass between parts from `passed` on.
    fn list_ports(&self, call: Call, passed: usize, addresses: &mut Vec<usize>) {
        addresses.clear();
        let Some(InParts { parts, passing }) = &self.parts else {
            return addresses.extend((0..call.len()).map(|port| call.address(port)));
        };
        let sources = parts.parts.iter().flat_map(|part| &part.sources);
        addresses.extend(sources.map(|source| match *source {
            Source::Port(port) => call.address(port),
            Source::Passed(number) => passed + passing.places[number].offset,
        }));
    }

    fn run_tasks(
        &self,
        graph: &Graph,
        call: Call,
        threads: &Threads,
        workspace: &mut Workspace,
        mut observe: impl FnMut(Phase, &mut dyn FnMut()),
    ) -> Result<()> {
        let pool = threads.pool.as_deref();
        let threads = threads.for_call(self.most_threads);
        let start = workspace.room(self.room.bytes(threads))?;
        let Workspace { ports, sorted, .. } = workspace;
        self.list_ports(call, start, ports);
        let memory = |segment: &Segment| Memory {
            ports: &ports[segment.first_port..],
            constants: segment.compiled.plan.constants.as_ptr().expose_provenance(),
            temporaries: start + padded(self.room.passed),
        };
        let run_tiles = |number: usize, tiles, thread: usize| {
            let segment = &self.segments[self.segment_of_sweep[number]];
            let (sweep, launches) = segment.compiled.sweep(number - segment.first_sweep);
            let area = self.room.area_of(start, thread);
            // SAFETY: conditions 1 to 3 were established above and when this was made, and 4 is the order
            // of the tasks. Each thread has its own area, and each tile is given out once.
            unsafe { tile::run(sweep, launches, tiles, &memory(segment), area) }
        };
        let mut run_task = |place: TaskPlace, run_sweep: &dyn Fn(usize)| {
            let segment = &self.segments[place.segment];
            let plan = &segment.compiled.plan;
            match (&segment.compiled.tasks[place.task], &plan.tasks[place.task]) {
                (CompiledTask::Kernel(sweeps), _) => {
                    sweeps.clone().for_each(|sweep| run_sweep(segment.first_sweep + sweep));
                    Ok(())
                }
                (CompiledTask::Check(walk), Task::Check(check)) => {
                    let graph = self.part(place.segment).map_or(graph, |part| &part.graph);
                    // SAFETY: conditions 1 to 3, as above. A temporary's kernel has run before its check.
                    unsafe { indices::check(plan, check, walk, graph, &memory(segment), sorted) }
                }
                (CompiledTask::Check(_), Task::Kernel(_)) => {
                    unreachable!("it was made from a check")
                }
            }
        };

        let mut verdict = Ok(());
        if !self.early_tasks.is_empty() {
            let alone = |sweep: usize| run_tiles(sweep, 0..self.sweep_sizes[sweep].tiles, 0);
            observe(Phase::Check, &mut || {
                verdict = self.early_tasks.iter().try_for_each(|&place| run_task(place, &alone))
            });
        }
        threads::with_workers(&self.sweep_sizes, threads, pool, &run_tiles, |run_sweep| {
            for (segment, Segment { compiled, .. }) in self.segments.iter().enumerate() {
                for (task, kind) in compiled.tasks.iter().enumerate() {
                    std::mem::replace(&mut verdict, Ok(()))?;
                    let is_check = matches!(kind, CompiledTask::Check(_));
                    let phase = if is_check { Phase::Check } else { Phase::Kernel };
                    observe(phase, &mut || {
                        verdict = run_task(TaskPlace { segment, task }, run_sweep)
                    });
                }
            }
            verdict
        })
    }
}

/// The checks of the parts that come after a write to the caller's memory, and the kernels that compute
/// their indices. There are none if those need a value from another part.
fn early_tasks(parts: &Parts, plans: &[Arc<Compiled>]) -> Option<Vec<TaskPlace>> {
    /// The latest part of a kind, and its tasks. The next is mostly alike.
    #[derive(Clone)]
    struct Latest {
        segment: usize,
        tasks: Vec<usize>,
    }
    let first_write = parts.parts.iter().position(Part::writes_a_port).unwrap_or(plans.len());
    let mut latest_of_kind: Vec<Option<Latest>> = vec![None; parts.kinds];
    let mut early = Vec::new();
    for (segment, (part, compiled)) in
        parts.parts.iter().zip(plans).enumerate().skip(first_write + 1)
    {
        if !compiled.tasks.iter().any(|task| matches!(task, CompiledTask::Check(_))) {
            continue;
        }
        let is_alike = |other: &Latest| {
            let their_sources = parts.parts[other.segment].sources.iter().map(discriminant);
            Arc::ptr_eq(&plans[other.segment], compiled)
                && their_sources.eq(part.sources.iter().map(discriminant))
        };
        let latest = &mut latest_of_kind[part.kind];
        if !latest.as_ref().is_some_and(is_alike) {
            let is_ready = |port: usize| matches!(part.sources[port], Source::Port(_));
            *latest = Some(Latest { segment, tasks: compiled.plan.checking_tasks(is_ready)? });
        }
        let tasks = latest.iter().flat_map(|latest| &latest.tasks);
        early.extend(tasks.map(|&task| TaskPlace { segment, task }));
    }
    Some(early)
}

/// Small calls are mostly of this form, and to them the loops over tiles would add much.
fn direct_pointers(plan: &Plan) -> Option<Vec<DirectPointer>> {
    let [Task::Kernel(sweeps)] = &plan.tasks[..] else { return None };
    let [Sweep { axes, nests, .. }] = &sweeps[..] else { return None };
    let [nest] = &nests[..] else { return None };
    let fits = axes.is_empty()
        && plan.scratch_bytes == 0
        && nest.loops.len() <= LEAF_LOOPS
        && nest.pointers.len() <= DIRECT_POINTERS;
    let direct = |pointer: &Pointer| match pointer.home {
        Home::Port(port) => Some(DirectPointer { port, offset: pointer.offset }),
        _ => None,
    };
    fits.then(|| nest.pointers.iter().map(direct).collect())?
}

#[inline]
fn padded(bytes: usize) -> usize {
    bytes.saturating_add(ALIGNMENT - 1) & !(ALIGNMENT - 1)
}
