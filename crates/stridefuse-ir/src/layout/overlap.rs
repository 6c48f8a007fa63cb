//! Whether two elements of a layout share a position.
//!
//! They do if some steps along the axes, not all 0 and each shorter than its axis, add up to no
//! move at all. That is a knapsack problem, but strides that nest leave nothing to search.

use super::Layout;
use crate::limits;

/// How many steps the search tries before it gives up.
const SEARCH_STEPS: usize = 1 << 20;

/// The limit on positions keeps every sum of these far from overflow.
#[derive(Clone, Copy, Default)]
struct Stride {
    stride: i64,
    /// The most steps that the axis allows.
    most: i64,
    /// How far the axes with shorter strides can move together.
    inner_reach: i64,
}

impl Layout {
    /// Whether two elements are at one position.
    ///
    /// It allocates nothing, and needs no search for the strides that permuting, flipping and
    /// slicing a dense tensor give. Interleaved strides take an exact search. If that has no
    /// answer after about a million steps, the result is `true`, which is the safe side.
    ///
    /// ```
    /// # use stridefuse_ir::Layout;
    /// let sliding_windows = Layout::new(&[4, 3], &[1, 1], 0)?;
    /// assert!(sliding_windows.overlaps_itself());
    /// assert!(!Layout::new(&[3, 2], &[2, 3], 0)?.overlaps_itself());
    /// # Ok::<(), stridefuse_ir::Error>(())
    /// ```
    pub fn overlaps_itself(&self) -> bool {
        if self.is_contiguous() {
            return false;
        }
        let mut axes = [Stride::default(); limits::RANK];
        let axes = &mut axes[..self.moving_axes().count()];
        for (axis, (_, size, stride)) in axes.iter_mut().zip(self.moving_axes()) {
            axis.stride = stride.unsigned_abs() as i64;
            axis.most = size as i64 - 1;
        }
        axes.sort_unstable_by_key(|axis| axis.stride);
        let mut reach = 0;
        let mut budget = SEARCH_STEPS;
        for outer in 0..axes.len() {
            axes[outer].inner_reach = reach;
            let Stride { stride, most, .. } = axes[outer];
            // The outermost axis that moves may as well move forward. The others must undo that.
            let mut moves = (1..=most).map(|steps| steps * stride).take_while(|&by| by <= reach);
            if moves.any(|by| may_move(&axes[..outer], by, &mut budget)) {
                return true;
            }
            reach += most * stride;
        }
        false
    }
}

/// Whether `axes` can move by `distance`, which is within their reach, or the budget has run out.
fn may_move(axes: &[Stride], distance: i64, budget: &mut usize) -> bool {
    let Some((&Stride { stride, most, inner_reach }, inner)) = axes.split_last() else {
        return true;
    };
    if *budget == 0 {
        return true;
    }
    *budget -= 1;
    let low = -(inner_reach - distance).div_euclid(stride).min(most);
    let high = (inner_reach + distance).div_euclid(stride).min(most);
    (low..=high).any(|steps| may_move(inner, distance - steps * stride, budget))
}
