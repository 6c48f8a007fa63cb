//! What calls allocate, and what dropping a program frees. These tests watch the whole process, so
//! they have a binary of their own and take turns.

use fastrand::Rng;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Mutex;
use stridefuse::{Backend, Tensor, View, ViewMut};
use stridefuse_examples::Case;
use stridefuse_tests::large::FAMILIES;
use stridefuse_tests::{compile_for, jits, random_inputs, views, workload};

static TURN: Mutex<()> = Mutex::new(());

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    static BYTES_TAKEN: Cell<usize> = const { Cell::new(0) };
    static BYTES_FREED: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every request goes to the system allocator unchanged. Zeroed allocation and
// reallocation default to these two methods.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        BYTES_TAKEN.set(BYTES_TAKEN.get() + layout.size());
        // SAFETY: the caller meets the same conditions.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        BYTES_FREED.set(BYTES_FREED.get() + layout.size());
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
    let sorting = "x = input f32[3, 100]\ny = argsort(x, axis=1)\noutput y";
    let cases = ["rope", "rope_by_hand", "swiglu"]
        .map(|name| (Case::load(name).unwrap().graph, &[("tokens", 11)][..]));
    let others = ["adam", "rope_decode", "transpose_add"]
        .map(workload)
        .into_iter()
        .chain([with_temporary, sorting].map(String::from));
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
fn programs_share_their_temporaries_and_free_them() {
    let _turn = TURN.lock();
    let held = || BYTES_TAKEN.get().wrapping_sub(BYTES_FREED.get()) as isize;
    let text = "x = input f32[1000, 1000]\ne = exp(x)\ns = sum(e, axes=[0, 1])\ny = div(e, s)\nz = amax(y)\noutput z";
    let x = vec![0_f32; 1_000_000];
    let inputs = [View::new(&x, &[1000, 1000]).unwrap()];
    // The first program of a process also fills the encoder's tables.
    drop(compile_for(text, Backend::Auto).eval(&inputs).unwrap());
    let before = held();
    let programs: Vec<_> = (0..16).map(|_| compile_for(text, Backend::Auto)).collect();
    let temporary = programs[0].explain(&[]).unwrap().temporary_bytes() as isize;
    programs.iter().for_each(|program| drop(program.eval(&inputs).unwrap()));
    assert!(temporary >= 4_000_000 && held() - before < 2 * temporary, "{}", held() - before);
    drop(programs);
    assert!(held() - before < temporary / 10, "{}", held() - before);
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

/// The bytes allocated stand for the work done, and unlike a time they are the same in every run.
#[test]
fn planning_grows_linearly_with_the_graph() {
    for family in FAMILIES {
        let work = |n| {
            let text = (family.text)(n);
            let before = BYTES_TAKEN.get();
            compile_for(&text, Backend::Auto).explain(&[]).unwrap();
            BYTES_TAKEN.get() - before
        };
        let small = work(family.large);
        let large = work(4 * family.large);
        assert!(large < 6 * small, "{}: {small} bytes, then {large}", family.name);
    }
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

/// How many programs or shapes to go through. `STRIDEFUSE_CYCLES=100000` makes a long run.
#[cfg(target_os = "linux")]
fn cycles() -> usize {
    std::env::var("STRIDEFUSE_CYCLES").map_or(2000, |cycles| cycles.parse().unwrap())
}

/// The most heap that this thread holds and the most code, sampled while `cycle` runs on `turns`.
#[cfg(target_os = "linux")]
fn peak(turns: std::ops::Range<usize>, mut cycle: impl FnMut(usize)) -> (isize, usize) {
    turns.fold((isize::MIN, 0), |(heap, code), turn| {
        cycle(turn);
        let held = BYTES_TAKEN.get().wrapping_sub(BYTES_FREED.get()) as isize;
        (heap.max(held), if turn % 16 == 0 { code.max(code_bytes()) } else { code })
    })
}

#[cfg(target_os = "linux")]
#[test]
fn compiling_and_dropping_leaves_not_a_byte() {
    let _turn = TURN.lock();
    for jit in jits() {
        let cycle = |turn: usize| {
            let program =
                compile_for(&format!("x = input u64[]\ny = add(x, {turn})\noutput y"), jit);
            let y = program.eval(&[View::scalar(&1u64)]).unwrap();
            assert_eq!(y[0].as_slice::<u64>().unwrap(), [turn as u64 + 1]);
        };
        let first = peak(0..16, cycle);
        assert_eq!(peak(0..cycles(), cycle), first, "{jit}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn ever_new_shapes_and_strides_fill_the_caches_and_no_more() {
    let _turn = TURN.lock();
    let inputs: String = (0..6).map(|k| format!("x{k} = input u8[n]\n")).collect();
    let text = inputs + "a = fma(x0, x1, x2)\nb = fma(x3, x4, x5)\ny = sub(a, b)\noutput y";
    // Four stride classes for each input make 4,096 bodies, and each turn has a length of its own.
    let (data, mut y) = (vec![1u8; 3 * (cycles() + 1100)], vec![0u8; cycles() + 1100]);
    let program = compile_for(&text, Backend::Auto);
    let mut cycle = |turn: usize| {
        let length = turn + 100;
        let input = |k: usize| {
            let stride = [1, -1, 0, 3][turn >> (2 * k) & 3];
            let layout =
                stridefuse::Layout::new(&[length], &[stride], length * usize::from(stride < 0));
            View::strided(&data, layout.unwrap()).unwrap()
        };
        let y = ViewMut::new(&mut y[..length], &[length]).unwrap();
        program.run(&[0, 1, 2, 3, 4, 5].map(input), &mut [y]).unwrap();
    };
    let empty = peak(0..1, &mut cycle);
    let full = peak(1..1000, &mut cycle);
    let later = peak(1000..1000 + cycles(), &mut cycle);
    assert!(program.stats().plans == 1000 + cycles() && program.stats().leaves > 2000);
    // Some bodies are larger than others.
    assert!(later.0 - empty.0 < (full.0 - empty.0) * 5 / 4, "heap: {empty:?} {full:?} {later:?}");
    assert!(later.1 - empty.1 < (full.1 - empty.1) * 5 / 4, "code: {empty:?} {full:?} {later:?}");
}

/// As in a forked child, whose pool has no threads.
#[test]
fn calls_leave_few_jobs_behind_when_no_worker_is_free() {
    let _turn = TURN.lock();
    let text = "x = input f32[262144]\ny = tanh(x)\noutput y";
    let program = stridefuse_tests::compile(text, stridefuse::Options::new());
    let (x, mut y) = (vec![1f32; 1 << 18], vec![0f32; 1 << 18]);
    // The bytes that 400 calls leave, once as many have gone before.
    let mut growth = || {
        let [before, after] = [(); 2].map(|()| {
            let x = View::new(&x, &[1 << 18]);
            let y = ViewMut::new(&mut y, &[1 << 18]);
            let inputs = [x.unwrap()];
            let mut targets = [y.unwrap()];
            (0..400).for_each(|_| program.run(&inputs, &mut targets).unwrap());
            BYTES_TAKEN.get().wrapping_sub(BYTES_FREED.get())
        });
        after.wrapping_sub(before)
    };
    assert!(program.explain(&[]).unwrap().to_string().contains("up to"));

    // Each worker but the one that is `free` waits until the gate opens.
    let gate = std::sync::Arc::new(std::sync::RwLock::new(()));
    let (has_come, arrivals) = std::sync::mpsc::channel();
    let wait = |free: Option<usize>| {
        let gate = gate.clone();
        let has_come = has_come.clone();
        move |worker: rayon::BroadcastContext| {
            has_come.send(()).unwrap();
            (Some(worker.index()) != free).then(|| drop(gate.read()));
        }
    };
    let closed = gate.write();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    pool.spawn_broadcast(wait(Some(0)));
    rayon::spawn_broadcast(wait(None));
    arrivals.iter().take(2 + rayon::current_num_threads()).for_each(drop);
    let found = [growth(), pool.install(&mut growth)];
    drop(closed);
    assert_eq!(found, [0, 0]);
}
