//! What a plan depends on: the dtype, shape and strides of each tensor. Offsets and addresses are
//! not part of it.

use crate::{DType, Layout, View, ViewMut};
use rustc_hash::FxHasher;
use smallvec::SmallVec;
use std::hash::Hasher;
use stridefuse_plan::parts::{Part, Passing, Source};
use stridefuse_plan::ports::Port;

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

    /// The number of tensors.
    #[inline]
    pub fn len(self) -> usize {
        self.inputs.len() + self.targets.len()
    }

    /// The address of a port's element `[0, 0, ..]`.
    #[inline]
    pub fn address(self, port: usize) -> usize {
        match self.inputs.get(port) {
            Some(input) => input.origin().expose_provenance(),
            None => self.targets[port - self.inputs.len()].origin().expose_provenance(),
        }
    }
}

/// Equal for tensors that one [`Signature`] fits.
#[inline]
pub fn hash_of<'c>(tensors: impl Iterator<Item = (DType, &'c Layout)>) -> u64 {
    let mut hasher = FxHasher::default();
    for (_, layout) in tensors {
        let axes = layout.shape().iter().zip(layout.strides());
        for (&size, &stride) in axes.filter(|(size, _)| **size != 1) {
            hasher.write_usize(size);
            hasher.write_isize(stride);
        }
    }
    hasher.finish()
}

/// The dtype and layout of each tensor of a plan.
pub type Tensors<'c> = SmallVec<[(DType, &'c Layout); 16]>;

/// The tensors that `part` has, when the whole graph has `all`.
pub fn tensors_of<'c>(
    part: &'c Part,
    passing: &'c Passing,
    all: &[(DType, &'c Layout)],
) -> Tensors<'c> {
    let tensor = |(source, port): (&'c Source, &Port)| match source {
        Source::Passed(number) => (port.dtype, &passing.places[*number].layout),
        Source::Port(port) => all[*port],
    };
    part.sources.iter().zip(&part.ports).map(tensor).collect()
}

pub struct Signature(Vec<(DType, Axes)>);

/// The size and stride of each axis.
type Axes = SmallVec<[(usize, isize); 3]>;

impl Signature {
    pub fn of<'c>(tensors: impl Iterator<Item = (DType, &'c Layout)>) -> Self {
        let axes = |layout: &Layout| {
            layout.shape().iter().copied().zip(layout.strides().iter().copied()).collect()
        };
        Self(tensors.map(|(dtype, layout)| (dtype, axes(layout))).collect())
    }

    pub fn fits(&self, tensors: &Tensors) -> bool {
        self.0.len() == tensors.len()
            && self
                .0
                .iter()
                .zip(tensors)
                .all(|(known, &(dtype, layout))| fits(known, dtype, layout))
    }

    /// Whether the tensors of `call` fit, of which so many should be `inputs`.
    #[inline]
    pub fn matches(&self, inputs: usize, call: Call) -> bool {
        let (inputs, targets) = self.0.split_at(inputs);
        inputs.len() == call.inputs.len()
            && targets.len() == call.targets.len()
            && inputs
                .iter()
                .zip(call.inputs)
                .all(|(known, view)| fits(known, view.dtype(), view.layout()))
            && targets
                .iter()
                .zip(call.targets)
                .all(|(known, view)| fits(known, view.dtype(), view.layout()))
    }
}

#[inline]
fn fits((known, axes): &(DType, Axes), dtype: DType, layout: &Layout) -> bool {
    let shape = layout.shape();
    let strides = layout.strides();
    let axes = &axes[..];
    let same = |axis: usize| {
        shape[axis] == axes[axis].0 && (strides[axis] == axes[axis].1 || shape[axis] == 1)
    };
    *known == dtype && shape.len() == axes.len() && (0..axes.len()).all(same)
}
