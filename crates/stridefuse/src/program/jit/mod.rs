//! Makes plans and code on demand, and keeps them.

mod leaves;
mod lru;
mod replan;

pub(super) use leaves::{Lowered, backend_error, lower};

use super::interface::Interface;
use crate::Result;
use crate::runtime::{Borrower, Call, Compiled, Executable, Tensors, hash_of};
use leaves::Leaves;
use lru::Lru;
use replan::History;
use smallvec::SmallVec;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use stridefuse_codegen::{Emitter, Target};
use stridefuse_ir::{Bindings, Extents, Graph};
use stridefuse_lanes::Machine;
use stridefuse_plan::plan::Plan;
use stridefuse_plan::ports::Port;

/// A program keeps this many plans, or fewer if they would take more memory than this.
const CACHED_PLANS: usize = 256;
const CACHED_PLAN_BYTES: usize = 64 << 20;

/// How much compiling a program has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Plans made. Each new combination of shapes and strides takes one.
    pub plans: usize,
    /// Loop bodies compiled to machine code.
    pub leaves: usize,
    /// The nodes that those plans were made from. Of a large graph, a new size plans only the nodes
    /// that depend on it, and layers that are alike only once.
    pub nodes: usize,
}

/// No lock is held while a kernel runs, and none is held while another is taken.
pub(super) struct Jit {
    pub borrower: Borrower,
    emitter: Emitter,
    most_plans: usize,
    warm: Mutex<Warm>,
    leaves: Arc<Mutex<Leaves>>,
    /// The code of the emitter that takes the place of `emitter` [for waiting](plan_here).
    waiting_leaves: Arc<Mutex<Leaves>>,
}

struct Warm {
    plans: Lru<Cached>,
    /// By the hash of the inputs' shapes.
    output_shapes: Lru<Arc<[Extents]>>,
    made: usize,
    nodes: usize,
    history: Option<History>,
}

/// An executable, and the fixed dimensions that it was planned for. Its tensors may not show those.
struct Cached {
    executable: Arc<Executable>,
    fixed: Arc<Bindings>,
}

/// A new executable, with the nodes that were planned for it and the memory of their plans.
struct Made {
    executable: Arc<Executable>,
    nodes: usize,
    bytes: usize,
}

/// A plan, and the emitter that is to take it.
pub(super) struct Planned {
    pub plan: Plan,
    pub emitter: Emitter,
}

/// What `plan` makes for `emitter` on this machine. Another emitter takes a whole call for which the
/// widest vectors would only lower the clock.
pub(super) fn plan_here(
    emitter: Emitter,
    plan: impl Fn(Machine) -> Result<Plan>,
) -> Result<Planned> {
    let widest = plan(emitter.machine(Target::Host))?;
    let suffices = |other: &Emitter| widest.only_waits(other.machine(Target::Host).abilities);
    match emitter.for_waiting().filter(suffices) {
        Some(other) => Ok(Planned { plan: plan(other.machine(Target::Host))?, emitter: other }),
        None => Ok(Planned { plan: widest, emitter }),
    }
}

/// A panic elsewhere leaves a cache as valid as it was.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Jit {
    pub fn new(emitter: Emitter) -> Self {
        Self::keeping(CACHED_PLANS, emitter)
    }

    /// One that keeps fewer plans, in as much less memory.
    pub fn keeping(most_plans: usize, emitter: Emitter) -> Self {
        let plans = Lru::new(CACHED_PLAN_BYTES / CACHED_PLANS * most_plans);
        let warm =
            Warm { plans, output_shapes: Lru::new(most_plans), made: 0, nodes: 0, history: None };
        Self {
            emitter,
            most_plans,
            warm: Mutex::new(warm),
            leaves: Arc::default(),
            waiting_leaves: Arc::default(),
            borrower: Borrower::new(),
        }
    }

    /// One for another graph, which shares the machine code of this one.
    pub fn sibling(&self) -> Self {
        Self {
            leaves: self.leaves.clone(),
            waiting_leaves: self.waiting_leaves.clone(),
            ..Self::keeping(self.most_plans, self.emitter)
        }
    }

    pub fn stats(&self) -> Stats {
        let leaves =
            [&self.leaves, &self.waiting_leaves].map(|leaves| lock(leaves).made).iter().sum();
        let warm = lock(&self.warm);
        Stats { plans: warm.made, leaves, nodes: warm.nodes }
    }

    /// Those that an earlier call has kept under this `key`.
    pub fn output_shapes(&self, key: u64) -> Option<Arc<[Extents]>> {
        lock(&self.warm).output_shapes.find(key, |_| true).cloned()
    }

    pub fn keep_output_shapes(&self, key: u64, shapes: Arc<[Extents]>) {
        lock(&self.warm).output_shapes.insert(key, 1, shapes);
    }

    #[inline]
    pub fn executable(&self, interface: &Interface, call: Call) -> Result<Arc<Executable>> {
        let mut warm = lock(&self.warm);
        let matches =
            |cached: &Cached| cached.fixed == interface.fixed && cached.executable.matches(call);
        let share = |cached: &Cached| cached.executable.clone();
        let latest = warm.plans.latest().filter(|cached| matches(cached)).map(share);
        let known = latest.or_else(|| warm.plans.find(hash_of(call.tensors()), matches).map(share));
        drop(warm);
        known.map_or_else(|| self.make_and_keep(interface, call), Ok)
    }

    /// What a call on these `tensors` would run now, if that is in parts. No later call runs otherwise for
    /// having been asked about.
    pub fn in_parts(
        &self,
        interface: &Interface,
        tensors: &Tensors,
    ) -> Result<Option<Arc<Executable>>> {
        let warm = lock(&self.warm);
        let fits =
            |cached: &Cached| cached.fixed == interface.fixed && cached.executable.fits(tensors);
        if let Some(Cached { executable, .. }) =
            warm.plans.peek(hash_of(tensors.iter().copied()), fits)
        {
            return Ok(executable.parts().map(|_| executable.clone()));
        }
        let Some(mut history) = warm.history.clone() else { return Ok(None) };
        drop(warm);
        Ok(history.replan(self, interface, tensors)?.map(|made| made.executable))
    }

    #[cold]
    fn make_and_keep(&self, interface: &Interface, call: Call) -> Result<Arc<Executable>> {
        interface.check_counts(call)?;
        let tensors = Tensors::from_iter(call.tensors());
        let mut history = lock(&self.warm).history.clone();
        let in_parts = match &mut history {
            Some(history) => history.replan(self, interface, &tensors)?,
            None => None,
        };
        let made = match in_parts {
            Some(made) => made,
            None => self.make_whole(interface, &tensors, &mut history)?,
        };
        let mut warm = lock(&self.warm);
        let weight = made.bytes.max(CACHED_PLAN_BYTES / CACHED_PLANS);
        let cached = Cached { executable: made.executable.clone(), fixed: interface.fixed.clone() };
        warm.plans.insert(hash_of(call.tensors()), weight, cached);
        warm.history = history;
        warm.nodes += made.nodes;
        warm.made += 1;
        Ok(made.executable)
    }

    fn make_whole(
        &self,
        interface: &Interface,
        tensors: &Tensors,
        history: &mut Option<History>,
    ) -> Result<Made> {
        let Interface { graph, ports, .. } = interface;
        let sizes = interface.resolve_all(tensors)?;
        let layouts: SmallVec<[_; 8]> = tensors.iter().map(|&(_, layout)| layout).collect();
        let planned =
            plan_here(self.emitter, |machine| interface.request(&sizes, &layouts, machine).plan())?;
        *history = History::after(history.take(), graph, sizes.bindings, &planned);
        let bytes = planned.plan.size_in_memory();
        let compiled = self.compile(planned, graph, ports, tensors)?;
        let executable = Arc::new(Executable::whole(tensors, interface.inputs, compiled));
        Ok(Made { executable, nodes: graph.nodes().len(), bytes })
    }

    fn compile(
        &self,
        planned: Planned,
        graph: &Graph,
        ports: &[Port],
        tensors: &Tensors,
    ) -> Result<Compiled> {
        let Planned { plan, emitter } = planned;
        let leaves = if emitter == self.emitter { &self.leaves } else { &self.waiting_leaves };
        Compiled::new(plan, ports, tensors, |plan, nest, leaf| {
            lock(leaves).code(leaf, emitter, || plan.symbol(nest, leaf, graph, ports))
        })
    }
}
