//! The graph under construction.

use super::operand::Term;
use super::{Number, Operand, Shape, Size, Value};
use crate::runtime::in_default_mode;
use crate::{DType, Element, Error, ErrorKind, Origin, Result};
use std::cell::{Cell, OnceCell, RefCell};
use std::fmt;
use std::panic::Location;
use stridefuse_ir::op::Composite;
use stridefuse_ir::{self as ir, Axis, NodeId, Op};

/// A computation on tensors: inputs, the ops of [`Value`], and outputs or stores.
///
/// Building never fails on the spot. The graph keeps its first error, with the file and line of
/// the call that caused it, and reports it when it is checked or compiled. Equal subexpressions
/// become one node, and nodes that nothing needs are dropped. `Display` prints the text form.
///
/// ```
/// use stridefuse::Graph;
///
/// let graph = Graph::new();
/// let x = graph.input::<f32>("x", ("rows", 64));
/// let scale = graph.scalar::<f32>("scale");
/// graph.output("y", (1.0 - x * scale).abs());
/// graph.check()?;
///
/// let mask = graph.input::<bool>("mask", [64]);
/// graph.output("z", x * mask);
/// let error = graph.check().unwrap_err();
/// assert_eq!(error.found(), "f32 and bool");
/// # Ok::<(), stridefuse::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub(super) nodes: RefCell<ir::Graph>,
    first_error: OnceCell<Error>,
    /// While an op is being spelt out, where it came from.
    pub(super) origin: Cell<Option<Origin>>,
}

impl Graph {
    /// An empty graph.
    pub fn new() -> Self {
        Self::default()
    }

    /// The graph that `text` describes, in the form of `.sf` files.
    ///
    /// ```
    /// let graph = stridefuse::Graph::parse("x = input f32[n]\ny = mul(x, 2)\noutput y")?;
    /// # Ok::<(), stridefuse::Error>(())
    /// ```
    ///
    /// # Errors
    /// At the first fault, with its line and column.
    pub fn parse(text: &str) -> Result<Self> {
        in_default_mode(|| ir::text::parse(text)).map(Self::over)
    }

    pub(super) fn over(nodes: ir::Graph) -> Self {
        Self { nodes: RefCell::new(nodes), ..Self::default() }
    }

    /// A tensor of `T`s that each call supplies. Calls pass inputs in the order declared.
    #[track_caller]
    pub fn input<T: Element>(&self, name: &str, shape: impl Shape) -> Value<'_> {
        self.input_of(T::DTYPE, name, shape)
    }

    /// [`Self::input`] for a dtype that is not known until run time.
    #[track_caller]
    pub fn input_of(&self, dtype: DType, name: &str, shape: impl Shape) -> Value<'_> {
        self.value(|nodes, origin| {
            let shape =
                shape.dims().map_err(|error| error.about(format_args!("input `{name}`")))?;
            nodes.add(Op::Input(dtype, shape), &[], Some(name), origin)
        })
    }

    /// An input of rank 0: a number that may change from call to call with no new code.
    #[track_caller]
    pub fn scalar<T: Element>(&self, name: &str) -> Value<'_> {
        self.input::<T>(name, ())
    }

    /// A number that is part of the graph, as a value of rank 0. Ops take plain numbers too; this
    /// is for where no operand beside the number gives it a dtype.
    #[track_caller]
    pub fn constant(&self, dtype: DType, number: impl Number) -> Value<'_> {
        self.value(|nodes, origin| {
            self.node_of(number.term(), dtype, nodes, origin).map_err(|e| e.about("`constant`"))
        })
    }

    /// 0, or `false`.
    #[track_caller]
    pub(super) fn zero(&self, dtype: DType) -> Value<'_> {
        self.try_apply(Ok(Op::Constant(dtype, 0)), &[])
    }

    /// 0, 1, 2 and so on, `length` numbers in all.
    #[track_caller]
    pub fn iota(&self, dtype: DType, length: impl Size) -> Value<'_> {
        let op = length.dim().map(|length| Op::Iota(dtype, length));
        self.try_apply(op.map_err(|error| error.about("`iota`")), &[])
    }

    /// Joins `parts` along `axis`. Their other axes must agree.
    #[track_caller]
    pub fn concat<'g>(&'g self, parts: &[Value<'g>], axis: isize) -> Value<'g> {
        let parts: Vec<_> = parts.iter().copied().map(Term::Value).collect();
        self.try_apply(Ok(Op::Concat(Axis(axis))), &parts)
    }

    /// Joins `parts` of one shape along a new axis, which is `axis` of the result.
    #[track_caller]
    pub fn stack<'g>(&'g self, parts: &[Value<'g>], axis: isize) -> Value<'g> {
        // A closure would hide the caller's line from the nodes.
        let mut raised = parts.to_vec();
        for part in &mut raised {
            *part = part.unsqueeze(axis);
        }
        self.concat(&raised, axis)
    }

    /// Uniform `f32` in [0, 1), each a function of the integer scalar `seed` and its row-major index.
    /// The generator is Threefry-2x32 with 20 rounds, so nothing is stored and any part can be
    /// computed alone. Give each draw a seed of its own.
    #[track_caller]
    pub fn random<'g>(&'g self, seed: impl Operand<'g>, shape: impl Shape) -> Value<'g> {
        let op = shape.dims().map(|shape| Op::Composite(Composite::Random(shape)));
        self.try_apply(op.map_err(|error| error.about("`random`")), &[seed.term()])
    }

    /// Makes `value` a result of each call. Calls pass and return outputs in the order declared.
    #[track_caller]
    pub fn output(&self, name: &str, value: Value<'_>) {
        self.edit(|nodes, _| {
            let added = self.node(value).and_then(|node| nodes.add_output(name, node));
            added.map_err(|error| error.about(format_args!("output `{name}`")))
        });
    }

    /// A copy that also has these outputs, named `output.0` and so on. A front end can so compute a value while
    /// it goes on writing this graph.
    #[track_caller]
    pub fn with_outputs(&self, values: &[Value<'_>]) -> Self {
        let copy = self.clone();
        for (number, &value) in values.iter().enumerate() {
            copy.edit(|nodes, _| nodes.add_output(&format!("output.{number}"), self.node(value)?));
        }
        copy
    }

    /// The first mistake so far, even if the graph has no output yet. Values that are made after one have no shape.
    pub fn error(&self) -> Option<&Error> {
        self.first_error.get()
    }

    /// Whether the graph is well formed, as far as that can be known without the sizes of its
    /// named dimensions.
    ///
    /// # Errors
    /// The first error in building it, or that it has no output and no store.
    pub fn check(&self) -> Result<()> {
        if let Some(error) = self.first_error.get() {
            return Err(error.clone());
        }
        let nodes = self.nodes.borrow();
        if nodes.outputs().is_empty() && nodes.stores().is_empty() {
            return Err(Error::new(
                ErrorKind::Graph,
                "a graph with an output or a store",
                "neither",
            ));
        }
        Ok(())
    }

    /// The checked graph, without the nodes that nothing needs.
    pub(crate) fn finish(&self) -> Result<ir::Graph> {
        self.check().map(|()| self.nodes.borrow().pruned())
    }

    /// Runs `change` unless the graph has failed already, and keeps its error.
    #[track_caller]
    pub(super) fn edit<T>(
        &self,
        change: impl FnOnce(&mut ir::Graph, Origin) -> Result<T>,
    ) -> Option<T> {
        if self.first_error.get().is_some() {
            return None;
        }
        let origin = self.origin.get().unwrap_or(Origin::Code(Location::caller()));
        // It may round a literal.
        let changed = in_default_mode(|| change(&mut self.nodes.borrow_mut(), origin));
        changed.map_err(|error| self.first_error.set(error.at(origin))).ok()
    }

    #[track_caller]
    pub(super) fn value(
        &self,
        add: impl FnOnce(&mut ir::Graph, Origin) -> Result<NodeId>,
    ) -> Value<'_> {
        Value { graph: self, node: self.edit(add) }
    }

    /// Adds a node, unless the making of its `op` has failed.
    #[track_caller]
    pub(super) fn try_apply(&self, op: Result<Op>, terms: &[Term<'_>]) -> Value<'_> {
        self.value(|nodes, origin| {
            let op = op?;
            let operands = terms.iter().map(|term| match *term {
                Term::Value(value) => self.node(value).map(ir::Argument::Node),
                Term::Literal(literal) => Ok(ir::Argument::Literal(literal)),
            });
            let operands: Result<Vec<_>> = operands.collect();
            let operands =
                operands.map_err(|error| error.about(format_args!("`{}`", op.name())))?;
            nodes.add(op, &operands, None, origin)
        })
    }

    /// The node of a value, if the value is of this graph. Only a failed graph has values without
    /// a node, and `edit` never runs on one.
    pub(super) fn node(&self, value: Value<'_>) -> Result<NodeId> {
        let node = value.node.filter(|_| std::ptr::eq(self, value.graph));
        node.ok_or_else(|| Error::new(ErrorKind::Graph, "a value of this graph", "one of another"))
    }

    /// The node of a value, or a constant of `dtype` for a literal.
    pub(super) fn node_of(
        &self,
        term: Term<'_>,
        dtype: DType,
        nodes: &mut ir::Graph,
        origin: Origin,
    ) -> Result<NodeId> {
        match term {
            Term::Value(value) => self.node(value),
            Term::Literal(literal) => {
                nodes.add(Op::Constant(dtype, literal.bits(dtype)?), &[], None, origin)
            }
        }
    }
}

/// For this project's own front ends, which build the internal graph directly.
#[doc(hidden)]
impl From<ir::Graph> for Graph {
    fn from(nodes: ir::Graph) -> Self {
        Self::over(nodes)
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pruned = self.nodes.borrow().pruned();
        write!(f, "{pruned}")?;
        self.first_error.get().map_or(Ok(()), |error| writeln!(f, "# Incomplete: {error}"))
    }
}
