//! Plans a large graph in [parts](stridefuse_plan::parts), once its calls show which sizes change.

use super::{Jit, Made, Planned};
use crate::Result;
use crate::program::interface::Interface;
use crate::runtime::{Compiled, Executable, Tensors, tensors_of};
use std::sync::{Arc, OnceLock};
use stridefuse_codegen::{Emitter, Target};
use stridefuse_ir::{Bindings, Graph};
use stridefuse_plan::Request;
use stridefuse_plan::parts::{Part, Parts, Passing, may_pay, planning_nanoseconds};

/// So many sets of changing sizes are remembered as having no parts.
const MOST_REFUSED: usize = 8;

/// What is kept of the latest plans, for the next.
#[derive(Clone)]
pub(super) struct History {
    /// Of the latest call that was planned whole, or in layers.
    bindings: Bindings,
    nanoseconds: f64,
    emitter: Emitter,
    /// The latest cut that had parts.
    served: Option<Served>,
    /// The names that changed in the latest cuts that had none.
    refused: Vec<Vec<Arc<str>>>,
    /// The parts that serve any sizes, once they have been asked for. A graph without like layers has none.
    layers: Arc<OnceLock<Option<Arc<Parts>>>>,
}

/// The calls that differ from one with these `bindings` only in the `changing` sizes.
#[derive(Clone)]
struct Cut {
    bindings: Bindings,
    changing: Vec<Arc<str>>,
}

#[derive(Clone)]
struct Served {
    cut: Cut,
    parts: Arc<Parts>,
    /// Of the latest call.
    executable: Arc<Executable>,
}

impl Cut {
    fn covers(&self, bindings: &Bindings) -> bool {
        bindings.changed(&self.bindings).all(|name| self.changing.contains(name))
    }
}

/// A call that is being planned in parts.
struct Replanning<'a, 't> {
    jit: &'a Jit,
    interface: &'a Interface,
    tensors: &'a Tensors<'t>,
    bindings: &'a Bindings,
    emitter: Emitter,
    /// Of the history.
    nanoseconds: f64,
}

impl History {
    /// The history once the whole `graph` has been `planned`, if parts could ever serve it.
    pub fn after(
        earlier: Option<Self>,
        graph: &Graph,
        bindings: Bindings,
        planned: &Planned,
    ) -> Option<Self> {
        let nanoseconds = planned.plan.nanoseconds();
        if !may_pay(graph, nanoseconds) {
            return earlier;
        }
        let mut history = Self {
            bindings,
            nanoseconds,
            emitter: planned.emitter,
            served: None,
            refused: Vec::new(),
            layers: Arc::default(),
        };
        if let Some(earlier) = earlier {
            // The plans of parts are for one emitter.
            history.served = earlier.served.filter(|_| earlier.emitter == planned.emitter);
            history.refused = earlier.refused;
            history.layers = earlier.layers;
        }
        Some(history)
    }

    /// The executable for these `tensors`, if parts serve them. Tensors that do not fit their ports get none,
    /// so that the whole graph words the error.
    pub fn replan(
        &mut self,
        jit: &Jit,
        interface: &Interface,
        tensors: &Tensors,
    ) -> Result<Option<Made>> {
        let Some(bindings) = interface.bind_all(tensors) else { return Ok(None) };
        let replanning = Replanning {
            jit,
            interface,
            tensors,
            bindings: &bindings,
            emitter: self.emitter,
            nanoseconds: self.nanoseconds,
        };
        if let Some(served) = self.served.as_ref().filter(|served| served.cut.covers(&bindings)) {
            let passing = served.executable.passing().cloned();
            let made = replanning.link(&served.parts, passing, Some(&served.executable))?;
            if let (Some(served), Some(made)) = (&mut self.served, &made) {
                served.executable = made.executable.clone();
            }
            return Ok(made);
        }
        let changing: Vec<_> = bindings.changed(&self.bindings).cloned().collect();
        if changing.is_empty() {
            return Ok(None);
        }
        if !self.refused.contains(&changing) {
            if let Some((parts, made)) = replanning.cut_at(&changing)? {
                let cut = Cut { bindings, changing };
                self.served = Some(Served { cut, parts, executable: made.executable.clone() });
                return Ok(Some(made));
            }
            self.refused.insert(0, changing);
            self.refused.truncate(MOST_REFUSED);
        }
        if matches!(self.layers.get(), Some(None)) {
            return Ok(None);
        }
        let shapes = interface.resolve_all(tensors)?.shapes;
        let cut_layers = || {
            let names: Vec<_> = bindings.changed(&Bindings::default()).cloned().collect();
            Parts::of_layers(&interface.graph, &interface.ports, &shapes, &names).map(Arc::new)
        };
        let Some(layers) = self.layers.get_or_init(cut_layers) else { return Ok(None) };
        let made = replanning.link(layers, layers.passing(&shapes), None)?;
        if let Some(made) = &made {
            self.nanoseconds = made.nanoseconds();
            self.bindings = bindings;
        }
        Ok(made)
    }
}

impl Made {
    /// About how long its call takes.
    fn nanoseconds(&self) -> f64 {
        self.executable.plans().map(|(compiled, _)| compiled.plan.nanoseconds()).sum()
    }
}

impl Replanning<'_, '_> {
    /// The parts for these `changing` sizes, with their first executable. What they repeat, or no longer fuse, must cost
    /// less than planning them all would.
    fn cut_at(&self, changing: &[Arc<str>]) -> Result<Option<(Arc<Parts>, Made)>> {
        let Interface { graph, ports, .. } = self.interface;
        let shapes = self.interface.resolve_all(self.tensors)?.shapes;
        let Some(parts) = Parts::new(graph, ports, &shapes, changing).map(Arc::new) else {
            return Ok(None);
        };
        let planning: f64 = parts.parts.iter().map(|part| planning_nanoseconds(&part.graph)).sum();
        let pays = |made: &Made| made.nanoseconds() < self.nanoseconds + planning / 2.0;
        Ok(self.link(&parts, parts.passing(&shapes), None)?.filter(pays).map(|made| (parts, made)))
    }

    /// Plans each kind of part for each set of layouts that it has, unless `latest` has that plan. There is
    /// no executable if the parts would take much memory, or could not check indices in time.
    fn link(
        &self,
        parts: &Arc<Parts>,
        passing: Option<Passing>,
        latest: Option<&Executable>,
    ) -> Result<Option<Made>> {
        let Some(passing) = passing else { return Ok(None) };
        let mut plans = Vec::<Arc<Compiled>>::new();
        let mut new_of_kind = vec![Vec::<Arc<Compiled>>::new(); parts.kinds];
        let mut latest_plans = latest.into_iter().flat_map(Executable::plans);
        let mut nodes = 0;
        let mut bytes = 0;
        for part in &parts.parts {
            let tensors = tensors_of(part, &passing, self.tensors);
            let kept = latest_plans.next().filter(|_| !part.varies).map(|(compiled, _)| compiled);
            let mut candidates = kept.into_iter().chain(&new_of_kind[part.kind]);
            if let Some(known) = candidates.find(|known| known.signature.fits(&tensors)) {
                plans.push(known.clone());
                continue;
            }
            let Some(compiled) = self.compile(part, &tensors)?.map(Arc::new) else {
                return Ok(None);
            };
            nodes += part.graph.nodes().len();
            bytes += compiled.plan.size_in_memory();
            new_of_kind[part.kind].push(compiled.clone());
            plans.push(compiled);
        }
        let executable =
            Executable::in_parts(self.tensors, self.interface.inputs, parts, passing, plans);
        Ok(executable.map(|executable| Made { executable: Arc::new(executable), nodes, bytes }))
    }

    /// There is none if a tensor has another shape than the part gives it.
    fn compile(&self, part: &Part, tensors: &Tensors) -> Result<Option<Compiled>> {
        let Part { graph, ports, .. } = part;
        // If the whole graph fails at these sizes too, its error names what the user wrote.
        let as_the_whole_words_it =
            |error| self.interface.resolve_all(self.tensors).err().unwrap_or(error);
        let layouts = &Vec::from_iter(tensors.iter().map(|&(_, layout)| layout));
        let Some(bindings) = &part.bindings(self.bindings, layouts) else { return Ok(None) };
        let shapes = &graph.resolve(bindings).map_err(as_the_whole_words_it)?;
        let mut shaped = ports.iter().zip(layouts);
        if !shaped.all(|(port, layout)| shapes[port.node.index()][..] == *layout.shape()) {
            return Ok(None);
        }
        let emitter = self.emitter;
        let machine = emitter.machine(Target::Host);
        let mut plan = Request { graph, shapes, bindings, ports, layouts, machine }.plan()?;
        plan.assign_threads(self.nanoseconds);
        self.jit.compile(Planned { plan, emitter }, graph, ports, tensors).map(Some)
    }
}
