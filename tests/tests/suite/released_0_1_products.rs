//! The items of `stridefuse` 0.1 that a model needs: products, block formats, calls by name and a
//! host's threads. A signature is pinned by turning the function into a pointer.
//!
//! **This file is never edited.** It stands for users' programs: if it fails, mend the code.

#![expect(clippy::type_complexity, reason = "the types are the point")]

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::RefUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use stridefuse::{
    BlockFormat, ByName, Graph, Options, Pool, Program, Result, Tensor, Value, View, ViewMut, f16,
};

fn _products<'g>(_: &'g Graph) {
    let _: fn(Value<'g>, Value<'g>) -> Value<'g> = Value::matmul;
    let _: fn(Value<'g>, BlockFormat) -> Value<'g> = Value::dequantize;
    let _: fn(Value<'g>, Value<'g>, BlockFormat) -> Value<'g> = Value::quantized_linear;
}

fn _block_formats() {
    fn has<T: Copy + Debug + Display + Eq + Hash + Send + Sync>() {}
    has::<BlockFormat>();
    const _: &[BlockFormat] = BlockFormat::ALL;
    const _: &str = BlockFormat::Q4_0.name();
    const _: usize = BlockFormat::Q4_0.elements();
    const _: usize = BlockFormat::Q4_0.bytes();
    let _: fn(&str) -> Option<BlockFormat> = BlockFormat::from_name;
}

fn _by_name<'a>(_: &'a Tensor) {
    type Outputs = Result<BTreeMap<String, Tensor>>;
    fn has<T: Clone + Debug + Send + Sync>() {}
    has::<ByName<'a>>();
    let _: fn(&Program) -> ByName<'a> = Program::by_name;
    let _: fn(&mut ByName<'a>, &str, View<'a>) -> Result<()> = ByName::set;
    let _: fn(&ByName<'a>, &[(&str, View)], &mut [(&str, ViewMut)]) -> Result<()> = ByName::run;
    let _: fn(&ByName<'a>, &[(&str, View)]) -> Outputs = ByName::eval;
    let _: fn(&ByName<'a>, &[(&str, View)], &mut [(&str, ViewMut)]) -> Outputs =
        ByName::eval_updating;
}

fn _pool<P: Pool + 'static>() {
    fn has<T: Debug + Send + Sync + RefUnwindSafe + ?Sized>() {}
    has::<P>();
    has::<dyn Pool>();
    let _: fn(&P) -> usize = P::threads;
    let _: fn(&P, &(dyn Fn() + Sync)) = P::broadcast;
    let _: fn(Options, P) -> Options = Options::pool;
}

#[test]
fn block_formats_keep_their_names_and_sizes() {
    for (format, name, elements, bytes) in [
        (BlockFormat::Q8_0, "q8_0", 32, 34),
        (BlockFormat::Q4_0, "q4_0", 32, 18),
        (BlockFormat::Q5_0, "q5_0", 32, 22),
        (BlockFormat::Q4K, "q4_k", 256, 144),
        (BlockFormat::Q5K, "q5_k", 256, 176),
        (BlockFormat::Q6K, "q6_k", 256, 210),
    ] {
        assert!(BlockFormat::ALL.contains(&format));
        assert_eq!(format.name(), name);
        assert_eq!(format.to_string(), name);
        assert_eq!(BlockFormat::from_name(name), Some(format));
        assert_eq!(format.elements(), elements);
        assert_eq!(format.bytes(), bytes);
    }
}

/// Numbers of many sizes and both signs, so that another order of sums gives other bits.
fn uneven(count: usize, seed: usize) -> Vec<f32> {
    (0..count).map(|at| ((at * 7919 + seed) % 1009) as f32 / 37.0 - 13.0).collect()
}

#[test]
fn a_product_adds_up_in_the_documented_order() -> Result<()> {
    let graph = Graph::new();
    graph.output("y", graph.input::<f32>("a", ["k"]).matmul(graph.input::<f32>("b", ["k"])));
    let program = graph.compile()?;
    for length in [1, 7, 100, 5000, 32_768] {
        let a = uneven(length, 1);
        let b = uneven(length, 500);
        let mut s = [0.0f32; 8];
        for k in 0..length {
            s[k % 8] = a[k].mul_add(b[k], s[k % 8]);
        }
        let expected = ((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7])) + 0.0;
        let found = program.eval(&[View::new(&a, &[length])?, View::new(&b, &[length])?])?;
        assert_eq!(found[0].as_slice::<f32>()?[0].to_bits(), expected.to_bits(), "{length}");
    }
    Ok(())
}

#[test]
fn a_quantized_product_rounds_its_input_to_8_bits() -> Result<()> {
    let graph = Graph::new();
    let x = graph.input::<f32>("x", [32]);
    let blocks = graph.input::<u8>("blocks", [1, 34]);
    graph.output("rounded", x.quantized_linear(blocks, BlockFormat::Q8_0));
    graph.output("exact", x.matmul(blocks.dequantize(BlockFormat::Q8_0).transpose(0, 1)));

    // Every weight is 0.5 * 4. The largest element is 127, so the others round to whole numbers.
    let block = [&f16::from_f32(0.5).to_le_bytes()[..], &[4; 32]].concat();
    let mut x = [1.25f32; 32];
    x[0] = 127.0;
    let y = graph.compile()?.eval(&[View::new(&x, &[32])?, View::new(&block, &[1, 34])?])?;
    assert_eq!(y[0].as_slice::<f32>()?, [2.0 * (127.0 + 31.0)]);
    assert_eq!(y[1].as_slice::<f32>()?, [2.0 * (127.0 + 31.0 * 1.25)]);
    Ok(())
}

#[test]
fn tensors_are_passed_by_name_and_weights_are_lent_once() -> Result<()> {
    let graph = Graph::new();
    graph.output("y", graph.scalar::<f32>("x") - graph.scalar::<f32>("weight"));
    let mut layer = graph.compile()?.by_name();
    let x = ("x", View::scalar(&5.0f32));
    assert!(layer.eval(std::slice::from_ref(&x)).is_err());
    assert!(layer.set("other", View::scalar(&3.0f32)).is_err());
    assert!(layer.set("weight", View::scalar(&3.0f64)).is_err());

    layer.set("weight", View::scalar(&3.0f32))?;
    assert_eq!(layer.eval(std::slice::from_ref(&x))?["y"].as_slice::<f32>()?, [2.0]);
    assert!(layer.eval(&[x.clone(), x.clone()]).is_err());
    let mut y = [0.0f32];
    layer.run(&[("weight", View::scalar(&1.0f32)), x], &mut [("y", ViewMut::new(&mut y, &[])?)])?;
    assert_eq!(y, [4.0]);
    Ok(())
}

#[test]
fn a_store_is_passed_by_name() -> Result<()> {
    let graph = Graph::new();
    let total = graph.input::<i32>("total", [1]);
    let x = graph.input::<i32>("x", [1]);
    graph.output("y", x * 2);
    graph.store(total, total + x);
    let mut total = [10];
    let outputs = graph.compile()?.by_name().eval_updating(
        &[("x", View::new(&[3], &[1])?)],
        &mut [("total", ViewMut::new(&mut total, &[1])?)],
    )?;
    assert_eq!(outputs["y"].as_slice::<i32>()?, [6]);
    assert_eq!(total, [13]);
    Ok(())
}

/// A host's pool, which has only the two methods that every pool needs.
#[derive(Debug)]
struct TwoThreads {
    broadcasts: Arc<AtomicUsize>,
}

impl Pool for TwoThreads {
    fn threads(&self) -> usize {
        2
    }

    fn broadcast(&self, work: &(dyn Fn() + Sync)) {
        self.broadcasts.fetch_add(1, Ordering::Relaxed);
        std::thread::scope(|scope| {
            scope.spawn(work);
            work();
        });
    }
}

#[test]
fn a_large_call_runs_on_the_hosts_pool_with_the_same_bits() -> Result<()> {
    let graph = Graph::new();
    graph.output("y", graph.input::<f32>("x", ["n"]).tanh());
    let x = uneven(1 << 22, 0);
    let run = |options| graph.compile_with(options)?.eval(&[View::new(&x, &[x.len()])?]);

    let broadcasts = Arc::new(AtomicUsize::new(0));
    let pooled = run(Options::new().pool(TwoThreads { broadcasts: broadcasts.clone() }))?;
    assert!(broadcasts.load(Ordering::Relaxed) > 0);
    assert!(pooled[0].as_bytes() == run(Options::new().threads(1))?[0].as_bytes());
    Ok(())
}
