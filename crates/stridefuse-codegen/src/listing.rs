//! Generated code as text.

use stridefuse_lanes::Leaf;

use crate::x86::Convention;
use crate::{CodegenError, Emitter, cranelift, x86};

/// The machine that a listing is for. A named one gives the same text on every host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// This machine.
    Host,
    /// x86-64 Linux with AVX2 and FMA. On other hosts, Cranelift needs the `cross` feature for it.
    X86_64V3,
    /// The same with AVX-512 F, VL, BW and DQ.
    X86_64V4,
    /// aarch64 Linux with the dot product extension, as Neoverse N1 has. On other hosts it needs the `cross` feature.
    Aarch64,
}

/// The leaf in Cranelift's IR.
pub fn clif(leaf: &Leaf, target: Target) -> Result<String, CodegenError> {
    Emitter::Cranelift.accept(leaf)?;
    Ok(cranelift::clif(leaf, &*cranelift::isa(target)?))
}

/// The leaf's machine instructions.
pub fn assembly(emitter: Emitter, leaf: &Leaf, target: Target) -> Result<String, CodegenError> {
    emitter.accept(leaf)?;
    match (emitter, target) {
        (Emitter::Cranelift, _) => cranelift::assembly(leaf, &*cranelift::isa(target)?),
        (Emitter::X86(isa), Target::Host) => Ok(x86::emit(leaf, isa, Convention::HOST).to_string()),
        (_, Target::Aarch64) => Err(CodegenError::Target(format!("aarch64 has no {emitter}"))),
        (Emitter::X86(isa), _) => Ok(x86::emit(leaf, isa, Convention::SystemV).to_string()),
    }
}
