//! Which lanes of a masked step lie within the row.
//!
//! Each lane belongs to one element of the step, and is in use if that element's number is below
//! what remains of the row. So every mask is one comparison with a constant. With 3 elements left:
//!
//! ```text
//! class        the element that each lane of a load belongs to    mask
//! unit         0 1 2 3 4 5 6 7                                    1 1 1 0 0 0 0 0
//! reversed     7 6 5 4 3 2 1 0                                    0 0 0 0 0 1 1 1
//! 2 of 2       0 0 1 1 2 2 3 3                                    1 1 1 1 1 1 0 0
//! 1 of 2       0 1 1 2 2 3 3 4   (a gap goes with what follows)   1 1 1 1 1 0 0 0
//! ```

use stridefuse_lanes::{Binary, Element, Unary, Width};

use super::access::Packed;
use super::{Assembler, Scalar, Step, Vectorizer};

/// The masks of one step, each of which is made once.
pub(super) struct Masks<R> {
    /// What remains of the row, in 32-bit and in 64-bit lanes.
    remaining: [R; 2],
    made: Vec<(Width, Vec<u64>, R)>,
}

impl<R: Copy> Masks<R> {
    pub fn new<A: Assembler<Reg = R>>(assembler: &mut A, step: Step) -> Self {
        let wide = assembler.splat(Width::W64, Scalar::Remaining);
        let narrow = if step.fast {
            assembler.splat(Width::W32, Scalar::Remaining)
        } else {
            // The full step also runs in the middle of a row, whose rest may not fit 32 bits.
            let lanes = assembler.constant(Width::W64, &[step.lanes as u64]);
            let bounded = assembler.binary(Binary::SMin, Width::W64, wide, lanes);
            assembler.narrow(Unary::Narrow, [bounded; 2])
        };
        Self { remaining: [narrow, wide], made: Vec::new() }
    }
}

impl<A: Assembler> Vectorizer<'_, A> {
    /// The mask for a register of memory that starts `from` elements past the access's pointer.
    pub(super) fn memory_mask(
        &mut self,
        assembler: &mut A,
        Packed { stride, parts, .. }: Packed,
        width: Width,
        from: isize,
    ) -> Option<A::Reg> {
        let lanes = self.lanes_per_register(width);
        let masks = self.masks.as_mut()?;
        let gap = stride - parts as isize;
        let owner = |place: isize| match stride {
            ..0 => (-place - stride - 1) / -stride,
            _ => (place + gap) / stride,
        };
        let owners: Vec<u64> = (from..).take(lanes).map(|place| owner(place) as u64).collect();
        if let Some(made) = masks.made.iter().find(|made| (made.0, &made.1) == (width, &owners)) {
            return Some(made.2);
        }
        let numbers = assembler.constant(width, &owners);
        let remaining = masks.remaining[usize::from(width == Width::W64)];
        let mask = assembler.binary(Binary::SGt, width, remaining, numbers);
        masks.made.push((width, owners, mask));
        Some(mask)
    }

    /// The mask for the register of a value at this position in the step.
    pub(super) fn row_mask(
        &mut self,
        assembler: &mut A,
        width: Width,
        position: usize,
    ) -> Option<A::Reg> {
        let element = if width == Width::W32 { Element::B32 } else { Element::B64 };
        let from = position * self.lanes_per_register(width);
        self.memory_mask(assembler, Packed::plain(element), width, from as isize)
    }

    /// `mask`, without the lanes that are past the end of the row.
    pub(super) fn within_row(
        &mut self,
        assembler: &mut A,
        width: Width,
        position: usize,
        mask: A::Reg,
    ) -> A::Reg {
        let row = self.row_mask(assembler, width, position);
        row.map_or(mask, |row| assembler.binary(Binary::And, width, mask, row))
    }
}
