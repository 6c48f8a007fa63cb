//! Sorts words in AVX-512 with a bitonic network, which has no branch that depends on them.
//!
//! The words lie in vectors, and the lane is the *slow* digit of a word's place. So nearly all comparisons are between
//! two whole vectors, and need no shuffle. With 4 vectors, the places are:
//!
//! ```text
//!            lane 0   1   2  ..   7
//! vector 0        0   4   8      28
//! vector 1        1   5   9      29
//! vector 2        2   6  10      30
//! vector 3        3   7  11      31
//! ```
//!
//! Two sorted runs are merged in two steps. *Mirroring* compares the first place with the last, the second with the one
//! before the last, and so on. That leaves the lesser half of the words in front. *Halving* then compares each place with
//! the one half a run on, a quarter, and so on down to its neighbour.

use std::arch::x86_64::*;
use std::cell::Cell;

/// Fewer words are sorted faster one by one.
const FEWEST_WORDS: usize = 12;
/// More would not stay in L2, and are split first.
const MOST_WORDS: usize = 1 << 15;

const LANES: usize = 8;
/// So many vectors stay in registers for several rounds of comparisons.
const GROUP: usize = 8;

type Vector = __m512i;

/// The memory that a network works in.
pub struct Network(Vec<Vector>);

thread_local! {
    /// What this thread's last network has left, so that a warm call allocates nothing. It is at most 256 KiB.
    static LEFT: Cell<Vec<Vector>> = const { Cell::new(Vec::new()) };
}

impl Default for Network {
    fn default() -> Self {
        Self(LEFT.try_with(Cell::take).unwrap_or_default())
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        // A thread that is ending has no more use for it.
        let _ = LEFT.try_with(|left| left.set(std::mem::take(&mut self.0)));
    }
}

impl Network {
    #[target_feature(enable = "avx512f")]
    pub fn sort(&mut self, words: &mut [i64]) {
        if words.len() < FEWEST_WORDS {
            return words.sort_unstable();
        }
        if words.len() > MOST_WORDS {
            let middle = (words.len() / 2).next_multiple_of(MOST_WORDS);
            words.select_nth_unstable(middle);
            let (lesser, greater) = words.split_at_mut(middle);
            self.sort(lesser);
            return self.sort(greater);
        }
        let length = words.len().div_ceil(LANES).next_power_of_two().max(GROUP);
        self.0.clear();
        self.0.resize(length, _mm512_set1_epi64(i64::MAX));
        self.lanes().as_flattened_mut()[..words.len()].copy_from_slice(words);
        sort_vectors(&mut self.0);
        for (lane, run) in words.chunks_mut(length).enumerate() {
            run.iter_mut().zip(self.lanes()).for_each(|(word, lanes)| *word = lanes[lane]);
        }
    }

    fn lanes(&mut self) -> &mut [[i64; LANES]] {
        // SAFETY: a vector has the size of that array and a stricter alignment, and any bits are a value of both.
        unsafe { std::slice::from_raw_parts_mut(self.0.as_mut_ptr().cast(), self.0.len()) }
    }
}

/// The number of `vectors` is a power of two, from [`GROUP`] on.
#[inline]
#[target_feature(enable = "avx512f")]
fn sort_vectors(vectors: &mut [Vector]) {
    for group in vectors.as_chunks_mut::<GROUP>().0 {
        sort_group(group);
    }
    let mut run = 2 * GROUP;
    while run <= vectors.len() {
        for pair_of_runs in vectors.chunks_exact_mut(run) {
            let (first, second) = pair_of_runs.split_at_mut(run / 2);
            for (low, high) in first.iter_mut().zip(second.iter_mut().rev()) {
                order(low, high);
            }
        }
        halve(vectors, run / 2);
        run *= 2;
    }
    merge_lanes::<2>(vectors);
    merge_lanes::<4>(vectors);
    merge_lanes::<8>(vectors);
}

#[inline]
#[target_feature(enable = "avx512f")]
fn order(low: &mut Vector, high: &mut Vector) {
    (*low, *high) = (_mm512_min_epi64(*low, *high), _mm512_max_epi64(*low, *high));
}

/// Orders these pairs of places in an array that stays in registers.
macro_rules! order_pairs {
    ($held:ident: $($low:literal $high:literal),*) => {$(
        ($held[$low], $held[$high]) =
            (_mm512_min_epi64($held[$low], $held[$high]), _mm512_max_epi64($held[$low], $held[$high]));
    )*};
}

/// Batcher's odd-even merge sort.
#[inline]
#[target_feature(enable = "avx512f")]
fn sort_group(group: &mut [Vector; GROUP]) {
    let mut held = *group;
    order_pairs!(held: 0 1, 2 3, 4 5, 6 7);
    order_pairs!(held: 0 2, 1 3, 4 6, 5 7, 1 2, 5 6);
    order_pairs!(held: 0 4, 1 5, 2 6, 3 7, 2 4, 3 5, 1 2, 3 4, 5 6);
    *group = held;
}

/// All rounds of halving within each `run` of vectors, up to three in one pass over them.
#[inline]
#[target_feature(enable = "avx512f")]
fn halve(vectors: &mut [Vector], mut run: usize) {
    while run > 1 {
        let together = if run.ilog2().is_multiple_of(3) { GROUP } else { 4.min(run) };
        let apart = run / together;
        for whole in vectors.chunks_exact_mut(run) {
            for first in 0..apart {
                match together {
                    GROUP => halve_together::<GROUP>(&mut whole[first..], apart),
                    4 => halve_together::<4>(&mut whole[first..], apart),
                    _ => halve_together::<2>(&mut whole[first..], apart),
                }
            }
        }
        run = apart;
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
fn halve_together<const COUNT: usize>(vectors: &mut [Vector], apart: usize) {
    let mut held = [_mm512_setzero_si512(); GROUP];
    for number in 0..COUNT {
        held[number] = vectors[number * apart];
    }
    if COUNT >= 8 {
        order_pairs!(held: 0 4, 1 5, 2 6, 3 7);
    }
    if COUNT >= 4 {
        order_pairs!(held: 0 2, 1 3, 4 6, 5 7);
    }
    order_pairs!(held: 0 1, 2 3, 4 5, 6 7);
    for number in 0..COUNT {
        vectors[number * apart] = held[number];
    }
}

/// Each lane takes the word of the lane whose number differs in the bits of `FLIPPED`.
#[inline]
#[target_feature(enable = "avx512f")]
fn swapped<const FLIPPED: i64>(vector: Vector) -> Vector {
    let lanes = _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7);
    _mm512_permutexvar_epi64(_mm512_xor_si512(lanes, _mm512_set1_epi64(FLIPPED)), vector)
}

/// The lanes whose number has the `BIT` get the greater word, and the others the lesser.
#[inline]
#[target_feature(enable = "avx512f")]
fn ordered_by<const BIT: usize>(a: Vector, b: Vector) -> Vector {
    let with_the_bit = match BIT {
        1 => 0b1010_1010,
        2 => 0b1100_1100,
        _ => 0b1111_0000,
    };
    _mm512_mask_max_epi64(_mm512_min_epi64(a, b), with_the_bit, a, b)
}

/// Makes sorted runs of `WIDTH` lanes from those of half as many.
#[inline]
#[target_feature(enable = "avx512f")]
fn merge_lanes<const WIDTH: usize>(vectors: &mut [Vector]) {
    let merged = |own: Vector, mirror: Vector| {
        let mut vector = match WIDTH {
            2 => ordered_by::<1>(own, swapped::<1>(mirror)),
            4 => ordered_by::<2>(own, swapped::<3>(mirror)),
            _ => ordered_by::<4>(own, swapped::<7>(mirror)),
        };
        if WIDTH >= 8 {
            vector = ordered_by::<2>(vector, swapped::<2>(vector));
        }
        if WIDTH >= 4 {
            vector = ordered_by::<1>(vector, swapped::<1>(vector));
        }
        vector
    };
    let length = vectors.len();
    let (first, second) = vectors.split_at_mut(length / 2);
    for (low, high) in first.iter_mut().zip(second.iter_mut().rev()) {
        (*low, *high) = (merged(*low, *high), merged(*high, *low));
    }
    halve(vectors, length);
}
