//! Chooses how large a tile is along each axis, and in which order tiles run.

use super::{Kernel, SharedAxis, products};
use crate::fuse::{Draft, Region};
use crate::plan::Buffer;
use crate::tuning::{
    self, LARGEST_GROUP, LINE_BYTES, LONGEST_TILE_NANOSECONDS, MOST_SCATTERED_ROWS, PAGE_BYTES,
    SHORTEST_RUN_BYTES, TILE_MULTIPLE,
};
use smallvec::SmallVec;
use stridefuse_lanes::Machine;

/// An axis that is cut into tiles.
pub struct Tiling {
    pub axis: SharedAxis,
    /// That of a full tile.
    pub length: i64,
}

/// The draft that moves the most memory, whose order the tiles follow.
struct Heaviest<'a> {
    number: usize,
    draft: &'a Draft,
    lead: usize,
    buffers: &'a [Buffer],
}

impl<'a> Heaviest<'a> {
    fn of(drafts: impl IntoIterator<Item = &'a Draft>, buffers: &'a [Buffer]) -> Self {
        let weighed = drafts.into_iter().map(|draft| (draft.bytes(buffers), draft)).enumerate();
        let (number, (_, draft)) =
            weighed.max_by(|(_, a), (_, b)| a.0.total_cmp(&b.0)).expect("a kernel has a draft");
        Self { number, draft, lead: draft.lead(buffers), buffers }
    }

    /// The bytes that each region moves with one step along `axis`.
    fn steps(&self, axis: &SharedAxis) -> impl Iterator<Item = i64> {
        self.draft.regions.iter().map(|region| {
            axis.stride(self.number, &region.position).abs()
                * self.buffers[region.buffer].element_bytes() as i64
        })
    }

    /// The step of the lead, which counts as huge if it does not move.
    fn step(&self, axis: &SharedAxis) -> i64 {
        self.steps(axis).nth(self.lead).filter(|&step| step > 0).unwrap_or(i64::MAX)
    }

    /// The longest tile that leaves in cache what a broadcast along another of the `axes` comes back to.
    /// Of a matrix with rows of 4 KiB that several vectors are multiplied by, that is 64 rows.
    fn longest(&self, axis: &SharedAxis, axes: &[SharedAxis], machine: &Machine) -> f64 {
        let rows_of = |region: &Region| {
            let moves = |axis: &SharedAxis| axis.stride(self.number, &region.position) != 0;
            let is_repeated = !region.is_indexed && !axes.iter().all(moves);
            let share = tuning::tile_bytes(machine) / self.draft.footprint(region, self.buffers);
            (is_repeated && moves(axis)).then_some(share * axis.extent as f64)
        };
        self.draft.regions.iter().filter_map(rows_of).fold(f64::INFINITY, f64::min)
    }

    /// The shortest tile. A short axis that lies within a cache line or two is never cut, as each
    /// tile would fetch all of it.
    fn shortest(&self, axis: &SharedAxis) -> i64 {
        let is_interleaved = |(step, region)| {
            step > 0
                && step * axis.extent <= 2 * LINE_BYTES
                && self.draft.footprint(region, self.buffers) > PAGE_BYTES as f64
        };
        if axis.extent <= LARGEST_GROUP
            && self.steps(axis).zip(&self.draft.regions).any(is_interleaved)
        {
            return axis.extent;
        }
        (SHORTEST_RUN_BYTES / self.step(axis)).clamp(1, axis.extent)
    }
}

/// The most tiles that `drafts` would be cut into along these `axes`.
pub fn most_tiles<'a>(
    drafts: impl IntoIterator<Item = &'a Draft>,
    axes: &[SharedAxis],
    buffers: &'a [Buffer],
) -> f64 {
    let drafts: SmallVec<[_; 8]> = drafts.into_iter().collect();
    if drafts.iter().any(|draft| draft.is_product()) {
        return products::most_tiles(&drafts, axes, buffers);
    }
    let heaviest = Heaviest::of(drafts, buffers);
    axes.iter().map(|axis| (axis.extent / heaviest.shortest(axis)) as f64).product()
}

impl Kernel {
    /// The axes to cut. The one that changes fastest is first.
    pub fn tilings(&self, buffers: &[Buffer], machine: &Machine) -> Vec<Tiling> {
        choose_tiles(self, buffers, machine)
    }
}

/// Lets the tile grow along the fastest axis first, until it has its share of the iterations.
fn choose_tiles(kernel: &Kernel, buffers: &[Buffer], machine: &Machine) -> Vec<Tiling> {
    if kernel.drafts.iter().any(Draft::is_product) {
        return products::choose_tiles(kernel, buffers, machine);
    }
    let heaviest = Heaviest::of(&kernel.drafts, buffers);
    let others = kernel.drafts.iter().enumerate().filter(|&(number, _)| number != heaviest.number);
    let shared = others.map(|(_, draft)| draft.bytes(buffers)).fold(0.0, f64::max);
    let by_bytes = tuning::tiles_for(machine, heaviest.draft.bytes(buffers), shared);
    let tiles = by_bytes.max(kernel.nanoseconds(buffers, machine) / LONGEST_TILE_NANOSECONDS);
    if tiles <= 1.0 {
        return Vec::new();
    }
    let mut room_left = kernel.axes.iter().map(|axis| axis.extent as f64).product::<f64>() / tiles;
    let mut axes: Vec<&SharedAxis> = kernel.axes.iter().collect();
    axes.sort_by_key(|axis| (heaviest.shortest(axis) < axis.extent, heaviest.step(axis)));

    let mut tilings = Vec::new();
    for axis in axes {
        let scatters =
            heaviest.step(axis) < PAGE_BYTES && heaviest.steps(axis).any(|step| step >= PAGE_BYTES);
        let wanted = if scatters { room_left.min(MOST_SCATTERED_ROWS) } else { room_left };
        let wanted = wanted.min(heaviest.longest(axis, &kernel.axes, machine));
        let extent = axis.extent as u64;
        let shortest = heaviest.shortest(axis) as u64;
        let cuts = extent.div_ceil((wanted as u64).max(1)).min(extent / shortest);
        let mut tile = extent.div_ceil(cuts);
        // Whole vectors of elements, or whole steps of strips.
        let multiple =
            [TILE_MULTIPLE, TILE_MULTIPLE / 4].into_iter().find(|multiple| tile > 2 * multiple);
        tile = tile.next_multiple_of(multiple.unwrap_or(1)).min(extent);
        room_left /= tile as f64;
        if tile < extent {
            tilings.push(Tiling { axis: axis.clone(), length: tile as i64 });
        }
    }

    // Step first along an axis that a large table is broadcast over: its tile is then still in cache.
    let reuses_a_table = |axis: &SharedAxis| {
        kernel.drafts.iter().enumerate().any(|(number, draft)| {
            let still = draft
                .regions
                .iter()
                .filter(|region| !region.is_indexed && axis.stride(number, &region.position) == 0);
            still
                .into_iter()
                .any(|region| draft.footprint(region, buffers) > tuning::large_table_bytes(machine))
        })
    };
    tilings.sort_by_key(|tiling| !reuses_a_table(&tiling.axis));
    tilings
}
