//! The check that a result depends on the graph and the input values alone.

use crate::{Placed, backends, compile, compile_for, random_inputs, random_tensor, views};
use fastrand::Rng;
use stridefuse::{Backend, DType, Options, Program, Tensor};

/// Prints a case if a panic passes by, with the graph as text that the command line runs.
struct Evidence<'a> {
    text: &'a str,
    dims: &'a [(&'a str, usize)],
    seed: u64,
    doing: String,
}

impl Drop for Evidence<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let Self { text, dims, seed, doing } = self;
            eprintln!("# seed {seed}, dims {dims:?}\n# {}\n{text}", doing.replace('\n', "\n# "));
        }
    }
}

/// Runs the graph `text` on random inputs, and asserts that
/// - each JIT passes [`Program::check`] against the interpreter,
/// - the JITs agree bit for bit,
/// - no back end's result changes with the layouts or the number of threads, and
/// - nothing but the outputs' elements is written.
pub fn assert_backends_agree(text: &str, dims: &[(&str, usize)], seed: u64) {
    let mut evidence = Evidence { text, dims, seed, doing: "compiling".into() };
    let rng = &mut Rng::with_seed(seed);
    let oracle = compile_for(text, Backend::Interpreter);
    let (inputs, shapes) =
        (random_inputs(&oracle, dims, rng), oracle.shapes(dims).unwrap().targets);
    // What each target holds before a call. Only updated inputs are read.
    let before: Vec<_> = oracle
        .targets()
        .iter()
        .zip(&shapes)
        .map(|(port, shape)| random_tensor(port.dtype(), shape, rng))
        .collect();
    let outputs = oracle.targets().iter().filter(|port| !port.is_updated()).count();

    let mut first_jit: Option<Vec<Tensor>> = None;
    for backend in backends() {
        evidence.doing = format!("{backend}, row-major");
        let mut programs = vec![compile_for(text, backend)];
        let mut expected: Vec<_> =
            before.iter().map(|tensor| tensor.view().to_tensor().unwrap()).collect();
        programs[0]
            .run(
                &views(&inputs),
                &mut expected.iter_mut().map(Tensor::view_mut).collect::<Vec<_>>(),
            )
            .unwrap();
        if backend != Backend::Interpreter {
            programs[0].check(&views(&inputs), &views(&before[outputs..])).unwrap();
            programs.push(compile(text, Options::new().backend(backend).threads(3)));
            assert_same_bits(&expected, first_jit.as_ref().unwrap_or(&expected));
        }
        for program in &programs {
            let placed: Vec<_> = inputs.iter().map(|input| Placed::input(input, rng)).collect();
            let mut targets: Vec<_> =
                before.iter().map(|tensor| Placed::target(tensor, rng)).collect();
            let layouts =
                placed.iter().chain(&targets).map(|tensor| format!("\n{:?}", tensor.view()));
            evidence.doing = format!("{backend}, on{}", layouts.collect::<String>());
            run(program, &placed, &mut targets);
            assert_same_bits(&targets.iter().map(Placed::read).collect::<Vec<_>>(), &expected);
        }
        if backend != Backend::Interpreter {
            first_jit.get_or_insert(expected);
        }
    }
}

fn run(program: &Program, inputs: &[Placed], targets: &mut [Placed]) {
    let inputs: Vec<_> = inputs.iter().map(Placed::view).collect();
    program
        .run(&inputs, &mut targets.iter_mut().map(Placed::view_mut).collect::<Vec<_>>())
        .unwrap();
}

/// Asserts that the tensors are equal bit for bit, NaNs' signs and payloads aside.
#[track_caller]
pub fn assert_same_bits(found: &[Tensor], expected: &[Tensor]) {
    assert_eq!(found.len(), expected.len());
    for (output, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert_eq!((found.dtype(), found.shape()), (expected.dtype(), expected.shape()));
        for (index, (found, expected)) in bits(found).into_iter().zip(bits(expected)).enumerate() {
            assert!(found == expected, "output {output}[{index}]: {found:#x} for {expected:#x}");
        }
    }
}

/// The elements in logical order, with one NaN for all.
fn bits(tensor: &Tensor) -> Vec<u64> {
    let size = tensor.dtype().size();
    let infinity = match tensor.dtype() {
        DType::F16 => 0x7c00,
        DType::BF16 => 0x7f80,
        DType::F32 => f32::INFINITY.to_bits().into(),
        DType::F64 => f64::INFINITY.to_bits(),
        _ => u64::MAX,
    };
    let magnitude = u64::MAX >> (65 - 8 * size);
    let element = |position: usize| {
        let bytes = &tensor.as_bytes()[position * size..][..size];
        let bits = bytes.iter().rev().fold(0, |all, &byte| all << 8 | u64::from(byte));
        if bits & magnitude > infinity { magnitude } else { bits }
    };
    tensor.layout().positions().map(element).collect()
}
