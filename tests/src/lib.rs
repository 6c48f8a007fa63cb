//! What the tests share. Like them, it uses the public API alone, and the tables of ops for
//! their names.

mod data;
pub mod differential;
pub mod flushing;
mod generator;
pub mod guarded_workspaces;
pub mod large;
mod layouts;
pub mod onnx;
mod pages;
mod placed;

pub use data::{
    Values, assert_same_bits, random_inputs, random_tensor, seeded_floats, views, zeros,
};
pub use differential::assert_backends_agree;
pub use generator::{BINARY_OPS, UNARY_OPS};
pub use layouts::Quirk;
pub use placed::{Guard, Placed};

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Once;
use stridefuse::{Backend, Graph, Options, Program};

/// The JIT back ends that this machine can run, the fastest last. The first call in a process names
/// the others, past the harness, which would hide the output of a test that passes.
pub fn jits() -> impl Iterator<Item = Backend> {
    const ALL: [Backend; 3] = [Backend::Cranelift, Backend::Avx2, Backend::Avx512];
    static SAID: Once = Once::new();
    SAID.call_once(|| {
        for jit in ALL.iter().filter(|jit| !jit.is_available()) {
            _ = writeln!(std::io::stderr(), "note: LEFT OUT {jit}, which this CPU cannot run");
        }
    });
    ALL.into_iter().filter(|jit| jit.is_available())
}

/// The interpreter, then [`jits`].
pub fn backends() -> impl Iterator<Item = Backend> {
    std::iter::once(Backend::Interpreter).chain(jits())
}

/// The program of a graph that is known to be sound.
#[track_caller]
pub fn compile(text: &str, options: Options) -> Program {
    match Graph::parse(text).and_then(|graph| graph.compile_with(options)) {
        Ok(program) => program,
        Err(error) => panic!("{error}\n{text}"),
    }
}

/// [`compile`] for `backend`, on one thread.
#[track_caller]
pub fn compile_for(text: &str, backend: Backend) -> Program {
    compile(text, Options::new().backend(backend).threads(1))
}

/// The text of a benchmark workload.
pub fn workload(name: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../bench/workloads");
    std::fs::read_to_string(folder.join(name).with_extension("sf")).expect("the workload exists")
}

/// The benchmark's everyday graphs, by name.
pub fn everyday() -> BTreeMap<String, String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../bench/everyday");
    let read = |path: PathBuf| {
        Some((path.file_stem()?.to_str()?.into(), std::fs::read_to_string(&path).ok()?))
    };
    let paths = folder.read_dir().expect("the folder exists").flatten().map(|entry| entry.path());
    paths.map(|path| read(path).expect("each is a graph")).collect()
}

/// Runs the manual's examples.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/guide.md")]
    struct Guide;
}
