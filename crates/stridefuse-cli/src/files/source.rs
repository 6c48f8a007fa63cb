//! A `.sf` file or a config, and errors that point into it.

use crate::failure::{Failure, Result};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use stridefuse::{Error, ErrorKind, Origin};

/// Reading stops past this, as the library takes no longer text.
const MOST_BYTES: usize = 64 << 20;
/// How many characters of a long line show on each side of the caret.
const CONTEXT: usize = 100;

pub struct Source {
    path: PathBuf,
    /// Without a byte order mark, and with every line ending in `\n`.
    pub text: String,
}

fn tidy(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// Refuses UTF-16 without a byte order mark too, which as UTF-8 would be full of NULs.
fn decode(bytes: &[u8]) -> std::result::Result<String, String> {
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let valid = valid.split('\0').next().unwrap_or("");
    let text = tidy(valid);
    let found = match &bytes[valid.len()..] {
        [] => return Ok(text),
        [0, ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "UTF-16 or binary data".into(),
        [byte, ..] => format!("the byte {byte:#x}"),
    };
    let lines = text.split('\n');
    let column = lines.clone().next_back().unwrap_or("").chars().count() + 1;
    let line = lines.count();
    Err(format!(
        "line {line}, column {column}: expected UTF-8 text, found {found}; save it as UTF-8"
    ))
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        (File::open(path)
            .and_then(|file| file.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)))
        .map_err(|error| Failure::in_file(path, error))?;
        let text = match bytes.len() {
            ..=MOST_BYTES => decode(&bytes),
            _ => Err(format!("larger than the {} MiB limit on text files", MOST_BYTES >> 20)),
        };
        Ok(Self { path: path.into(), text: text.map_err(|cause| Failure::in_file(path, cause))? })
    }

    /// The message of `error`, with the line that it is about and the option that would mend it.
    pub fn annotate(&self, error: &Error) -> Failure {
        let excerpt = match error.origin() {
            Some(Origin::Text { line, column }) => self.excerpt(line, column),
            _ => String::new(),
        };
        let help = match error.kind() {
            ErrorKind::Unbound => "\nhelp: give it with --dim NAME=SIZE",
            ErrorKind::ModelType => "\nhelp: give the pairing with --pairing",
            ErrorKind::LayerType => "\nhelp: choose one with --layer-type",
            _ => "",
        };
        Failure::new(format_args!("{error}{excerpt}{help}"))
    }

    /// The place, its line, and a caret under the column.
    fn excerpt(&self, line: usize, column: usize) -> String {
        let text = self.text.lines().nth(line - 1).unwrap_or("");
        let hidden = column.saturating_sub(CONTEXT);
        let shown: String = (text.chars().skip(hidden).take(2 * CONTEXT))
            .map(|c| if c.is_control() && c != '\t' { char::REPLACEMENT_CHARACTER } else { c })
            .collect();
        // Tabs stay tabs, so that the caret lines up however wide they are drawn.
        let before = shown.chars().take(column - 1 - hidden);
        let indent: String = before.map(|c| if c == '\t' { c } else { ' ' }).collect();
        let path = self.path.display();
        let margin = " ".repeat(line.to_string().len());
        format!("\n{margin}--> {path}:{line}:{column}\n{line} | {shown}\n{margin} | {indent}^")
    }
}

#[cfg(test)]
#[test]
fn the_library_takes_no_longer_text() {
    let error = stridefuse::Graph::parse(&" ".repeat(MOST_BYTES + 1)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
}
