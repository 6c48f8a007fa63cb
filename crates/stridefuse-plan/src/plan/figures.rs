//! The figures that sum a plan up.

use super::{Home, Nest, Plan, Sweep, nests_of};
use std::collections::BTreeMap;
use stridefuse_lanes::Class;

impl Sweep {
    /// The elements that one access of one of its nests touches in all.
    pub fn elements(&self, nest: &Nest, access: usize) -> usize {
        let pointer = &nest.pointers[access];
        let moves = |stride: isize| stride != 0 || pointer.reach != 0;
        let loops = nest.loops.iter().zip(&pointer.strides).filter(|(_, stride)| moves(**stride));
        let axes =
            self.axes.iter().zip(&pointer.tile_strides).filter(|(_, stride)| moves(**stride));
        let parts = if nest.body.accesses[access].1 == Class::Paired { 2 } else { 1 };
        parts
            * loops
                .map(|(each, _)| each.extent)
                .chain(axes.map(|(axis, _)| axis.extent))
                .product::<usize>()
    }
}

impl Plan {
    /// The bytes that a kernel reads and writes outside its scratch, each element once.
    pub fn bytes_moved(&self, kernel: &[Sweep]) -> usize {
        // For each buffer and direction, the elements from each starting point.
        let mut moved = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (sweep, nest) in nests_of(kernel) {
            for (access, pointer) in nest
                .touched()
                .iter()
                .enumerate()
                .filter(|(_, pointer)| pointer.home != Home::Scratch)
            {
                let starts = moved.entry((pointer.buffer, nest.stores(access))).or_default();
                starts.insert(pointer.offset, sweep.elements(nest, access));
            }
        }
        let totals = moved.into_iter().map(|((buffer, _), starts)| {
            let buffer = &self.buffers[buffer];
            starts.into_values().fold(0, usize::saturating_add).min(buffer.len as usize)
                * buffer.element_bytes()
        });
        totals.fold(0, usize::saturating_add)
    }

    /// [`Self::bytes_moved`] of all kernels together.
    pub fn all_bytes_moved(&self) -> usize {
        self.kernels().map(|kernel| self.bytes_moved(kernel)).fold(0, usize::saturating_add)
    }

    /// About how much memory the plan itself takes.
    pub fn own_bytes(&self) -> usize {
        let nest = |nest: &Nest| {
            size_of::<(Sweep, Nest)>()
                + size_of_val(&nest.pointers[..])
                + size_of_val(&nest.body.terms[..])
        };
        size_of_val(&self.buffers[..])
            + size_of_val(&self.constants[..])
            + self.nests().map(nest).sum::<usize>()
    }
}
