//! Finds the inputs of a draft whose fast axis is not the output's.

use super::{Draft, DraftWork, Region};
use crate::flow::FixedLengths;
use crate::plan::{Buffer, Home};
use crate::tuning::{LARGEST_GROUP, SHORT_LOOP, SHORTEST_TRANSPOSED_SIDE};

impl Draft {
    /// The loop that a load is contiguous along, if that makes square blocks with the output's `fast` loop.
    pub fn transposed_loop(
        &self,
        load: &Region,
        fast: usize,
        buffers: &[Buffer],
        fixed: FixedLengths,
    ) -> Option<usize> {
        let extents = &self.space.extents;
        let strides = &load.position.strides;
        let across = (0..extents.len()).find(|&at| at != fast && strides[at] == 1)?;
        let short = extents[fast].min(extents[across]);
        let long = extents[fast].max(extents[across]);
        // Where one side is a few channels and the other long, groups do better.
        let least_stride = strides[fast].abs().min(self.store().position.strides[across].abs());
        // A plain copy has room for more, such as the 9 taps of weights. They would fill two blocks by half.
        let is_a_copy = matches!(&self.work, DraftWork::Loop(body) if body.terms.len() == 1);
        let is_unrolled = is_a_copy && short < LARGEST_GROUP && fixed.may_unroll(short);
        let is_channels = (short <= SHORT_LOOP || is_unrolled)
            && long > LARGEST_GROUP
            && least_stride <= LARGEST_GROUP;
        let pays = short >= SHORTEST_TRANSPOSED_SIDE
            && short * long > LARGEST_GROUP
            && strides[fast].abs() >= extents[across]
            && !is_channels;
        let is_plain =
            !load.is_store && !load.is_indexed && buffers[load.buffer].home != Home::Nowhere;
        (pays && is_plain && self.space.fold.is_none()).then_some(across)
    }

    /// Whether it would have a transposing copy if it were alone in its kernel.
    pub fn needs_transposing(&self, buffers: &[Buffer], fixed: FixedLengths) -> bool {
        let store_strides = &self.store().position.strides;
        let Some(fast) = store_strides.iter().position(|stride| stride.abs() == 1) else {
            return false;
        };
        self.regions.iter().any(|region| {
            let is_large = self.footprint(region, buffers) >= self.space.len() as f64;
            is_large && self.transposed_loop(region, fast, buffers, fixed).is_some()
        })
    }
}
