//! Convolutions and pooling.

use super::along;
use crate::errors::{malformed, misfit, unsupported};
use crate::run::{Node, Outcome};
use stridefuse::{Result, Value, Window};

/// The batch and the channels come before the spatial axes.
const LEADING: usize = 2;

/// The windows along one spatial axis.
#[derive(Clone, Copy)]
pub struct Axis {
    length: usize,
    taps: usize,
    stride: usize,
    dilation: usize,
    pub before: usize,
    pub after: usize,
}

impl Axis {
    /// The pixels from the first tap to the last.
    fn reach(&self) -> usize {
        self.taps.saturating_sub(1).saturating_mul(self.dilation).saturating_add(1)
    }

    /// The further padding for a last window that passes the end, unless that would start in the padding.
    fn overhang(&self) -> usize {
        let padded = self.length + self.before + self.after;
        let last_start = padded.saturating_sub(self.reach()).next_multiple_of(self.stride);
        if last_start < self.before + self.length {
            last_start.saturating_add(self.reach()).saturating_sub(padded)
        } else {
            0
        }
    }
}

fn auto_pad(node: &Node) -> Result<&'static str> {
    if node.text("auto_pad")? == Some("") {
        return Ok("NOTSET");
    }
    node.choice("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
}

/// As the attributes have them, before any `auto_pad`. The shape of the `weights` has the taps, if there are any.
fn stated_axes(node: &Node, weights: Option<&[usize]>) -> Result<Vec<Axis>> {
    let shape = node.shape(0)?;
    let count = shape.len().saturating_sub(LEADING);
    if count == 0 || weights.is_some_and(|weights| weights.len() != shape.len()) {
        return Err(misfit(
            "images with a batch, channels and pixels, and weights of that rank",
            format_args!("{shape:?}"),
        ));
    }
    let taps = match (
        node.counts("kernel_shape", count, 1)?,
        weights.map(|weights| &weights[LEADING..]),
    ) {
        (Some(stated), Some(found)) if stated != found => {
            return Err(misfit(format_args!("a kernel of {stated:?}"), format_args!("{found:?}")));
        }
        (_, Some(found)) => found.into(),
        (stated, None) => {
            stated.ok_or_else(|| malformed("the attribute `kernel_shape`", "none"))?
        }
    };
    let strides = node.counts("strides", count, 1)?.unwrap_or(vec![1; count]);
    let dilations = node.counts("dilations", count, 1)?.unwrap_or(vec![1; count]);
    let is_stated = auto_pad(node)? == "NOTSET";
    let pads =
        node.counts("pads", 2 * count, 0)?.filter(|_| is_stated).unwrap_or(vec![0; 2 * count]);
    let axis = |at: usize| Axis {
        length: shape[LEADING + at],
        taps: taps[at],
        stride: strides[at],
        dilation: dilations[at],
        before: pads[at],
        after: pads[count + at],
    };
    Ok((0..count).map(axis).collect())
}

pub fn axes(node: &Node, weights: Option<&[usize]>) -> Result<Vec<Axis>> {
    let mut axes = stated_axes(node, weights)?;
    let mode = auto_pad(node)?;
    for axis in axes.iter_mut().filter(|_| mode.starts_with("SAME")) {
        let last_start = axis.length.saturating_sub(1) / axis.stride * axis.stride;
        let total = last_start.saturating_add(axis.reach()).saturating_sub(axis.length);
        axis.before = if mode == "SAME_UPPER" { total / 2 } else { total.div_ceil(2) };
        axis.after = total - axis.before;
    }
    Ok(axes)
}

fn each(axes: &[Axis], field: fn(&Axis) -> usize) -> Vec<usize> {
    axes.iter().map(field).collect()
}

pub fn window(axes: &[Axis]) -> Window {
    Window::new()
        .stride(&each(axes, |axis| axis.stride)[..])
        .dilation(&each(axes, |axis| axis.dilation)[..])
        .uneven_padding(&each(axes, |axis| axis.before)[..], &each(axes, |axis| axis.after)[..])
}

/// `images` with their padding written out, which the `axes` then no longer have.
pub fn padded_with<'g>(images: Value<'g>, axes: &mut [Axis], filling: Value<'g>) -> Value<'g> {
    let mut images = images;
    for (at, axis) in
        axes.iter_mut().enumerate().filter(|(_, axis)| axis.before > 0 || axis.after > 0)
    {
        images = images.pad((LEADING + at) as isize, axis.before, axis.after, filling);
        *axis = Axis { before: 0, after: 0, ..*axis };
    }
    images
}

pub fn with_bias<'g>(images: Value<'g>, bias: Option<Value<'g>>) -> Value<'g> {
    bias.map_or(images, |bias| images + along(bias, 1, images.rank()))
}

pub fn conv<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let window = window(&axes(node, Some(&node.shape(1)?))?);
    Ok(with_bias(
        node.input(0)?.conv(node.input(1)?, &window, node.count("group", Some(1))?),
        node.optional(2)?,
    ))
}

/// Here the padding cuts pixels off the result. Where it is negative, it adds zeros.
pub fn conv_transpose<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let mut axes = stated_axes(node, Some(&node.shape(1)?))?;
    let further = node.counts("output_padding", axes.len(), 0)?.unwrap_or(vec![0; axes.len()]);
    let stated_shape = node.list("output_shape")?.map_or(0, <[i64]>::len).max(axes.len());
    let stated_shape = node.counts("output_shape", stated_shape, 1)?;
    let mode = auto_pad(node)?;
    let count = axes.len();
    let mut zeros = Vec::new();
    for (at, axis) in axes.iter_mut().enumerate() {
        let whole = (axis.length as i128 - 1) * axis.stride as i128
            + axis.reach() as i128
            + further[at] as i128;
        let wanted = match &stated_shape {
            Some(shape) => Some(shape[shape.len() - count + at] as i128),
            None => mode.starts_with("SAME").then_some(axis.length as i128 * axis.stride as i128),
        };
        let total = wanted.map_or((axis.before + axis.after) as i128, |wanted| whole - wanted);
        let before = match wanted {
            None => axis.before as i128,
            Some(_) if mode == "SAME_UPPER" => total.max(0) / 2,
            Some(_) => total.max(0) - total.max(0) / 2,
        };
        let after = total - before - further[at] as i128;
        let in_range = |amount: i128| amount.clamp(0, isize::MAX as i128) as usize;
        *axis = Axis { before: in_range(before), after: in_range(after), ..*axis };
        zeros.push(in_range(-after));
    }
    let mut images = node.input(0)?.conv_transpose(
        node.input(1)?,
        &window(&axes),
        node.count("group", Some(1))?,
        0,
    );
    for (at, &after) in zeros.iter().enumerate().filter(|(_, after)| **after > 0) {
        images = images.pad((LEADING + at) as isize, 0, after, 0);
    }
    Ok(with_bias(images, node.optional(2)?))
}

/// For each axis, what `ceil_mode` adds after its padding.
fn overhangs(node: &Node, axes: &[Axis]) -> Result<Vec<usize>> {
    let rounds_up = node.flag("ceil_mode", false)? && auto_pad(node)? == "NOTSET";
    Ok(axes.iter().map(|axis| if rounds_up { axis.overhang() } else { 0 }).collect())
}

fn with_overhangs(axes: &[Axis], overhangs: &[usize]) -> Window {
    let longer = |(axis, &overhang): (&Axis, &usize)| Axis {
        after: axis.after.saturating_add(overhang),
        ..*axis
    };
    window(&Vec::from_iter(axes.iter().zip(overhangs).map(longer)))
}

pub fn max_pool<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let axes = axes(node, None)?;
    Ok(node.input(0)?.max_pool(
        &each(&axes, |axis| axis.taps)[..],
        &with_overhangs(&axes, &overhangs(node, &axes)?),
    ))
}

/// The overhang never counts, even if the padding does.
pub fn average_pool<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let mut axes = axes(node, None)?;
    let overhangs = overhangs(node, &axes)?;
    let mut images = node.input(0)?;
    if node.flag("count_include_pad", false)? {
        if axes.iter().zip(&overhangs).any(|(axis, &overhang)| axis.dilation > 1 && overhang > 0) {
            let error = unsupported(
                "a divisor that runtimes agree on",
                "dilated windows that pass the end and count the padding",
            );
            return Err(error.into());
        }
        images = padded_with(images, &mut axes, node.graph().constant(images.dtype(), 0));
    }
    Ok(images.avg_pool(
        &each(&axes, |axis| axis.taps)[..],
        &with_overhangs(&axes, &overhangs),
        false,
    ))
}

pub fn lp_pool<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    let axes = axes(node, None)?;
    let taps = each(&axes, |axis| axis.taps);
    let power = node.count("p", Some(2))? as f64;
    let means = node.input(0)?.abs().pow(power).avg_pool(
        &taps[..],
        &with_overhangs(&axes, &overhangs(node, &axes)?),
        true,
    );
    Ok((means * taps.iter().map(|&taps| taps as f64).product::<f64>()).pow(power.recip()))
}
