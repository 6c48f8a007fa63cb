//! The frequency scalings.

use super::keys::Keys;
use super::table::ModelType;
use crate::Result;
use libm::{log, pow};
use std::f64::consts::TAU;

const ORIGINAL_LENGTH: &str = "original_max_position_embeddings";
const MAX_LENGTH: &str = "max_position_embeddings";

/// A scaling's `rope_type`, and how it changes the plain frequencies.
pub type Scaling = (&'static str, fn(&Inputs, &mut Spectrum) -> Result<()>);

const SCALINGS: &[Scaling] = &[
    ("default", |_, _| Ok(())),
    ("linear", linear),
    ("dynamic", dynamic),
    ("yarn", yarn),
    ("llama3", llama3),
    ("longrope", longrope),
    ("proportional", proportional),
];

/// Every key that may stand among a scaling's, whatever the model. The last two have no effect on
/// RoPE.
const KEYS: &str = "rope_type type rope_theta partial_rotary_factor factor attention_factor \
    original_max_position_embeddings beta_fast beta_slow truncate mscale mscale_all_dim \
    low_freq_factor high_freq_factor short_factor long_factor mrope_section mrope_interleaved \
    max_position_embeddings llama_4_scaling_beta";

/// The scaling that `own` names.
pub fn named(parameters: &Keys, model_type: &ModelType) -> Result<Scaling> {
    let key = if parameters.has("rope_type") { "rope_type" } else { "type" };
    let name = match parameters.text(key)? {
        // Dropping the factor of a scaling that lost its name would be a guess.
        None if parameters.has("factor") || parameters.has("long_factor") => "",
        None | Some("mrope") => "default",
        Some("su") => "longrope",
        Some(name) => model_type.aliases.text(name)?.unwrap_or(name),
    };
    let scaling = SCALINGS.iter().copied().find(|(known, _)| *known == name).ok_or_else(|| {
        let names: Vec<_> = SCALINGS.iter().map(|(name, _)| *name).collect();
        parameters.refuse(key, format_args!("a known scaling ({})", names.join(", ")))
    })?;
    if !model_type.known {
        refuse_strange_keys(parameters)?;
    }
    let by_alpha = model_type.alpha && name == "dynamic" && parameters.nonzero("alpha")?.is_some();
    Ok(if by_alpha { ("dynamic", alpha) } else { scaling })
}

/// Only a model's own code tells whether such a key changes the rotation.
fn refuse_strange_keys(parameters: &Keys) -> Result<()> {
    let strange = |key: &&&str| parameters.has(key) && !KEYS.split(' ').any(|known| known == **key);
    parameters.entries.keys().find(strange).map_or(Ok(()), |key| {
        let help = "what it means to an unknown model type would be a guess. Remove it if it \
            leaves RoPE as it is";
        Err(parameters.refuse(key, "no such key").with_help(help))
    })
}

/// What a scaling may depend on.
pub struct Inputs<'a> {
    pub model: &'a Keys<'a>,
    /// The scaling's own keys.
    pub parameters: &'a Keys<'a>,
    pub per_layer_type: bool,
    pub base: f64,
    /// The `dim` in `base^(-2i/dim)`.
    pub dim: f64,
    /// The partial rotary factor.
    pub fraction: f64,
    pub length: f64,
}

pub struct Spectrum {
    pub inv_freq: Vec<f64>,
    pub attention_factor: f64,
}

impl Inputs<'_> {
    /// The context length before it was extended. The model's key beats the scaling's, unless
    /// each layer type has settings of its own.
    pub fn original_length(&self) -> Result<f64> {
        if self.model.has(ORIGINAL_LENGTH) && !self.per_layer_type {
            return self.model.need(ORIGINAL_LENGTH, Keys::positive);
        }
        self.parameters.positive(ORIGINAL_LENGTH)?.map_or_else(|| self.max_length(), Ok)
    }

    fn max_length(&self) -> Result<f64> {
        self.model.need(MAX_LENGTH, Keys::positive)
    }

    fn factor(&self) -> Result<f64> {
        self.parameters.need("factor", Keys::positive)
    }

    fn factor_or_extension(&self) -> Result<f64> {
        match self.parameters.positive("factor")? {
            Some(factor) => Ok(factor),
            None => Ok(self.max_length()? / self.original_length()?),
        }
    }
}

impl Spectrum {
    /// Multiplies each frequency by what `by` makes of its pair's index and of itself.
    fn scale(&mut self, by: impl Fn(usize, f64) -> f64) {
        for (pair, frequency) in self.inv_freq.iter_mut().enumerate() {
            *frequency *= by(pair, *frequency);
        }
    }
}

/// Goes from 1 to `1 / factor` as `share` goes from 0 to 1, and no further.
fn slowed(share: f64, factor: f64) -> f64 {
    let share = share.clamp(0.0, 1.0);
    (1.0 - share) + share / factor
}

fn linear(inputs: &Inputs, spectrum: &mut Spectrum) -> Result<()> {
    let factor = inputs.factor()?;
    spectrum.scale(|_, _| 1.0 / factor);
    Ok(())
}

/// Past the model's length the base grows.
fn dynamic(inputs: &Inputs, spectrum: &mut Spectrum) -> Result<()> {
    let excess = (inputs.length / inputs.max_length()? - 1.0).max(0.0);
    raise_base(inputs, spectrum, 1.0 + inputs.factor()? * excess);
    Ok(())
}

/// Hunyuan's `dynamic` raises the base once, whatever the length.
fn alpha(inputs: &Inputs, spectrum: &mut Spectrum) -> Result<()> {
    raise_base(inputs, spectrum, inputs.parameters.need("alpha", Keys::positive)?);
    Ok(())
}

/// Raises the base so that the slowest pair is slowed by `stretch`.
fn raise_base(inputs: &Inputs, spectrum: &mut Spectrum, stretch: f64) {
    let slowest = (inputs.dim / 2.0 - 1.0).max(0.5);
    spectrum.scale(|pair, _| pow(stretch, -(pair as f64) / slowest));
}

/// Pairs that turn more than `beta_fast` times in the original length stay, those that turn fewer
/// than `beta_slow` times are slowed, and a ramp over the pair index joins them.
fn yarn(inputs: &Inputs, spectrum: &mut Spectrum) -> Result<()> {
    let parameters = inputs.parameters;
    let factor = inputs.factor_or_extension()?;
    let original = inputs.original_length()?;
    let pairs = inputs.dim / 2.0;
    let pair_turning = |times: f64| pairs * log(original / (times * TAU)) / log(inputs.base);
    let mut from = pair_turning(parameters.nonzero("beta_fast")?.unwrap_or(32.0));
    let mut to = pair_turning(parameters.nonzero("beta_slow")?.unwrap_or(1.0));
    if parameters.enabled("truncate")? {
        from = from.floor();
        to = to.ceil();
    }
    let from = from.max(0.0);
    let to = to.min(2.0 * pairs - 1.0);
    let width = if from == to { 0.001 } else { to - from };
    spectrum.scale(|pair, _| slowed((pair as f64 - from) / width, factor));

    let gain = |weight: f64| 1.0 + 0.1 * weight * log(factor.max(1.0));
    let derived = match (parameters.nonzero("mscale")?, parameters.nonzero("mscale_all_dim")?) {
        (Some(rotated), Some(all)) => gain(rotated) / gain(all),
        _ => gain(1.0),
    };
    spectrum.attention_factor = parameters.positive("attention_factor")?.unwrap_or(derived);
    Ok(())
}

/// As [`yarn`], but the ramp is over the number of turns.
fn llama3(inputs: &Inputs, spectrum: &mut Spectrum) -> Result<()> {
    let factor = inputs.factor()?;
    let original = inputs.original_length()?;
    let low = inputs.parameters.need("low_freq_factor", Keys::positive)?;
    let high = inputs.parameters.need("high_freq_factor", Keys::positive)?;
    spectrum.scale(|_, frequency| match original * frequency / TAU {
        turns if turns < low => 1.0 / factor,
        turns if turns >= high => 1.0,
        turns => slowed((high - turns) / (high - low), factor),
    });
    Ok(())
}

/// A divisor for each pair, from one list up to the original length and from another beyond.
fn longrope(inputs: &Inputs, spectrum: &mut Spectrum) -> Result<()> {
    let parameters = inputs.parameters;
    let pairs = spectrum.inv_freq.len();
    let list = |key| match parameters.positives(key)? {
        Some(list) if list.len() == pairs => Ok(list),
        _ => Err(parameters.refuse(key, format_args!("{pairs} numbers, one for each pair"))),
    };
    let short = list("short_factor")?;
    let long = list("long_factor")?;
    let original = inputs.original_length()?;
    let divisors = if inputs.length > original { long } else { short };
    spectrum.scale(|pair, _| 1.0 / divisors[pair]);
    spectrum.attention_factor = match parameters.positive("attention_factor")? {
        Some(given) => given,
        None => (1.0 + log(inputs.factor_or_extension()?.max(1.0)) / log(original)).sqrt(),
    };
    Ok(())
}

/// Pairs span the whole head, but only the first `fraction` of them turn.
fn proportional(inputs: &Inputs, spectrum: &mut Spectrum) -> Result<()> {
    let factor = inputs.parameters.positive("factor")?.unwrap_or(1.0);
    let turning = (inputs.fraction * spectrum.inv_freq.len() as f64) as usize;
    spectrum.scale(|pair, _| if pair < turning { 1.0 / factor } else { 0.0 });
    Ok(())
}
