//! Inputs larger than the sample: contradictions, pipes and several files.

use super::super::{Change, locations};
use super::*;
use crate::data::Kind;
use crate::error::Signal;

/// Rows of about 200 bytes, of which the sample has some 5,500.
const ROWS: usize = 12_000;

fn table(cell: impl Fn(usize) -> &'static str) -> String {
    let padding = "x".repeat(190);
    std::iter::once("id\tn\tpad\n".to_owned())
        .chain((0..ROWS).map(|row| format!("{row}\t{}\t{padding}\n", cell(row))))
        .collect()
}

fn json_lines(fields: impl Fn(usize) -> &'static str) -> String {
    (0..ROWS).map(|row| format!("{{\"id\":{row},\"pad\":\"{}\"{}}}\n", "x".repeat(180), fields(row))).collect()
}

/// Widens and resumes to the end, and gives the changes and the first contradiction.
fn scan_through(opened: &Opened, checked: &[usize], first_line: usize) -> (Vec<Change>, String) {
    let (mut all, mut changes) = (Scanned::default(), Vec::new());
    loop {
        let scanned = opened.scan(Asked { checked, keep: false, resume: !changes.is_empty() });
        all.rows.extend(scanned.rows);
        all.places.extend(scanned.places);
        let Some(error) = scanned.error else { break };
        assert_eq!(error.signal(), Some(Signal::Contradiction), "{error}");
        all.error.get_or_insert(error);
        changes.extend(opened.dataset.widen().unwrap());
    }
    assert_eq!(all.rows.len(), ROWS);
    for (row, (text, place)) in all.rows.iter().zip(&all.places).enumerate() {
        assert!(text.starts_with(&format!("{{id:{row},")) && place.ends_with(&format!(" {}", row + first_line)));
    }
    (changes, all.error.map(|error| error.to_string()).unwrap_or_default())
}

#[test]
fn a_table_resumes_from_each_contradiction() {
    let content = table(|row| match row {
        7000 => "0.5",
        8500 => "NA",
        11_000 => "<LOD",
        _ => "1",
    });
    let (piped, _reader) = pipe(content.clone());
    for location in [file("t", &content), piped] {
        let opened = open(vec![location], &ReadOptions::default()).unwrap();
        assert!(!opened.dataset.is_settled());
        let (changes, message) = scan_through(&opened, &[1], 2);
        let change = |from, to, saw_marker| Change::Column { column: 1, from, to, saw_marker };
        assert_eq!(changes, [change(Kind::Int, Kind::Float, false), change(Kind::Float, Kind::Text, true)]);
        assert_mentions(&message, &["line 7002", "\"0.5\"", "--types 'n:float'"]);
        assert_eq!(opened.dataset.is_replayable(), !opened.dataset.is_pipe());
    }
    assert_eq!(scan_through(&open_file("t", &content), &[0], 2).0, []);
}

#[test]
fn a_late_list_is_a_contradiction() {
    let content = table(|row| if row == 9000 { "1,2" } else { "1" });
    let opened = open(vec![file("t", content)], &options(|o| o.lists = Some(",".into()))).unwrap();
    let (changes, message) = scan_through(&opened, &[], 2);
    assert_eq!(changes, [Change::Structure]);
    assert_mentions(&message, &["--types 'n:[int]'"]);
}

#[test]
fn json_resumes_from_late_keys_and_kinds() {
    let content = json_lines(|row| match row {
        7000 => ",\"p\":[{\"flag\":1}]",
        9000 => ",\"p\":[{\"flag\":\"low\"}]",
        _ => "",
    });
    let (piped, _reader) = pipe(content.clone());
    let opened = open(vec![piped], &ReadOptions::default()).unwrap();
    assert!(opened.dataset.has_open_schema());
    let (changes, message) = scan_through(&opened, &[], 1);
    assert_eq!(changes, [Change::JsonKey, Change::JsonKind]);
    assert_mentions(&message, &["line 7001", "--types 'p:[{flag: int}]'"]);

    let settled = open_file("t", &content);
    settled.dataset.settle(&settled.resources).unwrap();
    assert_eq!((settled.schema(), settled.dataset.has_open_schema()), (opened.schema(), false));
    let declared = open(vec![file("t", &content)], &types("p:[{flag: (int|text)}]")).unwrap();
    assert_eq!(scan_through(&declared, &[], 1).0, []);
}

#[test]
fn a_kept_pipe_is_replayed_from_memory_and_from_disk() {
    let content = table(|row| if row == 7000 { "x" } else { "1" });
    let expected = open_file("t", &content).rows();
    for is_store_full in [false, true] {
        let (piped, _reader) = pipe(content.clone());
        let opened = open(vec![piped], &ReadOptions::default()).unwrap();
        let store = &opened.resources.store;
        let _taken = is_store_full.then(|| store.reserve(store.free(), 0));
        assert!(opened.scan(Asked { checked: &[1], keep: true, resume: false }).error.is_some());
        opened.dataset.settle(&opened.resources).unwrap();
        assert_eq!(opened.schema(), "{id: int, n: text, pad: text}");
        assert!(opened.rows() == expected && opened.rows() == expected);
    }
}

#[test]
fn settling_reports_the_first_fault() {
    let opened = open_file("t", table(|row| if row >= 9000 && row % 500 == 0 { "1\t2" } else { "1" }));
    assert_mentions(&opened.dataset.settle(&opened.resources).unwrap_err().to_string(), &["t line 9002"]);
}

#[test]
fn long_records_are_read_up_to_the_limit() {
    let long = |size: usize| format!("a,b\n1,x\n2,\"{}\"\n3,y\n", "long line\n".repeat(size / 10));
    let opened = open_file("t.csv", long(MIB));
    assert_eq!(opened.scan(Asked::default()).places[2], format!("t.csv line {}", 4 + MIB / 10));
    assert_mentions(&failure("t.csv", long(opened.resources.record_limit + MIB)), &["t.csv line 3", "--memory"]);
}

#[test]
fn blank_rows_and_skipped_lines_may_span_blocks() {
    let scanned =
        open_file("t.tsv", format!("x\n1\n{}2\n{}", "\n".repeat(300_000), "\n".repeat(300_000))).scan(Asked::default());
    assert_eq!((scanned.rows.len(), scanned.places[300_001].as_str()), (300_002, "t.tsv line 300003"));
    let skipping = options(|o| o.skip = 100_000);
    let opened = open(vec![file("t", format!("{}a,b\r1,2\r", "junk\r".repeat(100_000)))], &skipping).unwrap();
    assert_eq!(opened.scan(Asked::default()).places, ["t line 100002"]);
}

#[test]
fn files_are_stacked_by_name() {
    let files = [("dir/a.tsv.gz", "g\tn\nA\t1\n"), ("b.csv", "# top\nn,g\n2.5,B"), ("c.tsv", ""), ("d", "g\tn\n")];
    let files = || files.iter().map(|(name, content)| file(name, content)).collect::<Vec<_>>();
    let opened = open(files(), &options(|o| o.filename = Some("from".into()))).unwrap();
    assert_eq!(opened.schema(), "{g: text, n: float, from: text}");
    let scanned = opened.scan(Asked::default());
    assert_eq!(scanned.rows, ["{g:A,n:1,from:a.tsv}", "{g:B,n:2.5,from:b.csv}"]);
    assert_eq!(scanned.places[1], "b.csv line 3");
    assert_mentions(&opened.notes(), &["c.tsv is empty"]);
    let refusal = |last, options| open([files(), vec![last]].concat(), &options).err().unwrap().to_string();
    assert_mentions(&refusal(file("e", "g\tm\n"), ReadOptions::default()), &["lacks n and adds m", "union"]);
    assert_mentions(&refusal(file("e", "{\"g\":1}"), ReadOptions::default()), &["e is not in the format"]);
    assert_mentions(&refusal(file("e", ""), options(|o| o.filename = Some("g".into()))), &["already has a field g"]);
}

#[test]
fn many_files_make_few_notes() {
    let plate = |number| file(&format!("p{number}"), format!("Plate {number} readings\nwell;od\nA1;1\n"));
    let opened = open((0..50).map(plate).collect(), &ReadOptions::default()).unwrap();
    assert_eq!((opened.rows().len(), opened.notes().lines().count()), (50, 3));
}

#[test]
fn globs_match_in_natural_order() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    ["p10.tsv", "p2.tsv", ".p3.tsv", "q[1].txt"].iter().for_each(|name| std::fs::write(path(name), "").unwrap());
    let found = locations(&[path("*.tsv"), "-".into(), path("q[1].txt")]).unwrap();
    let named = |name| Location::Path(path(name));
    let expected = [named("p2.tsv"), named("p10.tsv"), Location::Stdin, named("q[1].txt")];
    assert_eq!(Vec::from_iter(found.iter().map(Location::name)), expected.map(|location| location.name()));
    assert_mentions(&locations(&[path("*.csv")]).unwrap_err().to_string(), &["no file matches"]);
    assert_mentions(&locations(&[path("p1.tsv")]).unwrap_err().to_string(), &["did you mean"]);
}
