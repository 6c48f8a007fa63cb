//! Hints for sweeps that outgrow the caches. They change no result.

use crate::body::{Body, TypedAccess};
use crate::plan::{Buffer, Home, Nest, Pointer, Sweep, Work};
use crate::routine::Routine;
use crate::tuning::{
    self, LARGEST_GROUP, LEAST_AHEAD_BYTES, LINE_BYTES, MOST_HINTS, SHORTEST_COPY_BYTES,
    SHORTEST_STREAM_BYTES, WIDEST_PITCH_AHEAD_BYTES,
};
use smallvec::SmallVec;
use std::collections::BTreeSet;
use stridefuse_lanes::{Class, Machine, Prefetch};

/// An access of a loop that passes over more memory than stays in cache.
#[derive(Clone, Copy)]
struct Large {
    nest: usize,
    access: usize,
    kind: TypedAccess,
}

/// One more pointer for a loop, which it only prefetches through.
struct Hint {
    nest: usize,
    pointer: Pointer,
    kind: TypedAccess,
}

/// Adds prefetches, streaming stores and plain copies to a sweep that moves this many `bytes`.
pub fn add_hints(sweep: &mut Sweep, bytes: f64, buffers: &[Buffer], machine: &Machine) {
    let bytes = bytes.min(bytes_of_buffers(sweep, buffers));
    if bytes < tuning::prefetch_from_bytes(machine) {
        return;
    }
    let streams = bytes >= tuning::stream_from_bytes(machine) && can_stream(sweep);
    if streams {
        loop_body(&mut sweep.nests[0]).streams = true;
    } else {
        use_plain_copies(sweep);
    }

    let large = large_accesses(sweep, machine);
    let all_ahead = tuning::ahead_bytes(machine, bytes, sweep.nests.len());
    let ahead = (all_ahead / large.len().max(1)).next_multiple_of(LEAST_AHEAD_BYTES);
    let is_far = bytes >= tuning::far_from_bytes(machine);
    let mut fetched: Vec<Pointer> = Vec::new();
    for large in large {
        let nest = &sweep.nests[large.nest];
        let pointer = &nest.pointers[large.access];
        // One hint serves all the taps of a filter.
        let is_near = |other: &Pointer| {
            other.buffer == pointer.buffer
                && other.offset.abs_diff(pointer.offset) < LINE_BYTES as usize
        };
        if fetched.iter().any(is_near) || streams && nest.stores(large.access) {
            continue;
        }
        fetched.push(pointer.clone());
        match spread(sweep, large).or_else(|| rows_ahead(sweep, large, ahead)) {
            Some(hint) => {
                let nest = &mut sweep.nests[hint.nest];
                let access = nest.pointers.len();
                nest.pointers.push(hint.pointer);
                nest.hints += 1;
                let body = loop_body(nest);
                body.accesses.push(hint.kind);
                body.prefetches.push(Prefetch { access, ahead: 0, is_far });
            }
            None => {
                let size = large.kind.dtype.size() as i32;
                let loads = nest
                    .body()
                    .into_iter()
                    .flat_map(Body::loads)
                    .filter(|slot| slot.access == large.access);
                // The other places come to what the furthest has fetched.
                let furthest = loads.map(|slot| slot.displacement as i32 * size).max().unwrap_or(0);
                let is_backwards = large.kind.class.stride().is_some_and(|stride| stride < 0);
                let ahead = if is_backwards { -(ahead as i32) } else { furthest + ahead as i32 };
                let prefetch = Prefetch { access: large.access, ahead, is_far };
                loop_body(&mut sweep.nests[large.nest]).prefetches.push(prefetch);
            }
        }
    }
}

/// What reading and writing each buffer once would move. The taps of a stencil come from the cache.
fn bytes_of_buffers(sweep: &Sweep, buffers: &[Buffer]) -> f64 {
    let mut uses = BTreeSet::new();
    for nest in &sweep.nests {
        let pointers = nest.touched().iter().enumerate();
        uses.extend(pointers.map(|(access, pointer)| (pointer.buffer, nest.stores(access))));
    }
    uses.iter().map(|&(buffer, _)| buffers[buffer].bytes() as f64).sum()
}

fn loop_body(nest: &mut Nest) -> &mut Body {
    match &mut nest.work {
        Work::Loop(body) => body,
        Work::Routine(_) | Work::Product { .. } => unreachable!("only loops get hints"),
    }
}

fn can_stream(sweep: &Sweep) -> bool {
    let [nest @ Nest { work: Work::Loop(body), .. }] = &sweep.nests[..] else { return false };
    let all_stores_can = body.stores.iter().all(|store| {
        let TypedAccess { dtype, class, .. } = body.accesses[store.slot.access];
        let run_bytes = sweep.length(&nest.loops[0]) * dtype.size();
        class == Class::Unit
            && store.slot.offset.is_none()
            && dtype.size() >= 4
            && run_bytes >= SHORTEST_STREAM_BYTES
    });
    all_stores_can && !body.in_place && body.strip.is_none()
}

fn use_plain_copies(sweep: &mut Sweep) {
    for number in 0..sweep.nests.len() {
        let nest = &sweep.nests[number];
        let run_bytes = sweep.length(&nest.loops[0]) * nest.pointers[0].dtype.size();
        if nest.body().is_some_and(Body::is_plain_copy)
            && !nest.is_epilogue
            && run_bytes >= SHORTEST_COPY_BYTES
        {
            sweep.nests[number].work = Work::Routine(Routine::Copy);
        }
    }
}

fn large_accesses(sweep: &Sweep, machine: &Machine) -> Vec<Large> {
    let mut all = Vec::new();
    for (number, nest) in sweep.nests.iter().enumerate() {
        let Some(body) = nest.body().filter(|_| !nest.is_epilogue) else { continue };
        for (access, (pointer, &kind)) in nest.pointers.iter().zip(&body.accesses).enumerate() {
            let has_runs = (kind.class != Class::Strided || kind.spans_strip)
                && pointer.strides[0] != 0
                && !pointer.is_indexed;
            let bytes = || sweep.elements(nest, access) * kind.dtype.size();
            let is_memory = matches!(pointer.home, Home::Port(_) | Home::Temporaries);
            if is_memory && has_runs && bytes() >= tuning::large_operand_bytes(machine) {
                all.push(Large { nest: number, access, kind });
            }
        }
    }
    all
}

/// A pointer that is a few rows before the access, if what lies `ahead` bytes on in a row's own
/// direction is often not what comes next. A reversed row of 4 KiB would spend a quarter of its hints
/// on the row before it, and the next row would start with none.
fn rows_ahead(sweep: &Sweep, large: Large, ahead: usize) -> Option<Hint> {
    let nest = &sweep.nests[large.nest];
    let pointer = &nest.pointers[large.access];
    let (&step, outer_strides) = pointer.strides.split_first()?;
    let row_bytes = step.unsigned_abs().saturating_mul(sweep.length(&nest.loops[0]));
    let pitch = *outer_strides.first()?;
    let follows_on = |&stride: &isize| {
        stride.signum() == step.signum() && stride.unsigned_abs() <= row_bytes.max(ahead)
    };
    let pays = (row_bytes..=WIDEST_PITCH_AHEAD_BYTES).contains(&pitch.unsigned_abs())
        && !outer_strides.iter().any(follows_on)
        && nest.hints < MOST_HINTS;
    let rows = ahead.div_ceil(row_bytes) as isize;
    let offset = pointer.offset.wrapping_add(pitch.wrapping_mul(rows));
    pays.then(|| Hint {
        nest: large.nest,
        pointer: Pointer { offset, ..pointer.clone() },
        kind: large.kind,
    })
}

/// Nests that share scratch take turns at memory and at arithmetic. For the two to overlap, each loop
/// prefetches in proportion to its work: this tile for the nests after it, and the next for the others.
///
/// So the loop with the most work to spare *hosts* a pointer that passes once over what the access
/// touches in a tile. There is one if that is a single run of memory, of which each of the host's
/// iterations can take about the same few elements.
fn spread(sweep: &Sweep, large: Large) -> Option<Hint> {
    let uses_scratch = |nest: &Nest| {
        nest.work.work_area_bytes() > 0
            || nest.pointers.iter().any(|pointer| pointer.home == Home::Scratch)
    };
    if sweep.axes.is_empty() || !sweep.nests.iter().any(uses_scratch) {
        return None;
    }
    let work_per_hint = |&number: &usize| {
        let nest = &sweep.nests[number];
        let cost = nest.body().map_or(0, Body::cost);
        sweep.elements_in_tile(nest) as f64 * f64::from(cost) / (nest.hints + 1) as f64
    };
    let loops = (0..sweep.nests.len())
        .filter(|&number| sweep.nests[number].body().is_some() && !sweep.nests[number].is_epilogue);
    let host_number = loops.max_by(|a, b| work_per_hint(a).total_cmp(&work_per_hint(b)))?;
    let host = &sweep.nests[host_number];

    let nest = &sweep.nests[large.nest];
    let pointer = &nest.pointers[large.access];
    let dtype = large.kind.dtype;
    let run = nest.work.run(large.access);
    if pointer.strides != dense_strides(sweep, nest, run * dtype.size()) || host.hints >= MOST_HINTS
    {
        return None;
    }
    let elements = sweep.iterations_in_tile(nest) * run;
    let turns = sweep.iterations_in_tile(host);
    let per_turn = host.strip().unwrap_or((elements / turns).clamp(1, LARGEST_GROUP as usize));
    if elements.abs_diff(per_turn * turns) > elements / 8 {
        return None;
    }
    let has_run = large.nest <= host_number;
    let next_tile = sweep.axes[0].tile as isize * pointer.tile_strides[0];
    let pointer = Pointer {
        offset: pointer.offset + if has_run { next_tile } else { 0 },
        strides: dense_strides(sweep, host, per_turn * dtype.size()),
        ..pointer.clone()
    };
    let class = if per_turn == 1 {
        Class::Unit
    } else {
        Class::Grouped { stride: per_turn as i16, parts: 1 }
    };
    Some(Hint {
        nest: host_number,
        pointer,
        kind: TypedAccess { dtype, class, spans_strip: false },
    })
}

/// The strides with which the loops of `nest` pass over one run of memory, `bytes` in each iteration.
fn dense_strides(sweep: &Sweep, nest: &Nest, bytes: usize) -> SmallVec<[isize; 4]> {
    let mut strides = SmallVec::new();
    let mut stride = bytes as isize;
    for each in &nest.loops {
        strides.push(stride);
        stride *= sweep.length(each) as isize;
    }
    strides
}
