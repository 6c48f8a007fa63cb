//! The dtypes that burn-flex and stridefuse share.

use burn_backend::{BoolStore, DType as BurnDType};
use stridefuse::{DType, Error, ErrorKind, Result};

/// Evaluates `$number` with `$T` as the Rust type of the burn dtype `$dtype`, or else `$bool`.
macro_rules! dispatch {
    ($dtype:expr, $T:ident => $number:expr, bool => $bool:expr) => {
        dispatch!($dtype, $T => $number, bool => $bool;
            F16 half::f16, BF16 half::bf16, F32 f32, F64 f64,
            I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64)
    };
    ($dtype:expr, $T:ident => $number:expr, bool => $bool:expr; $($name:ident $type:ty),*) => {{
        use burn_backend::{BoolStore, DType};
        match $dtype {
            $(DType::$name => {
                type $T = $type;
                $number
            })*
            DType::Bool(BoolStore::Native | BoolStore::U8) => $bool,
            other => Err($crate::dtype::unshared(other)),
        }
    }};
}
pub(crate) use dispatch;

pub fn unshared(dtype: impl std::fmt::Debug) -> Error {
    let expected = "a dtype that both burn-flex and stridefuse compute in";
    Error::new(ErrorKind::DType, expected, format_args!("{dtype:?}"))
}

pub fn to_burn(dtype: DType) -> Result<BurnDType> {
    Ok(match dtype {
        DType::F16 => BurnDType::F16,
        DType::BF16 => BurnDType::BF16,
        DType::F32 => BurnDType::F32,
        DType::F64 => BurnDType::F64,
        DType::I8 => BurnDType::I8,
        DType::I16 => BurnDType::I16,
        DType::I32 => BurnDType::I32,
        DType::I64 => BurnDType::I64,
        DType::U8 => BurnDType::U8,
        DType::U16 => BurnDType::U16,
        DType::U32 => BurnDType::U32,
        DType::U64 => BurnDType::U64,
        DType::Bool => BurnDType::Bool(BoolStore::Native),
        other => return Err(unshared(other)),
    })
}
