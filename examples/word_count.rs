//! Counts the words in text files, most frequent first: `cargo run --example word_count -- FILE...`

use std::path::PathBuf;
use std::process::ExitCode;

use gaul::{Format, Options, Pipeline, ReadOptions};

/// The runs of letters and apostrophes in a line, in lower case.
fn words(line: String) -> Vec<String> {
    let runs = line.split(|letter: char| !letter.is_alphabetic() && letter != '\'');
    runs.filter(|run| !run.is_empty()).map(str::to_lowercase).collect()
}

/// The pipeline, and the options that make it read `files`.
fn word_count(files: Vec<PathBuf>) -> (Pipeline, Options) {
    let pipeline = Pipeline::input()
        .set_with("word", "line", words)
        .explode("word")
        .filter("word is present")
        .aggregate("count = count()", "word")
        .sort("count desc");
    let read = ReadOptions { from: Some(Format::Lines), ..ReadOptions::default() };
    (pipeline, Options { files, read, ..Options::default() })
}

/// With no file, it reads standard input.
fn main() -> ExitCode {
    let (pipeline, options) = word_count(std::env::args_os().skip(1).map(PathBuf::from).collect());
    match pipeline.run(&options) {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

#[test]
fn counts_the_words_of_several_files() {
    let folder = tempfile::tempdir().unwrap();
    let files = [("a.txt", "The cat, the hat.\n\n"), ("b.txt", "the cat's hat\n")].map(|(name, text)| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    });
    let (pipeline, options) = word_count(files.into());
    assert_eq!(pipeline.run_to_string(&options).unwrap(), "word\tcount\nthe\t3\nhat\t2\ncat\t1\ncat's\t1\n");
}
