//! The values of the composites whose formula the interpreter shares.

use stridefuse::{Graph, Tensor, View};
use stridefuse_tests::{backends, compile_for};

const SAMPLES: [f32; 12] = [
    0.0,
    -0.0,
    1.0,
    -2.5,
    1000.0,
    3e-30,
    -4e-30,
    3e30,
    88.0,
    f32::INFINITY,
    f32::NEG_INFINITY,
    f32::NAN,
];

/// Holds `call` to `truth` on each pair of samples, within `ulps` roundings.
fn assert_follows(call: &str, ulps: f64, truth: impl Fn(f64, f64) -> f64) {
    let text = format!(
        "a = input f32[12, 1]\nb = input f32[12]\nr = {call}\n\
        y = cast(r, to=f32)\nz = broadcast(y, shape=[12, 12])\noutput z"
    );
    let inputs = [View::new(&SAMPLES, &[12, 1]).unwrap(), View::new(&SAMPLES, &[12]).unwrap()];
    for backend in backends() {
        let results =
            compile_for(&text, backend).eval(&inputs).unwrap()[0].to_vec::<f32>().unwrap();
        for (at, found) in results.into_iter().enumerate() {
            let a = SAMPLES[at / 12];
            let b = SAMPLES[at % 12];
            let expected = truth(a.into(), b.into());
            let is_same = found.to_bits() == (expected as f32).to_bits()
                || found.is_nan() && expected.is_nan();
            let is_near = (f64::from(found) - expected).abs()
                < ulps * expected.abs() * f64::from(f32::EPSILON);
            assert!(
                is_same || is_near,
                "{call} of {a} and {b} is {found} on {backend}, not {expected}"
            );
        }
    }
}

#[test]
fn elementwise_functions_have_their_values() {
    assert_follows("log10(a)", 3.0, |a, _| a.log10());
    assert_follows("hypot(a, b)", 2.0, f64::hypot);
    assert_follows("signbit(a)", 0.0, |a, _| f64::from(u8::from(a.is_sign_negative())));
    assert_follows("copysign(a, b)", 0.0, f64::copysign);
    let unless_nan = |a: f64, b: f64, result| match (a.is_nan(), b.is_nan()) {
        (true, _) => b,
        (_, true) => a,
        _ => result,
    };
    assert_follows("fmin(a, b)", 0.0, |a, b| {
        unless_nan(a, b, std::cmp::min_by(a, b, f64::total_cmp))
    });
    assert_follows("fmax(a, b)", 0.0, |a, b| {
        unless_nan(a, b, std::cmp::max_by(a, b, f64::total_cmp))
    });
    assert_follows("logaddexp(a, b)", 3.0, |a, b| match a == b {
        true => a + std::f64::consts::LN_2,
        false => a.max(b) + (-(a - b).abs()).exp().ln_1p(),
    });
}

#[test]
fn log10_of_a_power_of_ten_is_whole_and_has_its_slope() {
    let graph = Graph::new();
    graph.output("y", graph.input::<f32>("x", [3]).log10());
    let x = View::new(&[10.0f32, 1000.0, 1e7], &[3]).unwrap();
    let y = graph.compile().unwrap().eval(std::slice::from_ref(&x)).unwrap();
    assert_eq!(y[0].as_slice::<f32>().unwrap(), [1.0, 3.0, 7.0]);

    let backward = graph.gradient(&["x"]).unwrap().compile().unwrap();
    let slopes = backward.eval(&[x.clone(), x]).unwrap();
    for slope_times_x in slopes[0].to_vec::<f32>().unwrap() {
        assert!((slope_times_x - std::f32::consts::LOG10_E).abs() < 1e-6, "{slope_times_x}");
    }
}

#[test]
fn attend_weighs_the_values_and_gives_zeros_for_a_masked_row() {
    let text = "s = input f32[3, 2]\nv = input f32[2, 2]\ny = attend(s, v)\noutput y";
    let masked = f32::NEG_INFINITY;
    let scores = Tensor::from_slice(&[500.0, 500.0, masked, 7.0, masked, masked], &[3, 2]).unwrap();
    let values = Tensor::from_slice(&[1.0f32, 2.0, 3.0, 6.0], &[2, 2]).unwrap();
    for backend in backends() {
        let y = compile_for(text, backend).eval(&[scores.view(), values.view()]).unwrap();
        assert_eq!(y[0].as_slice::<f32>().unwrap(), [2.0, 4.0, 3.0, 6.0, 0.0, 0.0]);
    }
}
