//! What the targets share. Any input may be refused, but none may panic, hang or outgrow the memory.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use gaul::{Options, Script};

/// A file of this process's own, in the folder that `run` removes.
pub fn file(name: &str, content: &[u8]) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| tempfile::tempdir().unwrap().keep());
    std::fs::write(FOLDER.join(name), content).unwrap();
    FOLDER.join(name)
}

pub fn options(input: &Path) -> Options {
    let (files, on_note) = (vec![input.to_owned()], Arc::new(|_: &str| {}));
    Options { files, memory: Some(64 << 20), threads: Some(1), on_note: Some(on_note), ..Options::default() }
}

/// Reads the bytes as a file of this name, and writes them in their own format and as JSON.
pub fn convert(name: &str, content: &[u8]) {
    let mut options = options(&file(name, content));
    for to in [None, Some("jsonl".to_owned())] {
        options.write.to = to;
        let _ = Script::parse("").unwrap().run_to_bytes(&options);
    }
}
