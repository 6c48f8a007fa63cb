//! The tensors that a program takes, and the check of a call against them.

use crate::builder::composites;
use crate::runtime::{Call, Tensors};
use crate::{DType, Error, ErrorKind, Layout, Result, View};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use std::sync::Arc;
use stridefuse_ir::{Bindings, Dim, Extents, Graph, List, Op, suggest};
use stridefuse_lanes::Machine;
use stridefuse_plan::Request;
use stridefuse_plan::plan::{Listing, Plan};
use stridefuse_plan::ports::{self, Direction};

/// One tensor of a call.
#[derive(Clone, Debug)]
pub struct Port {
    name: Arc<str>,
    dtype: DType,
    is_updated: bool,
}

impl Port {
    /// Its name in the graph.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its dtype.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Whether it is an input that a store writes to.
    pub fn is_updated(&self) -> bool {
        self.is_updated
    }
}

/// The shape of each tensor of a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shapes {
    /// In the order of [`Program::inputs`](crate::Program::inputs).
    pub inputs: Vec<Vec<usize>>,
    /// In the order of [`Program::targets`](crate::Program::targets).
    pub targets: Vec<Vec<usize>>,
}

/// The first few `names`, as a list. A model has hundreds.
pub(super) fn some_of<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let mut shown: Vec<_> = names.by_ref().take(8).collect();
    shown.extend(names.next().map(|_| ".."));
    List(&shown).to_string()
}

/// The sizes in one call.
#[derive(Clone, Debug)]
pub(super) struct Sizes {
    /// Of each named dimension.
    pub bindings: Bindings,
    /// Of each node.
    pub shapes: Vec<Extents>,
}

/// Clones share all but the dimensions that they fix.
#[derive(Clone)]
pub(super) struct Interface {
    /// The graph that is planned.
    pub graph: Arc<Graph>,
    /// Inputs, outputs, then updated inputs.
    pub ports: Arc<[ports::Port]>,
    /// The same, as users see them.
    pub public: Arc<[Port]>,
    pub inputs: usize,
    pub outputs: usize,
    /// The graph as it was written, if that may be another. The rules of its composites word an error best.
    written: Option<Arc<Graph>>,
    /// The dimensions that the graph names.
    dim_names: Arc<FxHashSet<Arc<str>>>,
    /// Those that have one size in every call.
    pub fixed: Arc<Bindings>,
}

impl Interface {
    pub fn new(written: Graph, dims: &[(String, usize)]) -> Result<Self> {
        let is_rewritten = |op: &Op| matches!(op, Op::Composite(_) | Op::Bitcast(_));
        let kept = written.nodes().any(|(_, node)| is_rewritten(&node.op)).then(|| written.clone());
        let graph = composites::for_the_planner(written)?;
        let ports = ports::ports(&graph);
        let public = |port: &ports::Port| Port {
            name: port.name.clone(),
            dtype: port.dtype,
            is_updated: port.direction == Direction::Update,
        };
        let count = |direction| ports.iter().filter(|port| port.direction == direction).count();
        let sizes = graph.nodes().flat_map(|(_, node)| node.op.sizes());
        let interface = Self {
            dim_names: Arc::new(sizes.flat_map(Dim::names).cloned().collect()),
            inputs: count(Direction::Read),
            outputs: count(Direction::Write),
            public: ports.iter().map(public).collect(),
            ports: ports.into(),
            graph: Arc::new(graph),
            written: kept.map(Arc::new),
            fixed: Arc::default(),
        };
        interface.fixing(dims.iter().map(|(name, size)| (&**name, *size)))
    }

    /// The graph that the interpreter runs. It has the same ports.
    pub fn interpreted(&self) -> Result<Graph> {
        composites::for_the_interpreter(Graph::clone(self.written.as_ref().unwrap_or(&self.graph)))
    }

    pub fn has_dim(&self, name: &str) -> bool {
        self.dim_names.contains(name)
    }

    /// The same, with these dimensions fixed as well.
    pub fn fixing<'a>(&self, dims: impl IntoIterator<Item = (&'a str, usize)>) -> Result<Self> {
        Ok(Self { fixed: Arc::new(self.bind_dims(dims)?), ..self.clone() })
    }

    /// The fixed dimensions and these.
    fn bind_dims<'a>(&self, dims: impl IntoIterator<Item = (&'a str, usize)>) -> Result<Bindings> {
        let mut bindings = Bindings::clone(&self.fixed);
        for (name, size) in dims {
            let Some(name) = self.dim_names.get(name) else {
                let expected = "a dimension that the graph names";
                let error = Error::new(ErrorKind::Call, expected, format_args!("`{name}`"));
                return Err(suggest(error, name, self.dim_names.iter()));
            };
            let bound = bindings.bind(name, size);
            if bound != size {
                return Err(Error::new(
                    ErrorKind::Call,
                    format_args!("one size for `{name}`"),
                    format_args!("{bound} and {size}"),
                ));
            }
        }
        Ok(bindings)
    }

    /// Checks that `given` tensors were passed for `ports`.
    pub fn check_count(
        &self,
        role: &str,
        ports: std::ops::Range<usize>,
        given: usize,
    ) -> Result<()> {
        if ports.len() == given {
            return Ok(());
        }
        let names = some_of(self.public[ports.clone()].iter().map(Port::name));
        Err(Error::new(ErrorKind::Call, format_args!("{} {role}(s) {names}", ports.len()), given))
    }

    fn blame(&self, port: usize, error: Error) -> Error {
        let port = &self.ports[port];
        error.about(format_args!(
            "{} `{}`",
            if port.direction == Direction::Write { "output" } else { "input" },
            port.name
        ))
    }

    /// Checks a tensor against its port, and binds the names in the port's shape.
    fn bind_port(
        &self,
        bindings: &mut Bindings,
        port: usize,
        dtype: DType,
        layout: &Layout,
    ) -> Result<()> {
        let node = &self.graph[self.ports[port].node];
        if dtype != node.dtype {
            return Err(self.blame(port, Error::new(ErrorKind::DType, node.dtype, dtype)));
        }
        bindings.bind_shape(&node.shape, layout.shape()).map_err(|error| self.blame(port, error))
    }

    /// Checks one input, as far as that needs no other.
    pub fn check_input(&self, port: usize, view: &View) -> Result<()> {
        self.bind_port(&mut Bindings::clone(&self.fixed), port, view.dtype(), view.layout())
    }

    fn node_shapes(&self, bindings: &Bindings) -> Result<Vec<Extents>> {
        self.written.iter().try_for_each(|written| written.resolve(bindings).map(drop))?;
        self.graph.resolve(bindings)
    }

    /// The bindings and each node's shape, given the tensors of some ports. Those are checked.
    pub fn resolve(&self, tensors: &[(usize, (DType, &Layout))]) -> Result<Sizes> {
        let mut bindings = Bindings::clone(&self.fixed);
        let is_output = |port: usize| self.ports[port].direction == Direction::Write;
        // Inputs bind first, so that a misfit is blamed on the output.
        for outputs in [false, true] {
            for &(port, (dtype, layout)) in
                tensors.iter().filter(|(port, _)| is_output(*port) == outputs)
            {
                self.bind_port(&mut bindings, port, dtype, layout)?;
            }
        }
        let shapes = self.node_shapes(&bindings)?;
        for &(port, (_, layout)) in tensors {
            let shape = &shapes[self.ports[port].node.index()];
            if shape[..] != *layout.shape() {
                return Err(self.blame(
                    port,
                    Error::new(
                        ErrorKind::Shape,
                        format_args!("shape {}", List(shape)),
                        List(layout.shape()),
                    ),
                ));
            }
        }
        Ok(Sizes { bindings, shapes })
    }

    /// Checks that `call` has a tensor for each port.
    pub fn check_counts(&self, call: Call) -> Result<()> {
        self.check_count("input", 0..self.inputs, call.inputs.len())?;
        self.check_count("target", self.inputs..self.ports.len(), call.targets.len())
    }

    /// [`Self::resolve`] for a whole call.
    pub fn resolve_call(&self, call: Call) -> Result<Sizes> {
        self.check_counts(call)?;
        self.resolve_all(&call.tensors().collect())
    }

    /// [`Self::resolve`] for the tensors of all ports.
    pub fn resolve_all(&self, tensors: &Tensors) -> Result<Sizes> {
        self.resolve(&tensors.iter().copied().enumerate().collect::<SmallVec<[_; 8]>>())
    }

    /// The sizes of the names, if the `tensors` of all ports have their declared shapes. This is much less
    /// than [`Self::resolve_all`] checks, and quicker.
    pub fn bind_all(&self, tensors: &Tensors) -> Option<Bindings> {
        let mut bindings = Bindings::clone(&self.fixed);
        let mut named = Vec::new();
        for (number, (port, &(dtype, layout))) in self.ports.iter().zip(tensors).enumerate() {
            // Most tensors of a large graph are weights, and have no name to bind.
            let dims = &self.graph[port.node].shape;
            let sizes = layout.shape();
            if dtype != port.dtype
                || !dims.iter().map(Dim::fixed).eq(sizes.iter().copied().map(Some))
            {
                self.bind_port(&mut bindings, number, dtype, layout).ok()?;
                named.extend(dims.iter().zip(sizes));
            }
        }
        let fits = |(dim, &size): (&Dim, &usize)| {
            dim.bind(&bindings).is_ok_and(|dim| dim.fixed().is_none_or(|bound| bound == size))
        };
        named.into_iter().all(fits).then_some(bindings)
    }

    /// What the planner is asked, for nodes of these `shapes` and ports of these `layouts`.
    pub fn request<'a>(
        &'a self,
        Sizes { bindings, shapes }: &'a Sizes,
        layouts: &'a [&'a Layout],
        machine: Machine,
    ) -> Request<'a> {
        Request { graph: &self.graph, shapes, bindings, ports: &self.ports, layouts, machine }
    }

    /// A plan, with the names of this graph.
    pub fn listing<'a>(&'a self, plan: &'a Plan) -> Listing<'a> {
        Listing::new(plan, &self.graph, &self.ports)
    }

    /// Each node's shape in a call whose named dimensions have these sizes.
    pub fn resolve_dims(&self, dims: &[(&str, usize)]) -> Result<Sizes> {
        let bindings = self.bind_dims(dims.iter().copied())?;
        self.node_shapes(&bindings).map(|shapes| Sizes { bindings, shapes })
    }

    /// Each port's shape, out of each node's.
    pub fn port_shapes(&self, shapes: &[Extents]) -> Shapes {
        let mut inputs: Vec<_> =
            self.ports.iter().map(|port| shapes[port.node.index()].to_vec()).collect();
        Shapes { targets: inputs.split_off(self.inputs), inputs }
    }
}
