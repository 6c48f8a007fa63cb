//! The verifier of leaves.
//!
//! [`Leaf::verify`] checks that:
//! 1. Operands come before their users, with the widths that the instruction takes.
//! 2. Each load, store and fold names an access whose element and class allow it.
//! 3. A leaf has stores or a fold, and not both.

use super::{Binary, Class, Element, Inst, Leaf, Value, Width};

impl Leaf {
    /// Says which of the module's invariants the leaf breaks, if any.
    pub fn verify(&self) -> Result<(), String> {
        let width_before = |end: usize, value: Value| {
            self.insts[..end].get(value.index()).map(|&(_, width)| width)
        };
        for (index, &(inst, width)) in self.insts.iter().enumerate() {
            let is = |value: Value, width: Width| width_before(index, value) == Some(width);
            let uniform = inst.operands().iter().all(|&operand| is(operand, width));
            let sound = match inst {
                Inst::Const(bits) => width == Width::W64 || bits >> 32 == 0,
                Inst::Load { access, part, offset } => {
                    self.accesses.get(access).is_some_and(|access| {
                        let paired = access.class == Class::Paired;
                        access.element.width() == width
                            && part <= u8::from(paired)
                            && offset.is_none_or(|offset| is(offset, Width::W64) && !paired)
                    })
                }
                Inst::Address(access) => self.accesses.get(access).is_some_and(|access| {
                    access.element == Element::U8
                        && matches!(access.class, Class::Unit | Class::Splat | Class::Strided)
                }),
                Inst::Unary(op, a) => {
                    op.widths().map_or(uniform, |(from, to)| is(a, from) && width == to)
                }
                Inst::Binary(op, ..) => uniform && (op != Binary::UDiv || width == Width::W64),
                Inst::Shift(_, _, count) => uniform && u32::from(count) < width.bits(),
                Inst::Fma(..) | Inst::Select(..) | Inst::Rare(..) => uniform,
            };
            if !sound {
                return Err(format!("v{index} is malformed: {inst:?}"));
            }
        }

        let is = |value: Value, width: Width| width_before(self.insts.len(), value) == Some(width);
        for store in &self.stores {
            let sound = self.accesses.get(store.access).is_some_and(|access| {
                let paired = access.class == Class::Paired;
                !matches!(access.class, Class::Splat | Class::EveryOther)
                    && (!self.streams
                        || access.class == Class::Unit
                            && access.element.size() >= 4
                            && store.offset.is_none())
                    && store.second.is_some() == paired
                    && store
                        .second
                        .into_iter()
                        .chain([store.value])
                        .all(|value| is(value, access.element.width()))
                    && store.offset.is_none_or(|offset| is(offset, Width::W64) && !paired)
            });
            if !sound {
                return Err(format!("a store is malformed: {store:?}"));
            }
        }
        let sound = self.fold.is_none_or(|fold| {
            self.accesses.get(fold.access).is_some_and(|access| {
                access.class == Class::Splat
                    && access.element.size() >= 4
                    && is(fold.value, access.element.width())
            })
        });
        if !sound || self.fold.is_some() != self.stores.is_empty() {
            return Err(format!("the fold is malformed: {:?}", self.fold));
        }
        Ok(())
    }
}
