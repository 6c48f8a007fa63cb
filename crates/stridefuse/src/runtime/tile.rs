//! The loops around the machine code: over tiles, and over what a leaf's three loops leave.

use super::arguments::{Counts, LEAF_LOOPS, Steps, steps_of};
use super::product::CompiledProduct;
use super::rows::{self, Rows};
use super::sorting::Sorter;
use super::transpose;
use smallvec::SmallVec;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;
use stridefuse_codegen::{Code, Entry};
use stridefuse_ir::DType;
use stridefuse_ir::op::ScanOp;
use stridefuse_lanes::Machine;
use stridefuse_plan::plan::{Home, Nest, Pointer, Sweep, Work};
use stridefuse_plan::product::Shape;
use stridefuse_plan::routine::Routine;

/// The code of each of a nest's [leaves](Work::leaves).
pub type Codes = SmallVec<[Arc<Code>; 1]>;

/// The addresses that all threads share.
pub struct Memory<'a> {
    pub ports: &'a [usize],
    pub constants: usize,
    pub temporaries: usize,
}

impl Memory<'_> {
    #[inline]
    pub fn address(&self, home: Home, scratch: usize) -> usize {
        match home {
            Home::Port(port) => self.ports[port],
            Home::Constants => self.constants,
            Home::Temporaries => self.temporaries,
            Home::Scratch => scratch,
            Home::Nowhere => 0,
        }
    }
}

/// The addresses of one thread's own memory.
#[derive(Clone, Copy)]
pub struct ThreadArea {
    pub scratch: usize,
    /// Room for the arguments of a leaf.
    pub pointers: usize,
    pub steps: usize,
}

/// What runs a nest's first three loops.
enum Callee {
    Code(Entry),
    Copy(DType),
    Scan(ScanOp, DType),
    Order {
        dtype: DType,
        count: usize,
        width: usize,
        vector_bytes: usize,
    },
    Product(Box<CompiledProduct>),
    /// The product before it has done that.
    Epilogue,
}

impl Callee {
    /// # Safety
    /// The arguments are those of its nest, and the verifier has checked every address that they lead to.
    /// If the plan has `scratch`, that is this thread's own.
    #[inline]
    unsafe fn call(
        &self,
        pointers: *const usize,
        steps: *const Steps,
        counts: &Counts,
        scratch: usize,
    ) {
        // SAFETY: the caller's promise. A routine's nest has a source and a target, and its plan is for this machine.
        unsafe {
            let rows = || {
                Rows::new(pointers.cast::<[_; 2]>().read(), steps.cast::<[_; 2]>().read(), *counts)
            };
            match *self {
                Self::Code(entry) => entry(pointers, steps, counts),
                Self::Product(ref product) => product.run(pointers, counts, scratch),
                Self::Epilogue => {}
                Self::Copy(dtype) => rows::copy(&rows(), dtype),
                Self::Scan(op, dtype) => rows::scan(&rows(), op, dtype),
                Self::Order { dtype, count, width, vector_bytes } => {
                    rows::order(&rows(), dtype, count, width, Sorter::new(vector_bytes))
                }
            }
        }
    }
}

/// A nest's code, and its arguments for a full tile.
pub struct Launch {
    callee: Callee,
    /// Keeps generated code alive.
    _code: Codes,
    counts: Counts,
    steps: Vec<Steps>,
}

/// Where a tile starts on one axis, and its length there.
#[derive(Clone, Copy)]
struct Span {
    start: usize,
    length: usize,
}

fn counts(nest: &Nest, length: impl Fn(usize) -> usize) -> Counts {
    std::array::from_fn(|level| nest.loops.get(level).map_or(1, |each| each.length(&length)))
}

fn steps(pointer: &Pointer, counts: &Counts) -> Steps {
    steps_of(std::array::from_fn(|level| pointer.strides.get(level).copied().unwrap_or(0)), counts)
}

impl Launch {
    /// That of the nest with this `number`.
    pub fn new(sweep: &Sweep, number: usize, code: Codes, machine: &Machine) -> Self {
        let nest = &sweep.nests[number];
        let dtype = nest.pointers[0].dtype;
        let callee = match nest.work {
            Work::Loop(_) if nest.is_epilogue => Callee::Epilogue,
            Work::Loop(_) => Callee::Code(code[0].entry()),
            Work::Routine(Routine::Transpose) => {
                Callee::Code(transpose::entry(dtype.size(), machine.vector_bytes))
            }
            Work::Routine(Routine::Copy) => Callee::Copy(dtype),
            Work::Routine(Routine::Scan(op)) => Callee::Scan(op, dtype),
            Work::Routine(Routine::Order { count, width }) => {
                Callee::Order { dtype, count, width, vector_bytes: machine.vector_bytes }
            }
            Work::Product { ref gemm, work_start, .. } => {
                Callee::Product(Box::new(CompiledProduct::new(
                    nest.job(gemm, sweep.epilogue_of(number), Shape::default()),
                    work_start,
                    &code,
                    machine,
                )))
            }
        };
        let counts = counts(nest, |axis| sweep.axes[axis].tile);
        Self {
            callee,
            _code: code,
            counts,
            steps: nest.pointers.iter().map(|pointer| steps(pointer, &counts)).collect(),
        }
    }

    /// Runs the leaf's own loops over a full tile.
    ///
    /// # Safety
    /// The conditions of [`super`] hold, the plan has no scratch, and `pointers` has each pointer's address in such a tile.
    #[inline]
    pub unsafe fn call(&self, pointers: *const usize) {
        // SAFETY: the caller's promise.
        unsafe { self.callee.call(pointers, self.steps.as_ptr(), &self.counts, 0) }
    }
}

/// Runs these `tiles` of `sweep`.
///
/// # Safety
/// The conditions of [`super`] hold, `launches` start with those of the sweep's nests, `area` is this thread's
/// alone and has room for every nest's arguments, and no other thread runs one of these tiles.
#[inline]
pub unsafe fn run(
    sweep: &Sweep,
    launches: &[Launch],
    tiles: Range<usize>,
    memory: &Memory,
    area: ThreadArea,
) {
    if sweep.axes.is_empty() {
        // SAFETY: the caller's promise. The whole sweep is its one tile.
        return unsafe { run_tile(sweep, launches, &[], true, memory, area) };
    }
    let mut rest = tiles.start;
    let mut spans: SmallVec<[Span; 8]> = SmallVec::new();
    for axis in &sweep.axes {
        spans.push(Span { start: rest % axis.tiles() * axis.tile, length: 0 });
        rest /= axis.tiles();
    }
    for _ in tiles {
        let mut is_full = true;
        for (span, axis) in spans.iter_mut().zip(&sweep.axes) {
            span.length = axis.tile.min(axis.extent - span.start);
            is_full &= span.length == axis.tile;
        }
        // SAFETY: the caller's promise, and `spans` is one of the sweep's tiles.
        unsafe { run_tile(sweep, launches, &spans, is_full, memory, area) };
        for (span, axis) in spans.iter_mut().zip(&sweep.axes) {
            span.start += axis.tile;
            if span.start < axis.extent {
                break;
            }
            span.start = 0;
        }
    }
}

/// # Safety
/// As for [`run`], and `spans` is a tile of the sweep.
#[inline]
unsafe fn run_tile(
    sweep: &Sweep,
    launches: &[Launch],
    spans: &[Span],
    is_full: bool,
    memory: &Memory,
    area: ThreadArea,
) {
    for (number, (nest, launch)) in
        sweep.nests.iter().zip(launches).enumerate().filter(|(_, (nest, _))| !nest.is_epilogue)
    {
        let of_epilogue = sweep.epilogue_of(number).map_or(&[][..], |epilogue| &epilogue.pointers);
        // SAFETY: the caller's promise.
        unsafe { run_nest(nest, of_epilogue, launch, spans, is_full, memory, area) };
    }
}

/// The pointers `of_epilogue` follow the nest's own among the arguments. They lack its first loop.
///
/// # Safety
/// As for [`run_tile`].
#[inline]
unsafe fn run_nest(
    nest: &Nest,
    of_epilogue: &[Pointer],
    launch: &Launch,
    spans: &[Span],
    is_full: bool,
    memory: &Memory,
    area: ThreadArea,
) {
    let addresses = with_exposed_provenance_mut::<usize>(area.pointers);
    for (number, pointer) in nest.pointers.iter().chain(of_epilogue).enumerate() {
        let moved = spans
            .iter()
            .zip(&pointer.tile_strides)
            .map(|(span, stride)| span.start as isize * stride);
        let address = memory
            .address(pointer.home, area.scratch)
            .wrapping_add_signed(pointer.offset + moved.sum::<isize>());
        // SAFETY: the area has room for the address of each pointer.
        unsafe { addresses.add(number).write(address) };
    }
    let mut leaf_counts = launch.counts;
    let mut leaf_steps = launch.steps.as_ptr();
    if !is_full {
        leaf_counts = counts(nest, |axis| spans[axis].length);
        let short_steps = with_exposed_provenance_mut::<Steps>(area.steps);
        for (number, pointer) in nest.pointers.iter().enumerate() {
            // SAFETY: the area has room for the steps of each pointer.
            unsafe { short_steps.add(number).write(steps(pointer, &leaf_counts)) };
        }
        leaf_steps = short_steps;
    }
    // SAFETY: the code is the nest's, and the verifier has checked every address that these
    // arguments lead to.
    let leaf = || unsafe { launch.callee.call(addresses, leaf_steps, &leaf_counts, area.scratch) };
    if nest.loops.len() <= LEAF_LOOPS {
        return leaf();
    }
    // SAFETY: the pointers were written above, and the leaf does not run while they change.
    let advance = |level: usize, times: isize| unsafe {
        let strides = nest.pointers.iter().map(|pointer| pointer.strides[level]);
        let strides = strides.chain(of_epilogue.iter().map(|pointer| pointer.strides[level - 1]));
        for (number, stride) in strides.enumerate() {
            *addresses.add(number) = (*addresses.add(number)).wrapping_add_signed(times * stride);
        }
    };
    run_outer_loops(nest, spans, nest.loops.len() - 1, &leaf, &advance);
}

/// Runs the loop at `level` and those inside it, and leaves the pointers where they were.
fn run_outer_loops(
    nest: &Nest,
    spans: &[Span],
    level: usize,
    leaf: &dyn Fn(),
    advance: &dyn Fn(usize, isize),
) {
    if level < LEAF_LOOPS {
        return leaf();
    }
    let extent = nest.loops[level].length(|axis| spans[axis].length);
    for _ in 0..extent {
        run_outer_loops(nest, spans, level - 1, leaf, advance);
        advance(level, 1);
    }
    advance(level, -(extent as isize));
}
