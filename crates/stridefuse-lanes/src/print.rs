//! Lanes as text.

use super::{Binary, Class, Inst, Leaf, Multiplication, Prefetch, Sums, Update, Value, Width};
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

    fn place(&self, access: usize, part: u8, offset: Option<Value>, displacement: u32) -> String {
        let part = if self.accesses[access].class.parts() > 1 {
            format!(".{part}")
        } else {
            String::new()
        };
        let offset =
            offset.map_or(String::new(), |offset| format!(" + {}", self.operand(offset, false)));
        let displacement =
            if displacement == 0 { String::new() } else { format!(" + {displacement}") };
        format!("[a{access}{part}{offset}{displacement}]")
    }

    fn expression(&self, inst: Inst, width: Width) -> String {
        use Binary::{FAdd, FDiv, FEq, FLe, FLt, FMax, FMin, FMul, FNe, FSub};
        let (name, float) = match inst {
            Inst::Const(_) => ("const".into(), false),
            Inst::Load { access, part, offset, displacement } => {
                return format!("load {}", self.place(access, part, offset, displacement));
            }
            Inst::Sum(number) => return format!("s{number}"),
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

    /// The instructions that are `wanted`, but for constants.
    fn listing(&self, wanted: impl Fn(usize) -> bool) -> String {
        let numbered = self.insts.iter().enumerate();
        let listed =
            numbered.filter(|&(index, (inst, _))| wanted(index) && !matches!(inst, Inst::Const(_)));
        listed
            .map(|(index, &(inst, width))| {
                format!("  v{index} = {}\n", self.expression(inst, width))
            })
            .collect()
    }

    fn write_updates(&self, f: &mut fmt::Formatter<'_>, sums: &Sums) -> fmt::Result {
        let name = match sums.multiplication {
            Multiplication::Floats => "fmul",
            Multiplication::Bytes => "dot",
            Multiplication::Bf16Pairs => "bf16dot",
        };
        sums.updates.iter().try_for_each(|Update { sum, factors }| {
            let [a, b] = factors
                .map(|factor| self.operand(factor, sums.multiplication == Multiplication::Floats));
            writeln!(f, "  s{sum} += {name} {a}, {b}")
        })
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
        let is_in_the_row = match self.sums {
            Some(_) => self.sources_of(self.factors()),
            None => vec![true; self.insts.len()],
        };
        let mut hoisted = self.listing(|index| is_in_the_row[index] && invariant[index]);
        if let Some(Sums { count, from, .. }) = self.sums {
            hoisted += &format!("  load {count} sums from [a{from}]\n");
        }
        if !hoisted.is_empty() {
            write!(f, "each row:\n{hoisted}")?;
        }
        write!(
            f,
            "each element{strip}:\n{}",
            self.listing(|index| is_in_the_row[index] && !invariant[index])
        )?;
        for &Prefetch { access, ahead, is_far } in &self.prefetches {
            writeln!(f, "  prefetch{} [a{access}{ahead:+}]", if is_far { " far" } else { "" })?;
        }
        if let Some(sums) = &self.sums {
            self.write_updates(f, sums)?;
            write!(f, "after each row:\n{}", self.listing(|index| !is_in_the_row[index]))?;
        }
        for store in &self.stores {
            for (part, &value) in (0..).zip(&store.parts) {
                writeln!(
                    f,
                    "  store {}, {}",
                    self.place(store.access, part, store.offset, store.displacement),
                    self.operand(value, false)
                )?;
            }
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
