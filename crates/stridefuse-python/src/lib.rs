//! `stridefuse._native`: builds graphs, and lends Python's arrays to their programs.
//! `python/stridefuse/_native.pyi` documents it.

mod builder;
mod call;
mod classes;
mod dispatcher;
mod dlpack;
mod folded;
mod loan;
mod ndarray;
mod onnx;
mod openmp;
mod prepared;
mod program;
mod recycling;
mod replay;
mod sizes;
mod tape;

use pyo3::exceptions::PyBaseException;
use pyo3::prelude::*;
use stridefuse::{Error, Origin};

// A fork waits for the calls that run, and only the GIL keeps others from starting meanwhile.
#[pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::builder::{Builder, Programs};
    #[pymodule_export]
    use crate::call::{after_fork_in_child, after_fork_in_parent, before_fork};
    #[pymodule_export]
    use crate::dispatcher::{Dispatcher, TailCall};
    #[pymodule_export]
    use crate::folded::Folded;
    #[pymodule_export]
    use crate::loan::{address, describe, may_overlap, overlaps_itself};
    #[pymodule_export]
    use crate::ndarray::view_in_numpy;
    #[pymodule_export]
    use crate::onnx::{OnnxModel, onnx_ops};
    #[pymodule_export]
    use crate::openmp::OpenMp;
    #[pymodule_export]
    use crate::program::{Explanation, Graph, Program};
    #[pymodule_export]
    use crate::replay::Replay;
    #[pymodule_export]
    use crate::set_handled_exception;
    #[pymodule_export]
    use crate::sizes::Sizes;
    #[pymodule_export]
    use crate::tape::{Slot, Steps};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}

/// Sets what `sys.exception()` gives, as entering and leaving an `except` block do.
#[pyfunction]
fn set_handled_exception(py: Python, exception: Option<Bound<PyBaseException>>) {
    let none = py.None();
    let exception = exception.as_ref().map_or(none.as_ptr(), Bound::as_ptr);
    // SAFETY: the GIL is held, and it takes a reference of its own to the exception or to `None`.
    unsafe { pyo3::ffi::PyErr_SetHandledException(exception) }
}

/// The exception for an error. Its classes are Python's, since each has two bases.
fn exception(error: Error) -> PyErr {
    let line = match error.origin() {
        Some(Origin::Text { line, .. }) => Some(line),
        _ => None,
    };
    let details = (format!("{:?}", error.kind()), error.to_string(), line);
    Python::attach(|py| {
        let made = py
            .import("stridefuse._errors")
            .and_then(|module| module.call_method1("of_kind", details));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}

/// The refusal of a `name` that is none of those `expected`.
fn unknown(expected: &str, name: &str) -> PyErr {
    exception(Error::new(stridefuse::ErrorKind::Call, expected, format_args!("`{name}`")))
}
