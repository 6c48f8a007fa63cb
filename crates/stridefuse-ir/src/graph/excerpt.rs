//! Some of a graph's nodes as a graph of their own, to be planned alone.

use super::{Graph, Node, NodeId, Output, Store};
use crate::{Op, Shape};
use rustc_hash::FxHashMap;

impl Graph {
    /// The `members`, in that order, with these `outputs` and `stores`. A member whose shape is
    /// `given` becomes an input. Every other one must come after its operands.
    ///
    /// Names may repeat, so the result is not for printing or for adding to.
    pub fn excerpt(
        &self,
        members: &[NodeId],
        given: impl Fn(NodeId) -> Option<Shape>,
        outputs: impl Iterator<Item = NodeId>,
        stores: impl Iterator<Item = Store>,
    ) -> Self {
        let places: FxHashMap<_, _> = members.iter().copied().zip((0..).map(NodeId)).collect();
        let name = |id: NodeId| self[id].name.clone().unwrap_or_else(|| self[id].op.name().into());
        let copy = |&id: &NodeId| {
            let original = self[id].clone();
            let Some(shape) = given(id) else {
                return Node {
                    operands: original.operands.iter().map(|id| places[id]).collect(),
                    ..original
                };
            };
            let op = Op::Input(original.dtype, shape);
            Node { op, operands: Default::default(), name: Some(name(id)), ..original }
        };
        let nodes: Vec<_> = members.iter().map(copy).collect();
        let inputs =
            (0..).map(NodeId).zip(&nodes).filter(|(_, node)| matches!(node.op, Op::Input(..)));
        Self {
            inputs: inputs.map(|(id, _)| id).collect(),
            outputs: outputs.map(|id| Output { name: name(id), node: places[&id] }).collect(),
            stores: stores.map(|store| store.map(|id| places[&id])).collect(),
            nodes,
            ..Self::default()
        }
    }
}
