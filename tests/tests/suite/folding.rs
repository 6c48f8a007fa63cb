//! Constants that are folded and packed once give the same bits, and are never stale.

use stridefuse::{Backend, BlockFormat, ErrorKind, Stage, Tensor, View};
use stridefuse_tests::{assert_same_bits, backends, compile_for, jits, seeded_floats};

const LAYERS: &str = "x = input f32[n, 5, 6, 7]
    kernel = input f32[24, 5, 3, 3]
    variance = input f32[24, 1, 1]
    weights = input f32[40, 480]
    features = conv(x, kernel)
    magnitude = abs(variance)
    scale = rsqrt(magnitude)
    scaled = mul(features, scale)
    flat = reshape(scaled, shape=[n, 480])
    columns = permute(weights, axes=[1, 0])
    y = matmul(flat, columns)
    output y";

fn constants(seed: u64) -> [Tensor; 3] {
    [
        seeded_floats(&[24, 5, 3, 3], seed),
        seeded_floats(&[24, 1, 1], seed),
        seeded_floats(&[40, 480], seed),
    ]
}

#[test]
fn a_folded_program_gives_the_same_bits_for_any_batch() {
    let [kernel, variance, weights] = constants(0);
    for backend in jits() {
        let program = compile_for(LAYERS, backend);
        let folded = program
            .fold(&[None, Some(kernel.view()), Some(variance.view()), Some(weights.view())])
            .unwrap();
        assert_eq!(folded.needed_inputs(), [0]);
        for batch in [0, 1, 3, 13, 100] {
            let x = seeded_floats(&[batch, 5, 6, 7], 1);
            let expected =
                program.eval(&[x.view(), kernel.view(), variance.view(), weights.view()]).unwrap();
            assert_same_bits(&folded.eval_updating(&[x.view()], &mut []).unwrap(), &expected);
        }
    }
}

#[test]
fn the_interpreter_checks_every_kind_of_packed_weights() {
    let text = "x = input f32[15, 64]\nimage = input f32[2, 6, 5, 5]\nw = input f32[61, 19]
        kernel = input f32[20, 3, 2, 3]\nraw = input f32[9, 17]
        start = slice(x, axis=1, stop=61)\nfloats = matmul(start, w)
        features = conv(image, kernel, groups=2)
        scaled = mul(w, 99)\nsigned = cast(scaled, to=i8)\nsmall = cast(start, to=u8)
        bytes = matmul(small, signed)
        steps = mul(raw, 1000)\nwhole = cast(steps, to=i32)\nwords = and(whole, 993737531)
        blocks = bitcast(words, to=u8)\nquantized = quantized_linear(x, blocks, format=q8_0)
        output floats\noutput features\noutput bytes\noutput quantized";
    let shapes: [&[usize]; 5] = [&[15, 64], &[2, 6, 5, 5], &[61, 19], &[20, 3, 2, 3], &[9, 17]];
    let tensors = shapes.map(|shape| seeded_floats(shape, 0));
    let views = tensors.each_ref().map(Tensor::view);
    let constants = Vec::from_iter((0..5).map(|place| (place >= 2).then(|| views[place].clone())));
    for backend in jits() {
        let folded = compile_for(text, backend).fold(&constants).unwrap();
        let inputs = folded.all_inputs(&views[..2]).unwrap();
        let plan = folded.program().explain(&[]).unwrap();
        assert_eq!(plan.stage(Stage::Graph).unwrap().matches("unpacked(").count(), 4);
        folded.program().check(&inputs, &[]).unwrap();
    }
}

#[test]
fn packed_blocks_give_the_same_bits_for_any_rows() {
    use BlockFormat::{Q4_0, Q4_1, Q4K, Q5_0, Q5_1, Q5K, Q6K, Q8_0};
    let small = [(Q8_0, 3), (Q4_0, 1024), (Q4_1, 3), (Q5_0, 2), (Q5_1, 5)];
    let large = [(Q4K, 3), (Q5K, 1), (Q6K, 2), (Q6K, 128)];
    for (format, count) in small.into_iter().chain(large) {
        let shape = [37, count * format.bytes()];
        // With bit 6 of each byte clear, every scale is finite.
        let mut rng = fastrand::Rng::with_seed(0);
        let bytes = Vec::from_iter((0..shape[0] * shape[1]).map(|_| rng.u8(..) & 0xbf));
        let blocks = View::new(&bytes, &shape).unwrap();
        let inner = count * format.elements();
        let text = format!(
            "x = input f32[n, {inner}]\nblocks = input u8{shape:?}
            y = quantized_linear(x, blocks, format={})\noutput y",
            format.name()
        );
        for backend in jits() {
            let program = compile_for(&text, backend);
            let folded = program.fold(&[None, Some(blocks.clone())]).unwrap();
            assert_eq!(folded.needed_inputs(), [0]);
            for rows in [1, 4, 6, 7, 21] {
                let x = seeded_floats(&[rows, inner], 1);
                let expected = program.eval(&[x.view(), blocks.clone()]).unwrap();
                assert_same_bits(&folded.eval_updating(&[x.view()], &mut []).unwrap(), &expected);
            }
            let x = seeded_floats(&[1, inner], 1);
            folded.program().check(&folded.all_inputs(&[x.view()]).unwrap(), &[]).unwrap();
        }
    }
}

#[test]
fn a_call_neither_packs_nor_computes_constants() {
    let [kernel, variance, weights] = constants(0);
    let program = compile_for(LAYERS, Backend::Auto);
    let folded = program
        .fold(&[None, Some(kernel.view()), Some(variance.view()), Some(weights.view())])
        .unwrap();
    let x = seeded_floats(&[20, 5, 6, 7], 1);
    let mut y = seeded_floats(&[20, 40], 2);
    let plan = folded.explain_call(&[x.view()], &[y.view_mut()]).unwrap();
    assert_eq!(plan.stage(Stage::Loops).unwrap().matches("packed ahead").count(), 2);
    assert!(!plan.stage(Stage::Graph).unwrap().contains("rsqrt"));
    assert_eq!(folded.eval_updating(&[], &mut []).unwrap_err().kind(), ErrorKind::Call);
}

#[test]
fn folding_never_spreads_a_constant_out() {
    let text = "x = input f32[500, 500]\nrow = input f32[500]\ncolumn = input f32[500, 1]
        table = mul(row, column)\ny = add(x, table)\noutput y";
    let row = seeded_floats(&[500], 0);
    let column = seeded_floats(&[500, 1], 1);
    let folded =
        compile_for(text, Backend::Auto).fold(&[None, Some(row.view()), Some(column.view())]);
    assert_eq!(folded.unwrap().bytes(), 0);
}

#[test]
fn calls_by_name_never_use_stale_weights() {
    let x = seeded_floats(&[20, 5, 6, 7], 1);
    let [kernel, variance, weights] = constants(0);
    let [_, _, other_weights] = constants(7);
    for backend in backends() {
        let program = compile_for(LAYERS, backend);
        let expected = |weights: &Tensor| {
            program.eval(&[x.view(), kernel.view(), variance.view(), weights.view()]).unwrap()
        };
        let mut model = program.by_name();
        model.set("kernel", kernel.view()).unwrap();
        model.set("variance", variance.view()).unwrap();
        model.set("weights", weights.view()).unwrap();
        let thrice = |model: &stridefuse::ByName, inputs: &[(&str, View)], weights: &Tensor| {
            for _ in 0..3 {
                assert_same_bits(
                    &Vec::from_iter(model.eval(inputs).unwrap().into_values()),
                    &expected(weights),
                );
            }
        };
        thrice(&model, &[("x", x.view())], &weights);
        thrice(&model, &[("x", x.view()), ("weights", other_weights.view())], &other_weights);
        let earlier = model.clone();
        model.set("weights", other_weights.view()).unwrap();
        thrice(&model, &[("x", x.view())], &other_weights);
        thrice(&earlier, &[("x", x.view())], &weights);
    }
}
