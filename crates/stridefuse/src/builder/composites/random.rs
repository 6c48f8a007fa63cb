//! Random numbers that are a function of their index.

use crate::{DType, Value};
use stridefuse_ir::{Dim, Op, Shape};

/// A number of 64 bits, as two `u32`.
#[derive(Clone, Copy)]
struct Words<'g> {
    low: Value<'g>,
    high: Value<'g>,
}

impl<'g> Words<'g> {
    fn of(x: Value<'g>) -> Self {
        Self { low: x.to::<u32>(), high: (x >> 32).to::<u32>() }
    }
}

pub(super) fn uniform<'g>(seed: Value<'g>, shape: &Shape) -> Value<'g> {
    let count = shape.iter().fold(Dim::Fixed(1), |count, size| count.times(size));
    let index = seed.graph.try_apply(Ok(Op::Iota(DType::I64, count)), &[]);
    let bits = threefry(Words::of(seed.to::<i64>()), Words::of(index)).low;
    let fraction = (bits >> 8).to::<i32>().to::<f32>() * 2f64.powi(-24);
    fraction.apply(Op::Reshape(shape.clone()), &[])
}

/// Threefry-2x32 with 20 rounds, from "Parallel random numbers: as easy as 1, 2, 3" by Salmon, Moraes,
/// Dror and Shaw. It needs no wide product, so every step is one instruction on 32-bit lanes.
fn threefry<'g>(key: Words<'g>, counter: Words<'g>) -> Words<'g> {
    const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
    let keys = [key.low, key.high, key.low ^ key.high ^ 0x1bd1_1bda];
    let mut a = counter.low + keys[0];
    let mut b = counter.high + keys[1];
    for group in 1..=5 {
        for rotation in ROTATIONS[(group - 1) % 2] {
            a += b;
            b = (b << rotation | b >> (32 - rotation)) ^ a;
        }
        a += keys[group % 3];
        b += keys[(group + 1) % 3] + group;
    }
    Words { low: a, high: b }
}

#[test]
fn threefry_gives_its_published_answers() {
    let answers: [[u32; 6]; 3] = [
        [0, 0, 0, 0, 0x6b20_0159, 0x99ba_4efe],
        [u32::MAX, u32::MAX, u32::MAX, u32::MAX, 0x1cb9_96fc, 0xbb00_2be7],
        [0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344, 0xc492_3a9c, 0x483d_f7a0],
    ];
    for answer in answers {
        let graph = crate::Graph::new();
        let word = |at: usize| graph.constant(DType::U32, answer[at]);
        let words_from = |at: usize| Words { low: word(at), high: word(at + 1) };
        let result = threefry(words_from(2), words_from(0));
        graph.output("y", graph.stack(&[result.low, result.high], 0));
        let words = graph.compile().unwrap().eval(&[]).unwrap();
        assert_eq!(words[0].as_slice::<u32>().unwrap(), &answer[4..]);
    }
}
