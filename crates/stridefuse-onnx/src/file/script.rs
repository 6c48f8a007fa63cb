//! A model as a flat list of steps on numbered *slots*. Each slot holds one tensor.

use crate::ops::Op;
use std::sync::Arc;
use stridefuse::{Constant, DType, Tensor};

pub type Slot = usize;

#[derive(Default)]
pub struct Script {
    pub steps: Vec<Step>,
    pub slots: Vec<SlotInfo>,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    /// Of the file, and of its external data.
    pub file_bytes: usize,
}

#[derive(Default)]
pub struct SlotInfo {
    /// An initializer, or the value of a `Constant`.
    pub stored: Option<Constant>,
    /// No step from this one on reads it.
    pub end: usize,
}

/// What a model takes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Input {
    /// Its name.
    pub name: String,
    /// Its dtype.
    pub dtype: DType,
    /// Its shape, unless the file does not even give the rank.
    pub shape: Option<Vec<Size>>,
    /// Whether the file has a value for it, so that a call may leave it out.
    pub has_default: bool,
    pub(crate) slot: Slot,
}

/// The size of an axis of an [`Input`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Size {
    /// Every call must have this one.
    Fixed(usize),
    /// Each call gives its own. The name may be empty.
    Named(String),
}

pub struct Output {
    pub name: String,
    pub slot: Slot,
}

/// Jumps only go forward, so each step runs once at most.
pub enum Step {
    Node(Node),
    /// Goes on at the step `otherwise` if the condition is false.
    Branch {
        label: String,
        condition: Slot,
        otherwise: usize,
    },
    Jump(usize),
    /// Hands the result of a branch to its `If`.
    Copy {
        from: Slot,
        to: Slot,
    },
}

pub struct Node {
    /// Its name, or else that of its first output.
    pub label: String,
    pub op: &'static Op,
    pub opset: i64,
    /// One that is left out is `None`.
    pub inputs: Vec<Option<Slot>>,
    pub outputs: Vec<Option<Slot>>,
    pub attributes: Attributes,
}

pub type Attributes = Vec<(String, Attribute)>;

#[derive(Clone)]
pub enum Attribute {
    Float(f32),
    Int(i64),
    Text(Arc<str>),
    Tensor(Arc<Tensor>),
    Floats(Arc<[f32]>),
    Ints(Arc<[i64]>),
    Graph(super::proto::Bytes),
    /// Of a kind that no supported op takes.
    Other,
}

pub fn find<'a>(attributes: &'a Attributes, name: &str) -> Option<&'a Attribute> {
    attributes.iter().find(|(known, _)| known == name).map(|(_, attribute)| attribute)
}
