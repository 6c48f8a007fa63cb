//! The ops, and the dtypes that each takes.

mod blocks;
mod composite;
mod convolution;
mod outcome;
mod tables;
mod views;

pub use blocks::{BitFields, BlockFormat, BlockLayout, Scaling};
pub use composite::{Composite, Function, Internal, NormOp};
pub use convolution::{
    Convolution, ConvolutionKind, Interpolation, PerSpatialAxis, Pooling, PoolingKind, Resize,
    Sliding,
};
pub use outcome::{Outcome, Tolerance};
pub use tables::{BinaryOp, ReduceOp, ScanOp, ScatterOp, UnaryOp};
pub use views::{End, Like, Pad, Padding, Slice, Windows};

use crate::rope::{Rope, Rotation};
use crate::{Axes, Axis, DType, Dim, Shape};
use std::sync::Arc;

/// A set of dtypes that an op takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    /// The four float types that have arithmetic.
    Floats,
    /// The eight integer types.
    Integers,
    /// Floats and integers.
    Numbers,
    /// Integers and `bool`.
    Bits,
    /// All of those.
    Any,
    /// Every dtype, the 8-bit floats included.
    Stored,
}

impl Domain {
    /// Whether `dtype` is in the set.
    pub fn contains(self, dtype: DType) -> bool {
        match self {
            Self::Stored => true,
            _ if dtype.is_float() && dtype.size() == 1 => false,
            Self::Floats => dtype.is_float(),
            Self::Integers => dtype.is_integer(),
            Self::Numbers => dtype != DType::Bool,
            Self::Bits => !dtype.is_float(),
            Self::Any => true,
        }
    }
}

/// What a node computes from its operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A tensor that each call supplies.
    Input(DType, Shape),
    /// A scalar, as the carrier bits of [`Literal::bits`](crate::Literal::bits).
    Constant(DType, u64),
    /// `op(x)`.
    Unary(UnaryOp),
    /// `op(a, b)`.
    Binary(BinaryOp),
    /// `select(condition, a, b)`.
    Select,
    /// `fma(a, b, c)`: `a * b + c`, rounded once.
    Fma,
    /// Converts the carried value, and rounds it to the dtype.
    Cast(DType),
    /// The same elements in logical order. One dimension may be [`Dim::Unknown`].
    Reshape(Shape),
    /// Axis `i` of the result is axis `axes[i]` of the operand.
    Permute(Vec<Axis>),
    /// Reverses an axis.
    Flip(Axis),
    /// Repeats the operand to a shape.
    Broadcast(Shape),
    /// A range along an axis.
    Slice(Slice),
    /// Joins one or more operands along an axis.
    Concat(Axis),
    /// See [`Like`].
    Like(Like),
    /// 0, 1, 2 and so on, each as a `cast` from `i64` would give it.
    Iota(DType, Dim),
    /// `iota_like(model)`: the `i64` indices of one of the model's axes, with size 1 on the others.
    IotaLike(Axis),
    /// Drops an axis of size 1.
    Squeeze(Axis),
    /// Inserts an axis of size 1, which has this place in the result.
    Unsqueeze(Axis),
    /// See [`Pad`].
    Pad(Pad),
    /// See [`Windows`].
    Windows(Windows),
    /// The same bytes, little-endian. The last axis scales with the width.
    Bitcast(DType),
    /// `gather(table, indices)`: the slices of an axis that the indices name.
    Gather(Axis),
    /// `take_along(x, indices)`: one element along an axis for each index. Other axes broadcast.
    TakeAlong(Axis),
    /// `op(x, indices, values)`.
    Scatter(ScatterOp, Axis),
    /// Reduces axes, which stay with size 1.
    Reduce(ReduceOp, Axes),
    /// Joins each element of an axis with all before it.
    Scan(ScanOp, Axis),
    /// The indices that sort an axis, descending if so. Equals keep their order.
    Argsort(Axis, bool),
    /// So many of the first indices of the descending [`Self::Argsort`].
    TopK(Axis, usize),
    /// `matmul(a, b)`, as in NumPy.
    Matmul,
    /// `quantized_linear(x, blocks)`: `x`, rounded to bytes, times the transpose of the blocks' values.
    QuantizedLinear(BlockFormat),
    /// See [`Convolution`].
    Convolution(Arc<Convolution>),
    /// See [`Composite`].
    Composite(Composite),
    /// See [`Internal`].
    Internal(Internal),
    /// `rope(x, cos, sin)`. Each product and each sum is rounded.
    Rope(Rotation),
    /// `rope_at(x, positions)`: `rope` with tables computed in `f64` and rounded to the carrier.
    RopeAt(Arc<Rope>),
}

impl Op {
    /// The spelling in the text form.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Input(..) => "input",
            Self::Constant(..) => "constant",
            Self::Unary(op) => op.name(),
            Self::Binary(op) => op.name(),
            Self::Select => "select",
            Self::Fma => "fma",
            Self::Cast(_) => "cast",
            Self::Reshape(_) => "reshape",
            Self::Permute(_) => "permute",
            Self::Flip(_) => "flip",
            Self::Broadcast(_) => "broadcast",
            Self::Slice(_) => "slice",
            Self::Concat(_) => "concat",
            Self::Like(Like::Reshape) => "reshape_like",
            Self::Like(Like::Broadcast) => "broadcast_like",
            Self::Like(Like::Repeats) => "repeats",
            Self::Like(Like::Unslice(_)) => "unslice",
            Self::Like(Like::Part(_)) => "part",
            Self::Iota(..) => "iota",
            Self::IotaLike(_) => "iota_like",
            Self::Squeeze(_) => "squeeze",
            Self::Unsqueeze(_) => "unsqueeze",
            Self::Pad(_) => "pad",
            Self::Windows(_) => "windows",
            Self::Bitcast(_) => "bitcast",
            Self::Gather(_) => "gather",
            Self::TakeAlong(_) => "take_along",
            Self::Scatter(op, _) => op.name(),
            Self::Scan(op, _) => op.name(),
            Self::Argsort(..) => "argsort",
            Self::TopK(..) => "top_k",
            Self::Matmul => "matmul",
            Self::QuantizedLinear(_) => "quantized_linear",
            Self::Convolution(op) => op.kind.name(),
            Self::Composite(op) => op.name(),
            Self::Reduce(op, _) => op.name(),
            Self::Internal(op) => op.name(),
            Self::Rope(_) => "rope",
            Self::RopeAt(_) => "rope_at",
        }
    }

    /// How many operands the op takes, or `None` for one or more.
    pub fn arity(&self) -> Option<usize> {
        Some(match self {
            Self::Concat(_) | Self::Like(Like::Part(_)) => return None,
            Self::Like(_) | Self::Matmul | Self::QuantizedLinear(_) => 2,
            Self::Input(..) | Self::Constant(..) | Self::Iota(..) => 0,
            Self::Binary(_) | Self::Gather(_) | Self::TakeAlong(_) | Self::RopeAt(_) => 2,
            Self::Pad(Pad { mode: Padding::Constant, .. }) => 2,
            Self::Scatter(..) | Self::Select | Self::Fma | Self::Rope(_) => 3,
            Self::Convolution(op) => 2 + usize::from(op.kind.has_model()),
            Self::Composite(op) => op.arity(),
            _ => 1,
        })
    }

    /// Those of `operands` whose values the op reads, which is all but models.
    pub fn data_operands<'a, T>(&self, operands: &'a [T]) -> &'a [T] {
        match self {
            Self::Like(_) => &operands[..1],
            Self::Convolution(_) => &operands[..2],
            Self::IotaLike(_) => &[],
            _ => operands,
        }
    }

    /// The place of the operand that is an integer whatever the others are: indices, positions or a seed.
    pub fn integer_operand(&self) -> Option<usize> {
        match self {
            Self::Composite(Composite::Random(_)) => Some(0),
            Self::Gather(_) | Self::TakeAlong(_) | Self::Scatter(..) | Self::RopeAt(_) => Some(1),
            Self::Composite(Composite::Updated(_) | Composite::UpdatedRows(_)) => Some(2),
            _ => None,
        }
    }

    /// Whether each element of the result is a function of that element of each operand.
    pub fn is_elementwise(&self) -> bool {
        use Composite::{Clamp, Function, LeakyRelu};
        match self {
            Self::Unary(_) | Self::Binary(_) | Self::Select | Self::Fma | Self::Cast(_) => true,
            Self::Composite(op) => matches!(op, Function(_) | Clamp | LeakyRelu(_)),
            Self::Internal(op) => matches!(op, Internal::Carried(_)),
            _ => false,
        }
    }

    /// Whether the result is the operand's elements in their order, under another shape.
    pub fn is_reshape(&self) -> bool {
        matches!(self, Self::Reshape(_) | Self::Squeeze(_) | Self::Unsqueeze(_))
    }

    /// Whether a store can write through it.
    pub fn is_writable_view(&self) -> bool {
        self.is_reshape() || matches!(self, Self::Slice(_) | Self::Permute(_) | Self::Flip(_))
    }

    /// Whether strides over its one operand can give the result, at least for some strides.
    pub fn is_view(&self) -> bool {
        self.is_writable_view() || matches!(self, Self::Broadcast(_) | Self::Windows(_))
    }

    /// The sizes that stand in its attributes.
    pub fn sizes(&self) -> Vec<&Dim> {
        match self {
            Self::Input(_, dims) | Self::Reshape(dims) | Self::Broadcast(dims) => {
                dims.iter().collect()
            }
            Self::Composite(Composite::Random(dims)) => dims.iter().collect(),
            Self::Iota(_, length) => vec![length],
            Self::Composite(Composite::Resize(resize)) => vec![&resize.length],
            Self::Slice(slice) | Self::Like(Like::Unslice(slice)) => slice.sizes().collect(),
            _ => Vec::new(),
        }
    }

    /// The same op, with each fixed size in its attributes replaced. The ends of a slice count if they are not negative.
    pub fn with_fixed_sizes(&self, mut replace: impl FnMut(usize) -> Dim) -> Self {
        let mut op = self.clone();
        let mut replace_in = |size: &mut Dim| {
            if let Some(fixed) = size.fixed() {
                *size = replace(fixed);
            }
        };
        match &mut op {
            Self::Input(_, dims)
            | Self::Reshape(dims)
            | Self::Broadcast(dims)
            | Self::Composite(Composite::Random(dims)) => dims.iter_mut().for_each(replace_in),
            Self::Iota(_, length) => replace_in(length),
            Self::Composite(Composite::Resize(resize)) => replace_in(&mut resize.length),
            Self::Slice(slice) | Self::Like(Like::Unslice(slice)) => {
                for end in slice.start.iter_mut().chain(&mut slice.stop) {
                    if let End::Index(index @ 0..) = *end {
                        *end = replace(index as usize).into();
                    }
                }
            }
            _ => {}
        }
        op
    }

    /// The dtypes that the op takes as data, which leaves conditions and indices aside.
    pub fn domain(&self) -> Domain {
        match self {
            Self::Unary(op) => op.domain(),
            Self::Binary(op) => op.domain(),
            Self::Reduce(ReduceOp::Sum | ReduceOp::Prod, _)
            | Self::Scatter(ScatterOp::IndexAdd | ScatterOp::Add, _)
            | Self::Scan(..)
            | Self::Fma
            | Self::Matmul
            | Self::Convolution(_)
            | Self::Iota(..) => Domain::Numbers,
            Self::Reduce(ReduceOp::Mean | ReduceOp::Peak, _)
            | Self::Rope(_)
            | Self::RopeAt(_)
            | Self::QuantizedLinear(_) => Domain::Floats,
            Self::Reduce(..) | Self::Argsort(..) | Self::TopK(..) => Domain::Any,
            Self::Composite(op) => op.domain(),
            _ => Domain::Stored,
        }
    }

    /// What the op gives for floats, if it is a row of a table.
    pub fn outcome(&self) -> Option<Outcome> {
        match self {
            Self::Unary(op) => Some(op.outcome()),
            Self::Binary(op) => Some(op.outcome()),
            _ => None,
        }
    }

    /// Whether the op tests its operands and gives `bool`.
    pub fn is_predicate(&self) -> bool {
        self.outcome() == Some(Outcome::Test)
            || *self == Self::Composite(Composite::Function(Function::SignBit))
    }
}
