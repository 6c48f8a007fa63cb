//! What a model's settings come to, whichever kind of file they are from.

use crate::settings::Settings;
use anyhow::Result;
use stridefuse::{Rope, RopeConfig};

/// The architectures that differ from Llama only by their tensors and their windows.
const ARCHITECTURES: [&str; 4] = ["llama", "mistral", "qwen2", "qwen3"];

pub struct Config {
    pub layers: usize,
    /// The width of a token between layers.
    pub hidden: usize,
    pub heads: usize,
    pub kv_heads: usize,
    /// The width of one head.
    pub head: usize,
    /// The most tokens in a text.
    pub context: usize,
    /// The epsilon of the norms.
    pub eps: f64,
    /// What scores are multiplied by before their softmax.
    pub score_scale: f64,
    pub rotation: Rotation,
    pub window: Option<Window>,
    /// The tokens that end a text or a turn.
    pub end_ids: Vec<u32>,
}

pub enum Rotation {
    Fixed(Rope),
    /// Some scalings depend on the length of the text.
    Config(RopeConfig),
}

/// In a layer that slides, a token sees `size` tokens: itself and those just before it.
pub struct Window {
    pub size: usize,
    pub layers: SlidingLayers,
}

/// Which layers slide. The others see the whole text.
pub enum SlidingLayers {
    /// This layer and all after it.
    From(usize),
    /// All but the last of each run of this length. With 3, layers 2, 5, 8 and so on see everything.
    AllButEvery(usize),
    /// One flag for each layer.
    Listed(Vec<bool>),
}

impl Config {
    /// The size of the window of `layer`, if it slides.
    pub fn window_of(&self, layer: usize) -> Option<usize> {
        let window = self.window.as_ref().filter(|window| window.size < self.context)?;
        let slides = match &window.layers {
            SlidingLayers::From(first) => layer >= *first,
            SlidingLayers::AllButEvery(period) => !(layer + 1).is_multiple_of(*period),
            SlidingLayers::Listed(flags) => flags[layer],
        };
        slides.then_some(window.size)
    }
}

impl SlidingLayers {
    /// The `flags` that `key` gives, which must be one for each of the `layers`.
    pub fn listed(flags: Vec<bool>, layers: usize, settings: &Settings, key: &str) -> Result<Self> {
        if flags.len() != layers {
            return settings.expected(key, format!("an entry for each of {layers} layers"));
        }
        Ok(Self::Listed(flags))
    }
}

/// The architecture that `key` names.
pub fn architecture<'a>(settings: &'a Settings, key: &str) -> Result<&'a str> {
    let name = settings.require(key)?;
    if !ARCHITECTURES.contains(&name) {
        return settings.expected(key, format!("one of {ARCHITECTURES:?}"));
    }
    Ok(name)
}

/// The count of key-value heads that `key` gives. Each serves an equal share of the `heads`.
pub fn kv_heads(settings: &Settings, key: &str, heads: usize) -> Result<usize> {
    let kv_heads = settings.size(key)?.unwrap_or(heads);
    if !heads.is_multiple_of(kv_heads) {
        return settings.expected(key, format!("a divisor of the {heads} heads"));
    }
    Ok(kv_heads)
}

/// The epsilon of the norms that `key` gives.
pub fn epsilon(settings: &Settings, key: &str) -> Result<f64> {
    let eps = settings.require(key)?;
    if eps < 0.0 { settings.expected(key, "a number of 0 or more") } else { Ok(eps) }
}
