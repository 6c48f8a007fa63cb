//! Finds a model's files: in a folder, in the Hugging Face hub's cache, or on the hub.

use anyhow::{Context, Result, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use stridefuse_hub::{Snapshot, is_hub_name, is_plain_name};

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
        let snapshot = Snapshot::of(model)?;
        for name in REQUIRED {
            snapshot.require(name)?;
        }
        Ok(Self { folder: snapshot.folder(), file: None, snapshot: Some(snapshot) })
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
