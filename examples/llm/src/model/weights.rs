//! A model's tensors, and the check that they are exactly those that its settings call for.

use super::Config;
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeMap;
use std::path::Path;
use stridefuse::{BlockFormat, DType, Tensor, View};

pub const EMBEDDINGS: &str = "token_embd.weight";
/// The matrix that gives the logits. Where it is absent, the embeddings serve as it.
pub const HEAD: &str = "output.weight";

/// Tensors by name.
pub type Weights<'a> = BTreeMap<String, Weight<'a>>;

/// A matrix is `[out, in]`. If it has a format, its view has bytes in place of `in`.
pub struct Weight<'a> {
    data: Data<'a>,
    pub format: Option<BlockFormat>,
}

enum Data<'a> {
    InFile(View<'a>),
    /// Its place in the file is not aligned for its dtype.
    Copied(Tensor),
}

impl<'a> Weight<'a> {
    pub fn new(
        bytes: &'a [u8],
        dtype: DType,
        shape: &[usize],
        format: Option<BlockFormat>,
    ) -> Result<Self> {
        let data = if bytes.as_ptr().addr().is_multiple_of(dtype.size()) {
            Data::InFile(View::from_bytes(bytes, dtype, shape)?)
        } else {
            Data::Copied(Tensor::from_bytes(bytes, dtype, shape)?)
        };
        Ok(Self { data, format })
    }

    pub fn view(&self) -> View<'_> {
        match &self.data {
            Data::InFile(view) => view.clone(),
            Data::Copied(tensor) => tensor.view(),
        }
    }

    /// Its shape in weights, whatever its format.
    pub fn shape(&self) -> Vec<usize> {
        let mut shape = self.view().shape().to_vec();
        if let (Some(format), Some(row)) = (self.format, shape.last_mut()) {
            *row = *row / format.bytes() * format.elements();
        }
        shape
    }
}

/// Adds a tensor of the file at `path` to those of the model's other files.
pub fn add<'a>(all: &mut Weights<'a>, name: &str, weight: Weight<'a>, path: &Path) -> Result<()> {
    let is_new = all.insert(name.into(), weight).is_none();
    ensure!(is_new, "{} has a second tensor `{name}`", path.display());
    Ok(())
}

/// Whether a model has a tensor.
#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    Required,
    /// The settings do not say, so the file decides.
    Optional,
    Absent,
}

impl Presence {
    pub fn required_if(is_required: bool) -> Self {
        if is_required { Self::Required } else { Self::Absent }
    }
}

/// What the settings say about the tensors, beyond the sizes in [`Config`].
pub struct Expected<'a> {
    /// The file that has the settings.
    pub source: &'a Path,
    /// From a tensor's name in GGUF to its name in the model's files.
    pub spelling: &'a dyn Fn(&str) -> String,
    /// The count of tokens, if it is stated.
    pub vocabulary: Option<usize>,
    /// The width inside a feed-forward network, if it is stated.
    pub feed_forward: Option<usize>,
    pub query_key_value_biases: Presence,
    pub attention_output_bias: Presence,
    pub feed_forward_biases: Presence,
    pub query_key_norms: Presence,
}

/// Gives the `stored` tensors their names in GGUF. One that is missing, has another shape or has no
/// use is an error.
pub fn check<'a>(stored: Weights<'a>, config: &Config, expected: &Expected) -> Result<Weights<'a>> {
    let mut checker = Checker { stored, checked: Weights::new(), expected };
    checker.model(config).with_context(|| {
        format!("the tensors do not fit the settings in {}", expected.source.display())
    })?;
    Ok(checker.checked)
}

/// One axis of a tensor.
#[derive(Clone, Copy)]
struct Axis<'a> {
    size: usize,
    /// Where the size comes from, for a message.
    meaning: &'a str,
}

/// Moves tensors from `stored` to `checked`.
struct Checker<'a, 'b> {
    stored: Weights<'a>,
    checked: Weights<'a>,
    expected: &'b Expected<'b>,
}

impl Checker<'_, '_> {
    fn model(&mut self, config: &Config) -> Result<()> {
        let hidden = Axis { size: config.hidden, meaning: "the hidden size" };
        let size = self.expected.vocabulary.unwrap_or_else(|| self.rows(EMBEDDINGS));
        let vocabulary = Axis { size, meaning: "the vocabulary size" };
        self.take(EMBEDDINGS, &[vocabulary, hidden], Presence::Required)?;
        ensure!(vocabulary.size > 0, "the vocabulary is empty");
        self.take(HEAD, &[vocabulary, hidden], Presence::Optional)?;
        self.take("output_norm.weight", &[hidden], Presence::Required)?;
        for layer in 0..config.layers {
            self.layer(layer, config, hidden)?;
        }
        if let Some(name) = self.stored.keys().next() {
            let layers = config.layers;
            bail!("the tensor `{name}` has no use in such a model, of {layers} layers");
        }
        Ok(())
    }

    fn layer(&mut self, layer: usize, config: &Config, hidden: Axis) -> Result<()> {
        let expected = self.expected;
        let name = |part: &str| format!("blk.{layer}.{part}");
        let Config { heads, kv_heads, head, .. } = *config;
        let queries = Axis { size: heads * head, meaning: &format!("{heads} heads of {head}") };
        let meaning = &format!("{kv_heads} key-value heads of {head}");
        let keys = Axis { size: kv_heads * head, meaning };
        let head = Axis { size: head, meaning: "the size of a head" };
        let size = expected.feed_forward.unwrap_or_else(|| self.rows(&name("ffn_up.weight")));
        let inner = Axis { size, meaning: "the feed-forward size" };

        self.take(&name("attn_norm.weight"), &[hidden], Presence::Required)?;
        self.linear(&name("attn_q"), queries, hidden, expected.query_key_value_biases)?;
        self.linear(&name("attn_k"), keys, hidden, expected.query_key_value_biases)?;
        self.linear(&name("attn_v"), keys, hidden, expected.query_key_value_biases)?;
        self.take(&name("attn_q_norm.weight"), &[head], expected.query_key_norms)?;
        self.take(&name("attn_k_norm.weight"), &[head], expected.query_key_norms)?;
        self.linear(&name("attn_output"), hidden, queries, expected.attention_output_bias)?;
        self.take(&name("ffn_norm.weight"), &[hidden], Presence::Required)?;
        self.linear(&name("ffn_up"), inner, hidden, expected.feed_forward_biases)?;
        self.linear(&name("ffn_gate"), inner, hidden, expected.feed_forward_biases)?;
        self.linear(&name("ffn_down"), hidden, inner, expected.feed_forward_biases)
    }

    /// The first size of a stored tensor. If there is none, [`Self::take`] says so.
    fn rows(&self, name: &str) -> usize {
        let weight = self.stored.get(&(self.expected.spelling)(name));
        weight.and_then(|weight| weight.shape().first().copied()).unwrap_or(0)
    }

    fn linear(&mut self, module: &str, outputs: Axis, inputs: Axis, bias: Presence) -> Result<()> {
        self.take(&format!("{module}.weight"), &[outputs, inputs], Presence::Required)?;
        self.take(&format!("{module}.bias"), &[outputs], bias)
    }

    fn take(&mut self, name: &str, axes: &[Axis], presence: Presence) -> Result<()> {
        let spelt = (self.expected.spelling)(name);
        let Some(weight) = self.stored.remove(&spelt) else {
            ensure!(presence != Presence::Required, "the tensor `{spelt}` is missing");
            return Ok(());
        };
        ensure!(presence != Presence::Absent, "the tensor `{spelt}` has no use in such a model");
        let shape: Vec<_> = axes.iter().map(|axis| axis.size).collect();
        let meanings: Vec<_> = axes.iter().map(|axis| axis.meaning).collect();
        ensure!(
            weight.shape() == shape,
            "expected `{spelt}` to be {shape:?} ({}), found {:?}",
            meanings.join(" by "),
            weight.shape()
        );
        self.checked.insert(name.into(), weight);
        Ok(())
    }
}
