//! Steps of a leaf with [`Sums`], which keep one register for each vector of each strip.

use stridefuse_lanes::{Fused, Inst, Multiplication, Sums, Value};

use super::access::displaced;
use super::{Assembler, Group, Step, Vectorizer};

impl<A: Assembler> Vectorizer<'_, A> {
    pub(super) fn load_sums(&self, assembler: &mut A, sums: &Sums) {
        let element = self.schedule.leaf.accesses[sums.from].element;
        let start = self.start(sums.from, None);
        let lanes = self.schedule.bytes / element.size();
        let places = (0..self.schedule.accumulators)
            .map(|i| displaced(start, element, (i * lanes) as isize));
        let loaded: Vec<_> = places.map(|at| assembler.load(element, at, None)).collect();
        assembler.set_accumulators(&loaded);
    }

    /// Makes the stores that follow a row. Each computes only what it needs, since few registers are free.
    pub(super) fn finish_sums(&mut self, assembler: &mut A, length: usize) {
        let schedule = self.schedule;
        let leaf = schedule.leaf;
        self.begin(assembler, schedule.widest_step());
        let group = Group::Strip { length, lanes: self.lanes };
        let mut is_done: Vec<_> =
            leaf.insts.iter().map(|(inst, _)| matches!(inst, Inst::Const(_))).collect();
        for store in &leaf.stores {
            let is_needed = leaf.sources_of(store.parts.iter().copied());
            for index in (0..leaf.insts.len()).filter(|&index| is_needed[index]) {
                if !std::mem::replace(&mut is_done[index], true) {
                    let group =
                        if schedule.strip_invariant[index] { Group::Element } else { group };
                    self.compute(assembler, Value(index as u32), group, false);
                }
            }
            self.make_constants(assembler, store.parts.iter().copied());
            self.store(assembler, store, group);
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
                    *sum = match sums.multiplication {
                        Multiplication::Floats => assembler.fma(Fused::MulAdd, width, [a, b, *sum]),
                        Multiplication::Bytes => assembler.dot(8, [a, b, *sum]),
                        Multiplication::Bf16Pairs => assembler.bf16_dot([a, b, *sum]),
                    };
                }
                assembler.set_accumulators(&all);
            }
        }
        self.strip = 0;
    }
}
