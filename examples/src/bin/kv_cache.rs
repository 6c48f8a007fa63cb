//! Everything between the QKV matmul and attention, for one decoder layer: split, per-head RMSNorm,
//! RoPE, and the write into f16 caches. It decodes 4,096 positions with the code of the first.
//! With `--dot` it prints the graph for Graphviz instead.

use std::time::Instant;
use stridefuse::{DType, Graph, Pairing, Rope, Stage, Tensor, Value, View};
use stridefuse_examples::Result;

const HEADS: usize = 32;
const KV_HEADS: usize = 8;
const HEAD: usize = 128;
const WIDTH: usize = (HEADS + 2 * KV_HEADS) * HEAD;
const POSITIONS: usize = 4096;

fn graph() -> Graph {
    let graph = Graph::new();
    let qkv = graph.input::<f32>("qkv", ("tokens", WIDTH));
    let q_weight = graph.input::<f32>("q_weight", [HEAD]);
    let k_weight = graph.input::<f32>("k_weight", [HEAD]);
    let past = graph.scalar::<i32>("past");
    let cache = |name| graph.input_of(DType::F16, name, (KV_HEADS, "capacity", HEAD));

    let all_heads = qkv.reshape(("tokens", WIDTH / HEAD, HEAD)).transpose(0, 1);
    let positions = past + graph.iota(DType::I32, "tokens");
    let rope = Rope::new(Pairing::Half, 1e6);
    let prepare = |heads, weight| Value::rms_norm(heads, weight, 1e-6).rope_at(positions, &rope);
    let k = prepare(all_heads.slice(0, HEADS..HEADS + KV_HEADS), k_weight).named("k");
    let v = all_heads.slice(0, HEADS + KV_HEADS..);

    graph.output("q", prepare(all_heads.slice(0, ..HEADS), q_weight));
    graph.store_at(cache("k_cache"), 1, past, k.cast(DType::F16));
    graph.store_at(cache("v_cache"), 1, past, v.cast(DType::F16));
    graph
}

fn main() -> Result<()> {
    let program = graph().compile()?;
    if std::env::args().any(|argument| argument == "--dot") {
        print!(
            "{}",
            program.explain(&[("tokens", 512), ("capacity", POSITIONS)])?.stage(Stage::Dot)?
        );
        return Ok(());
    }
    println!(
        "A prompt of 512 tokens takes {}",
        program.explain(&[("tokens", 512), ("capacity", POSITIONS)])?
    );

    let qkv: Vec<f32> = (0..WIDTH).map(|channel| (channel as f32).sin()).collect();
    let weight = [1.0f32; HEAD];
    let qkv = View::new(&qkv, &[1, WIDTH])?;
    let weight = View::new(&weight, &[HEAD])?;
    let cache = || Tensor::zeros(DType::F16, &[KV_HEADS, POSITIONS, HEAD]);
    let mut q = Tensor::zeros(DType::F32, &[HEADS, 1, HEAD])?;
    let mut k_cache = cache()?;
    let mut v_cache = cache()?;
    let mut decode = |past: i32| {
        let inputs = [qkv.clone(), weight.clone(), weight.clone(), View::scalar(&past)];
        program.run(&inputs, &mut [q.view_mut(), k_cache.view_mut(), v_cache.view_mut()])
    };

    decode(0)?;
    let warm = program.stats();
    let start = Instant::now();
    (0..POSITIONS as i32).try_for_each(decode)?;
    let each = start.elapsed() / POSITIONS as u32;
    let now = program.stats();
    println!("Decoded {POSITIONS} positions at {each:.1?} each.");
    println!("New plans: {}. New code: {}.", now.plans - warm.plans, now.leaves - warm.leaves);

    let inputs = [qkv, weight.clone(), weight, View::scalar(&4000)];
    println!("{}", program.check(&inputs, &[k_cache.view(), v_cache.view()])?);
    Ok(())
}

#[test]
fn reads_the_projection_once_and_has_no_temporary() {
    let tokens = 512;
    let explanation =
        graph().compile().unwrap().explain(&[("tokens", tokens), ("capacity", POSITIONS)]).unwrap();
    assert_eq!(explanation.temporary_bytes(), 0, "{explanation}");
    let read = tokens * WIDTH * 4;
    let written = tokens * HEAD * (HEADS * 4 + 2 * KV_HEADS * 2);
    // The weights and scalars are the rest.
    assert!(explanation.bytes_moved().abs_diff(read + written) < 4096, "{explanation}");
}

#[test]
fn decodes_without_new_code() {
    let program = graph().compile().unwrap();
    let shapes = program.shapes(&[("tokens", 1), ("capacity", POSITIONS)]).unwrap();
    let zeros = |(port, shape): (&stridefuse::Port, &Vec<usize>)| {
        Tensor::zeros(port.dtype(), shape).unwrap()
    };
    let mut inputs: Vec<_> = program.inputs().iter().zip(&shapes.inputs).map(zeros).collect();
    let mut targets: Vec<_> = program.targets().iter().zip(&shapes.targets).map(zeros).collect();
    for past in 0..POSITIONS as i32 {
        inputs[3] = Tensor::from_slice(&[past], &[]).unwrap();
        let views: Vec<_> = inputs.iter().map(Tensor::view).collect();
        program
            .run(&views, &mut targets.iter_mut().map(Tensor::view_mut).collect::<Vec<_>>())
            .unwrap();
    }
    assert_eq!(program.stats().plans, 1);
}
