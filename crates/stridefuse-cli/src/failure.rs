//! Why a command stops.

use std::fmt::{self, Display};
use std::path::Path;

/// A refusal, as the user will read it.
#[derive(Debug)]
pub struct Failure(String);

pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    pub fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }

    pub fn in_file(path: &Path, message: impl Display) -> Self {
        Self(format!("{}: {message}", path.display()))
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
