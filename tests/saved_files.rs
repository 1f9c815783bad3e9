//! Files as people and spreadsheets save them: each is read rightly, or the message names the cause.

mod common;

use common::{Scratch, gaul};

#[test]
fn a_name_answers_without_the_spaces_around_it() {
    assert_eq!(gaul(&["filter n > 1"], "id \tn \na\t1\nb\t2\n").text(), "id \tn \nb\t2\n");
    assert_eq!(gaul(&["retain n"], "n \tn\n1\t2\n").text(), "n\n2\n");
    gaul(&["retain n"], "n \t n\n1\t2\n").fails(2, &["no field `n`"]);
}

#[test]
fn a_space_after_every_separator_is_part_of_the_separator() {
    let padded = "id, n, note\na, 1, \"x\"\nb, 2, y z\nc, 3, \"p, q\"\n";
    assert_eq!(gaul(&["set n = n * 2"], padded).text(), "id,n,note\na,2,x\nb,4,y z\nc,6,\"p, q\"\n");
    assert_eq!(gaul(&["", "--sep", ","], "id, n\na, 1\n").text(), "id, n\na, 1\n");
    assert_eq!(gaul(&[""], "id,n\na, 1\n").text(), "id,n\na, 1\n");
}

#[test]
fn what_may_not_be_meant_is_kept_and_noted() {
    let files = [
        ("t.csv", "id,n\na,1\nb,2\nTotal,3\n", "`filter @1 != \"Total\"`"),
        ("t.csv", "id,n\na,1\n,\n", "rows of empty cells"),
        ("t.tsv", "id;n\na;1\n", "--sep ';'"),
    ];
    for (name, content, note) in files {
        let outcome = Scratch::new().file(name, content).gaul(&["", name], "");
        assert_eq!(outcome.text(), content);
        assert!(outcome.stderr.contains(note), "{content:?}: {}", outcome.stderr);
    }
    assert_eq!(gaul(&[""], "id,n\nTotal,1\n,\nb,2\n").stderr, "");
}

#[test]
fn a_cell_that_is_nearly_a_number_gets_its_remedy() {
    let cells =
        [("1,5", "--decimal"), ("1,200", "thousands"), ("1.234,5", "grouped"), (" 12", "trim"), ("n/a", "--missing")];
    for (cell, remedy) in cells {
        gaul(&["aggregate sum(n)"], format!("id\tn\na\t7\nb\t{cell}\n")).fails(2, &[cell, remedy]);
    }
}

#[test]
fn a_date_is_read_unless_it_is_ambiguous() {
    assert_eq!(
        gaul(&["set d = date(d)"], "n\td\n1\t3 Feb 2021\n2\t2021/02/03\n").text(),
        "n\td\n1\t2021-02-03\n2\t2021-02-03\n"
    );
    gaul(&["set d = date(d)"], "n\td\n1\t02/03/2021\n").fails(1, &["line 2", "02/03/2021", "format"]);
}

#[test]
fn an_array_over_several_lines_is_a_stream_even_in_a_jsonl_file() {
    let read = |content| Scratch::new().file("t.jsonl", content).gaul(&["count", "t.jsonl", "--to", "tsv"], "").text();
    assert_eq!(read("[\n {\"a\": 1},\n {\"a\": 2},\n {\"a\": 3}\n]\n"), "_count\n3\n");
    assert_eq!(read("[{\"a\": 1}, {\"a\": 2}]\n[{\"a\": 3}]\n"), "_count\n2\n");
}

#[test]
fn a_first_line_that_is_no_header_is_skipped_or_doubted() {
    assert_eq!(
        gaul(&["sort p", "--to", "jsonl"], "sep=;\r\ngene;p\r\nA;1,5\r\n").text(),
        "{\"gene\":\"A\",\"p\":1.5}\n"
    );
    assert!(gaul(&["count"], "rs1\t5\nrs2\t6\n").stderr.contains("--no-header"));
    gaul(&["aggregate sum(n)"], "gene;n\nA;1.234\nB;2,5\n").fails(2, &["\"2,5\""]);
}
