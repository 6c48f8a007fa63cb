//! The binary, run as a user runs it.

mod graphs;
mod inputs;
#[cfg(target_os = "linux")]
mod limits;
mod models;
#[cfg(target_os = "linux")]
mod outputs;
mod released_0_1;
mod rope;
mod text;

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
struct Folder {
    dir: TempDir,
    /// Shell words that go before each command, such as a `ulimit`.
    shell: Option<&'static str>,
}

impl Folder {
    fn with_graph(text: impl AsRef<[u8]>) -> Self {
        let folder = Self { dir: TempDir::new().unwrap(), shell: None };
        folder.write("g.sf", text);
        folder.write_inputs(&[
            ("x", Dtype::F32, &[1.0, 2.0, 3.0]),
            ("b", Dtype::F32, &[0.5, 0.25, -6.0]),
            ("extra", Dtype::I32, &[0.0]),
        ]);
        folder
    }

    #[cfg(target_os = "linux")]
    fn after(self, shell: &'static str) -> Self {
        Self { shell: Some(shell), ..self }
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Writes `in.safetensors` with no check of the `header`, and no padding.
    fn write_raw_inputs(&self, header: &str, data: &[u8]) {
        let length = (header.len() as u64).to_le_bytes();
        self.write("in.safetensors", [&length, header.as_bytes(), data].concat());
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
        let bytes = self.read("out.safetensors");
        let data = SafeTensors::deserialize(&bytes).unwrap().tensor(name).unwrap().data();
        data.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
    }

    fn command(&self, line: &str) -> Command {
        let binary = env!("CARGO_BIN_EXE_stridefuse");
        let mut command = Command::new(if self.shell.is_some() { "sh" } else { binary });
        if let Some(shell) = self.shell {
            command.args(["-c", &format!("{shell} \"$0\" \"$@\""), binary]);
        }
        command.args(line.split(' ')).current_dir(self.dir.path());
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
        let files = || fs::read_dir(self.dir.path()).unwrap().count();
        let before = files();
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        let message = String::from_utf8(stderr).unwrap();
        assert!(matches!(status.code(), Some(1 | 2)), "{line}: {status}: {message}");
        assert!(message.contains(cause), "{line}: {message}");
        assert_eq!((stdout.len(), files()), (0, before));
    }
}
