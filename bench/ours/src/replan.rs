//! What a new length or offset costs, beside a compile.

use crate::case::{Tensors, compile};
use crate::protocol::{Result, timed};
use serde_json::{Value, json};
use stridefuse::{Backend, DType};

/// Small, so that the kernel's own time does not drown the difference.
const FIRST_LENGTH: usize = 8;
const STEPS: usize = 24;

/// Steps the graph's dimension `n`, or else its i64 inputs. Both costs are a first call less a
/// warm one, in a process that has compiled before, which is when a compile is cheapest.
pub fn measure(graph: &str, vary_length: bool) -> Result<Value> {
    let program = compile(graph, Backend::Auto, 1)?;
    let mut compiles = Vec::new();
    let mut changes = Vec::new();
    for step in 0..STEPS {
        let length = FIRST_LENGTH + if vary_length { step } else { 0 };
        let mut tensors = Tensors::new(&program, &[("n", length)])?;
        for offset in tensors.inputs.iter_mut().filter(|input| input.dtype() == DType::I64) {
            offset.as_mut_slice()?.fill(step as i64);
        }
        // Another program takes the page faults and cache misses of the new tensors.
        tensors.run(&compile(graph, Backend::Auto, 1)?)?;

        let leaves = program.stats().leaves;
        let change = tensors.run(&program)? - tensors.run(&program)?;
        if program.stats().leaves == leaves {
            changes.push(change);
        }
        let (fresh, parsing) = timed(|| compile(graph, Backend::Auto, 1))?;
        compiles.push(parsing + tensors.run(&fresh)? - tensors.run(&fresh)?);
    }
    if changes.is_empty() {
        return Err("every step needed new code".into());
    }
    Ok(json!({ "compile_us": median(compiles), "change_us": median(changes).max(0.0) }))
}

/// Noise moves a difference of two times either way, so the least would flatter it.
fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
