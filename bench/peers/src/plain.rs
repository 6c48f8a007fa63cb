//! `add_small` as a plain loop, which the compiler vectorizes for the host.

use crate::protocol::{Result, sample};
use crate::{Input, Variant};
use std::hint::black_box;

/// Aligned as stridefuse's tensors are.
#[repr(align(64))]
struct Aligned([f32; 1024]);

struct Add {
    a: Aligned,
    b: Aligned,
    sum: Aligned,
}

pub fn load(workload: &str, inputs: &[Input]) -> Result<Box<dyn Variant>> {
    let ("add_small", [a, b]) = (workload, inputs) else {
        return Err("the plain loop is for add_small alone".into());
    };
    let aligned = |input: &Input| input.values[..].try_into().map(Aligned);
    Ok(Box::new(Add { a: aligned(a)?, b: aligned(b)?, sum: Aligned([0.0; _]) }))
}

#[inline(never)]
fn add(a: &[f32], b: &[f32], sum: &mut [f32]) {
    for ((sum, a), b) in sum.iter_mut().zip(a).zip(b) {
        *sum = a + b;
    }
}

impl Add {
    fn call(&mut self) {
        add(black_box(&self.a.0[..]), black_box(&self.b.0[..]), black_box(&mut self.sum.0[..]));
    }
}

impl Variant for Add {
    fn outputs(&mut self) -> Result<Vec<Vec<f32>>> {
        self.call();
        Ok(vec![self.sum.0.to_vec()])
    }

    fn time(&mut self, seconds: f64) -> Result<f64> {
        sample(seconds, || {
            self.call();
            Ok(())
        })
    }
}
