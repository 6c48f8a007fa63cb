//! The shapes of a recorded graph's nodes in one call, by the compiler's own rules.

use crate::builder::Builder;
use crate::exception;
use pyo3::prelude::*;
use stridefuse_ir::{Bindings, Dim, Result, Shape};

#[pyclass]
pub struct Sizes {
    builder: Py<Builder>,
    bindings: Bindings,
    /// Of the nodes up to the last that was asked for. One that does not fit stays in the graph, unused.
    shapes: Vec<Result<Shape>>,
}

#[pymethods]
impl Sizes {
    #[new]
    fn new(builder: Py<Builder>) -> Self {
        Self { builder, bindings: Bindings::default(), shapes: Vec::new() }
    }

    fn bind(&mut self, name: &str, size: usize) {
        self.bindings.bind(&name.into(), size);
    }

    fn shape(&mut self, py: Python, node: usize) -> PyResult<Vec<usize>> {
        let builder = self.builder.try_borrow(py)?;
        while self.shapes.len() <= node {
            let id = builder.node(self.shapes.len())?;
            let operands = &builder.graph[id].operands;
            let misfit = operands.iter().find_map(|id| self.shapes[id.index()].as_ref().err());
            let shape_of = |id: stridefuse_ir::NodeId| match &self.shapes[id.index()] {
                Ok(shape) => &shape[..],
                Err(_) => unreachable!("no operand is a misfit"),
            };
            let shape = match misfit {
                Some(error) => Err(error.clone()),
                None => builder.graph.resolve_node(id, shape_of, &self.bindings),
            };
            self.shapes.push(shape);
        }
        let shape = self.shapes[node].as_ref().map_err(|error| exception(error.clone()))?;
        Ok(shape.iter().filter_map(Dim::fixed).collect())
    }
}
