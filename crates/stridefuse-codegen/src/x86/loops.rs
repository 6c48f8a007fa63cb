//! The loops around the steps, as [`crate::vectorize`] lays them out.

use iced_x86::Code::{self, *};
use iced_x86::Register::RAX;
use rustc_hash::FxHashMap;
use stridefuse_plan::lanes::Leaf;

use super::allocate::{Allocator, REGISTERS};
use super::frame::{Convention, Counter, Frame, REMAINING};
use super::ops::{Op, Operand, Recorder, Vreg};
use super::program::{Arg, Label, Mem, Program, VECTOR_BYTES};
use crate::vectorize::{RegisterFile, Schedule, Step, Vectorizer};

const LEFT: Arg = Arg::Reg(REMAINING);

/// The straight-line parts of a row. One that the leaf does not need is empty.
struct Blocks {
    start: Vec<Op>,
    unrolled: Vec<Op>,
    /// The same, with stores that bypass the cache.
    streaming: Vec<Op>,
    vector: Vec<Op>,
    rare: Vec<Op>,
    element: Vec<Op>,
    finish: Vec<Op>,
}

pub(crate) fn emit(leaf: &Leaf, convention: Convention) -> Program {
    let schedule = Schedule::new(leaf, RegisterFile { count: REGISTERS, bytes: VECTOR_BYTES });
    let mut recorder = Recorder::new(schedule.accumulators);
    let blocks = record(&schedule, &mut recorder);
    let hottest = if schedule.unroll > 1 { &blocks.unrolled } else { &blocks.vector };
    pin_lasting_values(&schedule, hottest, &mut recorder);

    let frame = Frame::new(&schedule, convention);
    let allocator = Allocator::new(&frame, recorder.facts);
    let mut nest = Nest { schedule: &schedule, frame: &frame, blocks: &blocks, allocator };
    nest.planes();

    // Only now is the size of the frame known.
    let mut program = Program::default();
    program.pool = recorder.pool;
    program.label("entry");
    frame.enter(nest.allocator.slots, &mut program);
    program.append(nest.allocator.out);
    program
}

fn record(schedule: &Schedule, recorder: &mut Recorder) -> Blocks {
    let mut vectorizer = Vectorizer::new(schedule);
    vectorizer.start_row(recorder);
    let start = recorder.take();
    let mut step = |step, needed: bool, streams| {
        recorder.streams = streams;
        if needed {
            vectorizer.step(recorder, step);
        }
        recorder.take()
    };
    let unrolled = step(Step::Unrolled, schedule.unroll > 1, false);
    let streaming = step(Step::Unrolled, schedule.unroll > 1 && schedule.leaf.streams, true);
    let vector = step(Step::Vector, true, false);
    let rare = step(Step::Rare, schedule.has_rare, false);
    let element = step(Step::Element, true, false);
    vectorizer.finish_row(recorder);
    Blocks { start, unrolled, streaming, vector, rare, element, finish: recorder.take() }
}

/// Gives the spare registers to the constants and invariants that the hottest block reads most.
fn pin_lasting_values(schedule: &Schedule, hottest: &[Op], recorder: &mut Recorder) {
    /// Three operands and a result.
    const NEVER_PINNED: usize = 4;
    let mut gains: FxHashMap<Vreg, usize> = FxHashMap::default();
    let mut count = |value: Vreg, gain| {
        if recorder.facts[value.index()].lasting {
            *gains.entry(value).or_default() += gain;
        }
    };
    for op in hottest {
        match op {
            Op::Fma { operands, .. } => operands.iter().for_each(|&value| count(value, 1)),
            Op::Plain { operands, commutes, .. } => {
                for &operand in operands {
                    match operand {
                        // It cannot be a memory operand, so a register saves an instruction.
                        Operand::Reg(value, _) if !commutes => count(value, 2),
                        Operand::Reg(value, _) | Operand::Any(value, _) => count(value, 1),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }
    let mut ranked: Vec<_> = gains.into_iter().collect();
    ranked.sort_by_key(|&(value, gain)| (std::cmp::Reverse(gain), value));
    let registers =
        (schedule.accumulators..REGISTERS - NEVER_PINNED).take(schedule.spare_registers);
    for ((value, _), register) in ranked.into_iter().zip(registers) {
        recorder.facts[value.index()].pinned = Some(register);
    }
}

struct Nest<'a> {
    schedule: &'a Schedule<'a>,
    frame: &'a Frame,
    blocks: &'a Blocks,
    allocator: Allocator<'a>,
}

impl Nest<'_> {
    fn out(&mut self) -> &mut Program {
        &mut self.allocator.out
    }

    fn planes(&mut self) {
        self.out().label("plane");
        self.out().copy(Counter::RowsLeft.place(), Counter::Rows.place());
        self.row();
        self.repeat(1, Counter::RowsLeft, "row");
        self.repeat(2, Counter::PlanesLeft, "plane");
        if !self.blocks.streaming.is_empty() {
            // Streaming stores are not ordered with the release that publishes them.
            self.out().push(Sfence, &[]);
        }
        self.frame.leave(&mut self.allocator.out);
        if self.schedule.has_rare {
            self.out().label("rare");
            self.step(Step::Rare, &self.blocks.rare);
            self.out().jump(Jmp_rel32_64, "dispatch");
        }
    }

    fn row(&mut self) {
        let Self { schedule, blocks, .. } = *self;
        self.out().label("row");
        self.allocator.block(&self.blocks.start);
        self.out().copy(LEFT, Counter::Elements.place());
        if schedule.has_rare {
            self.out().label("dispatch");
        }
        if !blocks.streaming.is_empty() {
            for store in &schedule.leaf.stores {
                let pointer = self.frame.pointers[store.access];
                self.out().push(Test_rm64_imm32, &[pointer, Arg::Long(15)]);
                self.out().jump(Jne_rel32_64, "after_streaming");
            }
            self.step_loop(Step::Unrolled, &blocks.streaming, "streaming", "after_streaming");
        }
        if schedule.unroll > 1 {
            self.step_loop(Step::Unrolled, &blocks.unrolled, "unrolled", "after_unrolled");
        }
        self.step_loop(Step::Vector, &blocks.vector, "vector", "after_vector");
        if schedule.overlaps_tail() {
            self.branch(Counter::Elements.place(), schedule.lanes(), Jb_rel32_64, "tail");
            self.step_back();
            self.out().jump(Jmp_rel32_64, "vector");
        }
        self.out().label("tail");
        self.step(Step::Element, &blocks.element);
        self.out().jump(Jne_rel32_64, "tail");
        self.out().label("row_end");
        self.allocator.block(&self.blocks.finish);
    }

    /// Repeats a step while enough elements remain, and ends the row if then none does.
    fn step_loop(&mut self, step: Step, block: &[Op], head: Label, after: Label) {
        let elements = self.schedule.elements(step);
        self.branch(LEFT, elements, Jb_rel32_64, after);
        // The padding runs once a row, so only the hottest loop gets it.
        if elements == self.schedule.elements(Step::Unrolled) {
            self.out().align();
        }
        self.out().label(head);
        self.step(step, block);
        self.branch(LEFT, elements, Jae_rel32_64, head);
        self.out().label(after);
        self.out().push(Test_rm64_r64, &[LEFT, LEFT]);
        self.out().jump(Je_rel32_64, "row_end");
    }

    /// Ends with the zero flag set if no element remains.
    fn step(&mut self, step: Step, block: &[Op]) {
        self.allocator.block(block);
        let elements = self.schedule.elements(step) as i32;
        if elements as usize == self.schedule.elements(Step::Unrolled) {
            self.prefetch(elements);
        }
        for (access, &pointer) in self.frame.pointers.iter().enumerate() {
            match self.schedule.stride(access) {
                Some(0) => {}
                Some(stride) => self.out().add(pointer, elements * stride),
                None => {
                    let args = [Arg::Reg(RAX), self.frame.step(access, 0), Arg::Long(elements)];
                    self.out().push(Imul_r64_rm64_imm32, &args);
                    self.out().add_word(pointer, Arg::Reg(RAX));
                }
            }
        }
        self.out().add(LEFT, -elements);
    }

    /// Fetches each cache line that the hints pass over in a step of this many elements.
    fn prefetch(&mut self, elements: i32) {
        const LINE: usize = 64;
        for hint in &self.schedule.leaf.prefetches {
            let base = match self.frame.pointers[hint.access] {
                Arg::Reg(register) => register,
                in_frame => {
                    self.out().copy(Arg::Reg(RAX), in_frame);
                    RAX
                }
            };
            let bytes = elements * self.schedule.stride(hint.access).map_or(0, i32::abs);
            for line in (0..bytes).step_by(LINE) {
                self.out().push(Prefetcht0_m8, &[Arg::Mem(Mem::at(base, hint.ahead + line))]);
            }
        }
    }

    /// Moves back until exactly one vector remains.
    fn step_back(&mut self) {
        let lanes = self.schedule.lanes() as i32;
        let (frame, out) = (self.frame, &mut self.allocator.out);
        out.label("overlap");
        out.add(LEFT, -lanes);
        for (access, &pointer) in frame.pointers.iter().enumerate() {
            match self.schedule.stride(access) {
                Some(0) => continue,
                Some(stride) => {
                    out.push(Imul_r64_rm64_imm32, &[Arg::Reg(RAX), LEFT, Arg::Long(stride)])
                }
                None => {
                    out.copy(Arg::Reg(RAX), LEFT);
                    out.push(Imul_r64_rm64, &[Arg::Reg(RAX), frame.step(access, 0)]);
                }
            }
            out.add_word(pointer, Arg::Reg(RAX));
        }
        out.push(Mov_rm64_imm32, &[LEFT, Arg::Long(lanes)]);
    }

    /// Ends one of the two outer loops.
    fn repeat(&mut self, level: usize, counter: Counter, head: Label) {
        let (frame, out) = (self.frame, &mut self.allocator.out);
        for (access, &pointer) in frame.pointers.iter().enumerate() {
            out.add_word(pointer, frame.step(access, level));
        }
        out.add(counter.place(), -1);
        out.jump(Jne_rel32_64, head);
    }

    fn branch(&mut self, word: Arg, number: usize, condition: Code, to: Label) {
        self.out().compare(word, number);
        self.out().jump(condition, to);
    }
}
