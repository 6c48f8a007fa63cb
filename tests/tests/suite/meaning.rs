//! Results worked out by hand, which hold the interpreter to account as well as the JITs.

use stridefuse::{DType, Graph, Options, Pairing, Rotation, Tensor, Value, bf16};
use stridefuse_tests::{assert_same_bits, backends};

/// Asserts that `build` turns the vector `x` into `expected`, read in logical order.
#[track_caller]
fn assert_gives(x: &[f32], build: impl Fn(Value) -> Value, expected: &[f32]) {
    let graph = Graph::new();
    graph.output("y", build(graph.input::<f32>("x", [x.len()])).reshape([-1]));
    let [x, expected] = [x, expected].map(|v| [Tensor::from_slice(v, &[v.len()]).unwrap()]);
    for backend in backends() {
        let program = graph.compile_with(Options::new().backend(backend)).unwrap();
        println!("{backend:?}");
        assert_same_bits(&program.eval(&[x[0].view()]).unwrap(), &expected);
    }
}

#[test]
fn views_follow_logical_order() {
    let x = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0];
    assert_gives(&x, |x| x.reshape([2, 3]).transpose(0, 1), &[0.0, 3.0, 1.0, 4.0, 2.0, 5.0]);
    assert_gives(&x, |x| x.reshape([2, 3]).flip(1), &[2.0, 1.0, 0.0, 5.0, 4.0, 3.0]);
    assert_gives(&x, |x| x.slice_step(0, -2.., -2), &[4.0, 2.0, 0.0]);
    assert_gives(&x, |x| x.slice(0, 4..99).broadcast([2, 2]), &[4.0, 5.0, 4.0, 5.0]);
    assert_gives(
        &x,
        |x| x.graph().concat(&[x.slice(0, 5..), 10 - x.slice(0, ..2)], 0),
        &[5.0, 10.0, 9.0],
    );
}

#[test]
fn no_rewrite_changes_a_bit() {
    assert_gives(&[-0.0], |x| x + 0.0, &[0.0]);
    assert_gives(&[-0.0], |x| x + -0.0, &[-0.0]);
    assert_gives(&[f32::INFINITY, -1.0], |x| x * 0.0, &[f32::NAN, -0.0]);
    assert_gives(&[f32::MIN_POSITIVE], |x| x / 4, &[f32::from_bits(0x20_0000)]);
    // The square is 1 + 2^-11 + 2^-24. A fused multiply-add would keep the last term.
    assert_gives(&[1.0 + 1.0 / 4096.0], |x| x * x - 1, &[1.0 / 2048.0]);
}

#[test]
fn sixteen_bit_floats_round_only_where_asked() {
    let x = [bf16::from_bits(0x3f81).to_f32()];
    assert_eq!(x[0], 1.0 + 1.0 / 128.0);
    fn square(x: Value) -> Value {
        x.cast(DType::BF16) * x.cast(DType::BF16)
    }
    assert_gives(&x, |x| (square(x) - 1.015625).cast(DType::F32), &[1.0 / 16384.0]);
    assert_gives(&x, |x| (square(x).cast(DType::BF16) - 1.015625).cast(DType::F32), &[0.0]);
    let ties = [2049.0, 2051.0, 65520.0];
    assert_gives(&ties, |x| x.cast(DType::F16).cast(DType::F32), &[2048.0, 2052.0, f32::INFINITY]);
}

#[test]
fn a_quarter_turn_tells_the_pairings_apart() {
    fn turn(x: Value, rotation: Rotation) -> Value {
        let [cos, sin] = [0, 1].map(|entry| x.graph().constant(DType::F32, entry).broadcast([2]));
        x.rope(cos, sin, rotation)
    }
    let half = Rotation::from(Pairing::Half);
    let interleaved = Rotation::from(Pairing::Interleaved);
    let x = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
    assert_gives(&x, |x| turn(x, half), &[-3.0, -4.0, 1.0, 2.0, 5.0, 6.0]);
    assert_gives(&x, |x| turn(x, interleaved), &[-2.0, 1.0, -4.0, 3.0, 5.0, 6.0]);
    assert_gives(&x, |x| turn(x, half.start(2)), &[1.0, 2.0, -5.0, -6.0, 3.0, 4.0]);
    assert_gives(
        &x,
        |x| turn(x, interleaved.start(1).inverse()),
        &[1.0, 3.0, -2.0, 5.0, -4.0, 6.0],
    );
}
