//! `stridefuse explain`.

use crate::args::{JobArgs, one_of};
use crate::failure::Result;
use crate::job::Job;
use serde_json::json;
use stridefuse::Stage;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// The stage of compilation to show [default: plan]
    #[arg(long, value_parser = one_of(&["graph", "flow", "passes", "plan", "loops", "lanes", "clif", "asm", "dot"], Stage::from_name))]
    stage: Option<Stage>,
    /// Print the plan's figures as JSON, and with --stage its text too
    #[arg(long)]
    json: bool,
}

pub fn execute(args: &Args) -> Result<String> {
    let job = Job::open(&args.job)?;
    let program = job.compile()?;
    if args.stage == Some(Stage::Graph) && !args.json {
        // The one stage that does not depend on sizes.
        return Ok(job.graph.to_string());
    }
    let explanation = job.report(if args.job.input.is_some() {
        let mut call = job.call(&program)?;
        let (inputs, targets) = call.views();
        program.explain_call(&inputs, &targets)
    } else {
        program.explain(&[])
    })?;
    if !args.json {
        return job.report(explanation.stage(args.stage.unwrap_or(Stage::Plan)));
    }
    let mut report = json!({
        "backend": program.backend().name(),
        "kernels": explanation.kernels(),
        "temporary_bytes": explanation.temporary_bytes(),
        "scratch_bytes": explanation.scratch_bytes(),
        "bytes_moved": explanation.bytes_moved(),
    });
    if let Some(stage) = args.stage {
        report["stage"] = stage.name().into();
        report["text"] = job.report(explanation.stage(stage))?.into();
    }
    Ok(format!("{report:#}"))
}
