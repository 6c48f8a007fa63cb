//! Calls that name their tensors, and the help for a name that is mistyped.

use stridefuse::{ErrorKind, Graph, Options, Origin, View, ViewMut};
use stridefuse_tests::{backends, compile, compile_for};

const STEP: &str = "x = input i32[n]\nweight = input i32[]\ntotal = input i32[n]
    y = mul(x, weight)\nnew = add(total, y)\nstore(total, new)\noutput y, total";

fn pair(data: &[i32; 2]) -> View<'_> {
    View::new(data, &[2]).unwrap()
}

fn pair_mut(data: &mut [i32; 2]) -> ViewMut<'_> {
    ViewMut::new(data, &[2]).unwrap()
}

#[test]
fn tensors_go_in_any_order_and_a_lent_one_stays() {
    for backend in backends() {
        let mut step = compile_for(STEP, backend).by_name();
        step.set("weight", View::scalar(&10)).unwrap();
        let (mut y, mut before, mut total) = ([0; 2], [0; 2], [1, 2]);
        let mut targets = [
            ("total", pair_mut(&mut before)),
            ("total", pair_mut(&mut total)),
            ("y", pair_mut(&mut y)),
        ];
        step.run(&[("weight", View::scalar(&2)), ("x", pair(&[3, 4]))], &mut targets).unwrap();
        assert_eq!((y, before, total), ([6, 8], [1, 2], [7, 10]));

        let updated = &mut [("total", pair_mut(&mut total))];
        let outputs = step.eval_updating(&[("x", pair(&[3, 4]))], updated).unwrap();
        assert_eq!(outputs["y"].as_slice::<i32>().unwrap(), [30, 40]);
        assert_eq!(total, [37, 50]);
    }
}

#[test]
fn a_wrong_name_is_named_and_nothing_is_written() {
    let mut step = compile(STEP, Options::new()).by_name();
    let x = ("x", pair(&[3, 4]));
    let weight = ("weight", View::scalar(&2));
    let both = [x.clone(), weight];
    let cases: [(&[_], _, _); 5] = [
        (&both[..1], "total", "each input, found none for [weight]"),
        (&[x.clone(), x.clone()], "total", "found `x` again"),
        (&[("wieght", View::scalar(&2))], "total", "the nearest is `weight`"),
        (&[("total", pair(&[0, 0]))], "total", "pass it as a `ViewMut`"),
        (&both, "totals", "updated inputs [total], found `totals`"),
    ];
    for (inputs, name, message) in cases {
        let mut total = [1, 2];
        let error = step.eval_updating(inputs, &mut [(name, pair_mut(&mut total))]).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
        assert_eq!((error.kind(), total), (ErrorKind::Call, [1, 2]));
    }
    assert_eq!(step.eval(&both).unwrap_err().found(), "none for [total]");
    assert_eq!(step.set("weight", View::scalar(&2.0f32)).unwrap_err().kind(), ErrorKind::DType);
    assert_eq!(step.set("weight", pair(&[1, 2])).unwrap_err().kind(), ErrorKind::Shape);
}

#[test]
fn an_error_about_hundreds_of_inputs_is_one_short_line() {
    let graph = Graph::new();
    let weights = (0..274).map(|at| graph.scalar::<f32>(&format!("layers.{at}.weight")));
    graph.output("y", weights.reduce(|sum, weight| sum + weight).unwrap());
    let program = graph.compile().unwrap();
    for error in [program.eval(&[]).unwrap_err(), program.by_name().eval(&[]).unwrap_err()] {
        let message = error.to_string();
        assert!(message.len() < 250 && message.contains("layers.7.weight, ..]"), "{message}");
    }
}

#[test]
fn a_mistyped_size_has_its_line_and_the_nearest_name() {
    let text = "x = input i32[tokens]\ny = reshape(x, shape=[1, tokns])\noutput y";
    let program = compile(text, Options::new());
    let error = program.eval(&[pair(&[1, 2])]).unwrap_err();
    assert_eq!(error.origin(), Some(Origin::Text { line: 2, column: 5 }));
    assert_eq!(error.help(), Some("the nearest is `tokens`"));
    let error = program.shapes(&[("Tokens", 2)]).unwrap_err();
    assert_eq!(error.help(), Some("the nearest is `tokens`"));
}

#[test]
fn an_unknown_op_gets_no_suggestion_that_is_far() {
    for op in ["tile", "conv2d", "einsum"] {
        let error = Graph::parse(&format!("x = input f32[2]\ny = {op}(x)")).unwrap_err();
        assert_eq!(error.help(), None, "{error}");
    }
}
