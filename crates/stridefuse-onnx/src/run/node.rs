//! What an op sees of its node: inputs, as values or as numbers, and attributes.

use super::integers::Integers;
use super::stage::Draft;
use super::values::{Dependence, Elements, Known, Numbers, literal};
use crate::errors::{malformed, misfit, past_limit, printable, unsupported};
use crate::file::script::{self, Attribute, Slot};
use crate::file::tensors;
use crate::ops::Reads;
use crate::{Weights, limits};
use stridefuse::{DType, Element, Error, Graph, Result, Tensor, Value, View};

/// Why an op has no result.
pub enum Stop {
    Error(Error),
    /// It needs the elements of this pending slot, and is tried again once those are known.
    Needs(Slot),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

pub type Outcome<T> = Result<T, Stop>;

/// The shape of `value`, or the mistake that the builder has met on the way to it.
pub fn shape_of(value: Value) -> Result<Vec<usize>> {
    match value.graph().error() {
        Some(error) => Err(error.clone()),
        None => Ok(value.shape().iter().filter_map(|size| size.fixed()).collect()),
    }
}

/// The same for a value that must have so many axes.
pub fn sizes_of<const RANK: usize>(value: Value) -> Result<[usize; RANK]> {
    shape_of(value)?.try_into().map_err(|shape| {
        misfit(format_args!("a tensor with {RANK} axes"), format_args!("{shape:?}"))
    })
}

/// The position of an `axis` that may count from the end.
pub fn axis_in(axis: i64, rank: usize) -> Result<usize> {
    let position = if axis < 0 { axis + rank as i64 } else { axis };
    usize::try_from(position)
        .ok()
        .filter(|&position| position < rank)
        .ok_or_else(|| misfit(format_args!("one of {rank} axes"), axis))
}

/// A tensor of this `shape` that has one number everywhere.
pub fn filled<'g>(graph: &'g Graph, dtype: DType, number: f64, shape: &[usize]) -> Value<'g> {
    graph.constant(DType::F64, number).cast(dtype).broadcast(shape)
}

/// The slots of a call, so far.
#[derive(Clone, Copy)]
pub struct Slots<'s, 'g> {
    pub known: &'s [Option<Known>],
    pub draft: &'s Draft<'g>,
}

impl<'s, 'g> Slots<'s, 'g> {
    pub fn get(self, slot: Slot) -> Result<&'s Known> {
        self.known[slot]
            .as_ref()
            .ok_or_else(|| malformed("a value that an earlier node gives", "none"))
    }

    pub fn value(self, slot: Slot) -> Result<Value<'g>> {
        self.draft.value(slot, self.get(slot)?)
    }

    /// The tensor in a slot, unless that is pending or has only a few integers.
    fn view(self, slot: Slot) -> Result<Option<View<'s>>> {
        Ok(match &self.get(slot)?.elements {
            Some(Elements::Argument(number)) => Some(self.draft.call.argument(*number)),
            Some(Elements::Stored(tensor) | Elements::Computed(tensor)) => Some(tensor.view()),
            Some(Elements::Integers(_) | Elements::Packed(_)) | None => None,
        })
    }

    fn shape(self, slot: Slot) -> Result<Vec<usize>> {
        match (&self.get(slot)?.elements, self.view(slot)?) {
            (Some(Elements::Integers(integers)), _) => Ok(integers.shape.clone()),
            (_, Some(view)) => Ok(view.shape().into()),
            (_, None) => shape_of(self.value(slot)?),
        }
    }

    fn numbers(self, slot: Slot) -> Outcome<Numbers> {
        let known = self.get(slot)?;
        if let Some(Elements::Integers(integers)) = &known.elements {
            return Ok(Numbers::Integers(
                integers.numbers.iter().copied().map(i128::from).collect(),
            ));
        }
        if self.shape(slot)?.iter().product::<usize>() > limits::TABLE {
            return Err(
                past_limit(limits::TABLE, "elements in a tensor that sizes depend on").into()
            );
        }
        let view = self.view(slot)?.ok_or(Stop::Needs(slot))?;
        self.draft.has_read_data.update(|before| before || known.dependence == Dependence::Data);
        Ok(Numbers::of(&view)?)
    }

    pub fn floats(self, slot: Slot) -> Outcome<Vec<f64>> {
        Ok(match self.numbers(slot)? {
            Numbers::Integers(numbers) => numbers.into_iter().map(|number| number as f64).collect(),
            Numbers::Floats(numbers) => numbers,
        })
    }
}

/// One node, while its op is applied. Inputs go by their place.
pub struct Node<'s, 'g> {
    pub(super) step: &'s script::Node,
    pub(super) slots: Slots<'s, 'g>,
    pub weights: Weights,
    /// That of its step in the script.
    pub position: usize,
}

/// Inputs.
impl<'g> Node<'_, 'g> {
    pub fn graph(&self) -> &'g Graph {
        self.slots.draft.graph
    }

    pub fn label(&self) -> &str {
        &self.step.label
    }

    pub fn opset(&self) -> i64 {
        self.step.opset
    }

    pub fn input_count(&self) -> usize {
        self.step.inputs.len()
    }

    pub fn output_count(&self) -> usize {
        self.step.outputs.len()
    }

    pub fn has_input(&self, place: usize) -> bool {
        self.slot(place).is_ok()
    }

    fn slot(&self, place: usize) -> Result<Slot> {
        self.step
            .inputs
            .get(place)
            .copied()
            .flatten()
            .ok_or_else(|| malformed(format_args!("input {place}"), "none"))
    }

    pub fn input(&self, place: usize) -> Result<Value<'g>> {
        self.slots.value(self.slot(place)?)
    }

    pub fn optional(&self, place: usize) -> Result<Option<Value<'g>>> {
        self.has_input(place).then(|| self.input(place)).transpose()
    }

    /// All of them, which are one or more.
    pub fn inputs(&self) -> Result<Vec<Value<'g>>> {
        (0..self.input_count().max(1)).map(|place| self.input(place)).collect()
    }

    pub fn shape(&self, place: usize) -> Result<Vec<usize>> {
        self.slots.shape(self.slot(place)?)
    }

    /// Whether the input is the same in every call.
    pub fn is_constant(&self, place: usize) -> bool {
        self.slot(place)
            .and_then(|slot| self.slots.get(slot))
            .is_ok_and(|known| known.dependence == Dependence::File)
    }

    /// Whether the input has been [packed at loading](crate::weights).
    pub fn is_packed(&self, place: usize) -> bool {
        self.slot(place)
            .and_then(|slot| self.slots.get(slot))
            .is_ok_and(|known| matches!(known.elements, Some(Elements::Packed(_))))
    }

    /// The elements of an input, in row-major order.
    pub fn floats(&self, place: usize) -> Outcome<Vec<f64>> {
        self.slots.floats(self.slot(place)?)
    }

    /// The same for integers.
    pub fn ints(&self, place: usize) -> Outcome<Vec<i64>> {
        match self.slots.numbers(self.slot(place)?)? {
            Numbers::Integers(numbers) => {
                Ok(numbers.into_iter().map(|number| number.min(i64::MAX.into()) as i64).collect())
            }
            Numbers::Floats(_) => {
                Err(malformed(format_args!("integers as input {place}"), "floats").into())
            }
        }
    }

    /// The one element of an input.
    pub fn number(&self, place: usize) -> Outcome<f64> {
        match self.floats(place)?[..] {
            [number] => Ok(number),
            ref several => {
                Err(misfit(format_args!("one element in input {place}"), several.len()).into())
            }
        }
    }

    /// Integers that older opsets have as the attribute `name`, and newer ones as an input.
    pub fn ints_from(&self, name: &str, place: usize) -> Outcome<Option<Vec<i64>>> {
        match self.list(name)? {
            Some(list) => Ok(Some(list.into())),
            None => self.has_input(place).then(|| self.ints(place)).transpose(),
        }
    }

    /// The input, if it is a few integers that are at hand and are no argument of the call.
    pub fn known_integers(&self, place: usize) -> Option<Integers> {
        match self.slots.get(self.slot(place).ok()?).ok()?.elements.as_ref()? {
            Elements::Integers(integers) => Some(integers.clone()),
            Elements::Stored(tensor) | Elements::Computed(tensor) => Integers::of(tensor),
            Elements::Argument(_) | Elements::Packed(_) => None,
        }
    }

    /// Whether the input is left out, or is stored as zeros.
    pub fn is_zero(&self, place: usize) -> bool {
        let Ok(slot) = self.slot(place) else { return true };
        matches!(&self.slots.known[slot], Some(Known { elements: Some(Elements::Stored(tensor)), .. }) if tensor.as_bytes().iter().all(|&byte| byte == 0))
    }

    /// A value for elements that the op has computed itself.
    pub fn table<T: Element>(&self, elements: &[T], shape: &[usize]) -> Result<Value<'g>> {
        Ok(self.slots.draft.table(Tensor::from_slice(elements, shape)?))
    }

    /// See [`super::Call::number`].
    pub fn call_number(&self) -> Value<'g> {
        self.slots.draft.call_number()
    }

    /// That of its outputs.
    pub(super) fn dependence(&self) -> Result<Dependence> {
        let mut each =
            self.step.inputs.iter().flatten().map(|&slot| Ok(self.slots.get(slot)?.dependence));
        match self.step.op.reads {
            Reads::Elements => {
                each.try_fold(Dependence::File, |most, next: Result<_>| Ok(most.max(next?)))
            }
            Reads::FirstInput => each.next().unwrap_or(Ok(Dependence::File)),
            Reads::Shape => Ok(each
                .next()
                .transpose()?
                .map_or(Dependence::File, |first| first.min(Dependence::Shapes))),
            Reads::TheCall => Ok(Dependence::Data),
        }
    }
}

/// Attributes.
impl<'g> Node<'_, 'g> {
    fn attribute<'a, T>(
        &'a self,
        name: &str,
        kind: &str,
        read: impl FnOnce(&'a Attribute) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(attribute) = script::find(&self.step.attributes, name) else { return Ok(None) };
        read(attribute).map(Some).ok_or_else(|| {
            malformed(format_args!("{kind} as `{name}`"), "another kind of attribute")
        })
    }

    pub fn optional_int(&self, name: &str) -> Result<Option<i64>> {
        self.attribute(name, "an integer", |attribute| {
            if let Attribute::Int(number) = attribute { Some(*number) } else { None }
        })
    }

    pub fn int(&self, name: &str, default: i64) -> Result<i64> {
        Ok(self.optional_int(name)?.unwrap_or(default))
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int(name, default.into())? != 0)
    }

    /// The position of the attribute `axis`.
    pub fn axis(&self, default: i64, rank: usize) -> Result<usize> {
        axis_in(self.int("axis", default)?, rank)
    }

    /// An integer from 1 on. Without a `default`, the node must have it.
    pub fn count(&self, name: &str, default: Option<i64>) -> Result<usize> {
        let count = self
            .optional_int(name)?
            .or(default)
            .ok_or_else(|| malformed(format_args!("the attribute `{name}`"), "none"))?;
        in_range(name, count, 1)
    }

    /// One integer from `least` on for each of `length` things.
    pub fn counts(&self, name: &str, length: usize, least: usize) -> Result<Option<Vec<usize>>> {
        let Some(list) = self.list(name)?.filter(|list| !list.is_empty()) else { return Ok(None) };
        if list.len() != length {
            return Err(misfit(format_args!("{length} numbers in `{name}`"), list.len()));
        }
        list.iter().map(|&count| in_range(name, count, least)).collect::<Result<_>>().map(Some)
    }

    pub fn list(&self, name: &str) -> Result<Option<&[i64]>> {
        self.attribute(name, "integers", |attribute| {
            if let Attribute::Ints(list) = attribute { Some(&list[..]) } else { None }
        })
    }

    pub fn optional_float(&self, name: &str) -> Result<Option<f64>> {
        self.attribute(name, "a float", |attribute| {
            if let Attribute::Float(number) = attribute { Some((*number).into()) } else { None }
        })
    }

    pub fn float(&self, name: &str, default: f32) -> Result<f64> {
        Ok(self.optional_float(name)?.unwrap_or(default.into()))
    }

    pub fn text(&self, name: &str) -> Result<Option<&str>> {
        self.attribute(name, "text", |attribute| {
            if let Attribute::Text(text) = attribute { Some(&text[..]) } else { None }
        })
    }

    /// Which of the `choices` the attribute is. The first is the default.
    pub fn choice(&self, name: &str, choices: &[&'static str]) -> Result<&'static str> {
        let text = self.text(name)?.unwrap_or(choices[0]);
        let refusal =
            || unsupported(format_args!("{} as `{name}`", choices.join(" or ")), printable(text));
        choices.iter().copied().find(|&choice| choice == text).ok_or_else(refusal)
    }

    /// 0 stands for none.
    pub fn dtype(&self, name: &str) -> Result<Option<DType>> {
        self.optional_int(name)?.filter(|&number| number != 0).map(tensors::dtype).transpose()
    }

    /// An attribute that is a tensor of one element.
    pub fn element(&self, name: &str) -> Result<Option<&Tensor>> {
        self.attribute(name, "a tensor of one element", |attribute| match attribute {
            Attribute::Tensor(tensor) if tensor.layout().len() == 1 => Some(&**tensor),
            _ => None,
        })
    }

    /// The same as a literal.
    pub fn literal(&self, name: &str) -> Result<Option<Value<'g>>> {
        self.element(name)?.map(|tensor| literal(self.graph(), &tensor.view())).transpose()
    }
}

fn in_range(name: &str, number: i64, least: usize) -> Result<usize> {
    let allowed = least..=limits::COUNT;
    let count = usize::try_from(number).ok().filter(|count| allowed.contains(count));
    count.ok_or_else(|| malformed(format_args!("`{name}` in {allowed:?}"), number))
}
