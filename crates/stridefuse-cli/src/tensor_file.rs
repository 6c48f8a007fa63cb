//! Tensors in safetensors files.

use crate::failure::{Failure, Result};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use std::error::Error;
use std::fs;
use std::io::Write;
use std::path::Path;
use stridefuse::{DType, Port, Tensor};

const _: () = assert!(cfg!(target_endian = "little"), "safetensors bytes are copied as they are");

const DTYPES: [(DType, Dtype); 13] = [
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::Bool, Dtype::BOOL),
];

/// How many of a file's names the message about a missing tensor lists.
const NAMES_SHOWN: usize = 12;

fn stored_as(dtype: DType) -> Dtype {
    DTYPES.iter().find(|pair| pair.0 == dtype).expect("the table has every dtype").1
}

/// The tensor for each of `ports`, by name. The file may hold others too.
pub fn read<'a>(path: &Path, ports: impl Iterator<Item = &'a Port>) -> Result<Vec<Tensor>> {
    let in_file = |message: String| Failure::in_file(path, message);
    let bytes = fs::read(path).map_err(|error| Failure::in_file(path, error))?;
    let file = SafeTensors::deserialize(&bytes).map_err(|error| in_file(cause(&error, &bytes)))?;
    ports.map(|port| take(&file, port).map_err(in_file)).collect()
}

fn cause(error: &SafeTensorError, bytes: &[u8]) -> String {
    let length = bytes.len();
    match error {
        SafeTensorError::HeaderTooSmall | SafeTensorError::InvalidHeaderLength => {
            format!("truncated: the file ends after {length} bytes, inside its safetensors header")
        }
        SafeTensorError::MetadataIncompleteBuffer => {
            format!("truncated or padded: its header describes a file of other than {length} bytes")
        }
        _ => format!("not a safetensors file: {error}"),
    }
}

fn take(file: &SafeTensors, port: &Port) -> std::result::Result<Tensor, String> {
    let (name, dtype) = (port.name(), port.dtype());
    let stored = file.tensor(name).map_err(|_| {
        let mut names = file.names();
        names.sort_unstable();
        if names.len() > NAMES_SHOWN {
            names.splice(NAMES_SHOWN.., ["..."]);
        }
        format!("the tensor `{name}` is missing; the file has [{}]", names.join(", "))
    })?;
    if stored.dtype() != stored_as(dtype) {
        let found = stored.dtype().to_string().to_lowercase();
        return Err(format!("tensor `{name}`: expected dtype {dtype}, found {found}"));
    }
    Tensor::from_bytes(stored.data(), dtype, stored.shape())
        .map_err(|error| format!("tensor `{name}`: {error}"))
}

/// Writes row-major `tensors`. Whatever happens, `path` holds all of them or is as it was.
pub fn write<'a>(path: &Path, tensors: impl Iterator<Item = (&'a str, &'a Tensor)>) -> Result<()> {
    let encode = || {
        let views = tensors.map(|(name, tensor)| {
            TensorView::new(stored_as(tensor.dtype()), tensor.shape().into(), tensor.as_bytes())
                .map(|view| (name, view))
        });
        safetensors::serialize(views.collect::<std::result::Result<Vec<_>, _>>()?, None)
    };
    (encode().map_err(Box::from).and_then(|bytes| replace(path, &bytes)))
        .map_err(|error| Failure::new(format_args!("cannot write {}: {error}", path.display())))
}

fn replace(path: &Path, bytes: &[u8]) -> std::result::Result<(), Box<dyn Error>> {
    let old = fs::metadata(path).ok();
    // A rename would put a file in place of a pipe or a device.
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Ok(fs::write(path, bytes)?);
    }
    // Through a symbolic link, the file that it names is the one to replace.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    // Opened by hand, as tempfile's own files are for their owner alone.
    let mut file = tempfile::Builder::new()
        .make_in(path.parent().unwrap_or(&path), |path| fs::File::create_new(path))?;
    if let Some(old) = old {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path).map_err(|failed| failed.error)?;
    Ok(())
}

#[cfg(test)]
#[test]
fn every_dtype_is_stored_under_its_own_name() {
    for &dtype in DType::ALL {
        assert_eq!(stored_as(dtype).to_string().to_lowercase(), dtype.name());
    }
}
