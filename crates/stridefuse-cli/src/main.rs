//! The `stridefuse` command: runs, checks, explains and times `.sf` graphs and ONNX models.
//!
//! It exits with 0 on success, 1 on a refusal and 2 on a malformed command line.

#![forbid(unsafe_code)]

mod args;
mod commands;
mod data;
mod failure;
mod files;
mod job;
mod model;

use clap::Parser;
use commands::{bench, check, explain, gradient, rope, run};
use failure::Failure;
use std::io::{self, Write};
use std::process::ExitCode;

/// Runs, checks, explains and times stridefuse graphs and ONNX models.
#[derive(Parser)]
#[command(name = "stridefuse", version)]
enum Command {
    /// Run a graph on the tensors of one file, and write its results to another
    Run(run::Args),
    /// Compare the JIT with the interpreter, on --input or on random data
    Check(check::Args),
    /// Show what a graph compiles to
    Explain(explain::Args),
    /// Time the first call and warm calls
    Bench(bench::Args),
    /// Print the graph of the backward pass
    Gradient(gradient::Args),
    /// Show the RoPE that a Hugging Face config.json asks for
    Rope(rope::Args),
}

fn main() -> ExitCode {
    let report = match Command::parse() {
        Command::Run(args) => run::execute(&args),
        Command::Check(args) => check::execute(&args),
        Command::Explain(args) => explain::execute(&args),
        Command::Bench(args) => bench::execute(&args),
        Command::Gradient(args) => gradient::execute(&args),
        Command::Rope(args) => rope::execute(&args),
    };
    let Err(failure) = report.and_then(|report| print(&report)) else { return ExitCode::SUCCESS };
    // If stderr is closed too, the exit code is all that can be said.
    let _ = writeln!(io::stderr(), "error: {failure}");
    ExitCode::FAILURE
}

/// A reader that stops early, as `head` does, has had what it wanted.
fn print(report: &str) -> Result<(), Failure> {
    let mut stdout = io::BufWriter::new(io::stdout());
    match report
        .lines()
        .try_for_each(|line| writeln!(stdout, "{line}"))
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(format_args!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}
