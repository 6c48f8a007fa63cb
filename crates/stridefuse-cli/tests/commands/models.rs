//! The commands on an ONNX file.

use crate::{AXPY, Folder};

/// `m.onnx` computes what [`AXPY`] does.
fn with_model() -> Folder {
    let folder = Folder::with_graph(AXPY);
    folder.write("m.onnx", include_bytes!("axpy.onnx"));
    folder
}

#[test]
fn a_model_runs_on_the_tensors_of_a_file() {
    let folder = with_model();
    folder.succeeds("run m.onnx --input in.safetensors --output out.safetensors");
    assert_eq!(folder.result("y"), [2.5, 4.25, 0.0]);
    folder.refuses("run m.onnx --output out.safetensors", "--input");
}

#[test]
fn a_model_is_checked_explained_and_timed_on_made_up_tensors() {
    let folder = with_model();
    assert_eq!(
        folder.succeeds("check m.onnx --dim n=100"),
        folder.succeeds("check g.sf --dim n=100")
    );
    assert_eq!(folder.json("explain m.onnx --dim n=100 --json")["bytes_moved"], 1200);
    assert_eq!(folder.json("bench m.onnx --dim n=100 --weights q8_0 --json")["bytes_moved"], 1200);
}

#[test]
fn what_a_model_lacks_is_named() {
    let folder = with_model();
    folder.refuses("check m.onnx", "--dim n=SIZE");
    folder.refuses("check m.onnx --dim n=1,k=2", "dimension `k`");
    folder.refuses("check g.sf --weights q8_0", ".onnx");
    folder.write("m.onnx", &include_bytes!("axpy.onnx")[..40]);
    folder.refuses("check m.onnx", "m.onnx: expected a whole ONNX file");
}
