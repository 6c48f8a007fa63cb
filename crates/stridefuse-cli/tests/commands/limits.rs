//! What is too large is refused, under a 4 GiB cap on memory.

use crate::{AXPY, Folder, RUN};
use std::fs::File;
use stridefuse::Backend;

const COMMANDS: [&str; 4] = ["run --output out", "check", "bench", "explain"];

fn capped(graph: &str) -> Folder {
    Folder::with_graph(graph).after("ulimit -v 4194304; exec")
}

/// Asserts that each of `commands` refuses on each back end.
#[track_caller]
fn all_refuse(folder: &Folder, commands: &[&str], arguments: &str, cause: &str) {
    let backends = [Backend::Interpreter, Backend::Cranelift, Backend::Avx2, Backend::Avx512];
    for backend in backends.into_iter().filter(|backend| backend.is_available()) {
        for command in commands {
            folder.refuses(&format!("{command} {arguments} --backend {backend}"), cause);
        }
    }
}

/// Lengthens a file with a hole, which takes no room on disk.
fn extend(folder: &Folder, name: &str, bytes: u64) {
    let file = File::options().append(true).create(true).open(folder.path(name)).unwrap();
    file.set_len(file.metadata().unwrap().len() + bytes).unwrap();
}

#[test]
fn endless_and_huge_files_are_refused() {
    let folder = capped(AXPY);
    extend(&folder, "sparse", 10 << 30);
    for file in ["/dev/zero", "sparse"] {
        for command in COMMANDS.iter().chain(&["rope"]) {
            folder.refuses(&format!("{command} {file}"), "64 MiB limit");
        }
        all_refuse(&folder, &COMMANDS, &format!("g.sf --input {file}"), "not a safetensors file");
    }
    folder.write("in.safetensors", b"\0\0\0\0\x02\0\0\0{");
    extend(&folder, "in.safetensors", 10 << 30);
    all_refuse(&folder, &COMMANDS, "g.sf --input in.safetensors", "32 MiB limit");
}

#[test]
fn only_the_tensors_that_are_read_need_memory() {
    let folder = capped("huge = input u8[n]\noutput huge");
    let header = r#"{"huge": {"dtype": "U8", "shape": [10000000000], "data_offsets": [0, 10000000000]},
        "x": {"dtype": "F32", "shape": [1], "data_offsets": [10000000000, 10000000004]}}"#;
    folder.write_raw_inputs(header, &[]);
    extend(&folder, "in.safetensors", 10_000_000_004);
    all_refuse(&folder, &COMMANDS, "g.sf --input in.safetensors", "too little memory");
    folder.write("g.sf", "x = input f32[n]\ny = add(x, 1)\noutput y");
    folder.succeeds(RUN);
    assert_eq!(folder.result("y"), [1.0]);
}

#[test]
fn a_graph_past_a_limit_is_refused() {
    for (graph, cause) in [
        (format!("x = input f32[{}]", "1,".repeat(33)), "at most 32 axes"),
        ("x = input f32[4294967296, 4294967296]".into(), "at most 2^56 elements"),
        (format!("x = input f32{}", "[".repeat(100_000)), "found `[`"),
        (format!("x = {}", "neg(".repeat(100_000)), "a line of its own"),
        (format!("{} = input f32[]", "x".repeat(256)), "at most 255 bytes"),
    ] {
        all_refuse(&capped(&graph), &COMMANDS, "g.sf", cause);
    }
    let stores = format!("x = input f32[]\n{}", "store(x,x)\n".repeat(200_000));
    capped(&stores).refuses("check g.sf", "at most 200000 nodes");
}

#[test]
fn huge_sizes_are_refused() {
    let folder = capped("i = iota(length=n*n, dtype=f32)\ny = exp(i)\noutput y");
    all_refuse(&folder, &COMMANDS, "g.sf --dim n=18446744073709551616", "below 2^64");
    all_refuse(&folder, &COMMANDS, "g.sf --dim n=18446744073709551615", "at most 2^56 elements");
    all_refuse(&folder, &COMMANDS, "g.sf --dim n=4294967296", "at most 2^56 elements");
    // `explain` allocates no tensor.
    all_refuse(&folder, &COMMANDS[..3], "g.sf --dim n=268435456", "memory");
    all_refuse(&folder, &COMMANDS[..3], "g.sf --dim n=40000", "memory");
    folder.succeeds("explain g.sf --dim n=268435456");
}

#[test]
fn huge_values_between_small_tensors_are_refused() {
    // Each sum is used at two places far apart, so all must be kept.
    let graph = "i = iota(length=n, dtype=f32)\nc = reshape(i, shape=[n, 1])\nj = iota(length=64, dtype=f32)\n\
                 p = mul(c, j)\ns = sum(p)\nf = flip(s, axis=0)\nd = sub(s, f)\ny = amax(d, axis=0)\noutput y";
    all_refuse(&capped(graph), &COMMANDS[..3], "g.sf --dim n=4000000000", "memory");
}

#[test]
fn tensors_that_would_leave_no_room_to_compile_are_refused() {
    let folder = capped("y = iota(length=n, dtype=u8)\noutput y");
    folder.write_inputs(&[]);
    let fits = |size: u64| {
        let line = format!("explain g.sf --input in.safetensors --stage asm --dim n={size}");
        let status = folder.command(&line).output().unwrap().status;
        assert!(matches!(status.code(), Some(0 | 1)), "{line}: {status}");
        status.success()
    };
    // A bisection, so the last tries are within a page of the cap.
    let largest =
        (12..32).rev().fold(0, |size, bit| size + (u64::from(fits(size + (1 << bit))) << bit));
    assert!((3 << 30..(4 << 30) - (32 << 20)).contains(&largest), "{largest}");
}

#[test]
fn a_huge_upper_bound_or_length_is_harmless() {
    let folder = capped(AXPY);
    folder.succeeds("check g.sf --dim n=200000 --threads 18446744073709551615");
    folder.refuses("check g.sf --dim n=3 --threads 18446744073709551616", "--threads");

    let config = r#"{"model_type": "llama", "rope_scaling": {"type": "dynamic", "factor": 2}}"#;
    folder.write("config.json", config);
    let report = folder.json("rope config.json --json --length 18446744073709551615");
    assert!(report["inv_freq"][63].as_f64().unwrap() > 0.0);
    folder.refuses("rope config.json --length 18446744073709551616", "--length");
}

#[test]
fn a_config_past_a_limit_is_refused() {
    let folder = capped("");
    for (config, cause) in [
        ("[".repeat(100_000), "recursion limit"),
        (" ".repeat((16 << 20) + 1), "at most 16 MiB"),
        (r#"{"model_type": "llama", "head_dim": 1e9}"#.into(), "at most 1048576"),
    ] {
        folder.write("config.json", config);
        folder.refuses("rope config.json", cause);
    }
}
