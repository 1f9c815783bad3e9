//! Inputs whose last rows contradict the sample give what inference over the whole input would.
//!
//! Every row has a padding. The oracle is the same run with a short one, which puts the odd row inside the sample.

mod common;

use common::{Outcome, Scratch};

const ROWS: usize = 1500;
const ODD_ROW: usize = ROWS - 3;
const LONG_PADDING: usize = 1000;

/// The values of the field `v`: `usual` in turn, and `odd` once. In JSON, what follows `v` too.
struct Input {
    format: &'static str,
    usual: &'static [&'static str],
    odd: &'static str,
    /// What a message shows of the odd row.
    shown: &'static str,
}

const fn table(usual: &'static [&'static str], odd: &'static str) -> Input {
    Input { format: "tsv", usual, odd, shown: odd }
}

const fn json(usual: &'static [&'static str], odd: &'static str, shown: &'static str) -> Input {
    Input { format: "jsonl", usual, odd, shown }
}

const INPUTS: &[Input] = &[
    table(&["10", "9", "7", ""], "2.5"),
    table(&["10", "9", "7"], "late"),
    table(&["10", "NA", "7", ""], "late"),
    table(&["1.50", "2e1", "7"], "late"),
    table(&["", "NA"], "42"),
    table(&["", "NA"], "late"),
    table(&[""], "late"),
    table(&["2021-02-03", "2020-12-25"], "late"),
    table(&["2021-02-03", "NA"], "2021-02-03T04:05:06"),
    table(&["2021-02-03 04:05:06", "2021-02-03T04:05:06.50Z", "2021-02-03"], "late"),
    table(&["true", "FALSE"], "late"),
    table(&["10", "9", "7"], "007"),
    json(&["10", "9", "7"], r#"7,"late":1"#, "late"),
    json(&["10", "9", "null"], "2.5", "2.5"),
    json(&["10", "9", "7"], r#""late""#, "late"),
    json(&["null"], r#""late""#, "late"),
    json(&["null"], r#"{"late":1}"#, "late"),
    json(&["10", "9"], "[42,43]", "42"),
    json(&[r#"{"a":1}"#, r#"{"a":2}"#], r#"{"a":1,"late":2}"#, "late"),
    json(&[r#"{"a":1}"#, r#"{"a":2}"#], r#"{"a":"late"}"#, "late"),
    json(&[r#"[{"a":1}]"#, "[]"], r#"[{"a":1},{"late":2}]"#, "late"),
];

const PIPELINES: &[&str] = &[
    "",
    "remove v",
    "filter v != 7",
    "filter v == \"NA\" or id % 2 == 0",
    "filter id % 2 == 1",
    "set w = v",
    "set w = v + 1",
    "set w = f\"<{v}>\"",
    "set w = v is missing",
    "filter v is present",
    "set w = v ?? 0",
    "set w = to_json(v)",
    "sort v",
    "sort id desc",
    "sort v desc | head 5",
    "count by v",
    "aggregate least = min(v), most = max(v), n = count(v) by k",
    "distinct by v",
    "retain k, v | distinct",
    "join left \"side.tsv\" on v",
    "join \"side.tsv\" on k = name",
    "join left \"side.tsv\" as side on v = code",
    "read \"side.tsv\" | join input as big on v",
    "read \"side.tsv\" | join input as big on name = k",
    "union \"side.tsv\"",
    "read \"side.tsv\" | union input",
    "tee \"extra.jsonl\" | retain id, pad",
    "index as n",
    "head 1499",
    "tail 5",
    "pivot count() rows k column v",
    "pivot last(v) column k",
    "input | retain id, v | write \"extra.jsonl\"; input | filter id % 3 == 1",
];

#[derive(Clone, Copy, Debug)]
struct Case {
    input: usize,
    pipeline: &'static str,
    to: &'static str,
    is_piped: bool,
    has_output_file: bool,
}

impl Input {
    fn text(&self, rows: usize, padding: &str) -> String {
        let row = |id: usize| {
            let (v, k) =
                (if id == ODD_ROW { self.odd } else { self.usual[id % self.usual.len()] }, ["a", "b", "c"][id % 3]);
            match self.format {
                "tsv" => format!("{id}\t{k}\t{padding}\t{v}\n"),
                _ => format!("{{\"id\":{id},\"k\":\"{k}\",\"pad\":\"{padding}\",\"v\":{v}}}\n"),
            }
        };
        let header = if self.format == "tsv" { "id\tk\tpad\tv\n" } else { "" };
        std::iter::once(header.to_owned()).chain((0..rows).map(row)).collect()
    }

    fn odd_line(&self) -> usize {
        ODD_ROW + 1 + usize::from(self.format == "tsv")
    }
}

/// The outcome, then the result and the extra file with the padding cut short.
fn run(case: Case, rows: usize, padding: usize) -> (Outcome, [String; 2]) {
    let (input, scratch, padding) = (&INPUTS[case.input], Scratch::new(), "~".repeat(padding));
    let (text, name) = (input.text(rows, &padding), format!("in.{}", input.format));
    scratch.file("side.tsv", "v\tname\tcode\n7\ta\t7.0\n10\tb\t10\n42\tc\tX\n");
    let mut arguments = vec![case.pipeline, "--to", case.to, "--from", input.format];
    if case.has_output_file {
        arguments.extend(["-o", "out"]);
    }
    if !case.is_piped {
        scratch.file(&name, &text);
        arguments.push(&name);
    }
    let outcome = scratch.gaul(&arguments, if case.is_piped { text.as_str() } else { "" });
    let read = |name| std::fs::read_to_string(scratch.path(name)).unwrap_or_default();
    let result = if case.has_output_file { read("out") } else { String::from_utf8_lossy(&outcome.stdout).into_owned() };
    (outcome, [result, read("extra.jsonl")].map(|text| text.replace(&padding, "~")))
}

fn problem(case: Case) -> Option<String> {
    let ((oracle, expected), (outcome, found)) = (run(case, ROWS, 1), run(case, ROWS, LONG_PADDING));
    let said = outcome.stderr.replace('~', "");
    if said.contains("internal error") || !matches!(outcome.status, Some(0..=2)) {
        return Some(format!("crashed: {said}"));
    }
    if oracle.status != Some(0) {
        return (outcome.status == Some(0)).then(|| format!("succeeded, but the oracle says {}", oracle.stderr));
    }
    if outcome.status == Some(0) {
        let lines = |texts: &[String; 2]| texts.concat().lines().map(str::to_owned).collect::<Vec<_>>();
        let difference = || lines(&expected).into_iter().zip(lines(&found)).find(|(one, other)| one != other);
        return (found != expected).then(|| format!("differs from the oracle: {:?}", difference()));
    }
    let (input, (before, earlier)) = (&INPUTS[case.input], run(case, ODD_ROW, 1));
    // A pipeline that the sample's types rule out is refused before a pipe is read on.
    if case.is_piped && before.status == Some(2) && outcome.status == Some(2) {
        return None;
    }
    let adds_last_rows = |added: &str| added.lines().count() <= ROWS - ODD_ROW;
    let would_change =
        expected.iter().zip(&earlier).any(|(all, earlier)| !all.strip_prefix(earlier).is_some_and(adds_last_rows));
    let is_wide = ["sort", "count", "aggregate", "distinct", "pivot"].iter().any(|step| case.pipeline.contains(step));
    // Whether a marker, once it is text, or a bool or a float would match other rows depends on the other side.
    let is_plain_key = input.usual.iter().all(|value| value.parse::<i64>().is_ok());
    let could_change = would_change || (case.pipeline.contains("on v") && !is_plain_key);
    if !case.is_piped || !could_change || is_wide {
        return Some(format!("stopped needlessly: {said}"));
    }
    let words = [&format!("line {}", input.odd_line()), input.shown, "--types"];
    (outcome.status != Some(1) || !words.iter().all(|word| said.contains(word)))
        .then(|| format!("stopped badly: {said}"))
}

fn cases() -> Vec<Case> {
    let ways = |(input, pipeline)| {
        (0..8).map(move |way| Case {
            input,
            pipeline,
            to: ["tsv", "jsonl"][way & 1],
            is_piped: way & 2 != 0,
            has_output_file: way & 4 != 0,
        })
    };
    (0..INPUTS.len())
        .flat_map(|input| PIPELINES.iter().map(move |&pipeline| (input, pipeline)))
        .flat_map(ways)
        .collect()
}

fn check(cases: &[Case]) {
    let described = |&case: &Case| {
        let Input { usual, odd, .. } = INPUTS[case.input];
        problem(case).map(|problem| format!("{usual:?} then {odd}: {case:?}\n    {problem}"))
    };
    let problems: Vec<String> = cases.iter().filter_map(described).collect();
    assert!(problems.is_empty(), "{} of {} cases:\n{}", problems.len(), cases.len(), problems.join("\n"));
}

#[test]
fn some_combinations_agree_with_whole_inference() {
    check(&fastrand::Rng::with_seed(1).choose_multiple(cases(), 100));
}

#[test]
fn a_widening_that_changes_no_earlier_row_stops_nothing() {
    let is_wanted = |case: &Case| {
        let Input { usual, odd, .. } = INPUTS[case.input];
        let is_telling = match case.pipeline {
            "" | "set w = to_json(v)" | "filter v != 7" => usual[0].starts_with("2021"),
            pipeline => pipeline.starts_with("join left") && case.is_piped && usual == ["10", "9", "7"],
        };
        is_telling && odd == "late" && !case.has_output_file
    };
    check(&cases().into_iter().filter(is_wanted).collect::<Vec<_>>());
}

#[test]
fn a_key_that_becomes_a_float_meets_text_by_value_in_the_earlier_rows_too() {
    check(&cases().into_iter().filter(|case| case.input == 0 && case.pipeline.ends_with("code")).collect::<Vec<_>>());
}

#[test]
#[ignore = "takes minutes"]
fn all_combinations_agree_with_whole_inference() {
    check(&cases());
}
