//! Transposed convolutions, which are also the gradients of a convolution's images.

use super::WindowAxes;
use super::correlation::Correlation;
use crate::affine::gcd;
use crate::flow::expand::Expander;
use crate::flow::products::Weights;
use crate::flow::shaped::Shaped;
use crate::plan::Reason;
use crate::product::WindowAxis;
use stridefuse_ir::op::Convolution;
use stridefuse_ir::{Extents, Result};

impl Expander<'_> {
    /// A transposed convolution is a correlation of the features for each *phase* of its strides.
    pub(super) fn images(
        &mut self,
        op: &Convolution,
        features: &Shaped,
        weights: &Shaped,
        shape: &[usize],
    ) -> Result<Shaped> {
        let mut kernel = self.in_groups(weights, 0, op.groups)?.moved(2, 1)?;
        let has_phases = op.sliding.stride.0.iter().any(|&stride| stride > 1);
        if kernel.step(1) > 1 && has_phases {
            // From this copy, the phases take whole rows.
            let copy = self.flattened(&kernel.moved(1, shape.len())?);
            self.flow.materialise(copy.prim, Reason::Multiplied);
            kernel = copy.moved(shape.len(), 1)?;
        }
        let mut features = self.channels_last(features, op.groups)?;
        if has_phases {
            // All phases share one copy.
            features = self.contiguous(&features);
        }
        let images = self.phases(op, &features, &kernel, WindowAxes::new(), shape)?;
        self.channels_second(&images)
    }

    /// The images in one phase of each of the `axes` so far, and in all phases of the later ones.
    ///
    /// With a stride of 2, 3 taps and no padding, the even pixels get the taps 0 and 2, and the odd ones tap 1:
    ///
    /// ```text
    /// window 0   0 1 2
    /// window 1       0 1 2
    /// pixel      0 1 2 3 4
    /// ```
    fn phases(
        &mut self,
        op: &Convolution,
        features: &Shaped,
        kernel: &Shaped,
        axes: WindowAxes,
        shape: &[usize],
    ) -> Result<Shaped> {
        self.flow.check_steps()?;
        let axis = axes.len();
        if axis == shape.len() - 2 {
            let kernel = Weights::Plain(kernel.clone());
            return self.correlate(Correlation {
                images: features.clone(),
                kernel,
                axes,
                features: shape[1] / op.groups,
            });
        }
        let stride = op.sliding.stride.of(axis);
        let dilation = op.sliding.dilation.of(axis);
        let pixels = shape[2 + axis];
        let taps = kernel.shape()[3 + axis];
        // Every so many taps fall on the same phase.
        let period = stride / gcd(stride as i64, dilation as i64) as usize;
        let mut phase_shape: Extents =
            [shape[0]].into_iter().chain(axes.iter().map(|axis| axis.outputs)).collect();
        phase_shape.extend([pixels.div_ceil(stride), 1]);
        phase_shape
            .extend(shape[3 + axis..].iter().copied().chain([op.groups, shape[1] / op.groups]));

        let mut phases = Vec::new();
        for phase in 0..stride.min(pixels) {
            self.flow.spend(period.min(taps), 0);
            self.flow.check_steps()?;
            let distance = |tap: usize| {
                (phase + op.sliding.padding.of(axis)) as isize - (tap * dilation) as isize
            };
            let Some(first_tap) =
                (0..taps).take(period).find(|&tap| distance(tap) % stride as isize == 0)
            else {
                phases.push(self.filled(self.graph[self.node].dtype.carrier(), 0, &phase_shape)?);
                continue;
            };
            let windows = WindowAxis {
                length: features.shape()[1 + axis],
                outputs: pixels.div_ceil(stride),
                stride: 1,
                taps: (taps - first_tap).div_ceil(period),
                dilation: -((period * dilation / stride) as isize),
                first: distance(first_tap) / stride as isize,
            };
            let kernel = kernel.stepped(3 + axis, first_tap, windows.taps, period as isize)?;
            let axes = axes.iter().copied().chain([windows]).collect();
            let images = self.phases(op, features, &kernel, axes, shape)?;
            phases.push(self.reshape(&images, &phase_shape)?);
        }
        let side_by_side = self.concat(&Vec::from_iter(&phases), 2 + axis);
        phase_shape.remove(2 + axis);
        phase_shape[1 + axis] *= phases.len();
        Ok(self.reshape(&side_by_side, &phase_shape)?.narrow(1 + axis, 0, pixels))
    }
}
