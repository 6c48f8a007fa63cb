//! The activations that are built on `exp`.

use super::arithmetic::two_to;
use super::exponential::Reduced;
use crate::lanes::Float;
use std::f64::consts::LN_2;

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
