//! `stridefuse run`.

use crate::args::JobArgs;
use crate::failure::{Failure, Result};
use crate::files::tensors;
use crate::job::{Job, supplied};
use crate::model::ModelJob;
use std::collections::HashSet;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// The safetensors file to write: the outputs, and the inputs that stores update
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
}

fn run_model(args: &Args) -> Result<String> {
    if args.job.input.is_none() {
        return Err(Failure::new("give the model's inputs with --input FILE"));
    }
    let job = ModelJob::open(&args.job)?;
    let outputs = job.model.run(&job.views()).map_err(Failure::new)?;
    tensors::write(
        &args.output,
        outputs.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect(),
    )?;
    Ok(String::new())
}

pub fn execute(args: &Args) -> Result<String> {
    if args.job.is_model() {
        return run_model(args);
    }
    let job = Job::open(&args.job)?;
    let program = job.compile()?;
    if let (Some(port), None) = (supplied(&program).first(), &args.job.input) {
        let name = port.name();
        return Err(Failure::new(format_args!(
            "the graph reads `{name}`: give it with --input FILE"
        )));
    }
    let names = program.targets().iter().map(|port| port.name());
    let mut seen = HashSet::new();
    if let Some(name) = names.clone().find(|name| !seen.insert(*name)) {
        return Err(Failure::new(format_args!(
            "`{name}` is both an output and an updated input, and a file holds one tensor a name"
        )));
    }

    let mut call = job.call(&program)?;
    let (inputs, mut targets) = call.views();
    job.report(program.run(&inputs, &mut targets))?;
    drop((inputs, targets));
    tensors::write(&args.output, names.zip(call.outputs.iter().chain(&call.updated)).collect())?;
    Ok(String::new())
}
