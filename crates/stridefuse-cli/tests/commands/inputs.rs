//! Input files, sound and damaged.

use crate::{AXPY, Folder, RUN};
use safetensors::Dtype;

#[test]
fn run_matches_tensors_by_name_and_ignores_others() {
    let folder = Folder::with_graph(AXPY);
    for options in ["--backend interp", "--backend cranelift --threads 2", "--dim n=3"] {
        assert_eq!(folder.succeeds(&format!("{RUN} {options}")), "");
        assert_eq!(folder.result("y"), [2.5, 4.25, 0.0]);
        std::fs::remove_file(folder.path("out.safetensors")).unwrap();
    }
}

#[test]
fn run_needs_an_input_file_only_for_inputs() {
    Folder::with_graph(AXPY).refuses("run g.sf --output out.safetensors", "--input");
    let folder = Folder::with_graph("y = iota(length=n, dtype=f32)\noutput y");
    folder.succeeds("run g.sf --output out.safetensors --dim n=2 --backend interp");
    assert_eq!(folder.result("y"), [0.0, 1.0]);
}

#[test]
fn bad_input_files_name_the_cause_and_keep_the_old_output() {
    let folder = Folder::with_graph(AXPY);
    folder.write("out.safetensors", "old");
    let whole = folder.read("in.safetensors");
    for length in [0, 5, 20, whole.len() - 1] {
        folder.write("in.safetensors", &whole[..length]);
        folder.refuses(RUN, "in.safetensors: truncated");
    }
    folder.refuses("check g.sf --input g.sf", "not a safetensors file");
    folder.refuses("check g.sf --input absent", "absent: ");
    folder.write_inputs(&[("x", Dtype::F32, &[1.0])]);
    folder.refuses(RUN, "`b` is missing; the file has [x]");
    folder.write_inputs(&[("x", Dtype::F32, &[1.0]), ("b", Dtype::I32, &[1.0])]);
    folder.refuses(RUN, "`b`: expected dtype f32, found i32");
    folder.write_inputs(&[("x", Dtype::F32, &[1.0]), ("b", Dtype::F32, &[1.0, 2.0])]);
    folder.refuses(RUN, "in.safetensors: input `b`: expected shape [n], found [2]");
    folder.refuses("explain g.sf --input in.safetensors", "`b`: expected shape [n], found [2]");
    assert_eq!(folder.read("out.safetensors"), b"old");
}

const NEGATE: &str = "x = input f32[n]\ny = neg(x)\noutput y";

fn entry(name: &str, dtype: &str, shape: &str, offsets: &str) -> String {
    format!(r#""{name}":{{"dtype":"{dtype}","shape":[{shape}],"data_offsets":[{offsets}]}}"#)
}

#[test]
fn a_header_that_lies_is_refused() {
    let folder = Folder::with_graph(NEGATE);
    for (dtype, shape, offsets, cause) in [
        ("F32", "3", "0,8", "a malformed safetensors header: invalid shape"),
        ("F32", "1", "4,8", "a malformed safetensors header: invalid offset for tensor `x`"),
        ("F32", "-2", "0,8", "a malformed safetensors header"),
        ("F32", "4294967296,4294967296", "0,8", "a malformed safetensors header: overflow"),
        ("F128", "1", "0,8", "a malformed safetensors header: unknown variant `F128`"),
        ("F32", "1000000000000", "0,4000000000000", "truncated"),
        ("F32", "1", "0,4", "its header describes 66 bytes, but it has 70"),
        ("F32", "1,2", "0,8", "input `x`: expected shape [n], found [1, 2]"),
        ("F8_E4M3", "8", "0,8", "tensor `x`: expected dtype f32, found f8_e4m3, which stridefuse"),
    ] {
        folder.write_raw_inputs(&format!("{{{}}}", entry("x", dtype, shape, offsets)), &[0; 8]);
        folder.refuses(RUN, &format!("in.safetensors: {cause}"));
    }
}

#[test]
fn what_is_often_taken_for_safetensors_is_named() {
    let folder = Folder::with_graph(NEGATE);
    for (bytes, cause) in [
        (&b"version https://git-lfs.github.com/spec/v1\nsize 12\n"[..], "a Git LFS pointer"),
        (b"PK\x03\x04\0\0\x08\x08\0\0", "a zip archive"),
        (b"<!DOCTYPE html>", "not a safetensors file"),
        (b"12345678{}", "not a safetensors file"),
    ] {
        folder.write("in.safetensors", bytes);
        folder.refuses(RUN, &format!("in.safetensors: {cause}"));
    }
}

#[test]
fn bools_are_checked_and_data_need_not_be_aligned() {
    let folder =
        Folder::with_graph("x = input f32[]\nc = input bool[1]\ny = select(c, x, 0)\noutput y");
    let header = format!("{{{},{}}}", entry("c", "BOOL", "1", "0,1"), entry("x", "F32", "", "1,5"));
    for padding in ["", " "] {
        folder.write_raw_inputs(&format!("{header}{padding}"), &[1, 0, 0, 0x20, 0x40]);
        folder.succeeds(RUN);
        assert_eq!(folder.result("y"), [2.5]);
    }
    folder.write_raw_inputs(&header, &[255, 0, 0, 0, 0]);
    folder.refuses(RUN, "in.safetensors: tensor `c`: expected 0 or 1 for each bool, found 255");
}

#[cfg(target_os = "linux")]
#[test]
fn the_input_may_be_a_pipe() {
    let line = "run g.sf --input /dev/stdin --output out.safetensors";
    let folder = Folder::with_graph(NEGATE).after("cat in.safetensors |");
    folder.succeeds(line);
    assert_eq!(folder.result("y"), [-1.0, -2.0, -3.0]);
    folder.after("head -c -1 in.safetensors |").refuses(line, "/dev/stdin: truncated");
}
