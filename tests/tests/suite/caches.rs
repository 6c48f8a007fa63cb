//! What a program has run before changes nothing but how much it compiles.

use fastrand::Rng;
use rayon::prelude::*;
use std::sync::{Barrier, Mutex};
use stridefuse::{Backend, DType, Layout, Options, Program, View, ViewMut};
use stridefuse_tests::{
    Placed, assert_same_bits, backends, compile, compile_for, jits, random_inputs, random_tensor,
    views, zeros,
};

/// With scratch, a temporary, a table of constants, an index check and an update in place.
const MIXED: &str = "a = input f32[r, c]\nb = input f32[r, c]\nk = input f32[]\nat = input u8[]
    total = input f32[r, c]\nscaled = mul(a, k)\nd = sub(scaled, b)\ny = softmax(d, axis=1)
    row = gather(d, at)\nm = mean(row)\nback = flip(total, axis=0)\nnew = fma(y, m, back)
    store(total, new)\noutput y";

#[test]
fn a_warm_program_gives_what_a_cold_one_does() {
    const SHAPES: [[usize; 2]; 6] = [[3, 40], [40, 3], [1, 120], [2, 3], [17, 17], [2, 1100]];
    for jit in jits() {
        let warm = compile_for(MIXED, jit);
        let mut bound = None;
        for turn in 0..120 {
            // Shapes and strides come round again, with other values.
            let rng = &mut Rng::with_seed(turn);
            let layouts = &mut Rng::with_seed(turn % 30);
            let shape = SHAPES[layouts.usize(..SHAPES.len())];
            let [a, b, total] = [(); 3].map(|()| random_tensor(DType::F32, &shape, rng));
            let a = Placed::input(&a, layouts);
            let b = Placed::input(&b, layouts);
            let k = rng.f32();
            let at = rng.u8(..shape[0] as u8);
            let second = if turn % 4 == 0 { a.view() } else { b.view() };
            let inputs = [a.view(), second, View::scalar(&k), View::scalar(&at)];

            let results = |call: &mut dyn FnMut(&mut [ViewMut])| {
                let layouts = &mut layouts.clone();
                let mut targets =
                    [Placed::target(&total, layouts), Placed::target(&total, layouts)];
                call(&mut targets.each_mut().map(Placed::view_mut));
                targets.each_ref().map(Placed::read)
            };
            let cold =
                results(&mut |targets| compile_for(MIXED, jit).run(&inputs, targets).unwrap());
            assert_same_bits(&results(&mut |targets| warm.run(&inputs, targets).unwrap()), &cold);
            let bound_results = results(&mut |targets| {
                let bound = bound.get_or_insert_with(|| warm.bind(&inputs, targets).unwrap());
                bound.run(&inputs, targets).unwrap();
            });
            assert_same_bits(&bound_results, &cold);
        }
        assert!((20..=60).contains(&warm.stats().plans), "{:?}", warm.stats());
    }
}

#[test]
fn a_plan_does_not_remember_which_inputs_shared_memory() {
    let data: Vec<i32> = (0..80).map(|k| k * k).collect();
    let window = |first| View::strided(&data, Layout::new(&[40], &[1], first).unwrap()).unwrap();
    for jit in jits() {
        let program =
            compile_for("a = input i32[n]\nb = input i32[n]\ny = sub(b, a)\noutput y", jit);
        for shift in [0, 1, 40, 0] {
            let y = program.eval(&[window(0), window(shift)]).unwrap();
            let expected = Vec::from_iter((0..40).map(|at| data[at + shift] - data[at]));
            assert_eq!(y[0].as_slice::<i32>().unwrap(), expected);
        }
        assert_eq!(program.stats().plans, 1);
    }
}

#[test]
fn indices_are_checked_on_every_call_and_read_before_a_store_replaces_them() {
    let text = "table = input i32[4]\nat = input i32[2]\nstore(at, 1000000000)
        rows = input i32[2, 1]\nfound = gather(table, at)\ncolumn = reshape(found, shape=[2, 1])
        wide = input i32[2, 9]\nstore(wide, column)\nstore(rows, column)";
    for program in backends().map(|backend| compile_for(text, backend)) {
        let (mut at, mut rows, mut wide) = ([3, 1], [0; 2], [0; 18]);
        for is_first in [true, false] {
            let targets = &mut [
                ViewMut::new(&mut at, &[2]).unwrap(),
                ViewMut::new(&mut rows, &[2, 1]).unwrap(),
                ViewMut::new(&mut wide, &[2, 9]).unwrap(),
            ];
            let result = program.run(&[View::new(&[10, 11, 12, 13], &[4]).unwrap()], targets);
            assert_eq!(result.is_ok(), is_first, "{result:?}");
            assert_eq!((at, rows, wide[8], wide[9]), ([1_000_000_000; 2], [13, 11], 13, 11));
        }
    }
}

#[test]
fn lengths_up_to_4096_make_a_handful_of_kernels() {
    // A last axis is unrolled at lengths 1 to 8, and a reduced one is summed in blocks from 1,025.
    let graphs = [
        (1, "g = input bf16[n]\nu = input bf16[n]\ns = silu(g)\ny = mul(s, u)"),
        (1, "x = input f32[2, n, 16]\nt = input f32[n, 8]\ny = rope(x, t, t, pairing=half)"),
        (2, "x = input f32[4, n, 16]\np = input i32[n]\ny = rope_at(x, p, pairing=half, base=1e4)"),
        (2, "x = input f32[n, 24]\nw = input f32[24]\ny = rms_norm(x, w)"),
        (9, "x = input f32[n, 20]\ny = permute(x, axes=[1, 0])"),
        (12, "x = input f32[20, n]\ny = softmax(x, axis=1)"),
        (10, "x = input f32[n, 24]\ny = sum(x, axis=0)"),
    ];
    for (most, text) in graphs {
        let program = compile_for(&format!("{text}\noutput y"), Backend::Auto);
        let compiles = |&length: &usize| {
            let (before, (inputs, mut targets)) =
                (program.stats().leaves, zeros(&program, &[("n", length)]));
            program.bind(&views(&inputs), &[targets[0].view_mut()]).unwrap();
            program.stats().leaves > before
        };
        // A row, or a last block of 512, that is as long as the fixed axis gets code of its own.
        let general = (1..=4096).filter(|length| length % 512 != 20);
        let lengths: Vec<_> = general.filter(compiles).collect();
        assert!((1..=most).contains(&lengths.len()), "new code at {lengths:?} for\n{text}");
    }
}

const NORM: &str = "x = input f32[rows, 96]\nw = input f32[96]\ny = rms_norm(x, w)\noutput y";

/// Calls `shared` at a size that `seed` picks, some of them large enough for threads.
fn call_and_compare(shared: &Program, alone: &Program, seed: u64) {
    let rows = [1, 5, 333, 4000][seed as usize % 4] + seed as usize % 3;
    let inputs = random_inputs(shared, &[("rows", rows)], &mut Rng::with_seed(seed));
    assert_same_bits(&shared.eval(&views(&inputs)).unwrap(), &alone.eval(&views(&inputs)).unwrap());
}

#[test]
fn many_threads_share_a_program_from_its_first_call() {
    for jit in jits() {
        let shared = compile(NORM, Options::new().backend(jit));
        let alone = compile_for(NORM, jit);
        let shared = &shared;
        let alone = &alone;
        let start = &Barrier::new(16);
        std::thread::scope(|scope| {
            for thread in 0..16 {
                scope.spawn(move || {
                    start.wait();
                    (0..6).for_each(|turn| call_and_compare(shared, alone, thread + 7 * turn));
                });
            }
        });
        assert_eq!(shared.stats().leaves, alone.stats().leaves);
    }
}

/// A call that ran other jobs of the pool while it waited would meet its own lock in one of them.
#[test]
fn calls_from_nested_rayon_tasks_that_hold_a_lock_do_not_deadlock() {
    for (jit, threads) in jits().flat_map(|jit| [(jit, 1), (jit, 2), (jit, 5)]) {
        let shared = compile(NORM, Options::new().backend(jit));
        let alone = compile_for(NORM, jit);
        let (done, finished) = std::sync::mpsc::channel();
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.spawn(move || {
            let locks = [Mutex::new(0), Mutex::new(0)];
            (0..4).into_par_iter().for_each(|outer| {
                (0..6).into_par_iter().for_each(|inner| {
                    let mut calls = locks[outer as usize % 2].lock().unwrap();
                    call_and_compare(&shared, &alone, 6 * outer + inner);
                    *calls += 1;
                });
            });
            done.send(locks.map(|calls| calls.into_inner().unwrap())).unwrap();
        });
        // Only so that a deadlock fails the test, and does not hang it.
        assert_eq!(finished.recv_timeout(std::time::Duration::from_secs(600)), Ok([12, 12]));
    }
}
