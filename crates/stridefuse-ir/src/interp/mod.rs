//! The oracle: runs a graph node by node over dense vectors.
//!
//! It is meant to be plainly right, and shares no code with the planner, not even
//! [`Layout`](crate::Layout). Exact ops give the bits that the JIT must give. Inexact ones give an
//! estimate in higher precision, which [`run`] rounds and [`run_refereed`] holds the JIT to.

mod array;
mod convert;
mod convolution;
mod estimate;
mod exact;
mod functions;
mod indexing;
mod node;
mod norms;
mod order;
mod precise;
mod products;
mod referee;
mod rope;
mod rows;
mod small;
mod store;
mod views;

pub use array::Array;
pub use convert::{narrow, show, widen};
pub use precise::{TrueValue, true_slope, true_value};
pub use referee::{Candidate, Findings, run_refereed};

use crate::{Bindings, Error, ErrorKind, Graph, List, NodeId, Op, Result};
use estimate::Estimate;
use node::Outcome;

/// Runs `graph` on `inputs`, which are in the order of [`Graph::inputs`]. The results are the
/// outputs, then the new contents of [`Graph::updated_inputs`].
///
/// ```
/// use stridefuse_ir::interp::{Array, run};
/// use stridefuse_ir::{Bindings, DType, text::parse};
///
/// let graph = parse("x = input u8[2]\ny = add(x, 200)\noutput y")?;
/// let x = Array { dtype: DType::U8, shape: [2][..].into(), bits: vec![1, 100] };
/// assert_eq!(run(&graph, &Bindings::default(), vec![x])?[0].bits, [201, 44]);
/// # Ok::<(), stridefuse_ir::Error>(())
/// ```
///
/// # Errors
/// If the inputs do not fit the graph, an index is out of range, or memory runs out.
pub fn run(graph: &Graph, bindings: &Bindings, inputs: Vec<Array>) -> Result<Vec<Array>> {
    walk(graph, bindings, inputs, &mut |id, _, _, estimates| {
        crate::memory::collect(estimates.iter().map(|estimate| estimate.rounded(graph[id].dtype)))
    })
}

/// Decides the bits of an inexact node, from its operands, its shape and the estimates of its elements.
type Settle<'a> = dyn FnMut(NodeId, &[&Array], &[usize], &[Estimate]) -> Result<Vec<u64>> + 'a;

/// The value of each node, while something still needs it.
struct Values(Vec<Option<Array>>);

impl std::ops::Index<NodeId> for Values {
    type Output = Array;

    fn index(&self, id: NodeId) -> &Array {
        self.0[id.index()].as_ref().expect("a value lives until its last use")
    }
}

fn walk(
    graph: &Graph,
    bindings: &Bindings,
    inputs: Vec<Array>,
    settle: &mut Settle,
) -> Result<Vec<Array>> {
    if inputs.len() != graph.inputs().len() {
        let expected = format!("{} input(s)", graph.inputs().len());
        return Err(Error::new(ErrorKind::Call, expected, inputs.len()));
    }
    let mut bindings = bindings.clone();
    let mut values = Values(vec![None; graph.nodes().len()]);
    for (&id, input) in graph.inputs().iter().zip(inputs) {
        (input.check(graph[id].dtype))
            .and_then(|()| bindings.bind_shape(&graph[id].shape, &input.shape))
            .map_err(|error| graph.blame(id, error))?;
        values.0[id.index()] = Some(input);
    }
    let shapes = graph.resolve(&bindings)?;

    let mut uses = count_uses(graph);
    for (id, node) in graph.nodes() {
        if uses[id.index()] == 0 {
            values.0[id.index()] = None;
        } else if !matches!(node.op, Op::Input(..)) {
            let shape = shapes[id.index()].clone();
            let operands: Vec<_> = node.operands.iter().map(|&id| &values[id]).collect();
            let bits = match node::evaluate(&node.op, &operands, &shape, &bindings) {
                Ok(Outcome::Exact(bits)) => Ok(bits),
                Ok(Outcome::Inexact(estimates)) => settle(id, &operands, &shape, &estimates),
                Err(error) => Err(error),
            };
            let bits = bits.map_err(|error| graph.blame(id, error))?;
            values.0[id.index()] = Some(Array { dtype: node.dtype, shape, bits });
            for operand in &node.operands {
                uses[operand.index()] -= 1;
                values.0[operand.index()].take_if(|_| uses[operand.index()] == 0);
            }
        }
    }

    let outputs = graph.outputs().iter().map(|output| values[output.node].rounded());
    let updated = graph.updated_inputs().into_iter();
    outputs
        .chain(updated.map(|input| store::update(graph, input, &values, &shapes, &bindings)))
        .collect()
}

/// How often each node's value is read on the way to the results. Dead nodes have 0.
fn count_uses(graph: &Graph) -> Vec<usize> {
    let mut uses = vec![0; graph.nodes().len()];
    let stored = graph.stores().iter().flat_map(|store| {
        [graph.viewed(store.target), store.value].into_iter().chain(store.index().map(|(_, id)| id))
    });
    for id in graph.outputs().iter().map(|output| output.node).chain(stored) {
        uses[id.index()] += 1;
    }
    for (id, node) in graph.nodes().rev() {
        if uses[id.index()] > 0 {
            node.operands.iter().for_each(|operand| uses[operand.index()] += 1);
        }
    }
    uses
}

/// The coordinates of the element at `position` in row-major order, for a message.
fn coordinates(shape: &[usize], mut position: usize) -> String {
    let mut index = vec![0; shape.len()];
    for (coordinate, size) in index.iter_mut().zip(shape).rev() {
        *coordinate = position % size;
        position /= size;
    }
    List(&index).to_string()
}
