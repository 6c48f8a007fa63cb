//! The output file, which is whole or as it was.

use crate::{AXPY, Folder, RUN};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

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
fn the_output_is_an_ordinary_file() {
    let folder = Folder::with_graph(AXPY);
    let mode = |name| fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777;
    folder.succeeds(RUN);
    assert_eq!(mode("out.safetensors"), mode("g.sf"));

    folder.write("out.safetensors", "old");
    fs::set_permissions(folder.path("out.safetensors"), PermissionsExt::from_mode(0o600)).unwrap();
    symlink("out.safetensors", folder.path("link")).unwrap();
    folder.succeeds("run g.sf --input in.safetensors --output link");
    assert_eq!((mode("out.safetensors"), folder.result("y").len()), (0o600, 3));
}

#[test]
fn an_output_that_cannot_be_written_is_refused() {
    let folder = Folder::with_graph(AXPY);
    folder
        .refuses("run g.sf --input in.safetensors --output absent/out", "cannot write absent/out");
    folder.refuses("run g.sf --input in.safetensors --output .", "cannot write .");
    folder.refuses("run g.sf --input in.safetensors --output /dev/full", "No space left");
    symlink("loop", folder.path("loop")).unwrap();
    folder.refuses("run g.sf --input in.safetensors --output loop", "cannot write loop");
    Folder::with_graph(format!("{AXPY}__metadata__ = y\noutput __metadata__"))
        .refuses(RUN, "reserves the name");
}

#[test]
fn the_output_may_be_the_input_or_a_link_to_nothing_yet() {
    let folder = Folder::with_graph("x = input f32[n]\ny = add(x, x)\nstore(x, y)");
    symlink("out.safetensors", folder.path("link")).unwrap();
    folder.succeeds("run g.sf --input in.safetensors --output link");
    folder.succeeds("run g.sf --input out.safetensors --output out.safetensors");
    assert_eq!(folder.result("x"), [4.0, 8.0, 12.0]);
    assert!(folder.path("link").is_symlink());
}

#[test]
fn the_output_may_be_stdout() {
    let folder = Folder::with_graph(AXPY);
    folder.succeeds(RUN);
    let mut command = folder.command("run g.sf --input in.safetensors --output /dev/stdout");
    assert_eq!(command.output().unwrap().stdout, folder.read("out.safetensors"));

    // A caller that has redirected stdout to a file reads it through its own descriptor.
    let file = fs::File::create_new(folder.path("redirected")).unwrap();
    assert!(command.stdout(file.try_clone().unwrap()).status().unwrap().success());
    assert_eq!(file.metadata().unwrap().len(), folder.read("out.safetensors").len() as u64);
}

#[test]
fn a_write_that_fails_halfway_leaves_the_old_output() {
    let folder = Folder::with_graph("y = iota(length=100000)\noutput y");
    folder.write("out.safetensors", "old");
    // As on a full disk, the first blocks are written and the next is refused.
    let folder = folder.after("trap '' XFSZ; ulimit -f 8; exec");
    folder.refuses(RUN, "cannot write out.safetensors: File too large");
    assert_eq!(folder.read("out.safetensors"), b"old");
}
