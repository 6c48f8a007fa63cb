//! ONNX models from Rust. The Python tests have ONNX's own cases, larger models, and spoilt files.

use stridefuse::{ErrorKind, Tensor};
use stridefuse_onnx::{Model, Options, Weights};
use stridefuse_tests::onnx::{Case, MODELS};
use stridefuse_tests::{backends, jits};

#[test]
fn each_back_end_gives_what_pytorch_gives() {
    for name in MODELS {
        for backend in backends() {
            let case = Case::open(name, Options::new().backend(backend));
            let expected = case.expected.to_vec::<f32>().unwrap();
            let found = case.run(&case.example);
            assert_eq!(found.len(), expected.len());
            assert!(
                found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5),
                "{name} on {backend}"
            );
        }
    }
}

#[test]
fn a_row_has_the_same_bits_in_any_batch_on_any_back_end() {
    for name in MODELS {
        for weights in [Weights::AsStored, Weights::Q8_0] {
            let whole = Case::open(name, Options::new().weights(weights));
            let all = whole.run(&whole.example);
            let rows = whole.example.shape()[0];
            for (backend, threads) in jits().zip(1..) {
                let case = Case::open(
                    name,
                    Options::new().weights(weights).backend(backend).threads(threads),
                );
                for count in 1..=rows {
                    let bytes = case.example.as_bytes();
                    let shape = [&[count], &case.example.shape()[1..]].concat();
                    let first = Tensor::from_bytes(
                        &bytes[..bytes.len() / rows * count],
                        case.example.dtype(),
                        &shape,
                    )
                    .unwrap();
                    assert_eq!(
                        case.run(&first),
                        all[..all.len() / rows * count],
                        "{name} on {backend}"
                    );
                }
            }
        }
    }
}

#[test]
fn a_file_that_is_cut_off_is_refused() {
    let whole = include_bytes!("../../cases/onnx/images.onnx");
    for length in (0..whole.len() - 4).step_by(97) {
        let error = Model::from_bytes(&whole[..length], Options::new()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::File, "{error}");
    }
}
