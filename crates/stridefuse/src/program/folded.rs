//! A program whose constants have been folded, and whose weights have been packed.

use super::interface::Interface;
use super::jit::Jit;
use super::{Backend, Program, Shared};
use crate::builder::folding::{self, Split};
use crate::{Error, ErrorKind, Explanation, Result, Tensor, View, ViewMut};
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;
use stridefuse_codegen::Target;
use stridefuse_ir::Graph;

/// A program that has done, once, the work on inputs that never change. It gives the same bits.
///
/// It holds its own copy of all that it has made of those inputs, such as packed weights. [`Program::by_name`]
/// does this by itself for the inputs that are lent to it.
///
/// ```
/// use stridefuse::{Graph, View};
///
/// let graph = Graph::new();
/// let x = graph.input::<f32>("x", ("rows", 8));
/// graph.output("y", x.matmul(graph.input::<f32>("weights", (8, 16)).exp()));
///
/// let weights = View::new(&[0.0f32; 8 * 16], &[8, 16])?;
/// let folded = graph.compile()?.fold(&[None, Some(weights)])?;
/// assert_eq!(folded.needed_inputs(), [0]);
/// let outputs = folded.eval_updating(&[View::new(&[0.5f32; 8], &[1, 8])?], &mut [])?;
/// assert_eq!(outputs[0].as_slice::<f32>()?, [4.0; 16]);
/// # Ok::<(), stridefuse::Error>(())
/// ```
#[derive(Clone)]
pub struct Folded {
    /// It takes the needed inputs, and then the `tensors`.
    program: Program,
    needed_inputs: Arc<[usize]>,
    tensors: Arc<[Arc<Tensor>]>,
}

impl Program {
    /// Computes all that depends only on `constants`, and packs the weights of products and of convolutions.
    /// `constants` has an item for each input, which is `None` for those that change.
    ///
    /// An input counts only if its shape has no names. Weights of 16 bits, and quantized blocks that are inputs, are not packed.
    ///
    /// # Errors
    /// If a constant does not fit its [`Port`](crate::Port), or as for [`Self::run`].
    pub fn fold(&self, constants: &[Option<View>]) -> Result<Folded> {
        self.fold_with(constants, |once| {
            let given: HashMap<_, _> =
                self.inputs().iter().map(|port| port.name()).zip(constants).collect();
            let once = self.with_graph(once, false)?;
            let inputs: Vec<_> =
                once.inputs().iter().filter_map(|port| given[port.name()].clone()).collect();
            Ok(once.eval(&inputs)?.into_iter().map(Arc::new).collect())
        })
    }

    /// `compute` gives the outputs of a graph whose inputs are some of the constants, under their names.
    pub(super) fn fold_with(
        &self,
        constants: &[Option<View>],
        compute: impl FnOnce(Graph) -> Result<Vec<Arc<Tensor>>>,
    ) -> Result<Folded> {
        let interface = &self.0.interface;
        interface.check_count("input", 0..interface.inputs, constants.len())?;
        let mut given = HashSet::new();
        for (place, (port, view)) in self.inputs().iter().zip(constants).enumerate() {
            if let Some(view) = view {
                interface.check_input(place, view)?;
                given.insert(port.name());
            }
        }
        let graph = interface.interpreted()?;
        let is_constant = |id: stridefuse_ir::NodeId| {
            graph[id].name.as_deref().is_some_and(|name| given.contains(name))
        };
        let split = match self.backend() {
            Backend::Interpreter => None,
            backend => {
                folding::split(&graph, is_constant, &backend.emitter().machine(Target::Host))?
            }
        };
        let Some(Split { once, each_call }) = split else {
            let needed_inputs = (0..interface.inputs).collect();
            return Ok(Folded { program: self.clone(), needed_inputs, tensors: Arc::new([]) });
        };
        let tensors = compute(once)?.into();
        let kept: HashSet<_> =
            each_call.inputs().iter().filter_map(|&id| each_call[id].name.clone()).collect();
        let is_needed = |&place: &usize| kept.contains(self.inputs()[place].name());
        let needed_inputs = (0..interface.inputs).filter(is_needed).collect();
        Ok(Folded {
            program: self.with_graph(each_call, self.0.keep_layout)?,
            needed_inputs,
            tensors,
        })
    }

    /// The same, with other plans and code.
    pub(super) fn with_jit(&self, jit: Jit) -> Self {
        let interface = self.0.interface.clone();
        Self(Arc::new(Shared {
            interface,
            threads: self.0.threads.clone(),
            jit: Arc::new(jit),
            pinned: None,
            ..*self.0
        }))
    }

    /// A program of another graph, with this one's options, fixed dimensions and code.
    pub(super) fn with_graph(&self, graph: Graph, keep_layout: bool) -> Result<Self> {
        let mut interface = Interface::new(graph, &[])?;
        interface.fixed = self.0.interface.fixed.clone();
        let jit = Arc::new(self.0.jit.sibling());
        Ok(Self(Arc::new(Shared {
            interface,
            threads: self.0.threads.clone(),
            jit,
            pinned: None,
            keep_layout,
            ..*self.0
        })))
    }
}

impl Folded {
    /// The places, among the [inputs](Program::inputs) of the program, of those that each call still has to bring.
    /// A constant is one of them if it is read as it is, such as a table of embeddings.
    pub fn needed_inputs(&self) -> &[usize] {
        &self.needed_inputs
    }

    /// As [`Program::with_dims`]. The two share all that has been folded.
    ///
    /// # Errors
    /// As for [`Program::with_dims`].
    pub fn with_dims(&self, dims: &[(&str, usize)]) -> Result<Self> {
        Ok(Self { program: self.program.with_dims(dims)?, ..self.clone() })
    }

    /// The bytes that it holds.
    pub fn bytes(&self) -> usize {
        self.tensors.iter().map(|tensor| tensor.as_bytes().len()).sum()
    }

    /// As [`Program::run`], on the [needed inputs](Self::needed_inputs).
    ///
    /// # Errors
    /// As for [`Program::run`].
    pub fn run(&self, inputs: &[View], targets: &mut [ViewMut]) -> Result<()> {
        self.program.run(&self.all_inputs(inputs)?, targets)
    }

    /// As [`Program::eval_updating`], on the needed inputs.
    ///
    /// # Errors
    /// As for [`Program::run`].
    pub fn eval_updating(&self, inputs: &[View], updated: &mut [ViewMut]) -> Result<Vec<Tensor>> {
        self.program.eval_updating(&self.all_inputs(inputs)?, updated)
    }

    /// As [`Program::explain_call`], on the needed inputs.
    ///
    /// # Errors
    /// As for [`Program::explain_call`].
    pub fn explain_call(&self, inputs: &[View], targets: &[ViewMut]) -> Result<Explanation> {
        self.program.explain_call(&self.all_inputs(inputs)?, targets)
    }

    /// What each call runs, to be checked or profiled. It takes [all inputs](Self::all_inputs).
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The needed `inputs`, and after them what has been folded.
    ///
    /// # Errors
    /// If they are too many or too few.
    pub fn all_inputs<'a>(&'a self, inputs: &[View<'a>]) -> Result<Vec<View<'a>>> {
        if inputs.len() != self.needed_inputs.len() {
            let expected = format!("the {} needed input(s)", self.needed_inputs.len());
            return Err(Error::new(ErrorKind::Call, expected, inputs.len()));
        }
        Ok(inputs.iter().cloned().chain(self.tensors.iter().map(|tensor| tensor.view())).collect())
    }
}

impl fmt::Debug for Folded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Folded").field(&self.program).finish()
    }
}
