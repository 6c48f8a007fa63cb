//! The figures that sum a plan up.

use super::{BufferId, Home, Nest, Plan, Sweep, Work, nests_of};
use crate::product::Operand;
use crate::tuning::{self, WAITING_BYTES_PER_INSTRUCTION};
use std::collections::BTreeMap;
use stridefuse_lanes::Abilities;

/// What one pointer moves.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Traffic {
    elements: usize,
    /// How many times it passes over them.
    passes: usize,
}

impl Sweep {
    /// The elements that one access of one of its nests touches in all.
    pub fn elements(&self, nest: &Nest, access: usize) -> usize {
        let pointer = &nest.pointers[access];
        let moves = |stride: isize| stride != 0 || pointer.is_indexed;
        let mut elements = nest.work.run(access);
        for (each, &stride) in nest.loops.iter().zip(&pointer.strides) {
            elements *= if moves(stride) { each.extent } else { 1 };
        }
        for (axis, &stride) in self.axes.iter().zip(&pointer.tile_strides) {
            elements *= if moves(stride) { axis.extent } else { 1 };
        }
        match nest.body().filter(|_| pointer.is_indexed) {
            // One pointer serves all the rows that are gathered through it.
            Some(body) => elements * body.slots().filter(|slot| slot.access == access).count(),
            None => elements,
        }
    }

    /// How many times an access comes back to its elements after they have left a cache of this size.
    fn passes(&self, nest: &Nest, access: usize, cache_bytes: usize) -> usize {
        let pointer = &nest.pointers[access];
        let loops = nest.loops.iter().map(|each| self.length(each)).zip(&pointer.strides);
        let tiles = self.axes.iter().map(|axis| axis.tiles()).zip(&pointer.tile_strides);
        let mut bytes = nest.work.run(access) * pointer.dtype.size();
        let mut passes = 1_usize;
        // A product blocks its own three loops for the caches. Its windows move on, though their pointer stands still.
        let blocked_loops = match &nest.work {
            Work::Product { gemm, .. }
                if gemm.product.windows.is_some() && access == Operand::X as usize =>
            {
                return 1;
            }
            Work::Product { .. } => 3,
            _ => 0,
        };
        for (level, (count, &stride)) in loops.chain(tiles).enumerate() {
            if stride != 0 || pointer.is_indexed {
                bytes = bytes.saturating_mul(count);
            } else if bytes > cache_bytes && level >= blocked_loops {
                passes = passes.saturating_mul(count);
            }
        }
        passes
    }
}

impl Plan {
    /// The bytes that a kernel reads and writes outside its scratch. An element counts once, and again
    /// for each time that the loops come back to it after it has left the cache.
    pub fn bytes_moved(&self, kernel: &[Sweep]) -> usize {
        // For each buffer and whether it is stored to, the heaviest pointer from each offset.
        let mut moved = BTreeMap::<(BufferId, bool), BTreeMap<isize, Traffic>>::new();
        for (sweep, nest) in nests_of(kernel) {
            for (access, pointer) in nest.touched().iter().enumerate() {
                if pointer.home != Home::Scratch {
                    let elements = sweep.elements(nest, access);
                    let passes = sweep.passes(nest, access, self.machine.l2_bytes);
                    let by_offset = moved.entry((pointer.buffer, nest.stores(access))).or_default();
                    let heaviest = by_offset.entry(pointer.offset).or_default();
                    *heaviest = Traffic { elements, passes }.max(*heaviest);
                }
            }
        }
        let totals = moved.into_iter().map(|((buffer, _), by_offset)| {
            let buffer = &self.buffers[buffer];
            let passes = by_offset.values().map(|traffic| traffic.passes).max().unwrap_or(1);
            let elements =
                by_offset.values().map(|traffic| traffic.elements).fold(0, usize::saturating_add);
            (elements.min(buffer.len as usize) * buffer.element_bytes()).saturating_mul(passes)
        });
        totals.fold(0, usize::saturating_add)
    }

    /// [`Self::bytes_moved`] of all kernels together.
    pub fn all_bytes_moved(&self) -> usize {
        self.kernels().map(|kernel| self.bytes_moved(kernel)).fold(0, usize::saturating_add)
    }

    /// Whether the call outgrows a core's caches and does so little else that, with these
    /// `abilities`, narrow vectors keep up with memory.
    pub fn only_waits(&self, abilities: Abilities) -> bool {
        let bytes = self.all_bytes_moved() as f64;
        let instructions = |(sweep, nest): (&Sweep, &Nest)| {
            let each = match &nest.work {
                Work::Loop(body) => body.lower(abilities).instructions(),
                Work::Routine(routine) => routine.arithmetic() as usize,
                Work::Product { gemm, .. } => gemm.product.cost() as usize,
            };
            let extents = nest.loops.iter().map(|each| each.extent);
            let extents = extents.chain(sweep.axes.iter().map(|axis| axis.extent));
            extents.chain(nest.strip()).fold(each as f64, |all, extent| all * extent as f64)
        };
        bytes >= tuning::prefetch_from_bytes(&self.machine)
            && self.kernels().flat_map(nests_of).map(instructions).sum::<f64>()
                <= bytes / WAITING_BYTES_PER_INSTRUCTION
    }

    /// A rough time for the whole call on one thread.
    pub fn nanoseconds(&self) -> f64 {
        self.kernels().flatten().map(|sweep| sweep.nanoseconds).sum()
    }

    /// About how much memory the plan itself takes.
    pub fn size_in_memory(&self) -> usize {
        let of_nest = |nest: &Nest| {
            let terms = nest.body().map_or(0, |body| size_of_val(&body.terms[..]));
            size_of::<Sweep>() + size_of::<Nest>() + size_of_val(&nest.pointers[..]) + terms
        };
        size_of_val(&self.buffers[..])
            + size_of_val(&self.constants[..])
            + self.nests().map(of_nest).sum::<usize>()
    }
}
