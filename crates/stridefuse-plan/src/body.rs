//! What a loop nest computes for one element, in the graph's own ops.
//!
//! A [`Body`] has no size, stride or offset in it. It is the key of the code cache, so a new
//! length is planned without being lowered or compiled.

use smallvec::SmallVec;
use stridefuse_ir::DType;
use stridefuse_ir::op::{BinaryOp, UnaryOp};
use stridefuse_lanes::{Class, Prefetch};

/// How a reduction joins two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Join {
    /// Float or wrapping integer addition.
    Sum,
    /// The greater of two signed integers, or of two floats where NaN may be lost.
    Max,
}

impl Join {
    /// The carrier bits that a join leaves any value unchanged with.
    pub fn identity(self, dtype: DType) -> u64 {
        match (self, dtype) {
            (Self::Sum, _) => 0,
            (Self::Max, DType::F32) => f32::NEG_INFINITY.to_bits().into(),
            (Self::Max, DType::F64) => f64::NEG_INFINITY.to_bits(),
            (Self::Max, _) => u64::MAX << (8 * dtype.size() - 1),
        }
    }
}

/// An operation on single elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Calc {
    /// As in the graph.
    Unary(UnaryOp),
    /// As in the graph.
    Binary(BinaryOp),
    /// As in the graph.
    Select,
    /// As in the graph.
    Fma,
    /// As in the graph.
    Cast(DType),
    /// One step of a reduction.
    Join(Join),
    /// A signed integer that orders as `max` orders the operand, with NaN on top.
    Rank,
    /// The value that has this rank.
    Unrank,
}

impl Calc {
    /// A name for listings.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unary(op) => op.name(),
            Self::Binary(op) => op.name(),
            Self::Select => "select",
            Self::Fma => "fma",
            Self::Cast(_) => "cast",
            Self::Join(Join::Sum) => "add",
            Self::Join(Join::Max) => "max",
            Self::Rank => "rank",
            Self::Unrank => "unrank",
        }
    }
}

/// A position in [`Body::terms`].
pub type TermId = u32;

/// One element of one of a body's accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    /// The position in [`Body::accesses`].
    pub access: usize,
    /// 1 for the second element of a paired access.
    pub part: u8,
    /// An `i64` number of bytes to add to the address.
    pub offset: Option<TermId>,
}

/// One value of a body.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    /// These carrier bits.
    Constant(u64),
    /// An element from memory.
    Load(Slot),
    /// The position that an access has reached.
    Counter(usize),
    /// An operation on earlier terms.
    Calc(Calc, SmallVec<[TermId; 3]>),
}

/// The work of one iteration.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Body {
    /// The dtype in memory and the stride class of each pointer.
    pub accesses: Vec<(DType, Class)>,
    /// Each value and its carrier dtype, operands first.
    pub terms: Vec<(Term, DType)>,
    /// What is written where.
    pub stores: Vec<(Slot, TermId)>,
    /// If set, the one store gets the reduction of its value over the vector loop.
    pub fold: Option<Join>,
    /// Whether the body loads from a buffer that it stores to.
    pub in_place: bool,
    /// Whether it is a transposing copy into scratch, which the driver has a routine for.
    pub transposes: bool,
    /// Memory to fetch before it is needed.
    pub prefetches: Vec<Prefetch>,
    /// Whether stores should bypass the cache.
    pub streams: bool,
}

impl Body {
    /// About how many vector instructions one step takes.
    pub fn cost(&self) -> u32 {
        let cost = |(term, _): &(Term, DType)| match term {
            Term::Calc(calc, operands) => calc.cost(self.terms[operands[0] as usize].1),
            _ => 0,
        };
        self.terms.iter().map(cost).sum::<u32>() + self.accesses.len() as u32
    }
}
