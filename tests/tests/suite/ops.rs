//! Every elementwise op on every dtype that it takes, at the edges of that dtype and on each kind
//! of layout.

use stridefuse::{Backend, DType, Graph, Layout, Stage, Tensor, bf16, f16};
use stridefuse_tests::{BINARY_OPS, Placed, UNARY_OPS, assert_same_bits, compile_for, jits, views};

/// The values at which code for `dtype` is most likely to be wrong, as bits in memory.
fn edges(dtype: DType) -> Vec<u64> {
    let powers = [7, 8, 15, 16, 23, 24, 31, 32, 52, 53, 63, 64];
    let mut floats = vec![
        0.0,
        0.3,
        0.5,
        1.0,
        1.5,
        2.5,
        3.0,
        7.25,
        2047.4999999850988,
        65519.9,
        65520.0,
        1e30,
        1e300,
    ];
    floats.extend([
        0.49999997,
        2.9802322387695312e-8,
        6e-8,
        1e-40,
        1e-45,
        5e-324,
        f32::MAX.into(),
        f64::INFINITY,
        f64::NAN,
    ]);
    floats.extend(powers.iter().flat_map(|&power| {
        let power = 2f64.powi(power);
        [
            power,
            if dtype == DType::F64 { power.next_down() } else { (power as f32).next_down().into() },
        ]
    }));
    let floats = floats.into_iter().flat_map(|float| [float, -float]);
    let mut edges: Vec<u64> = match dtype {
        DType::Bool => vec![0, 1],
        DType::F16 => floats
            .map(|float| f16::from_f64(float).to_bits().into())
            .chain([0x7c01, 0xffff])
            .collect(),
        DType::BF16 => floats
            .map(|float| bf16::from_f64(float).to_bits().into())
            .chain([0x7f81, 0xffff])
            .collect(),
        DType::F32 => floats
            .map(|float| (float as f32).to_bits().into())
            .chain([0x7f80_0001, 0xffff_ffff])
            .collect(),
        DType::F64 => floats.map(f64::to_bits).chain([0x7ff0_0000_0000_0001, u64::MAX]).collect(),
        _ => {
            // Just past a tie for bf16 and for f32, where rounding twice goes the wrong way.
            let ties =
                [(1 << 30) + (1 << 22) + 1, (1 << 62) + (1 << 54) + 1, (1 << 62) + (1 << 38) + 1];
            let around = powers
                .iter()
                .flat_map(|&power| [-1, 0, 1].map(|step| ((1i128 << power) + step) as u64));
            let all = [0, 1, 2, 3, 5, 7, 8, 15, 16, 31, 32, 63, 64, 100]
                .into_iter()
                .chain(ties)
                .chain(around);
            all.flat_map(|value| [value, value.wrapping_neg()])
                .map(|value| value & u64::MAX >> (64 - 8 * dtype.size()))
                .collect()
        }
    };
    edges.sort_unstable();
    edges.dedup();
    edges
}

/// Two square tensors that pair each edge value with each.
fn pairs(dtype: DType) -> [Tensor; 2] {
    let edges = edges(dtype);
    let side = edges.len().max(9);
    [1, side].map(|period| {
        let bits = (0..side * side).map(|at| edges[at / period % side % edges.len()]);
        let bytes: Vec<u8> =
            bits.flat_map(|bits| bits.to_le_bytes().into_iter().take(dtype.size())).collect();
        Tensor::from_bytes(&bytes, dtype, &[side, side]).unwrap()
    })
}

/// A graph of those `expressions` over `a` and `b` that `dtype` allows, each an output.
fn graph_of(dtype: DType, expressions: &[String]) -> Option<String> {
    let less = if dtype.is_float() && dtype.size() == 1 { "cast(a, to=bool)" } else { "lt(a, b)" };
    let inputs = format!("a = input {dtype}[n, n]\nb = input {dtype}[n, n]\nless = {less}\n");
    let allowed = expressions
        .iter()
        .filter(|each| Graph::parse(&format!("{inputs}y = {each}\noutput y")).is_ok());
    let lines: String =
        allowed.enumerate().map(|(at, each)| format!("y{at} = {each}\noutput y{at}\n")).collect();
    (!lines.is_empty()).then(|| inputs + &lines)
}

fn every_op() -> Vec<String> {
    let unary = UNARY_OPS.iter().map(|op| format!("{op}(a)"));
    let binary = BINARY_OPS.iter().map(|op| format!("{op}(a, b)"));
    let casts = DType::ALL.iter().map(|to| format!("cast(a, to={to})"));
    let others =
        ["select(less, b, a)", "fma(a, b, a)", "clamp(a, b, 1)", "leaky_relu(a, slope=0.2)"];
    unary.chain(binary).chain(casts).chain(others.map(String::from)).collect()
}

fn assert_right_at_the_edges(expressions: &[String]) {
    for &dtype in DType::ALL {
        let inputs = pairs(dtype);
        for text in expressions.chunks(8).filter_map(|some| graph_of(dtype, some)) {
            let results = jits().map(|backend| {
                let program = compile_for(&text, backend);
                program
                    .check(&views(&inputs), &[])
                    .unwrap_or_else(|error| panic!("{error}\n{text}"));
                program.eval(&views(&inputs)).unwrap()
            });
            results
                .collect::<Vec<_>>()
                .windows(2)
                .for_each(|pair| assert_same_bits(&pair[0], &pair[1]));
        }
    }
}

#[test]
fn every_op_is_right_at_the_edges_of_every_dtype() {
    assert_right_at_the_edges(&every_op());
}

#[test]
fn ops_that_a_literal_makes_cheaper_stay_right() {
    let with = |op: &str, literals: &str| {
        literals
            .split(' ')
            .flat_map(|c| [format!("{op}(a, {c})"), format!("{op}({c}, a)")])
            .collect::<Vec<_>>()
    };
    let extremes = ["min", "max"].map(|op| with(op, "0 -0.0 1 nan"));
    let shifts = ["shl", "shr"].map(|op| with(op, "0 3 9 32 64 -1"));
    let powers = (-17..=17).map(|halves| format!("pow(a, {})", f64::from(halves) / 2.0)).collect();
    let divisors = "0 1 -1 2 -2 3 7 -7 127 -128 255 1009 2147483647 -2147483648 4294967295 \
        9223372036854775807 -9223372036854775808 18446744073709551615";
    let quotients = ["div", "rem", "floor_div", "mod"]
        .map(|op| divisors.split(' ').map(move |by| format!("{op}(a, {by})")));
    let quotients = quotients.into_iter().flatten().collect();
    assert_right_at_the_edges(
        &[extremes.concat(), shifts.concat(), with("pow", "0 2 5 -1 -2"), powers, quotients]
            .concat(),
    );
}

#[test]
fn every_op_gives_the_same_bits_on_every_layout() {
    for &dtype in DType::ALL {
        let inputs = pairs(dtype);
        let side = inputs[0].shape()[0];
        let within = |shape: [usize; 2]| Layout::contiguous(&shape).unwrap();
        let square = within([side, side]);
        let layouts = [
            square.permute(&[1, 0]),
            square.flip(1),
            square.flip(0).and_then(|flipped| flipped.flip(1)),
            Layout::new(square.shape(), square.strides(), 3),
            within([side, side + 5]).slice(1, Some(2), Some(-3), 1),
            within([side, 2 * side]).slice(1, None, None, 2),
        ];
        let mut placements: Vec<_> =
            layouts.into_iter().map(|layout| [(); 2].map(|()| layout.clone().unwrap())).collect();
        // `a` repeats one row and `b` one column, so they can also be broadcast.
        placements.push(
            [[1, side], [side, 1]].map(|shape| within(shape).broadcast(&[side, side]).unwrap()),
        );

        // Cranelift takes long over this many bodies. The random graphs take it through layouts.
        for text in every_op().chunks(8).filter_map(|some| graph_of(dtype, some)) {
            let program = compile_for(&text, Backend::Auto);
            let expected = program.eval(&views(&inputs)).unwrap();
            for [a, b] in placements.iter().cloned() {
                let a = Placed::new(&inputs[0], a);
                let b = Placed::new(&inputs[1], b);
                assert_same_bits(&program.eval(&[a.view(), b.view()]).unwrap(), &expected);
            }
        }
    }
}

#[test]
fn the_x86_emitter_declines_only_the_division_of_64_bit_integers() {
    for (&dtype, op) in
        DType::ALL.iter().flat_map(|dtype| every_op().into_iter().map(move |op| (dtype, op)))
    {
        let Some(text) = graph_of(dtype, std::slice::from_ref(&op)) else { continue };
        let explanation = compile_for(&text, Backend::Auto).explain(&[("n", 64)]).unwrap();
        let divides =
            ["div(", "rem(", "floor_div(", "mod("].iter().any(|name| op.starts_with(name));
        for target in [stridefuse::Target::X86_64V3, stridefuse::Target::X86_64V4] {
            let plan = explanation.stage_for(Stage::Plan, target).unwrap();
            assert_eq!(
                plan.contains("declines"),
                divides && matches!(dtype, DType::I64 | DType::U64),
                "{plan}"
            );
            assert!(!plan.contains("lane by lane"), "{plan}");
        }
    }
}
