//! The oracle's value for one element of an inexact op, and how far the JIT may be from it.

use super::convert::float_bits;
use super::precise::TrueValue;
use crate::op::Tolerance;
use crate::{DType, Op};

/// What error bounds need to know of a carrier.
#[derive(Clone, Copy)]
pub(super) struct Precision {
    /// The relative error of one rounding. For `f64` it counts the oracle's rounding as well.
    pub unit: f64,
    /// The least subnormal.
    pub tiny: f64,
    /// The greatest finite value.
    pub max: f64,
    /// The ULP of 1.
    pub epsilon: f64,
    /// How many axes a sum runs over.
    pub axes: usize,
}

impl Precision {
    pub fn of(dtype: DType) -> Self {
        if dtype == DType::F64 {
            let epsilon = f64::EPSILON;
            return Self {
                unit: epsilon,
                tiny: f64::from_bits(1),
                max: f64::MAX,
                epsilon,
                axes: 1,
            };
        }
        let epsilon = f64::from(f32::EPSILON);
        let tiny = f32::from_bits(1).into();
        Self { unit: epsilon / 2.0, tiny, max: f32::MAX.into(), epsilon, axes: 1 }
    }

    fn ulp(self, value: f64) -> f64 {
        let power_of_two = f64::from_bits(value.abs().min(self.max).to_bits() & (0x7ff << 52));
        (power_of_two * self.epsilon).max(self.tiny)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Estimate {
    /// Not yet rounded to the carrier.
    pub value: f64,
    /// The greatest distance from `value`. It is infinite where an evaluation in the carrier keeps
    /// no digit, and then no result is wrong.
    pub bound: f64,
    /// Whether a step on the way may overflow, so that an infinity or NaN is not wrong.
    pub may_overflow: bool,
    /// Whether a rounding on the way decides the sign, so that either zero passes for a zero.
    pub sign_is_open: bool,
    /// What `value` lacks of the true value, as a share of the bound.
    pub rest: f64,
}

impl Estimate {
    pub fn new(value: f64, bound: f64) -> Self {
        // A bound that was computed from infinities says nothing, and such a value is exact.
        let bound = if value.is_finite() && !bound.is_nan() { bound } else { 0.0 };
        Self { value, bound, may_overflow: false, sign_is_open: false, rest: 0.0 }
    }

    pub fn unbounded(value: f64) -> Self {
        Self { value, bound: f64::INFINITY, may_overflow: true, sign_is_open: false, rest: 0.0 }
    }

    /// The estimate of a transcendental function, with its documented accuracy.
    pub fn of_function(op: &Op, dtype: DType, truth: TrueValue) -> Self {
        let value = truth.nearest;
        let double = dtype == DType::F64;
        let ulp = if double { truth.ulp } else { Precision::of(dtype).ulp(value) };
        let tolerance = op.outcome().and_then(|outcome| outcome.tolerance(dtype.carrier()));
        let Tolerance { units, is_relative, floor } = tolerance.expect("a function has a bound");
        let bound = (units * if is_relative { value.abs() } else { ulp }).max(floor);
        Self { rest: truth.rest * (truth.ulp / bound), ..Self::new(value, bound) }
    }

    pub fn rounded(&self, dtype: DType) -> u64 {
        float_bits(dtype, self.value)
    }

    /// How much of the bound `found` uses. Above 1 it is wrong. It is `None` if `found` is far from
    /// the value, but the op promises no better here.
    pub fn judge(&self, dtype: DType, found: f64) -> Option<f64> {
        /// What counts as right where nothing is promised, relatively.
        const PLAINLY_RIGHT: f64 = 1e-4;
        if self.bound == f64::INFINITY {
            let near = Self::new(self.value, PLAINLY_RIGHT * self.value.abs());
            return (near.share(dtype, found) <= 1.0).then_some(0.0);
        }
        let share = self.share(dtype, found);
        (share <= 1.0 || !self.may_overflow || found.is_finite()).then_some(share)
    }

    fn share(&self, dtype: DType, found: f64) -> f64 {
        let Self { value, bound, sign_is_open, rest, .. } = *self;
        let exactly = |agrees| if agrees { 0.0 } else { f64::INFINITY };
        let same_sign = found.is_sign_negative() == value.is_sign_negative();
        if found.is_nan() || value.is_nan() {
            exactly(found.is_nan() && value.is_nan())
        } else if found == value || value.is_infinite() {
            exactly(found == value && (same_sign || sign_is_open))
        } else if found.is_infinite() {
            // Infinity is the next value after the greatest finite one.
            let precision = Precision::of(dtype);
            let short = precision.max - value.abs() + precision.ulp(precision.max);
            let rounds_to_it = self.rounded(dtype) == float_bits(dtype, found);
            if rounds_to_it || !same_sign { exactly(same_sign) } else { short / bound }
        } else {
            ((found - value) / bound - rest).abs()
        }
    }
}
