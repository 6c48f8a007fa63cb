//! Tensors in DLPack capsules. A capsule is read and never consumed, so its own destructor frees the tensor.

use crate::loan::Loan;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use std::ffi::c_void;
use std::marker::PhantomData;
use stridefuse::{DType, Error, ErrorKind, Layout, Result};

const CPU: i32 = 1;
/// Page-locked memory of CUDA and of ROCm, which is the CPU's all the same.
const PINNED: [i32; 2] = [3, 11];
/// The flags of a tensor that is read-only, or is a copy, so that writes would be lost.
const NOT_WRITABLE: u64 = 0b11;

/// `DLTensor`, which an unversioned capsule starts with.
#[repr(C)]
struct Tensor {
    data: *mut u8,
    device: [i32; 2],
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const usize,
    strides: *const isize,
    byte_offset: usize,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    manager: [*mut c_void; 2],
    flags: u64,
    tensor: Tensor,
}

fn dtype_of(tensor: &Tensor) -> Option<DType> {
    let dtype = match (tensor.code, tensor.bits) {
        (0, 8) => DType::I8,
        (0, 16) => DType::I16,
        (0, 32) => DType::I32,
        (0, 64) => DType::I64,
        (1, 8) => DType::U8,
        (1, 16) => DType::U16,
        (1, 32) => DType::U32,
        (1, 64) => DType::U64,
        (2, 16) => DType::F16,
        (2, 32) => DType::F32,
        (2, 64) => DType::F64,
        (4, 16) => DType::BF16,
        (6, 8) => DType::Bool,
        (10, 8) => DType::F8E4M3,
        (12, 8) => DType::F8E5M2,
        _ => return None,
    };
    (tensor.lanes == 1).then_some(dtype)
}

pub fn lend<'a>(capsule: &'a Bound<PyCapsule>) -> Result<Loan<'a>> {
    let named = |name| {
        capsule.is_valid_checked(Some(name)).then(|| capsule.pointer_checked(Some(name)).ok())?
    };
    // SAFETY: a capsule of either name holds that struct while it lives, and the version comes first in all.
    let (tensor, flags) = unsafe {
        match (named(c"dltensor"), named(c"dltensor_versioned")) {
            (Some(tensor), _) => (tensor.cast::<Tensor>().as_ref(), 0),
            (_, Some(versioned)) if versioned.cast::<u32>().read() == 1 => {
                let Versioned { tensor, flags, .. } = versioned.cast().as_ref();
                (tensor, *flags)
            }
            _ => {
                return Err(Error::new(
                    ErrorKind::Call,
                    "an unused capsule of DLPack 0 or 1",
                    capsule,
                ));
            }
        }
    };
    if tensor.device[0] != CPU && !PINNED.contains(&tensor.device[0]) {
        let found = format_args!("one on DLPack's device type {}", tensor.device[0]);
        return Err(Error::new(ErrorKind::Call, "an array on the CPU", found));
    }
    let dtype = dtype_of(tensor).ok_or_else(|| {
        let found = format_args!("DLPack's type {} of {} bits", tensor.code, tensor.bits);
        Error::new(ErrorKind::DType, "floats, integers or bools of at most 64 bits", found)
    })?;
    let rank = tensor.rank.max(0) as usize;
    // SAFETY: each list has an entry for each axis. No strides stand for row-major ones.
    let (shape, strides) = unsafe {
        let shape: smallvec::SmallVec<_> = (0..rank).map(|axis| *tensor.shape.add(axis)).collect();
        let strides = match tensor.strides.is_null() {
            true => Layout::contiguous(&shape)?.strides().into(),
            false => (0..rank).map(|axis| *tensor.strides.add(axis)).collect(),
        };
        (shape, strides)
    };
    Ok(Loan {
        owner: PhantomData,
        origin: tensor.data.wrapping_add(tensor.byte_offset),
        dtype,
        shape,
        strides,
        is_writable: flags & NOT_WRITABLE == 0,
    })
}
