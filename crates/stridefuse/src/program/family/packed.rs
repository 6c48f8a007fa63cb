//! Weights that a family has in their packed form alone.

use crate::builder::packing::Packing;
use crate::{Backend, DType, Error, ErrorKind, Result, Tensor, View};
use std::sync::Arc;
use stridefuse_ir::op::Internal;
use stridefuse_ir::{Argument, Dim, Graph, Node, NodeId, Op};

/// An input that is the same for all programs of a [`Family`](super::Family). Its clones share their memory.
///
/// It comes from an `Arc<Tensor>`, or from [`Family::pack`](super::Family::pack).
#[derive(Clone, Debug)]
pub struct Constant {
    pub(super) tensor: Arc<Tensor>,
    pub(super) packed_from: Option<Original>,
}

/// The weights that a packed tensor stands for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Original {
    pub dtype: DType,
    pub shape: [usize; 2],
    pub packing: Packing,
    pub backend: Backend,
}

impl From<Arc<Tensor>> for Constant {
    fn from(tensor: Arc<Tensor>) -> Self {
        Self { tensor, packed_from: None }
    }
}

impl Constant {
    /// The dtype of the input that it is for.
    pub fn dtype(&self) -> DType {
        self.packed_from.map_or(self.tensor.dtype(), |original| original.dtype)
    }

    /// The shape of that input.
    pub fn shape(&self) -> &[usize] {
        self.packed_from.as_ref().map_or(self.tensor.shape(), |original| &original.shape)
    }

    /// What a call brings for it, if it is a [needed input](crate::Folded::needed_inputs).
    pub fn view(&self) -> View<'_> {
        self.tensor.view()
    }

    /// Its elements, unless they have been packed.
    pub fn elements(&self) -> Option<&Arc<Tensor>> {
        self.packed_from.is_none().then_some(&self.tensor)
    }
}

/// The `graph` in which each input that is a packed constant has the dtype and shape of that.
pub(super) fn taking_packed(
    graph: Graph,
    constants: &[Option<Constant>],
    backend: Backend,
) -> Result<Graph> {
    let mut packed = vec![None; graph.nodes().len()];
    for (id, constant) in graph.inputs().iter().zip(constants) {
        packed[id.index()] = constant.as_ref().and_then(|constant| {
            Some(Packed { tensor: &constant.tensor, original: constant.packed_from? })
        });
    }
    if packed.iter().all(Option::is_none) {
        return Ok(graph);
    }
    check_uses(&graph, &packed, backend)?;
    let mut new = Graph::default();
    let mut copies = Vec::<NodeId>::new();
    for (id, node) in graph.nodes() {
        let name = node.name.as_deref();
        copies.push(match packed[id.index()] {
            Some(Packed { tensor, .. }) => {
                let shape = tensor.shape().iter().copied().map(Dim::Fixed).collect();
                let input = new.add(Op::Input(tensor.dtype(), shape), &[], name, node.origin)?;
                let op = Op::Internal(Internal::Unpacked(node.dtype, node.shape.clone()));
                new.add(op, &[Argument::Node(input)], None, node.origin)?
            }
            None => {
                let operands = node.operands.iter().map(|id| Argument::Node(copies[id.index()]));
                new.add(node.op.clone(), &Vec::from_iter(operands), name, node.origin)?
            }
        });
    }
    for output in graph.outputs() {
        new.add_output(&output.name, copies[output.node.index()])?;
    }
    Ok(new)
}

#[derive(Clone, Copy)]
struct Packed<'a> {
    tensor: &'a Tensor,
    original: Original,
}

/// `packed` has an item for each node.
fn check_uses(graph: &Graph, packed: &[Option<Packed>], backend: Backend) -> Result<()> {
    let refusal = |expected: &str, found: &str, input: &Node| {
        let name = input.name.as_deref().unwrap_or_default();
        Err(Error::new(ErrorKind::Graph, expected, found).about(format_args!("input `{name}`")))
    };
    const THEIR_USE: &str = "packed weights only in the kind of product that they were packed for";
    for (id, node) in graph.nodes() {
        if let Some(Packed { original, .. }) = packed[id.index()] {
            let has_shape = node.shape.iter().map(Dim::fixed).eq(original.shape.map(Some));
            if !(has_shape && node.dtype == original.dtype && backend == original.backend) {
                return refusal("weights of its type, packed for this back end", "others", node);
            }
        }
        for (position, &operand) in node.operands.iter().enumerate() {
            let Some(Packed { original, .. }) = packed[operand.index()] else { continue };
            let packing = Packing::of_matrix(&node.op, original.dtype, original.shape);
            if position != 1 || packing != Some(original.packing) {
                return refusal(THEIR_USE, node.op.name(), &graph[operand]);
            }
        }
    }
    match graph.outputs().iter().find(|output| packed[output.node.index()].is_some()) {
        Some(output) => refusal(THEIR_USE, "an output", &graph[output.node]),
        None => Ok(()),
    }
}
