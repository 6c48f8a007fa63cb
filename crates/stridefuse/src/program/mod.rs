//! A compiled graph, and the ways to call and inspect it.

mod bound;
mod by_name;
mod explain;
mod family;
mod folded;
mod interface;
mod jit;
mod options;
mod oracle;
mod profile;
mod stage;

pub use bound::Bound;
pub use by_name::ByName;
pub use explain::Explanation;
pub use family::{Constant, Family};
pub use folded::Folded;
pub use interface::{Port, Shapes};
pub use jit::Stats;
pub use options::{Backend, Options};
pub use oracle::Agreement;
pub use profile::{KernelProfile, Profile};
pub use stage::{Stage, Target};

use crate::runtime::{Call, Executable, Threads, in_default_mode};
use crate::{Graph, Layout, Result, Tensor, View, ViewMut};
use interface::{Interface, Sizes};
use jit::Jit;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;
use stridefuse_ir::Extents;
use stridefuse_ir::layout::row_major;

/// A graph that is ready to run, at any length and on any strides.
///
/// The first call with new shapes or strides plans its loops, and compiles the bodies that the
/// program does not have yet. A program is `Send + Sync`. Its clones share plans and code, which
/// are freed with the last of them. All programs share their working memory.
///
/// ```
/// use stridefuse::{Graph, View, ViewMut};
///
/// let graph = Graph::new();
/// let x = graph.input::<f32>("x", ["n"]);
/// graph.output("y", x.flip(0) * 2.0 + 1.0);
/// let program = graph.compile()?;
///
/// let mut y = [0.0f32; 3];
/// program.run(&[View::new(&[1.0f32, 2.0, 3.0], &[3])?], &mut [ViewMut::new(&mut y, &[3])?])?;
/// assert_eq!(y, [7.0, 5.0, 3.0]);
///
/// let outputs = program.eval(&[View::new(&[0.5f32, 0.0], &[2])?])?;
/// assert_eq!(outputs[0].as_slice::<f32>()?, [1.0, 2.0]);
/// # Ok::<(), stridefuse::Error>(())
/// ```
#[derive(Clone)]
pub struct Program(Arc<Shared>);

struct Shared {
    interface: Interface,
    /// Never `Auto`.
    backend: Backend,
    /// What the options asked for, which is the same on every host.
    requested: Backend,
    threads: Threads,
    keep_layout: bool,
    jit: Arc<Jit>,
    /// What [`Program::pinned`] has planned.
    pinned: Option<Arc<Executable>>,
}

impl Graph {
    /// The program of this graph, with the default [`Options`].
    ///
    /// # Errors
    /// The first error in building the graph, with the line that caused it.
    pub fn compile(&self) -> Result<Program> {
        self.compile_with(Options::new())
    }

    /// The program of this graph.
    ///
    /// # Errors
    /// As for [`Self::compile`], or if the back end cannot run on this machine.
    pub fn compile_with(&self, options: Options) -> Result<Program> {
        Program::new(self.finish()?, &options)
    }
}

impl Program {
    fn new(graph: stridefuse_ir::Graph, options: &Options) -> Result<Self> {
        let backend = options.backend.resolve()?;
        Ok(Self(Arc::new(Shared {
            interface: Interface::new(graph, &options.dims)?,
            backend,
            requested: options.backend,
            pinned: None,
            threads: Threads {
                most: if options.threads == 0 { usize::MAX } else { options.threads },
                pool: options.pool.clone(),
            },
            keep_layout: options.keep_layout,
            jit: Arc::new(Jit::new(backend.emitter())),
        })))
    }

    /// The same program with sizes for these named dimensions, which no tensor of a call need have.
    /// Unlike a second program with other [`Options::dim`]s, it shares this one's code.
    ///
    /// ```
    /// use stridefuse::{DType, Graph};
    ///
    /// let graph = Graph::new();
    /// graph.output("total", graph.iota(DType::I32, "n").sum(0));
    /// let program = graph.compile()?;
    /// for (n, total) in [(4, 6), (5, 10), (4, 6)] {
    ///     let outputs = program.with_dims(&[("n", n)])?.eval(&[])?;
    ///     assert_eq!(outputs[0].as_slice::<i32>()?, [total]);
    /// }
    /// assert_eq!(program.stats().plans, 2);
    /// # Ok::<(), stridefuse::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the graph has no such dimension, or it has another size already.
    pub fn with_dims(&self, dims: &[(&str, usize)]) -> Result<Self> {
        Ok(Self(Arc::new(Shared {
            interface: self.0.interface.fixing(dims.iter().copied())?,
            threads: self.0.threads.clone(),
            jit: self.0.jit.clone(),
            pinned: None,
            ..*self.0
        })))
    }

    /// The back end that runs it. This is never [`Backend::Auto`].
    pub fn backend(&self) -> Backend {
        self.0.backend
    }

    /// What a call only reads: the inputs that no store writes to, in the order declared.
    pub fn inputs(&self) -> &[Port] {
        &self.0.interface.public[..self.0.interface.inputs]
    }

    /// What a call writes: the outputs, then the inputs that stores update, each in the order
    /// declared.
    pub fn targets(&self) -> &[Port] {
        &self.0.interface.public[self.0.interface.inputs..]
    }

    /// The shapes of a call whose named dimensions have these sizes.
    ///
    /// # Errors
    /// If a dimension is missing or unknown, or the graph does not work at these sizes.
    pub fn shapes(&self, dims: &[(&str, usize)]) -> Result<Shapes> {
        Ok(self.0.interface.port_shapes(&self.0.interface.resolve_dims(dims)?.shapes))
    }

    /// The shapes of a call on these `inputs` and `updated` inputs, for a caller that allocates the
    /// outputs itself.
    ///
    /// # Errors
    /// If a tensor does not fit its [`Port`], or the graph does not work at these sizes.
    pub fn shapes_for(&self, inputs: &[View], updated: &[View]) -> Result<Shapes> {
        Ok(self.0.interface.port_shapes(&self.resolve_inputs(inputs, updated)?.shapes))
    }

    /// For each output of that call, the order of its axes in memory that costs the least, from the slowest to the
    /// fastest. It is for a caller that may choose the strides of what it allocates. Any others give the same values.
    ///
    /// ```
    /// use stridefuse::{DType, Graph, Tensor};
    ///
    /// let text = "x = input f32[1, 2, 5]\nw = input f32[8, 2, 3]\ny = conv(x, w)\noutput y";
    /// let program = Graph::parse(text)?.compile()?;
    /// let x = Tensor::zeros(DType::F32, &[1, 2, 5])?;
    /// let w = Tensor::zeros(DType::F32, &[8, 2, 3])?;
    /// assert_eq!(program.output_orders(&[x.view(), w.view()], &[])?, [[0, 2, 1]]);
    /// # Ok::<(), stridefuse::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`Self::shapes_for`].
    pub fn output_orders(&self, inputs: &[View], updated: &[View]) -> Result<Vec<Vec<usize>>> {
        let interface = &self.0.interface;
        let sizes = self.resolve_inputs(inputs, updated)?;
        let outputs = interface.graph.outputs().iter();
        let outputs: Vec<_> =
            outputs.map(|output| row_major(&sizes.shapes[output.node.index()])).collect();
        let layouts =
            inputs.iter().map(View::layout).chain(&outputs).chain(updated.iter().map(View::layout));
        let machine = self.backend().emitter().machine(stridefuse_codegen::Target::Host);
        let orders =
            interface.request(&sizes, &Vec::from_iter(layouts), machine).output_orders()?;
        Ok(orders.iter().map(|order| order.to_vec()).collect())
    }

    /// How much it has compiled so far.
    pub fn stats(&self) -> Stats {
        self.0.jit.stats()
    }

    /// Runs on `inputs`, and writes to the caller's `targets`. With shapes and strides that it has
    /// seen before, a call on one thread allocates nothing.
    ///
    /// # Errors
    /// If a tensor does not fit its [`Port`], an index is out of range, or memory is refused.
    /// Nothing has been written then.
    pub fn run(&self, inputs: &[View], targets: &mut [ViewMut]) -> Result<()> {
        self.run_observed(inputs, targets, |_, task| task()).map(drop)
    }

    /// Passes each task to `observe` to be run. Returns what ran, unless the interpreter did.
    fn run_observed(
        &self,
        inputs: &[View],
        targets: &mut [ViewMut],
        observe: impl FnMut(crate::runtime::Phase, &mut dyn FnMut()),
    ) -> Result<Option<Arc<Executable>>> {
        let Shared { interface, jit, threads, backend, .. } = &*self.0;
        in_default_mode(|| {
            if *backend == Backend::Interpreter {
                return self.interpret(inputs, targets).map(|()| None);
            }
            let call = Call { inputs, targets };
            let executable = match &self.0.pinned {
                Some(pinned) if pinned.matches(call) => pinned.clone(),
                _ => jit.executable(interface, call)?,
            };
            let result = jit.borrower.with_workspace(executable.needs_workspace(), |workspace| {
                executable.run(&interface.graph, inputs, targets, threads, workspace, observe)
            });
            result.expect("the executable was chosen for these tensors").map(|()| Some(executable))
        })
    }

    /// Runs on `inputs`, and returns the outputs as new tensors.
    ///
    /// # Errors
    /// As for [`Self::run`]. A graph with stores needs [`Self::eval_updating`].
    pub fn eval(&self, inputs: &[View]) -> Result<Vec<Tensor>> {
        self.eval_updating(inputs, &mut [])
    }

    /// [`Self::eval`] for a graph with stores, which write to `updated`.
    ///
    /// # Errors
    /// As for [`Self::run`].
    pub fn eval_updating(&self, inputs: &[View], updated: &mut [ViewMut]) -> Result<Vec<Tensor>> {
        let Shared { interface, jit, .. } = &*self.0;
        let given = inputs.iter().map(View::shape).chain(updated.iter().map(ViewMut::shape));
        // Following the shapes through a large graph takes as long as a small call. Any call checks its tensors, and one
        // that fails has written nothing. So a wrong guess only means that it is made again.
        let key =
            FxBuildHasher.hash_one((&*interface.fixed, SmallVec::<[_; 16]>::from_iter(given)));
        if let Some(Ok(outputs)) =
            jit.output_shapes(key).map(|shapes| self.eval_into(&shapes, inputs, updated))
        {
            return Ok(outputs);
        }
        let before: Vec<View> = updated.iter().map(ViewMut::view).collect();
        let all = self.resolve_inputs(inputs, &before)?.shapes;
        let outputs = &interface.ports[interface.inputs..][..interface.outputs];
        let shapes: Arc<[Extents]> =
            outputs.iter().map(|port| all[port.node.index()].clone()).collect();
        jit.keep_output_shapes(key, shapes.clone());
        self.eval_into(&shapes, inputs, updated)
    }

    /// Runs a call whose outputs are new, and have these `shapes`.
    fn eval_into(
        &self,
        shapes: &[Extents],
        inputs: &[View],
        updated: &mut [ViewMut],
    ) -> Result<Vec<Tensor>> {
        let before: Vec<View> = updated.iter().map(ViewMut::view).collect();
        let interface = &self.0.interface;
        let allocate = |(port, shape): (&stridefuse_plan::ports::Port, &Extents)| {
            let models = inputs
                .iter()
                .chain(&before)
                .filter(|input| self.0.keep_layout && input.shape() == &shape[..]);
            let layout =
                match models.map(View::layout).find(|layout| layout.dense_order().is_some()) {
                    Some(model) => Layout::new(shape, model.strides(), 0)?,
                    None => Layout::contiguous(shape)?,
                };
            // SAFETY: the layout is dense. A run writes every element of an output, and reads none before that. If it
            // fails, the tensor is dropped.
            unsafe { Tensor::unwritten(interface.graph[port.node].dtype, layout) }
        };
        let mut outputs = interface.ports[interface.inputs..][..interface.outputs]
            .iter()
            .zip(shapes)
            .map(allocate)
            .collect::<Result<Vec<_>>>()?;
        let targets = outputs
            .iter_mut()
            .map(Tensor::view_mut)
            .chain(updated.iter_mut().map(ViewMut::reborrow));
        self.run(inputs, &mut targets.collect::<Vec<_>>())?;
        Ok(outputs)
    }

    /// The bindings and each node's shape, from the inputs alone.
    fn resolve_inputs(&self, inputs: &[View], updated: &[View]) -> Result<Sizes> {
        let interface = &self.0.interface;
        let updated_ports = interface.inputs + interface.outputs..interface.ports.len();
        interface.check_count("input", 0..interface.inputs, inputs.len())?;
        interface.check_count("updated input", updated_ports.clone(), updated.len())?;
        let tensors = inputs.iter().map(|view| (view.dtype(), view.layout()));
        let tensors = tensors.chain(updated.iter().map(|view| (view.dtype(), view.layout())));
        interface
            .resolve(&(0..interface.inputs).chain(updated_ports).zip(tensors).collect::<Vec<_>>())
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Program");
        fields
            .field("backend", &self.backend())
            .field("inputs", &self.inputs())
            .field("targets", &self.targets())
            .finish()
    }
}
