//! Tensors: the caller's memory as [`View`] and [`ViewMut`], and our own as [`Tensor`].

#[cfg(feature = "ndarray")]
mod array;
mod buffer;
mod element;
mod owned;
mod raw;
mod view;
mod view_mut;

pub use element::Element;
pub use owned::Tensor;
pub use view::View;
pub use view_mut::ViewMut;

#[cfg(test)]
mod tests;
