//! Typed reads of JSON, whose errors name the key.

use crate::{Error, ErrorKind, Origin, Result};
use serde_json::Value;
use std::collections::BTreeMap;
use std::fmt::Display;
use stridefuse_ir::limits::CONFIG_BYTES;

pub type Object = serde_json::Map<String, Value>;

/// How many characters of a refused value a message shows.
const SHOWN: usize = 60;

pub fn parse(text: &str) -> Result<Object> {
    if text.len() > CONFIG_BYTES {
        let expected = format!("a config of at most {} MiB", CONFIG_BYTES >> 20);
        return Err(Error::new(ErrorKind::Limit, expected, format_args!("{} bytes", text.len())));
    }
    let text = text.trim_start_matches('\u{feff}');
    match serde_json::from_str(text) {
        Ok(Value::Object(root)) => Ok(root),
        Ok(other) => Err(Error::new(ErrorKind::Config, "a JSON object", show(&other))),
        Err(error) => Err(malformed(text, &error)),
    }
}

fn malformed(text: &str, error: &serde_json::Error) -> Error {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let line = error.line().max(1);
    // serde_json counts bytes, and an `Origin` counts characters.
    let characters = text.lines().nth(line - 1).unwrap_or("").char_indices();
    let column = characters.take_while(|&(byte, _)| byte < error.column()).count().max(1);
    Error::new(ErrorKind::Config, "JSON", format_args!("a fault ({cause})"))
        .at(Origin::Text { line, column })
}

fn show(value: &Value) -> String {
    let text = value.to_string();
    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}

/// An object, with the way to it. Null reads as absent.
///
/// It borrows the values, as parsed JSON can be a hundred times the size of its text.
#[derive(Clone, Debug, Default)]
pub struct Keys<'a> {
    path: String,
    pub entries: BTreeMap<&'a str, &'a Value>,
}

impl<'a> Keys<'a> {
    pub fn root(object: &'a Object) -> Self {
        let entries = object.iter().map(|(key, value)| (key.as_str(), value)).collect();
        Self { path: String::new(), entries }
    }

    pub fn has(&self, key: &str) -> bool {
        self.entries.get(key).is_some_and(|value| !value.is_null())
    }

    /// Whether `key` is there and null.
    pub fn is_null(&self, key: &str) -> bool {
        self.entries.get(key).is_some_and(|value| value.is_null())
    }

    /// An error about the value of `key`, or about its absence.
    pub fn refuse(&self, key: &str, expected: impl Display) -> Error {
        self.refuse_as(ErrorKind::Config, key, expected)
    }

    pub fn refuse_as(&self, kind: ErrorKind, key: &str, expected: impl Display) -> Error {
        let found = self.entries.get(key).map_or("nothing".into(), |value| show(value));
        Error::new(kind, expected, found).about(format_args!("`{}{key}`", self.path))
    }

    /// What one of the readers below finds at a key that has to be there.
    pub fn need<T>(&self, key: &str, read: fn(&Self, &str) -> Result<Option<T>>) -> Result<T> {
        read(self, key)?.ok_or_else(|| self.refuse(key, "a value"))
    }

    fn read<T>(
        &self,
        key: &str,
        expected: &str,
        convert: impl Fn(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let value = self.entries.get(key).filter(|value| !value.is_null());
        value.map(|value| convert(value).ok_or_else(|| self.refuse(key, expected))).transpose()
    }

    pub fn object(&self, key: &str) -> Result<Option<Self>> {
        let path = format!("{}{}.", self.path, key.escape_debug());
        let object = self.read(key, "an object", Value::as_object)?;
        Ok(object.map(|object| Self { path, ..Self::root(object) }))
    }

    pub fn text(&self, key: &str) -> Result<Option<&str>> {
        self.read(key, "a string", Value::as_str)
    }

    pub fn texts(&self, key: &str) -> Result<Option<Vec<&str>>> {
        self.read(key, "a list of strings", |value| list(value, Value::as_str))
    }

    /// A switch that is on unless it is turned off. As in Python, null turns it off too.
    pub fn enabled(&self, key: &str) -> Result<bool> {
        Ok(self.flag(key)?.unwrap_or(!self.is_null(key)))
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.read(key, "true or false", Value::as_bool)
    }

    pub fn positive(&self, key: &str) -> Result<Option<f64>> {
        self.read(key, "a number above 0", positive)
    }

    pub fn positives(&self, key: &str) -> Result<Option<Vec<f64>>> {
        self.read(key, "a list of numbers above 0", |value| list(value, positive))
    }

    /// A number for which 0 stands for absence.
    pub fn nonzero(&self, key: &str) -> Result<Option<f64>> {
        let read = |value: &Value| value.as_f64().filter(|&number| number >= 0.0);
        Ok(self.read(key, "a number that is not negative", read)?.filter(|&number| number > 0.0))
    }

    pub fn fraction(&self, key: &str) -> Result<Option<f64>> {
        let read = |value| positive(value).filter(|&number| number <= 1.0);
        self.read(key, "a number above 0 and at most 1", read)
    }

    pub fn size(&self, key: &str) -> Result<Option<usize>> {
        self.read(key, "a whole number from 1 to 2^30", |value| count(value).filter(|&n| n > 0))
    }

    pub fn count(&self, key: &str) -> Result<Option<usize>> {
        self.read(key, "a whole number from 0 to 2^30", count)
    }

    pub fn counts(&self, key: &str) -> Result<Option<Vec<usize>>> {
        self.read(key, "a list of whole numbers", |value| list(value, count))
    }
}

fn list<'a, T>(value: &'a Value, item: impl Fn(&'a Value) -> Option<T>) -> Option<Vec<T>> {
    value.as_array()?.iter().map(item).collect()
}

fn positive(value: &Value) -> Option<f64> {
    value.as_f64().filter(|&number| number > 0.0)
}

/// `128.0` and `1.28e2` count as 128.
fn count(value: &Value) -> Option<usize> {
    let fits = |number: &f64| number.fract() == 0.0 && (0.0..=f64::from(1 << 30)).contains(number);
    value.as_f64().filter(fits).map(|number| number as usize)
}
