#![no_main]

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use gaul::{Options, Script};

/// A run that fails in its last pass, and the files of the checkpoint that it leaves.
struct Failed {
    script: Script,
    options: Options,
    message: String,
    files: Vec<(PathBuf, Vec<u8>)>,
}

static FAILED: LazyLock<Failed> = LazyLock::new(|| {
    let input = gaul_fuzz::file("in.tsv", format!("n\n{}", "3\n1\n2\n".repeat(99)).as_bytes());
    let options = Options { checkpoint: Some(input.with_file_name("kept")), ..gaul_fuzz::options(&input) };
    let script = Script::parse("sort n | aggregate s = sum(n) | assert s < 0").unwrap();
    let message = script.run_to_bytes(&options).unwrap_err().to_string();
    let paths = fs::read_dir(input.with_file_name("kept")).unwrap().map(|entry| entry.unwrap().path());
    Failed { script, options, message, files: paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect() }
});

// Each four bytes name a file, a place in it, and the bits to flip there or, if none, that it is cut there.
libfuzzer_sys::fuzz_target!(|damage: &[u8]| {
    let mut files = FAILED.files.clone();
    for &[file, low, high, bits] in damage.as_chunks().0 {
        let bytes = &mut files[usize::from(file) % FAILED.files.len()].1;
        let Some(at) = usize::from(u16::from_le_bytes([low, high])).checked_rem(bytes.len()) else { continue };
        if bits == 0 { bytes.truncate(at) } else { bytes[at] ^= bits }
    }
    files.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
    assert_eq!(FAILED.script.run_to_bytes(&FAILED.options).unwrap_err().to_string(), FAILED.message);
});
