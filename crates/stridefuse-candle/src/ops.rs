//! Replacements for candle's fused kernels, with the same signatures.

use crate::fused::lock;
use crate::{Fused, List, storage};
use candle_core::{D, DType, Error, Result, Tensor, bail};
use std::sync::Mutex;
use stridefuse::{Graph, Pairing, Value};

/// Programs are kept for the life of the process. A model needs a handful.
const MOST_PROGRAMS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Op {
    Rope { pairing: Pairing, tokens_axis: usize, pairs: usize },
    RmsNorm { eps_bits: u32 },
    Softmax,
}

/// An op, and the dtype and rank of each operand.
#[derive(PartialEq)]
struct Key(Op, [Option<(DType, usize)>; 3]);

/// `candle_nn::rotary_emb::rope`: turns channel `i` with `i + D/2`.
///
/// `xs` is `[B, H, T, D]`. The tables are `[T, D/2]` or `[B, T, D/2]`. They may be longer than `T`,
/// and `f32` beside a 16-bit `xs`.
///
/// Batch entry `b` takes the first `T` rows of `table[b]`. candle reads other rows for `b > 0` in
/// two cases. If batched tables are longer than `T`, it takes `T` rows from row `b * T` of the
/// flattened table. If only one table is batched, it takes that table's entry 0 for every `b`.
///
/// ```
/// use candle_core::{Device, Tensor};
///
/// let xs = Tensor::randn(0f32, 1.0, (1, 5, 9, 64), &Device::Cpu)?;
/// let angles = Tensor::randn(0f32, 1.0, (5, 32), &Device::Cpu)?;
/// // No `contiguous` after the transpose.
/// let ys = stridefuse_candle::rope(&xs.transpose(1, 2)?, &angles.cos()?, &angles.sin()?)?;
/// assert_eq!(ys.dims(), [1, 9, 5, 64]);
/// # Ok::<(), candle_core::Error>(())
/// ```
///
/// # Errors
/// If the shapes or dtypes do not fit, or a tensor is not on the CPU.
pub fn rope(xs: &Tensor, cos: &Tensor, sin: &Tensor) -> Result<Tensor> {
    rotate(xs, cos, sin, Pairing::Half, 2)
}

/// `candle_nn::rotary_emb::rope_i`: [`rope`] that turns channel `2i` with `2i + 1`.
///
/// # Errors
/// As for [`rope`].
pub fn rope_i(xs: &Tensor, cos: &Tensor, sin: &Tensor) -> Result<Tensor> {
    rotate(xs, cos, sin, Pairing::Interleaved, 2)
}

/// `candle_nn::rotary_emb::rope_thd`: [`rope`] for `xs` of shape `[B, T, H, D]`.
///
/// # Errors
/// As for [`rope`].
pub fn rope_thd(xs: &Tensor, cos: &Tensor, sin: &Tensor) -> Result<Tensor> {
    rotate(xs, cos, sin, Pairing::Half, 1)
}

/// `candle_nn::ops::rms_norm`: `xs / sqrt(mean(xs * xs) + eps) * alpha`, over the last axis.
///
/// # Errors
/// Unless both are CPU tensors of one float dtype, and `alpha` is a vector as long as that axis.
pub fn rms_norm(xs: &Tensor, alpha: &Tensor, eps: f32) -> Result<Tensor> {
    if xs.dim(D::Minus1)? != alpha.dims1()? {
        bail!("rms_norm: alpha {:?} does not fit the last axis of {:?}", alpha.dims(), xs.dims())
    }
    apply(Op::RmsNorm { eps_bits: eps.to_bits() }, &[xs, alpha])
}

/// `candle_nn::ops::softmax_last_dim`: softmax over the last axis.
///
/// # Errors
/// Unless `xs` is a CPU tensor of floats, with at least one axis.
pub fn softmax_last_dim(xs: &Tensor) -> Result<Tensor> {
    apply(Op::Softmax, &[xs])
}

fn rotate(
    xs: &Tensor,
    cos: &Tensor,
    sin: &Tensor,
    pairing: Pairing,
    tokens_axis: usize,
) -> Result<Tensor> {
    let ((batch, _, _, channels), tokens) = (xs.dims4()?, xs.dim(tokens_axis)?);
    let per_batch = cos.rank() == 3 || sin.rank() == 3;
    let first_rows = |name: &str, table: &Tensor| {
        let fits = |rows, pairs| rows >= tokens && channels % 2 == 0 && pairs == channels / 2;
        match *table.dims() {
            [rows, pairs] if fits(rows, pairs) => {
                let table = table.narrow(0, 0, tokens)?;
                if per_batch { table.broadcast_left(batch) } else { Ok(table) }
            }
            [each, rows, pairs] if each == batch && fits(rows, pairs) => table.narrow(1, 0, tokens),
            _ => bail!(
                "rope: expected `{name}` of shape [T, D/2] or [{batch}, T, D/2] with T >= {tokens} \
                 and D = {channels}, found {:?}",
                table.dims()
            ),
        }
    };
    let cos = first_rows("cos", cos)?;
    let sin = first_rows("sin", sin)?;
    apply(Op::Rope { pairing, tokens_axis, pairs: channels / 2 }, &[xs, &cos, &sin])
}

fn apply(op: Op, operands: &[&Tensor]) -> Result<Tensor> {
    static PROGRAMS: Mutex<Vec<(Key, Fused)>> = Mutex::new(Vec::new());
    let key = Key(op, std::array::from_fn(|i| operands.get(i).map(|x| (x.dtype(), x.rank()))));
    let mut programs = lock(&PROGRAMS);
    let fused = if let Some((_, fused)) = programs.iter().find(|(known, _)| *known == key) {
        fused.clone()
    } else {
        let fused = Fused::new(&graph(op, operands).map_err(Error::wrap)?)?;
        programs.truncate(MOST_PROGRAMS - 1);
        programs.insert(0, (key, fused.clone()));
        fused
    };
    drop(programs);
    Ok(fused.eval(operands)?.remove(0))
}

/// The graph of `op` for operands of these dtypes and ranks.
fn graph(op: Op, operands: &[&Tensor]) -> stridefuse::Result<Graph> {
    let graph = Graph::new();
    let dtype = |index: usize| storage::dtype(operands[index].dtype());
    let names: Vec<_> = (0..operands[0].rank()).map(|axis| format!("axis{axis}")).collect();
    let axes: List<_> = names.iter().map(String::as_str).collect();
    let xs = graph.input_of(dtype(0)?, "xs", &axes[..]);
    let ys = match op {
        Op::Softmax => xs.softmax(-1),
        Op::RmsNorm { eps_bits } => {
            let alpha = graph.input_of(dtype(1)?, "alpha", &axes[axes.len() - 1..]);
            xs.rms_norm(alpha, f32::from_bits(eps_bits).into())
        }
        Op::Rope { pairing, tokens_axis, pairs } => {
            let batch = axes[0];
            let tokens = axes[tokens_axis];
            let table = |index: usize, name| -> stridefuse::Result<Value> {
                let dtype = dtype(index)?;
                let table = match operands[index].rank() {
                    2 => {
                        graph.input_of(dtype, name, (tokens, pairs)).reshape((1, 1, tokens, pairs))
                    }
                    _ => graph
                        .input_of(dtype, name, (batch, tokens, pairs))
                        .reshape((batch, 1, tokens, pairs)),
                };
                Ok(if tokens_axis == 1 { table.transpose(1, 2) } else { table })
            };
            xs.rope(table(1, "cos")?, table(2, "sin")?, pairing)
        }
    };
    graph.output("ys", ys);
    Ok(graph)
}
