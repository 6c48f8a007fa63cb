//! The norms and `var`, on the rows that plain formulas get wrong.

use stridefuse::{Backend, Element, Graph, View};
use stridefuse_tests::{backends, compile_for, jits};

const RMS_NORM: &str = "rms_norm(x, one, eps=EPS)";
const LAYER_NORM: &str = "layer_norm(x, one, zero, eps=EPS)";
const VAR: &str = "var(x)";

fn text<T: Element>(op: &str, eps: f64) -> String {
    let dtype = T::DTYPE;
    let op = op.replace("EPS", &format!("{eps:e}"));
    format!(
        "x = input {dtype}[n]\none = constant(1, dtype={dtype})\nzero = constant(0, dtype={dtype})\n\
         y = {op}\noutput y"
    )
}

#[track_caller]
fn assert_gives<T: Element + Into<f64>>(op: &str, eps: f64, row: &[T], expected: &[f64]) {
    for backend in backends() {
        let program = compile_for(&text::<T>(op, eps), backend);
        let found = program.eval(&[View::new(row, &[row.len()]).unwrap()]).unwrap();
        for (found, expected) in found[0].to_vec::<T>().unwrap().into_iter().zip(expected) {
            let found: f64 = found.into();
            let is_near = found == *expected || (found - expected).abs() <= 2e-6 * expected.abs();
            assert!(is_near, "{op} on {backend}: {found} for {expected}");
        }
    }
}

#[test]
fn a_constant_row_has_no_spread() {
    for value in [123_456.7_f32, -3e38, 1e-42, 0.1] {
        for length in [1, 12, 1000, 3001] {
            assert_gives(LAYER_NORM, 1e-5, &vec![value; length], &vec![0.0; length]);
            assert_gives(VAR, 0.0, &vec![value; length], &[0.0]);
        }
    }
    assert_gives(LAYER_NORM, 1e-5, &[1.7e308_f64; 7], &[0.0; 7]);
}

#[test]
fn one_element_may_differ_by_its_last_bit() {
    let mut row = [123_456.7_f32; 5000];
    row[1] = row[1].next_up();
    let step = f64::from(row[1] - row[0]);
    assert_gives(VAR, 0.0, &row, &[step * step * 4999.0 / 25e6]);
    assert_gives(LAYER_NORM, 0.0, &row, &[-1.0 / 4999_f64.sqrt(), 4999_f64.sqrt()]);
}

#[test]
fn squares_may_leave_the_range() {
    let normal = [3.0 / 12.5_f64.sqrt(), -4.0 / 12.5_f64.sqrt()];
    assert_gives(RMS_NORM, 1e-5, &[3e19_f32, -4e19], &normal);
    assert_gives(RMS_NORM, 1e-5, &[2.4e38_f32, -3.2e38], &normal);
    assert_gives(RMS_NORM, 1e-5, &[3e300_f64, -4e300], &normal);
    assert_gives(RMS_NORM, 0.0, &[3e-30_f32, -4e-30], &normal);
    assert_gives(RMS_NORM, 0.0, &[f32::from_bits(3), -f32::from_bits(4)], &normal);
    assert_gives(RMS_NORM, 0.0, &[f64::from_bits(3), -f64::from_bits(4)], &normal);

    let thirds = [0.5_f64.sqrt(), 0.5_f64.sqrt(), -2_f64.sqrt()];
    assert_gives(LAYER_NORM, 1e-5, &[f32::MAX, f32::MAX, f32::MIN], &thirds);
    assert_gives(LAYER_NORM, 1e-5, &[f64::MAX, f64::MAX, f64::MIN], &thirds);
    assert_gives(LAYER_NORM, 0.0, &[f32::from_bits(1), f32::from_bits(1), 0.0], &thirds);

    assert_gives(VAR, 0.0, &[1e19_f32, -1e19].repeat(50), &[1e38]);
    assert_gives(VAR, 0.0, &[3e38_f32, -3e38], &[f64::INFINITY]);
}

#[test]
fn every_finite_row_is_judged_and_within_its_bound() {
    let mut rng = fastrand::Rng::with_seed(5);
    for op in [RMS_NORM, LAYER_NORM, VAR] {
        for eps in [1e-5, 1e-33, 0.0] {
            let program = compile_for(&text::<f32>(op, eps), Backend::Auto);
            for _ in 0..300 {
                // Bits that lie close together are numbers that do, and that share an exponent.
                let spread = 1_u32 << rng.u32(0..31);
                let least = rng.u32(0..f32::MAX.to_bits() - spread);
                let has_signs = rng.bool();
                let row: Vec<f32> = (0..[2, 7, 100, 1500][rng.usize(0..4)])
                    .map(|_| {
                        let sign = u32::from(has_signs && rng.bool()) << 31;
                        f32::from_bits(sign | (least + rng.u32(0..=spread)))
                    })
                    .collect();
                let agreement = program.check(&[View::new(&row, &[row.len()]).unwrap()], &[]);
                assert_eq!(agreement.unwrap().unjudged(), 0, "{op} of {row:?}");
            }
        }
    }
}

#[test]
fn the_gradients_of_the_weights_are_the_normal_rows_there_too() {
    let gradient = |op: &str, row: [f32; 2], backend: Backend| {
        let text = format!("x = input f32[2]\nw = input f32[2]\ny = {op}\noutput y");
        let backward = Graph::parse(&text).unwrap().gradient(&["w"]).unwrap();
        let program = compile_for(&backward.to_string(), backend);
        let inputs =
            program.inputs().iter().map(|port| if port.name() == "x" { &row } else { &[1.0; 2] });
        let inputs: Vec<_> = inputs.map(|values| View::new(values, &[2]).unwrap()).collect();
        program.eval(&inputs).unwrap()[0].to_vec::<f32>().unwrap()
    };
    for backend in jits() {
        let huge = 2_f32.powi(100);
        assert_eq!(gradient("rms_norm(x, w)", [huge, -huge], backend), [1.0, -1.0]);
        assert_eq!(gradient("layer_norm(x, w, 0)", [123_456.7; 2], backend), [0.0, 0.0]);
    }
}
