//! The thresholds of the planner, but for those of [products](crate::product). None changes a bit of any
//! result: those that do are in [`order`](stridefuse_lanes::order).
//!
//! A *cost* counts vector instructions on 32-bit lanes, for one vector of elements.

use stridefuse_lanes::Machine;

// The machine's constants.

pub const LINE_BYTES: i64 = 64;
pub const PAGE_BYTES: i64 = 4096;

// Costs.

/// Past this, more cost changes no decision.
pub const COST_CEILING: u32 = 1000;

/// Roughly how long one thread takes to move `bytes` while it does `operations`, which is
/// elements times their cost.
pub fn nanoseconds(machine: &Machine, bytes: f64, operations: f64) -> f64 {
    let bytes_per_nanosecond = if bytes > machine.l2_bytes as f64 { 24.0 } else { 64.0 };
    /// Eight instructions of 16 lanes would be 128, which few CPUs reach.
    const MOST_OPERATIONS: usize = 96;
    let operations_per_nanosecond = (2 * machine.vector_bytes).min(MOST_OPERATIONS);
    (bytes / bytes_per_nanosecond).max(operations / operations_per_nanosecond as f64)
}

/// The work that pays for waking one more thread.
pub const NANOSECONDS_PER_THREAD: f64 = 20_000.0;
/// The work that pays for sharing a sweep with one that is awake.
pub const NANOSECONDS_PER_SHARE: f64 = 2_000.0;

/// Passes do not share a kernel if that leaves a long one fewer tiles than this for the threads.
pub const ENOUGH_TILES: f64 = 4.0;

// The form of a reduction.

/// A maximum needs no blocks to be right. Past this length it takes them for the threads' sake.
pub const LONGEST_MAXIMUM: usize = 1 << 16;
/// An axis up to this length is unrolled, so that another one is vectorized.
pub const LONGEST_UNROLLED_AXIS: usize = 4;
/// The rounds of a slow axis that are added up in registers, between two visits to the accumulators.
pub const ROUNDS_AT_ONCE: usize = 4;
/// Beyond this cost the visits do not count, and a smaller body compiles sooner.
pub const CHEAP_ROUND: u32 = 20;
/// Fewer columns than this are too few for the vectors, unless the accumulators lie side by side.
pub const FEW_COLUMNS: usize = 64;
/// A tree over more rows of accumulators than this has too many pointers, and goes in two steps.
pub const WIDEST_TREE: usize = 8;

// The form of a nest.

/// A loop up to this length is unrolled, where that turns its accesses into groups.
pub const SHORT_LOOP: i64 = 8;
/// The same for a length that the graph fixes, and the longest stride of a group.
pub const LARGEST_GROUP: i64 = 16;
/// A store that goes lane by lane costs as much as this many loads that do.
pub const SCATTERED_STORE: usize = 2;
/// The cost of an access that goes lane by lane.
pub const LANE_BY_LANE: i64 = 16;
/// The cost of a body after unrolling.
pub const LARGEST_UNROLLED: i64 = 2000;
/// The elements of a strip, its vectors, and the cost of all of them.
pub const LONGEST_STRIP: i64 = 128;
pub const MOST_STRIP_VECTORS: i64 = 16;
pub const LARGEST_STRIP: i64 = 800;
/// From this length, a row hardly notices that it ends element by element.
pub const LONG_ROW: i64 = 512;

/// A body with so many loads of vectors may be jammed, into the first of these numbers of copies that divides its
/// loop, up to this cost.
pub const FEWEST_JAMMED_LOADS: usize = 9;
pub const JAMMED_COPIES: [i64; 5] = [4, 7, 5, 3, 2];
pub const LARGEST_JAMMED: i64 = 640;

/// With more pointers than this, a loop keeps some in memory. Loads then share a pointer where they can.
pub const POINTERS_IN_REGISTERS: usize = 10;
/// The elements between such loads, and from the first to the last.
pub const LONGEST_PITCH: i64 = 4096;
pub const LONGEST_DISPLACEMENT: i64 = 1 << 20;

/// How many reductions one loop can keep in registers, beside its other values.
pub fn most_folds(machine: &Machine) -> usize {
    let each = stridefuse_lanes::order::FOLD_BYTES / machine.vector_bytes;
    machine.registers / 2 / each.max(4)
}

/// A loop shorter than this is not worth vectorizing while another is longer.
pub const SHORTEST_VECTOR_LOOP: usize = 8;

// What is materialised.

/// The cost from which a value is stored rather than computed by several passes.
pub const WORTH_SHARING: u32 = 12;
/// So is a cheap one that is made of this many large arrays, as the gradient is along a chain of residuals.
pub const MANY_ARRAYS: usize = 4;
/// How many times over a nest may compute a value, at shifted indices, before it is stored.
pub const MOST_RECOMPUTED: i64 = 8;
/// The cost that a broadcast must repeat for each element before a table is cheaper.
pub const WORTH_A_TABLE: i64 = 40;
/// Fewer values than this, one for each row, do not fill the vectors of a table.
pub const FEW_ROWS: i64 = 32;
/// A scalar of this cost gets a pass of its own, if a loop of [`SEVERAL_TILES`] elements needs it.
pub const COSTLY_SCALAR: u32 = 100;
/// Each tile computes anew what does not change along its loops.
pub const SEVERAL_TILES: i64 = 1 << 15;
/// A row is long enough to hide a wait if it has this many elements for each unit of its cost.
pub const ELEMENTS_PER_STALL: i64 = 24;
/// The cost of a division. What is cheaper makes no row wait.
pub const STALLS_FROM: i64 = 5;
/// A row of more bytes is cut at its seams to be reduced. A shorter one may as well go through a temporary.
pub const SEAMS_MATTER_FROM: u64 = 256 << 10;
/// A temporary beyond this size is worth recomputing or slow indexing to avoid.
pub const HUGE_BYTES: i64 = 8 << 20;
/// Below this cost, computing a value again is faster than fetching it from main memory.
pub const CHEAPER_THAN_MEMORY: u32 = 40;
/// A value that is repeated along a fastest axis shorter than this is spread out in a table, if
/// that is used this many times over and has at most these bytes.
pub const SPREAD_BELOW: usize = 48;
pub const SPREAD_USES: usize = 16;
pub const SPREAD_BYTES: usize = 128 << 10;
/// A slice or a gather that takes at most one in this many rows computes only those.
pub const FEW_OF_MANY: usize = 4;
/// A slice of a value with fewer elements than this is not worth that.
pub const WORTH_PICKING: usize = 1 << 16;
/// The nodes that one slice or gather computes anew, which keeps planning linear.
pub const MOST_PICKED: usize = 48;
/// From this many elements, outputs whose fastest axes differ are computed apart.
pub const WORTH_OWN_LOOPS: usize = 4096;
/// A value up to this cost adds less to a body than a pass of its own would take.
pub const TRIVIAL: u32 = 4;

// Bounds on a body, and on the work of planning.

/// The cost of one body. Register allocation is not linear beyond.
pub const LARGEST_BODY: u32 = 12_000;
/// The values of one body. Each may need a place on the stack.
pub const MOST_VALUES: usize = 4096;
/// A body holds the value of each of its roots until it has done all its loads, so this bounds the
/// stack that it needs.
pub const MOST_ROOTS: usize = 64;
/// Any obstacle may cut a pass into this many pieces.
pub const FEW_PIECES: usize = 8;
/// Pieces of equal extents that share a body.
pub const MERGED_PIECES: usize = 4;
/// A concat may go on cutting until tracing has taken this many steps.
pub const TRACE_BUDGET: usize = 8192;
/// The tracing steps, for each primitive, that may be spent on cuts which are then given up.
pub const WASTE_PER_PRIMITIVE: usize = 16;
/// A load is compared with this many stores to its buffer. With more, it is taken to meet one.
pub const MOST_COMPARED: usize = 256;
/// A kernel with this many nests takes no more passes that merely read the same memory.
pub const MOST_SIBLINGS: usize = 12;
/// The nests of one kernel.
pub const MOST_NESTS: usize = 48;

// Tiles.

/// The largest tile that still beats a pass over memory. A tile of a reduction has at least one whole row.
pub fn largest_row_bytes(machine: &Machine) -> f64 {
    (machine.l3_bytes / 8) as f64
}

/// The tiles of a kernel whose heaviest nest moves these `bytes`, and whose others move at most
/// `shared` each. What several nests pass over in turn should stay in L1, while the
/// rest streams through it. That rest need only come in pieces that threads can share out.
pub fn tiles_for(machine: &Machine, bytes: f64, shared: f64) -> f64 {
    /// The part of L1 that is safe from what streams through.
    const SAFE: f64 = 0.25;
    let held = (shared / SAFE).min(bytes) / machine.l1_bytes as f64;
    held.max(bytes / tile_bytes(machine))
}

/// The most that a tile should move.
pub fn tile_bytes(machine: &Machine) -> f64 {
    (machine.l2_bytes / 2) as f64
}

/// A broadcast operand larger than this does not stay in cache by itself.
pub fn large_table_bytes(machine: &Machine) -> f64 {
    (2 * machine.l1_bytes) as f64
}

/// A tile takes about this long at most, so that the threads finish together.
pub const LONGEST_TILE_NANOSECONDS: f64 = 20_000.0;
/// A tile takes at least this much of contiguous memory, so that prefetching can get going.
pub const SHORTEST_RUN_BYTES: i64 = 2048;
/// A tile takes this many rows at most of an operand whose rows are a page or more apart.
pub const MOST_SCATTERED_ROWS: f64 = 32.0;
/// Long tiles are a multiple of this, so that only the last one has a vector tail.
pub const TILE_MULTIPLE: u64 = 64;

// Transposing copies.

/// A tile's extent along the input's fast axis, and along the output's.
pub const TRANSPOSED_INPUT_RUN_BYTES: i64 = 256;
pub const TRANSPOSED_OUTPUT_RUN_BYTES: i64 = 2048;
/// Both extents must be at least that of the smallest block.
pub const SHORTEST_TRANSPOSED_SIDE: i64 = 4;
/// Small matrices share a tile up to this size.
pub const TRANSPOSED_BATCH_BYTES: i64 = 16 << 10;
/// Rows that are a multiple of this apart fall into few cache sets.
pub const CONFLICTING_PITCH_BYTES: i64 = 512;
/// More would push the tile out of L2.
pub const MOST_TRANSPOSED_INPUTS: usize = 3;

// Prefetches and streaming stores.

/// From this many bytes, a sweep waits for memory.
pub fn prefetch_from_bytes(machine: &Machine) -> f64 {
    (4 * machine.l2_bytes) as f64
}

/// From this many bytes, much of a sweep comes from main memory, as others use L3 too.
pub fn far_from_bytes(machine: &Machine) -> f64 {
    (machine.l3_bytes / 2) as f64
}

/// From this many bytes, no cache would still hold the start of an output when the call ends. A
/// streaming store does not read its line first, but it sends the output to main memory, where the
/// next op has to fetch it. So only such outputs gain.
pub fn stream_from_bytes(machine: &Machine) -> f64 {
    (machine.l3_bytes / 4 * 5) as f64
}

/// An operand smaller than this is a table that stays in cache.
pub fn large_operand_bytes(machine: &Machine) -> usize {
    machine.l2_bytes / 4 * 3
}

/// How far a loop fetches ahead of its own accesses, all together, in a sweep of so many `bytes` and `nests`. More would
/// evict what they use. Where prefetches go all the way to L1, a lone loop that outgrows its share of L3 is a fifth faster
/// with a short lead.
pub fn ahead_bytes(machine: &Machine, bytes: f64, nests: usize) -> usize {
    let only_streams = nests == 1 && bytes >= (machine.l3_bytes / 5) as f64;
    if only_streams && !machine.far_prefetches_stop_at_l2 { 512 } else { 2048 }
}

/// From so many bytes of memory for each instruction on an element, 256-bit vectors keep up.
pub const WAITING_BYTES_PER_INSTRUCTION: f64 = 1.0;
pub const LEAST_AHEAD_BYTES: usize = 256;
/// Rows that do not follow on from each other are fetched whole rows ahead, up to this far apart.
pub const WIDEST_PITCH_AHEAD_BYTES: usize = 8 << 10;
/// A shorter run would leave cache lines half written.
pub const SHORTEST_STREAM_BYTES: usize = 4096;
/// From this length, `memmove` writes whole cache lines without reading them first.
pub const SHORTEST_COPY_BYTES: usize = 16 << 10;
/// The further pointers that one nest takes on only to fetch.
pub const MOST_HINTS: usize = 4;

/// A selection of `k` keeps this many candidates beside `2 * k`, before it drops all but the best `k`.
pub const SPARE_CANDIDATES: usize = 32;

// Parts.

/// About how long one node of a graph takes to plan.
pub const PLANNING_NANOSECONDS: f64 = 3_000.0;
/// A graph with fewer nodes is planned whole.
pub const FEWEST_NODES_IN_PARTS: usize = 100;
/// So is one whose calls take this many times as long as planning them.
pub const PLANNING_IS_LOST_IN: f64 = 200.0;
/// A new size must plan no more than one node in so many, and parts may repeat a node so often.
pub const NODES_FOR_EACH_REPLANNED: usize = 3;
pub const MOST_COPIES_IN_PARTS: usize = 3;
/// The most bytes that pass from part to part.
pub const MOST_PASSED_BYTES: usize = 16 << 20;
