//! The workloads on candle, with its fused kernels where it has them.

use crate::protocol::Result;
use crate::{Input, PAIRS, Precision, Variant, frequencies, sample_allocating};
use candle_core::{DType, Device, Tensor};
use candle_nn::ops::{rms_norm, softmax_last_dim};
use candle_nn::rotary_emb::{rope, rope_i};

type Function = fn(&Candle, &[Tensor]) -> candle_core::Result<Vec<Tensor>>;

struct Candle {
    function: Function,
    inputs: Vec<Tensor>,
    computed: DType,
    frequencies: Tensor,
}

fn dtype(precision: Precision) -> DType {
    match precision {
        Precision::F32 => DType::F32,
        Precision::F16 => DType::F16,
        Precision::BF16 => DType::BF16,
    }
}

pub fn load(workload: &str, inputs: &[Input], computed: Precision) -> Result<Box<dyn Variant>> {
    let tensor = |input: &Input| {
        Tensor::from_slice(&input.values, &input.shape[..], &Device::Cpu)?
            .to_dtype(dtype(input.held_as(computed)))
    };
    Ok(Box::new(Candle {
        function: function(workload).ok_or("no such workload")?,
        inputs: inputs.iter().map(tensor).collect::<candle_core::Result<_>>()?,
        computed: dtype(computed),
        frequencies: Tensor::from_vec(frequencies(), (1, PAIRS), &Device::Cpu)?,
    }))
}

fn function(workload: &str) -> Option<Function> {
    Some(match workload {
        "rope_decode" | "rope_prefill" | "rope_f16" => {
            |c, x| Ok(vec![rope(&c.widen(&x[0])?, &x[1], &x[2])?])
        }
        "rope_qkv_view" => |c, x| {
            let heads = x[0].reshape((1, 512, 48, 128))?.narrow(2, 0, 32)?.transpose(1, 2)?;
            Ok(vec![rope(&c.widen(&heads)?.contiguous()?, &x[1], &x[2])?])
        },
        "rope_interleaved" => |_, x| Ok(vec![rope_i(&x[0], &x[1], &x[2])?]),
        "rope_partial_base" => |c, x| {
            let angles = x[1].unsqueeze(1)?.broadcast_mul(&c.frequencies)?;
            let turning = x[0].narrow(3, 0, 2 * PAIRS)?.contiguous()?;
            let turned = rope(&turning, &angles.cos()?, &angles.sin()?)?;
            Ok(vec![Tensor::cat(&[turned, x[0].narrow(3, 2 * PAIRS, 48)?.contiguous()?], 3)?])
        },
        "swiglu_decode" | "swiglu_prefill" => {
            |c, x| Ok(vec![(c.widen(&x[0])?.silu()? * c.widen(&x[1])?)?])
        }
        "gelu" => |_, x| Ok(vec![x[0].gelu_erf()?]),
        "add_small" | "add_large" => |_, x| Ok(vec![(&x[0] + &x[1])?]),
        "transpose_add" => |_, x| Ok(vec![(x[0].t()? + &x[1])?]),
        "flip_tanh" => |_, x| Ok(vec![x[0].flip(&[1])?.tanh()?]),
        "step2_sin" => {
            |_, x| Ok(vec![x[0].reshape((1024, 512, 2))?.narrow(2, 0, 1)?.squeeze(2)?.sin()?])
        }
        "adam" => |_, x| {
            let m = ((&x[2] * 0.9)? + (&x[1] * 0.1)?)?;
            let v = ((&x[3] * 0.999)? + ((&x[1] * 0.001)? * &x[1])?)?;
            let step = ((&m * 1e-3)? / (v.abs()?.sqrt()? + 1e-8)?)?;
            Ok(vec![(&x[0] - step)?, m, v])
        },
        "add_rmsnorm" => |c, x| {
            let hidden = (c.widen(&x[0])? + c.widen(&x[1])?)?;
            let normed = rms_norm(&hidden, &c.widen(&x[2])?, 1e-5)?;
            Ok(vec![hidden, normed])
        },
        "masked_softmax" => {
            |_, x| Ok(vec![softmax_last_dim(&(&x[0] * 0.088)?.broadcast_add(&x[1])?)?])
        }
        _ => return None,
    })
}

impl Candle {
    fn widen(&self, tensor: &Tensor) -> candle_core::Result<Tensor> {
        tensor.to_dtype(self.computed)
    }

    fn call(&self) -> Result<Vec<Tensor>> {
        let mut outputs = (self.function)(self, &self.inputs)?;
        for output in &mut outputs {
            *output = output.to_dtype(self.inputs[0].dtype())?.contiguous()?;
        }
        Ok(outputs)
    }
}

impl Variant for Candle {
    fn outputs(&mut self) -> Result<Vec<Vec<f32>>> {
        let floats = |output: &Tensor| Ok(output.to_dtype(DType::F32)?.flatten_all()?.to_vec1()?);
        self.call()?.iter().map(floats).collect()
    }

    fn time(&mut self, seconds: f64) -> Result<f64> {
        sample_allocating(seconds, || self.call())
    }
}
