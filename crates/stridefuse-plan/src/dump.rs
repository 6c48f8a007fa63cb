//! The flow and the passes as text.

use crate::Request;
use crate::flow::{Flow, Kind, Root};
use crate::fuse::DraftWork;
use crate::group::Kernel;
use crate::plan::{buffer_name, op_counts};
use std::fmt;
use stridefuse_ir::List;

pub fn flow(request: Request, flow: &Flow) -> String {
    let name = |buffer| buffer_name(request.graph, request.ports, &flow.buffers, buffer);
    let write = |f: &mut fmt::Formatter| {
        for (id, prim) in flow.prims.iter().enumerate() {
            write!(f, "p{id} = ")?;
            match &prim.kind {
                Kind::Load(buffer) => write!(f, "load {}", name(*buffer))?,
                Kind::Constant(bits) => write!(f, "constant {bits:#x}")?,
                Kind::Counter(_) => write!(f, "counter")?,
                Kind::Calc(calc) => write!(f, "{}", calc.name())?,
                Kind::Copy => write!(f, "copy")?,
                Kind::Concat { seams } => write!(f, "concat at {}", List(seams))?,
                Kind::Gather => write!(f, "gather")?,
                Kind::Reduce(_) => write!(f, "reduce")?,
                Kind::Scatter { .. } => write!(f, "scatter")?,
                Kind::Routine(..) => write!(f, "routine")?,
                Kind::Product(..) => write!(f, "product")?,
            }
            prim.operands.iter().try_for_each(|edge| write!(f, " p{}{}", edge.prim, edge.map))?;
            write!(f, " : {}[{}]", prim.dtype, prim.len)?;
            match prim.buffer.and_then(|id| Some((id, flow.buffers[id].reason?))) {
                Some((id, reason)) => writeln!(f, "  # in {}: {reason}", name(id))?,
                None => writeln!(f)?,
            }
        }
        for Root { value, buffer, target, offset } in
            flow.groups.iter().flat_map(|group| &group.roots)
        {
            write!(f, "{}{target}", name(*buffer))?;
            offset.iter().try_for_each(|edge| write!(f, " + p{}{}", edge.prim, edge.map))?;
            writeln!(f, " <- p{}{}", value.prim, value.map)?;
        }
        Ok(())
    };
    fmt::from_fn(write).to_string()
}

pub fn passes(request: Request, flow: &Flow, kernels: &[Kernel]) -> String {
    let name = |buffer| buffer_name(request.graph, request.ports, &flow.buffers, buffer);
    let write = |f: &mut fmt::Formatter| {
        for (number, kernel) in kernels.iter().enumerate() {
            let axes: Vec<_> = kernel.axes.iter().map(|axis| axis.extent).collect();
            let scratch: Vec<_> = kernel.scratch.iter().map(|&id| name(id)).collect();
            writeln!(
                f,
                "kernel {number}: shared axes {}, scratch {}",
                List(&axes),
                List(&scratch)
            )?;
            for draft in &kernel.drafts {
                write!(f, "  draft: loops {}", List(&draft.space.extents))?;
                draft.space.fold.iter().try_for_each(|at| write!(f, ", reducing loop {at}"))?;
                match &draft.work {
                    DraftWork::Loop(body) => writeln!(f, "; {}", op_counts(body))?,
                    DraftWork::Routine(routine) => writeln!(f, "; {}", routine.name())?,
                    DraftWork::Product(_) => writeln!(f, "; a product")?,
                }
                for region in &draft.regions {
                    let verb = if region.is_store { "store" } else { "load " };
                    let strides = List(&region.position.strides);
                    let first = region.position.offset;
                    let moved = if region.is_indexed { " + an index" } else { "" };
                    writeln!(
                        f,
                        "    {verb} {} strides {strides} from {first}{moved}",
                        name(region.buffer)
                    )?;
                }
            }
        }
        Ok(())
    };
    fmt::from_fn(write).to_string()
}
