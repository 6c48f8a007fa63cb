//! The tiny models in `cases/onnx`.

use std::path::Path;
use stridefuse::Tensor;
use stridefuse_onnx::{Model, Options, Size};

/// Their names.
pub const MODELS: [&str; 2] = ["encoder", "images"];

/// A model from `x` to `y`, with an input and the result that PyTorch gives for it.
pub struct Case {
    /// The model.
    pub model: Model,
    /// Its first axis is the batch.
    pub example: Tensor,
    /// PyTorch's result.
    pub expected: Tensor,
}

impl Case {
    /// That of one of the [`MODELS`].
    pub fn open(name: &str, options: Options) -> Self {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("cases/onnx/{name}.onnx"));
        let model = Model::open(path, options).unwrap();
        // Any call gives the stored example.
        let input = &model.inputs()[0];
        let size = |size: &Size| if let Size::Fixed(size) = size { *size } else { 1 };
        let zeros =
            Tensor::zeros(input.dtype, &Vec::from_iter(input.shape.iter().flatten().map(size)))
                .unwrap();
        let mut outputs = model.run(&[("x", zeros.view())]).unwrap();
        Self {
            model,
            example: outputs.remove("example").unwrap(),
            expected: outputs.remove("expected").unwrap(),
        }
    }

    /// The elements of `y`.
    pub fn run(&self, x: &Tensor) -> Vec<f32> {
        self.model.run(&[("x", x.view())]).unwrap()["y"].to_vec().unwrap()
    }
}
