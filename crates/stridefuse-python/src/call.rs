//! From lists of arrays to a call without the GIL.

use crate::loan::meet;
use crate::program::Program;
use pyo3::prelude::*;
use pyo3::types::PyFloat;
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use stridefuse::{DType, Error, ErrorKind, Port, Result, Tensor, View, ViewMut};

pub type Few<T> = SmallVec<[T; 4]>;

/// The calls that run without the GIL.
static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// The forks that are under way.
static FORKS: AtomicUsize = AtomicUsize::new(0);

/// Waits for the calls that run without the GIL. Until the fork is over, no other lets go of it. Python
/// runs other libraries' hooks before it forks, and other threads may start calls meanwhile.
#[pyfunction]
pub fn before_fork() {
    FORKS.fetch_add(1, Relaxed);
    while RUNNING.load(Acquire) > 0 {
        std::thread::yield_now();
    }
}

#[pyfunction]
pub fn after_fork_in_parent() {
    FORKS.fetch_sub(1, Relaxed);
}

#[pyfunction]
pub fn after_fork_in_child() {
    FORKS.store(0, Relaxed);
}

/// Runs `work` without the GIL, but not while the process forks: the child would inherit its locks.
pub fn detached<T: Send>(py: Python, work: impl FnOnce() -> T + Send) -> T {
    if FORKS.load(Relaxed) > 0 {
        return work();
    }
    struct Running;
    impl Drop for Running {
        fn drop(&mut self) {
            RUNNING.fetch_sub(1, Release);
        }
    }
    RUNNING.fetch_add(1, Relaxed);
    py.detach(|| {
        let _running = Running;
        work()
    })
}

/// Applies `change` to each item, and names the item's port in an error.
pub fn for_ports<I, T>(
    ports: &[Port],
    items: impl IntoIterator<Item = I>,
    mut change: impl FnMut(I) -> Result<T>,
) -> Result<Few<T>> {
    let mut changed = Few::new();
    for (number, item) in items.into_iter().enumerate() {
        changed.push(change(item).map_err(|error| match ports.get(number) {
            Some(port) => about(port)(error),
            None => error,
        })?);
    }
    Ok(changed)
}

/// What a call reads in place of the object that it was given.
enum Substitute {
    /// The copy of an array that may overlap a target.
    Copy(Box<Tensor>),
    F32(f32),
    F64(f64),
}

impl Substitute {
    fn view(&self) -> View<'_> {
        match self {
            Self::Copy(tensor) => tensor.view(),
            Self::F32(number) => View::scalar(number),
            Self::F64(number) => View::scalar(number),
        }
    }
}

/// Gives `then` the views of a call. An input that may overlap a target is copied first.
///
/// The first `new_targets` are arrays that nothing else has yet, and so overlap nothing.
pub fn with_views<'py, T>(
    program: &Program,
    inputs: &[&Bound<'py, PyAny>],
    targets: &[&Bound<'py, PyAny>],
    new_targets: usize,
    then: impl FnOnce(&[View], &mut [ViewMut]) -> Result<T>,
) -> Result<T> {
    with_views_for(program, program.native.inputs(), inputs, targets, new_targets, then)
}

/// The same for a call that brings only those `input_ports` of the program.
#[inline(always)]
pub fn with_views_for<'py, T>(
    program: &Program,
    input_ports: &[Port],
    inputs: &[&Bound<'py, PyAny>],
    targets: &[&Bound<'py, PyAny>],
    new_targets: usize,
    then: impl FnOnce(&[View], &mut [ViewMut]) -> Result<T>,
) -> Result<T> {
    let target_ports = program.native.targets();
    if (inputs.len(), targets.len()) != (input_ports.len(), target_ports.len()) {
        let expected = format!("{} inputs and {} targets", input_ports.len(), target_ports.len());
        let found = format_args!("{} and {}", inputs.len(), targets.len());
        return Err(Error::new(ErrorKind::Call, expected, found));
    }

    let mut target_views = Few::new();
    let mut spans: Few<(&Port, Range<usize>)> = Few::new();
    for (number, (port, target)) in target_ports.iter().zip(targets).enumerate() {
        let loan = program.lend(target, port).map_err(about(port))?;
        if port.is_updated() && loan.dtype == DType::Bool {
            loan.view().map_err(about(port))?;
        }
        // SAFETY: it is used only if it meets no other target, and an input that meets it is copied
        // before then. Bools that are read have been checked.
        let view = unsafe { loan.view_mut() }.map_err(about(port))?;
        if number >= new_targets {
            let span = loan.span_of(view.layout());
            if let Some((other, _)) = spans.iter().find(|(_, other)| meet(other, &span)) {
                let found = format_args!("`{}` and `{}`, which overlap", other.name(), port.name());
                return Err(Error::new(ErrorKind::Layout, "targets that lie apart", found));
            }
            spans.push((port, span));
        }
        target_views.push(view);
    }

    let mut substitutes: Few<(usize, Substitute)> = Few::new();
    let mut input_views = Few::new();
    for (number, (port, input)) in input_ports.iter().zip(inputs).enumerate() {
        if let Ok(float) = input.cast_exact::<PyFloat>() {
            let substitute = match port.dtype() {
                DType::F32 => Substitute::F32(float.value() as f32),
                _ => Substitute::F64(float.value()),
            };
            substitutes.push((number, substitute));
            continue;
        }
        let loan = program.lend(input, port).map_err(about(port))?;
        let view = loan.view().map_err(about(port))?;
        if spans.iter().any(|(_, target)| meet(target, &loan.span_of(view.layout()))) {
            let copy = view.to_tensor().map_err(about(port))?;
            substitutes.push((number, Substitute::Copy(Box::new(copy))));
        } else {
            input_views.push(view);
        }
    }
    for (number, substitute) in &substitutes {
        input_views.insert(*number, substitute.view());
    }
    then(&input_views, &mut target_views)
}

fn about(port: &Port) -> impl FnOnce(Error) -> Error {
    move |error| error.about(format_args!("`{}`", port.name()))
}
