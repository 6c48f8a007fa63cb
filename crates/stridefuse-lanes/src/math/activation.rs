//! The activations that are built on `exp`.

use super::arithmetic::{Integer, two_to};
use super::exponential::{Reduced, decay};
use super::logarithm::log1p_shortfall;
use crate::{Float, Lane, Width};
use std::f64::consts::{LN_2, LOG2_E};

/// The logistic function of `n ln 2 + r`, as `2^n / (2^n + e^-r)`. Both terms carry a factor of
/// `2^lift`, which keeps them normal until the quotient has underflowed, and so one formula serves
/// every input.
struct Logistic<'b> {
    power: Float<'b>,
    fraction: Float<'b>,
}

impl<'b> Logistic<'b> {
    /// Enough that the product with the input has underflowed too.
    fn lift(x: Float<'b>) -> i32 {
        x.by_width(35, 70)
    }

    /// The input at which `power` is zero.
    fn lowest(x: Float<'b>) -> f64 {
        -f64::from(x.bias() + Self::lift(x)) * LN_2
    }

    /// Takes an `x` of at least [`Self::lowest`].
    fn reduce(x: Float<'b>) -> Reduced<'b> {
        Reduced::new(x.at_most(40.0), Self::lift(x))
    }

    fn new(Reduced { n, r, .. }: Reduced<'b>) -> Self {
        let lift = two_to(Self::lift(r));
        let fraction = r.scaled_polynomial(lift, -1.0, r.coefficients().exp_precise);
        Self { power: n.power_of_two(), fraction }
    }

    fn value(&self) -> Float<'b> {
        self.power / (self.power + self.fraction)
    }

    /// The product with `factor`, which is small wherever the function is.
    fn times(&self, factor: Float<'b>) -> Float<'b> {
        let usual = factor * self.value();
        // A subnormal `value` has lost digits that the product needs. Only f64 promises them.
        let is_subnormal = self.power.lt(two_to(Self::lift(factor) - 1020));
        factor.by_width(usual, is_subnormal.rarely(factor * self.power / self.fraction, usual))
    }
}

/// `1 / (1 + e^-x)`, within 4 ULP and never outside 0 to 1.
pub fn sigmoid<'b>(x: Float<'b>) -> Float<'b> {
    Logistic::new(Logistic::reduce(x.at_least(Logistic::lowest(x)))).value()
}

/// `x sigmoid(x)`, within 4 ULP or, in `f32`, 1e-42.
pub fn silu<'b>(x: Float<'b>) -> Float<'b> {
    let x = x.at_least(Logistic::lowest(x));
    Logistic::new(Logistic::reduce(x)).times(x)
}

/// `x (1 + tanh(√(2/π) (x + 0.044715 x³))) / 2`, which is `x` times a sigmoid. Within 2e-5 relative
/// or 1e-42 in `f32`, and 4 ULP in `f64`.
pub fn gelu_tanh<'b>(x: Float<'b>) -> Float<'b> {
    let linear = x.coefficients().gelu_linear;
    let cubic = x.coefficients().gelu_cubic;
    if x.width() == Width::W32 {
        // At -11 the exponent rounds to -162, where `power` is zero.
        let x = x.at_least(-11.0);
        let bounded = x.at_most(6.0);
        let lift = Logistic::lift(x);
        let in_base_two = |parts: &[f64]| (parts[0] + parts[1]) * LOG2_E;
        let slope = (bounded * bounded).mul_add(in_base_two(cubic), in_base_two(linear));
        let n = Integer::nearest_product(bounded, slope, x.bias() + lift);
        let r = bounded.mul_sub(slope, n.value);
        let fraction = r.scaled_polynomial(two_to(lift), -1.0, x.coefficients().exp2_rough);
        return Logistic { power: n.power_of_two(), fraction }.times(x);
    }
    // The exponential magnifies its argument's error up to 750 times, so that takes two words.
    let x = x.at_least(-22.0);
    let bounded = x.at_most(7.5);
    let (square, square_low) = bounded.exact_product(bounded);
    let (term, term_low) = square.exact_product(cubic[0]);
    let term_low = square_low.mul_add(cubic[0], square.mul_add(cubic[1], term_low));
    let (slope, slope_low) = term.exact_sum(x.like(linear[0]));
    let (argument, low) = bounded.exact_product(slope);
    let low = bounded.mul_add(slope_low + (term_low + linear[1]), low);
    Logistic::new(Logistic::reduce(argument.at_least(Logistic::lowest(x))).plus(low)).times(x)
}

/// `ln(1 + e^x)`, within 4 ULP.
pub fn softplus<'b>(x: Float<'b>) -> Float<'b> {
    let small = decay((x.bits() | x.bits().sign_bit()).as_float());
    let (s, factor) = log1p_shortfall(small, x.coefficients().atanh_wide);
    x.at_least(0.0) + s.neg_mul_add(factor, small)
}
