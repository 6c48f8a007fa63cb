//! What is too large for every test run: compile times as graphs grow, and tensors of more than
//! 2^31 elements. It needs 7 GiB of memory.

use std::time::Instant;
use stridefuse::{Backend, DType, Graph, Layout, Options, Result, Tensor, View};
use stridefuse_tests::large::FAMILIES;
use stridefuse_tests::{compile, jits, views, zeros};

fn main() -> Result<()> {
    println!("| n counts | n | Back end | ms at n | ms at 4n | Ratio |\n|---|--:|---|--:|--:|--:|");
    for (family, jit) in FAMILIES.iter().flat_map(|family| jits().map(move |jit| (family, jit))) {
        let name = family.name;
        let n = family.large;
        let [short, long] = [n, 4 * n].map(family.text);
        let short = compile_time(&short, jit)?;
        let long = compile_time(&long, jit)?;
        println!("| {name} | {n} | {jit} | {short:.1} | {long:.1} | {:.1} |", long / short);
    }
    for jit in jits() {
        huge_tensor(jit)?;
        println!("{jit}: {ROWS} x {COLUMNS} elements are right");
    }
    Ok(())
}

/// The least of three times from text to machine code, in milliseconds.
fn compile_time(text: &str, jit: Backend) -> Result<f64> {
    let (inputs, mut targets) = zeros(&compile(text, Options::new()), &[]);
    let inputs = views(&inputs);
    let targets = Vec::from_iter(targets.iter_mut().map(Tensor::view_mut));
    (0..3).try_fold(f64::INFINITY, |least, _| {
        let start = Instant::now();
        Graph::parse(text)?.compile_with(Options::new().backend(jit))?.bind(&inputs, &targets)?;
        Ok(least.min(start.elapsed().as_secs_f64() * 1e3))
    })
}

/// Together more than 2^31, and neither a multiple of a vector.
const ROWS: usize = 46_349;
const COLUMNS: usize = 46_351;

/// Runs each kind of access on a tensor whose positions do not fit an `i32`.
fn huge_tensor(jit: Backend) -> Result<()> {
    const LENGTH: usize = ROWS * COLUMNS;
    let program = |text: &str| compile(text, Options::new().backend(jit));
    let element = |at: usize| (at ^ at >> 13 ^ at >> 27) as u8;

    let mut x = program(&format!(
        "at = iota(length={LENGTH}, dtype=i64)\na = shr(at, 13)\nb = shr(at, 27)\nc = xor(a, b)
        d = xor(at, c)\nflat = cast(d, to=u8)\nx = reshape(flat, shape=[{ROWS}, {COLUMNS}])\noutput x"
    ))
    .eval(&[])?
    .remove(0);
    let expect = |what: &str, tensor: &Tensor, right: &dyn Fn(usize) -> u8| {
        let wrong = tensor.as_bytes().iter().enumerate().position(|(at, &is)| is != right(at));
        assert_eq!(wrong, None, "{what} on {jit}");
    };
    expect("iota", &x, &element);

    let turned = program("x = input u8[r, c]\ny = permute(x, axes=[1, 0])\noutput y");
    expect("transpose", &turned.eval(&[x.view()])?[0], &|at| {
        element(at % ROWS * COLUMNS + at / ROWS)
    });

    let backwards = View::strided(x.as_bytes(), Layout::new(&[LENGTH], &[-1], LENGTH - 1)?)?;
    let at = [0, 1 << 31, LENGTH as u32 - 1];
    let flat = "x = input u8[n]\nat = input u32[3]";
    let results = program(&format!(
        "{flat}\ny = not(x)\ng = gather(x, at)\nw = cast(x, to=u64)\ns = sum(w)\noutput y, g, s"
    ))
    .eval(&[backwards, View::new(&at, &[3])?])?;
    expect("flip", &results[0], &|at| !element(LENGTH - 1 - at));
    expect("gather", &results[1], &|k| element(LENGTH - 1 - at[k] as usize));
    assert_eq!(
        results[2].to_vec::<u64>()?,
        [(0..LENGTH).map(|at| u64::from(element(at))).sum::<u64>()]
    );
    drop(results);

    let row = Tensor::zeros(DType::U8, &[1, COLUMNS])?;
    let last = ROWS as u32 - 1;
    program("x = input u8[r, c]\nrow = input u8[1, c]\nat = input u32[]\nstore(x, row, axis=0, offset=at)")
        .run(&[row.view(), View::scalar(&last)], &mut [x.view_mut()])?;
    expect("store", &x, &|at| if at < LENGTH - COLUMNS { element(at) } else { 0 });
    Ok(())
}
