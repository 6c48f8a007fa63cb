//! Orders the loops of a matrix product as its driver takes them: the inner axis, the columns, the rows,
//! and then any batches.

use super::loops::Loops;
use super::{Setting, TiledDraft, classify, epilogue};
use crate::fuse::DraftWork;
use crate::plan::{Home, Nest, Work};
use crate::product::{Gemm, Operand, PerAxis, Problem, Product};
use smallvec::{SmallVec, smallvec};
use std::collections::VecDeque;
use stridefuse_ir::NodeId;

const INNER: usize = 0;
pub const COLUMNS: usize = 1;
pub const ROWS: usize = 2;

/// The nest of a product, and of its epilogue if it takes the first of the `later` drafts as that.
pub fn into_nests(
    mut loops: Loops,
    product: &Product,
    nodes: Vec<NodeId>,
    later: &mut VecDeque<TiledDraft>,
    setting: &Setting,
) -> SmallVec<[Nest; 2]> {
    order_levels(&mut loops, product);
    if let Some(conformed) = epilogue::conform(product, &loops, later.make_contiguous(), setting) {
        let mut gemm = choose(&conformed.product, product, setting);
        if gemm.suits(&conformed.description, conformed.product.levels[ROWS].length() as usize) {
            let Some(TiledDraft { work: DraftWork::Loop(body), nodes: later_nodes, .. }) =
                later.pop_front()
            else {
                unreachable!("an epilogue is a loop")
            };
            let epilogue =
                classify::into_epilogue(conformed.epilogue, body, later_nodes, setting.buffers);
            gemm.epilogue = Some(conformed.description);
            gemm.unused_columns = conformed.unused_columns;
            let work = Work::Product {
                gemm,
                work_start: 0,
                epilogue: epilogue.body().cloned().map(Box::new),
            };
            return smallvec![conformed.product.into_nest(work, nodes, setting.buffers), epilogue];
        }
    }
    let work =
        Work::Product { gemm: choose(&loops, product, setting), work_start: 0, epilogue: None };
    smallvec![loops.into_nest(work, nodes, setting.buffers)]
}

fn choose(loops: &Loops, product: &Product, setting: &Setting) -> Box<Gemm> {
    let strides_of = |operand: Operand| {
        PerAxis::from_loops([INNER, COLUMNS, ROWS].map(|at| stride(loops, operand, at)))
    };
    let weights = &setting.buffers[loops.walks[Operand::Weights as usize].buffer];
    let length = |at: usize| loops.levels[at].length() as usize;
    let problem = Problem {
        product: *product,
        weights: weights.dtype,
        shape: PerAxis {
            inner: length(INNER),
            columns: length(COLUMNS) * product.columns_at_once(),
            rows: length(ROWS),
        },
        x_strides: strides_of(Operand::X),
        weight_strides: strides_of(Operand::Weights),
        stored_weight_bytes: (weights.home != Home::Scratch).then(|| weights.bytes()),
    };
    Box::new(problem.choose(&setting.machine))
}

fn stride(loops: &Loops, operand: Operand, at: usize) -> i64 {
    loops.walks[operand as usize].strides[at]
}

fn order_levels(loops: &mut Loops, product: &Product) {
    let operands = product.operands();
    let columns_at_once = product.columns_at_once() as i64;
    let inner_length =
        loops.levels.iter().find(|level| level.is_fold).map_or(1, |level| level.extent);
    // If the product lacks a level, one of a single iteration does, with the strides that it would have.
    let bring = |loops: &mut Loops, from: Option<usize>, to: usize| {
        let usual_stride = |&operand: &Operand| match (to, operand) {
            (INNER, Operand::Result) => 0,
            (INNER, Operand::X | Operand::Side) if product.windows.is_some() => 0,
            (INNER, _) => product.run(operand) as i64,
            (COLUMNS, Operand::Result) => columns_at_once,
            (COLUMNS, Operand::Weights) if product.packed_strip.is_some() => {
                inner_length * product.run(operand) as i64
            }
            _ => 0,
        };
        match from {
            Some(from) => loops.move_level(from, to),
            None => loops.insert_single_level(to, operands.iter().map(usual_stride)),
        }
    };
    let inner = loops.levels.iter().position(|level| level.is_fold);
    bring(loops, inner, INNER);

    let is_columns = |&at: &usize| {
        operands.iter().all(|&operand| match operand {
            Operand::Result => stride(loops, operand, at) == columns_at_once,
            Operand::X | Operand::Side => stride(loops, operand, at) == 0,
            Operand::Weights => product.packed_strip.is_none() || stride(loops, operand, at) != 0,
        })
    };
    let columns = (COLUMNS..loops.levels.len()).find(is_columns);
    bring(loops, columns, COLUMNS);

    // The rows of a convolution are numbered in turn. Its groups have other images, even if they share their weights.
    let is_rows = |&at: &usize| {
        let suits_windows =
            || stride(loops, Operand::X, at) == 0 && stride(loops, Operand::Side, at) == 1;
        stride(loops, Operand::Weights, at) == 0 && (product.windows.is_none() || suits_windows())
    };
    let rows =
        (ROWS..loops.levels.len()).filter(is_rows).max_by_key(|&at| loops.levels[at].length());
    bring(loops, rows, ROWS);
}
