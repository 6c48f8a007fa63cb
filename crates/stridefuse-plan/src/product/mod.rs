//! Matrix products (GEMM): how one is blocked, its microkernels, and the loops around those.
//!
//! ```text
//! result[row, column] = sum over k of x[row, k] * weights[column, k]
//! ```
//!
//! `k` runs along the *inner* axis, and its products add up in a fixed [`Order`]. There are two ways to lay
//! the sums out in registers, and both give the same bits.
//!
//! | [`Form`] | A register holds | For |
//! |---|---|---|
//! | `Dots` | The 8 sums of one result | Few rows, and weights that are contiguous along `k` |
//! | `Strips` | One sum each of neighbouring columns | All else |
//!
//! A convolution is such a product too. Each row of its `x` is one of the [`Windows`] of an image.
//!
//! | Module | Job |
//! |---|---|
//! | `gemm` | [`Gemm`], which says how one product runs |
//! | `choose`, `tiles` | Choose that, and the tiles that threads share. They have the thresholds |
//! | `chains` | Cuts the inner axis into the sums that a strip computes in turn |
//! | `windows`, `band` | The `x` of a convolution, and the padded pixels that it is read from |
//! | `epilogue` | What follows while the sums are in registers |
//! | `microkernel` | Each microkernel's parameters, which its code and its callers both follow |
//! | `lower`, `decode` | Their code, in Lanes |
//! | [`driver`] | The loops around them, in safe code that only forms offsets |
//! | `rehearse` | Runs those loops without memory, and checks every offset |
//!
//! Nothing here knows of graphs or plans. `flow`, `group` and `schedule` each have one file,
//! `products.rs`, that brings a product through that stage.

mod band;
pub(crate) mod blocks;
mod chains;
mod choose;
mod decode;
pub mod driver;
mod epilogue;
mod gemm;
mod lower;
mod microkernel;
mod rehearse;
pub(crate) mod tiles;
mod windows;

pub use band::{Band, Gathered};
pub use blocks::is_decoded_ahead;
pub use chains::{LANES_IN_TURN, dealt_position};
pub(crate) use choose::{
    COLUMNS_FOR_WIDENING, FEW_COLUMNS, FEW_ROWS, Problem, is_worth_packing_whole, is_worth_pairing,
    wants_x_dealt,
};
pub use choose::{
    SHORTEST_BYTE_PRODUCT, is_worth_unrolling, strip_columns, strip_columns_of_blocks,
};
pub use epilogue::{Epilogue, EpilogueOperand, MOST_EPILOGUE_OPERANDS, Usage};
pub use gemm::{Duty, Form, Gemm, MOST_SUM_BYTES, Packing, RegisterTile, WorkArea};
pub use microkernel::{Argument, MOST_ARGUMENTS, Microkernel, Signature};
pub(crate) use rehearse::rehearse;
pub use windows::{Gather, Orientation, WindowAxis, Windows};

use stridefuse_ir::op::BlockFormat;

/// What is multiplied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Factors {
    /// Floats. `x` has the carrier of the weights' dtype.
    Floats,
    /// Words of two bfloat16s, which are 8 steps apart and so follow one another in their lane. The earlier is the upper.
    Pairs,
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
    /// `[rows, inner]`. Beside blocks it has the scales of `x`, and the sums of its bytes. Beside [`Windows`]
    /// it is no memory, and its address is the number of the row.
    Side,
}

/// The order in which the products of one result are added up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// That of `matmul` on floats: product `k` joins sum `k % 8`, and the 8 *lanes* are joined as a tree.
    Lanes,
    /// That of a convolution: [runs](stridefuse_lanes::order::CONVOLUTION_RUN) of consecutive products, and
    /// then the runs in turn. Integers take it too. Quantized blocks have an order of their own.
    Runs,
}

/// What is multiplied, and in which form the operands come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    /// The kind of numbers.
    pub factors: Factors,
    /// How they add up.
    pub order: Order,
    /// If the weights were packed ahead, the columns in each strip. They are then `[strip, k, column]`, and
    /// the product's loop along the columns counts strips. Bytes and blocks are packed as words of four.
    pub packed_strip: Option<usize>,
    /// Whether each row of `x` is [dealt](dealt_position) to the lanes.
    pub is_x_dealt: bool,
    /// If there are any, `x` points to whole images, and does not move.
    pub windows: Option<Windows>,
}

impl Product {
    /// That of plain matrices.
    pub fn of(factors: Factors) -> Self {
        let order = if matches!(factors, Factors::Floats | Factors::Pairs) {
            Order::Lanes
        } else {
            Order::Runs
        };
        Self { factors, order, packed_strip: None, is_x_dealt: false, windows: None }
    }

    /// The operands that it has, in their order.
    pub fn operands(&self) -> &'static [Operand] {
        if matches!(self.factors, Factors::Blocks(_)) || self.windows.is_some() {
            &[Operand::Result, Operand::X, Operand::Weights, Operand::Side]
        } else {
            &[Operand::Result, Operand::X, Operand::Weights]
        }
    }

    /// The consecutive elements that `operand` has in one iteration of the product's loops.
    pub fn run(&self, operand: Operand) -> usize {
        match (operand, self.packed_strip, &self.windows) {
            (Operand::Result, Some(columns), _) => columns,
            (Operand::Weights, Some(columns), _) => columns * self.factors.packed_step(),
            (Operand::X, _, Some(windows)) => windows.span,
            _ => self.factors.run(operand),
        }
    }

    /// The columns in one iteration of its loops.
    pub fn columns_at_once(&self) -> usize {
        self.packed_strip.unwrap_or(1)
    }

    /// The vector instructions for a vector of such iterations.
    pub(crate) fn cost(&self) -> u32 {
        let each = match self.factors {
            Factors::Floats | Factors::Pairs | Factors::Bytes { .. } => 2,
            Factors::Blocks(format) => format.elements() as u32 * 3 / 4,
        };
        each * self.columns_at_once() as u32
    }
}

impl Factors {
    /// The elements that one column of weights which are packed ahead has in one step.
    #[inline]
    pub fn packed_step(self) -> usize {
        let Self::Blocks(format) = self else { return 1 };
        if !blocks::is_decoded_ahead(format) {
            return format.bytes();
        }
        format.elements() / blocks::group(format) * blocks::decoded_words(format) * 4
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
