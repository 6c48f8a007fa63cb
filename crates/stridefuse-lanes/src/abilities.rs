//! The instructions that only some back ends have.

use super::{Element, Inst, Leaf, Multiplication, Unary, Width};

/// What a back end does in hardware. For the rest, lowering writes plain arithmetic that gives
/// the same bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Abilities {
    /// Between `f32` and binary16.
    pub f16: bool,
    /// From `f32` to bfloat16.
    pub bf16: bool,
    /// Whether [`Multiplication::Bf16Pairs`] exists, and beats two FMAs.
    pub bf16_dots: bool,
    /// Between floats and integers that are unsigned or have 64 bits.
    pub all_integers: bool,
    /// Whether a chain of [`Inst::Dot`]s adds up in 16 bits, so that two of four bits beat one of eight.
    pub short_dots: bool,
}

impl Abilities {
    /// Whether the leaf needs no others.
    pub fn cover(self, leaf: &Leaf) -> bool {
        let has = |&(inst, width): &(Inst, Width)| match inst {
            Inst::Unary(Unary::RoundToHalf, _) => self.f16,
            Inst::Unary(Unary::ToBf16 | Unary::IsSubnormal, _) => self.bf16,
            Inst::Unary(Unary::UnsignedToFloat | Unary::FloatToUnsigned, _) => self.all_integers,
            Inst::Unary(Unary::IntToFloat | Unary::FloatToInt, _) => {
                width == Width::W32 || self.all_integers
            }
            _ => true,
        };
        let has_pairs =
            leaf.sums.as_ref().is_some_and(|sums| sums.multiplication == Multiplication::Bf16Pairs);
        leaf.insts.iter().all(has)
            && (self.bf16_dots || !has_pairs)
            && (self.f16 || leaf.accesses.iter().all(|access| access.element != Element::F16))
    }
}
