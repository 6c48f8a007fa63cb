//! The steps of a [`Replay`], as Python records them.

use crate::ndarray::{Description, Template};
use crate::prepared::Prepared;
use crate::program::Program;
use crate::replay::Replay;
use crate::{classes, exception};
use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyString, PyType, PyWeakrefReference};
use std::sync::Mutex;

/// Where a replay keeps what a step gave.
#[pyclass(frozen)]
pub struct Slot(usize);

#[derive(Clone, Copy)]
pub enum Operand {
    Slot(usize),
    /// A place among the replay's constants.
    Constant(usize),
}

/// Those that give something put it in the next slot. The others are checks, or act on arrays.
pub enum Step {
    Attribute {
        object: Operand,
        name: Operand,
    },
    Item {
        container: Operand,
        key: Operand,
    },
    /// An item at a place that is known, which is quick for a tuple.
    Element {
        sequence: Operand,
        index: usize,
    },
    Call {
        function: Operand,
        args: Vec<Operand>,
    },
    /// A class that the replay does not keep alive. The step fails if that has been freed.
    Class(Py<PyWeakrefReference>),
    /// It holds if the two are one object, or else if the function `or_else` says so.
    Is {
        found: Operand,
        expected: Operand,
        or_else: Option<Operand>,
    },
    /// The types are the same too, and floats have the same bits.
    Equals {
        found: Operand,
        expected: Operand,
    },
    HasType {
        found: Operand,
        expected: Operand,
    },
    /// What [`classes::type_of_member`] gives.
    HasMember {
        class: Operand,
        name: Operand,
        expected: Option<Operand>,
    },
    /// `None` counts as empty.
    HasLength {
        found: Operand,
        expected: usize,
    },
    IsArray {
        found: Operand,
        expected: Description,
    },
    /// No `written` array meets another of `all` in memory, but for the `allowed` pairs of places.
    LieApart {
        written: Vec<usize>,
        all: Vec<Operand>,
        allowed: Vec<(usize, usize)>,
    },
    Run(Box<Run>),
    Free(usize),
}

/// One call of a program, which gives its outputs.
pub struct Run {
    pub program: Program,
    pub inputs: Vec<Operand>,
    pub outputs: Vec<Template>,
    /// Whether the outputs take [recycled](crate::recycling) memory.
    pub recycles: bool,
    /// The targets after the outputs.
    pub given_targets: Vec<Operand>,
    /// From the first call. A thread that finds it in use makes views of its own.
    pub prepared: Mutex<Option<Prepared>>,
}

/// A step, and the first slot that it fills.
pub struct Numbered {
    pub step: Step,
    pub slot: usize,
}

#[pyclass]
pub struct Steps {
    guards: Vec<Numbered>,
    actions: Vec<Numbered>,
    constants: Vec<Py<PyAny>>,
    /// Those that have a [`Step::Class`], with its slot.
    classes: Vec<(Py<PyType>, usize)>,
    slots: usize,
    given: usize,
    #[pyo3(set)]
    is_acting: bool,
}

impl Steps {
    fn operand(&mut self, thing: &Bound<PyAny>) -> Operand {
        if let Ok(slot) = thing.cast::<Slot>() {
            return Operand::Slot(slot.get().0);
        }
        if let Some(slot) = self.slot_of_class(thing) {
            return Operand::Slot(slot);
        }
        self.constants.push(thing.clone().unbind());
        Operand::Constant(self.constants.len() - 1)
    }

    /// For a class that may be freed. A guard fills the slot, even if only an action reads it.
    fn slot_of_class(&mut self, thing: &Bound<PyAny>) -> Option<usize> {
        let class = thing.cast::<PyType>().ok().filter(|class| classes::is_mutable(class))?;
        if let Some((_, slot)) = self.classes.iter().find(|(known, _)| known.is(class)) {
            return Some(*slot);
        }
        let step = Step::Class(PyWeakrefReference::new(class).ok()?.unbind());
        let slot = self.slots;
        self.slots += 1;
        self.guards.push(Numbered { step, slot });
        self.classes.push((class.clone().unbind(), slot));
        Some(slot)
    }

    fn operands(&mut self, things: &[Bound<PyAny>]) -> Vec<Operand> {
        things.iter().map(|thing| self.operand(thing)).collect()
    }

    /// Adds a step that fills `count` slots, and returns the first.
    fn push(&mut self, step: Step, count: usize) -> Slot {
        let slot = self.slots;
        self.slots += count;
        let steps = if self.is_acting { &mut self.actions } else { &mut self.guards };
        steps.push(Numbered { step, slot });
        Slot(slot)
    }
}

#[pymethods]
impl Steps {
    #[new]
    fn new(given: usize) -> Self {
        Self {
            guards: Vec::new(),
            actions: Vec::new(),
            constants: Vec::new(),
            classes: Vec::new(),
            slots: given,
            given,
            is_acting: false,
        }
    }

    fn __len__(&self) -> usize {
        self.guards.len() + self.actions.len()
    }

    fn given(&self) -> Vec<Slot> {
        (0..self.given).map(Slot).collect()
    }

    fn attribute(&mut self, object: &Bound<PyAny>, name: &Bound<PyAny>) -> Slot {
        let step = Step::Attribute { object: self.operand(object), name: self.operand(name) };
        self.push(step, 1)
    }

    fn item(&mut self, container: &Bound<PyAny>, key: &Bound<PyAny>) -> Slot {
        let container = self.operand(container);
        let step = match key.cast_exact::<PyInt>().ok().and_then(|index| index.extract().ok()) {
            Some(index) => Step::Element { sequence: container, index },
            None => Step::Item { container, key: self.operand(key) },
        };
        self.push(step, 1)
    }

    fn call(&mut self, function: &Bound<PyAny>, args: Vec<Bound<PyAny>>) -> Slot {
        let step = Step::Call { function: self.operand(function), args: self.operands(&args) };
        self.push(step, 1)
    }

    #[pyo3(signature = (found, expected, or_else = None))]
    fn check_is(
        &mut self,
        found: &Bound<PyAny>,
        expected: &Bound<PyAny>,
        or_else: Option<&Bound<PyAny>>,
    ) {
        let or_else = or_else.map(|function| self.operand(function));
        let step =
            Step::Is { found: self.operand(found), expected: self.operand(expected), or_else };
        self.push(step, 0);
    }

    fn check_equals(&mut self, found: &Bound<PyAny>, expected: &Bound<PyAny>) {
        let step = Step::Equals { found: self.operand(found), expected: self.operand(expected) };
        self.push(step, 0);
    }

    fn check_type(&mut self, found: &Bound<PyAny>, expected: &Bound<PyAny>) {
        let step = Step::HasType { found: self.operand(found), expected: self.operand(expected) };
        self.push(step, 0);
    }

    fn check_member(&mut self, class: &Bound<PyType>, name: &Bound<PyString>) -> PyResult<()> {
        if classes::is_mutable(class) {
            let expected = classes::type_of_member(class, name)?.map(|kind| self.operand(&kind));
            let class = self.operand(class);
            let name = self.operand(name);
            self.push(Step::HasMember { class, name, expected }, 0);
        }
        Ok(())
    }

    fn check_length(&mut self, found: &Bound<PyAny>, expected: usize) {
        let step = Step::HasLength { found: self.operand(found), expected };
        self.push(step, 0);
    }

    fn check_array(&mut self, found: &Bound<PyAny>, like: &Bound<PyUntypedArray>) {
        let step = Step::IsArray { found: self.operand(found), expected: Description::of(like) };
        self.push(step, 0);
    }

    fn check_apart(
        &mut self,
        all: Vec<Bound<PyAny>>,
        written: Vec<usize>,
        allowed: Vec<(usize, usize)>,
    ) {
        let step = Step::LieApart { all: self.operands(&all), written, allowed };
        self.push(step, 0);
    }

    fn run(
        &mut self,
        program: &Program,
        inputs: Vec<Bound<PyAny>>,
        outputs: Vec<Bound<PyUntypedArray>>,
        given_targets: Vec<Bound<PyAny>>,
        recycles: bool,
    ) -> PyResult<Vec<Slot>> {
        let count = outputs.len();
        let run = Run {
            program: program.clone(),
            inputs: self.operands(&inputs),
            outputs: outputs
                .iter()
                .map(Template::of)
                .collect::<Result<_, _>>()
                .map_err(exception)?,
            given_targets: self.operands(&given_targets),
            recycles,
            prepared: Mutex::default(),
        };
        let first = self.push(Step::Run(Box::new(run)), count).0;
        Ok((first..first + count).map(Slot).collect())
    }

    fn free(&mut self, slot: &Slot) {
        self.push(Step::Free(slot.0), 0);
    }

    fn drop_actions(&mut self) {
        self.actions.clear();
    }

    fn finish(&mut self, result: &Bound<PyAny>) -> Replay {
        let result = self.operand(result);
        self.classes.clear();
        Replay {
            result,
            guards: std::mem::take(&mut self.guards),
            actions: std::mem::take(&mut self.actions),
            constants: std::mem::take(&mut self.constants),
            slots: self.slots,
        }
    }
}
