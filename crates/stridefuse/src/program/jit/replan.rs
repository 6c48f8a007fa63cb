//! Plans a large graph in [parts](stridefuse_plan::parts), once its calls show which sizes change.

use super::{Jit, Made, Planned};
use crate::Result;
use crate::program::interface::Interface;
use crate::runtime::{Compiled, Executable, Tensors, tensors_of};
use std::sync::Arc;
use stridefuse_codegen::{Emitter, Target};
use stridefuse_ir::{Bindings, Graph};
use stridefuse_plan::Request;
use stridefuse_plan::parts::{Part, Parts, may_pay, planning_nanoseconds};

/// What is kept of the latest plans, for the next.
#[derive(Clone)]
pub(super) struct History {
    /// Of the latest call that was planned whole.
    bindings: Bindings,
    nanoseconds: f64,
    emitter: Emitter,
    /// The latest cut that had parts, and the latest that had none.
    served: Option<Served>,
    refused: Option<Cut>,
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
    history: &'a History,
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
        let mut history =
            Self { bindings, nanoseconds, emitter: planned.emitter, served: None, refused: None };
        if let Some(earlier) = earlier {
            // The plans of parts are for one emitter.
            history.served = earlier.served.filter(|_| earlier.emitter == planned.emitter);
            history.refused = earlier.refused;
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
        let replanning = Replanning { jit, interface, tensors, bindings: &bindings, history: self };
        if let Some(served) = self.served.as_ref().filter(|served| served.cut.covers(&bindings)) {
            let made = replanning.link(&served.parts, Some(&served.executable))?;
            if let (Some(served), Some(made)) = (&mut self.served, &made) {
                served.executable = made.executable.clone();
            }
            return Ok(made);
        }
        let changing: Vec<_> = bindings.changed(&self.bindings).cloned().collect();
        let is_refused = |cut: &Cut| cut.changing == changing && cut.covers(&bindings);
        if changing.is_empty() || self.refused.as_ref().is_some_and(is_refused) {
            return Ok(None);
        }
        let shapes = interface.resolve_all(tensors)?.shapes;
        let parts =
            Parts::new(&interface.graph, &interface.ports, &shapes, &changing).map(Arc::new);
        let made = match &parts {
            Some(parts) => replanning.link(parts, None)?,
            None => None,
        };
        let cut = Cut { bindings, changing };
        match (parts, &made) {
            (Some(parts), Some(made)) => {
                self.served = Some(Served { cut, parts, executable: made.executable.clone() });
            }
            _ => self.refused = Some(cut),
        }
        Ok(made)
    }
}

impl Replanning<'_, '_> {
    /// Plans each kind of part for each set of layouts that it has, unless `latest` has that plan. There is
    /// no executable if the parts would be slower than the whole, or could not check indices in time.
    fn link(&self, parts: &Arc<Parts>, latest: Option<&Executable>) -> Result<Option<Made>> {
        let mut plans = Vec::<Arc<Compiled>>::new();
        let mut new_of_kind = vec![Vec::<Arc<Compiled>>::new(); parts.kinds];
        let mut latest_plans = latest.into_iter().flat_map(Executable::plans);
        let mut nodes = 0;
        let mut bytes = 0;
        for part in &parts.parts {
            let tensors = tensors_of(part, self.tensors);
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
        // What the parts repeat, or no longer fuse, must cost less than planning them all would.
        if latest.is_none() {
            let planning: f64 =
                parts.parts.iter().map(|part| planning_nanoseconds(&part.graph)).sum();
            let running: f64 = plans.iter().map(|compiled| compiled.plan.nanoseconds()).sum();
            if running >= self.history.nanoseconds + planning / 2.0 {
                return Ok(None);
            }
        }
        let executable = Executable::in_parts(self.tensors, self.interface.inputs, parts, plans);
        Ok(executable.map(|executable| Made { executable: Arc::new(executable), nodes, bytes }))
    }

    /// There is none if a tensor has another shape than the part gives it.
    fn compile(&self, part: &Part, tensors: &Tensors) -> Result<Option<Compiled>> {
        let Part { graph, ports, .. } = part;
        // If the whole graph fails at these sizes too, its error names what the user wrote.
        let as_the_whole_words_it =
            |error| self.interface.resolve_all(self.tensors).err().unwrap_or(error);
        let shapes = &graph.resolve(self.bindings).map_err(as_the_whole_words_it)?;
        let layouts = &Vec::from_iter(tensors.iter().map(|&(_, layout)| layout));
        let mut shaped = ports.iter().zip(layouts);
        if !shaped.all(|(port, layout)| shapes[port.node.index()][..] == *layout.shape()) {
            return Ok(None);
        }
        let emitter = self.history.emitter;
        let machine = emitter.machine(Target::Host);
        let mut plan =
            Request { graph, shapes, bindings: self.bindings, ports, layouts, machine }.plan()?;
        plan.assign_threads(self.history.nanoseconds);
        self.jit.compile(Planned { plan, emitter }, graph, ports, tensors).map(Some)
    }
}
