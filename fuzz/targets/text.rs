#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use stridefuse_fuzz_checks::{mutate, text};

fuzz_target!(|source: &str| text::check(source));

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let changed = mutate(&String::from_utf8_lossy(&data[..size]), seed);
    if seed % 4 == 0 || changed.len() > most {
        return fuzzer_mutate(data, size, most);
    }
    data[..changed.len()].copy_from_slice(changed.as_bytes());
    changed.len()
});
