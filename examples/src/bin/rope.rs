//! Rotates the queries and keys of a real fused QKV projection, straight from where the matmul
//! left them.
//!
//! `cargo run --release -p stridefuse-examples --bin rope`

use std::time::{Duration, Instant};
use stridefuse::{Backend, Graph, Options, Pairing, Program, Tensor, View};
use stridefuse_examples::{Case, Result};

// SmolLM2-135M's attention.
const QUERY_HEADS: usize = 9;
const KEY_HEADS: usize = 3;
const HEAD_DIM: usize = 64;

fn rope_graph() -> Graph {
    let graph = Graph::new();
    let qkv = graph.input::<f32>("qkv", ("tokens", (QUERY_HEADS + 2 * KEY_HEADS) * HEAD_DIM));
    let cos = graph.input::<f32>("cos", ("tokens", HEAD_DIM / 2));
    let sin = graph.input::<f32>("sin", ("tokens", HEAD_DIM / 2));

    // Views move nothing: they only change where the kernel reads.
    let heads = qkv.reshape(("tokens", -1, HEAD_DIM)).transpose(0, 1);
    let q = heads.slice(0, ..QUERY_HEADS);
    let k = heads.slice(0, QUERY_HEADS..QUERY_HEADS + KEY_HEADS);
    graph.output("q", q.rope(cos, sin, Pairing::Half));
    graph.output("k", k.rope(cos, sin, Pairing::Half));
    graph
}

fn main() -> Result<()> {
    let graph = rope_graph();
    println!("The graph\n\n{graph}");

    let case = Case::load("rope")?;
    let jit = graph.compile()?;
    let inputs = case.inputs(&jit)?;
    let tokens = inputs[0].shape()[0];
    println!("The plan for {tokens} tokens\n\n{}", jit.explain(&[("tokens", tokens)])?);

    let mut outputs = jit.eval(&inputs)?;
    println!("On layer 5 of SmolLM2-135M-Instruct\n");
    println!("against the interpreter: {}", jit.check(&inputs, &[])?);
    let difference = case.compare(&jit, &outputs)?;
    println!("against PyTorch: differs by at most {difference:e} of the largest magnitude\n");

    let interpreter = graph.compile_with(Options::new().backend(Backend::Interpreter))?;
    for program in [&interpreter, &jit] {
        let time = median_call(program, &inputs, &mut outputs)?;
        println!("{:>10}: {time:.1?} a call", program.backend().name());
    }
    Ok(())
}

/// Times calls that write into `outputs`.
fn median_call(program: &Program, inputs: &[View], outputs: &mut [Tensor]) -> Result<Duration> {
    let mut outputs: Vec<_> = outputs.iter_mut().map(Tensor::view_mut).collect();
    let mut times = [Duration::ZERO; 101];
    for time in &mut times {
        let start = Instant::now();
        program.run(inputs, &mut outputs)?;
        *time = start.elapsed();
    }
    times.sort();
    Ok(times[times.len() / 2])
}
