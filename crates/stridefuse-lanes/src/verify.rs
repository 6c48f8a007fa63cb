//! The verifier of leaves.
//!
//! [`Leaf::verify`] checks that:
//! 1. Operands come before their users, with the widths that the instruction takes.
//! 2. Each load, store and fold names an access whose element and class allow it.
//! 3. A narrow leaf, and one with a strip, keep to what those allow.

use super::{
    Access, Binary, Class, Element, Fold, Inst, Leaf, Multiplication, SHORTEST_STRIP, Store, Sums,
    Value, Width,
};

impl Leaf {
    /// Says which of the module's invariants the leaf breaks, if any.
    pub fn verify(&self) -> Result<(), String> {
        fn all<T: std::fmt::Debug>(
            items: impl IntoIterator<Item = T>,
            is_sound: impl Fn(&T) -> bool,
        ) -> Result<(), String> {
            let unsound = items.into_iter().find(|item| !is_sound(item));
            unsound.map_or(Ok(()), |item| Err(format!("{item:?} is malformed")))
        }
        all(self.strip, |length| length * self.narrowest.bytes() >= 4 * SHORTEST_STRIP)?;
        all(&self.accesses, |access| self.is_sound_access(access))?;
        all(self.insts.iter().enumerate(), |&(index, _)| self.is_sound_inst(index))?;
        all(&self.stores, |store| self.is_sound_store(store))?;
        all(&self.folds, |fold| self.is_sound_fold(fold))?;
        all(&self.sums, |sums| self.is_sound_sums(sums))?;

        let invariant = self.strip_invariants();
        let stores = self.stores.iter();
        let loads = self.insts.iter().filter_map(|(inst, _)| match *inst {
            Inst::Load { offset, .. } => offset,
            _ => None,
        });
        all(loads.chain(stores.filter_map(|store| store.offset)), |v| invariant[v.index()])
    }

    /// The width of `value`, if it comes before `end`.
    fn width_before(&self, end: usize, value: Value) -> Option<Width> {
        self.insts[..end].get(value.index()).map(|&(_, width)| width)
    }

    fn is_sound_offset(&self, end: usize, access: usize, offset: Option<Value>) -> bool {
        offset.is_none_or(|offset| {
            self.width_before(end, offset) >= Some(Width::W32)
                && self.accesses[access].class.parts() == 1
        })
    }

    fn is_sound_access(&self, &Access { element, class, spans_strip }: &Access) -> bool {
        let is_narrow = self.narrowest < Width::W32;
        let class_fits = match class {
            Class::Grouped { stride, parts } => {
                stride.abs() >= 2 && (1..=stride.abs()).contains(&parts.into())
            }
            Class::Strided => !is_narrow || self.strip.is_some(),
            _ => true,
        };
        class_fits
            && (!spans_strip || self.strip.is_some())
            && (!is_narrow || element.size() <= self.narrowest.bytes() && element != Element::F16)
    }

    fn is_sound_inst(&self, index: usize) -> bool {
        let (inst, width) = self.insts[index];
        let is = |value: Value, width: Width| self.width_before(index, value) == Some(width);
        let uniform = inst.operands().iter().all(|&operand| is(operand, width));
        let fits = match self.narrowest {
            Width::W8 | Width::W16 => width == self.narrowest && inst.fits(width),
            _ => width >= Width::W32,
        };
        fits && match inst {
            Inst::Const(bits) => width == Width::W64 || bits >> width.bits() == 0,
            Inst::Load { access, part, offset, displacement } => {
                self.accesses
                    .get(access)
                    .is_some_and(|loaded| usize::from(part) < loaded.class.parts())
                    && self.width_of(access) == width
                    && self.is_sound_offset(index, access, offset)
                    && (displacement == 0 || offset.is_none() && self.allows_displacements(access))
            }
            Inst::Sum(number) => self.sums.as_ref().is_some_and(|sums| {
                let from = self.accesses.get(sums.from);
                number < sums.count
                    && from.is_some_and(|from| from.element.width(Width::W32) == width)
            }),
            Inst::Address(access) => self.accesses.get(access).is_some_and(|access| {
                access.element == Element::U8
                    && matches!(access.class, Class::Unit | Class::Splat | Class::Strided)
                    && !access.spans_strip
            }),
            Inst::Unary(op, a) => {
                op.widths().map_or(uniform, |(from, to)| is(a, from) && width == to)
            }
            Inst::Binary(op, ..) => uniform && (op != Binary::UDiv || width == Width::W64),
            Inst::Shift(_, _, count) => uniform && u32::from(count) < width.bits(),
            Inst::Dot(bits, ..) => uniform && bits <= 8 && width == Width::W32,
            Inst::Fma(..) | Inst::Select(..) | Inst::Rare(..) => uniform,
        }
    }

    fn is_sound_store(&self, Store { access, parts, offset, displacement }: &Store) -> bool {
        let Some(&Access { element, class, spans_strip }) = self.accesses.get(*access) else {
            return false;
        };
        let end = self.insts.len();
        let has_no_gaps = class.stride().is_none_or(|stride| stride.unsigned_abs() == parts.len());
        let may_stream = class == Class::Unit && element.size() >= 4 && offset.is_none();
        (if self.strip.is_some() { spans_strip } else { has_no_gaps })
            && (!self.streams || may_stream && self.strip.is_none() && self.folds.is_empty())
            && (if self.sums.is_some() {
                class == Class::Splat && offset.is_none()
            } else {
                *displacement == 0
            })
            && parts.len() == class.parts()
            && parts.iter().all(|&v| self.width_before(end, v) == Some(self.width_of(*access)))
            && self.is_sound_offset(end, *access, *offset)
    }

    fn is_sound_sums(&self, sums: &Sums) -> bool {
        let element = self.accesses.get(sums.from).map_or(Element::B32, |from| from.element);
        let kind = Access { element, class: Class::Splat, spans_strip: true };
        let width = element.width(Width::W32);
        let is_factor = |&value: &Value| self.width_before(self.insts.len(), value) == Some(width);
        let has_sound_updates = sums
            .updates
            .iter()
            .all(|each| each.sum < sums.count && each.factors.iter().all(is_factor));
        self.accesses.get(sums.from) == Some(&kind)
            && (element == Element::B32
                || element == Element::B64 && sums.multiplication == Multiplication::Floats)
            && self.narrowest == Width::W32
            && self.folds.is_empty()
            && self.strip.is_some_and(|length| length.is_multiple_of(4))
            && has_sound_updates
            && self.keeps_the_row_and_its_end_apart()
    }

    /// Whether each value beside the sums can be computed where it is needed: in the row, or after it.
    fn keeps_the_row_and_its_end_apart(&self) -> bool {
        let is_in_the_row = self.sources_of(self.factors());
        let is_after_the_row =
            self.sources_of(self.stores.iter().flat_map(|store| store.parts.iter().copied()));
        self.insts.iter().enumerate().all(|(index, (inst, _))| match *inst {
            Inst::Address(_) => false,
            Inst::Sum(_) | Inst::Rare(..) => !is_in_the_row[index],
            Inst::Load { access, offset, .. } if is_after_the_row[index] => {
                self.accesses[access].class == Class::Splat && offset.is_none()
            }
            _ => true,
        })
    }

    fn is_sound_fold(&self, fold: &Fold) -> bool {
        self.accesses.get(fold.access).is_some_and(|access| {
            (access.class == Class::Splat || self.strip.is_some())
                && (access.class.parts(), access.spans_strip) == (1, false)
                && access.element.size() >= 4
                && self.width_before(self.insts.len(), fold.value)
                    == Some(self.width_of(fold.access))
        })
    }
}
