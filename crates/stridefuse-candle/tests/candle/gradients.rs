use crate::{assert_close, assert_refused, random};
use candle_core::{D, Result, Tensor, Var};
use stridefuse::Graph;
use stridefuse_candle::{Fused, rms_norm, rope, rope_i, rope_thd, softmax_last_dim};

/// Checks the values of two functions, and the gradients of a random weighting of them.
fn assert_same_gradients(
    shapes: &[&[usize]],
    ours: impl Fn(&[&Tensor]) -> Result<Tensor>,
    theirs: impl Fn(&[&Tensor]) -> Result<Tensor>,
) -> Result<()> {
    let vars = (0..).zip(shapes).map(|(seed, shape)| Var::from_tensor(&random(seed, *shape)));
    let vars = vars.collect::<Result<Vec<_>>>()?;
    let inputs: Vec<_> = vars.iter().map(Var::as_tensor).collect();
    let found = ours(&inputs)?;
    let expected = theirs(&inputs)?;
    assert_close(&found, &expected, 1e-5);
    let backward = |y: Tensor| (random(99, y.shape()) * y)?.sum_all()?.backward();
    let found = backward(found)?;
    let expected = backward(expected)?;
    for input in inputs {
        assert_close(found.get(input).unwrap(), expected.get(input).unwrap(), 1e-5);
    }
    Ok(())
}

/// RoPE from slices, for `xs` whose `axis` holds the first elements of the pairs, then the second.
fn by_slices(xs: &Tensor, axis: usize, cos: &Tensor, sin: &Tensor) -> Result<Tensor> {
    let halves = xs.chunk(2, axis)?;
    let a = &halves[0];
    let b = &halves[1];
    let first = (a.broadcast_mul(cos)? - b.broadcast_mul(sin)?)?;
    let second = (a.broadcast_mul(sin)? + b.broadcast_mul(cos)?)?;
    Tensor::cat(&[first, second], axis)
}

#[test]
fn ropes_match_autograd_on_slices() -> Result<()> {
    let shapes: &[&[usize]] = &[&[2, 5, 3, 8], &[5, 4], &[5, 4]];
    assert_same_gradients(
        shapes,
        |x| rope(&x[0].transpose(1, 2)?, x[1], x[2]),
        |x| by_slices(&x[0].transpose(1, 2)?, 3, x[1], x[2]),
    )?;
    assert_same_gradients(
        shapes,
        |x| rope_thd(x[0], x[1], x[2]),
        |x| by_slices(x[0], 3, &x[1].unsqueeze(1)?, &x[2].unsqueeze(1)?),
    )?;
    assert_same_gradients(
        &[&[2, 3, 5, 8], &[2, 7, 4], &[2, 7, 4]],
        |x| rope_i(x[0], x[1], x[2]),
        |x| {
            let table = |table: &Tensor| table.narrow(1, 0, 5)?.reshape((2, 1, 5, 4, 1));
            let pairs = x[0].reshape((2, 3, 5, 4, 2))?;
            by_slices(&pairs, 4, &table(x[1])?, &table(x[2])?)?.flatten_from(3)
        },
    )
}

#[test]
fn rows_match_autograd() -> Result<()> {
    assert_same_gradients(
        &[&[3, 4, 9], &[9]],
        |x| softmax_last_dim(&rms_norm(x[0], x[1], 1e-3)?),
        |x| candle_nn::ops::softmax(&candle_nn::ops::rms_norm_slow(x[0], x[1], 1e-3)?, D::Minus1),
    )
}

#[test]
fn flows_through_many_inputs_and_outputs() -> Result<()> {
    let graph = Graph::new();
    let [a, b, c, d, e, f] =
        ["a", "b", "c", "d", "e", "f"].map(|name| graph.input::<f32>(name, ("rows", 6)));
    graph.output("y", a * b + c.tanh() * d - f);
    // Nothing uses this output, so its infinite slope must not turn the gradients to NaN.
    graph.output("unused", (a - a).sqrt());
    graph.output("z", (e * a * f).sum(0));
    let fused = Fused::new(&graph)?;
    let constant = random(50, (4, 6));
    assert_same_gradients(
        &[&[4, 6][..]; 4],
        |x| {
            let outputs = fused.eval(&[x[0], x[1], x[2], &constant, x[3], x[1]])?;
            outputs[0].broadcast_mul(&outputs[2])
        },
        |x| {
            let y = ((x[0] * x[1])? + (x[2].tanh()? * &constant)? - x[1])?;
            y.broadcast_mul(&(x[3] * x[0] * x[1])?.sum_keepdim(0)?)
        },
    )
}

#[test]
fn a_graph_with_a_store_runs_forward_only() -> Result<()> {
    let graph = Graph::new();
    let x = graph.input::<f32>("x", [3]);
    let total = graph.input::<f32>("total", [3]);
    graph.store(total, total + x);
    graph.output("y", x * x);
    let x = Var::from_tensor(&random(0, 3))?;
    let y = Fused::new(&graph)?.eval_updating(&[&x], &[&random(1, 3)])?.remove(0);
    assert_close(&y, &x.sqr()?, 0.0);
    assert_refused(y.backward(), &["gradient", "store"]);
    Ok(())
}
