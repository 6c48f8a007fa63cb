//! Numbers as a graph's author writes them.

use crate::{DType, Error, ErrorKind, Result};
use std::hash::{Hash, Hasher};

/// A number that has no dtype yet. It takes that of the operands beside it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Literal {
    /// `true` or `false`.
    Bool(bool),
    /// A number written without a point or an exponent.
    Int(i128),
    /// Any other number, rounded once to each width: decimal text that went through `f64` to
    /// `f32` would round twice.
    Float(f32, f64),
}

impl Literal {
    /// The literal as *carrier bits* of `dtype`: those of an `f32` or `f64`, or an integer
    /// extended to 64 bits by its own signedness.
    pub fn bits(self, dtype: DType) -> Result<u64> {
        let refuse = |found: &dyn std::fmt::Display| {
            Error::new(ErrorKind::DType, format_args!("a literal that {dtype} can hold"), found)
        };
        let integer = match (self, dtype.carrier()) {
            (Self::Bool(value), DType::Bool) => value.into(),
            (Self::Bool(value), _) => return Err(refuse(&value)),
            (Self::Float(value, _), DType::F32) => return Ok(value.to_bits().into()),
            (Self::Float(_, value), DType::F64) => return Ok(value.to_bits()),
            (Self::Int(value), DType::F32) => return Ok((value as f32).to_bits().into()),
            (Self::Int(value), DType::F64) => return Ok((value as f64).to_bits()),
            (Self::Int(value), _) => value,
            (Self::Float(_, value), _) if value.fract() == 0.0 && value.abs() < 1e30 => {
                value as i128
            }
            (Self::Float(_, value), _) => {
                return Err(refuse(&value).with_help("`cast` the other operand to a float"));
            }
        };
        match dtype.integer_range() {
            Some((low, high)) if (low..=high).contains(&integer) => Ok(integer as u64),
            _ => Err(refuse(&integer)),
        }
    }
}

impl From<f64> for Literal {
    fn from(value: f64) -> Self {
        Self::Float(value as f32, value)
    }
}

/// An `f64` attribute. It compares and hashes by its bits, so that 0.0 and -0.0 stay apart.
#[derive(Clone, Copy, Debug)]
pub struct Real(pub f64);

impl PartialEq for Real {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Real {}

impl Hash for Real {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}
