//! What is known of the tensor in a slot.

use super::integers::Integers;
use std::sync::Arc;
use stridefuse::{Constant, DType, Graph, Result, Tensor, Value, View, bf16, f16};

/// What the elements of a tensor depend on. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dependence {
    File,
    /// Those of the call's arguments.
    Shapes,
    Data,
}

/// Where the elements of a tensor are.
#[derive(Clone)]
pub enum Elements {
    /// In the argument with this number.
    Argument(usize),
    /// In the model, for all calls.
    Stored(Arc<Tensor>),
    /// Likewise, but only products can read them.
    Packed(Constant),
    Computed(Arc<Tensor>),
    Integers(Integers),
}

/// A slot that has been written. Without elements, it is pending in the graph of the current stage.
#[derive(Clone)]
pub struct Known {
    pub dependence: Dependence,
    pub elements: Option<Elements>,
}

/// The elements of a tensor of any dtype, in row-major order. Integers are exact.
pub enum Numbers {
    Integers(Vec<i128>),
    Floats(Vec<f64>),
}

impl Numbers {
    pub fn of(view: &View) -> Result<Self> {
        fn all<T: stridefuse::Element + Into<U>, U>(view: &View) -> Result<Vec<U>> {
            Ok(view.to_vec::<T>()?.into_iter().map(T::into).collect())
        }
        Ok(match view.dtype() {
            DType::F16 => Self::Floats(all::<f16, _>(view)?),
            DType::BF16 => Self::Floats(all::<bf16, _>(view)?),
            DType::F32 => Self::Floats(all::<f32, _>(view)?),
            DType::F64 => Self::Floats(view.to_vec()?),
            DType::I8 => Self::Integers(all::<i8, _>(view)?),
            DType::I16 => Self::Integers(all::<i16, _>(view)?),
            DType::I32 => Self::Integers(all::<i32, _>(view)?),
            DType::U8 => Self::Integers(all::<u8, _>(view)?),
            DType::U16 => Self::Integers(all::<u16, _>(view)?),
            DType::U32 => Self::Integers(all::<u32, _>(view)?),
            DType::U64 => Self::Integers(all::<u64, _>(view)?),
            DType::Bool => Self::Integers(all::<bool, _>(view)?),
            _ => Self::Integers(all::<i64, _>(view)?),
        })
    }
}

/// The one element of `view` as a literal of rank 0, which the kernels have in their code.
pub fn literal<'g>(graph: &'g Graph, view: &View) -> Result<Value<'g>> {
    let dtype = view.dtype();
    Ok(match Numbers::of(view)? {
        Numbers::Floats(numbers) => graph.constant(dtype, numbers[0]),
        Numbers::Integers(numbers) if dtype == DType::Bool => {
            graph.constant(dtype, numbers[0] != 0)
        }
        Numbers::Integers(numbers) if dtype == DType::U64 => {
            graph.constant(dtype, numbers[0] as u64)
        }
        Numbers::Integers(numbers) => graph.constant(dtype, numbers[0] as i64),
    })
}
