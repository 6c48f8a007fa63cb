//! A plan as text.

use super::summary::goes_lane_by_lane;
use super::{Home, Limit, Listing, Nest, Reason, Sweep, Task, Work, op_counts};
use crate::body::{Body, Join};
use crate::product::{Factors, Form, Gemm, Packing};
use std::collections::BTreeSet;
use std::fmt::{self, Display, Write};
use stridefuse_ir::List;
use stridefuse_lanes::Width;

impl Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reduction => "it is the result of a reduction",
            Self::Reduced => "a reduction needs it as one unbroken row",
            Self::Shared => "it is costly, and several passes use it",
            Self::Table => "it is costly, and a broadcast would repeat it",
            Self::Spread => "it is repeated along a short fastest axis",
            Self::Recomputed => "it is used at many shifted positions",
            Self::Conflict => "its axes conflict with those of a reshape after it",
            Self::Seams => "its seams would cut the loops into too many pieces",
            Self::Size => "one loop body would be too large",
            Self::Indices => "indices are checked before anything is written",
            Self::Gathered => "rows are gathered from it",
            Self::Transposed => "its fast axis is not the output's",
            Self::Multiplied => "a product takes it",
            Self::Dealt(_) => "a product takes it, in the order of its sums",
            Self::Overwritten => "it reads memory that a store overwrites",
        })
    }
}

pub(super) fn bytes(count: usize) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    units.iter().find(|(shift, _)| count >> shift > 0).map_or(
        format!("{count} B"),
        |(shift, unit)| {
            format!("{} {unit}", (count as f64 / f64::from(1 << shift) * 10.0).round() / 10.0)
        },
    )
}

/// Gives a remark on a nest, such as which back end takes it.
pub type Note<'a> = &'a dyn Fn(&Nest) -> Option<String>;

impl Listing<'_> {
    /// Every check, loop and access.
    pub fn write_loops(&self, out: &mut dyn Write, note: Note) -> fmt::Result {
        let plan = self.plan;
        let mut kernels = 0..;
        let mut nests = 0..;
        for task in &plan.tasks {
            match task {
                Task::Check(check) => {
                    let distinct = if matches!(check.limit, Limit::Rows { .. }) {
                        " and distinct"
                    } else {
                        ""
                    };
                    writeln!(
                        out,
                        "\ncheck that {} is in 0..{}{distinct}",
                        self.buffer_name(check.buffer),
                        check.limit.end()
                    )?;
                }
                Task::Kernel(sweeps) => {
                    let number = kernels.next().unwrap_or(0);
                    let moved = bytes(plan.bytes_moved(sweeps));
                    writeln!(out, "\nkernel {number}: {} ({moved})", self.kernel_name(sweeps))?;
                    self.materialised(out, sweeps)?;
                    for sweep in sweeps {
                        for axis in sweep.axes.iter().rev() {
                            writeln!(out, "  for each tile of {} in {}", axis.tile, axis.extent)?;
                        }
                        for (nest, number) in sweep.nests.iter().zip(&mut nests) {
                            self.nest(out, sweep, nest, number)?;
                            note(nest)
                                .iter()
                                .try_for_each(|note| writeln!(out, "    note   {note}"))?;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn materialised(&self, out: &mut dyn Write, sweeps: &[Sweep]) -> fmt::Result {
        let nests = sweeps.iter().flat_map(|sweep| &sweep.nests);
        for id in self.stored(nests, |home| !matches!(home, Home::Port(_))) {
            let buffer = &self.plan.buffers[id];
            let Some(reason) = buffer.reason else { continue };
            let kind = if buffer.home == Home::Scratch { "scratch" } else { "temporary" };
            let size = bytes(buffer.len as usize * buffer.dtype.size());
            writeln!(out, "  {kind} {} ({size}): {reason}", self.buffer_name(id))?;
        }
        Ok(())
    }

    fn nest(&self, out: &mut dyn Write, sweep: &Sweep, nest: &Nest, number: usize) -> fmt::Result {
        let extents: Vec<_> =
            nest.loops.iter().rev().map(|each| sweep.length(each)).chain(nest.strip()).collect();
        write!(out, "  nest {number}: loops {}, ", List(&extents))?;
        out.write_str(nest.work.built_in_name().unwrap_or_default())?;
        match &nest.work {
            Work::Loop(_) if nest.is_epilogue => {
                out.write_str("in the registers of that product")?
            }
            Work::Loop(body) => write_vectors(out, body)?,
            Work::Routine(_) => {}
            Work::Product { gemm, .. } => write_gemm(out, gemm)?,
        }
        writeln!(out)?;

        let names: Vec<_> =
            nest.pointers.iter().map(|pointer| self.buffer_name(pointer.buffer)).collect();
        let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
        let line = |out: &mut dyn Write, verb: &str, access: usize| {
            write!(out, "    {verb:<6} {:<width$}  ", names[access])?;
            self.write_pointer(out, sweep, nest, access)
        };
        let accesses = 0..nest.touched().len();
        for access in accesses.clone().filter(|&access| !nest.stores(access)) {
            let only_counts = nest.pointers[access].home == Home::Nowhere;
            line(out, if only_counts { "count" } else { "load" }, access)?;
        }
        if let Some(body) = nest.body() {
            let ops = op_counts(body);
            if !ops.is_empty() {
                writeln!(out, "    do     {ops}")?;
            }
            let fetched: BTreeSet<_> =
                body.prefetches.iter().map(|fetch| &*names[fetch.access]).collect();
            if !fetched.is_empty() {
                writeln!(out, "    fetch  {} ahead", Vec::from_iter(fetched).join(", "))?;
            }
        }
        let verb = if nest.body().is_some_and(|body| body.streams) { "stream" } else { "store" };
        accesses
            .filter(|&access| nest.stores(access))
            .try_for_each(|access| line(out, verb, access))
    }

    /// The rest of a pointer's line, in elements.
    fn write_pointer(
        &self,
        out: &mut dyn Write,
        sweep: &Sweep,
        nest: &Nest,
        access: usize,
    ) -> fmt::Result {
        let pointer = &nest.pointers[access];
        let size = pointer.dtype.size() as isize;
        let mut strides: Vec<_> =
            pointer.strides.iter().rev().map(|stride| stride / size).collect();
        write!(out, "{:<4} ", pointer.dtype)?;
        if let Some(body) = nest.body() {
            write!(out, "{:<8} ", body.accesses[access].class)?;
            strides.extend(body.strip.map(|_| isize::from(body.accesses[access].spans_strip)));
        }
        let first = (pointer.offset - self.plan.buffers[pointer.buffer].start as isize) / size;
        let indexed = if pointer.is_indexed { " + an index" } else { "" };
        let loads = nest.body().into_iter().flat_map(Body::loads);
        let places: BTreeSet<_> =
            loads.filter(|slot| slot.access == access).map(|slot| slot.displacement).collect();
        let indexed =
            if places.len() > 1 { &format!(" at {} places", places.len()) } else { indexed };
        let slow = if goes_lane_by_lane(sweep, nest, access) { " (lane by lane)" } else { "" };
        writeln!(out, "strides {} from {first}{indexed}{slow}", List(&strides))
    }
}

/// Which way the vectors of a loop run, and what it reduces.
fn write_vectors(out: &mut dyn Write, body: &Body) -> fmt::Result {
    out.write_str(match body.strip {
        Some(_) => "the last a strip",
        None if body.is_serial => "the last one by one",
        None => "the last vectorized",
    })?;
    if body.narrowest < Width::W32 {
        write!(out, " in {}-bit lanes", body.narrowest.bits())?;
    }
    body.stores.iter().filter_map(|store| store.fold).try_for_each(|join| {
        out.write_str(match join {
            Join::Sum => " and summed",
            Join::Product => " and multiplied",
            Join::Max => " and reduced to its maximum",
        })
    })
}

fn write_gemm(out: &mut dyn Write, gemm: &Gemm) -> fmt::Result {
    let form = if gemm.tile.form == Form::Dots { "dots" } else { "strips" };
    let packing = match gemm.packing {
        Packing::InPlace => "read in place",
        Packing::Ahead => "packed ahead",
        Packing::Packed => "packed strip by strip",
        Packing::Decoded => "decoded strip by strip",
    };
    write!(
        out,
        ", in {form} of {} by {}, with the weights {packing}",
        gemm.tile.rows, gemm.tile.columns
    )?;
    if gemm.product.factors == Factors::Pairs {
        write!(out, ", in pairs of bfloat16s")?;
    }
    if gemm.is_unrolled {
        write!(out, ", the inner axis unrolled")?;
    }
    if gemm.band.is_some() {
        write!(out, ", a band of pixels for each {} rows", gemm.row_block)?;
    }
    write!(out, " and a work area of {}", bytes(gemm.work_area().bytes()))
}
