//! From a language model's keys to its rotation.

use super::ResolvedRope;
use super::family::{Family, Style};
use super::json::{Keys, Object};
use super::layers::{Layer, SLIDING};
use super::scaling::{Inputs, SCALINGS, Scaling, Spectrum};
use crate::{ErrorKind, Pairing, Result, Rope, SectionOrder};

const BASE: &str = "rope_theta";
const FRACTION: &str = "partial_rotary_factor";
const DEFAULT_BASE: f64 = 10_000.0;
const OLMO3_SLIDING_BASE: f64 = 500_000.0;

/// The language model of a config, with its family's defaults filled in.
pub struct Model<'a> {
    pub keys: Keys<'a>,
    pub family: &'static Family,
    pairing: Pairing,
}

/// Which channels of a head turn.
struct Channels {
    head_dim: usize,
    start: usize,
    dim: usize,
}

/// The family of a config's language model, and that model's keys.
pub fn language_model(root: &Object, has_pairing: bool) -> Result<(&'static Family, Keys<'_>)> {
    let root = Keys::root(root);
    let text = root.object("text_config")?;
    let named = text.as_ref().filter(|text| text.has("model_type")).unwrap_or(&root);
    let known = named.text("model_type")?.and_then(Family::of);
    let family = known.or(has_pairing.then_some(Family::UNKNOWN)).ok_or_else(|| {
        let known = Family::model_types().join(", ");
        let help = format!("give the pairing to read it anyway. The known types are {known}");
        named.refuse_as(ErrorKind::ModelType, "model_type", "a known model type").with_help(help)
    })?;
    Ok((family, text.unwrap_or(root)))
}

impl<'a> Model<'a> {
    pub fn new(
        family: &'static Family,
        mut keys: Keys<'a>,
        defaults: &'a Object,
        pairing: Option<Pairing>,
    ) -> Result<Self> {
        for (key, default) in defaults {
            // A null `head_dim` asks for the hidden size over the number of heads.
            let derived = key == "head_dim" && keys.is_null(key);
            if !keys.has(key) && !derived {
                keys.entries.insert(key, default);
            }
        }
        if keys.flag("alibi")? == Some(true) {
            return Err(keys.refuse("alibi", "false").with_help("a model with ALiBi has no RoPE"));
        }
        let switched = family.style == Style::LatentSwitched && !keys.enabled("rope_interleave")?;
        let pairing = pairing.unwrap_or(if switched { Pairing::Half } else { family.pairing });
        Ok(Self { keys, family, pairing })
    }

    pub fn rotation(&self, layer: &Layer, length: usize) -> Result<ResolvedRope> {
        let (scaling, scale) = self.scaling(&layer.own)?;
        let (base, fraction) = (self.base(layer)?, self.fraction(&layer.own)?);
        let whole = match self.family.style {
            Style::Partial | Style::Phi3 | Style::NeoX | Style::Unknown => false,
            _ => scaling == "default",
        };
        let share = if whole || scaling == "proportional" { 1.0 } else { fraction };
        let Channels { head_dim, start, dim } = self.channels(layer, share)?;
        let plain = Rope::new(self.pairing, base).dim(dim);
        plain.0.check(Some(dim)).map_err(|error| error.about("the rotated channels"))?;

        let mut spectrum =
            Spectrum { inv_freq: plain.0.pair_frequencies(dim), attention_factor: 1.0 };
        let (model, own, per_layer_type) = (&self.keys, &layer.own, layer.name.is_some());
        let inputs = Inputs { model, own, per_layer_type, base, fraction, length: length as f64 };
        if self.family.style == Style::PhiMoe && scaling != "default" {
            // In transformers the length chooses this model's factor, but not its frequencies.
            let long = inputs.length > inputs.original_length()?;
            scale(&Inputs { length: 0.0, ..inputs }, &mut spectrum)?;
            let key = if long { "long_mscale" } else { "short_mscale" };
            spectrum.attention_factor = own.need(key, Keys::positive)?;
        } else {
            scale(&inputs, &mut spectrum)?;
        }

        let Spectrum { inv_freq, attention_factor } = spectrum;
        let scaled =
            Rope::with_frequencies(self.pairing, &inv_freq).attention_factor(attention_factor);
        scaled.0.check(None).map_err(|error| error.about(format_args!("the {scaling} scaling")))?;
        let mut rope = if scaling == "default" { plain } else { scaled }.start(start);
        rope.0.sections = self.sections(own, dim / 2)?;
        Ok(ResolvedRope { rope, head_dim, inv_freq, scaling })
    }

    fn scaling(&self, own: &Keys) -> Result<Scaling> {
        let key = if own.has("rope_type") { "rope_type" } else { "type" };
        let name = match (own.text(key)?, self.family.style) {
            // Dropping the factor of a scaling that lost its name would be a guess.
            (None, _) if own.has("factor") || own.has("long_factor") => "",
            (None | Some("mrope"), _) => "default",
            (Some("su"), _) | (Some("yarn"), Style::Phi3) => "longrope",
            (Some(name), _) => name,
        };
        SCALINGS.iter().copied().find(|(known, _)| *known == name).ok_or_else(|| {
            let names: Vec<_> = SCALINGS.iter().map(|(name, _)| *name).collect();
            own.refuse(key, format_args!("a known scaling ({})", names.join(", ")))
        })
    }

    /// The model's key for a setting that GPT-NeoX spells in its own way.
    fn spelling(&self, usual: &'static str, neox: &'static str) -> &'static str {
        match self.family.style {
            Style::NeoX => neox,
            Style::Unknown if !self.keys.has(usual) && self.keys.has(neox) => neox,
            _ => usual,
        }
    }

    fn base(&self, layer: &Layer) -> Result<f64> {
        if let Some(base) = layer.own.positive(BASE)? {
            return Ok(base);
        }
        let local = layer.name == Some(SLIDING) && self.has_local_base();
        let key =
            if local { "rope_local_base_freq" } else { self.spelling(BASE, "rotary_emb_base") };
        match self.family.style {
            Style::GptJ => Ok(DEFAULT_BASE),
            Style::Olmo3 if local => Ok(OLMO3_SLIDING_BASE),
            Style::Unknown => self.keys.need(key, Keys::positive),
            _ => Ok(self.keys.positive(key)?.unwrap_or(DEFAULT_BASE)),
        }
    }

    fn fraction(&self, own: &Keys) -> Result<f64> {
        match own.fraction(FRACTION)? {
            Some(fraction) => Ok(fraction),
            None => Ok(self.keys.fraction(self.spelling(FRACTION, "rotary_pct"))?.unwrap_or(1.0)),
        }
    }

    /// `share` of a head turns, unless the model counts channels instead.
    fn channels(&self, layer: &Layer, share: f64) -> Result<Channels> {
        let (keys, style) = (&self.keys, self.family.style);
        let stated = |key| style == Style::Unknown && keys.has(key);
        if matches!(style, Style::Latent | Style::LatentSwitched) || stated("qk_rope_head_dim") {
            let start = keys.count("qk_nope_head_dim")?.unwrap_or(0);
            let dim = keys.need("qk_rope_head_dim", Keys::size)?;
            return Ok(Channels { head_dim: start + dim, start, dim });
        }
        let head_dim = self.head_dim(layer)?;
        let (key, dim) = if style == Style::GptJ || stated("rotary_dim") {
            ("rotary_dim", keys.need("rotary_dim", Keys::size)?)
        } else {
            (self.spelling(FRACTION, "rotary_pct"), (head_dim as f64 * share) as usize)
        };
        if !(1..=head_dim).contains(&dim) {
            let holder = if layer.own.has(key) { &layer.own } else { keys };
            return Err(holder.refuse(key, format_args!("a part of a head of {head_dim} channels")));
        }
        Ok(Channels { head_dim, start: 0, dim })
    }

    fn head_dim(&self, layer: &Layer) -> Result<usize> {
        let keys = &self.keys;
        let own = layer.name.map(|name| self.head_dim_of(name)).transpose()?.flatten();
        if let Some(size) = own.or(keys.size("head_dim")?) {
            return Ok(size);
        }
        let spelt = |usual, gptj| if !keys.has(usual) && keys.has(gptj) { gptj } else { usual };
        let (hidden, heads) =
            (spelt("hidden_size", "n_embd"), spelt("num_attention_heads", "n_head"));
        let size = keys.need(hidden, Keys::size)?;
        match size / keys.need(heads, Keys::size)? {
            0 => Err(keys.refuse(heads, format_args!("at most the hidden size of {size}"))),
            head_dim => Ok(head_dim),
        }
    }

    /// A known model deals out pairs in its own order, whatever `mrope_interleaved` says.
    fn sections(&self, own: &Keys, pairs: usize) -> Result<Option<(SectionOrder, Vec<usize>)>> {
        const KEY: &str = "mrope_section";
        let (order, sizes) = match (self.family.sections, own.counts(KEY)?) {
            (Some((order, default)), given) => (order, given.unwrap_or(default.into())),
            (None, Some(given)) if own.flag("mrope_interleaved")? == Some(true) => {
                (SectionOrder::Interleaved, given)
            }
            (None, Some(given)) => (SectionOrder::Chunked, given),
            (None, None) => return Ok(None),
        };
        if sizes.iter().fold(0, |all: usize, &size| all.saturating_add(size)) != pairs {
            return Err(own.refuse(KEY, format_args!("sections that add up to {pairs} pairs")));
        }
        Ok(Some((order, sizes)))
    }
}
