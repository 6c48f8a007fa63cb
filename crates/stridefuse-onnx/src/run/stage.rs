//! One program of a call, while its graph is written and once it is compiled.

use super::values::{Dependence, Elements, Known, literal};
use crate::file::script::Slot;
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::sync::Arc;
use stridefuse::{Constant, Family, Folded, Graph, Program, Result, Tensor, Value, View};

/// Sees each program of a call, with its inputs.
pub type Observer<'a> = &'a mut dyn FnMut(&Program, &[View]) -> Result<()>;

pub struct Call<'a> {
    /// For each input of the model.
    pub arguments: &'a [Option<View<'a>>],
    /// How many calls the model has had before. Random ops draw other numbers for each.
    pub number: u64,
}

impl<'a> Call<'a> {
    pub fn argument(&self, number: usize) -> View<'a> {
        self.arguments[number].clone().expect("the call has the arguments that the slots refer to")
    }
}

/// Where an input of a program comes from.
#[derive(Clone)]
enum Source {
    Argument(usize),
    /// It is the same in all calls, and may be folded.
    Stored(Constant),
    /// It is the same in the calls that this stage serves.
    Computed(Arc<Tensor>),
    CallNumber,
}

impl Source {
    fn view<'a>(&'a self, call: &'a Call) -> View<'a> {
        match self {
            Self::Argument(number) => call.argument(*number),
            Self::Stored(constant) => constant.view(),
            Self::Computed(tensor) => tensor.view(),
            Self::CallNumber => View::scalar(&call.number),
        }
    }
}

pub struct Stage {
    program: Folded,
    /// For each input that it needs.
    sources: Vec<Source>,
}

impl Stage {
    pub fn run(&self, call: &Call, observe: Observer) -> Result<Vec<Tensor>> {
        let inputs = self.sources.iter().map(|source| source.view(call));
        let inputs = self.program.all_inputs(&Vec::from_iter(inputs))?;
        observe(self.program.program(), &inputs)?;
        self.program.program().eval(&inputs)
    }
}

/// A stage whose graph is being written.
pub struct Draft<'g> {
    pub graph: &'g Graph,
    pub call: &'g Call<'g>,
    /// For each input of the graph.
    sources: RefCell<Vec<Source>>,
    /// The node of each slot that has one.
    values: RefCell<FxHashMap<Slot, Value<'g>>>,
    /// Whether the graph depends on the elements of the call's arguments.
    pub has_read_data: Cell<bool>,
}

impl<'g> Draft<'g> {
    pub fn new(graph: &'g Graph, call: &'g Call<'g>) -> Self {
        Self {
            graph,
            call,
            sources: RefCell::default(),
            values: RefCell::default(),
            has_read_data: Cell::new(false),
        }
    }

    pub fn define(&self, slot: Slot, value: Value<'g>) {
        self.values.borrow_mut().insert(slot, value);
    }

    pub fn defined(&self, slot: Slot) -> Option<Value<'g>> {
        self.values.borrow().get(&slot).copied()
    }

    /// The node of a slot. One whose elements are known becomes an input when it is first asked for.
    ///
    /// Only the file's own numbers become literals. Others would give each shape another graph.
    pub fn value(&self, slot: Slot, known: &Known) -> Result<Value<'g>> {
        if let Some(value) = self.defined(slot) {
            return Ok(value);
        }
        let source = match known.elements.as_ref().expect("a pending slot has a node") {
            Elements::Argument(number) => Source::Argument(*number),
            Elements::Stored(tensor) => Source::Stored(tensor.clone().into()),
            Elements::Packed(constant) => Source::Stored(constant.clone()),
            Elements::Computed(tensor) => Source::Computed(tensor.clone()),
            Elements::Integers(integers) => Source::Computed(Arc::new(integers.to_tensor()?)),
        };
        let view = source.view(self.call);
        let value = if known.dependence == Dependence::File && view.layout().len() == 1 {
            let number = literal(self.graph, &view)?;
            if view.shape().is_empty() { number } else { number.reshape(view.shape()) }
        } else {
            self.input(&source)
        };
        self.define(slot, value);
        Ok(value)
    }

    /// An input for a `tensor` that an op has computed for this stage.
    pub fn table(&self, tensor: Tensor) -> Value<'g> {
        self.input(&Source::Computed(Arc::new(tensor)))
    }

    pub fn call_number(&self) -> Value<'g> {
        self.input(&Source::CallNumber)
    }

    fn input(&self, source: &Source) -> Value<'g> {
        let mut sources = self.sources.borrow_mut();
        let kind = match source {
            Source::Argument(_) => "argument",
            Source::Stored(_) => "initializer",
            Source::Computed(_) | Source::CallNumber => "computed",
        };
        let name = format!("{kind}.{}", sources.len());
        sources.push(source.clone());
        if let Source::Stored(constant) = source {
            return self.graph.input_of(constant.dtype(), &name, constant.shape());
        }
        let view = source.view(self.call);
        self.graph.input_of(view.dtype(), &name, view.shape())
    }

    /// The stage that computes `outputs`. The draft can go on after it.
    pub fn compile(&self, outputs: &[Value<'g>], family: &Family) -> Result<Stage> {
        let graph = self.graph.with_outputs(outputs);
        let sources = self.sources.borrow();
        let constant = |source: &Source| match source {
            Source::Stored(constant) => Some(constant.clone()),
            _ => None,
        };
        let program = family.compile(&graph, &Vec::from_iter(sources.iter().map(constant)))?;
        let sources = program.needed_inputs().iter().map(|&place| sources[place].clone()).collect();
        Ok(Stage { program, sources })
    }
}
