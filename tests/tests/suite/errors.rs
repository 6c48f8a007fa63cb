//! A bad call says what is wrong, and writes nothing.

use stridefuse::{Backend, DType, ErrorKind, Graph, Layout, Options, Origin, Tensor, View};
use stridefuse_tests::{Placed, backends, compile, compile_for, views};

const TWO_OUTPUTS: &str =
    "a = input f32[n, 4]\nb = input f32[n, 4]\ns = add(a, b)\np = mul(a, b)\noutput s, p";

type Type = (DType, &'static [usize]);
const GOOD: Type = (DType::F32, &[3, 4]);

fn zeros(types: &[Type]) -> Vec<Tensor> {
    types.iter().map(|&(dtype, shape)| Tensor::zeros(dtype, shape).unwrap()).collect()
}

fn blanks(types: &[Type]) -> Vec<Placed> {
    types
        .iter()
        .map(|&(dtype, shape)| Placed::blank(dtype, Layout::contiguous(shape).unwrap()))
        .collect()
}

#[test]
fn misfit_tensors_are_refused_cold_warm_and_bound() {
    let cases: &[(&[Type], &[Type], ErrorKind, &str)] = &[
        (&[GOOD], &[GOOD, GOOD], ErrorKind::Call, "2"),
        (&[GOOD, GOOD, GOOD], &[GOOD, GOOD], ErrorKind::Call, "3"),
        (&[GOOD, GOOD], &[GOOD], ErrorKind::Call, "2"),
        (&[GOOD, (DType::I32, &[3, 4])], &[GOOD, GOOD], ErrorKind::DType, "`b`"),
        (&[GOOD, (DType::F32, &[2, 4])], &[GOOD, GOOD], ErrorKind::Shape, "`b`"),
        (&[(DType::F32, &[3, 5]), GOOD], &[GOOD, GOOD], ErrorKind::Shape, "`a`"),
        (&[(DType::F32, &[12]), GOOD], &[GOOD, GOOD], ErrorKind::Shape, "`a`"),
        (&[GOOD, GOOD], &[GOOD, (DType::F16, &[3, 4])], ErrorKind::DType, "`p`"),
        (&[GOOD, GOOD], &[GOOD, (DType::F32, &[2, 4])], ErrorKind::Shape, "`p`"),
    ];
    for backend in backends() {
        let cold = compile_for(TWO_OUTPUTS, backend);
        let warm = compile_for(TWO_OUTPUTS, backend);
        let good = zeros(&[GOOD, GOOD]);
        let mut room = zeros(&[GOOD, GOOD]);
        let room = &mut room.iter_mut().map(Tensor::view_mut).collect::<Vec<_>>();
        warm.run(&views(&good), room).unwrap();
        let mut bound = warm.bind(&views(&good), room).unwrap();

        for &(inputs, outputs, kind, word) in cases {
            let inputs = zeros(inputs);
            let mut outputs = blanks(outputs);
            let targets = &mut outputs.iter_mut().map(Placed::view_mut).collect::<Vec<_>>();
            for program in [&cold, &warm] {
                let error = program.run(&views(&inputs), targets).unwrap_err();
                assert!(error.kind() == kind && error.to_string().contains(word), "{error:?}");
            }
            assert!(bound.run(&views(&inputs), targets).is_err());
            assert!(outputs.iter().all(Placed::is_blank));
        }
    }
}

#[test]
fn a_misfit_that_depends_on_a_name_is_found_at_the_call() {
    for backend in backends() {
        let graph = Graph::new();
        let x = graph.input::<f32>("x", ["n"]);
        let pairs = x.reshape((-1, 2)).named("pairs");
        let line = line!() - 1;
        graph.output("y", -pairs);
        let program = graph.compile_with(Options::new().backend(backend)).unwrap();
        let error = program.eval(&views(&zeros(&[(DType::F32, &[5])]))).unwrap_err();
        assert_eq!((error.kind(), error.subject()), (ErrorKind::Shape, Some("`pairs` (reshape)")));
        assert!(matches!(error.origin(), Some(Origin::Code(place)) if place.line() == line));
    }
}

#[test]
fn compile_reports_the_first_bad_node() {
    let graph = Graph::new();
    let x = graph.input::<f32>("x", [4]);
    let sum = x + x.cast(DType::BF16);
    let line = line!() - 1;
    graph.output("y", sum.flip(3));
    let message = graph.compile().unwrap_err().to_string();
    assert!(message.starts_with(&format!("{}:{line}:", file!())), "{message}");
    assert!(
        ["`add`", "f32 and bf16", "`cast`"].iter().all(|part| message.contains(part)),
        "{message}"
    );
}

#[test]
fn bad_text_gives_its_line_and_column() {
    let error = Graph::parse("x = input f32[4]\ny = exp(x\noutput y").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Syntax);
    assert_eq!(error.origin(), Some(Origin::Text { line: 2, column: 10 }));
}

#[test]
fn a_dimension_needs_one_size() {
    assert_eq!(
        compile_for(TWO_OUTPUTS, Backend::Auto).shapes(&[]).unwrap_err().kind(),
        ErrorKind::Unbound
    );
    let fixed = compile(TWO_OUTPUTS, Options::new().dim("n", 7));
    assert_eq!(fixed.shapes(&[]).unwrap().targets[0], [7, 4]);
    assert_eq!(fixed.eval(&views(&zeros(&[GOOD, GOOD]))).unwrap_err().kind(), ErrorKind::Shape);
}

#[test]
fn a_result_too_large_for_memory_is_an_error() {
    let text = "x = input f32[]\ny = broadcast(x, shape=[1000000000, 10000000])\noutput y";
    for backend in backends() {
        let error = compile_for(text, backend).eval(&[View::scalar(&1.0f32)]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Memory, "{error}");
    }
}
