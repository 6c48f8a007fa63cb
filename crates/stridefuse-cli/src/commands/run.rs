//! `stridefuse run`.

use crate::failure::{Failure, Result};
use crate::job::{Job, JobArgs, supplied};
use crate::tensor_file;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// The safetensors file to write: the outputs, and the inputs that stores update
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
}

pub fn execute(args: &Args) -> Result<String> {
    let job = Job::open(&args.job)?;
    let program = job.compile()?;
    let targets = program.targets();
    if let Some(port) = supplied(&program).next().filter(|_| !job.has_input_file()) {
        let name = port.name();
        return Err(Failure::new(format_args!(
            "the graph reads `{name}`: give it with --input FILE"
        )));
    }
    let is_output =
        |name: &str| targets.iter().any(|port| !port.is_updated() && port.name() == name);
    if let Some(port) = targets.iter().find(|port| port.is_updated() && is_output(port.name())) {
        return Err(Failure::new(format_args!(
            "`{}` is both an output and an updated input, and a file holds one tensor a name",
            port.name()
        )));
    }

    let tensors = job.evaluate(&program, &mut job.call(&program)?)?;
    tensor_file::write(&args.output, targets.iter().map(|port| port.name()).zip(&tensors))?;
    Ok(String::new())
}
