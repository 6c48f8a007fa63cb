//! The range of an integer value, from the ranges of its operands.
//!
//! The flow uses it to drop an index check that cannot fail, as for `mod(hash, 1000)` into a table
//! of 1,000 rows. The verifier uses it to follow a checked index to the address that it moves.

use crate::body::Calc;
use stridefuse_ir::DType;
use stridefuse_ir::op::{BinaryOp, UnaryOp};

/// The lowest and the highest value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds(pub i128, pub i128);

impl Bounds {
    /// Any value of `dtype`. Those of a float are no integers, and count as too wide for any use.
    pub fn of(dtype: DType) -> Self {
        let (low, high) = dtype.integer_range().unwrap_or((i64::MIN.into(), u64::MAX.into()));
        Self(low, high)
    }

    /// The integer that has these `bits`.
    pub fn of_constant(bits: u64, dtype: DType) -> Self {
        let unused = 64 - 8 * dtype.size();
        let value = match dtype {
            _ if dtype.is_signed_integer() => i128::from((bits as i64) << unused >> unused),
            _ if dtype.is_integer() => i128::from(bits << unused >> unused),
            _ => return Self::of(dtype),
        };
        Self(value, value)
    }

    /// The result of `calc`, which is a `dtype`, on operands that are integers.
    pub fn after(calc: Calc, operands: &[Self], dtype: DType) -> Self {
        let any = Self::of(dtype);
        let exact = Self::without_wrapping(calc, operands).filter(|_| dtype.is_integer());
        exact.filter(|exact| exact.is_within(any)).unwrap_or(any)
    }

    fn without_wrapping(calc: Calc, operands: &[Self]) -> Option<Self> {
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        let op = match calc {
            Calc::Cast(_) => return Some(a),
            Calc::Select => return Some(operands[1].union(b)),
            Calc::Unary(UnaryOp::Abs) => return Some(Self(a.0.max(-a.1).max(0), a.1.max(-a.0))),
            Calc::Binary(op) => op,
            _ => return None,
        };
        Some(match op {
            BinaryOp::Add => Self(a.0 + b.0, a.1 + b.1),
            BinaryOp::Sub => Self(a.0 - b.1, a.1 - b.0),
            BinaryOp::Mul => {
                let corners = [
                    a.0.checked_mul(b.0)?,
                    a.0.checked_mul(b.1)?,
                    a.1.checked_mul(b.0)?,
                    a.1.checked_mul(b.1)?,
                ];
                Self(corners.into_iter().min()?, corners.into_iter().max()?)
            }
            BinaryOp::Min => Self(a.0.min(b.0), a.1.min(b.1)),
            BinaryOp::Max => Self(a.0.max(b.0), a.1.max(b.1)),
            BinaryOp::And => Self(0, [a, b].iter().filter(|x| x.0 >= 0).map(|x| x.1).min()?),
            BinaryOp::Shr if a.0 >= 0 && b.0 >= 0 => Self(0, a.1 >> b.0.min(127)),
            BinaryOp::Div | BinaryOp::FloorDiv if a.0 >= 0 && b.0 > 0 => Self(0, a.1 / b.0),
            BinaryOp::Mod | BinaryOp::Rem if a.0 >= 0 && b.0 > 0 => Self(0, a.1.min(b.1 - 1)),
            BinaryOp::Mod if b.0 > 0 => Self(0, b.1 - 1),
            _ => return None,
        })
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }

    pub fn is_within(self, other: Self) -> bool {
        other.0 <= self.0 && self.1 <= other.1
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
    let bounds = |(low, high): (i8, i8)| Bounds(low.into(), high.into());
    for op in [Add, Sub, Mul, Min, Max, And, Shr, Div, Rem, FloorDiv, Mod] {
        for (a, b) in ranges().flat_map(|a| ranges().map(move |b| (a, b))) {
            let found = Bounds::after(Calc::Binary(op), &[bounds(a), bounds(b)], DType::I8);
            let mut results = (a.0..=a.1).flat_map(|a| (b.0..=b.1).map(move |b| result(op, a, b)));
            assert!(results.all(|x| bounds((x, x)).is_within(found)), "{op} of {a:?} and {b:?}");
        }
    }
    let hashed = [Bounds::of(DType::I32), Bounds(1000, 1000)];
    assert_eq!(Bounds::after(Calc::Binary(Mod), &hashed, DType::I32), Bounds(0, 999));
}
