//! Finds a model's files: in a folder, in the Hugging Face hub's cache, or on the hub.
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
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const REQUIRED: [&str; 2] = ["config.json", "tokenizer.json"];
const WEIGHTS: &str = "model.safetensors";
/// Which file has each weight, for a model that is saved in several.
const INDEX: &str = "model.safetensors.index.json";

/// The files of one model.
pub struct Files {
    pub folder: PathBuf,
    /// The one file of weights, if that was what the user named.
    file: Option<PathBuf>,
    snapshot: Option<Snapshot>,
}

/// A model on the hub at one commit, so that files of different revisions never mix.
struct Snapshot {
    client: Client,
    cache: Cache,
    commit: String,
}

impl Files {
    /// `model` is a folder, a file or a hub name. For a name, this downloads what every run needs.
    pub fn open(model: &str) -> Result<Self> {
        if Path::new(model).is_dir() {
            return Ok(Self { folder: model.into(), file: None, snapshot: None });
        }
        if let Some(folder) = Path::new(model).parent().filter(|_| Path::new(model).is_file()) {
            return Ok(Self { folder: folder.into(), file: Some(model.into()), snapshot: None });
        }
        ensure!(
            is_hub_name(model),
            "`{model}` is neither a folder, a file nor a hub name like `owner/model`"
        );
        let settings = Settings::from_env()?;
        let cache = Cache::new(&settings.cache, model);
        let client = Client::new(settings, model);
        let commit = cache.main().map_or_else(|| client.main(), Ok)?;
        let snapshot = Snapshot { client, cache, commit };
        for name in REQUIRED {
            snapshot.fetch(name)?.with_context(|| {
                format!("`{model}` has no {name} on the hub, at commit {}", snapshot.commit)
            })?;
        }
        Ok(Self {
            folder: snapshot.cache.folder(&snapshot.commit),
            file: None,
            snapshot: Some(snapshot),
        })
    }

    /// The paths of the weights.
    pub fn weights(&self) -> Result<Vec<PathBuf>> {
        if let Some(path) =
            self.file.clone().map_or_else(|| self.optional(WEIGHTS), |path| Ok(Some(path)))?
        {
            return Ok(vec![path]);
        }
        let index = self.optional(INDEX)?.with_context(|| format!("the model has no {WEIGHTS}"))?;
        // From the name of each tensor to that of its file.
        let index: BTreeMap<String, String> =
            crate::settings::Settings::from_json(&index)?.require("weight_map")?;
        let part = |name: &String| {
            ensure!(is_plain_name(name), "{INDEX} names a file outside its folder: {name:?}");
            self.optional(name)?.with_context(|| format!("the model has no {name}"))
        };
        BTreeSet::from_iter(index.values()).into_iter().map(part).collect()
    }

    /// The path of a file that only some models have.
    pub fn optional(&self, name: &str) -> Result<Option<PathBuf>> {
        match &self.snapshot {
            Some(snapshot) => snapshot.fetch(name),
            None => Ok(Some(self.folder.join(name)).filter(|path| path.exists())),
        }
    }
}

impl Snapshot {
    fn fetch(&self, name: &str) -> Result<Option<PathBuf>> {
        let Self { client, cache, commit } = self;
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

fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn is_hub_name(name: &str) -> bool {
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
