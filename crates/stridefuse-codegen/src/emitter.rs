//! The back ends, and what each can do.

use std::fmt;

use stridefuse_lanes::{Binary, Inst, Leaf, Machine};

use crate::{CodegenError, Isa, Target, cranelift};

/// A way to turn a leaf into machine code. All give the same bits, NaN payloads aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Emitter {
    /// Cranelift, with 128-bit vectors, on x86-64 and aarch64.
    Cranelift,
    /// Wider vectors, on x86-64.
    X86(Isa),
}

impl Emitter {
    /// Whether this machine can run the emitter's code.
    pub fn is_supported(self) -> bool {
        match self {
            Self::Cranelift => cranelift::host_isa().is_ok(),
            Self::X86(isa) => isa.is_supported(),
        }
    }

    /// Another emitter, if that is faster on this machine for a call that only waits for memory.
    pub fn for_waiting(self) -> Option<Self> {
        matches!(self, Self::X86(isa) if isa.slows_the_host()).then_some(Self::X86(Isa::AVX2))
    }

    /// The machine that its code for `target` runs on.
    pub fn machine(self, target: Target) -> Machine {
        match (self, target) {
            (Self::X86(isa), _) => isa.machine(),
            (Self::Cranelift, Target::Host) => cranelift::machine(cfg!(target_arch = "x86_64")),
            (Self::Cranelift, _) => cranelift::machine(target != Target::Aarch64),
        }
    }

    /// Why the emitter cannot compile this leaf, if it cannot.
    pub fn declines(self, leaf: &Leaf) -> Option<&'static str> {
        let divides = |(inst, _): &(Inst, _)| matches!(inst, Inst::Binary(Binary::UDiv, ..));
        let machine = self.machine(Target::Host);
        if !machine.abilities.cover(leaf) {
            Some("it lacks one of the abilities")
        } else if self != Self::Cranelift && leaf.insts.iter().any(divides) {
            Some("x86 has no vector division of integers")
        } else if self != Self::Cranelift && leaf.folds.len() > machine.registers / 8 {
            Some("its registers cannot hold so many reductions")
        } else {
            None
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
            Self::X86(Isa::Avx2 { .. }) => "avx2",
            Self::X86(Isa::Avx512(_)) => "avx512",
        })
    }
}
