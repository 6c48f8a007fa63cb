//! Instructions on virtual registers.

use iced_x86::{Code, Register};
use smallvec::SmallVec;
use stridefuse_lanes::Width;

use super::isa::Size;
use crate::vectorize::{Address, Scalar};

/// A virtual register, which is written once unless it is an accumulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Vreg(pub u32);

impl Vreg {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Field {
    /// The result.
    Def(Vreg, Size),
    /// The result, in a register that the instruction first reads the second value from.
    Tied(Vreg, Vreg, Size),
    /// A value that must be in a register.
    Reg(Vreg, Size),
    /// A value that may be read from its [`Home`].
    Any(Vreg, Size),
    Memory(Address<Vreg>),
    Scalar(Scalar),
    General(Register),
    Imm(u8),
    /// The last operand: the lanes that the instruction works on. It leaves the others as they are.
    Merging(Vreg),
    /// The same, but it clears the others.
    Zeroing(Vreg),
}

impl Field {
    /// The register that it names, if it names one.
    pub fn size(self) -> Option<Size> {
        match self {
            Self::Def(_, size) | Self::Tied(.., size) => Some(size),
            Self::Reg(_, size) | Self::Any(_, size) => Some(size),
            _ => None,
        }
    }

    fn read(&self) -> Option<Vreg> {
        match *self {
            Self::Tied(_, v, _) | Self::Reg(v, _) | Self::Any(v, _) => Some(v),
            Self::Merging(v) | Self::Zeroing(v) => Some(v),
            Self::Memory(address) => address.offset.map(|lane| lane.register),
            Self::Def(..) | Self::Scalar(_) | Self::General(_) | Self::Imm(_) => None,
        }
    }
}

pub(super) type Fields = SmallVec<[Field; 4]>;

pub(super) enum Op {
    /// If it `commutes`, operands 1 and 2 may trade values.
    Plain { code: Code, operands: Fields, commutes: bool },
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
        match self {
            Self::Plain { operands, .. } => operands.iter().filter_map(Field::read).collect(),
            Self::Fma { operands, .. } => SmallVec::from_slice(operands),
            Self::Copy { from: v, .. } | Self::Keep { value: v, .. } => SmallVec::from_slice(&[*v]),
            Self::Detach(_) | Self::Exit => SmallVec::new(),
        }
    }

    /// The value that it makes, if that is all that it does.
    pub fn result(&self) -> Option<Vreg> {
        match self {
            Self::Plain { operands, .. } => match operands[0] {
                Field::Def(result, _) | Field::Tied(result, ..) => Some(result),
                _ => None,
            },
            Self::Fma { result, .. } => Some(*result),
            _ => None,
        }
    }
}

/// Straight-line code.
pub(super) struct Block {
    pub ops: Vec<Op>,
    /// The widest registers that it uses.
    pub size: Size,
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
    /// If it lives in a mask register, the width of the lanes that its bits stand for.
    pub mask: Option<Width>,
}
