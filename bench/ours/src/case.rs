//! A program with tensors to run on.

use crate::protocol::{Result, number, sample, text, timed};
use serde_json::{Value, json};
use std::hash::{DefaultHasher, Hasher};
use stridefuse::{Backend, DType, Graph, Options, Port, Program, Tensor, View, ViewMut};

/// Random values repeat after this many, which is prime, so that gigabytes fill quickly.
const PERIOD: usize = 65_521;
const FIRST_POSITION: i32 = 1000;

pub struct Tensors {
    pub inputs: Vec<Tensor>,
    pub targets: Vec<Tensor>,
}

impl Tensors {
    /// The same on every call: normal floats, and integers that count up. Those of i32 are
    /// positions, and start further on.
    pub fn new(program: &Program, dims: &[(&str, usize)]) -> Result<Self> {
        let shapes = program.shapes(dims)?;
        let zeros = |ports: &[Port], shapes: &[Vec<usize>]| -> Result<Vec<Tensor>> {
            let pairs = ports.iter().zip(shapes);
            pairs.map(|(port, shape)| Ok(Tensor::zeros(port.dtype(), shape)?)).collect()
        };
        let mut rng = fastrand::Rng::with_seed(0);
        let mut input = |(port, shape): (&Port, &Vec<usize>)| {
            let mut values = Tensor::zeros(DType::F32, shape)?;
            match port.dtype() {
                DType::I32 => fill(&mut values, (FIRST_POSITION..).map(|at| at as f32))?,
                DType::Bool => fill(&mut values, std::iter::repeat_with(|| rng.u8(..2).into()))?,
                dtype if dtype.is_float() => {
                    fill(&mut values, std::iter::repeat_with(|| normal(&mut rng)))?
                }
                dtype => {
                    let end = dtype.integer_range().map_or(1, |(_, highest)| highest + 1);
                    fill(&mut values, (0..).map(|at| (at % end) as f32))?
                }
            }
            if port.dtype() == DType::F32 { Ok(values) } else { cast(&values, port.dtype()) }
        };
        let inputs = program.inputs().iter().zip(&shapes.inputs).map(&mut input);
        let inputs = inputs.collect::<Result<_>>()?;
        Ok(Self { inputs, targets: zeros(program.targets(), &shapes.targets)? })
    }

    pub fn views(&mut self) -> (Vec<View<'_>>, Vec<ViewMut<'_>>) {
        let targets = self.targets.iter_mut().map(Tensor::view_mut);
        (self.inputs.iter().map(Tensor::view).collect(), targets.collect())
    }

    /// The microseconds of one call.
    pub fn run(&mut self, program: &Program) -> Result<f64> {
        let (inputs, mut targets) = self.views();
        Ok(timed(|| Ok(program.run(&inputs, &mut targets)?))?.1)
    }
}

/// Through the interpreter, so that no JIT has run before a first call is timed.
pub fn cast(tensor: &Tensor, to: DType) -> Result<Tensor> {
    let from = tensor.dtype();
    let shape = tensor.shape();
    let graph = format!("x = input {from}{shape:?}\ny = cast(x, to={to})\noutput y");
    Ok(compile(&graph, Backend::Interpreter, 1)?.eval(&[tensor.view()])?.remove(0))
}

fn fill(tensor: &mut Tensor, values: impl Iterator<Item = f32>) -> Result<()> {
    let slots = tensor.as_mut_slice()?;
    let values: Vec<f32> = values.take(PERIOD.min(slots.len())).collect();
    slots.chunks_mut(PERIOD).for_each(|chunk| chunk.copy_from_slice(&values[..chunk.len()]));
    Ok(())
}

/// By the Box-Muller transform.
fn normal(rng: &mut fastrand::Rng) -> f32 {
    ((-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()) as f32
}

pub fn compile(graph: &str, backend: Backend, threads: usize) -> Result<Program> {
    Ok(Graph::parse(graph)?.compile_with(Options::new().backend(backend).threads(threads))?)
}

/// The most memory that this process has had resident.
fn peak_bytes() -> Result<usize> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("no VmHWM")?;
    Ok(line.trim_end_matches("kB").trim().parse::<usize>()? * 1024)
}

pub struct Case {
    program: Program,
    tensors: Tensors,
}

impl Case {
    /// Goes from a graph's text to its first result. The reply has what that cost.
    pub fn load(request: &Value) -> Result<(Self, Value)> {
        let backend = Backend::from_name(text(request, "backend")?).ok_or("no such back end")?;
        let graph = text(request, "graph")?;
        let threads = number(request, "threads")? as usize;
        let peak_before = peak_bytes()?;
        let (program, compiling) = timed(|| compile(graph, backend, threads))?;
        let mut tensors = Tensors::new(&program, &[])?;
        let first_call = tensors.run(&program)?;
        let growth = peak_bytes()?.saturating_sub(peak_before);

        let plan = program.explain(&[])?;
        let bytes = |all: &[Tensor]| all.iter().map(|one| one.as_bytes().len()).sum::<usize>();
        let mut digest = DefaultHasher::new();
        tensors.targets.iter().for_each(|target| digest.write(target.as_bytes()));
        let reply = json!({
            "first_call_ms": (compiling + first_call) / 1e3,
            "digest": digest.finish(),
            "elements": tensors.targets[0].layout().len(),
            "grown_bytes": growth.saturating_sub(bytes(&tensors.inputs)),
            "declared_bytes": bytes(&tensors.targets) + plan.temporary_bytes() + plan.scratch_bytes(),
        });
        Ok((Self { program, tensors }, reply))
    }

    pub fn check(&self) -> Result<String> {
        let inputs: Vec<_> = self.tensors.inputs.iter().map(Tensor::view).collect();
        Ok(self.program.check(&inputs, &[])?.to_string())
    }

    /// The least microseconds of a warm call.
    pub fn time(&mut self, seconds: f64, bound: bool) -> Result<f64> {
        let (inputs, mut targets) = self.tensors.views();
        if bound {
            let mut bound = self.program.bind(&inputs, &targets)?;
            sample(seconds, || Ok(bound.run(&inputs, &mut targets)?))
        } else {
            sample(seconds, || Ok(self.program.run(&inputs, &mut targets)?))
        }
    }
}
