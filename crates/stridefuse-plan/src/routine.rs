//! Work that is the same for every graph, and so is written once in Rust.

use stridefuse_ir::op::ScanOp;

/// The place of what a routine reads, among the pointers of its nest.
pub const SOURCE: usize = 0;
/// The place of what it writes.
pub const TARGET: usize = 1;

/// What is done from one source to one target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    /// A copy of long runs, by the system's `memmove`.
    Copy,
    /// A transposing copy. The target is contiguous along loop 0, and the source along loop 1.
    Transpose,
    /// A scan along loop 0, of floats or of signed integers.
    Scan(ScanOp),
    /// The indices of the `count` least integers along loop 0, in their order. They go to the start of a
    /// run of `width` `i64`s, the rest of which is room to work in.
    #[expect(missing_docs, reason = "the variant explains its fields")]
    Order { count: usize, width: usize },
}

impl Routine {
    /// A name for listings.
    pub fn name(self) -> &'static str {
        match self {
            Self::Copy => "a plain copy",
            Self::Transpose => "a transposing copy",
            Self::Scan(ScanOp::Sum) => "running sums along the last",
            Self::Scan(ScanOp::Product) => "running products along the last",
            Self::Scan(ScanOp::Max) => "running maxima along the last",
            Self::Scan(ScanOp::Min) => "running minima along the last",
            Self::Order { .. } => "an ordering of the last",
        }
    }

    /// The consecutive elements that a pointer has in one iteration.
    pub(crate) fn run(self, access: usize) -> usize {
        match self {
            Self::Order { width, .. } if access == TARGET => width,
            _ => 1,
        }
    }

    /// The vector instructions for a vector's worth of elements, beside their load and their store.
    pub(crate) fn arithmetic(self) -> u32 {
        match self {
            Self::Copy | Self::Transpose => 0,
            Self::Scan(_) => 30,
            Self::Order { count, .. } => 10 + 20 * count.ilog2(),
        }
    }
}
