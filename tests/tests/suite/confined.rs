//! On a system that refuses things: executable pages, memory and threads.

#![cfg(target_os = "linux")]

use libc::{PROT_EXEC, PROT_WRITE};
use std::process::Command;
use stridefuse::{Backend, DType, ErrorKind, Graph, Layout, Options, View, ViewMut};
use stridefuse_tests::{Placed, backends, compile, compile_for, jits};

/// Runs `test` on a thread to which the kernel refuses any page that has all of `rights`.
fn without_pages_that_have(rights: i32, test: impl FnOnce() + Send) {
    use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET};
    let op = |code: u32, k: u32, jt, jf| libc::sock_filter { code: code as u16, jt, jf, k };
    let third_argument = std::mem::offset_of!(libc::seccomp_data, args) as u32 + 16;
    let confine = || {
        let mut filter = [
            op(BPF_LD | BPF_ABS, 0, 0, 0),
            op(BPF_JMP | BPF_JEQ, libc::SYS_mmap as u32, 1, 0),
            op(BPF_JMP | BPF_JEQ, libc::SYS_mprotect as u32, 0, 4),
            op(BPF_LD | BPF_ABS, third_argument, 0, 0),
            op(BPF_ALU | BPF_AND, rights as u32, 0, 0),
            op(BPF_JMP | BPF_JEQ, rights as u32, 0, 1),
            op(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EACCES as u32, 0, 0),
            op(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
        ];
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
        // SAFETY: the arguments are those of the manual, and the kernel copies the filter.
        unsafe {
            assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize), 0);
            assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program), 0);
        }
        assert!(region::alloc(1, region::Protection::READ_WRITE_EXECUTE).is_err());
        test();
    };
    std::thread::scope(|scope| drop(scope.spawn(confine)));
}

const DOUBLE: &str = "x = input f32[]\ny = add(x, x)\noutput y";

#[test]
fn code_is_never_writable_and_executable_at_once() {
    without_pages_that_have(PROT_WRITE | PROT_EXEC, || {
        for program in jits().map(|jit| compile_for(DOUBLE, jit)) {
            let y = program.eval(&[View::scalar(&1.5f32)]).unwrap();
            assert_eq!(y[0].as_slice::<f32>().unwrap(), [3.0]);
        }
    });
}

#[test]
fn refused_executable_memory_is_an_error_that_leaves_the_program_usable() {
    for backend in backends() {
        let program = compile_for(DOUBLE, backend);
        let mut y = 0.0f32;
        let run = |y: &mut f32| program.run(&[View::scalar(&1.5f32)], &mut [ViewMut::scalar(y)]);
        without_pages_that_have(PROT_EXEC, || match run(&mut y) {
            Ok(()) => assert_eq!((backend, y), (Backend::Interpreter, 3.0)),
            Err(error) => {
                assert_eq!((error.kind(), y), (ErrorKind::Backend, 0.0));
                assert_eq!(error.expected(), "executable memory");
                assert!(error.found().contains("Permission denied"), "{error}");
                assert_ne!(backend, Backend::Interpreter);
            }
        });
        run(&mut y).unwrap();
        assert_eq!(y, 3.0);
    }
}

const WITHIN_4_GIB: &str = "ulimit -v 4194304";

/// Runs the calling test again from a shell that has run `setup`, and there calls `test`.
fn in_a_process_after(setup: &str, test: impl FnOnce()) {
    const MARK: &str = "STRIDEFUSE_CONFINED";
    if std::env::var_os(MARK).is_some() {
        return test();
    }
    let output = Command::new("sh")
        .args(["-c", &format!(r#"{setup} && exec "$0" --exact "$1""#)])
        .arg(std::env::current_exe().unwrap())
        .arg(std::thread::current().name().unwrap())
        .env(MARK, "1")
        .output()
        .unwrap();
    let [said, complained] =
        [&output.stdout, &output.stderr].map(|each| String::from_utf8_lossy(each));
    assert!(output.status.success() && said.contains(" 1 passed"), "{said}{complained}");
}

#[test]
fn memory_that_is_refused_is_an_error_and_nothing_is_written() {
    // A reduction that is used at two places far apart must be kept whole.
    let broadcast = "x = input f32[n]\nat = input u32[]\ni = iota(length=n, dtype=f32)\nz = mul(x, i)\n\
        c = reshape(z, shape=[n, 1])\nj = iota(length=20, dtype=f32)\np = mul(c, j)\ns = sum(p)\ne = exp(s)";
    let needs_8_gib = [
        "f = flip(e, axis=0)\nboth = mul(e, f)\nrows = softmax(both, axis=0)\ntop = max(rows, 1)\ny = gather(top, at)",
        "f = flip(e, axis=0)\nboth = mul(e, f)\ny = amax(both, axis=0)",
    ];
    in_a_process_after(WITHIN_4_GIB, || {
        for (rest, backend) in
            needs_8_gib.iter().flat_map(|rest| backends().map(move |each| (rest, each)))
        {
            let program = compile_for(&format!("{broadcast}\n{rest}\noutput y"), backend);
            let inputs = |length| {
                let x = View::strided(&[0.0f32], Layout::new(&[length], &[0], 0).unwrap());
                [x.unwrap(), View::scalar(&0u32)]
            };
            let shape = program.shapes(&[("n", 1)]).unwrap().targets.remove(0);
            let mut y = Placed::blank(DType::F32, Layout::contiguous(&shape).unwrap());
            let error = program.run(&inputs(1 << 31), &mut [y.view_mut()]).unwrap_err();
            assert!(error.kind() == ErrorKind::Memory && y.is_blank(), "{error}");
            assert_eq!(program.check(&inputs(1 << 31), &[]).unwrap_err().kind(), ErrorKind::Memory);
            program.run(&inputs(100), &mut [y.view_mut()]).unwrap();
            assert_eq!(y.read().to_vec::<f32>().unwrap(), [1.0]);
        }
    });
}

#[test]
fn a_graph_that_is_too_large_to_plan_is_refused() {
    in_a_process_after(WITHIN_4_GIB, || {
        let graph = Graph::new();
        let x = graph.input::<f32>("x", [100, 100]);
        graph.output("y", (0..95_000).fold(x, |x, _| x / x.sum(0)));
        let error = graph.compile().unwrap().explain(&[]).unwrap_err();
        assert_eq!((error.kind(), error.found()), (ErrorKind::Limit, "a larger one"));
    });
}

#[test]
fn a_call_runs_alone_where_no_thread_can_start() {
    // No thread gets a stack of this size, and without threads the test runs on the main one.
    in_a_process_after("export RUST_MIN_STACK=1000000000000000 RUST_TEST_THREADS=1", || {
        let program = compile("y = iota(length=4000000, dtype=i32)\noutput y", Options::new());
        let y = program.eval(&[]).unwrap();
        assert!(y[0].as_slice::<i32>().unwrap().iter().copied().eq(0..4_000_000));
        assert!(std::thread::Builder::new().spawn(|| ()).is_err());
    });
}
