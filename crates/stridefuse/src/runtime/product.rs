//! Does what the [driver](stridefuse_plan::product::driver) of a matrix product asks for, on real memory.
//!
//! The driver has the loops, and forms every offset. This file only adds those to the addresses of their
//! areas. The plan's verifier has rehearsed the same requests, and found each within its area.

use super::arguments::{Counts, Steps, steps_of};
use super::transpose;
use std::mem::MaybeUninit;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::Arc;
use stridefuse_codegen::{Code, Entry};
use stridefuse_lanes::Machine;
use stridefuse_plan::plan::Nest;
use stridefuse_plan::product::driver::{self, Address, Area, Executor, Job, Pack, Pointer};
use stridefuse_plan::product::{
    Argument, Duty, Gather, Gemm, MOST_ARGUMENTS, MOST_SUM_BYTES, Operand, Shape, Signature,
    WorkArea, dealt_position,
};

const LINE_BYTES: usize = 64;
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
    /// For each duty.
    microkernels: [Option<Microkernel>; Duty::ALL.len()],
    machine: Machine,
}

#[derive(Clone, Copy)]
struct Microkernel {
    entry: Entry,
    signature: Signature,
}

impl CompiledProduct {
    /// `code` has that of each of the [microkernels](Gemm::microkernels).
    pub fn new(
        nest: &Nest,
        gemm: &Gemm,
        work_start: usize,
        code: &[Arc<Code>],
        machine: &Machine,
    ) -> Self {
        let mut code = code.iter();
        let microkernels = Duty::ALL.map(|duty| {
            let signature = gemm.microkernel(duty)?.signature();
            Some(Microkernel { entry: code.next()?.entry(), signature })
        });
        let job = nest.job(gemm, Shape::default());
        Self { job, work_start, work_area: gemm.work_area(), microkernels, machine: *machine }
    }

    /// # Safety
    /// `pointers` and `counts` are those of the product's nest in some tile, and its plan has passed the
    /// verifier. `scratch` is this thread's own, and the code that the product was made with is alive.
    pub unsafe fn run(&self, pointers: *const usize, counts: &Counts, scratch: usize) {
        let operands = self.job.gemm.product.operands().len();
        // SAFETY: the verifier has checked that the nest has a pointer for each operand.
        let pointers = unsafe { std::slice::from_raw_parts(pointers, operands) };
        let operand = |operand: Operand| pointers.get(operand as usize).copied().unwrap_or(0);
        let sums = scratch + self.work_start;
        let mut bases = [0; Area::COUNT];
        bases[Area::Result as usize] = operand(Operand::Result);
        bases[Area::X as usize] = operand(Operand::X);
        bases[Area::Weights as usize] = operand(Operand::Weights);
        bases[Area::Side as usize] = operand(Operand::Side);
        bases[Area::Sums as usize] = sums;
        bases[Area::Packed as usize] = sums + self.work_area.sums;
        bases[Area::Decoded as usize] = sums + self.work_area.sums + self.work_area.packed;
        bases[Area::Gathered as usize] = bases[Area::Decoded as usize] + self.work_area.decoded;
        bases[Area::Zeros as usize] = ZEROS.0.as_ptr().expose_provenance();

        let job = Job { shape: self.job.gemm.shape_of(Shape::from_loops(*counts)), ..self.job };
        job.drive(&mut Runner { product: self, bases: Bases(&bases) });
    }
}

/// The address of each area.
#[derive(Clone, Copy)]
struct Bases<'a>(&'a [usize; Area::COUNT]);

impl Bases<'_> {
    #[inline]
    fn resolve(self, address: Address) -> usize {
        self.0[address.area as usize].wrapping_add_signed(address.offset)
    }
}

/// Only [`CompiledProduct::run`] makes one, and gives it to nothing but a job that has been rehearsed. That is why
/// its methods may trust what they are asked.
struct Runner<'a> {
    product: &'a CompiledProduct,
    bases: Bases<'a>,
}

/// A microkernel with its arguments. Clearing the arrays would take a good part of a short call.
struct Invocation<'a> {
    microkernel: Microkernel,
    bases: Bases<'a>,
    counts: Counts,
    pointers: [MaybeUninit<usize>; MOST_ARGUMENTS],
    steps: [MaybeUninit<Steps>; MOST_ARGUMENTS],
    advances: [MaybeUninit<isize>; MOST_ARGUMENTS],
}

impl driver::Call for Invocation<'_> {
    #[inline]
    fn pass(&mut self, argument: Argument, pointer: Pointer) {
        let position = self.microkernel.signature.position(argument);
        self.pointers[position].write(self.bases.resolve(pointer.start));
        self.steps[position].write(steps_of(pointer.strides, &self.counts));
        self.advances[position].write(pointer.advance);
    }
}

impl<'a> Executor for Runner<'a> {
    type Call = Invocation<'a>;

    #[inline]
    fn call(&self, duty: Duty, counts: Counts) -> Invocation<'a> {
        Invocation {
            microkernel: self.product.microkernels[duty as usize]
                .expect("the rehearsal has found it"),
            bases: self.bases,
            counts,
            pointers: [MaybeUninit::uninit(); MOST_ARGUMENTS],
            steps: [MaybeUninit::uninit(); MOST_ARGUMENTS],
            advances: [MaybeUninit::uninit(); MOST_ARGUMENTS],
        }
    }

    #[inline]
    fn run(&mut self, call: &mut Invocation) {
        let entry = call.microkernel.entry;
        // SAFETY: in the rehearsal, this call had every argument, and all that those lead to was in its area.
        unsafe { entry(call.pointers.as_ptr().cast(), call.steps.as_ptr().cast(), &call.counts) }
    }

    #[inline]
    fn run_in_turn(&mut self, calls: &mut [Option<Invocation<'a>>], times: usize) {
        for _ in 0..times {
            for call in calls.iter_mut().flatten() {
                self.run(call);
                let pointers = &mut call.pointers[..call.microkernel.signature.len];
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

impl Runner<'_> {
    /// `T` has the size of an element.
    fn gather_as<T: Copy + From<u32>>(&self, gather: &Gather) {
        let Job { gemm, side, .. } = &self.product.job;
        let windows = gemm.product.windows.as_ref().expect("the rehearsal has found them");
        let start_of = |area: Area| self.bases.0[area as usize];
        // SAFETY: the verifier has found the whole span of the images in their buffer, which has been written and
        // which no tile writes. The rehearsal has found these rows in the work area, which is this thread's.
        let (images, block) = unsafe {
            let block = with_exposed_provenance_mut::<MaybeUninit<T>>(start_of(Area::Gathered));
            (
                std::slice::from_raw_parts(
                    with_exposed_provenance::<T>(start_of(Area::X)),
                    windows.span,
                ),
                std::slice::from_raw_parts_mut(block, gather.rows.len() * gather.pitch),
            )
        };
        windows.gather(images, start_of(Area::Side), side.rows as usize, gather, block);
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
