//! Unroll and jam: a stencil computes a few neighbouring results in each iteration, which then share their loads.
//!
//! Three taps along the width, with the vectors along the channels:
//!
//! ```text
//! y0 = w0 x0 + w1 x1 + w2 x2      One result takes 6 loads.
//! y1 = w0 x1 + w1 x2 + w2 x3      Two take 7, and four take 9.
//! ```

use super::draft::{Draft, DraftWork, Region};
use crate::body::{Body, Slot, Store, Term, TermId, Terms};
use crate::tuning::{FEWEST_JAMMED_LOADS, JAMMED_COPIES, LARGEST_JAMMED, SHORTEST_VECTOR_LOOP};
use rustc_hash::{FxHashMap, FxHashSet};
use stridefuse_lanes::Machine;

/// So many `copies` of the body along loop `at`.
#[derive(Clone, Copy)]
struct Jam {
    at: usize,
    copies: i64,
}

impl Region {
    /// The region as copy number `copy` has it.
    fn in_copy(&self, jam: Jam, copy: i64) -> Self {
        let mut region = self.clone();
        region.position.offset += copy * self.position.strides[jam.at];
        region.position.strides[jam.at] *= jam.copies;
        region
    }
}

impl Draft {
    /// Jams one of its loops, if that spares a good part of its loads.
    pub(super) fn jam(&mut self, machine: &Machine) {
        let DraftWork::Loop(body) = &self.work else { return };
        let Some(jam) = self.best_jam(body, machine) else { return };
        let mut writer = Writer::default();
        let body = writer.copies_in_step(&self.regions, body, jam);
        self.work = DraftWork::Loop(body);
        self.regions = writer.regions;
        self.space.extents[jam.at] /= jam.copies;
        self.space.index.strides[jam.at] *= jam.copies;
    }

    fn best_jam(&self, body: &Body, machine: &Machine) -> Option<Jam> {
        let extents = &self.space.extents;
        let is_plain = self.space.fold.is_none() && !body.in_place && body.stores.len() == 1;
        if !is_plain || self.regions.len() <= FEWEST_JAMMED_LOADS {
            return None;
        }
        let vector_loop = self.store().position.strides.iter().position(|&stride| stride == 1)?;
        let stride_of = |region: &Region| region.position.strides[vector_loop];
        let has_vectors =
            |region: &Region| !region.is_indexed && matches!(stride_of(region), 0 | 1);
        if extents[vector_loop] < SHORTEST_VECTOR_LOOP as i64
            || !self.regions.iter().all(has_vectors)
        {
            return None;
        }
        let loads =
            || self.regions.iter().filter(|region| !region.is_store && stride_of(region) == 1);
        let share_of_loads = |jam: Jam| {
            let copies = (0..jam.copies)
                .flat_map(|copy| loads().map(move |region| region.in_copy(jam, copy)));
            FxHashSet::from_iter(copies).len() as f64 / (loads().count() as i64 * jam.copies) as f64
        };
        let fitting_jam = |at: usize| {
            // Each copy has a sum and an element of its own in registers.
            let fits = |&copies: &i64| {
                extents[at] % copies == 0
                    && 2 * copies < machine.registers as i64 * 3 / 4
                    && copies * i64::from(body.cost()) <= LARGEST_JAMMED
            };
            Some(Jam { at, copies: JAMMED_COPIES.into_iter().find(fits)? })
        };
        let jams = (0..extents.len()).filter(|&at| at != vector_loop).filter_map(fitting_jam);
        // Of equals the innermost, since tiles are cut along the others.
        let best =
            jams.rev().map(|jam| (jam, share_of_loads(jam))).min_by(|a, b| a.1.total_cmp(&b.1));
        best.filter(|&(_, share)| loads().count() >= FEWEST_JAMMED_LOADS && share <= 2.0 / 3.0)
            .map(|(jam, _)| jam)
    }
}

#[derive(Default)]
struct Writer {
    regions: Vec<Region>,
    known: FxHashMap<Region, usize>,
}

impl Writer {
    fn access(&mut self, region: Region) -> usize {
        *self.known.entry(region).or_insert_with_key(|region| {
            self.regions.push(region.clone());
            self.regions.len() - 1
        })
    }

    /// All copies take one term before any takes the next, so that a shared load is soon done with.
    fn copies_in_step(&mut self, regions: &[Region], body: &Body, jam: Jam) -> Body {
        let mut terms = Terms::default();
        let mut ids: Vec<Vec<TermId>> = vec![Vec::new(); jam.copies as usize];
        for (term, dtype) in &body.terms {
            for (copy, ids) in (0..).zip(&mut ids) {
                let mut access = |old: usize| self.access(regions[old].in_copy(jam, copy));
                let term = match term {
                    Term::Load(slot) => Term::Load(Slot { access: access(slot.access), ..*slot }),
                    Term::Counter(counter) => Term::Counter(access(*counter)),
                    Term::Calc(calc, operands) => {
                        Term::Calc(*calc, operands.iter().map(|&id| ids[id as usize]).collect())
                    }
                    Term::Constant(bits) => Term::Constant(*bits),
                };
                ids.push(terms.add(term, *dtype));
            }
        }
        let store = body.stores[0];
        let stores = (0..).zip(&ids).map(|(copy, ids)| {
            let access = self.access(regions[store.slot.access].in_copy(jam, copy));
            Store { slot: Slot { access, ..store.slot }, value: ids[store.value as usize], ..store }
        });
        Body { stores: stores.collect(), terms: terms.list, ..Body::default() }
    }
}
