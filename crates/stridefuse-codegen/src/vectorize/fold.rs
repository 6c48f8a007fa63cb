//! Reductions, in the order that [`Fold`] fixes.
//!
//! The accumulators rotate, so that the next element always belongs to the first register.

use stridefuse_lanes::{Binary, Fold, Width};

use super::{Group, Machine, Scalar, Vectorizer, registers_per_vector};

impl<M: Machine> Vectorizer<'_, M> {
    fn fold(&self) -> Option<(Fold, Width)> {
        let leaf = self.schedule.leaf;
        leaf.fold.map(|fold| (fold, leaf.insts[fold.value.index()].1))
    }

    pub(super) fn reset_accumulators(&self, machine: &mut M) {
        let Some((fold, width)) = self.fold() else { return };
        let identity = machine.constant(width, &[fold.identity]);
        machine.set_accumulators(&vec![identity; self.schedule.accumulators]);
    }

    pub(super) fn accumulate(
        &mut self,
        machine: &mut M,
        group: Group,
        accumulators: &mut [M::Reg],
    ) {
        let Some((fold, width)) = self.fold() else { return };
        if let Group::Element = group {
            // Less than a vector is left, so the element's lane is in the first vector.
            let count = machine.splat(width, Scalar::Count);
            let remaining = machine.splat(width, Scalar::Remaining);
            let done = machine.binary(Binary::Sub, width, count, remaining);
            let last_lane = machine.constant(width, &[self.lanes as u64 - 1]);
            let lane = machine.binary(Binary::And, width, done, last_lane);
            let identity = machine.constant(width, &[fold.identity]);
            for (i, accumulator) in
                accumulators[..registers_per_vector(width)].iter_mut().enumerate()
            {
                let numbers = self.lane_numbers(machine, width, i);
                let mask = machine.binary(Binary::Eq, width, lane, numbers);
                let element = machine.select(width, mask, self.register(fold.value, 0), identity);
                *accumulator = machine.binary(fold.op, width, element, *accumulator);
            }
        } else {
            let used = group.registers(width).len();
            for (i, accumulator) in accumulators[..used].iter_mut().enumerate() {
                let mut elements = self.register(fold.value, i);
                if let Some(mask) = self.row_mask(machine, width, i) {
                    let identity = machine.constant(width, &[fold.identity]);
                    elements = machine.select(width, mask, elements, identity);
                }
                *accumulator = machine.binary(fold.op, width, elements, *accumulator);
            }
            accumulators.rotate_left(used);
        }
    }

    /// Joins the accumulators and stores the result.
    pub fn finish_row(&self, machine: &mut M) {
        let Some((fold, width)) = self.fold() else { return };
        machine.use_bytes(self.schedule.bytes);
        let mut left = machine.accumulators();
        while left.len() > 1 {
            let (lower, upper) = left.split_at(left.len() / 2);
            let join = |(&lower, &upper)| machine.binary(fold.op, width, upper, lower);
            left = lower.iter().zip(upper).map(join).collect();
        }
        let element = self.schedule.leaf.accesses[fold.access].element;
        let (mut result, mut bytes) = (left[0], self.schedule.bytes);
        while bytes > element.size() {
            bytes /= 2;
            let upper = machine.move_down(result, bytes);
            machine.use_bytes(bytes);
            result = machine.binary(fold.op, width, upper, result);
        }
        machine.store_lanes(element, &[self.start(fold.access, None)], result);
    }
}
