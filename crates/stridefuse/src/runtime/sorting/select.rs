//! Finds the few least keys of a long row.

/// The indices of the `count` least `keys`, at the start of `words`. A candidate is one word if the keys have 32 bits and
/// `keys` is no longer than 2^32, and else two.
pub fn least<K: Copy + Ord + Into<i64>>(keys: &[K], count: usize, words: &mut [i64]) {
    if size_of::<K>() == 4 {
        let index_of = |word: i64| word & i64::from(u32::MAX);
        let candidate = |key: K, index| key.into() << 32 | index as i64;
        select(keys, count, words, candidate, |word| keys[index_of(word) as usize]);
        words[..count].iter_mut().for_each(|word| *word = index_of(*word));
    } else {
        let candidate = |key: K, index| [key.into(), index as i64];
        select(keys, count, words.as_chunks_mut().0, candidate, |pair| keys[pair[1] as usize]);
        (0..count).for_each(|at| words[at] = words[2 * at + 1]);
    }
}

/// Leaves the candidates of the `count` least `keys` at the start of `room`, sorted.
///
/// Whenever the room is full, all but the best `count` go, and a later key must beat the worst of
/// those. For the top 40 of 150,000 random keys that happens about eight times.
fn select<K: Copy + Ord, C: Copy + Ord>(
    keys: &[K],
    count: usize,
    room: &mut [C],
    candidate: impl Fn(K, usize) -> C,
    key_of: impl Fn(C) -> K,
) {
    /// So many keys are tested at once, with no branch between them.
    const RUN: usize = 32;
    let mut held = room.len();
    let first = room.len();
    room.iter_mut()
        .zip(keys)
        .enumerate()
        .for_each(|(index, (place, &key))| *place = candidate(key, index));
    if first < keys.len() {
        // Keeps the best `count`, and gives the key that a later one has to beat.
        let cut = |room: &mut [C]| key_of(*room.select_nth_unstable(count - 1).1);
        let mut bar = cut(room);
        held = count;
        for (run, start) in keys[first..].chunks(RUN).zip((first..).step_by(RUN)) {
            if !run.iter().fold(false, |any, &key| any | (key < bar)) {
                continue;
            }
            for (&key, index) in run.iter().zip(start..) {
                if key < bar {
                    room[held] = candidate(key, index);
                    held += 1;
                    if held == room.len() {
                        bar = cut(room);
                        held = count;
                    }
                }
            }
        }
    }
    room[..held].sort_unstable();
}
