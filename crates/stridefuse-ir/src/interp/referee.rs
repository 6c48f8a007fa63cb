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

/// What the referee saw of a candidate that kept every bound.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Findings {
    /// The node that came nearest to its bound, and how much of it that used, from 0 to 1.
    pub worst: Option<(NodeId, f64)>,
    /// The elements that are far from their true value, where their op promises nothing.
    pub unjudged: usize,
    /// The first of those, with its node.
    pub first_unjudged: Option<Error>,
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
) -> Result<(Vec<Array>, Findings)> {
    let mut findings = Findings::default();
    let results = walk(graph, bindings, inputs, &mut |id, operands, shape, estimates| {
        let op = &graph[id].op;
        let dtype = graph[id].dtype.carrier();
        let carried = operands.iter().map(|x| x.carried()).collect::<Result<Vec<_>>>()?;
        let found = candidate(op, &carried.iter().collect::<Vec<_>>(), graph.ends_in_literal(id))?;
        if found.check(dtype).is_err() || found.shape[..] != *shape {
            let expected = format!("{dtype}{}", List(shape));
            let found =
                format!("{}{} with {} elements", found.dtype, List(&found.shape), found.bits.len());
            return Err(Error::new(ErrorKind::Mismatch, expected, found));
        }
        for (at, estimate) in estimates.iter().enumerate() {
            let describe = || mismatch(op, operands, &found, at, estimate);
            match estimate.judge(dtype, found.float(at)) {
                Some(share) if share > 1.0 => return Err(describe()),
                Some(share) if findings.worst.is_none_or(|(_, worst)| share > worst) => {
                    findings.worst = Some((id, share))
                }
                Some(_) => {}
                None => {
                    findings.unjudged += 1;
                    findings.first_unjudged.get_or_insert_with(|| graph.blame(id, describe()));
                }
            }
        }
        Ok(found.bits)
    })?;
    Ok((results, findings))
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
    let bound = estimate.bound.is_finite().then(|| format!(" within {:.2e}", estimate.bound));
    let expected = format!(
        "{:?}{} at element {} of {}({})",
        estimate.value,
        bound.unwrap_or_default(),
        coordinates(&found.shape, at),
        op.name(),
        operands.iter().map(describe).collect::<Vec<_>>().join(", "),
    );
    Error::new(ErrorKind::Mismatch, expected, show(found.dtype, found.bits[at]))
}
