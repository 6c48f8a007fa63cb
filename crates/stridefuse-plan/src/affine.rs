//! Indices as affine functions of loop counters.
//!
//! The planner knows an element of a value by one number, its row-major index. A view is a [`Map`]
//! from that number to its source's. Applying one takes a division and a remainder, which are
//! affine only if the loops line up with the divisor. Where they do not, an [`Obstacle`] says how
//! to change the loops so that they do. No division is left for run time.

#[cfg(test)]
pub mod tests;

use smallvec::SmallVec;
use stridefuse_ir::Layout;
use stridefuse_ir::layout::runs;

/// One number for each loop, outermost first.
pub type PerLoop = SmallVec<[i64; 6]>;

/// `offset + strides[0] * i0 + strides[1] * i1 + ..`
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Affine {
    pub offset: i64,
    pub strides: PerLoop,
}

/// A change to one loop that brings an index closer to being affine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// Make two nested loops of it, the inner one of this extent.
    Split { at: usize, inner: i64 },
    /// Run its first iterations apart from the rest.
    Cut { at: usize, first: i64 },
}

impl Affine {
    /// The lowest and the highest value within these loop `extents`.
    pub fn range(&self, extents: &[i64]) -> (i64, i64) {
        let reaches =
            self.strides.iter().zip(extents).map(|(stride, extent)| stride * (extent - 1));
        reaches.fold((self.offset, self.offset), |(low, high), reach| {
            (low + reach.min(0), high + reach.max(0))
        })
    }

    /// Adds `factor` times `other`.
    pub fn add_scaled(&mut self, other: &Self, factor: i64) {
        self.offset += other.offset * factor;
        self.strides
            .iter_mut()
            .zip(&other.strides)
            .for_each(|(stride, added)| *stride += added * factor);
    }

    /// Equal to `self` modulo `divisor`, with every term smaller than it.
    pub fn reduced(&self, divisor: i64) -> Self {
        let strides = self.strides.iter().map(|stride| stride % divisor).collect();
        Self { offset: self.offset.rem_euclid(divisor), strides }
    }

    /// The quotient and the remainder.
    ///
    /// `12i + j` over 4, with `j` in `0..4`, is `3i` and `j`. With `j` in `0..12` the remainder would
    /// wrap, so the obstacle is to split that loop into 3 by 4. With `j` in `0..10` it is to cut off
    /// the first 8, which can then be split.
    pub fn div_rem(&self, divisor: i64, extents: &[i64]) -> Result<(Self, Self), Obstacle> {
        let remainder = self.reduced(divisor);
        let (low, high) = remainder.range(extents);
        if low >= 0 && high < divisor {
            let strides = self.strides.iter().map(|stride| stride / divisor).collect();
            return Ok((Self { offset: self.offset.div_euclid(divisor), strides }, remainder));
        }
        for (at, (&stride, &extent)) in remainder.strides.iter().zip(extents).enumerate() {
            let period = divisor / gcd(divisor, stride.abs());
            if stride != 0 && period < extent {
                return Err(match extent % period {
                    0 => Obstacle::Split { at, inner: period },
                    rest => Obstacle::Cut { at, first: extent - rest },
                });
            }
        }
        Err(remainder.exit(0, divisor, extents))
    }

    /// The cut at which the index, which starts within `low..high`, first leaves that range.
    pub fn exit(&self, low: i64, high: i64, extents: &[i64]) -> Obstacle {
        let at = (0..extents.len())
            .max_by_key(|&at| self.strides[at].abs())
            .expect("a constant stays in range");
        let mut others = self.clone();
        let stride = std::mem::take(&mut others.strides[at]);
        let first = match others.range(extents) {
            (least, most) if least < low || most >= high => 1,
            (_, most) if stride > 0 => (high - 1 - most) / stride + 1,
            (least, _) => (least - low) / -stride + 1,
        };
        Obstacle::Cut { at, first }
    }
}

/// The least common multiple of two positive numbers, or `i64::MAX` if that is larger.
pub fn lcm(a: i64, b: i64) -> i64 {
    (a / gcd(a, b)).saturating_mul(b)
}

/// The greatest common divisor.
pub fn gcd(mut a: i64, mut b: i64) -> i64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

/// A view, from the row-major index of its elements to their positions in its source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Map {
    /// Sizes and strides, outermost first.
    runs: SmallVec<[(usize, isize); 6]>,
    offset: i64,
}

impl From<&Layout> for Map {
    fn from(layout: &Layout) -> Self {
        Self { runs: runs(layout), offset: layout.offset() as i64 }
    }
}

/// As `[size:stride, ..]+offset`.
impl std::fmt::Display for Map {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let runs: Vec<_> =
            self.runs.iter().map(|(size, stride)| format!("{size}:{stride}")).collect();
        write!(f, "[{}]", runs.join(", "))?;
        if self.offset == 0 { Ok(()) } else { write!(f, "+{}", self.offset) }
    }
}

impl Map {
    /// How far the row-major index moves along the axis that is fastest in the source.
    pub fn fastest(&self) -> usize {
        let moving = self.runs.iter().enumerate().filter(|(_, (_, stride))| *stride != 0);
        let fastest = moving.min_by_key(|(_, (_, stride))| stride.unsigned_abs());
        fastest.map_or(1, |(at, _)| self.runs[at + 1..].iter().map(|&(size, _)| size).product())
    }

    /// Whether it is the first `len` elements of its source, in their order.
    pub fn is_identity(&self, len: i64) -> bool {
        self.offset == 0
            && (self.runs[..] == [(len as usize, 1)] || self.runs.is_empty() && len == 1)
    }

    /// Whether it has each of the first `len` elements of its source once, with no axis backwards.
    pub fn is_permutation(&self, len: i64) -> bool {
        let mut runs = self.runs.clone();
        runs.sort_by_key(|&(_, stride)| stride);
        let covered = runs.iter().try_fold(1, |covered, &(size, stride)| {
            (stride as i64 == covered).then(|| covered * size as i64)
        });
        self.offset == 0 && covered == Some(len)
    }

    /// Where it starts in its source, if it is consecutive elements of that.
    pub fn start_of_run(&self) -> Option<i64> {
        matches!(self.runs[..], [(_, 1)]).then_some(self.offset)
    }

    /// The elements after which the view's pattern repeats, one stride further on.
    pub fn period(&self) -> i64 {
        self.runs.iter().skip(1).map(|&(size, _)| size as i64).product()
    }

    /// The position of element `index` of the view.
    pub fn apply(&self, index: &Affine, extents: &[i64]) -> Result<Affine, Obstacle> {
        let mut position =
            Affine { offset: self.offset, strides: PerLoop::from_elem(0, extents.len()) };
        let Some((&(_, outermost), inner)) = self.runs.split_first() else { return Ok(position) };
        let mut rest = None;
        for &(size, stride) in inner.iter().rev() {
            let (quotient, digit) = rest.as_ref().unwrap_or(index).div_rem(size as i64, extents)?;
            position.add_scaled(&digit, stride as i64);
            rest = Some(quotient);
        }
        position.add_scaled(rest.as_ref().unwrap_or(index), outermost as i64);
        Ok(position)
    }
}

/// A shape as three axes: one of its own, and all those before and after that, flattened. Around axis 1,
/// `[2, 3, 4, 5]` is `[2, 3, 20]`.
#[derive(Clone, Copy, Debug)]
pub struct Around {
    pub before: usize,
    pub length: usize,
    pub after: usize,
}

impl Around {
    pub fn new(shape: &[usize], axis: usize) -> Self {
        let before = shape[..axis].iter().product();
        let after = shape[axis + 1..].iter().product();
        Self { before, length: shape[axis], after }
    }

    /// `len` elements, with no axis in the middle.
    pub fn flat(len: usize) -> Self {
        Self { before: len, length: 1, after: 1 }
    }

    pub fn shape(self) -> [usize; 3] {
        [self.before, self.length, self.after]
    }
}

/// A box of iterations, and the row-major index that each has in the whole.
#[derive(Clone, Debug)]
pub struct Space {
    /// Each at least 2.
    pub extents: PerLoop,
    pub index: Affine,
    /// The loop that a reduction runs along. It is never split or cut, as that would change the
    /// order of a sum.
    pub fold: Option<usize>,
}

impl Space {
    /// All of a shape of three axes, with a reduction along the middle one unless its size is 1.
    pub fn whole(extents: Around) -> Self {
        let [before, fold, after] = extents.shape().map(|extent| extent as i64);
        let index = Affine { offset: 0, strides: PerLoop::from_slice(&[fold * after, after, 1]) };
        Self {
            extents: PerLoop::from_slice(&[before, fold, after]),
            index,
            fold: (fold > 1).then_some(1),
        }
        .tidy()
    }

    /// The number of iterations.
    pub fn len(&self) -> i64 {
        self.extents.iter().product()
    }

    /// See [`Obstacle::Split`].
    pub fn split(mut self, at: usize, inner: i64) -> Self {
        self.extents[at] /= inner;
        self.extents.insert(at + 1, inner);
        self.index.strides.insert(at, self.index.strides[at] * inner);
        self.fold = self.fold.map(|fold| fold + usize::from(fold > at));
        self
    }

    /// See [`Obstacle::Cut`].
    pub fn cut(mut self, at: usize, first: i64) -> [Self; 2] {
        let mut rest = self.clone();
        self.extents[at] = first;
        rest.extents[at] -= first;
        rest.index.offset += first * rest.index.strides[at];
        [self.tidy(), rest.tidy()]
    }

    fn tidy(mut self) -> Self {
        while let Some(at) = self.extents.iter().position(|&extent| extent == 1) {
            self.extents.remove(at);
            self.index.strides.remove(at);
            self.fold = self.fold.map(|fold| fold - usize::from(fold > at));
        }
        self
    }
}
