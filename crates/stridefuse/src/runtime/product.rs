//! Does what the [driver](stridefuse_plan::product::driver) of a matrix product asks for, on real memory.
//!
//! The driver has the loops, and forms every offset. This file only adds those to the addresses of their
//! areas. The plan's verifier has rehearsed the same requests, and found each within its area.

use super::arguments::{Counts, Steps, steps_of};
use super::{pairs, transpose};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::slice;
use std::sync::Arc;
use stridefuse_codegen::{Code, Entry};
use stridefuse_lanes::Machine;
use stridefuse_plan::product::driver::{self, Address, Area, Executor, Job, Pack, Pointer};
use stridefuse_plan::product::{
    Argument, Duty, Gather, Gathered, Gemm, MOST_ARGUMENTS, MOST_SUM_BYTES, Operand, Shape,
    Signature, WorkArea, dealt_position,
};

const LINE_BYTES: usize = 64;
const TWO_LINES_BYTES: usize = 128;
const WIDEST_STRIP_BYTES: usize = 256;

/// [`Area::Zeros`].
#[repr(align(64))]
struct Zeros([u8; MOST_SUM_BYTES]);
static ZEROS: Zeros = Zeros([0; MOST_SUM_BYTES]);

/// A product with its machine code.
pub struct CompiledProduct {
    /// Its job, but for the shape, which each tile has its own of.
    job: Job,
    work_start: usize,
    work_area: WorkArea,
    microkernels: Microkernels,
    /// See [`Gemm::for_tiny_factors`].
    for_tiny_factors: Option<Microkernels>,
    machine: Machine,
}

/// For each duty.
type Microkernels = [Option<Microkernel>; Duty::ALL.len()];

#[derive(Clone, Copy)]
struct Microkernel {
    entry: Entry,
    signature: Signature,
}

impl CompiledProduct {
    /// `code` has that of each of the [microkernels](Gemm::microkernels).
    pub fn new(job: Job, work_start: usize, code: &[Arc<Code>], machine: &Machine) -> Self {
        let gemm = &job.gemm;
        let mut code = code.iter();
        let mut take_code = |gemm: &Gemm| {
            Duty::ALL.map(|duty| {
                let signature = gemm.microkernel(duty)?.signature();
                Some(Microkernel { entry: code.next()?.entry(), signature })
            })
        };
        let microkernels = take_code(gemm);
        let for_tiny_factors = gemm.for_tiny_factors().as_ref().map(take_code);
        Self {
            job,
            work_start,
            work_area: gemm.work_area(),
            microkernels,
            for_tiny_factors,
            machine: *machine,
        }
    }

    /// # Safety
    /// `pointers` and `counts` are those of the product's nest and its epilogue in some tile, and its plan has passed the
    /// verifier. `scratch` is this thread's own, and the code that the product was made with is alive.
    pub unsafe fn run(&self, pointers: *const usize, counts: &Counts, scratch: usize) {
        let operands = self.job.gemm.product.operands().len();
        let in_epilogue = self.job.gemm.epilogue.map_or(0, |epilogue| epilogue.operands().count());
        // SAFETY: the verifier has checked that the nest has a pointer for each operand, and so has its epilogue.
        let pointers = unsafe { slice::from_raw_parts(pointers, operands + in_epilogue) };
        let (pointers, of_epilogue) = pointers.split_at(operands);
        let operand = |operand: Operand| pointers.get(operand as usize).copied().unwrap_or(0);
        let sums = scratch + self.work_start;
        let mut bases = [0; Area::COUNT];
        bases[Area::Result.index()] = operand(Operand::Result);
        bases[Area::X.index()] = operand(Operand::X);
        bases[Area::Weights.index()] = operand(Operand::Weights);
        bases[Area::Side.index()] = operand(Operand::Side);
        bases[Area::Sums.index()] = sums;
        bases[Area::Packed.index()] = sums + self.work_area.sums;
        bases[Area::Decoded.index()] = sums + self.work_area.sums + self.work_area.packed;
        bases[Area::Gathered.index()] = bases[Area::Decoded.index()] + self.work_area.decoded;
        bases[Area::Places.index()] = bases[Area::Gathered.index()] + self.work_area.gathered;
        bases[Area::Zeros.index()] = ZEROS.0.as_ptr().expose_provenance();
        bases[Area::Epilogue(0).index()..][..in_epilogue].copy_from_slice(of_epilogue);

        let job = Job { shape: self.job.gemm.shape_of(Shape::from_loops(*counts)), ..self.job };
        let has_tiny_factors = |_: &&Microkernels| {
            let axis = |length, stride| pairs::Axis { length, stride };
            let Shape { inner, columns, rows } = job.shape;
            // SAFETY: these are the elements of the two operands, which the verifier has checked and no tile writes.
            unsafe {
                pairs::has_tiny_factors(
                    operand(Operand::X),
                    axis(inner, job.x.inner),
                    axis(rows, job.x.rows),
                ) || pairs::has_tiny_factors(
                    operand(Operand::Weights),
                    axis(inner, job.weights.inner),
                    axis(columns, job.weights.columns),
                )
            }
        };
        let microkernels =
            self.for_tiny_factors.as_ref().filter(has_tiny_factors).unwrap_or(&self.microkernels);
        job.drive(&mut Runner {
            product: self,
            microkernels,
            bases: Bases(&bases),
            gathered_rows: 0..0,
        });
    }
}

/// The address of each area.
#[derive(Clone, Copy)]
struct Bases<'a>(&'a [usize; Area::COUNT]);

impl Bases<'_> {
    #[inline]
    fn resolve(self, address: Address) -> usize {
        self.0[address.area.index()].wrapping_add_signed(address.offset)
    }
}

/// Only [`CompiledProduct::run`] makes one, and gives it to nothing but a job that has been rehearsed. That is why
/// its methods may trust what they are asked.
struct Runner<'a> {
    product: &'a CompiledProduct,
    microkernels: &'a Microkernels,
    bases: Bases<'a>,
    /// Those of the last block of windows.
    gathered_rows: Range<usize>,
}

type Pointers = [MaybeUninit<usize>; MOST_ARGUMENTS];

/// A microkernel with its arguments. Clearing the arrays would take a good part of a short call.
struct Invocation<'a> {
    microkernels: &'a Microkernels,
    entry: Option<Entry>,
    signature: Signature,
    bases: Bases<'a>,
    counts: Counts,
    pointers: Pointers,
    steps: [MaybeUninit<Steps>; MOST_ARGUMENTS],
    advances: [MaybeUninit<isize>; MOST_ARGUMENTS],
    /// The first row of its register tile, if it [reads windows](driver::Call::reads_windows).
    first_window_row: Option<usize>,
}

impl driver::Call for Invocation<'_> {
    #[inline]
    fn begin(&mut self, duty: Duty, counts: Counts) {
        let Microkernel { entry, signature } =
            self.microkernels[duty as usize].expect("the rehearsal has found it");
        self.entry = Some(entry);
        self.signature = signature;
        self.counts = counts;
        self.first_window_row = None;
    }

    // With a known argument, little of it is left.
    #[inline(always)]
    fn pass(&mut self, argument: Argument, pointer: Pointer) {
        let position = self.signature.position(argument);
        self.pointers[position].write(self.bases.resolve(pointer.start));
        self.steps[position].write(steps_of(pointer.strides, &self.counts));
        self.advances[position].write(pointer.advance);
    }

    #[inline]
    fn reads_windows(&mut self, first_row: usize) {
        self.first_window_row = Some(first_row);
    }
}

impl<'a> Executor for Runner<'a> {
    type Call = Invocation<'a>;

    #[inline]
    fn blank(&self) -> Invocation<'a> {
        Invocation {
            microkernels: self.microkernels,
            entry: None,
            signature: Signature::default(),
            bases: self.bases,
            counts: [0; 3],
            pointers: [MaybeUninit::uninit(); MOST_ARGUMENTS],
            steps: [MaybeUninit::uninit(); MOST_ARGUMENTS],
            advances: [MaybeUninit::uninit(); MOST_ARGUMENTS],
            first_window_row: None,
        }
    }

    #[inline]
    fn run(&mut self, call: &mut Invocation) {
        if let Some(first_row) = call.first_window_row {
            self.point_to_windows(call, first_row);
            call.first_window_row = Some(first_row + self.product.job.gemm.tile.rows);
        }
        let entry = call.entry.expect("the call has begun");
        // SAFETY: in the rehearsal, this call had every argument, and all that those lead to was in its area. Windows
        // are read at places of the last band, which `gather_as` has found within that.
        unsafe { entry(call.pointers.as_ptr().cast(), call.steps.as_ptr().cast(), &call.counts) }
    }

    #[inline]
    fn run_in_turn(&mut self, calls: &mut [Invocation<'a>], times: usize) {
        for _ in 0..times {
            for call in calls.iter_mut() {
                self.run(call);
                let pointers = &mut call.pointers[..call.signature.len];
                for (pointer, advance) in pointers.iter_mut().zip(&call.advances) {
                    // SAFETY: in the rehearsal, this call had every argument.
                    let moved =
                        unsafe { pointer.assume_init().wrapping_add_signed(advance.assume_init()) };
                    pointer.write(moved);
                }
            }
        }
    }

    fn pack(&mut self, pack: Pack) {
        let Pack { from, to, steps, columns, .. } = pack;
        let element_bytes = to.strides.columns as usize;
        let place = |k: usize| if pack.deals { dealt_position(k, steps) } else { k };
        if from.strides.columns == to.strides.columns {
            let mut copy_rows = |bytes: usize| {
                (0..steps).for_each(|k| self.copy(from.at(k, 0, 0), to.at(place(k), 0, 0), bytes));
            };
            // A length that the compiler knows takes no call.
            match columns * element_bytes {
                LINE_BYTES => copy_rows(LINE_BYTES),
                TWO_LINES_BYTES => copy_rows(TWO_LINES_BYTES),
                WIDEST_STRIP_BYTES => copy_rows(WIDEST_STRIP_BYTES),
                bytes => copy_rows(bytes),
            }
        } else if from.strides.inner == to.strides.columns {
            self.transpose(pack);
        } else {
            for k in 0..steps {
                for column in 0..columns {
                    self.copy(from.at(k, column, 0), to.at(place(k), column, 0), element_bytes);
                }
            }
        }
    }

    fn gather(&mut self, gather: Gather) {
        match self.product.job.gemm.dtype().size() {
            4 => self.gather_as::<u32>(&gather),
            _ => self.gather_as::<u64>(&gather),
        }
        self.gathered_rows = gather.rows;
    }

    #[inline]
    fn copy(&mut self, from: Address, to: Address, bytes: usize) {
        let from = with_exposed_provenance::<u8>(self.bases.resolve(from));
        let to = with_exposed_provenance_mut::<u8>(self.bases.resolve(to));
        // SAFETY: in the rehearsal, these bytes were in an operand and in the work area. So were all elements
        // of a panel that is packed.
        unsafe { from.copy_to_nonoverlapping(to, bytes) }
    }

    #[inline]
    fn clear(&mut self, at: Address, bytes: usize) {
        // SAFETY: in the rehearsal, these bytes were in the work area.
        unsafe { with_exposed_provenance_mut::<u8>(self.bases.resolve(at)).write_bytes(0, bytes) }
    }
}

fn zeroed(words: &mut [MaybeUninit<usize>]) -> &mut [usize] {
    words.fill(MaybeUninit::new(0));
    // SAFETY: each has just been written.
    unsafe { words.assume_init_mut() }
}

impl Runner<'_> {
    /// `T` has the size of an element.
    fn gather_as<T: Copy + From<u32>>(&self, gather: &Gather) {
        let gemm = &self.product.job.gemm;
        let windows = gemm.product.windows.as_ref().expect("the rehearsal has found them");
        let layout = gemm.band.as_ref().expect("the rehearsal has found it");
        let start_of = |area: Area| self.bases.0[area.index()];
        // SAFETY: the verifier has found the whole span of the images in their buffer, which has been written and
        // which no tile writes.
        let images = unsafe {
            slice::from_raw_parts(with_exposed_provenance(start_of(Area::X)), windows.span)
        };
        let room = self.product.work_area.gathered / size_of::<T>();
        let band = with_exposed_provenance_mut(start_of(Area::Gathered));
        let places = with_exposed_provenance_mut(start_of(Area::Places));
        // SAFETY: these are two parts of the work area, which is this thread's.
        let (band, places) = unsafe {
            let count = gemm.k_block + gemm.row_block;
            (slice::from_raw_parts_mut(band, room), slice::from_raw_parts_mut(places, count))
        };
        let (step_places, row_places) = places.split_at_mut(gemm.k_block);
        let step_places = zeroed(&mut step_places[..gather.steps.len()]);
        let row_places = zeroed(&mut row_places[..gather.rows.len()]);
        let filling = MaybeUninit::new(T::from(windows.filling));
        let target = Gathered { band, filling, row_places, step_places };
        layout.gather(windows, images, start_of(Area::Side), gather, target);
        let greatest = |places: &[usize]| places.iter().copied().max().unwrap_or(0);
        assert!(greatest(row_places).saturating_add(greatest(step_places)) < room);
    }

    /// Points each row of a `call` to its place in the band. The last row of the block stands in for those past it.
    #[inline]
    fn point_to_windows(&self, call: &mut Invocation, first_row: usize) {
        let gemm = &self.product.job.gemm;
        let rows = &self.gathered_rows;
        let all_places = with_exposed_provenance::<usize>(self.bases.0[Area::Places.index()]);
        // SAFETY: `gather_as` has written the place of each row there, in this thread's work area.
        let places = unsafe { slice::from_raw_parts(all_places.add(gemm.k_block), rows.len()) };
        let places = &places[first_row - rows.start..];
        let band = self.bases.0[Area::Gathered.index()];
        let element_bytes = gemm.dtype().size();
        for number in 0..gemm.tile.rows {
            let place = places[number.min(places.len() - 1)];
            call.pointers[call.signature.position(Argument::XRow(number))]
                .write(band + place * element_bytes);
        }
    }

    /// Packs weights that are contiguous along the inner axis.
    fn transpose(&self, Pack { from, to, steps, columns, deals, prefetch }: Pack) {
        let machine = &self.product.machine;
        let entry = match prefetch {
            Some(_) => transpose::prefetching_entry(machine),
            None if deals => {
                transpose::dealing_entry(to.strides.columns as usize, machine.vector_bytes)
            }
            None => transpose::entry(to.strides.columns as usize, machine.vector_bytes),
        };
        let counts = [columns, steps, 1];
        let pointers = [from.start, to.start, prefetch.unwrap_or(from.start)];
        let pointers = pointers.map(|address| self.bases.resolve(address));
        let steps = [from, to]
            .map(|matrix| steps_of([matrix.strides.columns, matrix.strides.inner, 0], &counts));
        // SAFETY: in the rehearsal, both matrices were in their areas. The source is contiguous along loop 1
        // and the target along loop 0, and the plan is for this machine.
        unsafe { entry(pointers.as_ptr(), steps.as_ptr(), &counts) }
    }
}
