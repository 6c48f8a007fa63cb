//! The ways to call a program.

use stridefuse::{Backend, DType, Graph, Layout, Options, Port, View, ViewMut, f16};
use stridefuse_tests::flushing::{is_flushing_to_zero, set_flush_to_zero, with_flush_to_zero};
use stridefuse_tests::{backends, compile, compile_for, jits};

const SCALE: &str = "x = input f32[rows, 3]\nk = input f32[]\ny = mul(x, k)\noutput y";
const X: [f32; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];

#[test]
fn a_program_describes_its_tensors() {
    let graph = Graph::new();
    let x = graph.input::<f32>("x", ("n", 2));
    let total = graph.input::<f32>("total", ("n", 2));
    graph.store(total, total + x);
    graph.output("flat", x.reshape([-1]).cast(DType::F16));
    let program = graph.compile_with(Options::new().backend(Backend::Interpreter)).unwrap();

    fn describe(ports: &[Port]) -> Vec<(&str, DType, bool)> {
        ports.iter().map(|port| (port.name(), port.dtype(), port.is_updated())).collect()
    }
    assert_eq!(describe(program.inputs()), [("x", DType::F32, false)]);
    assert_eq!(
        describe(program.targets()),
        [("flat", DType::F16, false), ("total", DType::F32, true)]
    );
    let shapes = program.shapes(&[("n", 3)]).unwrap();
    assert_eq!((shapes.inputs, shapes.targets), (vec![vec![3, 2]], vec![vec![6], vec![3, 2]]));

    let mut total = [10.0f32; 6];
    let updated = &mut [ViewMut::new(&mut total, &[3, 2]).unwrap()];
    let outputs = program.eval_updating(&[View::new(&X, &[3, 2]).unwrap()], updated).unwrap();
    assert_eq!(outputs[0].to_vec::<f16>().unwrap(), X.map(f16::from_f32));
    assert_eq!(total, X.map(|x| x + 10.0));
}

#[test]
fn auto_is_the_widest_jit() {
    assert_eq!(Some(compile_for(SCALE, Backend::Auto).backend()), jits().last());
    for backend in backends() {
        assert_eq!(compile_for(SCALE, backend).backend(), backend);
        assert_eq!(Backend::from_name(backend.name()), Some(backend));
    }
}

#[test]
fn the_three_call_forms_agree_and_scalars_need_no_new_code() {
    for program in backends().map(|backend| compile_for(SCALE, backend)) {
        let x = View::new(&X, &[2, 3]).unwrap();
        let mut like = [0.0f32; 6];
        let like = [ViewMut::new(&mut like, &[2, 3]).unwrap()];
        let mut bound = program.bind(&[x.clone(), View::scalar(&0.0f32)], &like).unwrap();
        let made = program.stats();
        for k in [2.0f32, -0.5] {
            let inputs = [x.clone(), View::scalar(&k)];
            let expected = X.map(|x| x * k);
            let (mut run, mut rerun) = ([0.0f32; 6], [0.0f32; 6]);
            program.run(&inputs, &mut [ViewMut::new(&mut run, &[2, 3]).unwrap()]).unwrap();
            bound.run(&inputs, &mut [ViewMut::new(&mut rerun, &[2, 3]).unwrap()]).unwrap();
            assert_eq!((run, rerun), (expected, expected));
            assert_eq!(program.eval(&inputs).unwrap()[0].as_slice::<f32>().unwrap(), expected);
        }
        assert_eq!(program.stats().leaves, made.leaves);
    }
}

#[test]
fn a_new_offset_needs_no_new_plan() {
    for program in jits().map(|jit| compile_for(SCALE, jit)) {
        for offset in 0..4 {
            let row = View::strided(&X, Layout::new(&[1, 3], &[3, 1], offset).unwrap()).unwrap();
            let y = program.eval(&[row, View::scalar(&1.0f32)]).unwrap();
            assert_eq!(y[0].as_slice::<f32>().unwrap(), &X[offset..][..3]);
        }
        assert_eq!(program.stats().plans, 1);
    }
}

#[test]
fn owned_outputs_are_row_major_unless_asked_to_keep_the_layout() {
    let x = View::strided(&X, Layout::new(&[2, 3], &[1, 2], 0).unwrap()).unwrap();
    for jit in jits() {
        for (keep, strides) in [(false, [3, 1]), (true, [1, 2])] {
            let program = compile(SCALE, Options::new().backend(jit).keep_layout(keep));
            let y = &program.eval(&[x.clone(), View::scalar(&2.0f32)]).unwrap()[0];
            assert_eq!(y.layout().strides(), strides);
            assert_eq!(y.to_vec::<f32>().unwrap(), [2.0, 6.0, 10.0, 4.0, 8.0, 12.0]);

            let flipped = View::strided(&X, x.layout().flip(1).unwrap()).unwrap();
            let y = &program.eval(&[flipped, View::scalar(&1.0f32)]).unwrap()[0];
            assert_eq!(y.to_vec::<f32>().unwrap(), [5.0, 3.0, 1.0, 6.0, 4.0, 2.0]);
        }
    }
}

#[test]
fn a_bound_call_outlives_its_program_and_takes_other_strides() {
    for backend in backends() {
        let (inputs, mut y) =
            ([View::new(&X, &[2, 3]).unwrap(), View::scalar(&-1.0f32)], [0.0f32; 6]);
        let outputs = &mut [ViewMut::new(&mut y, &[2, 3]).unwrap()];
        let mut bound = compile_for(SCALE, backend).bind(&inputs, outputs).unwrap();
        bound.run(&inputs, outputs).unwrap();
        assert_eq!(outputs[0].to_vec::<f32>().unwrap(), X.map(|x| -x));

        let one_row = View::strided(&X[..3], Layout::new(&[2, 3], &[0, 1], 0).unwrap()).unwrap();
        bound.run(&[one_row, View::scalar(&1.0f32)], outputs).unwrap();
        assert_eq!(y, [1.0, 2.0, 3.0, 1.0, 2.0, 3.0]);
    }
}

#[test]
fn flush_to_zero_in_the_host_changes_no_result() {
    #[derive(Debug)]
    struct Flushing;
    impl stridefuse::Pool for Flushing {
        fn threads(&self) -> usize {
            2
        }

        fn broadcast(&self, work: &(dyn Fn() + Sync)) {
            std::thread::scope(|scope| _ = scope.spawn(|| with_flush_to_zero(work)));
        }
    }
    let workers = rayon::ThreadPoolBuilder::new().num_threads(2);
    let workers = workers.start_handler(|_| set_flush_to_zero(true)).build().unwrap();

    let text = "x = input f32[n]\nt = tanh(x)\ny = add(t, 1e-40)\noutput y";
    let x = vec![f32::from_bits(5); 1 << 20];
    let inputs = [View::new(&x, &[x.len()]).unwrap()];
    let expected = 1e-40_f32.to_bits() + 5;
    for options in [Options::new(), Options::new().pool(Flushing)] {
        let y = workers.install(|| {
            let y = compile(text, options).eval(&inputs).unwrap();
            assert!(is_flushing_to_zero());
            y
        });
        assert!(y[0].as_slice::<f32>().unwrap().iter().all(|y| y.to_bits() == expected));
    }
}
