//! How a leaf reaches memory.

use super::Width;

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
    /// A binary16 that is an `f32` in its lane. Only with [`Conversions::f16`](super::Conversions).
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
