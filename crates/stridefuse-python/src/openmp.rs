//! PyTorch's OpenMP threads as a pool. They spin for a while after each of its ops, so threads of our
//! own would find the cores taken.

use libloading::Library;
use pyo3::prelude::*;
use std::ffi::{c_int, c_uint, c_void};
use std::path::PathBuf;
use std::sync::Arc;
use stridefuse::Pool;

type Work<'a> = &'a (dyn Fn() + Sync);
/// `GOMP_parallel(function, its argument, threads, flags)`.
type Parallel =
    unsafe extern "C" fn(unsafe extern "C" fn(*mut c_void), *mut c_void, c_uint, c_uint);
/// `omp_get_max_threads()`.
type MaxThreads = extern "C" fn() -> c_int;

#[pyclass(frozen, from_py_object)]
#[derive(Clone, Debug)]
pub struct OpenMp {
    parallel: Parallel,
    max_threads: MaxThreads,
    /// It keeps the two functions loaded.
    _library: Arc<Library>,
}

#[pymethods]
impl OpenMp {
    /// The OpenMP that PyTorch has loaded, if it has one with GCC's interface.
    #[staticmethod]
    fn of_pytorch(py: Python) -> PyResult<Option<Self>> {
        let path: PathBuf = py.import("torch._C")?.getattr("__file__")?.extract()?;
        // SAFETY: the import has loaded this library, so no initialiser runs. Where it or a library that it
        // needs has these two names, they are those of OpenMP, with these types.
        let found = || unsafe {
            let library = Library::new(path).ok()?;
            let parallel = *library.get::<Parallel>(b"GOMP_parallel").ok()?;
            let max_threads = *library.get::<MaxThreads>(b"omp_get_max_threads").ok()?;
            Some(Self { parallel, max_threads, _library: Arc::new(library) })
        };
        Ok(found())
    }
}

impl Pool for OpenMp {
    fn threads(&self) -> usize {
        (self.max_threads)() as usize
    }

    fn broadcast(&self, mut work: Work) {
        unsafe extern "C" fn enter(work: *mut c_void) {
            // SAFETY: it is the pointer from below.
            unsafe { (*work.cast::<Work>())() }
        }
        // SAFETY: it returns once each thread has. It gets the whole team, which 0 stands for, since
        // libgomp ends the threads that a smaller one leaves out.
        unsafe { (self.parallel)(enter, (&raw mut work).cast(), 0, 0) }
    }
}
