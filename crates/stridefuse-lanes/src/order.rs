//! The order of a sum. **These numbers decide the bits of released results, and never change.**
//!
//! A float sum has [`FOLD_BYTES`] of accumulators, which is 32 for `f32`. Element `k` joins
//! accumulator `k % 32`. Then the upper half of the accumulators joins the lower half, until one is
//! left. An axis longer than [`LONGEST_RUN`] is first summed in blocks of [`BLOCK`], and the blocks'
//! sums are summed in the same way: 1,100 elements give the sums of 512, 512 and 76, and then the
//! sum of those three.
//!
//! What may be tuned freely is in the planner's `tuning`.

/// The bytes of accumulators that a sum has, on every machine.
pub const FOLD_BYTES: usize = 128;
/// The most elements that are summed without blocks.
pub const LONGEST_RUN: usize = 1024;
/// The elements in a block.
pub const BLOCK: usize = 512;

/// A sum over several axes goes from the last to the first. An axis shorter than this is flattened
/// together with the one before it, if that is summed too.
pub const SHORTEST_OWN_AXIS: usize = 256;

/// A running sum adds up each group of this many in turn, and then adds that to the total before it.
/// So only one addition in each group waits for the whole row so far.
pub const SCAN_GROUP: usize = 4;

/// A matrix product has this many accumulators for each result, in any dtype. Product `k` joins
/// accumulator `k % 8` with one rounding, and the accumulators are joined as those of a sum are.
pub const PRODUCT_LANES: usize = 8;

/// A convolution adds up each run of this many products from 0, with one rounding for each. It adds the runs
/// in turn to a total that starts from 0.
pub const CONVOLUTION_RUN: usize = 512;
/// The gradient of a convolution's weights takes the windows in blocks of this many. The blocks' results are then added
/// up as the products of a matrix product are.
pub const WINDOWS_IN_A_BLOCK: usize = 4096;

/// A longer inner axis of a matrix product goes in blocks of this length. Their results are then added up as products are.
pub const PRODUCT_BLOCK: usize = 32_768;
