//! The formula of each op that is written over others. It fuses as a user's own version would.
//!
//! ```text
//! as written --spell out--> for the interpreter --spell out--> for the planner
//!     |        those that have no oracle             the rest
//!     '--------spell out--> for the gradient
//!              those that have no gradient
//! ```
//!
//! A formula may use a composite that has an oracle, unless it is that of one.

mod blocks;
mod elementwise;
mod images;
mod norms;
mod random;
mod softmax;
mod updates;

use super::operand::Term;
use super::{Graph, Value};
use crate::{DType, Result};
use stridefuse_ir::op::{Composite, Domain, Internal, Like, NormOp, ReduceOp};
use stridefuse_ir::{self as ir, Argument, Axes, Axis, Node, NodeId, Op};

fn formula<'g>(op: &Composite, operands: &[Value<'g>]) -> Value<'g> {
    let x = operands[0];
    match op {
        Composite::Function(function) => elementwise::function(*function, operands),
        Composite::Clamp => x.max(operands[1]).min(operands[2]),
        Composite::LeakyRelu(slope) => x.gt(0).select(x, x * slope.0),
        Composite::Var(axes, correction) => norms::variance(x, axes, correction.0),
        Composite::LogSumExp(axes) => softmax::logsumexp(x, axes),
        Composite::Softmax(axis) => softmax::softmax(x, *axis),
        Composite::LogSoftmax(axis) => softmax::log_softmax(x, *axis),
        Composite::Attend => softmax::attend(x, operands[1]),
        Composite::Norm(NormOp::Rms, eps) => norms::rms_norm(x, operands[1], eps.0),
        Composite::Norm(NormOp::Layer, eps) => {
            norms::layer_norm(x, operands[1], operands[2], eps.0)
        }
        Composite::Pooling(op) => images::pool(x, op),
        Composite::Resize(op) => images::resize(x, op),
        Composite::Random(shape) => random::uniform(x, shape),
        Composite::Dequantize(format) => blocks::dequantize(x, *format),
        Composite::Updated(axis) => updates::at_offset(x, operands[1], operands[2], *axis),
        Composite::UpdatedRows(axis) => updates::at_rows(x, operands[1], operands[2], *axis),
    }
}

/// The graph that the interpreter runs.
pub fn for_the_interpreter(written: ir::Graph) -> Result<ir::Graph> {
    with_one_nan_in_bitcasts(spelt_out(written, |op| !op.has_oracle())?)
}

/// The graph that is planned. It has no composite.
pub fn for_the_planner(written: ir::Graph) -> Result<ir::Graph> {
    spelt_out(for_the_interpreter(written)?, |_| true)
}

/// The graph that is differentiated.
pub fn for_the_gradient(written: ir::Graph) -> Result<ir::Graph> {
    spelt_out(written, |op| !op.has_gradient())
}

/// The graph with its formula in place of each composite that is `wanted`.
fn spelt_out(graph: ir::Graph, wanted: impl Fn(&Composite) -> bool) -> Result<ir::Graph> {
    if !graph.nodes().any(|(_, node)| matches!(&node.op, Op::Composite(op) if wanted(op))) {
        return Ok(graph);
    }
    rewritten(&graph, |_, node, operands| match &node.op {
        Op::Composite(op) if wanted(op) => Some(formula(op, operands)),
        _ => None,
    })
}

/// Back ends differ in which NaN their arithmetic gives, and a bitcast would show that. So one that
/// follows arithmetic gets the positive quiet NaN.
fn with_one_nan_in_bitcasts(graph: ir::Graph) -> Result<ir::Graph> {
    let mut is_computed = Vec::new();
    let mut shows_a_nan = Vec::new();
    for (_, node) in graph.nodes() {
        let data = node.op.data_operands(&node.operands);
        let has_computed = data.iter().any(|id| is_computed[id.index()]);
        let is_bitcast = matches!(node.op, Op::Bitcast(_));
        let computes = matches!(node.op, Op::Cast(_)) || node.op.domain() != Domain::Stored;
        is_computed.push(node.dtype.is_float() && (computes || has_computed && !is_bitcast));
        shows_a_nan.push(is_bitcast && has_computed);
    }
    if !shows_a_nan.contains(&true) {
        return Ok(graph);
    }
    rewritten(&graph, |id, node, operands| {
        shows_a_nan[id.index()].then(|| {
            let x = operands[0];
            // The 8-bit floats have no `is_nan` of their own.
            let is_nan = x.cast(x.dtype().carrier()).is_nan();
            is_nan.select(f64::NAN, x).bitcast(node.dtype)
        })
    })
}

/// A copy of `old`, in which `replace` may give another value for a node, given its new operands. All nodes
/// of that value take the name and the origin of the old one.
pub(super) fn rewritten(
    old: &ir::Graph,
    replace: impl for<'g> Fn(NodeId, &Node, &[Value<'g>]) -> Option<Value<'g>>,
) -> Result<ir::Graph> {
    let new = Graph::new();
    let mut values = Vec::<Value>::new();
    for (id, node) in old.nodes() {
        new.origin.set(Some(node.origin));
        let operands: Vec<_> = node.operands.iter().map(|id| values[id.index()]).collect();
        let first_new_node = new.nodes.borrow().nodes().len();
        values.push(match replace(id, node, &operands) {
            Some(value) => {
                let name = node.name.as_deref();
                new.nodes
                    .borrow_mut()
                    .name_those_from(first_new_node, name.unwrap_or(node.op.name()));
                name.map_or(value, |name| value.named(name))
            }
            None => new.value(|nodes, origin| {
                let operands =
                    operands.iter().map(|&operand| new.node(operand).map(Argument::Node));
                let operands = operands.collect::<Result<Vec<_>>>()?;
                nodes.add(node.op.clone(), &operands, node.name.as_deref(), origin)
            }),
        });
    }
    for output in old.outputs() {
        new.output(&output.name, values[output.node.index()]);
    }
    for store in old.stores() {
        new.origin.set(Some(store.origin));
        let moved =
            |id: NodeId| values[id.index()].node.expect("`edit` runs only on a sound graph");
        new.edit(|nodes, _| nodes.add_store(store.map(moved)));
    }
    new.finish()
}

impl Value<'_> {
    /// The greatest element, as a shift that the result does not depend on.
    pub(super) fn peak(self, axes: Axes) -> Self {
        self.apply(Op::Reduce(ReduceOp::Peak, axes), &[]).stop_gradient()
    }

    fn internal(self, op: Internal) -> Self {
        self.apply(Op::Internal(op), &[])
    }

    /// The same numbers in their carrier.
    fn widened(self) -> Self {
        let carrier = self.dtype().carrier();
        if self.dtype() == carrier { self } else { self.cast(carrier) }
    }

    /// How many elements lie along `axes`, as an `i64` scalar.
    pub(super) fn count(self, axes: &[Axis]) -> Self {
        let one = self.graph.constant(DType::I64, 1);
        let length = |axis: &Axis| {
            let ones = one.apply(Op::Like(Like::Broadcast), &[Term::Value(self.iota_like(axis.0))]);
            ones.sum(axis.0).reshape(())
        };
        axes.iter().map(length).reduce(|count, length| count * length).unwrap_or(one)
    }

    /// Zeros of `dtype`, in this value's shape.
    pub(super) fn zeros(self, dtype: DType) -> Self {
        self.graph.zero(dtype).like(Like::Broadcast, self)
    }
}
