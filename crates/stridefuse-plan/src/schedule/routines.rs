//! Orders the loops of a routine as it takes them.

use super::loops::Loops;
use crate::plan::{Buffer, Nest, Work};
use crate::routine::{Routine, SOURCE};
use stridefuse_ir::NodeId;

pub fn into_nest(
    mut loops: Loops,
    routine: Routine,
    nodes: Vec<NodeId>,
    buffers: &[Buffer],
) -> Nest {
    match routine {
        Routine::Transpose => {
            if let Some(across) = loops.walks[SOURCE].strides.iter().position(|&stride| stride == 1)
            {
                loops.move_level(across, 1);
            }
        }
        Routine::Scan(_) | Routine::Order { .. } => {
            let row = loops.levels.iter().position(|level| level.is_fold);
            loops.move_level(row.expect("a row has two elements or more"), 0);
        }
        Routine::Copy => unreachable!("only a finished loop becomes a plain copy"),
    }
    loops.into_nest(Work::Routine(routine), nodes, buffers)
}
