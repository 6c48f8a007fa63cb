//! Double-double numbers with an exponent of their own, so that no step overflows or underflows.

use std::ops::{Add, Div, Mul, Neg, Sub};

/// `(high + low) * 2^exponent`, good to about 100 bits. `high` is 0, or of magnitude in [1, 2).
#[derive(Clone, Copy)]
pub(super) struct Wide {
    high: f64,
    low: f64,
    pub exponent: i32,
}

fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

/// For a normal result.
fn two_to(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl Wide {
    /// Its exponent is below that of any other number.
    const ZERO: Self = Self { high: 0.0, low: 0.0, exponent: -(1 << 28) };
    pub const ONE: Self = Self { high: 1.0, low: 0.0, exponent: 0 };

    pub fn new(high: f64, low: f64, exponent: i32) -> Self {
        let (high, low) = two_sum(high, low);
        if high == 0.0 {
            return Self::ZERO;
        }
        let shift = (high.abs().to_bits() >> 52) as i32 - 1023;
        Self { high: high * two_to(-shift), low: low * two_to(-shift), exponent: exponent + shift }
    }

    /// `self * 2^by`.
    pub fn scaled(self, by: i32) -> Self {
        Self { exponent: self.exponent + by, ..self }
    }

    pub fn is_zero(self) -> bool {
        self.high == 0.0
    }

    pub fn is_negative(self) -> bool {
        self.high < 0.0
    }

    pub fn abs(self) -> Self {
        self.times_sign_of(self)
    }

    pub fn times_sign_of(self, other: Self) -> Self {
        if other.is_negative() { -self } else { self }
    }

    /// The leading part.
    pub fn rough(self) -> f64 {
        libm::scalbn(self.high, self.exponent)
    }

    /// The exponent of the greatest power of two that does not exceed the magnitude.
    pub fn binade(self) -> i32 {
        self.exponent - i32::from(self.high.abs() == 1.0 && self.high * self.low < 0.0)
    }

    /// One Newton step from the root in `f64`.
    pub fn sqrt(self) -> Self {
        if self.is_zero() {
            return self;
        }
        let half = self.exponent >> 1;
        let guess = Self::new(self.scaled(-2 * half).rough().sqrt(), 0.0, half);
        (guess + self / guess).scaled(-1)
    }
}

impl From<f64> for Wide {
    /// For a finite number.
    fn from(value: f64) -> Self {
        let (fraction, exponent) = libm::frexp(value);
        Self::new(fraction, 0.0, exponent)
    }
}

impl Neg for Wide {
    type Output = Self;

    fn neg(self) -> Self {
        Self { high: -self.high, low: -self.low, ..self }
    }
}

impl<T: Into<Wide>> Add<T> for Wide {
    type Output = Self;

    fn add(self, other: T) -> Self {
        let other = other.into();
        let (a, b) = if self.exponent >= other.exponent { (self, other) } else { (other, self) };
        if a.exponent - b.exponent > 200 {
            return a;
        }
        let scale = two_to(b.exponent - a.exponent);
        let (high, high_rest) = two_sum(a.high, b.high * scale);
        let (low, low_rest) = two_sum(a.low, b.low * scale);
        let (high, rest) = two_sum(high, high_rest + low);
        Self::new(high, rest + low_rest, a.exponent)
    }
}

impl<T: Into<Wide>> Sub<T> for Wide {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        self + -other.into()
    }
}

impl<T: Into<Wide>> Mul<T> for Wide {
    type Output = Self;

    fn mul(self, other: T) -> Self {
        let (a, b): (_, Self) = (self, other.into());
        let high = a.high * b.high;
        let low = a.high.mul_add(b.high, -high) + (a.high * b.low + a.low * b.high);
        Self::new(high, low, a.exponent + b.exponent)
    }
}

impl<T: Into<Wide>> Div<T> for Wide {
    type Output = Self;

    /// For a divisor other than 0.
    fn div(self, other: T) -> Self {
        let (a, b): (_, Self) = (self, other.into());
        let high = a.high / b.high;
        let rest = (-high).mul_add(b.high, a.high) + (a.low - high * b.low);
        Self::new(high, rest / b.high, a.exponent - b.exponent)
    }
}
