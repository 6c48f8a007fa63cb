//! What Cranelift calls on an x86 without FMA or SSE4.1. The process may not export libm's own.

/// The address of the function that has this name in C.
pub(crate) fn libcall(name: &str) -> Option<*const u8> {
    macro_rules! wrap {
        ($float:ty, $method:ident $(, $argument:ident)*) => {{
            extern "C" fn call(x: $float $(, $argument: $float)*) -> $float {
                x.$method($($argument),*)
            }
            call as *const u8
        }};
    }
    Some(match name {
        "fmaf" => wrap!(f32, mul_add, y, z),
        "fma" => wrap!(f64, mul_add, y, z),
        "nearbyintf" => wrap!(f32, round_ties_even),
        "nearbyint" => wrap!(f64, round_ties_even),
        "floorf" => wrap!(f32, floor),
        "floor" => wrap!(f64, floor),
        "ceilf" => wrap!(f32, ceil),
        "ceil" => wrap!(f64, ceil),
        "truncf" => wrap!(f32, trunc),
        "trunc" => wrap!(f64, trunc),
        _ => return None,
    })
}
