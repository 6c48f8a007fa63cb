//! The size of one axis, as far as it is known before a call.

use crate::quoting::Name;
use crate::{Bindings, Result, limits};
use std::fmt::{self, Display};
use std::sync::Arc;

/// The size of one axis. Equal sizes have one form, so `==` compares them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Dim {
    /// A number.
    Fixed(usize),
    /// A number times one or more names, which are sorted.
    Named(usize, Arc<[Arc<str>]>),
    /// Two or more of those, each with other names. They are sorted by those, but a number is last.
    Sum(Arc<[Dim]>),
    /// A size that only a call can tell, such as that of a slice of a named axis. In the target of
    /// a reshape it is `-1`.
    Unknown,
}

impl Dim {
    /// The dimension that each call binds as `name`.
    pub fn named(name: &str) -> Self {
        Self::Named(1, Arc::new([name.into()]))
    }

    /// The size, if it is a number.
    pub fn fixed(&self) -> Option<usize> {
        if let Self::Fixed(size) = self { Some(*size) } else { None }
    }

    /// The name, if the dimension is nothing but one name.
    pub fn name(&self) -> Option<&Arc<str>> {
        match self {
            Self::Named(1, names) if names.len() == 1 => Some(&names[0]),
            _ => None,
        }
    }

    /// The names that the size depends on.
    pub fn names(&self) -> impl Iterator<Item = &Arc<str>> {
        self.terms().iter().flat_map(|term| term.factors().1)
    }

    fn terms(&self) -> &[Self] {
        if let Self::Sum(terms) = self { terms } else { std::slice::from_ref(self) }
    }

    /// The number and the names of a term.
    fn factors(&self) -> (usize, &[Arc<str>]) {
        match self {
            Self::Fixed(number) => (*number, &[]),
            Self::Named(number, names) => (*number, names),
            Self::Sum(_) | Self::Unknown => (0, &[]),
        }
    }

    /// The sum of these products. With too many terms or names it is left to the call.
    fn of_terms(terms: impl Iterator<Item = (usize, Vec<Arc<str>>)>) -> Self {
        let mut terms: Vec<_> = terms.filter(|(number, _)| *number != 0).collect();
        terms.iter_mut().for_each(|(_, names)| names.sort());
        terms.sort_by(|a, b| (a.1.is_empty(), &a.1).cmp(&(b.1.is_empty(), &b.1)));
        terms.dedup_by(|next, kept| {
            let is_like = next.1 == kept.1;
            kept.0 = kept.0.saturating_add(if is_like { next.0 } else { 0 });
            is_like
        });
        if terms.iter().map(|(_, names)| names.len()).sum::<usize>() > limits::RANK {
            return Self::Unknown;
        }
        let term = |(number, names): (usize, Vec<_>)| match names.is_empty() {
            true => Self::Fixed(number),
            false => Self::Named(number, names.into()),
        };
        match terms.len() {
            0 | 1 => terms.pop().map_or(Self::Fixed(0), term),
            _ => Self::Sum(terms.into_iter().map(term).collect()),
        }
    }

    /// The product. It saturates, and the limit on elements then refuses it.
    pub fn times(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Fixed(a), Self::Fixed(b)) => Self::Fixed(a.saturating_mul(*b)),
            (Self::Unknown, _) | (_, Self::Unknown) => Self::Unknown,
            _ => Self::of_terms(self.terms().iter().map(Self::factors).flat_map(
                |(a, first_names)| {
                    let others = other.terms().iter().map(Self::factors);
                    others
                        .map(move |(b, names)| (a.saturating_mul(b), [first_names, names].concat()))
                },
            )),
        }
    }

    /// The sum, saturating like [`Self::times`].
    pub fn plus(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Fixed(a), Self::Fixed(b)) => Self::Fixed(a.saturating_add(*b)),
            (Self::Unknown, _) | (_, Self::Unknown) => Self::Unknown,
            _ => {
                let terms = self.terms().iter().chain(other.terms()).map(Self::factors);
                Self::of_terms(terms.map(|(number, names)| (number, names.to_vec())))
            }
        }
    }

    /// The quotient, if it is whole under every binding and plain to see.
    pub fn over(&self, divisor: &Self) -> Option<Self> {
        let (by, by_names) = divisor.terms()[0].factors();
        let quotient = |term: &Self| {
            let number = term.factors().0;
            let mut names = term.factors().1.to_vec();
            for name in by_names {
                names.remove(names.iter().position(|other| other == name)?);
            }
            (by != 0 && number.is_multiple_of(by)).then(|| (number / by, names))
        };
        let quotients: Vec<_> = self.terms().iter().filter_map(quotient).collect();
        // Either each term holds the divisor, or one holds its first term.
        let each = quotients.iter().map(|term| Self::of_terms([term.clone()].into_iter()));
        let mut guesses = [Self::of_terms(quotients.iter().cloned())].into_iter().chain(each);
        guesses.find(|guess| {
            !quotients.is_empty() && *self != Self::Unknown && guess.times(divisor) == *self
        })
    }

    /// Whether the two differ under every binding that leaves them non-empty.
    pub fn differs_from(&self, other: &Self) -> bool {
        let is_term = |dim: &Self| matches!(dim, Self::Fixed(_) | Self::Named(..));
        is_term(self) && is_term(other) && self != other && self.factors().1 == other.factors().1
    }

    /// The dimension with its names replaced by their sizes.
    pub fn bind(&self, bindings: &Bindings) -> Result<Self> {
        if matches!(self, Self::Fixed(_) | Self::Unknown) {
            return Ok(self.clone());
        }
        let mut sum = 0usize;
        for (mut product, names) in self.terms().iter().map(Self::factors) {
            for name in names {
                product = product.saturating_mul(bindings.require(name)?);
            }
            sum = sum.saturating_add(product);
        }
        Ok(Self::Fixed(sum))
    }
}

impl Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => write!(f, "{size}"),
            Self::Named(factor, names) => {
                let number = (*factor != 1).then(|| factor.to_string());
                let names = names.iter().map(|name| Name(name).to_string());
                f.write_str(&Vec::from_iter(number.into_iter().chain(names)).join("*"))
            }
            Self::Sum(terms) => {
                f.write_str(&Vec::from_iter(terms.iter().map(Self::to_string)).join(" + "))
            }
            Self::Unknown => f.write_str("?"),
        }
    }
}

#[test]
fn arithmetic_on_sizes_is_that_on_numbers() {
    let rng = &mut fastrand::Rng::with_seed(0);
    let mut bindings = Bindings::default();
    let mut quotients = 0;
    for (name, size) in [("a", 7), ("b", 11), ("c", 13)] {
        bindings.bind(&name.into(), size);
    }
    let value = |dim: &Dim| dim.bind(&bindings).unwrap().fixed().unwrap();
    for _ in 0..2000 {
        let [x, y] = [(); 2].map(|()| {
            (0..rng.usize(1..3)).fold(Dim::Fixed(0), |sum, _| {
                let name = rng.choice(["a", "b", "c", ""]).filter(|name| !name.is_empty());
                sum.plus(&name.map_or(Dim::Fixed(1), Dim::named).times(&Dim::Fixed(rng.usize(..4))))
            })
        });
        assert_eq!((x.plus(&y), x.times(&y)), (y.plus(&x), y.times(&x)));
        assert_eq!(value(&x.plus(&y)), value(&x) + value(&y));
        assert_eq!(value(&x.times(&y)), value(&x) * value(&y));
        if let Some(quotient) = x.times(&y).over(&y) {
            assert_eq!(value(&quotient), value(&x), "{x} times {y}");
            quotients += 1;
        }
    }
    assert!(quotients > 1200, "{quotients}");
}
