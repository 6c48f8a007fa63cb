//! Keeps the memory of the last large results that were freed, for the next ones.
//!
//! When two large blocks are freed together, the system's allocator gives them back to the kernel, and
//! a new block then takes a page fault for each 4 KiB. That costs several times what a fused kernel
//! does. So such results get a memory handler of ours (NEP 49), which wraps NumPy's. They own their
//! data as any array does.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyCapsule;
use std::collections::VecDeque;
use std::ffi::{CStr, c_void};
use std::sync::{Mutex, PoisonError};

/// The system's allocator keeps smaller blocks itself.
pub const LEAST_BYTES: usize = 256 << 10;
const MOST_KEPT_BYTES: usize = 64 << 20;
const CAPSULE_NAME: &CStr = c"mem_handler";
/// Places in the table of NumPy's C interface.
const SET_HANDLER: usize = 304;
const DEFAULT_HANDLER: usize = 306;

/// NumPy's `PyDataMem_Handler`, in version 1.
#[repr(C)]
#[derive(Clone, Copy)]
struct Handler {
    name: [u8; 127],
    version: u8,
    context: usize,
    malloc: unsafe extern "C" fn(usize, usize) -> *mut c_void,
    calloc: unsafe extern "C" fn(usize, usize, usize) -> *mut c_void,
    realloc: unsafe extern "C" fn(usize, *mut c_void, usize) -> *mut c_void,
    free: unsafe extern "C" fn(usize, *mut c_void, usize),
}

struct Block {
    address: usize,
    bytes: usize,
}

/// From the oldest. The GIL is held wherever this is used, so no fork finds it locked.
static KEPT: Mutex<VecDeque<Block>> = Mutex::new(VecDeque::new());
static NUMPYS: std::sync::OnceLock<Handler> = std::sync::OnceLock::new();

fn numpys() -> &'static Handler {
    NUMPYS.get().expect("it is set before ours is made")
}

unsafe extern "C" fn allocate(context: usize, bytes: usize) -> *mut c_void {
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    let place = kept.iter().rposition(|block| block.bytes == bytes);
    match place.and_then(|place| kept.remove(place)) {
        Some(block) => std::ptr::with_exposed_provenance_mut(block.address),
        // SAFETY: ours has the context of NumPy's handler.
        None => unsafe { (numpys().malloc)(context, bytes) },
    }
}

unsafe extern "C" fn release(context: usize, pointer: *mut c_void, bytes: usize) {
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    let block = Block { address: pointer.expose_provenance(), bytes };
    if (LEAST_BYTES..=MOST_KEPT_BYTES).contains(&bytes) {
        kept.push_back(block);
    } else {
        // SAFETY: NumPy's handler has made every block, and NumPy is done with this one.
        unsafe { (numpys().free)(context, pointer, bytes) };
    }
    while kept.iter().map(|block| block.bytes).sum::<usize>() > MOST_KEPT_BYTES {
        let Some(oldest) = kept.pop_front() else { break };
        let pointer = std::ptr::with_exposed_provenance_mut(oldest.address);
        // SAFETY: as above.
        unsafe { (numpys().free)(context, pointer, oldest.bytes) };
    }
}

struct Interface {
    set_handler: unsafe extern "C" fn(*mut pyo3::ffi::PyObject) -> *mut pyo3::ffi::PyObject,
    default: Py<PyAny>,
    ours: Py<PyCapsule>,
}

impl Interface {
    fn load(py: Python) -> PyResult<Self> {
        let table = py.import("numpy._core._multiarray_umath")?.getattr("_ARRAY_API")?;
        let table = table.cast::<PyCapsule>()?.pointer_checked(None)?.cast::<*const c_void>();
        // SAFETY: since NumPy 1.22 the table has that function, and the address of a capsule's, there.
        let (set_handler, default) = unsafe {
            let default = *table.add(DEFAULT_HANDLER).read().cast::<*mut pyo3::ffi::PyObject>();
            (table.add(SET_HANDLER).cast().read(), Bound::from_borrowed_ptr(py, default))
        };
        let handler = default.cast::<PyCapsule>()?.pointer_checked(Some(CAPSULE_NAME))?;
        // SAFETY: a capsule of that name holds a handler, and later versions only add fields.
        let numpys = *NUMPYS.get_or_init(|| unsafe { handler.cast::<Handler>().read() });

        let mut name = [0; 127];
        name[..10].copy_from_slice(b"stridefuse");
        let ours = Handler { name, version: 1, malloc: allocate, free: release, ..numpys };
        let ours = PyCapsule::new_with_value(py, ours, CAPSULE_NAME)?.unbind();
        Ok(Self { set_handler, default: default.unbind(), ours })
    }

    /// Sets the handler of this context, and returns the one that it had.
    fn swap<'py>(&self, handler: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        // SAFETY: it is a handler's capsule, and the function returns a new reference or null.
        unsafe { Bound::from_owned_ptr_or_err(handler.py(), (self.set_handler)(handler.as_ptr())) }
    }
}

/// Has `make` allocate an array through our handler, unless the user has set one.
pub fn with_recycled_memory<T>(py: Python, make: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    static INTERFACE: PyOnceLock<Interface> = PyOnceLock::new();
    let interface = INTERFACE.get_or_try_init(py, || Interface::load(py))?;
    let before = interface.swap(interface.ours.bind(py))?;
    if !before.is(&interface.default) {
        interface.swap(&before)?;
        return make();
    }
    let made = make();
    interface.swap(&before)?;
    made
}
