//! The real binary under full disks, limits and signals: a clear error or the right answer, and nothing left behind.

mod common;

use std::fs;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use common::{Scratch, gaul};
use rustix::process::{Pid, Signal, kill_process};

const FILE_PER_ID: &str = r#"'write f"by/{id % 7}/{id}.tsv"' in.tsv"#;

fn table(rows: usize) -> String {
    let rows = (0..rows).map(|id| format!("{id}\t{}\tintron_variant\n", id * 7919 % 1009));
    format!("id\tkey\tkind\n{}", rows.collect::<String>())
}

fn scratch(rows: usize) -> Scratch {
    let scratch = Scratch::new();
    scratch.file("in.tsv", table(rows)).file("old.tsv", "older\n");
    scratch
}

#[track_caller]
fn assert_untouched(scratch: &Scratch) {
    assert_eq!(scratch.shell("LC_ALL=C ls -A").text(), "in.tsv\nold.tsv\n");
    assert_eq!(scratch.read("old.tsv"), "older\n");
}

/// The shell becomes gaul, so the child's id is gaul's.
fn start(scratch: &Scratch, setup: &str, arguments: &str) -> Child {
    let mut command = Command::new("bash");
    command.args(["-c", &format!("{setup}; exec \"$0\" {arguments}"), env!("CARGO_BIN_EXE_gaul")]);
    command.current_dir(scratch.path("")).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.spawn().unwrap()
}

/// Starts a run that has written 100 files, and that cannot end before its standard output is read.
fn stalled(scratch: &Scratch, setup: &str) -> Child {
    let script = r#"'input | head 100 | write f"by/{id % 7}/{id}.tsv"; input | tee "old.tsv"' in.tsv"#;
    let mut child = start(scratch, setup, script);
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    child
}

fn hidden_files(scratch: &Scratch) -> usize {
    scratch.shell("find . -name '.gaul-*'").text().lines().count()
}

#[test]
fn a_full_disk_is_an_error() {
    let scratch = scratch(10);
    scratch.shell("gaul '' in.tsv >/dev/full").fails(1, &["standard output", "No space left"]);
    scratch.shell("gaul '' in.tsv --to tsv.gz >/dev/full").fails(1, &["No space left"]);
    scratch.shell(r#"gaul 'tee "old.tsv"' in.tsv -o /dev/full"#).fails(1, &["/dev/full", "No space left"]);
    assert_untouched(&scratch);
}

#[test]
fn the_limit_on_file_size_is_named() {
    let scratch = scratch(800_000);
    scratch.shell("ulimit -f 16; gaul '' in.tsv -o old.tsv").fails(1, &["old.tsv", "ulimit -f"]);
    let sort = "ulimit -f 16; gaul 'sort key' in.tsv --memory 32M --tmp . -o old.tsv";
    scratch.shell(sort).fails(1, &["temporary file", "ulimit -f"]);
    assert_untouched(&scratch);
}

#[test]
fn a_long_plan_needs_few_descriptors() {
    let scratch = scratch(150_000);
    let steps = (0..5).map(|step| format!(r#"join "in.tsv" as t{step} on id | sort t{step}_key, id desc | "#));
    let steps: String = steps.collect();
    let run = format!("ulimit -n 32; gaul '{steps} sort id | retain id, key, kind' in.tsv --memory 64M --threads 4");
    assert!(scratch.shell(&run).text() == scratch.read("in.tsv"));
}

#[test]
fn many_aggregates_of_one_large_group_need_few_descriptors() {
    let line = |cell: &dyn Fn(usize) -> String| (0..60).map(cell).collect::<Vec<_>>().join("\t") + "\n";
    let rows: String = (0..1001).map(|row| line(&|column| (row + column).to_string())).collect();
    let (scratch, header) = (Scratch::new(), line(&|column| format!("s{column}")));
    scratch.file("in.tsv", format!("{header}{rows}"));
    let run = "ulimit -n 32; gaul 'aggregate * using median(_) + count_distinct(_)' in.tsv --force-spill 64K";
    assert_eq!(scratch.shell(run).text(), header + &line(&|column| (1501 + column).to_string()));
}

#[test]
fn thousands_of_files_need_few_descriptors() {
    let scratch = scratch(3000);
    scratch.shell(&format!("ulimit -n 64; gaul {FILE_PER_ID} --threads 64 --memory 1G")).text();
    assert_eq!(scratch.shell("find by -type f").text().lines().count(), 3000);
    assert_eq!(scratch.read("by/0/0.tsv"), table(1));
}

#[test]
fn too_few_descriptors_are_named() {
    let scratch = scratch(10);
    let tees: String = (0..40).map(|number| format!(r#"tee "{number}.tsv" | "#)).collect();
    scratch.shell(&format!("ulimit -n 16; gaul '{tees} sort key' in.tsv -o old.tsv")).fails(1, &["ulimit -n"]);
    assert_untouched(&scratch);
}

#[test]
fn the_limit_on_address_space_is_kept_or_named() {
    let scratch = scratch(200_000);
    let sorted = scratch.shell("ulimit -v 524288; gaul 'sort key | sort id' in.tsv --threads 64").text();
    assert!(sorted == scratch.read("in.tsv"));
    let script = r#"input | head 9 | write f"by/{id}.tsv"; input | set kind = pad_left(kind, 5000) | sort key"#;
    let greedy = format!("ulimit -n 64 -v 131072; gaul '{script}' in.tsv --memory 64G --threads 1 -o old.tsv");
    scratch.shell(&greedy).fails(1, &["out of memory", "ulimit -v"]);
    assert_untouched(&scratch);
}

#[test]
fn a_signal_takes_back_files_and_folders() {
    let scratch = scratch(100_000);
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        // Whatever started the tests may have left the signal ignored.
        // SAFETY: the default action installs no code.
        unsafe { libc::signal(signal.as_raw(), libc::SIG_DFL) };
        let mut child = stalled(&scratch, "ulimit -n 64");
        assert_eq!(hidden_files(&scratch), 100);
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(signal.as_raw()));
        assert_untouched(&scratch);
    }
}

#[test]
fn an_ignored_signal_stays_ignored() {
    let scratch = scratch(100_000);
    let child = stalled(&scratch, "trap '' HUP");
    kill_process(Pid::from_child(&child), Signal::HUP).unwrap();
    assert!(child.wait_with_output().unwrap().status.success());
    assert!(scratch.read("old.tsv") == scratch.read("in.tsv"));
}

#[test]
fn sigkill_leaves_only_empty_folders() {
    let scratch = scratch(100_000);
    let mut child = stalled(&scratch, "ulimit -Sn 64");
    child.kill().unwrap();
    child.wait().unwrap();
    scratch.shell("rmdir by/* by").text();
    assert_untouched(&scratch);
}

#[test]
fn an_input_that_changes_is_an_error() {
    for how in ["grew", "shrank", "was modified"] {
        let scratch = scratch(800_000);
        let mut child = start(&scratch, ":", r#"'tee "old.tsv"' in.tsv --memory 32M --threads 1"#);
        // The run can now get no further than the pipe holds.
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let mut input = fs::File::options().write(true).append(how == "grew").open(scratch.path("in.tsv")).unwrap();
        if how == "shrank" { input.set_len(10 << 20) } else { input.write_all(b"1\t2\t3\n") }.unwrap();
        let output = child.wait_with_output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains(&format!("in.tsv: it {how}")), "{message}");
        assert_untouched(&scratch);
    }
}

#[test]
fn the_output_may_be_the_input() {
    let scratch = scratch(50_000);
    scratch.gaul(&["assert id < 49000", "in.tsv", "-o", "in.tsv"], "").fails(1, &["49000"]);
    assert!(scratch.read("in.tsv") == table(50_000));
    scratch.gaul(&["filter id < 40000", "in.tsv", "-o", "in.tsv"], "").text();
    assert!(scratch.read("in.tsv") == table(40_000));
    assert_untouched(&scratch);
}

#[test]
fn a_slow_reader_holds_the_run_back() {
    let scratch = scratch(200_000);
    let mut child = start(&scratch, ":", "'set kind = pad_left(kind, 600)' in.tsv --memory 64M --threads 64");
    let (mut stdout, mut total, mut peak) = (child.stdout.take().unwrap(), 0, 0);
    while let count @ 1.. = std::io::copy(&mut (&mut stdout).take(4 << 20), &mut std::io::sink()).unwrap() {
        total += count;
        std::thread::sleep(std::time::Duration::from_millis(20));
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        peak = kibibytes.map_or(peak, |number| number.trim().parse().unwrap());
    }
    assert!(child.wait().unwrap().success() && total > 120_000_000);
    assert!((1..64 << 10).contains(&peak), "{peak}K");
}

#[test]
fn limits_on_data_are_named() {
    let small = |from, input: String| gaul(&["", "--from", from, "--memory", "64M"], input);
    small("tsv", format!("a\tb\n1\t{}\n", "x".repeat(20 << 20))).fails(1, &["line 2", "longer than", "--memory"]);
    small("tsv", "a\t".repeat(200_000) + "a\n").fails(1, &["200001 columns", "--memory"]);
    let wide = Scratch::new();
    wide.file("wide.tsv", (0..20_000).map(|column| format!("c{column}")).collect::<Vec<_>>().join("\t"));
    let join = [r#"join "wide.tsv" on c0"#, "wide.tsv", "--memory", "64M"];
    wide.gaul(&join, "").fails(1, &["40000 columns in all", "--memory"]);
    small("jsonl", r#"{"a":"#.repeat(5000) + "1" + &"}".repeat(5000)).fails(1, &["nested more than 100"]);
    let keys: Vec<String> = (0..40_000).map(|key| format!(r#""k{key}":1"#)).collect();
    small("jsonl", format!("{{{}}}\n", keys.join(","))).fails(1, &["more than 32768 different keys"]);
    let values: String = (0..200_001).map(|value| format!("{value}\n")).collect();
    gaul(&["pivot count() column a", "--from", "tsv"], format!("a\n{values}")).fails(1, &["limit of 200000"]);
}

#[test]
fn limits_on_scripts_are_named() {
    let doubling = (1..40).map(|level| format!("fn f{level}(x) = f{0}(x) + f{0}(x + 1);", level - 1));
    let cases = [
        (" ".repeat((16 << 20) + 1), "limit of 16 MiB"),
        ("skip 0 | ".repeat(2001) + "count", "limit of 2000"),
        (format!("set b = {}a{}", "(".repeat(5000), ")".repeat(5000)), "limit of 64"),
        (format!("set b = a{}", " + a".repeat(5000)), "limit of 500"),
        (format!("fn f0(x) = x; {} set b = f39(a)", doubling.collect::<String>()), "limit of 5000000"),
        (format!(r#"rename a -> a{} | renest by "_""#, "_a".repeat(200)), "100"),
    ];
    for (script, limit) in cases {
        Scratch::new().file("script", script).gaul(&["-f", "script", "--from", "tsv"], "a\n1\n").fails(2, &[limit]);
    }
    gaul(&["", "--memory", "1M"], "").fails(2, &["32M"]);
    gaul(&["", "--threads", "5000"], "").fails(2, &["4096"]);
}
