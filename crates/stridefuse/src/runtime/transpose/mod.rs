//! The transposing copy of one tile. It is the same for every graph, so it is written in Rust, with
//! the calling convention of generated code.

mod vectors;

use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use stridefuse_codegen::Entry;
use stridefuse_lanes::Machine;
use stridefuse_plan::product::dealt_position;
use vectors::{Narrowest, PIECE_BYTES, ShortVector, Vector};

/// A loop of at most 16 turns, written out. A block stays in registers only if every loop over it is
/// unrolled, which the compiler does not always do by itself.
macro_rules! unrolled {
    ($k:ident < $count:ident => $body:expr) => {
        unrolled!($k < $count, up to [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15] => $body)
    };
    ($k:ident < $count:expr, up to [$($number:literal)*] => $body:expr) => {$(
        if let Some($k) = Some($number).filter(|&k: &usize| k < $count) {
            $body;
        }
    )*};
}

const LINE_BYTES: usize = 64;
/// Below this, elements are copied one by one.
const SMALLEST_SIDE: usize = 4;

/// The copy for elements of this `size`, with vectors of up to `vector_bytes`. Access 0 is the
/// source, which is contiguous along loop 1, and access 1 is the target, which is contiguous along
/// loop 0. Loop 2 goes from one matrix to the next.
///
/// Like generated code, it may only be called on a machine that has such vectors.
pub fn entry(size: usize, vector_bytes: usize) -> Entry {
    choose::<false>(size, vector_bytes)
}

/// The same, but the rows of the target are [dealt](dealt_position).
pub fn dealing_entry(size: usize, vector_bytes: usize) -> Entry {
    choose::<true>(size, vector_bytes)
}

fn choose<const DEALS: bool>(size: usize, vector_bytes: usize) -> Entry {
    // A block of more than 16 rows would not fit the registers.
    match (vector_bytes.min(16 * size), size) {
        #[cfg(target_arch = "x86_64")]
        (64, 4) => copy_64::<4, 16, 0, DEALS>,
        #[cfg(target_arch = "x86_64")]
        (64, _) => copy_64::<8, 8, 0, DEALS>,
        #[cfg(target_arch = "x86_64")]
        (32, 2) => copy_32::<2, 16, 0, DEALS>,
        #[cfg(target_arch = "x86_64")]
        (32, 4) => copy_32::<4, 8, 0, DEALS>,
        #[cfg(target_arch = "x86_64")]
        (32, _) => copy_32::<8, 4, 0, DEALS>,
        (4, 1) => copy_4::<1, 4, 0, DEALS>,
        (8, 1) => copy_8::<1, 8, 0, DEALS>,
        (8, 2) => copy_8::<2, 4, 0, DEALS>,
        (_, 1) => copy_16::<1, 16, 0, DEALS>,
        (_, 2) => copy_16::<2, 8, 0, DEALS>,
        (_, 4) => copy_16::<4, 4, 0, DEALS>,
        _ => copy_16::<8, 2, 0, DEALS>,
    }
}

/// The same for words, with an access 2 from which it prefetches half as many bytes as it copies.
pub fn prefetching_entry(machine: &Machine) -> Entry {
    match machine.vector_bytes {
        #[cfg(target_arch = "x86_64")]
        64 if machine.far_prefetches_stop_at_l2 => copy_64::<4, 16, 2, false>,
        #[cfg(target_arch = "x86_64")]
        64 => copy_64::<4, 16, 1, false>,
        #[cfg(target_arch = "x86_64")]
        32 => copy_32::<4, 8, 2, false>,
        vector_bytes => entry(4, vector_bytes),
    }
}

macro_rules! entry_points {
    ($($(#[$attribute:meta])* $name:ident: $vector:ty;)*) => {$(
        /// # Safety
        /// As for generated code: the arguments are valid, and so is every element that they lead to.
        $(#[$attribute])*
        unsafe extern "C" fn $name<const SIZE: usize, const SIDE: usize, const CACHE: u8, const DEALS: bool>(
            pointers: *const usize,
            steps: *const [isize; 3],
            counts: *const [usize; 3],
        ) {
            // SAFETY: the caller's promise.
            unsafe { copy::<$vector, SIZE, SIDE, CACHE, DEALS>(pointers, steps, counts) }
        }
    )*};
}
entry_points! {
    copy_4: ShortVector<4>;
    copy_8: ShortVector<8>;
    copy_16: Narrowest;
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    copy_32: std::arch::x86_64::__m256i;
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx512f,avx512bw")]
    copy_64: std::arch::x86_64::__m512i;
}

/// Copies in square blocks of `SIDE` elements, each of whose rows is one vector. It prefetches to the
/// level of `CACHE` with that number, or with 0 not at all.
///
/// # Safety
/// As for generated code, and the machine has vectors of the type `V`.
#[inline(always)]
unsafe fn copy<
    V: Vector,
    const SIZE: usize,
    const SIDE: usize,
    const CACHE: u8,
    const DEALS: bool,
>(
    pointers: *const usize,
    steps: *const [isize; 3],
    counts: *const [usize; 3],
) {
    // SAFETY: the caller passes the pointers of a source and of a target.
    let [mut from, mut to] = unsafe { *pointers.cast::<[usize; 2]>() };
    // SAFETY: and the steps of both.
    let [from_steps, to_steps] = unsafe { *steps.cast::<[[isize; 3]; 2]>() };
    // SAFETY: and the counts.
    let [columns, rows, matrices] = unsafe { *counts };
    let is_small = rows < SIDE || columns < SIDE;
    if is_small && SIDE > SMALLEST_SIDE {
        // SAFETY: the same call, with narrower vectors.
        return unsafe { choose::<DEALS>(SIZE, SIDE * SIZE / 2)(pointers, steps, counts) };
    }
    // SAFETY: a copy that fetches has a third pointer.
    let mut ahead = if CACHE > 0 { unsafe { *pointers.add(2) } } else { 0 };
    let pitch = to_steps[1] + (columns * SIZE) as isize;
    for _ in 0..matrices {
        let source = |row: usize, column: usize| {
            with_exposed_provenance::<u8>(
                (from + row * SIZE).wrapping_add_signed(column as isize * from_steps[0]),
            )
        };
        let target = |row: usize, column: usize| {
            let row = if DEALS { dealt_position(row, rows) } else { row };
            with_exposed_provenance_mut::<u8>(
                (to + column * SIZE).wrapping_add_signed(row as isize * pitch),
            )
        };
        if is_small {
            for (row, column) in
                (0..columns).flat_map(|column| (0..rows).map(move |row| (row, column)))
            {
                // SAFETY: both are elements of the tile, and the target is another buffer.
                unsafe { target(row, column).copy_from_nonoverlapping(source(row, column), SIZE) };
            }
        } else {
            // The last block of each side overlaps the one before it.
            let starts = |count: usize| {
                (0..count.div_ceil(SIDE)).map(move |block| (block * SIDE).min(count - SIDE))
            };
            for column in starts(columns) {
                for row in starts(rows) {
                    for _ in 0..usize::from(CACHE > 0) * SIDE * SIDE * SIZE / 2 / LINE_BYTES {
                        vectors::fetch(ahead, CACHE);
                        ahead = ahead.wrapping_add(LINE_BYTES);
                    }
                    // SAFETY: the source and the target each have `SIDE` runs of `SIDE` elements of the
                    // tile there, any bits are a vector, and the machine has these vectors.
                    unsafe {
                        let mut block: [V; SIDE] = std::mem::zeroed();
                        unrolled!(k < SIDE => block[k] = V::load(source(row, column + k)));
                        let block = transposed::<V, SIZE, SIDE>(block);
                        unrolled!(k < SIDE => block[k].store(target(row + k, column)));
                    }
                }
            }
        }
        from = (from + rows * SIZE).wrapping_add_signed(from_steps[2]);
        to = to.wrapping_add_signed(rows as isize * pitch + to_steps[2]);
    }
}

/// Transposes each square of 16-byte pieces by itself, and then moves those squares as wholes.
///
/// Both take perfect shuffles, each of which rotates the bits of an element's index by one. For a
/// square of 4 by 4, two of them swap the two bits of the row with the two of the column:
///
/// ```text
/// a0 a1 a2 a3     a0 c0 a1 c1     a0 b0 c0 d0
/// b0 b1 b2 b3     a2 c2 a3 c3     a1 b1 c1 d1
/// c0 c1 c2 c3     b0 d0 b1 d1     a2 b2 c2 d2
/// d0 d1 d2 d3     b2 d2 b3 d3     a3 b3 c3 d3
/// ```
///
/// # Safety
/// The machine has vectors of the type `V`.
#[inline(always)]
unsafe fn transposed<V: Vector, const SIZE: usize, const SIDE: usize>(
    mut block: [V; SIDE],
) -> [V; SIDE] {
    // The lines in a small square, and the squares along a side.
    let lines = SIDE.min(PIECE_BYTES / SIZE);
    let squares = size_of::<V>() / PIECE_BYTES;
    unrolled!(_level < lines.ilog2() as usize, up to [0 1 2 3] => {
        let before = block;
        unrolled!(k < SIDE => {
            let upper = k / lines * lines + k % lines / 2;
            // SAFETY: the caller's promise.
            block[k] = unsafe { V::zip::<SIZE>(before[upper], before[upper + lines / 2], k % 2) };
        });
    });
    unrolled!(_level < squares.ilog2() as usize, up to [0 1] => {
        let before = block;
        unrolled!(k < SIDE => {
            let upper = k / lines * 2 % squares * lines + k % lines;
            // SAFETY: the caller's promise.
            block[k] = unsafe { V::unzip_pieces(before[upper], before[upper + lines], 2 * k / SIDE) };
        });
    });
    block
}
