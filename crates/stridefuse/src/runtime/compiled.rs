//! A plan with its machine code.

use super::indices::IndexWalk;
use super::signature::{Signature, Tensors};
use super::tile::Launch;
use crate::{Error, ErrorKind, Result};
use std::ops::Range;
use std::sync::Arc;
use stridefuse_codegen::Code;
use stridefuse_ir::memory::reserve;
use stridefuse_plan::plan::{LeafSource, Nest, Plan, Sweep, Task};
use stridefuse_plan::ports::Port;
use stridefuse_plan::product::MOST_EPILOGUE_OPERANDS;

/// A plan that needs more memory than this is verified only if the system would give that.
const MUCH_MEMORY: usize = 1 << 30;

pub struct Compiled {
    /// What it has been verified for.
    pub signature: Signature,
    pub plan: Plan,
    /// One for each of the plan's nests.
    pub(super) launches: Vec<Launch>,
    /// One for each of its sweeps.
    sweeps: Vec<SweepPlace>,
    /// One for each of its tasks.
    pub(super) tasks: Vec<CompiledTask>,
    pub(super) most_pointers: usize,
}

struct SweepPlace {
    task: usize,
    within_task: usize,
    first_launch: usize,
}

pub(super) enum CompiledTask {
    Check(Box<IndexWalk>),
    /// The numbers of its sweeps among all of the plan.
    Kernel(Range<usize>),
}

impl Compiled {
    /// `compile` must give the code of a leaf of the nest.
    pub fn new(
        plan: Plan,
        ports: &[Port],
        tensors: &Tensors,
        mut compile: impl FnMut(&Plan, &Nest, LeafSource) -> Result<Arc<Code>>,
    ) -> Result<Self> {
        // A product takes longer to verify the larger its operands are.
        let needed_bytes = plan.temporary_bytes.max(plan.scratch_bytes);
        if needed_bytes > MUCH_MEMORY {
            reserve::<u8>(needed_bytes).map_err(|error| error.about("temporaries"))?;
        }
        plan.verify(ports, tensors).map_err(|fault| {
            Error::new(ErrorKind::Backend, "a plan that stays within its buffers", fault)
                .with_help("this is a bug in stridefuse")
        })?;
        let mut launches = Vec::new();
        let mut sweeps = Vec::new();
        let mut tasks = Vec::new();
        for (number, task) in plan.tasks.iter().enumerate() {
            let first_sweep = sweeps.len();
            for (within_task, sweep) in task.sweeps().iter().enumerate() {
                sweeps.push(SweepPlace { task: number, within_task, first_launch: launches.len() });
                for (number, nest) in sweep.nests.iter().enumerate() {
                    let code = nest.leaves().into_iter().map(|leaf| compile(&plan, nest, leaf));
                    launches.push(Launch::new(
                        sweep,
                        number,
                        code.collect::<Result<_>>()?,
                        &plan.machine,
                    ));
                }
            }
            tasks.push(match task {
                Task::Check(check) => CompiledTask::Check(Box::new(IndexWalk::new(check))),
                Task::Kernel(_) => CompiledTask::Kernel(first_sweep..sweeps.len()),
            });
        }
        let pointers_of = |nest: &Nest| {
            nest.pointers.len() + if nest.work.has_epilogue() { MOST_EPILOGUE_OPERANDS } else { 0 }
        };
        let most_pointers = plan.nests().map(pointers_of).max().unwrap_or(0);
        let signature = Signature::of(tensors.iter().copied());
        Ok(Self { signature, plan, launches, sweeps, tasks, most_pointers })
    }

    /// The sweep with this number, and the launches from its first nest on.
    #[inline]
    pub(super) fn sweep(&self, number: usize) -> (&Sweep, &[Launch]) {
        let SweepPlace { task, within_task, first_launch } = self.sweeps[number];
        (&self.plan.tasks[task].sweeps()[within_task], &self.launches[first_launch..])
    }
}
