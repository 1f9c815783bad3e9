//! `--checkpoint`: a run that is killed or fails goes on, and gives the bytes of an unbroken one.

mod common;

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use common::{Outcome, Scratch};

const MANIFEST: &str = "kept/gaul-checkpoint.manifest";
const SMALL: &str = "--force-spill 2K --threads 2";
const GRANTS: [&str; 5] = [
    SMALL,
    "--force-spill 2K --threads 1",
    "--force-spill 5K --threads 3",
    "--force-spill 1K --threads 2",
    "--memory 64M",
];
/// Three passes, in each of which ties go by the order of the one before.
const SORTS: &str = "sort key | set rest = value % 7 | sort rest";

fn table(rows: usize, seed: u64) -> String {
    let (mut random, mut text) = (fastrand::Rng::with_seed(seed), "id\tkey\tvalue\n".to_owned());
    (0..rows).for_each(|id| writeln!(text, "{id}\tk{}\t{}", random.u32(..700), random.u32(..100_000)).unwrap());
    text
}

struct Job {
    scratch: Scratch,
    pipeline: String,
    output: &'static str,
}

impl Job {
    fn new(pipeline: &str, output: &'static str) -> Job {
        let scratch = Scratch::new();
        scratch.file("in.tsv", table(7000, 1)).file("side.tsv", table(900, 2).replace("id\tkey\tvalue", "n\tkey\tm"));
        Job { scratch, pipeline: pipeline.to_owned(), output }
    }

    /// One whose output is larger than any other of its files.
    fn padded(pipeline: &str) -> Job {
        Job::new(&format!("{pipeline} | set padding = \"{}\"", "x".repeat(300)), "out.tsv")
    }

    fn arguments<'a>(&'a self, grant: &'a str) -> Vec<&'a str> {
        [&self.pipeline, "in.tsv", "-o", self.output, "--checkpoint", "kept"]
            .into_iter()
            .chain(grant.split(' '))
            .collect()
    }

    fn take_output(&self) -> Vec<u8> {
        let bytes = fs::read(self.scratch.path(self.output)).unwrap();
        fs::remove_file(self.scratch.path(self.output)).unwrap();
        bytes
    }

    fn unbroken(&self) -> Vec<u8> {
        self.scratch.gaul(&[&self.pipeline, "in.tsv", "-o", self.output], "").text();
        self.take_output()
    }

    fn run(&self, grant: &str) -> Outcome {
        self.scratch.gaul(&self.arguments(grant), "")
    }

    /// Runs to the end, and gives the notes.
    #[track_caller]
    fn finish(&self, grant: &str, expected: &[u8]) -> String {
        let outcome = self.run(grant);
        outcome.text();
        assert!(self.take_output() == expected, "`{}` with {grant} differs: {}", self.pipeline, outcome.stderr);
        assert_eq!(self.kept("gaul-checkpoint."), [] as [PathBuf; 0]);
        outcome.stderr
    }

    fn start(&self, grant: &str) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gaul"));
        command.args(self.arguments(grant)).current_dir(self.scratch.path("")).stderr(Stdio::null()).spawn().unwrap()
    }

    /// Kills a run `delay` after its manifest has grown to `length`. Gives its greatest length.
    fn kill(&self, grant: &str, length: u64, delay: Duration) -> u64 {
        let (mut child, mut most) = (self.start(grant), 0);
        while most < length && child.try_wait().unwrap().is_none() {
            most = most.max(self.scratch.path(MANIFEST).metadata().map_or(0, |manifest| manifest.len()));
            std::thread::sleep(Duration::from_micros(200));
        }
        std::thread::sleep(delay);
        child.kill().unwrap();
        assert!(child.wait().unwrap().code().is_none_or(|code| code == 0));
        most
    }

    /// Kills runs at moments that are spread by progress, whatever the machine's speed. Gives the notes of the resumes.
    fn survive_kills(&self, count: usize, grants: &[&str]) -> String {
        let (expected, mut random) = (self.unbroken(), fastrand::Rng::with_seed(3));
        let length = self.kill(SMALL, u64::MAX, Duration::ZERO);
        assert!(self.take_output() == expected);
        let round = |round: usize| {
            let delay = Duration::from_micros(random.u64(..3000));
            self.kill(SMALL, random.u64(..=length), delay);
            if round % 3 == 2 {
                self.kill(random.choice(grants).unwrap(), random.u64(..=length), delay);
            }
            self.finish(grants[round % grants.len()], &expected)
        };
        (0..count).map(round).collect()
    }

    /// Leaves a checkpoint in the middle of the last pass of a padded job, by a limit on the size of files.
    fn fail_late(&self) {
        let arguments: Vec<String> = self.arguments(SMALL).iter().map(|argument| format!("'{argument}'")).collect();
        self.scratch.shell(&format!("ulimit -f 1600; gaul {}", arguments.join(" "))).fails(1, &["ulimit -f"]);
        assert!(!self.scratch.path(self.output).exists());
    }

    fn kept(&self, prefix: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.scratch.path("kept")).unwrap().map(Result::unwrap);
        let mut paths: Vec<_> = entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
            .map(|it| it.path())
            .collect();
        paths.sort();
        paths
    }
}

#[track_caller]
fn assert_says(notes: &str, words: &str) {
    assert!(notes.contains(words), "no {words:?} in: {notes}");
}

#[test]
fn fifty_kills_change_no_byte() {
    let notes = Job::new(SORTS, "out.tsv").survive_kills(50, &[SMALL]);
    assert_says(&notes, "saves a whole pass");
    assert_says(&notes, "saves part of a pass");
    assert!(!notes.contains("damaged") && !notes.contains("starts over"), "{notes}");
}

#[test]
fn every_kind_of_pass_resumes_under_another_grant() {
    let jobs = [
        (SORTS, "out.json.gz"),
        ("aggregate n = count(), first = first(id), last = last(id), total = sum(value) by key | sort n", "out.tsv"),
        ("group by key | sort key desc", "out.jsonl"),
        ("join (read \"side.tsv\") on key", "out.tsv.zst"),
        ("join full (read \"side.tsv\") on key | sort m", "out.tsv"),
        ("distinct by key | union (read \"in.tsv\") | sort key | head 6000", "out.tsv"),
        ("let a = input | set share = value / sum(value) by key; a | join (a | count by key) on key", "out.tsv"),
        ("set twice = value * 2", "out.csv"),
    ];
    for (pipeline, output) in jobs {
        let notes = Job::new(pipeline, output).survive_kills(GRANTS.len(), &GRANTS);
        assert!(!notes.contains("damaged") && !notes.contains("starts over"), "{pipeline}: {notes}");
    }
}

#[test]
fn a_failed_run_goes_on_and_leaves_only_foreign_files() {
    let job = Job::padded(SORTS);
    job.fail_late();
    // The first sorter's files have gone, and the second's four and the output's are left.
    assert_eq!(job.kept("gaul-checkpoint.part").len(), 5);
    job.scratch.file("kept/notes.txt", "mine").file("kept/gaul-checkpoint-part-0-0", "mine too");
    assert_says(&job.finish("--memory 64M", &job.unbroken()), "saves part of a pass");
    assert_eq!(job.kept("").len(), 2);
}

#[test]
fn a_run_to_standard_output_redoes_only_its_last_pass() {
    let job = Job::new(SORTS, "out.tsv");
    let arguments = [SORTS, "in.tsv", "--to", "jsonl", "--checkpoint", "kept"];
    let mut command = Command::new(env!("CARGO_BIN_EXE_gaul"));
    command.args(arguments).current_dir(job.scratch.path(""));
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    assert_eq!(command.stdout(full).output().unwrap().status.code(), Some(1));
    let resumed = job.scratch.gaul(&arguments, "");
    assert_says(&resumed.stderr, "saves a whole pass");
    assert!(resumed.text() == job.scratch.gaul(&arguments[..4], "").text());
}

#[test]
fn a_changed_input_is_recomputed() {
    let job = Job::padded(SORTS);
    job.fail_late();
    job.scratch.file("in.tsv", job.scratch.read("in.tsv").replace("\tk1", "\tk2"));
    assert_says(&job.finish(SMALL, &job.unbroken()), "starts over");
}

#[test]
fn a_changed_pipeline_is_recomputed() {
    let mut job = Job::padded(SORTS);
    job.fail_late();
    job.pipeline = job.pipeline.replace('7', "5");
    assert_says(&job.finish(SMALL, &job.unbroken()), "starts over");
}

#[test]
fn damage_is_recomputed() {
    let job = Job::padded(SORTS);
    let expected = job.unbroken();
    let flip = |bytes: &mut Vec<u8>| bytes.iter_mut().skip(100).step_by(50).for_each(|byte| *byte ^= 1);
    type Damage<'a> = &'a dyn Fn(&mut Vec<u8>);
    let damages: [(&str, Damage, &str); 7] = [
        ("manifest", &|bytes| *bytes.last_mut().unwrap() ^= 1, "is damaged"),
        ("manifest", &|bytes| bytes[16] = b'0', "another version"),
        ("manifest", &|bytes| _ = bytes.pop(), "saves a whole pass"),
        ("part-1-2", &flip, "is damaged"),
        ("part-1-2", &|bytes| _ = bytes.pop(), "is incomplete"),
        ("part-2-0", &flip, "is damaged"),
        ("part-2-0", &Vec::clear, "is incomplete"),
    ];
    for (name, damage, note) in damages {
        job.fail_late();
        let path = job.scratch.path(&format!("kept/gaul-checkpoint.{name}"));
        let mut bytes = fs::read(&path).unwrap();
        damage(&mut bytes);
        fs::write(path, bytes).unwrap();
        assert_says(&job.finish(SMALL, &expected), note);
    }
}

#[test]
fn a_file_written_on_the_way_is_whole_after_a_resume() {
    let job = Job::padded("sort key | filter id < 6500 | tee \"tee.tsv\" | sort value");
    let (expected, tee) = (job.unbroken(), job.scratch.read("tee.tsv"));
    fs::remove_file(job.scratch.path("tee.tsv")).unwrap();
    job.fail_late();
    assert_says(&job.finish(SMALL, &expected), "saves a whole pass");
    assert!(job.scratch.read("tee.tsv") == tee);
}

#[test]
fn a_late_change_of_type_and_a_late_error_survive_a_resume() {
    let job = Job::new("sort value", "out.tsv");
    let rows = table(5000, 4).replace("\tk", &format!("\t{}", "k".repeat(400)));
    job.scratch.file("in.tsv", format!("{rows}5000\tk\t0.5\n"));
    assert_says(&job.survive_kills(4, &[SMALL]), "saves");

    job.scratch.file("in.tsv", format!("{rows}5000\tk\t1\textra\n"));
    job.run(SMALL).fails(1, &["line 5002"]);
    job.run(SMALL).fails(1, &["line 5002", "saves part of a pass"]);
}

#[test]
fn a_pipe_is_never_reused() {
    let outcome = Scratch::new().gaul(&["sort a", "--checkpoint", "kept"], "a\tb\n2\tx\n1\ty\n");
    assert_eq!(outcome.text(), "a\tb\n1\ty\n2\tx\n");
    assert_says(&outcome.stderr, "is not used, since standard input");
}

#[test]
fn two_runs_cannot_share_a_folder() {
    let job = Job::new(SORTS, "out.tsv");
    // Nobody reads its output, so it holds the folder until it is killed.
    let mut command = Command::new(env!("CARGO_BIN_EXE_gaul"));
    command.args(["", "--checkpoint", "kept"]).args(["in.tsv"; 20]).current_dir(job.scratch.path(""));
    let mut first = command.stdout(Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(first.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    let second = job.run(SMALL);
    first.kill().unwrap();
    first.wait().unwrap();
    second.fails(2, &["another run is using the checkpoint"]);
    job.finish(SMALL, &job.unbroken());
}
