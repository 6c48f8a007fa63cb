//! Matrix products (GEMM): how one is blocked, its microkernels, and the loops around those.
//!
//! ```text
//! result[row, column] = sum over k of x[row, k] * weights[column, k]
//! ```
//!
//! `k` runs along the *inner* axis. Each result has [`PRODUCT_LANES`] sums, and product `k` joins sum
//! `k % 8`. There are two ways to lay the sums out in registers, and both give the same bits.
//!
//! | [`Form`] | A register holds | For |
//! |---|---|---|
//! | `Dots` | The 8 sums of one result | Few rows, and weights that are contiguous along `k` |
//! | `Strips` | One sum each of neighbouring columns | All else. It walks `k` 8 times, in steps of 8 |
//!
//! Either leaves its sums in a work area, and another microkernel joins them. Quantized weights go in
//! strips too, and have one sum for each result.
//!
//! | Module | Job |
//! |---|---|
//! | `gemm` | [`Gemm`], which says how one product runs |
//! | `choose`, `tiles` | Choose that, and the tiles that threads share. They have the thresholds |
//! | `microkernel` | Each microkernel's parameters, which its code and its callers both follow |
//! | `lower`, `decode` | Their code, in Lanes |
//! | [`driver`] | The loops around them, in safe code that only forms offsets |
//! | `rehearse` | Runs those loops without memory, and checks every offset |
//!
//! Nothing here knows of graphs or plans. `flow`, `group` and `schedule` each have one file,
//! `products.rs`, that brings a product through that stage.
//!
//! [`PRODUCT_LANES`]: stridefuse_lanes::order::PRODUCT_LANES

pub(crate) mod blocks;
mod choose;
mod decode;
pub mod driver;
mod gemm;
mod lower;
mod microkernel;
mod rehearse;
pub(crate) mod tiles;

pub(crate) use choose::{FEW_COLUMNS, FEW_ROWS, Problem, SHORTEST_BYTE_PRODUCT};
pub use gemm::{Duty, Form, Gemm, MOST_SUM_BYTES, Packing, RegisterTile, WorkArea};
pub use microkernel::{Argument, MOST_ARGUMENTS, Microkernel, Signature};
pub(crate) use rehearse::rehearse;

use stridefuse_ir::op::BlockFormat;

/// What is multiplied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Factors {
    /// Floats. `x` has the carrier of the weights' dtype.
    Floats,
    /// Words of four bytes. Those of either `x` or the weights are signed, and the others are not.
    #[expect(missing_docs, reason = "the variant explains its field")]
    Bytes { signed_weights: bool },
    /// Blocks of quantized weights, by the signed bytes of `x` and their [side words](Operand::Side).
    Blocks(BlockFormat),
}

/// One of the matrices of a product. As a number, it is the place among the pointers of a nest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// `[rows, columns]`
    Result,
    /// `[rows, inner]`
    X,
    /// `[columns, inner]`
    Weights,
    /// `[rows, inner]`, only beside blocks: the scales of `x`, and the sums of its bytes.
    Side,
}

impl Factors {
    /// The operands that such a product has, in their order.
    pub fn operands(self) -> &'static [Operand] {
        match self {
            Self::Blocks(_) => &[Operand::Result, Operand::X, Operand::Weights, Operand::Side],
            Self::Floats | Self::Bytes { .. } => &[Operand::Result, Operand::X, Operand::Weights],
        }
    }

    /// The consecutive elements that `operand` has in one step along the inner axis. With blocks, a step
    /// is one block: for `q4_0` that is 32 bytes of `x`, 18 bytes of weights and 2 side words.
    #[inline]
    pub fn run(self, operand: Operand) -> usize {
        let Self::Blocks(format) = self else { return 1 };
        match operand {
            Operand::Result => 1,
            Operand::X => format.elements(),
            Operand::Weights => format.bytes(),
            Operand::Side => format.elements() / blocks::RUN * blocks::side_words(format),
        }
    }

    /// The vector instructions of one step along the inner axis, for a vector of results.
    pub(crate) fn cost(self) -> u32 {
        match self {
            Self::Floats | Self::Bytes { .. } => 2,
            Self::Blocks(format) => format.elements() as u32 * 3 / 4,
        }
    }
}

/// A number for each of the three loops of a product, which the field calls K, N and M.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PerAxis<T> {
    /// Along the inner axis.
    pub inner: T,
    /// Along the columns.
    pub columns: T,
    /// Along the rows.
    pub rows: T,
}

impl<T> PerAxis<T> {
    /// From the loops of a product's nest, the innermost first.
    #[inline]
    pub fn from_loops([inner, columns, rows]: [T; 3]) -> Self {
        Self { inner, columns, rows }
    }
}

/// The iterations of each loop.
pub type Shape = PerAxis<usize>;

/// The bytes from one element of a matrix to the next.
pub type Strides = PerAxis<isize>;
