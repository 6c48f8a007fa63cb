//! Small inputs that other libraries have got wrong, from `cases/faults.toml`.

use stridefuse::{DType, Layout, Port, Tensor, bf16, f16};
use stridefuse_tests::{backends, compile_for, views};
use toml::{Table, Value};

/// Around the vector widths, so that each value meets the unrolled loop and every kind of tail.
const LENGTHS: [usize; 9] = [1, 3, 7, 8, 9, 31, 32, 45, 1027];

/// The shape and the numbers of nested lists.
fn flatten(value: &Value) -> (Vec<usize>, Vec<f64>) {
    let Value::Array(items) = value else {
        return (
            vec![],
            vec![value.as_float().or(value.as_integer().map(|whole| whole as f64)).unwrap()],
        );
    };
    let items: Vec<_> = items.iter().map(flatten).collect();
    let shape =
        [items.len()].into_iter().chain(items.first().map_or(vec![], |(inner, _)| inner.clone()));
    (shape.collect(), items.into_iter().flat_map(|(_, numbers)| numbers).collect())
}

/// The port's values in `table`, repeated to `length` if that is given.
fn tensor(table: &Value, port: &Port, length: Option<usize>) -> Tensor {
    let (shape, numbers) = flatten(&table[port.name()]);
    let shape = length.map_or(shape, |length| vec![length]);
    let bytes = |&number: &f64| match port.dtype() {
        DType::F16 => f16::from_f32(number as f32).to_le_bytes().to_vec(),
        DType::BF16 => bf16::from_f32(number as f32).to_le_bytes().to_vec(),
        DType::F32 => (number as f32).to_le_bytes().to_vec(),
        DType::F64 => number.to_le_bytes().to_vec(),
        dtype => (number as i64).to_le_bytes()[..dtype.size()].to_vec(),
    };
    let bytes: Vec<u8> = numbers
        .iter()
        .cycle()
        .take(Layout::contiguous(&shape).unwrap().len())
        .flat_map(bytes)
        .collect();
    Tensor::from_bytes(&bytes, port.dtype(), &shape).unwrap()
}

/// Each element as a count of steps along the dtype's values, where -0 is one below +0.
fn steps(tensor: &Tensor) -> Vec<Option<i128>> {
    let dtype = tensor.dtype();
    let size = tensor.dtype().size();
    let step = |bytes: &[u8]| {
        let bits = bytes.iter().rev().fold(0, |all, &byte| all << 8 | u64::from(byte));
        let is_nan = match dtype {
            DType::F16 => f16::from_bits(bits as u16).is_nan(),
            DType::BF16 => bf16::from_bits(bits as u16).is_nan(),
            DType::F32 => f32::from_bits(bits as u32).is_nan(),
            DType::F64 => f64::from_bits(bits).is_nan(),
            _ => return Some(bits.into()),
        };
        let sign = 1 << (8 * size - 1);
        (!is_nan).then(|| if bits & sign == 0 { bits.into() } else { -1 - i128::from(bits ^ sign) })
    };
    tensor.as_bytes().chunks(size).map(step).collect()
}

#[test]
fn every_known_fault_gives_the_right_value() {
    let file: Table = include_str!("../../cases/faults.toml").parse().unwrap();
    let cases = file["case"].as_array().unwrap();
    assert!(cases.len() >= 25);
    for (case, backend) in
        cases.iter().flat_map(|case| backends().map(move |backend| (case, backend)))
    {
        let name = &case["name"];
        let text = case["graph"].as_str().unwrap();
        let tolerance = case.get("ulp").map_or(0, |ulp| ulp.as_integer().unwrap()).into();
        let program = compile_for(text, backend);
        let lengths = if text.contains("[n]") { LENGTHS.map(Some).to_vec() } else { vec![None] };
        for length in lengths {
            let inputs: Vec<_> =
                program.inputs().iter().map(|port| tensor(&case["input"], port, length)).collect();
            for (port, found) in
                program.targets().iter().zip(program.eval(&views(&inputs)).unwrap())
            {
                let expected = tensor(&case["expected"], port, length);
                assert_eq!(found.shape(), expected.shape(), "{name} on {backend}");
                for (at, pair) in steps(&found).into_iter().zip(steps(&expected)).enumerate() {
                    let close = match pair {
                        (Some(found), Some(expected)) => (found - expected).abs() <= tolerance,
                        (found, expected) => found == expected,
                    };
                    assert!(close, "{name} on {backend}, element {at} of {length:?}: {pair:x?}");
                }
            }
        }
    }
}
