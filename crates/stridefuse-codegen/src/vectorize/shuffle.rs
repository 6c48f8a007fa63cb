//! Takes interleaved parts apart, and puts them together, with shuffles of two registers.
//!
//! A stride is done one prime factor at a time. A factor of 2 takes one shuffle for each register.
//! An odd factor shares none with the number of lanes, so the elements of a part all lie in
//! different lanes. Blends bring them into one register, and one shuffle puts them in order:
//!
//! ```text
//! r0 g0 b0 r1
//! g1 b1 r2 g2   blends   r0 r3 r2 r1   shuffle   r0 r1 r2 r3
//! b2 r3 g3 b3
//! ```

use smallvec::SmallVec;
use stridefuse_lanes::Width;

use super::assembler::Pick;
use super::{Assembler, Vectorizer};

/// A register and one of its lanes, or `None` where any value will do.
pub(super) type Source<R> = Option<(R, u8)>;

/// Where each lane of a register comes from.
pub(super) type Sources<R> = Vec<Source<R>>;

/// Each lane of each register.
pub(super) fn lanes_of<R: Copy>(registers: &[R], lanes: usize) -> Sources<R> {
    registers.iter().flat_map(|&r| (0..lanes).map(move |lane| Some((r, lane as u8)))).collect()
}

fn registers_of<R: Copy + PartialEq>(sources: &[Source<R>]) -> SmallVec<[R; 4]> {
    let mut all = SmallVec::new();
    for &(register, _) in sources.iter().flatten() {
        all.extend((!all.contains(&register)).then_some(register));
    }
    all
}

fn least_factor(number: usize) -> usize {
    (2..number).find(|&factor| number.is_multiple_of(factor)).unwrap_or(number)
}

impl<A: Assembler> Vectorizer<'_, A> {
    /// The register that has these lanes, from any number of others. It is `None` if none is asked for.
    pub(super) fn collect(
        &mut self,
        assembler: &mut A,
        width: Width,
        wanted: &[Source<A::Reg>],
    ) -> Option<A::Reg> {
        if let Some(&known) = self.collected.get(wanted) {
            return Some(known);
        }
        let from = registers_of(wanted);
        let &first = from.first()?;
        let &last = from.last()?;
        let lanes = wanted.len();
        let result = if from.len() > 2 {
            let fewer = self.merge_two(assembler, width, wanted, [from[0], from[1]]);
            self.collect(assembler, width, &fewer)?
        } else {
            let pick = |(register, lane)| if register == first { lane } else { lanes as u8 + lane };
            let picks: Vec<Pick> = wanted.iter().map(|source| source.map(pick)).collect();
            let stays = (0..).zip(&picks).all(|(lane, pick)| pick.is_none_or(|pick| pick == lane));
            if stays { first } else { assembler.shuffle(width, [first, last], &picks) }
        };
        self.collected.insert(wanted.to_vec(), result);
        if !from.contains(&result) {
            let origins = wanted.iter().map(|&source| self.origin(source?, lanes)).collect();
            self.origins.insert((result, lanes), origins);
        }
        Some(result)
    }

    /// Where this one of so many `lanes` was before any shuffle.
    fn origin(&self, (register, lane): (A::Reg, u8), lanes: usize) -> Source<A::Reg> {
        let earlier = self.origins.get(&(register, lanes));
        earlier.and_then(|origins| origins[usize::from(lane)]).or(Some((register, lane)))
    }

    /// [`Self::interleave`] for parts that have only been taken apart, as in RGB to BGR. Each result
    /// then comes straight from the few registers that had its lanes, and the parts are never made.
    fn rearrange(
        &mut self,
        assembler: &mut A,
        width: Width,
        parts: &[A::Reg],
    ) -> Option<Vec<A::Reg>> {
        /// A register of memory, and its neighbours on both sides.
        const FEW: usize = 3;
        let lanes = self.lanes_per_register(width);
        if !parts.iter().all(|&part| self.origins.contains_key(&(part, lanes))) {
            return None;
        }
        let source = |at: usize| (parts[at % parts.len()], (at / parts.len()) as u8);
        let memory: Vec<_> =
            (0..parts.len() * lanes).map(|at| self.origin(source(at), lanes)).collect();
        if memory.chunks(lanes).any(|wanted| registers_of(wanted).len() > FEW) {
            return None;
        }
        memory.chunks(lanes).map(|wanted| self.collect(assembler, width, wanted)).collect()
    }

    /// `wanted` again, once what it takes from two of its registers is in one.
    fn merge_two(
        &mut self,
        assembler: &mut A,
        width: Width,
        wanted: &[Source<A::Reg>],
        two: [A::Reg; 2],
    ) -> Sources<A::Reg> {
        let theirs =
            |source: &Source<A::Reg>| source.filter(|(register, _)| two.contains(register));
        let mut unmoved = vec![None; wanted.len()];
        let can_blend = wanted.iter().filter_map(theirs).all(|source| {
            unmoved[usize::from(source.1)].replace(source).is_none_or(|other| other == source)
        });
        let both = if can_blend { unmoved } else { wanted.iter().map(theirs).collect() };
        let merged = self.collect(assembler, width, &both).expect("both are wanted");
        let after = |(place, source): (u8, &Source<A::Reg>)| match theirs(source) {
            Some((_, lane)) => Some((merged, if can_blend { lane } else { place })),
            None => *source,
        };
        (0..).zip(wanted).map(after).collect()
    }

    /// Element `part` of each group of `stride` in `memory`, which has a register's worth of groups.
    pub(super) fn take_part(
        &mut self,
        assembler: &mut A,
        width: Width,
        mut memory: Sources<A::Reg>,
        [mut part, mut stride]: [usize; 2],
        backwards: bool,
    ) -> A::Reg {
        let lanes = self.lanes_per_register(width);
        loop {
            let factor = least_factor(stride);
            let mut taken: Vec<_> =
                memory.into_iter().skip(part % factor).step_by(factor).collect();
            part /= factor;
            stride /= factor;
            if stride == 1 {
                if backwards {
                    taken.reverse();
                }
                return self.collect(assembler, width, &taken).expect("each lane has the part");
            }
            memory = Vec::with_capacity(taken.len());
            for wanted in taken.chunks(lanes) {
                let register = self.collect(assembler, width, wanted);
                memory.extend((0..lanes).map(|lane| register.map(|r| (r, lane as u8))));
            }
        }
    }

    /// The registers that have the first lane of each of the `parts`, then the second, and so on.
    pub(super) fn interleave(
        &mut self,
        assembler: &mut A,
        width: Width,
        parts: &[A::Reg],
    ) -> Vec<A::Reg> {
        if parts.len() == 1 {
            return parts.to_vec();
        }
        if let Some(memory) = self.rearrange(assembler, width, parts) {
            return memory;
        }
        let lanes = self.lanes_per_register(width);
        let factor = least_factor(parts.len());
        let mut strands = Vec::with_capacity(factor);
        for first in 0..factor {
            let strand: Vec<_> = parts.iter().copied().skip(first).step_by(factor).collect();
            strands.push(self.interleave(assembler, width, &strand));
        }
        let mut memory = Vec::with_capacity(parts.len());
        for number in 0..parts.len() / factor {
            let mut woven = vec![None; factor * lanes];
            for (first, strand) in strands.iter().enumerate() {
                let places = || (first..).step_by(factor).take(lanes);
                let mut sources = lanes_of(&strand[number..=number], lanes);
                if factor > 2 {
                    // Each lane goes to the place that it has in memory, so that blends do the rest.
                    let mut moved = sources.clone();
                    places()
                        .zip(&sources)
                        .for_each(|(place, source)| moved[place % lanes] = *source);
                    let moved = self.collect(assembler, width, &moved);
                    sources = places().map(|at| moved.map(|r| (r, (at % lanes) as u8))).collect();
                }
                places().zip(sources).for_each(|(place, source)| woven[place] = source);
            }
            for wanted in woven.chunks(lanes) {
                memory.extend(self.collect(assembler, width, wanted));
            }
        }
        memory
    }

    /// The lanes from last to first.
    pub(super) fn reverse(&mut self, assembler: &mut A, width: Width, a: A::Reg) -> A::Reg {
        let mut wanted = lanes_of(&[a], self.lanes_per_register(width));
        wanted.reverse();
        self.collect(assembler, width, &wanted).expect("a register has lanes")
    }
}
