//! A plan as text.

use super::{Buffer, Home, Limit, Nest, Plan, Pointer, Reason, Sweep, Task};
use crate::body::{Join, Term};
use crate::ports::Port;
use std::collections::BTreeSet;
use std::fmt::{self, Display, Write};
use stridefuse_ir::{Graph, List};
use stridefuse_lanes::Class;

impl Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reduction => "it is the result of a reduction",
            Self::Reduced => "a reduction needs it as one unbroken row",
            Self::Shared => "it is costly, and several passes use it",
            Self::Table => "it is costly, and a broadcast would repeat it",
            Self::Recomputed => "it is used at many shifted positions",
            Self::Conflict => "its axes conflict with those of a reshape after it",
            Self::Seams => "its seams would cut the loops into too many pieces",
            Self::Size => "one loop body would be too large",
            Self::Indices => "indices are checked before anything is written",
            Self::Gathered => "rows are gathered from it",
            Self::Transposed => "its fast axis is not the output's",
            Self::Overwritten => "it reads memory that a store overwrites",
        })
    }
}

fn bytes(count: usize) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    units.iter().find(|(shift, _)| count >> shift > 0).map_or(
        format!("{count} B"),
        |(shift, unit)| {
            format!("{} {unit}", (count as f64 / f64::from(1 << shift) * 10.0).round() / 10.0)
        },
    )
}

/// Gives a plan's parts the names that they have in the graph.
#[derive(Clone, Copy)]
pub struct Listing<'a> {
    /// The plan.
    pub plan: &'a Plan,
    /// The graph that it was made from.
    pub graph: &'a Graph,
    /// The graph's ports.
    pub ports: &'a [Port],
}

impl Listing<'_> {
    /// The name of a buffer.
    pub fn buffer_name(&self, buffer: usize) -> String {
        let Buffer { home, node, .. } = self.plan.buffers[buffer];
        let node = self.graph[node].name.as_deref().unwrap_or(self.graph[node].op.name());
        match home {
            Home::Port(port) => self.ports[port].name.to_string(),
            Home::Nowhere => node.into(),
            _ => format!("{node}#{}", buffer - self.ports.len()),
        }
    }

    /// The buffers that `nests` write, in homes that `counts` accepts.
    pub(super) fn stored<'n>(
        &self,
        nests: impl Iterator<Item = &'n Nest>,
        counts: impl Fn(Home) -> bool,
    ) -> BTreeSet<usize> {
        let stored = nests
            .flat_map(|nest| nest.body.stores.iter().map(|(slot, _)| &nest.pointers[slot.access]));
        stored.filter(|pointer| counts(pointer.home)).map(|pointer| pointer.buffer).collect()
    }

    fn names(&self, buffers: BTreeSet<usize>) -> String {
        buffers.into_iter().map(|buffer| self.buffer_name(buffer)).collect::<Vec<_>>().join(", ")
    }

    /// The name of a nest's code in a profiler: what it writes, and its first ops.
    pub fn symbol(&self, nest: &Nest) -> String {
        let ops: Vec<_> = op_counts(nest).into_iter().take(6).map(|(name, _)| name).collect();
        format!(
            "stridefuse::{} ({})",
            self.names(self.stored([nest].into_iter(), |_| true)),
            ops.join(", ")
        )
    }

    /// The names of a kernel's results.
    pub fn kernel_name(&self, kernel: &[Sweep]) -> String {
        self.names(
            self.stored(kernel.iter().flat_map(|sweep| &sweep.nests), |home| home != Home::Scratch),
        )
    }

    /// The whole plan. `note` gives a remark on a nest, such as which back end takes it.
    pub fn write(
        &self,
        out: &mut dyn Write,
        note: &dyn Fn(&Nest) -> Option<String>,
    ) -> fmt::Result {
        let plan = self.plan;
        let kernels = plan.kernels().count();
        write!(
            out,
            "{kernels} kernel{}, {} moved, ",
            if kernels == 1 { "" } else { "s" },
            bytes(plan.all_bytes_moved())
        )?;
        match plan.temporary_bytes {
            0 => write!(out, "no temporaries")?,
            size => write!(out, "{} of temporaries", bytes(size))?,
        }
        match plan.scratch_bytes {
            0 => writeln!(out)?,
            size => writeln!(out, ", {} of scratch for each thread", bytes(size))?,
        }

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
        for id in self.stored(sweeps.iter().flat_map(|sweep| &sweep.nests), |_| true) {
            let buffer = &self.plan.buffers[id];
            let Some((_, reason)) = buffer.materialised else { continue };
            let kind = if buffer.home == Home::Scratch { "scratch" } else { "temporary" };
            let size = bytes(buffer.len as usize * buffer.dtype.size());
            writeln!(out, "  {kind} {} ({size}): {reason}", self.buffer_name(id))?;
        }
        Ok(())
    }

    fn nest(&self, out: &mut dyn Write, sweep: &Sweep, nest: &Nest, number: usize) -> fmt::Result {
        let extents = nest.loops.iter().rev().map(|each| sweep.length(each));
        let manner =
            if nest.body.transposes { "a transposing copy" } else { "the last vectorized" };
        write!(out, "  nest {number}: loops {}, {manner}", List(&extents.collect::<Vec<_>>()))?;
        match nest.body.fold {
            Some(Join::Sum) => writeln!(out, " and summed")?,
            Some(Join::Max) => writeln!(out, " and reduced to its maximum")?,
            None => writeln!(out)?,
        }

        let names: Vec<_> =
            nest.pointers.iter().map(|pointer| self.buffer_name(pointer.buffer)).collect();
        let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
        let line = |out: &mut dyn Write, verb: &str, access: usize, pointer: &Pointer| {
            let ((dtype, class), buffer) =
                (nest.body.accesses[access], &self.plan.buffers[pointer.buffer]);
            let size = dtype.size() as isize;
            let strides: Vec<_> =
                pointer.strides.iter().rev().map(|stride| stride / size).collect();
            let first = (pointer.offset - buffer.start as isize) / size;
            write!(
                out,
                "    {verb:<6} {:<width$}  {dtype:<4} {class:<8} strides {} from {first}",
                names[access],
                List(&strides)
            )?;
            let indexed = if pointer.reach == 0 { "" } else { " + an index" };
            let slow =
                if class == Class::Strided && buffer.home != Home::Nowhere && !nest.body.transposes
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
        let ops = op_counts(nest);
        if !ops.is_empty() {
            let ops =
                ops.iter().map(
                    |&(name, count)| {
                        if count == 1 { name.into() } else { format!("{count} {name}") }
                    },
                );
            writeln!(out, "    do     {}", ops.collect::<Vec<_>>().join(", "))?;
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

/// How often the body has each op, in the order of first use.
fn op_counts(nest: &Nest) -> Vec<(&'static str, usize)> {
    let mut ops: Vec<(&str, usize)> = Vec::new();
    for (term, _) in &nest.body.terms {
        let Term::Calc(calc, _) = term else { continue };
        match ops.iter_mut().find(|(name, _)| *name == calc.name()) {
            Some((_, count)) => *count += 1,
            None => ops.push((calc.name(), 1)),
        }
    }
    ops
}
