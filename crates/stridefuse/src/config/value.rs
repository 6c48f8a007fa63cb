//! JSON as Python writes it, where `Infinity` and `NaN` are numbers too.

use crate::{Error, ErrorKind, Origin, Result};
use jiter::{Jiter, JiterError, JiterErrorType, JiterResult, JsonErrorType, Peek};
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use stridefuse_ir::limits::CONFIG_BYTES;

/// How deep lists and objects may nest.
const DEPTH: usize = 127;
/// How many characters of a refused value a message shows.
const SHOWN: usize = 60;

pub type Object = BTreeMap<String, Value>;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Flag(bool),
    Number(f64),
    Text(String),
    List(Vec<Value>),
    Object(Object),
}

pub fn parse(text: &str) -> Result<Object> {
    if text.len() > CONFIG_BYTES {
        let expected = format!("a config of at most {} MiB", CONFIG_BYTES >> 20);
        return Err(Error::new(ErrorKind::Limit, expected, format_args!("{} bytes", text.len())));
    }
    let text = text.trim_start_matches('\u{feff}');
    let mut parser = Jiter::new(text.as_bytes()).with_allow_inf_nan();
    let root = parser.peek().and_then(|first| take(&mut parser, first, DEPTH));
    match root.and_then(|root| parser.finish().map(|()| root)) {
        Ok(Value::Object(root)) => Ok(root),
        Ok(other) => Err(Error::new(ErrorKind::Config, "a JSON object", other.brief())),
        Err(error) => Err(malformed(text, &error)),
    }
}

/// The value that starts with `first`. jiter's own tree would need big integers, and would keep
/// both of two equal keys.
fn take(parser: &mut Jiter, first: Peek, depth: usize) -> JiterResult<Value> {
    Ok(match first {
        Peek::Null => parser.known_null().map(|()| Value::Null)?,
        Peek::True | Peek::False => Value::Flag(parser.known_bool(first)?),
        Peek::String => Value::Text(parser.known_str()?.into()),
        Peek::Array | Peek::Object if depth == 0 => {
            let error_type = JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded);
            return Err(JiterError { error_type, index: parser.current_index() });
        }
        Peek::Array => {
            let mut items = Vec::new();
            let mut next = parser.known_array()?;
            while let Some(first) = next {
                items.push(take(parser, first, depth - 1)?);
                next = parser.array_step()?;
            }
            Value::List(items)
        }
        Peek::Object => {
            let mut entries = Object::new();
            let mut next = parser.known_object()?.map(String::from);
            while let Some(key) = next {
                let first = parser.peek()?;
                entries.insert(key, take(parser, first, depth - 1)?);
                next = parser.next_key()?.map(String::from);
            }
            Value::Object(entries)
        }
        _ => Value::Number(parser.known_float(first)?),
    })
}

fn malformed(text: &str, error: &JiterError) -> Error {
    // jiter counts bytes, and an `Origin` counts characters. A text that ends too soon is at fault
    // in its last character.
    let at = text.floor_char_boundary(error.index.min(text.trim_end().len().saturating_sub(1)));
    let lines = text[..at].split('\n');
    let (line, last) = lines.fold((0, ""), |(count, _), line| (count + 1, line));
    Error::new(ErrorKind::Config, "JSON", format_args!("a fault ({})", error.error_type))
        .at(Origin::Text { line, column: last.chars().count() + 1 })
}

impl Value {
    pub fn as_flag(&self) -> Option<bool> {
        if let Self::Flag(flag) = self { Some(*flag) } else { None }
    }

    /// No setting of RoPE may be infinite or NaN.
    pub fn as_finite(&self) -> Option<f64> {
        if let Self::Number(number) = self { number.is_finite().then_some(*number) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn as_list(&self) -> Option<&[Self]> {
        if let Self::List(items) = self { Some(items) } else { None }
    }

    pub fn as_object(&self) -> Option<&Object> {
        if let Self::Object(entries) = self { Some(entries) } else { None }
    }

    /// As much of the value as a message shows.
    pub fn brief(&self) -> String {
        let text = self.to_string();
        match text.char_indices().nth(SHOWN) {
            Some((end, _)) => format!("{}...", &text[..end]),
            None => text,
        }
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let comma = |index| if index == 0 { "" } else { "," };
        match self {
            Self::Null => f.write_str("null"),
            Self::Flag(flag) => write!(f, "{flag}"),
            Self::Number(number) if number.is_infinite() => {
                f.write_str(if *number > 0.0 { "Infinity" } else { "-Infinity" })
            }
            Self::Number(number) => f.write_str(format!("{number:?}").trim_end_matches(".0")),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::List(items) => {
                f.write_str("[")?;
                for (index, item) in items.iter().enumerate() {
                    write!(f, "{}{item}", comma(index))?;
                }
                f.write_str("]")
            }
            Self::Object(entries) => {
                f.write_str("{")?;
                for (index, (key, value)) in entries.iter().enumerate() {
                    write!(f, "{}{key:?}:{value}", comma(index))?;
                }
                f.write_str("}")
            }
        }
    }
}
