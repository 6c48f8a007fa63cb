//! Whether a pass could read an element that the call has already overwritten.

use super::{Access, Nest, Pass};

/// Whether a load in `nests` may see a store of theirs, or of the passes `before` them.
///
/// A load of exactly the element that its own iteration stores is safe: an iteration loads before
/// it stores, and no other iteration of the pass writes that element, since a pass has one root for
/// each buffer and a target never overlaps itself.
pub fn reads_what_is_overwritten(before: &[Pass], nests: &[Nest]) -> bool {
    fn accesses(nests: &[Nest], is_store: bool) -> impl Iterator<Item = (&Nest, &Access)> {
        let all =
            nests.iter().flat_map(|nest| nest.accesses.iter().map(move |access| (nest, access)));
        all.filter(move |(_, access)| access.is_store == is_store)
    }
    let mut stored: Vec<_> = accesses(nests, true).map(|(_, store)| store.buffer).collect();
    stored.extend(
        before.iter().flat_map(|pass| accesses(&pass.nests, true)).map(|(_, store)| store.buffer),
    );
    stored.sort_unstable();

    accesses(nests, false).filter(|(_, load)| stored.binary_search(&load.buffer).is_ok()).any(
        |(nest, load)| {
            let meets = |nests| accesses(nests, true).any(|store| may_meet((nest, load), store));
            let in_step = load.reach.is_none()
                && nest.accesses.contains(&Access { is_store: true, ..load.clone() });
            (!in_step && meets(nests)) || before.iter().any(|pass| meets(&pass.nests))
        },
    )
}

/// False only if the two share no element: their spans are apart, or are so modulo some stride, as
/// with two ranges of columns.
fn may_meet((nest_a, a): (&Nest, &Access), (nest_b, b): (&Nest, &Access)) -> bool {
    if a.buffer != b.buffer {
        return false;
    }
    let apart = |modulus: i64| {
        let (low_a, high_a) = a.position.reduced(modulus).range(&nest_a.space.extents);
        let (low_b, high_b) = b.position.reduced(modulus).range(&nest_b.space.extents);
        let within_one_turn = high_a.max(high_b) - low_a.min(low_b) < modulus;
        within_one_turn && (high_a < low_b || high_b < low_a)
    };
    let strides = a.position.strides.iter().chain(&b.position.strides).map(|stride| stride.abs());
    a.reach.is_some()
        || b.reach.is_some()
        || !strides.filter(|&stride| stride > 1).chain([i64::MAX]).any(apart)
}
