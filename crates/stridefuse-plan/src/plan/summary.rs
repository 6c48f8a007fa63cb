//! A plan in one line for each kernel, with what is slow in it.

use super::print::{Note, bytes};
use super::{Home, Listing, Nest, Reason, Sweep, nests_of};
use crate::tuning::{self, NANOSECONDS_PER_THREAD};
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
        let plan = self.plan;
        let kernels = self.plan.kernels().count();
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
        let mut strided = BTreeSet::new();
        let mut notes = BTreeSet::new();
        for (sweep, nest) in nests_of(kernel) {
            notes.extend(note(nest));
            let slow =
                (0..nest.touched().len()).filter(|&access| goes_lane_by_lane(sweep, nest, access));
            strided.extend(slow.map(|access| nest.pointers[access].buffer));
        }
        let mut paths = Vec::from_iter(notes);
        if !strided.is_empty() {
            paths.push(format!("each element of {} moves by itself; give it a fastest axis in common with the rest", self.names(strided)));
        }
        for id in
            self.stored(nests_of(kernel).map(|(_, nest)| nest), |home| home == Home::Temporaries)
        {
            let buffer = &self.plan.buffers[id];
            let is_large = buffer.bytes() as f64 > tuning::large_table_bytes(&self.plan.machine);
            if is_large
                && let Some(reason) = buffer.reason
                && let Some(advice) = reason.advice()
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

/// Whether each element of an access moves by itself, in a loop that is long enough for that to count.
pub(super) fn goes_lane_by_lane(sweep: &Sweep, nest: &Nest, access: usize) -> bool {
    let Some(body) = nest.body() else { return false };
    let is_strided = body.accesses[access].class == Class::Strided
        && body.strip.is_none()
        && nest.pointers[access].home != Home::Nowhere;
    // One element of each row, beside nests that pass over whole rows, is no matter.
    let elements = sweep.elements_in_tile(nest);
    let is_minor = || sweep.nests.iter().any(|other| sweep.elements_in_tile(other) / 8 >= elements);
    is_strided && sweep.length(&nest.loops[0]) > 1 && !is_minor()
}
