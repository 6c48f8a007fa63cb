//! Calls whose outputs are new flex tensors.

use crate::dtype::{dispatch, to_burn};
use crate::view_mut;
use burn_backend::{Bytes, Shape};
use burn_flex::{FlexTensor, Layout};
use stridefuse::{DType, Error, ErrorKind, Program, Result, View, ViewMut};

/// Runs `program` on `inputs`, and returns its outputs as new row-major tensors. The kernels write
/// straight into burn's buffers.
///
/// # Errors
/// As for [`Program::run`]. A graph with stores needs [`eval_updating`].
pub fn eval(program: &Program, inputs: &[View]) -> Result<Vec<FlexTensor>> {
    eval_updating(program, inputs, &mut [])
}

/// [`eval`] for a graph with stores, which write to `updated`.
///
/// # Errors
/// As for [`Program::run`].
pub fn eval_updating(
    program: &Program,
    inputs: &[View],
    updated: &mut [ViewMut],
) -> Result<Vec<FlexTensor>> {
    let before: Vec<View> = updated.iter().map(ViewMut::view).collect();
    let shapes = program.shapes_for(inputs, &before)?;
    let mut outputs = (program.targets().iter().zip(shapes.targets))
        .filter(|(port, _)| !port.is_updated())
        .map(|(port, shape)| zeros(port.dtype(), shape))
        .collect::<Result<Vec<_>>>()?;
    let mut targets = outputs.iter_mut().map(view_mut).collect::<Result<Vec<_>>>()?;
    targets.extend(updated.iter_mut().map(ViewMut::reborrow));
    program.run(inputs, &mut targets)?;
    Ok(outputs)
}

/// `FlexTensor::zeros` aborts when memory is refused.
fn zeros(dtype: DType, shape: Vec<usize>) -> Result<FlexTensor> {
    let dtype = to_burn(dtype)?;
    let shape = Shape::from(shape);
    let count = shape.num_elements();
    let bytes = dispatch!(dtype, T => zeroed::<T>(count), bool => zeroed::<u8>(count))?;
    Ok(FlexTensor::new(bytes, Layout::contiguous(shape), dtype))
}

fn zeroed<T: bytemuck::Pod + Send + Sync>(count: usize) -> Result<Bytes> {
    bytemuck::try_zeroed_vec::<T>(count).map(Bytes::from_elems).map_err(|()| {
        let expected = format!("{} bytes of memory for an output", count * size_of::<T>());
        Error::new(ErrorKind::Memory, expected, "too little")
    })
}
