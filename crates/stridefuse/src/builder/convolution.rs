//! Convolution, pooling and resizing.

use super::operand::Term;
use super::{Size, Value};
use crate::Interpolation;
use std::sync::Arc;
use stridefuse_ir::op::{
    Composite, Convolution, ConvolutionKind, PerSpatialAxis, Pooling, PoolingKind, Resize, Sliding,
};
use stridefuse_ir::{Axis, Op};

mod sealed {
    pub trait PerAxis {
        fn numbers(&self) -> &[usize];
    }
}

/// One number for all spatial axes, or an array or a slice with one for each. The trait is sealed.
pub trait PerAxis: sealed::PerAxis {}

impl<T: sealed::PerAxis> PerAxis for T {}

impl sealed::PerAxis for usize {
    fn numbers(&self) -> &[usize] {
        std::slice::from_ref(self)
    }
}

impl<const COUNT: usize> sealed::PerAxis for [usize; COUNT] {
    fn numbers(&self) -> &[usize] {
        self
    }
}

impl sealed::PerAxis for &[usize] {
    fn numbers(&self) -> &[usize] {
        self
    }
}

fn listed(numbers: impl PerAxis) -> PerSpatialAxis {
    PerSpatialAxis(numbers.numbers().into())
}

/// Where the windows of a convolution or of pooling lie. By default the stride and the dilation are 1, and there
/// is no padding.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Window(Sliding);

impl Window {
    /// The default.
    pub fn new() -> Self {
        Self::default()
    }

    /// The pixels from one window to the next.
    pub fn stride(self, stride: impl PerAxis) -> Self {
        Self(Sliding { stride: listed(stride), ..self.0 })
    }

    /// The pixels from one tap of a window to the next.
    pub fn dilation(self, dilation: impl PerAxis) -> Self {
        Self(Sliding { dilation: listed(dilation), ..self.0 })
    }

    /// The pixels of padding at both ends.
    pub fn padding(self, padding: impl PerAxis) -> Self {
        self.uneven_padding(padding.numbers(), padding.numbers())
    }

    /// The pixels of padding at each end.
    pub fn uneven_padding(self, before: impl PerAxis, after: impl PerAxis) -> Self {
        Self(Sliding { padding: listed(before), padding_after: listed(after), ..self.0 })
    }
}

/// Ops on images, which are `[batch, channels, pixels..]` with one to three spatial axes. Their order in memory
/// may be any.
impl<'g> Value<'g> {
    /// PyTorch's convolution with `weights` of `[out, channels / groups, taps..]`. The dtypes are those of
    /// [`Self::matmul`]. A result has the same bits in any batch, and on any layout, thread count and CPU.
    ///
    /// ```
    /// use stridefuse::{Graph, View, Window};
    ///
    /// let graph = Graph::new();
    /// let x = graph.input::<f32>("x", ("batch", 1, "length"));
    /// let weights = graph.input::<f32>("weights", (1, 1, 3));
    /// graph.output("y", x.conv(weights, &Window::new().stride(2).padding(1), 1).relu());
    ///
    /// let x = View::new(&[1.0f32, 2.0, 3.0, 4.0], &[1, 1, 4])?;
    /// let weights = View::new(&[1.0f32, 10.0, 100.0], &[1, 1, 3])?;
    /// assert_eq!(graph.compile()?.eval(&[x, weights])?[0].as_slice::<f32>()?, [210.0, 432.0]);
    /// # Ok::<(), stridefuse::Error>(())
    /// ```
    #[track_caller]
    pub fn conv(self, weights: Self, window: &Window, groups: usize) -> Self {
        let op = Convolution { kind: ConvolutionKind::Forward, sliding: window.0.clone(), groups };
        self.apply(Op::Convolution(Arc::new(op)), &[Term::Value(weights)])
    }

    /// The transpose of that, with `weights` of `[channels, out / groups, taps..]`. Each spatial axis of the result
    /// gets `output_padding` more pixels at its end, which must be less than the stride.
    #[track_caller]
    pub fn conv_transpose(
        self,
        weights: Self,
        window: &Window,
        groups: usize,
        output_padding: impl PerAxis,
    ) -> Self {
        let kind = ConvolutionKind::Transposed { output_padding: listed(output_padding) };
        let op = Convolution { kind, sliding: window.0.clone(), groups };
        self.apply(Op::Convolution(Arc::new(op)), &[Term::Value(weights)])
    }

    /// The greatest element of each window of this `size`. NaN passes on, and the padding never wins.
    #[track_caller]
    pub fn max_pool(self, size: impl PerAxis, window: &Window) -> Self {
        self.pool(PoolingKind::Max, size, window)
    }

    /// The mean of each window of this `size`. The padding is 0, and is left out of the count unless the
    /// mean `counts_padding`.
    #[track_caller]
    pub fn avg_pool(self, size: impl PerAxis, window: &Window, counts_padding: bool) -> Self {
        self.pool(PoolingKind::Average { counts_padding }, size, window)
    }

    #[track_caller]
    fn pool(self, kind: PoolingKind, size: impl PerAxis, window: &Window) -> Self {
        let op = Pooling { kind, size: listed(size), sliding: window.0.clone() };
        self.apply(Op::Composite(Composite::Pooling(Arc::new(op))), &[])
    }

    /// Gives any one `axis` another `length`. Linear resizing along two axes in turn is bilinear.
    #[track_caller]
    pub fn resize(self, axis: isize, length: impl Size, mode: Interpolation) -> Self {
        let resize =
            |length| Op::Composite(Composite::Resize(Resize { axis: Axis(axis), length, mode }));
        let op = length.dim().map(resize).map_err(|error| error.about("`resize`"));
        self.graph.try_apply(op, &[Term::Value(self)])
    }
}
