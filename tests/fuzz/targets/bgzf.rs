#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| gaul_fuzz::convert("in.gz", bytes));
