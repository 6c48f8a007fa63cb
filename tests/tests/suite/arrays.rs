//! ndarray's arrays as inputs, targets and results.

use fastrand::Rng;
use ndarray::{
    ArcArray1, Array, Array1, Array2, Array3, ArrayView2, ArrayViewMut3, Axis, Ix0, Ix1, Ix2,
    IxDyn, Slice, arr0, array, s,
};
use stridefuse::{DType, ErrorKind, Layout, Options, Tensor, View, ViewMut, bf16};
use stridefuse_tests::{backends, compile, compile_for, jits};

/// A view of shape [3, 4, 19] into a cube of 60, with random order, steps and directions.
fn random_window<'a>(cube: &'a mut Array3<i32>, rng: &mut Rng) -> ArrayViewMut3<'a, i32> {
    let mut axes = [0, 1, 2];
    rng.shuffle(&mut axes);
    let mut window = cube.view_mut().permuted_axes(axes);
    for (axis, size) in [3, 4, 19].into_iter().enumerate() {
        let start = rng.isize(0..3);
        let step = [1, 1, -1, 2, -2, 3][rng.usize(..6)];
        let stop = start + size * isize::abs(step);
        window.slice_axis_inplace(Axis(axis), Slice::new(start, Some(stop), step));
    }
    window
}

#[test]
fn any_window_is_an_input_or_an_output_and_its_surroundings_stay() {
    let mut source = Array::from_iter(0..216_000).into_shape_with_order((60, 60, 60)).unwrap();
    for backend in backends() {
        let program = compile_for("x = input i32[a, b, c]\ny = mul(x, 3)\noutput y", backend);
        for seed in 0..24 {
            let x = random_window(&mut source, &mut Rng::with_seed(seed));
            let mut found = Array3::from_elem((60, 60, 60), -1);
            let mut expected = found.clone();
            random_window(&mut expected, &mut Rng::with_seed(!seed)).assign(&(&x * 3));

            let y = random_window(&mut found, &mut Rng::with_seed(!seed));
            let targets = &mut [ViewMut::from_array(y).unwrap()];
            program.run(&[View::from_array(&x).unwrap()], targets).unwrap();
            assert!(found == expected, "{backend}, seed {seed}");
        }
    }
}

#[test]
fn broadcast_empty_and_rank_0_arrays_are_views() {
    let row = array![bf16::ONE, bf16::ZERO];
    let rows = View::from_array(row.broadcast((2, 2)).unwrap()).unwrap();
    assert_eq!((rows.dtype(), rows.layout().strides()), (DType::BF16, &[0, 1][..]));
    assert_eq!(rows.to_vec::<bf16>().unwrap(), [bf16::ONE, bf16::ZERO].repeat(2));
    assert_eq!(View::from_array(&arr0(true)).unwrap().to_vec::<bool>().unwrap(), [true]);
    assert_eq!(ViewMut::from_array(&mut Array2::<f64>::zeros((0, 3))).unwrap().shape(), [0, 3]);

    let too_deep = Array::<u8, _>::zeros(IxDyn(&[1; 33]));
    assert_eq!(View::from_array(&too_deep).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn a_shared_array_is_not_written_through() {
    let program = compile("y = iota(length=2, dtype=i32)\noutput y", Options::new());
    let mut y = ArcArray1::from_elem(2, 7);
    let clone = y.clone();
    program.run(&[], &mut [ViewMut::from_array(&mut y).unwrap()]).unwrap();
    assert_eq!((y.to_vec(), clone.to_vec()), (vec![0, 1], vec![7, 7]));
}

const NEGATE: &str = "x = input i32[n]\ny = neg(x)\noutput y";

#[test]
fn one_column_is_read_while_its_neighbour_is_written() {
    for backend in backends() {
        let mut pairs = Array2::from_shape_fn((101, 2), |(row, _)| row as i32);
        let (left, right) = pairs.multi_slice_mut((s![..;-1, 0], s![.., 1]));
        let targets = &mut [ViewMut::from_array(right).unwrap()];
        compile_for(NEGATE, backend).run(&[View::from_array(&left).unwrap()], targets).unwrap();
        let expected = |(row, column)| [row as i32, row as i32 - 100][column];
        assert_eq!(pairs, Array2::from_shape_fn((101, 2), expected), "{backend}");
    }
}

/// Code that wrote a gap back, even with the value that it had read, would lose increments here.
#[test]
fn threads_update_the_columns_of_one_array_at_once() {
    const ROUNDS: i32 = 300;
    for jit in jits() {
        let graph = stridefuse::Graph::new();
        let x = graph.input::<i32>("x", ["n"]);
        graph.store(x, x + graph.scalar::<i32>("step"));
        let program = graph.compile_with(Options::new().backend(jit)).unwrap();
        for columns in [2, 3] {
            let mut array = Array2::<i32>::zeros((20_011, columns));
            let start = std::sync::Barrier::new(columns);
            std::thread::scope(|scope| {
                for (step, mut column) in (1..).zip(array.columns_mut()) {
                    if step == 2 {
                        column.invert_axis(Axis(0));
                    }
                    let program = &program;
                    let start = &start;
                    let mut targets = [ViewMut::from_array(column).unwrap()];
                    scope.spawn(move || {
                        start.wait();
                        for _ in 0..ROUNDS {
                            program.run(&[View::scalar::<i32>(&step)], &mut targets).unwrap();
                        }
                    });
                }
            });
            let expected = Array1::from_iter((1..).map(|step| step * ROUNDS).take(columns));
            assert!(array.rows().into_iter().all(|row| row == expected), "{jit}, {columns}");
        }
    }
}

#[test]
fn a_result_is_an_array_in_its_own_memory_whatever_its_layout() {
    let data = array![[1, 2, 3], [4, 5, 6]];
    for keep in [false, true] {
        let text = "x = input i32[a, b]\ny = neg(x)\noutput y";
        let program = compile(text, Options::new().keep_layout(keep));
        let odd_unit_axis = Layout::new(&[1, 3], &[-3, 1], 0).unwrap();
        let odd_and_empty = Layout::new(&[0, 3], &[-9, 50], 0).unwrap();
        let odd = |layout| View::strided(data.as_slice().unwrap(), layout).unwrap();
        for (x, same) in [
            (View::from_array(data.t()).unwrap(), data.t()),
            (odd(odd_unit_axis), data.slice(s![..1, ..])),
            (odd(odd_and_empty), data.slice(s![..0, ..])),
        ] {
            let mut y = program.eval(&[x]).unwrap().remove(0);
            let array: ArrayView2<i32> = y.as_array().unwrap();
            assert_eq!(array, -&same);
            assert_eq!(array.as_ptr(), y.as_slice::<i32>().unwrap().as_ptr());

            y.as_array_mut::<i32, IxDyn>().unwrap().assign(&same);
            assert_eq!(y.to_vec::<i32>().unwrap(), Vec::from_iter(same.iter().copied()));
        }
    }
}

#[test]
fn an_array_of_another_type_or_rank_is_refused() {
    let scalar = Tensor::from_slice(&[2.5f32], &[]).unwrap();
    assert_eq!(scalar.as_array::<f32, Ix0>().unwrap(), arr0(2.5));
    assert_eq!(scalar.as_array::<i32, Ix0>().unwrap_err().kind(), ErrorKind::DType);
    assert_eq!(scalar.as_array::<f32, Ix1>().unwrap_err().kind(), ErrorKind::Shape);
    let error = Tensor::zeros(DType::U8, &[4]).unwrap().as_array_mut::<u8, Ix2>().unwrap_err();
    assert_eq!(error.to_string(), "expected a tensor of rank 2, found shape [4]");
}
