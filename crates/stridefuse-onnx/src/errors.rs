//! The kinds of refusal.

use std::fmt::Display;
use stridefuse::{Error, ErrorKind};

/// The file breaks ONNX's rules.
pub fn malformed(expected: impl Display, found: impl Display) -> Error {
    Error::new(ErrorKind::File, expected, found)
}

/// The file is sound, but asks for something that is not implemented.
pub fn unsupported(expected: impl Display, found: impl Display) -> Error {
    Error::new(ErrorKind::Unsupported, expected, found)
}

pub fn misfit(expected: impl Display, found: impl Display) -> Error {
    Error::new(ErrorKind::Shape, expected, found)
}

pub fn past_limit(most: usize, what: &str) -> Error {
    Error::new(ErrorKind::Limit, format_args!("at most {most} {what}"), "more")
}

/// The builder blames a line of this crate, which tells a user nothing.
pub fn without_origin(error: Error) -> Error {
    match error.subject() {
        Some(subject) => without_place(&error).about(subject),
        None => without_place(&error),
    }
}

/// What went wrong and the help for it, with neither subject nor origin.
pub fn without_place(error: &Error) -> Error {
    let bare = Error::new(error.kind(), error.expected(), error.found());
    error.help().into_iter().fold(bare, Error::with_help)
}

/// Text from a file, cut to the length of a name and with no control characters.
pub fn printable(text: &str) -> String {
    const MOST_BYTES: usize = 200;
    let start = &text[..text.floor_char_boundary(MOST_BYTES)];
    start.replace(char::is_control, "?")
}

pub fn check_length<T>(list: &[T], most: usize, what: &str) -> stridefuse::Result<()> {
    if list.len() > most { Err(past_limit(most, what)) } else { Ok(()) }
}
