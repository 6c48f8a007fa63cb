//! Tensors in odd layouts, with canaries between and around their elements.

use crate::data::gather;
use fastrand::Rng;
use stridefuse::{DType, Layout, Tensor, View, ViewMut, bf16, f16};

/// Elements of canary after the last one. An overrun by a whole vector lands in them.
const MARGIN: usize = 64;

/// Evaluates `$body` with `$T` as the Rust type of `$dtype`.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_element!($dtype, $T => $body; F16 f16, BF16 bf16, F32 f32, F64 f64, Bool bool,
            I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64)
    };
    ($dtype:expr, $T:ident => $body:expr; $($variant:ident $type:ty),*) => {
        match $dtype {
            $(DType::$variant => { type $T = $type; $body })*
            other => panic!("no Rust type for {other}"),
        }
    };
}

fn canary(dtype: DType) -> u8 {
    if dtype == DType::Bool { 1 } else { 0xa5 }
}

/// A tensor somewhere in a larger buffer.
#[derive(Debug)]
pub struct Placed {
    buffer: Tensor,
    layout: Layout,
}

impl Placed {
    /// The row-major `tensor` in `layout`.
    pub fn new(tensor: &Tensor, layout: Layout) -> Self {
        let (dtype, size) = (tensor.dtype(), tensor.dtype().size());
        let length = layout.span().end + MARGIN;
        let mut bytes = vec![canary(dtype); length * size];
        for (position, element) in layout.positions().zip(tensor.as_bytes().chunks(size)) {
            bytes[position * size..][..size].copy_from_slice(element);
        }
        Self { buffer: Tensor::from_bytes(&bytes, dtype, &[length]).unwrap(), layout }
    }

    /// Nothing but canaries, for a call to write.
    pub fn blank(dtype: DType, layout: Layout) -> Self {
        Self::new(&Tensor::zeros(dtype, &[0]).unwrap(), layout)
    }

    /// [`Self::blank`] in a random layout.
    pub fn output(dtype: DType, shape: &[usize], rng: &mut Rng) -> Self {
        Self::blank(dtype, random_layout(shape, rng))
    }

    /// The row-major `tensor` in a random layout that can be written.
    pub fn target(tensor: &Tensor, rng: &mut Rng) -> Self {
        Self::new(tensor, random_layout(tensor.shape(), rng))
    }

    /// The row-major `tensor` in a random layout, which broadcasts some axes that it repeats along.
    pub fn input(tensor: &Tensor, rng: &mut Rng) -> Self {
        let shape = tensor.shape();
        let repeats = |axis: usize| {
            let first = tensor.layout().slice(axis as isize, None, Some(1), 1).unwrap();
            gather(tensor, &first.broadcast(shape).unwrap()).as_bytes() == tensor.as_bytes()
        };
        let stored: Vec<_> = (0..shape.len())
            .map(|axis| if rng.u8(..4) != 0 && repeats(axis) { 1 } else { shape[axis] })
            .collect();
        let layout = random_layout(&stored, rng);
        Self::new(tensor, if stored == shape { layout } else { layout.broadcast(shape).unwrap() })
    }

    /// The tensor as an input.
    pub fn view(&self) -> View<'_> {
        let (buffer, layout) = (&self.buffer, self.layout.clone());
        with_element!(buffer.dtype(), T => View::strided(buffer.as_slice::<T>().unwrap(), layout))
            .unwrap()
    }

    /// The tensor as an output.
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        let (buffer, layout) = (&mut self.buffer, self.layout.clone());
        with_element!(buffer.dtype(), T => ViewMut::strided(buffer.as_mut_slice::<T>().unwrap(), layout))
            .unwrap()
    }

    /// A row-major copy. Panics if anything but the tensor's elements has been written.
    #[track_caller]
    pub fn read(&self) -> Tensor {
        let tensor = gather(&self.buffer, &self.layout);
        let clean = Self::new(&tensor, self.layout.clone());
        assert!(
            clean.buffer.as_bytes() == self.buffer.as_bytes(),
            "a write outside {}",
            self.layout
        );
        tensor
    }

    /// Whether the buffer is still all canaries.
    pub fn is_blank(&self) -> bool {
        self.buffer.as_bytes().iter().all(|&byte| byte == canary(self.buffer.dtype()))
    }
}

/// A layout that does not overlap itself: offset, and at random permuted, stepped, padded and
/// flipped. An axis of size 1 may get any stride.
fn random_layout(shape: &[usize], rng: &mut Rng) -> Layout {
    let mut order: Vec<_> = (0..shape.len()).rev().collect();
    if rng.u8(..3) == 0 {
        rng.shuffle(&mut order);
    }
    let mut strides = vec![0; shape.len()];
    let (mut offset, mut pitch) = (rng.usize(..20), 1);
    for axis in order {
        let stride = match rng.u8(..8) {
            0 => pitch * rng.usize(2..=3),
            1 => pitch + rng.usize(1..=5),
            _ => pitch,
        };
        pitch = stride * shape[axis].max(1);
        strides[axis] = stride as isize;
        if shape[axis] == 1 && rng.bool() {
            strides[axis] = rng.isize(..);
        } else if rng.u8(..5) == 0 {
            strides[axis] *= -1;
            offset += pitch - stride;
        }
    }
    Layout::new(shape, &strides, offset).unwrap()
}

#[cfg(test)]
#[test]
#[should_panic(expected = "a write outside")]
fn the_canaries_notice_a_stray_write() {
    let mut placed = Placed::blank(DType::F32, Layout::new(&[2], &[2], 0).unwrap());
    placed.buffer.as_mut_slice().unwrap()[1] = 0.0f32;
    assert!(!placed.is_blank());
    placed.read();
}
