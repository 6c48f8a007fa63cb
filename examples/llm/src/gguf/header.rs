//! The header of one GGUF file. Versions 2 and 3 have the same layout, in little-endian numbers:
//!
//! ```text
//! "GGUF"   version: u32   tensors: u64   keys: u64
//! for each key       name: string   type: u32   value
//! for each tensor    name: string   rank: u32   sizes: u64 each   type: u32   offset: u64
//! padding, up to a multiple of `general.alignment`
//! the data, from whose start the offsets count
//! ```
//!
//! A string is its length as a `u64`, and then its bytes.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};
use std::ops::Range;
use stridefuse::{BlockFormat, DType};

/// What every GGUF file starts with.
pub const MAGIC: &[u8; 4] = b"GGUF";

/// ggml's types by their numbers. Those that are read have the names of a `DType` or a `BlockFormat`.
const TYPES: [&str; 40] = [
    "f32",
    "f16",
    "q4_0",
    "q4_1",
    "q4_2",
    "q4_3",
    "q5_0",
    "q5_1",
    "q8_0",
    "q8_1",
    "q2_k",
    "q3_k",
    "q4_k",
    "q5_k",
    "q6_k",
    "q8_k",
    "iq2_xxs",
    "iq2_xs",
    "iq3_xxs",
    "iq1_s",
    "iq4_nl",
    "iq3_s",
    "iq2_s",
    "iq4_xs",
    "i8",
    "i16",
    "i32",
    "i64",
    "f64",
    "iq1_m",
    "bf16",
    "q4_0_4_4",
    "q4_0_4_8",
    "q4_0_8_8",
    "tq1_0",
    "tq2_0",
    "iq4_nl_4_4",
    "iq4_nl_4_8",
    "iq4_nl_8_8",
    "mxfp4",
];

/// How deep arrays may lie within arrays, which bounds the stack.
const MOST_NESTING: usize = 8;

pub struct Header {
    pub metadata: Map<String, Value>,
    pub tensors: Vec<TensorInfo>,
}

/// Where a tensor is, and what it holds.
pub struct TensorInfo {
    pub name: String,
    /// `u8`, if it has a `format`.
    pub dtype: DType,
    pub format: Option<BlockFormat>,
    /// The slowest axis first. With a `format`, the last axis counts bytes.
    pub shape: Vec<usize>,
    /// Its place in the file.
    pub bytes: Range<usize>,
}

/// Reads the header, and checks that each tensor has a place of its own within `file`.
pub fn read(file: &[u8]) -> Result<Header> {
    let mut reader = Reader { rest: file };
    ensure!(reader.array()? == *MAGIC, "it does not start with `GGUF`");
    let version = reader.u32()?;
    ensure!(!matches!(version.swap_bytes(), 1..=3), "it is big-endian, which is not read");
    ensure!(matches!(version, 2 | 3), "expected GGUF version 2 or 3, found version {version}");
    let tensor_count = reader.size()?;
    let key_count = reader.size()?;

    let mut metadata = Map::new();
    for number in 0..key_count {
        let key = reader.string().with_context(|| format!("in key {number} of {key_count}"))?;
        let value = reader.u32().and_then(|kind| reader.value(kind, 0));
        let value = value.with_context(|| format!("in the key `{key:.80}`"))?;
        ensure!(!metadata.contains_key(&key), "it has the key `{key}` twice");
        metadata.insert(key, value);
    }
    let mut tensors = Vec::new();
    for number in 0..tensor_count {
        let name =
            reader.string().with_context(|| format!("in tensor {number} of {tensor_count}"))?;
        tensors.push(reader.tensor(&name).with_context(|| format!("in the tensor `{name:.80}`"))?);
    }

    let alignment = alignment(&metadata)?;
    let data_start = (file.len() - reader.rest.len()).next_multiple_of(alignment);
    tensors.sort_by_key(|tensor| tensor.bytes.start);
    let mut taken = 0;
    for TensorInfo { name, bytes, .. } in &mut tensors {
        ensure!(bytes.start >= taken, "the tensor `{name}` starts within the one before it");
        ensure!(bytes.start % alignment == 0, "`{name}` is not aligned to {alignment} bytes");
        let end = data_start.saturating_add(bytes.end);
        ensure!(end <= file.len(), "it ends early: `{name}` needs {end} bytes of {}", file.len());
        taken = bytes.end;
        *bytes = data_start + bytes.start..end;
    }
    Ok(Header { metadata, tensors })
}

fn alignment(metadata: &Map<String, Value>) -> Result<usize> {
    let Some(value) = metadata.get("general.alignment") else { return Ok(32) };
    match value.as_u64().map(u32::try_from) {
        Some(Ok(alignment)) if alignment > 0 => Ok(alignment as usize),
        _ => bail!("expected a number of bytes as `general.alignment`, found {value}"),
    }
}

/// Takes things from the front of a file. Nothing is allocated for a count that the file only claims.
struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    fn bytes(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).context("it ends early")
    }

    fn array<const LENGTH: usize>(&mut self) -> Result<[u8; LENGTH]> {
        Ok(self.bytes(LENGTH)?.try_into()?)
    }

    fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    fn size(&mut self) -> Result<usize> {
        Ok(u64::from_le_bytes(self.array()?).try_into()?)
    }

    fn string(&mut self) -> Result<String> {
        let length = self.size()?;
        Ok(String::from_utf8_lossy(self.bytes(length)?).into())
    }

    /// A value of the type numbered `kind`, which lies within `depth` arrays.
    fn value(&mut self, kind: u32, depth: usize) -> Result<Value> {
        Ok(match kind {
            0 => u8::from_le_bytes(self.array()?).into(),
            1 => i8::from_le_bytes(self.array()?).into(),
            2 => u16::from_le_bytes(self.array()?).into(),
            3 => i16::from_le_bytes(self.array()?).into(),
            4 => u32::from_le_bytes(self.array()?).into(),
            5 => i32::from_le_bytes(self.array()?).into(),
            6 => float(f32::from_le_bytes(self.array()?).into()),
            7 => (self.array()? != [0]).into(),
            8 => self.string()?.into(),
            9 => {
                ensure!(depth < MOST_NESTING, "arrays are nested more than {MOST_NESTING} deep");
                let item_kind = self.u32()?;
                let count = self.size()?;
                ensure!(count <= self.rest.len(), "it ends early");
                (0..count).map(|_| self.value(item_kind, depth + 1)).collect::<Result<_>>()?
            }
            10 => u64::from_le_bytes(self.array()?).into(),
            11 => i64::from_le_bytes(self.array()?).into(),
            12 => float(f64::from_le_bytes(self.array()?)),
            _ => bail!("no value has the type {kind}"),
        })
    }

    /// What follows a tensor's name. Its `bytes` still count from the start of the data.
    fn tensor(&mut self, name: &str) -> Result<TensorInfo> {
        let rank = self.u32()?;
        ensure!((1..=4).contains(&rank), "expected 1 to 4 axes, found {rank}");
        // GGUF gives the fastest axis first.
        let mut shape = (0..rank).map(|_| self.size()).collect::<Result<Vec<_>>>()?;
        let number = self.u32()?;
        let type_name = TYPES.get(number as usize);
        let type_name = type_name.with_context(|| format!("the format {number} is not known"))?;
        let format = BlockFormat::from_name(type_name);
        let dtype = match (format, DType::from_name(type_name)) {
            (Some(_), _) => DType::U8,
            (None, Some(float @ (DType::F32 | DType::F16 | DType::BF16))) => float,
            _ => bail!("the format {} is not implemented", type_name.to_uppercase()),
        };
        if let Some(format) = format {
            let row = shape[0];
            ensure!(row % format.elements() == 0, "a row of {row} is not whole {format} blocks");
            shape[0] = (row / format.elements()).saturating_mul(format.bytes());
        }
        shape.reverse();
        // A length that saturates is longer than any file.
        let length = shape.iter().fold(dtype.size(), |length, &size| length.saturating_mul(size));
        let start = self.size()?;
        let bytes = start..start.saturating_add(length);
        Ok(TensorInfo { name: name.into(), dtype, format, shape, bytes })
    }
}

/// JSON has no NaN or infinity, and its `null` would pass for an absent key. As text they are an
/// error wherever a number is read.
fn float(number: f64) -> Value {
    if number.is_finite() { number.into() } else { number.to_string().into() }
}

#[test]
fn each_type_of_value_has_its_width_and_sign() -> Result<()> {
    for (kind, width, expected) in [
        (0, 1, "255"),
        (1, 1, "-1"),
        (2, 2, "65535"),
        (3, 2, "-1"),
        (4, 4, "4294967295"),
        (5, 4, "-1"),
        (6, 4, "\"NaN\""),
        (7, 1, "true"),
        (10, 8, "18446744073709551615"),
        (11, 8, "-1"),
        (12, 8, "\"NaN\""),
    ] {
        let mut reader = Reader { rest: &[0xFF; 8] };
        assert_eq!(reader.value(kind, 0)?.to_string(), expected);
        assert_eq!(reader.rest.len(), 8 - width);
    }
    Ok(())
}
