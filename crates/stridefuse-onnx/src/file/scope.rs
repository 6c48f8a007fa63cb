//! What the names of a graph or a function stand for, and which opset its nodes have.

use super::proto::{self, Bytes, decode};
use super::script::{Attributes, Output, Slot};
use crate::errors::{check_length, malformed, past_limit, printable, unsupported};
use crate::{OPSETS, limits};
use rustc_hash::FxHashMap;
use stridefuse::Result;

pub fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// The version of ONNX's own ops, if those are imported.
pub fn opset_in(imports: &[Bytes]) -> Result<Option<i64>> {
    check_length(imports, limits::LIST, "opsets")?;
    let imports = imports.iter().map(decode).collect::<Result<Vec<proto::Opset>>>()?;
    match imports.iter().rfind(|import| is_standard(&import.domain)).map(|import| import.version) {
        Some(version) if !OPSETS.contains(&version) => {
            let error = unsupported(
                format_args!("an opset from {} to {}", OPSETS.start(), OPSETS.end()),
                version,
            );
            Err(error.with_help("`onnx.version_converter` can change it"))
        }
        version => Ok(version),
    }
}

pub fn outputs_of(graph: &proto::Graph, scope: &Scope) -> Result<Vec<Output>> {
    check_length(&graph.outputs, limits::LIST, "outputs of a graph")?;
    let output = |bytes| {
        let proto::ValueInfo { name, .. } = decode(bytes)?;
        Ok(Output { slot: scope.required(&name)?, name })
    };
    graph.outputs.iter().map(output).collect()
}

/// The names of one graph or function.
pub struct Scope<'a> {
    /// An input that the call of a function leaves out has no slot.
    pub names: FxHashMap<String, Option<Slot>>,
    /// A branch also sees those around its `If`.
    pub outer: Option<&'a Scope<'a>>,
    pub opset: Option<i64>,
    /// The attributes of the function's call.
    pub call: &'a Attributes,
    pub depth: usize,
}

impl Scope<'_> {
    /// The empty name is that of an input which is left out.
    pub fn slot(&self, name: &str) -> Result<Option<Slot>> {
        match (self.names.get(name), self.outer) {
            _ if name.is_empty() => Ok(None),
            (Some(&slot), _) => Ok(slot),
            (None, Some(outer)) => outer.slot(name),
            (None, None) => Err(malformed(
                "a value that the graph defines",
                format_args!("`{}`", printable(name)),
            )),
        }
    }

    pub fn required(&self, name: &str) -> Result<Slot> {
        self.slot(name)?.ok_or_else(|| malformed("a value", "one that is left out"))
    }

    pub fn one_deeper(&self) -> Result<usize> {
        if self.depth == limits::NESTING {
            return Err(past_limit(limits::NESTING, "functions and branches within one another"));
        }
        Ok(self.depth + 1)
    }
}
