//! One text that is being fed to a model: its caches, and the calls.

use super::config::Rotation;
use super::{Model, forward};
use anyhow::{Result, bail, ensure};
use stridefuse::{ByName, DType, Options, Tensor, View};

/// The most tokens in one call, which bounds its temporaries.
const PIECE: usize = 256;

pub struct Session<'a> {
    program: ByName<'a>,
    /// The logits, and then the keys and the values of each layer.
    targets: Vec<(String, Tensor)>,
    /// 0, 1, 2 and so on, for each row of the caches.
    slots: Vec<u32>,
    past: usize,
    vocabulary: usize,
}

impl<'a> Session<'a> {
    /// A session with room for `capacity` tokens.
    pub fn new(model: &'a Model<'a>, capacity: usize, options: Options) -> Result<Self> {
        let config = &model.config;
        let most = config.context;
        ensure!(capacity <= most, "the model takes {most} tokens at most, not {capacity}");
        let rope = match &config.rotation {
            Rotation::Fixed(rope) => rope.clone(),
            Rotation::Config(rope) => rope.clone().length(capacity).resolve()?.rope().clone(),
        };
        let compiled = forward::graph(model, &rope)?.compile_with(options)?;
        let mut program = compiled.by_name();
        for name in compiled.inputs().iter().map(|port| port.name()) {
            model.weights.get(name).map_or(Ok(()), |weight| program.set(name, weight.view()))?;
        }
        let sizes = [("tokens", 1), ("length", 1), ("capacity", capacity)];
        let shapes = compiled.shapes(&sizes[..if config.layers > 0 { 3 } else { 2 }])?.targets;
        let targets = compiled.targets().iter().zip(shapes);
        let targets = targets
            .map(|(port, shape)| Ok((port.name().into(), Tensor::zeros(DType::F32, &shape)?)));
        Ok(Self {
            program,
            targets: targets.collect::<Result<_>>()?,
            slots: (0..capacity as u32).collect(),
            past: 0,
            vocabulary: model.vocabulary(),
        })
    }

    /// Starts a new text.
    pub fn clear(&mut self) {
        self.past = 0;
    }

    /// Appends `ids` to the text, and returns the logits of the token to follow.
    pub fn feed(&mut self, ids: &[u32]) -> Result<&[f32]> {
        ensure!(!ids.is_empty(), "the prompt is empty");
        ensure!(self.past + ids.len() <= self.slots.len(), "the text is longer than its cache");
        if let Some(id) = ids.iter().find(|&&id| id as usize >= self.vocabulary) {
            bail!("the text has the token {id}, but the model has only {}", self.vocabulary);
        }
        for ids in ids.chunks(PIECE) {
            let end = self.past + ids.len();
            let slots = &self.slots[..end];
            let list = |numbers| View::new(numbers, &[<[u32]>::len(numbers)]);
            let inputs = [
                ("ids", list(ids)?),
                ("positions", list(&slots[self.past..])?),
                ("slots", list(slots)?),
            ];
            let targets =
                self.targets.iter_mut().map(|(name, tensor)| (name.as_str(), tensor.view_mut()));
            self.program.run(&inputs, &mut Vec::from_iter(targets))?;
            self.past = end;
        }
        Ok(self.targets[0].1.as_slice()?)
    }
}
