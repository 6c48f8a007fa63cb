//! The tiles of kernels that have a matrix product.

use super::tiles::Tiling;
use super::{Kernel, SharedAxis};
use crate::affine::gcd;
use crate::fuse::{Draft, DraftWork, Region};
use crate::plan::Buffer;
use crate::product::tiles::{MOST_ROW_TILES, Outline, Role, TILE_NANOSECONDS, WORTH_WHOLE_ROWS};
use crate::product::{Operand, PerAxis};
use crate::tuning;
use stridefuse_lanes::Machine;

fn weights(product: &Draft) -> &Region {
    &product.regions[Operand::Weights as usize]
}

/// Whether loop `at` of a product runs along its rows, its columns or a batch.
fn role(product: &Draft, at: usize) -> Role {
    // In a convolution the pointer to `x` stands still, and the side operand counts the rows in its place.
    let stride = |operand: Operand| {
        product.regions.get(operand as usize).map_or(0, |region| region.position.strides[at].abs())
    };
    Role::of(stride(Operand::X).max(stride(Operand::Side)), weights(product).position.strides[at])
}

/// The sizes of the whole product, if the draft is one.
fn outline(draft: &Draft, buffers: &[Buffer]) -> Option<Outline> {
    let DraftWork::Product(product) = &draft.work else { return None };
    let extents = &draft.space.extents;
    let iterations = |wanted: Role| {
        let outer_loops = (0..extents.len()).filter(|&at| Some(at) != draft.space.fold);
        outer_loops.filter(|&at| role(draft, at) == wanted).map(|at| extents[at]).product::<i64>()
    };
    Some(Outline {
        product: **product,
        extents: PerAxis {
            inner: draft.space.fold.map_or(1, |at| extents[at]),
            columns: iterations(Role::Columns) * product.columns_at_once() as i64,
            rows: iterations(Role::Rows),
        },
        // Only a buffer that the planner has made has a reason.
        has_computed_weights: buffers[weights(draft).buffer].reason.is_some(),
    })
}

/// What the products of a kernel ask of one of its axes.
struct Demand {
    /// The highest [`Outline::reluctance`] of any product to be cut along it.
    reluctance: u8,
    /// Whether it is along the rows of some product.
    cuts_rows: bool,
    /// The largest of the least tiles that the products ask for.
    shortest: i64,
    /// Its tiles are a multiple of this, so that they are whole register tiles.
    granule: i64,
    /// The longest tile that any of them wants.
    longest: i64,
}

fn demand<'a>(
    drafts: impl Iterator<Item = &'a Draft>,
    axis: &SharedAxis,
    buffers: &[Buffer],
) -> Demand {
    let mut demand =
        Demand { reluctance: 0, cuts_rows: false, shortest: 1, granule: 1, longest: axis.extent };
    for (draft, digit) in drafts.zip(&axis.digits) {
        let Some(outline) = outline(draft, buffers) else { continue };
        let role = role(draft, digit.at);
        let least = outline.least_tile(role, weights(draft).position.strides[digit.at]);
        demand.reluctance = demand.reluctance.max(outline.reluctance(role));
        if let Some(rows) = outline.most_rows().filter(|_| role == Role::Rows) {
            demand.longest = demand.longest.min((rows / digit.unit).max(1));
        }
        demand.cuts_rows |= role == Role::Rows;
        let shortest = (least + digit.unit - 1) / digit.unit;
        demand.shortest = demand.shortest.max(shortest);
        let multiple = outline.row_multiple(least);
        let whole_tiles = multiple / gcd(multiple, digit.unit);
        let granule = if role == Role::Rows { whole_tiles.min(shortest) } else { shortest };
        demand.granule = demand.granule.max(granule);
    }
    demand
}

pub fn most_tiles(drafts: &[&Draft], axes: &[SharedAxis], buffers: &[Buffer]) -> f64 {
    let tiles =
        |axis: &SharedAxis| axis.extent / demand(drafts.iter().copied(), axis, buffers).shortest;
    axes.iter().map(|axis| tiles(axis).max(1) as f64).product()
}

/// Cuts the batches first. Large weights are then cut along the columns before the rows, as each tile of rows
/// passes over them again. It stops once the scratch fits the cache and the threads have enough to share.
pub fn choose_tiles(kernel: &Kernel, buffers: &[Buffer], machine: &Machine) -> Vec<Tiling> {
    let scratch_bytes: f64 = kernel.scratch.iter().map(|&id| buffers[id].bytes() as f64).sum();
    let for_the_cache = scratch_bytes / tuning::tile_bytes(machine);
    let for_threads = kernel.nanoseconds(buffers, machine) / TILE_NANOSECONDS;

    let with_demand = |axis| (axis, demand(kernel.drafts.iter(), axis, buffers));
    let mut axes: Vec<_> = kernel.axes.iter().map(with_demand).collect();
    axes.sort_by_key(|(axis, demand)| (demand.reluctance, std::cmp::Reverse(axis.digits[0].unit)));
    let mut tilings = Vec::new();
    let mut tiles_so_far = 1.0;
    for (axis, Demand { cuts_rows, shortest, granule, longest, .. }) in axes {
        let for_threads = if cuts_rows { for_threads.min(MOST_ROW_TILES) } else { for_threads };
        let cuts = (for_threads.max(for_the_cache) / tiles_so_far).max(1.0);
        let wanted = ((axis.extent as f64 / cuts).ceil() as u64).min(longest as u64);
        // Equal shares, since a last tile of a few rows would pass over all weights for those alone.
        let extent = axis.extent as u64;
        let most_cuts = (extent / shortest as u64).max(1);
        let even = if cuts_rows {
            extent.div_ceil(extent.div_ceil(wanted).min(most_cuts))
        } else {
            wanted
        };
        let length = even.next_multiple_of(granule as u64) as i64;
        if length < axis.extent {
            tiles_so_far *= (axis.extent as f64 / length as f64).ceil();
            tilings.push(Tiling { axis: axis.clone(), length });
        }
    }
    // The weights of a batch stay in cache while its rows go by.
    tilings.reverse();
    tilings
}

/// The bytes of a batched product's `x`, if the call computes that, as attention does its probabilities.
pub fn computed_batches_of_x(draft: &Draft, buffers: &[Buffer]) -> Option<f64> {
    let x = draft.regions.get(Operand::X as usize).filter(|_| draft.is_product())?;
    let is_batch = |at: usize| Some(at) != draft.space.fold && role(draft, at) == Role::Batch;
    let has_batch = (0..draft.space.extents.len()).any(is_batch);
    (has_batch && buffers[x.buffer].reason.is_some()).then(|| draft.footprint(x, buffers))
}

/// Whether joining would cost a product more than it spares. If the `axes` cut only its rows, each tile reads all its
/// weights again. That pays only if the `handed_bytes`, which joining keeps in cache, are several times the weights.
/// So a norm stays out of the product after it, while attention's large scores join its two products.
pub fn spoils_a_product(
    drafts: &[&Draft],
    axes: &[SharedAxis],
    handed_bytes: f64,
    buffers: &[Buffer],
    machine: &Machine,
) -> bool {
    let mut products = drafts.iter().enumerate().filter(|(_, draft)| draft.is_product());
    products.any(|(number, product)| {
        let weight_bytes = product.footprint(weights(product), buffers);
        let cuts_weights =
            axes.iter().any(|axis| role(product, axis.digits[number].at) != Role::Rows);
        let is_large = weight_bytes > tuning::large_table_bytes(machine);
        let wants_rows_cut =
            outline(product, buffers).is_some_and(|outline| outline.most_rows().is_some());
        !cuts_weights
            && is_large
            && !wants_rows_cut
            && handed_bytes < WORTH_WHOLE_ROWS * weight_bytes
    })
}
