//! Lanes as text.

use super::{Binary, Class, Inst, Leaf, Prefetch, Sums, Update, Value, Width};
use std::fmt::{self, Debug, Display};

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Unit => f.pad("unit"),
            Self::Reversed => f.pad("reversed"),
            Self::Splat => f.pad("splat"),
            Self::Grouped { stride, parts } => f.pad(&format!("{parts} of {stride}")),
            Self::Strided => f.pad("strided"),
        }
    }
}

fn mnemonic(op: impl Debug) -> String {
    format!("{op:?}").to_lowercase()
}

impl Leaf {
    /// An operand. A constant stands in place, as a float where `float` says it is read as one.
    fn operand(&self, value: Value, float: bool) -> String {
        match self.insts[value.index()] {
            (Inst::Const(bits), Width::W32) if float => {
                format!("{:?}", f32::from_bits(bits as u32))
            }
            (Inst::Const(bits), Width::W64) if float => format!("{:?}", f64::from_bits(bits)),
            (Inst::Const(bits @ 0..256), _) => bits.to_string(),
            (Inst::Const(bits), _) => format!("{bits:#x}"),
            _ => value.to_string(),
        }
    }

    fn place(&self, access: usize, part: u8, offset: Option<Value>) -> String {
        let part = if self.accesses[access].class.parts() > 1 {
            format!(".{part}")
        } else {
            String::new()
        };
        let offset =
            offset.map_or(String::new(), |offset| format!(" + {}", self.operand(offset, false)));
        format!("[a{access}{part}{offset}]")
    }

    fn expression(&self, inst: Inst, width: Width) -> String {
        use Binary::{FAdd, FDiv, FEq, FLe, FLt, FMax, FMin, FMul, FNe, FSub};
        let (name, float) = match inst {
            Inst::Const(_) => ("const".into(), false),
            Inst::Load { access, part, offset } => {
                return format!("load {}", self.place(access, part, offset));
            }
            Inst::Address(access) => return format!("address.{} a{access}", width.bits()),
            Inst::Shift(shift, a, count) => {
                return format!(
                    "shift{}.{} {}, {count}",
                    mnemonic(shift),
                    width.bits(),
                    self.operand(a, false)
                );
            }
            Inst::Unary(op, _) => (mnemonic(op), false),
            Inst::Binary(op, ..) => (
                mnemonic(op),
                matches!(op, FAdd | FSub | FMul | FDiv | FMin | FMax | FEq | FNe | FLt | FLe),
            ),
            Inst::Fma(signs, ..) => (format!("f{}", mnemonic(signs)), true),
            Inst::Dot(bits, ..) => (format!("dot{bits}"), false),
            Inst::Select(..) => ("select".into(), false),
            Inst::Rare(..) => ("rare".into(), false),
        };
        let operands: Vec<_> =
            inst.operands().iter().map(|&operand| self.operand(operand, float)).collect();
        format!("{name}.{} {}", width.bits(), operands.join(", "))
    }
}

impl Display for Leaf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, access) in self.accesses.iter().enumerate() {
            let strip = if access.spans_strip { ", along the strip" } else { "" };
            writeln!(f, "a{index}: {} {}{strip}", mnemonic(access.element), access.class)?;
        }
        let invariant = self.row_invariants();
        let strip = self.strip.map_or(String::new(), |length| format!(" of a strip of {length}"));
        for (heading, hoisted) in [("each row:", true), (&format!("each element{strip}:"), false)] {
            let listed = |&index: &usize| {
                invariant[index] == hoisted && !matches!(self.insts[index].0, Inst::Const(_))
            };
            let mut indices = (0..self.insts.len()).filter(listed).peekable();
            if indices.peek().is_some() || !hoisted {
                writeln!(f, "{heading}")?;
            }
            for index in indices {
                let (inst, width) = self.insts[index];
                writeln!(f, "  v{index} = {}", self.expression(inst, width))?;
            }
        }
        for &Prefetch { access, ahead, is_far } in &self.prefetches {
            writeln!(f, "  prefetch{} [a{access}{ahead:+}]", if is_far { " far" } else { "" })?;
        }
        for store in &self.stores {
            for (part, &value) in (0..).zip(&store.parts) {
                writeln!(
                    f,
                    "  store {}, {}",
                    self.place(store.access, part, store.offset),
                    self.operand(value, false)
                )?;
            }
        }
        if let Some(Sums { count, from, added, to, of_bytes, updates }) = &self.sums {
            for Update { sum, factors } in updates {
                let [a, b] = factors.map(|factor| self.operand(factor, !of_bytes));
                writeln!(f, "  s{sum} += {} {a}, {b}", if *of_bytes { "dot" } else { "fmul" })?;
            }
            write!(f, "around each row:\n  load {count} sums from [a{from}], ")?;
            added.iter().try_for_each(|access| write!(f, "add [a{access}], "))?;
            let targets: Vec<_> = to.iter().map(|access| format!("[a{access}]")).collect();
            writeln!(f, "and store them to {}", targets.join(", "))?;
        }
        self.folds.iter().try_for_each(|fold| {
            writeln!(
                f,
                "  fold {} [a{}], {}",
                mnemonic(fold.op),
                fold.access,
                self.operand(fold.value, false)
            )
        })
    }
}
