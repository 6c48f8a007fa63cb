//! The arrays that a plan reads and writes.

use stridefuse_ir::{DType, NodeId};

/// A position in [`Plan::buffers`](super::Plan::buffers).
pub type BufferId = usize;

/// A block of memory that buffers are in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// A tensor of the call. Its address is that of its element `[0, 0, ..]`.
    Port(usize),
    /// Tables that the plan carries.
    Constants,
    /// Values that pass from one kernel to another.
    Temporaries,
    /// Values that live for one tile. Each thread has its own.
    Scratch,
    /// Address 0, for an access that only counts.
    Nowhere,
}

/// An array that kernels read or write.
#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    /// Where it is.
    pub home: Home,
    /// The bytes from the home's address to the lowest element.
    pub start: i64,
    /// The dtype in memory.
    pub dtype: DType,
    /// The elements from the lowest to the highest.
    pub len: i64,
    /// The node that it belongs to.
    pub node: NodeId,
    /// Why it is there, if the call computes what it holds on the way to something else.
    pub reason: Option<Reason>,
    /// The primitive that it holds, if it holds a materialised one.
    pub prim: Option<usize>,
}

impl Buffer {
    /// The memory from its lowest element to its highest.
    pub fn bytes(&self) -> i64 {
        self.len.saturating_mul(self.element_bytes() as i64)
    }

    /// The memory that one element takes.
    pub fn element_bytes(&self) -> usize {
        if self.home == Home::Nowhere { 0 } else { self.dtype.size() }
    }
}

/// Why a value is written to memory and not computed where it is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// It is the result of a reduction.
    Reduction,
    /// A reduction needs it as one unbroken row.
    Reduced,
    /// It is costly, and several passes use it.
    Shared,
    /// It is costly, and a broadcast would repeat it.
    Table,
    /// It is repeated along a short fastest axis.
    Spread,
    /// It is used at many shifted positions.
    Recomputed,
    /// No loops suit both its axes and its user's.
    Conflict,
    /// Its seams would cut the loops into too many pieces.
    Seams,
    /// The body would be too large to compile quickly.
    Size,
    /// It holds indices, which are checked before anything is written.
    Indices,
    /// Rows are gathered from it.
    Gathered,
    /// Its fast axis is not the output's.
    Transposed,
    /// It is an operand of a matrix product.
    Multiplied,
    /// The same, with rows of so many elements that are [dealt](crate::product::dealt_position).
    Dealt(usize),
    /// It reads memory that a store overwrites.
    Overwritten,
}
