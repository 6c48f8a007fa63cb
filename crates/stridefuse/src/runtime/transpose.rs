//! The transposing copy of one tile. It is the same for every graph, so it is written in Rust, with
//! the calling convention of generated code.

use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use stridefuse_codegen::Entry;

/// One row of a square block.
type Row = [u8; 16];

/// The copy for elements of this `size`. Access 0 is the source, which is contiguous along loop 1,
/// and access 1 is the target, which is contiguous along loop 0. Loop 2 runs once.
pub fn entry(size: usize) -> Entry {
    match size {
        1 => copy::<1, 16>,
        2 => copy::<2, 8>,
        4 => copy::<4, 4>,
        _ => copy::<8, 2>,
    }
}

/// # Safety
/// As for generated code: the arguments are valid, and so is every element that they lead to.
unsafe extern "C" fn copy<const SIZE: usize, const SIDE: usize>(
    pointers: *const usize,
    steps: *const [isize; 3],
    counts: *const [usize; 3],
) {
    // SAFETY: the caller passes two pointers, their steps and the counts.
    let ([from, to], [from_steps, to_steps], [columns, rows, _]) =
        unsafe { (*pointers.cast::<[usize; 2]>(), *steps.cast::<[[isize; 3]; 2]>(), *counts) };
    let pitch = to_steps[1] + (columns * SIZE) as isize;
    let source = |row: usize, column: usize| {
        with_exposed_provenance::<u8>(
            (from + row * SIZE).wrapping_add_signed(column as isize * from_steps[0]),
        )
    };
    let target = |row: usize, column: usize| {
        with_exposed_provenance_mut::<u8>(
            (to + column * SIZE).wrapping_add_signed(row as isize * pitch),
        )
    };

    if rows < SIDE || columns < SIDE {
        for (row, column) in (0..columns).flat_map(|column| (0..rows).map(move |row| (row, column)))
        {
            // SAFETY: both are elements of the tile, and the target is scratch.
            unsafe { target(row, column).copy_from_nonoverlapping(source(row, column), SIZE) };
        }
        return;
    }
    // The last block of each side overlaps the one before it.
    let starts =
        |count: usize| (0..count.div_ceil(SIDE)).map(move |block| (block * SIDE).min(count - SIDE));
    for column in starts(columns) {
        for row in starts(rows) {
            // SAFETY: the source has `SIDE` consecutive elements of the tile there.
            let mut block: [Row; SIDE] =
                std::array::from_fn(|k| unsafe { source(row, column + k).cast::<Row>().read() });
            // Each perfect shuffle rotates the bits of an element's index by one.
            for _ in 0..SIDE.ilog2() {
                block = std::array::from_fn(|k| {
                    zip::<SIZE>(block[k / 2], block[k / 2 + SIDE / 2], k % 2)
                });
            }
            for (k, line) in block.into_iter().enumerate() {
                // SAFETY: and so has the target.
                unsafe { target(row + k, column).cast::<Row>().write(line) };
            }
        }
    }
}

/// The elements of one `half` of `a` and of `b`, in turns.
#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn portable_zip<const SIZE: usize>(a: Row, b: Row, half: usize) -> Row {
    std::array::from_fn(|byte| {
        [a, b][byte / SIZE % 2][8 * half + byte / SIZE / 2 * SIZE + byte % SIZE]
    })
}

#[cfg(not(target_arch = "x86_64"))]
use portable_zip as zip;

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn zip<const SIZE: usize>(a: Row, b: Row, half: usize) -> Row {
    use std::arch::x86_64::*;
    use std::mem::transmute;
    // SAFETY: every x86-64 has SSE2, and any 16 bytes are a valid vector and the other way round.
    unsafe {
        let (a, b) = (transmute::<Row, __m128i>(a), transmute::<Row, __m128i>(b));
        transmute::<__m128i, Row>(match (SIZE, half) {
            (1, 0) => _mm_unpacklo_epi8(a, b),
            (1, _) => _mm_unpackhi_epi8(a, b),
            (2, 0) => _mm_unpacklo_epi16(a, b),
            (2, _) => _mm_unpackhi_epi16(a, b),
            (4, 0) => _mm_unpacklo_epi32(a, b),
            (4, _) => _mm_unpackhi_epi32(a, b),
            (_, 0) => _mm_unpacklo_epi64(a, b),
            (_, _) => _mm_unpackhi_epi64(a, b),
        })
    }
}

#[test]
fn the_portable_zip_equals_the_hosts() {
    let (a, b): (Row, Row) =
        (std::array::from_fn(|k| k as u8), std::array::from_fn(|k| 16 + k as u8));
    assert_eq!(
        portable_zip::<4>(a, b, 1),
        [8, 9, 10, 11, 24, 25, 26, 27, 12, 13, 14, 15, 28, 29, 30, 31]
    );
    for half in 0..2 {
        assert_eq!(portable_zip::<1>(a, b, half), zip::<1>(a, b, half));
        assert_eq!(portable_zip::<2>(a, b, half), zip::<2>(a, b, half));
        assert_eq!(portable_zip::<4>(a, b, half), zip::<4>(a, b, half));
        assert_eq!(portable_zip::<8>(a, b, half), zip::<8>(a, b, half));
    }
}
