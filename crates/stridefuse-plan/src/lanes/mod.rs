//! Lanes: the body of a loop as straight-line SSA, for a vector of any length.
//!
//! A value is 32 or 64 bits in each lane, with no type: each instruction says how it reads them.
//! No instruction looks at another lane, so the vector length cannot change a result. A *mask* has
//! all bits set or all clear in each lane.
//!
//! # The loops around a body
//!
//! A back end turns a [`Leaf`] into `extern "C" fn(pointers, steps, counts)`, where
//! `pointers: *const usize` has the first address of each access, `steps: *const [isize; 3]` has
//! three byte distances for each access, and `counts: *const [usize; 3]` has no zero. It runs:
//!
//! ```text
//! repeat counts[2]:
//!     repeat counts[1]:                       # one row
//!         repeat counts[0]:                   # vectorized
//!             the body: every load, then every store
//!             pointer[a] += steps[a][0]       # equals what the access's class says
//!         store the fold
//!         pointer[a] += steps[a][1]
//!     pointer[a] += steps[a][2]
//! ```
//!
//! It writes no byte but those of the elements it stores. It reads no byte outside the span from
//! the first to the last element that an access has in the row. Addresses have only the element's
//! alignment. Within a row, no element is loaded after an earlier iteration has stored it.

mod builder;
mod print;
mod verify;

pub use builder::{Builder, Float, Int, Lane, Mask, Splat};

use smallvec::SmallVec;

/// The bytes of accumulators that a [`Fold`] has on every machine.
pub const FOLD_BYTES: usize = 128;

/// The result of the instruction at this position in [`Leaf::insts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

impl Value {
    /// The position in [`Leaf::insts`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The bits in one lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    /// An `f32`, or an integer of up to 32 bits.
    W32,
    /// An `f64`, or an integer of 64 bits.
    W64,
}

impl Width {
    /// 32 or 64.
    pub const fn bits(self) -> u32 {
        match self {
            Self::W32 => 32,
            Self::W64 => 64,
        }
    }
}

/// How one element is kept in memory. A narrow integer is extended to 32 bits on load, and must be
/// within the element's range on store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    /// One byte, zero-extended.
    U8,
    /// One byte, sign-extended.
    I8,
    /// Two bytes, zero-extended.
    U16,
    /// Two bytes, sign-extended.
    I16,
    /// A binary16 that is an `f32` in its lane. Only for back ends that convert in hardware.
    F16,
    /// Four bytes.
    B32,
    /// Eight bytes.
    B64,
}

impl Element {
    /// Bytes in memory.
    pub const fn size(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 => 2,
            Self::B32 => 4,
            Self::B64 => 8,
        }
    }

    /// The width of the lane that holds it.
    pub const fn width(self) -> Width {
        if matches!(self, Self::B64) { Width::W64 } else { Width::W32 }
    }
}

/// How an access moves from one lane to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// One element forward.
    Unit,
    /// One element back.
    Reversed,
    /// Not at all. For loads, and for the result of a fold.
    Splat,
    /// Two elements forward, of which only the first belongs to the access. For loads.
    EveryOther,
    /// Two elements forward, which are parts 0 and 1 of the access.
    Paired,
    /// By the distance in `steps`.
    Strided,
}

impl Class {
    /// The elements from one lane to the next, if the class fixes that.
    pub const fn stride(self) -> Option<isize> {
        match self {
            Self::Unit => Some(1),
            Self::Reversed => Some(-1),
            Self::Splat => Some(0),
            Self::EveryOther | Self::Paired => Some(2),
            Self::Strided => None,
        }
    }
}

/// One pointer that the loops advance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// What it points to.
    pub element: Element,
    /// How it moves along a row.
    pub class: Class,
}

/// An instruction on one value. The result has the operand's width unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// Square root.
    Sqrt,
    /// To the nearest integer, ties to even.
    Nearest,
    /// Down to an integer.
    Floor,
    /// Up to an integer.
    Ceil,
    /// Toward zero to an integer.
    Trunc,
    /// `i32` to `f32`.
    IntToFloat,
    /// `f32` to `i32`, toward zero. The lane is unspecified if that is out of range; nothing traps.
    FloatToInt,
    /// `f32` to `f64`.
    Promote,
    /// `f64` to `f32`.
    Demote,
    /// 32 bits to 64, copying the sign.
    SignExtend,
    /// 32 bits to 64, with zeros.
    ZeroExtend,
    /// The low 32 of 64 bits.
    Narrow,
    /// An `f32` rounded to binary16, as an `f32`. Only where [`Element::F16`] is.
    RoundToHalf,
}

/// An instruction on two values of one width, which is also the result's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    /// Float sum.
    FAdd,
    /// Float difference.
    FSub,
    /// Float product.
    FMul,
    /// Float quotient.
    FDiv,
    /// `if a < b { a } else { b }`: `b` when either is NaN or both are zeros.
    FMin,
    /// `if a > b { a } else { b }`: `b` when either is NaN or both are zeros.
    FMax,
    /// The mask of `a == b` as floats.
    FEq,
    /// The mask of `a != b` as floats, which holds for NaN.
    FNe,
    /// The mask of `a < b` as floats.
    FLt,
    /// The mask of `a <= b` as floats.
    FLe,
    /// Wrapping sum.
    Add,
    /// Wrapping difference.
    Sub,
    /// Wrapping product.
    Mul,
    /// The lesser as signed integers.
    SMin,
    /// The greater as signed integers.
    SMax,
    /// The mask of equal bits.
    Eq,
    /// The mask of `a > b` as signed integers.
    SGt,
    /// `a & b`.
    And,
    /// `a & !b`.
    AndNot,
    /// `a | b`.
    Or,
    /// `a ^ b`.
    Xor,
    /// `a << b`, or 0 if `b` as an unsigned integer is the width or more.
    Shl,
    /// `a >> b` with zeros, or 0 if `b` as an unsigned integer is the width or more.
    Shr,
    /// The unsigned quotient, for 64 bits only. No lane of `b` may be 0, whatever was loaded.
    UDiv,
}

/// A shift by a constant below the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shift {
    /// Left.
    Left,
    /// Right, with zeros.
    Right,
    /// Right, copying the sign.
    RightSigned,
}

/// The signs in a fused multiply-add.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fused {
    /// `a * b + c`.
    MulAdd,
    /// `a * b - c`.
    MulSub,
    /// `c - a * b`.
    NegMulAdd,
}

/// One instruction. NaN results may have any sign and payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Inst {
    /// These bits in every lane.
    Const(u64),
    /// Each lane's element.
    Load {
        /// The position in [`Leaf::accesses`].
        access: usize,
        /// 1 for the second element of a [`Class::Paired`] access, otherwise 0.
        part: u8,
        /// Bytes to add to each lane's address, 64 bits wide. Never with `Paired`.
        offset: Option<Value>,
    },
    /// Each lane's address in this access, cut to the width. The access is a counter of
    /// [`Element::U8`], `Unit`, `Splat` or `Strided`, and no memory is behind it.
    Address(usize),
    /// See [`Unary`].
    Unary(Unary, Value),
    /// See [`Binary`].
    Binary(Binary, Value, Value),
    /// See [`Shift`].
    Shift(Shift, Value, u8),
    /// A product and a sum with one rounding.
    Fma(Fused, Value, Value, Value),
    /// `Select(mask, a, b)`: `a` where the mask is set, otherwise `b`. All have one width.
    Select(Value, Value, Value),
    /// The same as `Select`, but the mask is seldom set and `a` is costly. A back end takes `b`
    /// without computing `a`, tests the mask before it stores anything, and starts the step again
    /// in full if a lane has it set.
    Rare(Value, Value, Value),
}

impl Inst {
    /// The values that the instruction reads.
    pub fn operands(&self) -> SmallVec<[Value; 3]> {
        match *self {
            Self::Const(_) | Self::Address(_) => SmallVec::new(),
            Self::Load { offset, .. } => offset.into_iter().collect(),
            Self::Unary(_, a) | Self::Shift(_, a, _) => SmallVec::from_slice(&[a]),
            Self::Binary(_, a, b) => SmallVec::from_slice(&[a, b]),
            Self::Fma(_, a, b, c) | Self::Select(a, b, c) | Self::Rare(a, b, c) => [a, b, c].into(),
        }
    }
}

/// Writes each lane's element. Its access is never `Splat` or `EveryOther`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Store {
    /// The position in [`Leaf::accesses`]. Loads may use the same access.
    pub access: usize,
    /// What is written.
    pub value: Value,
    /// Part 1, exactly if the access is [`Class::Paired`].
    pub second: Option<Value>,
    /// Bytes to add to each lane's address, 64 bits wide. Never with `Paired`.
    pub offset: Option<Value>,
}

/// Reduces each row to one element, in an order that is the same on every machine.
///
/// There are `n` accumulators, [`FOLD_BYTES`] in all, which start as `identity`. Element `k` of the
/// row joins accumulator `k % n` as `op(element, accumulator)`. At the end the upper half of the
/// accumulators joins the lower half, until one is left. `op` commutes and leaves an accumulator as
/// it is when given `identity`, so rotating the accumulators does not change the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fold {
    /// Where the result goes: a `Splat` access of `B32` or `B64`.
    pub access: usize,
    /// What is reduced.
    pub value: Value,
    /// `FAdd`, `FMax`, `Add` or `SMax`.
    pub op: Binary,
    /// The bits that accumulators start with.
    pub identity: u64,
}

/// A hint to fetch the memory that an access is about to pass. It may point anywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Prefetch {
    /// The position in [`Leaf::accesses`] of one whose class has a stride.
    pub access: usize,
    /// The bytes from its pointer.
    pub ahead: i32,
}

/// The body of a loop nest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Leaf {
    /// The pointers, in the order of the call's `pointers` and `steps`.
    pub accesses: Vec<Access>,
    /// Each instruction and the width of its result, operands first.
    pub insts: Vec<(Inst, Width)>,
    /// The stores. A leaf has these or a fold, not both.
    pub stores: Vec<Store>,
    /// The reduction.
    pub fold: Option<Fold>,
    /// Whether running an element twice does no harm, so that a row may end with a vector that
    /// overlaps the one before it.
    pub idempotent: bool,
    /// Hints, which a back end may ignore.
    pub prefetches: Vec<Prefetch>,
    /// A hint that stores should bypass the cache. Only if all are `Unit`, of `B32` or `B64`, and
    /// without an offset.
    pub streams: bool,
}

impl Leaf {
    /// For each value, whether it is the same all along a row, and so can be computed before it.
    pub fn row_invariants(&self) -> Vec<bool> {
        let mut invariant: Vec<bool> = Vec::with_capacity(self.insts.len());
        for (inst, _) in &self.insts {
            let stays = match *inst {
                Inst::Load { access, .. } | Inst::Address(access) => {
                    self.accesses[access].class == Class::Splat
                }
                _ => true,
            };
            invariant
                .push(stays && inst.operands().iter().all(|operand| invariant[operand.index()]));
        }
        invariant
    }
}
