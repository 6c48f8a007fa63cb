//! Makes a function of the control flow that [`crate::vectorize`] lays out.

use iced_x86::Code::*;
use iced_x86::Register::RAX;
use stridefuse_lanes::{Leaf, Width};

use super::allocate::Allocator;
use super::frame::{Convention, Counter, Frame, REMAINING};
use super::isa::Isa;
use super::ops::Block;
use super::pin::pin_lasting_values;
use super::program::{Arg, Mem, Program};
use super::recorder::Recorder;
use crate::vectorize::{
    Control, Distance, Label, Outer, STREAM_ALIGNMENT, Schedule, Test, Vectorizer, control_flow,
    scatters,
};

const LEFT: Arg = Arg::Reg(REMAINING);
/// More prefetches than this are spread over their step. In one burst they would fill the core's queue of misses, and
/// the arithmetic would wait for memory and memory then for the arithmetic.
const LONGEST_BURST: usize = 8;

/// Whether AVX2's instructions serve the leaf best on any machine. They do for [narrow](super::narrow)
/// lanes, and where most of the work is to fill vectors lane by lane, which its blends do on any port.
fn is_better_narrower(leaf: &Leaf) -> bool {
    const LITTLE_ARITHMETIC: usize = 16;
    let avx2 = crate::Emitter::X86(Isa::AVX2);
    leaf.narrowest < Width::W32
        || leaf.insts.len() <= LITTLE_ARITHMETIC && scatters(leaf) && avx2.declines(leaf).is_none()
}

pub(crate) fn emit(leaf: &Leaf, isa: Isa, convention: Convention) -> Program {
    let far_fetch =
        if isa.machine().far_prefetches_stop_at_l2 { Prefetcht1_m8 } else { Prefetcht0_m8 };
    let isa = if isa.is_evex() && is_better_narrower(leaf) { Isa::AVX2 } else { isa };
    let schedule = Schedule::new(leaf, &isa.machine());
    let flow = control_flow(&schedule);

    // All blocks are recorded first, as the hottest decides which values keep a register.
    let mut recorder = Recorder::new(isa, leaf.narrowest, schedule.accumulators);
    let mut vectorizer = Vectorizer::new(&schedule);
    let record = |&control: &Control| {
        let mut bytes = schedule.bytes;
        match control {
            Control::StartRow => vectorizer.start_row(&mut recorder),
            Control::FinishRow => vectorizer.finish_row(&mut recorder),
            Control::Step(step) => {
                recorder.streams = step.streams;
                bytes = step.bytes;
                vectorizer.step(&mut recorder, step);
            }
            _ => return None,
        }
        Some(recorder.take(bytes))
    };
    let blocks: Vec<Option<Block>> = flow.iter().map(record).collect();
    let hottest = flow.iter().position(|&item| item == Control::Step(schedule.widest_step()));
    let hottest = hottest.and_then(|at| blocks[at].as_ref()).expect("the widest step is laid out");
    pin_lasting_values(&schedule, hottest, &mut recorder);

    let frame = Frame::new(&schedule, isa, convention);
    let mut allocator = Allocator::new(isa, &frame, recorder.facts, hottest.size);
    for (control, block) in flow.into_iter().zip(blocks) {
        if let Some(block) = block {
            allocator.block(&block);
        }
        Loops { schedule: &schedule, frame: &frame, far_fetch, out: &mut allocator.out }
            .translate(control);
    }

    // Only now is the size of the frame known.
    let mut program = Program::new(isa);
    program.label("entry");
    frame.enter(allocator.slots, &mut program);
    program.append(allocator.out);
    program.set_pool(recorder.pool);
    program
}

struct Loops<'a> {
    schedule: &'a Schedule<'a>,
    frame: &'a Frame,
    far_fetch: iced_x86::Code,
    out: &'a mut Program,
}

impl Loops<'_> {
    /// What an item takes in general registers.
    fn translate(&mut self, control: Control) {
        let Self { frame, ref mut out, .. } = *self;
        match control {
            Control::Label(label) => out.label(label),
            Control::Align => out.align(),
            Control::Jump(label) => out.jump(Jmp_rel32_64, label),
            Control::Branch(test, label) => self.branch(test, label),
            // The prologue has set it, and it counts down only once.
            Control::Begin(Outer::Planes) => {}
            Control::Begin(Outer::Rows) => {
                out.copy(Counter::RowsLeft.place(), Counter::Rows.place())
            }
            Control::Repeat(outer, head) => {
                for (access, &pointer) in frame.pointers.iter().enumerate() {
                    out.add_word(pointer, frame.step(access, outer as usize));
                }
                let left =
                    if outer == Outer::Rows { Counter::RowsLeft } else { Counter::PlanesLeft };
                out.add(left.place(), -1);
                out.jump(Jne_rel32_64, head);
            }
            Control::StartRow => out.copy(LEFT, Counter::Elements.place()),
            Control::Step(_) | Control::FinishRow => {}
            Control::Prefetch(elements) => self.prefetch(elements as i32),
            Control::Advance(Distance::Elements(elements)) => self.advance(elements as i32),
            Control::Advance(Distance::Leaving(elements)) => self.leave(elements as i32),
            Control::Fence => out.push(Sfence, &[]),
            Control::Return => frame.leave(out),
        }
    }

    fn branch(&mut self, test: Test, to: Label) {
        let Self { frame, ref mut out, .. } = *self;
        let (word, bound, condition) = match test {
            Test::RemainingBelow(bound) => (LEFT, bound, Jb_rel32_64),
            Test::RemainingAtLeast(bound) => (LEFT, bound, Jae_rel32_64),
            Test::RowBelow(bound) => (Counter::Elements.place(), bound, Jb_rel32_64),
            Test::DoneUneven(multiple) => {
                out.copy(Arg::Reg(RAX), Counter::Elements.place());
                out.push(Sub_r64_rm64, &[Arg::Reg(RAX), LEFT]);
                return out.jump_unless_multiple(Arg::Reg(RAX), multiple, to);
            }
            Test::Unaligned(access) => {
                return out.jump_unless_multiple(frame.pointers[access], STREAM_ALIGNMENT, to);
            }
        };
        out.compare(word, bound);
        out.jump(condition, to);
    }

    fn advance(&mut self, elements: i32) {
        for (access, &pointer) in self.frame.pointers.iter().enumerate() {
            match self.schedule.stride(access) {
                Some(0) => {}
                Some(stride) => self.out.add(pointer, elements * stride),
                None if elements == 1 => self.out.add_word(pointer, self.frame.step(access, 0)),
                None => {
                    let args = [Arg::Reg(RAX), self.frame.step(access, 0), Arg::Long(elements)];
                    self.out.push(Imul_r64_rm64_imm32, &args);
                    self.out.add_word(pointer, Arg::Reg(RAX));
                }
            }
        }
        self.out.add(LEFT, -elements);
    }

    /// Moves to where this many elements remain.
    fn leave(&mut self, elements: i32) {
        let Self { schedule, frame, ref mut out, .. } = *self;
        if elements > 0 {
            out.add(LEFT, -elements);
        }
        for (access, &pointer) in frame.pointers.iter().enumerate() {
            match (schedule.stride(access), pointer) {
                (Some(0), _) => continue,
                (Some(scale @ (1 | 2 | 4 | 8)), Arg::Reg(base)) => {
                    let moved =
                        Mem { base, index: REMAINING, scale: scale as u32, displacement: 0 };
                    out.push(Lea_r64_m, &[pointer, Arg::Mem(moved)]);
                    continue;
                }
                (Some(stride), _) => {
                    out.push(Imul_r64_rm64_imm32, &[Arg::Reg(RAX), LEFT, Arg::Long(stride)])
                }
                (None, _) => {
                    out.copy(Arg::Reg(RAX), LEFT);
                    out.push(Imul_r64_rm64, &[Arg::Reg(RAX), frame.step(access, 0)]);
                }
            }
            out.add_word(pointer, Arg::Reg(RAX));
        }
        // With none left the row has ended, and nothing reads the count.
        if elements > 0 {
            out.push(Mov_rm64_imm32, &[LEFT, Arg::Long(elements)]);
        }
    }

    /// Fetches each cache line that the hints pass over in a step of this many elements.
    fn prefetch(&mut self, elements: i32) {
        const LINE: usize = 64;
        let Self { schedule, frame, far_fetch, ref mut out } = *self;
        for hint in &schedule.leaf.prefetches {
            let code = if hint.is_far { far_fetch } else { Prefetcht0_m8 };
            let fetch = |out: &mut Program, base, bytes: i32| {
                for line in (0..bytes).step_by(LINE) {
                    out.push(code, &[Arg::Mem(Mem::at(base, hint.ahead + line))]);
                }
            };
            let base = match frame.pointers[hint.access] {
                Arg::Reg(register) => register,
                in_frame => {
                    out.copy(Arg::Reg(RAX), in_frame);
                    RAX
                }
            };
            if let Some(stride) = schedule.stride(hint.access) {
                let bytes = elements * stride.abs();
                fetch(out, base, bytes);
                let lines = (bytes as usize).div_ceil(LINE);
                // The step itself uses RAX.
                if base != RAX && lines > LONGEST_BURST {
                    out.spread_last(lines);
                }
                continue;
            }
            // The strips may lie far apart, so each has hints of its own. Narrow ones share: of four
            // strips of 16 bytes, only the first has one.
            let size = schedule.leaf.accesses[hint.access].element.size();
            let strip = schedule.leaf.strip.unwrap_or(1) * size;
            let sharing = (LINE / strip).max(1);
            fetch(out, base, strip as i32);
            for done in (0..elements).step_by(sharing).skip(1) {
                let args = [Arg::Reg(RAX), frame.step(hint.access, 0), Arg::Long(done)];
                out.push(Imul_r64_rm64_imm32, &args);
                out.push(Add_r64_rm64, &[Arg::Reg(RAX), frame.pointers[hint.access]]);
                fetch(out, RAX, strip as i32);
            }
        }
    }
}
