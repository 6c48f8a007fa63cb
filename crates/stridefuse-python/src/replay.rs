//! Repeats a call that Python has worked out once, with no Python in between.
//!
//! The guards fetch all that the function read, and check that it would take the same course. They
//! change nothing, so a failure among them is only a miss. The actions then run its programs and put
//! its result together. For `lambda x: x * GAIN`:
//!
//! ```text
//! guards    2 = args[0]    2 is an f64[8]    3 = globals["GAIN"]    3 is a float
//! actions   4 = run(mul, inputs 2 and 3)
//! ```

use crate::call::{Few, detached, with_views};
use crate::loan::{Loan, meet};
use crate::prepared::Prepared;
use crate::tape::{Numbered, Operand, Run, Step};
use crate::{classes, exception};
use pyo3::exceptions::PyLookupError;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use smallvec::SmallVec;

#[pyclass(frozen)]
pub struct Replay {
    pub guards: Vec<Numbered>,
    pub actions: Vec<Numbered>,
    pub constants: Vec<Py<PyAny>>,
    pub slots: usize,
    pub result: Operand,
}

impl Replay {
    /// The result, unless a guard fails.
    pub fn take<'py>(
        &self,
        py: Python<'py>,
        given: &[&Bound<'py, PyAny>],
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let mut state = State { py, constants: &self.constants, slots: SmallVec::new() };
        state.slots.reserve(self.slots);
        for slot in 0..self.slots {
            state.slots.push(given.get(slot).map(|&thing| thing.clone()));
        }
        for guard in &self.guards {
            match state.take(guard) {
                Ok(true) => {}
                Err(error) if !error.is_instance_of::<pyo3::exceptions::PyException>(py) => {
                    return Err(error);
                }
                // Python runs the function then, and any error comes from the user's own line.
                Ok(false) | Err(_) => return Ok(None),
            }
        }
        for action in &self.actions {
            state.take(action)?;
        }
        state.get(self.result).cloned().map(Some)
    }
}

#[pymethods]
impl Replay {
    #[pyo3(signature = (*given))]
    fn __call__<'py>(&self, given: &Bound<'py, PyTuple>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let things: Vec<_> = given.iter().collect();
        self.take(given.py(), &Vec::from_iter(&things))
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.constants.iter().try_for_each(|constant| visit.call(constant))
    }
}

/// One replay under way.
struct State<'a, 'py> {
    py: Python<'py>,
    constants: &'a [Py<PyAny>],
    slots: SmallVec<[Option<Bound<'py, PyAny>>; 16]>,
}

impl<'py> State<'_, 'py> {
    #[inline(always)]
    fn get(&self, operand: Operand) -> PyResult<&Bound<'py, PyAny>> {
        let found = match operand {
            Operand::Slot(slot) => self.slots.get(slot).and_then(Option::as_ref),
            Operand::Constant(place) => Some(self.constants[place].bind(self.py)),
        };
        found.ok_or_else(|| PyLookupError::new_err("a step reads a slot that is empty"))
    }

    #[inline(always)]
    fn add_all<'s>(
        &'s self,
        operands: &[Operand],
        all: &mut Few<&'s Bound<'py, PyAny>>,
    ) -> PyResult<()> {
        for &operand in operands {
            all.push(self.get(operand)?);
        }
        Ok(())
    }

    /// Takes a step. Returns false for a check that does not hold.
    #[inline(always)]
    fn take(&mut self, Numbered { step, slot }: &Numbered) -> PyResult<bool> {
        let value = match step {
            Step::Attribute { object, name } => {
                self.get(*object)?.getattr(self.get(*name)?.cast::<PyString>()?)?
            }
            Step::Item { container, key } => self.get(*container)?.get_item(self.get(*key)?)?,
            Step::Element { sequence, index } => match self.get(*sequence)?.cast_exact::<PyTuple>()
            {
                Ok(tuple) => tuple.get_item(*index)?,
                Err(_) => self.get(*sequence)?.get_item(index)?,
            },
            Step::Call { function, args } if args.is_empty() => self.get(*function)?.call0()?,
            Step::Call { function, args } => {
                let mut values = Few::new();
                self.add_all(args, &mut values)?;
                self.get(*function)?.call1(PyTuple::new(self.py, values)?)?
            }
            Step::Class(reference) => match reference.bind(self.py).upgrade() {
                Some(class) => class,
                None => return Ok(false),
            },
            Step::Run(run) => return self.run(run, *slot).map(|()| true),
            Step::Free(slot) => {
                self.slots.get_mut(*slot).map(Option::take);
                return Ok(true);
            }
            check => return self.holds(check),
        };
        self.slots[*slot] = Some(value);
        Ok(true)
    }

    #[inline(always)]
    fn holds(&self, check: &Step) -> PyResult<bool> {
        Ok(match *check {
            Step::Is { found, expected, or_else } => match or_else {
                _ if self.get(found)?.is(self.get(expected)?) => true,
                Some(function) => self.get(function)?.call0()?.is_truthy()?,
                None => false,
            },
            Step::Equals { found, expected } => equals(self.get(found)?, self.get(expected)?)?,
            Step::HasType { found, expected } => {
                self.get(found)?.get_type_ptr().cast() == self.get(expected)?.as_ptr()
            }
            Step::HasMember { class, name, expected } => {
                let found = classes::type_of_member(self.get(class)?.cast()?, self.get(name)?)?;
                match (found, expected) {
                    (Some(found), Some(expected)) => found.is(self.get(expected)?),
                    (found, expected) => found.is_none() && expected.is_none(),
                }
            }
            Step::HasLength { found, expected } => {
                let found = self.get(found)?;
                expected == if found.is_none() { 0 } else { found.len()? }
            }
            Step::IsArray { found, ref expected } => expected.matched(self.get(found)?).is_some(),
            Step::LieApart { ref written, ref all, ref allowed } => {
                let mut spans = Few::new();
                for &array in all {
                    let loan = Loan::of(self.get(array)?).map_err(exception)?;
                    spans.push(loan.span().map_err(exception)?);
                }
                let is_apart = |a: usize, b: usize| {
                    a == b || !meet(&spans[a], &spans[b]) || allowed.contains(&(a, b))
                };
                written.iter().all(|&a| a < spans.len() && (0..spans.len()).all(|b| is_apart(a, b)))
            }
            _ => unreachable!("the other steps are no checks"),
        })
    }

    fn run(&mut self, run: &Run, first_slot: usize) -> PyResult<()> {
        for (slot, template) in self.slots[first_slot..].iter_mut().zip(&run.outputs) {
            *slot = Some(template.allocate(self.py, run.recycles)?);
        }
        let mut targets = Few::new();
        for output in self.slots[first_slot..][..run.outputs.len()].iter().flatten() {
            targets.push(output);
        }
        self.add_all(&run.given_targets, &mut targets)?;
        let mut inputs = Few::new();
        self.add_all(&run.inputs, &mut inputs)?;
        let program = &run.program;
        if let Ok(mut prepared) = run.prepared.try_lock() {
            if prepared.is_none() {
                *prepared = Prepared::new(self.py, program, &inputs, &targets);
            }
            let views = prepared.as_mut();
            if let Some(outcome) = views.and_then(|views| views.run(self.py, &inputs, &targets)) {
                return outcome.map_err(exception);
            }
        }
        with_views(program, &inputs, &targets, run.outputs.len(), |inputs, targets| {
            detached(self.py, || program.native.run(inputs, targets))
        })
        .map_err(exception)
    }
}

fn equals(found: &Bound<PyAny>, expected: &Bound<PyAny>) -> PyResult<bool> {
    if found.is(expected) {
        return Ok(true);
    }
    if found.get_type_ptr() != expected.get_type_ptr() {
        return Ok(false);
    }
    match (found.cast::<PyFloat>(), expected.cast::<PyFloat>()) {
        (Ok(found), Ok(expected)) => Ok(found.value().to_bits() == expected.value().to_bits()),
        _ => found.eq(expected),
    }
}
