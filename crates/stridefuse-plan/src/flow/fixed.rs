//! The short lengths that a graph fixes.
//!
//! Code may be specialised for such a length, since no later call has another in its place. By the
//! time that loops exist, nothing says which axes they came from, so a length counts as fixed if any
//! fixed axes of the graph give it. A named axis that happens to have it costs one more compile.

use crate::tuning::{LARGEST_GROUP, LONGEST_PITCH, LONGEST_STRIP, SHORT_LOOP};
use stridefuse_ir::Graph;

/// A bit for each length from 1 to [`LONGEST_PITCH`].
#[derive(Clone, Copy, Debug)]
pub struct FixedLengths {
    bits: [u64; WORDS],
    /// Whether the graph has no named axis.
    pub is_everything: bool,
}

const WORDS: usize = LONGEST_PITCH as usize / 64;

impl FixedLengths {
    pub fn of(graph: &Graph) -> Self {
        let mut bits = [0; WORDS];
        let mut has_names = false;
        for (_, node) in graph.nodes() {
            has_names |= node.shape.iter().any(|dim| dim.fixed().is_none());
            for last in 0..node.shape.len() {
                let sizes = node.shape[..=last].iter().rev().map_while(|dim| dim.fixed());
                let products = sizes.scan(1usize, |product, size| {
                    *product = product.saturating_mul(size);
                    (1..=LONGEST_PITCH as usize).contains(product).then_some(*product)
                });
                products.for_each(|length| bits[(length - 1) / 64] |= 1 << ((length - 1) % 64));
            }
        }
        Self { bits, is_everything: !has_names }
    }

    /// Whether a loop of this `length` may become so many copies of its body.
    pub fn may_unroll(&self, length: i64) -> bool {
        length <= if self.contains(length) { LARGEST_GROUP } else { SHORT_LOOP }
    }

    /// Whether a loop of this `length` may be a strip.
    pub fn contains(&self, length: i64) -> bool {
        length <= LONGEST_STRIP && self.is_a_pitch(length)
    }

    /// Whether code may have this `distance` between two loads.
    pub fn is_a_pitch(&self, distance: i64) -> bool {
        let has_bit = |bit: usize| self.bits[bit / 64] >> (bit % 64) & 1 == 1;
        (1..=LONGEST_PITCH).contains(&distance)
            && (self.is_everything || has_bit(distance as usize - 1))
    }
}
