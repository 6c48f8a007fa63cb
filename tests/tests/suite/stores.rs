//! In-place updates and cache writes.

use fastrand::Rng;
use stridefuse::{Backend, DType, ErrorKind, Layout, View, ViewMut};
use stridefuse_tests::{Placed, assert_backends_agree, backends, compile_for, random_tensor};

const INPUTS: &str =
    "x = input f32[n, n]\nb = input f32[n, n]\ncos = input f32[n, 4]\nsin = input f32[n, 4]\n";

#[test]
fn updates_in_place_need_no_temporary_on_any_layout() {
    let updates = [
        "y = exp(x)\nstore(x, y)",
        "y = add(x, b)\nstore(x, y)",
        "y = add(x, b)\nz = sub(x, b)\nstore(x, y)\nstore(b, z)",
        "y = rope(x, cos, sin, pairing=half, start=1)\nstore(x, y)",
        "y = rope(x, cos, sin, pairing=interleaved)\nstore(x, y)",
        "y = softmax(x)\nstore(x, y)",
        "y = rms_norm(x, b)\nstore(x, y)",
        "l = slice(x, axis=1, stop=4)\nr = slice(x, axis=1, start=4, stop=8)\ny = mul(l, r)\nstore(l, y)",
    ];
    for (seed, update) in (0..).zip(updates) {
        let text = format!("{INPUTS}{update}");
        let rng = &mut Rng::with_seed(seed);
        let program = compile_for(&text, Backend::Auto);
        let shapes = program.shapes(&[("n", 150)]).unwrap();
        for _ in 0..20 {
            let mut place = |shape: &Vec<usize>| Placed::output(DType::F32, shape, rng);
            let inputs: Vec<_> = shapes.inputs.iter().map(&mut place).collect();
            let mut targets: Vec<_> = shapes.targets.iter().map(&mut place).collect();
            let (inputs, targets): (Vec<_>, Vec<_>) = (
                inputs.iter().map(Placed::view).collect(),
                targets.iter_mut().map(Placed::view_mut).collect(),
            );
            let explanation = program.explain_call(&inputs, &targets).unwrap();
            assert_eq!(
                (explanation.kernels(), explanation.temporary_bytes()),
                (1, 0),
                "{targets:?}\n{explanation}"
            );
        }
        [9, 150].iter().for_each(|&n| assert_backends_agree(&text, &[("n", n)], seed));
    }
}

#[test]
fn overlapping_reads_see_the_input_as_it_was() {
    let updates = [
        "t = permute(x, axes=[1, 0])\ny = add(x, t)\nstore(x, y)",
        "low = slice(x, axis=1, stop=-1)\nhigh = slice(x, axis=1, start=1)\nstore(high, low)",
        "low = slice(x, axis=0, stop=-1)\nhigh = slice(x, axis=0, start=1)\nstore(low, high)",
        "y = flip(x, axis=1)\nstore(x, y)",
        "s = sum(x, axis=0)\nt = permute(s, axes=[1, 0])\ny = sub(x, t)\nstore(x, y)",
        "row = slice(x, axis=0, stop=1)\ny = add(x, row)\nstore(x, y)\nz = neg(x)\noutput z",
        "store(x, b)\nf = flip(x, axis=0)\nstore(b, f)\nrow = slice(x, axis=0, stop=1)\nz = mul(row, 2)\nstore(row, z)",
        "flat = reshape(x, shape=[-1])\ny = flip(flat, axis=0)\nstore(flat, y)",
        "flat = reshape(x, shape=[-1])\nlow = slice(flat, axis=0, stop=-3)\nhigh = slice(flat, axis=0, start=3)\nstore(high, low)",
        "t = permute(x, axes=[1, 0])\nflat = reshape(t, shape=[1, -1])\nlow = slice(flat, axis=1, stop=-3)\nstore(flat, low, axis=1, offset=2)",
    ];
    for (seed, update) in (0..).zip(updates) {
        [2, 9, 200]
            .iter()
            .for_each(|&n| assert_backends_agree(&format!("{INPUTS}{update}"), &[("n", n)], seed));
    }
}

#[test]
fn a_cache_is_written_at_an_offset_or_by_rows() {
    let at = "k = input i32[2, 2]\np = input i32[]\ncache = input i32[2, 4]\nstore(cache, k, axis=1, offset=p)";
    let rows = "k = input i32[2, 2]\np = input i32[2]\ncache = input i32[2, 4]\nstore(cache, k, axis=1, rows=p)";
    for backend in backends() {
        let call = |text: &str, place: &[i32]| {
            let mut cache = [0i32; 8];
            let inputs = [
                View::new(&[1, 2, 3, 4], &[2, 2]).unwrap(),
                View::new(place, &[2][..place.len() - 1]).unwrap(),
            ];
            let result = compile_for(text, backend)
                .run(&inputs, &mut [ViewMut::new(&mut cache, &[2, 4]).unwrap()]);
            (result.map_err(|error| error.kind()), cache)
        };
        assert_eq!(call(at, &[2]), (Ok(()), [0, 0, 1, 2, 0, 0, 3, 4]));
        assert_eq!(call(rows, &[3, 0]), (Ok(()), [2, 0, 0, 1, 4, 0, 0, 3]));
        for (text, place) in
            [(at, &[3][..]), (at, &[-1]), (rows, &[0, 4]), (rows, &[-1, 0]), (rows, &[1, 1])]
        {
            assert_eq!(
                call(text, place),
                (Err(ErrorKind::Index), [0; 8]),
                "{place:?} on {backend}"
            );
        }
    }
}

#[test]
fn a_new_offset_or_capacity_needs_no_new_code() {
    let text = "k = input f32[4, 1, 64]\np = input i32[]\ncache = input f16[4, room, 64]\nh = cast(k, to=f16)\nstore(cache, h, axis=1, offset=p)";
    let program = compile_for(text, Backend::Auto);
    let rng = &mut Rng::with_seed(0);
    let k = random_tensor(DType::F32, &[4, 1, 64], rng);
    for room in [10, 33] {
        let mut cache = random_tensor(DType::F16, &[4, room, 64], rng);
        (0..room as i32).for_each(|p| {
            program.run(&[k.view(), View::scalar(&p)], &mut [cache.view_mut()]).unwrap()
        });
    }
    assert_eq!((program.stats().plans, program.stats().leaves), (2, 1));
}

#[test]
fn a_store_goes_through_a_reshape_that_the_strides_cannot_follow() {
    let flat = "at = input u8[]\nx = input i32[2, 3]\nflat = reshape(x, shape=[6])
        part = slice(flat, axis=0, start=1, stop=4)\nv = neg(part)";
    let stores = [
        ("store(part, v)", Some([1, -2, -3, -4, 5, 6])),
        ("store(flat, v, axis=0, offset=at)", Some([1, 2, -2, -3, -4, 6])),
        ("late = add(at, 2)\nstore(flat, v, axis=0, offset=late)", None),
        ("store(flat, v, axis=0, rows=part)", Some([1, 2, -2, -3, -4, 6])),
        ("rows = mul(part, 0)\nstore(flat, v, axis=0, rows=rows)", None),
    ];
    for (backend, (store, expected)) in
        backends().flat_map(|each| stores.map(|store| (each, store)))
    {
        let mut columns = [1, 4, 2, 5, 3, 6];
        let transposed = Layout::new(&[2, 3], &[1, 2], 0).unwrap();
        let x = &mut [ViewMut::strided(&mut columns, transposed).unwrap()];
        let result =
            compile_for(&format!("{flat}\n{store}"), backend).run(&[View::scalar(&2u8)], x);
        assert_eq!(
            x[0].to_vec::<i32>().unwrap(),
            expected.unwrap_or([1, 2, 3, 4, 5, 6]),
            "{store}"
        );
        let blamed = result.as_ref().err().map(|error| (error.kind(), error.subject()));
        assert_eq!(
            blamed,
            expected.is_none().then_some((ErrorKind::Index, Some("the store to `x`")))
        );
    }
}
