//! The AVX2 back end, which is not written yet: `Emitter::Avx2` is unsupported everywhere.
#![allow(dead_code)]
use crate::CodegenError;
pub(crate) enum Convention {
    SystemV,
}
impl Convention {
    pub const HOST: Self = Self::SystemV;
}
pub(crate) struct Program;
impl std::fmt::Display for Program {
    fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Ok(())
    }
}
impl Program {
    pub fn encode(&self) -> Result<crate::code::Image, CodegenError> {
        Err(CodegenError::Unsupported(crate::Emitter::Avx2))
    }
}
pub(crate) fn emit(_: &stridefuse_plan::lanes::Leaf, _: Convention) -> Program {
    Program
}
