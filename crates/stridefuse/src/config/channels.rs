//! Which channels of a head turn.

use super::keys::Keys;
use super::layers::Layer;
use super::settings::FRACTION;
use super::table::ModelType;
use crate::Result;

const LATENT: &str = "qk_rope_head_dim";
const COUNT: &str = "rotary_dim";

pub struct Channels {
    pub head_dim: usize,
    pub start: usize,
    pub dim: usize,
    /// The `dim` in `base^(-2i/dim)`. An odd share of a head stays odd here, though one more
    /// channel turns to complete the last pair.
    pub span: usize,
}

impl Channels {
    /// `share` of a head turns, unless the model counts channels instead.
    pub fn of(model_type: &ModelType, layer: &Layer, share: f64) -> Result<Self> {
        let Layer { settings, parameters, .. } = layer;
        if model_type.latent || (!model_type.known && settings.has(LATENT)) {
            return Self::latent(settings);
        }
        let head_dim = head_dim(model_type, settings)?;
        let by_share = model_type.known && (parameters.has(FRACTION) || settings.has(FRACTION));
        let (key, span) = match settings.size(COUNT)?.filter(|_| !by_share) {
            Some(count) => (COUNT, count),
            None => (FRACTION, (head_dim as f64 * share) as usize),
        };
        if !(1..=head_dim).contains(&span) {
            let holder = if parameters.has(key) { parameters } else { settings };
            return Err(holder.refuse(key, format_args!("a part of a head of {head_dim} channels")));
        }
        let rounds = model_type.known && key == FRACTION && span < head_dim;
        let dim = if rounds { span.next_multiple_of(2) } else { span };
        Ok(Self { head_dim, start: if model_type.last { head_dim - dim } else { 0 }, dim, span })
    }

    fn latent(settings: &Keys) -> Result<Self> {
        let start = settings.count("qk_nope_head_dim")?.unwrap_or(0);
        let dim = match settings.size(LATENT)? {
            Some(dim) => dim,
            None => match settings.need("head_dim", Keys::size)?.saturating_sub(start) {
                0 => return Err(settings.refuse("head_dim", format_args!("more than {start}"))),
                rest => rest,
            },
        };
        Ok(Self { head_dim: start + dim, start, dim, span: dim })
    }
}

fn head_dim(model_type: &ModelType, settings: &Keys) -> Result<usize> {
    const HEADS: &str = "num_attention_heads";
    if let Some(size) = settings.size("head_dim")? {
        return Ok(size);
    }
    let size = settings.need("hidden_size", Keys::size)? * model_type.widening;
    match size / settings.need(HEADS, Keys::size)? {
        0 => Err(settings.refuse(HEADS, format_args!("at most the hidden size of {size}"))),
        head_dim => Ok(head_dim),
    }
}
