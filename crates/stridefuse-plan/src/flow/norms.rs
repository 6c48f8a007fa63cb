//! The norms and the variance, which are right for every row of finite numbers.
//!
//! Two things go wrong in the plain formulas.
//!
//! - **Squares leave the range.** So a row is multiplied by a power of two that brings its largest
//!   element to between 1 and 2. That rounds nothing. `[3e19, -4e19]` becomes `[0.81, -1.08]`.
//! - **The mean is rounded**, and in a row that is nearly constant that error is as large as what is left
//!   of the elements. So the mean is taken of the differences from the first element, which makes it the
//!   float nearest to the true mean in such a row. What its rounding leaves is then taken out too.

use super::expand::Expander;
use super::reductions::lane_integer;
use super::shaped::Shaped;
use crate::body::{Calc, Join};
use stridefuse_ir::op::{BinaryOp, ReduceOp, UnaryOp};
use stridefuse_ir::{DType, Extents, Result};

/// Beside an `eps` of this size or more, squares that underflow do not count.
const LEAST_USUAL_EPS: f64 = 1e-30;
/// Differences are divided by this, 2^48, before they are added up, so that no sum of them overflows.
const HEADROOM: f64 = (1_u64 << 48) as f64;

/// Rows that have been multiplied by a factor, and centred.
struct Moments {
    centred: Shaped,
    variance: Shaped,
    factor: Shaped,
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

/// The least normal number of a carrier.
fn least_normal(dtype: DType) -> f64 {
    if dtype == DType::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() }
}

impl Expander<'_> {
    pub(super) fn rms_norm(&mut self, x: &Shaped, weight: &Shaped, eps: f64) -> Result<Shaped> {
        let axes = [x.layout.rank() - 1];
        let factor = self.factor(x, &axes, Scaling::beside(eps))?;
        let scaled = self.binary(BinaryOp::Mul, x, &factor)?;
        let mean_square = self.mean_square(&scaled, &axes)?;
        let scale = self.inverse_deviation(&mean_square, &factor, eps)?;
        let normal = self.binary(BinaryOp::Mul, &scaled, &scale)?;
        self.binary(BinaryOp::Mul, &normal, weight)
    }

    pub(super) fn layer_norm(
        &mut self,
        x: &Shaped,
        weight: &Shaped,
        bias: &Shaped,
        eps: f64,
    ) -> Result<Shaped> {
        let moments = self.moments(x, &[x.layout.rank() - 1], Scaling::beside(eps))?;
        let scale = self.inverse_deviation(&moments.variance, &moments.factor, eps)?;
        let normal = self.binary(BinaryOp::Mul, &moments.centred, &scale)?;
        self.fma(&normal, weight, bias)
    }

    pub(super) fn variance(&mut self, x: &Shaped, axes: &[usize]) -> Result<Shaped> {
        if x.layout.is_empty() {
            let mut shape = Extents::from_slice(x.shape());
            axes.iter().for_each(|&axis| shape[axis] = 1);
            return self.number(self.dtype(x), f64::NAN)?.broadcast(&shape);
        }
        let moments = self.moments(x, axes, Scaling::Down)?;
        // The square of the factor may be no number.
        let once = self.binary(BinaryOp::Div, &moments.variance, &moments.factor)?;
        self.binary(BinaryOp::Div, &once, &moments.factor)
    }

    fn moments(&mut self, x: &Shaped, axes: &[usize], scaling: Scaling) -> Result<Moments> {
        let dtype = self.dtype(x);
        let factor = self.factor(x, axes, scaling)?;
        let centre = match scaling {
            // This way the centre does not wait for the factor, and one loop over the row finds both.
            Scaling::Down => self.centre(x, axes, &factor)?,
            Scaling::DownAndUp { .. } => {
                let scaled = self.binary(BinaryOp::Mul, x, &factor)?;
                let one = self.number(dtype, 1.0)?;
                self.centre(&scaled, axes, &one)?
            }
        };
        let minus_centre = self.unary(UnaryOp::Neg, &centre)?;
        let shifted = self.fma(x, &factor, &minus_centre)?;

        // No element is nearer to the true mean than the centre is, so this difference does not cancel.
        let rest = self.reduce(ReduceOp::Mean, &shifted, axes)?;
        let mean_square = self.mean_square(&shifted, axes)?;
        let minus_rest = self.unary(UnaryOp::Neg, &rest)?;
        let variance = self.fma(&minus_rest, &rest, &mean_square)?;
        let zero = self.number(dtype, 0.0)?;
        Ok(Moments {
            centred: self.binary(BinaryOp::Sub, &shifted, &rest)?,
            variance: self.binary(BinaryOp::Max, &variance, &zero)?,
            factor,
        })
    }

    /// `(first + mean(x - first)) * factor`.
    fn centre(&mut self, x: &Shaped, axes: &[usize], factor: &Shaped) -> Result<Shaped> {
        let dtype = self.dtype(x);
        let first = axes.iter().fold(x.clone(), |x, &axis| x.narrow(axis, 0, 1));
        let shrink = self.number(dtype, 1.0 / HEADROOM)?;
        let minus_shrink = self.number(dtype, -1.0 / HEADROOM)?;
        let minus_first = self.binary(BinaryOp::Mul, &first, &minus_shrink)?;
        let differences = self.fma(x, &shrink, &minus_first)?;
        let mean = self.reduce(ReduceOp::Mean, &differences, axes)?;

        let scaled_mean = self.binary(BinaryOp::Mul, &mean, factor)?;
        let scaled_first = self.binary(BinaryOp::Mul, &first, factor)?;
        let grow = self.number(dtype, HEADROOM)?;
        self.fma(&scaled_mean, &grow, &scaled_first)
    }

    /// For each row, the reciprocal of the power of two below its largest magnitude, as a normal number.
    ///
    /// It is made of exponent bits. In f32, 40.0 has the exponent 127 + 5, and 2 * 127 less that is 127 - 5.
    fn factor(&mut self, x: &Shaped, axes: &[usize], scaling: Scaling) -> Result<Shaped> {
        let dtype = self.dtype(x);
        let integer = lane_integer(dtype);
        let bits_of = |number: f64| match dtype {
            DType::F64 => number.to_bits(),
            _ => (number as f32).to_bits().into(),
        };
        let exponent_mask = bits_of(f64::INFINITY);
        let least = match scaling {
            Scaling::Down => 1.0,
            Scaling::DownAndUp { least } => least.max(least_normal(dtype)),
        };
        let mask = self.constant(integer, exponent_mask);
        let lowest = self.constant(integer, bits_of(least) & exponent_mask);
        let highest = self.constant(integer, bits_of(1.0 / least_normal(dtype)));
        let twice_the_bias = self.constant(integer, 2 * bits_of(1.0));

        let bits = self.calc(Calc::ToBits(dtype), integer, &[x])?;
        let exponents = self.binary(BinaryOp::And, &bits, &mask)?;
        let greatest = self.join_axes(Join::Max, exponents, axes)?;
        let exponent = self.clamp(&greatest, &lowest, &highest)?;
        let reciprocal = self.binary(BinaryOp::Sub, &twice_the_bias, &exponent)?;
        self.calc(Calc::FromBits(dtype), dtype, &[&reciprocal])
    }

    fn mean_square(&mut self, x: &Shaped, axes: &[usize]) -> Result<Shaped> {
        let squares = self.binary(BinaryOp::Mul, x, x)?;
        self.reduce(ReduceOp::Mean, &squares, axes)
    }

    /// `1 / sqrt(variance + eps)`, for the `variance` of rows that have been multiplied by `factor`.
    fn inverse_deviation(
        &mut self,
        variance: &Shaped,
        factor: &Shaped,
        eps: f64,
    ) -> Result<Shaped> {
        let dtype = self.dtype(variance);
        let given = self.number(dtype, eps)?;
        let once = self.binary(BinaryOp::Mul, &given, factor)?;
        let mut scaled_eps = self.binary(BinaryOp::Mul, &once, factor)?;
        if eps > 0.0 {
            // It must not underflow to 0, or a huge constant row would give 0 / 0.
            let least = self.number(dtype, least_normal(dtype))?;
            scaled_eps = self.binary(BinaryOp::Max, &scaled_eps, &least)?;
        }
        let padded = self.binary(BinaryOp::Add, variance, &scaled_eps)?;
        self.unary(UnaryOp::Rsqrt, &padded)
    }

    fn fma(&mut self, a: &Shaped, b: &Shaped, addend: &Shaped) -> Result<Shaped> {
        self.calc(Calc::Fma, self.dtype(a), &[a, b, addend])
    }
}
