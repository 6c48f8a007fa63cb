//! Makes one loop of two in a sweep that run on the same elements: two reductions of one
//! operand, or a store and the sum of what it stores.
//!
//! A reduction across rows is loops that add rows to sums in memory, which another may fill first. Those of a second one
//! move up to their like:
//!
//! ```text
//! fill a;  a += x[i];  fill b;  b += x[i] * x[i]      becomes      fill a;  fill b;  a += x[i], b += x[i] * x[i]
//! ```

use super::loops::{Level, Loops, Walk};
use super::unroll::Splice;
use super::{Setting, TiledDraft};
use crate::body::Body;
use crate::fuse::DraftWork;
use crate::plan::{Home, Reason};
use crate::tuning::{self, LARGEST_STRIP, LONG_ROW};

/// How many drafts one may move up.
const FURTHEST_MOVE: usize = 8;

pub fn neighbours(drafts: Vec<TiledDraft>, setting: &Setting) -> Vec<TiledDraft> {
    let mut combined: Vec<TiledDraft> = Vec::with_capacity(drafts.len());
    for second in drafts {
        let is_absorbed = combined.last_mut().is_some_and(|first| absorb(first, &second, setting));
        if !is_absorbed && !accumulate_together(&mut combined, &second, setting) {
            combined.push(second);
        }
    }
    combined
}

/// If `second` adds rows to its sums, and one of the `earlier` drafts reads the same rows, that one takes its work.
fn accumulate_together(earlier: &mut [TiledDraft], second: &TiledDraft, setting: &Setting) -> bool {
    let Some(second_body) = accumulating(second, setting) else { return false };
    let only_stores = |draft: &TiledDraft| draft.loops.walks.iter().all(|walk| walk.is_store);
    let fill = earlier.last().filter(|last| only_stores(last) && must_keep_order(last, second));
    let may_pass = |other: &TiledDraft| {
        [second].into_iter().chain(fill).all(|moved| !must_keep_order(other, moved))
    };
    let is_alike = |first: &TiledDraft| {
        let Some(first_body) = accumulating(first, setting) else { return false };
        let reads_rows_of_second =
            |walk: &Walk| walk.strides[0] != 0 && second.loops.walks.contains(walk);
        first.loops.levels == second.loops.levels
            && first.loops.walks.iter().any(reads_rows_of_second)
            && i64::from(first_body.cost() + second_body.cost()) <= LARGEST_STRIP
    };
    let fills = usize::from(fill.is_some());
    let places = (0..earlier.len() - fills).rev().take(FURTHEST_MOVE);
    let mut reached = places.take_while(|&place| may_pass(&earlier[place]));
    let Some(place) = reached.find(|&place| is_alike(&earlier[place])) else { return false };

    let first = &mut earlier[place];
    let DraftWork::Loop(first_body) = &mut first.work else { return false };
    let mut splice = Splice::default();
    splice.add(&first.loops, first_body, false, Walk::clone);
    splice.add(&second.loops, second_body, false, Walk::clone);
    splice.replace(&mut first.loops, first_body);
    first_body.in_place |= second_body.in_place;
    first.nodes.extend(&second.nodes);
    earlier[place..].rotate_right(fills);
    true
}

/// The body of a draft that adds whole vectors to sums in memory.
fn accumulating<'a>(draft: &'a TiledDraft, setting: &Setting) -> Option<&'a Body> {
    let DraftWork::Loop(body) = &draft.work else { return None };
    let Loops { levels, walks, .. } = &draft.loops;
    let has_vectors = || walks.iter().all(|walk| !walk.is_indexed && walk.is_plain(0));
    let is_a_sum = |walk: &Walk| setting.buffers[walk.buffer].reason == Some(Reason::Reduction);
    let stores_sums = walks.iter().filter(|walk| walk.is_store).all(is_a_sum);
    (stores_sums && body.folds() == 0 && !levels.is_empty() && has_vectors()).then_some(body)
}

/// Whether one stores to a buffer that the other touches.
fn must_keep_order(a: &TiledDraft, b: &TiledDraft) -> bool {
    a.loops.walks.iter().any(|one| {
        let clashes = |other: &Walk| other.buffer == one.buffer && (one.is_store || other.is_store);
        b.loops.walks.iter().any(clashes)
    })
}

/// Adds the work of `second` to that of `first`, and says so, if that is right and a gain.
fn absorb(first: &mut TiledDraft, second: &TiledDraft, setting: &Setting) -> bool {
    let DraftWork::Loop(first_body) = &mut first.work else { return false };
    let DraftWork::Loop(second_body) = &second.work else { return false };
    // Both take the levels of the one that has a fold.
    let model = if second_body.folds() > 0 { &second.loops.levels } else { &first.loops.levels };
    let Some(row) = model.first().filter(|level| level.is_fold) else { return false };
    if !fit_one_body(first_body, second_body, row.extent, setting) {
        return false;
    }
    let Some(mut first_loops) = conformed(&first.loops, first_body, model) else { return false };
    let Some(second_loops) = conformed(&second.loops, second_body, model) else { return false };
    if !share_elements_safely(&first_loops, &second_loops, setting) {
        return false;
    }
    let mut splice = Splice::default();
    splice.add(&first_loops, first_body, false, Walk::clone);
    splice.add(&second_loops, second_body, true, Walk::clone);
    splice.replace(&mut first_loops, first_body);
    first.loops = first_loops;
    first.nodes.extend(&second.nodes);
    true
}

/// Whether one body that does both, along rows of this length, would still be a fast one.
fn fit_one_body(first: &Body, second: &Body, row: i64, setting: &Setting) -> bool {
    let machine = &setting.machine;
    let folds = first.folds() + second.folds();
    // A store beside a fold cannot end a row with a vector that overlaps.
    let ends_well = folds == first.stores.len() + second.stores.len()
        || machine.has_masks
        || row % (machine.vector_bytes as i64 / 4) == 0
        || row >= LONG_ROW
        || setting.fixed.contains(row);
    let is_small = i64::from(first.cost() + second.cost()) <= LARGEST_STRIP;
    (1..=tuning::most_folds(machine)).contains(&folds) && ends_well && is_small
}

/// Whether the two touch some elements in the same iteration, and the second needs nothing from the first
/// but such elements.
fn share_elements_safely(first: &Loops, second: &Loops, setting: &Setting) -> bool {
    let mut all_walks = first.walks.iter().chain(&second.walks);
    if all_walks.any(|walk| walk.is_indexed || !walk.is_plain(0)) {
        return false;
    }
    let mut shares = false;
    for earlier in &first.walks {
        for later in second.walks.iter().filter(|walk| walk.buffer == earlier.buffer) {
            let is_in_step = earlier.offset == later.offset
                && earlier.strides == later.strides
                && earlier.strides[0] != 0;
            let is_port = matches!(setting.buffers[earlier.buffer].home, Home::Port(_));
            let is_handed_on = is_in_step && earlier.is_store && !later.is_store && !is_port;
            if (earlier.is_store || later.is_store) && !is_handed_on {
                return false;
            }
            shares |= is_in_step;
        }
    }
    shares
}

/// The same `loops` split into the levels of a `model`, if they can be. One level of 512 times the
/// tile becomes a row of 512 and the tile.
fn conformed(loops: &Loops, body: &Body, model: &[Level]) -> Option<Loops> {
    if body.in_place || body.folds() > 0 && loops.levels[..] != *model {
        return None;
    }
    let mut conformed = Loops { levels: model.into(), ..loops.clone() };
    conformed.walks.iter_mut().for_each(|walk| walk.strides.clear());
    // The level that is being split, and how many of its iterations the model's levels have covered.
    let mut at = 0;
    let mut covered = 1;
    for wanted in model {
        let split = loops.levels.get(at)?;
        for (new, old) in conformed.walks.iter_mut().zip(&loops.walks) {
            new.strides.push(old.strides[at] * covered);
        }
        covered *= wanted.extent;
        let is_done = covered == split.extent && wanted.tile == split.tile;
        let divides = split.extent % covered == 0 && (wanted.tile.is_none() || is_done);
        if !divides || split.is_fold && !wanted.is_fold {
            return None;
        }
        if is_done {
            at += 1;
            covered = 1;
        }
    }
    (at == loops.levels.len()).then_some(conformed)
}
