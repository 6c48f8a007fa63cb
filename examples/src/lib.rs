//! Real data for the examples and the tests: layer 5 of SmolLM2-135M-Instruct, with what PyTorch
//! computes from it.

use safetensors::{Dtype, SafeTensors};
use std::collections::HashMap;
use std::error::Error;
use std::fs;
use std::path::Path;
use stridefuse::{DType, Program, Tensor, View};

/// A result with any error.
pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// How far from PyTorch a result may be, as a share of the output's largest magnitude.
const TOLERANCE: f32 = 3e-6;

/// One piece of the layer.
pub struct Case {
    /// Its graph, as text.
    pub graph: String,
    inputs: HashMap<String, Tensor>,
    expected: HashMap<String, Tensor>,
}

impl Case {
    /// Reads the case `name` of `tests/cases/smollm2`.
    pub fn load(name: &str) -> Result<Self> {
        let stem = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/cases/smollm2").join(name);
        Ok(Self {
            graph: fs::read_to_string(stem.with_extension("sf"))?,
            inputs: read_tensors(&stem.with_extension("input.safetensors"))?,
            expected: read_tensors(&stem.with_extension("expected.safetensors"))?,
        })
    }

    /// The activations, in the order that `program` takes them.
    pub fn inputs(&self, program: &Program) -> Result<Vec<View<'_>>> {
        program.inputs().iter().map(|port| Ok(find(&self.inputs, port.name())?.view())).collect()
    }

    /// The largest difference between the `outputs` of `program` and PyTorch's, as a share of the
    /// output's largest magnitude. One past the tolerance is an error.
    pub fn compare(&self, program: &Program, outputs: &[Tensor]) -> Result<f32> {
        if outputs.len() != self.expected.len() {
            return Err(format!("{} outputs for {}", outputs.len(), self.expected.len()).into());
        }
        let mut worst = 0.0f32;
        for (port, ours) in program.targets().iter().zip(outputs) {
            let name = port.name();
            let theirs = find(&self.expected, port.name())?;
            if ours.shape() != theirs.shape() {
                return Err(format!("`{name}` is {ours:?}, and PyTorch's {theirs:?}").into());
            }
            let theirs = theirs.as_slice::<f32>()?;
            let scale = theirs.iter().fold(0.0, |largest, value| value.abs().max(largest));
            for (index, (ours, theirs)) in ours.to_vec::<f32>()?.iter().zip(theirs).enumerate() {
                let share = (ours - theirs).abs() / scale;
                if share.is_nan() || share > TOLERANCE {
                    return Err(format!("{name}[{index}] is {ours}, and PyTorch's {theirs}").into());
                }
                worst = worst.max(share);
            }
        }
        Ok(worst)
    }
}

fn find<'a>(tensors: &'a HashMap<String, Tensor>, name: &str) -> Result<&'a Tensor> {
    tensors.get(name).ok_or_else(|| format!("the case has no tensor `{name}`").into())
}

fn read_tensors(path: &Path) -> Result<HashMap<String, Tensor>> {
    let bytes = fs::read(path)?;
    let dtype = |stored: Dtype| {
        DType::from_name(&stored.to_string().to_lowercase()).ok_or(format!("a tensor of {stored}"))
    };
    (SafeTensors::deserialize(&bytes)?.tensors().into_iter())
        .map(|(name, t)| Ok((name, Tensor::from_bytes(t.data(), dtype(t.dtype())?, t.shape())?)))
        .collect()
}
