#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    stridefuse_fuzz_checks::onnx::check(file);
});
