//! What a file may ask for. `docs/onnx.md` lists these.

/// Protocol Buffers have no larger messages.
pub const FILE_BYTES: usize = 2 << 30;
/// Nodes and initializers, once functions are inlined.
pub const NODES: usize = 200_000;
/// Functions and branches within one another.
pub const NESTING: usize = 32;
/// The inputs, the outputs or the attributes of a node, and the inputs or the outputs of a graph.
pub const LIST: usize = 10_000;
/// Loading may make this many bytes more than twice what the model's files have. Only inlining, and tensors that
/// share their external data, make more.
pub const SPARE_BYTES: usize = 256 << 20;
/// A value that depends on no input has at most this many elements, or else no more than the files have bytes.
pub const CONSTANT_ELEMENTS: usize = 1 << 26;
/// Any other value.
pub const ELEMENTS: usize = 1 << 36;
/// Each program of a call costs as many as the nodes before it, and [`PROGRAM_COST`].
pub const COST_OF_PROGRAMS: usize = 1 << 23;
pub const PROGRAM_COST: usize = 1 << 10;
/// The axes of a tensor.
pub const RANK: usize = 32;
/// An attribute that counts something, such as a stride or the groups.
pub const COUNT: usize = 1 << 24;
/// The elements of a table that is computed outside the kernels, such as that of a `Resize`.
pub const TABLE: usize = 1 << 24;
