//! What every command starts from: a graph, options, and where its tensors come from.

use crate::failure::{Failure, Result};
use crate::source::Source;
use crate::{data, tensor_file};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use stridefuse::{Backend, Graph, Options, Port, Program, Tensor, View, ViewMut};
use stridefuse_ir::Bindings;

/// Made-up data is the same in every run, so that a failing check can be repeated.
const SEED: u64 = 0;

/// The arguments that every command takes.
#[derive(clap::Args)]
pub struct JobArgs {
    /// The graph, as a .sf file
    graph: PathBuf,
    /// A safetensors file with a tensor for each input, matched by name
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// The size of a named dimension that no input gives, such as tokens=512
    #[arg(long = "dim", value_name = "NAME=SIZE", value_parser = dim, value_delimiter = ',')]
    dims: Vec<(String, usize)>,
    /// What runs the graph
    #[arg(long, default_value = "auto", value_parser = one_of(
        &["auto", "interp", "cranelift", "avx2", "avx512"],
        Backend::from_name,
    ))]
    backend: Backend,
    /// The most threads that a call may use [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

/// A parser that lists `names` in the help and in errors.
pub fn one_of<T: Clone + Send + Sync + 'static>(
    names: &'static [&'static str],
    from_name: fn(&str) -> Option<T>,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names)
        .try_map(move |name| from_name(&name).ok_or("not in this build"))
}

fn dim(text: &str) -> std::result::Result<(String, usize), &'static str> {
    let parsed =
        text.split_once('=').and_then(|(name, size)| Some((name.into(), size.parse().ok()?)));
    parsed.ok_or("expected a name and a whole number, such as tokens=512")
}

/// A parsed graph and its arguments.
pub struct Job<'a> {
    args: &'a JobArgs,
    source: Source,
    pub graph: Graph,
}

/// The tensors of one call.
pub struct Call {
    /// The inputs that are only read.
    pub inputs: Vec<Tensor>,
    /// The inputs that stores write to.
    pub updated: Vec<Tensor>,
}

pub fn views(tensors: &[Tensor]) -> Vec<View<'_>> {
    tensors.iter().map(Tensor::view).collect()
}

pub fn views_mut(tensors: &mut [Tensor]) -> Vec<ViewMut<'_>> {
    tensors.iter_mut().map(Tensor::view_mut).collect()
}

impl<'a> Job<'a> {
    pub fn open(args: &'a JobArgs) -> Result<Self> {
        let source = Source::read(&args.graph)?;
        let graph = Graph::parse(&source.text).map_err(|error| source.annotate(error))?;
        Ok(Self { args, source, graph })
    }

    /// Shows the library's errors with the line of the graph that they are about.
    pub fn report<T>(&self, result: stridefuse::Result<T>) -> Result<T> {
        result.map_err(|error| self.source.annotate(error))
    }

    pub fn has_input_file(&self) -> bool {
        self.args.input.is_some()
    }

    /// Compiles the graph, with each `--dim` as a size that every call must have.
    pub fn compile(&self) -> Result<Program> {
        let mut options = Options::new().backend(self.args.backend);
        if let Some(threads) = self.args.threads {
            options = options.threads(threads.get());
        }
        for (position, (name, size)) in self.args.dims.iter().enumerate() {
            if self.args.dims[..position].iter().any(|given| given.0 == *name && given.1 != *size) {
                return Err(Failure::new(format_args!("--dim gives `{name}` two sizes")));
            }
            options = options.dim(name, *size);
        }
        self.report(self.graph.compile_with(options))
    }

    /// The tensors of `--input`, or else made-up ones.
    pub fn call(&self, program: &Program) -> Result<Call> {
        let mut inputs = match &self.args.input {
            Some(path) => tensor_file::read(path, supplied(program))?,
            None => self.report(made_up(program))?,
        };
        let updated = inputs.split_off(program.inputs().len());
        Ok(Call { inputs, updated })
    }

    /// The sizes that the tensors of `--input` give to named dimensions.
    pub fn dims_of_input_file(&self, program: &Program) -> Result<Bindings> {
        let mut dims = Bindings::default();
        let Some(path) = &self.args.input else { return Ok(dims) };
        let tensors = tensor_file::read(path, supplied(program))?;
        let shapes: HashMap<_, _> =
            supplied(program).map(Port::name).zip(tensors.iter().map(Tensor::shape)).collect();
        let graph = self.report(stridefuse_ir::text::parse(&self.source.text))?;
        for &input in graph.inputs() {
            let shape = shapes[graph[input].name.as_deref().expect("inputs have names")];
            let bound = dims.bind_shape(&graph[input].shape, shape);
            self.report(bound.map_err(|error| graph.blame(input, error)))?;
        }
        Ok(dims)
    }

    /// What a call writes: its outputs, from one evaluation, then the inputs that it updates.
    pub fn evaluate(&self, program: &Program, call: &mut Call) -> Result<Vec<Tensor>> {
        let outputs =
            program.eval_updating(&views(&call.inputs), &mut views_mut(&mut call.updated));
        let mut targets = self.report(outputs)?;
        targets.append(&mut call.updated);
        Ok(targets)
    }
}

/// The tensors that a call needs: its inputs, then those that it updates.
pub fn supplied(program: &Program) -> impl Iterator<Item = &Port> {
    program.inputs().iter().chain(program.targets().iter().filter(|port| port.is_updated()))
}

fn made_up(program: &Program) -> stridefuse::Result<Vec<Tensor>> {
    let shapes = program.shapes(&[])?;
    let outputs = program.targets().iter().filter(|port| !port.is_updated()).count();
    let shapes = shapes.inputs.iter().chain(&shapes.targets[outputs..]);
    let mut rng = fastrand::Rng::with_seed(SEED);
    supplied(program)
        .zip(shapes)
        .map(|(port, shape)| data::make(port.dtype(), shape, &mut rng))
        .collect()
}
