//! The ONNX importer, and the planner on whatever it takes.

use stridefuse::{Error, ErrorKind, Result, Tensor};
use stridefuse_onnx::{Input, Model, Options, Size};

/// A larger input is not made up.
const MOST_ELEMENTS: usize = 1 << 16;

/// Panics unless the `file` is refused, or else is planned. Says whether it got that far.
pub fn check(file: &[u8]) -> bool {
    let mut is_planned = false;
    if let Err(error) = plan(file, &mut is_planned) {
        assert!(!error.to_string().contains("a bug in stridefuse"), "{error}");
    }
    is_planned
}

/// Folds the constants, and plans the first program of a call on zeros. A model may take any time, so it is not run.
fn plan(file: &[u8], is_planned: &mut bool) -> Result<()> {
    let model = Model::from_bytes(file, Options::new().threads(1))?;
    let tensors: Vec<_> = model.inputs().iter().map(zeros).collect::<Result<_>>()?;
    let names = model.inputs().iter().map(|input| input.name.as_str());
    let inputs: Vec<_> = names.zip(tensors.iter().map(Tensor::view)).collect();
    model.run_observed(&inputs, |program, _| {
        program.explain(&[])?;
        *is_planned = true;
        Err(enough())
    })?;
    Ok(())
}

/// Each named size is 2.
fn zeros(input: &Input) -> Result<Tensor> {
    let size = |size: &Size| if let Size::Fixed(size) = size { *size } else { 2 };
    let shape: Vec<_> = input.shape.iter().flatten().map(size).collect();
    if shape.iter().copied().fold(1, usize::saturating_mul) > MOST_ELEMENTS {
        return Err(enough());
    }
    Tensor::zeros(input.dtype, &shape)
}

fn enough() -> Error {
    Error::new(ErrorKind::Limit, "little work", "the end of the check")
}
