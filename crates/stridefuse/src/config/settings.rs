//! Gathers a model's settings under their usual names, from wherever its type keeps them.

use super::keys::Keys;
use super::model::Model;
use super::table::LayerType;
use super::value::Value;
use crate::Result;

pub const BASE: &str = "rope_theta";
pub const FRACTION: &str = "partial_rotary_factor";

/// The settings that `per_layer_config` can change.
const SIZES: [&str; 3] = ["head_dim", "qk_rope_head_dim", "qk_nope_head_dim"];
const OTHERS: [&str; 9] = [
    BASE,
    FRACTION,
    "hidden_size",
    "num_attention_heads",
    "rotary_dim",
    "max_position_embeddings",
    "original_max_position_embeddings",
    "rope_parameters",
    "rope_scaling",
];

impl<'a> Model<'a> {
    /// The settings of the layers of type `name`, or of all layers.
    pub fn settings(&self, name: Option<&str>, layer: &LayerType) -> Result<Keys<'a>> {
        let overrides = name.map(|name| self.overrides(name)).transpose()?.flatten();
        let plain = LayerType::default();
        let mut settings = self.keys.emptied();
        for setting in SIZES.into_iter().chain(OTHERS) {
            let overridden = overrides.as_ref().filter(|_| SIZES.contains(&setting));
            if let Some(holder) = overridden
                && let Some(value) = holder.get(setting)
            {
                settings.adopt(setting, value, holder, setting);
                continue;
            }
            // `per_layer_config` takes the place of keys such as `global_head_dim`.
            let layer = if overridden.is_some() { &plain } else { layer };
            self.gather(setting, layer, &mut settings)?;
        }
        Ok(settings)
    }

    fn gather(&self, setting: &'a str, layer: &LayerType, settings: &mut Keys<'a>) -> Result<()> {
        // Many configs have a `rotary_dim` that their model never reads.
        let usual = if setting == "rotary_dim" { "" } else { setting };
        let spellings = layer.keys.text(setting)?.or(self.model_type.keys.text(setting)?);
        for spelt in spellings.unwrap_or(usual).split_whitespace() {
            let (inner, key) = match spelt.split_once('.') {
                Some((object, key)) => (Some(self.keys.object(object)?.unwrap_or_default()), key),
                None => (None, spelt),
            };
            let holder = inner.as_ref().unwrap_or(&self.keys);
            if let Some(value) = holder.get(key) {
                settings.adopt(setting, value, holder, key);
                return Ok(());
            }
        }
        // A null `head_dim` asks for the hidden size over the number of heads.
        let derived = setting == "head_dim" && self.keys.is_null(setting);
        let of_model = self.model_type.defaults.entries.get(setting).filter(|_| !derived);
        if let Some(default) = layer.defaults.entries.get(setting).or(of_model) {
            settings.entries.insert(setting, default);
        }
        Ok(())
    }

    /// What `per_layer_config` holds for a layer type, if the config has that key.
    fn overrides(&self, name: &str) -> Result<Option<Keys<'a>>> {
        let Some(overrides) = self.keys.object("per_layer_config")? else { return Ok(None) };
        let Some(types) = &self.listed_types else {
            return Err(self.keys.refuse("layer_types", "a list, beside `per_layer_config`"));
        };
        // Indices may be padded with zeros.
        let of_type = |key: &&&str| key.parse().is_ok_and(|i: usize| types.get(i) == Some(&name));
        let first = overrides.entries.keys().find(of_type);
        Ok(Some(
            first.map(|key| overrides.need(key, Keys::object)).transpose()?.unwrap_or_default(),
        ))
    }

    /// Whether the model type has settings that a config can list layer by layer.
    pub fn has_lists(&self) -> bool {
        !self.model_type.lists.entries.is_empty()
    }

    /// The key of the list that gives `setting` for each layer, and its items for the layers of
    /// type `name`. Without `layer_types` any layer may be of that type.
    pub fn listed(&self, setting: &str, name: &str) -> Result<Option<(&'a str, Vec<&'a Value>)>> {
        let Some(key) = self.model_type.lists.text(setting)? else { return Ok(None) };
        let items = match self.keys.get(key) {
            Some(Value::Number(_)) if key == setting => None,
            _ => self.keys.list(key)?.filter(|items| !items.is_empty()),
        };
        let Some(items) = items else { return Ok(None) };
        let types = &self.listed_types;
        let of_type = |index| types.as_ref().is_none_or(|types| types.get(index) == Some(&name));
        let items = items.iter().enumerate().filter(|&(index, _)| of_type(index));
        Ok(Some((key, items.map(|(_, item)| item).collect())))
    }

    /// Puts into `own` the settings that the config lists layer by layer.
    pub fn adopt_listed(&self, name: &str, parameters: &mut Keys<'a>) -> Result<()> {
        for setting in [BASE, FRACTION] {
            let Some((key, mut items)) = self.listed(setting, name)? else { continue };
            items.retain(|item| **item != Value::Number(0.0));
            items.dedup();
            match items[..] {
                [] => {}
                [value] => parameters.adopt(setting, value, &self.keys, key),
                _ => return Err(self.keys.refuse(key, "one value for each of the `layer_types`")),
            }
        }
        Ok(())
    }
}
