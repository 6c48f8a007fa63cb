//! Instructions on virtual vector registers, and the recorder that collects them.

use iced_x86::Code;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stridefuse_plan::lanes::Width;

use super::program::Constant;
use crate::vectorize::{Address, Machine, Scalar, constant_bytes};

/// A virtual register, which is written once unless it is an accumulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Vreg(u32);

impl Vreg {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// How much of a register an instruction names.
#[derive(Clone, Copy, Debug)]
pub(super) enum Size {
    Xmm,
    Ymm,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Operand {
    /// The result.
    Def(Vreg, Size),
    /// A value that must be in a register.
    Reg(Vreg, Size),
    /// A value that may be read from its [`Home`].
    Any(Vreg, Size),
    Memory(Address<Vreg>),
    Scalar(Scalar),
    Imm(u8),
}

pub(super) enum Op {
    /// If it `commutes`, operands 1 and 2 may trade values.
    Plain { code: Code, operands: SmallVec<[Operand; 4]>, commutes: bool },
    /// `forms` are the 132, 213 and 231 encodings.
    Fma { forms: [Code; 3], result: Vreg, operands: [Vreg; 3] },
    /// Sets an accumulator.
    Copy { to: Vreg, from: Vreg },
    /// Puts an invariant where later blocks find it.
    Keep { value: Vreg, is_offset: bool },
    /// A store follows, so this value can no longer be read from its access.
    Detach(Vreg),
    /// Jumps to the rare step unless the zero flag is set.
    Exit,
}

impl Op {
    pub fn reads(&self) -> SmallVec<[Vreg; 4]> {
        let read = |operand: &Operand| match *operand {
            Operand::Reg(v, _) | Operand::Any(v, _) => Some(v),
            Operand::Memory(address) => address.offset.map(|(v, _)| v),
            _ => None,
        };
        match self {
            Self::Plain { operands, .. } => operands.iter().filter_map(read).collect(),
            Self::Fma { operands, .. } => SmallVec::from_slice(operands),
            Self::Copy { from: v, .. } | Self::Keep { value: v, .. } => SmallVec::from_slice(&[*v]),
            Self::Detach(_) | Self::Exit => SmallVec::new(),
        }
    }
}

/// Memory that holds a value, so that its register can be taken at no cost.
#[derive(Clone, Copy, Debug)]
pub(super) enum Home {
    Pool(usize),
    Slot(usize),
    /// The elements that it would be loaded from.
    Access(Address<Vreg>),
}

/// What is known of a virtual register before allocation.
#[derive(Clone, Copy, Default)]
pub(super) struct Facts {
    pub home: Option<Home>,
    /// The register that is set aside for it.
    pub pinned: Option<usize>,
    /// A constant or a kept invariant, which outlives its block.
    pub lasting: bool,
}

/// The [`Machine`] that records instructions.
#[derive(Default)]
pub(super) struct Recorder {
    pub ops: Vec<Op>,
    pub facts: Vec<Facts>,
    pub pool: Vec<Constant>,
    /// Whether stores bypass the cache.
    pub streams: bool,
    constants: FxHashMap<[u8; 32], Vreg>,
    accumulators: Vec<Vreg>,
    /// The values whose home is an access.
    attached: Vec<Vreg>,
}

impl Recorder {
    /// The accumulators take the first registers.
    pub fn new(accumulators: usize) -> Self {
        let mut recorder = Self::default();
        let pinned =
            |register| recorder.fresh(Facts { pinned: Some(register), ..Facts::default() });
        recorder.accumulators = (0..accumulators).map(pinned).collect();
        recorder
    }

    /// Ends the block.
    pub fn take(&mut self) -> Vec<Op> {
        self.attached.clear();
        std::mem::take(&mut self.ops)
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
        let value = self.fresh(Facts { home, pinned: None, lasting: true });
        self.constants.insert(bytes, value);
        value
    }

    /// A whole register of memory, which costs nothing until an instruction reads it.
    pub fn attach(&mut self, at: Address<Vreg>) -> Vreg {
        let value = self.fresh(Facts { home: Some(Home::Access(at)), ..Facts::default() });
        self.attached.push(value);
        value
    }

    pub fn op(&mut self, code: Code, size: Size, sources: &[Operand]) -> Vreg {
        self.define(code, size, sources, false)
    }

    pub fn define(&mut self, code: Code, size: Size, sources: &[Operand], commutes: bool) -> Vreg {
        let result = self.fresh(Facts::default());
        let mut operands = SmallVec::from_slice(&[Operand::Def(result, size)]);
        operands.extend_from_slice(sources);
        self.ops.push(Op::Plain { code, operands, commutes });
        result
    }

    pub fn write(&mut self, code: Code, at: Address<Vreg>, sources: &[Operand]) {
        self.ops.extend(self.attached.drain(..).map(Op::Detach));
        let mut operands = SmallVec::from_slice(&[Operand::Memory(at)]);
        operands.extend_from_slice(sources);
        self.ops.push(Op::Plain { code, operands, commutes: false });
    }
}

impl Machine for Recorder {
    fn splat(&mut self, width: Width, scalar: Scalar) -> Vreg {
        let low = self.op(Code::VEX_Vmovq_xmm_rm64, Size::Xmm, &[Operand::Scalar(scalar)]);
        let broadcast = match width {
            Width::W32 => Code::VEX_Vpbroadcastd_ymm_xmmm32,
            Width::W64 => Code::VEX_Vpbroadcastq_ymm_xmmm64,
        };
        self.op(broadcast, Size::Ymm, &[Operand::Any(low, Size::Xmm)])
    }

    fn keep(&mut self, value: Vreg, is_offset: bool) {
        self.facts[value.index()].lasting = true;
        self.ops.push(Op::Keep { value, is_offset });
    }

    fn exit_if_any(&mut self, mask: Vreg) {
        let operands = SmallVec::from_slice(&[Operand::Reg(mask, Size::Ymm); 2]);
        self.ops.push(Op::Plain { code: Code::VEX_Vtestps_ymm_ymmm256, operands, commutes: false });
        self.ops.push(Op::Exit);
    }

    fn accumulators(&mut self) -> Vec<Vreg> {
        self.accumulators.clone()
    }

    fn set_accumulators(&mut self, values: &[Vreg]) {
        for (&to, &from) in self.accumulators.iter().zip(values) {
            // Unless they rotate, a new value can be computed where the old one is.
            if !values.contains(&to)
                && !self.accumulators.contains(&from)
                && !self.facts[from.index()].lasting
            {
                self.facts[from.index()].pinned = self.facts[to.index()].pinned;
            }
            self.ops.push(Op::Copy { to, from });
        }
    }
}
