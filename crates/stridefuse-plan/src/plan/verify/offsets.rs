//! Follows the ranges of integers from the checks to the offsets that are made of them.
//!
//! A check of `ids` against 9 rows makes a load from `ids` one of `0..=8`, and its product with the
//! constant 20 one of `0..=160`. A load from any other buffer has the whole range of its dtype.

use crate::body::{Body, Slot, Term};
use crate::bounds::Bounds;
use crate::plan::{Buffer, BufferId, Check, Home, Nest, Plan, Pointer, Work};
use crate::product::Operand;
use crate::routine::{Routine, SOURCE, TARGET};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

#[derive(Default)]
pub struct Known {
    checked: FxHashMap<BufferId, Vec<Checked>>,
    /// All that has been stored to each temporary and to each value in scratch.
    stored: FxHashMap<BufferId, Bounds>,
}

/// What a check has shown.
struct Checked {
    addresses: Bounds,
    highest_index: i128,
}

impl Known {
    pub fn check(&mut self, check: &Check, buffer: &Buffer) {
        let span = check.layout.span();
        let address =
            |position: usize| i128::from(buffer.start) + (position * buffer.dtype.size()) as i128;
        self.checked.entry(check.buffer).or_default().push(Checked {
            addresses: Bounds::new(address(span.start), address(span.end) - 1),
            highest_index: check.limit.end() as i128 - 1,
        });
    }

    /// Notes what `nest` stores, if its pointers have these `reaches`. For a loop, it returns the range of
    /// each term.
    pub fn follow(&mut self, plan: &Plan, nest: &Nest, reaches: &[Bounds]) -> Vec<Bounds> {
        let pointers = &nest.pointers;
        match &nest.work {
            Work::Loop(body) => return self.follow_loop(plan, nest, body, reaches),
            Work::Routine(Routine::Copy | Routine::Transpose) => {
                let copied = self.loaded(plan, &pointers[SOURCE], Some(reaches[SOURCE]));
                self.note_store(&pointers[TARGET], Some(copied));
            }
            Work::Routine(_) => self.note_store(&pointers[TARGET], None),
            Work::Product { .. } => self.note_store(&pointers[Operand::Result as usize], None),
        }
        Vec::new()
    }

    fn follow_loop(
        &mut self,
        plan: &Plan,
        nest: &Nest,
        body: &Body,
        reaches: &[Bounds],
    ) -> Vec<Bounds> {
        let mut values = Vec::<Bounds>::with_capacity(body.terms.len());
        for &(ref term, dtype) in &body.terms {
            let any = Bounds::of(dtype);
            let is_integer = |&id: &u32| body.terms[id as usize].1.is_integer();
            let bounds = match term {
                _ if !dtype.is_integer() => any,
                Term::Constant(bits) => Bounds::of_constant(*bits, dtype),
                Term::Counter(access) => reaches[*access],
                Term::Load(slot) => {
                    let addresses = addresses_of(body, *slot, reaches[slot.access]);
                    self.loaded(plan, &nest.pointers[slot.access], addresses)
                }
                Term::Calc(calc, operands) if operands.last().is_some_and(is_integer) => {
                    let operands: SmallVec<[_; 3]> =
                        operands.iter().map(|&id| values[id as usize]).collect();
                    Bounds::after(*calc, &operands, dtype)
                }
                Term::Calc(..) => any,
            };
            values.push(if bounds.is_within(any) { bounds } else { any });
        }
        for store in &body.stores {
            // A reduction builds on its own results.
            let is_once = store.fold.is_none() && !body.in_place;
            let stored = is_once.then(|| values[store.value as usize]);
            self.note_store(&nest.pointers[store.slot.access], stored);
        }
        values
    }

    /// With no `values`, they may be any.
    fn note_store(&mut self, pointer: &Pointer, values: Option<Bounds>) {
        if matches!(pointer.home, Home::Port(_)) {
            // What was checked there is gone.
            self.checked.remove(&pointer.buffer);
        } else if pointer.dtype.is_integer() {
            let values = values.unwrap_or(Bounds::of(pointer.dtype));
            let all = self.stored.entry(pointer.buffer).or_insert(values);
            *all = all.union(values);
        }
    }

    /// The range of what is loaded through `pointer`, from these `addresses` if they are known.
    fn loaded(&self, plan: &Plan, pointer: &Pointer, addresses: Option<Bounds>) -> Bounds {
        let buffer = &plan.buffers[pointer.buffer];
        let any = Bounds::of(pointer.dtype);
        if buffer.home == Home::Constants {
            let words =
                plan.constants.iter().skip(buffer.start as usize / 8).take(buffer.len as usize);
            let is_words = pointer.dtype.size() == 8 || buffer.len == 1;
            let all =
                words.map(|&bits| Bounds::of_constant(bits, pointer.dtype)).reduce(Bounds::union);
            return all.filter(|_| is_words).unwrap_or(any);
        }
        let mut known = self.stored.get(&pointer.buffer).copied().unwrap_or(any);
        for checked in self.checked.get(&pointer.buffer).into_iter().flatten() {
            if addresses.is_some_and(|addresses| addresses.is_within(checked.addresses)) {
                let highest = checked.highest_index;
                known = Bounds::new(known.low.max(0).min(highest), known.high.min(highest).max(0));
            }
        }
        known
    }
}

/// Those of the elements that `slot` loads, if its pointer has this `reach` and no offset moves it.
fn addresses_of(body: &Body, slot: Slot, reach: Bounds) -> Option<Bounds> {
    let access = body.accesses[slot.access];
    let size = access.dtype.size() as i128;
    let length = body.strip.filter(|_| access.spans_strip).unwrap_or(1) as i128;
    let first = (i128::from(slot.part) + i128::from(slot.displacement)) * size;
    let last = first + (length - 1) * size;
    let addresses = Bounds::new(reach.low.saturating_add(first), reach.high.saturating_add(last));
    slot.offset.is_none().then_some(addresses)
}
