//! What a `model_type` implies and its config does not say.
//!
//! `tools/rope_table.py` writes `model_types.json` from what each model's code does. Each key there
//! is a list of model types, and the structs below say what its row means.

use super::keys::Keys;
use super::value::{self, Object, Value};
use crate::{Pairing, Result, SectionOrder};
use std::sync::LazyLock;

static TABLE: LazyLock<Result<Object>> =
    LazyLock::new(|| value::parse(include_str!("model_types.json")));

/// An unknown model type is read by whichever keys are there.
static UNKNOWN: LazyLock<Result<Object>> = LazyLock::new(|| {
    value::parse(
        r#"{"partial": true, "keys": {
            "hidden_size": "hidden_size n_embd",
            "num_attention_heads": "num_attention_heads n_head",
            "head_dim": "head_dim attention_head_dim kv_channels",
            "rope_theta": "rope_theta rotary_emb_base",
            "partial_rotary_factor": "partial_rotary_factor rotary_pct",
            "rotary_dim": "rotary_dim"
        }, "layers": {
            "full_attention": {"scaled": true, "keys": {
                "head_dim": "global_head_dim head_dim attention_head_dim kv_channels"}},
            "sliding_attention": {"keys": {
                "rope_theta": "rope_local_base_freq rope_theta rotary_emb_base"}}
        }}"#,
    )
});

type Data = Keys<'static>;

pub enum Row {
    Model(Box<ModelType>),
    Wrapper(Box<Wrapper>),
    /// Why the model's rotation is not read.
    Refused(&'static str),
}

/// A model type that holds its language model in a config of its own.
pub struct Wrapper {
    /// The keys under which that config may stand, separated by spaces.
    pub places: &'static str,
    /// The type of a language model that names none.
    pub inner: &'static str,
    /// Whether the language model has that type whatever it names.
    pub fixed: bool,
    /// Other names for the language model's type.
    pub aliases: Data,
    /// The language model's keys if its config is left out.
    pub defaults: Data,
    /// Whether `defaults` also fill the gaps in a config that is there.
    pub merged: bool,
    /// Keys of the wrapper that look like a language model's, but are for another part.
    pub outer_keys: &'static str,
}

/// A model type that rotates.
pub struct ModelType {
    pub known: bool,
    pub pairing: Pairing,
    /// Whether it turns by the negated angle.
    pub backwards: bool,
    /// Whether `rope_interleave` chooses the pairing.
    pub switched: bool,
    /// Keys that turn RoPE on, with the value that does.
    pub needs: Data,
    /// Whether a null `rope_theta` turns RoPE off.
    pub nullable: bool,

    /// For each setting with an unusual spelling, its keys, separated by spaces. The first that has
    /// a value wins, and a setting without any keeps its default.
    pub keys: Data,
    /// The values of the settings that a config may leave out.
    pub defaults: Data,

    /// Whether `partial_rotary_factor` counts even without a scaling.
    pub partial: bool,
    /// Whether even a scaling ignores the one beside it, at the top of the config.
    pub whole: bool,
    /// The factor of a config that gives neither one nor a scaling.
    pub unscaled_fraction: Option<f64>,
    /// Whether `qk_rope_head_dim` channels turn, after `qk_nope_head_dim` that do not.
    pub latent: bool,
    /// Whether the channels that turn are the last of the head.
    pub last: bool,
    /// How many times the hidden size the heads come to together.
    pub widening: usize,

    /// Other names for scalings.
    pub aliases: Data,
    /// Whether `alpha` raises the base of the `dynamic` scaling.
    pub alpha: bool,
    /// Whether `short_mscale` or `long_mscale` is a scaling's attention factor.
    pub mscale: bool,
    pub streams: Option<Streams>,

    /// The layer types with RoPE of a config that lists none, separated by spaces.
    pub layer_types: &'static str,
    /// The layer types without RoPE, separated by spaces.
    pub unrotated: &'static str,
    /// A key that gives those RoPE too when it is null.
    pub unless_null: Option<&'static str>,
    /// For each layer type, the name of its settings, where that is not its own name.
    pub labels: Data,
    /// For each name of settings, a [`LayerType`].
    layers: Data,
    /// Whether layer types have settings of their own even without `rope_parameters`.
    pub split: bool,
    /// Whether such a model takes `rope_parameters` and `rope_scaling` for the same thing.
    pub flat: bool,
    /// For each setting that can have a value for each layer, the key of that list. The list of
    /// `rotates` is 0 for a layer without RoPE, and that of `scaled` holds the indices of layers.
    pub lists: Data,
}

/// Multimodal RoPE.
pub struct Streams {
    pub order: SectionOrder,
    pub count: usize,
    /// The sections of a config that gives none. Without them the streams share the pairs evenly.
    pub sections: Option<Vec<usize>>,
}

/// What sets one layer type of a model apart.
#[derive(Default)]
pub struct LayerType {
    /// As [`ModelType::keys`].
    pub keys: Data,
    /// As [`ModelType::defaults`].
    pub defaults: Data,
    /// Whether a scaling that names no layer type is for this one.
    pub scaled: bool,
    /// Whether the base among such a scaling's keys is ignored.
    pub pinned: bool,
    /// Keys that such a scaling has by default, if it is YaRN.
    pub yarn: Data,
}

fn on(row: &Data, key: &str) -> Result<bool> {
    Ok(row.flag(key)? == Some(true))
}

fn part(row: &Data, key: &str) -> Result<Data> {
    Ok(row.object(key)?.unwrap_or_default())
}

fn words(row: &Data, key: &str) -> Result<&'static str> {
    Ok(row.text(key)?.unwrap_or_default())
}

impl Row {
    pub fn of(model_type: &str) -> Result<Option<Self>> {
        let mut rows = TABLE.as_ref().map_err(Clone::clone)?.iter();
        let found = rows.find(|(names, _)| names.split(' ').any(|name| name == model_type));
        let Some((_, Value::Object(row))) = found else { return Ok(None) };
        let row = &Keys::root(row);
        Ok(Some(if let Some(reason) = row.text("refused")? {
            Self::Refused(reason)
        } else if let Some(inner) = row.text("inner")? {
            Self::Wrapper(Box::new(Wrapper {
                places: row.text("places")?.unwrap_or("text_config"),
                inner,
                fixed: on(row, "fixed")?,
                aliases: part(row, "aliases")?,
                defaults: part(row, "defaults")?,
                merged: on(row, "merged")?,
                outer_keys: words(row, "own")?,
            }))
        } else {
            Self::Model(Box::new(ModelType::read(row, true)?))
        }))
    }
}

impl ModelType {
    /// The caller gives the pairing.
    pub fn unknown() -> Result<Self> {
        Self::read(&Keys::root(UNKNOWN.as_ref().map_err(Clone::clone)?), false)
    }

    fn read(row: &Data, known: bool) -> Result<Self> {
        let streams = match row.text("section_order")?.and_then(SectionOrder::from_name) {
            Some(order) => {
                let count = row.need("streams", Keys::size)?;
                Some(Streams { order, count, sections: row.counts("sections")? })
            }
            None => None,
        };
        Ok(Self {
            known,
            pairing: if on(row, "interleaved")? { Pairing::Interleaved } else { Pairing::Half },
            backwards: on(row, "backwards")?,
            switched: on(row, "switched")?,
            needs: part(row, "needs")?,
            nullable: on(row, "nullable")?,
            keys: part(row, "keys")?,
            defaults: part(row, "defaults")?,
            partial: on(row, "partial")?,
            whole: on(row, "whole")?,
            unscaled_fraction: row.fraction("unscaled_fraction")?,
            latent: on(row, "latent")?,
            last: on(row, "last")?,
            widening: row.size("widening")?.unwrap_or(1),
            aliases: part(row, "aliases")?,
            alpha: on(row, "alpha")?,
            mscale: on(row, "mscale")?,
            streams,
            layer_types: words(row, "layer_types")?,
            unrotated: words(row, "unrotated")?,
            unless_null: row.text("unless_null")?,
            labels: part(row, "labels")?,
            layers: part(row, "layers")?,
            split: on(row, "split")?,
            flat: on(row, "flat")?,
            lists: part(row, "lists")?,
        })
    }

    /// A few models have other keys and defaults once the config has `stated` its parameters.
    pub fn layer(&self, label: &str, stated: bool) -> Result<LayerType> {
        let row = &part(&self.layers, label)?;
        let instead = if stated { part(row, "stated")? } else { Data::default() };
        let overlaid = |key| {
            let mut entries = part(&instead, key)?;
            entries.fill_from(&part(row, key)?);
            Ok(entries)
        };
        Ok(LayerType {
            keys: overlaid("keys")?,
            defaults: overlaid("defaults")?,
            scaled: on(row, "scaled")?,
            pinned: on(row, "pinned")?,
            yarn: part(row, "yarn")?,
        })
    }

    /// The names of the settings that the model has for its layer types.
    pub fn layer_labels(&self) -> impl Iterator<Item = &'static str> {
        self.layers.entries.keys().copied()
    }
}
