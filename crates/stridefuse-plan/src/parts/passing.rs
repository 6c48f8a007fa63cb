//! The memory that values pass through from part to part.

use crate::holes::Holes;
use crate::tuning::{LINE_BYTES, MOST_PASSED_BYTES};
use std::ops::RangeInclusive;
use stridefuse_ir::{Extents, Layout, NodeId};

/// A value that passes.
pub(super) struct Passed {
    pub node: NodeId,
    /// Whether its shape follows a changing size.
    pub varies: bool,
    pub element_bytes: usize,
    /// From the part that computes it to the last that reads it.
    pub parts: RangeInclusive<usize>,
}

/// Where those values lie in one call.
#[derive(Clone)]
pub struct Passing {
    /// For each [`Source::Passed`](super::Source::Passed).
    pub places: Vec<Place>,
    /// The size of the memory.
    pub bytes: usize,
}

/// Where one of them lies.
#[derive(Clone)]
pub struct Place {
    /// The bytes from the start of the memory.
    pub offset: usize,
    /// It is row-major.
    pub layout: Layout,
}

impl Passing {
    /// There is none if it would take much memory. A value takes the room of one that no later part reads.
    pub(super) fn new(values: &[Passed], parts: usize, shapes: &[Extents]) -> Option<Self> {
        let mut order: Vec<usize> = (0..values.len()).collect();
        order.sort_by_key(|&number| values[number].parts.start());
        let mut places = vec![None; values.len()];
        let mut expiring = vec![Vec::new(); parts];
        let mut holes = Holes::new();
        let mut parts_done = 0;
        let mut bytes = 0;
        for number in order {
            let Passed { node, element_bytes, parts, .. } = &values[number];
            expiring[parts_done..*parts.start()]
                .iter_mut()
                .flat_map(std::mem::take)
                .for_each(|room| holes.give_back(room));
            parts_done = *parts.start();
            let layout = Layout::contiguous(&shapes[node.index()]).ok()?;
            let size = layout
                .len()
                .checked_mul(*element_bytes)
                .filter(|&size| size <= MOST_PASSED_BYTES)?;
            let room = holes.take(size.max(1).next_multiple_of(LINE_BYTES as usize) as i128);
            bytes = bytes.max(room.end as usize);
            places[number] = Some(Place { offset: room.start as usize, layout });
            expiring[*parts.end()].push(room);
        }
        (bytes <= MOST_PASSED_BYTES)
            .then_some(Self { places: places.into_iter().collect::<Option<_>>()?, bytes })
    }
}
