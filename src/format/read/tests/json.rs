use super::*;
use crate::format::{Format, schema_json};

#[test]
fn every_layout_gives_the_same_rows() {
    let layouts = [
        ("t.jsonl", "{\"a\":1}\n\n{\"a\":2}", Format::Jsonl),
        ("t.json", "[\n  {\"a\": 1},\n  {\"a\": 2}\n]\n", Format::Json),
        ("t", "\u{feff}{\n \"a\": 1\n}{\"a\":2}", Format::Jsonl),
        ("t", "[{\"a\":1}]\n[]\n[{\"a\":2}]", Format::Json),
    ];
    for (name, content, format) in layouts {
        let opened = open_file(name, content);
        assert_eq!(opened.rows(), ["{a:1}", "{a:2}"]);
        assert_eq!((opened.dataset.style().format, opened.dataset.is_single()), (format, false));
    }
    let is_single = |name| open_file(name, "{\"a\":1}\n").dataset.is_single();
    assert_eq!(["t.json", "t", "t.jsonl"].map(is_single), [true, true, false]);
    assert!(open_file("t.json", format!("{{\"a\":\"{}\"}}\n", "x".repeat(1_200_000))).dataset.is_single());
    assert_eq!(read("t.json", "[1, null, {\"a\": true}, [2]]"), "{value:1} {} {a:true} {value:[2]}");
    assert_eq!(read("t", "[1,2]\n[3]\n"), "{value:[1,2]} {value:[3]}");
    assert_eq!(open_file("t.json", "[]").schema(), "{}");
}

#[test]
fn types_follow_the_values() {
    let rows = r#"{"i":1,"f":1,"u":1,"s":"2020-01-01","e":[],"p":{"x":[{"y":1},null,{}]},"big":99999999999999999999}
        {"i":-2,"f":2.50,"u":"a\u00e9\n","s":"","e":{},"p":{"x":[],"z":true},"big":-Infinity,"n":NaN}
        {"u":[1],"f":1e-400,"s":"x","p":null,"big":1}"#;
    let opened = open_file("t.jsonl", rows);
    let schema = "{i: int?, f: float, u: (int|text|[int]), s: text, e: missing, p: {x: [{y: int?}], z: bool?}, \
                  big: float, n: missing}";
    assert_eq!(opened.schema(), schema);
    let expected = [
        "{i:1,f:1,u:1,s:2020-01-01,p:{x:[{y:1},null,null]},big:99999999999999999999}",
        r"{i:-2,f:2.50,u:aé\n,s:,p:{z:true},big:-Infinity}",
        "{f:1e-400,u:[1],s:x,big:1}",
    ];
    assert_eq!(opened.rows(), expected);
    assert_mentions(&opened.notes(), &["NaN"]);
}

#[test]
fn the_last_of_a_repeated_key_wins() {
    let rows = r#"{"l":[{"a":[0]}]} {"a":1,"\u0061":"x","l":[{"a":[1,2]},{"b":2}],"p":{"q":1},"l":[{"a":[3]}],"p":null} {"l":[{"b":4}]}"#;
    let opened = open_file("t.json", rows);
    assert_eq!(opened.rows(), ["{l:[{a:[0]}]}", "{l:[{a:[3]}],a:x}", "{l:[{b:4}]}"]);
    assert_mentions(&opened.notes(), &["repeats a key"]);
}

#[test]
fn faults_name_their_line() {
    assert_mentions(&failure("t.jsonl", "{\"a\":1}\n{\"a\":1,}\n"), &["t.jsonl line 2", "trailing comma"]);
    assert_mentions(&failure("t.json", "[{\"a\":1},\n{\"a\":2}\n"), &["t.json line 2", "it ends"]);
    assert_mentions(&failure("t.json", b"{}\n{\"a\":\"\xf6\"}"), &["line 2", "--encoding"]);
    assert_mentions(&failure("t", "{a: 1}\n"), &["invalid JSON"]);
    assert_mentions(&failure("t.json", "{\"a\":".repeat(100_000)), &["t.json", "deep"]);
    assert_mentions(&failure("t.jsonl", format!("{{\"a\":{}", "[".repeat(100_000))), &["t.jsonl", "deep"]);
    assert_mentions(&failure_with("t.json", "{}", &options(|o| o.ragged = true)), &["--ragged"]);
    let deepest = format!("{}1{}", "{\"a\":".repeat(100), "}".repeat(100));
    assert_eq!(read("t.json", &deepest), deepest.replace('"', ""));
}

#[test]
fn records_are_found_across_chunks_whatever_their_strings_hold() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut text =
        || Value::String((0..random.usize(..60)).map(|_| *random.choice(b"ab{}[],\"\\\n").unwrap() as char).collect());
    let rows: Vec<Value> =
        (0..4000).map(|row| serde_json::json!({"n": row.to_string(), "l": [{"t": text()}, {"t": text()}]})).collect();
    let expected: Vec<String> = rows.iter().map(rendered).collect();
    let joined = |between: &str| rows.iter().map(Value::to_string).collect::<Vec<_>>().join(between);
    let pretty: String = rows.iter().map(|row| format!("{row:#}\n")).collect();
    let layouts = [
        (joined("\n"), 4000),
        (joined(""), 1),
        (pretty, 11 * 3999 + 1),
        (format!("[{}]", joined(",")), 1),
        (format!("{:#}", Value::from(rows.clone())), 11 * 3999 + 2),
    ];
    for (content, last_line) in layouts {
        let scanned = open_file("t.json", content).scan(Asked::default());
        assert!(scanned.rows == expected, "{:?}", scanned.error);
        assert_eq!(scanned.places[3999], format!("t.json line {last_line}"));
    }
    assert_eq!(open_file("t.json", format!("[{}1]", "1234567890123,".repeat(30_000))).rows().len(), 30_001);
}

#[test]
fn keys_that_are_data_are_kept_as_text() {
    let row =
        |row| format!("{{\"id\": {row}, \"p\": {{\"name\": \"x\", \"counts\": {{\"k{row}\": [1, \"a b\"]}}}}}}\n");
    let opened = open_file("t.jsonl", (0..11_000).map(row).collect::<String>());
    assert_eq!(opened.schema(), "{id: int, p: {name: text, counts: json}}");
    assert_eq!(opened.rows()[7], "{id:7,p:{name:x,counts:{'k7':[1,'a b']}}}");
    assert_mentions(&opened.notes(), &["p.counts"]);
    let top: String = (0..40_000).map(|row| format!("{{\"k{row}\":1}}\n")).collect();
    assert_mentions(&failure("t.jsonl", top), &["t.jsonl", "different keys"]);
}

#[test]
fn sparse_rows_come_in_small_frames() {
    let opened = open_file("t.jsonl", (0..6000).map(|row| format!("{{\"k{}\":1}}\n", row % 600)).collect::<String>());
    let binding = opened.bind();
    let live: SlotSet = binding.shape.all_slots().into_iter().collect();
    let request =
        ScanRequest { portion: None, binding: &binding, live: &live, checked: &[], keep: false, resume: false };
    let scan = opened.dataset.scan(request, &opened.resources).unwrap();
    let frames: Vec<Frame> = std::iter::from_fn(|| scan.next()).map(|(_, frame)| frame.unwrap()).collect();
    assert_eq!(frames.iter().map(Frame::len).sum::<usize>(), 6000);
    assert!(frames.iter().all(|frame| frame.len() * 600 <= super::super::MOST_CELLS));
    assert_eq!(scan.place(1, 0), format!("t.jsonl line {}", frames[0].len() + 1));
}

#[test]
fn declared_types_hold_for_json() {
    let rows = r#"{"id":1,"a.b":1,"l":[{"d":"2020-01-31"}]} {"id":"x","a.b":2}"#;
    let opened = open(vec![file("t", rows)], &types("id:text,a.b:float,l.d:date")).unwrap();
    assert_eq!(opened.schema(), "{id: text, `a.b`: float, l: [{d: date}]}");
    assert_eq!(opened.rows()[0], "{id:1,a.b:1,l:[{d:2020-01-31}]}");
    assert_mentions(&failure_with("t", rows, &types("id:int")), &["t line 1", "id", "\"x\"", "is declared int"]);
    assert_mentions(&failure_with("t", rows, &types("l.d:time")), &["l.d", "2020-01-31"]);
    assert_mentions(&failure_with("t", rows, &types("idd:int")), &["did you mean `id`"]);
    assert_eq!(
        read_with("t", rows, &options(|o| o.missing = vec!["x".into(), "2".into()])).rsplit(' ').next(),
        Some("{}")
    );
}

#[test]
fn a_printed_schema_reads_back() {
    let with_schema = |text: &str| {
        let mut schema = tempfile::NamedTempFile::new().unwrap();
        schema.write_all(text.as_bytes()).unwrap();
        (options(|o| o.schema = Some(schema.path().into())), schema)
    };
    let rows = r#"{"a":1,"p":{"l":[1,"x",{"y":null}]},"e":"k"} {"e":"k"}"#;
    let inferred = open(vec![file("t", rows)], &types("e:enum(\"k\", \"a?@\")@Tag")).unwrap();
    let (declared, _file) = with_schema(&schema_json(&inferred.bind().shape.to_type()));
    let opened = open(vec![file("t", rows)], &declared).unwrap();
    assert_eq!((opened.schema(), opened.rows()), (inferred.schema(), inferred.rows()));
    assert_mentions(&failure_with("t", "{\"a\":1,\"z\":2}", &declared), &["line 1", "z", "not a declared field"]);

    let (flat, _file) = with_schema(r#"{"version": 1, "fields": {"p": {"x": "float"}, "n": ["int"]}}"#);
    assert_eq!(open(vec![file("t", "n\tp.x\n1\t2\n")], &flat).unwrap().schema(), "{n: [int], `p.x`: float}");
    assert_mentions(&failure_with("t", "n,p.x,z\n", &flat), &["z", "the schema lacks"]);
    assert_mentions(&failure_with("t", "n\n", &flat), &["p.x", "t lacks"]);
    assert_mentions(&failure_with("t", "n\n", &with_schema(r#"{"version": 2}"#).0), &["version 2"]);
}

#[test]
fn a_key_is_known_however_it_is_written() {
    let long = "k".repeat(29);
    let rows = r#"{"a":1,"ab":2,"q\"":3,"L":4,"LL":5}
        { "a" : 1, "ab": 2 ,"q\u0022":3,
          "L": 4, "LL": 5 }
        {"\u0061":1,"L":4,"q\"":3,"LL":5,"ab":2}"#;
    let named = |text: &str| text.replace("LL", "Lk").replace('L', &long);
    assert_eq!(open_file("t.json", named(rows)).rows(), [(); 3].map(|()| named("{a:1,ab:2,q':3,L:4,LL:5}")));
    assert_eq!(read("t.jsonl", "{\"a\":1,\"ab\":2}\n{\"ab\":2}"), "{a:1,ab:2} {ab:2}");
}
