//! The text form (`.sf`): [`parse`] reads it, and a [`Graph`](crate::Graph) displays as it.

mod arguments;
mod cursor;
mod names;
mod ops;
mod print;
mod statements;

pub use statements::parse;

/// What an attribute is when the text leaves it out.
mod default {
    use crate::{Axis, DType, Real};

    pub const AXIS: Axis = Axis(-1);
    pub const BASE: Real = Real(10000.0);
    pub const EPS: Real = Real(1e-5);
    pub const IOTA_DTYPE: DType = DType::I32;
    pub const SLOPE: Real = Real(0.01);
}

/// The bits that `nan` stands for. Rust does not promise those of its own constants.
const NAN_F32: u32 = 0x7fc0_0000;
const NAN_F64: u64 = 0x7ff8_0000_0000_0000;
