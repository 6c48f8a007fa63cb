//! A `.sf` file or a config, and errors that point into it.

use crate::failure::{Failure, Result};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use stridefuse::{Error, ErrorKind, Origin};
use stridefuse_ir::limits::TEXT_BYTES;

/// How many characters of a long line show on each side of the caret.
const CONTEXT: usize = 100;

pub struct Source {
    path: PathBuf,
    pub text: String,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        let unreadable = |error| Failure::in_file(path, error);
        let check_size = |bytes: u64| {
            if bytes <= TEXT_BYTES as u64 {
                return Ok(());
            }
            let limit = TEXT_BYTES >> 20;
            Err(Failure::in_file(
                path,
                format_args!("larger than the {limit} MiB limit on text files"),
            ))
        };
        let file = File::open(path).map_err(unreadable)?;
        check_size(file.metadata().map_err(unreadable)?.len())?;
        // A pipe has no size to ask for, so the read is bounded as well.
        let mut bytes = Vec::new();
        file.take(TEXT_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        check_size(bytes.len() as u64)?;

        let text = String::from_utf8(bytes).map_err(|error| {
            let valid =
                String::from_utf8_lossy(&error.as_bytes()[..error.utf8_error().valid_up_to()]);
            let lines = valid.split('\n');
            let column = lines.clone().next_back().unwrap_or("").chars().count() + 1;
            let place = Origin::Text { line: lines.count(), column };
            Failure::in_file(path, format_args!("{place}: expected UTF-8 text, found other bytes"))
        })?;
        Ok(Self { path: path.into(), text })
    }

    /// The message of `error`, with the line that it is about and a caret under the column.
    pub fn annotate(&self, error: Error) -> Failure {
        let hint = match error.kind() {
            ErrorKind::Call if error.expected().contains("dimension") => {
                "\nhelp: give it with --dim NAME=SIZE"
            }
            _ => "",
        };
        let Some(Origin::Text { line, column }) = error.origin() else {
            return Failure::new(format_args!("{error}{hint}"));
        };
        let text = self.text.trim_start_matches('\u{feff}').lines().nth(line - 1).unwrap_or("");
        let hidden = column.saturating_sub(CONTEXT);
        let shown: String = (text.chars().skip(hidden).take(2 * CONTEXT))
            .map(|c| if c.is_control() && c != '\t' { char::REPLACEMENT_CHARACTER } else { c })
            .collect();
        // Tabs stay tabs, so that the caret lines up however wide they are drawn.
        let before = shown.chars().take(column - 1 - hidden);
        let indent: String = before.map(|c| if c == '\t' { c } else { ' ' }).collect();
        let (path, margin) = (self.path.display(), " ".repeat(line.to_string().len()));
        Failure::new(format_args!(
            "{error}\n{margin}--> {path}:{line}:{column}\n{line} | {shown}\n{margin} | {indent}^{hint}"
        ))
    }
}
