//! How a graph is compiled and run.

use crate::{Error, ErrorKind, Pool, Result};
use std::fmt;
use std::sync::Arc;
use stridefuse_codegen::{Emitter, Isa};

/// What runs a program. All JIT back ends give the same bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// The fastest JIT that this machine can run. There is one on x86-64 and on aarch64.
    #[default]
    Auto,
    /// The oracle: plain, slow, and independent of the planner.
    Interpreter,
    /// 128-bit vectors on any x86-64 or aarch64.
    Cranelift,
    /// 256-bit vectors on x86-64 with AVX2, FMA and F16C. Cranelift takes the loops that it
    /// declines, and `explain` says which.
    Avx2,
    /// 512-bit vectors on x86-64 with AVX-512 F, VL, BW and DQ. It takes the same loops as
    /// [`Self::Avx2`].
    Avx512,
}

impl Backend {
    const ALL: [Self; 5] =
        [Self::Auto, Self::Interpreter, Self::Cranelift, Self::Avx2, Self::Avx512];

    /// The spelling on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Interpreter => "interp",
            Self::Cranelift => "cranelift",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        }
    }

    /// The back end with this [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|backend| backend.name() == name)
    }

    /// Whether programs can be compiled for it on this machine.
    pub fn is_available(self) -> bool {
        self.resolve().is_ok()
    }

    pub(super) fn resolve(self) -> Result<Self> {
        self.among(|jit| jit.emitter().is_supported())
    }

    /// What it stands for on a machine where these JITs `can_run`.
    fn among(self, can_run: impl Fn(Self) -> bool) -> Result<Self> {
        let fastest =
            || [Self::Avx512, Self::Avx2, Self::Cranelift].into_iter().find(|&jit| can_run(jit));
        let (chosen, cpu) = match self {
            Self::Interpreter => return Ok(self),
            Self::Auto => (fastest(), "is neither x86-64 nor aarch64"),
            _ if can_run(self) => return Ok(self),
            Self::Cranelift => (None, "is neither x86-64 nor aarch64"),
            Self::Avx2 => (None, "lacks AVX2, FMA or F16C"),
            Self::Avx512 => (None, "lacks AVX-512 F, VL, BW or DQ"),
        };
        chosen.ok_or_else(|| {
            let help = match fastest() {
                Some(_) => "`auto` picks the fastest that can",
                None => "only the interpreter, `interp`, can",
            };
            let found = format_args!("{self}, on a CPU that {cpu}");
            Error::new(ErrorKind::Backend, "a back end that can run here", found).with_help(help)
        })
    }

    /// What makes its code on this machine. The interpreter is explained as the fastest JIT is.
    pub(super) fn emitter(self) -> Emitter {
        match self {
            Self::Auto | Self::Interpreter => {
                Self::Auto.resolve().map_or(Emitter::Cranelift, Self::emitter)
            }
            Self::Cranelift => Emitter::Cranelift,
            Self::Avx2 => Emitter::X86(Isa::host_avx2()),
            Self::Avx512 => Emitter::X86(Isa::host_avx512()),
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Settings for [`Graph::compile_with`](crate::Graph::compile_with).
///
/// ```
/// use stridefuse::{Backend, Options};
///
/// let options = Options::new().backend(Backend::Cranelift).threads(1);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(super) backend: Backend,
    pub(super) threads: usize,
    pub(super) pool: Option<Arc<dyn Pool>>,
    pub(super) keep_layout: bool,
    pub(super) dims: Vec<(String, usize)>,
}

impl Options {
    /// The fastest back end, every thread of the current rayon pool, and row-major results.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the back end.
    pub fn backend(self, backend: Backend) -> Self {
        Self { backend, ..self }
    }

    /// Uses at most this many threads, the calling one included. The others come from the rayon
    /// pool that the call is made in, or else from the global one. With 1, rayon is never touched;
    /// 0 means as many as the pool has. Small calls stay on the calling thread.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Takes the threads from this pool, and never touches rayon.
    pub fn pool(self, pool: impl Pool + 'static) -> Self {
        Self { pool: Some(Arc::new(pool)), ..self }
    }

    /// Has [`Program::eval`](crate::Program::eval) give an output the order of axes in memory that
    /// the first dense input of its shape has, so that a transposed input runs as fast as a
    /// contiguous one.
    pub fn keep_layout(self, keep_layout: bool) -> Self {
        Self { keep_layout, ..self }
    }

    /// Fixes a named dimension for every call. Only one that no tensor's shape has needs this.
    pub fn dim(mut self, name: &str, size: usize) -> Self {
        self.dims.push((name.into(), size));
        self
    }
}

#[cfg(test)]
#[test]
fn a_cpu_without_a_jit_has_only_the_interpreter() {
    for backend in [Backend::Auto, Backend::Cranelift] {
        let error = backend.among(|_| false).unwrap_err();
        assert!(error.found().ends_with("neither x86-64 nor aarch64"), "{error}");
        assert_eq!(error.help(), Some("only the interpreter, `interp`, can"));
    }
    assert_eq!(Backend::Interpreter.among(|_| false), Ok(Backend::Interpreter));
    assert_eq!(Backend::Auto.among(|jit| jit == Backend::Cranelift), Ok(Backend::Cranelift));
}
