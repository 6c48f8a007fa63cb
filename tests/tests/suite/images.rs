//! What convolution, pooling and resizing give, what they refuse, and how they fuse.

use stridefuse::{
    Backend, Element, ErrorKind, Graph, Interpolation, Layout, Stage, Tensor, ViewMut, Window,
};
use stridefuse_tests::{
    assert_backends_agree, assert_same_bits, backends, compile_for, jits, views,
};

fn tensor<T: Element>(values: &[T], shape: &[usize]) -> Tensor {
    Tensor::from_slice(values, shape).unwrap()
}

/// 1, 2, 3 and so on.
fn counting(shape: &[usize]) -> Tensor {
    tensor(&Vec::from_iter((1..=shape.iter().product()).map(|k: usize| k as f32)), shape)
}

/// The graph of `op`, whose operands are `x` and perhaps `w`.
fn graph_of(op: &str, inputs: &[Tensor]) -> String {
    let declare = |(name, input): (&str, &Tensor)| {
        format!("{name} = input {}{:?}\n", input.dtype(), input.shape())
    };
    let declarations: String = ["x", "w"].into_iter().zip(inputs).map(declare).collect();
    format!("{declarations}y = {op}\noutput y")
}

#[track_caller]
fn assert_gives(op: &str, inputs: &[Tensor], expected: Tensor) {
    let expected = [expected];
    for backend in backends() {
        let found = compile_for(&graph_of(op, inputs), backend).eval(&views(inputs)).unwrap();
        assert_eq!(found[0].shape(), expected[0].shape(), "{op}");
        assert_same_bits(&found, &expected);
    }
}

#[test]
fn each_attribute_moves_the_windows() {
    let gives = |attributes: &str, values: &[f32]| {
        let inputs = [counting(&[1, 1, 5]), tensor(&[1.0f32, 10.0], &[1, 1, 2])];
        assert_gives(
            &format!("conv(x, w{attributes})"),
            &inputs,
            tensor(values, &[1, 1, values.len()]),
        );
    };
    gives("", &[21.0, 32.0, 43.0, 54.0]);
    gives(", stride=2", &[21.0, 43.0]);
    gives(", dilation=3", &[41.0, 52.0]);
    gives(", padding=1, stride=2", &[10.0, 32.0, 54.0]);
    gives(", padding=0, padding_after=2, stride=2", &[21.0, 43.0, 5.0]);
}

#[test]
fn groups_keep_their_channels_apart() {
    let x = || counting(&[1, 4, 1, 1]);
    let expected = tensor(&[5.0f32, 25.0], &[1, 2, 1, 1]);
    assert_gives("conv(x, w, groups=2)", &[x(), counting(&[2, 2, 1, 1])], expected);
    let expected = tensor(&[1.0f32, 4.0, 9.0, 16.0], &[1, 4, 1, 1]);
    assert_gives("conv(x, w, groups=4)", &[x(), counting(&[4, 1, 1, 1])], expected);
}

#[test]
fn a_transposed_convolution_spreads_each_pixel() {
    let inputs = [counting(&[1, 1, 2]), tensor(&[1.0f32, 10.0, 100.0], &[1, 1, 3])];
    let expected = tensor(&[1.0f32, 10.0, 102.0, 20.0, 200.0], &[1, 1, 5]);
    assert_gives("conv_transpose(x, w, stride=2)", &inputs, expected);
    let expected = tensor(&[10.0f32, 102.0, 20.0, 200.0], &[1, 1, 4]);
    assert_gives("conv_transpose(x, w, stride=2, padding=1, output_padding=1)", &inputs, expected);
}

#[test]
fn bytes_are_convolved_exactly() {
    let inputs = [tensor(&[u8::MAX; 40 * 3], &[1, 40, 3]), tensor(&[i8::MIN; 40 * 2], &[1, 40, 2])];
    let tap = 40 * 255 * -128;
    assert_gives(
        "conv(x, w, padding=1)",
        &inputs,
        tensor(&[tap, 2 * tap, 2 * tap, tap], &[1, 1, 4]),
    );
}

#[test]
fn the_order_is_that_of_the_manual() {
    const LARGE: f32 = 16_777_216.0;
    // Step `k` is element `k` of the image, which has 300 channels of 4 taps. A 1 that meets 2^24 alone is lost.
    let adds = |terms: &[(usize, f32)], expected: f32| {
        let mut x = vec![0.0; 1200];
        terms.iter().for_each(|&(k, term)| x[k] = term);
        let inputs =
            [tensor(&x, &[1, 300, 2, 2]), tensor(&vec![1.0f32; 16 * 1200], &[16, 300, 2, 2])];
        assert_gives("conv(x, w)", &inputs, tensor(&[expected; 16], &[1, 16, 1, 1]));
    };
    adds(&[(0, LARGE), (1, 1.0), (511, 1.0)], LARGE);
    adds(&[(2, 1.0), (3, 1.0), (4, LARGE)], LARGE + 2.0);
    adds(&[(0, LARGE), (512, 1.0), (1023, 1.0)], LARGE + 2.0);
    adds(&[(0, LARGE), (511, 1.0), (512, 1.0)], LARGE);
    adds(&[(0, LARGE), (1023, 1.0), (1024, 1.0)], LARGE);
}

#[test]
fn the_order_for_the_weights_is_that_of_the_manual() {
    const LARGE: f32 = 16_777_216.0;
    let text = "x = input f32[2, 1, 8192]\ndy = input f32[2, 1, 8192]\nw = input f32[1, 1, 1]
        y = conv_weights(x, dy, w)\noutput y";
    let ones = tensor(&vec![1.0f32; 2 * 8192], &[2, 1, 8192]);
    let model = tensor(&[0.0f32], &[1, 1, 1]);
    let adds = |terms: &[(usize, f32)], expected: f32| {
        let mut x = vec![0.0; 2 * 8192];
        terms.iter().for_each(|&(window, term)| x[window] = term);
        let x = tensor(&x, &[2, 1, 8192]);
        for backend in backends() {
            let found = compile_for(text, backend).eval(&[x.view(), ones.view(), model.view()]);
            assert_same_bits(&found.unwrap(), &[tensor(&[expected], &[1, 1, 1])]);
        }
    };
    adds(&[(0, LARGE), (512, 1.0), (513, 1.0)], LARGE + 2.0);
    adds(&[(0, LARGE), (512, 1.0), (4095, 1.0)], LARGE);
    adds(&[(0, LARGE), (4096, 1.0), (8191, 1.0)], LARGE + 2.0);
    // Blocks 1 and 3 meet before they meet block 0.
    adds(&[(0, LARGE), (4096, 1.0), (12288, 1.0)], LARGE + 2.0);
    adds(&[(0, LARGE), (4096, 1.0), (8192, 1.0)], LARGE);
}

#[test]
fn an_image_has_the_same_bits_in_any_batch() {
    let text = "x = input f32[n, 24, 9, 7]\nw = input f32[40, 24, 3, 3]\ny = conv(x, w, padding=1)\noutput y";
    let mut rng = fastrand::Rng::with_seed(0);
    let x = Vec::from_iter((0..5 * 24 * 63).map(|_| rng.f32() - 0.5));
    let w = tensor(&Vec::from_iter((0..40 * 24 * 9).map(|_| rng.f32() - 0.5)), &[40, 24, 3, 3]);
    for backend in backends() {
        let program = compile_for(text, backend);
        let all = program.eval(&[tensor(&x, &[5, 24, 9, 7]).view(), w.view()]).unwrap();
        let last =
            program.eval(&[tensor(&x[4 * 24 * 63..], &[1, 24, 9, 7]).view(), w.view()]).unwrap();
        assert_eq!(
            all[0].as_slice::<f32>().unwrap()[4 * 40 * 63..],
            *last[0].as_slice::<f32>().unwrap()
        );
    }
}

#[test]
fn layers_of_real_sizes_agree_on_every_backend() {
    let layers = [
        ("f32[1, 3, 33, 31]", "f32[24, 3, 7, 7]", "conv(x, w, stride=2, padding=3)"),
        ("f32[2, 160, 7, 7]", "f32[72, 160, 3, 3]", "conv(x, w, padding=1)"),
        ("f32[1, 48, 15, 14]", "f32[48, 1, 5, 5]", "conv(x, w, groups=48, padding=2, stride=2)"),
        ("f64[1, 20, 4, 5, 6]", "f64[18, 10, 2, 3, 1]", "conv(x, w, groups=2, dilation=[2, 1, 1])"),
        ("f32[1, 32, 40]", "f32[32, 16, 8]", "conv_transpose(x, w, stride=4, padding=2)"),
    ];
    for (seed, (x, w, op)) in (0..).zip(layers) {
        assert_backends_agree(
            &format!("x = input {x}\nw = input {w}\ny = {op}\noutput y"),
            &[],
            seed,
        );
    }
}

#[test]
fn gradients_are_the_sums_that_they_should_be() {
    let inputs = [counting(&[1, 1, 5]), tensor(&[1.0f32, 10.0], &[1, 1, 2])];
    let graph = Graph::parse(&graph_of("conv(x, w, stride=2)", &inputs)).unwrap();
    let backward = graph.gradient(&["x", "w"]).unwrap().to_string();
    let dy = tensor(&[1.0f32, 100.0], &[1, 1, 2]);
    let expected = [
        tensor(&[1.0f32, 10.0, 100.0, 1000.0, 0.0], &[1, 1, 5]),
        tensor(&[301.0f32, 402.0], &[1, 1, 2]),
    ];
    for backend in backends() {
        let found =
            compile_for(&backward, backend).eval(&[inputs[0].view(), inputs[1].view(), dy.view()]);
        assert_same_bits(&found.unwrap(), &expected);
    }
}

#[test]
fn the_padding_never_wins_and_counts_if_asked() {
    let x = [tensor(&[-1.0f32, -5.0, -3.0], &[1, 1, 3])];
    let gives = |op: &str, values: [f32; 2]| assert_gives(op, &x, tensor(&values, &[1, 1, 2]));
    gives("max_pool(x, size=2, stride=2, padding=1)", [-1.0, -3.0]);
    gives("avg_pool(x, size=2, stride=2, padding=1, counts_padding=false)", [-1.0, -4.0]);
    gives("avg_pool(x, size=2, stride=2, padding=1, counts_padding=true)", [-0.5, -4.0]);
}

#[test]
fn resizing_takes_the_places_that_pytorch_takes() {
    let x = tensor(&[0.0f32, 12.0], &[2]);
    let cases = [
        (Interpolation::Nearest, [0.0, 0.0, 12.0, 12.0]),
        (Interpolation::Linear, [0.0, 3.0, 9.0, 12.0]),
        (Interpolation::LinearCorners, [0.0, 4.0, 8.0, 12.0]),
    ];
    for (mode, expected) in cases {
        let graph = Graph::new();
        graph.output("y", graph.input::<f32>("x", ["n"]).resize(0, 4, mode));
        for backend in backends() {
            let found = compile_for(&graph.to_string(), backend).eval(&[x.view()]).unwrap();
            assert_eq!(found[0].as_slice::<f32>().unwrap(), expected, "{mode:?}");
        }
    }
}

#[test]
fn shapes_that_do_not_fit_say_why() {
    let refuses = |x: &str, w: &str, attributes: &str, words: &str| {
        let text =
            format!("x = input f32{x}\nw = input f32{w}\ny = conv(x, w{attributes})\noutput y");
        let error = Graph::parse(&text).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    };
    refuses("[1, 3]", "[4, 3]", "", "one to three spatial axes");
    refuses("[1, 3, 8]", "[4, 3, 3, 3]", "", "operands of one rank");
    refuses("[1, 5, 8]", "[4, 3, 3]", "", "3 channels");
    refuses("[1, 6, 8]", "[5, 3, 3]", ", groups=2", "2 whole groups");
    refuses("[1, 3, 4]", "[4, 3, 3]", ", dilation=2", "the kernel's 5");
    refuses("[1, 3, 8]", "[4, 3, 3]", ", stride=0", "`stride` in 1..");
    refuses("[1, 3, 8]", "[4, 3, 3]", ", stride=[1, 2]", "one for each of 1 spatial axes");

    let named = "x = input f32[1, 1, n]\nw = input f32[1, 1, 3]\ny = conv(x, w)\noutput y";
    let inputs = [counting(&[1, 1, 2]), counting(&[1, 1, 3])];
    for backend in backends() {
        assert_eq!(
            compile_for(named, backend).eval(&views(&inputs)).unwrap_err().kind(),
            ErrorKind::Shape
        );
    }
}

#[test]
fn a_residual_block_holds_no_matrix_of_windows() {
    const IMAGE_BYTES: usize = 64 * 56 * 56 * 4;
    let graph = Graph::new();
    let x = graph.input::<f32>("x", (1, 64, 56, 56));
    let layer = |x, number: usize| {
        let weights = graph.input::<f32>(&format!("weights{number}"), (64, 64, 3, 3));
        let bias = graph.input::<f32>(&format!("bias{number}"), (64, 1, 1));
        stridefuse::Value::conv(x, weights, &Window::new().padding(1), 1) + bias
    };
    graph.output("y", (layer(layer(x, 1).relu(), 2) + x).relu());
    let plan = compile_for(&graph.to_string(), Backend::Auto).explain(&[]).unwrap();
    assert!(plan.scratch_bytes() < 3 * IMAGE_BYTES, "{plan}");
    assert_eq!(plan.stage(Stage::Loops).unwrap().matches("a band of pixels").count(), 2);
}

#[test]
fn a_transposed_convolution_moves_no_weight_by_itself() {
    for stride in [1, 2] {
        let text = format!(
            "x = input f32[2, 64, 8, 8]\nw = input f32[64, 48, 3, 3]
            y = conv_transpose(x, w, stride={stride})\noutput y"
        );
        let plan = compile_for(&text, Backend::Auto).explain(&[]).unwrap().to_string();
        assert!(!plan.contains("each element of w moves by itself"), "{plan}");
        assert_backends_agree(&text, &[], stride);
    }
}

#[test]
fn channels_last_outputs_need_no_temporary_beside_them() {
    let text = "x = input f32[4, 20, 20, 16]\nw = input f32[16, 16, 3, 3]
        images = permute(x, axes=[0, 3, 1, 2])\na = conv(images, w, padding=1)\nb = relu(a)\nc = conv(b, w)
        output a\noutput b\noutput c";
    let inputs = [counting(&[4, 20, 20, 16]), counting(&[16, 16, 3, 3])];
    let inputs = [inputs[0].view(), inputs[1].view()];
    let expected = compile_for(text, Backend::Interpreter).eval(&inputs).unwrap();
    for backend in jits() {
        let program = compile_for(text, backend);
        assert_eq!(program.output_orders(&inputs, &[]).unwrap(), [[0, 2, 3, 1]; 3]);
        let mut outputs = [20, 20, 18].map(|side| (side, vec![0.0f32; 4 * side * side * 16]));
        let mut targets = outputs.each_mut().map(|(side, memory)| {
            let layout = Layout::contiguous(&[4, *side, *side, 16]).unwrap();
            ViewMut::strided(memory, layout.permute(&[0, 3, 1, 2]).unwrap()).unwrap()
        });
        assert_eq!(program.explain_call(&inputs, &targets).unwrap().temporary_bytes(), 0);
        program.run(&inputs, &mut targets).unwrap();
        let found = targets.map(|target| target.view().to_tensor().unwrap());
        assert_same_bits(&found, &expected);
    }
}
