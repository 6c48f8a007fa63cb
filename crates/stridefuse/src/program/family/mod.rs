//! Programs for a front end that writes a new graph for each shape.

mod constants;
mod packed;
mod pattern;

pub use packed::Constant;

use super::jit::{Jit, lock};
use super::{Backend, Folded, Options, Program};
use crate::builder::packing::Packing;
use crate::{BlockFormat, Error, ErrorKind, Graph, Result, Tensor, View};
use constants::{Made, known_results};
use packed::{Original, taking_packed};
use pattern::{Parts, Pattern, Structure};
use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::{Arc, Mutex};
use stridefuse_codegen::Target;
use stridefuse_ir::{self as ir, Op};

/// A family forgets the program that it has not needed for longest once it has more than this.
const MOST_MEMBERS: usize = 48;
/// Fewer than a program keeps by itself, since a family has many programs.
const PLANS_OF_A_MEMBER: usize = 64;

/// Compiles graphs that have much in common, such as those of one model for several shapes.
///
/// Its programs share their machine code, and all that they have [folded and packed](Program::fold). Graphs that
/// differ only in their sizes also share one program, which plans anew only what depends on those.
///
/// ```
/// use std::sync::Arc;
/// use stridefuse::{Constant, Family, Graph, Options, Tensor, View};
///
/// let family = Family::new(Options::new())?;
/// let weights = Constant::from(Arc::new(Tensor::from_slice(&[1.0f32; 8 * 16], &[8, 16])?));
/// for rows in [3, 4, 5] {
///     let graph = Graph::new();
///     let x = graph.input::<f32>("x", (rows, 8));
///     graph.output("y", x.matmul(graph.input::<f32>("weights", (8, 16))));
///
///     let program = family.compile(&graph, &[None, Some(weights.clone())])?;
///     let outputs = program.eval_updating(&[View::new(&vec![0.5f32; rows * 8], &[rows, 8])?], &mut [])?;
///     assert_eq!(outputs[0].as_slice::<f32>()?, vec![4.0; rows * 16]);
/// }
/// # Ok::<(), stridefuse::Error>(())
/// ```
pub struct Family {
    options: Options,
    backend: Backend,
    /// It has the code that all share, and no plans.
    jit: Jit,
    /// The latest first.
    members: Mutex<VecDeque<Arc<Member>>>,
}

/// The program of one structure and one set of constants.
struct Member {
    structure: Structure,
    constants: Vec<Option<Constant>>,
    pattern: Pattern,
    folded: Folded,
    made: Made,
}

impl Member {
    fn is_for(&self, structure: &Structure, constants: &[Option<Constant>]) -> bool {
        let address = |constant: &Option<Constant>| Some(Arc::as_ptr(&constant.as_ref()?.tensor));
        self.constants.iter().map(address).eq(constants.iter().map(address))
            && self.structure == *structure
    }

    fn program_for(&self, sizes: &[usize]) -> Option<Result<Folded>> {
        let mut dims = self.pattern.bind(sizes)?;
        dims.retain(|(name, _)| self.folded.program().0.interface.has_dim(name));
        Some(self.folded.with_dims(&dims))
    }
}

impl Family {
    /// One whose programs have these `options`.
    ///
    /// # Errors
    /// If this machine cannot run their back end.
    pub fn new(options: Options) -> Result<Self> {
        let backend = options.backend.resolve()?;
        Ok(Self {
            options,
            backend,
            jit: Jit::keeping(PLANS_OF_A_MEMBER, backend.emitter()),
            members: Mutex::default(),
        })
    }

    /// What runs its programs. It is never [`Backend::Auto`].
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Packs a matrix that will only ever be the second operand of `matmul`, or with a `format` that of
    /// `quantized_linear`. The caller can then drop it, so that it takes its memory once. There is none for `weights` that
    /// products read as they are.
    ///
    /// # Errors
    /// As for [`Program::run`].
    pub fn pack(&self, weights: &View, format: Option<BlockFormat>) -> Result<Option<Constant>> {
        let dtype = weights.dtype();
        let Ok(shape) = weights.shape().try_into() else { return Ok(None) };
        let op = format.map_or(Op::Matmul, Op::QuantizedLinear);
        let packing = Packing::of_matrix(&op, dtype, shape);
        let Some(packing) = packing.filter(|_| self.backend != Backend::Interpreter) else {
            return Ok(None);
        };
        let graph = Graph::new();
        let machine = self.backend.emitter().machine(Target::Host);
        let input = graph.input_of(dtype, "weights", shape);
        graph.output("packed", packing.apply(input, &shape, &machine));
        let program = Program::new(graph.finish()?, &self.options)?.with_jit(self.jit.sibling());
        let tensor = Arc::new(program.eval(std::slice::from_ref(weights))?.remove(0));
        let packed_from = Some(Original { dtype, shape, packing, backend: self.backend });
        Ok(Some(Constant { tensor, packed_from }))
    }

    /// The program of a `graph` with no stores and no named dimensions. `constants` has an item for each input, which
    /// is `None` for those that change. Weights are shared by the graphs that have clones of one constant.
    ///
    /// # Errors
    /// If the graph is not of that kind, if it has another use for [packed](Self::pack) weights, or as for [`Graph::compile`] and [`Program::fold`].
    pub fn compile(&self, graph: &Graph, constants: &[Option<Constant>]) -> Result<Folded> {
        let graph = graph.finish()?;
        let has_names = graph
            .nodes()
            .flat_map(|(_, node)| node.op.sizes())
            .any(|size| size.names().next().is_some());
        if has_names || !graph.stores().is_empty() {
            let found = if has_names { "a named dimension" } else { "a store" };
            return Err(Error::new(
                ErrorKind::Graph,
                "a graph of fixed sizes, with no stores",
                found,
            ));
        }
        let Parts { structure, sizes } = Parts::of(&graph);
        let relative = self.member_for(&structure, constants);
        if let Some(program) = relative.as_ref().and_then(|member| member.program_for(&sizes)) {
            return program;
        }
        let pattern = match &relative {
            Some(member) => member.pattern.widened(&sizes),
            None => Pattern::exactly(&sizes),
        };
        let graph = if relative.is_some() { pattern.apply(&graph)? } else { graph };
        let graph = taking_packed(graph, constants, self.backend)?;
        let program = Program::new(graph, &self.options)?.with_jit(self.jit.sibling());
        let mut made = Made::default();
        let tensors: Vec<_> =
            constants.iter().map(|constant| constant.as_ref()?.elements().cloned()).collect();
        let views: Vec<_> =
            tensors.iter().map(|tensor| tensor.as_deref().map(Tensor::view)).collect();
        let folded = program.fold_with(&views, |once| {
            made = self.make(once, &program, &tensors)?;
            Ok(made.results.clone())
        })?;
        let member =
            Arc::new(Member { structure, constants: constants.into(), pattern, folded, made });

        let mut members = lock(&self.members);
        members.retain(|other| {
            !relative.as_ref().is_some_and(|relative| Arc::ptr_eq(relative, other))
        });
        members.push_front(member.clone());
        members.truncate(MOST_MEMBERS);
        drop(members);
        member.program_for(&sizes).expect("its pattern was made to cover them")
    }

    /// The member for such graphs, which becomes the latest.
    fn member_for(
        &self,
        structure: &Structure,
        constants: &[Option<Constant>],
    ) -> Option<Arc<Member>> {
        let mut members = lock(&self.members);
        let place = members.iter().position(|member| member.is_for(structure, constants))?;
        let member = members.remove(place)?;
        members.push_front(member.clone());
        Some(member)
    }

    /// Computes those outputs of `once` that no member has. Its inputs are some of those of `whole`.
    fn make(
        &self,
        once: ir::Graph,
        whole: &Program,
        constants: &[Option<Arc<Tensor>>],
    ) -> Result<Made> {
        let by_name: HashMap<_, _> =
            whole.inputs().iter().map(|port| port.name()).zip(constants).collect();
        let source = |&id: &ir::NodeId| by_name.get(once[id].name.as_deref()?).copied()?.clone();
        let sources: Vec<_> = once.inputs().iter().filter_map(source).collect();
        let members = lock(&self.members).clone();
        let known = known_results(&once, &sources, members.iter().map(|member| &member.made));

        let mut missing = once.without_outputs();
        for (output, _) in once.outputs().iter().zip(&known).filter(|(_, known)| known.is_none()) {
            missing.add_output(&output.name, output.node)?;
        }
        let mut new = Vec::new();
        if !missing.outputs().is_empty() {
            let views: Vec<_> = sources.iter().map(|tensor| tensor.view()).collect();
            new = whole.with_graph(missing.pruned(), false)?.eval(&views)?;
        }
        let mut new = new.into_iter().map(Arc::new);
        let results = known.into_iter().filter_map(|known| known.or_else(|| new.next())).collect();
        Ok(Made { graph: once, sources, results })
    }
}

impl fmt::Debug for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Family").field("options", &self.options).finish_non_exhaustive()
    }
}
