//! A plan as text.

use super::{Home, Limit, Listing, Nest, Pointer, Reason, Sweep, Task, op_counts};
use crate::body::{Join, Routine, TypedAccess};
use crate::product::{Form, Product, Supply};
use std::collections::BTreeSet;
use std::fmt::{self, Display, Write};
use stridefuse_ir::List;
use stridefuse_lanes::{Class, Width};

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
            Self::Work => "a product works in it",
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
        let (mut kernels, mut nests) = (0.., 0..);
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
                    let (number, moved) =
                        (kernels.next().unwrap_or(0), bytes(plan.bytes_moved(sweeps)));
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
            let Some((_, reason)) = buffer.materialised else { continue };
            let kind = if buffer.home == Home::Scratch { "scratch" } else { "temporary" };
            let size = bytes(buffer.len as usize * buffer.dtype.size());
            writeln!(out, "  {kind} {} ({size}): {reason}", self.buffer_name(id))?;
        }
        Ok(())
    }

    fn nest(&self, out: &mut dyn Write, sweep: &Sweep, nest: &Nest, number: usize) -> fmt::Result {
        let extents: Vec<_> =
            nest.loops.iter().rev().map(|each| sweep.length(each)).chain(nest.body.strip).collect();
        let manner = match (nest.body.routine, nest.body.strip) {
            (Some(routine), _) => routine.name(),
            (None, Some(_)) => "the last a strip",
            (None, None) => "the last vectorized",
        };
        write!(out, "  nest {number}: loops {}, {manner}", List(&extents))?;
        if let Some(Routine::Product(Product { tile, supply, .. })) = nest.body.routine {
            let form = if tile.form == Form::Dots { "dots" } else { "strips" };
            let supply = match supply {
                Supply::InPlace => "read in place",
                Supply::Copied => "copied strip by strip",
                Supply::Unpacked => "unpacked strip by strip",
            };
            write!(
                out,
                ", in {form} of {} by {}, with the weights {supply}",
                tile.rows, tile.columns
            )?;
        }
        if nest.body.narrowest < Width::W32 {
            write!(out, " in {}-bit lanes", nest.body.narrowest.bits())?;
        }
        for join in nest.body.stores.iter().filter_map(|store| store.fold) {
            write!(
                out,
                " and {}",
                match join {
                    Join::Sum => "summed",
                    Join::Product => "multiplied",
                    Join::Max => "reduced to its maximum",
                }
            )?;
        }
        writeln!(out)?;

        let names: Vec<_> =
            nest.pointers.iter().map(|pointer| self.buffer_name(pointer.buffer)).collect();
        let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
        let line = |out: &mut dyn Write, verb: &str, access: usize, pointer: &Pointer| {
            let (TypedAccess { dtype, class, spans_strip }, buffer) =
                (nest.body.accesses[access], &self.plan.buffers[pointer.buffer]);
            let size = dtype.size() as isize;
            let strides: Vec<_> = pointer
                .strides
                .iter()
                .rev()
                .map(|stride| stride / size)
                .chain(nest.body.strip.map(|_| spans_strip.into()))
                .collect();
            let first = (pointer.offset - buffer.start as isize) / size;
            write!(
                out,
                "    {verb:<6} {:<width$}  {dtype:<4} {class:<8} strides {} from {first}",
                names[access],
                List(&strides)
            )?;
            let indexed = if pointer.is_indexed { " + an index" } else { "" };
            let slow = if class == Class::Strided
                && buffer.home != Home::Nowhere
                && nest.body.routine.is_none()
                && nest.body.strip.is_none()
                && !super::summary::is_minor(sweep, nest)
            {
                " (lane by lane)"
            } else {
                ""
            };
            writeln!(out, "{indexed}{slow}")
        };
        let operands = |stores: bool| {
            nest.touched()
                .iter()
                .enumerate()
                .filter(move |(access, _)| nest.stores(*access) == stores)
        };
        for (access, pointer) in operands(false) {
            line(
                out,
                if pointer.home == Home::Nowhere { "count" } else { "load" },
                access,
                pointer,
            )?;
        }
        let ops = op_counts(&nest.body);
        if !ops.is_empty() {
            writeln!(out, "    do     {ops}")?;
        }
        let fetched: BTreeSet<_> =
            nest.body.prefetches.iter().map(|fetch| &*names[fetch.access]).collect();
        if !fetched.is_empty() {
            writeln!(out, "    fetch  {} ahead", Vec::from_iter(fetched).join(", "))?;
        }
        let verb = if nest.body.streams { "stream" } else { "store" };
        operands(true).try_for_each(|(access, pointer)| line(out, verb, access, pointer))
    }
}
