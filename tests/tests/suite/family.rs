//! The programs of a family share what they can, and never what they must not.

use std::sync::Arc;
use stridefuse::{Constant, ErrorKind, Family, Graph, Options};
use stridefuse_tests::{assert_same_bits, jits, seeded_floats};

/// The rows from `skipped` on, through a layer, with the first rows of a table added.
fn layer(batch: usize, length: usize, skipped: usize) -> Graph {
    let graph = Graph::new();
    let x = graph.input::<f32>("x", (batch, length, 16));
    let weights = graph.input::<f32>("weights", (16, 16));
    let shifted = x + weights.exp().slice(0, ..length);
    graph.output("y", shifted.reshape((batch * length, 16)).slice(0, skipped..).matmul(weights));
    graph
}

#[test]
fn each_shape_gets_what_its_own_graph_gives() {
    let weights = [0, 1].map(|seed| Arc::new(seeded_floats(&[16, 16], seed)));
    for backend in jits() {
        let options = Options::new().backend(backend);
        let family = Family::new(options.clone()).unwrap();
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..150 {
            let shape = [rng.usize(..5), rng.usize(1..=16), 16];
            let graph = layer(shape[0], shape[1], rng.usize(..5));
            let x = seeded_floats(&shape, 2);
            let weights = &weights[rng.usize(..2)];
            let all = [x.view(), weights.view()];
            let program = family.compile(&graph, &[None, Some(weights.clone().into())]).unwrap();
            let needed: Vec<_> =
                program.needed_inputs().iter().map(|&place| all[place].clone()).collect();
            let expected = graph.compile_with(options.clone()).unwrap().eval(&all).unwrap();
            assert_same_bits(&program.eval_updating(&needed, &mut []).unwrap(), &expected);
        }
    }
}

#[test]
fn graphs_that_differ_in_their_sizes_share_a_program() {
    let family = Family::new(Options::new()).unwrap();
    let weights = Constant::from(Arc::new(seeded_floats(&[16, 16], 0)));
    let plans_after = |length: usize| {
        let program = family.compile(&layer(2, length, 0), &[None, Some(weights.clone())]).unwrap();
        program.eval_updating(&[seeded_floats(&[2, length, 16], 1).view()], &mut []).unwrap();
        program.program().stats().plans
    };
    assert_eq!([3, 4, 5, 6, 4].map(plans_after), [1, 1, 2, 3, 3]);
}

#[test]
fn a_graph_with_names_is_refused() {
    let graph = Graph::parse("x = input f32[n]\ny = neg(x)\noutput y").unwrap();
    let error = Family::new(Options::new()).unwrap().compile(&graph, &[None]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Graph);
}

#[test]
fn packed_weights_give_the_same_bits_in_products_and_are_refused_elsewhere() {
    let weights = seeded_floats(&[21, 37], 0);
    let graph_of = |rows: usize, op: &str| {
        let inputs = format!("x = input f32[{rows}, 21]\nw = input f32[21, 37]");
        Graph::parse(&format!("{inputs}\ny = {op}\noutput y")).unwrap()
    };
    for backend in jits() {
        let family = Family::new(Options::new().backend(backend)).unwrap();
        let packed = family.pack(&weights.view(), None).unwrap().unwrap();
        let constants = [None, Some(packed.clone())];
        for rows in [0, 1, 5, 40] {
            let graph = graph_of(rows, "matmul(x, w)");
            let x = seeded_floats(&[rows, 21], 1);
            let expected = graph.compile().unwrap().eval(&[x.view(), weights.view()]).unwrap();
            let program = family.compile(&graph, &constants).unwrap();
            let found = program.eval_updating(&[x.view(), packed.view()], &mut []).unwrap();
            assert_same_bits(&found, &expected);
        }
        let error = family.compile(&graph_of(5, "exp(w)"), &constants).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Graph);
    }
}
