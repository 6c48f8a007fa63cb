//! Goes through the steps of a script, stage by stage.

use super::integers;
use super::node::{Node, Outcome, Slots, Stop, shape_of};
use super::stage::{Call, Draft, Observer, Stage};
use super::values::{Dependence, Elements, Known};
use crate::errors::{misfit, past_limit, unsupported, without_place};
use crate::file::script::{self, Script, Slot, Step};
use crate::{Weights, limits};
use std::sync::Arc;
use stridefuse::{Constant, Error, Family, Graph, Result, Tensor, Value};

pub struct Traced {
    pub outputs: Vec<Tensor>,
    /// The stage that gives them, if it does for any call with these shapes.
    pub reusable: Option<Stage>,
}

pub struct Tracer<'a> {
    script: &'a Script,
    family: &'a Family,
    weights: Weights,
    call: &'a Call<'a>,
    slots: Vec<Option<Known>>,
    next_step: usize,
    /// See [`limits::COST_OF_PROGRAMS`].
    cost: usize,
}

impl<'a> Tracer<'a> {
    pub fn new(
        script: &'a Script,
        family: &'a Family,
        weights: Weights,
        call: &'a Call<'a>,
    ) -> Self {
        let stored = |constant: &Constant| Known {
            dependence: Dependence::File,
            elements: Some(match constant.elements() {
                Some(tensor) => Elements::Stored(tensor.clone()),
                None => Elements::Packed(constant.clone()),
            }),
        };
        let mut slots: Vec<_> =
            script.slots.iter().map(|slot| slot.stored.as_ref().map(stored)).collect();
        for (number, input) in script.inputs.iter().enumerate() {
            if call.arguments[number].is_some() {
                slots[input.slot] = Some(Known {
                    dependence: Dependence::Data,
                    elements: Some(Elements::Argument(number)),
                });
            }
        }
        Self { script, family, weights, call, slots, next_step: 0, cost: 0 }
    }

    pub fn run(mut self, observe: Observer) -> Result<Traced> {
        let mut is_first_stage = true;
        loop {
            let graph = Graph::new();
            let draft = Draft::new(&graph, self.call);
            if self.write(&draft)? {
                let slots = Slots { known: &self.slots, draft: &draft };
                let outputs = self.script.outputs.iter().map(|output| slots.value(output.slot));
                let stage = draft.compile(&outputs.collect::<Result<Vec<_>>>()?, self.family)?;
                let outputs = stage.run(self.call, observe)?;
                return Ok(Traced {
                    outputs,
                    reusable: (is_first_stage && !draft.has_read_data.get()).then_some(stage),
                });
            }
            let is_wanted = |&slot: &Slot| {
                let is_pending =
                    self.slots[slot].as_ref().is_some_and(|known| known.elements.is_none());
                is_pending && self.script.slots[slot].end > self.next_step
            };
            let wanted: Vec<_> = (0..self.slots.len()).filter(is_wanted).collect();
            self.compute(&wanted, &draft, observe)?;
            is_first_stage = false;
        }
    }

    /// Adds steps to the draft, and says whether it has reached the end. If not, the next step needs computed data.
    fn write(&mut self, draft: &Draft) -> Result<bool> {
        while let Some(step) = self.script.steps.get(self.next_step) {
            match self.step(step, draft) {
                Ok(next) => self.next_step = next,
                Err(Stop::Needs(slot)) => {
                    if self.slots[slot]
                        .as_ref()
                        .is_some_and(|known| known.dependence == Dependence::Data)
                    {
                        return Ok(false);
                    }
                    self.compute(&[slot], draft, &mut |_, _| Ok(()))
                        .map_err(|error| blame(step, &error))?;
                }
                Err(Stop::Error(error)) => {
                    return Err(blame(step, draft.graph.error().unwrap_or(&error)));
                }
            }
        }
        Ok(true)
    }

    /// Gives these pending `slots` their elements.
    fn compute(&mut self, slots: &[Slot], draft: &Draft, observe: Observer) -> Result<()> {
        self.cost += self.next_step + limits::PROGRAM_COST;
        if self.cost > limits::COST_OF_PROGRAMS {
            return Err(past_limit(limits::COST_OF_PROGRAMS, "steps to find the sizes of a call"));
        }
        let values: Vec<_> = slots.iter().filter_map(|&slot| draft.defined(slot)).collect();
        let tensors = draft.compile(&values, self.family)?.run(self.call, observe)?;
        for (&slot, tensor) in slots.iter().zip(tensors) {
            let known = self.slots[slot].as_mut().expect("a pending slot has been written");
            known.elements = Some(Elements::Computed(Arc::new(tensor)));
        }
        Ok(())
    }

    /// Gives the number of the step to go on with.
    fn step(&mut self, step: &Step, draft: &Draft) -> Outcome<usize> {
        let slots = Slots { known: &self.slots, draft };
        match step {
            Step::Node(node) => self.node(node, draft)?,
            Step::Jump(target) => return Ok(*target),
            Step::Branch { condition, otherwise, .. } => match slots.floats(*condition)?[..] {
                [0.0] => return Ok(*otherwise),
                [_] => {}
                ref several => {
                    return Err(misfit("a condition with one element", several.len()).into());
                }
            },
            &Step::Copy { from, to } => {
                self.slots[to] = Some(slots.get(from)?.clone());
                draft.defined(from).into_iter().for_each(|value| draft.define(to, value));
            }
        }
        Ok(self.next_step + 1)
    }

    fn node(&mut self, step: &script::Node, draft: &Draft) -> Outcome<()> {
        let node = Node {
            step,
            slots: Slots { known: &self.slots, draft },
            weights: self.weights,
            position: self.next_step,
        };
        let dependence = node.dependence()?;
        if let [Some(output)] = step.outputs[..]
            && let Some(result) = integers::evaluate(&node)
        {
            self.slots[output] =
                Some(Known { dependence, elements: Some(Elements::Integers(result)) });
            return Ok(());
        }
        let results = step.op.apply(&node)?;
        for (number, slot) in step.outputs.iter().enumerate() {
            let Some(slot) = *slot else { continue };
            let Some(&value) = results.get(number) else {
                return Err(unsupported(
                    format_args!("at most {} output(s)", results.len()),
                    step.outputs.len(),
                )
                .into());
            };
            self.check_size(value, dependence)?;
            draft.define(slot, value.named(&step.label));
            self.slots[slot] = Some(Known { dependence, elements: None });
        }
        Ok(())
    }

    fn check_size(&self, value: Value, dependence: Dependence) -> Result<()> {
        let elements = shape_of(value)?.into_iter().fold(1, usize::saturating_mul);
        let most_constant = limits::CONSTANT_ELEMENTS.max(self.script.file_bytes);
        match dependence {
            Dependence::File if elements > most_constant => {
                Err(past_limit(most_constant, "elements in a constant"))
            }
            _ if elements > limits::ELEMENTS => {
                Err(past_limit(limits::ELEMENTS, "elements in a value"))
            }
            _ => Ok(()),
        }
    }
}

/// The `error`, about the node of `step`.
fn blame(step: &Step, error: &Error) -> Error {
    let subject = match step {
        Step::Node(node) => format!("{} `{}`", node.op.name, node.label),
        Step::Branch { label, .. } => format!("If `{label}`"),
        Step::Jump(_) | Step::Copy { .. } => "If".into(),
    };
    without_place(error).about(subject)
}
