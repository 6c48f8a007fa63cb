//! Steps of a leaf with [`Sums`], which keep one register for each vector of each strip.

use stridefuse_lanes::{Binary, Fused, Inst, Sums, Value};

use super::access::displaced;
use super::{Address, Assembler, Group, Step, Vectorizer};

impl<A: Assembler> Vectorizer<'_, A> {
    /// Where the first so many `registers` of sums lie in `access`.
    fn places_of_sums(
        &self,
        access: usize,
        registers: usize,
    ) -> impl Iterator<Item = Address<A::Reg>> + use<A> {
        let element = self.schedule.leaf.accesses[access].element;
        let start = self.start(access, None);
        let lanes = self.schedule.bytes / element.size();
        (0..registers).map(move |i| displaced(start, element, (i * lanes) as isize))
    }

    pub(super) fn load_sums(&self, assembler: &mut A, sums: &Sums) {
        let element = self.schedule.leaf.accesses[sums.from].element;
        let places = self.places_of_sums(sums.from, self.schedule.accumulators);
        let loaded: Vec<_> = places.map(|at| assembler.load(element, at, None)).collect();
        assembler.set_accumulators(&loaded);
    }

    pub(super) fn store_sums(&self, assembler: &mut A, sums: &Sums) {
        let element = self.schedule.leaf.accesses[sums.from].element;
        let width = self.schedule.leaf.width_of(sums.from);
        let add = if sums.of_bytes { Binary::Add } else { Binary::FAdd };
        // One access at a time, so that its address is worked out once.
        for &access in &sums.added {
            let mut all = assembler.accumulators();
            for (at, sum) in self.places_of_sums(access, all.len()).zip(&mut all) {
                let waiting = assembler.load(element, at, None);
                *sum = assembler.binary(add, width, *sum, waiting);
            }
            assembler.set_accumulators(&all);
        }
        let each = self.schedule.accumulators / sums.to.len();
        let places = sums.to.iter().flat_map(|&access| self.places_of_sums(access, each));
        for (at, sum) in places.zip(assembler.accumulators()) {
            assembler.store(element, at, &[sum], None);
        }
    }

    /// Few registers are left beside the sums, so each update follows as soon as it can, and each
    /// load comes as late as it can.
    pub(super) fn update_sums(
        &mut self,
        assembler: &mut A,
        step: Step,
        sums: &Sums,
        length: usize,
    ) {
        let schedule = self.schedule;
        let leaf = self.schedule.leaf;
        let width = leaf.width_of(sums.from);
        let group = Group::Strip { length, lanes: self.lanes };
        let is_load =
            |v: &Value| matches!(leaf.insts[v.index()].0, Inst::Load { offset: None, .. });
        for strip in 0..step.vectors {
            self.strip = strip;
            let mut is_done = schedule.invariant.clone();
            let mut computed = schedule.full.iter().copied().filter(|v| !is_load(v)).peekable();
            for update in &sums.updates {
                let mut wanted = Vec::new();
                while let Some(v) =
                    computed.next_if(|v| update.factors.iter().any(|f| v <= f && !is_load(f)))
                {
                    wanted.extend(leaf.insts[v.index()].0.operands().into_iter().chain([v]));
                }
                for v in wanted.into_iter().chain(update.factors) {
                    if !std::mem::replace(&mut is_done[v.index()], true) {
                        let is_uniform = schedule.strip_invariant[v.index()];
                        self.compute(
                            assembler,
                            v,
                            if is_uniform { Group::Element } else { group },
                            false,
                        );
                    }
                }
                self.make_constants(assembler, update.factors);
                let mut all = assembler.accumulators();
                let each = group.registers(width).len();
                for (i, sum) in all[update.sum * each..][..each].iter_mut().enumerate() {
                    let [a, b] = update.factors.map(|factor| self.register(factor, i));
                    *sum = match sums.of_bytes {
                        true => assembler.dot(8, [a, b, *sum]),
                        false => assembler.fma(Fused::MulAdd, width, [a, b, *sum]),
                    };
                }
                assembler.set_accumulators(&all);
            }
        }
        self.strip = 0;
    }
}
