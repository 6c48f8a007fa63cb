//! Where the time of a call goes.

use crate::runtime::Phase;
use crate::{Program, Result, View, ViewMut};
use std::fmt;
use std::time::{Duration, Instant};
use stridefuse_plan::plan::Listing;

/// The time and the traffic of each kernel in one call. It prints as a table.
#[derive(Clone, Debug)]
pub struct Profile {
    kernels: Vec<KernelProfile>,
}

/// One row of a [`Profile`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelProfile {
    /// What the kernel writes, as `explain` names it.
    pub name: String,
    /// The named views that it reads through.
    pub views: Vec<String>,
    /// From the end of the kernel before it to the end of its own last thread, so that the times of
    /// a profile add up to that of the call.
    pub time: Duration,
    /// The part of that time which went into checking indices.
    pub checking: Duration,
    /// The bytes that it reads and writes outside its scratch.
    pub bytes_moved: usize,
}

impl KernelProfile {
    /// Its traffic in 10^9 bytes a second.
    pub fn gigabytes_per_second(&self) -> f64 {
        self.bytes_moved as f64 / self.time.as_nanos().max(1) as f64
    }
}

impl Profile {
    /// Each kernel, in the order in which they ran. The interpreter has none.
    pub fn kernels(&self) -> &[KernelProfile] {
        &self.kernels
    }
}

impl Program {
    /// [`Self::run`], timing each kernel. Planning and compiling are not counted, but the first
    /// touch of fresh memory is, so profile a call that has run before.
    ///
    /// ```
    /// use stridefuse::{Graph, View, ViewMut};
    ///
    /// let graph = Graph::new();
    /// graph.output("y", graph.input::<f32>("x", ["n"]).exp());
    /// let (x, mut y) = ([0.0f32; 1000], [0.0f32; 1000]);
    /// let profile = graph.compile()?.profile(&[View::new(&x, &[1000])?], &mut [ViewMut::new(&mut y, &[1000])?])?;
    /// assert_eq!((&*profile.kernels()[0].name, profile.kernels()[0].bytes_moved), ("y", 8000));
    /// assert_eq!(y, [1.0; 1000]);
    /// # Ok::<(), stridefuse::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`Self::run`].
    pub fn profile(&self, inputs: &[View], targets: &mut [ViewMut]) -> Result<Profile> {
        let mut times = Vec::new();
        let mut since = None;
        let mut checking = Duration::ZERO;
        let ran = self.run_observed(inputs, targets, |phase, task| {
            let start = *since.get_or_insert_with(Instant::now);
            task();
            let end = Instant::now();
            match phase {
                Phase::Check => checking = end - start,
                Phase::Kernel => {
                    times.push((end - start, std::mem::take(&mut checking)));
                    since = Some(end);
                }
            }
        })?;
        let Some(executable) = ran else { return Ok(Profile { kernels: Vec::new() }) };
        let mut kernels = Vec::new();
        let mut times = times.into_iter();
        for (compiled, part) in executable.plans() {
            let plan = &compiled.plan;
            let listing = part.map_or_else(
                || self.0.interface.listing(plan),
                |part| Listing::new(plan, &part.graph, &part.ports),
            );
            kernels.extend(plan.kernels().zip(&mut times).map(|(kernel, (time, checking))| {
                KernelProfile {
                    views: listing.views_of(kernel),
                    checking,
                    name: listing.kernel_name(kernel),
                    time,
                    bytes_moved: plan.bytes_moved(kernel),
                }
            }));
        }
        Ok(Profile { kernels })
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kernels.iter().enumerate().try_for_each(|(number, kernel)| {
            let time = kernel.time.as_secs_f64() * 1e6;
            let rate = kernel.gigabytes_per_second();
            write!(f, "kernel {number:<4} {time:>9.2} µs {rate:>7.1} GB/s  {}", kernel.name)?;
            if !kernel.views.is_empty() {
                write!(f, " (through {})", kernel.views.join(", "))?;
            }
            if !kernel.checking.is_zero() {
                write!(f, ", with {:.2} µs to check indices", kernel.checking.as_secs_f64() * 1e6)?;
            }
            writeln!(f)
        })
    }
}
