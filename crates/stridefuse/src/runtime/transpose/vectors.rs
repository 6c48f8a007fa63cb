//! The two shuffles of a transpose, for each width of vector.

use std::mem::transmute;

/// Most shuffles move elements only within each piece of this many bytes.
pub const PIECE_BYTES: usize = 16;

/// Asks for the cache line at any `_address`, to be brought to the first or the second `_cache`.
#[inline(always)]
pub fn fetch(_address: usize, _cache: u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction, which never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        let line = std::ptr::without_provenance(_address);
        match _cache {
            1 => _mm_prefetch::<_MM_HINT_T0>(line),
            _ => _mm_prefetch::<_MM_HINT_T1>(line),
        }
    }
}

/// Bytes in a register. Any bits are a valid one.
pub trait Vector: Copy {
    /// # Safety
    /// A row of a block can be read there.
    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        // SAFETY: the caller's promise, and any bits are a vector.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    /// # Safety
    /// A row of a block can be written there.
    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    /// In each piece, the `SIZE`-byte elements of one `half` of `a` and of `b`, in turns.
    ///
    /// # Safety
    /// The machine has such vectors.
    unsafe fn zip<const SIZE: usize>(a: Self, b: Self, half: usize) -> Self;

    /// Every other piece of `a` and then of `b`, from the one numbered `first`.
    ///
    /// # Safety
    /// The machine has such vectors.
    #[inline(always)]
    unsafe fn unzip_pieces(a: Self, b: Self, first: usize) -> Self {
        [a, b][first]
    }
}

/// The vector that every machine has.
#[cfg(not(target_arch = "x86_64"))]
pub type Narrowest = [u8; PIECE_BYTES];
#[cfg(target_arch = "x86_64")]
pub type Narrowest = std::arch::x86_64::__m128i;

/// The first `BYTES` of a vector, for blocks whose rows are shorter than one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct ShortVector<const BYTES: usize>(Narrowest);

impl<const BYTES: usize> Vector for ShortVector<BYTES> {
    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        let mut word = [0; 8];
        // SAFETY: the caller's promise. `BYTES` is at most 8, and any 16 bytes are a vector.
        unsafe {
            word.as_mut_ptr().copy_from_nonoverlapping(from, BYTES);
            Self(transmute::<[u64; 2], Narrowest>([u64::from_ne_bytes(word), 0]))
        }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        // SAFETY: as for `load`.
        unsafe {
            let word = transmute::<Narrowest, [u64; 2]>(self.0)[0].to_ne_bytes();
            to.copy_from_nonoverlapping(word.as_ptr(), BYTES);
        }
    }

    #[inline(always)]
    unsafe fn zip<const SIZE: usize>(a: Self, b: Self, half: usize) -> Self {
        // SAFETY: every machine has these vectors, and any 16 bytes are one.
        unsafe {
            let both = Narrowest::zip::<SIZE>(a.0, b.0, 0);
            // Zipping a vector with itself brings its second run of `BYTES` to the front.
            Self(match (half, BYTES) {
                (0, _) => both,
                (_, 8) => Narrowest::zip::<8>(both, both, 1),
                _ => {
                    let doubled = Narrowest::zip::<4>(both, both, 0);
                    Narrowest::zip::<8>(doubled, doubled, 1)
                }
            })
        }
    }
}

impl Vector for [u8; PIECE_BYTES] {
    #[inline(always)]
    unsafe fn zip<const SIZE: usize>(a: Self, b: Self, half: usize) -> Self {
        std::array::from_fn(|byte| {
            [a, b][byte / SIZE % 2][8 * half + byte / SIZE / 2 * SIZE + byte % SIZE]
        })
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use super::Vector;
    use std::arch::x86_64::*;

    macro_rules! vector {
        ($vector:ty: $($size:literal $low:ident $high:ident)* $(; $even:expr, $odd:expr)?) => {
            impl Vector for $vector {
                #[inline(always)]
                unsafe fn zip<const SIZE: usize>(a: Self, b: Self, half: usize) -> Self {
                    // SAFETY: the caller's promise.
                    unsafe {
                        match SIZE {
                            $($size => if half == 0 { $low(a, b) } else { $high(a, b) },)*
                            _ => unreachable!("no element has {SIZE} bytes"),
                        }
                    }
                }
                $(
                    #[inline(always)]
                    unsafe fn unzip_pieces(a: Self, b: Self, first: usize) -> Self {
                        // SAFETY: the caller's promise.
                        unsafe { if first == 0 { $even(a, b) } else { $odd(a, b) } }
                    }
                )?
            }
        };
    }
    vector! { __m128i:
        1 _mm_unpacklo_epi8 _mm_unpackhi_epi8
        2 _mm_unpacklo_epi16 _mm_unpackhi_epi16
        4 _mm_unpacklo_epi32 _mm_unpackhi_epi32
        8 _mm_unpacklo_epi64 _mm_unpackhi_epi64
    }
    vector! { __m256i:
        1 _mm256_unpacklo_epi8 _mm256_unpackhi_epi8
        2 _mm256_unpacklo_epi16 _mm256_unpackhi_epi16
        4 _mm256_unpacklo_epi32 _mm256_unpackhi_epi32
        8 _mm256_unpacklo_epi64 _mm256_unpackhi_epi64;
        _mm256_permute2x128_si256::<0x20>, _mm256_permute2x128_si256::<0x31>
    }
    vector! { __m512i:
        1 _mm512_unpacklo_epi8 _mm512_unpackhi_epi8
        2 _mm512_unpacklo_epi16 _mm512_unpackhi_epi16
        4 _mm512_unpacklo_epi32 _mm512_unpackhi_epi32
        8 _mm512_unpacklo_epi64 _mm512_unpackhi_epi64;
        _mm512_shuffle_i32x4::<0b10_00_10_00>, _mm512_shuffle_i32x4::<0b11_01_11_01>
    }
}

#[test]
fn the_portable_zip_equals_the_hosts() {
    use std::mem::transmute_copy;
    type Bytes = [u8; PIECE_BYTES];
    fn both<const SIZE: usize>(half: usize) -> [Bytes; 2] {
        let [a, b]: [Bytes; 2] = [0, 16].map(|first| std::array::from_fn(|k| first + k as u8));
        // SAFETY: every machine has both types, and any 16 bytes are one of either.
        unsafe {
            let host = Narrowest::zip::<SIZE>(transmute_copy(&a), transmute_copy(&b), half);
            [Bytes::zip::<SIZE>(a, b, half), transmute_copy(&host)]
        }
    }
    assert_eq!(both::<4>(1)[0], [8, 9, 10, 11, 24, 25, 26, 27, 12, 13, 14, 15, 28, 29, 30, 31]);
    for half in 0..2 {
        for [portable, host] in [both::<1>, both::<2>, both::<4>, both::<8>].map(|zip| zip(half)) {
            assert_eq!(portable, host);
        }
    }
}
