//! Which settings belong to which layer type.

use super::ResolvedRope;
use super::family::Style;
use super::json::Keys;
use super::model::Model;
use crate::{Error, ErrorKind, Result};
use std::collections::BTreeSet;
use stridefuse_ir::limits::LAYER_TYPES;

pub const FULL: &str = "full_attention";
pub const SLIDING: &str = "sliding_attention";

/// The settings of the layers that are being resolved.
pub struct Layer<'a> {
    /// None where all layer types have the same settings.
    pub name: Option<&'a str>,
    pub own: Keys<'a>,
}

impl<'a> Model<'a> {
    pub fn resolve(&self, chosen: Option<&str>, length: usize) -> Result<ResolvedRope> {
        let parameters = self.parameters()?;
        let nested = parameters.entries.values().any(|value| value.is_object());
        let split = self.has_local_base();
        if split && !nested && !parameters.entries.is_empty() {
            return Err(self.keys.refuse("rope_parameters", "settings for each layer type"));
        }

        let mut names: BTreeSet<&str> = match self.keys.texts("layer_types")? {
            Some(listed) if !listed.is_empty() => listed.into_iter().collect(),
            _ if split => [FULL, SLIDING].into(),
            _ if nested => parameters.entries.keys().copied().collect(),
            _ => [FULL, SLIDING, "chunked_attention"].into(),
        };
        if names.len() > LAYER_TYPES {
            let expected = format!("at most {LAYER_TYPES} layer types");
            return Err(Error::new(ErrorKind::Limit, expected, names.len()));
        }
        // Llama 4 without chunks calls all of its layers full, those with RoPE too.
        let unrotated =
            self.family.unrotated.filter(|_| !self.keys.is_null("attention_chunk_size"));
        names.retain(|&name| Some(name) != unrotated && (split || !parameters.is_null(name)));

        let choices = names.iter().map(|name| name.escape_debug().to_string()).collect::<Vec<_>>();
        let refuse = |found: &str| {
            let expected = format!("a layer type with RoPE ({})", choices.join(", "));
            Error::new(ErrorKind::LayerType, expected, found)
        };
        if let Some(name) = chosen {
            if !names.contains(name) {
                return Err(refuse(&format!("`{name}`")));
            }
            names = [name].into();
        }
        if !nested && !split && !names.is_empty() {
            return self.rotation(&Layer { name: None, own: parameters.clone() }, length);
        }

        let mut all = names.into_iter().map(|name| {
            let own = self.settings_of(name, &parameters)?;
            self.rotation(&Layer { name: Some(name), own }, length)
        });
        let first = all.next().ok_or_else(|| refuse("none"))??;
        for other in all {
            if other? != first {
                return Err(refuse("none").with_help("they rotate differently, so choose one"));
            }
        }
        Ok(first)
    }

    /// Whether `rope_scaling` and `rope_theta` are for full attention alone.
    pub fn has_local_base(&self) -> bool {
        match self.family.style {
            Style::Gemma3 | Style::Olmo3 => true,
            Style::Unknown => self.keys.has("rope_local_base_freq"),
            _ => false,
        }
    }

    /// The older `rope_scaling` replaces `rope_parameters` whole, unless it is empty.
    fn parameters(&self) -> Result<Keys<'a>> {
        match self.keys.object("rope_scaling")? {
            _ if self.family.style == Style::GptJ => Ok(Keys::default()),
            Some(older) if !older.entries.is_empty() && !self.has_local_base() => Ok(older),
            _ => Ok(self.keys.object("rope_parameters")?.unwrap_or_default()),
        }
    }

    fn settings_of(&self, name: &str, parameters: &Keys<'a>) -> Result<Keys<'a>> {
        if !self.has_local_base() {
            return parameters.need(name, Keys::object);
        }
        let own = parameters.object(name)?.unwrap_or_default();
        let Some(mut older) = self.keys.object("rope_scaling")?.filter(|_| name == FULL) else {
            return Ok(own);
        };
        for (key, value) in own.entries {
            older.entries.entry(key).or_insert(value);
        }
        Ok(older)
    }

    /// The head size of a layer type that has one of its own.
    pub fn head_dim_of(&self, name: &str) -> Result<Option<usize>> {
        let Some(overrides) = self.keys.object("per_layer_config")? else {
            let wider = name == FULL && matches!(self.family.style, Style::Gemma4 | Style::Unknown);
            return if wider { self.keys.size("global_head_dim") } else { Ok(None) };
        };
        let Some(types) = self.keys.texts("layer_types")? else {
            return Err(self.keys.refuse("layer_types", "a list, beside `per_layer_config`"));
        };
        // Indices may be padded with zeros.
        let of_type = |key: &&&str| key.parse().is_ok_and(|i: usize| types.get(i) == Some(&name));
        match overrides.entries.keys().find(of_type) {
            Some(key) => overrides.need(key, Keys::object)?.size("head_dim"),
            None => Ok(None),
        }
    }
}
