//! Calls that name their tensors.

use super::interface::some_of;
use crate::{Error, ErrorKind, Folded, Port, Program, Result, Tensor, View, ViewMut};
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, OnceLock};
use stridefuse_ir::suggest;

/// A program whose calls name their tensors, in any order. Inputs that never change, such as
/// weights, are lent once. From the second call on, they are [folded and packed](Program::fold), which may take as
/// much memory again as they do. An input that is lent anew counts as changing.
///
/// ```
/// use stridefuse::{Graph, View};
///
/// let graph = Graph::new();
/// let x = graph.input::<f32>("x", ["n"]);
/// let weight = graph.scalar::<f32>("weight");
/// graph.output("y", x * weight);
///
/// let mut layer = graph.compile()?.by_name();
/// layer.set("weight", View::scalar(&3.0f32))?;
/// let outputs = layer.eval(&[("x", View::new(&[1.0f32, 2.0], &[2])?)])?;
/// assert_eq!(outputs["y"].as_slice::<f32>()?, [3.0, 6.0]);
/// # Ok::<(), stridefuse::Error>(())
/// ```
#[derive(Clone)]
pub struct ByName<'a> {
    program: Program,
    inputs: Places,
    targets: Places,
    updated: Places,
    /// For each input, what [`Self::set`] has lent.
    lent: Vec<Option<Loan<'a>>>,
    folding: Arc<Folding>,
}

#[derive(Clone)]
struct Loan<'a> {
    view: View<'a>,
    /// Whether the input has had no other.
    is_constant: bool,
}

/// What has been made of the constants. A new constant, or the end of one, starts it afresh.
#[derive(Default)]
struct Folding {
    first_call: OnceLock<()>,
    /// It is `None` if memory was refused.
    folded: OnceLock<Option<Folded>>,
}

/// The inputs of the folded program if there is one, and else of the program.
struct Call<'v> {
    inputs: Vec<View<'v>>,
    folded: Option<&'v Folded>,
}

impl Program {
    /// The same program, to be called with named tensors.
    pub fn by_name<'a>(&self) -> ByName<'a> {
        let updated = &self.targets()[self.0.interface.outputs..];
        ByName {
            program: self.clone(),
            inputs: Places::new("input", self.inputs()),
            targets: Places::new("target", self.targets()),
            updated: Places::new("updated input", updated),
            lent: vec![None; self.inputs().len()],
            folding: Arc::default(),
        }
    }
}

impl<'a> ByName<'a> {
    /// Lends `view` as the input `name` of every later call that does not bring its own.
    ///
    /// # Errors
    /// If the program reads no such input, or `view` has another dtype or shape than it declares.
    pub fn set(&mut self, name: &str, view: View<'a>) -> Result<()> {
        let at = self.inputs.of(name).map_err(|error| self.with_advice(error, name))?[0];
        self.program.0.interface.check_input(at, &view)?;
        let earlier = self.lent[at].take();
        if earlier.as_ref().is_none_or(|earlier| earlier.is_constant) {
            self.folding = Arc::default();
        }
        self.lent[at] = Some(Loan { view, is_constant: earlier.is_none() });
        Ok(())
    }

    /// As [`Program::run`]. Where an output has the name of an updated input, it comes first.
    ///
    /// # Errors
    /// As for [`Program::run`], and if a name is unknown, repeated or missing.
    pub fn run(&self, inputs: &[(&str, View)], targets: &mut [(&str, ViewMut)]) -> Result<()> {
        let Call { inputs, folded } = self.call(inputs)?;
        let targets = &mut self.targets.arrange_mut(targets)?;
        match folded {
            Some(folded) => folded.run(&inputs, targets),
            None => self.program.run(&inputs, targets),
        }
    }

    /// As [`Program::eval`], with each output under its name.
    ///
    /// # Errors
    /// As for [`Self::run`]. A graph with stores needs [`Self::eval_updating`].
    pub fn eval(&self, inputs: &[(&str, View)]) -> Result<BTreeMap<String, Tensor>> {
        self.eval_updating(inputs, &mut [])
    }

    /// [`Self::eval`] for a graph with stores, which write to `updated`.
    ///
    /// # Errors
    /// As for [`Self::run`].
    pub fn eval_updating(
        &self,
        inputs: &[(&str, View)],
        updated: &mut [(&str, ViewMut)],
    ) -> Result<BTreeMap<String, Tensor>> {
        let Call { inputs, folded } = self.call(inputs)?;
        let updated = &mut self.updated.arrange_mut(updated)?;
        let tensors = match folded {
            Some(folded) => folded.eval_updating(&inputs, updated)?,
            None => self.program.eval_updating(&inputs, updated)?,
        };
        Ok(self.targets.names.iter().cloned().zip(tensors).collect())
    }

    /// The call that brings the inputs `given`.
    fn call<'v>(&'v self, given: &[(&str, View<'v>)]) -> Result<Call<'v>> {
        let mut views = vec![None; self.lent.len()];
        for (name, view) in given {
            let placed = self.inputs.put(&mut views, name, view.clone());
            placed.map_err(|error| self.with_advice(error, name))?;
        }
        let is_constant = |lent: &Option<Loan>| lent.as_ref().is_some_and(|loan| loan.is_constant);
        let keeps_constants =
            views.iter().zip(&self.lent).all(|(given, lent)| given.is_none() || !is_constant(lent));
        let or_lent = |(given, lent): (Option<_>, &Option<Loan<'a>>)| {
            given.or_else(|| Some(lent.as_ref()?.view.clone()))
        };
        let inputs =
            self.inputs.complete(views.into_iter().zip(&self.lent).map(or_lent).collect())?;
        let folded = if keeps_constants { self.folded()? } else { None };
        let Some(folded) = folded else { return Ok(Call { inputs, folded: None }) };
        let inputs = folded.needed_inputs().iter().map(|&place| inputs[place].clone()).collect();
        Ok(Call { inputs, folded: Some(folded) })
    }

    /// There is none for a first call, which may be the only one.
    fn folded(&self) -> Result<Option<&Folded>> {
        if let Some(known) = self.folding.folded.get() {
            return Ok(known.as_ref());
        }
        if self.folding.first_call.set(()).is_ok() {
            return Ok(None);
        }
        let constant = |lent: &Option<Loan<'a>>| {
            Some(lent.as_ref().filter(|loan| loan.is_constant)?.view.clone())
        };
        let folded = match self.program.fold(&Vec::from_iter(self.lent.iter().map(constant))) {
            Ok(folded) => Some(folded),
            Err(error) if error.kind() == ErrorKind::Memory => None,
            Err(error) => return Err(error),
        };
        Ok(self.folding.folded.get_or_init(|| folded).as_ref())
    }

    /// An `error` about the input `name`, with a word on where it belongs if it is a target.
    fn with_advice(&self, error: Error, name: &str) -> Error {
        if self.targets.by_name.contains_key(name) && !self.inputs.by_name.contains_key(name) {
            return error.with_help("the graph writes it, so pass it as a `ViewMut`");
        }
        error
    }
}

impl fmt::Debug for ByName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ByName").field(&self.program).finish()
    }
}

/// Where each name stands among the ports of one role.
#[derive(Clone)]
struct Places {
    role: &'static str,
    names: Vec<String>,
    /// A name has two places if an output has that of an updated input.
    by_name: HashMap<String, Vec<usize>>,
}

impl Places {
    fn new(role: &'static str, ports: &[Port]) -> Self {
        let names: Vec<String> = ports.iter().map(|port| port.name().into()).collect();
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (at, name) in names.iter().enumerate() {
            by_name.entry(name.clone()).or_default().push(at);
        }
        Self { role, names, by_name }
    }

    fn of(&self, name: &str) -> Result<&[usize]> {
        self.by_name.get(name).map(Vec::as_slice).ok_or_else(|| {
            let names = self.names.iter().map(String::as_str);
            let expected = format!("one of the {}s {}", self.role, some_of(names.clone()));
            suggest(Error::new(ErrorKind::Call, expected, format_args!("`{name}`")), name, names)
        })
    }

    /// Puts `view` in the first place of `name` that is still free.
    fn put<T>(&self, views: &mut [Option<T>], name: &str, view: T) -> Result<()> {
        let Some(&at) = self.of(name)?.iter().find(|&&at| views[at].is_none()) else {
            let expected = format!("one tensor for each {}", self.role);
            return Err(Error::new(ErrorKind::Call, expected, format_args!("`{name}` again")));
        };
        views[at] = Some(view);
        Ok(())
    }

    /// The view of each port, or an error that names the ports without one.
    fn complete<T>(&self, views: Vec<Option<T>>) -> Result<Vec<T>> {
        if views.iter().all(Option::is_some) {
            return Ok(views.into_iter().flatten().collect());
        }
        let missing = self.names.iter().zip(&views).filter(|(_, view)| view.is_none());
        let found = format!("none for {}", some_of(missing.map(|(name, _)| name.as_str())));
        Err(Error::new(ErrorKind::Call, format_args!("a tensor for each {}", self.role), found))
    }

    /// The tensors `given`, in the order of the ports.
    fn arrange_mut<'v>(&self, given: &'v mut [(&str, ViewMut)]) -> Result<Vec<ViewMut<'v>>> {
        let mut views: Vec<_> = self.names.iter().map(|_| None).collect();
        for (name, view) in given {
            self.put(&mut views, name, view.reborrow())?;
        }
        self.complete(views)
    }
}
