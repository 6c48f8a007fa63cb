//! Programs whose constants have been folded, for the torch back end's `freezing`.

use crate::call::{Few, detached, with_views_for};
use crate::exception;
use crate::loan::Loan;
use crate::program::Program;
use pyo3::prelude::*;
use stridefuse::Port;

type Arrays<'py> = Vec<Bound<'py, PyAny>>;

#[pyclass(frozen)]
pub struct Folded {
    native: stridefuse::Folded,
    /// What it was made from.
    program: Program,
    needed_ports: Vec<Port>,
}

#[pymethods]
impl Folded {
    #[new]
    fn new(py: Python, program: &Program, constants: Vec<Option<Bound<PyAny>>>) -> PyResult<Self> {
        let ports = program.native.inputs();
        let fold = || {
            let mut loans = Vec::new();
            for (array, port) in constants.iter().zip(ports) {
                loans.push(array.as_ref().map(|array| program.lend(array, port)).transpose()?);
            }
            let views = loans.iter().map(|loan| loan.as_ref().map(Loan::view).transpose());
            let views = views.collect::<stridefuse::Result<Vec<_>>>()?;
            detached(py, || program.native.fold(&views))
        };
        let native = fold().map_err(exception)?;
        let needed_ports =
            native.needed_inputs().iter().map(|&place| ports[place].clone()).collect();
        Ok(Self { native, program: program.clone(), needed_ports })
    }

    fn needed_inputs(&self) -> Vec<usize> {
        self.native.needed_inputs().to_vec()
    }

    fn with_dims(&self, sizes: Vec<usize>) -> PyResult<Self> {
        let dims: Vec<_> = self.program.free_dims().into_iter().zip(sizes).collect();
        let native = self.native.with_dims(&dims).map_err(exception)?;
        Ok(Self { native, program: self.program.clone(), needed_ports: self.needed_ports.clone() })
    }

    fn run<'py>(&self, py: Python, inputs: Arrays<'py>, targets: Arrays<'py>) -> PyResult<()> {
        let inputs = Few::from_iter(&inputs);
        let targets = Few::from_iter(&targets);
        with_views_for(
            &self.program,
            &self.needed_ports,
            &inputs,
            &targets,
            0,
            |inputs, targets| detached(py, || self.native.run(inputs, targets)),
        )
        .map_err(exception)
    }
}
