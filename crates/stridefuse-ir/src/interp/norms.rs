//! The norms and the variance, in compensated `f64`. Their bounds hold for every row of finite numbers.

use super::array::Array;
use super::convert::float;
use super::estimate::{Estimate, Precision};
use super::rows::{SECOND_ORDER, rows, summing_error, total};
use crate::Result;
use crate::memory::{collect, reserve};

/// How much larger than the least subnormal the error of a centre may be, where differences underflow.
const UNDERFLOW_OF_A_CENTRE: f64 = (1_u64 << 51) as f64;

/// A row times a power of two, such that no square of it leaves the range of `f64`.
struct ScaledRow {
    values: Vec<f64>,
    /// The row has been divided by 2 to this power.
    exponent: i32,
}

impl ScaledRow {
    /// The row counts as no smaller than `least`.
    fn new(mut values: Vec<f64>, least: f64) -> Self {
        let largest = values.iter().fold(least, |largest, value| largest.max(value.abs()));
        let exponent = if largest.is_finite() { libm::frexp(largest).1 } else { 0 };
        values.iter_mut().for_each(|value| *value = libm::scalbn(*value, -exponent));
        Self { values, exponent }
    }

    fn mean_of(&self, term: impl Fn(f64) -> f64) -> f64 {
        total(self.values.iter().copied().map(term)) / self.values.len() as f64
    }

    fn mean_square(&self) -> f64 {
        self.mean_of(|value| value * value)
    }

    /// Takes out the first element, then the mean, and then what the rounding of that left behind.
    fn centre(&mut self) {
        let first = self.values.first().copied().unwrap_or(0.0);
        self.values.iter_mut().for_each(|value| *value -= first);
        for _ in 0..2 {
            let mean = self.mean_of(|value| value);
            self.values.iter_mut().for_each(|value| *value -= mean);
        }
    }
}

/// The relative error of a mean of squares. For centred rows, the terms may be twice the result.
fn error_of_a_variance(count: usize, precision: Precision, is_centred: bool) -> f64 {
    let of_squares = summing_error(count, precision) + 9.0 * precision.unit;
    if is_centred { 5.0 * of_squares } else { of_squares }
}

pub(super) fn variance(terms: &[f64], precision: Precision) -> Estimate {
    let mut row = ScaledRow::new(terms.to_vec(), 0.0);
    row.centre();
    let value = libm::scalbn(row.mean_square(), 2 * row.exponent);
    let rounding = error_of_a_variance(terms.len(), precision, true);
    Estimate::new(value, rounding * value + 4.0 * precision.tiny)
}

/// `layer_norm` if there is a bias, otherwise `rms_norm`.
pub(super) fn norm(
    x: &Array,
    weight: &Array,
    bias: Option<&Array>,
    eps: f64,
) -> Result<Vec<Estimate>> {
    let precision @ Precision { unit, tiny, max, .. } = Precision::of(x.dtype);
    let is_centred = bias.is_some();
    let weight = weight.spread(&x.shape)?;
    let bias = bias.map(|bias| bias.spread(&x.shape)).transpose()?;
    let mut results = reserve(x.bits.len())?;
    for positions in rows(&x.shape, x.shape.len() - 1) {
        let count = positions.len();
        let mut row =
            ScaledRow::new(collect(positions.clone().map(|at| x.float(at)))?, eps.abs().sqrt());
        if is_centred {
            row.centre();
        }
        let mean_square = row.mean_square();
        let scaled_eps = libm::scalbn(eps, -2 * row.exponent);
        let scaled_eps = if eps > 0.0 { scaled_eps.max(f64::MIN_POSITIVE) } else { scaled_eps };
        let variance = mean_square + scaled_eps;
        let scale = 1.0 / variance.sqrt();

        // The least subnormal, in the units of the row. Beside a usual `eps`, a small row is not scaled up.
        let shortfall = if eps >= 1e-30 { (-row.exponent).max(0) } else { 0 };
        let grain = libm::scalbn(4.0 * tiny, shortfall);
        let rounding = error_of_a_variance(count, precision, is_centred);
        let eps_error = libm::scalbn(tiny, -2 * row.exponent).min(scaled_eps.abs());
        let variance_error = rounding * (mean_square + scaled_eps.abs()) + eps_error;
        // Up to a quarter, a root passes on less than two thirds of a relative error.
        let scale_error = (variance_error / variance * 2.0 / 3.0 + 6.0 * unit).min(1.0);
        // What is left of the mean is a mean of terms whose squares may add up to twice the variance.
        let of_a_mean = 2.0 * error_of_a_variance(count, precision, false);
        let centre_error = match is_centred {
            true => of_a_mean * (mean_square.sqrt() + UNDERFLOW_OF_A_CENTRE * grain) + grain,
            false => 0.0,
        };
        // Only a negative `eps`, or one that is itself subnormal, can leave no digit.
        let is_hopeless = eps != 0.0 && variance.is_finite() && variance_error >= variance / 4.0;

        results.extend(positions.zip(&row.values).map(|(at, &centred)| {
            let weight = float(x.dtype, weight[at]);
            // Adding -0 changes nothing.
            let bias = bias.as_ref().map_or(-0.0, |bias| float(x.dtype, bias[at]));
            let product = centred * scale * weight;
            let value = product + bias;
            if is_hopeless {
                return Estimate::unbounded(value);
            }
            let normal_error = (centre_error + grain + centred.abs() * scale_error) * scale + tiny;
            let error = (normal_error * weight.abs() + unit * value.abs()) * SECOND_ORDER + tiny;
            let may_overflow = weight.is_infinite() || product.abs() + bias.abs() + error > max;
            let cancels = value == 0.0 && product != 0.0;
            let sign_is_open = is_centred && (centred.abs() <= centre_error || cancels);
            Estimate { may_overflow, sign_is_open, ..Estimate::new(value, error) }
        }));
    }
    Ok(results)
}
