//! Orders the loops of a matrix product as its driver takes them: the inner axis, the columns, the rows,
//! and then any batches.

use super::Setting;
use super::loops::Loops;
use crate::plan::{Home, Nest, Work};
use crate::product::{Factors, Operand, PerAxis, Problem};
use stridefuse_ir::NodeId;

const INNER: usize = 0;
const COLUMNS: usize = 1;
const ROWS: usize = 2;

/// The product gets its work area from `work_start` in scratch.
pub fn into_nest(
    mut loops: Loops,
    factors: Factors,
    nodes: Vec<NodeId>,
    work_start: usize,
    setting: &Setting,
) -> Nest {
    order_levels(&mut loops, factors);
    let strides_of = |operand: Operand| {
        PerAxis::from_loops([INNER, COLUMNS, ROWS].map(|at| stride(&loops, operand, at)))
    };
    let weights = &setting.buffers[loops.walks[Operand::Weights as usize].buffer];
    let problem = Problem {
        factors,
        weights: weights.dtype,
        shape: PerAxis::from_loops(
            [INNER, COLUMNS, ROWS].map(|at| loops.levels[at].length() as usize),
        ),
        x_strides: strides_of(Operand::X),
        weight_strides: strides_of(Operand::Weights),
        stored_weight_bytes: (weights.home != Home::Scratch).then(|| weights.bytes()),
    };
    let gemm = problem.choose(&setting.machine);
    loops.into_nest(Work::Product { gemm, work_start }, nodes, setting.buffers)
}

fn stride(loops: &Loops, operand: Operand, at: usize) -> i64 {
    loops.walks[operand as usize].strides[at]
}

fn order_levels(loops: &mut Loops, factors: Factors) {
    let operands = factors.operands();
    // If the product lacks a level, one of a single iteration does, with the strides that it would have.
    let bring = |loops: &mut Loops, from: Option<usize>, to: usize| {
        let usual_stride = |&operand: &Operand| match (to, operand) {
            (INNER, Operand::Result) => 0,
            (INNER, _) => factors.run(operand) as i64,
            (COLUMNS, Operand::Result) => 1,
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
            Operand::Result => stride(loops, operand, at) == 1,
            Operand::X | Operand::Side => stride(loops, operand, at) == 0,
            Operand::Weights => true,
        })
    };
    let columns = (COLUMNS..loops.levels.len()).find(is_columns);
    bring(loops, columns, COLUMNS);

    let share_weights =
        (ROWS..loops.levels.len()).filter(|&at| stride(loops, Operand::Weights, at) == 0);
    let rows = share_weights.max_by_key(|&at| loops.levels[at].length());
    bring(loops, rows, ROWS);
}
