//! Decides which way the vectors of a nest run, and how wide their lanes are.
//!
//! | Form | For | The vectors run |
//! |---|---|---|
//! | Plain | `[n, 1000]` | Along the innermost loop |
//! | Strip | `[n, 49]` | The same, but the code knows the length and has no loop for it |
//! | Unrolled | `[n, 3]` | Along `n`, with a copy of the body for each channel, and shuffles to part them |
//! | Serial | A scatter of single elements | Not at all |

use super::Setting;
use super::loops::{Level, Loops, Walk};
use super::unroll::unroll;
use crate::body::{Body, Term};
use crate::lower::narrowest_lanes;
use crate::plan::{Buffer, Home};
use crate::tuning::{
    LANE_BY_LANE, LARGEST_GROUP, LARGEST_STRIP, LARGEST_UNROLLED, MOST_STRIP_VECTORS,
    SCATTERED_STORE, SHORTEST_VECTOR_LOOP,
};
use stridefuse_lanes::{Machine, SHORTEST_STRIP, Width};

/// Leaves the vector loop as the first level, or as the second behind a strip.
pub fn choose(loops: &mut Loops, body: &mut Body, setting: &Setting) {
    if body.folds() > 0 {
        match loops.levels.iter().position(|level| level.is_fold) {
            Some(fold) => loops.move_level(fold, 0),
            None => add_single_iteration(loops, body, 0, setting.buffers),
        }
        // Strips whose results are neighbours share a tree.
        let fold = body.stores.iter().find(|store| store.fold.is_some());
        let next = fold.and_then(|fold| {
            loops.walks[fold.slot.access].strides.iter().position(|&stride| stride == 1)
        });
        if let Some(next) = next.filter(|_| fits_a_strip(loops, body, setting)) {
            loops.move_level(next, 1);
        }
    } else {
        while let Some(at) = level_to_unroll(loops, body, setting) {
            unroll(loops, body, at);
        }
        match vector_level(loops, &setting.machine) {
            Some(chosen) => loops.move_level(chosen, 0),
            // The one loop of a scatter is that over its indices.
            None if loops.levels.len() == 1 && loops.walks.iter().any(Walk::scatters) => {
                body.is_serial = true;
                return;
            }
            None => add_single_iteration(loops, body, 0, setting.buffers),
        }
    }
    body.narrowest = lane_width(loops, body, setting);
    if fits_a_strip(loops, body, setting) {
        body.strip = Some(loops.levels[0].extent as usize);
        if loops.levels.len() == 1 {
            add_single_iteration(loops, body, 1, setting.buffers);
        }
    }
}

/// A level of one iteration, with the strides that a longer one would most likely have.
fn add_single_iteration(loops: &mut Loops, body: &Body, at: usize, buffers: &[Buffer]) {
    let folds = body.folds() > 0;
    let stride = |walk: &Walk| match at {
        0 => i64::from(!(walk.is_store && folds)),
        _ if walk.strides[0] == 0 => buffers[walk.buffer].reason.is_some().into(),
        _ => loops.levels[0].extent,
    };
    let strides: Vec<_> = loops.walks.iter().map(stride).collect();
    loops.insert_single_level(at, strides);
}

/// The level that is long enough for vectors and leaves the fewest walks to go lane by lane, or of
/// equals the innermost. Every lane of a store needs an element of its own, so it does not accumulate.
fn vector_level(loops: &Loops, machine: &Machine) -> Option<usize> {
    let levels = (0..loops.levels.len()).filter(|&at| !loops.levels[at].is_fold);
    let first = levels.clone().next()?;
    let is_first_short = loops.levels[first].length() < SHORTEST_VECTOR_LOOP as i64;
    let lane_by_lane = |&at: &usize| {
        let weight = |walk: &Walk| {
            // A store is a group only if the levels inside are unrolled, and fill its gaps.
            let may_be_grouped = !walk.is_store || at == first || is_first_short;
            let is_grouped = walk.strides[at].abs() <= LARGEST_GROUP && may_be_grouped;
            match walk.is_store {
                _ if walk.is_plain(at) || is_grouped => 0,
                true => SCATTERED_STORE,
                false => 1,
            }
        };
        loops.walks.iter().map(weight).sum::<usize>()
    };
    let long = levels.filter(|&at| loops.levels[at].length() >= SHORTEST_VECTOR_LOOP as i64);
    let long = long.min_by_key(lane_by_lane).unwrap_or(first);
    // One masked vector beats a store for each lane.
    let scatters = loops.walks[loops.lead].strides[long].abs() > LARGEST_GROUP;
    let is_masked = machine.has_masks && loops.walks.iter().all(|walk| walk.is_plain(first));
    Some(if scatters && is_masked && loops.levels[first].length() > 2 { first } else { long })
}

/// A short level whose iterations are neighbours in memory, between those of the vector level.
fn level_to_unroll(loops: &Loops, body: &Body, setting: &Setting) -> Option<usize> {
    let is_short = |level: &Level| {
        level.tile.is_none() && !level.is_fold && setting.fixed.may_unroll(level.extent)
    };
    // The first level that stays a loop. Those inside it must fit one group together.
    let mut group = 1;
    let outer = loops.levels.iter().position(|level| {
        group *= level.extent;
        !is_short(level) || group > LARGEST_GROUP
    });
    let outer =
        outer.or(loops.levels.len().checked_sub(1)).filter(|&at| !loops.levels[at].is_fold)?;
    let is_grouped = |walk: &Walk| (2..=LARGEST_GROUP).contains(&walk.strides[outer].abs());
    let is_between = |at: usize| {
        let between = |walk: &Walk| {
            is_grouped(walk) && (1..walk.strides[outer].abs()).contains(&walk.strides[at].abs())
        };
        is_short(&loops.levels[at]) && loops.walks.iter().any(between)
    };
    let at = (0..loops.levels.len()).find(|&at| at != outer && is_between(at))?;

    let extent = loops.levels[at].extent;
    let scattered = loops.walks.iter().filter(|walk| walk.strides[outer].abs() > LARGEST_GROUP);
    let scattered = scattered.count() as i64;
    // Copies of an access that goes lane by lane are much code, which a short loop never repays.
    let shortest = (SHORTEST_VECTOR_LOOP as i64).min(if scattered > 0 { i64::MAX } else { extent });
    let is_worth_vectors =
        loops.levels[outer].length() >= shortest || loops.levels[outer].tile.is_some();
    // A level that fills a vector needs no shuffles, unless the body reads the whole group anyway, as
    // softmax does.
    let reads_the_group = loops.walks.iter().any(|walk| is_grouped(walk) && walk.strides[at] == 0);
    let is_consecutive = loops.walks.iter().all(|walk| matches!(walk.strides[at], 0 | 1));
    let fills_a_vector =
        at == 0 && extent >= SHORTEST_VECTOR_LOOP as i64 && is_consecutive && !reads_the_group;
    let cost = i64::from(body.cost()) + LANE_BY_LANE * scattered;
    let is_small = cost * if reads_the_group { extent / 4 + 1 } else { extent } <= LARGEST_UNROLLED;
    (is_worth_vectors && is_small && !fills_a_vector).then_some(at)
}

/// Whether the first level can be a strip.
fn fits_a_strip(loops: &Loops, body: &Body, setting: &Setting) -> bool {
    let Level { extent, tile, .. } = loops.levels[0];
    let size = body.narrowest.bytes() as i64;
    let vector_bytes = setting.machine.vector_bytes.min(if size < 4 { 32 } else { usize::MAX });
    let vectors = (extent as usize).saturating_mul(size as usize).div_ceil(vector_bytes) as i64;
    let is_consecutive = |walk: &Walk| {
        walk.strides[0] == 0
            || walk.strides[0] == 1 && setting.buffers[walk.buffer].home != Home::Nowhere
    };
    let has_steady_offsets = || {
        let mut moves: Vec<bool> = Vec::with_capacity(body.terms.len());
        for (term, _) in &body.terms {
            moves.push(match term {
                Term::Load(slot) => {
                    loops.walks[slot.access].strides[0] != 0
                        || slot.offset.is_some_and(|id| moves[id as usize])
                }
                Term::Calc(_, operands) => operands.iter().any(|&id| moves[id as usize]),
                Term::Constant(_) | Term::Counter(_) => false,
            });
        }
        body.slots().filter_map(|slot| slot.offset).all(|id| !moves[id as usize])
    };
    tile.is_none()
        && setting.fixed.contains(extent)
        && extent * size >= 4 * SHORTEST_STRIP as i64
        && vectors <= MOST_STRIP_VECTORS
        && vectors * i64::from(body.cost()) <= LARGEST_STRIP
        && loops.walks.iter().all(is_consecutive)
        && body
            .stores
            .iter()
            .all(|store| store.fold.is_some() || loops.walks[store.slot.access].strides[0] == 1)
        && has_steady_offsets()
}

/// Narrow lanes need whole vectors, of which many short rows have none.
fn lane_width(loops: &Loops, body: &Body, setting: &Setting) -> Width {
    let width = narrowest_lanes(body, |access| setting.buffers[loops.walks[access].buffer].dtype);
    let is_long = loops.levels.len() == 1 || loops.levels[0].length() * width.bytes() as i64 >= 32;
    if is_long && width < Width::W32 && super::classify::has_no_scatter(loops, body, setting) {
        width
    } else {
        Width::W32
    }
}
