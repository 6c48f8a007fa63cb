//! The size of an axis, in each of the calls that a random graph is made for.

/// How many sets of lengths a graph with named dimensions is called at.
pub const CALLS: usize = 3;

/// A size that differs between the calls is spelled as a name.
#[derive(Clone, Copy, PartialEq)]
pub struct Size(pub [usize; CALLS]);

impl Size {
    pub const ONE: Self = Self::fixed(1);

    pub const fn fixed(size: usize) -> Self {
        Self([size; CALLS])
    }

    pub fn is_fixed(self) -> bool {
        self.least() == self.most()
    }

    pub fn least(self) -> usize {
        self.0.into_iter().fold(usize::MAX, usize::min)
    }

    pub fn most(self) -> usize {
        self.0.into_iter().fold(0, usize::max)
    }

    pub fn map(self, change: impl FnMut(usize) -> usize) -> Self {
        Self(self.0.map(change))
    }

    pub fn zip(self, other: Self, join: impl Fn(usize, usize) -> usize) -> Self {
        Self(std::array::from_fn(|call| join(self.0[call], other.0[call])))
    }

    pub fn product(sizes: impl IntoIterator<Item = Self>) -> Self {
        sizes.into_iter().fold(Self::ONE, |all, size| all.zip(size, usize::saturating_mul))
    }
}

/// `shape` with another size on one axis.
pub fn resized(shape: &[Size], axis: usize, size: Size) -> Vec<Size> {
    [&shape[..axis], &[size], &shape[axis + 1..]].concat()
}

pub fn broadcasts(from: &[Size], to: &[Size]) -> bool {
    let mut sizes = from.iter().rev().zip(to.iter().rev());
    from.len() <= to.len() && sizes.all(|(from, to)| *from == Size::ONE || from == to)
}
