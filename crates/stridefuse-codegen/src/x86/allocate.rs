//! Register allocation for one straight-line block at a time.
//!
//! When registers run out, the value whose next use is furthest gives way. Between blocks, a value
//! is either pinned to a register or in its [`Home`].

use std::ops::Range;

use iced_x86::Code::{self, Jne_rel32_64};
use iced_x86::Register;
use smallvec::SmallVec;

use super::addressing::Scratch;
use super::frame::Frame;
use super::isa::{Isa, Size};
use super::opcodes::{LOAD, MASK_LOAD, MASK_STORE, STORE};
use super::ops::{Block, Facts, Field, Fields, Home, Op, Vreg};
use super::program::{Arg, Mem, Program};
use crate::vectorize::{Address, RARE};

/// The vector registers have the numbers below this, and `k0` to `k7` those from it.
const FIRST_MASK: usize = 32;
/// `k0` cannot mask an instruction.
const MASKS: Range<usize> = FIRST_MASK + 1..FIRST_MASK + 8;
/// The next use of a value that the block has finished with.
const NEVER: usize = usize::MAX;

fn named(register: usize, size: Size) -> Arg {
    Arg::Reg(size.register(register % FIRST_MASK))
}

pub(super) struct Allocator<'a> {
    pub out: Program,
    /// How many frame slots have been needed at once.
    pub slots: usize,
    frame: &'a Frame,
    facts: Vec<Facts>,
    isa: Isa,
    /// The widest registers of the current block.
    size: Size,
    /// The vector registers that are not pinned.
    vectors: Range<usize>,
    holders: [Option<Vreg>; MASKS.end],
    /// A bit for each register that the current instruction reads.
    locked: u64,
    free_slots: Vec<usize>,
    next_use: Vec<usize>,
    now: usize,
    scratch: Scratch,
}

impl<'a> Allocator<'a> {
    /// Starts by loading the pinned constants, at this `size`.
    pub fn new(isa: Isa, frame: &'a Frame, facts: Vec<Facts>, size: Size) -> Self {
        let pinned = facts.iter().filter_map(|f| f.pinned).max().map_or(0, |last| last + 1);
        let mut out = Program::new(isa);
        for facts in &facts {
            if let (Some(register), Some(Home::Pool(constant))) = (facts.pinned, facts.home) {
                let args = [named(register, size), Arg::Mem(out.constant(constant))];
                out.push(LOAD[0].form(isa, size), &args);
            }
        }
        Self {
            out,
            slots: 0,
            frame,
            isa,
            size,
            vectors: pinned..isa.machine().registers,
            holders: [None; MASKS.end],
            locked: 0,
            free_slots: Vec::new(),
            next_use: vec![NEVER; facts.len()],
            now: 0,
            scratch: Scratch::default(),
            facts,
        }
    }

    pub fn block(&mut self, &Block { ref ops, size }: &Block) {
        self.scratch = Scratch::default();
        self.size = size;
        // Going backwards, note for each read when its value is read next.
        let mut later: Vec<(Vreg, usize)> = Vec::with_capacity(2 * ops.len());
        let mut starts = Vec::with_capacity(ops.len());
        for (now, op) in ops.iter().enumerate().rev() {
            starts.push(later.len());
            for value in op.reads() {
                let next = std::mem::replace(&mut self.next_use[value.index()], now);
                if next != now {
                    later.push((value, next));
                }
            }
        }
        for (now, (op, start)) in ops.iter().zip(starts.into_iter().rev()).enumerate() {
            let reads = &later[start..];
            self.now = now;
            self.locked = 0;
            for &(value, next) in reads {
                self.next_use[value.index()] = next;
                self.locked |= self.register(value).map_or(0, |register| 1 << register);
            }
            self.op(op);
            reads.iter().for_each(|&(value, _)| self.release_if_dead(value));
            later.truncate(start);
        }
    }

    fn op(&mut self, op: &Op) {
        match *op {
            Op::Plain { code, ref operands, commutes } => {
                self.plain(code, operands.clone(), commutes)
            }
            Op::Fma { forms, result, operands } => self.fma(forms, result, operands),
            Op::Copy { to, from } => self.copy(self.register(to).expect("it is pinned"), from),
            Op::Keep { value, is_offset } => {
                if is_offset || self.facts[value.index()].pinned.is_none() {
                    self.give_home(value);
                }
            }
            Op::Detach(value) => {
                if !self.is_dead(value) {
                    self.load(value);
                    self.facts[value.index()].home = None;
                }
            }
            Op::Exit => self.out.jump(Jne_rel32_64, RARE),
        }
    }

    fn plain(&mut self, code: Code, mut operands: Fields, commutes: bool) {
        if let (true, [_, Field::Reg(a, _), Field::Any(b, _)]) = (commutes, &mut operands[..])
            && self.prefers_memory(*a, *b)
        {
            std::mem::swap(a, b);
        }
        for &operand in &operands {
            match operand {
                Field::Tied(_, value, _) | Field::Reg(value, _) => _ = self.load(value),
                Field::Merging(mask) | Field::Zeroing(mask) => _ = self.load(mask),
                Field::Memory(Address { offset: Some(lane), .. }) => self.give_home(lane.register),
                _ => {}
            }
        }
        for &operand in &operands {
            if let Field::Any(value, _) = operand {
                self.load_if_worthwhile(value);
            }
        }
        let source = |&operand: &Field| match operand {
            Field::Def(..) | Field::Tied(..) => Arg::Reg(Register::None),
            Field::Reg(value, size) | Field::Any(value, size) => self.source(value, size),
            Field::Memory(address) => Arg::Mem(self.resolve(address)),
            Field::Scalar(scalar) => self.frame.scalar(scalar),
            Field::General(register) => Arg::Reg(register),
            Field::Imm(value) => Arg::Imm8(value),
            Field::Merging(mask) | Field::Zeroing(mask) => Arg::Mask {
                register: Size::Mask.register(self.load(mask) - FIRST_MASK),
                zeroes: matches!(operand, Field::Zeroing(_)),
            },
        };
        let mut args: SmallVec<[Arg; 5]> = operands.iter().map(source).collect();
        match operands[0] {
            Field::Def(result, size) => {
                let dying = self.bank(result).find(|&register| self.is_dying(register));
                args[0] = named(self.define(result, dying), size);
            }
            Field::Tied(result, first, size) => {
                let from = self.load(first);
                let target = self.define(result, Some(from).filter(|&from| self.is_dying(from)));
                args[0] = named(target, size);
                if target != from {
                    self.out.push(LOAD[0].form(self.isa, size), &[args[0], named(from, size)]);
                }
            }
            _ => {}
        }
        self.out.push(code, &args);
    }

    /// The instruction overwrites one operand, so the form depends on which can be spared.
    fn fma(&mut self, [form132, form213, form231]: [Code; 3], result: Vreg, operands: [Vreg; 3]) {
        let dying =
            |i: usize| self.register(operands[i]).filter(|&register| self.is_dying(register));
        let in_memory = |i: &usize| self.register(operands[*i]).is_none();
        let order = [2, 0, 1].into_iter();
        // A sum that keeps its register is added to where it is.
        let tied = self.facts[result.index()].pinned.map(|_| 2);
        let tied = tied.or(order.clone().find(|&i| dying(i).is_some()));
        let tied = tied.or(order.clone().find(in_memory)).unwrap_or(2);
        let reused = dying(tied).filter(|_| self.facts[result.index()].pinned.is_none());

        let [a, b, c] = operands;
        let other_factor = if tied == 0 { b } else { a };
        let (code, second, third) = match tied {
            2 if self.prefers_memory(a, b) => (form231, b, a),
            2 => (form231, a, b),
            _ if self.prefers_memory(other_factor, c) => (form132, c, other_factor),
            _ => (form213, other_factor, c),
        };
        let second = named(self.load(second), self.size);
        self.load_if_worthwhile(third);
        let third_register = self.register(third);
        let target = self.define(result, reused);
        if reused.is_none() {
            self.copy(target, operands[tied]);
        }
        let third = match third_register {
            Some(register) => named(register, self.size),
            None => Arg::Mem(self.home(third)),
        };
        self.out.push(code, &[named(target, self.size), second, third]);
    }

    /// Whether `a` makes a better memory operand than `b`.
    fn prefers_memory(&self, a: Vreg, b: Vreg) -> bool {
        self.register(a).is_none()
            && (self.register(b).is_some() || self.next_use[a.index()] > self.next_use[b.index()])
    }

    /// The registers that could hold the value.
    fn bank(&self, value: Vreg) -> Range<usize> {
        if self.facts[value.index()].mask.is_some() { MASKS } else { self.vectors.clone() }
    }

    fn register(&self, value: Vreg) -> Option<usize> {
        let held = || self.bank(value).find(|&register| self.holders[register] == Some(value));
        self.facts[value.index()].pinned.or_else(held)
    }

    fn is_dead(&self, value: Vreg) -> bool {
        self.next_use[value.index()] == NEVER
    }

    /// Whether the current instruction is the last to read what the register holds.
    fn is_dying(&self, register: usize) -> bool {
        self.holders[register].is_some_and(|value| self.is_dead(value))
    }

    fn release_if_dead(&mut self, value: Vreg) {
        if !self.is_dead(value) {
            return;
        }
        if let Some(register) = self.register(value) {
            self.holders[register] = None;
        }
        if let Facts { home: Some(Home::Slot(slot)), lasting: false, .. } =
            self.facts[value.index()]
        {
            self.free_slots.push(slot);
        }
    }

    /// Picks the register for a result.
    fn define(&mut self, result: Vreg, reused: Option<usize>) -> usize {
        if let Some(pinned) = self.facts[result.index()].pinned {
            return pinned;
        }
        let register = reused.unwrap_or_else(|| self.vacate(self.bank(result)));
        self.holders[register] = Some(result);
        register
    }

    fn load(&mut self, value: Vreg) -> usize {
        let register = self.register(value).unwrap_or_else(|| {
            let register = self.vacate(self.bank(value));
            self.copy(register, value);
            self.holders[register] = Some(value);
            register
        });
        self.locked |= 1 << register;
        register
    }

    /// Loads a value that is needed again soon, if that leaves a register for the result. What is not needed for a long
    /// time counts as room, since it takes one store to spare many loads.
    fn load_if_worthwhile(&mut self, value: Vreg) {
        const SOON: usize = 16;
        const LONG_TIME: usize = 64;
        let is_idle =
            |held: Vreg| (self.now + LONG_TIME..NEVER).contains(&self.next_use[held.index()]);
        let unused =
            self.holders[self.vectors.clone()].iter().filter(|holder| holder.is_none_or(is_idle));
        let reuses = self.vectors.clone().any(|register| self.is_dying(register));
        if self.next_use[value.index()] - self.now <= SOON
            && unused.count() + usize::from(reuses) > 1
        {
            self.load(value);
        }
    }

    /// An empty register, which is not one that the current instruction reads.
    fn vacate(&mut self, bank: Range<usize>) -> usize {
        /// Taking the register of a value with a home saves a store, and often the load too.
        const HOME_WEIGHT: usize = 4;
        let distance = |&register: &usize| match self.holders[register] {
            None => usize::MAX,
            Some(value) => {
                let weight = if self.facts[value.index()].home.is_some() { HOME_WEIGHT } else { 1 };
                (self.next_use[value.index()] - self.now) * weight
            }
        };
        let unlocked = bank.filter(|register| self.locked >> register & 1 == 0);
        let register = unlocked.rev().max_by_key(distance).expect("some registers are not pinned");
        if let Some(value) = self.holders[register] {
            self.give_home(value);
            self.holders[register] = None;
        }
        register
    }

    fn give_home(&mut self, value: Vreg) {
        if self.facts[value.index()].home.is_some() {
            return;
        }
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.slots += 1;
            self.slots - 1
        });
        let (opcode, size) = if self.bank(value) == MASKS {
            (MASK_STORE, Size::Mask)
        } else {
            (STORE[0], self.size)
        };
        let args = [Arg::Mem(self.frame.slot(slot)), self.source(value, size)];
        self.out.push(opcode.form(self.isa, size), &args);
        self.facts[value.index()].home = Some(Home::Slot(slot));
    }

    fn copy(&mut self, register: usize, value: Vreg) {
        if self.register(value) != Some(register) {
            let (opcode, size) =
                if register >= FIRST_MASK { (MASK_LOAD, Size::Mask) } else { (LOAD[0], self.size) };
            let args = [named(register, size), self.source(value, size)];
            self.out.push(opcode.form(self.isa, size), &args);
        }
    }

    fn source(&mut self, value: Vreg, size: Size) -> Arg {
        match self.register(value) {
            Some(register) => named(register, size),
            None => Arg::Mem(self.home(value)),
        }
    }

    /// The operand is good until the next address is resolved.
    fn home(&mut self, value: Vreg) -> Mem {
        match self.facts[value.index()].home.expect("a value is in a register or has a home") {
            Home::Pool(constant) => self.out.constant(constant),
            Home::Slot(slot) => self.frame.slot(slot),
            Home::Access(address) => self.resolve(address),
        }
    }

    fn resolve(&mut self, address: Address<Vreg>) -> Mem {
        let offset = address.offset.map(|lane| {
            let home = self.home(lane.register);
            let bytes = lane.number * lane.width.bytes();
            Mem { displacement: home.displacement + bytes as i32, ..home }
        });
        self.scratch.resolve(address, offset, self.frame, &mut self.out)
    }
}
