//! A large graph whose calls keep changing a size is planned in parts, and gives what it gives whole.

use fastrand::Rng;
use stridefuse::{Backend, ErrorKind, Options, Program, Result, Stage, Tensor};
use stridefuse_tests::differential::Case;
use stridefuse_tests::{Values, assert_same_bits, compile, compile_for, views, zeros};

/// Three ways to add the row `new#` to `cache#`, and to name its first `length` rows `keys#`.
const REMEMBERING: [&str; 3] = [
    "store(cache#, new#, axis=0, offset=at); all# = stored(cache#); keys# = slice(all#, axis=0, stop=length)",
    "all# = scatter(cache#, place, new#, axis=0); store(cache#, all#); keys# = slice(all#, axis=0, stop=length)",
    "old# = slice(cache#, axis=0, stop=length); keys# = concat(old#, new#, axis=0); store(cache#, new#, axis=0, offset=at)",
];

/// Its values are bf16, so a part that rounded them would show.
fn decoder(remembering: &str) -> String {
    let layer = format!(
        "w# = input bf16[32, 32]; cache# = input bf16[room, 32]; n# = rms_norm(x#, 1); new# = matmul(n#, w#); {remembering}; \
         t# = permute(keys#, axes=[1, 0]); s# = matmul(n#, t#); p# = softmax(s#); m# = matmul(p#, keys#); \
         g# = tanh(m#); x@ = add(x#, g#)"
    );
    let layers =
        (0..30).map(|at| layer.replace('#', &at.to_string()).replace('@', &(at + 1).to_string()));
    let start = "x0 = input bf16[1, 32]; slots = input u8[length]; past = input i32[]; at = add(past, 1); \
                 place = reshape(at, shape=[1, 1])";
    format!("{start}; {}; output x30", Vec::from_iter(layers).join("; ")).replace("; ", "\n")
}

/// The verdict and the targets of a call on random tensors. Scalar integers are `past`.
fn call(program: &Program, dims: &[(&str, usize)], past: Option<i32>) -> (Result<()>, Vec<Tensor>) {
    let (rng, (mut inputs, mut targets)) = (&mut Rng::with_seed(0), zeros(program, dims));
    for tensor in inputs.iter_mut().chain(&mut targets).filter(|tensor| tensor.dtype().is_float()) {
        *tensor = Values::Moderate.tensor(tensor.dtype(), tensor.shape(), rng);
    }
    if let Some(past) = past {
        inputs[2] = Tensor::from_slice(&[past], &[]).unwrap();
    }
    let verdict =
        program.run(&views(&inputs), &mut Vec::from_iter(targets.iter_mut().map(Tensor::view_mut)));
    (verdict, targets)
}

#[test]
fn a_new_length_plans_the_attention_of_one_layer() {
    for text in REMEMBERING.map(decoder) {
        let program = compile(&text, Options::new());
        for length in 10..20 {
            let dims = [("length", length), ("room", 40)];
            let before = program.stats().nodes;
            let whole = compile_for(&text, Backend::Auto);
            let past = Some(length as i32 - 2);
            let [(a, found), (b, expected)] =
                [&program, &whole].map(|each| call(each, &dims, past));
            a.and(b).unwrap();
            assert_same_bits(&found, &expected);
            let planned = program.stats().nodes - before;
            assert!(
                length < 12 || planned * 10 < whole.stats().nodes,
                "{planned} nodes of\n{text}"
            );
        }
    }
}

/// Each layer reads the mask, and all sizes follow the batch and the tokens.
fn encoder() -> String {
    let layer = "w# = input bf16[32, 32]; v# = input f32[32, 32]; q# = matmul(x#, w#); t# = permute(x#, axes=[0, 2, 1]); \
         s# = matmul(q#, t#); b# = add(s#, bias); p# = softmax(b#); m# = matmul(p#, x#); a# = add(x#, m#); \
         n# = rms_norm(a#, 1); h# = matmul(n#, v#); g# = gelu(h#); o# = matmul(g#, v#); r# = add(n#, o#); x@ = rms_norm(r#, 1)";
    let layers =
        (0..12).map(|at| layer.replace('#', &at.to_string()).replace('@', &(at + 1).to_string()));
    let start = "ids = input i32[batch, tokens]; table = input f32[50, 32]; more = input f32[40, 32]; rows = gather(table, ids); \
         places = slice(more, axis=0, stop=tokens); x0 = add(rows, places); \
         mask = input f32[batch, 1, tokens]; top = amax(mask, axis=2); bias = sub(mask, top)";
    format!("{start}; {}; output x12", Vec::from_iter(layers).join("; ")).replace("; ", "\n")
}

#[test]
fn a_new_shape_of_an_encoder_plans_one_layer() {
    let program = compile(&encoder(), Options::new());
    for (number, (batch, tokens)) in
        [(2, 5), (3, 9), (3, 17), (1, 1), (4, 30), (0, 7), (2, 30)].into_iter().enumerate()
    {
        let dims = [("batch", batch), ("tokens", tokens)];
        let before = program.stats().nodes;
        let whole = compile_for(&encoder(), Backend::Auto);
        let [(a, found), (b, expected)] = [&program, &whole].map(|each| call(each, &dims, None));
        a.and(b).unwrap();
        assert_same_bits(&found, &expected);
        let planned = program.stats().nodes - before;
        assert!(number == 0 || planned * 4 < whole.stats().nodes, "{planned} nodes for {dims:?}");
    }
    let plan = program.explain(&[("batch", 2), ("tokens", 30)]).unwrap();
    assert!(plan.stage(Stage::Flow).unwrap().contains("# Part 23"), "{plan}");
    // The layers take turns in the same room.
    assert!(plan.temporary_bytes() < 12 * 2 * 30 * 32 * 4, "{plan}");
}

#[test]
fn an_error_in_the_last_part_names_it_and_leaves_nothing_written() {
    for text in REMEMBERING.map(decoder) {
        let text = text.replace("cache29 = input bf16[room,", "cache29 = input bf16[20,");
        let program = compile(&text, Options::new());
        let dims = |length| [("length", length), ("room", 40)];
        (10..13).for_each(|length| call(&program, &dims(length), Some(5)).0.unwrap());
        let before = program.stats().nodes;
        let [(verdict, targets), (_, untouched)] =
            [30, 99].map(|past| call(&program, &dims(13), Some(past)));
        let error = verdict.unwrap_err();
        assert!(error.kind() == ErrorKind::Index && error.to_string().contains("29`"), "{error}");
        assert!(program.stats().nodes - before < 150);
        assert_same_bits(&targets, &untouched);
    }
}

/// Random graphs are too small to be cut, so each gets a long chain beside it.
#[test]
fn random_graphs_give_the_same_in_parts() {
    let links = (0..400).map(|at| format!("ballast{} = neg(ballast{at})\n", at + 1));
    let ballast =
        format!("\nballast0 = input f32[]\n{}output ballast400", String::from_iter(links));
    let seeds = std::env::var("STRIDEFUSE_CUT_GRAPHS").map_or(250, |count| count.parse().unwrap());
    let mut cut = 0;
    for case in (0..seeds).map(Case::random) {
        let text = case.graph + &ballast;
        let program = compile_for(&text, Backend::Auto);
        let mut dims: Vec<_> =
            case.calls[0].dims.iter().map(|(name, size)| (&**name, *size % 40)).collect();
        for step in 0..3 * usize::from(!dims.is_empty()) {
            dims[0].1 += step;
            let is_small = |shape: &Vec<usize>| shape.iter().product::<usize>() < 50_000;
            if !program
                .shapes(&dims)
                .is_ok_and(|all| all.inputs.iter().chain(&all.targets).all(is_small))
            {
                continue;
            }
            let before = program.stats().nodes;
            let whole = compile_for(&text, Backend::Auto);
            let [(a, found), (b, expected)] =
                [&program, &whole].map(|each| call(each, &dims, None));
            assert_eq!(a.map_err(|error| error.kind()), b.map_err(|error| error.kind()), "{text}");
            assert_same_bits(&found, &expected);
            cut += u64::from((1..400).contains(&(program.stats().nodes - before)));
        }
    }
    assert!(cut > seeds / 10, "{cut}");
}

#[test]
fn explain_shows_the_parts_that_a_call_would_run() {
    let program = compile(&decoder(REMEMBERING[0]), Options::new());
    let dims = |length| [("length", length), ("room", 40)];
    let whole = program.explain(&dims(10)).unwrap().to_string();
    assert!(!whole.contains("# Part"), "{whole}");

    (10..13).for_each(|length| call(&program, &dims(length), Some(5)).0.unwrap());
    let plans_before = program.stats().plans;
    for length in [12, 13] {
        let in_parts = program.explain(&dims(length)).unwrap().to_string();
        assert!(in_parts.contains("# Part 1, which follows those sizes"), "{in_parts}");
    }
    assert_eq!(program.stats().plans, plans_before);
}
