//! Makes plans and code on demand, and keeps them.

mod leaves;
mod lru;
mod replan;

pub(super) use leaves::{backend_error, lower};

use super::interface::Interface;
use crate::Result;
use crate::runtime::{Borrower, Call, Compiled, Executable, Tensors};
use leaves::Leaves;
use lru::Lru;
use replan::History;
use smallvec::SmallVec;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use stridefuse_codegen::Emitter;
use stridefuse_ir::{Bindings, Graph};
use stridefuse_plan::plan::Plan;
use stridefuse_plan::ports::Port;
use stridefuse_plan::tuning::Machine;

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
    warm: Mutex<Warm>,
    /// The code of `emitter`, and of the one that takes its place [for waiting](plan_here).
    leaves: Mutex<[Leaves; 2]>,
}

struct Warm {
    plans: Lru<Cached>,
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
    history: Option<History>,
    nodes: usize,
    bytes: usize,
}

/// What plans for this emitter are made for.
pub(super) fn machine(emitter: Emitter) -> Machine {
    Machine::with_vectors(emitter.vector_bytes(), emitter.registers(), emitter.has_masks())
}

/// The plan that `plan` makes for `emitter` on this machine, and the emitter that is to take it. That
/// is another one for a whole call, where the widest vectors would only lower the clock.
pub(super) fn plan_here(
    emitter: Emitter,
    plan: impl Fn(Machine) -> Result<Plan>,
) -> Result<(Plan, Emitter)> {
    let own = plan(machine(emitter))?;
    match emitter.for_waiting().filter(|other| own.only_waits(other.abilities())) {
        Some(other) => Ok((plan(machine(other))?, other)),
        None => Ok((own, emitter)),
    }
}

/// A panic elsewhere leaves a cache as valid as it was.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Jit {
    pub fn new(emitter: Emitter) -> Self {
        let warm = Warm { plans: Lru::new(CACHED_PLAN_BYTES), made: 0, nodes: 0, history: None };
        Self {
            emitter,
            warm: Mutex::new(warm),
            leaves: Mutex::default(),
            borrower: Borrower::new(),
        }
    }

    pub fn stats(&self) -> Stats {
        let leaves = lock(&self.leaves).iter().map(|leaves| leaves.made).sum();
        let warm = lock(&self.warm);
        Stats { plans: warm.made, leaves, nodes: warm.nodes }
    }

    #[inline]
    pub fn executable(&self, interface: &Interface, call: Call) -> Result<Arc<Executable>> {
        let mut warm = lock(&self.warm);
        let matches =
            |cached: &Cached| cached.fixed == interface.fixed && cached.executable.matches(call);
        let share = |cached: &Cached| cached.executable.clone();
        let latest = warm.plans.latest().filter(|cached| matches(cached)).map(share);
        let executable = match latest.or_else(|| warm.plans.find(call.hash(), matches).map(share)) {
            Some(known) => known,
            None => {
                let history = warm.history.clone();
                drop(warm);
                let Made { executable: made, history, nodes, bytes } =
                    self.make(interface, call, history)?;
                warm = lock(&self.warm);
                warm.plans.insert(
                    call.hash(),
                    bytes.max(CACHED_PLAN_BYTES / CACHED_PLANS),
                    Cached { executable: made.clone(), fixed: interface.fixed.clone() },
                );
                (warm.history, warm.nodes) = (history, warm.nodes + nodes);
                warm.made += 1;
                made
            }
        };
        Ok(executable)
    }

    #[cold]
    fn make(
        &self,
        interface: &Interface,
        call: Call,
        mut history: Option<History>,
    ) -> Result<Made> {
        if let Some(made) =
            history.as_mut().and_then(|history| history.replan(self, interface, call))
        {
            return Ok(Made { history, ..made });
        }
        let (sizes, tensors) = (interface.resolve_call(call)?, Tensors::from_iter(call.tensors()));
        let layouts: SmallVec<[_; 8]> = tensors.iter().map(|tensor| tensor.1).collect();
        let (plan, emitter) =
            plan_here(self.emitter, |machine| interface.request(&sizes, &layouts, machine).plan())?;
        let history = History::after(history, &interface.graph, sizes.0, &plan, emitter);
        let (nodes, bytes) = (interface.graph.nodes().len(), plan.own_bytes());
        let compiled =
            self.compile(plan, (&interface.graph, &interface.ports), &tensors, emitter)?;
        Ok(Made { executable: Arc::new(Executable::whole(call, compiled)), history, nodes, bytes })
    }

    fn compile(
        &self,
        plan: Plan,
        (graph, ports): (&Graph, &[Port]),
        tensors: &Tensors,
        emitter: Emitter,
    ) -> Result<Compiled> {
        Compiled::new(plan, ports, tensors, |plan, nest, body| {
            let name = || plan.symbol(nest, body, graph, ports);
            lock(&self.leaves)[usize::from(emitter != self.emitter)].code(body, emitter, name)
        })
    }
}
