//! The range of an integer value, from the ranges of its operands.
//!
//! The flow uses it to drop an index check that cannot fail, as for `mod(hash, 1000)` into a table
//! of 1,000 rows. The verifier uses it to follow a checked index to the address that it moves.

use crate::body::Calc;
use stridefuse_ir::DType;
use stridefuse_ir::op::{BinaryOp, UnaryOp};

/// The lowest and the highest value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub low: i128,
    pub high: i128,
}

impl Bounds {
    pub fn new(low: i128, high: i128) -> Self {
        Self { low, high }
    }

    pub fn only(value: i128) -> Self {
        Self::new(value, value)
    }

    /// Any value of `dtype`. Those of a float are no integers, and count as too wide for any use.
    pub fn of(dtype: DType) -> Self {
        let (low, high) = dtype.integer_range().unwrap_or((i64::MIN.into(), u64::MAX.into()));
        Self::new(low, high)
    }

    /// The integer that has these `bits`.
    pub fn of_constant(bits: u64, dtype: DType) -> Self {
        let unused = 64 - 8 * dtype.size();
        let value = match dtype {
            _ if dtype.is_signed_integer() => i128::from((bits as i64) << unused >> unused),
            _ if dtype.is_integer() => i128::from(bits << unused >> unused),
            _ => return Self::of(dtype),
        };
        Self::only(value)
    }

    /// The result of `calc`, which is a `dtype`, on operands that are integers.
    pub fn after(calc: Calc, operands: &[Self], dtype: DType) -> Self {
        let any = Self::of(dtype);
        let exact = Self::without_wrapping(calc, operands).filter(|_| dtype.is_integer());
        exact.filter(|exact| exact.is_within(any)).unwrap_or(any)
    }

    fn without_wrapping(calc: Calc, operands: &[Self]) -> Option<Self> {
        let a = operands[0];
        let b = operands[operands.len() - 1];
        let op = match calc {
            Calc::Cast(_) => return Some(a),
            Calc::Select => return Some(operands[1].union(b)),
            Calc::Unary(UnaryOp::Abs) => {
                return Some(Self::new(a.low.max(-a.high).max(0), a.high.max(-a.low)));
            }
            Calc::Binary(op) => op,
            _ => return None,
        };
        Some(match op {
            BinaryOp::Add => Self::new(a.low + b.low, a.high + b.high),
            BinaryOp::Sub => Self::new(a.low - b.high, a.high - b.low),
            BinaryOp::Mul => {
                let corners = [
                    a.low.checked_mul(b.low)?,
                    a.low.checked_mul(b.high)?,
                    a.high.checked_mul(b.low)?,
                    a.high.checked_mul(b.high)?,
                ];
                Self::new(corners.into_iter().min()?, corners.into_iter().max()?)
            }
            BinaryOp::Min => Self::new(a.low.min(b.low), a.high.min(b.high)),
            BinaryOp::Max => Self::new(a.low.max(b.low), a.high.max(b.high)),
            BinaryOp::And => {
                Self::new(0, [a, b].iter().filter(|x| x.low >= 0).map(|x| x.high).min()?)
            }
            BinaryOp::Shr if a.low >= 0 && b.low >= 0 => Self::new(0, a.high >> b.low.min(127)),
            BinaryOp::Div | BinaryOp::FloorDiv if a.low >= 0 && b.low > 0 => {
                Self::new(0, a.high / b.low)
            }
            BinaryOp::Mod | BinaryOp::Rem if a.low >= 0 && b.low > 0 => {
                Self::new(0, a.high.min(b.high - 1))
            }
            BinaryOp::Mod if b.low > 0 => Self::new(0, b.high - 1),
            _ => return None,
        })
    }

    pub fn union(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    pub fn is_within(self, other: Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }
}

#[test]
fn every_result_on_small_ranges_is_within_its_bounds() {
    use BinaryOp::*;
    let result = |op, a: i8, b: i8| match op {
        Add => a.wrapping_add(b),
        Sub => a.wrapping_sub(b),
        Mul => a.wrapping_mul(b),
        Min => a.min(b),
        Max => a.max(b),
        And => a & b,
        Shr => a >> if (0..8).contains(&b) { b } else { 7 },
        _ if b == 0 => 0,
        Div => a.wrapping_div(b),
        Rem => a.wrapping_rem(b),
        FloorDiv => (f64::from(a) / f64::from(b)).floor() as i32 as i8,
        _ => ((i32::from(a) % i32::from(b) + i32::from(b)) % i32::from(b)) as i8,
    };
    let ends = [-128, -9, -1, 0, 1, 3, 12, 127];
    let ranges =
        || ends.into_iter().flat_map(|low| ends.map(|high| (low, high))).filter(|r| r.0 <= r.1);
    let bounds = |(low, high): (i8, i8)| Bounds::new(low.into(), high.into());
    for op in [Add, Sub, Mul, Min, Max, And, Shr, Div, Rem, FloorDiv, Mod] {
        for (a, b) in ranges().flat_map(|a| ranges().map(move |b| (a, b))) {
            let found = Bounds::after(Calc::Binary(op), &[bounds(a), bounds(b)], DType::I8);
            let mut results = (a.0..=a.1).flat_map(|a| (b.0..=b.1).map(move |b| result(op, a, b)));
            assert!(results.all(|x| bounds((x, x)).is_within(found)), "{op} of {a:?} and {b:?}");
        }
    }
    let hashed = [Bounds::of(DType::I32), Bounds::new(1000, 1000)];
    assert_eq!(Bounds::after(Calc::Binary(Mod), &hashed, DType::I32), Bounds::new(0, 999));
}
