//! How finely a product may be cut into the tiles that threads share.

use super::{FEW_ROWS, Factors, PerAxis};

/// The fewest rows in a tile. Each tile packs its weights again.
const LEAST_ROWS: i64 = 96;
const LEAST_COLUMNS: i64 = 64;
/// A tile has half as many rows when they are longer than this, since it may keep several such arrays.
const LONG_ROW: i64 = 2048;
/// Weights that are read in place along their columns come in runs of this many at least.
const LEAST_STREAMED_COLUMNS: i64 = 1024;
/// Rows are cut into this many tiles at most for the sake of threads.
pub const MOST_ROW_TILES: f64 = 8.0;
/// A tile takes about this long, so that threads can share the small products of a decoder.
pub const TILE_NANOSECONDS: f64 = 4_000.0;
/// A product gives up cutting its columns for a value that is this many times as large as its weights.
pub const WORTH_WHOLE_ROWS: f64 = 4.0;

/// What a loop other than the inner one is to a product, in the order in which loops are best cut.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Batch,
    Columns,
    Rows,
}

impl Role {
    /// The role of a loop along which the operands have these strides.
    pub fn of(x_stride: i64, weights_stride: i64) -> Self {
        match (x_stride, weights_stride) {
            (0, _) => Self::Columns,
            (_, 0) => Self::Rows,
            _ => Self::Batch,
        }
    }
}

/// A whole product, before it is cut.
pub struct Outline {
    pub factors: Factors,
    pub extents: PerAxis<i64>,
    /// Whether the call computes the weights, as attention does its keys.
    pub has_computed_weights: bool,
}

impl Outline {
    /// The fewest iterations in a tile of a loop that has this `role`.
    pub fn least_tile(&self, role: Role, weights_stride: i64) -> i64 {
        let has_few_rows = self.extents.rows <= FEW_ROWS as i64;
        let has_long_rows = self.extents.inner.max(self.extents.columns) > LONG_ROW;
        let is_streamed = has_few_rows && weights_stride == 1 && !self.has_computed_weights;
        let takes_dots = has_few_rows && weights_stride > 1 && self.factors == Factors::Floats;
        match role {
            Role::Batch => 1,
            Role::Rows if has_long_rows => LEAST_ROWS / 2,
            Role::Rows => LEAST_ROWS,
            Role::Columns if is_streamed => LEAST_STREAMED_COLUMNS,
            // Dots take any number, and a small tile of computed weights stays in L1.
            Role::Columns if takes_dots && self.has_computed_weights => LEAST_COLUMNS / 16,
            Role::Columns => LEAST_COLUMNS,
        }
    }
}
