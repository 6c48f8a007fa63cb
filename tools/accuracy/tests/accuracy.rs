//! The math functions against the oracle, on every back end.

use rayon::prelude::*;
use stridefuse::{Backend, DType, bf16, f16};
use stridefuse_accuracy::sample::{evaluate, judge};
use stridefuse_accuracy::slope::{BOUND, Slope};
use stridefuse_accuracy::{Function, inputs, sweep};
use stridefuse_tests::jits;

fn named(name: &str) -> Function {
    Function::all().find(|function| function.name == name).unwrap()
}

fn run(function: &Function, dtype: DType, backend: Backend, operands: &[[f64; 2]]) -> Vec<f64> {
    evaluate(&function.compile(dtype, backend).unwrap(), dtype, operands).unwrap()
}

fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
}

/// Every back end is within the bound, and the JITs agree bit for bit.
fn check(function: &Function, dtype: DType, operands: &[[f64; 2]]) {
    let backends: Vec<_> = jits().chain([Backend::Interpreter]).collect();
    let results: Vec<_> =
        backends.iter().map(|&backend| run(function, dtype, backend, operands)).collect();
    for (index, &at) in operands.iter().enumerate() {
        let truth = function.truth(at);
        for (&backend, found) in backends.iter().zip(&results) {
            let name = function.name;
            let found = found[index];
            let first = results[0][index];
            let error = function.error(dtype, at, truth, found);
            assert!(
                error <= function.bound(dtype),
                "{backend} {dtype} {name}{at:?} = {found:?} is off by {error}"
            );
            assert!(
                backend == Backend::Interpreter || same(found, first),
                "{dtype} {name}{at:?}: {found:?}, {first:?}"
            );
        }
    }
}

fn check_every_input(dtype: DType, decode: fn(u16) -> f64) {
    let mut random = fastrand::Rng::with_seed(1);
    let operands: Vec<_> = (0..=u16::MAX).map(|bits| [bits, random.u16(..)].map(decode)).collect();
    Function::all().par_bridge().for_each(|function| check(&function, dtype, &operands));
}

#[test]
fn every_f16_input() {
    check_every_input(DType::F16, |bits| f16::from_bits(bits).into());
}

#[test]
fn every_bf16_input() {
    check_every_input(DType::BF16, |bits| bf16::from_bits(bits).into());
}

#[test]
fn special_values_and_a_sample() {
    for function in Function::all() {
        for dtype in [DType::F32, DType::F64] {
            check(
                &function,
                dtype,
                &[
                    inputs::special(&function, dtype),
                    inputs::random(&function, dtype, 1 << 40, 5000),
                ]
                .concat(),
            );
        }
    }
}

#[test]
fn rare_neighbours_change_no_result() {
    let rare = [2f64.powi(100), f64::NAN, f64::NEG_INFINITY, f32::from_bits(1).into(), -100.0, 0.0];
    let mut random = fastrand::Rng::with_seed(2);
    let usual: Vec<_> = (0..600).map(|_| [(); 2].map(|()| f64::from(random.f32() * 3.0))).collect();
    for function in Function::all() {
        for (dtype, backend) in jits().flat_map(|jit| [(DType::F32, jit), (DType::F64, jit)]) {
            let program = function.compile(dtype, backend).unwrap();
            let alone = evaluate(&program, dtype, &usual).unwrap();
            for neighbour in rare {
                let mixed: Vec<_> = usual.iter().flat_map(|&at| [at, at, [neighbour; 2]]).collect();
                let beside = evaluate(&program, dtype, &mixed).unwrap();
                let agree = alone
                    .iter()
                    .zip(beside.chunks(3))
                    .all(|(&a, b)| same(a, b[0]) && same(a, b[1]));
                assert!(agree, "{backend} {dtype} {} beside {neighbour}", function.name);
            }
        }
    }
}

#[test]
fn the_sweep_finds_the_error_that_the_oracle_finds() {
    let exp = named("exp");
    let step = 1f32.to_bits() >> 20;
    let operands: Vec<_> =
        (step << 20..(step + 1) << 20).map(|bits| [f32::from_bits(bits).into(), 0.0]).collect();
    let slow = judge(&exp, DType::F32, &operands, &run(&exp, DType::F32, Backend::Auto, &operands));
    let fast = sweep::sweep(&exp, Backend::Auto, step..step + 1, &|| ()).unwrap();
    assert!(slow.error > 0.49 && (fast.error - slow.error).abs() < 1e-6, "{fast:?}, {slow:?}");
}

#[test]
fn wrong_results_are_measured_as_wrong() {
    let error = |name, dtype, x: f64, found| {
        named(name).error(dtype, [x, 0.0], named(name).truth([x, 0.0]), found)
    };
    assert_eq!(error("sqrt", DType::F32, 4.0, 2.0 + 6.0 * f64::from(f32::EPSILON)), 3.0);
    assert!((error("recip", DType::F64, 3.0, 1.0 / 3.0) - 1.0 / 3.0).abs() < 1e-12);
    assert!((error("exp2", DType::F64, -1076.0, 0.0) - 0.25).abs() < 1e-12);
    assert!(error("exp", DType::F32, 88.0, f64::INFINITY) > 1e6);
    assert!(error("silu", DType::BF16, -90.0, -0.0) > 1.0);
    for (name, x, found) in [
        ("sin", -0.0, 0.0),
        ("tanh", 30.0, 1f64.next_up()),
        ("log", -1.0, 0.0),
        ("log", 0.0, f64::MIN),
    ] {
        assert_eq!(error(name, DType::F64, x, found), f64::INFINITY, "{name}({x})");
    }
}

#[test]
fn slopes_at_special_values_and_on_a_sample() {
    Function::all().par_bridge().for_each(|function| {
        for (slope, dtype) in Slope::all(&function).flat_map(|s| [(s, DType::F32), (s, DType::F64)])
        {
            let random = inputs::random(&function, dtype, 1 << 41, 3000);
            let operands = [inputs::special(&function, dtype), random].concat();
            for backend in [Backend::Auto, Backend::Interpreter] {
                let program = slope.compile(dtype, dtype, backend).unwrap();
                let worst =
                    slope.judge(dtype, &operands, &evaluate(&program, dtype, &operands).unwrap());
                assert!(worst.error <= BOUND, "{slope:?} in {dtype} on {backend}: {worst:?}");
            }
        }
    });
}

#[test]
fn wrong_slopes_are_measured_as_wrong() {
    let function = named("tanh");
    let slope = Slope { function: &function, position: 0 };
    let error = |x: f64, found| slope.judge(DType::F32, &[[x, 0.0]], &[found]).error;
    assert!(error(10.0, 8.2446145e-9) < 1e-7 && error(100.0, 0.0) < 1e-7);
    for (x, found) in [(10.0, 0.0), (10.0, 8.25e-9), (100.0, 1e-30), (100.0, f64::NAN)] {
        assert!(error(x, found) > BOUND, "{found} at {x}");
    }
    let step = 10f32.to_bits() >> 20;
    let swept = slope.sweep(Backend::Auto, step..step + 1, &|| ()).unwrap();
    assert!((1e-8..1e-6).contains(&swept.error), "{swept:?}");
}
