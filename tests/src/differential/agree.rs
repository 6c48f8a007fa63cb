//! Runs a case on every back end, and compares the results.

use super::case::Argument;
use super::{Call, Case, Form};
use crate::data::comparable_bits;
use crate::flushing::with_flush_to_zero;
use crate::{Guard, Placed, Quirk, assert_same_bits, backends, compile, compile_for};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use stridefuse::{Backend, Bound, Explanation, Options, Program, Result, Tensor, View, ViewMut};

/// Up to this many elements in all, the interpreter is run on the odd layouts too.
const FEW_ELEMENTS: usize = 2000;
/// From this many, threads may share a call. One that needs scratch is then run [`RACES`] times, as
/// on a busy machine the caller is often done before another thread has woken.
const MANY_ELEMENTS: usize = 200_000;
const RACES: usize = 10;

/// [`Case::assert_agreement`] for two random calls of the graph `text`. A failure prints the case,
/// which the `differential` program can shrink.
pub fn assert_backends_agree(text: &str, dims: &[(&str, usize)], seed: u64) {
    let dims: Vec<_> = dims.iter().map(|&(name, size)| (name.into(), size)).collect();
    let mut case = Case::with_random_calls(text.into(), vec![dims; 2], seed);
    case.threads = 3;
    (case.calls[0].quirks, case.calls[1].quirks) = (Vec::new(), Quirk::ALL.into());
    let mut doing = String::new();
    let run = AssertUnwindSafe(|| case.assert_agreement(|step| doing = step));
    if let Err(panic) = catch_unwind(run) {
        eprintln!("# {doing}\n{case}");
        resume_unwind(panic);
    }
}

impl Case {
    /// Asserts for each call that
    /// - on row-major tensors and one thread, a new program passes [`Program::check`],
    /// - every JIT gives the same bits in the call's layouts and form, on the case's threads, and
    ///   with flush-to-zero on in the host,
    /// - a graph with products gives them too once its weights are packed, and
    /// - nothing but the tensors' elements is written, and nothing beyond their ends is read.
    ///
    /// It announces each step, which may be the last before a crash, and returns a digest of the
    /// results.
    pub fn assert_agreement(&self, mut announce: impl FnMut(String)) -> u64 {
        announce("compiling".into());
        let keep_layout = self.calls.iter().any(|call| call.form == Form::KeepLayout);
        let options = Options::new().threads(self.threads).keep_layout(keep_layout);
        let programs: Vec<_> =
            backends().map(|each| compile(&self.graph, options.clone().backend(each))).collect();
        let mut digest = 0u64;
        for (number, call) in self.calls.iter().enumerate() {
            let cold = compile_for(&self.graph, Backend::Auto);
            announce(format!("call {number} on {}, row-major", cold.backend()));
            let arguments = call.arguments(&cold).unwrap();
            let by_jit = row_major_results(&cold, &arguments).unwrap();
            cold.check(&tensor_views(&arguments[0]), &updated(&cold, &arguments[1])).unwrap();
            for bits in by_jit.iter().flat_map(comparable_bits) {
                digest = (digest.rotate_left(23) ^ bits).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            }

            let elements: usize = arguments.iter().flatten().map(|a| a.tensor.layout().len()).sum();
            let may_race = self.threads != 1
                && elements >= MANY_ELEMENTS
                && call.explain(&cold).scratch_bytes() > 0;
            let guards = [Guard::After, Guard::Before].into_iter().cycle();
            let guards = guards.take(if may_race { RACES } else { 2 });
            for program in &programs {
                let backend = program.backend();
                let mut bound = None;
                let by_oracle = match backend {
                    Backend::Interpreter if elements > FEW_ELEMENTS => continue,
                    Backend::Interpreter => Some(row_major_results(program, &arguments).unwrap()),
                    _ => None,
                };
                for guard in guards.clone() {
                    announce(format!("call {number} on {backend}, with Guard::{guard:?}"));
                    let found = call.results(program, &mut bound, &arguments, guard).unwrap();
                    assert_same_bits(&found, by_oracle.as_ref().unwrap_or(&by_jit));
                }
                if number == 0 && multiplies(&self.graph) {
                    announce(format!(
                        "call {number} on {backend}, with all inputs but the first folded"
                    ));
                    let found = folded_results(program, &arguments).unwrap();
                    assert_same_bits(&found, by_oracle.as_ref().unwrap_or(&by_jit));
                }
            }
        }
        digest
    }

    /// Whether the interpreter accepts each call, so that a failure is no fault of the case.
    pub(super) fn is_sound(&self) -> bool {
        let Ok(oracle) = self.oracle() else { return false };
        let run = |call: &Call| {
            let arguments = call.arguments(&oracle)?;
            // `check` and `eval` have no outputs to learn a size from.
            oracle.shapes_for(&tensor_views(&arguments[0]), &updated(&oracle, &arguments[1]))?;
            row_major_results(&oracle, &arguments)
        };
        self.calls.iter().all(|call| run(call).is_ok())
    }
}

impl Call {
    /// The plan of this call when it writes to the caller's outputs.
    pub fn explain(&self, program: &Program) -> Explanation {
        let layouts = self.layouts(program).unwrap().into_iter();
        let mut inputs: Vec<_> =
            layouts.map(|(port, layout)| Placed::blank(port.dtype(), layout)).collect();
        let mut targets = inputs.split_off(program.inputs().len());
        let inputs: Vec<_> = inputs.iter().map(Placed::view).collect();
        program.explain_call(&inputs, &views_mut(&mut targets)).unwrap()
    }

    /// What the targets hold after this call.
    fn results(
        &self,
        program: &Program,
        bound: &mut Option<Bound>,
        [inputs, targets]: &[Vec<Argument>; 2],
        guard: Guard,
    ) -> Result<Vec<Tensor>> {
        let is_owned = matches!(self.form, Form::Eval | Form::KeepLayout);
        let lent = &targets[if is_owned { output_count(program) } else { 0 }..];
        let inputs: Vec<_> = inputs.iter().map(|input| input.place(guard).read_only()).collect();
        let mut lent: Vec<_> = lent.iter().map(|target| target.place(guard)).collect();
        let inputs = &inputs.iter().map(Placed::view).collect::<Vec<_>>();
        let targets = &mut views_mut(&mut lent);
        let mut owned = Vec::new();
        let call = || -> Result<()> {
            match (self.form, bound) {
                (Form::Run, _) => program.run(inputs, targets),
                (Form::Eval | Form::KeepLayout, _) => {
                    program.eval_updating(inputs, targets).map(|outputs| owned = outputs)
                }
                (Form::Bound, Some(bound)) => bound.run(inputs, targets),
                (Form::Bound, none) => {
                    none.insert(program.bind(inputs, targets)?).run(inputs, targets)
                }
            }
        };
        with_flush_to_zero(call)?;
        targets.clear();
        Ok(owned.into_iter().chain(lent.iter().map(Placed::read)).collect())
    }
}

fn multiplies(graph: &str) -> bool {
    graph.contains("= matmul(") || graph.contains("= conv")
}

fn folded_results(
    program: &Program,
    [inputs, targets]: &[Vec<Argument>; 2],
) -> Result<Vec<Tensor>> {
    let inputs: Vec<_> = inputs.iter().map(|input| input.place(Guard::After).read_only()).collect();
    let constants =
        inputs.iter().enumerate().map(|(number, input)| (number > 0).then(|| input.view()));
    let folded = program.fold(&Vec::from_iter(constants))?;
    let needed: Vec<_> = folded.needed_inputs().iter().map(|&place| inputs[place].view()).collect();
    let mut targets: Vec<_> = targets.iter().map(|target| target.place(Guard::After)).collect();
    folded.run(&needed, &mut views_mut(&mut targets))?;
    Ok(targets.iter().map(Placed::read).collect())
}

fn output_count(program: &Program) -> usize {
    program.targets().iter().filter(|port| !port.is_updated()).count()
}

fn tensor_views(arguments: &[Argument]) -> Vec<View<'_>> {
    arguments.iter().map(|argument| argument.tensor.view()).collect()
}

fn updated<'a>(program: &Program, targets: &'a [Argument]) -> Vec<View<'a>> {
    tensor_views(&targets[output_count(program)..])
}

fn views_mut(tensors: &mut [Placed]) -> Vec<ViewMut<'_>> {
    tensors.iter_mut().map(Placed::view_mut).collect()
}

fn row_major_results(
    program: &Program,
    [inputs, targets]: &[Vec<Argument>; 2],
) -> Result<Vec<Tensor>> {
    let copy = |Argument { tensor, .. }: &Argument| {
        Tensor::from_bytes(tensor.as_bytes(), tensor.dtype(), tensor.shape())
    };
    let mut results = targets.iter().map(copy).collect::<Result<Vec<_>>>()?;
    let mut targets: Vec<_> = results.iter_mut().map(Tensor::view_mut).collect();
    program.run(&tensor_views(inputs), &mut targets)?;
    drop(targets);
    Ok(results)
}
