//! Reverse-mode differentiation, from one graph to another.
//!
//! Each rule takes the gradient of a node and gives that of one operand, in ordinary ops. So a
//! backward pass is planned and fused like any other graph.

mod elementwise;
mod indexing;
mod layers;
mod products;
mod scans;
mod slopes;
mod views;

use super::{Graph, Rope, Value, composites};
use crate::{DType, Error, ErrorKind, Result};
use smallvec::SmallVec;
use stridefuse_ir::op::{Composite, Like, NormOp};
use stridefuse_ir::{Dim, NodeId, Op};

/// A node `y`, its operands, and its gradient `dy`.
struct Backward<'g> {
    y: Value<'g>,
    operands: SmallVec<[Value<'g>; 3]>,
    dy: Value<'g>,
}

impl Graph {
    /// The graph of the backward pass for the inputs that `wrt` names.
    ///
    /// It takes this graph's inputs, then `y.grad` for each float output `y`. It outputs `x.grad`
    /// for each `x` in `wrt`: the sum over all outputs of `y.grad` times the derivative of `y` by
    /// `x`. What it needs of the forward pass it computes again, in the same loops. A name that
    /// is taken, as in the gradient of a gradient, gets `.grad` once more.
    ///
    /// Ties in `min`, `max`, `amin` and `amax` share the gradient evenly. `relu` and `abs` have
    /// slope 0 at 0, and so have the rounding ops and `stop_gradient` everywhere. An op that gets a
    /// gradient of 0 passes on 0 whatever its slope, so a branch that was not taken brings no NaN.
    ///
    /// ```
    /// use stridefuse::{Graph, View};
    ///
    /// let graph = Graph::new();
    /// let x = graph.input::<f32>("x", ["n"]);
    /// graph.output("y", x * x);
    ///
    /// let backward = graph.gradient(&["x"])?.compile()?;
    /// let x = View::new(&[1.0f32, 3.0], &[2])?;
    /// let y_grad = View::new(&[1.0f32, 10.0], &[2])?;
    /// assert_eq!(backward.eval(&[x, y_grad])?[0].to_vec::<f32>()?, [2.0, 60.0]);
    /// # Ok::<(), stridefuse::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a name is not that of a float input, the graph has a store, or the gradient has to pass
    /// through an op that has none: `quantized_linear`, and the `repeats` and `part` of another gradient.
    pub fn gradient(&self, wrt: &[&str]) -> Result<Graph> {
        self.backward(None, wrt)
    }

    /// [`Self::gradient`] of the one float `output`. It takes no gradient for the others.
    ///
    /// # Errors
    /// As for [`Self::gradient`], and if no float output has this name.
    pub fn gradient_of(&self, output: &str, wrt: &[&str]) -> Result<Graph> {
        self.backward(Some(output), wrt)
    }

    fn backward(&self, only: Option<&str>, wrt: &[&str]) -> Result<Graph> {
        let forward = composites::for_the_gradient(self.finish()?)?;
        let floats =
            forward.outputs().iter().filter(|output| forward[output.node].dtype.is_float());
        let outputs: Vec<_> =
            floats.filter(|output| only.is_none_or(|name| *name == *output.name)).collect();
        if let (Some(name), []) = (only, &outputs[..]) {
            let found = format_args!("`{name}`");
            return Err(Error::new(ErrorKind::Graph, "the name of a float output", found));
        }
        if let Some(store) = forward.stores().first() {
            return Err(forward.blame_store(store, no_gradient("store")));
        }
        let backward = Graph::over(forward.without_outputs());
        let value = |node: NodeId| Value { graph: &backward, node: Some(node) };

        let find = |name: &&str| {
            let mut floats = forward.inputs().iter().filter(|&&id| forward[id].dtype.is_float());
            let found = floats.find(|&&id| forward[id].name.as_deref() == Some(name));
            found.copied().ok_or_else(|| {
                Error::new(ErrorKind::Graph, "the name of a float input", format_args!("`{name}`"))
            })
        };
        let inputs = wrt.iter().map(find).collect::<Result<Vec<_>>>()?;
        let mut varies = vec![false; forward.nodes().len()];
        inputs.iter().for_each(|input| varies[input.index()] = true);
        for (id, node) in forward.nodes().filter(|(_, node)| node.dtype.is_float()) {
            varies[id.index()] |=
                node.op.data_operands(&node.operands).iter().any(|operand| varies[operand.index()]);
        }

        let mut gradients: Vec<Option<Value>> = vec![None; varies.len()];
        let add = |gradients: &mut [Option<_>], id: NodeId, part| {
            gradients[id.index()] =
                Some(gradients[id.index()].map_or(part, |sum: Value<'_>| sum + part));
        };
        for output in outputs {
            add(
                &mut gradients,
                output.node,
                incoming(value(output.node), &backward.gradient_name(&output.name)),
            );
        }
        for (id, node) in forward.nodes().rev() {
            let Some(dy) = gradients[id.index()] else { continue };
            let step = Backward {
                y: value(id),
                operands: node.operands.iter().copied().map(value).collect(),
                dy,
            };
            let operands = node.op.data_operands(&node.operands).iter().enumerate();
            for (position, &operand) in operands.filter(|(_, operand)| varies[operand.index()]) {
                if let Some(part) =
                    step.pull_back(&node.op, position).map_err(|error| forward.blame(id, error))?
                {
                    add(&mut gradients, operand, part);
                }
            }
        }

        for (name, input) in wrt.iter().zip(inputs) {
            let zeros = || value(input).zeros(gradient_dtype(forward[input].dtype));
            backward.output(
                &backward.gradient_name(name),
                gradients[input.index()].unwrap_or_else(zeros),
            );
        }
        backward.finish().map(Graph::over)
    }

    fn gradient_name(&self, name: &str) -> String {
        let mut name = format!("{name}.grad");
        while self.nodes.borrow().has_port(&name) {
            name += ".grad";
        }
        name
    }
}

/// The 8-bit floats have no arithmetic, so their gradients are `f32`.
fn gradient_dtype(dtype: DType) -> DType {
    if dtype.size() == 1 { DType::F32 } else { dtype }
}

fn no_gradient(op: &str) -> Error {
    Error::new(ErrorKind::Graph, "an op that has a gradient", format_args!("`{op}`"))
}

/// A new input for the gradient of `y`. A size that has no name gets one.
fn incoming<'g>(y: Value<'g>, name: &str) -> Value<'g> {
    let named = |(axis, dim): (usize, Dim)| match (dim.fixed(), dim.name()) {
        (None, None) => Dim::named(&format!("{name}.{axis}")),
        _ => dim,
    };
    let input =
        Op::Input(gradient_dtype(y.dtype()), y.dims().into_iter().enumerate().map(named).collect());
    let node = y.graph.edit(|nodes, origin| nodes.add(input, &[], Some(name), origin));
    Value { node, ..y }.like(Like::Broadcast, y)
}

impl<'g> Backward<'g> {
    /// The gradient of the operand at `position`, or `None` where it is zero.
    fn pull_back(&self, op: &Op, position: usize) -> Result<Option<Value<'g>>> {
        let spread = match op {
            Op::Input(..)
            | Op::Constant(..)
            | Op::Iota(..)
            | Op::IotaLike(_)
            | Op::Argsort(..)
            | Op::TopK(..)
            | Op::QuantizedLinear(_)
            | Op::Like(Like::Repeats | Like::Part(_)) => return Err(no_gradient(op.name())),
            Op::Composite(Composite::LogSoftmax(axis)) => Some(self.log_softmax(*axis)),
            Op::Composite(Composite::Softmax(axis)) => Some(self.softmax(*axis)),
            Op::Composite(Composite::Var(axes, _)) => self.variance(axes),
            Op::Composite(Composite::Norm(NormOp::Rms, eps)) => {
                Some(self.norm(self.operands[0], eps.0, position))
            }
            Op::Composite(Composite::Norm(NormOp::Layer, eps)) => {
                Some(self.layer_norm(eps.0, position))
            }
            Op::Bitcast(_) => None,
            Op::Matmul => return Ok(Some(self.matmul(position))),
            Op::Convolution(op) => return Ok(Some(self.convolution(op, position))),
            Op::Gather(axis) => return Ok(Some(self.gather(*axis))),
            Op::TakeAlong(axis) => return Ok(Some(self.take_along(*axis))),
            Op::Scatter(op, axis) => return Ok(Some(self.scatter(*op, *axis, position))),
            Op::Scan(op, axis) => Some(self.scan(*op, *axis)),
            Op::Reshape(_)
            | Op::Squeeze(_)
            | Op::Unsqueeze(_)
            | Op::Pad(_)
            | Op::Windows(_)
            | Op::Permute(_)
            | Op::Flip(_)
            | Op::Broadcast(_)
            | Op::Slice(_)
            | Op::Concat(_)
            | Op::Like(_) => {
                return Ok(Some(self.view(op, position)));
            }
            Op::Unary(op) => self.unary(*op),
            Op::Binary(op) => self.binary(*op, position),
            Op::Select
            | Op::Fma
            | Op::Cast(_)
            | Op::Composite(Composite::Clamp | Composite::LeakyRelu(_)) => {
                Some(self.other_elementwise(op, position))
            }
            Op::Reduce(op, axes) => self.reduce(*op, axes),
            Op::Composite(_) | Op::Internal(_) => unreachable!("it has been spelt out"),
            Op::Rope(rotation) => return Ok(Some(self.rope(*rotation, position))),
            Op::RopeAt(rope) => {
                Some(self.dy.rope_at(self.operands[1], &Rope((**rope).clone()).inverse()))
            }
        };
        // An operand that stands alone was not broadcast, even if its shape is not known yet.
        let was_broadcast = self.operands.len() > 1
            && !matches!((op, position), (Op::Composite(Composite::Norm(..)) | Op::RopeAt(_), 0));
        Ok(spread.map(|spread| {
            if was_broadcast { spread.sum_like(self.operands[position]) } else { spread }
        }))
    }
}
