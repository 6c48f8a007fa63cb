//! The norms and the variance, which are right for every row of finite numbers.
//!
//! Two things go wrong in the plain formulas.
//!
//! - **Squares leave the range.** So a row is multiplied by a power of two that brings its largest
//!   element to between 1 and 2. That rounds nothing. `[3e19, -4e19]` becomes `[0.81, -1.08]`.
//! - **The mean is rounded**, and in a row that is nearly constant that error is as large as what is left
//!   of the elements. So the mean is taken of the differences from the first element, which makes it the
//!   float nearest to the true mean in such a row. What its rounding leaves is then taken out too.

use crate::{DType, Value};
use stridefuse_ir::op::{Composite, Internal};
use stridefuse_ir::{Axes, Axis, Op, Real};

/// Beside an `eps` of this size or more, squares that underflow do not count.
const LEAST_USUAL_EPS: f64 = 1e-30;
/// Differences are divided by this, 2^48, before they are added up, so that no sum of them overflows.
const HEADROOM: f64 = (1_u64 << 48) as f64;
const LAST: &[Axis] = &[Axis(-1)];

/// Rows that have been multiplied by a factor, and centred.
struct Moments<'g> {
    centred: Value<'g>,
    variance: Value<'g>,
    factor: Value<'g>,
}

/// Whether small rows are scaled up, as well as large ones down.
#[derive(Clone, Copy)]
enum Scaling {
    Down,
    /// A row counts as at least this large.
    DownAndUp {
        least: f64,
    },
}

impl Scaling {
    fn beside(eps: f64) -> Self {
        if eps >= LEAST_USUAL_EPS {
            Self::Down
        } else {
            Self::DownAndUp { least: eps.abs().sqrt() }
        }
    }
}

pub(super) fn rms_norm<'g>(x: Value<'g>, weight: Value<'g>, eps: f64) -> Value<'g> {
    let factor = factor(x.widened(), LAST, Scaling::beside(eps));
    let scaled = x.widened() * factor;
    let normal = scaled * inverse_deviation(mean_square(scaled, LAST), factor, eps);
    carried_as(normal, x.dtype()) * weight
}

pub(super) fn layer_norm<'g>(
    x: Value<'g>,
    weight: Value<'g>,
    bias: Value<'g>,
    eps: f64,
) -> Value<'g> {
    let Moments { centred, variance, factor } = moments(x.widened(), LAST, Scaling::beside(eps));
    let normal = centred * inverse_deviation(variance, factor, eps);
    carried_as(normal, x.dtype()).fma(weight, bias)
}

pub(super) fn variance<'g>(x: Value<'g>, axes: &Axes, correction: f64) -> Value<'g> {
    if correction != 0.0 {
        let plain = x.apply(Op::Composite(Composite::Var(axes.clone(), Real(0.0))), &[]);
        let count = x.count(axes).to::<f64>();
        let ratio = count / (count - correction).max(0);
        return (plain.widened() * ratio.cast(x.dtype().carrier())).cast(x.dtype());
    }
    let Moments { variance, factor, .. } = moments(x.widened(), axes, Scaling::Down);
    // The square of the factor may be no number.
    carried_as(variance / factor / factor, x.dtype())
}

fn carried_as(x: Value, dtype: DType) -> Value {
    if x.dtype() == dtype { x } else { x.internal(Internal::Carried(dtype)) }
}

/// The least normal number of a carrier.
fn least_normal(dtype: DType) -> f64 {
    if dtype == DType::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() }
}

fn moments<'g>(x: Value<'g>, axes: &[Axis], scaling: Scaling) -> Moments<'g> {
    let factor = factor(x, axes, scaling);
    let centre = match scaling {
        // This way the centre does not wait for the factor, and one loop over the row finds both.
        Scaling::Down => centre(x, axes, factor),
        Scaling::DownAndUp { .. } => centre(x * factor, axes, x.graph.constant(x.dtype(), 1)),
    };
    let shifted = x.fma(factor, -centre);

    // No element is nearer to the true mean than the centre is, so this difference does not cancel.
    let rest = shifted.along(axes).mean();
    let mean_square = mean_square(shifted, axes);
    let variance = (-rest).fma(rest, mean_square);
    Moments { centred: shifted - rest, variance: variance.max(0), factor }
}

/// `(first + mean(x - first)) * factor`.
fn centre<'g>(x: Value<'g>, axes: &[Axis], factor: Value<'g>) -> Value<'g> {
    let first = x.internal(Internal::First(axes.into()));
    let differences = x.fma(1.0 / HEADROOM, first * (-1.0 / HEADROOM));
    let mean = differences.along(axes).mean();
    (mean * factor).fma(HEADROOM, first * factor)
}

/// For each row, the reciprocal of the power of two below its largest magnitude, as a normal number.
///
/// It is made of exponent bits. In f32, 40.0 has the exponent 127 + 5, and 2 * 127 less that is 127 - 5.
fn factor<'g>(x: Value<'g>, axes: &[Axis], scaling: Scaling) -> Value<'g> {
    let dtype = x.dtype();
    let integer = if dtype == DType::F64 { DType::I64 } else { DType::I32 };
    let bits_of = |number: f64| match dtype {
        DType::F64 => number.to_bits() as i64,
        _ => (number as f32).to_bits().into(),
    };
    let exponent_mask = bits_of(f64::INFINITY);
    let least = match scaling {
        Scaling::Down => 1.0,
        Scaling::DownAndUp { least } => least.max(least_normal(dtype)),
    };
    let lowest = bits_of(least) & exponent_mask;
    let highest = bits_of(1.0 / least_normal(dtype));

    let exponents = x.bitcast(integer) & exponent_mask;
    let exponent = exponents.internal(Internal::Greatest(axes.into())).max(lowest).min(highest);
    (2 * bits_of(1.0) - exponent).bitcast(dtype)
}

fn mean_square<'g>(x: Value<'g>, axes: &[Axis]) -> Value<'g> {
    (x * x).along(axes).mean()
}

/// `1 / sqrt(variance + eps)`, for the `variance` of rows that have been multiplied by `factor`.
fn inverse_deviation<'g>(variance: Value<'g>, factor: Value<'g>, eps: f64) -> Value<'g> {
    let mut scaled_eps = eps * factor * factor;
    if eps > 0.0 {
        // It must not underflow to 0, or a huge constant row would give 0 / 0.
        scaled_eps = scaled_eps.max(least_normal(variance.dtype()));
    }
    (variance + scaled_eps).rsqrt()
}
