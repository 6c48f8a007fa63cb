//! What both Rust workers share: a JSON request a line in, a JSON reply a line out, and the clock.
//! `driver/worker.py` describes the requests.

use serde_json::{Value, json};
use std::time::Instant;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Answers requests until standard input closes.
pub fn serve(mut answer: impl FnMut(&Value) -> Result<Value>) -> Result<()> {
    for line in std::io::stdin().lines() {
        let reply = answer(&serde_json::from_str(&line?)?);
        println!("{}", reply.unwrap_or_else(|error| json!({ "error": error.to_string() })));
    }
    Ok(())
}

pub fn text<'a>(request: &'a Value, key: &str) -> Result<&'a str> {
    Ok(request[key].as_str().ok_or_else(|| format!("`{key}` must be a string"))?)
}

pub fn number(request: &Value, key: &str) -> Result<f64> {
    Ok(request[key].as_f64().ok_or_else(|| format!("`{key}` must be a number"))?)
}

/// Tensors pass between workers as files of f32, which holds every input exactly.
pub fn read_floats(path: &str) -> Result<Vec<f32>> {
    let bytes = std::fs::read(path)?;
    Ok(bytes.as_chunks().0.iter().map(|&chunk| f32::from_ne_bytes(chunk)).collect())
}

pub fn write_floats(path: &str, floats: &[f32]) -> Result<()> {
    Ok(std::fs::write(path, floats.iter().flat_map(|x| x.to_ne_bytes()).collect::<Vec<_>>())?)
}

/// The result of `work`, and the microseconds that it took.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    work().map(|result| (result, start.elapsed().as_secs_f64() * 1e6))
}

/// The least microseconds of a call over about `seconds`, the first quarter of which warms up.
/// `driver/python_peers.py` samples in the same way.
pub fn sample(seconds: f64, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    const BATCH_MICROSECONDS: f64 = 500.0;
    const FEWEST_BATCHES: usize = 3;
    let mut batch = |calls: u32| timed(|| (0..calls).try_for_each(|_| call())).map(|(_, us)| us);
    let start = Instant::now();
    let mut calls = 1;
    let mut samples = Vec::new();
    while start.elapsed().as_secs_f64() < seconds / 4.0 {
        if batch(calls)? < BATCH_MICROSECONDS {
            calls *= 2;
        }
    }
    while samples.len() < FEWEST_BATCHES || start.elapsed().as_secs_f64() < seconds {
        samples.push(batch(calls)? / f64::from(calls));
    }
    Ok(samples.into_iter().fold(f64::INFINITY, f64::min))
}
