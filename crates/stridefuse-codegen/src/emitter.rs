//! The back ends, and what each can do.

use std::fmt;

use stridefuse_plan::lanes::{Binary, Element, Inst, Leaf, Unary};

use crate::{CodegenError, cranelift};

/// A way to turn a leaf into machine code. All give the same bits, NaN payloads aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Emitter {
    /// Cranelift, with 128-bit vectors, on x86-64 and aarch64.
    Cranelift,
    /// 256-bit vectors, on x86-64 with AVX2, FMA and F16C.
    Avx2,
}

impl Emitter {
    /// Whether this machine can run the emitter's code.
    pub fn is_supported(self) -> bool {
        match self {
            Self::Cranelift => cranelift::host_isa().is_ok(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => {
                is_x86_feature_detected!("avx2")
                    && is_x86_feature_detected!("fma")
                    && is_x86_feature_detected!("f16c")
            }
            #[cfg(not(target_arch = "x86_64"))]
            Self::Avx2 => false,
        }
    }

    /// Whether leaves may use [`Element::F16`] and [`Unary::RoundToHalf`].
    pub fn converts_f16(self) -> bool {
        self == Self::Avx2
    }

    /// Why the emitter cannot compile this leaf, if it cannot.
    pub fn declines(self, leaf: &Leaf) -> Option<&'static str> {
        let has = |wanted: fn(&Inst) -> bool| leaf.insts.iter().any(|(inst, _)| wanted(inst));
        match self {
            Self::Cranelift => (has(|inst| matches!(inst, Inst::Unary(Unary::RoundToHalf, _)))
                || leaf.accesses.iter().any(|access| access.element == Element::F16))
            .then_some("Cranelift has no f16 conversion"),
            Self::Avx2 => has(|inst| matches!(inst, Inst::Binary(Binary::UDiv, ..)))
                .then_some("AVX2 has no integer division"),
        }
    }

    pub(crate) fn accept(self, leaf: &Leaf) -> Result<(), CodegenError> {
        self.declines(leaf)
            .map_or(Ok(()), |reason| Err(CodegenError::Declined { emitter: self, reason }))
    }
}

impl fmt::Display for Emitter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cranelift => "cranelift",
            Self::Avx2 => "avx2",
        })
    }
}
