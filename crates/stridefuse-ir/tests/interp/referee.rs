//! The referee passes honest `f32` arithmetic, and catches what is just past a bound.

use crate::array;
use stridefuse_ir::interp::{Array, Findings, run_refereed};
use stridefuse_ir::op::ReduceOp;
use stridefuse_ir::op::{Composite, NormOp};
use stridefuse_ir::text::parse;
use stridefuse_ir::{Bindings, DType, ErrorKind, Op, Result};

/// Judges `candidate` as each inexact op of `body`, which makes `y` from the row `x`.
fn judge(
    body: &str,
    x: &[f32],
    candidate: impl Fn(&Op, &[f32]) -> Vec<f32>,
) -> Result<(Vec<Array>, Findings)> {
    let graph = parse(&format!("x = input f32[n]\n{body}\noutput y"))?;
    let row = |values: &[f32]| Array {
        dtype: DType::F32,
        shape: [values.len()][..].into(),
        bits: values.iter().map(|value| value.to_bits().into()).collect(),
    };
    run_refereed(&graph, &Bindings::default(), vec![row(x)], &mut |op, operands, _| {
        let x: Vec<_> = operands[0].bits.iter().map(|&bits| f32::from_bits(bits as u32)).collect();
        Ok(row(&candidate(op, &x)))
    })
}

fn sum(terms: &[f32]) -> f32 {
    match terms.len() {
        ..=32 => terms.iter().fold(0.0, |sum, term| sum + term),
        count => sum(&terms[..count / 2]) + sum(&terms[count / 2..]),
    }
}

/// The usual evaluation of each row op in `f32`.
fn usual(op: &Op, x: &[f32]) -> Vec<f32> {
    let map = |x: &[f32], f: &dyn Fn(f32) -> f32| x.iter().map(|&x| f(x)).collect::<Vec<_>>();
    let mean = |x: &[f32]| sum(x) / x.len() as f32;
    // The norms promise more than their plain formulas give in `f32`.
    let normalise = |centre: f64, bias: f64| {
        let centred = || x.iter().map(|&x| f64::from(x) - centre);
        let mean_square = centred().map(|x| x * x).sum::<f64>() / x.len() as f64;
        let scale = 1.0 / (mean_square + 1e-5).sqrt();
        centred().map(|x| (x * scale * 3.0 + bias) as f32).collect()
    };
    match op {
        Op::Reduce(ReduceOp::Sum, _) => vec![sum(x)],
        Op::Reduce(..) => vec![mean(x)],
        Op::Composite(Composite::Norm(NormOp::Rms, _)) => normalise(0.0, -0.0),
        Op::Composite(Composite::Norm(NormOp::Layer, _)) => {
            normalise(x.iter().copied().map(f64::from).sum::<f64>() / x.len() as f64, 0.5)
        }
        Op::Composite(Composite::Softmax(_)) => {
            let max = x.iter().copied().fold(f32::NEG_INFINITY, f32::max);
            let powers = map(x, &|x| libm::expf(x - max));
            let total = sum(&powers);
            map(&powers, &|power| power / total)
        }
        _ => {
            let (sin, cos) = libm::sincosf(5.0);
            [&[x[0] * cos - x[1] * sin, x[0] * sin + x[1] * cos], &x[2..]].concat()
        }
    }
}

const ROW_OPS: [&str; 6] = [
    "y = sum(x)",
    "y = mean(x)",
    "y = softmax(x)",
    "y = rms_norm(x, 3)",
    "y = layer_norm(x, 3, 0.5)",
    "y = rope_at(x, 5, pairing=half, dim=2)",
];

#[test]
fn usual_evaluations_pass_at_every_scale() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let scales = [0.0, 1e-43, 1e-22, 1e-3, 1.0, 100.0, 4e4, 1e19, 3e38];
        let [centre, spread] = [(); 2].map(|()| random.choice(scales).unwrap());
        let length = random.choice([2, 3, 17, 600]).unwrap();
        let mut x: Vec<_> =
            (0..length).map(|_| centre + spread * (2.0 * random.f32() - 1.0)).collect();
        if random.usize(..4) == 0 {
            x[0] = random.choice([f32::NAN, f32::INFINITY, f32::NEG_INFINITY, -0.0]).unwrap();
        }
        for body in ROW_OPS {
            judge(body, &x, usual).unwrap();
        }
    }
}

#[test]
fn slightly_wrong_row_ops_fail() {
    for body in ROW_OPS {
        let off = |op: &Op, x: &[f32]| usual(op, x).iter().map(|y| y * 1.000004).collect();
        assert_eq!(
            judge(body, &[1.0, 3.0], off).unwrap_err().kind(),
            ErrorKind::Mismatch,
            "{body}"
        );
    }
    let in_turn = |_: &Op, x: &[f32]| vec![x.iter().sum()];
    assert!(judge("y = sum(x)", &[0.1; 20_000], in_turn).is_err());
}

#[test]
fn the_run_goes_on_with_the_candidates_value() {
    let low = |_: &Op, _: &[f32]| vec![1f32.next_down()];
    let (results, findings) = judge("e = exp(x)\ny = floor(e)", &[0.0], low).unwrap();
    assert_eq!(results, [array(DType::F32, &[1], "0")]);
    assert_eq!(findings.worst.map(|(node, share)| (share, node.index())), Some((0.25, 1)));
}

#[test]
fn functions_are_held_to_their_bounds_and_special_values() {
    let ulp = f32::EPSILON;
    let inf = f32::INFINITY;
    for (op, x, y, passes) in [
        ("exp", 0.0, 1.0 + 2.0 * ulp, true),
        ("exp", 0.0, 1.0 + 3.0 * ulp, false),
        ("exp", 0.0, f32::NAN, false),
        ("exp", 88.0, inf, false),
        ("exp", 89.0, inf, true),
        ("exp", 89.0, f32::MAX, false),
        ("exp", 89.0, -inf, false),
        ("sin", -0.0, 0.0, false),
        ("log", -1.0, 0.0, false),
        ("sigmoid", -90.0, 0.0, true),
    ] {
        assert_eq!(
            judge(&format!("y = {op}(x)"), &[x], |_, _| vec![y]).is_ok(),
            passes,
            "{op}({x})"
        );
    }
    let error = judge("y = exp(x)", &[0.0; 2], |_, _| vec![1.0, 1.5]).unwrap_err().to_string();
    assert!(
        error.ends_with(
            "`y` (exp): expected 1.0 within 2.38e-7 at element [1] of exp(0.0), found 1.5"
        ),
        "{error}"
    );
    assert_eq!(judge("y = exp(x)", &[0.0], |_, _| vec![]).unwrap_err().kind(), ErrorKind::Mismatch);
}

#[test]
fn the_candidate_sees_16_bit_floats_as_f32() {
    let graph = parse("x = input bf16[]\ny = exp(x)\noutput y").unwrap();
    let x = array(DType::BF16, &[], "1");
    let (results, _) =
        run_refereed(&graph, &Bindings::default(), vec![x], &mut |_, operands, _| {
            assert_eq!(operands[0].dtype, DType::F32);
            Ok(array(DType::F32, &[], "2.7182817"))
        })
        .unwrap();
    assert_eq!(results, [array(DType::BF16, &[], "2.71875")]);
}

#[test]
fn the_sign_of_a_zero_counts_unless_the_rounding_of_a_mean_decides_it() {
    let passes = |x: [f32; 2], y: [f32; 2]| {
        judge("y = layer_norm(x, 0, -0.0)", &x, |_, _| y.to_vec()).is_ok()
    };
    // The mean lies halfway between two floats, and rounds to the first element.
    assert!(passes([0.0, 1e-45], [0.0, 0.0]) && passes([0.0, 1e-45], [-0.0, 0.0]));
    assert!(passes([0.0, 1.0], [-0.0, 0.0]) && !passes([0.0, 1.0], [0.0, 0.0]));
}

#[test]
fn a_norm_whose_squares_overflow_fails() {
    for body in ["y = rms_norm(x, 3)", "y = layer_norm(x, 3, 0)"] {
        let zeros = judge(body, &[3e19, -4e19], |_, _| vec![0.0, -0.0]);
        assert_eq!(zeros.unwrap_err().kind(), ErrorKind::Mismatch, "{body}");
    }
}

#[test]
fn a_wrong_result_that_breaks_no_promise_is_counted_and_named() {
    for (body, x, unjudged) in [
        ("y = mean(x)", &[2e38, 3e38][..], 1),
        ("y = sum(x)", &[3e38, 3e38, -3e38], 1),
        // These overflow rightly, or not at all.
        ("y = sum(x)", &[2e38, 3e38], 0),
        ("y = sum(x)", &[3e38, -3e38, 3e38], 0),
        ("y = rms_norm(x, 3)", &[3.0, f32::NAN], 0),
    ] {
        let (_, findings) = judge(body, x, usual).unwrap();
        assert_eq!(findings.unjudged, unjudged, "{body} of {x:?}");
        let named = findings.first_unjudged.map(|first| first.subject().unwrap()[..3].to_owned());
        assert_eq!(named.as_deref(), (unjudged > 0).then_some("`y`"));
    }
}
