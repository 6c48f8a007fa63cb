#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| stridefuse_fuzz_checks::config::check(text));
