//! `stridefuse check`.

use crate::args::JobArgs;
use crate::failure::Result;
use crate::job::{Call, Job, views};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
}

pub fn execute(args: &Args) -> Result<String> {
    let job = Job::open(&args.job)?;
    let program = job.compile()?;
    let Call { inputs, updated, .. } = job.call(&program)?;
    Ok(job.report(program.check(&views(&inputs), &views(&updated)))?.to_string())
}
