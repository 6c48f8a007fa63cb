//! A graph and some calls of it: all that it takes to repeat a run.

use crate::data::{Values, gather, tensor_of_bits};
use crate::generator::{ordinary_graph, random_graph};
use crate::layouts::{Quirk, random_layout};
use crate::{Guard, Placed};
use fastrand::Rng;
use std::hash::{DefaultHasher, Hash, Hasher};
use stridefuse::{Backend, Graph, Layout, Options, Port, Program, Result, Tensor};

/// A graph, and the calls that one program of it gets in turn. It prints as a `.sf` file.
#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    /// The graph's text.
    pub graph: String,
    /// As for [`Options::threads`].
    pub threads: usize,
    /// The calls, in order.
    pub calls: Vec<Call>,
}

/// One call. A tensor's data and layout follow from the seed and its name, so they stay as they
/// are when a case shrinks around it.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// The sizes of the named dimensions.
    pub dims: Vec<(String, usize)>,
    /// The seed of the data and the layouts.
    pub seed: u64,
    /// How the program is called.
    pub form: Form,
    /// What the data are like.
    pub values: Values,
    /// What the layouts may be like.
    pub quirks: Vec<Quirk>,
    /// The tensors that are row-major all the same.
    pub plain: Vec<String>,
}

/// A way to call a program.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// Into the caller's outputs.
    Run,
    /// For owned, row-major outputs.
    Eval,
    /// For owned outputs in an input's order of axes.
    KeepLayout,
    /// Bound ahead of time, and then called on other memory too.
    Bound,
}

impl Form {
    /// Every form.
    pub const ALL: [Self; 4] = [Self::Run, Self::Eval, Self::KeepLayout, Self::Bound];
}

/// What a tensor holds before a call, and how it lies in memory.
pub struct Argument {
    /// Row-major.
    pub tensor: Tensor,
    layout: Layout,
}

impl Argument {
    pub fn place(&self, guard: Guard) -> Placed {
        Placed::guarded(&self.tensor, self.layout.clone(), guard)
    }
}

impl Case {
    /// The random case with this number.
    pub fn random(seed: u64) -> Self {
        let (graph, dims) = random_graph(seed);
        Self::with_random_calls(graph, dims, seed)
    }

    /// The case with this number among those for timing: one call on moderate values, of which one
    /// in four has permuted tensors.
    pub fn ordinary(seed: u64) -> Self {
        let (graph, mut all) = ordinary_graph(seed);
        all.sort_by_key(|dims| dims.iter().map(|(_, size)| size).product::<usize>());
        let quirks = if seed.is_multiple_of(4) { vec![Quirk::Permuted] } else { Vec::new() };
        let dims = all.pop().unwrap_or_default();
        let call = Call {
            dims,
            seed,
            form: Form::Run,
            values: Values::Moderate,
            quirks,
            plain: Vec::new(),
        };
        Self { graph, threads: 1, calls: vec![call] }
    }

    /// A call at each set of `dims`.
    pub(super) fn with_random_calls(
        graph: String,
        dims: Vec<Vec<(String, usize)>>,
        seed: u64,
    ) -> Self {
        // Not the generator's own stream, or the calls would follow from the graph.
        let rng = &mut Rng::with_seed(!seed);
        let threads = rng.choice([1, 2, 3, 4, 0]).unwrap();
        let call = |dims| Call {
            dims,
            seed: rng.u32(..).into(),
            form: [Form::Run, Form::Bound, Form::ALL[rng.usize(..4)]][rng.usize(..3)],
            values: Values::ALL[rng.choice([0, 0, 0, 0, 1, 1, 2, 3]).unwrap()],
            quirks: Quirk::ALL.into_iter().filter(|_| rng.u8(..5) < 3).collect(),
            plain: Vec::new(),
        };
        Self { graph, threads, calls: dims.into_iter().map(call).collect() }
    }

    /// The graph on the interpreter.
    pub(super) fn oracle(&self) -> Result<Program> {
        Graph::parse(&self.graph)?.compile_with(Options::new().backend(Backend::Interpreter))
    }
}

impl Call {
    /// The named dimensions, as a program takes them.
    pub fn dims(&self) -> Vec<(&str, usize)> {
        self.dims.iter().map(|(name, size)| (&**name, *size)).collect()
    }

    fn rng(&self, port: &Port, purpose: &str) -> Rng {
        let mut hasher = DefaultHasher::new();
        (self.seed, port.name(), purpose).hash(&mut hasher);
        Rng::with_seed(hasher.finish())
    }

    /// The layout of each input of `program`, then of each target.
    ///
    /// # Errors
    /// If the graph does not work at these sizes.
    pub fn layouts<'a>(&self, program: &'a Program) -> Result<Vec<(&'a Port, Layout)>> {
        let shapes = program.shapes(&self.dims())?;
        let inputs = program.inputs().iter().zip(shapes.inputs).map(|input| (input, true));
        let targets = program.targets().iter().zip(shapes.targets).map(|target| (target, false));
        let layout = |((port, shape), is_input): ((&'a Port, Vec<usize>), bool)| {
            if self.plain.iter().any(|name| name == port.name()) {
                return Ok((port, Layout::contiguous(&shape)?));
            }
            let mut quirks = self.quirks.clone();
            if !is_input || bound(port, "_distinct_").is_some() {
                quirks.retain(|quirk| Quirk::WRITABLE.contains(quirk));
            }
            let role = if is_input { "input" } else { "target" };
            Ok((port, random_layout(&shape, &quirks, &mut self.rng(port, role))))
        };
        inputs.chain(targets).map(layout).collect()
    }

    /// The inputs of `program` and its targets, in their layouts.
    ///
    /// # Errors
    /// If the graph does not work at these sizes.
    pub fn tensors(&self, program: &Program) -> Result<[Vec<Placed>; 2]> {
        let place = |all: Vec<Argument>| all.iter().map(|each| each.place(Guard::Before)).collect();
        Ok(self.arguments(program)?.map(place))
    }

    /// The same, before they are placed.
    pub(super) fn arguments(&self, program: &Program) -> Result<[Vec<Argument>; 2]> {
        let argument = |(port, layout)| Argument { tensor: self.data(port, &layout), layout };
        let mut inputs: Vec<_> = self.layouts(program)?.into_iter().map(argument).collect();
        let targets = inputs.split_off(program.inputs().len());
        Ok([inputs, targets])
    }

    /// Indices need a range, which their name gives: `x_below_9`, or `x_distinct_9` for no repeats.
    fn data(&self, port: &Port, layout: &Layout) -> Tensor {
        let dtype = port.dtype();
        let rng = &mut self.rng(port, "data");
        if let Some(end) = bound(port, "_distinct_") {
            let mut all: Vec<_> = (0..end).collect();
            rng.shuffle(&mut all);
            return tensor_of_bits(dtype, layout.shape(), all.into_iter());
        }
        let mut draw = |shape: &[usize]| match bound(port, "_below_") {
            Some(end) => {
                tensor_of_bits(dtype, shape, std::iter::repeat_with(|| rng.u64(..end.max(1))))
            }
            None => self.values.tensor(dtype, shape, rng),
        };
        if layout.overlaps_itself() {
            gather(draw(&[layout.span().end]).as_bytes(), dtype, layout)
        } else {
            draw(layout.shape())
        }
    }
}

fn bound(port: &Port, kind: &str) -> Option<u64> {
    port.name().split_once(kind)?.1.parse().ok()
}
