//! A loaded model, and its calls.

use crate::errors::{misfit, printable, without_origin};
use crate::file::script::Script;
use crate::run::{Call, Observer, Stage, Tracer};
use crate::{Input, Size, file};
use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use stridefuse::{Backend, Error, ErrorKind, Explanation, Family, Program, Result, Tensor, View};

/// A call with the shapes of one of the last so many goes straight to its program.
const REMEMBERED_SHAPES: usize = 64;

/// How the weights of products are kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Weights {
    /// As the file has them.
    #[default]
    AsStored,
    /// In blocks of 32 bytes with one scale, which [`stridefuse::Value::quantized_linear`] multiplies.
    Q8_0,
}

/// How a [`Model`] runs.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    program: stridefuse::Options,
    weights: Weights,
}

impl Options {
    /// The fastest back end, all cores, and the weights as they are stored.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most threads that a call may use. 0 is one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { program: self.program.threads(threads), ..self }
    }

    /// What runs the kernels.
    pub fn backend(self, backend: Backend) -> Self {
        Self { program: self.program.backend(backend), ..self }
    }

    /// How the weights of `MatMul` and `Gemm` are kept.
    pub fn weights(self, weights: Weights) -> Self {
        Self { weights, ..self }
    }
}

/// For each input, its shape if the call gives it.
type Shapes = Vec<Option<Vec<usize>>>;

/// An ONNX model that is ready to run. Several threads may call it at once.
///
/// Its first call folds the constants and compiles. Calls with other shapes share all that.
pub struct Model {
    script: Script,
    weights: Weights,
    family: Family,
    /// The latest first.
    known: Mutex<VecDeque<(Shapes, Arc<Stage>)>>,
    calls: AtomicU64,
}

impl Model {
    /// Reads a file, and the external data in its folder.
    ///
    /// # Errors
    /// If the file cannot be read, is malformed or passes a limit. One error of the kind [`ErrorKind::Unsupported`]
    /// lists all the ops that are not supported.
    pub fn open(path: impl AsRef<Path>, options: Options) -> Result<Self> {
        let path = path.as_ref();
        Self::new(file::open(path).map_err(|error| error.about(path.display()))?, options)
    }

    /// The model in the bytes of a file that has no external data.
    ///
    /// # Errors
    /// As for [`Self::open`].
    pub fn from_bytes(bytes: &[u8], options: Options) -> Result<Self> {
        Self::new(file::from_bytes(bytes)?, options)
    }

    fn new(mut script: Script, Options { program, weights }: Options) -> Result<Self> {
        let family = Family::new(program)?;
        crate::weights::pack(&mut script, &family, weights)?;
        Ok(Self { script, weights, family, known: Mutex::default(), calls: AtomicU64::new(0) })
    }

    /// What runs its kernels. It is never [`Backend::Auto`].
    pub fn backend(&self) -> Backend {
        self.family.backend()
    }

    /// In the order of the file.
    pub fn inputs(&self) -> &[Input] {
        &self.script.inputs
    }

    /// Their names, in the order of the file.
    pub fn outputs(&self) -> impl Iterator<Item = &str> {
        self.script.outputs.iter().map(|output| output.name.as_str())
    }

    /// Each output under its name, in row-major order. The inputs may have any strides.
    ///
    /// # Errors
    /// If an input is unknown, missing or of another type than the file says. An error in a node names the node.
    pub fn run(&self, inputs: &[(&str, View)]) -> Result<BTreeMap<String, Tensor>> {
        self.run_observed(inputs, |_, _| Ok(()))
    }

    /// The plan of each program that a call runs. There is one, unless a size or a branch depends on computed data.
    ///
    /// # Errors
    /// As for [`Self::run`], since it runs the model.
    pub fn explain(&self, inputs: &[(&str, View)]) -> Result<Vec<Explanation>> {
        let mut explanations = Vec::new();
        self.run_observed(inputs, |program, inputs| {
            let mut outputs = program.eval(inputs)?;
            let targets: Vec<_> = outputs.iter_mut().map(Tensor::view_mut).collect();
            explanations.push(program.explain_call(inputs, &targets)?);
            Ok(())
        })?;
        Ok(explanations)
    }

    /// As [`Self::run`]. Before each program runs, `observe` gets it with its inputs, to check or profile it.
    ///
    /// # Errors
    /// As for [`Self::run`], and those of `observe`.
    pub fn run_observed(
        &self,
        inputs: &[(&str, View)],
        mut observe: impl FnMut(&Program, &[View]) -> Result<()>,
    ) -> Result<BTreeMap<String, Tensor>> {
        let outputs = self.call(&self.arguments(inputs)?, &mut observe).map_err(without_origin)?;
        Ok(self.outputs().map(String::from).zip(outputs).collect())
    }

    fn call(&self, arguments: &[Option<View>], observe: Observer) -> Result<Vec<Tensor>> {
        let call = Call { arguments, number: self.calls.fetch_add(1, Ordering::Relaxed) };
        let shapes: Shapes =
            arguments.iter().map(|view| Some(view.as_ref()?.shape().to_vec())).collect();
        let known = || self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let mut latest = known();
        if let Some(place) = latest.iter().position(|(known, _)| *known == shapes) {
            latest.make_contiguous()[..=place].rotate_right(1);
            let stage = latest[0].1.clone();
            drop(latest);
            return stage.run(&call, observe);
        }
        drop(latest);

        let traced = Tracer::new(&self.script, &self.family, self.weights, &call).run(observe)?;
        if let Some(stage) = traced.reusable {
            let mut latest = known();
            latest.push_front((shapes, Arc::new(stage)));
            latest.truncate(REMEMBERED_SHAPES);
        }
        Ok(traced.outputs)
    }

    /// For each input, what the call gives.
    fn arguments<'a>(&self, given: &[(&str, View<'a>)]) -> Result<Vec<Option<View<'a>>>> {
        let inputs = self.inputs();
        let mut arguments = vec![None; inputs.len()];
        for (name, view) in given {
            let found = || format!("`{}`", printable(name));
            let Some(place) = inputs.iter().position(|input| input.name == *name) else {
                let names = names_of(inputs.iter().filter(|input| !input.has_default));
                return Err(Error::new(
                    ErrorKind::Call,
                    format_args!("one of the inputs {names}"),
                    found(),
                ));
            };
            check(&inputs[place], view)
                .map_err(|error| error.about(format_args!("input {}", found())))?;
            if arguments[place].replace(view.clone()).is_some() {
                return Err(Error::new(
                    ErrorKind::Call,
                    "one tensor for each input",
                    format_args!("{} again", found()),
                ));
            }
        }
        let is_missing =
            |(input, view): &(&Input, &Option<View>)| view.is_none() && !input.has_default;
        let missing =
            names_of(inputs.iter().zip(&arguments).filter(is_missing).map(|(input, _)| input));
        if !missing.is_empty() {
            return Err(Error::new(
                ErrorKind::Call,
                "a tensor for each input",
                format_args!("none for {missing}"),
            ));
        }
        Ok(arguments)
    }
}

fn names_of<'a>(inputs: impl Iterator<Item = &'a Input>) -> String {
    const MOST: usize = 8;
    let mut names: Vec<_> =
        inputs.take(MOST + 1).map(|input| format!("`{}`", printable(&input.name))).collect();
    names.iter_mut().skip(MOST).for_each(|name| *name = "..".into());
    names.join(", ")
}

/// Two axes with one name may differ, since exporters reuse names.
fn check(input: &Input, view: &View) -> Result<()> {
    if view.dtype() != input.dtype {
        return Err(Error::new(ErrorKind::DType, input.dtype, view.dtype()));
    }
    let Some(shape) = &input.shape else { return Ok(()) };
    let fits = |(wanted, &size): (&Size, &usize)| {
        matches!(wanted, Size::Named(_)) || *wanted == Size::Fixed(size)
    };
    if shape.len() == view.shape().len() && shape.iter().zip(view.shape()).all(fits) {
        return Ok(());
    }
    let sizes: Vec<_> = shape.iter().map(Size::to_string).collect();
    Err(misfit(
        format_args!("the shape [{}]", sizes.join(", ")),
        format_args!("{:?}", view.shape()),
    ))
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            Self::Named(name) if name.is_empty() => f.write_str("?"),
            Self::Named(name) => f.write_str(&printable(name)),
        }
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("inputs", &self.inputs())
            .field("outputs", &Vec::from_iter(self.outputs()))
            .finish()
    }
}
