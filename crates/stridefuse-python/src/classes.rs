//! Classes that Python code has made. They may change, and they may be freed.

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyType};

/// Built-in classes are static or immutable.
pub fn is_mutable(class: &Bound<PyType>) -> bool {
    // SAFETY: it is a live type.
    let flags = unsafe { ffi::PyType_GetFlags(class.as_type_ptr()) };
    flags & ffi::Py_TPFLAGS_HEAPTYPE != 0 && flags & ffi::Py_TPFLAGS_IMMUTABLETYPE == 0
}

/// The type of `name` in the first mutable class of the MRO that defines it. No descriptor is run.
pub fn type_of_member<'py>(
    class: &Bound<'py, PyType>,
    name: &Bound<'py, PyAny>,
) -> PyResult<Option<Bound<'py, PyType>>> {
    for base in class.mro().iter_borrowed() {
        if !is_mutable(&*base.cast::<PyType>()?) {
            continue;
        }
        // `__dict__` would allocate a proxy for each look.
        // SAFETY: a heap type has a dict at its metaclass's offset, and this gives a new reference to it.
        let members = unsafe {
            let members = ffi::PyObject_GenericGetDict(base.as_ptr(), std::ptr::null_mut());
            Bound::from_owned_ptr_or_err(class.py(), members)?
        };
        if let Some(member) = members.cast::<PyDict>()?.get_item(name)? {
            return Ok(Some(member.get_type()));
        }
    }
    Ok(None)
}
