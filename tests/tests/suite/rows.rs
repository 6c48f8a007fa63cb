//! Reductions, the layers made of them, and `gather`.

use stridefuse::{Backend, ErrorKind, Tensor, View, ViewMut};
use stridefuse_tests::{assert_backends_agree, backends, compile_for, jits, workload};

#[test]
fn row_graphs_are_one_kernel_with_only_scratch() {
    let own_norm = "x = input bf16[700, 8, 128]\ncos = input f32[700, 64]\nsin = input f32[700, 64]\na = abs(x)\nm = amax(a)\n\
        s = div(x, m)\nh = permute(s, axes=[1, 0, 2])\nr = rope(h, cos, sin, pairing=half)\nt = mean(r)\ny = sub(r, t)\noutput y";
    let columns = "x = input f32[300, 4000]\ny = softmax(x, axis=0)\noutput y";
    let layer = "x = input f32[900, 1500]\nw = input f32[1500]\nn = layer_norm(x, w, w)\ny = gelu(n)\noutput y";
    for text in [&workload("add_rmsnorm"), &workload("masked_softmax"), own_norm, columns, layer] {
        let explanation = compile_for(text, Backend::Auto).explain(&[]).unwrap();
        assert_eq!((explanation.kernels(), explanation.temporary_bytes()), (1, 0), "{explanation}");
        assert!(explanation.scratch_bytes() < explanation.bytes_moved() / 8, "{explanation}");
    }
}

#[test]
fn kernels_of_many_tiles_agree_on_every_backend() {
    let inputs = "x = input f32[a, b, c]\nw = input f32[b, c]\nv = mul(x, w)\n";
    let ops = [
        "softmax(v)",
        "softmax(v, axis=0)",
        "softmax(v, axis=1)",
        "layer_norm(v, w, w)",
        "sum(v, axis=0)",
        "amin(v, axis=1)",
    ];
    for (seed, op) in (0..).zip(ops) {
        for [a, b, c] in [[7, 61, 130], [1100, 2, 19], [2, 9, 2100]] {
            assert_backends_agree(
                &format!("{inputs}y = {op}\noutput y"),
                &[("a", a), ("b", b), ("c", c)],
                seed,
            );
        }
    }
}

#[test]
fn a_sum_has_one_order_whichever_axis_it_runs_along() {
    let text = "x = input f32[n, 9]\nt = input f32[9, n]\ndown = sum(x, axis=0)\nalong = sum(t, axis=1)\noutput down, along";
    let rng = &mut fastrand::Rng::with_seed(3);
    for backend in jits() {
        let program = compile_for(text, backend);
        for n in (1..=34).chain([63, 64, 65, 100, 1024, 1025, 1028, 1536, 1537, 2049, 20_000]) {
            let x: Vec<f32> = (0..9 * n).map(|_| rng.f32() - 0.5).collect();
            let t: Vec<f32> = (0..9 * n).map(|at| x[at % n * 9 + at / n]).collect();
            let inputs = [View::new(&x, &[n, 9]).unwrap(), View::new(&t, &[9, n]).unwrap()];
            let fixed = text.replace("[n,", &format!("[{n},")).replace("n]", &format!("{n}]"));
            let mut sums = program.eval(&inputs).unwrap();
            sums.extend(compile_for(&fixed, backend).eval(&inputs).unwrap());
            assert!(
                sums.iter().all(|sum| sum.as_bytes() == sums[0].as_bytes()),
                "{n} on {backend}"
            );
        }
    }
}

#[test]
fn the_error_of_a_long_sum_stays_small() {
    let text = "x = input f32[]\nall = broadcast(x, shape=[30000001])\ny = mean(all)\noutput y";
    for backend in jits() {
        let mean = compile_for(text, backend).eval(&[View::scalar(&0.1f32)]).unwrap()[0]
            .to_vec::<f32>()
            .unwrap()[0];
        assert!((mean - 0.1).abs() < 0.1 * 8.0 * f32::EPSILON, "{mean}");
    }
}

#[test]
fn an_empty_maximum_is_an_error() {
    for backend in backends() {
        let program = compile_for("x = input f32[2, n]\ny = amax(x)\noutput y", backend);
        assert_eq!(
            program.eval(&[View::new::<f32>(&[], &[2, 0]).unwrap()]).unwrap_err().kind(),
            ErrorKind::Shape
        );
    }
}

#[test]
fn gather_checks_every_index_before_anything_is_written() {
    let direct =
        "t = input f32[3, 2]\ni = input i64[2]\nfirst = neg(t)\ny = gather(t, i)\noutput first, y";
    let computed = direct.replace("y = gather(t, i)", "j = mul(i, 1)\ny = gather(t, j)");
    let table = Tensor::from_slice(&[0.0f32, 1.0, 2.0, 3.0, 4.0, 5.0], &[3, 2]).unwrap();
    for program in
        backends().flat_map(|backend| [direct, &computed].map(|text| compile_for(text, backend)))
    {
        let call = |indices: [i64; 2]| {
            let (mut first, mut y) = ([9.0f32; 6], [9.0f32; 4]);
            let targets = &mut [
                ViewMut::new(&mut first, &[3, 2]).unwrap(),
                ViewMut::new(&mut y, &[2, 2]).unwrap(),
            ];
            (program.run(&[table.view(), View::new(&indices, &[2]).unwrap()], targets), first, y)
        };
        assert_eq!(call([2, 0]).2, [4.0, 5.0, 0.0, 1.0]);
        for bad in [3, -1, i64::MIN, 1 << 61] {
            let (result, first, y) = call([0, bad]);
            let error = result.unwrap_err();
            assert_eq!((error.kind(), error.subject()), (ErrorKind::Index, Some("`y` (gather)")));
            assert!(error.found().starts_with(&bad.to_string()), "{error}");
            assert_eq!((first, y), ([9.0; 6], [9.0; 4]));
        }
    }
}
