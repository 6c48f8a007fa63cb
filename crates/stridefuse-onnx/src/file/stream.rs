//! Goes once through a file, and takes the weights out as they pass. They go straight to their tensors, so the file is
//! never in memory beside those. All else is kept as it is, for [`proto`] to decode.
//!
//! A message of Protocol Buffers is a row of fields. Each starts with its tag and its *wire type*, which tells its length.

use super::proto::{self, decode};
use crate::errors::{malformed, past_limit};
use crate::limits;
use prost::encoding::encode_varint;
use std::io::{self, Read, Take};
use stridefuse::{DType, Error, Result, Tensor};

const GRAPH_OF_MODEL: u64 = 7;
const INITIALIZER_OF_GRAPH: u64 = 5;
const RAW_DATA_OF_TENSOR: u64 = 9;

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const WITH_LENGTH: u64 = 2;
const FIXED_32: u64 = 5;

pub struct Contents {
    pub model: proto::Model,
    /// It lacks its initializers.
    pub graph: proto::Graph,
    pub initializers: Vec<Initializer>,
    pub file_bytes: usize,
}

pub struct Initializer {
    pub message: proto::Tensor,
    /// The raw data of the message, as bytes.
    pub raw: Option<Tensor>,
}

/// What is left of a message.
type Source<'a> = Take<&'a mut dyn Read>;

/// `source` has `most_bytes` at most.
pub fn read(source: &mut dyn Read, most_bytes: usize) -> Result<Contents> {
    let mut source = source.take(most_bytes as u64);
    let mut initializers = Vec::new();
    let mut graph = None;
    let model = without_field(&mut source, GRAPH_OF_MODEL, |field| {
        let rest = without_field(field, INITIALIZER_OF_GRAPH, |field| {
            if initializers.len() == limits::NODES {
                return Err(past_limit(limits::NODES, "initializers"));
            }
            initializers.push(initializer(field)?);
            Ok(())
        })?;
        // A message that comes twice is the two together.
        graph.get_or_insert_with(Vec::new).extend(rest);
        Ok(())
    })?;
    let graph = graph.ok_or_else(|| malformed("an ONNX file with a graph", "none"))?;
    let file_bytes = most_bytes - source.limit() as usize;
    Ok(Contents {
        model: decode(&model.into())?,
        graph: decode(&graph.into())?,
        initializers,
        file_bytes,
    })
}

fn initializer(source: &mut Source) -> Result<Initializer> {
    let mut raw = None;
    let rest = without_field(source, RAW_DATA_OF_TENSOR, |field| {
        let bytes = raw.insert(Tensor::zeros(DType::U8, &[field.limit() as usize])?);
        field.read_exact(bytes.as_mut_slice()?).map_err(unreadable)
    })?;
    Ok(Initializer { message: decode(&rest.into())?, raw })
}

/// The bytes of a message, less each field with this `tag`, which `take` gets.
fn without_field(
    source: &mut Source,
    tag: u64,
    mut take: impl FnMut(&mut Source) -> Result<()>,
) -> Result<Vec<u8>> {
    let mut rest = Vec::new();
    while let Some(key) = varint(source)? {
        let wire_type = key & 7;
        let number = match wire_type {
            VARINT | WITH_LENGTH if key >> 3 > 0 => Some(varint(source)?.ok_or_else(cut_off)?),
            FIXED_64 | FIXED_32 if key >> 3 > 0 => None,
            _ => return Err(malformed("an ONNX file", "bytes that are no Protocol Buffers")),
        };
        let length = match wire_type {
            FIXED_64 => 8,
            FIXED_32 => 4,
            _ => number.filter(|_| wire_type == WITH_LENGTH).unwrap_or(0),
        };
        if length > source.limit() {
            return Err(cut_off());
        }
        let mut field = (source as &mut dyn Read).take(length);
        if key == tag << 3 | WITH_LENGTH {
            take(&mut field)?;
        } else {
            [key].into_iter().chain(number).for_each(|number| encode_varint(number, &mut rest));
            field.read_to_end(&mut rest).map_err(unreadable)?;
        }
        if field.limit() > 0 {
            return Err(cut_off());
        }
    }
    Ok(rest)
}

/// A number in groups of 7 bits, the lowest first. There is none at the end of the message.
fn varint(source: &mut Source) -> Result<Option<u64>> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let mut byte = [0];
        match source.read_exact(&mut byte) {
            Err(error) if shift == 0 && error.kind() == io::ErrorKind::UnexpectedEof => {
                return Ok(None);
            }
            result => result.map_err(unreadable)?,
        }
        number |= u64::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 {
            return Ok(Some(number));
        }
    }
    Err(malformed("an ONNX file", "bytes that are no Protocol Buffers"))
}

fn cut_off() -> Error {
    malformed("a whole ONNX file", "one that is cut off, or is of another kind")
}

pub fn unreadable(error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::UnexpectedEof {
        cut_off()
    } else {
        malformed("an ONNX file that can be read", error)
    }
}
