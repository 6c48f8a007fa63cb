//! Named values from a JSON file or from a GGUF header, whose errors name the key and the file.

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Map, Value};
use std::fmt::Display;
use std::path::{Path, PathBuf};

/// The keys of one file. A key whose value is `null` counts as absent.
pub struct Settings {
    /// The file that they came from.
    pub path: PathBuf,
    /// The values, by key.
    pub values: Map<String, Value>,
}

/// The context of any error in the file at `path`.
pub fn unreadable(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

/// The text of a file, without the byte order mark that some editors put first.
pub fn read_text(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| unreadable(path))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

impl Settings {
    /// Reads a file that holds one JSON object.
    pub fn from_json(path: &Path) -> Result<Self> {
        let values = serde_json::from_str(&read_text(path)?).with_context(|| unreadable(path))?;
        Ok(Self { path: path.into(), values })
    }

    /// The words for `key` in a message.
    pub fn name(&self, key: &str) -> String {
        format!("`{key}` in {}", self.path.display())
    }

    /// The value of `key`, if it has one. A value of another type is an error.
    pub fn get<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Result<Option<T>> {
        let value = self.values.get(key).unwrap_or(&Value::Null);
        Option::deserialize(value).with_context(|| format!("cannot read {}", self.name(key)))
    }

    /// The value of a key that has no default.
    pub fn require<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Result<T> {
        self.get(key)?.with_context(|| self.missing(key))
    }

    /// A count above 0. It has 32 bits, so the product of two cannot overflow.
    pub fn size(&self, key: &str) -> Result<Option<usize>> {
        let size: Option<std::num::NonZeroU32> = self.get(key)?;
        Ok(size.map(|size| size.get() as usize))
    }

    /// A [`Self::size`] that has no default.
    pub fn require_size(&self, key: &str) -> Result<usize> {
        self.size(key)?.with_context(|| self.missing(key))
    }

    /// A number above 0.
    pub fn positive(&self, key: &str) -> Result<Option<f64>> {
        match self.get::<f64>(key)? {
            Some(number) if number <= 0.0 => self.expected(key, "a number above 0"),
            number => Ok(number),
        }
    }

    /// A token's id, or a list of them.
    pub fn ids(&self, key: &str) -> Result<Vec<u32>> {
        match self.values.get(key) {
            Some(Value::Array(_)) => self.require(key),
            _ => Ok(Vec::from_iter(self.get::<u32>(key)?)),
        }
    }

    /// The error for a value of `key` that is not what it has to be.
    pub fn expected<T>(&self, key: &str, expected: impl Display) -> Result<T> {
        bail!("expected {expected} as {}, found {}", self.name(key), self.shown(key))
    }

    /// Refuses a setting that is not implemented, unless it is absent, empty or the `neutral` number
    /// that turns it off. `false` is 0 and `true` is 1.
    pub fn refuse_unless(&self, key: &str, neutral: f64) -> Result<()> {
        let is_off = match self.values.get(key).unwrap_or(&Value::Null) {
            Value::Null => true,
            Value::Bool(flag) => f64::from(*flag) == neutral,
            Value::Number(number) => number.as_f64() == Some(neutral),
            Value::String(text) => text.is_empty(),
            Value::Array(items) => items.is_empty(),
            Value::Object(entries) => entries.is_empty(),
        };
        if is_off { Ok(()) } else { self.refuse(key) }
    }

    /// The error for a value of `key` that is not implemented.
    pub fn refuse<T>(&self, key: &str) -> Result<T> {
        bail!("{} is {}, which is not implemented", self.name(key), self.shown(key))
    }

    fn missing(&self, key: &str) -> String {
        format!("{} has no `{key}`", self.path.display())
    }

    /// The value of `key`, cut short if it is long.
    fn shown(&self, key: &str) -> String {
        let text = self.values.get(key).unwrap_or(&Value::Null).to_string();
        match text.char_indices().nth(80) {
            Some((end, _)) => format!("{}...", &text[..end]),
            None => text,
        }
    }
}
