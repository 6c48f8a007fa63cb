//! Reductions, with their axes kept or dropped.

use super::Value;
use stridefuse_ir::op::{Composite, ReduceOp, ScanOp};
use stridefuse_ir::{self as ir, Axis, Op, Real};

mod sealed {
    pub trait Axes {
        fn axes(&self) -> &[isize];
    }
}

/// One axis, or an array or a slice of them. The trait is sealed.
pub trait Axes: sealed::Axes {}

impl<T: sealed::Axes> Axes for T {}

impl sealed::Axes for isize {
    fn axes(&self) -> &[isize] {
        std::slice::from_ref(self)
    }
}

impl<const COUNT: usize> sealed::Axes for [isize; COUNT] {
    fn axes(&self) -> &[isize] {
        self
    }
}

impl sealed::Axes for &[isize] {
    fn axes(&self) -> &[isize] {
        self
    }
}

/// A value and some of its axes, which a reduction drops. [`Value::over`] makes one.
#[derive(Clone, Debug)]
#[must_use = "it does nothing until it is reduced"]
pub struct Over<'g> {
    value: Value<'g>,
    axes: ir::Axes,
    keeps: bool,
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $method:ident($($argument:ident: $type:ty)?) = |$axes:ident| $op:expr;)*) => {
        /// Reductions. **The axis stays**, with size 1, so that the result broadcasts against this
        /// value. [`Self::over`] drops it, and takes several.
        impl Value<'_> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(self, axis: isize $(, $argument: $type)?) -> Self {
                self.over(axis).keep().$method($($argument)?)
            }
        )*}

        impl<'g> Over<'g> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(self $(, $argument: $type)?) -> Value<'g> {
                let $axes = self.axes.clone();
                self.reduce($op)
            }
        )*}
    };
}

reductions! {
    /// The sum, in a fixed order. An empty sum is 0.
    sum() = |axes| Op::Reduce(ReduceOp::Sum, axes);
    /// The product, in the order of the sum. An empty product is 1.
    prod() = |axes| Op::Reduce(ReduceOp::Prod, axes);
    /// The mean. An empty mean is NaN.
    mean() = |axes| Op::Reduce(ReduceOp::Mean, axes);
    /// The greatest element, of at least one. NaN passes on.
    amax() = |axes| Op::Reduce(ReduceOp::Amax, axes);
    /// The least element, of at least one. NaN passes on.
    amin() = |axes| Op::Reduce(ReduceOp::Amin, axes);
    /// The `i64` index along one axis of the first NaN, or else of the first of the greatest elements.
    argmax() = |axes| Op::Reduce(ReduceOp::Argmax, axes);
    /// The `i64` index along one axis of the first NaN, or else of the first of the least elements.
    argmin() = |axes| Op::Reduce(ReduceOp::Argmin, axes);
    /// The sum of the squared distances from the mean, over the count less `correction`.
    var(correction: f64) = |axes| Op::Composite(Composite::Var(axes, Real(correction)));
    /// `log(sum(exp(x)))`, finite wherever the true value is.
    logsumexp() = |axes| Op::Composite(Composite::LogSumExp(axes));
}

impl<'g> Value<'g> {
    /// The start of a reduction that drops these `axes`.
    ///
    /// ```
    /// let graph = stridefuse::Graph::new();
    /// let x = graph.input::<f32>("x", ("batch", 64, 28, 28));
    /// assert_eq!(format!("{:?}", x.over([0, 2, 3]).mean().shape()), "[64]");
    /// assert_eq!(format!("{:?}", x.over([2, 3]).keep().amax().shape()), "[batch, 64, 1, 1]");
    /// ```
    pub fn over(self, axes: impl Axes) -> Over<'g> {
        Over { value: self, axes: axes.axes().iter().copied().map(Axis).collect(), keeps: false }
    }

    /// Inclusive running sums along `axis`. An element does not depend on how many follow it.
    #[track_caller]
    pub fn cumsum(self, axis: isize) -> Self {
        self.apply(Op::Scan(ScanOp::Sum, Axis(axis)), &[])
    }

    /// Inclusive running products along `axis`, multiplied in turn.
    #[track_caller]
    pub fn cumprod(self, axis: isize) -> Self {
        self.apply(Op::Scan(ScanOp::Product, Axis(axis)), &[])
    }

    /// The greatest element so far along `axis`. From a NaN on it is NaN.
    #[track_caller]
    pub fn cummax(self, axis: isize) -> Self {
        self.apply(Op::Scan(ScanOp::Max, Axis(axis)), &[])
    }

    /// The least element so far along `axis`. From a NaN on it is NaN.
    #[track_caller]
    pub fn cummin(self, axis: isize) -> Self {
        self.apply(Op::Scan(ScanOp::Min, Axis(axis)), &[])
    }

    /// [`Self::over`] for the axes of a node, which stay.
    pub(super) fn along(self, axes: &[Axis]) -> Over<'g> {
        Over { value: self, axes: axes.into(), keeps: true }
    }
}

impl<'g> Over<'g> {
    /// Keeps the axes, with size 1.
    pub fn keep(self) -> Self {
        Self { keeps: true, ..self }
    }

    #[track_caller]
    fn reduce(self, op: Op) -> Value<'g> {
        let mut reduced = self.value.apply(op, &[]);
        // If the axes are wrong, the graph has failed by now.
        let dropped = ir::positions(&self.axes, self.value.rank()).unwrap_or_default();
        for &axis in dropped.iter().rev().filter(|_| !self.keeps) {
            reduced = reduced.squeeze(axis as isize);
        }
        reduced
    }
}
