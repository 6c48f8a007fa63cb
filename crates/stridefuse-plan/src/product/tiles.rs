//! How finely a product may be cut into the tiles that threads share.

use super::{FEW_ROWS, Factors, PerAxis, Product};

/// The fewest rows in a tile. Each tile packs its weights again.
const LEAST_ROWS: i64 = 96;
const LEAST_COLUMNS: i64 = 64;
/// Each tile of columns gathers its windows again.
const LEAST_GATHERING_COLUMNS: i64 = 128;
/// A whole number of strips of any width.
const ALL_STRIPS: i64 = 192;
/// Weights of up to so many elements stay in cache, so their product is cut along the rows first. It then passes
/// once over `x` and the result.
const SMALL_WEIGHTS: i64 = 64 << 10;
/// So many elements of `x` stay in L2 while the weights pass through it.
const CACHED_X: i64 = 72 << 10;
/// A tile has half as many rows when they are longer than this, since it may keep several such arrays.
const LONG_ROW: i64 = 2048;
/// Not so past this inner length, where each tile would fetch the weights from main memory.
const FAR_INNER: i64 = 16 << 10;
/// It fetches `x` from there too, and so has this many columns at least.
const LEAST_FAR_COLUMNS: i64 = 256;
/// Weights that are read in place along their columns come in runs of this many at least.
const LEAST_STREAMED_COLUMNS: i64 = 2048;
/// Rows are cut into this many tiles at most for the sake of threads.
pub const MOST_ROW_TILES: f64 = 8.0;
/// A tile takes about this long, so that threads can share the small products of a decoder.
pub const TILE_NANOSECONDS: f64 = 4_000.0;
/// A product gives up cutting its columns for a value that is this many times as large as its weights.
pub const WORTH_WHOLE_ROWS: f64 = 4.0;

/// What a loop other than the inner one is to a product.
#[derive(Clone, Copy, PartialEq, Eq)]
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
    pub product: Product,
    pub extents: PerAxis<i64>,
    /// Whether the call computes the weights, as attention does its keys.
    pub has_computed_weights: bool,
}

impl Outline {
    /// The most rows in a tile, if all of `x` is too large for L2, and the weights are packed ahead. It is then better
    /// that they come again for each tile, since they are one run of memory that is prefetched.
    pub fn most_rows(&self) -> Option<i64> {
        let PerAxis { inner, rows, .. } = self.extents;
        let is_packed = self.product.packed_strip.is_some() && self.product.windows.is_none();
        let is_large = rows >= 2 * LEAST_ROWS && rows.saturating_mul(inner) > 2 * CACHED_X;
        (is_packed && is_large).then(|| (CACHED_X / inner).max(LEAST_ROWS))
    }

    /// How much the product minds if a loop that has this `role` is cut: 0, 1 or 2.
    pub fn reluctance(&self, role: Role) -> u8 {
        let has_small_weights = self.extents.inner.saturating_mul(self.extents.columns)
            <= SMALL_WEIGHTS
            && self.extents.rows >= 2 * LEAST_ROWS;
        let cuts_rows_first = has_small_weights || self.most_rows().is_some();
        match role {
            Role::Batch => 0,
            Role::Rows if cuts_rows_first => 1,
            Role::Columns if !cuts_rows_first => 1,
            Role::Rows | Role::Columns => 2,
        }
    }

    /// What the rows in a tile are a multiple of, if they are at least so many. An eighth of the least tile is 12 rows or 6,
    /// which fill most register tiles.
    pub fn row_multiple(&self, least: i64) -> i64 {
        self.rows_of_a_slab().map_or((least / 8).max(1), |rows| rows as i64)
    }

    fn rows_of_a_slab(&self) -> Option<usize> {
        self.product.windows?.rows_of_a_slab()
    }

    /// The fewest iterations in a tile of a loop that has this `role`.
    pub fn least_tile(&self, role: Role, weights_stride: i64) -> i64 {
        let columns = self.extents.columns;
        let least_columns = match self.product.windows {
            Some(_) => LEAST_GATHERING_COLUMNS,
            None => LEAST_COLUMNS,
        };
        let has_few_rows = self.extents.rows <= FEW_ROWS as i64;
        let has_long_rows = self.extents.inner.max(self.extents.columns) > LONG_ROW;
        let is_small = self.extents.rows < 2 * LEAST_ROWS
            && self.extents.inner.saturating_mul(columns) <= SMALL_WEIGHTS / 4;
        let is_streamed = has_few_rows && weights_stride == 1 && !self.has_computed_weights;
        let takes_dots =
            has_few_rows && weights_stride > 1 && self.product.factors == Factors::Floats;
        match role {
            Role::Batch => 1,
            Role::Rows if let Some(rows) = self.rows_of_a_slab() => {
                (LEAST_ROWS as usize).next_multiple_of(rows) as i64
            }
            // A second tile would pack the weights again for few rows.
            Role::Rows if is_small => self.extents.rows,
            Role::Rows if self.product.packed_strip.is_some() && self.has_computed_weights => {
                LEAST_ROWS / 2
            }
            Role::Rows if self.extents.inner > FAR_INNER => LEAST_ROWS,
            Role::Rows if has_long_rows => LEAST_ROWS / 2,
            Role::Rows => LEAST_ROWS,
            Role::Columns if self.product.packed_strip.is_some() => {
                (least_columns as usize).div_ceil(self.product.columns_at_once()) as i64
            }
            Role::Columns if self.extents.inner > FAR_INNER && !has_few_rows => {
                let tiles = (columns / LEAST_FAR_COLUMNS).max(1) as u64;
                (columns as u64).div_ceil(tiles).next_multiple_of(LEAST_COLUMNS as u64) as i64
            }
            Role::Columns if is_streamed => LEAST_STREAMED_COLUMNS,
            // Dots take any number, and a small tile of computed weights stays in L1.
            Role::Columns if takes_dots && self.has_computed_weights => LEAST_COLUMNS / 16,
            // So few columns may have narrower strips.
            Role::Columns
                if columns % LEAST_COLUMNS != 0 && columns < 2 * ALL_STRIPS && !has_few_rows =>
            {
                // A last tile of a few columns would pass over all of `x` for those alone.
                if columns < ALL_STRIPS + LEAST_COLUMNS { columns } else { ALL_STRIPS }
            }
            Role::Columns => least_columns,
        }
    }
}
