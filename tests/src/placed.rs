//! Tensors in odd layouts, next to a guard page, with canaries between and around their elements.

use crate::data::{bits_at, gather};
use crate::layouts::{Quirk, positions, random_layout};
use crate::pages::Pages;
use fastrand::Rng;
use std::ops::Range;
use stridefuse::{DType, Layout, Tensor, View, ViewMut, bf16, f16};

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

/// Where a tensor touches a page that faults.
#[derive(Clone, Copy, Debug)]
pub enum Guard {
    /// Directly before its lowest element. The layout loses the offset of that element.
    Before,
    /// Directly after its highest element.
    After,
}

/// A tensor somewhere in pages of its own.
pub struct Placed {
    pages: Pages,
    /// The bytes of the pages that the layout counts its positions in.
    buffer: Range<usize>,
    dtype: DType,
    layout: Layout,
}

impl Placed {
    /// `tensor` in `layout`, with a guard page after it.
    pub fn new(tensor: &Tensor, layout: Layout) -> Self {
        Self::guarded(tensor, layout, Guard::After)
    }

    /// `tensor` in `layout`.
    pub fn guarded(tensor: &Tensor, layout: Layout, guard: Guard) -> Self {
        let dtype = tensor.dtype();
        let size = tensor.dtype().size();
        let skipped = if matches!(guard, Guard::Before) { layout.span().start } else { 0 };
        let layout = Layout::new(layout.shape(), layout.strides(), layout.offset() - skipped);
        let layout = layout.unwrap();
        let length = layout.span().end * size;
        let mut pages = Pages::new(length, canary(dtype));
        let start = if matches!(guard, Guard::Before) { 0 } else { pages.bytes().len() - length };
        let elements = bits_at(tensor.as_bytes(), dtype, tensor.layout());
        scatter(elements, &mut pages.bytes_mut()[start..], size, &layout);
        Self { pages, buffer: start..start + length, dtype, layout }
    }

    /// Nothing but canaries, for a call to write.
    pub fn blank(dtype: DType, layout: Layout) -> Self {
        Self::new(&Tensor::zeros(dtype, &[0]).unwrap(), layout)
    }

    /// [`Self::blank`] in a random layout.
    pub fn output(dtype: DType, shape: &[usize], rng: &mut Rng) -> Self {
        Self::blank(dtype, random_layout(shape, &Quirk::WRITABLE, rng))
    }

    /// `tensor` in a random layout that can be written.
    pub fn target(tensor: &Tensor, rng: &mut Rng) -> Self {
        Self::new(tensor, random_layout(tensor.shape(), &Quirk::WRITABLE, rng))
    }

    /// [`Self::target`], but [`Self::read_only`].
    pub fn input(tensor: &Tensor, rng: &mut Rng) -> Self {
        Self::target(tensor, rng).read_only()
    }

    /// In pages that fault on a write, until [`Self::view_mut`] is called.
    pub fn read_only(mut self) -> Self {
        self.pages.set_writable(false);
        self
    }

    /// The tensor as an input.
    pub fn view(&self) -> View<'_> {
        let bytes = &self.pages.bytes()[self.buffer.clone()];
        let layout = self.layout.clone();
        // SAFETY: the bytes are those of a tensor's elements and of canaries, which are values too.
        let view = with_element!(lent_as(self.dtype), T => View::strided(unsafe { bytes.align_to::<T>() }.1, layout)).unwrap();
        if view.dtype() == self.dtype { view } else { view.bitcast(self.dtype).unwrap() }
    }

    /// The tensor as an output.
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        let bytes = &mut self.pages.bytes_mut()[self.buffer.clone()];
        let layout = self.layout.clone();
        // SAFETY: as in `view`.
        let view = with_element!(lent_as(self.dtype), T => ViewMut::strided(unsafe { bytes.align_to_mut::<T>() }.1, layout)).unwrap();
        if view.dtype() == self.dtype { view } else { view.bitcast(self.dtype).unwrap() }
    }

    /// A row-major copy. Panics if anything but the tensor's elements has been written.
    #[track_caller]
    pub fn read(&self) -> Tensor {
        let mut rest = self.pages.bytes().to_vec();
        let canaries = std::iter::repeat(u64::from_le_bytes([canary(self.dtype); 8]));
        scatter(canaries, &mut rest[self.buffer.clone()], self.dtype.size(), &self.layout);
        assert!(self.are_canaries(&rest), "a write outside {}", self.layout);
        gather(&self.pages.bytes()[self.buffer.clone()], self.dtype, &self.layout)
    }

    /// Whether the pages are still all canaries.
    pub fn is_blank(&self) -> bool {
        self.are_canaries(self.pages.bytes())
    }

    fn are_canaries(&self, bytes: &[u8]) -> bool {
        let canaries = [canary(self.dtype); 1024];
        bytes.chunks(canaries.len()).all(|chunk| *chunk == canaries)
    }
}

impl std::fmt::Debug for Placed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.view().fmt(f)
    }
}

/// The 8-bit floats have no Rust type.
fn lent_as(dtype: DType) -> DType {
    if dtype.is_float() && dtype.size() == 1 { DType::U8 } else { dtype }
}

/// Writes the low `size` bytes of each of `elements` to its position.
fn scatter(elements: impl Iterator<Item = u64>, bytes: &mut [u8], size: usize, layout: &Layout) {
    for (position, bits) in positions(layout).zip(elements) {
        match size {
            1 => bytes[position] = bits as u8,
            2 => bytes.as_chunks_mut().0[position] = (bits as u16).to_le_bytes(),
            4 => bytes.as_chunks_mut().0[position] = (bits as u32).to_le_bytes(),
            _ => bytes.as_chunks_mut().0[position] = bits.to_le_bytes(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "a write outside")]
    fn the_canaries_notice_a_stray_write() {
        let mut placed = Placed::blank(DType::F32, Layout::new(&[2], &[2], 0).unwrap());
        placed.pages.bytes_mut()[placed.buffer.start + 4] = 0;
        assert!(!placed.is_blank());
        placed.read();
    }

    /// Runs itself as a child process, where a kernel reads 9 bytes from `shift` bytes after the
    /// start of a tensor of 9.
    #[cfg(unix)]
    #[test]
    fn the_guard_pages_notice_a_read_of_one_element_too_far() {
        use std::os::unix::process::ExitStatusExt;
        if let Ok(shift) = std::env::var("STRIDEFUSE_SHIFT") {
            let shift: isize = shift.parse().unwrap();
            let tensor = Tensor::zeros(DType::U8, &[9]).unwrap();
            let guard = if shift < 0 { Guard::Before } else { Guard::After };
            let placed = Placed::guarded(&tensor, Layout::new(&[9], &[1], 5).unwrap(), guard);
            let first = placed.pages.bytes()[placed.buffer.end - 9..].as_ptr();
            // SAFETY: for a shift of 0. Any other is to end this process.
            let x = unsafe {
                View::from_raw_parts(first.wrapping_offset(shift), DType::U8, &[9], &[1])
            };
            let program =
                crate::compile("x = input u8[9]\ny = not(x)\noutput y", Default::default());
            program.eval(&[x.unwrap()]).unwrap();
            return;
        }
        let this = std::thread::current().name().unwrap().to_string();
        for shift in [-1, 0, 1] {
            let mut child = std::process::Command::new(std::env::current_exe().unwrap());
            child.args(["--exact", &this]).env("STRIDEFUSE_SHIFT", shift.to_string());
            let status = child.output().unwrap().status;
            assert_eq!((status.success(), status.signal().is_some()), (shift == 0, shift != 0));
        }
    }
}
