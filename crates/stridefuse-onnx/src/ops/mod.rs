//! The ops of ONNX, each spelt with the builder. [`table`] finds them.

mod attention;
mod einsum;
mod elementwise;
mod images;
mod indexing;
mod layers;
mod products;
mod quantized;
mod reductions;
mod resize;
mod shapes;
mod sources;
mod table;

pub use products::quantized_blocks;
pub use shapes::sizes_in_shape;

use crate::run::{Node, Outcome};
use std::ops::RangeInclusive;
use stridefuse::Value;

/// The versions of ONNX's own opset that a model may import.
pub const OPSETS: RangeInclusive<i64> = 7..=29;

/// These become no step of their own.
const STRUCTURAL: [&str; 2] = ["Constant", "If"];

type One = for<'s, 'g> fn(&Node<'s, 'g>) -> Outcome<Value<'g>>;
type Several = for<'s, 'g> fn(&Node<'s, 'g>) -> Outcome<Vec<Value<'g>>>;

pub struct Op {
    pub name: &'static str,
    /// With spaces between them. A node that has any other is refused.
    attributes: &'static str,
    pub reads: Reads,
    spelling: Spelling,
}

enum Spelling {
    One(One),
    Several(Several),
}

/// What the elements of an op's outputs depend on.
#[derive(Clone, Copy)]
pub enum Reads {
    /// Those of all inputs.
    Elements,
    /// Those of the first alone.
    FirstInput,
    /// The shape of the first.
    Shape,
    /// They differ from call to call.
    TheCall,
}

impl Op {
    pub fn takes(&self, attribute: &str) -> bool {
        self.attributes.split_whitespace().any(|known| known == attribute)
    }

    pub fn apply<'g>(&self, node: &Node<'_, 'g>) -> Outcome<Vec<Value<'g>>> {
        match self.spelling {
            Spelling::One(spell) => Ok(vec![spell(node)?]),
            Spelling::Several(spell) => spell(node),
        }
    }
}

pub fn find(name: &str) -> Option<&'static Op> {
    table::OPS.binary_search_by_key(&name, |op| op.name).ok().map(|place| &table::OPS[place])
}

/// The names of the ops that a model may have, in alphabetical order.
pub fn supported_ops() -> Vec<&'static str> {
    let mut names: Vec<_> = table::OPS.iter().map(|op| op.name).chain(STRUCTURAL).collect();
    names.sort_unstable();
    names
}

/// Positions as the builder takes them.
fn signed(axes: impl IntoIterator<Item = usize>) -> Vec<isize> {
    axes.into_iter().map(|axis| axis as isize).collect()
}

/// A list of `length` elements that runs along `axis` of a tensor with this `rank`, once it is broadcast.
fn along(list: Value, axis: usize, rank: usize) -> Value {
    (axis + 1..rank).fold(list, |list, _| list.unsqueeze(-1))
}

#[test]
fn the_table_is_in_the_order_that_finding_needs() {
    assert!(table::OPS.is_sorted_by(|a, b| a.name < b.name));
}
