//! Gradients against central differences, in f64.

use fastrand::Rng;
use stridefuse::{Backend, DType, ErrorKind, Graph, Program, Tensor};
use stridefuse_tests::{BINARY_OPS, UNARY_OPS, assert_backends_agree, compile_for, views};

const STEP: f64 = 1e-6;

/// Floats from 0.1 to 0.9, where every function is smooth, and small integers.
fn tensor(dtype: DType, shape: &[usize], rng: &mut Rng) -> Tensor {
    let count = 0..shape.iter().product::<usize>();
    match dtype {
        DType::F64 => {
            Tensor::from_slice(&count.map(|_| 0.1 + 0.8 * rng.f64()).collect::<Vec<_>>(), shape)
        }
        _ => Tensor::from_slice(&count.map(|_| rng.i32(0..50)).collect::<Vec<_>>(), shape),
    }
    .unwrap()
}

/// The outputs' inner product with `weights`.
fn loss(forward: &Program, inputs: &[Tensor], weights: &[Tensor]) -> f64 {
    let dot = |(output, weight): (&Tensor, &Tensor)| -> f64 {
        output
            .as_slice::<f64>()
            .unwrap()
            .iter()
            .zip(weight.as_slice::<f64>().unwrap())
            .map(|(a, b)| a * b)
            .sum()
    };
    forward.eval(&views(inputs)).unwrap().iter().zip(weights).map(dot).sum()
}

#[track_caller]
fn assert_gradient(text: &str, dims: &[(&str, usize)]) {
    let rng = &mut Rng::with_seed(7);
    let forward = compile_for(text, Backend::Interpreter);
    let shapes = forward.shapes(dims).unwrap();
    let ports = forward.inputs().iter().zip(&shapes.inputs);
    let mut inputs: Vec<_> = ports.map(|(port, shape)| tensor(port.dtype(), shape, rng)).collect();
    let weights: Vec<_> =
        shapes.targets.iter().map(|shape| tensor(DType::F64, shape, rng)).collect();
    let floats: Vec<_> =
        (0..inputs.len()).filter(|&input| inputs[input].dtype() == DType::F64).collect();

    let names: Vec<_> = floats.iter().map(|&input| forward.inputs()[input].name()).collect();
    let backward = Graph::parse(text).unwrap().gradient(&names).unwrap().to_string();
    let program = compile_for(&backward, Backend::Auto);
    let all: Vec<_> = inputs.iter().chain(&weights).map(Tensor::view).collect();
    program.check(&all, &[]).unwrap_or_else(|error| panic!("{error}\n{backward}"));
    let gradients = program.eval(&all).unwrap();

    for (input, gradient) in floats.into_iter().zip(gradients) {
        assert_eq!(gradient.shape(), inputs[input].shape(), "{backward}");
        for (at, &found) in gradient.as_slice::<f64>().unwrap().iter().enumerate() {
            let centre = inputs[input].as_slice::<f64>().unwrap()[at];
            let [above, below, _] = [STEP, -STEP, 0.0].map(|step| {
                inputs[input].as_mut_slice().unwrap()[at] = centre + step;
                loss(&forward, &inputs, &weights)
            });
            let expected = (above - below) / (2.0 * STEP);
            assert!(
                (found - expected).abs() <= 1e-6 * expected.abs().max(1.0),
                "input {input}[{at}]: {found} for {expected}\n{backward}"
            );
        }
    }
}

#[test]
fn unary_ops() {
    for op in
        UNARY_OPS.iter().filter(|op| !["is_nan", "is_inf", "not", "stop_gradient"].contains(op))
    {
        let shift = match *op {
            "acosh" => 1.0,
            "sqrt" | "rsqrt" | "log" | "log2" | "recip" => 0.0,
            _ => -0.5,
        };
        assert_gradient(
            &format!("x = input f64[9]\ns = add(x, {shift})\ny = {op}(s)\noutput y"),
            &[],
        );
    }
}

#[test]
fn ops_of_several_operands_that_broadcast() {
    let inputs = "a = input f64[3, 1, 4]\nb = input f64[2, 1]\nc = input f64[]\nless = lt(a, b)\n";
    let binary = BINARY_OPS.iter().take_while(|op| **op != "eq").map(|op| format!("{op}(a, b)"));
    let ternary = [
        "select(less, a, c)",
        "select(less, c, b)",
        "fma(a, b, c)",
        "clamp(a, b, c)",
        "clamp(b, c, a)",
        "cast(a, to=f64)",
    ];
    for op in binary.chain(ternary.map(String::from)) {
        assert_gradient(&format!("{inputs}y = {op}\noutput y"), &[]);
    }
}

#[test]
fn views_reductions_and_rope_with_numbers_or_names_for_sizes() {
    let ops = [
        "reshape(x, shape=[-1, 2])",
        "permute(x, axes=[2, 0, 1])",
        "flip(x, axis=1)",
        "broadcast(w, shape=[2, m, 8])",
        "slice(x, axis=1, start=1, step=2)",
        "slice(x, axis=2, start=-2, step=-3)",
        "slice(x, axis=0, start=9)",
        "concat(x, tail, x, axis=1)",
        "mul(tail, head)",
        "mul(x, other)",
        "sum(x, axis=1)",
        "mean(x, axis=1)",
        "mean(tail, axis=1)",
        "amax(x, axis=0)",
        "amin(x, axis=-1)",
        "sum(x, axes=[0, 2])",
        "mean(tail, axes=[1, 2])",
        "amax(x, axes=[0, 1])",
        "prod(tail, axes=[0, 1])",
        "prod(sparse, axis=1)",
        "var(tail, axes=[1, 2], correction=1)",
        "logsumexp(x, axes=[0, 1])",
        "log_softmax(tail, axis=1)",
        "cumsum(tail, axis=1)",
        "cumprod(tail, axis=1)",
        "cumprod(sparse, axis=1)",
        "cummax(x, axis=1)",
        "cummin(x, axis=0)",
        "unsqueeze(tail, axis=1)",
        "squeeze(first, axis=1)",
        "pad(tail, scalar, axis=1, before=2, after=1)",
        "pad(tail, axis=1, before=2, after=3, mode=edge)",
        "pad(tail, axis=1, before=7, after=1, mode=reflect)",
        "pad(x, axis=-1, before=1, after=9, mode=wrap)",
        "windows(x, axis=1, size=2, step=1)",
        "windows(x, axis=2, size=3, step=2)",
        "gather(x, few_rows, axis=1)",
        "take_along(x, picks, axis=1)",
        "take_along(first, picks, axis=2)",
        "index_add(x, few_rows, w, axis=1)",
        "scatter_add(x, picks, x, axis=1)",
        "scatter(tail, picks, x, axis=1)",
        "softmax(tail, axis=1)",
        "rms_norm(tail, w, eps=0.1)",
        "layer_norm(x, w, w, eps=0.1)",
        "rope(x, cos, sin, pairing=half, start=1)",
        "rope(x, cos, sin, pairing=interleaved, inverse=true)",
        "rope(x, few, few, pairing=half, start=1)",
        "rope(x, few, few, pairing=interleaved, start=2)",
        "rope_at(x, p, pairing=interleaved, dim=4, start=2, attention_factor=1.5)",
    ];
    let inputs = "x = input f64[2, m, 8]\nw = input f64[8]\nother = input f64[k, 1]\ncos = input f64[m, 3]\n\
        sin = input f64[m, 3]\nfew = input f64[m, k]\np = input i32[m]\ntail = slice(x, axis=1, start=1)\nhead = slice(x, axis=1, stop=-1)\n\
        first = slice(x, axis=1, stop=1)\nscalar = input f64[]\nfew_rows = mod(p, 2)\npicks = reshape(few_rows, shape=[1, -1, 1])\n\
        large = gt(x, 0.3)\nsparse = select(large, x, 0)\n";
    for op in ops {
        let text = format!("{inputs}v = {op}\ny = mul(v, v)\noutput y");
        assert_gradient(&text, &[("m", 4), ("k", 1)]);
        assert_gradient(&text, &[("m", 3), ("k", 3)]);
        assert_gradient(
            &text
                .replace("m,", "5,")
                .replace("[m]", "[5]")
                .replace("[k", "[5")
                .replace("k]", "2]")
                .replace("su5", "sum"),
            &[],
        );
    }
}

#[test]
fn outputs_add_up_and_a_gradient_has_a_gradient() {
    let text = "x = input f64[6]\nlow = slice(x, axis=0, step=2)\ns = sin(low)\ny = concat(s, x)\nz = exp(x)\noutput y, z, x";
    assert_gradient(text, &[]);
    assert_gradient(
        &Graph::parse("x = input f64[6]\nh = slice(x, axis=0, step=2)\ny = tanh(h)\noutput y")
            .unwrap()
            .gradient(&["x"])
            .unwrap()
            .to_string(),
        &[],
    );
}

#[test]
fn backward_passes_fuse_and_keep_16_bit_dtypes() {
    let swiglu = "gate = input bf16[8, 96]\nup = input bf16[8, 96]\na = silu(gate)\ny = mul(a, up)\noutput y";
    let rope = "x = input f16[4, 9, 64]\ncos = input f32[9, 32]\nsin = input f32[9, 32]\ny = rope(x, cos, sin, pairing=half)\noutput y";
    let softmax = "x = input f32[300, 200]\ny = softmax(x)\noutput y";
    for (text, wrt) in [(swiglu, &["gate", "up"][..]), (rope, &["x"]), (softmax, &["x"])] {
        let backward = Graph::parse(text).unwrap().gradient(wrt).unwrap();
        let explanation = backward.compile().unwrap().explain(&[]).unwrap();
        assert_eq!((explanation.kernels(), explanation.temporary_bytes()), (1, 0), "{explanation}");
        assert_backends_agree(&backward.to_string(), &[], 1);
    }
    let tables = Graph::parse(rope).unwrap().gradient(&["x", "sin"]).unwrap().compile().unwrap();
    assert_eq!(
        tables.targets().iter().map(|port| (port.name(), port.dtype())).collect::<Vec<_>>(),
        [("x.grad", DType::F16), ("sin.grad", DType::F32)]
    );
}

#[test]
fn what_has_no_gradient_is_named() {
    let refusal = |text: &str, wrt: &str| Graph::parse(text).unwrap().gradient(&[wrt]).unwrap_err();
    let part = "t = input f32[4]\ni = input i32[2]\nrows = part(t, i)\ny = neg(rows)\noutput y";
    let error = refusal(part, "t");
    assert_eq!(
        (error.kind(), error.subject(), error.found()),
        (ErrorKind::Graph, Some("`rows` (part)"), "`part`")
    );
    assert_eq!(refusal(part, "i").found(), "`i`");
    assert_eq!(refusal("x = input f32[2]\ny = neg(x)\nstore(x, y)", "x").found(), "`store`");
}

#[test]
fn products_of_vectors_matrices_and_batches() {
    let shapes = ["k", "2, k", "n, 1, 2, k"].into_iter();
    for (a, b) in shapes.flat_map(|a| ["k", "k, 3", "2, k, n"].map(|b| (a, b))) {
        let text = format!("a = input f64[{a}]\nb = input f64[{b}]\ny = matmul(a, b)\noutput y");
        assert_gradient(
            &text,
            &[("k", 9), ("n", 2)][..1 + usize::from([a, b].concat().contains('n'))],
        );
    }
}
