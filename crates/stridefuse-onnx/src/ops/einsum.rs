//! `Einsum`, as products of two operands at a time.

use super::products::multiply;
use super::signed;
use crate::errors::{malformed, misfit, printable};
use crate::limits;
use crate::run::{Node, Outcome, shape_of};
use stridefuse::{Result, Value};

/// Axes with one label run together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// One of those that `...` stands for. The last is -1.
    Ellipsis(isize),
    Letter(char),
}

struct Term<'g> {
    value: Value<'g>,
    /// For each axis.
    labels: Vec<Label>,
}

pub fn einsum<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let equation = node.text("equation")?.unwrap_or_default().replace(' ', "");
    let refusal = || {
        malformed("an equation that fits the inputs", format_args!("`{}`", printable(&equation)))
    };
    let mut sides = equation.splitn(2, "->");
    let spellings: Vec<_> = sides.next().unwrap_or_default().split(',').collect();
    let inputs = node.inputs()?;
    if spellings.len() != inputs.len() || inputs.len() > limits::RANK {
        return Err(refusal().into());
    }
    let mut terms = Vec::new();
    for (spelling, value) in spellings.into_iter().zip(inputs) {
        let letters = spelling.matches(char::is_alphabetic).count();
        let labels = labels(spelling, value.rank().saturating_sub(letters));
        terms.push(Term {
            value,
            labels: labels.filter(|labels| labels.len() == value.rank()).ok_or_else(refusal)?,
        });
    }
    let mut all: Vec<_> = terms.iter().flat_map(|term| term.labels.clone()).collect();
    all.sort();
    let mut wanted = all.clone();
    wanted.dedup();
    let is_ellipsis = |label: &Label| matches!(label, Label::Ellipsis(_));
    match sides.next() {
        Some(spelling) => {
            wanted = labels(spelling, wanted.iter().filter(|label| is_ellipsis(label)).count())
                .ok_or_else(refusal)?
        }
        None => wanted.retain(|label| {
            is_ellipsis(label) || all.iter().filter(|&other| other == label).count() == 1
        }),
    }

    let mut result = terms.remove(0).with_diagonals()?;
    while !terms.is_empty() {
        let next = terms.remove(0).with_diagonals()?;
        let needed: Vec<_> =
            terms.iter().flat_map(|term| &term.labels).chain(&wanted).copied().collect();
        result = result.times(next, &needed)?;
    }
    let result = result.summed_but_for(&wanted);
    if result.labels.len() != wanted.len() {
        return Err(refusal().into());
    }
    Ok(result.in_order(&wanted))
}

/// Those of one `spelling`, in which `...` stands for so many axes.
fn labels(spelling: &str, in_ellipsis: usize) -> Option<Vec<Label>> {
    let letters = |text: &str| {
        text.chars()
            .map(|letter| letter.is_ascii_alphabetic().then_some(Label::Letter(letter)))
            .collect::<Option<Vec<_>>>()
    };
    let Some((before, after)) = spelling.split_once("...") else { return letters(spelling) };
    Some(
        [
            letters(before)?,
            (-(in_ellipsis as isize)..0).map(Label::Ellipsis).collect(),
            letters(after)?,
        ]
        .concat(),
    )
}

impl<'g> Term<'g> {
    fn axis_of(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&known| known == label)
    }

    fn in_order(&self, labels: &[Label]) -> Value<'g> {
        self.value.permute(signed(labels.iter().filter_map(|&label| self.axis_of(label))))
    }

    /// Two axes with one label become their diagonal.
    fn with_diagonals(mut self) -> Result<Self> {
        while let Some(second) =
            (0..self.labels.len()).find(|&axis| self.axis_of(self.labels[axis]) != Some(axis))
        {
            let label = self.labels[second];
            let (pair, others): (Vec<_>, Vec<_>) = (0..self.labels.len())
                .partition(|&axis| axis == second || Some(axis) == self.axis_of(label));
            let shape = shape_of(self.value)?;
            let length = shape[second];
            if shape[pair[0]] != length {
                return Err(misfit("a square for each diagonal", format_args!("{shape:?}")));
            }
            let flat: Vec<_> = others
                .iter()
                .map(|&axis| shape[axis])
                .chain([length.saturating_mul(length)])
                .collect();
            let squares =
                self.value.permute(signed(others.iter().chain(&pair).copied())).reshape(flat);
            let labels = others.iter().map(|&axis| self.labels[axis]).chain([label]).collect();
            self = Self { value: squares.slice_step(-1, .., length as isize + 1), labels };
        }
        Ok(self)
    }

    fn summed_but_for(self, kept: &[Label]) -> Self {
        let summed =
            signed((0..self.labels.len()).filter(|&axis| !kept.contains(&self.labels[axis])));
        let value = if summed.is_empty() { self.value } else { self.value.over(&summed[..]).sum() };
        Self {
            value,
            labels: self.labels.into_iter().filter(|label| kept.contains(label)).collect(),
        }
    }

    /// The product `[batch.., rows, inner]` by `[batch.., inner, columns]`, in which only the `needed` labels are left.
    fn times(self, other: Self, needed: &[Label]) -> Result<Self> {
        let left = self.summed_but_for(&[needed, &other.labels].concat());
        let right = other.summed_but_for(&[needed, &left.labels].concat());
        let (shared, rows): (Vec<_>, Vec<_>) =
            left.labels.iter().partition(|label| right.labels.contains(label));
        let (batch, inner): (Vec<Label>, Vec<_>) =
            shared.iter().partition(|label| needed.contains(label));
        let columns: Vec<_> =
            right.labels.iter().copied().filter(|label| !shared.contains(label)).collect();

        let shapes = [shape_of(left.value)?, shape_of(right.value)?];
        let size_of = |label: &Label| {
            let sizes = [&left, &right]
                .into_iter()
                .zip(&shapes)
                .filter_map(|(term, shape)| Some(shape[term.axis_of(*label)?]));
            sizes.into_iter().find(|&size| size != 1).unwrap_or(1)
        };
        let sizes = |labels: &[Label]| Vec::from_iter(labels.iter().map(size_of));
        let matrices = |term: &Self, first: &[Label], second: &[Label]| {
            let labels = [&batch, first, second].concat();
            let count = |labels: &[Label]| sizes(labels).into_iter().fold(1, usize::saturating_mul);
            term.in_order(&labels)
                .broadcast(sizes(&labels))
                .reshape([sizes(&batch), vec![count(first), count(second)]].concat())
        };
        let product = multiply(matrices(&left, &rows, &inner), matrices(&right, &inner, &columns))?;
        let labels = [batch.clone(), rows, columns].concat();
        Ok(Self { value: product.reshape(sizes(&labels)), labels })
    }
}
