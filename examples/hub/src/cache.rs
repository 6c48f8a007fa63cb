//! One model's place in the cache that the hub's clients share.
//!
//! Files go straight into `snapshots`, as those clients put them where links are not to be had.

use super::is_commit;
use anyhow::{Context, Result};
use atomic_write_file::AtomicWriteFile;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

pub struct Cache(PathBuf);

impl Cache {
    pub fn new(root: &Path, model: &str) -> Self {
        Self(root.join(format!("models--{}", model.replace('/', "--"))))
    }

    /// The commit that the main branch had when a client last asked.
    pub fn main(&self) -> Option<String> {
        let text = fs::read_to_string(self.0.join("refs/main")).ok()?;
        is_commit(text.trim()).then(|| text.trim().into())
    }

    pub fn folder(&self, commit: &str) -> PathBuf {
        self.0.join("snapshots").join(commit)
    }

    pub fn is_absent(&self, commit: &str, name: &str) -> bool {
        self.absent(commit).join(name).exists()
    }

    /// Records that the commit has no such file, so that no later run has to ask.
    pub fn mark_absent(&self, commit: &str, name: &str) -> Result<()> {
        publish(&self.absent(commit), name, |_| Ok(()))
    }

    /// Stores what `write` writes, unless it fails.
    pub fn store(
        &self,
        commit: &str,
        name: &str,
        write: impl FnOnce(&mut File) -> Result<()>,
    ) -> Result<()> {
        publish(&self.folder(commit), name, write)?;
        if self.main().is_none() {
            publish(&self.0.join("refs"), "main", |file| Ok(file.write_all(commit.as_bytes())?))?;
        }
        Ok(())
    }

    fn absent(&self, commit: &str) -> PathBuf {
        self.0.join(".no_exist").join(commit)
    }
}

/// The file appears under its name only once it is whole, and on the disk. On Linux it has no name
/// before that, so the system frees it even if the process is killed.
fn publish(folder: &Path, name: &str, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let path = folder.join(name);
    let failure = || format!("cannot write {}", path.display());
    let opened = fs::create_dir_all(path.parent().unwrap_or(folder))
        .and_then(|()| AtomicWriteFile::open(&path));
    let mut file = opened.with_context(failure)?;
    write(file.as_file_mut())?;
    file.commit().with_context(failure)
}
