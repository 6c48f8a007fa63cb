//! The settings of a rotary position embedding.

use crate::named::named_enum;
use crate::{Error, ErrorKind, List, Real, Result, limits};

named_enum! {
    /// Which two channels RoPE turns together. There is no default: the wrong one runs, and gives
    /// a model that writes nonsense.
    #[non_exhaustive]
    pub enum Pairing {
        /// Channel `i` with `i + dim/2`, as in Llama and GPT-NeoX.
        Half = "half",
        /// Channel `2i` with `2i + 1`, as in GPT-J.
        Interleaved = "interleaved",
    }
}

named_enum! {
    /// How `rope_at` forms an angle from a position and a frequency.
    #[non_exhaustive]
    pub enum Angles {
        /// In `f64`, which stays right at long contexts.
        Exact = "exact",
        /// As the `f32` product of the two rounded to `f32`, which is what transformers computes.
        F32 = "f32",
    }
}

named_enum! {
    /// How multimodal RoPE deals pairs out to its streams of positions.
    #[non_exhaustive]
    pub enum SectionOrder {
        /// One section after another, as in Qwen2-VL.
        Chunked = "chunked",
        /// In turns, as in Qwen3-VL. A stream that has had its share yields its turns to the first.
        Interleaved = "interleaved",
    }
}

/// Which channels turn, and which way. A bare [`Pairing`] converts into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
#[non_exhaustive]
pub struct Rotation {
    /// Which channels form pairs.
    pub pairing: Pairing,
    /// The first rotated channel.
    pub start: usize,
    /// Whether to turn by the negated angle.
    pub inverse: bool,
}

impl From<Pairing> for Rotation {
    fn from(pairing: Pairing) -> Self {
        Self { pairing, start: 0, inverse: false }
    }
}

impl Rotation {
    /// Rotates from channel `start`, and passes the channels before it through.
    pub fn start(self, start: usize) -> Self {
        Self { start, ..self }
    }

    /// Turns the other way.
    pub fn inverse(self) -> Self {
        Self { inverse: !self.inverse, ..self }
    }
}

/// Where the frequencies of a [`Rope`] come from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Frequencies {
    /// Pair `i` has `base^(-2i/dim)`.
    Base(Real),
    /// One for each pair.
    Given(Vec<Real>),
}

/// Everything that `rope_at` needs to rotate by position.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rope {
    /// Which channels turn, and which way.
    pub rotation: Rotation,
    /// How far each pair turns for each position.
    pub frequencies: Frequencies,
    /// How many channels turn, where that is not left to [`Self::rotated`].
    pub dim: Option<usize>,
    /// What cos and sin are multiplied by.
    pub attention_factor: Real,
    /// How angles are formed.
    pub angles: Angles,
    /// How many pairs follow each stream of positions, if there are several.
    pub sections: Option<(SectionOrder, Vec<usize>)>,
}

impl Rope {
    /// Plain RoPE with this `base`.
    pub fn new(rotation: Rotation, base: f64) -> Self {
        Self {
            rotation,
            frequencies: Frequencies::Base(Real(base)),
            dim: None,
            attention_factor: Real(1.0),
            angles: Angles::Exact,
            sections: None,
        }
    }

    /// How many channels turn, given the last axis's size where that is known.
    pub fn rotated(&self, channels: Option<usize>) -> Option<usize> {
        match &self.frequencies {
            Frequencies::Given(given) => self.dim.or(Some(2 * given.len())),
            Frequencies::Base(_) => self.dim.or(channels),
        }
    }

    /// The frequency of each pair. `libm` gives the same bits on every platform.
    pub fn pair_frequencies(&self, dim: usize) -> Vec<f64> {
        match &self.frequencies {
            Frequencies::Given(given) => given.iter().map(|frequency| frequency.0).collect(),
            Frequencies::Base(base) => (0..dim / 2)
                .map(|pair| libm::pow(base.0, -2.0 * pair as f64 / dim as f64))
                .collect(),
        }
    }

    /// The stream of positions that each pair follows. Empty without sections.
    pub fn pair_streams(&self) -> Vec<usize> {
        let Some((order, sizes)) = &self.sections else { return Vec::new() };
        match order {
            SectionOrder::Chunked => {
                sizes.iter().enumerate().flat_map(|(stream, &size)| vec![stream; size]).collect()
            }
            SectionOrder::Interleaved => (0..sizes.iter().sum())
                .map(|pair: usize| (pair % sizes.len(), pair / sizes.len()))
                .map(|(stream, turn)| if turn < sizes[stream] { stream } else { 0 })
                .collect(),
        }
    }

    /// Checks the settings against each other, and against `dim` where that is known.
    pub fn check(&self, dim: Option<usize>) -> Result<()> {
        let refuse =
            |expected: &str, found: f64| Err(Error::new(ErrorKind::Graph, expected, found));
        match &self.frequencies {
            Frequencies::Base(Real(base)) if !(base.is_finite() && *base > 0.0) => {
                return refuse("a finite `base` above 0", *base);
            }
            Frequencies::Given(given) => {
                if let Some(bad) = given.iter().find(|frequency| !frequency.0.is_finite()) {
                    return refuse("finite frequencies", bad.0);
                }
            }
            Frequencies::Base(_) => {}
        }
        if !self.attention_factor.0.is_finite() {
            return refuse("a finite `attention_factor`", self.attention_factor.0);
        }
        let Some(dim) = dim else { return Ok(()) };
        let misfit =
            |expected: String, found: String| Err(Error::new(ErrorKind::Shape, expected, found));
        if dim % 2 != 0 {
            return misfit(
                "an even `dim`, as channels turn in pairs".into(),
                format!("the odd {dim}"),
            );
        }
        if dim > limits::ROTARY_CHANNELS {
            let expected = format!("a `dim` of at most {}", limits::ROTARY_CHANNELS);
            return Err(Error::new(ErrorKind::Limit, expected, dim));
        }
        if let Frequencies::Given(given) = &self.frequencies
            && 2 * given.len() != dim
        {
            return misfit(
                format!("{} frequencies for dim={dim}", dim / 2),
                given.len().to_string(),
            );
        }
        if let Some((_, sizes)) = &self.sections
            && (sizes.is_empty()
                || sizes.iter().fold(0, |all: usize, &size| all.saturating_add(size)) != dim / 2)
        {
            return misfit(
                format!("sections that add up to {} pairs", dim / 2),
                List(sizes).to_string(),
            );
        }
        Ok(())
    }
}
