//! Tensors in safetensors files: 8 bytes of length, a JSON header of that length, then the data.
//!
//! The safetensors crate reads and checks the header. The data is streamed, as the crate would need
//! the whole file in memory, and could not say that it does not fit.

use super::atomic;
use crate::failure::{Failure, Result};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use std::cmp::Reverse;
use std::error::Error;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::Path;
use stridefuse::{DType, Port, Tensor};

const _: () = assert!(cfg!(target_endian = "little"), "safetensors bytes are copied as they are");

/// Parsing a header can take 70 times its size in memory.
const HEADER_BYTES: u64 = 32 << 20;
/// The key of a header that is not a tensor.
const RESERVED_NAME: &str = "__metadata__";
/// How many of a file's names the message about a missing tensor lists.
const NAMES_SHOWN: usize = 12;

/// Why a file is refused, before its path is added.
type Fallible<T> = std::result::Result<T, Box<dyn Error>>;

/// safetensors spells a dtype as we do, in capitals, and with `F8_` for `f8`.
fn stored_as(dtype: DType) -> serde_json::Result<Dtype> {
    serde_json::from_value(dtype.name().replace("f8", "f8_").to_uppercase().into())
}

/// A tensor that a graph or a model takes.
pub struct Wanted<'a> {
    pub name: &'a str,
    pub dtype: DType,
}

impl<'a> From<&'a Port> for Wanted<'a> {
    fn from(port: &'a Port) -> Self {
        Self { name: port.name(), dtype: port.dtype() }
    }
}

/// The tensor for each of `ports`, by name. The file may hold others, which are not loaded.
pub fn read(path: &Path, ports: &[Wanted]) -> Result<Vec<Tensor>> {
    Reader::open(path)
        .and_then(|reader| reader.tensors(ports))
        .map_err(|cause| Failure::in_file(path, cause))
}

/// Goes through a file once from start to end, so that it may be a pipe.
struct Reader {
    file: File,
    position: u64,
    /// None for a pipe or a device.
    length: Option<u64>,
}

fn truncated(length: u64, part: &str) -> Box<dyn Error> {
    format!("truncated: the file ends after {length} bytes, inside {part}").into()
}

impl Reader {
    fn open(path: &Path) -> Fallible<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        Ok(Self { file, position: 0, length: metadata.is_file().then_some(metadata.len()) })
    }

    fn take(&mut self, count: usize, part: &str) -> Fallible<Vec<u8>> {
        let mut bytes = Vec::new();
        (bytes.try_reserve_exact(count))
            .map_err(|_| format!("too little memory for the {count} bytes of {part}"))?;
        self.position += (&self.file).take(count as u64).read_to_end(&mut bytes)? as u64;
        if bytes.len() < count { Err(truncated(self.position, part)) } else { Ok(bytes) }
    }

    fn skip_to(&mut self, position: u64) -> Fallible<()> {
        self.position = match self.length {
            Some(_) => self.file.seek(io::SeekFrom::Start(position))?,
            None => {
                let mut gap = (&self.file).take(position - self.position);
                self.position + io::copy(&mut gap, &mut io::sink())?
            }
        };
        if self.position < position { Err(truncated(self.position, "its data")) } else { Ok(()) }
    }

    fn header(&mut self) -> Fallible<Metadata> {
        let start = self.take(9, "its safetensors header")?;
        let size = u64::from_le_bytes(start[..8].try_into()?);
        let refusal = match &start[..] {
            b"version h" => "a Git LFS pointer, not the file itself; `git lfs pull` fetches that",
            [b'P', b'K', 3, 4, ..] => "a zip archive, such as .npz or .pt, not a safetensors file",
            [.., first] if size < 2 || !b"{ \t\r\n".contains(first) || size >> 40 > 0 => {
                "not a safetensors file: it does not start with a length and a JSON header"
            }
            _ if size > HEADER_BYTES => {
                &format!("a header of {size} bytes is past the {} MiB limit", HEADER_BYTES >> 20)
            }
            _ => {
                let rest = self.take(size as usize - 1, "its safetensors header")?;
                return serde_json::from_slice(&[&start[8..], &rest].concat())
                    .map_err(|error| format!("a malformed safetensors header: {error}").into());
            }
        };
        Err(refusal.into())
    }

    fn tensors(mut self, ports: &[Wanted]) -> Fallible<Vec<Tensor>> {
        let header = self.header()?;
        let data = self.position;
        let end = data.saturating_add(header.data_len() as u64);
        match self.length {
            Some(length) if length < end => {
                return Err(truncated(length, &format!("data that should end at {end}")));
            }
            Some(length) if length > end => {
                return Err(format!("its header describes {end} bytes, but it has {length}").into());
            }
            _ => {}
        }

        let entries = ports.iter().map(|port| entry(&header, port));
        let mut entries: Vec<_> =
            entries.collect::<Fallible<Vec<_>>>()?.into_iter().zip(0..).collect();
        entries.sort_by_key(|(entry, _)| entry.data_offsets);
        let mut tensors: Vec<Option<Tensor>> = ports.iter().map(|_| None).collect();
        for (TensorInfo { shape, data_offsets: (from, to), .. }, index) in entries {
            let port: &Wanted = &ports[index];
            let part = format!("tensor `{}`", port.name);
            self.skip_to(data.saturating_add(*from as u64))?;
            let tensor = Tensor::from_bytes(&self.take(to - from, &part)?, port.dtype, shape);
            tensors[index] = Some(tensor.map_err(|error| format!("{part}: {error}"))?);
        }
        self.skip_to(end)?;
        Ok(tensors.into_iter().flatten().collect())
    }
}

/// What the header says of the tensor for `port`.
fn entry<'a>(header: &'a Metadata, port: &Wanted) -> Fallible<&'a TensorInfo> {
    let Wanted { name, dtype } = *port;
    let Some(entry) = header.info(name) else {
        let mut names = header.offset_keys();
        names.sort_unstable();
        if names.len() > NAMES_SHOWN {
            names.splice(NAMES_SHOWN.., ["...".into()]);
        }
        let names = names.join(", ");
        let names = names.escape_debug();
        return Err(format!("the tensor `{name}` is missing; the file has [{names}]").into());
    };
    if entry.dtype != stored_as(dtype)? {
        let found = entry.dtype.to_string().to_lowercase();
        let unknown = DType::from_name(&found).map_or(", which stridefuse does not have", |_| "");
        let message = format!("tensor `{name}`: expected dtype {dtype}, found {found}{unknown}");
        return Err(message.into());
    }
    Ok(entry)
}

/// Writes row-major `tensors`. Whatever happens, `path` holds all of them or is as it was.
pub fn write(path: &Path, mut tensors: Vec<(&str, &Tensor)>) -> Result<()> {
    // The widest first, which aligns each for a reader that maps the file.
    tensors.sort_by_key(|&(name, tensor)| (Reverse(tensor.dtype().size()), name));
    let written = header_of(&tensors).and_then(|header| {
        Ok(atomic::write(path, |file| {
            let mut file = BufWriter::new(file);
            file.write_all(&(header.len() as u64).to_le_bytes())?;
            file.write_all(&header)?;
            tensors.iter().try_for_each(|(_, tensor)| file.write_all(tensor.as_bytes()))?;
            file.flush()
        })?)
    });
    written.map_err(|cause| Failure::new(format_args!("cannot write {}: {cause}", path.display())))
}

fn header_of(tensors: &[(&str, &Tensor)]) -> Fallible<Vec<u8>> {
    let mut entries = Vec::new();
    let mut end = 0;
    for &(name, tensor) in tensors {
        if name == RESERVED_NAME {
            return Err(format!("safetensors reserves the name `{name}`").into());
        }
        let data_offsets = (end, end + tensor.as_bytes().len());
        end = data_offsets.1;
        let dtype = stored_as(tensor.dtype())?;
        let shape = tensor.shape().into();
        entries.push((name.into(), TensorInfo { dtype, shape, data_offsets }));
    }
    let mut header = serde_json::to_vec(&Metadata::new(None, entries)?)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    Ok(header)
}

#[cfg(test)]
#[test]
fn every_dtype_is_stored_at_its_own_size() {
    for &dtype in DType::ALL {
        assert_eq!(stored_as(dtype).unwrap().bitsize(), 8 * dtype.size());
    }
}
