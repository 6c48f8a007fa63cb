//! The interpreter against values worked out by other means.

mod meaning;
mod referee;

use stridefuse_ir::interp::{Array, narrow, run, widen};
use stridefuse_ir::text::parse;
use stridefuse_ir::{Bindings, DType, Literal, Result};

/// An array from numbers with spaces between.
fn array(dtype: DType, shape: &[usize], numbers: &str) -> Array {
    let literal = |word: &str| match word.parse() {
        Ok(integer) if word != "-0" => Literal::Int(integer),
        _ => Literal::Float(word.parse().unwrap(), word.parse().unwrap()),
    };
    let bits = numbers.split_whitespace().map(|word| literal(word).bits(dtype).unwrap());
    Array { dtype, shape: shape.into(), bits: bits.collect() }
}

/// Runs `body` on inputs `a`, `b` and `c`, each written like `f32[2] 1 2`.
fn evaluate(body: &str, inputs: &[&str]) -> Result<Vec<Array>> {
    let inputs: Vec<_> =
        inputs.iter().map(|input| input.split_at(input.find(']').unwrap() + 1)).collect();
    let declare = |(name, (kind, _)): (char, &(&str, &str))| format!("{name} = input {kind}\n");
    let text: String = ('a'..).zip(&inputs).map(declare).collect();
    let graph = parse(&(text + &body.replace("; ", "\n")))?;
    let bindings = Bindings::default();
    let shapes = graph.resolve(&bindings)?;
    let arrays = (graph.inputs().iter().zip(inputs))
        .map(|(&id, (_, numbers))| array(graph[id].dtype, &shapes[id.index()], numbers));
    run(&graph, &bindings, arrays.collect())
}

/// Checks the first result of `body` bit for bit, the sign and payload of NaN aside.
#[track_caller]
fn gives(body: &str, inputs: &[&str], expected: &str) {
    let body = if body.contains("store") { body.into() } else { format!("{body}; output y") };
    let found = evaluate(&body, inputs).unwrap().remove(0);
    let show = |array: &Array| -> Vec<String> {
        let element = |&bits: &u64| match array.dtype.carrier() {
            DType::F32 => format!("{:?}", f32::from_bits(bits as u32)),
            DType::F64 => format!("{:?}", f64::from_bits(bits)),
            _ => (bits as i64).to_string(),
        };
        array.bits.iter().map(element).collect()
    };
    assert_eq!(show(&found), show(&array(found.dtype, &found.shape, expected)), "{body}");
}

#[test]
fn every_16_bit_float_survives_and_ties_go_to_even() {
    for (dtype, infinity) in [(DType::F16, 0x7c00), (DType::BF16, 0x7f80)] {
        for stored in (0..infinity - 1).flat_map(|stored| [stored, stored | 0x8000]) {
            assert_eq!(narrow(dtype, widen(dtype, stored)), stored);
            let [low, high] = [stored, stored + 1].map(|x| f32::from_bits(widen(dtype, x) as u32));
            let tie = u64::from((low + (high - low) / 2.0).to_bits());
            let rounded = [tie - 1, tie, tie + 1].map(|bits| narrow(dtype, bits));
            assert_eq!(rounded, [stored, stored + (stored & 1), stored + 1]);
        }
    }
    assert_eq!(widen(DType::I8, 0xfe), -2i64 as u64);
    assert_eq!(narrow(DType::I16, -2i64 as u64), 0xfffe);
}
