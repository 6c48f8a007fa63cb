//! How near an elementwise op is to the true value.

use crate::DType;

/// What an elementwise op gives for floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// A `bool`.
    Test,
    /// The interpreter's bits.
    Exact,
    /// The interpreter's bits, which are those of a function within 2 ULP.
    Rounded,
    /// A function within 2 ULP.
    Function,
    /// A function within 4 ULP, or in `f32` within 1e-35.
    Activation,
    /// A function within 2e-5 of its size, or within 1e-35.
    Rough,
}

/// How far a result may be from the true value.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    /// How many units.
    pub units: f64,
    /// Whether the unit is the true value's size, and not its ULP.
    pub is_relative: bool,
    /// An error up to this is always allowed.
    pub floor: f64,
}

impl Outcome {
    /// The promise for a result of `dtype`, if the op stands for a real function.
    pub fn tolerance(self, dtype: DType) -> Option<Tolerance> {
        const TINY: f64 = 1e-35;
        let (units, is_relative, floor) = match self {
            Self::Test | Self::Exact => return None,
            _ if dtype.size() == 2 => (1.0, false, 0.0),
            Self::Rounded | Self::Function => (2.0, false, 0.0),
            Self::Activation => (4.0, false, if dtype == DType::F32 { TINY } else { 0.0 }),
            Self::Rough => (2e-5, true, TINY),
        };
        Some(Tolerance { units, is_relative, floor })
    }
}
