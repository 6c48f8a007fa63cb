//! Holds a function to the oracle on chosen operands.

use crate::{Function, Outcome, Worst, inputs};
use rayon::prelude::*;
use stridefuse::{Backend, DType, Element, Program, Tensor, bf16, f16};

/// The operands of one step.
pub const STEP: usize = 1 << 12;

/// Runs a program from [`Function::compile`] on operands that its dtype holds exactly.
pub fn evaluate(program: &Program, dtype: DType, operands: &[[f64; 2]]) -> Outcome<Vec<f64>> {
    let tensor = |side: usize| {
        let values = operands.iter().map(|pair| pair[side]);
        let shape = [operands.len()];
        match dtype {
            DType::F16 => {
                Tensor::from_slice(&values.map(f16::from_f64).collect::<Vec<_>>(), &shape)
            }
            DType::BF16 => {
                Tensor::from_slice(&values.map(bf16::from_f64).collect::<Vec<_>>(), &shape)
            }
            DType::F32 => Tensor::from_slice(&values.map(|x| x as f32).collect::<Vec<_>>(), &shape),
            _ => Tensor::from_slice(&values.collect::<Vec<_>>(), &shape),
        }
    };
    let results = &program.eval(&[tensor(0)?.view(), tensor(1)?.view()])?[0];
    Ok(match dtype {
        DType::F16 => widened::<f16>(results)?,
        DType::BF16 => widened::<bf16>(results)?,
        DType::F32 => widened::<f32>(results)?,
        _ => results.to_vec()?,
    })
}

fn widened<T: Element + Into<f64>>(tensor: &Tensor) -> Outcome<Vec<f64>> {
    Ok(tensor.as_slice::<T>()?.iter().map(|&x| x.into()).collect())
}

/// The worst of `results`, which the function gave for `operands`.
pub fn judge(function: &Function, dtype: DType, operands: &[[f64; 2]], results: &[f64]) -> Worst {
    let error =
        |(&at, &found)| Worst { error: function.error(dtype, at, function.truth(at), found), at };
    operands.iter().zip(results).map(error).fold(Worst::default(), Worst::max)
}

/// The worst error on the special values and on `steps` times [`STEP`] seeded operands. It calls
/// `advance` after each of the `steps`.
pub fn sample(
    function: &Function,
    dtype: DType,
    backend: Backend,
    steps: u32,
    advance: &(dyn Fn() + Sync),
) -> Outcome<Worst> {
    let program = function.compile(dtype, backend)?;
    worst_of(function, dtype, steps, advance, |operands| {
        Ok(judge(function, dtype, operands, &evaluate(&program, dtype, operands)?))
    })
}

/// The worst that `measure` finds on those operands.
pub(crate) fn worst_of(
    function: &Function,
    dtype: DType,
    steps: u32,
    advance: &(dyn Fn() + Sync),
    measure: impl Fn(&[[f64; 2]]) -> Outcome<Worst> + Sync,
) -> Outcome<Worst> {
    let random = (0..steps)
        .into_par_iter()
        .map(|seed| {
            measure(&inputs::random(function, dtype, seed.into(), STEP)).inspect(|_| advance())
        })
        .try_reduce(Worst::default, |a, b| Ok(a.max(b)))?;
    Ok(measure(&inputs::special(function, dtype))?.max(random))
}
