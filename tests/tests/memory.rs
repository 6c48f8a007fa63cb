//! What calls allocate, and what dropping a program frees. These tests watch the whole process, so
//! they have a binary of their own and take turns.

use fastrand::Rng;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Mutex;
use stridefuse::{Tensor, View, ViewMut};
use stridefuse_examples::Case;
use stridefuse_tests::{compile_for, jits, random_inputs, views, workload};

static TURN: Mutex<()> = Mutex::new(());

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every request goes to the system allocator unchanged. Zeroed allocation and
// reallocation default to these two methods.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller meets the same conditions.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller meets the same conditions.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocations(work: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

#[test]
fn a_warm_call_on_one_thread_allocates_nothing() {
    let _turn = TURN.lock();
    let with_temporary = "x = input f32[14, 9]\nt = permute(x, axes=[1, 0])\ne = exp(t)
        r = reshape(e, shape=[6, 21])\nu = permute(r, axes=[1, 0])\ny = neg(u)\noutput y";
    let cases = ["rope", "rope_by_hand", "swiglu"]
        .map(|name| (Case::load(name).unwrap().graph, &[("tokens", 11)][..]));
    let others = ["adam", "rope_decode", "transpose_add"]
        .map(workload)
        .into_iter()
        .chain([with_temporary.into()]);
    for (text, dims) in others.map(|text| (text, &[][..])).chain(cases) {
        for program in jits().map(|jit| compile_for(&text, jit)) {
            let inputs = random_inputs(&program, dims, &mut Rng::with_seed(0));
            let inputs = views(&inputs);
            let mut outputs = Vec::new();
            assert_ne!(allocations(|| outputs = program.eval(&inputs).unwrap()), 0);
            let outputs = &mut outputs.iter_mut().map(Tensor::view_mut).collect::<Vec<_>>();
            program.run(&inputs, outputs).unwrap();
            assert_eq!(allocations(|| program.run(&inputs, outputs).unwrap()), 0, "{text}");

            let mut bound = program.bind(&inputs, outputs).unwrap();
            bound.run(&inputs, outputs).unwrap();
            assert_eq!(allocations(|| bound.run(&inputs, outputs).unwrap()), 0, "{text}");
        }
    }
}

#[test]
fn warm_stores_allocate_nothing() {
    let _turn = TURN.lock();
    let stores = [
        "y = softmax(x)\nstore(x, y)",
        "t = permute(x, axes=[1, 0])\ny = add(x, t)\nstore(x, y)",
        "rows = iota(length=40)\nback = flip(rows, axis=0)\nstore(x, x, axis=0, rows=back)",
    ];
    for store in stores {
        for program in
            jits().map(|jit| compile_for(&format!("x = input f32[40, 40]\n{store}"), jit))
        {
            let mut x = [1.0f32; 1600];
            let targets = &mut [stridefuse::ViewMut::new(&mut x, &[40, 40]).unwrap()];
            program.run(&[], targets).unwrap();
            assert_eq!(allocations(|| program.run(&[], targets).unwrap()), 0, "{store}");
        }
    }
}

#[test]
fn views_up_to_rank_six_allocate_nothing() {
    let (shape, mut data) = ([2; 6], [0u8; 64]);
    let make = || {
        let layout =
            View::new(&data, &shape).unwrap().layout().permute(&[5, 0, 3, 1, 4, 2]).unwrap();
        let mut view = ViewMut::strided(&mut data, layout).unwrap();
        assert_eq!(view.reborrow().view().clone().shape(), shape);
    };
    assert_eq!(allocations(make), 0);
}

/// The bytes of executable memory that no file backs.
#[cfg(target_os = "linux")]
fn code_bytes() -> usize {
    let size = |line: &str| {
        let [range, permissions, _, _, _] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let (start, end) = range.split_once('-')?;
        let [start, end] = [start, end].map(|address| usize::from_str_radix(address, 16).unwrap());
        permissions.contains('x').then_some(end - start)
    };
    std::fs::read_to_string("/proc/self/maps").unwrap().lines().filter_map(size).sum()
}

#[cfg(target_os = "linux")]
#[test]
fn dropping_a_program_frees_its_code() {
    let _turn = TURN.lock();
    for jit in jits() {
        let before = code_bytes();
        let program = compile_for("x = input f32[]\ny = exp(x)\noutput y", jit);
        program.eval(&[View::scalar(&1.0f32)]).unwrap();
        assert!(code_bytes() > before, "{jit:?}");
        drop(program);
        assert_eq!(code_bytes(), before, "{jit:?}");
    }
}
