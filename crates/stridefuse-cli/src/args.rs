//! The arguments that commands share.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use stridefuse::{Backend, Options};
use stridefuse_onnx::Weights;

/// What every command on a graph takes.
#[derive(clap::Args)]
pub struct JobArgs {
    /// The graph, as a .sf file, or a model, as a .onnx file
    pub graph: PathBuf,
    /// A safetensors file with a tensor for each input, matched by name
    #[arg(long, value_name = "FILE")]
    pub input: Option<PathBuf>,
    /// The size of a named dimension that no input gives, such as tokens=512
    #[arg(long = "dim", value_name = "NAME=SIZE", value_parser = dim, value_delimiter = ',')]
    pub dims: Vec<(String, usize)>,
    /// What runs the graph
    #[arg(long, default_value = "auto", value_parser = one_of(
        &["auto", "interp", "cranelift", "avx2", "avx512"],
        Backend::from_name,
    ))]
    backend: Backend,
    /// The most threads that a call may use [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// For a model, the format that the weights of its products are quantized to
    #[arg(long, value_name = "FORMAT", value_parser = one_of(&["q8_0"], |_| Some(Weights::Q8_0)))]
    pub weights: Option<Weights>,
}

impl JobArgs {
    pub fn is_model(&self) -> bool {
        self.graph.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"))
    }

    pub fn model_options(&self) -> stridefuse_onnx::Options {
        let options = stridefuse_onnx::Options::new().backend(self.backend);
        options
            .threads(self.threads.map_or(0, NonZeroUsize::get))
            .weights(self.weights.unwrap_or_default())
    }

    /// Each `--dim` becomes a size that every call must have.
    pub fn options(&self) -> Options {
        let threads = self.threads.map_or(0, NonZeroUsize::get);
        let options = Options::new().backend(self.backend).threads(threads);
        self.dims.iter().fold(options, |options, (name, size)| options.dim(name, *size))
    }
}

/// A parser that lists `names` in the help and in errors.
pub fn one_of<T: Clone + Send + Sync + 'static>(
    names: &'static [&'static str],
    from_name: fn(&str) -> Option<T>,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names)
        .try_map(move |name| from_name(&name).ok_or("not in this build"))
}

fn dim(text: &str) -> Result<(String, usize), &'static str> {
    let parsed =
        text.rsplit_once('=').and_then(|(name, size)| Some((name.into(), size.parse().ok()?)));
    parsed.ok_or("expected a name and a whole number below 2^64, such as tokens=512")
}
