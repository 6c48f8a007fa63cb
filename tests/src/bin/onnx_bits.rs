//! Prints the bits that the tiny ONNX models give, for another CPU's to be compared with.

use stridefuse_onnx::{Options, Weights};
use stridefuse_tests::onnx::{Case, MODELS};

fn main() {
    for name in MODELS {
        for weights in [Weights::AsStored, Weights::Q8_0] {
            let case = Case::open(name, Options::new().weights(weights));
            case.run(&case.example)
                .iter()
                .for_each(|y| println!("{name} {weights:?} {:08x}", y.to_bits()));
        }
    }
}
