//! Graphs, programs and explanations, with arrays in the order of the ports.

use crate::call::{Few, detached, for_ports, with_views};
use crate::loan::Loan;
use crate::openmp::OpenMp;
use crate::{exception, unknown};
use pyo3::prelude::*;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use stridefuse::{Backend, DType, Options, Port, Stage};
use stridefuse_ir::{Dim, Op};

type Arrays<'py> = Vec<Bound<'py, PyAny>>;

pub fn backend_named(name: &str) -> PyResult<Backend> {
    Backend::from_name(name).ok_or_else(|| unknown("auto, avx512, avx2, cranelift or interp", name))
}

pub fn options(backend: &str, threads: usize, openmp: Option<OpenMp>) -> PyResult<Options> {
    let options = Options::new().backend(backend_named(backend)?).threads(threads);
    Ok(match openmp {
        Some(pool) => options.pool(pool),
        None => options,
    })
}

#[pyclass(frozen)]
pub struct Graph(Mutex<stridefuse::Graph>);

impl Graph {
    fn get(&self) -> MutexGuard<'_, stridefuse::Graph> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Graph {
    #[new]
    fn parse(text: &str) -> PyResult<Self> {
        stridefuse::Graph::parse(text).map(|graph| Self(graph.into())).map_err(exception)
    }

    fn __str__(&self) -> String {
        self.get().to_string()
    }

    fn gradient(&self, wrt: Vec<String>) -> PyResult<Self> {
        let gradient = self.get().gradient(&Vec::from_iter(wrt.iter().map(String::as_str)));
        gradient.map(|graph| Self(graph.into())).map_err(exception)
    }

    fn compile(
        &self,
        backend: &str,
        threads: usize,
        dims: HashMap<String, usize>,
    ) -> PyResult<Program> {
        let options = options(backend, threads, None)?;
        let options = dims.iter().fold(options, |options, (name, &size)| options.dim(name, size));
        let native = self.get().compile_with(options).map_err(exception)?;
        Ok(Program { native, takes_bools_as_bytes: false, free_dims: Arc::default() })
    }
}

#[pyclass(frozen)]
#[derive(Clone)]
pub struct Program {
    pub native: stridefuse::Program,
    /// A library's bools may hold any byte, so a recorded graph reads them as `u8` and compares.
    takes_bools_as_bytes: bool,
    /// The named dimensions that no input has.
    free_dims: Arc<[Arc<str>]>,
}

impl Program {
    /// That of a graph from a front end.
    pub fn recorded(graph: stridefuse_ir::Graph, options: Options) -> PyResult<Self> {
        let names_in = |inputs: bool| -> BTreeSet<_> {
            let ops = graph.nodes().map(|(_, node)| &node.op);
            let ops = ops.filter(|op| matches!(op, Op::Input(..)) == inputs);
            ops.flat_map(Op::sizes).flat_map(Dim::names).cloned().collect()
        };
        let free_dims = names_in(false).difference(&names_in(true)).cloned().collect();
        let native = stridefuse::Graph::from(graph).compile_with(options).map_err(exception)?;
        Ok(Self { native, takes_bools_as_bytes: true, free_dims })
    }

    #[inline(always)]
    pub fn lend<'a>(&self, array: &'a Bound<PyAny>, port: &Port) -> stridefuse::Result<Loan<'a>> {
        let mut loan = Loan::of(array)?;
        if self.takes_bools_as_bytes && loan.dtype == DType::Bool && port.dtype() == DType::U8 {
            loan.dtype = DType::U8;
        }
        Ok(loan)
    }
}

#[pymethods]
impl Program {
    fn ports(&self) -> [Vec<(&str, &str)>; 3] {
        let (updated, outputs): (Vec<_>, _) =
            self.native.targets().iter().partition(|port| port.is_updated());
        let named = |ports: Vec<_>| {
            ports.into_iter().map(|port| (Port::name(port), port.dtype().name())).collect()
        };
        [self.native.inputs().iter().collect(), outputs, updated].map(named)
    }

    fn target_shapes(&self, inputs: Arrays, updated: Arrays) -> PyResult<Vec<Vec<usize>>> {
        let read = self.native.inputs();
        let targets = self.native.targets();
        let written = &targets[targets.partition_point(|port| !port.is_updated())..];
        let shapes = || {
            let inputs = for_ports(read, &inputs, Loan::of)?;
            let updated = for_ports(written, &updated, Loan::of)?;
            self.native.shapes_for(
                &for_ports(read, &inputs, Loan::view)?,
                &for_ports(written, &updated, Loan::view)?,
            )
        };
        shapes().map(|shapes| shapes.targets).map_err(exception)
    }

    fn output_orders<'py>(
        &self,
        inputs: Arrays<'py>,
        targets: Arrays<'py>,
    ) -> PyResult<Vec<Vec<usize>>> {
        let inputs = Few::from_iter(&inputs);
        let targets = Few::from_iter(&targets);
        with_views(self, &inputs, &targets, 0, |inputs, _| self.native.output_orders(inputs, &[]))
            .map_err(exception)
    }

    pub fn free_dims(&self) -> Vec<&str> {
        self.free_dims.iter().map(|name| &**name).collect()
    }

    fn with_dims(&self, sizes: Vec<usize>) -> PyResult<Self> {
        let dims: Vec<_> = self.free_dims().into_iter().zip(sizes).collect();
        let native = self.native.with_dims(&dims).map_err(exception)?;
        Ok(Self { native, free_dims: Arc::default(), ..*self })
    }

    fn run<'py>(&self, py: Python, inputs: Arrays<'py>, targets: Arrays<'py>) -> PyResult<()> {
        with_views(
            self,
            &Few::from_iter(&inputs),
            &Few::from_iter(&targets),
            0,
            |inputs, targets| detached(py, || self.native.run(inputs, targets)),
        )
        .map_err(exception)
    }

    fn explain<'py>(&self, inputs: Arrays<'py>, targets: Arrays<'py>) -> PyResult<Explanation> {
        with_views(
            self,
            &Few::from_iter(&inputs),
            &Few::from_iter(&targets),
            0,
            |inputs, targets| self.native.explain_call(inputs, targets),
        )
        .map(Explanation)
        .map_err(exception)
    }
}

#[pyclass(frozen)]
pub struct Explanation(pub stridefuse::Explanation);

#[pymethods]
impl Explanation {
    fn figures(&self) -> [usize; 3] {
        [self.0.kernels(), self.0.bytes_moved(), self.0.temporary_bytes()]
    }

    fn stage(&self, name: &str) -> PyResult<String> {
        let stage = Stage::from_name(name).ok_or_else(|| {
            unknown("graph, flow, passes, plan, loops, lanes, clif, asm or dot", name)
        })?;
        self.0.stage(stage).map_err(exception)
    }
}
