//! The attributes of convolutions, of pooling and of resizing.

use crate::named::named_enum;
use crate::{Axis, Dim};
use smallvec::SmallVec;

/// One number for each spatial axis, or one for all of them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PerSpatialAxis(pub SmallVec<[usize; 3]>);

impl PerSpatialAxis {
    /// The same number for every axis.
    pub fn all(number: usize) -> Self {
        Self(smallvec::smallvec![number])
    }

    /// That of the spatial axis with this number.
    pub fn of(&self, axis: usize) -> usize {
        self.0[if self.0.len() == 1 { 0 } else { axis }]
    }
}

/// How a kernel slides over the spatial axes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sliding {
    /// The pixels from one window to the next.
    pub stride: PerSpatialAxis,
    /// The pixels from one tap of a window to the next.
    pub dilation: PerSpatialAxis,
    /// The pixels of padding before the first one.
    pub padding: PerSpatialAxis,
    /// Those after the last.
    pub padding_after: PerSpatialAxis,
}

impl Default for Sliding {
    fn default() -> Self {
        Self {
            stride: PerSpatialAxis::all(1),
            dilation: PerSpatialAxis::all(1),
            padding: PerSpatialAxis::all(0),
            padding_after: PerSpatialAxis::all(0),
        }
    }
}

/// A convolution ties three tensors together, and each of them can be computed from the other two.
///
/// ```text
/// images   [batch, channels, pixels..]
/// weights  [features, channels / groups, taps..]
/// features [batch, features, windows..]
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Convolution {
    /// Which one this op computes.
    pub kind: ConvolutionKind,
    /// Where the windows lie.
    pub sliding: Sliding,
    /// Each group of features sees one group of channels.
    pub groups: usize,
}

/// See [`Convolution`]. The gradients of each kind are of the other kinds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ConvolutionKind {
    /// `conv(images, weights)` gives the features.
    Forward,
    /// `conv_transpose(features, weights)` gives the least images that have so many windows, and so many pixels
    /// more.
    Transposed {
        /// Those further pixels. They are fewer than the stride.
        output_padding: PerSpatialAxis,
    },
    /// `conv_transpose_like(features, weights, model)` gives images in the model's shape.
    TransposedLike,
    /// `conv_weights(images, features, model)` gives weights in the model's shape.
    Weights,
}

impl ConvolutionKind {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Forward => "conv",
            Self::Transposed { .. } => "conv_transpose",
            Self::TransposedLike => "conv_transpose_like",
            Self::Weights => "conv_weights",
        }
    }

    /// Whether it has a third operand, of which only the shape counts.
    pub fn has_model(&self) -> bool {
        matches!(self, Self::TransposedLike | Self::Weights)
    }
}

/// The greatest or the mean of each window of the axes from the third on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pooling {
    /// Which of them.
    pub kind: PoolingKind,
    /// The taps of a window.
    pub size: PerSpatialAxis,
    /// Where the windows lie.
    pub sliding: Sliding,
}

/// See [`Pooling`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PoolingKind {
    /// The padding is the least value of the dtype.
    Max,
    /// The padding is 0.
    Average {
        /// Whether the divisor counts it.
        counts_padding: bool,
    },
}

/// Another length for one axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resize {
    /// The axis.
    pub axis: Axis,
    /// Its new length.
    pub length: Dim,
    /// How the new elements come from the old.
    pub mode: Interpolation,
}

named_enum! {
    /// How `resize` makes `m` elements of `n`.
    #[non_exhaustive]
    pub enum Interpolation {
        /// Element `i` is the old element `floor(i * n / m)`.
        Nearest = "nearest",
        /// It lies between the two old elements around `(i + 0.5) * n / m - 0.5`.
        Linear = "linear",
        /// It lies between those around `i * (n - 1) / (m - 1)`, so the two ends stay as they are.
        LinearCorners = "linear_corners",
    }
}
