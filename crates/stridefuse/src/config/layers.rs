//! Which settings belong to which layer type.

use super::ResolvedRope;
use super::keys::Keys;
use super::model::Model;
use super::settings::BASE;
use super::table::{LayerType, ModelType};
use super::value::Value;
use crate::{Error, ErrorKind, Result};
use std::collections::BTreeSet;
use stridefuse_ir::limits::LAYER_TYPES;

const FULL: &str = "full_attention";
const SLIDING: &str = "sliding_attention";
/// Layer types that compute no scores, and so have no RoPE in any known model.
const WITHOUT_SCORES: [&str; 2] = ["linear_attention", "conv"];

/// The settings of the layers that are being resolved.
pub struct Layer<'a> {
    /// Whether each layer type has `own` keys to itself.
    pub apart: bool,
    /// The model's settings, under their usual names.
    pub settings: Keys<'a>,
    /// The scaling's keys.
    pub parameters: Keys<'a>,
}

/// A config's `rope_parameters` and `rope_scaling`.
struct Parameters<'a> {
    /// Settings for all layers, or an object of them for each layer type.
    main: Keys<'a>,
    /// For a model whose layer types always differ, a scaling that names none of them.
    shared: Option<Keys<'a>>,
}

/// The name that transformers has for a layer type today.
pub fn current<'a>(model_type: &ModelType, name: &'a str) -> &'a str {
    match name {
        _ if !model_type.known => name,
        "mamba" => "linear_attention",
        "attention" => FULL,
        "deepseek_sparse_attention" | "qwen_sparse_attention" | "minimax_m3_sparse" => {
            "indexed_attention"
        }
        _ => name,
    }
}

impl<'a> Model<'a> {
    pub fn resolve(&self, chosen: Option<&str>, length: usize) -> Result<ResolvedRope> {
        let parameters = self.parameters()?;
        let mut names = Vec::new();
        for name in self.layer_types(&parameters.main)? {
            names.extend(self.rotates(name, &parameters.main)?.then_some(name));
        }
        let choices = names.iter().map(|name| name.escape_debug().to_string()).collect::<Vec<_>>();
        let refuse = |found: &str| {
            let expected = format!("a layer type with RoPE ({})", choices.join(", "));
            Error::new(ErrorKind::LayerType, expected, found)
        };

        if let Some(chosen) = chosen {
            let wanted = current(&self.model_type, chosen);
            names.retain(|&name| name == wanted || self.label(name) == wanted);
            if names.is_empty() {
                return Err(refuse(&format!("`{chosen}`")));
            }
        } else if self.listed_types.is_none() {
            // Settings for a layer type that the model does not have leave nothing to choose.
            let present = |name: &&str| self.model_type.layer_types.split(' ').any(|n| n == *name);
            if names.iter().any(present) && !self.model_type.split {
                names.retain(present);
            }
        }

        if !parameters.main.is_nested() && !self.is_split() && !self.has_lists() {
            // They all have the same settings.
            names.truncate(1);
        }
        let mut all =
            names.into_iter().map(|name| self.rotation(&self.layer(name, &parameters)?, length));
        let first = all.next().ok_or_else(|| refuse("none"))??;
        for other in all {
            if other? != first {
                return Err(refuse("none").with_help("they rotate differently, so choose one"));
            }
        }
        Ok(first)
    }

    /// Under which name a layer type's settings stand.
    fn label<'n>(&self, name: &'n str) -> &'n str {
        self.model_type.labels.get(name).and_then(Value::as_text).unwrap_or(name)
    }

    /// Whether the layer types have settings of their own even without `rope_parameters`.
    fn is_split(&self) -> bool {
        self.model_type.split || (!self.model_type.known && self.keys.has("rope_local_base_freq"))
    }

    /// The layer types that the model may have.
    fn layer_types(&self, parameters: &Keys<'a>) -> Result<BTreeSet<&'a str>> {
        let model_type = &self.model_type;
        let names: BTreeSet<&str> = match &self.listed_types {
            Some(listed) => listed.iter().copied().collect(),
            None if !model_type.labels.entries.is_empty() => {
                model_type.labels.entries.keys().copied().collect()
            }
            None if self.is_split() => model_type.layer_labels().collect(),
            None if parameters.is_nested() => (parameters.entries.keys().copied())
                .filter(|&key| !(model_type.known && ["rope_type", BASE].contains(&key)))
                .collect(),
            None => (model_type.layer_types.split_whitespace())
                .chain([FULL, SLIDING, "chunked_attention"])
                .collect(),
        };
        if names.len() > LAYER_TYPES {
            let expected = format!("at most {LAYER_TYPES} layer types");
            return Err(Error::new(ErrorKind::Limit, expected, names.len()));
        }
        Ok(names)
    }

    /// Whether any layer of a type has RoPE.
    fn rotates(&self, name: &str, parameters: &Keys) -> Result<bool> {
        let model_type = &self.model_type;
        let unrotated = model_type.unrotated.split(' ').any(|each| each == name);
        if (model_type.known && WITHOUT_SCORES.contains(&name))
            || (parameters.is_null(name) && !self.is_split())
        {
            return Ok(false);
        }
        if self.listed_types.is_some()
            && let Some((_, switches)) = self.listed("rotates", name)?
        {
            let off = [Value::Number(0.0), Value::Flag(false), Value::Null];
            return Ok(switches.iter().any(|switch| !off.contains(switch)));
        }
        // Llama 4 without chunks, for one, calls all of its layers full, those with RoPE too.
        let lifted = model_type.unless_null.is_some_and(|key| self.keys.is_null(key));
        Ok(!unrotated || lifted || parameters.has(name))
    }

    /// The older `rope_scaling` replaces `rope_parameters` whole, unless it is empty.
    fn parameters(&self) -> Result<Parameters<'a>> {
        let settings = self.settings(None, &LayerType::default())?;
        let older = settings.object("rope_scaling")?.filter(|older| !older.entries.is_empty());
        let newer = || Ok(settings.object("rope_parameters")?.unwrap_or_default());
        if self.is_split() && !self.model_type.flat {
            let main: Keys = newer()?;
            if !main.is_nested() && !main.entries.is_empty() {
                return Err(settings.refuse("rope_parameters", "settings for each layer type"));
            }
            return Ok(Parameters { main, shared: older });
        }
        let main = older.map_or_else(newer, Ok)?;
        Ok(if self.is_split() && !main.is_nested() {
            Parameters { main: Keys::default(), shared: Some(main) }
        } else {
            Parameters { main, shared: None }
        })
    }

    fn layer(&self, name: &str, parameters: &Parameters<'a>) -> Result<Layer<'a>> {
        let label = self.label(name);
        let main = &parameters.main;
        let apart = main.is_nested() || self.is_split();
        let shared = parameters.shared.as_ref().filter(|shared| !shared.entries.is_empty());
        let stands_in = self.model_type.flat && !self.model_type.layer(label, false)?.pinned;
        let stated = main.has(label) || (stands_in && shared.is_some());
        let layer =
            if apart { self.model_type.layer(label, stated)? } else { LayerType::default() };
        let mut parameters = match (apart, self.is_split()) {
            (false, _) => main.clone(),
            (true, false) => main.need(label, Keys::object)?,
            (true, true) => main.object(label)?.unwrap_or_default(),
        };
        if let Some(mut shared) = shared.cloned().filter(|_| layer.scaled) {
            if layer.pinned {
                shared.entries.remove(BASE);
            }
            if shared.text("rope_type")?.or(shared.text("type")?) == Some("yarn") {
                shared.fill_from(&layer.yarn);
            }
            shared.fill_from(&parameters);
            parameters = shared;
        }
        if !(main.is_nested() && self.keys.has("rope_parameters")) {
            self.adopt_listed(name, &mut parameters)?;
        }
        Ok(Layer { apart, settings: self.settings(apart.then_some(name), &layer)?, parameters })
    }
}
