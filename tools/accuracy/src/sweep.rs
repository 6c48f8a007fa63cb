//! Runs a unary function on every `f32`.
//!
//! The oracle would take days, so one graph computes the function in `f32`, again in `f64`, and the
//! error between them. The oracle checks that error at one input of each block, and at every input
//! that is the worst so far.

use crate::{Function, Outcome, Worst};
use rayon::prelude::*;
use std::ops::Range;
use stridefuse::{Backend, DType, Graph, Options, Program, View, ViewMut};

/// The inputs of one call.
pub(crate) const BLOCK: usize = 1 << 13;
/// The blocks of one step.
const BLOCKS: usize = 1 << 7;
/// The steps of a whole sweep. Each takes 2^20 consecutive bit patterns.
pub const STEPS: u32 = 1 << 12;

/// The statements that give `r`, the function of `wide`.
fn reference(function: &Function) -> String {
    // Past these arguments `f32` sees no change, and `f64` would slow down on subnormals.
    let (low, high) = match function.name {
        "exp" | "exp2" | "expm1" | "sinh" | "cosh" | "sigmoid" => ("-200", "200"),
        "tanh" | "erf" => ("-20", "20"),
        "silu" | "softplus" => ("-200", "inf"),
        "gelu" | "gelu_tanh" => ("-18", "inf"),
        name => return format!("r = {name}(wide)"),
    };
    let value = match function.name {
        // The op promises few digits, even in `f64`.
        "gelu_tanh" => format!(
            "square = mul(t, t)\nslope = fma(square, 0.044715, 1)\nu = mul(slope, t)
             v = mul(u, {:?})\ngate = sigmoid(v)\nr = mul(t, gate)",
            (8.0 / std::f64::consts::PI).sqrt()
        ),
        name => format!("r = {name}(t)"),
    };
    format!("t = clamp(wide, {low}, {high})\n{value}")
}

/// The program of the result and its [`Function::error`].
fn compile(function: &Function, backend: Backend) -> stridefuse::Result<Program> {
    let name = function.name;
    let reference = reference(function);
    let top = 2f64.powi(128);
    let normal = f64::from(f32::MIN_POSITIVE);
    let max = f64::from(f32::MAX);
    let unit = match function.is_relative(DType::F32) {
        true => "unit = size".into(),
        // Rump's way to the leading bit of a float, without a look at its bits.
        false => format!(
            "q = mul(size, {:?})\nless = mul(q, {:?})\nlead = sub(q, less)\nunit = mul(lead, {:?})",
            2f64.powi(52) + 1.0,
            1f64.next_down(),
            f64::from(f32::EPSILON)
        ),
    };
    let least = function.least_unit(DType::F32);
    let (low, high) =
        function.range().map_or((f64::NEG_INFINITY, f64::INFINITY), |r| r.into_inner());
    let text = format!(
        "x = input f32[n]
         y = {name}(x)
         wide = cast(x, to=f64)
         {reference}
         magnitude = abs(r)
         size = clamp(magnitude, {normal:?}, {max:?})
         {unit}
         floored = max(unit, {least:?})
         found = cast(y, to=f64)
         found_capped = clamp(found, -{top:?}, {top:?})
         r_capped = clamp(r, -{top:?}, {top:?})
         difference = sub(found_capped, r_capped)
         quotient = div(difference, floored)
         signed = cast(quotient, to=f32)
         distance = abs(signed)
         # The reciprocal tells the zeros apart. NaN is unequal to all.
         rounded = cast(r, to=f32)
         r_sign = sign(rounded)
         y_sign = sign(y)
         r_side = recip(r_sign)
         y_side = recip(y_sign)
         sides = mul(r_side, y_side)
         same_side = gt(sides, 0)
         held = clamp(y, {low:?}, {high:?})
         in_range = eq(held, y)
         sound = and(same_side, in_range)
         y_nan = is_nan(y)
         r_nan = is_nan(rounded)
         both_nan = and(y_nan, r_nan)
         judged = select(sound, distance, inf)
         error = select(both_nan, 0, judged)
         output y, error"
    );
    Graph::parse(&text)?.compile_with(Options::new().backend(backend).threads(1))
}

/// Calls `visit` with each block of the inputs of a `step`, and the place of one to check there.
pub(crate) fn blocks(
    step: u32,
    mut visit: impl FnMut(&[f32], usize) -> Outcome<()>,
) -> Outcome<()> {
    let (mut x, mut random) = (vec![0f32; BLOCK], fastrand::Rng::with_seed(step.into()));
    (0..BLOCKS).try_for_each(|block| {
        let first = ((step as usize * BLOCKS + block) * BLOCK) as u32;
        x.iter_mut().enumerate().for_each(|(at, x)| *x = f32::from_bits(first + at as u32));
        // The zeros and infinities each start a step.
        visit(&x, if block == 0 { 0 } else { random.usize(..BLOCK) })
    })
}

/// The worst error over some of the [`STEPS`]. It calls `advance` after each.
///
/// # Errors
/// If the oracle disagrees with the reference.
pub fn sweep(
    function: &Function,
    backend: Backend,
    steps: Range<u32>,
    advance: &(dyn Fn() + Sync),
) -> Outcome<Worst> {
    let program = compile(function, backend)?;
    let step = |mut worst: Worst, step: u32| -> Outcome<Worst> {
        let [mut y, mut errors] = [(); 2].map(|()| vec![0f32; BLOCK]);
        blocks(step, |x, checked| {
            let mut targets =
                [ViewMut::new(&mut y, &[BLOCK])?, ViewMut::new(&mut errors, &[BLOCK])?];
            program.run(&[View::new(x, &[BLOCK])?], &mut targets)?;
            drop(targets);

            // A stray NaN counts as worse.
            let so_far = worst.error as f32;
            let worse = !errors.iter().fold(true, |within, &error| within & (error <= so_far));
            let record = worse.then(|| (0..BLOCK).max_by_key(|&at| errors[at].to_bits())).flatten();
            for index in record.into_iter().chain([checked]) {
                let at = [x[index].into(), 0.0];
                let bulk = f64::from(errors[index]);
                let error = function.error(DType::F32, at, function.truth(at), y[index].into());
                let agrees = (error - bulk).abs() <= 1e-5 * function.bound(DType::F32);
                if !agrees && error <= function.bound(DType::F32) {
                    let name = function.name;
                    let x = x[index];
                    return Err(format!(
                        "{name}({x:e}) is off by {error}, but the sweep found {bulk}"
                    )
                    .into());
                }
                worst = worst.max(Worst { error, at });
            }
            Ok(())
        })?;
        advance();
        Ok(worst)
    };
    steps
        .into_par_iter()
        .try_fold(Worst::default, step)
        .try_reduce(Worst::default, |a, b| Ok(a.max(b)))
}
