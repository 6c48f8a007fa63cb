use crate::calls::sum;
use crate::{assert_close, assert_refused, random, values};
use candle_core::{DType, Device::Cpu, Result, StorageRef, Tensor};
use rayon::prelude::*;
use std::thread;
use std::time::Duration;
use stridefuse::Graph;
use stridefuse_candle::Fused;

#[test]
fn inputs_may_share_a_storage_but_destinations_may_not() -> Result<()> {
    let sum = sum()?;
    let x = random(0, (2, 4));
    let first = x.get(0)?;
    let second = x.get(1)?;
    let before = x.copy()?;
    assert_close(&sum.eval(&[&first, &second])?[0], &(&first + &second)?, 0.0);
    assert_refused(sum.run(&[&first, &first], &[&first]), &["`y`", "shares it with `a`"]);
    assert_refused(sum.run(&[&random(1, 4), &first], &[&second]), &["shares it with `b`"]);

    let graph = Graph::parse("x = input f32[4]\ny = neg(x)\nz = abs(x)\noutput y, z").unwrap();
    let both = Fused::new(&graph)?.run(&[&random(1, 4)], &[&first, &second]);
    assert_refused(both, &["`z`", "shares it with `y`"]);
    assert_close(&x, &before, 0.0);
    Ok(())
}

#[test]
fn a_guard_that_the_caller_holds_is_an_error() -> Result<()> {
    let x = random(0, 4);
    let y = random(1, 4);
    let _guard = y.storage_and_layout();
    assert_refused(sum()?.run(&[&x, &x], &[&y]), &["`y`", "stayed locked"]);
    Ok(())
}

/// The docs except this case from the limit of five seconds, as candle offers no way round it.
#[test]
fn a_call_waits_behind_a_waiting_writer_past_the_limit() -> Result<()> {
    let sum = sum()?;
    let x = random(0, 4);
    let new = random(1, 4);
    thread::scope(|scope| {
        let guard = x.storage_and_layout().0;
        scope.spawn(|| x.slice_set(&new, 0, 0).unwrap());
        // A plain read fails once the writer waits.
        while StorageRef::rwlock(&guard).try_read().is_some() {
            thread::yield_now();
        }
        let call = scope.spawn(|| sum.eval(&[&x, &x]));
        thread::sleep(Duration::from_secs(6));
        assert!(!call.is_finished());
        drop(guard);
        assert_close(&call.join().unwrap()?[0], &(&new + &new)?, 0.0);
        Ok(())
    })
}

/// Calls that are large enough to use the pool, from inside it and outside, want the same storages
/// in opposite orders, as do candle's own ops.
#[test]
fn contending_calls_all_finish() -> Result<()> {
    const LENGTH: usize = 1 << 19;
    let graph = Graph::new();
    let [a, b, total] = ["a", "b", "total"].map(|name| graph.input::<f32>(name, [LENGTH]));
    graph.store(total, total + (a - b).cos());
    let count = Fused::new(&graph)?;
    let zeros = || Tensor::zeros(LENGTH, DType::F32, &Cpu);
    let pair = [zeros()?, zeros()?];
    let job = |i: usize| {
        let this = &pair[i % 2];
        let other = &pair[1 - i % 2];
        count.run(&[other, other], &[this])?;
        (this + other).map(drop)
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| (0..100).try_for_each(job).unwrap());
        scope.spawn(|| pool.install(|| (0..100).into_par_iter().try_for_each(job)).unwrap());
        (0..100).into_par_iter().try_for_each(job).unwrap();
    });
    assert!(pair.iter().flat_map(values).all(|total| total == 150.0));
    Ok(())
}
