//! The sizes in a product with blocks of quantized weights.
//!
//! `x` is rounded to signed bytes first, in *runs* that share a scale. A *group* is the weights that
//! share a scale, and their *codes* are the unsigned integers that it multiplies.

use stridefuse_ir::op::{BlockFormat, BlockLayout};

/// The elements in a run of `x`.
pub const RUN: usize = 32;

/// The words beside each run of `x`: its scale, and what each group of weights adds for its codes.
#[inline]
pub const fn side_words(format: BlockFormat) -> usize {
    1 + RUN / group(format)
}

/// The weights in a group.
#[inline]
pub const fn group(format: BlockFormat) -> usize {
    BlockLayout::of(format).group()
}

/// The code that stands for 0, unless each group has a minimum of its own.
#[inline]
pub const fn zero_code(format: BlockFormat) -> Option<i32> {
    BlockLayout::of(format).zero_code()
}

/// The words that a decoded group takes: its codes, its scale, and any minimum.
#[inline]
pub const fn decoded_words(format: BlockFormat) -> usize {
    group(format) / 4 + 1 + zero_code(format).is_none() as usize
}

/// The fewest blocks that are whole words. A block of 18 bytes needs a second one.
#[inline]
pub const fn blocks_in_words(format: BlockFormat) -> usize {
    if format.bytes().is_multiple_of(4) { 1 } else { 2 }
}

/// Whether blocks that are packed ahead are also decoded then. That would make any others much larger.
#[inline]
pub fn is_decoded_ahead(format: BlockFormat) -> bool {
    format == BlockFormat::Q8_0
}
