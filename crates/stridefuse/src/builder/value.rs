//! The handle to a node.

use super::operand::Term;
use super::{AxisSize, Graph};
use crate::DType;
use smallvec::SmallVec;
use std::fmt;
use stridefuse_ir::{List, Node, NodeId, Op};

/// A tensor in a [`Graph`]. Its methods and operators add nodes, and compute nothing yet.
///
/// - Operands broadcast by NumPy's rules, and must have one dtype; [`cast`](Self::cast) converts.
/// - A plain number takes the dtype of the value beside it. On the left of an operator it is an
///   `f64`, an `i64`, or an `f32` if the value is borrowed: `scale * &x`. Elsewhere it is any
///   [`Number`](crate::Number).
/// - `x += y` makes `x` the sum's value, and writes to no memory; [`Graph::store`] does that.
/// - A negative axis counts from the end.
/// - Arithmetic on `f16` and `bf16` carries `f32`, and rounds at an output, a store or a `cast`.
/// - Integers wrap. `/` and `%` truncate, and give 0 for a divisor of 0. A shift by the width or
///   more, or by a negative count, shifts everything out.
///
/// ```
/// let graph = stridefuse::Graph::new();
/// let x = graph.input::<f32>("x", ("rows", 8));
/// let left = x.slice(-1, ..4);
/// let right = x.slice(-1, 4..);
/// graph.output("y", graph.concat(&[-right, 0.5 * left.exp()], -1));
/// graph.check()?;
/// # Ok::<(), stridefuse::Error>(())
/// ```
#[derive(Clone, Copy)]
#[must_use = "a value does nothing unless it reaches an output or a store"]
pub struct Value<'g> {
    pub(super) graph: &'g Graph,
    /// `None` once the graph has failed.
    pub(super) node: Option<NodeId>,
}

impl<'g> Value<'g> {
    /// The graph that the value belongs to.
    pub fn graph(self) -> &'g Graph {
        self.graph
    }

    /// The type of the elements. For a value built after the graph's first error it is `f32`.
    pub fn dtype(self) -> DType {
        self.inspect(|node| node.dtype).unwrap_or(DType::F32)
    }

    /// The size of each axis. A value built after the graph's first error has none.
    ///
    /// ```
    /// let graph = stridefuse::Graph::new();
    /// let x = graph.input::<f32>("x", ("tokens", 4, 64));
    /// assert_eq!(x.shape()[2].fixed(), Some(64));
    /// assert_eq!(format!("{:?}", x.reshape((-1, 64)).shape()), "[4*tokens, 64]");
    /// graph.output("y", x.sum(-1).broadcast(x.shape()));
    /// graph.check()?;
    /// # Ok::<(), stridefuse::Error>(())
    /// ```
    pub fn shape(self) -> Vec<AxisSize> {
        self.inspect(|node| node.shape.iter().cloned().map(AxisSize).collect()).unwrap_or_default()
    }

    /// The number of axes.
    pub fn rank(self) -> usize {
        self.inspect(|node| node.shape.len()).unwrap_or(0)
    }

    /// Names the value in the text form, in plans and in errors. An input keeps its own name.
    #[track_caller]
    pub fn named(self, name: &str) -> Self {
        self.graph.edit(|nodes, _| nodes.set_name(self.graph.node(self)?, name));
        self
    }

    pub(super) fn inspect<T>(self, read: impl FnOnce(&Node) -> T) -> Option<T> {
        self.node.map(|node| read(&self.graph.nodes.borrow()[node]))
    }

    /// `op(self, others..)`.
    #[track_caller]
    pub(super) fn apply(self, op: Op, others: &[Term<'g>]) -> Self {
        let mut terms = SmallVec::<[Term; 3]>::from_slice(others);
        terms.insert(0, Term::Value(self));
        self.graph.try_apply(Ok(op), &terms)
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let described =
            self.inspect(|node| format!("{} {}{}", node.op.name(), node.dtype, List(&node.shape)));
        write!(f, "Value({})", described.as_deref().unwrap_or("after an error"))
    }
}
