//! A host that has turned on flush-to-zero.

use std::hint::black_box;

/// Sets or clears flush-to-zero, for operands and for results, on this thread.
pub fn set_flush_to_zero(is_on: bool) {
    #[cfg(target_arch = "x86_64")]
    {
        let mode: u32 = if is_on { 0x9fc0 } else { 0x1f80 };
        // SAFETY: it is a valid MXCSR, and the callers do no arithmetic of their own while it is on.
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const mode) };
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above, for FPCR.
    unsafe {
        std::arch::asm!("msr fpcr, {}", in(reg) u64::from(is_on) << 24)
    };
}

/// Whether this thread flushes to zero.
pub fn is_flushing_to_zero() -> bool {
    black_box(black_box(f32::MIN_POSITIVE) / black_box(2.0)).to_bits() == 0
}

/// Runs `work` with flush-to-zero on, and asserts that it is still on afterwards.
pub fn with_flush_to_zero<T>(work: impl FnOnce() -> T) -> T {
    set_flush_to_zero(true);
    let result = work();
    let is_still_on = is_flushing_to_zero();
    set_flush_to_zero(false);
    assert!(is_still_on, "the host's floating-point mode was not restored");
    result
}
