//! `stridefuse bench`.

use crate::args::JobArgs;
use crate::failure::{Failure, Result};
use crate::job::Job;
use crate::model::ModelJob;
use serde_json::json;
use std::time::{Duration, Instant};
use stridefuse::{Backend, Profile, Tensor};

/// Calls are timed in batches at least this long, so that the clock's own cost does not count.
const BATCH: Duration = Duration::from_micros(500);
/// Untimed calls, while caches fill and the processor's clock settles.
const WARM_UP: Duration = Duration::from_millis(50);
/// Timing stops once it has taken this long and has `FEWEST_BATCHES`.
const BUDGET: Duration = Duration::from_millis(500);
const FEWEST_BATCHES: usize = 9;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

struct Measurement {
    backend: Backend,
    first_call: Duration,
    /// See [`microseconds_per_call`].
    times: Vec<f64>,
    /// For each program of a call.
    profiles: Vec<Profile>,
    bytes_moved: usize,
}

fn measure_graph(args: &JobArgs) -> Result<Measurement> {
    let job = Job::open(args)?;
    let (program, compiling) = timed(|| job.compile())?;
    let mut call = job.call(&program)?;
    let (inputs, mut targets) = call.views();
    let ((), first_run) = timed(|| job.report(program.run(&inputs, &mut targets)))?;
    Ok(Measurement {
        backend: program.backend(),
        first_call: compiling + first_run,
        bytes_moved: job.report(program.explain_call(&inputs, &targets))?.bytes_moved(),
        times: job.report(microseconds_per_call(|| program.run(&inputs, &mut targets)))?,
        profiles: vec![job.report(program.profile(&inputs, &mut targets))?],
    })
}

/// The first call includes reading the files.
fn measure_model(args: &JobArgs) -> Result<Measurement> {
    let (job, loading) = timed(|| ModelJob::open(args))?;
    let inputs = job.views();
    let (_, first_run) = timed(|| job.model.run(&inputs).map_err(Failure::new))?;
    let times = microseconds_per_call(|| job.model.run(&inputs).map(drop)).map_err(Failure::new)?;
    let profiles = job.of_each_program(|program, inputs| {
        let mut outputs = program.eval(inputs)?;
        program.profile(inputs, &mut Vec::from_iter(outputs.iter_mut().map(Tensor::view_mut)))
    })?;
    let bytes_moved =
        profiles.iter().flat_map(Profile::kernels).map(|kernel| kernel.bytes_moved).sum();
    Ok(Measurement {
        backend: job.model.backend(),
        first_call: loading + first_run,
        times,
        profiles,
        bytes_moved,
    })
}

pub fn execute(args: &Args) -> Result<String> {
    let measure = if args.job.is_model() { measure_model } else { measure_graph };
    let Measurement { backend, first_call, times, profiles, bytes_moved } = measure(&args.job)?;
    let backend = backend.name();
    let first_call_ms = first_call.as_secs_f64() * 1e3;
    let min_us = times[0];
    let median_us = times[times.len() / 2];
    if args.json {
        let kernels = profiles.iter().flat_map(Profile::kernels).map(|kernel| {
            json!({
                "name": kernel.name,
                "views": kernel.views,
                "us": kernel.time.as_secs_f64() * 1e6,
                "checking_us": kernel.checking.as_secs_f64() * 1e6,
                "bytes_moved": kernel.bytes_moved,
            })
        });
        let report = json!({
            "backend": backend,
            "first_call_ms": first_call_ms,
            "median_us": median_us,
            "min_us": min_us,
            "bytes_moved": bytes_moved,
            "profile": kernels.collect::<Vec<_>>(),
        });
        return Ok(format!("{report:#}"));
    }
    let rate = bytes_moved as f64 / median_us / 1e3;
    let profile: String = profiles.iter().map(Profile::to_string).collect();
    Ok(format!(
        "back end    {backend}\n\
         first call  {first_call_ms:.2} ms, compilation included\n\
         warm call   {median_us:.2} µs median, {min_us:.2} µs at best\n\
         memory      {rate:.1} GB/s\n\n{profile}"
    ))
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    let start = Instant::now();
    work().map(|result| (result, start.elapsed()))
}

/// The mean time of a call in each batch, sorted.
fn microseconds_per_call(
    mut call: impl FnMut() -> stridefuse::Result<()>,
) -> stridefuse::Result<Vec<f64>> {
    let mut batch = |calls: u32| {
        let start = Instant::now();
        (0..calls).try_for_each(|_| call()).map(|()| start.elapsed())
    };
    let mut calls = 1;
    let start = Instant::now();
    while start.elapsed() < WARM_UP {
        if batch(calls)? < BATCH {
            calls *= 2;
        }
    }
    let mut times = Vec::new();
    let start = Instant::now();
    while times.len() < FEWEST_BATCHES || start.elapsed() < BUDGET {
        times.push(batch(calls)?.as_secs_f64() * 1e6 / f64::from(calls));
    }
    times.sort_by(f64::total_cmp);
    Ok(times)
}
