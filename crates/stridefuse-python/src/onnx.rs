//! ONNX models, for `stridefuse.onnx`.

use crate::call::detached;
use crate::loan::Loan;
use crate::ndarray::array_over;
use crate::program::{Explanation, backend_named};
use crate::{exception, unknown};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use std::marker::PhantomData;
use std::path::PathBuf;
use stridefuse::{Tensor, View};
use stridefuse_onnx::{Input, Model, Options, Size, Weights};

type Named<'py> = Vec<(String, Bound<'py, PyAny>)>;

#[pyclass(frozen)]
pub struct OnnxModel(Model);

/// The base of an array that a model has returned.
#[pyclass(frozen)]
struct Output {
    _memory: Tensor,
}

fn options(backend: &str, threads: usize, weights: Option<&str>) -> PyResult<Options> {
    let weights = match weights {
        None => Weights::AsStored,
        Some("q8_0") => Weights::Q8_0,
        Some(other) => return Err(unknown("None or \"q8_0\" as the weights", other)),
    };
    Ok(Options::new().backend(backend_named(backend)?).threads(threads).weights(weights))
}

/// Calls `work` without the GIL.
fn with_views<T: Send>(
    py: Python,
    inputs: &Named,
    work: impl FnOnce(&[(&str, View)]) -> stridefuse::Result<T> + Send,
) -> PyResult<T> {
    let mut views = Vec::new();
    for (name, array) in inputs {
        let view = Loan::of(array).and_then(|loan| loan.view());
        views.push((
            name.as_str(),
            view.map_err(|error| exception(error.about(format_args!("input `{name}`"))))?,
        ));
    }
    detached(py, || work(&views)).map_err(exception)
}

fn into_array<'py>(
    mut tensor: Tensor,
    to_numpy: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let loan = Loan {
        owner: PhantomData,
        origin: tensor.as_mut_ptr(),
        dtype: tensor.dtype(),
        shape: tensor.shape().into(),
        strides: tensor.layout().strides().into(),
        is_writable: true,
    };
    let descr = to_numpy.call1((loan.dtype.name(),))?.cast_into()?;
    let owner = Bound::new(to_numpy.py(), Output { _memory: tensor })?;
    // SAFETY: the tensor is row-major, so its first element is at the start of its memory. The owner has that until
    // it is dropped, and never reads it.
    unsafe { array_over(&loan, descr, owner.as_any()) }
}

#[pymethods]
impl OnnxModel {
    #[staticmethod]
    fn open(
        py: Python,
        path: PathBuf,
        backend: &str,
        threads: usize,
        weights: Option<&str>,
    ) -> PyResult<Self> {
        let options = options(backend, threads, weights)?;
        detached(py, || Model::open(path, options)).map(Self).map_err(exception)
    }

    #[staticmethod]
    fn from_bytes(
        file: &[u8],
        backend: &str,
        threads: usize,
        weights: Option<&str>,
    ) -> PyResult<Self> {
        Model::from_bytes(file, options(backend, threads, weights)?).map(Self).map_err(exception)
    }

    fn inputs(&self, py: Python) -> PyResult<Vec<Py<PyAny>>> {
        let size = |size: &Size| match size {
            Size::Fixed(size) => size.into_py_any(py),
            Size::Named(name) => name.into_py_any(py),
        };
        let describe = |input: &Input| {
            let shape = input
                .shape
                .as_ref()
                .map(|shape| shape.iter().map(size).collect::<PyResult<Vec<_>>>());
            (&input.name, input.dtype.name(), shape.transpose()?).into_py_any(py)
        };
        self.0.inputs().iter().filter(|input| !input.has_default).map(describe).collect()
    }

    fn outputs(&self) -> Vec<&str> {
        self.0.outputs().collect()
    }

    fn run<'py>(
        &self,
        inputs: Named<'py>,
        to_numpy: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let mut tensors = with_views(to_numpy.py(), &inputs, |views| self.0.run(views))?;
        let arrays = PyDict::new(to_numpy.py());
        for (name, tensor) in self.0.outputs().filter_map(|name| tensors.remove_entry(name)) {
            arrays.set_item(name, into_array(tensor, to_numpy)?)?;
        }
        Ok(arrays)
    }

    fn explain(&self, py: Python, inputs: Named) -> PyResult<Vec<Explanation>> {
        Ok(with_views(py, &inputs, |views| self.0.explain(views))?
            .into_iter()
            .map(Explanation)
            .collect())
    }
}

#[pyfunction]
pub fn onnx_ops() -> Vec<&'static str> {
    stridefuse_onnx::supported_ops()
}
