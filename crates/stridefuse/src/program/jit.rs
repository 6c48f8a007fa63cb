//! Makes plans and code on demand, and keeps them.

use super::interface::Interface;
use super::lru::Lru;
use crate::runtime::{Call, Executable, Signature, Workspace};
use crate::{Backend, Error, ErrorKind, Result};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use stridefuse_codegen::{Code, CodegenError, Emitter};
use stridefuse_plan::body::Body;
use stridefuse_plan::lanes::Leaf;
use stridefuse_plan::plan::{Listing, Nest, Plan};

const CACHED_PLANS: usize = 256;
const CACHED_LEAVES: usize = 256;

/// How much compiling a program has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Plans made. Each new combination of shapes and strides takes one.
    pub plans: usize,
    /// Loop bodies compiled to machine code.
    pub leaves: usize,
}

/// No lock is held while a kernel runs, and none is held while another is taken.
pub(super) struct Jit {
    backend: Backend,
    warm: Mutex<Warm>,
    leaves: Mutex<Leaves>,
}

struct Warm {
    plans: Lru<Arc<Executable>>,
    made: usize,
    /// One for each call that has run at the same time as others.
    idle: Vec<Workspace>,
}

struct Leaves {
    code: Lru<(Body, Arc<Code>)>,
    made: usize,
}

/// A panic elsewhere leaves a cache as valid as it was.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A body's Lanes, the emitter that takes them, and why the back end's own declined, if it did.
pub(super) fn lower(body: &Body, backend: Backend) -> (Leaf, Emitter, Option<&'static str>) {
    let lower = |emitter: Emitter| stridefuse_plan::lower(body, emitter.converts_f16());
    let emitter = if backend == Backend::Avx2 { Emitter::Avx2 } else { Emitter::Cranelift };
    let leaf = lower(emitter);
    match emitter.declines(&leaf) {
        None => (leaf, emitter, None),
        reason => (lower(Emitter::Cranelift), Emitter::Cranelift, reason),
    }
}

pub(super) fn backend_error(error: CodegenError) -> Error {
    Error::new(ErrorKind::Backend, "machine code", format_args!("none: {error}"))
}

impl Jit {
    pub fn new(backend: Backend) -> Self {
        let warm = Warm { plans: Lru::new(CACHED_PLANS), made: 0, idle: Vec::new() };
        Self {
            backend,
            warm: Mutex::new(warm),
            leaves: Mutex::new(Leaves { code: Lru::new(CACHED_LEAVES), made: 0 }),
        }
    }

    pub fn stats(&self) -> Stats {
        let plans = lock(&self.warm).made;
        Stats { plans, leaves: lock(&self.leaves).made }
    }

    /// The executable for `call`, and a workspace to [`release`](Self::release) afterwards.
    #[inline]
    pub fn acquire(
        &self,
        interface: &Interface,
        call: Call,
    ) -> Result<(Arc<Executable>, Workspace)> {
        let mut warm = lock(&self.warm);
        let matches = |known: &Arc<Executable>| known.signature.matches(call);
        let known = warm.plans.latest().filter(|known| matches(known)).cloned();
        let executable = match known.or_else(|| warm.plans.find(call.hash(), matches).cloned()) {
            Some(known) => known,
            None => {
                drop(warm);
                let made = Arc::new(self.make(interface, call)?);
                warm = lock(&self.warm);
                warm.plans.insert(call.hash(), made.clone());
                warm.made += 1;
                made
            }
        };
        let idle = warm.idle.pop_if(|_| executable.needs_workspace());
        Ok((executable, idle.unwrap_or_default()))
    }

    #[inline]
    pub fn release(&self, executable: &Executable, workspace: Workspace) {
        if executable.needs_workspace() {
            lock(&self.warm).idle.push(workspace);
        }
    }

    #[cold]
    fn make(&self, interface: &Interface, call: Call) -> Result<Executable> {
        let (_, shapes) = interface.resolve_call(call)?;
        let layouts: smallvec::SmallVec<[_; 8]> =
            call.tensors().map(|(_, layout)| layout).collect();
        let plan = stridefuse_plan::plan(&interface.graph, &shapes, &interface.ports, &layouts)?;
        Executable::new(Signature::of(call), plan, &interface.ports, |plan, nest| {
            self.code(interface, plan, nest)
        })
    }

    fn code(&self, interface: &Interface, plan: &Plan, nest: &Nest) -> Result<Arc<Code>> {
        let hash = FxBuildHasher.hash_one(&nest.body);
        let mut leaves = lock(&self.leaves);
        if let Some((_, code)) = leaves.code.find(hash, |(body, _)| *body == nest.body) {
            return Ok(code.clone());
        }
        let listing = Listing { plan, graph: &interface.graph, ports: &interface.ports };
        let name = listing.symbol(nest);
        let (leaf, emitter, _) = lower(&nest.body, self.backend);
        let code = Arc::new(Code::compile(emitter, &leaf, &name).map_err(backend_error)?);
        leaves.code.insert(hash, (nest.body.clone(), code.clone()));
        leaves.made += 1;
        Ok(code)
    }
}
