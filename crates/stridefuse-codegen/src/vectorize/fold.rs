//! Reductions, in the order that [`Fold`] fixes.
//!
//! The accumulators rotate, so that the next element always belongs to the first register.

use stridefuse_lanes::{Binary, Fold};

use super::{Assembler, Group, Scalar, Vectorizer, registers_per_vector};

impl<A: Assembler> Vectorizer<'_, A> {
    pub(super) fn identity(&self, assembler: &mut A, fold: Fold) -> A::Reg {
        assembler.constant(self.schedule.leaf.width_of(fold.access), &[fold.identity])
    }

    pub(super) fn reset_accumulators(&self, assembler: &mut A) {
        let mut all = Vec::new();
        for &fold in self.schedule.row_folds() {
            all.extend(vec![self.identity(assembler, fold); self.schedule.accumulators_each()]);
        }
        assembler.set_accumulators(&all);
    }

    /// Adds a group to the accumulators of `all` folds.
    pub(super) fn accumulate(&mut self, assembler: &mut A, group: Group, all: &mut [A::Reg]) {
        let schedule = self.schedule;
        for (&fold, of_fold) in
            schedule.row_folds().iter().zip(all.chunks_mut(schedule.accumulators_each()))
        {
            match group {
                Group::Element => self.accumulate_element(assembler, fold, of_fold),
                Group::Vectors { .. } | Group::Strip { .. } => {
                    self.accumulate_vectors(assembler, fold, group, of_fold)
                }
            }
        }
    }

    /// Less than a vector is left, so the element's lane is in the first vector.
    fn accumulate_element(&mut self, assembler: &mut A, fold: Fold, accumulators: &mut [A::Reg]) {
        let width = self.schedule.leaf.width_of(fold.access);
        let count = assembler.splat(width, Scalar::Count);
        let remaining = assembler.splat(width, Scalar::Remaining);
        let done = assembler.binary(Binary::Sub, width, count, remaining);
        let last_lane = assembler.constant(width, &[self.lanes as u64 - 1]);
        let lane = assembler.binary(Binary::And, width, done, last_lane);
        let identity = self.identity(assembler, fold);
        for (i, accumulator) in accumulators[..registers_per_vector(width)].iter_mut().enumerate() {
            let numbers = self.lane_numbers(assembler, width, i);
            let mask = assembler.binary(Binary::Eq, width, lane, numbers);
            let element = assembler.select(width, mask, self.register(fold.value, 0), identity);
            *accumulator = assembler.binary(fold.op, width, element, *accumulator);
        }
    }

    fn accumulate_vectors(
        &mut self,
        assembler: &mut A,
        fold: Fold,
        group: Group,
        accumulators: &mut [A::Reg],
    ) {
        let width = self.schedule.leaf.width_of(fold.access);
        for i in 0..group.registers(width).len() {
            let mut elements = self.register(fold.value, i);
            if let Some(mask) = self.row_mask(assembler, width, i) {
                let identity = self.identity(assembler, fold);
                elements = assembler.select(width, mask, elements, identity);
            }
            accumulators[0] = assembler.binary(fold.op, width, elements, accumulators[0]);
            accumulators.rotate_left(1);
        }
    }

    /// Joins the accumulators and stores the results.
    pub fn finish_row(&mut self, assembler: &mut A) {
        let schedule = self.schedule;
        let all = assembler.accumulators();
        assembler.use_bytes(schedule.bytes);
        if schedule.leaf.sums.is_some()
            && let Some(length) = schedule.leaf.strip
        {
            return self.finish_sums(assembler, length);
        }
        for (&fold, of_fold) in
            schedule.row_folds().iter().zip(all.chunks(schedule.accumulators_each()))
        {
            let joined = self.join_registers(assembler, fold, of_fold.to_vec());
            self.store_joined_lanes(assembler, fold, joined, false);
        }
    }

    /// The upper half of the accumulators joins the lower half, until one register is left. Those
    /// past the end of `left` have had no element.
    pub(super) fn join_registers(
        &self,
        assembler: &mut A,
        fold: Fold,
        mut left: Vec<A::Reg>,
    ) -> A::Reg {
        let width = self.schedule.leaf.width_of(fold.access);
        while left.len() > 1 {
            let upper = left.split_off(left.len().next_power_of_two() / 2);
            for (lower, upper) in left.iter_mut().zip(upper) {
                *lower = assembler.binary(fold.op, width, upper, *lower);
            }
        }
        left[0]
    }

    /// Goes on in the same way within a register, and stores what is left.
    pub(super) fn store_joined_lanes(
        &self,
        assembler: &mut A,
        fold: Fold,
        mut result: A::Reg,
        lacks_identity: bool,
    ) {
        let leaf = self.schedule.leaf;
        let element = leaf.accesses[fold.access].element;
        let width = leaf.width_of(fold.access);
        let mut bytes = self.schedule.bytes;
        while bytes > element.size() {
            bytes /= 2;
            let upper = assembler.move_down(result, bytes);
            assembler.use_bytes(bytes);
            result = assembler.binary(fold.op, width, upper, result);
        }
        if lacks_identity {
            result = self.with_identity(assembler, fold, result);
        }
        assembler.store_lanes(element, &[self.start(fold.access, None)], result);
        assembler.use_bytes(self.schedule.bytes);
    }

    /// What the result would be if its accumulators had started as the identity. That matters only
    /// to a sum of nothing but -0.
    pub(super) fn with_identity(&self, assembler: &mut A, fold: Fold, result: A::Reg) -> A::Reg {
        if fold.op != Binary::FAdd {
            return result;
        }
        let identity = self.identity(assembler, fold);
        assembler.binary(fold.op, self.schedule.leaf.width_of(fold.access), result, identity)
    }
}
