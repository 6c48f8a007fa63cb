//! What each op means, at its edges.

use crate::{array, evaluate, gives};
use stridefuse_ir::interp::run;
use stridefuse_ir::op::{BinaryOp, UnaryOp};
use stridefuse_ir::text::parse;
use stridefuse_ir::{Bindings, DType, ErrorKind, Op};

#[test]
fn floats() {
    let x = ["f32[6] nan -0 0 -2.5 3.5 -inf"];
    gives("y = sign(a)", &x, "nan -0 0 -1 1 -1");
    gives("y = relu(a)", &x, "nan 0 0 0 3.5 0");
    gives("y = round(a)", &x, "nan -0 0 -2 4 -inf");
    gives("y = leaky_relu(a, slope=0.5)", &x, "nan -0 0 -1.25 3.5 -inf");
    gives("y = clamp(a, 0, 1)", &x, "nan 0 0 0 1 0");
    gives("y = min(0, a)", &x, "nan -0 0 -2.5 0 -inf");
    gives("y = ne(a, 0)", &x, "1 0 0 1 1 1");
    gives("y = ge(a, 0)", &x, "0 1 1 0 1 0");
    gives("m = is_nan(a); y = select(m, 7, a)", &x, "7 -0 0 -2.5 3.5 -inf");
    gives("y = rsqrt(a)", &["f32[3] -0 4 inf"], "-inf 0.5 0");
    gives("y = fma(a, a, -16785408)", &["f32[] 4097"], "1");
    for op in ["silu", "gelu", "gelu_tanh"] {
        gives(&format!("y = {op}(a)"), &["f64[5] -inf inf nan -0 -1e300"], "-0 inf nan -0 -0");
    }
    gives("y = softplus(a)", &["f32[4] -inf inf nan 1000"], "0 inf nan 1000");
    gives("y = gelu(a)", &["f32[2] -5.5 -6"], "-1.0444259e-7 -5.9195259e-9");
    gives("y = acosh(a)", &["f32[3] -1e4 -1e30 1"], "nan nan 0");

    let pairs = ["f64[7] 7 -7 6 1 -1 0 1", "f64[7] -2 2 -3 0 inf -5 0.1"];
    gives("y = floor_div(a, b)", &pairs, "-4 -4 -2 inf -1 -0 9");
    gives("y = mod(a, b)", &pairs, "-1 1 -0 nan inf -0 0.09999999999999995");
    gives("y = rem(a, b)", &pairs, "1 -1 0 nan -1 0 0.09999999999999995");
}

#[test]
fn integers() {
    let pairs = ["i8[6] -128 5 -7 7 -1 3", "i8[6] -1 0 2 -2 -3 8"];
    gives("y = div(a, b)", &pairs, "-128 0 -3 -3 0 0");
    gives("y = rem(a, b)", &pairs, "0 0 -1 1 -1 3");
    gives("y = floor_div(a, b)", &pairs, "-128 0 -4 -4 0 0");
    gives("y = mod(a, b)", &pairs, "0 0 1 -1 -1 3");
    gives("y = pow(a, b)", &pairs, "0 1 49 0 -1 -95");
    gives("y = shl(a, b)", &pairs, "0 5 -28 0 0 0");
    gives("y = shr(a, b)", &pairs, "-1 5 -2 0 -1 0");
    gives("y = abs(a)", &pairs, "-128 5 7 7 1 3");
    gives("y = fma(a, b, 1)", &pairs, "-127 1 -13 -13 4 25");
    gives("y = mul(a, a)", &["u64[] 18446744073709551615"], "1");
    gives("y = shr(a, 63)", &["u64[] 18446744073709551615"], "1");
    gives("y = not(a)", &["bool[2] 0 1"], "1 0");
    gives("y = lt(a, true)", &["bool[2] 0 1"], "1 0");
}

#[test]
fn every_elementwise_op_runs_on_every_dtype_that_it_takes() {
    let ops = UnaryOp::ALL.iter().map(|&op| (Op::Unary(op), "a"));
    for (op, operands) in ops.chain(BinaryOp::ALL.iter().map(|&op| (Op::Binary(op), "a, b"))) {
        for &dtype in DType::ALL {
            let (low, high) = dtype.integer_range().unwrap_or((-1, 2));
            let inputs = ["3, 1", "3"].map(|shape| format!("{dtype}[{shape}] {low} 0 {high}"));
            let body = format!("y = {}({operands}); output y", op.name());
            let result = evaluate(&body, &[&inputs[0], &inputs[1]]);
            assert_eq!(result.is_ok(), op.domain().contains(dtype), "{body} on {dtype}");
        }
    }
}

#[test]
fn casts_round_once() {
    gives(
        "y = cast(a, to=f16)",
        &["f64[4] 2047.4999999850988 1.000488519668579 1e300 -1e-300"],
        "2047 1.0009765625 inf -0",
    );
    gives("y = cast(a, to=bf16)", &["i64[] -1157425104234217473"], "-1161928703861587968");
    gives("y = cast(a, to=i8)", &["f32[4] nan -inf 300 -1.9"], "0 -128 127 -1");
    gives("y = cast(a, to=u8)", &["i32[2] -1 257"], "255 1");
    gives("y = cast(a, to=bool)", &["f32[3] nan -0 0.5"], "1 0 1");
    let x = ["bf16[] 1.0078125"];
    gives("s = mul(a, a); y = cast(s, to=f32)", &x, "1.01568603515625");
    gives("y = mul(a, a)", &x, "1.015625");
    gives("i = iota(length=2050, dtype=f16); y = slice(i, axis=0, start=-2)", &[], "2048 2048");
}

#[test]
fn views() {
    let x = ["i32[2, 3] 0 1 2 3 4 5"];
    gives("t = reshape(a, shape=[1, 2, 3]); y = permute(t, axes=[2, 0, 1])", &x, "0 3 1 4 2 5");
    gives("y = flip(a, axis=0)", &x, "3 4 5 0 1 2");
    gives("y = slice(a, axis=-1, step=-2)", &x, "2 0 5 3");
    gives("y = slice(a, axis=1, step=-9223372036854775808)", &x, "2 5");
    gives("t = slice(a, axis=1, start=-1); y = concat(t, a)", &x, "2 0 1 2 5 3 4 5");
    gives("y = broadcast(a, shape=[2, 2, 2])", &["i32[2, 1] 1 2"], "1 1 2 2 1 1 2 2");
    gives("y = gather(a, b)", &[x[0], "u8[2, 1] 1 0"], "3 4 5 0 1 2");
}

#[test]
fn rows() {
    gives("y = sum(a, axis=0)", &["u8[2, 2] 200 1 100 2"], "44 3");
    gives("y = sum(a)", &["f64[3, 3] 1e30 1 -1e30 1e308 1e308 -1e308 -0 -0 -0"], "1 1e308 0");
    gives("y = sum(a)", &["f32[2, 0]"], "0 0");
    gives("y = mean(a)", &["f32[2, 0]"], "nan nan");
    gives("y = amax(a)", &["f32[2, 2] -0 0 nan 1"], "0 nan");
    gives(
        "y = softmax(a, axis=0)",
        &["f32[3, 2] -inf -inf 9 -inf 9 -inf"],
        "0 nan 0.5 nan 0.5 nan",
    );
    gives("y = rms_norm(a, b, eps=0)", &["f32[2] -3 3", "f32[2] 1 2"], "-1 2");
    gives("y = layer_norm(a, 2, 1, eps=3)", &["f32[2, 2] 40000 40002 5 5"], "0 2 1 1");
}

#[test]
fn rope() {
    let quarter = ["f32[1, 5] 1 2 3 4 5", "f32[2] 0 0", "f32[2] 1 1"];
    gives("y = rope(a, b, c, pairing=half)", &quarter, "-3 -4 1 2 5");
    gives("y = rope(a, b, c, pairing=interleaved, start=1, inverse=true)", &quarter, "1 3 -2 5 -4");
    let x = ["f32[1, 4] 1 1 0 0", "i32[2, 1] 0 131071"];
    gives(
        "y = rope_at(a, 131071, pairing=half)",
        &x,
        "-0.8179834993879491 -0.7863836902572383 -0.5752416837547893 -0.6177383683222274",
    );
    gives(
        "y = rope_at(a, b, pairing=half, sections=[1, 1], attention_factor=2)",
        &x,
        "2 -1.5727673805144766 0 -1.2354767366444548",
    );
    gives(
        "y = rope_at(a, 16777217, pairing=half, frequencies=[1], angles=f32)",
        &["f64[2] 1 0"],
        &format!("{} {}", libm::cos(16777216.0), libm::sin(16777216.0)),
    );
}

#[test]
fn stores_follow_every_read() {
    let x = ["i32[2, 2] 1 2 3 4", "i64[2] 1 0"];
    gives("t = permute(a, axes=[1, 0]); store(t, a)", &x, "1 3 2 4");
    gives("store(a, a, axis=1, rows=b)", &x, "2 1 4 3");
    gives(
        "f = flip(a, axis=0); t = slice(a, axis=0, stop=1); store(a, 9); store(f, t, axis=0, offset=0)",
        &x,
        "9 9 1 2",
    );
    gives("t = mul(a, a); store(a, t)", &["bf16[] 1.0078125"], "1.015625");
}

#[test]
fn bad_indices_are_refused_even_without_elements() {
    for (body, indices) in [
        ("y = gather(a, b); output y", "i8[1] -1"),
        ("y = gather(a, b); output y", "u64[1] 2"),
        ("store(a, a, axis=0, offset=b)", "i8[] 1"),
        ("store(a, a, axis=0, offset=b)", "i8[] -1"),
        ("store(a, a, axis=0, rows=b)", "i8[2] 1 1"),
        ("store(a, a, axis=0, rows=b)", "i8[2] 0 2"),
    ] {
        for table in ["f32[2, 1] 1 2", "f32[2, 0]"] {
            assert_eq!(evaluate(body, &[table, indices]).unwrap_err().kind(), ErrorKind::Index);
        }
    }
}

#[test]
fn bad_calls_are_refused() {
    let graph = parse("x = input f32[2]\noutput x").unwrap();
    let kind = |inputs| run(&graph, &Bindings::default(), inputs).unwrap_err().kind();
    assert_eq!(kind(vec![]), ErrorKind::Call);
    assert_eq!(kind(vec![array(DType::F64, &[2], "1 2")]), ErrorKind::DType);
    assert_eq!(kind(vec![array(DType::F32, &[1], "1")]), ErrorKind::Shape);
    assert_eq!(kind(vec![array(DType::F32, &[2], "1")]), ErrorKind::Shape);
    let huge = evaluate("y = broadcast(1, shape=[72057594037927936]); output y", &[]);
    assert_eq!(huge.unwrap_err().kind(), ErrorKind::Memory);
}
