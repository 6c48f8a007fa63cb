//! Writes GGUF files, for the tests of the command and for those within it.

use serde_json::{Map, Value};

/// ggml's number for tensors of `f32`.
pub const F32: u32 = 0;

#[derive(Clone)]
pub struct GgufFile {
    pub version: u32,
    pub metadata: Map<String, Value>,
    pub tensors: Vec<GgufTensor>,
}

#[derive(Clone)]
pub struct GgufTensor {
    pub name: String,
    /// The slowest axis first.
    pub shape: Vec<usize>,
    /// ggml's number for its type.
    pub kind: u32,
    pub data: Vec<u8>,
}

impl GgufFile {
    pub fn new(tensors: Vec<GgufTensor>) -> Self {
        Self { version: 3, metadata: Map::new(), tensors }
    }

    /// Sets the `keys` of a JSON object, each behind `prefix`. A `null` removes its key.
    pub fn with(mut self, prefix: &str, keys: &Value) -> Self {
        for (name, value) in keys.as_object().unwrap() {
            self.metadata.insert(format!("{prefix}{name}"), value.clone());
        }
        self.metadata.retain(|_, value| !value.is_null());
        self
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let alignment = self.metadata.get("general.alignment").and_then(Value::as_u64);
        let alignment = alignment.unwrap_or(32).max(1) as usize;
        let mut file = [*b"GGUF", self.version.to_le_bytes()].concat();
        file.extend(size(self.tensors.len()));
        file.extend(size(self.metadata.len()));
        for (key, value) in &self.metadata {
            file.extend(string(key));
            file.extend(type_of(value).to_le_bytes());
            file.extend(bytes_of(value));
        }
        let mut data = Vec::new();
        for tensor in &self.tensors {
            file.extend(string(&tensor.name));
            file.extend((tensor.shape.len() as u32).to_le_bytes());
            file.extend(tensor.shape.iter().rev().copied().flat_map(size));
            file.extend(tensor.kind.to_le_bytes());
            data.resize(data.len().next_multiple_of(alignment), 0);
            file.extend(size(data.len()));
            data.extend(&tensor.data);
        }
        file.resize(file.len().next_multiple_of(alignment), 0);
        [file, data].concat()
    }
}

fn size(size: usize) -> [u8; 8] {
    (size as u64).to_le_bytes()
}

fn string(text: &str) -> Vec<u8> {
    [&size(text.len()), text.as_bytes()].concat()
}

/// Numbers have 32 bits.
fn type_of(value: &Value) -> u32 {
    match value {
        Value::Number(number) if number.is_u64() => 4,
        Value::Number(number) if number.is_i64() => 5,
        Value::Number(_) => 6,
        Value::Bool(_) => 7,
        Value::String(_) => 8,
        _ => 9,
    }
}

fn bytes_of(value: &Value) -> Vec<u8> {
    match value {
        Value::Number(number) => match number.as_i64() {
            Some(whole) => (whole as u32).to_le_bytes().into(),
            None => (number.as_f64().unwrap() as f32).to_le_bytes().into(),
        },
        Value::Bool(flag) => vec![u8::from(*flag)],
        Value::String(text) => string(text),
        _ => {
            let items = value.as_array().unwrap();
            let mut bytes = items.first().map_or(0, type_of).to_le_bytes().to_vec();
            bytes.extend(size(items.len()));
            bytes.extend(items.iter().flat_map(bytes_of));
            bytes
        }
    }
}
