//! From the bytes of a file to its script. Nothing in the file is trusted.

mod external;
mod flatten;
mod order;
mod proto;
mod refusals;
mod scope;
pub mod script;
mod stream;
pub mod tensors;

use crate::errors::{malformed, past_limit};
use crate::limits;
use external::Folder;
use script::Script;
use std::io::{BufRead, BufReader};
use std::path::Path;
use stream::unreadable;
use stridefuse::Result;

pub fn open(path: &Path) -> Result<Script> {
    let file = std::fs::File::open(path).map_err(unreadable)?;
    let metadata = file.metadata().map_err(unreadable)?;
    // A pipe does not tell its length.
    let most_bytes = if metadata.is_file() { metadata.len() as usize } else { limits::FILE_BYTES };
    load(BufReader::new(file), most_bytes, Folder::of(path))
}

pub fn from_bytes(bytes: &[u8]) -> Result<Script> {
    load(bytes, bytes.len(), Folder::default())
}

fn load(mut source: impl BufRead, most_bytes: usize, folder: Folder) -> Result<Script> {
    if most_bytes > limits::FILE_BYTES {
        return Err(past_limit(limits::FILE_BYTES, "bytes in an ONNX file"));
    }
    if source.fill_buf().map_err(unreadable)?.starts_with(b"version https://git-lfs") {
        return Err(malformed("an ONNX file", "a Git LFS pointer")
            .with_help("`git lfs pull` fetches the file"));
    }
    flatten::script_of(stream::read(&mut source, most_bytes)?, folder)
}
