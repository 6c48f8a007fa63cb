//! The functions under test, and the accuracy that each promises.

use std::ops::RangeInclusive;
use stridefuse::{Backend, DType, Graph, Options, Program, Result};
use stridefuse_ir::Op;
use stridefuse_ir::interp::{TrueValue, true_slope, true_value};
use stridefuse_ir::op::{BinaryOp, Tolerance, UnaryOp};

/// A math function of one or two floats.
#[derive(Clone, Debug)]
pub struct Function {
    /// The spelling in the text form.
    pub name: &'static str,
    op: Op,
}

impl Function {
    /// Every function whose result is rounded.
    pub fn all() -> impl Iterator<Item = Self> {
        let unary = UnaryOp::ALL.iter().copied().map(Op::Unary);
        let ops = unary.chain(BinaryOp::ALL.iter().copied().map(Op::Binary));
        ops.map(|op| Self { name: op.name(), op }).filter(|each| each.promise(DType::F32).is_some())
    }

    fn promise(&self, dtype: DType) -> Option<Tolerance> {
        self.op.outcome()?.tolerance(dtype)
    }

    fn tolerance(&self, dtype: DType) -> Tolerance {
        self.promise(dtype).expect("a function has a bound")
    }

    /// Whether it takes one operand.
    pub fn is_unary(&self) -> bool {
        matches!(self.op, Op::Unary(_))
    }

    /// How many operands it takes.
    pub fn operands(&self) -> usize {
        if self.is_unary() { 1 } else { 2 }
    }

    /// A one-thread program of the inputs `a` and `b`. A unary function ignores `b`.
    pub fn compile(&self, dtype: DType, backend: Backend) -> Result<Program> {
        let name = self.name;
        let operands = if self.is_unary() { "a" } else { "a, b" };
        let text =
            format!("a = input {dtype}[n]\nb = input {dtype}[n]\ny = {name}({operands})\noutput y");
        Graph::parse(&text)?.compile_with(Options::new().backend(backend).threads(1))
    }

    /// The oracle's value.
    pub fn truth(&self, [a, b]: [f64; 2]) -> TrueValue {
        true_value(&self.op, a, b).expect("the oracle has every function")
    }

    /// The oracle's slope along the operand at `position`, where it has one.
    pub fn true_slope(&self, at: [f64; 2], position: usize) -> Option<f64> {
        true_slope(&self.op, at, position)
    }

    /// Whether its error is measured relative to the true value, and not in ULP.
    pub fn is_relative(&self, dtype: DType) -> bool {
        self.tolerance(dtype).is_relative
    }

    /// The greatest [`error`](Self::error) allowed.
    pub fn bound(&self, dtype: DType) -> f64 {
        self.tolerance(dtype).units
    }

    /// The least unit of error, which makes the bound 1e-35 where that is allowed.
    pub(crate) fn least_unit(&self, dtype: DType) -> f64 {
        self.tolerance(dtype).floor / self.bound(dtype)
    }

    /// What no result may leave, however small its error.
    pub(crate) fn range(&self) -> Option<RangeInclusive<f64>> {
        match self.name {
            "tanh" | "erf" | "sin" | "cos" => Some(-1.0..=1.0),
            "sigmoid" => Some(0.0..=1.0),
            _ => None,
        }
    }

    /// How far `found` is from the true value. A wrong sign, a wrong NaN, a missed pole or limit
    /// and a result out of range are infinitely far.
    pub fn error(&self, dtype: DType, at: [f64; 2], truth: TrueValue, found: f64) -> f64 {
        let exactly = |agrees| if agrees { 0.0 } else { f64::INFINITY };
        let value = truth.nearest;
        if value.is_nan() || found.is_nan() {
            return exactly(value.is_nan() && found.is_nan());
        }
        let special = at[..self.operands()].iter().any(|x| *x == 0.0 || x.is_infinite());
        if found.is_sign_negative() != value.is_sign_negative()
            || self.range().is_some_and(|range| !range.contains(&found))
        {
            return f64::INFINITY;
        } else if value.is_infinite() || special && (value == 0.0 || value.abs() == 1.0) {
            return exactly(found == value);
        }

        let (digits, least, greatest) = format(dtype);
        let binade = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(least, greatest);
        let ulp = if dtype == DType::F64 { truth.ulp } else { 2f64.powi(binade - digits + 1) };
        let unit =
            if self.is_relative(dtype) { value.abs() } else { ulp }.max(self.least_unit(dtype));
        let top = 2f64.powi(greatest);
        if found.is_infinite() {
            // Infinity is the next value after the greatest finite one.
            return ((top - value.abs() + top) / unit).max(0.0);
        }
        ((found - value) / unit - truth.rest * (truth.ulp / unit)).abs()
    }
}

/// The bits of precision, and the least and greatest exponent of a normal number.
fn format(dtype: DType) -> (i32, i32, i32) {
    match dtype {
        DType::F16 => (11, -14, 15),
        DType::BF16 => (8, -126, 127),
        DType::F32 => (24, -126, 127),
        _ => (53, -1022, 1023),
    }
}

/// The greatest error seen, and where.
#[derive(Clone, Copy, Debug, Default)]
pub struct Worst {
    /// As [`Function::error`] gives it.
    pub error: f64,
    /// The operands.
    pub at: [f64; 2],
}

impl Worst {
    /// The worse of the two, or the first if they are level.
    pub fn max(self, other: Self) -> Self {
        if other.error > self.error { other } else { self }
    }
}
