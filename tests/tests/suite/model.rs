//! Real activations, against PyTorch.

use stridefuse::Backend;
use stridefuse_examples::Case;
use stridefuse_tests::{assert_same_bits, backends, compile_for};

#[test]
fn smollm2_matches_pytorch_and_the_jits_agree() {
    for name in ["rope", "rope_by_hand", "rope_at", "swiglu", "add_rmsnorm", "causal_softmax"] {
        let case = Case::load(name).unwrap();
        let mut results = Vec::new();
        for backend in backends() {
            let program = compile_for(&case.graph, backend);
            let inputs = case.inputs(&program).unwrap();
            let outputs = program.eval(&inputs).unwrap();
            case.compare(&program, &outputs)
                .unwrap_or_else(|e| panic!("{name} on {backend:?}: {e}"));
            if backend != Backend::Interpreter {
                program.check(&inputs, &[]).unwrap();
                results.push(outputs);
            }
        }
        results.windows(2).for_each(|pair| assert_same_bits(&pair[0], &pair[1]));
    }
}

#[test]
fn the_wrong_pairing_does_not_match_pytorch() {
    let case = Case::load("rope").unwrap();
    let program = compile_for(&case.graph.replace("half", "interleaved"), Backend::Auto);
    let outputs = program.eval(&case.inputs(&program).unwrap()).unwrap();
    assert!(case.compare(&program, &outputs).is_err());
}
