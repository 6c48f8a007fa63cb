use super::*;
use crate::{DType, ErrorKind, Layout, Result, f16};

fn kind<T: std::fmt::Debug>(result: Result<T>) -> ErrorKind {
    result.unwrap_err().kind()
}

#[test]
fn views_stay_inside_their_slice() {
    let data = [0u8; 6];
    assert_eq!(kind(View::new(&data, &[7])), ErrorKind::Shape);
    assert_eq!(kind(View::new(&data, &[5])), ErrorKind::Shape);
    assert_eq!(kind(View::new(&data, &[usize::MAX, 2])), ErrorKind::Limit);
    assert_eq!(kind(View::strided(&data, Layout::new(&[3], &[2], 2).unwrap())), ErrorKind::Layout);
    assert!(View::strided(&data, Layout::new(&[3], &[2], 1).unwrap()).is_ok());
    let nowhere = Layout::new(&[0, 3], &[isize::MIN, 9], usize::MAX).unwrap();
    assert_eq!(View::strided(&[0.0f64; 0], nowhere).unwrap().to_vec::<f64>().unwrap(), [0.0; 0]);
}

#[test]
fn outputs_may_not_overlap_themselves() {
    let windows = Layout::new(&[2, 3], &[2, 1], 0).unwrap();
    assert!(View::strided(&[0i16; 5], windows.clone()).is_ok());
    assert_eq!(kind(ViewMut::strided(&mut [0i16; 5], windows.clone())), ErrorKind::Layout);
    // SAFETY: the windows leave no gap, and no element is read.
    assert_eq!(kind(unsafe { Tensor::unwritten(DType::I16, windows) }), ErrorKind::Layout);
}

#[test]
fn interleaved_columns_are_views_of_their_own() {
    let mut matrix = [1u32, 0, 2, 0, 3, 0];
    let base = matrix.as_mut_ptr();
    // SAFETY: the two columns lie in `matrix`, share no element, and end before its next use.
    let (left, mut right) = unsafe {
        (
            View::from_raw_parts(base.add(4).cast(), DType::U32, &[3], &[-2]).unwrap(),
            ViewMut::from_raw_parts(base.add(1).cast(), DType::U32, &[3], &[2]).unwrap(),
        )
    };
    assert_eq!(
        (left.layout().offset(), left.origin()),
        (4, base.wrapping_add(4).cast_const().cast())
    );
    right.reborrow().write_bits(left.stored_bits());
    assert_eq!(right.origin(), base.wrapping_add(1).cast());
    assert_eq!(right.to_vec::<u32>().unwrap(), [3, 2, 1]);
    assert_eq!(matrix, [1, 3, 2, 2, 3, 1]);
}

#[test]
fn raw_parts_are_checked_where_they_can_be() {
    let data = [0u32; 4];
    let view = |origin: *const u8, shape: &[usize], strides: &[isize]| {
        // SAFETY: the one view that is not refused has no elements.
        unsafe { View::from_raw_parts(origin, DType::U32, shape, strides) }
    };
    let base = data.as_ptr().cast::<u8>();
    assert_eq!(kind(view(std::ptr::null(), &[1], &[1])), ErrorKind::Layout);
    assert_eq!(kind(view(base.wrapping_add(1), &[1], &[1])), ErrorKind::Layout);
    assert_eq!(kind(view(base, &[4], &[isize::MIN])), ErrorKind::Layout);
    assert_eq!(kind(view(base, &[4], &[1, 1])), ErrorKind::Layout);
    assert!(view(std::ptr::null(), &[0], &[-1]).is_ok());
}

#[test]
fn copies_keep_the_bits_of_every_dtype() {
    for &dtype in DType::ALL {
        let modulus = if dtype == DType::Bool { 2 } else { 251 };
        let bytes: Vec<u8> =
            (0..6 * dtype.size()).map(|byte| (byte * 37 % modulus) as u8).collect();
        let tensor = Tensor::from_bytes(&bytes, dtype, &[2, 3]).unwrap();
        assert_eq!(tensor.as_bytes().as_ptr().addr() % 64, 0);
        assert_eq!(tensor.view().to_tensor().unwrap().as_bytes(), bytes, "{dtype}");
    }
    assert!(View::scalar(&-1i8).stored_bits().eq([0xff]));
    assert_eq!(ViewMut::scalar(&mut f16::from_f32(1.0)).to_vec::<f16>().unwrap(), [f16::ONE]);
}

#[test]
fn storage_order_and_logical_order_differ_under_a_layout() {
    let layout = Layout::new(&[2, 2], &[1, 2], 0).unwrap();
    // SAFETY: the layout is dense, and the next line writes all of it.
    let mut tensor = unsafe { Tensor::unwritten(DType::U8, layout) }.unwrap();
    tensor.view_mut().write_bits(1..=4);
    assert_eq!(tensor.as_slice::<u8>().unwrap(), [1, 3, 2, 4]);
    assert_eq!(tensor.to_vec::<u8>().unwrap(), [1, 2, 3, 4]);
}

#[test]
fn bad_bytes_and_wrong_types_are_refused() {
    assert_eq!(kind(Tensor::from_bytes(&[0, 2], DType::Bool, &[2])), ErrorKind::DType);
    assert_eq!(kind(Tensor::from_bytes(&[0; 7], DType::F32, &[2])), ErrorKind::Shape);
    let tensor = Tensor::zeros(DType::U8, &[2]).unwrap();
    assert_eq!(kind(tensor.as_slice::<bool>()), ErrorKind::DType);
    assert_eq!(kind(tensor.to_vec::<i8>()), ErrorKind::DType);
}

#[test]
fn running_out_of_memory_is_an_error() {
    assert_eq!(kind(Tensor::zeros(DType::F64, &[1 << 56])), ErrorKind::Memory);
    let huge = View::strided(&[0.0f64], Layout::new(&[1 << 56], &[0], 0).unwrap()).unwrap();
    assert_eq!(kind(huge.to_vec::<f64>()), ErrorKind::Memory);
}

#[test]
fn a_view_of_bytes_is_aligned_whole_and_valid() {
    let file = Tensor::from_slice(&[7u16, 1, 513, 256], &[4]).unwrap();
    let bytes = file.as_bytes();
    let view = View::from_bytes(&bytes[2..6], DType::U16, &[2, 1]).unwrap();
    assert_eq!(view.origin(), bytes[2..].as_ptr());
    assert_eq!(view.to_vec::<u16>().unwrap(), [1, 513]);

    let misaligned = View::from_bytes(&bytes[2..6], DType::F32, &[]).unwrap_err();
    assert_eq!((misaligned.kind(), misaligned.found()), (ErrorKind::Layout, "2 past one"));
    assert!(misaligned.help().unwrap().contains("Tensor::from_bytes"));
    assert!(View::from_bytes(&bytes[1..1], DType::F64, &[3, 0]).is_ok());
    assert_eq!(kind(View::from_bytes(&bytes[..6], DType::F32, &[2])), ErrorKind::Shape);
    assert_eq!(kind(View::from_bytes(bytes, DType::F64, &[usize::MAX, 2])), ErrorKind::Limit);
    assert_eq!(kind(View::from_bytes(&[0, 2], DType::Bool, &[2])), ErrorKind::DType);
}

#[test]
fn a_bitcast_keeps_the_size_and_leaves_bool_alone() {
    let bits = View::new(&[-1.0f32], &[1]).unwrap().bitcast(DType::U32).unwrap();
    assert_eq!(bits.to_vec::<u32>().unwrap(), [0xbf80_0000]);
    assert_eq!(kind(bits.bitcast(DType::F64)), ErrorKind::DType);
    assert_eq!(kind(View::scalar(&2u8).bitcast(DType::Bool)), ErrorKind::DType);
    assert_eq!(kind(ViewMut::scalar(&mut true).bitcast(DType::U8)), ErrorKind::DType);
}
