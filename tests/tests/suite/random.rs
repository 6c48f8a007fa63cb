//! Random graphs on random layouts. `STRIDEFUSE_SEEDS=1000..9000` runs other seeds.

use std::ops::Range;
use stridefuse::{DType, Graph};
use stridefuse_tests::{BINARY_OPS, UNARY_OPS, assert_backends_agree, random_graph};

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("STRIDEFUSE_SEEDS") else { return 0..300 };
    let (start, end) = range.split_once("..").expect("STRIDEFUSE_SEEDS is START..END");
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn random_graphs_agree_on_every_backend() {
    seeds().for_each(|seed| assert_backends_agree(&random_graph(seed), &[], seed));
}

#[test]
fn random_graphs_print_and_parse_back() {
    for text in seeds().map(random_graph) {
        let printed = Graph::parse(&text).unwrap_or_else(|e| panic!("{e}\n{text}")).to_string();
        assert_eq!(Graph::parse(&printed).unwrap().to_string(), printed, "{text}");
    }
}

#[test]
fn random_graphs_use_every_op_and_dtype() {
    let live: String =
        (0..2000).map(|seed| Graph::parse(&random_graph(seed)).unwrap().to_string()).collect();
    let others = "select fma clamp cast reshape permute slice flip broadcast concat rope rope_at \
        sum mean amax amin softmax rms_norm layer_norm gather iota";
    let ops = UNARY_OPS.iter().chain(BINARY_OPS).copied().chain(others.split(' '));
    let dtypes = DType::ALL.iter().map(|dtype| format!(" {dtype}["));
    for word in ops.map(|op| format!("= {op}(")).chain(dtypes) {
        assert!(live.matches(&word).count() >= 5, "too little of `{word}`");
    }
}
