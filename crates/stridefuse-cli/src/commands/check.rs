//! `stridefuse check`.

use crate::failure::Result;
use crate::job::{Job, JobArgs, views};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
}

pub fn execute(args: &Args) -> Result<String> {
    let job = Job::open(&args.job)?;
    let program = job.compile()?;
    let call = job.call(&program)?;
    Ok(job.report(program.check(&views(&call.inputs), &views(&call.updated)))?.to_string())
}
