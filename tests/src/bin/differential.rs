//! Runs random cases on all cores, and shrinks the first that fails. See `docs/testing.md`.

use std::ops::Range;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;
use stridefuse_tests::differential::{Case, Worker, serve, shrink};
use stridefuse_tests::guarded_workspaces::GuardedWorkspaces;

#[global_allocator]
static ALLOCATOR: GuardedWorkspaces = GuardedWorkspaces;

const USAGE: &str = "\
usage: differential START..END [COMMAND...]   run the cases with these seeds
       differential CASE.sf [COMMAND...]      run a case that a failure printed

COMMAND starts another build of this program, or this one on an emulated CPU.
Each case must then pass there too, with the same result bits.";

/// The argument that makes this program a [`Worker`]'s child.
const SERVE: &str = "--serve";
/// How many cases a line of progress stands for.
const PROGRESS_EVERY: u64 = 1000;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match arguments.split_first() {
        Some((first, [])) if first == SERVE => {
            serve();
            Ok(())
        }
        Some((path, other)) if path.ends_with(".sf") => run_file(path, other),
        Some((range, other)) => {
            seeds(range).ok_or(USAGE.into()).and_then(|all| run_seeds(all, other))
        }
        None => Err(USAGE.into()),
    };
    outcome.map_or_else(
        |message| {
            eprintln!("{message}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn seeds(range: &str) -> Option<Range<u64>> {
    let (start, end) = range.split_once("..")?;
    Some(start.parse().ok()?..end.parse().ok()?).filter(|seeds| !seeds.is_empty())
}

fn run_file(path: &str, other: &[String]) -> Result<(), String> {
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string());
    let case: Case =
        text.and_then(|text| text.parse()).map_err(|error| format!("{path}: {error}"))?;
    let mut judge = Judge::new(other);
    judge.run(&case).map_err(|failure| judge.report(path, case, failure))?;
    println!("{path} passes on {}", judge.jits());
    Ok(())
}

fn run_seeds(seeds: Range<u64>, other: &[String]) -> Result<(), String> {
    let next = AtomicU64::new(seeds.start);
    let passed = AtomicU64::new(0);
    let start = Instant::now();
    let failures = Mutex::new(Vec::new());
    let work = || {
        let mut judge = Judge::new(other);
        let taken = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        for seed in taken.take_while(|seed| seeds.contains(seed)) {
            if let Err(failure) = judge.run(&Case::random(seed)) {
                next.fetch_max(seeds.end, Relaxed);
                return failures.lock().unwrap().push((seed, failure));
            }
            let done = passed.fetch_add(1, Relaxed) + 1;
            let all = seeds.end - seeds.start;
            if done.is_multiple_of(PROGRESS_EVERY) || done == all {
                let jits = judge.jits();
                let elapsed = start.elapsed();
                println!("{done} of {all} graphs pass on {jits}, after {elapsed:.0?}");
            }
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..cores).for_each(|_| _ = scope.spawn(work)));

    let Some((seed, failure)) = failures.into_inner().unwrap().into_iter().min() else {
        return Ok(());
    };
    eprintln!("# Seed {seed} fails. Shrinking it...");
    Err(Judge::new(other).report(&format!("{seed}..{}", seed + 1), Case::random(seed), failure))
}

/// Runs cases here, and through the other command if there is one.
struct Judge<'a> {
    here: Worker,
    there: Option<Worker>,
    other: &'a [String],
}

impl<'a> Judge<'a> {
    fn new(other: &'a [String]) -> Self {
        let this = std::env::current_exe().expect("a program has a path").display().to_string();
        let worker = |command: &[String]| Worker::new([command, &[SERVE.into()]].concat());
        Self { here: worker(&[this]), there: (!other.is_empty()).then(|| worker(other)), other }
    }

    fn jits(&self) -> String {
        let there = self.there.iter().map(|there| format!(" (there: {})", there.jits()));
        self.here.jits().to_owned() + &there.collect::<String>()
    }

    fn run(&mut self, case: &Case) -> Result<(), String> {
        let digest = self.here.run(case)?;
        match self.there.as_mut().map(|there| there.run(case)) {
            Some(Err(failure)) => Err(format!("under {}: {failure}", self.other[0])),
            Some(Ok(other)) if other != digest => {
                Err(format!("other bits under {}", self.other[0]))
            }
            _ => Ok(()),
        }
    }

    /// Shrinks a case that has failed, and gives it as a `.sf` file. `source` is the argument that
    /// it came from.
    fn report(&mut self, source: &str, case: Case, failure: String) -> String {
        let case = shrink(case, |simpler| self.run(simpler).is_err());
        let failure = match self.run(&case) {
            Err(failure) => failure,
            Ok(()) => format!("It does not fail every time. The first failure was:\n{failure}"),
        };
        let repeat = |argument: &str| {
            let command =
                format!("cargo run --bin differential -- {argument} {}", self.other.join(" "));
            command.trim_end().to_string()
        };
        format!(
            "# {}\n#\n# As found:       {}\n# As shrunk here: {}\n{case}",
            failure.replace('\n', "\n# "),
            repeat(source),
            repeat("THIS_FILE.sf"),
        )
    }
}
