//! `stridefuse explain`.

use crate::args::{JobArgs, one_of};
use crate::failure::{Failure, Result};
use crate::job::Job;
use crate::model::ModelJob;
use serde_json::json;
use stridefuse::{Backend, Explanation, Stage};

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
    if args.job.is_model() {
        let job = ModelJob::open(&args.job)?;
        let explanations = job.model.explain(&job.views());
        return explanations
            .and_then(|all| describe(args, &all, job.model.backend()))
            .map_err(Failure::new);
    }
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
    job.report(describe(args, &[explanation], program.backend()))
}

/// A model may have several `explanations`, which run in turn.
fn describe(
    args: &Args,
    explanations: &[Explanation],
    backend: Backend,
) -> stridefuse::Result<String> {
    let text = |stage: Stage| {
        let texts = explanations.iter().map(|explanation| explanation.stage(stage));
        texts.collect::<stridefuse::Result<Vec<_>>>().map(|texts| texts.join("\n"))
    };
    if !args.json {
        return text(args.stage.unwrap_or(Stage::Plan));
    }
    let each = |figure: fn(&Explanation) -> usize| explanations.iter().map(figure);
    let mut report = json!({
        "backend": backend.name(),
        "kernels": each(Explanation::kernels).sum::<usize>(),
        "temporary_bytes": each(Explanation::temporary_bytes).max(),
        "scratch_bytes": each(Explanation::scratch_bytes).max(),
        "bytes_moved": each(Explanation::bytes_moved).fold(0, usize::saturating_add),
    });
    if let Some(stage) = args.stage {
        report["stage"] = stage.name().into();
        report["text"] = text(stage)?.into();
    }
    Ok(format!("{report:#}"))
}
