//! Padding, as a concat of views.

use super::expand::Expander;
use super::shaped::Shaped;
use crate::affine::Around;
use stridefuse_ir::op::{Pad, Padding};
use stridefuse_ir::{Extents, Result};

impl Expander<'_> {
    /// `value` is the constant, if the mode has one.
    pub(super) fn pad(&mut self, pad: &Pad, x: &Shaped, value: Option<&Shaped>) -> Result<Shaped> {
        let axis = pad.axis.index(x.layout.rank());
        let length = x.shape()[axis];
        let mut ends = Vec::new();
        for (count, is_after) in [(pad.before, false), (pad.after, true)] {
            let mut end_shape = Extents::from_slice(x.shape());
            end_shape[axis] = count;
            ends.push(match (value, pad.mode) {
                (Some(value), _) => value.broadcast(&end_shape)?,
                (None, mode) if mode == Padding::Edge || length == 1 => x
                    .narrow(axis, if is_after { length - 1 } else { 0 }, 1)
                    .broadcast(&end_shape)?,
                (None, Padding::Reflect) => {
                    // Outwards from the end of `1 2 3` come `2 1`, then `2 3`, and so on in turn.
                    let back = x.with(x.layout.flip(axis as isize)?);
                    let turns = if is_after { [&back, x] } else { [x, &back] };
                    let turns =
                        turns.map(|turn| turn.narrow(axis, usize::from(is_after), length - 1));
                    let period = match (count < length, is_after) {
                        (true, true) => turns[0].clone(),
                        (true, false) => turns[1].clone(),
                        (false, _) => self.concat(&[&turns[0], &turns[1]], axis),
                    };
                    self.repeated(&period, axis, is_after, &end_shape)?
                }
                (None, _) => self.repeated(x, axis, is_after, &end_shape)?,
            });
        }
        self.concat_in_memory_order(&[&ends[0], x, &ends[1]], axis)
    }

    /// As much of the start, or else of the end, of `period` over and over as `shape` has room for.
    fn repeated(
        &mut self,
        period: &Shaped,
        axis: usize,
        from_start: bool,
        shape: &[usize],
    ) -> Result<Shaped> {
        let Around { before, length, after } = Around::new(period.shape(), axis);
        let count = shape[axis];
        let times = count.div_ceil(length);
        let mut whole = period.clone();
        if times > 1 {
            let once = self.reshape(period, &[before, 1, length, after])?;
            let mut longer = Extents::from_slice(shape);
            longer[axis] = times * length;
            whole = self.reshape(&once.broadcast(&[before, times, length, after])?, &longer)?;
        }
        Ok(whole.narrow(axis, if from_start { 0 } else { whole.shape()[axis] - count }, count))
    }
}
