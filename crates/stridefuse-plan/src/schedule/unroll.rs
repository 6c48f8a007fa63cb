//! Writes one body from copies of others.

use super::loops::{Loops, Walk};
use crate::body::{Body, Slot, Store, Term, TermId, Terms};
use rustc_hash::FxHashMap;

/// A body under construction, in which equal walks and equal terms stand once.
#[derive(Default)]
pub struct Splice {
    walks: Vec<Walk>,
    known: FxHashMap<Walk, usize>,
    terms: Terms,
    stores: Vec<Store>,
}

impl Splice {
    fn walk(&mut self, walk: Walk) -> usize {
        *self.known.entry(walk).or_insert_with_key(|walk| {
            self.walks.push(walk.clone());
            self.walks.len() - 1
        })
    }

    /// Adds `body`, with each walk of its `loops` `moved`. If it `follows` what is there, it takes the
    /// values that those store in place of loading them.
    pub fn add(
        &mut self,
        loops: &Loops,
        body: &Body,
        follows: bool,
        moved: impl Fn(&Walk) -> Walk,
    ) {
        let mut ids: Vec<TermId> = Vec::with_capacity(body.terms.len());
        let slot = |this: &mut Self, ids: &[TermId], slot: Slot| Slot {
            access: this.walk(moved(&loops.walks[slot.access])),
            offset: slot.offset.map(|id| ids[id as usize]),
            ..slot
        };
        for (term, dtype) in &body.terms {
            let term = match term {
                Term::Load(load) => {
                    let stored = || Walk { is_store: true, ..moved(&loops.walks[load.access]) };
                    let access = follows.then(|| self.known.get(&stored())).flatten();
                    if let Some(store) =
                        self.stores.iter().find(|store| Some(&store.slot.access) == access)
                    {
                        ids.push(store.value);
                        continue;
                    }
                    Term::Load(slot(self, &ids, *load))
                }
                Term::Counter(access) => Term::Counter(self.walk(moved(&loops.walks[*access]))),
                Term::Calc(calc, operands) => {
                    Term::Calc(*calc, operands.iter().map(|&id| ids[id as usize]).collect())
                }
                Term::Constant(bits) => Term::Constant(*bits),
            };
            ids.push(self.terms.add(term, *dtype));
        }
        for store in &body.stores {
            let slot = slot(self, &ids, store.slot);
            self.stores.push(Store { slot, value: ids[store.value as usize], fold: store.fold });
        }
    }

    /// Takes the place of the walks of `loops`, whose lead must be among these, and of what `body` does.
    pub fn replace(self, loops: &mut Loops, body: &mut Body) {
        loops.lead = self.known[&loops.walks[loops.lead]];
        loops.walks = self.walks;
        body.terms = self.terms.list;
        body.stores = self.stores;
    }
}

/// Replaces level `at` by a copy of the body for each of its iterations. What does not move along it is
/// computed once for all of them.
pub fn unroll(loops: &mut Loops, body: &mut Body, at: usize) {
    let mut splice = Splice::default();
    for number in 0..loops.levels[at].extent {
        let moved =
            |walk: &Walk| Walk { offset: walk.offset + number * walk.strides[at], ..walk.clone() };
        splice.add(loops, body, false, moved);
    }
    splice.replace(loops, body);
    loops.remove_level(at);
}
