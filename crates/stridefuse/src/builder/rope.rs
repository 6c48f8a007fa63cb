//! The settings of `rope_at`.

use crate::{Angles, Rotation, SectionOrder};
use stridefuse_ir::Real;
use stridefuse_ir::rope::{self as ir, Frequencies};

/// Everything that [`Value::rope_at`](crate::Value::rope_at) needs to rotate by position. It is
/// checked there.
///
/// ```
/// use stridefuse::{Pairing, Rope};
///
/// // GPT-NeoX turns the first quarter of each head of 96 channels.
/// let rope = Rope::new(Pairing::Half, 10_000.0).dim(24);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Rope(pub(crate) ir::Rope);

impl Rope {
    /// Pair `i` turns by `position * base^(-2i/dim)`.
    pub fn new(rotation: impl Into<Rotation>, base: f64) -> Self {
        Self(ir::Rope::new(rotation.into(), base))
    }

    /// Pair `i` turns by `position * frequencies[i]`.
    pub fn with_frequencies(rotation: impl Into<Rotation>, frequencies: &[f64]) -> Self {
        let frequencies = Frequencies::Given(frequencies.iter().copied().map(Real).collect());
        Self(ir::Rope { frequencies, ..Self::new(rotation, 1.0).0 })
    }

    /// Rotates `dim` channels and passes the rest through.
    pub fn dim(self, dim: usize) -> Self {
        Self(ir::Rope { dim: Some(dim), ..self.0 })
    }

    /// Rotates from channel `start`.
    pub fn start(self, start: usize) -> Self {
        Self(ir::Rope { rotation: self.0.rotation.start(start), ..self.0 })
    }

    /// Turns the other way. The attention factor still multiplies.
    pub fn inverse(self) -> Self {
        Self(ir::Rope { rotation: self.0.rotation.inverse(), ..self.0 })
    }

    /// Multiplies cos and sin, and so the rotated channels, by `factor`.
    pub fn attention_factor(self, factor: f64) -> Self {
        Self(ir::Rope { attention_factor: Real(factor), ..self.0 })
    }

    /// Chooses how angles are formed.
    pub fn angles(self, angles: Angles) -> Self {
        Self(ir::Rope { angles, ..self.0 })
    }

    /// Multimodal RoPE. The positions gain a first axis with one stream for each section, and
    /// `pairs[s]` pairs take their position from stream `s`.
    pub fn sections(self, order: SectionOrder, pairs: &[usize]) -> Self {
        Self(ir::Rope { sections: Some((order, pairs.to_vec())), ..self.0 })
    }
}
