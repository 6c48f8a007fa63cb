//! Programs for a front end that writes a new graph for each shape.

mod constants;
mod pattern;

use super::jit::{Jit, lock};
use super::{Backend, Folded, Options, Program};
use crate::{Error, ErrorKind, Graph, Result, Tensor};
use constants::{Made, known_results};
use pattern::{Parts, Pattern, Structure};
use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::{Arc, Mutex};
use stridefuse_ir as ir;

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
/// use stridefuse::{Family, Graph, Options, Tensor, View};
///
/// let family = Family::new(Options::new())?;
/// let weights = Arc::new(Tensor::from_slice(&[1.0f32; 8 * 16], &[8, 16])?);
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
    constants: Vec<Option<Arc<Tensor>>>,
    pattern: Pattern,
    folded: Folded,
    made: Made,
}

impl Member {
    fn is_for(&self, structure: &Structure, constants: &[Option<Arc<Tensor>>]) -> bool {
        let address = |constant: &Option<Arc<Tensor>>| constant.as_ref().map(Arc::as_ptr);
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

    /// The program of a `graph` with no stores and no named dimensions. `constants` has an item for each input, which
    /// is `None` for those that change. Weights are shared by the graphs that have clones of one `Arc`.
    ///
    /// # Errors
    /// If the graph is not of that kind, or as for [`Graph::compile`] and [`Program::fold`].
    pub fn compile(&self, graph: &Graph, constants: &[Option<Arc<Tensor>>]) -> Result<Folded> {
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
        let program = Program::new(graph, &self.options)?.with_jit(self.jit.sibling());
        let mut made = Made::default();
        let views: Vec<_> =
            constants.iter().map(|constant| constant.as_deref().map(Tensor::view)).collect();
        let folded = program.fold_with(&views, |once| {
            made = self.make(once, &program, constants)?;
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
        constants: &[Option<Arc<Tensor>>],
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
