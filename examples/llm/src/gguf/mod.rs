//! The GGUF container: metadata and named tensors, in one file or split over several.

mod header;

pub use header::{MAGIC, TensorInfo};

use crate::checkpoint::Mapped;
use crate::settings::{Settings, unreadable};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};

/// A whole model.
pub struct Gguf {
    /// That of the first part. The others have only the keys that number them.
    pub metadata: Settings,
    pub parts: Vec<Part>,
}

/// One file of a model.
pub struct Part {
    pub file: Mapped,
    pub tensors: Vec<TensorInfo>,
}

impl Gguf {
    /// Reads `file`. If that is any part of a split model, it finds the other parts beside it.
    pub fn open(file: Mapped) -> Result<Self> {
        let named = Self::one_file(file)?;
        // Merging the parts of a model leaves a count of 0 behind.
        let count: u16 = named.metadata.get("split.count")?.unwrap_or(0);
        if count <= 1 {
            return Ok(named);
        }
        let prefix = prefix_of_parts(&named.metadata, count)?;
        let mut whole = Self::numbered_part(&prefix, 0, count)?;
        for index in 1..count {
            whole.parts.extend(Self::numbered_part(&prefix, index, count)?.parts);
        }
        let found: usize = whole.parts.iter().map(|part| part.tensors.len()).sum();
        let key = "split.tensors.count";
        if whole.metadata.get::<usize>(key)?.is_some_and(|stated| stated != found) {
            return whole.metadata.expected(key, format!("the {found} that the parts hold"));
        }
        Ok(whole)
    }

    fn one_file(file: Mapped) -> Result<Self> {
        let header = header::read(&file.bytes).with_context(|| unreadable(&file.path))?;
        let metadata = Settings { path: file.path.clone(), values: header.metadata };
        Ok(Self { metadata, parts: vec![Part { file, tensors: header.tensors }] })
    }

    fn numbered_part(prefix: &str, index: u16, count: u16) -> Result<Self> {
        let path = PathBuf::from(format!("{prefix}{}", suffix(index, count)));
        let file = Mapped::open(&path).with_context(|| {
            format!("the model is split into {count} files, and needs number {}", index + 1)
        })?;
        let part = Self::one_file(file)?;
        for (key, expected) in [("split.no", index), ("split.count", count)] {
            if part.metadata.require::<u16>(key)? != expected {
                return part.metadata.expected(key, expected);
            }
        }
        Ok(part)
    }
}

/// How the name of a part ends. `split.no` counts from 0, and names count from 1.
fn suffix(index: u16, count: u16) -> String {
    format!("-{:05}-of-{count:05}.gguf", index + 1)
}

/// What the paths of all parts start with, given the `metadata` of one.
fn prefix_of_parts(metadata: &Settings, count: u16) -> Result<String> {
    let index: u16 = metadata.require("split.no")?;
    ensure!(index < count, "{} is {index}, of only {count} parts", metadata.name("split.no"));
    let path: &Path = &metadata.path;
    let suffix = suffix(index, count);
    let prefix = path.to_str().and_then(|path| path.strip_suffix(&suffix));
    prefix.map(Into::into).with_context(|| {
        let path = path.display();
        format!("{path} is split into {count} files. To find the others, its name must end in `{suffix}`")
    })
}
