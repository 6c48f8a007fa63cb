//! Dots of bytes. CLIF has no instruction for one, but each target turns one exact shape of code into its own.

use cranelift_codegen::ir::types::{I8X16, I32X4};
use cranelift_codegen::ir::{InstBuilder, Value};
use stridefuse_lanes::{Binary, Shift, Width};

use super::translator::Translator;
use crate::vectorize::Arithmetic;

/// How the bytes of a dot's first factor are read.
#[derive(Clone, Copy)]
enum Signedness {
    Signed,
    Unsigned,
}

impl Translator<'_> {
    /// See [`stridefuse_lanes::Inst::Dot`].
    pub(super) fn dot_of_bytes(&mut self, bits: u8, [unsigned, signed, sum]: [Value; 3]) -> Value {
        if !self.has_extension("has_dotprod") {
            return self.dot_in_halves(unsigned, signed, sum);
        }
        if bits < 8 {
            return self.arm_dot(Signedness::Signed, unsigned, signed, sum);
        }
        if self.has_extension("has_i8mm") {
            return self.arm_dot(Signedness::Unsigned, unsigned, signed, sum);
        }
        // Read as signed, the top bit alone is -128 where it should be 128, so its products are taken away.
        let [low_bits, top_bit] = [0x7f7f_7f7f, 0x8080_8080].map(|mask| {
            let mask = self.constant(Width::W32, &[mask]);
            self.binary(Binary::And, Width::W32, unsigned, mask)
        });
        let zero = self.constant(Width::W32, &[0]);
        let negated = self.arm_dot(Signedness::Signed, top_bit, signed, zero);
        let sum = self.arm_dot(Signedness::Signed, low_bits, signed, sum);
        self.binary(Binary::Sub, Width::W32, sum, negated)
    }

    fn has_extension(&self, name: &str) -> bool {
        self.isa.isa_flags().iter().any(|flag| flag.name == name && flag.as_bool() == Some(true))
    }

    /// This becomes one `sdot`, or one `usdot`.
    fn arm_dot(
        &mut self,
        signedness: Signedness,
        first: Value,
        second: Value,
        sum: Value,
    ) -> Value {
        let first = self.cast(I8X16, first);
        let second = self.cast(I8X16, second);
        let sum = self.cast(I32X4, sum);
        let builder = &mut self.builder;
        let first_halves = match signedness {
            Signedness::Signed => {
                [builder.ins().swiden_low(first), builder.ins().swiden_high(first)]
            }
            Signedness::Unsigned => {
                [builder.ins().uwiden_low(first), builder.ins().uwiden_high(first)]
            }
        };
        let second_halves = [builder.ins().swiden_low(second), builder.ins().swiden_high(second)];
        let [low, high] = [0, 1].map(|half| {
            let products = builder.ins().imul(first_halves[half], second_halves[half]);
            let low = builder.ins().swiden_low(products);
            let high = builder.ins().swiden_high(products);
            builder.ins().iadd_pairwise(low, high)
        });
        let dots = builder.ins().iadd_pairwise(low, high);
        builder.ins().iadd(dots, sum)
    }

    /// The even bytes and the odd ones each become 16-bit lanes, and then one `pmaddwd` on x86.
    fn dot_in_halves(&mut self, unsigned: Value, signed: Value, sum: Value) -> Value {
        let raised = [unsigned, signed].map(|v| self.shift(Shift::Left, Width::W16, v, 8));
        [raised, [unsigned, signed]].into_iter().fold(sum, |sum, [a, b]| {
            let a = self.shift(Shift::Right, Width::W16, a, 8);
            let b = self.shift(Shift::RightSigned, Width::W16, b, 8);
            let [a_low, b_low] = [a, b].map(|v| self.builder.ins().swiden_low(v));
            let [a_high, b_high] = [a, b].map(|v| self.builder.ins().swiden_high(v));
            let low = self.builder.ins().imul(a_low, b_low);
            let high = self.builder.ins().imul(a_high, b_high);
            let pairs = self.builder.ins().iadd_pairwise(low, high);
            self.binary(Binary::Add, Width::W32, pairs, sum)
        })
    }
}
