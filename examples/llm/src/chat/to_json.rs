//! The `tojson` filter of transformers, which is Python's `json.dumps`. Jinja's own escapes HTML.

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, ErrorKind, Value};

/// The options of `json.dumps`.
struct Style {
    ensure_ascii: bool,
    sort_keys: bool,
    /// The spaces for each level. With these, each item has a line.
    indent: Option<usize>,
    item_separator: String,
    key_separator: String,
}

pub fn to_json(value: &Value, options: Kwargs) -> Result<String, Error> {
    let indent = options.get::<Option<u8>>("indent")?.map(usize::from);
    let mut style = Style {
        ensure_ascii: options.get::<Option<bool>>("ensure_ascii")?.unwrap_or(false),
        sort_keys: options.get::<Option<bool>>("sort_keys")?.unwrap_or(false),
        indent,
        item_separator: if indent.is_some() { "," } else { ", " }.into(),
        key_separator: ": ".into(),
    };
    if let Some(separators) = options.get::<Option<Value>>("separators")? {
        style.item_separator = separators.get_item_by_index(0)?.to_string();
        style.key_separator = separators.get_item_by_index(1)?.to_string();
    }
    options.assert_all_used()?;
    style.value(value, 0)
}

impl Style {
    /// The text of a `value` that lies within `depth` others.
    fn value(&self, value: &Value, depth: usize) -> Result<String, Error> {
        let mut items = Vec::new();
        match value.kind() {
            ValueKind::None => Ok("null".into()),
            ValueKind::Bool => Ok(value.is_true().to_string()),
            ValueKind::Number => Ok(value.to_string()),
            ValueKind::String => Ok(self.string(value)),
            ValueKind::Seq | ValueKind::Iterable => {
                for item in value.try_iter()? {
                    items.push(self.value(&item, depth + 1)?);
                }
                Ok(format!("[{}]", self.joined(&items, depth)))
            }
            ValueKind::Map => {
                let mut keys: Vec<_> = value.try_iter()?.collect();
                if self.sort_keys {
                    keys.sort();
                }
                for key in keys {
                    let item = self.value(&value.get_item(&key)?, depth + 1)?;
                    items.push(format!("{}{}{item}", self.string(&key), self.key_separator));
                }
                Ok(format!("{{{}}}", self.joined(&items, depth)))
            }
            kind => Err(Error::new(ErrorKind::InvalidOperation, format!("JSON has no {kind}"))),
        }
    }

    fn string(&self, value: &Value) -> String {
        let quoted = serde_json::Value::from(value.to_string()).to_string();
        if !self.ensure_ascii {
            return quoted;
        }
        let escaped = quoted.encode_utf16().map(|unit| match u8::try_from(unit) {
            Ok(byte @ ..0x7F) => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        });
        escaped.collect()
    }

    /// What stands between the brackets of a list or a dictionary.
    fn joined(&self, items: &[String], depth: usize) -> String {
        let Some(indent) = self.indent.filter(|_| !items.is_empty()) else {
            return items.join(&self.item_separator);
        };
        let new_line = |depth: usize| format!("\n{}", " ".repeat(indent * depth));
        let separator = format!("{}{}", self.item_separator, new_line(depth + 1));
        format!("{}{}{}", new_line(depth + 1), items.join(&separator), new_line(depth))
    }
}
