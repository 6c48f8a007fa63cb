//! Whether a pass should run in the tiles of a later kernel.
//!
//! A *draft* is one loop nest. A *pass* is the drafts that compute one value, and a *kernel* is passes that share tiles.

use super::Kernel;
use super::axes::{SharedAxis, Side, common, keeps_tiles_apart};
use super::products::{computed_batches_of_x, spoils_a_product};
use super::tiles::most_tiles;
use crate::flow::Flow;
use crate::fuse::Draft;
use crate::plan::BufferId;
use crate::tuning::{self, ENOUGH_TILES, MOST_NESTS, MOST_SIBLINGS, NANOSECONDS_PER_THREAD};

/// A buffer that a pass and a kernel both touch.
pub struct Link {
    /// The kernel's number.
    pub kernel: usize,
    pub buffer: BufferId,
    /// Whether the pass computes it. If not, both only read it.
    pub feeds: bool,
    /// The traffic that joining would spare.
    pub spared_bytes: f64,
}

/// The axes that `earlier`, which is one pass, and `later` would be cut along as one kernel. There are
/// none if the two had better stay apart.
pub fn joint_axes(
    earlier: &Kernel,
    later: &Kernel,
    link: &Link,
    flow: &Flow,
) -> Option<Vec<SharedAxis>> {
    let buffers = &flow.buffers;
    let drafts: Vec<_> = earlier.drafts.iter().chain(&later.drafts).collect();
    // Passes that only share an input gain less, so fewer of them may join.
    let most_drafts = if link.feeds { MOST_NESTS } else { MOST_SIBLINGS };
    if drafts.len() > most_drafts {
        return None;
    }
    let mut axes = common(side(earlier, link.buffer)?, side(later, link.buffer)?);
    axes.retain(|axis| keeps_tiles_apart(axis, &drafts, buffers));

    let joint = Joint {
        earlier,
        later,
        link,
        flow,
        drafts: &drafts,
        axes: &axes,
        tiles: most_tiles(drafts.iter().copied(), &axes, buffers),
        bytes: earlier.bytes(buffers).max(later.bytes(buffers)),
    };
    let pays = joint.tiles_fit_the_cache() && !joint.harms(earlier) && !joint.harms(later);
    (pays || joint.spares_a_huge_temporary()).then_some(axes)
}

/// The kernel's axes, as its first region in `buffer` sees them.
fn side(kernel: &Kernel, buffer: BufferId) -> Option<Side<'_>> {
    kernel.drafts.iter().enumerate().find_map(|(number, draft)| {
        let region = draft.regions.iter().find(|region| region.buffer == buffer)?;
        Some(Side { axes: &kernel.axes, draft: number, index: &region.position })
    })
}

/// The kernel that two would become.
struct Joint<'a> {
    earlier: &'a Kernel,
    later: &'a Kernel,
    link: &'a Link,
    flow: &'a Flow,
    drafts: &'a [&'a Draft],
    axes: &'a [SharedAxis],
    /// The most tiles that it could be cut into.
    tiles: f64,
    /// What its heaviest draft moves.
    bytes: f64,
}

impl Joint<'_> {
    fn tiles_fit_the_cache(&self) -> bool {
        let Self { earlier, later, link, tiles, .. } = *self;
        let Flow { buffers, machine, .. } = self.flow;
        let largest_tile =
            if link.feeds { tuning::largest_row_bytes(machine) } else { machine.l2_bytes as f64 };
        if self.drafts.iter().any(|draft| draft.is_product()) {
            // A product has a blocking of its own, so only the value that is handed on has to fit. What
            // is spared is its store and its load.
            let handed_bytes = link.spared_bytes / 2.0;
            // A product that is in the later kernel already has been asked about these axes.
            let may_cut_less =
                self.axes.len() < later.axes.len() || earlier.drafts.iter().any(Draft::is_product);
            let spoils = may_cut_less
                && spoils_a_product(self.drafts, self.axes, handed_bytes, buffers, machine);
            return handed_bytes / tiles <= largest_tile
                && !spoils
                && !self.spoils_the_scratch()
                && !self.crowds_out_an_x(earlier)
                && !self.crowds_out_an_x(later);
        }
        // A kernel whose tiles are too large already is no worse off with one more pass in them.
        let keeps_its_tiles = link.feeds
            && !later.scratch.is_empty()
            && tiles > 1.0
            && tiles >= later.most_tiles(buffers);
        self.bytes / tiles <= largest_tile || keeps_its_tiles
    }

    /// Whether the later kernel would lose an axis that keeps its scratch in cache. Attention is cut along its queries.
    /// The pass that makes its keys has no such axis, so with that pass a tile would hold the scores of all queries.
    fn spoils_the_scratch(&self) -> bool {
        let Flow { buffers, machine, .. } = self.flow;
        let bytes: f64 = self.later.scratch.iter().map(|&id| buffers[id].bytes() as f64).sum();
        bytes / self.tiles > 2.0 * machine.l2_bytes as f64
            && self.tiles < self.later.most_tiles(buffers)
    }

    /// Whether a batched product of `kernel` would lose an axis that keeps its `x` in cache. The probabilities of attention
    /// are cut along the heads, which the projection after it lacks, and along the queries, which its values lack.
    fn crowds_out_an_x(&self, kernel: &Kernel) -> bool {
        let Flow { buffers, machine, .. } = self.flow;
        let mut all_bytes =
            kernel.drafts.iter().filter_map(|draft| computed_batches_of_x(draft, buffers));
        all_bytes.any(|bytes| bytes / self.tiles > machine.l2_bytes as f64)
            && self.tiles < kernel.most_tiles(buffers)
    }

    /// Whether one of the two kernels would lose its threads, or its transposing copies.
    fn harms(&self, kernel: &Kernel) -> bool {
        let Flow { buffers, machine, .. } = self.flow;
        let loses_threads = self.tiles < kernel.most_tiles(buffers).min(ENOUGH_TILES)
            && kernel.nanoseconds(buffers, machine) > 2.0 * NANOSECONDS_PER_THREAD;
        // A draft that is alone in its kernel may first copy an input whose fast axis is not its own.
        let loses_copies = self.bytes > machine.l2_bytes as f64
            && matches!(&kernel.drafts[..], [draft] if draft.needs_transposing(buffers, self.flow.fixed));
        loses_threads || loses_copies
    }

    fn spares_a_huge_temporary(&self) -> bool {
        let bytes = self.flow.buffers[self.link.buffer].bytes();
        self.link.feeds && self.flow.outgrows_the_tensors(bytes) && self.tiles > 1.0
    }
}
