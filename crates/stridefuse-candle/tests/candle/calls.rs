use crate::{assert_close, assert_refused, random, values};
use candle_core::{DType, Device::Cpu, Result, Tensor};
use stridefuse::Graph;
use stridefuse_candle::Fused;

fn fused(text: &str) -> Result<Fused> {
    Fused::new(&Graph::parse(text).unwrap())
}

pub fn sum() -> Result<Fused> {
    fused("a = input f32[n]\nb = input f32[n]\ny = add(a, b)\noutput y")
}

#[test]
fn takes_every_shared_dtype_with_strides_and_offsets() -> Result<()> {
    use DType::*;
    for dtype in [F16, BF16, F32, F64, I16, I32, I64, U8, U32] {
        let name = dtype.as_str();
        let add = fused(&format!(
            "a = input {name}[m, n]\nb = input {name}[m, n]\ny = add(a, b)\noutput y"
        ))?;
        let all = Tensor::arange(0u32, 60, &Cpu)?.to_dtype(dtype)?.reshape((6, 10))?;
        // The sizes change from call to call, and come back.
        for rows in [7, 0, 1, 7] {
            let a = all.t()?.narrow(0, 2, rows)?;
            let b = all.get(3)?.narrow(0, 1, 6)?.broadcast_as((rows, 6))?;
            assert_close(&add.eval(&[&a, &b])?[0], &(a + b)?, 0.0);
        }
    }
    Ok(())
}

#[test]
fn takes_many_tensors_in_and_out() -> Result<()> {
    let graph = Graph::new();
    let inputs: Vec<_> = (0..12).map(|i| graph.input::<f32>(&format!("x{i}"), [5])).collect();
    for (i, pair) in inputs.windows(2).enumerate() {
        graph.output(&format!("y{i}"), pair[0] - pair[1]);
    }
    let xs: Vec<_> = (0..12).map(|seed| random(seed, 5)).collect();
    let ys = Fused::new(&graph)?.eval(&xs.iter().collect::<Vec<_>>())?;
    assert_eq!(ys.len(), 11);
    for (y, pair) in ys.iter().zip(xs.windows(2)) {
        assert_close(y, &(&pair[0] - &pair[1])?, 0.0);
    }
    Ok(())
}

#[test]
fn updates_a_strided_cache_in_place() -> Result<()> {
    let graph = Graph::new();
    let x = graph.input::<f32>("x", ["n"]);
    let past = graph.scalar::<u32>("past");
    graph.store_at(graph.input::<f32>("cache", ["capacity"]), 0, past, x);
    graph.output("y", -x);
    let append = Fused::new(&graph)?;

    let both = Tensor::zeros((3, 2), DType::F32, &Cpu)?;
    let x = Tensor::new(&[1f32, 2.0], &Cpu)?;
    let cache = both.narrow(1, 1, 1)?.squeeze(1)?;
    let y = append.eval_updating(&[&x, &Tensor::new(1u32, &Cpu)?], &[&cache])?;
    assert_eq!(values(&y[0]), [-1.0, -2.0]);
    let past_the_end = append.eval_updating(&[&x, &Tensor::new(2u32, &Cpu)?], &[&cache]);
    assert_refused(past_the_end, &["cache"]);
    assert_eq!(values(&both), [0.0, 0.0, 0.0, 1.0, 0.0, 2.0]);
    Ok(())
}

#[test]
fn refuses_what_does_not_fit() -> Result<()> {
    let sum = sum()?;
    let x = random(0, 4);
    assert_refused(sum.eval(&[&x]), &["2 input(s) [a, b]"]);
    assert_refused(sum.run(&[&x, &x], &[]), &["1 destination(s) [y]"]);
    assert_refused(sum.eval(&[&x, &random(0, 5)]), &["`b`"]);
    assert_refused(sum.eval(&[&x, &x.to_dtype(DType::F64)?]), &["`b`", "f64"]);
    assert_refused(sum.eval(&[&x, &x.to_dtype(DType::F8E4M3)?]), &["`b`", "f8e4m3"]);
    assert_refused(sum.run(&[&x, &x], &[&random(0, 1).broadcast_as(4)?]), &["`y`", "overlaps"]);
    let mask = fused("x = input f32[n]\ny = lt(x, 0)\noutput y")?;
    assert_refused(mask.eval(&[&x]), &["`y`", "bool"]);
    let huge = random(0, 1).broadcast_as(1usize << 55)?;
    assert_refused(sum.eval(&[&huge, &huge]), &["memory"]);
    Ok(())
}
