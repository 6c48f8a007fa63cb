//! The sizes past which input is refused. `docs/limits.md` states them for users.

/// Axes of one tensor.
pub const RANK: usize = 32;
/// Nodes, outputs and stores of one graph, in all. So many of the highest rank fit in 4 GiB.
pub const NODES: usize = 200_000;
/// Operands of all the nodes of one graph, and views under the targets of its stores.
pub const OPERANDS: usize = 1_000_000;
/// Elements of one value, leaving axes of size 0 aside. Byte offsets then fit an `i64` with room
/// for the sums that planning forms.
pub const ELEMENTS: usize = (1u64 << 56) as usize;
/// Bytes of one `.sf` file.
pub const TEXT_BYTES: usize = 64 << 20;
/// Bytes of one `config.json`.
pub const CONFIG_BYTES: usize = 16 << 20;
/// Different layer types in one `config.json`.
pub const LAYER_TYPES: usize = 32;
/// Channels that one `rope_at` rotates.
pub const ROTARY_CHANNELS: usize = 1 << 20;
/// A stride, a dilation, a padding, a pooling size or the groups of a convolution. Sums of such numbers and of
/// sizes then cannot overflow.
pub const CONVOLUTION_ATTRIBUTE: usize = 1 << 24;
/// Items of one list in the text form, such as the operands of a `concat`.
pub const LIST_ITEMS: usize = 1 << 20;
/// Bytes of the name of a value or a dimension. The printer repeats a name at each use.
pub const NAME_BYTES: usize = 255;
/// The work of planning one call, which bounds its time and its memory. A step is one primitive,
/// operand or table entry, or one visit of a primitive by a loop nest. A plain op takes about five,
/// and as many again for every six axes.
pub const PLANNING_STEPS: usize = 1 << 23;
