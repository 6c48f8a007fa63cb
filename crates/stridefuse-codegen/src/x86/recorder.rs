//! The [`Assembler`] that collects instructions on virtual registers.
//!
//! Instructions are chosen as they are asked for. Where one can stand for several, it looks back at
//! the [`Origin`] of an operand, and what then goes unread is dropped at the end of the block.

use iced_x86::Code;
use iced_x86::Register::{ECX, RCX};
use rustc_hash::FxHashMap;
use stridefuse_lanes::{Binary, Width};

use super::isa::{Isa, Opcode, Size};
use super::opcodes::{BROADCAST, BROADCAST_WORD, FROM_WORD, Pair};
use super::ops::{Block, Facts, Field, Fields, Home, Op, Vreg};
use super::program::Constant;
use crate::vectorize::{Address, Assembler, Lane, Scalar, constant_bytes};

/// How a value of the current block was made, where a later instruction can use that.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    /// `And`, `AndNot`, `Or` or `Xor`.
    Bitwise(Binary, Vreg, Vreg),
    /// The upper 16 bits of each 32-bit lane.
    UpperWords(Vreg),
    /// An `f32` rounded to bfloat16.
    Bf16(Vreg),
    /// Consecutive unsigned elements of this width, from memory.
    Extended(Width, Address<Vreg>),
    /// The lower halves of the 64-bit lanes of two registers.
    LowerHalves([Vreg; 2]),
    /// `addend` plus each two 16-bit `pairs`, which are sums of products of bytes up to `tops` in all.
    Dots { pairs: Vreg, addend: Vreg, tops: u8 },
}

pub(super) struct Recorder {
    pub isa: Isa,
    /// The registers that a whole vector takes at present.
    pub size: Size,
    pub narrowest: Width,
    pub facts: Vec<Facts>,
    pub pool: Vec<Constant>,
    /// Whether stores bypass the cache.
    pub streams: bool,
    pub origins: FxHashMap<Vreg, Origin>,
    /// For a value in a mask register, the same in a vector register, if this block has that.
    pub twins: FxHashMap<Vreg, Vreg>,
    /// The shuffles of the block, by instruction, operands and immediate.
    pub shuffles: FxHashMap<(Code, Vreg, Vreg, Option<u8>), Vreg>,
    ops: Vec<Op>,
    mask_constants: FxHashMap<(Width, u64), Vreg>,
    constants: FxHashMap<[u8; 64], Vreg>,
    accumulators: Vec<Vreg>,
    /// The values whose home is an access.
    attached: Vec<Vreg>,
}

/// The opcode for lanes of this width.
pub(super) fn pick(pair: Pair, width: Width) -> Opcode {
    pair[width as usize % 2]
}

impl Recorder {
    /// The accumulators take the first registers.
    pub fn new(isa: Isa, narrowest: Width, accumulators: usize) -> Self {
        let pinned = |register| Facts { pinned: Some(register), ..Facts::default() };
        Self {
            isa,
            size: isa.size(),
            facts: (0..accumulators).map(pinned).collect(),
            pool: Vec::new(),
            streams: false,
            origins: FxHashMap::default(),
            twins: FxHashMap::default(),
            narrowest,
            shuffles: FxHashMap::default(),
            ops: Vec::new(),
            mask_constants: FxHashMap::default(),
            constants: FxHashMap::default(),
            accumulators: (0..accumulators as u32).map(Vreg).collect(),
            attached: Vec::new(),
        }
    }

    /// Ends the block, whose registers have this many `bytes`.
    pub fn take(&mut self, bytes: usize) -> Block {
        self.attached.clear();
        self.origins.clear();
        self.twins.clear();
        self.shuffles.clear();
        let mut is_read = vec![false; self.facts.len()];
        let is_needed = |op: &Op| {
            let is_needed = op.result().is_none_or(|result| is_read[result.index()]);
            op.reads().iter().for_each(|value| is_read[value.index()] |= is_needed);
            is_needed
        };
        let mut ops: Vec<Op> = self.ops.drain(..).rev().filter(is_needed).collect();
        ops.reverse();
        Block { ops, size: Size::holding(bytes) }
    }

    /// The lanes of this width in a register.
    pub fn lanes(&self, width: Width) -> usize {
        8 * self.size.bytes() / width.bits() as usize
    }

    pub fn fresh(&mut self, facts: Facts) -> Vreg {
        self.facts.push(facts);
        Vreg(self.facts.len() as u32 - 1)
    }

    pub fn pooled(&mut self, width: Width, lanes: &[u64]) -> Vreg {
        let bytes = constant_bytes(width, lanes);
        if let Some(&known) = self.constants.get(&bytes) {
            return known;
        }
        let home = Some(Home::Pool(self.pool.len()));
        self.pool.push(Constant { width, lanes: lanes.to_vec() });
        let value = self.fresh(Facts { home, lasting: true, ..Facts::default() });
        self.constants.insert(bytes, value);
        value
    }

    /// A constant for a mask register, with one of these `bits` for each lane.
    pub fn pooled_mask(&mut self, width: Width, bits: u64) -> Vreg {
        let word = self.pooled(Width::W32, &[bits]);
        let facts = Facts { mask: Some(width), ..self.facts[word.index()] };
        let mask =
            self.mask_constants.get(&(width, bits)).copied().unwrap_or_else(|| self.fresh(facts));
        self.mask_constants.insert((width, bits), mask);
        mask
    }

    /// The first 64 bits of the value, if it is a constant that repeats them.
    pub fn repeated_bits(&self, value: Vreg) -> Option<u64> {
        let Some(Home::Pool(number)) = self.facts[value.index()].home else { return None };
        let Constant { width, lanes } = &self.pool[number];
        (lanes.len() == 1).then(|| u64::from_le_bytes(constant_bytes(*width, lanes)))
    }

    /// Whether the value is a constant that has this `byte` throughout.
    pub fn is_filled_with(&self, value: Vreg, byte: u8) -> bool {
        self.constants.get(&[byte; 64]) == Some(&value)
    }

    /// A whole register of memory, which costs nothing until an instruction reads it.
    pub fn attach(&mut self, at: Address<Vreg>) -> Vreg {
        let at = self.with_plain_offset(at);
        let value = self.fresh(Facts { home: Some(Home::Access(at)), ..Facts::default() });
        self.attached.push(value);
        value
    }

    /// An instruction whose result is a register of this `size`.
    pub fn op(&mut self, opcode: Opcode, size: Size, sources: &[Field]) -> Vreg {
        let result = self.fresh(Facts::default());
        self.push(opcode, Field::Def(result, size), sources, false);
        result
    }

    /// An instruction that overwrites its `first` source, a whole vector.
    pub fn tied(&mut self, opcode: Opcode, first: Vreg, rest: &[Field]) -> Vreg {
        let result = self.fresh(Facts::default());
        self.push(opcode, Field::Tied(result, first, self.size), rest, false);
        result
    }

    pub fn write(&mut self, opcode: Opcode, at: Address<Vreg>, sources: &[Field]) {
        self.ops.extend(self.attached.drain(..).map(Op::Detach));
        self.push(opcode, Field::Memory(at), sources, false);
    }

    /// Adds the form of the instruction that suits its operands, and moves each mask among them to
    /// the kind of register that it is wanted in.
    pub fn push(&mut self, opcode: Opcode, first: Field, rest: &[Field], commutes: bool) {
        let place = |operand| match operand {
            Field::Tied(result, v, size) => Field::Tied(result, self.in_vector(v), size),
            Field::Reg(v, size) if size != Size::Mask => Field::Reg(self.in_vector(v), size),
            Field::Any(v, size) => Field::Any(self.in_vector(v), size),
            Field::Memory(at) => Field::Memory(self.with_plain_offset(at)),
            other => other,
        };
        let operands: Fields = [first].into_iter().chain(rest.iter().copied()).map(place).collect();
        let widest = operands.iter().filter_map(|operand| operand.size()).max();
        let code = opcode.form(self.isa, widest.unwrap_or(Size::Mask));
        self.ops.push(Op::Plain { code, operands, commutes });
    }

    pub fn push_fma(&mut self, forms: [Opcode; 3], operands: [Vreg; 3]) -> Vreg {
        let forms = forms.map(|opcode| opcode.form(self.isa, self.size));
        let operands = operands.map(|v| self.in_vector(v));
        let result = self.fresh(Facts::default());
        self.ops.push(Op::Fma { forms, result, operands });
        result
    }

    fn with_plain_offset(&mut self, at: Address<Vreg>) -> Address<Vreg> {
        Address {
            offset: at.offset.map(|lane| Lane { register: self.in_vector(lane.register), ..lane }),
            ..at
        }
    }
}

impl Assembler for Recorder {
    fn splat(&mut self, width: Width, scalar: Scalar) -> Vreg {
        if self.isa.is_evex() && matches!(scalar, Scalar::Remaining) {
            let remaining = Field::General(if width == Width::W32 { ECX } else { RCX });
            return self.op(pick(BROADCAST_WORD, width), self.size, &[remaining]);
        }
        let low = self.op(FROM_WORD, Size::Xmm, &[Field::Scalar(scalar)]);
        let broadcast = pick([BROADCAST[2], BROADCAST[3]], width);
        self.op(broadcast, self.size, &[Field::Any(low, Size::Xmm)])
    }

    fn keep(&mut self, value: Vreg, _: Width, is_offset: bool) {
        self.facts[value.index()].lasting = true;
        self.ops.push(Op::Keep { value, is_offset });
    }

    fn exit_if_any(&mut self, masks: &[(Width, Vreg)]) {
        self.test_any(masks);
        self.ops.push(Op::Exit);
    }

    fn accumulators(&mut self) -> Vec<Vreg> {
        self.accumulators.clone()
    }

    fn set_accumulators(&mut self, values: &[Vreg]) {
        for (&to, &from) in self.accumulators.iter().zip(values).filter(|(to, from)| to != from) {
            // Unless they rotate, a new value can be computed where the old one is.
            if !values.contains(&to)
                && !self.accumulators.contains(&from)
                && !self.facts[from.index()].lasting
                && self.facts[from.index()].home.is_none()
            {
                self.facts[from.index()].pinned = self.facts[to.index()].pinned;
            }
            self.ops.push(Op::Copy { to, from });
        }
    }
}
