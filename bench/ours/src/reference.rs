//! The inputs that the peers get, and the interpreter's outputs that they are held to.

use crate::case::{Tensors, cast, compile};
use crate::protocol::{Result, read_floats, write_floats};
use serde_json::{Value, json};
use stridefuse::{Backend, DType, Tensor};

fn floats(tensor: &Tensor) -> Result<Vec<f32>> {
    if tensor.dtype() == DType::F32 {
        return Ok(tensor.to_vec()?);
    }
    Ok(cast(tensor, DType::F32)?.to_vec()?)
}

/// Writes the inputs to files. Returns the interpreter's outputs, and a reply that lists the files.
pub fn write(graph: &str, prefix: &str) -> Result<(Vec<Vec<f32>>, Value)> {
    let program = compile(graph, Backend::Interpreter, 1)?;
    let mut tensors = Tensors::new(&program, &[])?;
    let microseconds = tensors.run(&program)?;
    let mut inputs = Vec::new();
    for (index, input) in tensors.inputs.iter().enumerate() {
        let path = format!("{prefix}.{index}");
        write_floats(&path, &floats(input)?)?;
        inputs.push(
            json!({ "path": path, "dtype": input.dtype().to_string(), "shape": input.shape() }),
        );
    }
    let expected = tensors.targets.iter().map(floats).collect::<Result<_>>()?;
    Ok((expected, json!({ "inputs": inputs, "interpreter_us": microseconds })))
}

/// The worst [`error_share`] of the outputs in the files `prefix.0`, `prefix.1` and so on.
pub fn compare(expected: &[Vec<f32>], prefix: &str) -> Result<f32> {
    expected.iter().enumerate().try_fold(0.0f32, |worst, (index, expected)| {
        Ok(worst.max(error_share(expected, &read_floats(&format!("{prefix}.{index}"))?)?))
    })
}

/// The largest error, as a share of the element's magnitude plus the tensor's root mean square.
/// The latter allows for cancellation.
fn error_share(expected: &[f32], found: &[f32]) -> Result<f32> {
    if found.len() != expected.len() || found.iter().any(|x| !x.is_finite()) {
        return Err(format!("expected {} finite elements", expected.len()).into());
    }
    let squares: f64 = expected.iter().map(|&x| f64::from(x).powi(2)).sum();
    let typical = (squares / expected.len() as f64).sqrt() as f32;
    let shares = expected.iter().zip(found).map(|(a, b)| (a - b).abs() / (a.abs() + typical));
    Ok(shares.fold(0.0, f32::max))
}

#[cfg(test)]
#[test]
fn wrong_outputs_do_not_pass() {
    assert_eq!(error_share(&[1.0, -1.0], &[1.0, -1.0]).unwrap(), 0.0);
    assert_eq!(error_share(&[1.0, -1.0], &[1.0, -2.0]).unwrap(), 0.5);
    assert!(error_share(&[1.0, -1.0], &[1.0, f32::NAN]).is_err());
    assert!(error_share(&[1.0, -1.0], &[1.0]).is_err());
}
