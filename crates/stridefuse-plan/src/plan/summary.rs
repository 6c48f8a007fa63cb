//! A plan in one line for each kernel, with what is slow in it.

use super::print::{Note, bytes};
use super::{Home, Listing, Nest, Reason, Sweep, nests_of};
use crate::tuning::NANOSECONDS_PER_THREAD;
use std::collections::BTreeSet;
use std::fmt::{self, Write};
use stridefuse_lanes::Class;

impl Reason {
    /// What the author of the graph can do about a large temporary that is there for this reason.
    fn advice(self) -> Option<&'static str> {
        Some(match self {
            Self::Reduced => "reduce one axis at a time",
            Self::Conflict => "reshape to sizes that divide one another",
            Self::Seams => "concatenate fewer parts",
            Self::Indices => "clamp the indices, which makes the check needless",
            Self::Gathered => "gather from the inputs, and compute after that",
            Self::Overwritten => "store to another tensor",
            _ => return None,
        })
    }
}

impl Listing<'_> {
    /// The totals, and a line for each kernel.
    pub fn write_summary(&self, out: &mut dyn Write, note: Note) -> fmt::Result {
        let (plan, kernels) = (self.plan, self.plan.kernels().count());
        let plural = if kernels == 1 { "" } else { "s" };
        write!(out, "{kernels} kernel{plural}, {} moved, ", bytes(plan.all_bytes_moved()))?;
        match plan.temporary_bytes {
            0 => write!(out, "no temporaries")?,
            size => write!(out, "{} of temporaries", bytes(size))?,
        }
        match plan.scratch_bytes {
            0 => writeln!(out)?,
            size => writeln!(out, ", {} of scratch for each thread", bytes(size))?,
        }
        for (number, kernel) in plan.kernels().enumerate() {
            write!(out, "  {number}: {}", self.kernel_name(kernel))?;
            let views = self.views_of(kernel);
            if !views.is_empty() {
                let more = if views.len() > 4 { ", .." } else { "" };
                write!(out, " (through {}{more})", views[..views.len().min(4)].join(", "))?;
            }
            write!(out, ", {}, ", bytes(plan.bytes_moved(kernel)))?;
            match kernel.iter().map(|sweep| sweep.threads).max().unwrap_or(1) {
                1 => write!(out, "1 thread")?,
                threads => write!(out, "up to {threads} threads")?,
            }
            self.slow_paths(kernel, note)
                .iter()
                .try_for_each(|path| write!(out, ". Slow: {path}"))?;
            writeln!(out)?;
        }
        Ok(())
    }

    /// Each with what to do about it.
    fn slow_paths(&self, kernel: &[Sweep], note: Note) -> Vec<String> {
        let (mut strided, mut notes) = (BTreeSet::new(), BTreeSet::new());
        for (sweep, nest) in nests_of(kernel).filter(|(_, nest)| nest.body.routine.is_none()) {
            notes.extend(note(nest));
            let scatters = nest.body.strip.is_none()
                && sweep.length(&nest.loops[0]) > 1
                && !is_minor(sweep, nest);
            let accesses = nest.touched().iter().zip(&nest.body.accesses).filter(|_| scatters);
            let slow = accesses.filter(|(pointer, access)| {
                access.class == Class::Strided && pointer.home != Home::Nowhere
            });
            strided.extend(slow.map(|(pointer, _)| pointer.buffer));
        }
        let mut paths = Vec::from_iter(notes);
        if !strided.is_empty() {
            paths.push(format!("each element of {} moves by itself; give it a fastest axis in common with the rest", self.names(strided)));
        }
        for id in
            self.stored(nests_of(kernel).map(|(_, nest)| nest), |home| home == Home::Temporaries)
        {
            let buffer = &self.plan.buffers[id];
            let is_large = buffer.bytes() as f64 > self.plan.machine.large_table_bytes();
            if let Some((reason, advice)) = buffer
                .materialised
                .filter(|_| is_large)
                .and_then(|(_, reason)| Some((reason, reason.advice()?)))
            {
                paths.push(format!(
                    "{} goes through memory, as {reason}; {advice}",
                    self.buffer_name(id)
                ));
            }
        }
        if kernel
            .iter()
            .any(|sweep| sweep.tiles() == 1 && sweep.nanoseconds > 4.0 * NANOSECONDS_PER_THREAD)
        {
            paths.push("it has no axis to share among threads; give it more rows".into());
        }
        paths
    }
}

/// One element of each row, beside nests that pass over whole rows, is no matter.
pub(super) fn is_minor(sweep: &Sweep, nest: &Nest) -> bool {
    sweep.nests.iter().any(|other| work(sweep, other) >= 8 * work(sweep, nest))
}

/// The elements that a nest passes over in one tile.
fn work(sweep: &Sweep, nest: &Nest) -> u128 {
    let iterations: u128 = nest.loops.iter().map(|each| sweep.length(each) as u128).product();
    iterations * nest.body.strip.unwrap_or(1) as u128
}
