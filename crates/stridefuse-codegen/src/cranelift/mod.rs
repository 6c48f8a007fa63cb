//! The portable back end.
//!
//! Cranelift's optimizer is off, as it would undo the interleaving. So whatever should happen
//! outside a loop is placed there by hand.

mod arithmetic;
mod dots;
mod isa;
mod libcalls;
mod loops;
mod memory;
mod translator;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{AbiParam, Block, Signature, types};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CompiledCode, Context};
use cranelift_module::{FuncId, ModuleReloc};
use stridefuse_lanes::Leaf;

#[cfg(all(test, target_arch = "x86_64"))]
pub(crate) use isa::with_settings;
pub(crate) use isa::{host_isa, isa};
pub(crate) use libcalls::libcall;

use crate::CodegenError;
use crate::code::Image;

/// Cranelift has no wider vectors on any target.
pub(crate) const VECTOR_BYTES: usize = 16;

/// The machine that Cranelift's code runs on, which is x86-64 or else aarch64.
pub(crate) fn machine(is_x86: bool) -> stridefuse_lanes::Machine {
    stridefuse_lanes::Machine {
        vector_bytes: VECTOR_BYTES,
        registers: if is_x86 { 16 } else { 32 },
        ..Default::default()
    }
}

/// The signature of [`crate::Entry`].
pub(crate) fn signature(isa: &dyn TargetIsa) -> Signature {
    let mut signature = Signature::new(isa.default_call_conv());
    signature.params = vec![AbiParam::new(types::I64); 3];
    signature
}

pub(crate) fn compile(leaf: &Leaf, isa: &dyn TargetIsa) -> Result<Image, CodegenError> {
    let mut context = Context::for_function(loops::translate(leaf, isa).0);
    let code = run(&mut context, isa)?;
    let relocate = |reloc| ModuleReloc::from_mach_reloc(reloc, &context.func, FuncId::from_u32(0));
    let relocations = code.buffer.relocs().iter().map(relocate).collect();
    Ok(Image { bytes: code.code_buffer().to_vec(), entry: 0, relocations })
}

/// The function as CLIF that still parses, with the name of each loop in a comment.
pub(crate) fn clif(leaf: &Leaf, isa: &dyn TargetIsa) -> String {
    let (mut function, names) = loops::translate(leaf, isa);
    function.dfg.resolve_all_aliases();
    let name = |line: &str| {
        let label = line.strip_prefix("block")?.split(['(', ':', ' ']).next()?;
        let block = Block::with_number(label.parse().ok()?)?;
        names.iter().find(|named| named.0 == block).map(|named| named.1)
    };
    let annotate = |line| match name(line) {
        Some(name) => format!("; {name}:\n{line}\n"),
        None => format!("{line}\n"),
    };
    function.to_string().lines().map(annotate).collect()
}

pub(crate) fn assembly(leaf: &Leaf, isa: &dyn TargetIsa) -> Result<String, CodegenError> {
    let mut context = Context::for_function(loops::translate(leaf, isa).0);
    context.set_disasm(true);
    let text = run(&mut context, isa)?.vcode.unwrap_or_default();
    let instructions = text.lines().filter(|line| !line.trim_start().starts_with("unwind "));
    Ok(instructions.flat_map(|line| [line, "\n"]).collect())
}

fn run(context: &mut Context, isa: &dyn TargetIsa) -> Result<CompiledCode, CodegenError> {
    context
        .compile(isa, &mut ControlPlane::default())
        .map_err(|error| CodegenError::Compile(format!("{:?}", error.inner)))?;
    Ok(context.take_compiled_code().expect("just compiled"))
}
