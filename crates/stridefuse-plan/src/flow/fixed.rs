//! The short lengths that a graph fixes.
//!
//! Code may be specialised for such a length, since no later call has another in its place. By the
//! time that loops exist, nothing says which axes they came from, so a length counts as fixed if any
//! fixed axes of the graph give it. A named axis that happens to have it costs one more compile.

use crate::tuning::{LARGEST_GROUP, LONGEST_STRIP, SHORT_LOOP};
use stridefuse_ir::Graph;

/// A bit for each length from 1.
#[derive(Clone, Copy, Debug)]
pub struct FixedLengths(u128);

impl FixedLengths {
    pub fn of(graph: &Graph) -> Self {
        let mut lengths = 0;
        let mut has_names = false;
        for (_, node) in graph.nodes() {
            has_names |= node.shape.iter().any(|dim| dim.fixed().is_none());
            for last in 0..node.shape.len() {
                let sizes = node.shape[..=last].iter().rev().map_while(|dim| dim.fixed());
                let products = sizes.scan(1usize, |product, size| {
                    *product = product.saturating_mul(size);
                    (1..=LONGEST_STRIP as usize).contains(product).then_some(*product)
                });
                lengths = products.fold(lengths, |lengths, length| lengths | 1 << (length - 1));
            }
        }
        Self(if has_names { lengths } else { u128::MAX })
    }

    /// Whether the graph has no named axis.
    pub fn is_everything(self) -> bool {
        self.0 == u128::MAX
    }

    /// Whether a loop of this `length` may become so many copies of its body.
    pub fn may_unroll(self, length: i64) -> bool {
        length <= if self.contains(length) { LARGEST_GROUP } else { SHORT_LOOP }
    }

    pub fn contains(self, length: i64) -> bool {
        (1..=LONGEST_STRIP).contains(&length) && self.0 >> (length - 1) & 1 == 1
    }
}
