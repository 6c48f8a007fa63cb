//! The machine code of loop bodies and microkernels.

use crate::{Error, ErrorKind, Result};
use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::sync::Arc;
use stridefuse_codegen::{Code, CodegenError, Emitter, Target};
use stridefuse_lanes::Leaf;
use stridefuse_plan::body::Body;
use stridefuse_plan::plan::LeafSource;
use stridefuse_plan::product::Microkernel;

/// Code that no plan uses any more is kept until there are this many leaves.
const SPARE_LEAVES: usize = 256;

/// A leaf, and what takes it.
pub struct Lowered {
    pub leaf: Leaf,
    pub emitter: Emitter,
    /// Why the emitter that was asked declined, if it did.
    pub declined: Option<&'static str>,
}

pub fn lower(source: LeafSource, emitter: Emitter) -> Lowered {
    let lower_for = |emitter: Emitter| source.lower(emitter.machine(Target::Host).abilities);
    let leaf = lower_for(emitter);
    match emitter.declines(&leaf) {
        None => Lowered { leaf, emitter, declined: None },
        declined => {
            Lowered { leaf: lower_for(Emitter::Cranelift), emitter: Emitter::Cranelift, declined }
        }
    }
}

pub fn backend_error(error: CodegenError) -> Error {
    match error {
        CodegenError::Memory(cause) => {
            Error::new(ErrorKind::Backend, "executable memory", format_args!("a refusal: {cause}"))
                .with_help("where the system forbids a JIT, the `interp` back end still runs")
        }
        _ => Error::new(ErrorKind::Backend, "machine code", format_args!("none: {error}")),
    }
}

/// The code that one emitter has made for a program.
#[derive(Default)]
pub struct Leaves {
    bodies: Cache<Body>,
    /// With the body of the epilogue, if they have one.
    microkernels: Cache<(Microkernel, Option<Body>)>,
    pub made: usize,
}

impl Leaves {
    /// The code of `source`. If it is new, a profiler will know it by `name`.
    pub fn code(
        &mut self,
        source: LeafSource,
        emitter: Emitter,
        name: impl FnOnce() -> String,
    ) -> Result<Arc<Code>> {
        let compile = || {
            let Lowered { leaf, emitter, .. } = lower(source, emitter);
            let code = Code::compile(emitter, &leaf, &name()).map_err(backend_error)?;
            self.made += 1;
            Ok(code)
        };
        match source {
            LeafSource::Body(body) => self.bodies.get_or_compile(body, compile),
            LeafSource::Microkernel(microkernel, epilogue) => {
                self.microkernels.get_or_compile(&(microkernel, epilogue.cloned()), compile)
            }
        }
    }
}

struct Cache<K> {
    code: FxHashMap<K, Arc<Code>>,
    /// How many were in use when the others were last dropped.
    in_use: usize,
}

impl<K> Default for Cache<K> {
    fn default() -> Self {
        Self { code: FxHashMap::default(), in_use: 0 }
    }
}

impl<K: Clone + Eq + Hash> Cache<K> {
    fn get_or_compile(
        &mut self,
        key: &K,
        compile: impl FnOnce() -> Result<Code>,
    ) -> Result<Arc<Code>> {
        if let Some(code) = self.code.get(key) {
            return Ok(code.clone());
        }
        if self.code.len() >= 2 * self.in_use + SPARE_LEAVES {
            self.code.retain(|_, code| Arc::strong_count(code) > 1);
            self.in_use = self.code.len();
        }
        let code = Arc::new(compile()?);
        self.code.insert(key.clone(), code.clone());
        Ok(code)
    }
}
