//! From a language model's keys to its rotation.

use super::channels::Channels;
use super::keys::Keys;
use super::layers::{Layer, current};
use super::scaling::{self, Inputs, Spectrum};
use super::settings::{BASE, FRACTION};
use super::table::ModelType;
use super::{ResolvedRope, sections};
use crate::{Pairing, Result, Rope};
use libm::pow;

const WITHOUT: &str = "the model then has no RoPE";

/// The language model of a config.
pub struct Model<'a> {
    pub keys: Keys<'a>,
    pub model_type: ModelType,
    /// The type of each layer, if the config lists them.
    pub listed_types: Option<Vec<&'a str>>,
    pairing: Pairing,
}

impl<'a> Model<'a> {
    pub fn new(model_type: ModelType, keys: Keys<'a>, pairing: Option<Pairing>) -> Result<Self> {
        if keys.flag("alibi")? == Some(true) {
            return Err(keys.refuse("alibi", "false").with_help("a model with ALiBi has no RoPE"));
        }
        for (key, &needed) in &model_type.needs.entries {
            if keys.get(key) != Some(needed) {
                return Err(keys.refuse(key, needed).with_help(WITHOUT));
            }
        }
        let switched = model_type.switched && !keys.enabled("rope_interleave")?;
        let pairing = pairing.unwrap_or(if switched { Pairing::Half } else { model_type.pairing });
        let listed = keys.texts("layer_types")?.filter(|listed| !listed.is_empty());
        let listed_types =
            listed.map(|names| names.into_iter().map(|name| current(&model_type, name)).collect());
        Ok(Self { keys, model_type, listed_types, pairing })
    }

    pub fn rotation(&self, layer: &Layer, length: usize) -> Result<ResolvedRope> {
        let Layer { settings, parameters, apart } = layer;
        let model_type = &self.model_type;
        let (scaling, scale) = scaling::named(parameters, model_type)?;
        let base = self.base(layer)?;
        let fraction = self.fraction(layer, scaling)?;
        let whole = scaling == "proportional" || (scaling == "default" && !model_type.partial);
        let Channels { head_dim, start, dim, span } =
            Channels::of(model_type, layer, if whole { 1.0 } else { fraction })?;
        let even_base = if span == dim { base } else { pow(base, dim as f64 / span as f64) };
        let plain = Rope::new(self.pairing, even_base).dim(dim);
        plain.0.check(Some(dim)).map_err(|error| error.about("the rotated channels"))?;

        let mut spectrum =
            Spectrum { inv_freq: plain.0.pair_frequencies(dim), attention_factor: 1.0 };
        let inputs = Inputs {
            model: settings,
            parameters,
            per_layer_type: *apart,
            base,
            dim: span as f64,
            fraction,
            length: length as f64,
        };
        scale(&inputs, &mut spectrum)?;
        if scaling != "default" {
            self.check_that_all_layers_scale()?;
            if model_type.mscale {
                let long = inputs.length > inputs.original_length()?;
                let key = if long { "long_mscale" } else { "short_mscale" };
                spectrum.attention_factor = parameters.need(key, Keys::positive)?;
            }
        }

        let Spectrum { mut inv_freq, attention_factor } = spectrum;
        let scaled =
            Rope::with_frequencies(self.pairing, &inv_freq).attention_factor(attention_factor);
        scaled.0.check(None).map_err(|error| error.about(format_args!("the {scaling} scaling")))?;
        let mut rope = if scaling == "default" { plain } else { scaled }.start(start);
        rope.0.sections = sections::of(model_type.streams.as_ref(), parameters, dim / 2)?;
        if model_type.backwards {
            rope = rope.inverse();
            // Subtracting keeps a pair that stands still at 0, where negating would give -0.
            inv_freq.iter_mut().for_each(|frequency| *frequency = 0.0 - *frequency);
        }
        Ok(ResolvedRope { rope, head_dim, inv_freq, scaling })
    }

    fn base(&self, Layer { settings, parameters, .. }: &Layer) -> Result<f64> {
        let stated = if parameters.entries.contains_key(BASE) { parameters } else { &self.keys };
        if self.model_type.nullable && stated.is_null(BASE) {
            return Err(stated.refuse(BASE, "a number").with_help(WITHOUT));
        }
        parameters.positive(BASE)?.map_or_else(|| settings.need(BASE, Keys::positive), Ok)
    }

    fn fraction(&self, Layer { settings, parameters, .. }: &Layer, scaling: &str) -> Result<f64> {
        let found = match [parameters, settings].into_iter().find(|keys| keys.has(FRACTION)) {
            _ if self.model_type.whole => parameters.fraction(FRACTION)?,
            Some(holder) => holder.fraction(FRACTION)?,
            None if scaling == "default" => self.model_type.unscaled_fraction,
            // A scaling heeds the model's factor even where the model's own code does not.
            None => self.keys.fraction(FRACTION)?,
        };
        Ok(found.unwrap_or(1.0))
    }

    /// Molmo 2 can scale some layers and not others, and has no layer types to tell them apart.
    fn check_that_all_layers_scale(&self) -> Result<()> {
        const LAYERS: &str = "num_hidden_layers";
        let Some(key) = self.model_type.lists.text("scaled")? else { return Ok(()) };
        let Some(mut scaled) = self.keys.counts(key)? else { return Ok(()) };
        let holder = if self.keys.has(LAYERS) { &self.keys } else { &self.model_type.defaults };
        let layers = holder.need(LAYERS, Keys::size)?;
        scaled.sort_unstable();
        if (0..layers).all(|layer| scaled.binary_search(&layer).is_ok()) {
            return Ok(());
        }
        let help = "the layers rotate differently. Remove this key to read the listed ones, or the \
            scaling to read the others";
        Err(self.keys.refuse(key, "every layer").with_help(help))
    }
}
