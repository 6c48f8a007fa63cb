//! The rules for convolution, pooling and resizing.

use super::size::{Size, resized};
use super::{Value, Writer};
use stridefuse::DType;

/// Around the widths of strips, and the change from `fma` to a product.
const FEATURES: &[usize] = &[1, 1, 2, 3, 7, 8, 16, 17, 40, 64, 70, 140];
/// How many products may go into each element that a value may have. The interpreter is slow.
const DEPTH: usize = 12;

/// One spatial axis of a convolution.
struct Axis {
    taps: usize,
    stride: usize,
    dilation: usize,
    before: usize,
    after: usize,
}

impl Axis {
    fn random(graph: &mut Writer) -> Self {
        let before = graph.pick(&[0, 0, 1, 1, 2, 4]);
        Self {
            taps: graph.pick(&[1, 1, 2, 3, 3, 3, 5]),
            stride: graph.pick(&[1, 1, 1, 2, 2, 3]),
            dilation: graph.pick(&[1, 1, 1, 2, 3]),
            before,
            after: graph.pick(&[before, before, 0, 1]),
        }
    }

    fn reach(&self) -> usize {
        (self.taps - 1) * self.dilation + 1
    }

    fn windows(&self, pixels: Size) -> Option<Size> {
        let padding = self.before + self.after;
        let fits = pixels.least() > 0 && pixels.least() + padding >= self.reach();
        fits.then(|| pixels.map(|pixels| (pixels + padding - self.reach()) / self.stride + 1))
    }

    /// The pixels that so many windows come from, with so many `more`.
    fn pixels(&self, windows: Size, more: usize) -> Option<Size> {
        let padded = |windows: usize| (windows - 1) * self.stride + self.reach() + more;
        let padding = self.before + self.after;
        let fits = windows.least() > 0 && padded(windows.least()) > padding;
        fits.then(|| windows.map(|windows| padded(windows) - padding))
    }
}

/// The spatial axes of an op on `x`, if that has the rank of images.
fn random_axes(graph: &mut Writer, x: &Value) -> Option<Vec<Axis>> {
    let is_pointwise = graph.one_in(8);
    let pointwise = || Axis { taps: 1, stride: 1, dilation: 1, before: 0, after: 0 };
    let axis = |_| if is_pointwise { pointwise() } else { Axis::random(graph) };
    (3..=5).contains(&x.shape.len()).then(|| (2..x.shape.len()).map(axis).collect())
}

fn each(axes: &[Axis], number: impl Fn(&Axis) -> usize) -> Vec<usize> {
    axes.iter().map(number).collect()
}

fn attributes(axes: &[Axis]) -> String {
    format!(
        "stride={:?}, padding={:?}, padding_after={:?}, dilation={:?}",
        each(axes, |axis| axis.stride),
        each(axes, |axis| axis.before),
        each(axes, |axis| axis.after),
        each(axes, |axis| axis.dilation),
    )
}

/// The shape of so many `channels` in the windows of `x`.
fn windows_of(x: &Value, channels: Size, axes: &[Axis]) -> Option<Vec<Size>> {
    let windows = axes.iter().zip(&x.shape[2..]).map(|(axis, &pixels)| axis.windows(pixels));
    [Some(x.shape[0]), Some(channels)].into_iter().chain(windows).collect()
}

/// Any of the four kinds, with `x` as its first operand.
pub fn convolution(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (other, dtype) = super::products::dtypes_beside(graph, x.dtype)?;
    let axes = random_axes(graph, x)?;
    let channels = Some(x.shape[1]).filter(|channels| channels.is_fixed())?.most();
    let groups = Some(graph.pick(&[1, 1, 1, 2, 3, channels]))
        .filter(|&groups| groups > 0 && channels % groups == 0)?;
    let features = graph.pick(FEATURES);
    let settings = format!("{}, groups={groups}", attributes(&axes));
    let kernel = |first: usize, second: usize| -> Vec<Size> {
        [first, second].into_iter().chain(each(&axes, |axis| axis.taps)).map(Size::fixed).collect()
    };
    let is_affordable = |graph: &Writer, images: &[Size], weights: &[Size]| {
        let terms = Size::product(weights[1..].iter().copied()).map(|terms| terms.div_ceil(DEPTH));
        graph.fits(images) && graph.fits(weights) && graph.fits(&[images, &[terms]].concat())
    };
    let all_features = Size::fixed(groups * features);

    if graph.one_in(4) {
        let more = graph.rng.usize(..each(&axes, |axis| axis.stride).into_iter().min()?);
        let pixels =
            axes.iter().zip(&x.shape[2..]).map(|(axis, &windows)| axis.pixels(windows, more));
        let shape: Vec<_> = [Some(x.shape[0]), Some(all_features)]
            .into_iter()
            .chain(pixels)
            .collect::<Option<_>>()?;
        if !is_affordable(graph, &shape, &kernel(groups * features, channels / groups)) {
            return None;
        }
        let weights = graph.input(other, &kernel(channels, features));
        let definition = match graph.one_in(3) {
            true => format!(
                "conv_transpose_like({x}, {weights}, {}, {settings})",
                graph.input(dtype, &shape)
            ),
            false => format!("conv_transpose({x}, {weights}, {settings}, output_padding={more})"),
        };
        return Some(graph.define(dtype, &shape, definition));
    }
    let weights_shape = kernel(groups * features, channels / groups);
    let shape = windows_of(x, all_features, &axes)
        .filter(|shape| is_affordable(graph, shape, &weights_shape))?;
    let weights = graph.input(other, &weights_shape);
    if graph.one_in(5) {
        let features = graph.input(other, &shape);
        return Some(graph.define(
            dtype,
            &weights_shape,
            format!("conv_weights({x}, {features}, {weights}, {settings})"),
        ));
    }
    Some(graph.define(dtype, &shape, format!("conv({x}, {weights}, {settings})")))
}

pub fn pool(graph: &mut Writer, x: &Value) -> Option<Value> {
    let axes = random_axes(graph, x)
        .filter(|_| x.dtype != DType::Bool && super::elementwise::computes(&x.dtype))?;
    let taps = each(&axes, |axis| axis.taps);
    let padded = axes
        .iter()
        .zip(&x.shape[2..])
        .map(|(axis, pixels)| pixels.map(|pixels| pixels + axis.before + axis.after));
    let largest: Vec<_> =
        x.shape[..2].iter().copied().chain(padded).chain([Size::fixed(4)]).collect();
    let shape = windows_of(x, x.shape[1], &axes).filter(|_| graph.fits(&largest))?;
    let settings = format!("size={taps:?}, {}", attributes(&axes));
    let definition = match x.dtype.is_float() && graph.rng.bool() {
        true => format!("avg_pool({x}, {settings}, counts_padding={})", graph.rng.bool()),
        false => format!("max_pool({x}, {settings})"),
    };
    Some(graph.define(x.dtype, &shape, definition))
}

pub fn resize(graph: &mut Writer, x: &Value) -> Option<Value> {
    let (axis, spelt) = graph.axis(x).filter(|&(axis, _)| x.shape[axis].least() > 0)?;
    let other = Size::fixed(graph.rng.usize(..20));
    let length = graph.pick(&[other, x.shape[axis].map(|length| 2 * length)]);
    let shape = Some(resized(&x.shape, axis, length)).filter(|shape| graph.fits(shape))?;
    let interpolates = x.dtype.is_float() && super::elementwise::computes(&x.dtype);
    let mode =
        if interpolates { graph.pick(&["nearest", "linear", "linear_corners"]) } else { "nearest" };
    let length = graph.spell(length);
    Some(graph.define(
        x.dtype,
        &shape,
        format!("resize({x}, axis={spelt}, length={length}, mode={mode})"),
    ))
}
