//! The instructions.

#[cfg(doc)]
use super::{Abilities, Class, Element, Leaf};
use smallvec::SmallVec;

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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Width {
    /// A byte. See [`Leaf::narrowest`].
    W8,
    /// An integer of up to 16 bits. See [`Leaf::narrowest`].
    W16,
    /// An `f32`, or an integer of up to 32 bits.
    #[default]
    W32,
    /// An `f64`, or an integer of 64 bits.
    W64,
}

impl Width {
    /// 8, 16, 32 or 64.
    pub const fn bits(self) -> u32 {
        8 << self as u32
    }

    /// 1, 2, 4 or 8.
    pub const fn bytes(self) -> usize {
        1 << self as usize
    }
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
    /// A signed integer to the nearest float. For 64 bits it takes [`Abilities::all_integers`].
    IntToFloat,
    /// The reverse, toward zero. The lane is unspecified if that is out of range; nothing traps.
    FloatToInt,
    /// [`Self::IntToFloat`] for an unsigned integer. Only with [`Abilities::all_integers`].
    UnsignedToFloat,
    /// [`Self::FloatToInt`] for an unsigned integer. Only with [`Abilities::all_integers`].
    FloatToUnsigned,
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
    /// An `f32` rounded to binary16, as an `f32`. Only with [`Abilities::f16`].
    RoundToHalf,
    /// An `f32` rounded to bfloat16, as an [`Element::U16`]. The lane is unspecified for a
    /// subnormal. Only with [`Abilities::bf16`].
    ToBf16,
    /// The mask of the `f32` lanes that [`Self::ToBf16`] cannot take. Only beside that.
    IsSubnormal,
}

impl Unary {
    /// The widths of the operand and the result, unless the op keeps either width.
    pub const fn widths(self) -> Option<(Width, Width)> {
        match self {
            Self::Sqrt | Self::Nearest | Self::Floor | Self::Ceil | Self::Trunc => None,
            Self::IntToFloat | Self::FloatToInt => None,
            Self::UnsignedToFloat | Self::FloatToUnsigned => None,
            Self::RoundToHalf | Self::ToBf16 | Self::IsSubnormal => Some((Width::W32, Width::W32)),
            Self::Promote | Self::SignExtend | Self::ZeroExtend => Some((Width::W32, Width::W64)),
            Self::Demote | Self::Narrow => Some((Width::W64, Width::W32)),
        }
    }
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
    /// The upper half of the unsigned product.
    MulHigh,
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
        /// Which of the lane's elements, in a [`Class::Grouped`] access.
        part: u8,
        /// Signed elements to add to each lane's address. Only if the access has one part.
        offset: Option<Value>,
        /// A number of elements that the code adds, so that one pointer serves several places. Only in an access
        /// that [allows it](Leaf::allows_displacements).
        displacement: u32,
    },
    /// That strip of the [`Sums`](super::Sums), once the row has ended.
    Sum(usize),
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
    /// `Dot(bits, a, b, c)`: `c` plus the four products of the unsigned bytes of `a` and the signed bytes
    /// of `b`, in 32 bits that wrap. Each byte of `a` fits so many `bits`.
    Dot(u8, Value, Value, Value),
    /// `Select(mask, a, b)`: `a` where the mask is set, otherwise `b`. All have one width.
    Select(Value, Value, Value),
    /// The same as `Select`, but the mask is seldom set and `a` is costly. A back end takes `b`
    /// without computing `a`, tests the mask before it stores anything, and starts the step again
    /// in full if a lane has it set.
    Rare(Value, Value, Value),
}

impl Inst {
    /// The load of the element that the pointer of `access` is at.
    pub const fn load(access: usize) -> Self {
        Self::Load { access, part: 0, offset: None, displacement: 0 }
    }

    /// Whether it can work on lanes of this `width`, which is 8 or 16 bits.
    pub fn fits(&self, width: Width) -> bool {
        use Binary::*;
        match *self {
            Self::Const(_) | Self::Shift(..) | Self::Select(..) => true,
            Self::Load { offset, .. } => offset.is_none(),
            Self::Binary(Mul, ..) => width == Width::W16,
            Self::Binary(op, ..) => {
                matches!(op, Add | Sub | SMin | SMax | Eq | SGt | And | AndNot | Or | Xor)
            }
            _ => false,
        }
    }

    /// The values that the instruction reads.
    pub fn operands(&self) -> SmallVec<[Value; 3]> {
        match *self {
            Self::Const(_) | Self::Address(_) | Self::Sum(_) => SmallVec::new(),
            Self::Load { offset, .. } => offset.into_iter().collect(),
            Self::Unary(_, a) | Self::Shift(_, a, _) => SmallVec::from_slice(&[a]),
            Self::Binary(_, a, b) => SmallVec::from_slice(&[a, b]),
            Self::Fma(_, a, b, c) | Self::Dot(_, a, b, c) => [a, b, c].into(),
            Self::Select(a, b, c) | Self::Rare(a, b, c) => [a, b, c].into(),
        }
    }
}
