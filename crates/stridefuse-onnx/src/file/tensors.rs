//! Reads a tensor of a file, wherever that keeps its elements.

use super::external::Folder;
use super::proto;
use crate::errors::{malformed, past_limit, unsupported};
use crate::limits;
use stridefuse::{DType, Layout, Result, Tensor};

const _: () = assert!(cfg!(target_endian = "little"), "a file's bytes are copied as they are");

/// The dtype that ONNX has this `number` for.
pub fn dtype(number: i64) -> Result<DType> {
    let refuse = |name: &str| Err(unsupported("a dtype of floats, integers or bools", name));
    Ok(match number {
        1 => DType::F32,
        2 => DType::U8,
        3 => DType::I8,
        4 => DType::U16,
        5 => DType::I16,
        6 => DType::I32,
        7 => DType::I64,
        9 => DType::Bool,
        10 => DType::F16,
        11 => DType::F64,
        12 => DType::U32,
        13 => DType::U64,
        16 => DType::BF16,
        8 => return refuse("strings"),
        14 | 15 => return refuse("complex numbers"),
        17..=20 | 23 | 24 => return refuse("floats of 8 bits or fewer"),
        21 | 22 | 25 | 26 => return refuse("integers of fewer than 8 bits"),
        _ => return refuse(&format!("the dtype with the number {number}")),
    })
}

pub fn shape(dims: &[i64]) -> Result<Vec<usize>> {
    if dims.len() > limits::RANK {
        return Err(past_limit(limits::RANK, "axes"));
    }
    let size =
        |&size: &i64| usize::try_from(size).map_err(|_| malformed("sizes of 0 or more", size));
    dims.iter().map(size).collect()
}

/// `raw` has the raw data, if that has been taken out of the `message`. Nothing is allocated before the file has shown
/// that it has so many elements.
pub fn read(message: &proto::Tensor, raw: Option<Tensor>, folder: &mut Folder) -> Result<Tensor> {
    let dtype = dtype(message.data_type.into())?;
    let shape = shape(&message.dims)?;
    if message.is_external {
        let bytes = Layout::contiguous(&shape)?.len() * dtype.size();
        return folder.read(&message.external_data, bytes)?.reinterpret(dtype, &shape);
    }
    if let Some(raw) = raw {
        return raw.reinterpret(dtype, &shape);
    }
    if let Some(raw) = &message.raw {
        return Tensor::from_bytes(raw, dtype, &shape);
    }
    let low_bytes = |number: u64| number.to_le_bytes().into_iter().take(dtype.size());
    let bytes: Vec<u8> = match dtype {
        DType::F32 => return Tensor::from_slice(&message.floats, &shape),
        DType::F64 => return Tensor::from_slice(&message.doubles, &shape),
        DType::I64 => return Tensor::from_slice(&message.int64s, &shape),
        DType::U32 | DType::U64 => message.uint64s.iter().copied().flat_map(low_bytes).collect(),
        _ => message.int32s.iter().flat_map(|&number| low_bytes(number as u64)).collect(),
    };
    Tensor::from_bytes(&bytes, dtype, &shape)
}
