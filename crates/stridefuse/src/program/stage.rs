//! What an [`Explanation`](crate::Explanation) can show, and for which machine.

/// One form that a graph takes on its way to machine code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stage {
    /// The graph in its text form, without repeated or unused nodes.
    Graph,
    /// A line for each kernel, with its bytes, its threads and any slow path. For a small plan,
    /// [`Self::Loops`] follows.
    Plan,
    /// Each loop body as vector instructions of no particular machine.
    Lanes,
    /// Each loop nest in Cranelift's IR, whichever back end the program uses.
    Clif,
    /// Each loop nest's machine instructions.
    Asm,
    /// The graph in Graphviz's DOT, with its kernels as clusters.
    Dot,
    /// The graph in the planner's few primitives, with views as maps on their edges.
    Flow,
    /// The passes over memory, in their kernels and before tiles are chosen.
    Passes,
    /// Every kernel's tiles, loops and stride classes, and why each value in memory is there.
    Loops,
}

impl Stage {
    const ALL: [Self; 9] = [
        Self::Graph,
        Self::Flow,
        Self::Passes,
        Self::Plan,
        Self::Loops,
        Self::Lanes,
        Self::Clif,
        Self::Asm,
        Self::Dot,
    ];

    /// The spelling on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Graph => "graph",
            Self::Plan => "plan",
            Self::Lanes => "lanes",
            Self::Clif => "clif",
            Self::Asm => "asm",
            Self::Dot => "dot",
            Self::Flow => "flow",
            Self::Passes => "passes",
            Self::Loops => "loops",
        }
    }

    /// The stage with this [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|stage| stage.name() == name)
    }
}

/// The machine that a [`Stage`] is shown for. A named one gives the same text on every host, as a
/// snapshot needs. One of another architecture than the host's takes the cargo feature `cross`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// This machine.
    Host,
    /// x86-64 Linux with AVX2, FMA and F16C.
    X86_64V3,
    /// aarch64 Linux.
    Aarch64,
    /// x86-64 Linux with AVX-512 F, VL, BW and DQ, and no extension of those.
    X86_64V4,
}
