//! The error function, and GELU, which is built on the normal distribution's tail.

use super::arithmetic::{Integer, two_to};
use crate::lanes::Float;
use std::f64::consts::LOG2_E;

/// The error function.
pub fn erf<'b>(x: Float<'b>) -> Float<'b> {
    let tables = x.coefficients();
    let a = x.abs().at_most(x.by_width(4.0, 6.0));
    let near_zero = a.mul_add((a * a).polynomial(tables.erf), a);

    let exponent = (a - 1.0).polynomial(tables.log2_erfc);
    let n = Integer::nearest(exponent, x.bias());
    let beyond = (exponent - n.value).polynomial(tables.exp2).neg_mul_add(n.power_of_two(), 1.0);
    a.lt(1.0).select(near_zero, beyond).or_sign_of(x)
}

/// `x Φ(x)`, where Φ is the normal distribution function. Within 4 ULP.
pub fn gelu<'b>(x: Float<'b>) -> Float<'b> {
    // With a = |x| this is max(x, 0) - a Φ(-a), in which nothing cancels.
    let tables = x.coefficients();
    let a = x.abs().at_most(x.by_width(15.0, 39.0));

    // a Φ(-a) = ratio * exp(-a²/2). The fraction is a small part of the divisor, as are its errors.
    let fraction = a.polynomial(tables.hazard_numerator) / a.polynomial(tables.hazard_denominator);
    let ratio = a / a.mul_add(tables.sqrt_two_pi[0], a.neg_mul_add(fraction, 2.0));

    // -a²/2 = n ln 2 - w/2. The square enters `w` unrounded.
    let lift = x.by_width(64, 128);
    let n = Integer::nearest_product(a * a, -0.5 * LOG2_E, x.bias() + lift);
    let head = a.mul_add(a, n.value * (2.0 * tables.ln2_short[0]));
    let w = n.value.mul_add(2.0 * tables.ln2_short[1], head);
    let growth = w * w.scaled_polynomial(-0.5, -0.5, &tables.exp_precise[1..]);

    let lifted = ratio.mul_add(growth, ratio) * n.power_of_two();
    lifted.neg_mul_add(two_to(-lift), x.at_least(-0.0))
}
