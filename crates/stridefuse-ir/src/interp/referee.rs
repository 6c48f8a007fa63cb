//! Holds another implementation to the documented accuracy, one op at a time.
//!
//! A tolerance on a whole graph is unsound: cancellation or a `floor` turns one ULP into any error
//! at all. So each inexact op is judged on its own operands, and the run goes on with the
//! candidate's value. What is left is exact, and must agree bit for bit.

use super::array::Array;
use super::convert::show;
use super::estimate::Estimate;
use super::{coordinates, walk};
use crate::{Bindings, Error, ErrorKind, Graph, List, NodeId, Op, Result};

/// Runs one op on its operands. Both they and the result have `f32` in place of `f16` and `bf16`.
/// The last argument says whether the last operand is a literal, for which an op may have other code.
pub type Candidate<'a> = dyn FnMut(&Op, &[&Array], bool) -> Result<Array> + 'a;

/// The node that came nearest to its bound.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Worst {
    /// How much of the bound it used, from 0 to 1.
    pub share: f64,
    /// The node, unless no inexact op had an element.
    pub node: Option<NodeId>,
}

/// Like [`run`](super::run), but `candidate` gives the value of each inexact node that has
/// elements: transcendental functions, float `sum` and `mean`, `softmax`, the norms and `rope_at`.
///
/// # Errors
/// Those of `run` and of `candidate`, and [`ErrorKind::Mismatch`] for a value outside its bound.
pub fn run_refereed(
    graph: &Graph,
    bindings: &Bindings,
    inputs: Vec<Array>,
    candidate: &mut Candidate,
) -> Result<(Vec<Array>, Worst)> {
    let mut worst = Worst::default();
    let results = walk(graph, bindings, inputs, &mut |id, operands, shape, estimates| {
        let (op, dtype) = (&graph[id].op, graph[id].dtype.carrier());
        let carried = operands.iter().map(|x| x.carried()).collect::<Result<Vec<_>>>()?;
        let found = candidate(op, &carried.iter().collect::<Vec<_>>(), graph.ends_in_literal(id))?;
        if found.check(dtype).is_err() || found.shape[..] != *shape {
            let expected = format!("{dtype}{}", List(shape));
            let found =
                format!("{}{} with {} elements", found.dtype, List(&found.shape), found.bits.len());
            return Err(Error::new(ErrorKind::Mismatch, expected, found));
        }
        for (at, estimate) in estimates.iter().enumerate() {
            let share = estimate.share(dtype, found.float(at));
            if share > 1.0 {
                return Err(mismatch(op, operands, &found, at, estimate));
            }
            if share > worst.share || worst.node.is_none() {
                worst = Worst { share, node: Some(id) };
            }
        }
        Ok(found.bits)
    })?;
    Ok((results, worst))
}

fn mismatch(op: &Op, operands: &[&Array], found: &Array, at: usize, estimate: &Estimate) -> Error {
    let describe = |x: &&Array| match op {
        Op::Unary(_) | Op::Binary(_) => match x.spread(&found.shape) {
            Ok(bits) => show(x.dtype, bits[at]),
            Err(error) => error.to_string(),
        },
        _ => {
            // The row of the element, where the operand has the result's shape.
            let row = found.shape.last().filter(|_| x.shape == found.shape);
            let start = row.map_or(0, |length| at - at % length);
            let mut first: Vec<_> = (start > 0).then(|| "...".into()).into_iter().collect();
            first.extend(x.bits[start..].iter().take(16).map(|&bits| show(x.dtype, bits)));
            first.extend((x.bits.len() > start + 16).then(|| "...".into()));
            format!("{}{} {}", x.dtype, List(&x.shape), List(&first))
        }
    };
    let expected = format!(
        "{:?} within {:.2e} at element {} of {}({})",
        estimate.value,
        estimate.bound,
        coordinates(&found.shape, at),
        op.name(),
        operands.iter().map(describe).collect::<Vec<_>>().join(", "),
    );
    Error::new(ErrorKind::Mismatch, expected, show(found.dtype, found.bits[at]))
}
