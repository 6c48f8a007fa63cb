//! Reads external data, which must lie in the model's folder.

use super::proto::Entry;
use crate::errors::{malformed, printable};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};
use stridefuse::{DType, Result, Tensor};

/// Where a model's external data is.
#[derive(Default)]
pub struct Folder {
    /// A model that was given as bytes has none.
    model: Option<PathBuf>,
    /// The length of each file that has been read from.
    lengths: HashMap<PathBuf, u64>,
}

impl Folder {
    pub fn of(model: &Path) -> Self {
        Self { model: Some(model.into()), ..Self::default() }
    }

    /// Those of all files that have been read from.
    pub fn bytes(&self) -> usize {
        self.lengths.values().sum::<u64>() as usize
    }

    /// So many `bytes` from the place that `entries` describe.
    pub fn read(&mut self, entries: &[Entry], bytes: usize) -> Result<Tensor> {
        let entry = |key: &str| {
            entries.iter().rfind(|entry| entry.key == key).map(|entry| entry.value.as_str())
        };
        let number = |key: &str| {
            let parse = |text: &str| {
                text.parse::<u64>()
                    .map_err(|_| malformed(format_args!("a number as the {key}"), printable(text)))
            };
            entry(key).map(parse).transpose()
        };
        let location = entry("location")
            .ok_or_else(|| malformed("the location of its external data", "none"))?;
        let offset = number("offset")?.unwrap_or(0);
        if let Some(length) = number("length")?.filter(|&length| length != bytes as u64) {
            return Err(malformed(format_args!("{bytes} bytes of external data"), length));
        }
        let unreadable = |error: io::Error| {
            malformed(format_args!("external data in `{}`", printable(location)), error)
        };
        let path = self.resolve(location).map_err(unreadable)?;
        let mut file = File::open(&path).map_err(unreadable)?;
        let length = file.metadata().map_err(unreadable)?.len();
        if offset.saturating_add(bytes as u64) > length {
            return Err(unreadable(io::Error::other(format!(
                "a file that ends after {length} bytes"
            ))));
        }
        self.lengths.insert(path, length);

        let mut data = Tensor::zeros(DType::U8, &[bytes])?;
        file.seek(SeekFrom::Start(offset)).map_err(unreadable)?;
        file.read_exact(data.as_mut_slice()?).map_err(unreadable)?;
        Ok(data)
    }

    /// The file at `location`, with all links followed.
    ///
    /// It may also be beside the file that the model is a link to. The hub's cache keeps both in one folder of blobs.
    fn resolve(&self, location: &str) -> io::Result<PathBuf> {
        let refuse = |found: &str| Err(io::Error::other(found));
        let Some(model) = &self.model else {
            return refuse("a model that was given as bytes, and so has no folder");
        };
        let stays_inside =
            |part: Component| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(location).components().all(stays_inside) {
            return refuse("a path that leaves the model's folder");
        }
        let folder = std::path::absolute(model)?.with_file_name("").canonicalize()?;
        let path = folder.join(location).canonicalize()?;
        let is_beside_the_target = path.parent() == model.canonicalize()?.parent();
        if !path.starts_with(&folder) && !is_beside_the_target {
            return refuse("a link that leaves the model's folder");
        }
        // Opening a pipe would wait for ever.
        if !path.is_file() {
            return refuse("something other than a regular file");
        }
        Ok(path)
    }
}
