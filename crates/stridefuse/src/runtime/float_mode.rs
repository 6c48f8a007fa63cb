//! Runs work in the default floating-point mode, whatever the host has set on the thread.
//!
//! PyTorch's `set_flush_denormal`, audio hosts and libraries built with `-ffast-math` turn on
//! flush-to-zero. A result would then depend on which thread ran which tile.

#[cfg(target_arch = "x86_64")]
mod register {
    use std::arch::asm;

    /// MXCSR with all exceptions masked, rounding to nearest, and subnormals kept.
    pub const DEFAULT: u32 = 0x1f80;
    /// The lowest six bits only record which exceptions have happened.
    pub const CONTROL_BITS: u32 = !0x3f;

    #[inline]
    pub fn read() -> u32 {
        let mut mode = 0;
        // SAFETY: it writes four bytes, to `mode`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack, preserves_flags)) };
        mode
    }

    /// # Safety
    /// It is the default, or the mode that the host had.
    pub unsafe fn write(mode: u32) {
        // SAFETY: it reads four bytes, from `mode`, which has no reserved bit set.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const mode, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    /// FPCR.
    pub const DEFAULT: u64 = 0;
    pub const CONTROL_BITS: u64 = !0;

    #[inline]
    pub fn read() -> u64 {
        let mode;
        // SAFETY: it only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) mode, options(nostack, preserves_flags)) };
        mode
    }

    /// # Safety
    /// It is the default, or the mode that the host had.
    pub unsafe fn write(mode: u64) {
        // SAFETY: the caller's promise.
        unsafe { asm!("msr fpcr, {}", in(reg) mode, options(nostack)) };
    }
}

/// Puts the host's mode back afterwards, also on a panic.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline]
pub fn in_default_mode<T>(work: impl FnOnce() -> T) -> T {
    struct Restore<F: Fn()>(F);
    impl<F: Fn()> Drop for Restore<F> {
        fn drop(&mut self) {
            self.0();
        }
    }

    let hosts = register::read();
    let _restore = (hosts & register::CONTROL_BITS != register::DEFAULT).then(|| {
        // SAFETY: these are the two modes that may be written. Rust assumes the first anyway.
        unsafe {
            register::write(register::DEFAULT);
            Restore(move || register::write(hosts))
        }
    });
    work()
}

/// Other CPUs have no JIT, and their modes are not known.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub fn in_default_mode<T>(work: impl FnOnce() -> T) -> T {
    work()
}
