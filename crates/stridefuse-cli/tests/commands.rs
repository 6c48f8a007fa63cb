//! The binary, run as a user runs it.

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::Value;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};
use tempfile::TempDir;

const AXPY: &str = "x = input f32[n]\nb = input f32[n]\nd = mul(x, 2)\ny = add(d, b)\noutput y\n";
const RUN: &str = "run g.sf --input in.safetensors --output out.safetensors";

/// A folder with `g.sf` and an `in.safetensors` that fits [`AXPY`].
struct Folder(TempDir);

impl Folder {
    fn with_graph(text: impl AsRef<[u8]>) -> Self {
        let folder = Self(TempDir::new().unwrap());
        fs::write(folder.path("g.sf"), text).unwrap();
        folder.write_inputs(&[
            ("x", Dtype::F32, &[1.0, 2.0, 3.0]),
            ("b", Dtype::F32, &[0.5, 0.25, -6.0]),
            ("extra", Dtype::I32, &[0.0]),
        ]);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write_inputs(&self, tensors: &[(&str, Dtype, &[f32])]) {
        let bytes: Vec<Vec<u8>> =
            tensors.iter().map(|t| t.2.iter().flat_map(|x| x.to_le_bytes()).collect()).collect();
        let views = tensors.iter().zip(&bytes).map(|(&(name, dtype, values), bytes)| {
            (name, TensorView::new(dtype, vec![values.len()], bytes).unwrap())
        });
        fs::write(self.path("in.safetensors"), safetensors::serialize(views, None).unwrap())
            .unwrap();
    }

    fn result(&self, name: &str) -> Vec<f32> {
        let bytes = fs::read(self.path("out.safetensors")).unwrap();
        let data = SafeTensors::deserialize(&bytes).unwrap().tensor(name).unwrap().data();
        data.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stridefuse"));
        command.args(line.split(' ')).current_dir(self.0.path());
        command
    }

    #[track_caller]
    fn succeeds(&self, line: &str) -> String {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        assert!(status.success(), "{line}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.succeeds(line)).unwrap()
    }

    /// Asserts a refusal that says `cause` and leaves no file behind.
    #[track_caller]
    fn refuses(&self, line: &str, cause: &str) {
        let files = || fs::read_dir(self.0.path()).unwrap().count();
        let before = files();
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        let message = String::from_utf8(stderr).unwrap();
        assert!(matches!(status.code(), Some(1 | 2)), "{line}: {status}: {message}");
        assert!(message.contains(cause), "{line}: {message}");
        assert_eq!((stdout.len(), files()), (0, before));
    }
}

#[test]
fn run_matches_tensors_by_name_and_ignores_others() {
    let folder = Folder::with_graph(AXPY);
    for options in ["--backend interp", "--backend cranelift --threads 2", "--dim n=3"] {
        assert_eq!(folder.succeeds(&format!("{RUN} {options}")), "");
        assert_eq!(folder.result("y"), [2.5, 4.25, 0.0]);
        fs::remove_file(folder.path("out.safetensors")).unwrap();
    }
}

#[test]
fn run_writes_updated_inputs_too() {
    let folder = Folder::with_graph(format!("{AXPY}store(x, d)\n"));
    folder.succeeds(&format!("{RUN} --backend interp"));
    assert_eq!(folder.result("x"), [2.0, 4.0, 6.0]);
    assert_eq!(folder.result("y"), [2.5, 4.25, 0.0]);
    folder.succeeds("bench g.sf --dim n=3 --backend interp");

    let folder = Folder::with_graph(format!("{AXPY}store(x, d)\noutput x\n"));
    folder.refuses(&format!("{RUN} --backend interp"), "both an output and an updated input");
}

#[test]
fn run_needs_an_input_file_only_for_inputs() {
    Folder::with_graph(AXPY).refuses("run g.sf --output out.safetensors", "--input");
    let folder = Folder::with_graph("y = iota(length=n, dtype=f32)\noutput y");
    folder.succeeds("run g.sf --output out.safetensors --dim n=2 --backend interp");
    assert_eq!(folder.result("y"), [0.0, 1.0]);
}

#[cfg(unix)]
#[test]
fn the_output_is_an_ordinary_file() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = Folder::with_graph(AXPY);
    let mode = |name| fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777;
    folder.succeeds(RUN);
    assert_eq!(mode("out.safetensors"), mode("g.sf"));

    fs::write(folder.path("out.safetensors"), "old").unwrap();
    fs::set_permissions(folder.path("out.safetensors"), PermissionsExt::from_mode(0o600)).unwrap();
    symlink("out.safetensors", folder.path("link")).unwrap();
    folder.succeeds("run g.sf --input in.safetensors --output link");
    assert_eq!((mode("out.safetensors"), folder.result("y").len()), (0o600, 3));
}

#[test]
fn bad_input_files_name_the_cause_and_keep_the_old_output() {
    let folder = Folder::with_graph(AXPY);
    fs::write(folder.path("out.safetensors"), "old").unwrap();
    let whole = fs::read(folder.path("in.safetensors")).unwrap();
    for length in [0, 5, 20, whole.len() - 1] {
        fs::write(folder.path("in.safetensors"), &whole[..length]).unwrap();
        folder.refuses(RUN, "in.safetensors: truncated");
    }
    folder.refuses("check g.sf --input g.sf", "not a safetensors file");
    folder.refuses("check g.sf --input absent", "absent: ");
    folder.write_inputs(&[("x", Dtype::F32, &[1.0])]);
    folder.refuses(RUN, "`b` is missing; the file has [x]");
    folder.write_inputs(&[("x", Dtype::F32, &[1.0]), ("b", Dtype::I32, &[1.0])]);
    folder.refuses(RUN, "`b`: expected dtype f32, found i32");
    folder.write_inputs(&[("x", Dtype::F32, &[1.0]), ("b", Dtype::F32, &[1.0, 2.0])]);
    folder.refuses(RUN, "`b`: expected shape [n], found [2]");
    folder.refuses("explain g.sf --input in.safetensors", "`b`: expected shape [n], found [2]");
    assert_eq!(fs::read(folder.path("out.safetensors")).unwrap(), b"old");
}

#[test]
fn an_output_that_cannot_be_written_is_refused() {
    let folder = Folder::with_graph(AXPY);
    folder
        .refuses("run g.sf --input in.safetensors --output absent/out", "cannot write absent/out");
    folder.refuses("run g.sf --input in.safetensors --output .", "cannot write .");
}

#[test]
fn bad_options_are_refused() {
    let folder = Folder::with_graph(AXPY);
    for command in ["run --output out", "check", "explain", "bench"] {
        folder.refuses(&format!("{command} g.sf --input in.safetensors --dim n=4"), "`n`");
        folder.refuses(&format!("{command} g.sf --input in.safetensors --dim m=3"), "`m`");
    }
    folder.refuses("check g.sf", "--dim NAME=SIZE");
    folder.refuses("explain g.sf", "--dim NAME=SIZE");
    folder.refuses("check g.sf --dim n=3 --dim n=4", "two sizes");
    folder.refuses("check g.sf --dim n=-3", "whole number");
    folder.refuses("check g.sf --dim n=3 --threads 0", "--threads");
    folder.refuses("check g.sf --dim n=3 --backend gpu", "cranelift");
    folder.refuses("bench g.sf --dim n=72057594037927936", "memory");
}

#[test]
fn errors_in_the_graph_show_the_line_and_a_caret() {
    let folder = Folder::with_graph("x = input f32[4]\r\n\ty = add(x, z)\r\noutput y");
    folder.refuses("check g.sf", "line 2, column 13");
    folder.refuses("check g.sf", " --> g.sf:2:13\n2 | \ty = add(x, z)\n  | \t           ^\n");
    let long = format!("x = input f32[4]\ny = add(x,{}z)\noutput y", " ".repeat(5000));
    Folder::with_graph(long).refuses("check g.sf", &format!("2 | {}z)\n", " ".repeat(99)));
    Folder::with_graph(b"# fine\n# \xff").refuses("check g.sf", "line 2, column 3: expected UTF-8");
    folder.refuses("check absent.sf", "absent.sf: ");

    fs::File::create(folder.path("huge.sf")).unwrap().set_len(1 << 30).unwrap();
    folder.refuses("check huge.sf", "64 MiB limit");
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
        let (text, report) = (folder.succeeds(&line), folder.json(&format!("{line} --json")));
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
fn rope_prints_a_statement_that_runs() {
    for (config, shape, positions) in [
        (r#"{"model_type": "gpt_oss"}"#, "[5, 64]", "[5]"),
        (r#"{"model_type": "deepseek_v3"}"#, "[5, 192]", "[5]"),
        (r#"{"model_type": "qwen3_vl"}"#, "[5, 128]", "[3, 5]"),
    ] {
        let folder = Folder::with_graph("");
        fs::write(folder.path("config.json"), config).unwrap();
        let report = folder.succeeds("rope config.json");
        let line = report.lines().last().unwrap();
        let graph =
            format!("x = input f32{shape}\npositions = input i32{positions}\n{line}\noutput y");
        fs::write(folder.path("g.sf"), graph).unwrap();
        folder.succeeds("check g.sf");
    }
}

#[test]
fn rope_takes_its_choices_from_flags() {
    let folder = Folder::with_graph("");
    let config = r#"{"model_type": "new", "head_dim": 4, "max_position_embeddings": 8,
        "rope_theta": 16, "rope_local_base_freq": 4, "rope_scaling": {"type": "dynamic", "factor": 1}}"#;
    fs::write(folder.path("config.json"), config).unwrap();
    folder.refuses("rope config.json", "--pairing");
    let line = "rope config.json --json --pairing interleaved --length 16";
    folder.refuses(line, "--layer-type");
    for (layer_type, slowest) in [("full_attention", 0.125), ("sliding_attention", 0.5)] {
        let report = folder.json(&format!("{line} --layer-type {layer_type}"));
        assert_eq!(report["inv_freq"], serde_json::json!([1.0, slowest]));
        assert!(report["pairing"] == "interleaved" && report["dim"] == 4);
        assert_eq!(report["attention_factor"], 1.0);
    }
}
