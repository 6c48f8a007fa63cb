//! A flex tensor's memory as a view. The view borrows the tensor, so it cannot outlive a buffer
//! that a copy on write replaces.

use crate::dtype::dispatch;
use burn_flex::FlexTensor;
use bytemuck::checked;
use std::ops::Range;
use stridefuse::{Element, Error, ErrorKind, Layout, Result, View, ViewMut};

/// `tensor` as an input, with no copy: flipped, transposed, sliced or expanded as it is.
///
/// The bytes that a `bool` tensor spans are checked to be 0 or 1, which takes a pass over them.
///
/// # Errors
/// If the dtype is `Flex32`, quantized or a `bool` of 32 bits, or if the tensor was put together
/// from parts that do not fit: a layout that leaves the buffer, or a misaligned buffer.
pub fn view(tensor: &FlexTensor) -> Result<View<'_>> {
    let layout = layout_of(tensor)?;
    let bytes = tensor.bytes();
    dispatch!(tensor.dtype(), T => View::strided(numbers::<T>(bytes)?, layout), bool => {
        // This only checks that the layout stays inside.
        View::strided(bytes, layout.clone())?;
        let (span, layout) = trimmed(&layout)?;
        View::strided(checked::try_cast_slice::<u8, bool>(&bytes[span]).map_err(not_bools)?, layout)
    })
}

/// `tensor` as a target: an output, or an input that the graph's stores update.
///
/// A tensor that has its buffer to itself is written where it is, whatever its strides. One that
/// shares it with a clone or another view, or whose elements repeat after an `expand`, first gets
/// a row-major copy of its own elements, once. No other tensor ever sees the writes.
///
/// ```
/// use burn_backend::TensorData;
/// use burn_flex::FlexTensor;
///
/// let graph = stridefuse::Graph::new();
/// let x = graph.input::<f32>("x", ["n"]);
/// graph.store(x, x * 2.0);
///
/// let mut x = FlexTensor::from_data(TensorData::from([1.0f32, 2.0]));
/// let before = x.clone();
/// graph.compile()?.run(&[], &mut [stridefuse_burn::view_mut(&mut x)?])?;
/// assert_eq!(x.storage::<f32>(), [2.0, 4.0]);
/// assert_eq!(before.storage::<f32>(), [1.0, 2.0]);
/// # Ok::<(), stridefuse::Error>(())
/// ```
///
/// # Errors
/// As for [`view`]. The tensor is untouched then.
pub fn view_mut(tensor: &mut FlexTensor) -> Result<ViewMut<'_>> {
    // `view` refuses the tensors that burn-flex would panic on below.
    if view(tensor)?.layout().overlaps_itself() || !tensor.is_unique() {
        // `storage_mut` alone would copy the whole buffer, however little of it the tensor is. If
        // the tensor is all of it, in order, this is a clone and `storage_mut` makes the one copy.
        *tensor = tensor.to_contiguous();
    }
    let layout = layout_of(tensor)?;
    dispatch!(tensor.dtype(), T => ViewMut::strided(tensor.storage_mut::<T>(), layout), bool => {
        let (span, layout) = trimmed(&layout)?;
        let bools = checked::try_cast_slice_mut::<u8, bool>(&mut tensor.storage_mut()[span]);
        ViewMut::strided(bools.map_err(not_bools)?, layout)
    })
}

fn layout_of(tensor: &FlexTensor) -> Result<Layout> {
    let layout = tensor.layout();
    Layout::new(layout.shape(), layout.strides(), layout.start_offset())
}

/// The span of `layout`, and the same elements counted from its start.
fn trimmed(layout: &Layout) -> Result<(Range<usize>, Layout)> {
    let span = layout.span();
    let offset = layout.offset() - span.start;
    Ok((span, Layout::new(layout.shape(), layout.strides(), offset)?))
}

fn numbers<T: Element + bytemuck::Pod>(bytes: &[u8]) -> Result<&[T]> {
    bytemuck::try_cast_slice(bytes).map_err(|_| {
        let expected = format!("a buffer of whole, aligned elements of {}", T::DTYPE);
        let found = format!("{} bytes at {:p}", bytes.len(), bytes.as_ptr());
        Error::new(ErrorKind::Layout, expected, found)
    })
}

fn not_bools(_: checked::CheckedCastError) -> Error {
    Error::new(ErrorKind::DType, "0 or 1 for each bool", "another byte")
}
