//! `Resize`, one axis at a time. Each new pixel is a weighted sum of a few old ones, which a table lists.

use super::along;
use super::layers::converted;
use crate::errors::{malformed, misfit, past_limit, unsupported};
use crate::file::tensors;
use crate::limits;
use crate::run::{Node, Outcome, axis_in};
use stridefuse::{DType, Result, Value};

pub const ATTRIBUTES: &str = "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside \
    extrapolation_value keep_aspect_ratio_policy mode nearest_mode";

const TRANSFORMATIONS: [&str; 7] = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
];

const REGION: usize = 1;
const SCALES: usize = 2;
const SIZES: usize = 3;

/// What happens to one axis.
struct Stretch {
    axis: usize,
    old: usize,
    new: usize,
    scale: f64,
    /// The part of the axis that is cropped out, from 0 to 1.
    region: std::ops::Range<f64>,
}

pub fn resize<'g>(node: &Node<'_, 'g>) -> Outcome<Value<'g>> {
    if node.opset() < 11 {
        return Err(unsupported("a Resize of opset 11 or later", node.opset()).into());
    }
    let transformation = node.choice("coordinate_transformation_mode", &TRANSFORMATIONS)?;
    let is_cropped = transformation == "tf_crop_and_resize";
    let is_nearest = node.choice("mode", &["nearest", "linear", "cubic"])? == "nearest";
    let dtype = node.input(0)?.dtype();
    let rank = node.shape(0)?.len();
    let mut x =
        if is_nearest || dtype.is_float() { node.input(0)? } else { node.input(0)?.to::<f64>() };
    let mut is_outside = node.graph().constant(DType::Bool, false);
    for stretch in stretches(node, is_cropped)?.iter().rev() {
        if stretch.new == stretch.old && stretch.scale == 1.0 && stretch.region == (0.0..1.0) {
            continue;
        }
        let places: Vec<_> =
            (0..stretch.new).map(|pixel| stretch.place_of(pixel as f64, transformation)).collect();
        x = if is_nearest {
            nearest(node, x, stretch, &places)?
        } else {
            interpolated(node, x, stretch, &places)?
        };
        if is_cropped {
            let outside: Vec<_> = places
                .iter()
                .map(|&place| place < 0.0 || place > stretch.old as f64 - 1.0)
                .collect();
            is_outside |= along(node.table(&outside, &[stretch.new])?, stretch.axis, rank);
        }
    }
    if is_cropped {
        x = is_outside.select(
            node.graph()
                .constant(DType::F64, node.float("extrapolation_value", 0.0)?)
                .cast(x.dtype()),
            x,
        );
    }
    Ok(if x.dtype() == dtype { x } else { converted(x.round(), dtype) })
}

fn stretches(node: &Node, is_cropped: bool) -> Outcome<Vec<Stretch>> {
    let shape = node.shape(0)?;
    let axes = match node.list("axes")? {
        Some(axes) => {
            axes.iter().map(|&axis| axis_in(axis, shape.len())).collect::<Result<Vec<_>>>()?
        }
        None => (0..shape.len()).collect(),
    };
    let has_sizes = node.has_input(SIZES) && node.shape(SIZES)? != [0];
    let sizes = if has_sizes { tensors::shape(&node.ints(SIZES)?)? } else { Vec::new() };
    let mut scales = match has_sizes {
        true => {
            sizes.iter().zip(&axes).map(|(&size, &axis)| size as f64 / shape[axis] as f64).collect()
        }
        false => node.floats(SCALES)?,
    };
    let region = if is_cropped {
        node.floats(REGION)?
    } else {
        [vec![0.0; axes.len()], vec![1.0; axes.len()]].concat()
    };
    if scales.len().max(sizes.len()) != axes.len() || region.len() != 2 * axes.len() {
        return Err(misfit(
            format_args!("a size or a scale for each of {} axes", axes.len()),
            scales.len().max(sizes.len()),
        )
        .into());
    }
    let policy =
        node.choice("keep_aspect_ratio_policy", &["stretch", "not_larger", "not_smaller"])?;
    if has_sizes && policy != "stretch" {
        let common =
            scales.iter().copied().reduce(if policy == "not_larger" { f64::min } else { f64::max });
        scales.fill(common.unwrap_or(1.0));
    }
    let stretch = |(at, &axis): (usize, &usize)| {
        let old = shape[axis];
        let new = match has_sizes {
            true if policy == "stretch" => sizes[at],
            true => (scales[at] * old as f64).round() as usize,
            // The scale is an f32, and so is this product wherever the model was written.
            false => (scales[at] as f32 * old as f32) as usize,
        };
        if new > limits::TABLE {
            return Err(past_limit(limits::TABLE, "pixels along a resized axis").into());
        }
        if new > 0 && !(old > 0 && scales[at] > 0.0) {
            return Err(malformed("pixels to resize, and a scale above 0", "none").into());
        }
        Ok(Stretch {
            axis,
            old,
            new,
            scale: if new == 0 { 1.0 } else { scales[at] },
            region: region[at]..region[axes.len() + at],
        })
    };
    axes.iter().enumerate().map(stretch).collect()
}

impl Stretch {
    /// Where a new `pixel` lies among the old ones.
    fn place_of(&self, pixel: f64, transformation: &str) -> f64 {
        let last_old = self.old as f64 - 1.0;
        let last_new = self.new as f64 - 1.0;
        let centred = (pixel + 0.5) / self.scale - 0.5;
        match transformation {
            "half_pixel_symmetric" => {
                self.old as f64 / 2.0 * (1.0 - self.new as f64 / (self.scale * self.old as f64))
                    + centred
            }
            "pytorch_half_pixel" | "align_corners" if self.new == 1 => 0.0,
            "align_corners" => pixel * last_old / last_new,
            "asymmetric" => pixel / self.scale,
            "tf_half_pixel_for_nn" => (pixel + 0.5) / self.scale,
            "tf_crop_and_resize" if self.new == 1 => {
                (self.region.start + self.region.end) * last_old / 2.0
            }
            "tf_crop_and_resize" => {
                self.region.start * last_old
                    + pixel * (self.region.end - self.region.start) * last_old / last_new
            }
            _ => centred,
        }
    }

    /// The old pixel that is nearest to a whole `place`.
    fn inside(&self, place: f64) -> i64 {
        (place as i64).min(self.old as i64 - 1).max(0)
    }
}

fn nearest<'g>(
    node: &Node<'_, 'g>,
    x: Value<'g>,
    stretch: &Stretch,
    places: &[f64],
) -> Result<Value<'g>> {
    let round: fn(f64) -> f64 = match node
        .choice("nearest_mode", &["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])?
    {
        "round_prefer_floor" => |place| (place - 0.5).ceil(),
        "round_prefer_ceil" => |place| (place + 0.5).floor(),
        "floor" => f64::floor,
        _ => f64::ceil,
    };
    // Rounding to f32 first puts a place that should be whole, or half, exactly there.
    let pixels: Vec<_> =
        places.iter().map(|&place| stretch.inside(round((place as f32).into()))).collect();
    Ok(x.take(node.table(&pixels, &[pixels.len()])?, stretch.axis as isize))
}

fn interpolated<'g>(
    node: &Node<'_, 'g>,
    x: Value<'g>,
    stretch: &Stretch,
    places: &[f64],
) -> Result<Value<'g>> {
    let is_cubic = node.text("mode")? == Some("cubic");
    let a = node.float("cubic_coeff_a", -0.75)?;
    let filter = |distance: f64| match distance {
        _ if !is_cubic => (1.0 - distance).max(0.0),
        ..=1.0 => ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0,
        ..2.0 => ((a * distance - 5.0 * a) * distance + 8.0 * a) * distance - 4.0 * a,
        _ => 0.0,
    };
    // Against aliasing, the filter grows as the image shrinks.
    let narrowing = if node.flag("antialias", false)? { stretch.scale.min(1.0) } else { 1.0 };
    let radius = (if is_cubic { 2.0 } else { 1.0 } / narrowing).ceil();
    let taps = (2.0 * radius) as usize;
    if taps.saturating_mul(places.len()) > limits::TABLE {
        return Err(past_limit(limits::TABLE, "weights for a resized axis"));
    }
    let excludes_outside = node.flag("exclude_outside", false)?;
    let mut pixels = vec![0; taps * places.len()];
    let mut weights = vec![0.0; taps * places.len()];
    for (new, &place) in places.iter().enumerate() {
        let old = |tap: usize| place.floor() - radius + 1.0 + tap as f64;
        let is_excluded =
            |tap: usize| excludes_outside && stretch.inside(old(tap)) as f64 != old(tap);
        let weight = |tap: usize| {
            if is_excluded(tap) { 0.0 } else { filter((old(tap) - place).abs() * narrowing) }
        };
        let total: f64 = (0..taps).map(weight).sum();
        for tap in 0..taps {
            pixels[tap * places.len() + new] = stretch.inside(old(tap));
            weights[tap * places.len() + new] = weight(tap) / total;
        }
    }
    let shape = [taps, places.len()];
    let wide = x.dtype().carrier();
    let neighbours = converted(x, wide).take(node.table(&pixels, &shape)?, stretch.axis as isize);
    let weights = along(node.table(&weights, &shape)?.cast(wide), stretch.axis, x.rank());
    Ok(converted((neighbours * weights).over(stretch.axis as isize).sum(), x.dtype()))
}
