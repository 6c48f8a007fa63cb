//! Cranelift's targets and settings.

use std::sync::OnceLock;

use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use target_lexicon::triple;

use crate::{CodegenError, Target};

pub(crate) fn host_isa() -> Result<OwnedTargetIsa, CodegenError> {
    static HOST: OnceLock<Result<OwnedTargetIsa, CodegenError>> = OnceLock::new();
    let detect = || {
        if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
            return Err(refused("the host is neither x86-64 nor aarch64"));
        }
        with_settings(cranelift_native::builder().map_err(refused)?)
    };
    HOST.get_or_init(detect).clone()
}

pub(crate) fn isa(target: Target) -> Result<OwnedTargetIsa, CodegenError> {
    let lookup = |triple: target_lexicon::Triple| {
        let missing = format!("{} needs the `cross` feature", triple.architecture);
        isa::lookup(triple).map_err(|_| refused(missing))
    };
    match target {
        Target::Host => host_isa(),
        Target::X86_64V3 | Target::X86_64V4 => {
            let mut builder = lookup(triple!("x86_64-unknown-linux-gnu"))?;
            let preset = if target == Target::X86_64V3 { "x86-64-v3" } else { "x86-64-v4" };
            // The presets leave out AVX itself.
            for feature in [preset, "has_avx"] {
                builder.enable(feature).map_err(refused)?;
            }
            with_settings(builder)
        }
        Target::Aarch64 => {
            let mut builder = lookup(triple!("aarch64-unknown-linux-gnu"))?;
            builder.enable("has_dotprod").map_err(refused)?;
            with_settings(builder)
        }
    }
}

pub(crate) fn with_settings(builder: isa::Builder) -> Result<OwnedTargetIsa, CodegenError> {
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", "none"),
        ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
        ("unwind_info", "false"),
        // Library functions may be further from the code than a relative call reaches.
        ("use_colocated_libcalls", "false"),
        ("is_pic", "false"),
    ] {
        flags.set(name, value).map_err(refused)?;
    }
    builder.finish(settings::Flags::new(flags)).map_err(refused)
}

fn refused(reason: impl ToString) -> CodegenError {
    CodegenError::Target(reason.to_string())
}
