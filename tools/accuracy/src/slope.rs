//! Holds the slopes that `Graph::gradient` gives to the oracle.

use crate::sample::evaluate;
use crate::sweep::{BLOCK, blocks};
use crate::{Function, Outcome, Worst, inputs};
use rayon::prelude::*;
use std::ops::Range;
use stridefuse::{Backend, DType, Graph, Options, Program, View, ViewMut};

/// The greatest [`Slope::error`] allowed.
pub const BOUND: f64 = 1e-4;

/// The slope of a function along one of its operands.
#[derive(Clone, Copy, Debug)]
pub struct Slope<'a> {
    /// The function.
    pub function: &'a Function,
    /// The operand.
    pub position: usize,
}

impl<'a> Slope<'a> {
    /// Those of each operand.
    pub fn all(function: &'a Function) -> impl Iterator<Item = Self> {
        (0..function.operands()).map(move |position| Self { function, position })
    }

    /// A one-thread program of the inputs `a` and `b` of `dtype`, which computes in `inner`.
    pub fn compile(self, dtype: DType, inner: DType, backend: Backend) -> Outcome<Program> {
        let name = self.function.name;
        let operands = ["u", "u, v"][self.function.operands() - 1];
        let forward = Graph::parse(&format!(
            "a = input {dtype}[n]\nb = input {dtype}[n]\nu = cast(a, to={inner})\nv = cast(b, to={inner})
             y = {name}({operands})\noutput y"
        ))?;
        let backward = forward.gradient(&[["a", "b"][self.position]])?.to_string();
        let ones = format!("y.grad = constant(1, dtype={inner})");
        let backward = backward.replace(&format!("y.grad = input {inner}[n]"), &ones);
        Ok(Graph::parse(&backward)?.compile_with(Options::new().backend(backend).threads(1))?)
    }

    /// How far `found` is from the `truth` at the first operand `a`, relatively. Where the truth is no
    /// normal number, anything as small or as large will do.
    #[inline]
    pub fn error(self, dtype: DType) -> impl Fn(f64, f64, f64) -> f64 {
        let [_, normal, max] = inputs::limits(dtype);
        // These slopes cross 0 in a dip, where no formula keeps its relative error.
        let has_dip = matches!(self.function.name, "silu" | "gelu" | "gelu_tanh");
        move |a, truth, found| {
            let [truth, found] = [truth, found].map(|slope| slope.clamp(-max, max));
            let unit = match truth.abs() {
                size if has_dip && (-1.5..-0.5).contains(&a) => size.max(0.01),
                size if size < normal => normal / BOUND,
                size => size,
            };
            let error = (found - truth).abs() / unit;
            match error.is_nan() {
                true if truth.is_nan() => 0.0,
                true => f64::INFINITY,
                false => error,
            }
        }
    }

    /// The worst of `results`, which the slope gave for `operands`.
    pub fn judge(self, dtype: DType, operands: &[[f64; 2]], results: &[f64]) -> Worst {
        let error = self.error(dtype);
        let each = operands.iter().zip(results).filter_map(|(&at, &found)| {
            Some(Worst {
                error: error(at[0], self.function.true_slope(at, self.position)?, found),
                at,
            })
        });
        each.fold(Worst::default(), Worst::max)
    }

    /// The worst error on the special values and on `steps` times [`STEP`](crate::sample::STEP) seeded operands.
    pub fn sample(
        self,
        dtype: DType,
        backend: Backend,
        steps: u32,
        advance: &(dyn Fn() + Sync),
    ) -> Outcome<Worst> {
        let program = self.compile(dtype, dtype, backend)?;
        crate::sample::worst_of(self.function, dtype, steps, advance, |operands| {
            Ok(self.judge(dtype, operands, &evaluate(&program, dtype, operands)?))
        })
    }

    /// The worst error of a unary function's slope over some of the [steps](crate::sweep::STEPS) of
    /// all `f32`. The same slope in `f64` points to the worst input of each block, and the oracle
    /// judges that and one more.
    pub fn sweep(
        self,
        backend: Backend,
        steps: Range<u32>,
        advance: &(dyn Fn() + Sync),
    ) -> Outcome<Worst> {
        let programs =
            [DType::F32, DType::F64].map(|inner| self.compile(DType::F32, inner, backend));
        let [single, double] = programs;
        let programs = [single?, double?];
        let error = self.error(DType::F32);
        let step = |mut worst: Worst, step: u32| -> Outcome<Worst> {
            let mut slopes = [(); 2].map(|()| vec![0f32; BLOCK]);
            blocks(step, |x, checked| {
                for (program, slopes) in programs.iter().zip(&mut slopes) {
                    let inputs = [View::new(x, &[BLOCK])?, View::new(x, &[BLOCK])?];
                    program.run(&inputs, &mut [ViewMut::new(slopes, &[BLOCK])?])?;
                }
                let [found, wide] = &slopes;
                let bulk = |at: usize| error(x[at].into(), wide[at].into(), found[at].into());
                let worse =
                    (0..BLOCK).filter(|&at| found[at] != wide[at] && bulk(at) > worst.error);
                for at in worse.max_by_key(|&at| bulk(at).to_bits()).into_iter().chain([checked]) {
                    let operands = [[x[at].into(), 0.0]];
                    worst = worst.max(self.judge(DType::F32, &operands, &[found[at].into()]));
                    // The oracle has no value at a pole or an infinity.
                    worst = worst.max(Worst { error: bulk(at), at: operands[0] });
                }
                Ok(())
            })?;
            advance();
            Ok(worst)
        };
        let each = steps.into_par_iter().try_fold(Worst::default, step);
        each.try_reduce(Worst::default, |a, b| Ok(a.max(b)))
    }
}
