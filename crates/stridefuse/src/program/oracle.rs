//! The interpreter as a back end, and as the judge of the JIT.

use crate::builder::packing::with_weights_unpacked;
use crate::runtime::Call;
use crate::{Backend, Error, ErrorKind, Options, Origin, Program, Result, Tensor, View, ViewMut};
use std::fmt;
use stridefuse_ir::interp::{self, Array, show};
use stridefuse_ir::memory::collect;
use stridefuse_ir::{Argument, Dim, Graph, Op};

/// What [`Program::check`] found when no result of the JIT breaks a promise.
#[derive(Clone, Debug)]
pub struct Agreement {
    backend: Backend,
    elements: usize,
    /// The inexact op that used the most of its allowed error, and what share of it.
    worst: Option<(&'static str, f64)>,
    unjudged: usize,
    first_unjudged: Option<Error>,
}

impl Agreement {
    /// How many elements of the graph's ops are far from their true value, because a step on the way
    /// overflows or keeps no digit. Nothing is promised there, so they are no mismatch, but the results
    /// that depend on them are wrong. `Display` names the first.
    ///
    /// ```
    /// use stridefuse::{Graph, View};
    ///
    /// let program = Graph::parse("x = input f32[2]\ny = mean(x)\noutput y")?.compile()?;
    /// let agreement = program.check(&[View::new(&[2e38f32, 3e38], &[2])?], &[])?;
    /// assert_eq!(agreement.unjudged(), 1);
    /// # Ok::<(), stridefuse::Error>(())
    /// ```
    pub fn unjudged(&self) -> usize {
        self.unjudged
    }
}

impl fmt::Display for Agreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(first) = &self.first_unjudged {
            return write!(
                f,
                "could not judge {} element(s) on {}, where a step overflows or keeps no digit, so do \
                 not trust what depends on them. The first is at {first}",
                self.unjudged, self.backend
            );
        }
        write!(f, "{} agrees with the interpreter on {} elements", self.backend, self.elements)?;
        match self.worst {
            Some((op, share)) => {
                write!(f, "; `{op}` uses {:.0}% of its allowed error", 100.0 * share)
            }
            None => f.write_str(", bit for bit"),
        }
    }
}

fn to_array(view: &View) -> Result<Array> {
    let bits = collect(view.stored_bits().map(|stored| interp::widen(view.dtype(), stored)))?;
    Ok(Array { dtype: view.dtype(), shape: view.shape().into(), bits })
}

fn write_array(array: &Array, target: &mut ViewMut) {
    target.write_bits(array.bits.iter().map(|&bits| interp::narrow(array.dtype, bits)));
}

impl Program {
    /// The inputs in the graph's own order.
    fn arrays(&self, inputs: &[View], updated: &[View]) -> Result<Vec<Array>> {
        let interface = &self.0.interface;
        let (read, rest) = interface.ports.split_at(interface.inputs);
        let mut all: Vec<_> =
            read.iter().zip(inputs).map(|(port, view)| (port.node, view.clone())).collect();
        all.extend(
            rest[interface.outputs..]
                .iter()
                .zip(updated)
                .map(|(port, view)| (port.node, view.clone())),
        );
        all.sort_by_key(|(node, _)| *node);
        all.iter().map(|(_, view)| to_array(view)).collect()
    }

    pub(super) fn interpret(&self, inputs: &[View], targets: &mut [ViewMut]) -> Result<()> {
        let interface = &self.0.interface;
        let bindings = interface.resolve_call(Call { inputs, targets })?.bindings;
        let updated: Vec<View> = targets[interface.outputs..].iter().map(ViewMut::view).collect();
        let results =
            interp::run(&interface.interpreted()?, &bindings, self.arrays(inputs, &updated)?)?;
        results.iter().zip(targets).for_each(|(result, target)| write_array(result, target));
        Ok(())
    }

    /// Checks this program's results on these inputs against the interpreter. It writes nothing:
    /// `updated` has the present contents of the inputs that stores update.
    ///
    /// No tolerance on a whole graph is sound, as cancellation can turn one ULP into any error. So
    /// each inexact op is run alone on the interpreter's operands and held to its documented bound,
    /// and the interpreter goes on with that result. The fused program must then match bit for bit.
    /// Where an op overflows on the way it has no bound: see [`Agreement::unjudged`].
    ///
    /// # Errors
    /// [`ErrorKind::Mismatch`] with the first element that differs, or as for [`Self::run`].
    pub fn check(&self, inputs: &[View], updated: &[View]) -> Result<Agreement> {
        crate::runtime::in_default_mode(|| self.judge(inputs, updated))
    }

    fn judge(&self, inputs: &[View], updated: &[View]) -> Result<Agreement> {
        let bindings = self.resolve_inputs(inputs, updated)?.bindings;
        let mut copies = updated.iter().map(View::to_tensor).collect::<Result<Vec<_>>>()?;
        let outputs = self.eval_updating(
            inputs,
            &mut copies.iter_mut().map(Tensor::view_mut).collect::<Vec<_>>(),
        )?;

        let graph = &with_weights_unpacked(self.0.interface.interpreted()?)?;
        let mut alone =
            |op: &Op, operands: &[&Array], literal| self.run_alone(op, operands, literal);
        let (expected, findings) =
            interp::run_refereed(graph, &bindings, self.arrays(inputs, updated)?, &mut alone)?;
        for ((port, expected), found) in
            self.targets().iter().zip(&expected).zip(outputs.iter().chain(&copies))
        {
            let pairs = expected.bits.iter().zip(to_array(&found.view())?.bits).enumerate();
            let shown = pairs
                .filter(|(_, (a, b))| *a != b)
                .map(|(at, (&a, b))| (at, show(port.dtype(), a), show(port.dtype(), b)));
            if let Some((at, expected, found)) = shown.into_iter().find(|(_, a, b)| a != b) {
                let error = Error::new(
                    ErrorKind::Mismatch,
                    format_args!("the interpreter's {expected}"),
                    format_args!("{found} on {}", self.backend()),
                );
                return Err(error.about(format_args!("element {at} of `{}`", port.name())));
            }
        }
        Ok(Agreement {
            backend: self.backend(),
            elements: expected.iter().map(|array| array.bits.len()).sum(),
            worst: findings.worst.map(|(node, share)| (graph[node].op.name(), share)),
            unjudged: findings.unjudged,
            first_unjudged: findings.first_unjudged,
        })
    }

    /// The result of one op on this program's back end.
    fn run_alone(&self, op: &Op, operands: &[&Array], ends_in_literal: bool) -> Result<Array> {
        let origin = Origin::Code(std::panic::Location::caller());
        let mut graph = Graph::default();
        let mut nodes = Vec::new();
        let mut tensors = Vec::new();
        for (number, operand) in operands.iter().enumerate() {
            if ends_in_literal && number + 1 == operands.len() {
                let literal = Op::Constant(operand.dtype, operand.bits[0]);
                nodes.push(Argument::Node(graph.add(literal, &[], None, origin)?));
                continue;
            }
            let input =
                Op::Input(operand.dtype, operand.shape.iter().copied().map(Dim::Fixed).collect());
            nodes.push(Argument::Node(graph.add(
                input,
                &[],
                Some(&format!("x{number}")),
                origin,
            )?));
            let mut tensor = Tensor::zeros(operand.dtype, &operand.shape)?;
            write_array(operand, &mut tensor.view_mut());
            tensors.push(tensor);
        }
        let result = graph.add(op.clone(), &nodes, None, origin)?;
        graph.add_output("y", result)?;
        let program = Self::new(graph, &Options::new().backend(self.backend()).threads(1))?;
        to_array(&program.eval(&tensors.iter().map(Tensor::view).collect::<Vec<_>>())?[0].view())
    }
}
