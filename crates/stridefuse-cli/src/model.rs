//! What every command on an ONNX file starts from: the model, and the tensors of a call.

use crate::args::JobArgs;
use crate::data;
use crate::failure::{Failure, Result};
use crate::files::tensors::{self, Wanted};
use stridefuse::{Program, Tensor, View};
use stridefuse_onnx::{Input, Model, Size};

/// A loaded model, with a tensor for each input that it needs.
pub struct ModelJob {
    pub model: Model,
    inputs: Vec<(String, Tensor)>,
}

impl ModelJob {
    /// The tensors are those of `--input`, or else made up.
    pub fn open(args: &JobArgs) -> Result<Self> {
        let model = Model::open(&args.graph, args.model_options()).map_err(Failure::new)?;
        let needed: Vec<_> = model.inputs().iter().filter(|input| !input.has_default).collect();
        for (name, _) in &args.dims {
            let mut sizes = needed.iter().filter_map(|input| input.shape.as_ref()).flatten();
            if !sizes.any(|size| *size == Size::Named(name.clone())) {
                return Err(Failure::new(format_args!(
                    "no input of the model has a dimension `{name}`"
                )));
            }
        }
        let tensors = match &args.input {
            Some(path) => {
                let wanted: Vec<_> = needed
                    .iter()
                    .map(|input| Wanted { name: &input.name, dtype: input.dtype })
                    .collect();
                tensors::read(path, &wanted)?
            }
            None => made_up(&needed, args)?,
        };
        let inputs = needed.iter().map(|input| input.name.clone()).zip(tensors).collect();
        Ok(Self { model, inputs })
    }

    pub fn views(&self) -> Vec<(&str, View<'_>)> {
        self.inputs.iter().map(|(name, tensor)| (name.as_str(), tensor.view())).collect()
    }

    /// Runs the model, and gives what `report` makes of each of its programs.
    pub fn of_each_program<T>(
        &self,
        report: impl Fn(&Program, &[View]) -> stridefuse::Result<T>,
    ) -> Result<Vec<T>> {
        let mut reports = Vec::new();
        let observe = |program: &Program, inputs: &[View]| {
            report(program, inputs).map(|each| reports.push(each))
        };
        self.model.run_observed(&self.views(), observe).map_err(Failure::new)?;
        Ok(reports)
    }
}

/// Integers are all 1, which is fit to be a token, its type and a mask.
fn made_up(inputs: &[&Input], args: &JobArgs) -> Result<Vec<Tensor>> {
    let mut tensors = Vec::new();
    for input in inputs {
        let needs_a_file = || {
            Failure::new(format_args!(
                "the model does not give the shape of `{}`: use --input FILE",
                input.name.escape_debug()
            ))
        };
        let size = |size: &Size| match size {
            Size::Fixed(size) => Ok(*size),
            Size::Named(name) if name.is_empty() => Err(needs_a_file()),
            Size::Named(name) => args
                .dims
                .iter()
                .rfind(|(known, _)| known == name)
                .map(|(_, size)| *size)
                .ok_or_else(|| {
                    Failure::new(format_args!(
                        "`{size}` has no size: give it with --dim {size}=SIZE, or use --input FILE"
                    ))
                }),
        };
        let shape = input
            .shape
            .as_ref()
            .ok_or_else(needs_a_file)?
            .iter()
            .map(size)
            .collect::<Result<Vec<_>>>()?;
        tensors.push(Tensor::zeros(input.dtype, &shape).map_err(Failure::new)?);
    }
    data::fill(tensors.iter_mut(), |_| 1).map_err(Failure::new)?;
    Ok(tensors)
}
