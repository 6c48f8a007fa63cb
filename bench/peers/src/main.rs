//! The benchmark's worker for the Rust peers. `bench.py` drives it.

mod burn;
mod candle;
mod plain;
#[path = "../../protocol.rs"]
mod protocol;

use protocol::{Result, number, read_floats, sample, text, write_floats};
use serde_json::{Value, json};

/// The base of `rope_partial_base`, and how many pairs it turns.
const BASE: f32 = 10_000.0;
const PAIRS: usize = 16;

/// A constant, which a model makes once.
fn frequencies() -> Vec<f32> {
    (0..PAIRS).map(|pair| BASE.powf(-(pair as f32) / PAIRS as f32)).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Precision {
    F32,
    F16,
    BF16,
}

struct Input {
    values: Vec<f32>,
    shape: Vec<usize>,
    stored: Precision,
}

impl Input {
    fn read(description: &Value) -> Result<Self> {
        Ok(Self {
            values: read_floats(text(description, "path")?)?,
            shape: serde_json::from_value(description["shape"].clone())?,
            stored: match text(description, "dtype")? {
                "f16" => Precision::F16,
                "bf16" => Precision::BF16,
                _ => Precision::F32,
            },
        })
    }

    /// Tables are f32, and are narrowed ahead of time for a peer that computes in 16 bits.
    fn held_as(&self, computed: Precision) -> Precision {
        if self.stored == Precision::F32 { computed } else { self.stored }
    }
}

/// One way for a peer to compute a workload.
trait Variant {
    fn outputs(&mut self) -> Result<Vec<Vec<f32>>>;
    /// The least microseconds of a warm call.
    fn time(&mut self, seconds: f64) -> Result<f64>;
}

/// A 16-bit workload is computed both in 16 bits and in f32, and the peer gets the better time.
fn load(peer: &str, request: &Value) -> Result<Vec<Box<dyn Variant>>> {
    let inputs = request["inputs"].as_array().ok_or("`inputs` must be a list")?;
    let inputs = inputs.iter().map(Input::read).collect::<Result<Vec<_>>>()?;
    let workload = text(request, "workload")?;
    let mut precisions = vec![Precision::F32, inputs[0].stored];
    precisions.dedup();
    let variant = |computed| match peer {
        "candle" => candle::load(workload, &inputs, computed),
        "burn-flex" => burn::load(workload, &inputs, computed),
        "loop" => plain::load(workload, &inputs),
        _ => Err(format!("no peer is called `{peer}`").into()),
    };
    precisions.into_iter().map(variant).collect()
}

fn main() -> Result<()> {
    let peer = std::env::args().nth(1).ok_or("name a peer: candle, burn-flex or loop")?;
    let mut variants = Vec::new();
    protocol::serve(|request| match text(request, "op")? {
        "load" => {
            variants = load(&peer, request)?;
            let mut prefixes = Vec::new();
            for (ordinal, variant) in variants.iter_mut().enumerate() {
                let prefix = format!("{}.{ordinal}", text(request, "prefix")?);
                for (index, output) in variant.outputs()?.iter().enumerate() {
                    write_floats(&format!("{prefix}.{index}"), output)?;
                }
                prefixes.push(prefix);
            }
            Ok(json!({ "outputs": prefixes }))
        }
        "time" => {
            let mut best = f64::INFINITY;
            for variant in &mut variants {
                best = best.min(variant.time(number(request, "seconds")?)?);
            }
            Ok(json!({ "least_us": best }))
        }
        other => Err(format!("no request is called `{other}`").into()),
    })
}

/// Times a call that returns new tensors.
fn sample_allocating<T>(seconds: f64, call: impl Fn() -> Result<T>) -> Result<f64> {
    sample(seconds, || call().map(|outputs| drop(std::hint::black_box(outputs))))
}
