//! Times random graphs against an estimate from their bytes and arithmetic, and lists the worst.
//!
//!     cliffs 0..1000 [BACKEND]   the worst of those seeds, on one thread
//!     cliffs 17 [BACKEND]        one graph and its plan

use std::error::Error;
use std::time::Instant;
use stridefuse::{Backend, Explanation, Stage};
use stridefuse_ir::op::{BinaryOp, Composite, Outcome};
use stridefuse_ir::{Bindings, Op, text};
use stridefuse_tests::differential::Case;
use stridefuse_tests::{Placed, compile_for};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const LISTED: usize = 25;
const CALLS: usize = 5;
/// No call is expected to be faster than this.
const LEAST_NANOSECONDS: f64 = 20_000.0;

/// What a case must do, whatever its plan, and how long it took.
struct Measurement {
    bytes: f64,
    /// Vector operations on 32-bit lanes, for each element.
    operations: f64,
    nanoseconds: f64,
    explanation: Explanation,
}

fn weight(op: &Op) -> f64 {
    use BinaryOp::{Div, FloorDiv, Mod, Pow, Rem};
    match (op, op.outcome()) {
        (Op::Binary(Pow), _) => 100.0,
        (Op::Binary(Div | Rem | FloorDiv | Mod), _) => 20.0,
        (Op::Composite(Composite::Softmax(_)), _)
        | (_, Some(Outcome::Function | Outcome::Activation | Outcome::Rough)) => 30.0,
        (Op::Composite(Composite::Norm(..)), _) | (_, Some(Outcome::Rounded)) => 10.0,
        (Op::Cast(_) | Op::Reduce(..) | Op::Gather(_), _) => 3.0,
        (Op::Composite(Composite::LeakyRelu(_)), _) | (_, Some(_)) => 1.0,
        _ => 0.0,
    }
}

fn operations(case: &Case) -> Result<f64> {
    let graph = text::parse(&case.graph)?.pruned();
    let mut bindings = Bindings::default();
    case.calls[0]
        .dims
        .iter()
        .for_each(|(name, size)| _ = bindings.bind(&name.as_str().into(), *size));
    let shapes = graph.resolve(&bindings)?;
    let each = graph.nodes().map(|(id, node)| {
        let counted = if let Op::Reduce(..) = node.op { node.operands[0] } else { id };
        let lanes = graph[counted].dtype.size().div_ceil(4);
        weight(&node.op) * (lanes * shapes[counted.index()].iter().product::<usize>()) as f64
    });
    Ok(each.sum())
}

fn measure(case: &Case, backend: Backend) -> Result<Measurement> {
    let program = compile_for(&case.graph, backend);
    let [inputs, mut targets] = case.calls[0].tensors(&program)?;
    let inputs: Vec<_> = inputs.iter().map(Placed::view).collect();
    let mut targets: Vec<_> = targets.iter_mut().map(Placed::view_mut).collect();
    let mut nanoseconds = f64::INFINITY;
    for _ in 0..CALLS {
        let start = Instant::now();
        program.run(&inputs, &mut targets)?;
        nanoseconds = nanoseconds.min(start.elapsed().as_nanos() as f64);
    }
    let ports = case.calls[0].layouts(&program)?;
    let bytes =
        ports.iter().map(|(port, layout)| port.dtype().size() * layout.len()).sum::<usize>() as f64;
    let explanation = program.explain_call(&inputs, &targets)?;
    Ok(Measurement { bytes, operations: operations(case)?, nanoseconds, explanation })
}

/// The estimate, from the speed of a plain pass over memory and of one full of arithmetic.
fn estimator(backend: Backend) -> Result<impl Fn(&Measurement) -> f64> {
    let plain = |op: &str| {
        let mut case = Case::ordinary(1);
        case.graph = format!("x = input f32[600000]\ny = {op}(x)\noutput y");
        case.calls[0].dims.clear();
        measure(&case, backend)
    };
    let memory = plain("neg")?;
    let arithmetic = plain("gelu")?;
    let rates = (memory.nanoseconds / memory.bytes, arithmetic.nanoseconds / arithmetic.operations);
    Ok(move |case: &Measurement| {
        (case.bytes * rates.0).max(case.operations * rates.1).max(LEAST_NANOSECONDS)
    })
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let seeds = arguments.first().ok_or("usage: cliffs FIRST..END|SEED [BACKEND]")?;
    let backend = arguments.get(1).map_or(Some(Backend::Auto), |name| Backend::from_name(name));
    let backend = backend.ok_or("no such back end")?;
    let estimate = estimator(backend)?;
    let Some((first, end)) = seeds.split_once("..") else {
        let case = Case::ordinary(seeds.parse()?);
        let found = measure(&case, backend)?;
        println!("{case}\n{}", found.explanation.stage(Stage::Loops)?);
        println!("{:.0} µs, estimated {:.0} µs", found.nanoseconds / 1e3, estimate(&found) / 1e3);
        return Ok(());
    };

    let mut all = Vec::new();
    for seed in first.parse()?..end.parse()? {
        let case = Case::ordinary(seed);
        let found = measure(&case, backend)?;
        let words = case.graph.lines().filter_map(|line| {
            Some(line.split_once(" = ")?.1.split('(').next()?.trim_start_matches("input "))
        });
        all.push((found.nanoseconds / estimate(&found), seed, words.collect::<Vec<_>>().join(" ")));
    }
    all.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (ratio, seed, ops) in all.iter().take(LISTED) {
        println!("{ratio:6.1}×  seed {seed:<6} {ops}");
    }
    let at = |share: usize| all.get(all.len() * share / 100).map_or(0.0, |case| case.0);
    println!(
        "Half take at most {:.1}× their estimate, 90% {:.1}× and 99% {:.1}×.",
        at(50),
        at(10),
        at(1)
    );
    Ok(())
}
