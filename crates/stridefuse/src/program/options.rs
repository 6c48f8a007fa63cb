//! How a graph is compiled and run.

use crate::{Error, ErrorKind, Result};
use std::fmt;
use stridefuse_codegen::{Emitter, Isa};

/// What runs a program. All JIT back ends give the same bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// The fastest JIT that this machine can run.
    #[default]
    Auto,
    /// The oracle: plain, slow, and independent of the planner.
    Interpreter,
    /// 128-bit vectors on any machine that Cranelift supports.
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
        let lacks = match self {
            Self::Auto => {
                return Ok([Self::Avx512, Self::Avx2]
                    .into_iter()
                    .find(|wide| wide.emitter().is_supported())
                    .unwrap_or(Self::Cranelift));
            }
            Self::Interpreter | Self::Cranelift => return Ok(self),
            _ if self.emitter().is_supported() => return Ok(self),
            Self::Avx2 => "AVX2, FMA or F16C",
            Self::Avx512 => "AVX-512 F, VL, BW or DQ",
        };
        let found = format_args!("{self}, on a CPU that lacks {lacks}");
        Err(Error::new(ErrorKind::Backend, "a back end that can run here", found)
            .with_help("`auto` picks the fastest that can"))
    }

    /// What makes its code on this machine. The interpreter is explained as the fastest JIT is.
    pub(super) fn emitter(self) -> Emitter {
        match self {
            Self::Auto | Self::Interpreter => {
                Self::Auto.resolve().map_or(Emitter::Cranelift, Self::emitter)
            }
            Self::Cranelift => Emitter::Cranelift,
            Self::Avx2 => Emitter::X86(Isa::Avx2),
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
