//! The text form (`.sf`): [`parse`] reads it, and a [`Graph`](crate::Graph) displays as it.

mod arguments;
mod cursor;
mod names;
mod ops;
mod print;
mod statements;

pub use statements::parse;

use crate::{Argument, Dim, Error, ErrorKind, Op, Origin, Result};

/// The op that the text form spells as `name(operands, attributes)`, for a front end that has the
/// operands as nodes. An attribute may stand for an operand, so those are returned too.
///
/// ```
/// use stridefuse_ir::{Axis, Op, Origin, text};
///
/// let (op, _) = text::parse_op("flip", Vec::new(), "axis=-1", Origin::Script("model.py:3"))?;
/// assert_eq!(op, Op::Flip(Axis(-1)));
/// # Ok::<(), stridefuse_ir::Error>(())
/// ```
///
/// # Errors
/// If there is no such op, or it does not take these attributes.
pub fn parse_op(
    name: &str,
    operands: Vec<Argument>,
    attributes: &str,
    origin: Origin,
) -> Result<(Op, Vec<Argument>)> {
    let closed = format!("{attributes})");
    let read = || {
        let no_operand = |cursor: &mut cursor::Cursor| Err(cursor.unexpected("`name=value`"));
        let mut cursor = cursor::Cursor::new(1, &closed);
        let mut given = arguments::Arguments::read(&mut cursor, origin, no_operand)?;
        given.operands = operands;
        let op = ops::read(cursor::Cursor::new(1, name), &mut given)?;
        Ok((op, given.finish()?))
    };
    read().map_err(|error: Error| error.about(cursor::quoted(name)).moved_to(origin))
}

/// Reads one size, such as `2*past + tokens`.
///
/// # Errors
/// If `text` is anything else.
pub fn parse_size(text: &str) -> Result<Dim> {
    let mut cursor = cursor::Cursor::new(1, text);
    let size = cursor.dim().ok().filter(|_| cursor.at_end() && cursor.has_all_of(text));
    size.ok_or_else(|| {
        let expected = "a size such as `tokens` or `2*past + tokens`";
        Error::new(ErrorKind::Graph, expected, cursor::quoted(text))
    })
}

/// What an attribute is when the text leaves it out.
mod default {
    use crate::{Axis, DType, Real};

    pub const AXIS: Axis = Axis(-1);
    /// That of the ops on whole slices.
    pub const FIRST_AXIS: Axis = Axis(0);
    /// That of `squeeze`, `unsqueeze`, `pad` and `windows`.
    pub const SECOND_AXIS: Axis = Axis(1);
    pub const BASE: Real = Real(10000.0);
    pub const EPS: Real = Real(1e-5);
    pub const IOTA_DTYPE: DType = DType::I32;
    pub const SLOPE: Real = Real(0.01);
}

/// The bits that `nan` stands for. Rust does not promise those of its own constants.
const NAN_F32: u32 = 0x7fc0_0000;
const NAN_F64: u64 = 0x7ff8_0000_0000_0000;
