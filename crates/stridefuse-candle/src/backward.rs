//! Gradients through candle's `backward`.
//!
//! A custom op of candle's has at most three inputs and one output. So each output of a call ends
//! a chain of ops with one link for each tracked input. A link hands the output's gradient up the
//! chain unchanged, and gives its own input a share. Only the last link's values are ever read.

use crate::fused::lock;
use crate::{Fused, List, storage};
use candle_core::{CpuStorage, CustomOp2, Error, Layout, Result, Shape, Tensor};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use stridefuse::{Graph, Options, Port, Program};

/// The backward passes of one graph, compiled as they are first needed.
pub struct Gradients {
    forward: Program,
    options: Options,
    graph: Mutex<Graph>,
    /// By output and input.
    passes: Mutex<HashMap<(usize, usize), Fused>>,
}

struct Link {
    gradients: Arc<Gradients>,
    operands: Arc<[Tensor]>,
    output: usize,
    input: usize,
    shape: Shape,
    /// What `cpu_fwd` returns.
    values: Mutex<Option<CpuStorage>>,
}

impl Gradients {
    pub fn new(graph: Graph, options: Options, forward: Program) -> Self {
        Self { forward, options, graph: Mutex::new(graph), passes: Mutex::default() }
    }

    /// The tensor of `values`, recorded as this `output` of a call on `operands`, of which at least
    /// one is tracked.
    pub fn attach<'a>(
        self: &Arc<Self>,
        output: usize,
        values: CpuStorage,
        shape: &Shape,
        operands: impl Iterator<Item = &'a Tensor> + Clone,
    ) -> Result<Tensor> {
        let detached: Arc<[Tensor]> = operands.clone().map(Tensor::detach).collect();
        let tracked: List<_> = operands.enumerate().filter(|(_, x)| x.track_op()).collect();
        let link = |chain: Tensor, (input, tensor): (usize, &Tensor), values| {
            let gradients = self.clone();
            let operands = detached.clone();
            let shape = shape.clone();
            let values = Mutex::new(Some(values));
            chain.apply_op2(tensor, Link { gradients, operands, output, input, shape, values })
        };
        let dtype = self.forward.targets()[output].dtype();
        // Any untracked tensor can start the chain.
        let mut chain = detached[0].clone();
        for &each in &tracked[1..] {
            chain = link(chain, each, storage::zeros(dtype, shape.dims()).map_err(Error::wrap)?)?;
        }
        link(chain, tracked[0], values)
    }

    fn pass(&self, output: usize, input: usize) -> Result<Fused> {
        if let Some(pass) = lock(&self.passes).get(&(output, input)) {
            return Ok(pass.clone());
        }
        let name = self.forward.targets()[output].name();
        let wrt = self.operand(input).map(Port::name);
        let graph = lock(&self.graph).gradient_of(name, wrt.as_slice()).map_err(Error::wrap)?;
        let pass = Fused::with_options(&graph, self.options.clone())?;
        lock(&self.passes).insert((output, input), pass.clone());
        Ok(pass)
    }

    fn operand(&self, index: usize) -> Option<&Port> {
        let updated = self.forward.targets().iter().filter(|port| port.is_updated());
        self.forward.inputs().iter().chain(updated).nth(index)
    }
}

impl CustomOp2 for Link {
    fn name(&self) -> &'static str {
        "stridefuse"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        Ok((lock(&self.values).take().expect("a link is applied once"), self.shape.clone()))
    }

    fn bwd(
        &self,
        chain: &Tensor,
        input: &Tensor,
        _: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        // candle expects a gradient for whatever it tracks, integers too.
        let share = if input.dtype().is_float() {
            let operands: List<_> = self.operands.iter().chain([gradient]).collect();
            self.gradients.pass(self.output, self.input)?.eval(&operands)?.remove(0)
        } else {
            input.zeros_like()?
        };
        Ok((chain.track_op().then(|| gradient.clone()), Some(share)))
    }
}
