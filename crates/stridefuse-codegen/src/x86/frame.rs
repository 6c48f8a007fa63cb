//! The general registers and the stack.
//!
//! | Register | Holds |
//! |---|---|
//! | `rcx` | The elements left in the row |
//! | `rsi` | `steps` |
//! | `rax`, `rdx` | An address and a stride, for a moment |
//! | `rdi`, `r8` to `r15`, `rbx` | The first ten pointers |
//! | `rbp`, `rsp` | The two ends of the frame |
//!
//! From `rsp` up, the frame holds the [`Counter`]s, the other pointers, the vector registers that
//! Windows wants kept, and the slots for invariants and spills.

use iced_x86::Code::{self, *};
use iced_x86::Register::{self, *};

use super::isa::Isa;
use super::program::{Arg, Mem, Program};
use crate::vectorize::{Label, Scalar, Schedule};

pub(super) const REMAINING: Register = RCX;
const STEPS: Register = RSI;
/// Those that no convention wants kept come first.
const POINTERS: [Register; 10] = [R8, R9, R10, R11, RDI, RBX, R12, R13, R14, R15];

/// Where a caller puts the arguments, and which registers it expects back unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Convention {
    SystemV,
    Windows,
}

impl Convention {
    pub const HOST: Self = if cfg!(windows) { Self::Windows } else { Self::SystemV };

    fn arguments(self) -> [Register; 3] {
        if self == Self::Windows { [RCX, RDX, R8] } else { [RDI, RSI, RDX] }
    }

    fn keeps(self, register: Register) -> bool {
        matches!(register, RBX | R12 | R13 | R14 | R15)
            || self == Self::Windows && matches!(register, RSI | RDI)
    }

    fn kept_vectors(self) -> std::ops::Range<u32> {
        if self == Self::Windows { 6..16 } else { 0..0 }
    }
}

/// The words at the bottom of the frame. The first three start as the call's `counts`.
#[derive(Clone, Copy)]
pub(super) enum Counter {
    Elements,
    Rows,
    PlanesLeft,
    RowsLeft,
}

impl Counter {
    const WORDS: usize = 4;

    pub fn place(self) -> Arg {
        word(RSP, self as usize)
    }
}

fn word(base: Register, index: usize) -> Arg {
    Arg::Mem(Mem::at(base, 8 * index as i32))
}

pub(super) struct Frame {
    convention: Convention,
    /// The size of a slot, and the frame's alignment.
    vector_bytes: usize,
    /// Where each access's pointer is.
    pub pointers: Vec<Arg>,
    /// What an offset of 1 moves each of them by.
    pub element_bytes: Vec<u32>,
    /// Where the kept vector registers start, and the slots.
    vectors_start: usize,
    slots_start: usize,
}

impl Frame {
    pub fn new(schedule: &Schedule, isa: Isa, convention: Convention) -> Self {
        let mut pointers = vec![Arg::Reg(None); schedule.leaf.accesses.len()];
        let mut words = Counter::WORDS;
        for (rank, access) in schedule.accesses_by_heat().into_iter().enumerate() {
            pointers[access] = POINTERS.get(rank).map_or_else(
                || {
                    words += 1;
                    word(RSP, words - 1)
                },
                |&register| Arg::Reg(register),
            );
        }
        let vector_bytes = isa.size().bytes();
        let vectors_start = (8 * words).next_multiple_of(16);
        let slots_start =
            (vectors_start + 16 * convention.kept_vectors().len()).next_multiple_of(vector_bytes);
        let accesses = schedule.leaf.accesses.iter();
        let element_bytes = accesses.map(|access| access.element.size() as u32).collect();
        Self { convention, vector_bytes, pointers, element_bytes, vectors_start, slots_start }
    }

    pub fn slot(&self, slot: usize) -> Mem {
        Mem::at(RSP, (self.slots_start + slot * self.vector_bytes) as i32)
    }

    /// `steps[access][level]`.
    pub fn step(&self, access: usize, level: usize) -> Arg {
        word(STEPS, 3 * access + level)
    }

    pub fn scalar(&self, scalar: Scalar) -> Arg {
        match scalar {
            Scalar::Pointer(access) => self.pointers[access],
            Scalar::Stride(access) => self.step(access, 0),
            Scalar::Count => Counter::Elements.place(),
            Scalar::Remaining => Arg::Reg(REMAINING),
        }
    }

    fn pushed(&self) -> Vec<Register> {
        let used = POINTERS.into_iter().take(self.pointers.len()).chain([STEPS]);
        used.filter(|&register| self.convention.keeps(register)).collect()
    }

    fn kept_vectors(&self) -> impl Iterator<Item = (Arg, Arg)> {
        let places = (self.vectors_start as i32..).step_by(16).map(|at| Arg::Mem(Mem::at(RSP, at)));
        self.convention.kept_vectors().map(|number| Arg::Reg(XMM0 + number)).zip(places)
    }

    /// Makes a frame with this many slots, and unpacks the arguments.
    pub fn enter(&self, slots: usize, out: &mut Program) {
        const PAGE: usize = 4096;
        out.push(Push_r64, &[Arg::Reg(RBP)]);
        out.copy(Arg::Reg(RBP), Arg::Reg(RSP));
        for register in self.pushed() {
            out.push(Push_r64, &[Arg::Reg(register)]);
        }
        let size = self.slots_start + slots * self.vector_bytes;
        for done in (0..size).step_by(PAGE) {
            out.add(Arg::Reg(RSP), -((size - done).min(PAGE) as i32));
            // Touch each page in turn, so that the stack's guard page cannot be stepped over.
            if size + self.vector_bytes > PAGE {
                out.copy(word(RSP, 0), Arg::Reg(RAX));
            }
        }
        out.push(And_rm64_imm8, &[Arg::Reg(RSP), Arg::Short(-(self.vector_bytes as i8))]);
        for (register, place) in self.kept_vectors() {
            out.push(VEX_Vmovups_xmmm128_xmm, &[place, register]);
        }

        for (to, from) in [RAX, STEPS, RDX].into_iter().zip(self.convention.arguments()) {
            if to != from {
                out.copy(Arg::Reg(to), Arg::Reg(from));
            }
        }
        for counter in [Counter::Elements, Counter::Rows, Counter::PlanesLeft] {
            out.copy(counter.place(), word(RDX, counter as usize));
        }
        for (access, &pointer) in self.pointers.iter().enumerate() {
            out.copy(pointer, word(RAX, access));
        }
    }

    pub fn leave(&self, out: &mut Program) {
        out.push(VEX_Vzeroupper, &[]);
        for (register, place) in self.kept_vectors() {
            out.push(VEX_Vmovups_xmm_xmmm128, &[register, place]);
        }
        let pushed = self.pushed();
        out.push(Lea_r64_m, &[Arg::Reg(RSP), Arg::Mem(Mem::at(RBP, -8 * pushed.len() as i32))]);
        for register in pushed.into_iter().rev().chain([RBP]) {
            out.push(Pop_r64, &[Arg::Reg(register)]);
        }
        out.push(Retnq, &[]);
    }
}

/// Arithmetic on words, each of which may be in a register or in memory.
impl Program {
    /// From memory to memory this goes through `rcx`, so it is for use outside a row.
    pub(super) fn copy(&mut self, to: Arg, from: Arg) {
        self.between(Mov_r64_rm64, Mov_rm64_r64, to, from, RCX);
    }

    /// From memory to memory this goes through `rax`.
    pub(super) fn add_word(&mut self, to: Arg, amount: Arg) {
        self.between(Add_r64_rm64, Add_rm64_r64, to, amount, RAX);
    }

    fn between(
        &mut self,
        into_register: Code,
        into_memory: Code,
        to: Arg,
        from: Arg,
        via: Register,
    ) {
        match (to, from) {
            (Arg::Reg(_), _) => self.push(into_register, &[to, from]),
            (_, Arg::Reg(_)) => self.push(into_memory, &[to, from]),
            _ => {
                self.push(Mov_r64_rm64, &[Arg::Reg(via), from]);
                self.push(into_memory, &[to, Arg::Reg(via)]);
            }
        }
    }

    pub(super) fn add(&mut self, to: Arg, amount: i32) {
        if amount < 0 {
            self.with_number([Sub_rm64_imm8, Sub_rm64_imm32], to, -amount);
        } else {
            self.with_number([Add_rm64_imm8, Add_rm64_imm32], to, amount);
        }
    }

    pub(super) fn compare(&mut self, word: Arg, number: usize) {
        self.with_number([Cmp_rm64_imm8, Cmp_rm64_imm32], word, number as i32);
    }

    /// `multiple` is a power of two.
    pub(super) fn jump_unless_multiple(&mut self, word: Arg, multiple: usize, to: Label) {
        self.push(Test_rm64_imm32, &[word, Arg::Long(multiple as i32 - 1)]);
        self.jump(Jne_rel32_64, to);
    }

    fn with_number(&mut self, [short, long]: [Code; 2], word: Arg, number: i32) {
        match i8::try_from(number) {
            Ok(number) => self.push(short, &[word, Arg::Short(number)]),
            Err(_) => self.push(long, &[word, Arg::Long(number)]),
        }
    }
}
