//! Graphs that a front end records op by op, and the programs of those that it has seen before.

use crate::openmp::OpenMp;
use crate::program::{Program, options};
use crate::{exception, unknown};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyList, PyTuple};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::{LazyLock, Mutex, PoisonError};
use stridefuse::{DType, Options, Origin};
use stridefuse_ir::graph::{Operands, Place, Store};
use stridefuse_ir::{Argument, Dim, Graph, Literal, NodeId, Op, text};

/// A node as Python sees it: its number, its dtype, and for each axis a size, a name or `None`.
type Described<'py> = (usize, &'static str, Bound<'py, PyTuple>);

#[derive(FromPyObject)]
enum Size {
    Fixed(usize),
    Named(String),
}

/// The origin for a `place`, such as `model.py:12`. Origins are `Copy`, so each is kept for good.
fn origin(place: &str) -> Origin {
    static PLACES: LazyLock<Mutex<FxHashSet<&'static str>>> = LazyLock::new(Mutex::default);
    let mut places = PLACES.lock().unwrap_or_else(PoisonError::into_inner);
    let known = places.get(place).copied();
    let kept = known.unwrap_or_else(|| String::from(place).leak());
    places.insert(kept);
    Origin::Script(kept)
}

/// What plans call a node: its place, without the folders.
fn node_name(place: &str) -> Option<&str> {
    let name = place.rsplit(['/', '\\']).next()?;
    (name.len() <= stridefuse_ir::limits::NAME_BYTES && !name.contains(['\n', '\r']))
        .then_some(name)
}

fn dtype_named(name: &str) -> PyResult<DType> {
    DType::from_name(name).ok_or_else(|| unknown("a dtype", name))
}

/// The value of an attribute, as the parser's table of ops reads it.
fn spell(value: &Bound<PyAny>) -> PyResult<String> {
    if let Ok(flag) = value.cast::<PyBool>() {
        Ok(flag.is_true().to_string())
    } else if let Ok(list) = value.cast::<PyList>() {
        let items: PyResult<Vec<_>> = list.iter().map(|item| spell(&item)).collect();
        Ok(format!("[{}]", items?.join(", ")))
    } else {
        value.str()?.extract()
    }
}

#[pyclass]
#[derive(Default)]
pub struct Builder {
    pub graph: Graph,
}

impl Builder {
    pub fn node(&self, number: usize) -> PyResult<NodeId> {
        let node = self.graph.node_at(number);
        node.ok_or_else(|| unknown("a node of this graph", &number.to_string()))
    }

    fn describe<'py>(&self, py: Python<'py>, id: NodeId) -> PyResult<Described<'py>> {
        let node = &self.graph[id];
        let size = |dim: &Dim| match (dim.fixed(), dim.name()) {
            (Some(size), _) => size.into_pyobject(py).map(Bound::into_any),
            (_, Some(name)) => name.into_pyobject(py).map(Bound::into_any),
            _ => Ok(py.None().into_bound(py)),
        };
        let sizes: Result<Vec<_>, _> = node.shape.iter().map(size).collect();
        Ok((id.index(), node.dtype.name(), PyTuple::new(py, sizes?)?))
    }
}

#[pymethods]
impl Builder {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn __len__(&self) -> usize {
        self.graph.nodes().len()
    }

    fn input<'py>(
        &mut self,
        py: Python<'py>,
        name: &str,
        dtype: &str,
        shape: Vec<Size>,
        place: &str,
    ) -> PyResult<Described<'py>> {
        let dim = |size: Size| match size {
            Size::Fixed(size) => Dim::Fixed(size),
            Size::Named(name) => Dim::named(&name),
        };
        let op = Op::Input(dtype_named(dtype)?, shape.into_iter().map(dim).collect());
        let id = self.graph.add(op, &[], Some(name), origin(place)).map_err(exception)?;
        self.describe(py, id)
    }

    fn constant<'py>(
        &mut self,
        number: &Bound<'py, PyAny>,
        dtype: &str,
        place: &str,
    ) -> PyResult<Described<'py>> {
        let literal = if let Ok(flag) = number.cast::<PyBool>() {
            Literal::Bool(flag.is_true())
        } else if let Ok(float) = number.cast::<PyFloat>() {
            float.value().into()
        } else if let Ok(signed) = number.extract::<i64>() {
            Literal::Int(signed.into())
        } else {
            Literal::Int(number.extract::<u64>()?.into())
        };
        let dtype = dtype_named(dtype)?;
        let op = Op::Constant(dtype, literal.bits(dtype).map_err(exception)?);
        let id = self.graph.add(op, &[], None, origin(place)).map_err(exception)?;
        self.describe(number.py(), id)
    }

    fn add<'py>(
        &mut self,
        op: &str,
        operands: Vec<usize>,
        attributes: &Bound<'py, PyDict>,
        place: &str,
    ) -> PyResult<Described<'py>> {
        let operands = operands.into_iter().map(|number| self.node(number).map(Argument::Node));
        let operands = operands.collect::<PyResult<_>>()?;
        let mut spelt = Vec::new();
        for (name, value) in attributes {
            spelt.push(format!("{name}={}", spell(&value)?));
        }
        let origin = origin(place);
        let (op, operands) =
            text::parse_op(op, operands, &spelt.join(", "), origin).map_err(exception)?;
        let id = self.graph.add(op, &operands, node_name(place), origin).map_err(exception)?;
        self.describe(attributes.py(), id)
    }
}

/// All that tells two graphs apart. The origins are part of it, as errors and plans show them.
#[derive(PartialEq, Eq, Hash)]
struct Structure {
    nodes: Vec<(Op, Operands, Origin)>,
    outputs: Vec<NodeId>,
    stores: Vec<(NodeId, NodeId)>,
}

impl Structure {
    fn of(graph: &Graph) -> Self {
        let nodes = graph.nodes().map(|(_, node)| node);
        Self {
            nodes: nodes
                .map(|node| (node.op.clone(), node.operands.clone(), node.origin))
                .collect(),
            outputs: graph.outputs().iter().map(|output| output.node).collect(),
            stores: graph.stores().iter().map(|store| (store.target, store.value)).collect(),
        }
    }
}

/// All programs are forgotten when there are this many.
const MOST_PROGRAMS: usize = 256;

#[pyclass]
pub struct Programs {
    options: Options,
    known: FxHashMap<Structure, Py<Program>>,
    #[pyo3(get)]
    compiled: usize,
}

#[pymethods]
impl Programs {
    #[new]
    fn new(backend: &str, threads: usize, openmp: Option<OpenMp>) -> PyResult<Self> {
        let options = options(backend, threads, openmp)?;
        Ok(Self { options, known: FxHashMap::default(), compiled: 0 })
    }

    fn get(
        &mut self,
        py: Python,
        builder: &Builder,
        outputs: Vec<usize>,
        stores: Vec<(usize, usize, String)>,
    ) -> PyResult<Py<Program>> {
        let mut graph = builder.graph.clone();
        for (number, node) in outputs.into_iter().enumerate() {
            graph
                .add_output(&format!("result.{number}"), builder.node(node)?)
                .map_err(exception)?;
        }
        for (target, value, place) in stores {
            let target = builder.node(target)?;
            let value = builder.node(value)?;
            let store = Store { target, value, place: Place::Whole, origin: origin(&place) };
            graph.add_store(store).map_err(exception)?;
        }
        let graph = graph.pruned();
        let structure = Structure::of(&graph);
        if let Some(known) = self.known.get(&structure) {
            return Ok(known.clone_ref(py));
        }
        let program = Py::new(py, Program::recorded(graph, self.options.clone())?)?;
        if self.known.len() >= MOST_PROGRAMS {
            self.known.clear();
        }
        self.known.insert(structure, program.clone_ref(py));
        self.compiled += 1;
        Ok(program)
    }
}
