//! The checks of indices that are known only at run time.

use super::BufferId;
use stridefuse_ir::{Layout, NodeId};

/// Indices to check.
#[derive(Debug)]
pub struct Check {
    /// The integer buffer that has them.
    pub buffer: BufferId,
    /// Where they are, from its lowest element.
    pub layout: Layout,
    /// What they must keep to.
    pub limit: Limit,
    /// Whether they are only the lowest or the highest of the graph's indices.
    pub is_extreme: bool,
    /// The node that uses them.
    pub node: NodeId,
}

/// What indices must keep to. A `store` is a position in the graph's stores.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the variants explain their fields")]
pub enum Limit {
    /// Each names one of a table's `rows`.
    Gather { rows: usize },
    /// `length` indices from it fit in `room`.
    Offset { store: usize, length: usize, room: usize },
    /// Each is below `room`, and no two are equal.
    Rows { store: usize, room: usize },
}

impl Limit {
    /// The lowest index that is too high.
    pub fn end(self) -> usize {
        match self {
            Self::Gather { rows: end } | Self::Rows { room: end, .. } => end,
            Self::Offset { length, room, .. } => room + 1 - length,
        }
    }
}
