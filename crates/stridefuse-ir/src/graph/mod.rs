//! The graph: nodes in dependency order, with outputs and stores as its roots.
//!
//! Invariants, which [`Graph::add`] and its siblings establish:
//! 1. A node's operands come before it.
//! 2. A node's dtype and shape are those that `infer` gives.
//! 3. No two nodes other than inputs have the same op and operands.
//! 4. Inputs and outputs have distinct names, but an input may be output under its own.

mod excerpt;
mod infer;
mod literals;
mod store;

pub use literals::literal_dtype;
pub use store::{Place, Store};

use crate::quoting::check_name;
use crate::{
    Bindings, DType, Dim, Error, ErrorKind, Extents, Literal, Op, Origin, Result, Shape, limits,
};
use infer::Type;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Index;
use std::sync::Arc;

/// A node's place in its graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(u32);

impl NodeId {
    /// The position in [`Graph::nodes`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The operands of a node.
pub type Operands = SmallVec<[NodeId; 3]>;

/// One value of a graph.
#[derive(Clone, Debug)]
pub struct Node {
    /// What it computes.
    pub op: Op,
    /// What it computes from.
    pub operands: Operands,
    /// Its dtype.
    pub dtype: DType,
    /// Its shape, as far as that is known before a call.
    pub shape: Shape,
    /// The author's name for it. Inputs always have one. Other nodes' names may repeat.
    pub name: Option<Arc<str>>,
    /// Where it was written.
    pub origin: Origin,
}

/// An operand as written.
#[derive(Clone, Copy, Debug)]
pub enum Argument {
    /// A node of the same graph.
    Node(NodeId),
    /// A number, which becomes a constant node.
    Literal(Literal),
}

/// A value that calls return.
#[derive(Clone, Debug)]
pub struct Output {
    /// Its name.
    pub name: Arc<str>,
    /// Its value.
    pub node: NodeId,
}

/// A checked graph.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    nodes: Vec<Node>,
    inputs: Vec<NodeId>,
    outputs: Vec<Output>,
    stores: Vec<Store>,
    /// What has counted toward [`limits::OPERANDS`].
    operands: usize,
    known: FxHashMap<(Op, Operands), NodeId>,
    /// The value behind each input's and output's name, and whether it is an output.
    interface: FxHashMap<Arc<str>, (NodeId, bool)>,
}

impl Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }
}

fn describe(op: &Op, name: Option<&str>) -> String {
    match (op, name) {
        (Op::Input(..), Some(name)) => format!("input `{name}`"),
        (_, Some(name)) => format!("`{name}` ({})", op.name()),
        (_, None) => format!("`{}`", op.name()),
    }
}

fn repeated_name(name: &str) -> Error {
    let expected = "a name that no other input or output has";
    Error::new(ErrorKind::Graph, expected, format_args!("`{name}` again"))
}

impl Graph {
    /// Every node, operands first.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = (NodeId, &Node)> + ExactSizeIterator {
        self.nodes.iter().enumerate().map(|(index, node)| (NodeId(index as u32), node))
    }

    /// The node at this position in [`Self::nodes`].
    pub fn node_at(&self, index: usize) -> Option<NodeId> {
        (index < self.nodes.len()).then_some(NodeId(index as u32))
    }

    /// Every input, in the order declared. Those that a store writes to are among them.
    pub fn inputs(&self) -> &[NodeId] {
        &self.inputs
    }

    /// Every output, in the order declared.
    pub fn outputs(&self) -> &[Output] {
        &self.outputs
    }

    /// Every store. Where two write one element, the later one wins.
    pub fn stores(&self) -> &[Store] {
        &self.stores
    }

    /// Adds a node, or finds the one that computes the same.
    pub fn add(
        &mut self,
        op: Op,
        operands: &[Argument],
        name: Option<&str>,
        origin: Origin,
    ) -> Result<NodeId> {
        self.try_add(&op, operands, name, origin)
            .map_err(|error| error.about(describe(&op, name)).at(origin))
    }

    fn try_add(
        &mut self,
        op: &Op,
        operands: &[Argument],
        name: Option<&str>,
        origin: Origin,
    ) -> Result<NodeId> {
        if op.arity().map_or(operands.is_empty(), |arity| arity != operands.len()) {
            let arity = op.arity().map_or("1 or more".into(), |arity| arity.to_string());
            return Err(Error::new(
                ErrorKind::Graph,
                format_args!("{arity} operand(s)"),
                operands.len(),
            ));
        }
        let is_input = matches!(op, Op::Input(..));
        if is_input && name.is_none() {
            return Err(Error::new(ErrorKind::Graph, "a name for an input", "none"));
        }
        name.map(check_name).transpose()?;
        let key = (op.clone(), self.type_literals(op, operands, origin)?);
        if let Some(&id) = self.known.get(&key) {
            if let Some(name) = name {
                self.nodes[id.index()].name.get_or_insert_with(|| name.into());
            }
            return Ok(id);
        }
        self.make_room(key.1.len())?;
        let types: SmallVec<[Type; 3]> = key.1.iter().map(|&id| self.type_of(id)).collect();
        let dtype = infer::dtype(op, &types)?;
        let shape = infer::shape(op, &types, None)?;
        drop(types);

        let id = NodeId(self.nodes.len() as u32);
        let name = name.map(Arc::<str>::from);
        let operands = key.1.clone();
        match &name {
            Some(name) if is_input && self.interface.contains_key(name) => {
                return Err(repeated_name(name));
            }
            Some(name) if is_input => {
                self.interface.insert(name.clone(), (id, false));
                self.inputs.push(id);
            }
            _ => drop(self.known.insert(key, id)),
        }
        self.nodes.push(Node { op: op.clone(), operands, dtype, shape, name, origin });
        Ok(id)
    }

    /// Checks that one more node, output or store, with so many `operands`, is within the limits.
    fn make_room(&mut self, operands: usize) -> Result<()> {
        self.operands += operands;
        let expected = if self.nodes.len() + self.outputs.len() + self.stores.len() >= limits::NODES
        {
            format!("at most {} nodes, outputs and stores", limits::NODES)
        } else if self.operands > limits::OPERANDS {
            format!("at most {} operands in all", limits::OPERANDS)
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Limit, expected, "more"))
    }

    fn type_of(&self, id: NodeId) -> Type<'_> {
        Type { dtype: self[id].dtype, shape: &self[id].shape }
    }

    /// Names a node that is not an input, for printing and for errors.
    pub fn set_name(&mut self, id: NodeId, name: &str) -> Result<()> {
        check_name(name)?;
        if !matches!(self[id].op, Op::Input(..)) {
            self.nodes[id.index()].name = Some(name.into());
        }
        Ok(())
    }

    /// Gives a valid `name` to each node from the position `first` on. Constants and views stay unnamed.
    pub fn name_those_from(&mut self, first: usize, name: &str) {
        let name = Arc::<str>::from(name);
        let computes = |node: &&mut Node| !node.operands.is_empty() && !node.op.is_view();
        for node in self.nodes[first..].iter_mut().filter(computes) {
            node.name = Some(name.clone());
        }
    }

    /// Makes `node` an output.
    pub fn add_output(&mut self, name: &str, node: NodeId) -> Result<()> {
        check_name(name)?;
        if self.interface.get(name).is_some_and(|&(other, is_output)| is_output || other != node) {
            return Err(repeated_name(name));
        }
        self.make_room(0)?;
        let name: Arc<str> = name.into();
        self.interface.insert(name.clone(), (node, true));
        self.nodes[node.index()].name.get_or_insert_with(|| name.clone());
        self.outputs.push(Output { name, node });
        Ok(())
    }

    /// Says of `error` that it is about the node `id`.
    pub fn blame(&self, id: NodeId, error: Error) -> Error {
        error.about(describe(&self[id].op, self[id].name.as_deref())).at(self[id].origin)
    }

    /// Whether the last operand of the node is a constant.
    pub fn ends_in_literal(&self, id: NodeId) -> bool {
        self[id].operands.last().is_some_and(|&last| matches!(self[last].op, Op::Constant(..)))
    }

    /// Whether an input or an output has this name.
    pub fn has_port(&self, name: &str) -> bool {
        self.interface.contains_key(name)
    }

    /// The same nodes, with none of them an output.
    pub fn without_outputs(&self) -> Self {
        let mut bare = Self { outputs: Vec::new(), ..self.clone() };
        let name = |id: NodeId| self[id].name.clone().unwrap_or_default();
        bare.interface = self.inputs.iter().map(|&id| (name(id), (id, false))).collect();
        bare
    }

    /// The graph without the nodes that no output or store needs. Inputs stay.
    pub fn pruned(&self) -> Self {
        let mut live = vec![false; self.nodes.len()];
        let roots = self
            .outputs
            .iter()
            .map(|output| output.node)
            .chain(self.stores.iter().flat_map(Store::operands));
        roots.chain(self.inputs.iter().copied()).for_each(|id| live[id.index()] = true);
        for (id, node) in self.nodes().rev() {
            if live[id.index()] {
                node.operands.iter().for_each(|operand| live[operand.index()] = true);
            }
        }

        let mut pruned = Self { operands: self.operands, ..Self::default() };
        let mut moved = Vec::with_capacity(live.len());
        for (id, node) in self.nodes() {
            let new = NodeId(pruned.nodes.len() as u32);
            moved.push(new);
            if live[id.index()] {
                let operands: Operands = node.operands.iter().map(|id| moved[id.index()]).collect();
                if !matches!(node.op, Op::Input(..)) {
                    pruned.known.insert((node.op.clone(), operands.clone()), new);
                }
                pruned.nodes.push(Node { operands, ..node.clone() });
            }
        }
        let moved = |id: NodeId| moved[id.index()];
        pruned.inputs = self.inputs.iter().copied().map(moved).collect();
        pruned.outputs = self
            .outputs
            .iter()
            .map(|old| Output { node: moved(old.node), ..old.clone() })
            .collect();
        pruned.stores = self.stores.iter().map(|store| store.map(moved)).collect();
        pruned.interface = self.interface.clone();
        pruned.interface.values_mut().for_each(|(id, _)| *id = moved(*id));
        pruned
    }

    /// The shape of one node in numbers, from those of its operands in the same call.
    pub fn resolve_node<'a>(
        &self,
        id: NodeId,
        operand_shape: impl Fn(NodeId) -> &'a [Dim],
        bindings: &Bindings,
    ) -> Result<Shape> {
        let node = &self[id];
        let bound = |&id: &NodeId| Type { dtype: self[id].dtype, shape: operand_shape(id) };
        let types: SmallVec<[Type; 3]> = node.operands.iter().map(bound).collect();
        // A `-1` that the names settled stays settled when one of them is 0.
        let settled = (matches!(node.op, Op::Reshape(_)) && !node.shape.contains(&Dim::Unknown))
            .then(|| Op::Reshape(node.shape.clone()));
        let shape = infer::shape(settled.as_ref().unwrap_or(&node.op), &types, Some(bindings));
        shape.map_err(|error| self.blame(id, error))
    }

    /// The shape of every node in a call with these `bindings`. This is where a misfit that
    /// depends on a named dimension is found.
    pub fn resolve(&self, bindings: &Bindings) -> Result<Vec<Extents>> {
        let mut shapes: Vec<Shape> = Vec::with_capacity(self.nodes.len());
        for (id, _) in self.nodes() {
            let shape = self.resolve_node(id, |operand| &shapes[operand.index()], bindings)?;
            shapes.push(shape);
        }
        for store in &self.stores {
            self.check_store(store, |id| &shapes[id.index()])?;
        }
        let numbers =
            |shape: &Shape| shape.iter().map(|dim| dim.fixed().expect("all is bound")).collect();
        Ok(shapes.iter().map(numbers).collect())
    }
}
