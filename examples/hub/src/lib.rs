//! Fetches the examples' models from the Hugging Face hub, through its cache.
//!
//! This follows the conventions of the hub's own clients. The `hf-hub` crate is not used, as in 1.0
//! it takes no timeout for its first request and stores an error page as the file.

mod cache;
mod client;
mod settings;

use anyhow::{Context, Result, ensure};
use cache::Cache;
use client::Client;
use settings::Settings;
use std::path::PathBuf;

/// A model on the hub at one commit, so that files of different revisions never mix.
pub struct Snapshot {
    model: String,
    client: Client,
    cache: Cache,
    commit: String,
}

impl Snapshot {
    /// That of the cache, or else the hub's latest.
    pub fn of(model: &str) -> Result<Self> {
        ensure!(is_hub_name(model), "`{model}` is no hub name like `owner/model`");
        let settings = Settings::from_env()?;
        let cache = Cache::new(&settings.cache, model);
        let client = Client::new(settings, model);
        let commit = cache.main().map_or_else(|| client.main(), Ok)?;
        Ok(Self { model: model.into(), client, cache, commit })
    }

    /// Where its files are, once they have been fetched.
    pub fn folder(&self) -> PathBuf {
        self.cache.folder(&self.commit)
    }

    /// The same as [`Self::fetch`], for a file that the model must have.
    pub fn require(&self, name: &str) -> Result<PathBuf> {
        self.fetch(name)?.with_context(|| {
            format!("`{}` has no {name} on the hub, at commit {}", self.model, self.commit)
        })
    }

    /// The path of a file, unless the model has none of that `name`. It is downloaded if it is not cached.
    pub fn fetch(&self, name: &str) -> Result<Option<PathBuf>> {
        let Self { client, cache, commit, .. } = self;
        let path = cache.folder(commit).join(name);
        if path.exists() {
            return Ok(Some(path));
        }
        if cache.is_absent(commit, name) {
            return Ok(None);
        }
        match client.get(commit, name)? {
            client::Answer::File(download) => {
                cache.store(commit, name, |file| download.copy_to(file))?;
                Ok(Some(path))
            }
            client::Answer::Absent => cache.mark_absent(commit, name).map(|()| None),
            client::Answer::NotServed => Ok(None),
        }
    }
}

/// Whether `name` is that of a file, and cannot lead to another folder.
pub fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Whether `name` is like `owner/model`.
pub fn is_hub_name(name: &str) -> bool {
    // The cache joins the two parts with two dashes.
    let is_part = |part: &str| is_plain_name(part) && !part.contains("--");
    name.split_once('/').is_some_and(|(owner, model)| is_part(owner) && is_part(model))
}

/// A commit becomes a folder's name, so nothing else may pass for one.
fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[test]
fn a_hub_name_cannot_leave_its_place_in_the_cache() {
    assert!(is_hub_name("HuggingFaceTB/SmolLM2-1.7B"));
    assert!(!["../x", "x/..", "/x", "x/y/z", "x", "", "x--y/z"].into_iter().any(is_hub_name));
}
