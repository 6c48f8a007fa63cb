//! Runs the [driver](super::driver) without memory, and checks all that it asks for.
//!
//! - Each call has every argument of its microkernel, with the stride that the code has compiled in.
//! - Whatever is read lies between the corners of its operand, or in its part of the work area.
//! - Whatever is written is a result of this job, or lies in its part of the work area.
//!
//! The plan's verifier checks those corners, so together they cover every address of a product.

use super::driver::{Address, Area, Call, Counts, Executor, Job, Matrix, Pack, Pointer};
use super::microkernel::{Parameter, Parameters};
use super::{
    Argument, Duty, Epilogue, Form, Gather, MOST_ARGUMENTS, MOST_SUM_BYTES, Microkernel, Operand,
    Order, Strides, Usage,
};
use smallvec::SmallVec;
use std::ops::Range;

type Verdict = Result<(), String>;

/// Says what is wrong with the job, or with the driver's way through it.
pub fn rehearse(job: &Job) -> Verdict {
    check_premises(job)?;
    let described = |duty| job.gemm.microkernel(duty).map(Described::new);
    let mut rehearsal = Rehearsal {
        job,
        rooms: rooms(job),
        microkernels: Duty::ALL.map(described),
        gathered: Gather::default(),
        verdict: Ok(()),
    };
    job.drive(&mut rehearsal);
    rehearsal.verdict
}

fn require(holds: bool, rule: &str) -> Verdict {
    if holds { Ok(()) } else { Err(format!("it breaks the rule that {rule}")) }
}

/// What the driver takes for granted, and no single address would show.
fn check_premises(job: &Job) -> Verdict {
    let Job { gemm, shape, result, x, weights, side, .. } = *job;
    let element_bytes = gemm.dtype().size() as isize;
    require(result.inner == 0, "a result does not move along the inner axis")?;
    // The microkernel stores whole vectors of a row.
    require(result.columns == element_bytes, "a result is dense along its columns")?;
    let row_bytes = shape.columns as i128 * element_bytes as i128;
    require(shape.rows == 1 || result.rows as i128 >= row_bytes, "its rows follow one another")?;
    require(x.columns == 0 && side.columns == 0, "`x` does not move with the columns")?;
    require(weights.rows == 0, "the weights do not move with the rows")?;
    // A sum is first written when it gets a product.
    let has_lanes = gemm.tile.form == Form::Strips && gemm.product.order == Order::Lanes;
    require(!has_lanes || job.ends_with_every_lane(), "every sum of a strip gets a product")?;
    let has_several = shape.inner > gemm.k_block;
    require(has_several == gemm.has_several_k_blocks, "sums wait if there are several K blocks")?;
    let has_windows = gemm.product.windows.is_some();
    require(has_windows == gemm.band.is_some(), "windows have a band")?;
    let counts_rows = side.inner == 0 && (side.rows == 1 || shape.rows == 1);
    require(
        !has_windows || x == Strides::default() && counts_rows,
        "only a counter tells windows apart",
    )
}

/// The bytes that each area has.
fn rooms(job: &Job) -> [Range<i128>; Area::COUNT] {
    let all_columns = job.shape.columns + job.gemm.unused_columns;
    let between_corners = |operand: Operand, strides: Strides| {
        let product = &job.gemm.product;
        if !product.operands().contains(&operand) {
            return 0..0;
        }
        // The driver gathers windows, and reads neither their images nor their counter.
        if product.windows.is_some() && matches!(operand, Operand::X | Operand::Side) {
            return 0..0;
        }
        let is_packed = operand == Operand::Weights && product.packed_strip.is_some();
        let elements =
            if is_packed { product.factors.packed_step() } else { product.factors.run(operand) };
        let run = elements * job.gemm.dtype_of(operand).size();
        let loops = [
            Walk { count: job.shape.inner, stride: strides.inner },
            Walk {
                count: if operand == Operand::Weights { all_columns } else { job.shape.columns },
                stride: strides.columns,
            },
            Walk { count: job.shape.rows, stride: strides.rows },
        ];
        reach(0, &loops, run)
    };
    let work_area = job.gemm.work_area();
    let mut rooms = [const { 0..0 }; Area::COUNT];
    rooms[Area::Result.index()] = between_corners(Operand::Result, job.result);
    rooms[Area::X.index()] = between_corners(Operand::X, job.x);
    rooms[Area::Weights.index()] = between_corners(Operand::Weights, job.weights);
    rooms[Area::Side.index()] = between_corners(Operand::Side, job.side);
    rooms[Area::Sums.index()] = 0..work_area.sums as i128;
    rooms[Area::Packed.index()] = 0..work_area.packed as i128;
    rooms[Area::Decoded.index()] = 0..work_area.decoded as i128;
    rooms[Area::Gathered.index()] = 0..work_area.gathered as i128;
    rooms[Area::Places.index()] = 0..work_area.places as i128;
    rooms[Area::Zeros.index()] = 0..MOST_SUM_BYTES as i128;
    for (number, operand) in job.gemm.epilogue.iter().flat_map(Epilogue::operands) {
        let strides = job.epilogue[number];
        let loops = [
            Walk { count: job.shape.columns, stride: strides.columns },
            Walk { count: job.shape.rows, stride: strides.rows },
        ];
        rooms[Area::Epilogue(number as u8).index()] = reach(0, &loops, operand.dtype.size());
    }
    rooms
}

/// One loop, as one pointer sees it.
#[derive(Clone, Copy)]
struct Walk {
    count: usize,
    stride: isize,
}

impl Walk {
    /// The bytes from its first iteration to its last.
    fn distance(self) -> i128 {
        (self.count as i128 - 1) * self.stride as i128
    }
}

/// From the lowest to the highest byte that `loops` touch, if each iteration touches `run` bytes.
fn reach(start: isize, loops: &[Walk], run: usize) -> Range<i128> {
    let mut bytes = start as i128..start as i128 + run as i128;
    for walk in loops {
        bytes.start = bytes.start.saturating_add(walk.distance().min(0));
        bytes.end = bytes.end.saturating_add(walk.distance().max(0));
    }
    bytes
}

struct Described {
    microkernel: Microkernel,
    parameters: Parameters,
}

impl Described {
    fn new(microkernel: Microkernel) -> Self {
        Self { microkernel, parameters: microkernel.parameters() }
    }
}

struct Rehearsal<'a> {
    job: &'a Job,
    rooms: [Range<i128>; Area::COUNT],
    /// For each duty.
    microkernels: [Option<Described>; Duty::ALL.len()],
    /// The last block of windows.
    gathered: Gather,
    /// The first fault.
    verdict: Verdict,
}

struct Recorded {
    duty: Duty,
    counts: Counts,
    arguments: SmallVec<[(Argument, Pointer); MOST_ARGUMENTS]>,
    /// The first row, if it reads windows.
    first_window_row: Option<usize>,
}

impl Call for Recorded {
    fn begin(&mut self, duty: Duty, counts: Counts) {
        self.duty = duty;
        self.counts = counts;
        self.arguments.clear();
        self.first_window_row = None;
    }

    fn pass(&mut self, argument: Argument, pointer: Pointer) {
        self.arguments.push((argument, pointer));
    }

    fn reads_windows(&mut self, first_row: usize) {
        self.first_window_row = Some(first_row);
    }
}

impl Rehearsal<'_> {
    fn note(&mut self, verdict: Verdict) {
        if self.verdict.is_ok() {
            self.verdict = verdict;
        }
    }

    fn check_read(&self, start: Address, loops: &[Walk], run: usize) -> Verdict {
        let bytes = reach(start.offset, loops, run);
        let room = &self.rooms[start.area.index()];
        if room.start <= bytes.start && bytes.end <= room.end {
            return Ok(());
        }
        Err(format!("bytes {bytes:?} leave {:?}, which has {room:?}", start.area))
    }

    fn check_write(&self, start: Address, loops: &[Walk], run: usize) -> Verdict {
        self.check_read(start, loops, run)?;
        match start.area {
            Area::Sums | Area::Packed | Area::Decoded | Area::Gathered => Ok(()),
            Area::Result => self.check_columns(self.job.result, start.offset, loops, run),
            Area::Epilogue(number) if self.is_stored(number.into()) => {
                self.check_columns(self.job.epilogue[usize::from(number)], start.offset, loops, run)
            }
            Area::X
            | Area::Weights
            | Area::Side
            | Area::Places
            | Area::Zeros
            | Area::Epilogue(_) => Err(format!("{:?} is written", start.area)),
        }
    }

    /// Whether the epilogue stores to its operand with this `number`.
    fn is_stored(&self, number: usize) -> bool {
        let operand = self.job.gemm.epilogue.and_then(|epilogue| epilogue.operands[number]);
        operand.is_some_and(|operand| operand.usage == Usage::Store)
    }

    /// Between the rows of a `result` lie the columns of other tiles, which other threads write.
    fn check_columns(&self, result: Strides, start: isize, loops: &[Walk], run: usize) -> Verdict {
        let shape = self.job.shape;
        if shape.rows == 1 {
            return Ok(());
        }
        require(result.rows > 0, "the rows of a result follow one another")?;
        let within_a_row: SmallVec<[Walk; 4]> =
            loops.iter().copied().filter(|walk| walk.stride % result.rows != 0).collect();
        let bytes = reach(start % result.rows, &within_a_row, run);
        let row_bytes = shape.columns as i128 * result.columns as i128;
        require(0 <= bytes.start && bytes.end <= row_bytes, "a job writes only its own columns")
    }

    fn check_call(&self, call: &Recorded, times: usize) -> Verdict {
        let Some(Described { microkernel, parameters }) = &self.microkernels[call.duty as usize]
        else {
            return Err(format!("it has no microkernel to {:?}", call.duty));
        };
        require(!call.counts.contains(&0), "each loop of a microkernel has an iteration")?;
        if self.job.gemm.band.is_some() && matches!(microkernel, Microkernel::Multiply(_)) {
            self.check_windows(call, times)?;
        } else {
            require(call.first_window_row.is_none(), "only windows have places")?;
        }
        let count = call.arguments.len();
        require(
            count == parameters.len() && count <= MOST_ARGUMENTS,
            "the arguments are complete",
        )?;
        parameters.iter().try_for_each(|parameter| {
            let passed = call.arguments.iter().find(|(name, _)| *name == parameter.argument);
            let verdict = match passed {
                Some((_, pointer)) => {
                    let run = microkernel.run_bytes(parameter);
                    self.check_argument(parameter, pointer, call.counts, times, run)
                }
                None => Err("it is missing".into()),
            };
            verdict.map_err(|fault| format!("{:?} of {:?}: {fault}", parameter.argument, call.duty))
        })
    }

    /// The runtime checks that each row's place in the last band, plus each step's, is within that.
    fn check_windows(&self, call: &Recorded, times: usize) -> Verdict {
        let Gather { rows, steps } = &self.gathered;
        let last_row = |first: usize| first + (times - 1) * self.job.gemm.tile.rows;
        let has_those_rows = call
            .first_window_row
            .is_some_and(|first| rows.contains(&first) && rows.contains(&last_row(first)));
        require(has_those_rows && call.counts[1..] == [1, 1], "windows go tile by tile")?;
        let has_those_steps = |&(argument, pointer): &(Argument, Pointer)| {
            let Pointer { start, advance, .. } = pointer;
            let first = start.offset as usize / size_of::<usize>();
            argument == Argument::Places
                && start.area == Area::Places
                && (start.offset as usize).is_multiple_of(size_of::<usize>())
                && advance == 0
                && first + call.counts[0] <= steps.len()
        };
        require(call.arguments.iter().any(has_those_steps), "each step has been given its place")
    }

    fn check_argument(
        &self,
        parameter: &Parameter,
        pointer: &Pointer,
        counts: Counts,
        times: usize,
        run: usize,
    ) -> Verdict {
        if parameter.argument == Argument::Prefetch {
            return Ok(());
        }
        let element_bytes = parameter.dtype.size() as isize;
        let compiled_stride = parameter.class.stride().map(|elements| elements * element_bytes);
        let has_that_stride = compiled_stride.is_none_or(|stride| stride == pointer.strides[0]);
        require(has_that_stride, "a pointer has the stride that the code has")?;
        let walk = |level: usize| Walk { count: counts[level], stride: pointer.strides[level] };
        let loops = [walk(0), walk(1), walk(2), Walk { count: times, stride: pointer.advance }];
        match parameter.argument {
            Argument::SumsOut(_) | Argument::Target => self.check_write(pointer.start, &loops, run),
            Argument::Epilogue { operand, .. } if self.is_stored(operand) => {
                self.check_write(pointer.start, &loops, run)
            }
            _ => self.check_read(pointer.start, &loops, run),
        }
    }

    fn check_pack(&self, pack: Pack) -> Verdict {
        let element_bytes = pack.to.strides.columns as usize;
        require(matches!(element_bytes, 1 | 2 | 4 | 8), "a strip is dense along its columns")?;
        require(pack.prefetch.is_none() || element_bytes == 4, "only words are prefetched")?;
        require(
            !pack.deals || element_bytes > 1 && pack.prefetch.is_none(),
            "only floats are dealt",
        )?;
        require(pack.steps > 0 && pack.columns > 0, "a panel has elements")?;
        let loops = |matrix: Matrix| {
            let along_k = Walk { count: pack.steps, stride: matrix.strides.inner };
            [along_k, Walk { count: pack.columns, stride: matrix.strides.columns }]
        };
        self.check_transfer(pack.from.start, pack.to.start)?;
        self.check_read(pack.from.start, &loops(pack.from), element_bytes)?;
        self.check_write(pack.to.start, &loops(pack.to), element_bytes)
    }

    /// The two ends of a copy cannot overlap.
    fn check_transfer(&self, from: Address, to: Address) -> Verdict {
        let is_packing = matches!(from.area, Area::X | Area::Weights)
            && matches!(to.area, Area::Packed | Area::Gathered);
        require(is_packing, "a copy goes from an operand to the work area")
    }
}

impl Executor for Rehearsal<'_> {
    type Call = Recorded;

    fn blank(&self) -> Recorded {
        Recorded {
            duty: Duty::Multiply,
            counts: [0; 3],
            arguments: SmallVec::new(),
            first_window_row: None,
        }
    }

    fn run(&mut self, call: &mut Recorded) {
        self.note(self.check_call(call, 1));
    }

    fn run_in_turn(&mut self, calls: &mut [Recorded], times: usize) {
        for call in calls.iter().filter(|_| times > 0) {
            self.note(self.check_call(call, times));
        }
    }

    fn pack(&mut self, pack: Pack) {
        self.note(self.check_pack(pack));
    }

    fn gather(&mut self, gather: Gather) {
        let gemm = &self.job.gemm;
        let fits = gather.rows.len() <= gemm.row_block && gather.steps.len() <= gemm.k_block;
        self.note(require(gemm.band.is_some() && fits, "a block of windows fits its band"));
        self.gathered = gather;
    }

    fn copy(&mut self, from: Address, to: Address, bytes: usize) {
        self.note(self.check_transfer(from, to));
        self.note(self.check_read(from, &[], bytes));
        self.note(self.check_write(to, &[], bytes));
    }

    fn clear(&mut self, at: Address, bytes: usize) {
        self.note(self.check_write(at, &[], bytes));
    }
}
