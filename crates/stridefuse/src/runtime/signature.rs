//! What a plan depends on: the dtype, shape and strides of each tensor. Offsets and addresses are
//! not part of it.

use crate::{DType, Layout, View, ViewMut};
use rustc_hash::FxHasher;
use std::hash::Hasher;

/// The tensors of one call, in the order of the ports.
#[derive(Clone, Copy)]
pub struct Call<'c, 'a, 'b> {
    pub inputs: &'c [View<'a>],
    pub targets: &'c [ViewMut<'b>],
}

impl<'c> Call<'c, '_, '_> {
    /// The dtype and layout of each tensor.
    #[inline]
    pub fn tensors(self) -> impl Iterator<Item = (DType, &'c Layout)> {
        let inputs = self.inputs.iter().map(|view| (view.dtype(), view.layout()));
        inputs.chain(self.targets.iter().map(|view| (view.dtype(), view.layout())))
    }

    /// Equal for calls that one [`Signature`] matches.
    pub fn hash(self) -> u64 {
        let mut hasher = FxHasher::default();
        for (_, layout) in self.tensors() {
            for (&size, &stride) in
                layout.shape().iter().zip(layout.strides()).filter(|(size, _)| **size != 1)
            {
                hasher.write_usize(size);
                hasher.write_isize(stride);
            }
        }
        hasher.finish()
    }
}

pub struct Signature {
    inputs: usize,
    /// The dtype and rank of each tensor.
    tensors: Vec<(DType, usize)>,
    /// The size and stride of each axis of each tensor.
    axes: Vec<(usize, isize)>,
}

impl Signature {
    pub fn of(call: Call) -> Self {
        let axes = call.tensors().flat_map(|(_, layout)| {
            layout.shape().iter().copied().zip(layout.strides().iter().copied())
        });
        let tensors = call.tensors().map(|(dtype, layout)| (dtype, layout.rank()));
        Self { inputs: call.inputs.len(), tensors: tensors.collect(), axes: axes.collect() }
    }

    #[inline]
    pub fn matches(&self, call: Call) -> bool {
        if call.inputs.len() != self.inputs
            || call.inputs.len() + call.targets.len() != self.tensors.len()
        {
            return false;
        }
        let (mut tensors, mut axes) = (self.tensors.iter(), self.axes.iter());
        call.tensors().all(|(dtype, layout)| {
            let same = |((&size, &stride), &known): ((&usize, &isize), &(usize, isize))| {
                size == known.0 && (stride == known.1 || size == 1)
            };
            tensors.next() == Some(&(dtype, layout.rank()))
                && layout.shape().iter().zip(layout.strides()).zip(&mut axes).all(same)
        })
    }
}
