//! Where the time of a call goes.

use crate::{Program, Result, View, ViewMut};
use std::fmt;
use std::time::{Duration, Instant};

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
    /// From its start to the end of its last thread.
    pub time: Duration,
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
        let ran = self.run_observed(inputs, targets, |kernel| {
            let start = Instant::now();
            kernel();
            times.push(start.elapsed());
        })?;
        let Some(executable) = ran else { return Ok(Profile { kernels: Vec::new() }) };
        let (plan, listing) = (&executable.plan, self.0.interface.listing(&executable.plan));
        let kernels = plan.kernels().zip(times).map(|(kernel, time)| KernelProfile {
            name: listing.kernel_name(kernel),
            time,
            bytes_moved: plan.bytes_moved(kernel),
        });
        Ok(Profile { kernels: kernels.collect() })
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kernels.iter().enumerate().try_for_each(|(number, kernel)| {
            let (time, rate) = (kernel.time.as_secs_f64() * 1e6, kernel.gigabytes_per_second());
            writeln!(f, "kernel {number:<4} {time:>9.2} µs {rate:>7.1} GB/s  {}", kernel.name)
        })
    }
}
