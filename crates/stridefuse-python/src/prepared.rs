//! The views of a call, kept for the next call on arrays of the same layouts. Making views anew would
//! be a quarter of a call on tiny arrays.

use crate::call::{Few, detached};
use crate::loan::meet;
use crate::ndarray::{Description, origin_of};
use crate::program::Program;
use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::types::PyFloat;
use std::ops::Range;
use stridefuse::{DType, Layout, Port, Result, View, ViewMut};

/// What an object has to be, for a kept view to serve for it.
enum Expected {
    Array {
        description: Description,
        /// How far its lowest byte lies before element `[0, 0, ..]`.
        bytes_before: usize,
        bytes: usize,
    },
    /// A Python float, with room for its value as the port's dtype.
    Float { dtype: DType, value: u64 },
}

impl Expected {
    fn array(array: &Bound<PyUntypedArray>, dtype: DType, layout: &Layout) -> Self {
        Self::Array {
            description: Description::of(array),
            bytes_before: layout.offset() * dtype.size(),
            bytes: layout.span().len() * dtype.size(),
        }
    }

    /// The address of the object's first element and its span of addresses, if it is as expected.
    #[inline(always)]
    fn locate(&mut self, object: &Bound<PyAny>) -> Option<(*mut u8, Range<usize>)> {
        match self {
            Self::Array { description, bytes_before, bytes } => {
                let origin = origin_of(description.matched(object)?);
                let lowest = origin.addr().wrapping_sub(*bytes_before);
                Some((origin, lowest..lowest.saturating_add(*bytes)))
            }
            Self::Float { dtype, value } => {
                let float = object.cast_exact::<PyFloat>().ok()?.value();
                // The crate is for little-endian CPUs alone, so an f32 is the lower half.
                *value = match dtype {
                    DType::F32 => (float as f32).to_bits().into(),
                    _ => float.to_bits(),
                };
                Some((std::ptr::from_mut(value).cast(), 0..0))
            }
        }
    }
}

/// Between calls the views point to memory that may be gone, and nothing uses them.
pub struct Prepared {
    /// It has the plan for these views, as a long loop makes more plans than a program keeps.
    program: stridefuse::Program,
    inputs: Vec<View<'static>>,
    targets: Vec<ViewMut<'static>>,
    expected_inputs: Vec<Expected>,
    expected_targets: Vec<Expected>,
}

impl Prepared {
    /// For calls like this one. There is none for DLPack, nor for bools whose bytes need a check.
    pub fn new(
        py: Python,
        program: &Program,
        inputs: &[&Bound<PyAny>],
        targets: &[&Bound<PyAny>],
    ) -> Option<Self> {
        let is_read_as_bool = |port: &Port| port.dtype() == DType::Bool;
        let updated = program.native.targets().iter().filter(|port| port.is_updated());
        if program.native.inputs().iter().chain(updated).any(is_read_as_bool) {
            return None;
        }
        let mut prepared = Self {
            program: program.native.clone(),
            inputs: Vec::new(),
            targets: Vec::new(),
            expected_inputs: Vec::new(),
            expected_targets: Vec::new(),
        };
        for (port, input) in program.native.inputs().iter().zip(inputs) {
            if input.is_exact_instance_of::<PyFloat>() {
                let view = match port.dtype() {
                    DType::F32 => View::scalar(&0_f32),
                    _ => View::scalar(&0_f64),
                };
                prepared.expected_inputs.push(Expected::Float { dtype: view.dtype(), value: 0 });
                prepared.inputs.push(view);
                continue;
            }
            let loan = program.lend(input, port).ok()?;
            // SAFETY: `run` moves it to live memory before each use.
            let view = unsafe {
                View::from_raw_parts(loan.origin, loan.dtype, &loan.shape, &loan.strides)
            }
            .ok()?;
            prepared.expected_inputs.push(Expected::array(
                input.cast().ok()?,
                loan.dtype,
                view.layout(),
            ));
            prepared.inputs.push(view);
        }
        for (port, target) in program.native.targets().iter().zip(targets) {
            let loan = program.lend(target, port).ok().filter(|loan| loan.is_writable)?;
            // SAFETY: as above.
            let view = unsafe {
                ViewMut::from_raw_parts(loan.origin, loan.dtype, &loan.shape, &loan.strides)
            }
            .ok()?;
            prepared.expected_targets.push(Expected::array(
                target.cast().ok()?,
                loan.dtype,
                view.layout(),
            ));
            prepared.targets.push(view);
        }
        let pin = || program.native.pinned(&prepared.inputs, &prepared.targets);
        prepared.program = detached(py, pin).ok()?;
        Some(prepared)
    }

    /// Calls the program, unless an object is not as expected or a target may overlap another array.
    pub fn run(
        &mut self,
        py: Python,
        inputs: &[&Bound<PyAny>],
        targets: &[&Bound<PyAny>],
    ) -> Option<Result<()>> {
        if inputs.len() != self.inputs.len() || targets.len() != self.targets.len() {
            return None;
        }
        let mut written: Few<Range<usize>> = Few::new();
        for ((target, expected), view) in
            targets.iter().zip(&mut self.expected_targets).zip(&mut self.targets)
        {
            let (origin, span) = expected.locate(target)?;
            if written.iter().any(|other| meet(other, &span)) {
                return None;
            }
            written.push(span);
            // SAFETY: the array is alive, aligned and writable, and has the view's dtype and layout. The
            // view is used only if no other array meets it.
            unsafe { view.move_to(origin) };
        }
        for ((input, expected), view) in
            inputs.iter().zip(&mut self.expected_inputs).zip(&mut self.inputs)
        {
            let (origin, span) = expected.locate(input)?;
            if written.iter().any(|target| meet(target, &span)) {
                return None;
            }
            // SAFETY: as for the targets. Any bytes are a value of its dtype, which is not `bool`.
            unsafe { view.move_to(origin) };
        }
        Some(detached(py, || self.program.run(&self.inputs, &mut self.targets)))
    }
}
