//! What a loop nest computes for one element, in the graph's own ops.
//!
//! A [`Body`] has no size, stride or offset in it. It is the key of the code cache, so a new
//! length is planned without being lowered or compiled.

mod cost;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stridefuse_ir::DType;
use stridefuse_ir::op::{BinaryOp, UnaryOp};
use stridefuse_lanes::{Class, Prefetch, Width};

/// How a reduction joins two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Join {
    /// Float or wrapping integer addition.
    Sum,
    /// Float or wrapping integer multiplication.
    Product,
    /// The greater of two signed integers, or of two floats where NaN may be lost.
    Max,
}

impl Join {
    /// The carrier bits that a join leaves any value unchanged with.
    pub fn identity(self, dtype: DType) -> u64 {
        match (self, dtype) {
            (Self::Sum, _) => 0,
            (Self::Product, DType::F32) => 1f32.to_bits().into(),
            (Self::Product, DType::F64) => 1f64.to_bits(),
            (Self::Product, _) => 1,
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
    /// A float `pow` whose exponent is a literal in the graph. Its bits may be other than those of
    /// the general one, so the graph decides between the two, and fusion has no say.
    LiteralPower,
    /// One step of a reduction.
    Join(Join),
    /// A signed integer that orders as `max` orders the operand, with NaN on top.
    Rank,
    /// The value that has this rank.
    Unrank,
    /// The unsigned integer that holds a float as memory of this dtype would.
    ToBits(DType),
    /// The float of this dtype that an unsigned integer holds.
    FromBits(DType),
}

impl Calc {
    /// A name for listings.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unary(op) => op.name(),
            Self::Binary(op) => op.name(),
            Self::Select => "select",
            Self::Fma => "fma",
            Self::LiteralPower => "pow",
            Self::Cast(_) => "cast",
            Self::Join(Join::Sum) => "add",
            Self::Join(Join::Product) => "mul",
            Self::Join(Join::Max) => "max",
            Self::ToBits(_) | Self::FromBits(_) => "bitcast",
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
    /// Which part of a grouped access.
    pub part: u8,
    /// An `i32` or `i64` number of elements to add to the address.
    pub offset: Option<TermId>,
    /// A fixed number of elements to add. Only a load has one.
    pub displacement: u32,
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

/// What the code knows of one pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TypedAccess {
    /// The dtype in memory.
    pub dtype: DType,
    /// How it moves along the vector loop.
    pub class: Class,
    /// Whether it has consecutive elements along the body's strip.
    pub spans_strip: bool,
}

/// A value on its way to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Store {
    /// Where it goes.
    pub slot: Slot,
    /// What it is.
    pub value: TermId,
    /// If set, what goes there is its reduction over the strip, or else over the vector loop.
    pub fold: Option<Join>,
}

/// The work of one iteration.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Body {
    /// One for each pointer.
    pub accesses: Vec<TypedAccess>,
    /// Each value and its carrier dtype, operands first.
    pub terms: Vec<(Term, DType)>,
    /// What is written where.
    pub stores: Vec<Store>,
    /// See [`stridefuse_lanes::Leaf::strip`].
    pub strip: Option<usize>,
    /// See [`stridefuse_lanes::Leaf::narrowest`].
    pub narrowest: Width,
    /// Whether the body loads from a buffer that it stores to.
    pub in_place: bool,
    /// See [`stridefuse_lanes::Leaf::is_serial`].
    pub is_serial: bool,
    /// Memory to fetch before it is needed.
    pub prefetches: Vec<Prefetch>,
    /// Whether stores should bypass the cache.
    pub streams: bool,
}

impl Body {
    /// Whether it only moves consecutive elements from access 0 to access 1.
    pub fn is_plain_copy(&self) -> bool {
        let [(Term::Load(load), _)] = &self.terms[..] else { return false };
        let [store] = &self.stores[..] else { return false };
        let [source, target] = &self.accesses[..] else { return false };
        let whole = |access| Slot { access, part: 0, offset: None, displacement: 0 };
        let is_one_move = *load == whole(0) && store.slot == whole(1) && store.fold.is_none();
        let is_consecutive = source.class == Class::Unit && target.class == Class::Unit;
        is_one_move && is_consecutive && source.dtype == target.dtype && self.strip.is_none()
    }

    /// How many of its stores are reductions.
    pub fn folds(&self) -> usize {
        self.stores.iter().filter(|store| store.fold.is_some()).count()
    }

    /// The consecutive elements that an access has in one iteration.
    pub fn run(&self, access: usize) -> usize {
        let TypedAccess { class, spans_strip, .. } = self.accesses[access];
        self.strip.filter(|_| spans_strip).unwrap_or(class.parts())
    }

    /// Each slot that it loads.
    pub fn loads(&self) -> impl Iterator<Item = Slot> {
        self.terms.iter().filter_map(|(term, _)| match term {
            Term::Load(slot) => Some(*slot),
            _ => None,
        })
    }

    /// Each slot that it loads or stores.
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.loads().chain(self.stores.iter().map(|store| store.slot))
    }
}

/// The terms of a body that is being written, each once.
#[derive(Default)]
pub(crate) struct Terms {
    pub list: Vec<(Term, DType)>,
    known: FxHashMap<(Term, DType), TermId>,
}

impl Terms {
    pub fn add(&mut self, term: Term, dtype: DType) -> TermId {
        *self.known.entry((term, dtype)).or_insert_with_key(|key| {
            self.list.push(key.clone());
            self.list.len() as TermId - 1
        })
    }
}
