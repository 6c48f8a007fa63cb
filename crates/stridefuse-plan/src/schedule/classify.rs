//! Gives each walk of a loop its stride class, and makes the nest.

use super::Setting;
use super::loops::{Loops, Walk};
use crate::body::{Body, Slot, Term, TypedAccess};
use crate::plan::{Buffer, Home, Nest, Work};
use crate::tuning::{LARGEST_GROUP, LONGEST_DISPLACEMENT, POINTERS_IN_REGISTERS};
use stridefuse_ir::NodeId;
use stridefuse_lanes::Class;

/// The walks of a loop as pointers. Several may share one.
struct Bundles {
    pointers: Vec<Bundle>,
    /// For each walk.
    places: Vec<Place>,
}

struct Bundle {
    /// The lowest of its walks.
    first: usize,
    class: Class,
}

#[derive(Clone, Copy)]
struct Place {
    /// The number of a bundle, or while those are being found, its first walk.
    bundle: usize,
    part: u8,
    displacement: u32,
}

/// All that the walks of a group have in common.
fn kind(walk: &Walk) -> impl Ord {
    (walk.buffer, walk.is_store, walk.is_indexed, &walk.strides, &walk.tile_strides)
}

/// Walks that differ only by less than their stride along the vector loop are the parts of one
/// group. With a stride of 3, those from 6, 7 and 8 are one group, and that from 9 starts the next.
fn bundle(loops: &Loops, body: &Body, setting: &Setting) -> Bundles {
    let buffers = setting.buffers;
    let walks = &loops.walks;
    let has_strip = body.strip.is_some();
    let at = usize::from(has_strip);
    // Beside a strip, parts are loaded one by one, and a group only spares pointers.
    let may_group = |walk: &Walk| {
        let longest = if has_strip { u8::MAX.into() } else { LARGEST_GROUP };
        (2..=longest).contains(&walk.strides[at].abs())
            && buffers[walk.buffer].home != Home::Nowhere
            && (!has_strip || walk.strides[0] == 0 && !walk.is_store)
    };
    let mut sorted: Vec<usize> = (0..walks.len()).filter(|&walk| may_group(&walks[walk])).collect();
    sorted.sort_by_key(|&walk| (kind(&walks[walk]), walks[walk].offset));

    let mut places: Vec<_> =
        (0..walks.len()).map(|walk| Place { bundle: walk, part: 0, displacement: 0 }).collect();
    let mut group_from = vec![None; walks.len()];
    let mut rest = &sorted[..];
    while let Some(&first) = rest.first() {
        let lowest = &walks[first];
        let stride = lowest.strides[at];
        let part = |walk: usize| walks[walk].offset - lowest.offset;
        let belongs = |&&walk: &&usize| {
            kind(&walks[walk]) == kind(lowest) && part(walk) < stride.abs() && !lowest.is_indexed
        };
        let count = rest.iter().take_while(belongs).count().max(1);
        let members = &rest[..count];
        rest = &rest[count..];
        // A store has no way to skip the elements between its own.
        let has_gaps = (count as i64) < stride.abs();
        let is_usable = if has_strip { count > 1 } else { !(lowest.is_store && has_gaps) };
        if is_usable {
            for &walk in members {
                places[walk] = Place { bundle: first, part: part(walk) as u8, displacement: 0 };
            }
            let parts = part(members[count - 1]) as u8 + 1;
            group_from[first] = Some(Class::Grouped { stride: stride as i16, parts });
        }
    }

    if places.iter().enumerate().filter(|&(walk, place)| place.bundle == walk).count()
        > POINTERS_IN_REGISTERS
    {
        let is_lone = |walk: &usize| group_from[places[*walk].bundle].is_none();
        let lone = (0..walks.len()).filter(is_lone).collect();
        displace(loops, body, lone, &mut places, setting);
    }

    let mut pointers = Vec::new();
    let mut numbers = vec![0; walks.len()];
    for first in (0..walks.len()).filter(|&walk| places[walk].bundle == walk) {
        numbers[first] = pointers.len();
        let class = group_from[first].unwrap_or_else(|| lone_class(&walks[first], body, buffers));
        pointers.push(Bundle { first, class });
    }
    places.iter_mut().for_each(|place| place.bundle = numbers[place.bundle]);
    Bundles { pointers, places }
}

/// Lets the loads of a stencil share pointers, with their distances in the code. Such a distance is a few elements, or a
/// few times a length that the graph fixes, so that other sizes get the same code. For a depthwise convolution with 72
/// channels, the taps of a line are 72 apart, and each line keeps a pointer.
fn displace(
    loops: &Loops,
    body: &Body,
    mut lone: Vec<usize>,
    places: &mut [Place],
    setting: &Setting,
) {
    let walks = &loops.walks;
    let has_whole_vectors = |walk: &Walk| body.strip.is_some() || matches!(walk.strides[0], 0 | 1);
    lone.retain(|&number| {
        let walk = &walks[number];
        !walk.is_store
            && !walk.is_indexed
            && has_whole_vectors(walk)
            && setting.buffers[walk.buffer].home != Home::Nowhere
    });
    lone.sort_by_key(|&walk| (kind(&walks[walk]), walks[walk].offset));
    let mut rest = &lone[..];
    while let Some(&first) = rest.first() {
        let lowest = &walks[first];
        let mut last = lowest.offset;
        let belongs = |&&walk: &&usize| {
            let gap = walks[walk].offset - std::mem::replace(&mut last, walks[walk].offset);
            let is_fixed = gap <= LARGEST_GROUP || setting.fixed.is_a_pitch(gap);
            kind(&walks[walk]) == kind(lowest)
                && is_fixed
                && last - lowest.offset <= LONGEST_DISPLACEMENT
        };
        let count = rest.iter().take_while(belongs).count();
        for &walk in &rest[..count] {
            places[walk] = Place {
                bundle: first,
                part: 0,
                displacement: (walks[walk].offset - lowest.offset) as u32,
            };
        }
        rest = &rest[count..];
    }
}

fn lone_class(walk: &Walk, body: &Body, buffers: &[Buffer]) -> Class {
    let only_counts = buffers[walk.buffer].home == Home::Nowhere;
    let Some(length) = body.strip else {
        return match walk.strides[0] {
            1 => Class::Unit,
            // What is loaded may change, even if no address does.
            0 if body.is_serial && walk.is_indexed => Class::Strided,
            0 if !walk.is_store || body.folds() > 0 => Class::Splat,
            -1 if !only_counts => Class::Reversed,
            _ => Class::Strided,
        };
    };
    // From strip to strip a stride costs nothing, and leaving it open serves more shapes. Only folds
    // do several strips in a step, and gain from knowing it.
    match walk.strides[1] {
        0 if walk.strides.iter().all(|&stride| stride == 0) => Class::Splat,
        _ if body.folds() == 0 => Class::Strided,
        0 => Class::Splat,
        1 => Class::Unit,
        stride if stride == length as i64 && !only_counts => {
            Class::Grouped { stride: stride as i16, parts: 1 }
        }
        _ => Class::Strided,
    }
}

/// Whether every walk has whole vectors along the first level.
pub fn has_no_scatter(loops: &Loops, body: &Body, setting: &Setting) -> bool {
    bundle(loops, body, setting).pointers.iter().all(|bundle| bundle.class != Class::Strided)
}

/// The slots of `body` count the walks of `loops`, and in the nest they count its pointers.
pub fn into_nest(loops: &Loops, mut body: Body, nodes: Vec<NodeId>, setting: &Setting) -> Nest {
    let buffers = setting.buffers;
    let bundles = bundle(loops, &body, setting);
    // A strip is a part of the body.
    let first_level = usize::from(body.strip.is_some());
    let mut pointers = Vec::with_capacity(bundles.pointers.len());
    for Bundle { first, class } in bundles.pointers {
        let walk = &loops.walks[first];
        let spans_strip = body.strip.is_some() && walk.strides[0] == 1;
        body.accesses.push(TypedAccess { dtype: buffers[walk.buffer].dtype, class, spans_strip });
        pointers.push(walk.to_pointer(first_level, buffers));
    }

    let renumber = |slot: &mut Slot| {
        let Place { bundle, part, displacement } = bundles.places[slot.access];
        *slot = Slot { access: bundle, part, displacement, ..*slot };
    };
    body.stores.iter_mut().for_each(|store| renumber(&mut store.slot));
    for (term, _) in &mut body.terms {
        match term {
            Term::Load(slot) => renumber(slot),
            Term::Counter(access) => *access = bundles.places[*access].bundle,
            Term::Constant(_) | Term::Calc(..) => {}
        }
    }
    let loops = loops.levels[first_level..].iter().map(|level| level.to_loop()).collect();
    Nest { loops, pointers, work: Work::Loop(body), hints: 0, is_epilogue: false, nodes }
}

/// The same for an epilogue, whose walks each keep a pointer of their own.
pub fn into_epilogue(loops: Loops, mut body: Body, nodes: Vec<NodeId>, buffers: &[Buffer]) -> Nest {
    let access = |walk: &Walk| TypedAccess {
        dtype: buffers[walk.buffer].dtype,
        class: lone_class(walk, &body, buffers),
        spans_strip: false,
    };
    body.accesses = loops.walks.iter().map(access).collect();
    Nest { is_epilogue: true, ..loops.into_nest(Work::Loop(body), nodes, buffers) }
}
