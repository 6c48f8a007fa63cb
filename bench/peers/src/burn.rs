//! The workloads on burn-flex. It has fused gelu, sigmoid and softmax, but no RoPE or RMS norm.
//! Intermediate values are passed by value, so that it can reuse their memory.

use crate::protocol::Result;
use crate::{Input, PAIRS, Precision, Variant, frequencies, sample_allocating};
use burn_backend::ops::{ActivationOps, FloatTensorOps};
use burn_backend::{FloatDType, Scalar, Shape, Slice, TensorData};
use burn_flex::{Flex, FlexTensor as Tensor};

type Function = fn(&Burn) -> Vec<Tensor>;

struct Burn {
    function: Function,
    inputs: Vec<Tensor>,
    computed: Precision,
    stored: Precision,
    frequencies: Tensor,
}

fn cast(tensor: Tensor, precision: Precision) -> Tensor {
    let dtype = match precision {
        Precision::F32 => FloatDType::F32,
        Precision::F16 => FloatDType::F16,
        Precision::BF16 => FloatDType::BF16,
    };
    Flex::float_cast(tensor, dtype)
}

pub fn load(workload: &str, inputs: &[Input], computed: Precision) -> Result<Box<dyn Variant>> {
    let rank = inputs[0].shape.len();
    let tensor = |input: &Input| {
        // Broadcasting takes equal ranks.
        let shape = [&vec![1; rank - input.shape.len()][..], &input.shape].concat();
        let data = TensorData::new(input.values.clone(), shape);
        cast(Tensor::from_data(data), input.held_as(computed))
    };
    Ok(Box::new(Burn {
        function: function(workload).ok_or("no such workload")?,
        inputs: inputs.iter().map(tensor).collect(),
        computed,
        stored: inputs[0].stored,
        frequencies: Tensor::from_data(TensorData::new(frequencies(), [1, 1, 1, PAIRS])),
    }))
}

fn scale(tensor: Tensor, factor: f64) -> Tensor {
    Flex::float_mul_scalar(tensor, Scalar::Float(factor))
}

fn shift(tensor: Tensor, term: f64) -> Tensor {
    Flex::float_add_scalar(tensor, Scalar::Float(term))
}

fn reshape<const RANK: usize>(tensor: Tensor, shape: [usize; RANK]) -> Tensor {
    Flex::float_reshape(tensor, Shape::new(shape))
}

/// Turns the pairs that the two halves of `axis` make.
fn rotate(x: Tensor, axis: usize, cos: Tensor, sin: Tensor) -> Vec<Tensor> {
    let half = x.layout().shape()[axis] / 2;
    let a = x.narrow(axis, 0, half);
    let b = x.narrow(axis, half, half);
    let times = |x: &Tensor, table: &Tensor| Flex::float_mul(x.clone(), table.clone());
    vec![
        Flex::float_sub(times(&a, &cos), times(&b, &sin)),
        Flex::float_add(times(&a, &sin), times(&b, &cos)),
    ]
}

fn function(workload: &str) -> Option<Function> {
    Some(match workload {
        "rope_decode" | "rope_prefill" | "rope_f16" => {
            |b| vec![Flex::float_cat(rotate(b.input(0), 3, b.input(1), b.input(2)), 3)]
        }
        "rope_qkv_view" => |b| {
            let heads = reshape(b.inputs[0].clone(), [1, 512, 48, 128]).narrow(2, 0, 32);
            let q = cast(heads.transpose(1, 2), b.computed);
            let table = |index| reshape(b.input(index), [1, 1, 512, 64]);
            vec![Flex::float_cat(rotate(q, 3, table(1), table(2)), 3)]
        },
        "rope_interleaved" => |b| {
            let table = |index| reshape(b.input(index), [1, 512, 64, 1]);
            let turned = rotate(reshape(b.input(0), [32, 512, 64, 2]), 3, table(1), table(2));
            vec![reshape(Flex::float_cat(turned, 3), [1, 32, 512, 128])]
        },
        "rope_partial_base" => |b| {
            let angles =
                Flex::float_mul(reshape(b.input(1), [1, 1, 512, 1]), b.frequencies.clone());
            let cos = Flex::float_cos(angles.clone());
            let sin = Flex::float_sin(angles);
            let mut parts = rotate(b.input(0).narrow(3, 0, 2 * PAIRS), 3, cos, sin);
            parts.push(b.input(0).narrow(3, 2 * PAIRS, 48));
            vec![Flex::float_cat(parts, 3)]
        },
        "swiglu_decode" | "swiglu_prefill" => |b| {
            let gate = b.input(0);
            let active = Flex::float_mul(Flex::sigmoid(gate.clone()), gate);
            vec![Flex::float_mul(active, b.input(1))]
        },
        "gelu" => |b| vec![Flex::gelu(b.input(0))],
        "add_small" | "add_large" => |b| vec![Flex::float_add(b.input(0), b.input(1))],
        "transpose_add" => |b| vec![Flex::float_add(b.input(0).transpose(0, 1), b.input(1))],
        "flip_tanh" => |b| vec![Flex::float_tanh(Flex::float_flip(b.input(0), &[1]))],
        "step2_sin" => |b| {
            let even = [Slice::new(0, None, 1), Slice::new(0, None, 2)];
            vec![Flex::float_sin(Flex::float_slice(b.input(0), &even))]
        },
        "adam" => |b| {
            let m = Flex::float_add(scale(b.input(2), 0.9), scale(b.input(1), 0.1));
            let squares = Flex::float_mul(scale(b.input(1), 0.001), b.input(1));
            let v = Flex::float_add(scale(b.input(3), 0.999), squares);
            let divisor = shift(Flex::float_sqrt(Flex::float_abs(v.clone())), 1e-8);
            let step = Flex::float_div(scale(m.clone(), 1e-3), divisor);
            vec![Flex::float_sub(b.input(0), step), m, v]
        },
        "add_rmsnorm" => |b| {
            let hidden = Flex::float_add(b.input(0), b.input(1));
            // The mean is taken in f32, as burn's own `RmsNorm` takes it.
            let wide = cast(hidden.clone(), Precision::F32);
            let mean = Flex::float_mean_dim(Flex::float_mul(wide.clone(), wide), 1);
            let factor = cast(Flex::float_recip(Flex::float_sqrt(shift(mean, 1e-5))), b.computed);
            let normed = Flex::float_mul(Flex::float_mul(hidden.clone(), factor), b.input(2));
            vec![hidden, normed]
        },
        "masked_softmax" => {
            |b| vec![Flex::softmax(Flex::float_add(scale(b.input(0), 0.088), b.input(1)), 2)]
        }
        _ => return None,
    })
}

impl Burn {
    fn input(&self, index: usize) -> Tensor {
        cast(self.inputs[index].clone(), self.computed)
    }

    fn call(&self) -> Vec<Tensor> {
        let outputs = (self.function)(self).into_iter();
        outputs.map(|output| cast(output, self.stored).to_contiguous()).collect()
    }
}

impl Variant for Burn {
    fn outputs(&mut self) -> Result<Vec<Vec<f32>>> {
        let floats = |output| cast(output, Precision::F32).storage::<f32>().to_vec();
        Ok(self.call().into_iter().map(floats).collect())
    }

    fn time(&mut self, seconds: f64) -> Result<f64> {
        sample_allocating(seconds, || Ok(self.call()))
    }
}
