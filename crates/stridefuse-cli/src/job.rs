//! What every command on a graph starts from: the graph, and the tensors of a call.

use crate::args::JobArgs;
use crate::data;
use crate::failure::{Failure, Result};
use crate::files::Source;
use crate::files::tensors::{self, Wanted};
use stridefuse::{DType, Graph, Port, Program, Tensor, View, ViewMut};

/// Memory that tensors may not take. Planning and compiling come after them, and make small
/// allocations that cannot fail but by aborting.
const HEADROOM_BYTES: usize = 32 << 20;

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
    /// Zeros, in pages that cost nothing until they are written.
    pub outputs: Vec<Tensor>,
    /// The inputs that stores write to.
    pub updated: Vec<Tensor>,
}

impl Call {
    /// The inputs and the targets, as a program takes them.
    pub fn views(&mut self) -> (Vec<View<'_>>, Vec<ViewMut<'_>>) {
        let targets = self.outputs.iter_mut().chain(&mut self.updated);
        (views(&self.inputs), targets.map(Tensor::view_mut).collect())
    }
}

pub fn views(tensors: &[Tensor]) -> Vec<View<'_>> {
    tensors.iter().map(Tensor::view).collect()
}

/// The tensors that the user supplies: the inputs, then those that stores update.
pub fn supplied(program: &Program) -> Vec<&Port> {
    let updated = program.targets().iter().filter(|port| port.is_updated());
    program.inputs().iter().chain(updated).collect()
}

fn zeros(ports: &[Port], shapes: &[Vec<usize>]) -> stridefuse::Result<Vec<Tensor>> {
    ports.iter().zip(shapes).map(|(port, shape)| Tensor::zeros(port.dtype(), shape)).collect()
}

impl<'a> Job<'a> {
    pub fn open(args: &'a JobArgs) -> Result<Self> {
        if args.weights.is_some() {
            return Err(Failure::new("--weights is for a .onnx file"));
        }
        let source = Source::read(&args.graph)?;
        let graph = Graph::parse(&source.text).map_err(|error| source.annotate(&error))?;
        Ok(Self { args, source, graph })
    }

    /// Shows the library's errors with the line of the graph that they are about.
    pub fn report<T>(&self, result: stridefuse::Result<T>) -> Result<T> {
        result.map_err(|error| self.source.annotate(&error))
    }

    pub fn compile(&self) -> Result<Program> {
        self.report(self.graph.compile_with(self.args.options()))
    }

    /// A call on the tensors of `--input`, or else on made-up ones.
    pub fn call(&self, program: &Program) -> Result<Call> {
        let _headroom = self.report(Tensor::zeros(DType::U8, &[HEADROOM_BYTES]))?;
        let outputs = program.targets().iter().filter(|port| !port.is_updated()).count();
        let Some(path) = &self.args.input else { return self.report(made_up(program, outputs)) };
        let mut inputs =
            tensors::read(path, &Vec::from_iter(supplied(program).into_iter().map(Wanted::from)))?;
        let updated = inputs.split_off(program.inputs().len());
        let shapes = (self.report(program.shapes_for(&views(&inputs), &views(&updated))))
            .map_err(|misfit| Failure::in_file(path, misfit))?;
        let outputs = self.report(zeros(&program.targets()[..outputs], &shapes.targets))?;
        Ok(Call { inputs, outputs, updated })
    }
}

fn made_up(program: &Program, outputs: usize) -> stridefuse::Result<Call> {
    // All is allocated before any is filled, so that a lack of memory shows at once.
    let shapes = program.shapes(&[])?;
    let mut inputs = zeros(program.inputs(), &shapes.inputs)?;
    let mut targets = zeros(program.targets(), &shapes.targets)?;
    // Integers that count up from 0 are fit to be positions and indices.
    data::fill(inputs.iter_mut().chain(&mut targets[outputs..]), |index| index)?;
    Ok(Call { inputs, updated: targets.split_off(outputs), outputs: targets })
}
