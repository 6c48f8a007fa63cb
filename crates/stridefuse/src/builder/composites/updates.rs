//! What a store leaves of its target, as a value.

use crate::{DType, Value};
use stridefuse_ir::Axis;
use stridefuse_ir::op::Like;

pub(super) fn at_offset<'g>(
    old: Value<'g>,
    new: Value<'g>,
    offset: Value<'g>,
    axis: Axis,
) -> Value<'g> {
    let offset = offset.to::<i64>().reshape(());
    let slots = old.iota_like(axis.0) - offset + 1;
    let is_written = slots.gt(0) & slots.le(new.count(&[axis]));
    merged(old, new, is_written.select(slots, 0), axis)
}

pub(super) fn at_rows<'g>(
    old: Value<'g>,
    new: Value<'g>,
    rows: Value<'g>,
    axis: Axis,
) -> Value<'g> {
    let indices = old.iota_like(axis.0);
    let slots = indices.reshape([-1]).zeros(DType::I64).scatter(rows, rows.iota_like(0) + 1, 0);
    let new = new.like(Like::Broadcast, old.take(rows, axis.0));
    merged(old, new, slots.like(Like::Reshape, indices), axis)
}

/// `old`, with slice `slot - 1` of `new` at each index of `axis` whose `slot` is not 0.
fn merged<'g>(old: Value<'g>, new: Value<'g>, slots: Value<'g>, axis: Axis) -> Value<'g> {
    // Slot 0 needs a slice too, even if `new` has none.
    let slices =
        new.pad_with(axis.0, 1, 0, crate::Padding::Constant).take(slots.reshape([-1]), axis.0);
    slots.gt(0).select(slices, old).like(Like::Broadcast, old)
}
