//! Runs the real binary in a scratch folder.

// Each test file uses its own part of this.
#![allow(dead_code)]

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

pub struct Scratch(tempfile::TempDir);

pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Outcome {
    /// Standard output, of a run that must have succeeded.
    #[track_caller]
    pub fn text(&self) -> String {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        String::from_utf8(self.stdout.clone()).unwrap()
    }

    /// Checks that the run failed with `status` and said all of `words`.
    #[track_caller]
    pub fn fails(&self, status: i32, words: &[&str]) {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        assert!(!self.stderr.contains("internal error"), "{}", self.stderr);
        words.iter().for_each(|word| assert!(self.stderr.contains(word), "no {word:?} in: {}", self.stderr));
    }
}

impl Scratch {
    pub fn new() -> Scratch {
        Scratch(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> &Scratch {
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn gaul(&self, arguments: &[&str], stdin: impl AsRef<[u8]>) -> Outcome {
        self.run(Command::new(env!("CARGO_BIN_EXE_gaul")).args(arguments), stdin.as_ref())
    }

    /// Runs bash, with `gaul` on the path.
    pub fn shell(&self, script: &str) -> Outcome {
        let folder = PathBuf::from(env!("CARGO_BIN_EXE_gaul")).with_file_name("");
        let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
        self.run(Command::new("bash").args(["-o", "pipefail", "-c", script]).env("PATH", path), b"")
    }

    fn run(&self, command: &mut Command, stdin: &[u8]) -> Outcome {
        let command =
            command.current_dir(self.0.path()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut pipe = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            // The run may end without reading it all.
            scope.spawn(move || pipe.write_all(stdin));
            child.wait_with_output().unwrap()
        });
        Outcome {
            status: output.status.code(),
            stdout: output.stdout,
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

/// Runs a pipeline on standard input.
pub fn gaul(arguments: &[&str], stdin: impl AsRef<[u8]>) -> Outcome {
    Scratch::new().gaul(arguments, stdin)
}

pub fn json_rows(text: &str) -> Vec<serde_json::Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}
