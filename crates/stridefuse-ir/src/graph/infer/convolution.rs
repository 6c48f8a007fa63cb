//! The shape rules of convolutions and of pooling.

use super::Type;
use super::shapes::misfit;
use crate::op::{Convolution, ConvolutionKind, PerSpatialAxis, Pooling, Sliding};
use crate::{Dim, Error, ErrorKind, List, Result, Shape, limits};

/// The batch and the channels come before the spatial axes.
const LEADING: usize = 2;

pub(super) fn convolution(op: &Convolution, operands: &[Type]) -> Result<Shape> {
    let rank = operands[0].shape.len();
    check_rank(rank, operands[0].shape)?;
    if let Some(other) = operands.iter().find(|operand| operand.shape.len() != rank) {
        let found = format!("{} and {}", List(operands[0].shape), List(other.shape));
        return Err(misfit("operands of one rank", found));
    }
    check_sliding(&op.sliding, rank)?;
    check_numbers("groups", &PerSpatialAxis::all(op.groups), rank, 1)?;
    let first = operands[0].shape;
    let second = operands[1].shape;
    match &op.kind {
        ConvolutionKind::Forward => features(op, first, second),
        ConvolutionKind::Transposed { output_padding } => images(op, first, second, output_padding),
        ConvolutionKind::TransposedLike => {
            let images = operands[2].shape;
            check_features(first, &features(op, images, second)?).map(|()| images.into())
        }
        ConvolutionKind::Weights => {
            let weights = operands[2].shape;
            check_features(second, &features(op, first, weights)?).map(|()| weights.into())
        }
    }
}

pub(super) fn pooling(op: &Pooling, images: &[Dim]) -> Result<Shape> {
    check_rank(images.len(), images)?;
    check_sliding(&op.sliding, images.len())?;
    check_numbers("size", &op.size, images.len(), 1)?;
    let mut shape = Shape::from(images);
    for (axis, size) in shape[LEADING..].iter_mut().enumerate() {
        *size = windows(&op.sliding, axis, size, &Dim::Fixed(op.size.of(axis)))?;
    }
    Ok(shape)
}

fn check_rank(rank: usize, shape: &[Dim]) -> Result<()> {
    if (LEADING + 1..=LEADING + 3).contains(&rank) {
        return Ok(());
    }
    Err(misfit("a batch, channels, and one to three spatial axes", List(shape)))
}

fn check_sliding(sliding: &Sliding, rank: usize) -> Result<()> {
    check_numbers("stride", &sliding.stride, rank, 1)?;
    check_numbers("dilation", &sliding.dilation, rank, 1)?;
    check_numbers("padding", &sliding.padding, rank, 0)?;
    check_numbers("padding_after", &sliding.padding_after, rank, 0)
}

fn check_numbers(
    name: &str,
    PerSpatialAxis(numbers): &PerSpatialAxis,
    rank: usize,
    least: usize,
) -> Result<()> {
    let axes = rank - LEADING;
    if numbers.len() != 1 && numbers.len() != axes {
        let expected = format!("one `{name}`, or one for each of {axes} spatial axes");
        return Err(Error::new(ErrorKind::Graph, expected, List(numbers)));
    }
    let allowed = least..=limits::CONVOLUTION_ATTRIBUTE;
    match numbers.iter().find(|number| !allowed.contains(number)) {
        Some(number) => {
            Err(Error::new(ErrorKind::Graph, format_args!("`{name}` in {allowed:?}"), number))
        }
        None => Ok(()),
    }
}

/// The pixels from the first tap of a window to the last, if that is known.
fn reach(sliding: &Sliding, axis: usize, taps: &Dim) -> Result<Option<usize>> {
    match taps.fixed() {
        Some(0) => Err(misfit(format_args!("a kernel with a tap on spatial axis {axis}"), "none")),
        taps => {
            Ok(taps
                .map(|taps| (taps - 1).saturating_mul(sliding.dilation.of(axis)).saturating_add(1)))
        }
    }
}

/// How many windows a spatial axis of this `length` has.
fn windows(sliding: &Sliding, axis: usize, length: &Dim, taps: &Dim) -> Result<Dim> {
    let Some(reach) = reach(sliding, axis, taps)? else { return Ok(Dim::Unknown) };
    let padding = sliding.padding.of(axis) + sliding.padding_after.of(axis);
    let stride = sliding.stride.of(axis);
    match length.fixed() {
        Some(pixels) if pixels == 0 || pixels + padding < reach => {
            let expected = format!(
                "pixels on spatial axis {axis}, and with the padding at least the kernel's {reach}"
            );
            Err(misfit(expected, format_args!("{pixels} and a padding of {padding}")))
        }
        Some(pixels) => Ok(Dim::Fixed((pixels + padding - reach) / stride + 1)),
        None if stride == 1 && padding + 1 >= reach => {
            Ok(length.plus(&Dim::Fixed(padding + 1 - reach)))
        }
        None => Ok(Dim::Unknown),
    }
}

fn check_groups(op: &Convolution, weights: &[Dim]) -> Result<()> {
    match weights[0].fixed() {
        Some(count) if count % op.groups != 0 => Err(misfit(
            format_args!("weights whose first axis is {} whole groups", op.groups),
            List(weights),
        )),
        _ => Ok(()),
    }
}

fn features(op: &Convolution, images: &[Dim], weights: &[Dim]) -> Result<Shape> {
    check_groups(op, weights)?;
    let channels = weights[1].times(&Dim::Fixed(op.groups));
    if images[1].differs_from(&channels) {
        let expected = format!(
            "{channels} channels for the weights {} in {} group(s)",
            List(weights),
            op.groups
        );
        return Err(misfit(expected, List(images)).with_help("the channels are axis 1"));
    }
    let mut shape = Shape::from(images);
    shape[1] = weights[0].clone();
    for (axis, size) in shape[LEADING..].iter_mut().enumerate() {
        *size = windows(&op.sliding, axis, size, &weights[LEADING + axis])?;
    }
    Ok(shape)
}

fn check_features(found: &[Dim], expected: &[Dim]) -> Result<()> {
    if found.iter().zip(expected).any(|(a, b)| a.differs_from(b)) {
        return Err(misfit(format_args!("features of the shape {}", List(expected)), List(found)));
    }
    Ok(())
}

fn images(
    op: &Convolution,
    features: &[Dim],
    weights: &[Dim],
    output_padding: &PerSpatialAxis,
) -> Result<Shape> {
    check_groups(op, weights)?;
    check_numbers("output_padding", output_padding, features.len(), 0)?;
    if features[1].differs_from(&weights[0]) {
        let expected = format!("{} channels for the weights {}", weights[0], List(weights));
        return Err(
            misfit(expected, List(features)).with_help("the weights are [in, out / groups, ..]")
        );
    }
    let mut shape = Shape::from(features);
    shape[1] = weights[1].times(&Dim::Fixed(op.groups));
    for (axis, size) in shape[LEADING..].iter_mut().enumerate() {
        let stride = op.sliding.stride.of(axis);
        let more = output_padding.of(axis);
        if more >= stride {
            let expected = format!("an `output_padding` below the stride of {stride}");
            return Err(Error::new(ErrorKind::Graph, expected, more));
        }
        let reach = reach(&op.sliding, axis, &weights[LEADING + axis])?;
        let (Some(windows), Some(reach)) = (size.fixed(), reach) else {
            *size = Dim::Unknown;
            continue;
        };
        let padding = op.sliding.padding.of(axis) + op.sliding.padding_after.of(axis);
        let padded = windows
            .saturating_sub(1)
            .saturating_mul(stride)
            .saturating_add(reach)
            .saturating_add(more);
        if windows == 0 || padded <= padding {
            let expected = format!("a result with pixels on spatial axis {axis}");
            return Err(misfit(
                expected,
                format_args!("none from {} and a padding of {padding}", List(features)),
            ));
        }
        *size = Dim::Fixed(padded - padding);
    }
    Ok(shape)
}
