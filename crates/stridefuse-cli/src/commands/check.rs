//! `stridefuse check`.

use crate::args::JobArgs;
use crate::failure::Result;
use crate::job::{Call, Job, views};
use crate::model::ModelJob;
use stridefuse::{Program, View};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
}

pub fn execute(args: &Args) -> Result<String> {
    if args.job.is_model() {
        let check =
            |program: &Program, inputs: &[View]| Ok(program.check(inputs, &[])?.to_string());
        return Ok(ModelJob::open(&args.job)?.of_each_program(check)?.join("\n"));
    }
    let job = Job::open(&args.job)?;
    let program = job.compile()?;
    let Call { inputs, updated, .. } = job.call(&program)?;
    Ok(job.report(program.check(&views(&inputs), &views(&updated)))?.to_string())
}
