//! Finds the folded values and packed weights that another program of a family has already.

use crate::Tensor;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::sync::Arc;
use stridefuse_ir::{Graph, Op};

/// What a program has made of its constants.
#[derive(Default)]
pub struct Made {
    /// How it was made.
    pub graph: Graph,
    /// For each of its inputs.
    pub sources: Vec<Arc<Tensor>>,
    /// For each of its outputs.
    pub results: Vec<Arc<Tensor>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Recipe<'a> {
    Source(*const Tensor),
    Op(&'a Op, SmallVec<[usize; 3]>),
}

/// Gives one number to all nodes, of any graph, that compute the same from the same tensors.
#[derive(Default)]
struct Numbering<'a>(FxHashMap<Recipe<'a>, usize>);

impl<'a> Numbering<'a> {
    fn of_outputs(&mut self, graph: &'a Graph, sources: &[Arc<Tensor>]) -> Vec<usize> {
        let mut sources = sources.iter();
        let mut numbers = Vec::new();
        for (_, node) in graph.nodes() {
            let recipe = match node.op {
                Op::Input(..) => {
                    Recipe::Source(Arc::as_ptr(sources.next().expect("each input has one")))
                }
                _ => Recipe::Op(
                    &node.op,
                    node.operands.iter().map(|id| numbers[id.index()]).collect(),
                ),
            };
            let next = self.0.len();
            numbers.push(*self.0.entry(recipe).or_insert(next));
        }
        graph.outputs().iter().map(|output| numbers[output.node.index()]).collect()
    }
}

/// For each output of `graph`, the tensor that one of the `others` has for it.
pub fn known_results<'a>(
    graph: &'a Graph,
    sources: &[Arc<Tensor>],
    others: impl Iterator<Item = &'a Made>,
) -> Vec<Option<Arc<Tensor>>> {
    let mut numbering = Numbering::default();
    let mut known = FxHashMap::default();
    for made in others {
        known.extend(
            numbering.of_outputs(&made.graph, &made.sources).into_iter().zip(&made.results),
        );
    }
    let numbers = numbering.of_outputs(graph, sources);
    numbers.iter().map(|number| known.get(number).copied().cloned()).collect()
}

#[test]
fn a_result_is_shared_only_if_its_ops_and_its_tensors_are() {
    let graph = |text: &str| stridefuse_ir::text::parse(text).unwrap();
    let tensor = || Arc::new(Tensor::zeros(crate::DType::F32, &[4]).unwrap());
    let made = Made {
        graph: graph("w = input f32[4]\ny = exp(w)\noutput y"),
        sources: vec![tensor()],
        results: vec![tensor()],
    };
    let other = graph("v = input f32[4]\na = log(v)\nb = exp(v)\noutput a\noutput b");
    let found = |sources: &[Arc<Tensor>]| {
        Vec::from_iter(
            known_results(&other, sources, [&made].into_iter())
                .iter()
                .map(|known| known.as_ref().map(Arc::as_ptr)),
        )
    };
    assert_eq!(found(&made.sources), [None, Some(Arc::as_ptr(&made.results[0]))]);
    assert_eq!(found(&[tensor()]), [None, None]);
}
