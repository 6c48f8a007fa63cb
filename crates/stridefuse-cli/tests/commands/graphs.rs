//! `check`, `explain` and `bench`, and the options of all commands on a graph.

use crate::{AXPY, Folder, RUN};
use safetensors::Dtype;
use serde_json::Value;

#[test]
fn bad_options_are_refused() {
    let folder = Folder::with_graph(AXPY);
    for command in ["run --output out", "check", "explain", "bench"] {
        folder.refuses(&format!("{command} g.sf --input in.safetensors --dim n=4"), "`n`");
        folder.refuses(&format!("{command} g.sf --input in.safetensors --dim m=3"), "`m`");
    }
    folder.refuses("check g.sf", "--dim NAME=SIZE");
    folder.refuses("explain g.sf", "--dim NAME=SIZE");
    folder.refuses("check g.sf --dim n=3 --dim n=4", "one size for `n`");
    folder.refuses("check g.sf --dim n=-3", "whole number");
    folder.refuses("check g.sf --dim n=3 --threads 0", "--threads");
    folder.refuses("check g.sf --dim n=3 --backend gpu", "cranelift");
}

#[test]
fn check_runs_on_a_file_or_on_made_up_data() {
    let folder = Folder::with_graph(AXPY);
    assert_ne!(folder.succeeds("check g.sf --input in.safetensors"), "");
    assert_ne!(folder.succeeds("check g.sf --dim n=1000 --backend cranelift"), "");
}

#[test]
fn explain_shows_each_stage() {
    let folder = Folder::with_graph(AXPY);
    assert!(folder.succeeds("explain g.sf --stage graph").contains("y = add(d, b)"));
    let plan = folder.succeeds("explain g.sf --dim n=3");
    assert_eq!(plan, folder.succeeds("explain g.sf --input in.safetensors --stage plan"));

    let figures = folder.json("explain g.sf --dim n=1000 --json");
    assert_eq!((&figures["kernels"], &figures["temporary_bytes"]), (&1.into(), &0.into()));
    assert_eq!((&figures["bytes_moved"], &figures["text"]), (&12_000.into(), &Value::Null));
    for stage in ["graph", "plan", "lanes", "clif", "asm"] {
        let line = format!("explain g.sf --dim n=1000 --stage {stage}");
        let text = folder.succeeds(&line);
        let report = folder.json(&format!("{line} --json"));
        assert!(text.lines().count() > 2, "{stage}: {text}");
        assert_eq!(report["text"].as_str().unwrap().trim_end(), text.trim_end());
    }
}

#[test]
fn bench_reports_its_figures() {
    let report = Folder::with_graph(AXPY).json("bench g.sf --dim n=64 --backend cranelift --json");
    assert_eq!(report["backend"], "cranelift");
    assert!(["median_us", "first_call_ms"].iter().all(|key| report[key].as_f64().unwrap() > 0.0));
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let folder = Folder::with_graph(AXPY);
    let output = folder.command("explain g.sf --stage graph").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn check_says_what_it_could_not_judge() {
    let folder = Folder::with_graph("x = input f32[2]\ny = mean(x)\noutput y");
    folder.write_inputs(&[("x", Dtype::F32, &[2e38, 3e38])]);
    let report = folder.succeeds("check g.sf --input in.safetensors");
    assert!(report.starts_with("could not judge 1 element(s)"), "{report}");
    assert!(report.contains("line 2, column 5: `y` (mean): expected 2."), "{report}");
    assert!(!report.contains("agrees"), "{report}");
}

#[test]
fn gradient_prints_a_graph_that_runs() {
    let folder = Folder::with_graph("x = input f32[n]\nw = input f32[n]\ny = mul(x, w)\noutput y");
    folder.refuses("gradient g.sf", "--of");
    folder.refuses("gradient g.sf --of x,y", "the name of a float input, found `y`");
    folder.write("g.sf", folder.succeeds("gradient g.sf --of x,w"));
    folder.write_inputs(&[
        ("x", Dtype::F32, &[1.0, 2.0]),
        ("w", Dtype::F32, &[3.0, 4.0]),
        ("y.grad", Dtype::F32, &[1.0, 10.0]),
    ]);
    folder.succeeds(RUN);
    assert_eq!([folder.result("x.grad"), folder.result("w.grad")], [[3.0, 40.0], [1.0, 20.0]]);
}

#[test]
fn tensors_of_any_name_are_read_and_written() {
    let folder = Folder::with_graph(
        r##""0.weight" = input f32["a=b"]
            "encoder/layer_0/kernel:0" = input f32["a=b"]
            "lora-A \"#1\"" = add("0.weight", "encoder/layer_0/kernel:0")
            output "lora-A \"#1\"""##,
    );
    folder.write_inputs(&[
        ("0.weight", Dtype::F32, &[1.0]),
        ("encoder/layer_0/kernel:0", Dtype::F32, &[2.0]),
    ]);
    folder.succeeds(RUN);
    assert_eq!(folder.result("lora-A \"#1\""), [3.0]);
    let picture = folder.succeeds("explain g.sf --dim a=b=3 --stage dot");
    assert!(picture.contains(r##"label="output lora-A \"#1\"""##), "{picture}");
    assert!(picture.contains(r#"f32[\"a=b\"]"#), "{picture}");
}
