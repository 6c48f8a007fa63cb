//! About how many vector instructions a body takes, on 32-bit lanes.

use super::{Body, Calc, Term};
use stridefuse_ir::DType;
use stridefuse_ir::op::{BinaryOp, UnaryOp};

impl Calc {
    /// The cost on operands of `dtype`, the last of which may be a literal.
    pub fn cost(self, dtype: DType, ends_in_literal: bool) -> u32 {
        use {BinaryOp as B, UnaryOp as U};
        let cost = match self {
            Self::Unary(U::Neg | U::Abs | U::Not | U::Sign | U::Relu | U::IsNan | U::IsInf)
            | Self::Unary(U::Round | U::Floor | U::Ceil | U::Trunc) => 1,
            Self::Unary(U::Sqrt | U::Recip | U::Rsqrt) | Self::Binary(B::Div) => 5,
            Self::Binary(B::Rem | B::Mod | B::FloorDiv) if ends_in_literal && !dtype.is_float() => {
                10
            }
            // Most literal exponents are small.
            Self::LiteralPower => 20,
            Self::Unary(U::Exp | U::Exp2) => 15,
            Self::Unary(_) | Self::Binary(B::Rem | B::Mod | B::FloorDiv | B::Atan2) => 30,
            Self::Binary(B::Pow) => 100,
            Self::Cast(_) | Self::Rank | Self::Unrank => 2,
            Self::ToBits(stored) | Self::FromBits(stored) if stored.size() < 4 => 10,
            _ => 1,
        };
        if dtype.size() == 8 { 2 * cost } else { cost }
    }
}

impl Body {
    /// The cost of one iteration, with its loads and stores.
    pub fn cost(&self) -> u32 {
        let cost_of = |(term, _): &(Term, DType)| match term {
            Term::Calc(calc, operands) => {
                let (_, dtype) = self.terms[operands[0] as usize];
                let (last, _) = &self.terms[operands[operands.len() - 1] as usize];
                calc.cost(dtype, matches!(last, Term::Constant(_)))
            }
            Term::Load(_) => 1,
            Term::Constant(_) | Term::Counter(_) => 0,
        };
        self.terms.iter().map(cost_of).sum::<u32>() + self.stores.len() as u32
    }
}
