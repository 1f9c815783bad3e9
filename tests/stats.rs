//! `--stats` and progress, through the real binary.

mod common;

use common::{Outcome, Scratch, gaul};
use serde_json::{Value, json};

const IN_MEMORY: &[&str] = &["--threads", "3", "--memory", "256M"];
const SPILLING: &[&str] = &["--threads", "3", "--memory", "256M", "--force-spill", "8K"];

fn table(header: &str, rows: impl Iterator<Item = String>) -> String {
    std::iter::once(header.to_owned()).chain(rows).map(|row| row + "\n").collect()
}

/// The report of a run that has succeeded.
fn report(outcome: &Outcome) -> Value {
    outcome.text();
    serde_json::from_str(outcome.stderr.lines().last().unwrap()).unwrap()
}

fn stats(scratch: &Scratch, arguments: &[&str], mode: &[&str]) -> Value {
    report(&scratch.gaul(&[arguments, mode, &["--stats=json"]].concat(), ""))
}

fn join_counts(report: &Value) -> [u64; 4] {
    ["left_rows", "unmatched_left", "right_rows", "unmatched_right"]
        .map(|key| report["joins"][0][key].as_u64().unwrap())
}

#[test]
fn every_input_and_output_has_its_rows() {
    let scratch = Scratch::new();
    scratch.file("a.tsv", table("n\tk", (0..5000).map(|n| format!("{n}\t{}", n % 3))));
    let script = r#"input | assert n < 4000 else write "bad.tsv" | assert n >= 0 else write "none.tsv" | sort k;
                    input | filter n < 30 | write f"parts/{k}.tsv";
                    input | group by k | write "groups.jsonl""#;
    for mode in [IN_MEMORY, SPILLING] {
        let report = stats(&scratch, &[script, "a.tsv"], mode);
        assert_eq!(report["inputs"], json!([{"name": "a.tsv", "rows": 5000}]));
        let outputs = report["outputs"].as_array().unwrap();
        assert_eq!(outputs.iter().map(|output| &output["rows"]).collect::<Vec<_>>(), [1000, 0, 30, 3, 4000]);
        assert_eq!([&outputs[0]["name"], &outputs[4]["name"]], ["bad.tsv", "standard output"]);
        assert_eq!(report["spilled_bytes"] != 0, mode == SPILLING);
        assert!(report["passes"].as_array().unwrap().iter().any(|pass| pass["name"] == "read a.tsv for `sort`"));
        assert_eq!(report["memory"], json!({"value": 256 << 20, "reason": "as asked"}));
        assert!((1 << 20..256 << 20).contains(&report["peak_memory_bytes"].as_u64().unwrap()));
    }
}

#[test]
fn every_kind_of_join_counts_what_it_did_not_match() {
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(7));
    // Key 0 is too large for one batch, and key 1 stands for a missing one.
    let mut side = |rows, keys| -> Vec<(u32, u32)> {
        (0..rows).map(|row| (if row % 4 == 0 { 0 } else { random.u32(1..keys) }, random.u32(..1000))).collect()
    };
    let (left, right) = (side(600, 200), side(1200, 400));
    let row = |&(key, value): &(u32, u32)| if key == 1 { format!("\t{value}") } else { format!("{key}\t{value}") };
    scratch.file("l.tsv", table("k\ta", left.iter().map(row))).file("r.tsv", table("k\tb", right.iter().map(row)));
    for (condition, gap) in [("", None), ("where a > b + 500", Some(500))] {
        let meets = |l: &(u32, u32), r: &(u32, u32)| l.0 == r.0 && l.0 != 1 && gap.is_none_or(|gap| l.1 > r.1 + gap);
        let alone_left = left.iter().filter(|l| !right.iter().any(|r| meets(l, r))).count() as u64;
        let alone_right = right.iter().filter(|r| !left.iter().any(|l| meets(l, r))).count() as u64;
        for kind in ["inner", "left", "right", "full", "semi", "anti"] {
            let step = format!("join {kind} \"r.tsv\" on k {condition}");
            for (mode, method) in [(IN_MEMORY, "table"), (SPILLING, "sort")] {
                let report = stats(&scratch, &[&format!("{step} | count"), "l.tsv"], mode);
                assert_eq!(join_counts(&report), [600, alone_left, 1200, alone_right], "{step} by {method}");
                assert_eq!([&report["joins"][0]["step"], &report["joins"][0]["method"]], [step.trim(), method]);
            }
        }
    }
    assert_eq!(stats(&scratch, &["set all = sum(a) by k", "l.tsv"], IN_MEMORY)["joins"], json!([]));
}

#[test]
fn rows_count_once_when_a_late_value_widens_a_type() {
    let scratch = Scratch::new();
    let row = |n| format!("{}\t{n}{}\t{:40}", n / 1000, if n == 40_000 { ".5" } else { "" }, "padding");
    scratch.file("a.tsv", table("k\tn\ttext", (0..80_000).map(row)));
    scratch.file("r.tsv", table("k\tb", [1, 70, 99].into_iter().map(|key| format!("{key}\tx"))));
    for (tail, [restarts, resumptions]) in [("", [0, 1]), ("| sort n", [1, 0])] {
        let script = format!(r#"set m = n + 1 | join left "r.tsv" on k {tail}"#);
        let report = stats(&scratch, &[&script, "a.tsv", "-o", "out.tsv"], IN_MEMORY);
        assert_eq!([&report["restarts"], &report["resumptions"]], [restarts, resumptions], "{script}");
        assert_eq!(report["inputs"], json!([{"name": "a.tsv", "rows": 80_000}, {"name": "r.tsv", "rows": 3}]));
        assert_eq!(report["outputs"], json!([{"name": "out.tsv", "rows": 80_000}]));
        assert_eq!(join_counts(&report), [80_000, 78_000, 3, 1]);
    }
}

#[test]
fn the_summary_is_text_on_standard_error_and_only_when_asked_for() {
    let outcome = gaul(&["--stats", "filter n > 1"], "n\n1\n2\n3\n");
    assert_eq!(outcome.text(), "n\n2\n3\n");
    for line in
        ["rows in: 3 (standard input)\nrows out: 2 (standard output)\npass 1: ", "\nspilled: 0 B\n", "\nthreads: "]
    {
        assert!(outcome.stderr.contains(line), "{}", outcome.stderr);
    }
    assert_eq!(gaul(&["filter n > 1"], "n\n1\n").stderr, "");
    gaul(&["--stats=xml", ""], "").fails(2, &["json"]);
}

#[test]
fn progress_has_a_line_for_each_pass_and_counts_the_bytes_of_all_files() {
    let scratch = Scratch::new();
    scratch.file("a.tsv", "n\tm\n2\t0\n").file("b.tsv", "n\tm\n1\t0\n");
    let outcome = scratch.gaul(&["--progress", "sort n", "a.tsv", "b.tsv"], "");
    assert_eq!(outcome.text(), "n\tm\n1\t0\n2\t0\n");
    let lines: Vec<_> = outcome.stderr.lines().filter_map(|line| Some(line.split_once(" in ")?.0)).collect();
    let expected = [
        "progress: pass 1 (read a.tsv and b.tsv for `sort`): ended after 16 B",
        "progress: pass 2 (merge for `sort`): ended after 1 task",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn a_terminal_gets_a_bar_that_is_gone_before_the_rows_come() {
    let scratch = Scratch::new();
    scratch.file("a.tsv", table("n\ttext", (0..40_000).map(|n| format!("{n}\t{:60}", "padding"))));
    // The pipe stays open until the bar has been seen, or for a minute.
    let feed = "cat a.tsv; for _ in $(seq 600); do grep -q pass screen && break; sleep 0.1; done";
    scratch.file("run.sh", format!("({feed}) | gaul count"));
    let screen = scratch.shell("TERM=xterm script -qefc 'stty cols 100 rows 24; bash run.sh' screen").text();
    let (bar, rest) = screen.rsplit_once("\x1b[2K").unwrap();
    assert!(bar.contains("iB/s | pass 1: read standard input for `count`"), "{bar:?}");
    assert_eq!(rest, "_count\r\n 40000\r\n");
}

#[test]
fn the_spill_does_not_leap_when_runs_become_too_many_for_one_merge() {
    let scratch = Scratch::new();
    let sizes = [12, 14, 16, 18, 20, 22].map(|thousands| {
        let rows = (0..thousands * 1000).map(|n| format!("{}\t{}", n * 7919 % 10007, "x".repeat(90)));
        scratch.file("a.tsv", table("k\tv", rows));
        let report = stats(&scratch, &["sort k", "a.tsv"], &["--threads", "1", "--force-spill", "16K"]);
        (report["spilled_bytes"].as_u64().unwrap(), report.to_string().contains("longer"))
    });
    let [(_, do_fewest_merge_early), .., (_, do_most_merge_early)] = sizes;
    assert!(!do_fewest_merge_early && do_most_merge_early);
    assert!(sizes.array_windows().all(|[before, after]| after.0 - before.0 < 4 * 200_000), "{sizes:?}");
}

#[test]
fn what_the_rows_of_a_group_have_in_common_is_spilled_once() {
    let scratch = Scratch::new();
    // A few rows are too long for the compression, and stand between the others as they are.
    let row = |n: u64| format!("ENSG{:020}\t{n}\t{}", n * 7919 % 11, "x".repeat(if n % 997 == 5 { 300 } else { 1 }));
    let input = table("gene\tn\tnote", (0..30_000).map(row));
    scratch.file("a.tsv", &input);
    let arguments = ["group by gene", "a.tsv", "--to", "jsonl", "--stats=json", "--threads", "2"];
    let wanted = scratch.gaul(&arguments, "").text();
    assert_eq!(wanted.matches("\"note\"").count(), 30_000);
    for (work, most) in [("256K", input.len() * 2 / 3), ("8K", 8 * input.len())] {
        let spilling = scratch.gaul(&[&arguments[..], &["--force-spill", work]].concat(), "");
        assert!(spilling.text() == wanted, "in {work}");
        let spilled = report(&spilling)["spilled_bytes"].as_u64().unwrap() as usize;
        assert!((1..most).contains(&spilled), "{spilled} bytes in {work}");
    }
}
