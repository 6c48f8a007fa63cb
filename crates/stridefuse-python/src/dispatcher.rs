//! Finds the replay for a call, or hands the call to Python.

use crate::replay::Replay;
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use rustc_hash::{FxHashMap, FxHasher};
use std::hash::{Hash, Hasher};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// All replays are dropped when there are this many.
const MOST_REPLAYS: usize = 256;
/// A call tries at most this many: the latest that were made for arguments with its hash.
const MOST_ALIKE: usize = 32;

#[derive(Default)]
struct Replays {
    /// In the order that they are tried.
    by_hash: FxHashMap<u64, Vec<Py<Replay>>>,
    count: usize,
}

/// Of the types of the arguments, and the layouts of those that are arrays. It only narrows the
/// search: a replay's guards decide.
fn hash(args: &Bound<PyTuple>, kwargs: Option<&Bound<PyDict>>) -> u64 {
    let mut hasher = FxHasher::default();
    let mut add = |argument: &Bound<PyAny>| match argument.cast_exact::<PyUntypedArray>() {
        Ok(array) => {
            for (size, stride) in array.shape().iter().zip(array.strides()) {
                (size, stride).hash(&mut hasher);
            }
        }
        Err(_) => argument.get_type_ptr().hash(&mut hasher),
    };
    args.iter_borrowed().for_each(|argument| add(&argument));
    kwargs.into_iter().flatten().for_each(|(_, value)| add(&value));
    hasher.finish()
}

/// In place of a result: the dispatcher is to call this function with the same arguments. No frame of
/// the package is on the stack then, so a recursion goes as deep as without it.
#[pyclass(frozen)]
pub struct TailCall(Py<PyAny>);

#[pymethods]
impl TailCall {
    #[new]
    fn new(function: Py<PyAny>) -> Self {
        Self(function)
    }
}

impl TailCall {
    fn run<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = args.py();
        let function = self.0.bind(py);
        if py.version_info() >= (3, 12) {
            return function.call(args, kwargs);
        }
        // Python 3.11 counts the call of the dispatcher against the recursion limit, as it does a frame.
        // SAFETY: the GIL is held, and the count is put back below.
        unsafe { pyo3::ffi::Py_LeaveRecursiveCall() };
        let result = function.call(args, kwargs);
        // SAFETY: the GIL is held, and the text is static.
        match unsafe { pyo3::ffi::Py_EnterRecursiveCall(c"".as_ptr()) } {
            0 => result,
            _ => Err(PyErr::fetch(py)),
        }
    }
}

#[pyclass(frozen, subclass)]
pub struct Dispatcher(Mutex<Replays>);

impl Dispatcher {
    /// No Python code runs while this is held, as any might call the dispatcher again.
    fn replays(&self) -> MutexGuard<'_, Replays> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn candidate(&self, py: Python, hash: u64, place: usize) -> Option<Py<Replay>> {
        self.replays().by_hash.get(&hash)?.get(place).map(|replay| replay.clone_ref(py))
    }

    /// What the first replay that holds gives, or else the subclass's `_call`.
    fn answer<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = this.py();
        let none = py.None();
        let given = [args.as_any(), kwargs.map_or(none.bind(py), Bound::as_any)];
        let hash = hash(args, kwargs);
        for replay in (0..).map_while(|place| this.get().candidate(py, hash, place)) {
            if let Some(result) = replay.get().take(py, &given)? {
                return Ok(result);
            }
        }
        let kwargs = kwargs.map_or_else(|| PyDict::new(py), Bound::clone);
        this.call_method1(pyo3::intern!(py, "_call"), (args, kwargs))
    }
}

#[pymethods]
impl Dispatcher {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<PyTuple>, _kwargs: Option<&Bound<PyDict>>) -> Self {
        Self(Mutex::default())
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let answer = Self::answer(this, args, kwargs)?;
        match answer.cast_exact::<TailCall>() {
            Ok(tail_call) => tail_call.get().run(args, kwargs),
            Err(_) => Ok(answer),
        }
    }

    #[pyo3(signature = (replay, args, kwargs, is_last_resort = false))]
    fn _remember(
        &self,
        replay: Py<Replay>,
        args: &Bound<PyTuple>,
        kwargs: &Bound<PyDict>,
        is_last_resort: bool,
    ) {
        let hash = hash(args, Some(kwargs));
        let mut replays = self.replays();
        let dropped = (replays.count >= MOST_REPLAYS).then(|| std::mem::take(&mut *replays));
        let alike = replays.by_hash.entry(hash).or_default();
        let oldest = (alike.len() >= MOST_ALIKE).then(|| alike.pop());
        alike.insert(if is_last_resort { alike.len() } else { 0 }, replay);
        replays.count += usize::from(oldest.is_none());
        drop(replays);
        drop((dropped, oldest));
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        let Ok(replays) = self.0.try_lock() else { return Ok(()) };
        replays.by_hash.values().flatten().try_for_each(|replay| visit.call(replay))
    }

    fn __clear__(&self) {
        let replays = std::mem::take(&mut *self.replays());
        drop(replays);
    }
}
