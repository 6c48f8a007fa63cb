//! The files of a model's weights, mapped into memory.

use crate::files::Files;
use crate::gguf::{self, Gguf};
use crate::settings::unreadable;
use anyhow::{Context, Result};
use memmap2::Mmap;
use std::path::{Path, PathBuf};

/// A file, and its bytes in memory.
pub struct Mapped {
    pub path: PathBuf,
    pub bytes: Mmap,
}

impl Mapped {
    pub fn open(path: &Path) -> Result<Self> {
        // SAFETY: as in every program that maps a model, nobody may change the file meanwhile.
        let bytes = std::fs::File::open(path).and_then(|file| unsafe { Mmap::map(&file) });
        Ok(Self { path: path.into(), bytes: bytes.with_context(|| unreadable(path))? })
    }
}

/// A saved model.
pub enum Checkpoint {
    /// As llama.cpp saves it.
    Gguf(Gguf),
    /// As transformers saves it: `parts` with the weights, and the path of a `config.json`.
    Safetensors { parts: Vec<Mapped>, config: PathBuf },
}

impl Checkpoint {
    /// A file's first bytes tell its kind, whatever its name.
    pub fn open(files: &Files) -> Result<Self> {
        let paths = files.weights()?;
        let mut parts = paths.iter().map(|path| Mapped::open(path)).collect::<Result<Vec<_>>>()?;
        if parts.len() == 1 && parts[0].bytes.starts_with(gguf::MAGIC) {
            return Gguf::open(parts.remove(0)).map(Self::Gguf);
        }
        Ok(Self::Safetensors { parts, config: files.folder.join("config.json") })
    }
}
