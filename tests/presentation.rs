//! Results for people: on a terminal, and from `--describe`.

mod common;

use std::io::Read;
use std::process::Command;

use common::{Scratch, gaul};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

fn on_terminal(arguments: &[&str], input: &str) -> String {
    let (scratch, screen) = (Scratch::new(), openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
    grantpt(&screen).and_then(|()| unlockpt(&screen)).unwrap();
    let terminal = std::fs::File::options().write(true).open(ptsname(&screen, Vec::new()).unwrap().to_str().unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_gaul"));
    command.args(arguments).arg(scratch.file("in", input).path("in")).stdout(terminal.unwrap());
    assert!(command.status().unwrap().success());
    drop(command);
    let mut shown = Vec::new();
    // A terminal that has been closed ends with an error.
    let _ = std::fs::File::from(screen).read_to_end(&mut shown);
    String::from_utf8(shown).unwrap().replace("\r\n", "\n")
}

#[test]
fn a_terminal_gets_aligned_and_harmless_text_and_a_pipe_does_not() {
    let table = "gene\tn\nTP53\t7\n\u{1b}[2J\t120\n";
    assert_eq!(on_terminal(&[""], table), "gene         n\nTP53         7\n\\u{1b}[2J  120\n");
    assert_eq!(gaul(&[""], table).text(), table);
    assert_eq!(on_terminal(&["head 1", "--to", "csv"], table), "gene,n\nTP53,7\n");

    let nested = "{\"a\":{\"p\":1.50,\"l\":[1,2]},\"e\":[{\"t\":\"\\\\\\\"{,\u{9b}\"}]}\n";
    let wanted = "{\n  \"a\": {\n    \"p\": 1.50,\n    \"l\": [1, 2]\n  },\n  \"e\": [\n    {\n      \"t\": \"\\\\\\\"{,\\u009b\"\n    }\n  ]\n}\n";
    assert_eq!(on_terminal(&[""], nested), wanted);
}

#[test]
fn an_aligned_table_keeps_its_first_rows_when_a_type_widens() {
    let table = format!("n\tnote\n{}2.5\tlast\n", format!("1\t{}\n", "x".repeat(300)).repeat(4500));
    let scratch = Scratch::new();
    scratch.file("in.tsv", &table).gaul(&["filter n > 0", "in.tsv", "--to", "table", "-o", "out"], "").text();
    assert_eq!(scratch.read("out").lines().count(), 4502);
    assert_eq!(gaul(&["filter n > 0", "--to", "table"], &table).text(), scratch.read("out"));
}

#[test]
fn a_profile_covers_the_whole_input() {
    let row = |n: usize| format!("{n}\t{}\t{}\n", ["a", "a", "b", ""][n % 4], if n == 199_999 { "high" } else { "5" });
    let table = format!("id\tkind\tlate\n{}", (0..200_000).map(row).collect::<String>());
    let words = |text: String| {
        text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect::<Vec<_>>()
    };
    let profile = words(gaul(&["--describe"], &table).text());
    assert_eq!(profile[0], "rows: 200,000");
    assert_eq!(
        profile[2..],
        [
            "id int 0% many 0 199999 ████████",
            "kind text 25% 2 a b a (67%), b (33%)",
            "late text 0% 2 5 high █······▁ 5 (>99%)"
        ]
    );
    let scratch = Scratch::new();
    assert_eq!(
        words(scratch.file("in.tsv", &table).gaul(&["--describe", "in.tsv", "--threads", "1"], "").text()),
        profile
    );
    assert_eq!(words(scratch.gaul(&["--describe", "head 3", "in.tsv"], "").text())[0], "rows: 3");

    let long = "x".repeat(100);
    let close =
        format!("p\tat\tlong\n1e-350\t2020-01-01T10:00:00+05:00\t{long}\n1e-400\t2020-01-01T09:00:00Z\t{long}\n");
    let close = words(gaul(&["--describe"], close).text());
    assert_eq!(
        close[2..4],
        ["p float 0% 2 1e-400 1e-350", "at datetime 0% 2 2020-01-01T10:00:00+05:00 2020-01-01T09:00:00Z"]
    );
    assert!(close[4].starts_with("long text 0% 1 "), "{}", close[4]);

    let nested = words(gaul(&["--describe"], "{\"a\":[{\"b\":-1e308},{\"b\":1e308},{}]}").text());
    assert_eq!(nested[2], "a[].b float 33% 2 -1e308 1e308 █······█");
}
