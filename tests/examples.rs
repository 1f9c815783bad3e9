//! Runs the commands of `examples/README.md` as they are written there, and compares with each `expected.*`.

mod common;

use std::fs;
use std::path::{Path, PathBuf};

use common::Scratch;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");

fn entries(folder: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

/// The last cell of the README's row for the example `name`.
fn command(name: &str) -> &'static str {
    let row = include_str!("../examples/README.md").lines().find(|line| line.starts_with(&format!("| [{name}]")));
    row.and_then(|row| row.rsplit('`').nth(1)).unwrap_or_else(|| panic!("the README has no command for {name}"))
}

#[test]
fn every_example_gives_its_expected_output() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(EXAMPLES, scratch.path("examples")).unwrap();
    let folders: Vec<_> = entries(EXAMPLES).filter(|path| path.is_dir()).collect();
    assert!(!folders.is_empty());
    for folder in folders {
        let command = command(folder.file_name().unwrap().to_str().unwrap());
        let expected = entries(&folder).find(|path| path.file_stem().is_some_and(|stem| stem == "expected"));
        let expected = fs::read_to_string(expected.unwrap_or_else(|| panic!("nothing expected of {command}"))).unwrap();
        for options in ["", "--force-spill 4K"] {
            let outcome = scratch.shell(&format!("{command} {options}"));
            assert_eq!(outcome.text(), expected, "{command} {options}");
            assert_eq!(outcome.stderr.lines().find(|line| !line.contains(" is `on ")), None, "{command} {options}");
        }
    }
}
