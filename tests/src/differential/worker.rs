//! Runs cases in a child process, so that a crash is a failure like any other.
//!
//! The child first names its JITs. Then the parent writes a case and a NUL byte, and the child
//! answers with a line for each step and then the digest, or dies.

use super::Case;
use std::io::{self, BufRead, BufReader, PipeReader, Write};
use std::process::{Child, Command, Stdio};
use stridefuse::Backend;

const JITS: &str = "jits ";
const STEP: &str = "step ";
const DIGEST: &str = "digest ";
/// More than the most that a case names, so that "all threads" is another number on any machine.
const POOL_THREADS: &str = "5";

/// The child's side: runs the cases on standard input.
pub fn serve() {
    println!("{JITS}{}", crate::jits().map(Backend::name).collect::<Vec<_>>().join(", "));
    for text in io::stdin().lock().split(0) {
        let case: Case = String::from_utf8(text.unwrap()).unwrap().parse().unwrap();
        println!("{DIGEST}{}", case.assert_agreement(|step| println!("{STEP}{step}")));
    }
}

/// The parent's side. It starts a new child when the last has died.
pub struct Worker {
    command: Vec<String>,
    running: Option<(Child, BufReader<PipeReader>)>,
    jits: String,
}

impl Worker {
    /// `command` is a program that calls [`serve`], and its arguments.
    pub fn new(command: Vec<String>) -> Self {
        Self { command, running: None, jits: String::new() }
    }

    /// The back ends that the child has run cases on, which depend on the CPU that it sees.
    pub fn jits(&self) -> &str {
        &self.jits
    }

    /// The digest of the case's results.
    ///
    /// # Errors
    /// The step that failed, what the child printed, and how it ended.
    pub fn run(&mut self, case: &Case) -> Result<u64, String> {
        let (mut child, mut answers) = self.running.take().unwrap_or_else(|| {
            self.start().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", self.command))
        });
        // If the child has died, its answer says so.
        _ = child.stdin.as_mut().expect("it is piped").write_all(format!("{case}\0").as_bytes());
        let mut report = String::new();
        for line in (&mut answers).lines().map_while(Result::ok) {
            if let Some(digest) = line.strip_prefix(DIGEST) {
                self.running = Some((child, answers));
                return Ok(digest.parse().expect("a digest is a number"));
            } else if let Some(jits) = line.strip_prefix(JITS) {
                self.jits = jits.into();
            } else if let Some(step) = line.strip_prefix(STEP) {
                report = format!("{step}\n");
            } else if !line.is_empty() && !line.starts_with("note: ") {
                report += &format!("{line}\n");
            }
        }
        Err(format!("{report}{}", child.wait().expect("the child was started")))
    }

    fn start(&self) -> io::Result<(Child, BufReader<PipeReader>)> {
        let (answers, output) = io::pipe()?;
        let child = Command::new(&self.command[0])
            .args(&self.command[1..])
            .env("RAYON_NUM_THREADS", POOL_THREADS)
            .env("RUST_BACKTRACE", "0")
            .stdin(Stdio::piped())
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()?;
        Ok((child, BufReader::new(answers)))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // Waiting closes the child's input, which ends it.
        if let Some((mut child, _)) = self.running.take() {
            _ = child.wait();
        }
    }
}
