//! The environment variables that the hub's clients share.

use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::io::ErrorKind;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

pub struct Settings {
    pub endpoint: String,
    pub cache: PathBuf,
    pub offline: bool,
    /// The longest that the server may stay silent.
    pub timeout: Duration,
}

impl Settings {
    pub fn from_env() -> Result<Self> {
        let endpoint = text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let cache = path("HF_HUB_CACHE").or_else(|| Some(home()?.join("hub")));
        let seconds = text("HF_HUB_DOWNLOAD_TIMEOUT").unwrap_or_else(|| "10".into());
        let seconds: NonZeroU32 = seconds.parse().with_context(|| {
            format!("expected a number of seconds in HF_HUB_DOWNLOAD_TIMEOUT, found {seconds:?}")
        })?;
        Ok(Self {
            endpoint: endpoint.trim_end_matches('/').into(),
            cache: cache.context("no home folder: set HF_HOME")?,
            offline: is_on("HF_HUB_OFFLINE"),
            timeout: Duration::from_secs(seconds.get().into()),
        })
    }
}

/// The user's token: that in `HF_TOKEN`, or the one that `hf auth login` saved.
pub fn token() -> Result<Option<String>> {
    if is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
        return Ok(None);
    }
    let file = path("HF_TOKEN_PATH").or_else(|| Some(home()?.join("token")));
    let (token, source) = match (text("HF_TOKEN"), file) {
        (Some(token), _) => (token, "HF_TOKEN".into()),
        (None, Some(file)) => (read_if_there(&file)?, file.display().to_string()),
        (None, None) => return Ok(None),
    };
    let token = token.trim();
    ensure!(
        token.bytes().all(|byte| byte.is_ascii_graphic()),
        "the token in {source} has a character that no token has"
    );
    Ok((!token.is_empty()).then(|| token.into()))
}

fn read_if_there(file: &Path) -> Result<String> {
    match fs::read_to_string(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        other => other.with_context(|| format!("cannot read {}", file.display())),
    }
}

fn home() -> Option<PathBuf> {
    let caches = || path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    path("HF_HOME").or_else(|| Some(caches()?.join("huggingface")))
}

/// A path, in which `~` and variables are expanded as by the hub's Python client. No shell has done
/// that for a value from a Dockerfile or an `.env` file.
fn path(name: &str) -> Option<PathBuf> {
    let value = variable(name)?;
    let Some(text) = value.to_str() else { return Some(value.into()) };
    let home = || env::home_dir()?.into_os_string().into_string().ok();
    let expanded = shellexpand::full_with_context_no_errors(text, home, |name| env::var(name).ok());
    Some(expanded.as_ref().into())
}

fn text(name: &str) -> Option<String> {
    variable(name).map(|value| value.to_string_lossy().into())
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn is_on(name: &str) -> bool {
    text(name).is_some_and(|value| ["1", "ON", "YES", "TRUE"].contains(&&*value.to_uppercase()))
}
