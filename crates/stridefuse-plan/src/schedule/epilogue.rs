//! Finds the loop that a product can run as its [epilogue](crate::product::Epilogue), and gives the two the same levels.
//!
//! A product of 3,136 rows by 64 columns, and a loop that writes them into the middle of padded images:
//!
//! | | The product | The loop |
//! |---|---|---|
//! | Before | inner, 64, 3136 | 64, 56, 56 |
//! | After | inner, 64, 56, 56 | 64, 56, 56 |

use super::loops::{Level, Loops};
use super::products::{COLUMNS, ROWS};
use super::{Setting, TiledDraft};
use crate::body::{Body, Term};
use crate::fuse::DraftWork;
use crate::lower::width;
use crate::plan::{BufferId, Home};
use crate::product::{Epilogue, EpilogueOperand, MOST_EPILOGUE_OPERANDS, Operand, Product, Usage};

/// Few registers are free beside the sums. A costlier body is faster in a loop of its own, where its trip through the
/// cache hardly counts.
const COSTLIEST: u32 = 16;
/// The rows of a product are not split into shorter runs than this, since each run is a job of its own.
const FEWEST_SPLIT_ROWS: i64 = 24;

/// A product and its epilogue, with the same levels but for the inner axis.
pub struct Conformed {
    pub product: Loops,
    pub epilogue: Loops,
    pub description: Epilogue,
    /// The padding in the last strip of packed weights, which the loop leaves out.
    pub unused_columns: usize,
}

/// `loops` are those of the `product` in their final order, and `later` are the drafts after it.
pub fn conform(
    product: &Product,
    loops: &Loops,
    later: &[TiledDraft],
    setting: &Setting,
) -> Option<Conformed> {
    let result = loops.walks[Operand::Result as usize].buffer;
    let (next, others) = later.split_first()?;
    let DraftWork::Loop(body) = &next.work else { return None };
    let walks_of_result =
        |draft: &TiledDraft| draft.loops.walks.iter().filter(|walk| walk.buffer == result).count();
    let is_the_only_reader = setting.buffers[result].home == Home::Scratch
        && walks_of_result(next) == 1
        && others.iter().all(|other| walks_of_result(other) == 0);
    if !is_the_only_reader || !suits(body, next, loops, setting) {
        return None;
    }
    let mut pair = Pair {
        product: loops.clone(),
        epilogue: next.loops.clone(),
        sums: next.loops.walks.iter().position(|walk| walk.buffer == result)?,
    };
    let unused_columns = pair.match_levels(product.columns_at_once() as i64)?;
    let description = pair.describe(result, setting)?;
    Some(Conformed { product: pair.product, epilogue: pair.epilogue, description, unused_columns })
}

fn suits(body: &Body, draft: &TiledDraft, product: &Loops, setting: &Setting) -> bool {
    let sums = setting.buffers[product.walks[Operand::Result as usize].buffer].dtype;
    let is_plain = |(term, dtype): &(Term, _)| {
        !matches!(term, Term::Counter(_)) && width(*dtype) == width(sums)
    };
    // A tile is stored before the next one is read, and the last row may be computed twice.
    let is_read_by_the_product =
        |buffer: BufferId| product.walks.iter().any(|walk| walk.buffer == buffer);
    let walks = &draft.loops.walks;
    body.cost() <= COSTLIEST
        && body.terms.iter().all(is_plain)
        && body.folds() == 0
        && !body.in_place
        && walks.len() <= MOST_EPILOGUE_OPERANDS
        && walks
            .iter()
            .all(|walk| !(walk.is_indexed || walk.is_store && is_read_by_the_product(walk.buffer)))
}

struct Pair {
    product: Loops,
    epilogue: Loops,
    /// The epilogue's walk of the product's result.
    sums: usize,
}

impl Pair {
    /// Makes level `at - 1` of the epilogue that which is level `at` of the product, and returns the unused columns.
    /// One iteration of the product has a `strip` of columns.
    fn match_levels(&mut self, strip: i64) -> Option<usize> {
        let result = Operand::Result as usize;
        if self.product.walks[result].offset != self.epilogue.walks[self.sums].offset {
            return None;
        }
        let mut unused_columns = 0;
        let mut at = COLUMNS;
        while at < self.product.levels.len() {
            let mut wanted = self.product.levels[at];
            let mut stride = self.product.walks[result].strides[at];
            if at == COLUMNS {
                wanted.extent *= strip;
                stride /= strip;
            }
            if wanted.length() == 1 {
                if at <= ROWS {
                    return None;
                }
                self.product.remove_level(at);
                continue;
            }
            let strides = &self.epilogue.walks[self.sums].strides;
            let from = (at - 1..strides.len()).find(|&level| strides[level] == stride)?;
            self.epilogue.move_level(from, at - 1);
            let found = self.epilogue.levels[at - 1];
            let divides = |inner: Level, whole: Level| {
                inner.tile.is_none() && whole.extent % inner.extent == 0
            };
            let shortfall = wanted.extent - found.extent;
            if found == wanted {
                at += 1;
                continue;
            }
            if divides(wanted, found) {
                self.epilogue.split_level(at - 1, wanted.extent);
            } else if at == COLUMNS
                && wanted.tile.is_none()
                && found.tile.is_none()
                && (1..strip).contains(&shortfall)
            {
                unused_columns = shortfall as usize;
            } else if divides(found, wanted)
                && (at > ROWS || at == ROWS && found.extent >= FEWEST_SPLIT_ROWS)
            {
                self.product.split_level(at, found.extent);
            } else {
                return None;
            }
            at += 1;
        }
        (self.epilogue.levels.len() + 1 == self.product.levels.len()).then_some(unused_columns)
    }

    fn describe(&self, result: BufferId, setting: &Setting) -> Option<Epilogue> {
        let mut operands = [None; MOST_EPILOGUE_OPERANDS];
        for (operand, walk) in operands.iter_mut().zip(&self.epilogue.walks) {
            let buffer = &setting.buffers[walk.buffer];
            let column_stride = walk.strides[COLUMNS - 1];
            let moves_with_rows = walk.strides[ROWS - 1] != 0;
            let rows_follow_on =
                walk.strides[ROWS - 1] >= self.epilogue.levels[COLUMNS - 1].length();
            let fits = if walk.is_store {
                column_stride == 1 && rows_follow_on
            } else {
                matches!(column_stride, 0 | 1)
            };
            if !fits {
                return None;
            }
            let usage = match walk.is_store {
                true => Usage::Store,
                false if walk.buffer == result => Usage::Sums,
                false => Usage::Load,
            };
            *operand = Some(EpilogueOperand {
                dtype: buffer.dtype,
                usage,
                moves_with_columns: column_stride == 1,
                moves_with_rows,
            });
        }
        Some(Epilogue { operands })
    }
}
