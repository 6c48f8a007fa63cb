//! Whether a pass could read an element that the call has already overwritten.

use super::{Draft, Region};
use crate::affine::PerLoop;
use crate::plan::BufferId;
use crate::tuning::MOST_COMPARED;
use rustc_hash::FxHashMap;

/// The stores to each buffer, with the extents of their loops.
#[derive(Default)]
pub struct Stores(FxHashMap<BufferId, Vec<(PerLoop, Region)>>);

fn regions(drafts: &[Draft], is_store: bool) -> impl Iterator<Item = (&Draft, &Region)> {
    let all =
        drafts.iter().flat_map(|draft| draft.regions.iter().map(move |access| (draft, access)));
    all.filter(move |(_, access)| access.is_store == is_store)
}

impl Stores {
    /// Adds the stores of a pass.
    pub fn extend(&mut self, drafts: &[Draft]) {
        for (draft, store) in regions(drafts, true) {
            let known = self.0.entry(store.buffer).or_default();
            known.push((draft.space.extents.clone(), store.clone()));
        }
    }

    /// Whether a load in `drafts` may see one of these stores, or one of their of_this_pass.
    ///
    /// A load of exactly the element that its own iteration stores is safe: an iteration loads
    /// before it stores, and no other iteration of the pass writes that element, since a pass has
    /// one root for each buffer and a target never overlaps itself.
    pub fn endanger(&self, drafts: &[Draft]) -> bool {
        let mut of_this_pass = Self::default();
        of_this_pass.extend(drafts);
        regions(drafts, false).any(|(draft, load)| {
            let in_step = || {
                !load.is_indexed
                    && draft.regions.contains(&Region { is_store: true, ..load.clone() })
            };
            self.may_meet(draft, load) || (of_this_pass.may_meet(draft, load) && !in_step())
        })
    }

    fn may_meet(&self, draft: &Draft, load: &Region) -> bool {
        let stores = self.0.get(&load.buffer).map_or(&[][..], |stores| stores);
        let meets = |(extents, store): &(PerLoop, Region)| {
            !are_apart((&draft.space.extents, load), (extents, store))
        };
        stores.len() > MOST_COMPARED || stores.iter().any(meets)
    }
}

/// True only if two accesses to one buffer share no element: their spans are apart, or are so
/// modulo some stride, as with two ranges of columns. In rows of 10, columns `0..4` and `4..10`
/// are `0..=3` and `4..=9` modulo 10.
fn are_apart((extents_a, a): (&[i64], &Region), (extents_b, b): (&[i64], &Region)) -> bool {
    let apart = |modulus: i64| {
        let (low_a, high_a) = a.position.reduced(modulus).range(extents_a);
        let (low_b, high_b) = b.position.reduced(modulus).range(extents_b);
        let within_one_turn = high_a.max(high_b) - low_a.min(low_b) < modulus;
        within_one_turn && (high_a < low_b || high_b < low_a)
    };
    let strides = a.position.strides.iter().chain(&b.position.strides).map(|stride| stride.abs());
    !a.is_indexed
        && !b.is_indexed
        && strides.filter(|&stride| stride > 1).chain([i64::MAX]).any(apart)
}

#[test]
fn regions_that_count_as_apart_share_no_element() {
    use crate::affine::{Affine, tests::values};
    let rng = &mut fastrand::Rng::with_seed(0);
    let mut apart = 0;
    for _ in 0..50_000 {
        let [a, b] = [(); 2].map(|()| {
            let extents: PerLoop = (0..rng.usize(..3)).map(|_| rng.i64(2..5)).collect();
            let strides =
                extents.iter().map(|_| [-10, -2, -1, 0, 1, 2, 5, 10][rng.usize(..8)]).collect();
            let position = Affine { offset: rng.i64(80..100), strides };
            (extents, Region { buffer: 0, position, is_indexed: false, is_store: false, run: 1 })
        });
        if are_apart((&a.0, &a.1), (&b.0, &b.1)) {
            let [first, second] =
                [&a, &b].map(|(extents, region)| values(&region.position, extents));
            assert!(first.iter().all(|element| !second.contains(element)), "{a:?} and {b:?}");
            apart += 1;
        }
    }
    assert!(apart > 20_000, "{apart}");
}
