//! Chooses how the printer refers to each node: by a name of its own, or as a literal.

use super::{NAN_F32, NAN_F64};
use crate::graph::{Place, literal_dtype};
use crate::quoting::Name;
use crate::{Argument, DType, Graph, Literal, NodeId, Op};
use std::collections::{HashMap, HashSet};
use std::fmt::{self, Display};

/// How operands refer to a node.
pub(super) enum Spelling {
    Name(String),
    Inline(Number),
}

/// A constant that a literal gives back bit for bit.
#[derive(Clone, Copy)]
pub(super) struct Number {
    literal: Literal,
    dtype: DType,
}

impl Number {
    /// `None` unless `op` is a constant, and for a NaN with a payload.
    pub fn of(op: &Op) -> Option<Self> {
        let &Op::Constant(dtype, bits) = op else { return None };
        let single = f32::from_bits(bits as u32);
        let double = f64::from_bits(bits);
        let literal = match dtype.carrier() {
            DType::F32 if single.is_nan() && single.abs().to_bits() != NAN_F32 => return None,
            DType::F64 if double.is_nan() && double.abs().to_bits() != NAN_F64 => return None,
            DType::F32 | DType::F64 => Literal::Float(single, double),
            DType::Bool => Literal::Bool(bits != 0),
            DType::U64 => Literal::Int(bits.into()),
            _ => Literal::Int((bits as i64).into()),
        };
        Some(Self { literal, dtype })
    }
}

impl Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nan = |negative| if negative { "-nan" } else { "nan" };
        match (self.literal, self.dtype) {
            (Literal::Bool(value), _) => write!(f, "{value}"),
            (Literal::Int(value), _) => write!(f, "{value}"),
            (Literal::Float(_, value), DType::F64) if value.is_nan() => {
                f.write_str(nan(value.is_sign_negative()))
            }
            (Literal::Float(_, value), DType::F64) => write!(f, "{value:?}"),
            (Literal::Float(value, _), _) if value.is_nan() => {
                f.write_str(nan(value.is_sign_negative()))
            }
            (Literal::Float(value, _), _) => write!(f, "{value:?}"),
        }
    }
}

impl Display for Spelling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => Name(name).fmt(f),
            Self::Inline(number) => number.fmt(f),
        }
    }
}

/// The spelling of each node. No two names are the same.
pub(super) fn spellings(graph: &Graph) -> Vec<Spelling> {
    // Outputs and inputs have the first claim to a name, then the earliest node that bears it.
    let mut owners: HashMap<&str, NodeId> =
        graph.outputs().iter().map(|output| (&*output.name, output.node)).collect();
    for id in graph.inputs().iter().copied().chain(graph.nodes().map(|(id, _)| id)) {
        if let Some(name) = &graph[id].name {
            owners.entry(name).or_insert(id);
        }
    }
    // A stem ends in no digit, so names made from different stems differ.
    let mut counts = HashMap::<String, usize>::new();
    let mut fresh = |stem: String| {
        let count = counts.entry(stem.clone()).or_default();
        loop {
            *count += 1;
            let name = format!("{stem}{count}");
            if !owners.contains_key(&*name) {
                return name;
            }
        }
    };
    let spell = |((id, node), inline): ((NodeId, &crate::Node), _)| match (&node.name, inline) {
        (_, Some(number)) => Spelling::Inline(number),
        (Some(name), _) if owners[&**name] == id => Spelling::Name(name.to_string()),
        (Some(name), _) => Spelling::Name(fresh(format!("{name}_"))),
        (None, _) => Spelling::Name(fresh("t".into())),
    };
    graph.nodes().zip(inline_numbers(graph)).map(spell).collect()
}

/// For each node, the literal that can stand for it wherever it is used.
fn inline_numbers(graph: &Graph) -> Vec<Option<Number>> {
    let used: HashSet<NodeId> = (graph.nodes().flat_map(|(_, node)| node.operands.iter().copied()))
        .chain(graph.stores().iter().flat_map(|store| store.operands()))
        .collect();
    let mut inline: Vec<_> = graph
        .nodes()
        .map(|(id, node)| {
            Number::of(&node.op).filter(|_| node.name.is_none() && used.contains(&id))
        })
        .collect();
    for store in graph.stores() {
        if let Place::Offset(_, offset) = store.place {
            inline[offset.index()].take_if(|number| number.dtype != DType::I64);
        }
    }
    for (_, node) in graph.nodes() {
        let mut written: Vec<_> = (node.operands.iter())
            .map(|&id| {
                inline[id.index()].map_or(Argument::Node(id), |n| Argument::Literal(n.literal))
            })
            .collect();
        for (position, &id) in node.operands.iter().enumerate() {
            inline[id.index()].take_if(|number| {
                literal_dtype(graph, &node.op, &written, position) != number.dtype
            });
            if inline[id.index()].is_none() {
                written[position] = Argument::Node(id);
            }
        }
    }
    inline
}
