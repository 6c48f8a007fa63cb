//! Writes a file whole or not at all.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use tempfile::{Builder, TempPath};

/// Has `fill` write the contents of `path`. A regular file changes only if all of it succeeds.
pub fn write(path: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    // Opening it refuses a folder, a read-only file and a loop of links.
    let old = match File::options().append(true).open(path) {
        Ok(old) => Some(old),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let path = behind_links(path)?;
    let permissions = match old {
        // A rename would cut off whoever has the pipe, the device or the descriptor open.
        Some(old) if !old.metadata()?.is_file() || is_descriptor(&path) => return fill(&old),
        Some(old) => Some(old.metadata()?.permissions()),
        None => None,
    };
    let fill = |file: &File| {
        permissions.map_or(Ok(()), |permissions| file.set_permissions(permissions))?;
        fill(file)?;
        file.sync_all()
    };
    let folder = path.parent().unwrap_or(&path);
    #[cfg(target_os = "linux")]
    if let Some(file) = unnamed::create(folder) {
        fill(&file)?;
        return Ok(unnamed::name(&file, folder)?.persist(&path)?);
    }
    Ok(named(folder, fill)?.persist(&path)?)
}

/// Where `path` leads, whether or not a file is there yet.
fn behind_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    while let (Ok(target), Some(folder)) = (fs::read_link(&path), path.parent()) {
        if is_descriptor(&path) {
            break;
        }
        path = folder.join(target);
    }
    Ok(path)
}

/// Whether `path` stands for an open file of a process, as `/dev/stdout` does.
fn is_descriptor(path: &Path) -> bool {
    path.starts_with("/dev/fd") || path.starts_with("/proc")
}

fn named(folder: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<TempPath> {
    // Opened by hand, as tempfile's own files are for their owner alone.
    let file = Builder::new().make_in(folder, |path| File::create_new(path))?;
    fill(file.as_file())?;
    Ok(file.into_temp_path())
}

/// A file without a name leaves nothing behind even if the process is killed.
#[cfg(target_os = "linux")]
mod unnamed {
    use super::*;
    use rustix::fs::{AtFlags, CWD, OFlags, linkat, open};
    use std::os::fd::AsRawFd;

    fn descriptor(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }

    /// None on a file system that has no such files.
    pub fn create(folder: &Path) -> Option<File> {
        let file = open(folder, OFlags::TMPFILE | OFlags::WRONLY, 0o666.into()).ok()?;
        Some(file.into()).filter(|file| descriptor(file).exists())
    }

    pub fn name(file: &File, folder: &Path) -> io::Result<TempPath> {
        let link =
            |name: &Path| Ok(linkat(CWD, descriptor(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?);
        Ok(Builder::new().make_in(folder, link)?.into_temp_path())
    }
}

#[cfg(test)]
#[test]
fn a_named_temporary_stays_only_if_it_was_filled() {
    use std::io::Write;
    let folder = tempfile::tempdir().unwrap();
    named(folder.path(), |_| Err(io::ErrorKind::StorageFull.into())).unwrap_err();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    let filled = named(folder.path(), |mut file| file.write_all(b"all")).unwrap();
    assert_eq!(fs::read(filled).unwrap(), b"all");
}
