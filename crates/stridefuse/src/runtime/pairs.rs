//! The guard of the CPU's dot of bfloat16s, which takes subnormal factors and sums for zeros.
//!
//! A bfloat16 has 8 significant bits, so one of 2^-56 or more is a multiple of 2^-63. Products of two such are multiples
//! of 2^-126, the least normal f32, and so is every sum of those. So only smaller factors can make a difference.

use std::ptr::with_exposed_provenance;

/// The bits of 2^-56.
const LEAST_SAFE: u16 = (127 - 56) << 7;
const WORD_BYTES: isize = 4;

/// One axis of a matrix of words.
#[derive(Clone, Copy)]
pub struct Axis {
    pub length: usize,
    /// In bytes.
    pub stride: isize,
}

/// Whether a factor in the matrix from `start` is too small for the dot, and not zero.
///
/// # Safety
/// Each of its words is aligned and has been written, and nothing writes it meanwhile.
pub unsafe fn has_tiny_factors(start: usize, first: Axis, second: Axis) -> bool {
    if first.stride != WORD_BYTES && second.stride == WORD_BYTES {
        // SAFETY: it is the same matrix.
        return unsafe { has_tiny_factors(start, second, first) };
    }
    let run = if first.stride == WORD_BYTES { first.length } else { 1 };
    (0..second.length).any(|outer| {
        (0..first.length).step_by(run).any(|inner| {
            let address = start.wrapping_add_signed(
                outer as isize * second.stride + inner as isize * first.stride,
            );
            // SAFETY: these are consecutive words of the matrix.
            any_is_tiny(unsafe {
                std::slice::from_raw_parts(with_exposed_provenance(address), 2 * run)
            })
        })
    })
}

fn any_is_tiny(factors: &[u16]) -> bool {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn in_wide_vectors(factors: &[u16]) -> bool {
            scan(factors)
        }
        // SAFETY: the CPU has that feature.
        return unsafe { in_wide_vectors(factors) };
    }
    scan(factors)
}

/// Doubling drops the sign, and taking 1 then makes zero the greatest.
#[inline(always)]
fn scan(factors: &[u16]) -> bool {
    factors.iter().map(|bits| (bits << 1).wrapping_sub(1)).fold(u16::MAX, u16::min)
        < (LEAST_SAFE << 1) - 1
}

#[test]
fn only_small_factors_that_are_not_zero_are_tiny() {
    for bits in 0..=u16::MAX {
        let size = f32::from_bits(u32::from(bits) << 16).abs();
        assert_eq!(
            any_is_tiny(&[0, bits, 0x3f80]),
            size > 0.0 && size < 2_f32.powi(-56),
            "{bits:#x}"
        );
    }
}
