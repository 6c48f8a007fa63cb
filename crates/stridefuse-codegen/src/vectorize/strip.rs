//! Steps over [strips](stridefuse_lanes::Leaf::strip), whose length is known.
//!
//! A strip that is no whole number of vectors ends with one that overlaps. The folds of several
//! strips share one tree, in which each level halves the lanes of two registers at once:
//!
//! ```text
//! a0 a1 a2 a3   c0 c1 c2 c3      a0+a2 a1+a3 c0+c2 c1+c3
//! b0 b1 b2 b3   d0 d1 d2 d3      b0+b2 b1+b3 d0+d2 d1+d3      a b c d
//! ```

use stridefuse_lanes::{Binary, Fold, Width};

use super::shuffle::lanes_of;
use super::{Assembler, Group, Step, Vectorizer, registers_per_vector};

impl<A: Assembler> Vectorizer<'_, A> {
    /// Emits a step of whole strips, each of this `length`.
    pub(super) fn strips(&mut self, assembler: &mut A, step: Step, length: usize) {
        let schedule = self.schedule;
        let leaf = self.schedule.leaf;
        let vectors = length.div_ceil(self.lanes);
        let mut partial = vec![Vec::new(); leaf.folds.len()];
        for strip in 0..step.vectors {
            self.strip = strip;
            self.body(assembler, Group::Element, step.fast, |v| {
                schedule.strip_invariant[v.index()]
            });
            let mut accumulators = vec![Vec::new(); leaf.folds.len()];
            for first in (0..vectors).step_by(schedule.interleave) {
                let group =
                    Group::Vectors { first, count: schedule.interleave.min(vectors - first) };
                self.body(assembler, group, step.fast, |v| !schedule.strip_invariant[v.index()]);
                self.stores(assembler, group);
                for (&fold, of_fold) in leaf.folds.iter().zip(&mut accumulators) {
                    self.add_to_strip(assembler, fold, group, of_fold);
                }
            }
            for ((&fold, of_fold), all) in leaf.folds.iter().zip(accumulators).zip(&mut partial) {
                all.push(self.join_registers(assembler, fold, of_fold));
            }
        }
        self.strip = 0;
        for (&fold, all) in leaf.folds.iter().zip(partial) {
            match all[..] {
                [only] => self.store_joined_lanes(assembler, fold, only, true),
                _ => self.store_joined_strips(assembler, fold, all),
            }
        }
    }

    /// The first element of a part of an access that spans the strip.
    pub(super) fn start_of_part(&self, part: usize) -> isize {
        (part * self.schedule.leaf.strip.expect("the leaf has a strip")) as isize
    }

    /// The first element of the register at this position.
    pub(super) fn place_in_strip(&self, width: Width, position: usize) -> isize {
        if self.schedule.leaf.sums.is_some() {
            return (position * self.lanes_per_register(width)) as isize;
        }
        let length = self.schedule.leaf.strip;
        let per_vector = registers_per_vector(width);
        let last = length.expect("the leaf has a strip") - self.lanes;
        let vector = (position / per_vector * self.lanes).min(last);
        (vector + position % per_vector * self.lanes_per_register(width)) as isize
    }

    /// The accumulators come into being as their first elements do.
    fn add_to_strip(
        &mut self,
        assembler: &mut A,
        fold: Fold,
        group: Group,
        accumulators: &mut Vec<A::Reg>,
    ) {
        let width = self.schedule.leaf.width_of(fold.access);
        let lanes = self.lanes_per_register(width);
        let positions = group.registers(width);
        let registers: Vec<_> =
            (0..positions.len()).map(|i| self.register(fold.value, i)).collect();
        for (i, position) in positions.enumerate() {
            let overlap = position * lanes - self.place_in_strip(width, position) as usize;
            let mut elements = registers[i];
            if overlap > 0 && !matches!(fold.op, Binary::FMax | Binary::SMax) {
                // The new elements move to the lanes of their accumulators, and the identity fills
                // the rest.
                let mut wanted = lanes_of(&[self.identity(assembler, fold)], lanes);
                let later = lanes_of(&registers[i..], lanes).into_iter().skip(overlap);
                wanted.iter_mut().zip(later).for_each(|(lane, source)| *lane = source);
                elements = self.collect(assembler, width, &wanted).expect("it has lanes");
            }
            match accumulators.get_mut(position % self.schedule.accumulators_each()) {
                Some(so_far) => *so_far = assembler.binary(fold.op, width, elements, *so_far),
                None => accumulators.push(elements),
            }
        }
    }

    /// Joins the lanes of each of these registers, and stores the results side by side.
    fn store_joined_strips(&mut self, assembler: &mut A, fold: Fold, mut left: Vec<A::Reg>) {
        let leaf = self.schedule.leaf;
        let element = leaf.accesses[fold.access].element;
        let width = leaf.width_of(fold.access);
        let lanes = self.lanes_per_register(width);
        let strips = left.len();
        for distance in (0..lanes.ilog2()).rev().map(|level| 1 << level) {
            let upper = if left.len() > 1 { left.split_off(left.len() / 2) } else { left.clone() };
            for (a, b) in left.iter_mut().zip(upper) {
                let [staying, moving] = [0, distance].map(|flip| {
                    let owner = |lane: usize| if lane & distance == 0 { *a } else { b };
                    let wanted = (0..lanes).map(|lane| Some((owner(lane), (lane ^ flip) as u8)));
                    self.collect(assembler, width, &wanted.collect::<Vec<_>>())
                        .expect("it has lanes")
                });
                *a = assembler.binary(fold.op, width, moving, staying);
            }
        }
        let result =
            |lane: usize| (lane < strips).then(|| (left[0], (lane * lanes / strips) as u8));
        let wanted: Vec<_> = (0..lanes).map(result).collect();
        let results = self.collect(assembler, width, &wanted).expect("there are strips");
        let results = self.with_identity(assembler, fold, results);
        assembler.use_bytes(strips * element.size());
        assembler.store(element, self.start(fold.access, None), &[results], None);
        assembler.use_bytes(self.schedule.bytes);
    }
}
