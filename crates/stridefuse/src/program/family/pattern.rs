//! Finds one graph with named sizes that covers several graphs with fixed ones.
//!
//! | Graph | Its sizes |
//! |---|---|
//! | The first | `1x16x384`, `16x384` |
//! | The second | `1x20x384`, `20x384` |
//! | The pattern of both | `1 x size.0 x 384`, `size.0 x 384` |
//!
//! 0 and 1 never get a name, since an axis of such a size has other rules.

use crate::Result;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use stridefuse_ir::{Dim, Graph, NodeId, Op};

const LEAST_NAMED: usize = 2;

/// All of a graph but the sizes that may get names.
#[derive(PartialEq, Eq)]
pub struct Structure {
    ops: Vec<Op>,
    /// Those of each node in turn, and after them the node itself.
    operands: Vec<NodeId>,
    inputs: Vec<Option<Arc<str>>>,
    outputs: Vec<(Arc<str>, NodeId)>,
}

/// A graph, taken apart.
pub struct Parts {
    pub structure: Structure,
    /// In the order of the nodes.
    pub sizes: Vec<usize>,
}

impl Parts {
    pub fn of(graph: &Graph) -> Self {
        let mut sizes = Vec::new();
        let mut ops = Vec::with_capacity(graph.nodes().len());
        let mut operands = Vec::new();
        for (id, node) in graph.nodes() {
            ops.push(node.op.with_fixed_sizes(|size| {
                sizes.extend((size >= LEAST_NAMED).then_some(size));
                Dim::Fixed(size.min(LEAST_NAMED))
            }));
            operands.extend(node.operands.iter().copied().chain([id]));
        }
        let inputs = graph.inputs().iter().map(|&id| graph[id].name.clone()).collect();
        let outputs =
            graph.outputs().iter().map(|output| (output.name.clone(), output.node)).collect();
        Self { structure: Structure { ops, operands, inputs, outputs }, sizes }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Size {
    Fixed(usize),
    /// It has the name with this number.
    Named(usize),
}

/// The sizes of a structure.
pub struct Pattern {
    sizes: Vec<Size>,
    names: Vec<String>,
}

impl Pattern {
    /// The one that covers only these `sizes`.
    pub fn exactly(sizes: &[usize]) -> Self {
        Self { sizes: sizes.iter().copied().map(Size::Fixed).collect(), names: Vec::new() }
    }

    /// What each name stands for in `sizes`, if the pattern covers them.
    pub fn bind(&self, sizes: &[usize]) -> Option<Vec<(&str, usize)>> {
        let mut bound = vec![None; self.names.len()];
        let fits = |(&wanted, &size): (&Size, &usize)| match wanted {
            Size::Fixed(fixed) => fixed == size,
            Size::Named(name) => *bound[name].get_or_insert(size) == size,
        };
        let is_covered = self.sizes.iter().zip(sizes).all(fits);
        is_covered.then(|| {
            self.names.iter().map(String::as_str).zip(bound.into_iter().flatten()).collect()
        })
    }

    /// The narrowest pattern that covers `sizes` as well.
    pub fn widened(&self, sizes: &[usize]) -> Self {
        let mut numbers = FxHashMap::default();
        let widen = |(&old, &new): (&Size, &usize)| {
            if old == Size::Fixed(new) {
                return old;
            }
            let next = numbers.len();
            Size::Named(*numbers.entry((old, new)).or_insert(next))
        };
        let sizes = self.sizes.iter().zip(sizes).map(widen).collect();
        Self { sizes, names: (0..numbers.len()).map(|number| format!("size.{number}")).collect() }
    }

    /// `graph` with these sizes. It has the structure that they are for.
    pub fn apply(&self, graph: &Graph) -> Result<Graph> {
        let mut sizes = self.sizes.iter();
        let mut size_for = |size: usize| match (size >= LEAST_NAMED).then(|| sizes.next()).flatten()
        {
            Some(&Size::Named(name)) => Dim::named(&self.names[name]),
            _ => Dim::Fixed(size),
        };
        let mut named = Graph::default();
        let mut copies = Vec::new();
        for (_, node) in graph.nodes() {
            let copy_of = |id: &NodeId| stridefuse_ir::Argument::Node(copies[id.index()]);
            let operands: Vec<_> = node.operands.iter().map(copy_of).collect();
            let op = node.op.with_fixed_sizes(&mut size_for);
            copies.push(named.add(op, &operands, node.name.as_deref(), node.origin)?);
        }
        for output in graph.outputs() {
            named.add_output(&output.name, copies[output.node.index()])?;
        }
        Ok(named)
    }
}

#[test]
fn sizes_that_change_together_share_a_name() {
    let pattern = Pattern::exactly(&[16, 384, 16, 16]).widened(&[20, 384, 20, 16]);
    assert_eq!(pattern.bind(&[7, 384, 7, 16]), Some(vec![("size.0", 7)]));
    assert_eq!(pattern.bind(&[7, 384, 8, 16]), None);
    assert_eq!(pattern.bind(&[7, 384, 7, 7]), None);
    assert_eq!(
        pattern.widened(&[7, 384, 8, 16]).bind(&[2, 384, 3, 16]),
        Some(vec![("size.0", 2), ("size.1", 3)])
    );
}
