//! Parquet, Avro, Arrow, XML and SQLite through the real binary. tests/external has other programs' files, and servers.

mod common;

use std::fmt::Write;
use std::fs;

use common::{Scratch, gaul};

const FORMATS: [&str; 3] = ["parquet", "avro", "arrow"];

fn nested_rows(count: usize) -> String {
    let (mut random, mut rows) = (fastrand::Rng::with_seed(1), String::new());
    for row in 0..count {
        let parts = [
            format!(r#""text":"é{}""#, "x".repeat(random.usize(..900))),
            format!(r#""at":{{"chrom":"{}","deep":{{"p":{}.5}}}}"#, random.u8(..), random.i16(..)),
            format!(r#""calls":[{{"depths":[{},null]}},null,{{"ok":{}}}]"#, random.i64(..), random.bool()),
            format!(r#""mixed":{}"#, ["1", r#""1""#, "[true]"][row % 3]),
        ];
        let present: String =
            parts.iter().filter(|_| row < 3 || random.u8(..4) > 0).map(|part| format!(",{part}")).collect();
        writeln!(rows, r#"{{"n":{row}{present}}}"#).unwrap();
    }
    rows
}

#[test]
fn rows_come_back_and_the_bytes_do_not_depend_on_the_resources() {
    let (scratch, rows) = (Scratch::new(), nested_rows(20_000));
    scratch.file("in.jsonl", &rows);
    for format in FORMATS {
        let file = format!("out.{format}");
        scratch.gaul(&["", "in.jsonl", "-o", &file, "--threads", "1"], "").text();
        let bytes = fs::read(scratch.path(&file)).unwrap();
        let piped = scratch.gaul(&["sort n", "--to", format, "--threads", "3", "--force-spill", "300K"], &rows);
        assert!(piped.stdout == bytes, "{format}: {}", piped.stderr);
        assert!(scratch.gaul(&["", &file, "--to", "jsonl"], "").text() == rows, "{format}");
        assert!(scratch.gaul(&["index as i | remove i", "--to", "jsonl"], &bytes).text() == rows, "{format}");
        for steps in
            ["count", "aggregate n = sum(len(calls)), max(at.deep.p)", "filter n >= 19990 | retain n, calls.ok"]
        {
            let [typed, text] =
                [&file, "in.jsonl"].map(|input| scratch.gaul(&[steps, input, "--to", "jsonl"], "").text());
            assert_eq!(typed, text, "{steps} in {format}");
        }
    }
}

#[test]
fn a_nested_union_may_be_missing() {
    let rows = "{\"c\":[1,null,\"a\"],\"s\":{\"u\":1,\"b\":1}}\n{\"s\":{\"u\":\"a\",\"b\":2}}\n{\"s\":{\"b\":3}}\n";
    for format in FORMATS {
        assert_eq!(gaul(&["", "--to", "jsonl"], gaul(&["", "--to", format], rows).stdout).text(), rows, "{format}");
    }
}

#[test]
fn a_late_value_widens_the_written_type() {
    let rows = format!("a\tb\n{}x\t0.5\n", "1\t2\n".repeat(400_000));
    let scratch = Scratch::new();
    scratch.gaul(&["", "-o", "out.parquet"], &rows).text();
    assert!(scratch.gaul(&["", "out.parquet"], "").text() == rows);
}

#[test]
fn no_value_is_changed_to_fit() {
    for format in FORMATS {
        let write = |rows: &[u8]| gaul(&["", "--to", format], rows);
        write(b"p\n0.5\n1e-400\n").fails(1, &["line 3", "1e-400", "convert p to text"]);
        write(b"p\n0.5\n9007199254740993\n").fails(1, &["9007199254740993"]);
        write(b"t\n2021-02-03T04:05:06Z\n2021-02-03T04:05:06\n").fails(1, &["zone"]);
        write(b"t\n2021-02-03T04:05:06.123456789\n").fails(1, &["microsecond"]);
        write(b"t\n2016-12-31T23:59:60Z\n").fails(1, &["leap second"]);
        write(b"a,b\n1,caf\xe9\n").fails(1, &["UTF-8", "--encoding"]);
    }
    gaul(&["", "--to", "avro"], "a b,c\n1,2\n").fails(2, &["`a b`"]);
    let numbered = r#"{"INFO":{"1000G":true}}"#;
    let refused = gaul(&["", "--to", "avro"], numbered);
    refused.fails(2, &["of INFO 1000G"]);
    let remedy = refused.stderr.split('`').find(|part| part.starts_with("rename")).unwrap();
    assert_eq!(gaul(&[""], gaul(&[remedy, "--to", "avro"], numbered).stdout).text(), "{\"INFO\":{\"_1000G\":true}}\n");
}

#[test]
fn a_zone_may_first_show_in_the_last_row() {
    let rows = format!("n\tat\n{}2\t2020-01-01T00:00:00Z\n", "1\t\n".repeat(500_000));
    let scratch = Scratch::new();
    scratch.file("in.tsv", &rows);
    for format in FORMATS {
        let file = format!("out.{format}");
        scratch.gaul(&["", "in.tsv", "-o", &file], "").text();
        assert_eq!(scratch.gaul(&["tail 1", &file], "").text(), "n\tat\n2\t2020-01-01T00:00:00Z\n");
    }
}

#[test]
fn a_damaged_file_is_an_error_and_no_crash() {
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(2));
    for format in FORMATS {
        let (bytes, file) =
            (scratch.gaul(&["remove text", "--to", format], nested_rows(40)).stdout, format!("bad.{format}"));
        for _ in 0..25 {
            // An Avro file that ends with its header is whole.
            scratch.file(&file, &bytes[..bytes.len() - random.usize(1..200)]).gaul(&["", &file], "").fails(1, &[&file]);
            let mut flipped = bytes.clone();
            flipped[random.usize(..bytes.len())] ^= 1 << random.u8(..8);
            let outcome = scratch.file(&file, flipped).gaul(&["", &file], "");
            let is_clean = !outcome.stderr.contains("panicked") && !outcome.stderr.contains("internal error");
            assert!(matches!(outcome.status, Some(0 | 1)) && is_clean, "{}", outcome.stderr);
        }
    }
}

#[test]
fn several_files_are_one_input_and_one_input_several_files() {
    let scratch = Scratch::new();
    scratch.gaul(&[r#"write f"by/{k}.parquet""#], "k,v\nb,1\na,2\nb,3\n").text();
    scratch.gaul(&["", "-o", "by/c.parquet"], "v,k\n4,c\n").text();
    let read = scratch.gaul(&["", "by/*.parquet", "--filename", "file", "--types", "v:float@Score", "--to", "csv"], "");
    assert_eq!(read.text(), "k,v,file\na,2,a.parquet\nb,1,b.parquet\nb,3,b.parquet\nc,4,c.parquet\n");
    scratch.gaul(&["assert v < 3", "by/b.parquet"], "").fails(1, &["b.parquet row 2"]);
    scratch.gaul(&["", "-o", "by/d.parquet"], "k,v\nd,x\n").text();
    scratch.gaul(&["", "by/*.parquet"], "").fails(2, &["d.parquet", "field v", "union"]);
    scratch.gaul(&["", "by/a.parquet", "--missing", "x"], "").fails(2, &["--missing"]);
    for format in FORMATS {
        let empty = scratch.gaul(&["filter a > 1", "--to", format], "a,b\n1,x\n").stdout;
        assert_eq!(scratch.gaul(&[""], empty).text(), "a\tb\n");
    }
}

#[test]
fn xml_records_have_one_shape() {
    let xml = "<?xml version='1.0' encoding='ISO-8859-1'?>\n<set xmlns='urn:x'><about/>\
        <gene id='007' name='a'><name>TP53</name><chr>17</chr><size unit='kb'>19</size><alias>p53</alias></gene><!-- none -->\
        <gene id='8'><size>2.50</size><alias>x</alias><note>caf\u{e9} &amp; <i>in vivo</i><![CDATA[ <ok>]]></note><alias/></gene></set>";
    let bytes: Vec<u8> = xml.chars().map(|letter| letter as u8).collect();
    let wanted = concat!(
        r#"{"id":"007","@name":"a","name":"TP53","chr":"17","size":{"unit":"kb","value":19},"alias":["p53"]}"#,
        "\n",
        r#"{"id":"8","size":{"value":2.50},"alias":["x",""],"note":{"value":"café & in vivo <ok>","i":"in vivo"}}"#,
        "\n"
    );
    assert_eq!(gaul(&["", "--record", "gene"], &bytes).text(), wanted);
    gaul(&[""], &bytes).fails(2, &["<about>, <gene>", "record="]);
    gaul(&["", "--record", "genes"], &bytes).fails(2, &["did you mean `gene`"]);
    gaul(&["", "--record", "gene"], &bytes[..bytes.len() - 6]).fails(1, &["truncated"]);
    let flags = "<r><v><n>1</n><Somatic/></v><v><n/></v></r>";
    assert_eq!(gaul(&["", "--from", "xml", "--to", "jsonl"], flags).text(), "{\"n\":1,\"Somatic\":\"\"}\n{}\n");
    let remark = format!("<r><!--{}--></r>", "x".repeat(20 << 20));
    gaul(&["", "--from", "xml", "--memory", "64M"], remark).fails(1, &["larger than"]);
    let outside = "<!DOCTYPE a [<!ENTITY e SYSTEM 'secret.txt'>]><a><b>&e;</b></a>";
    gaul(&["", "--from", "xml"], outside).fails(1, &["&e;"]);
}

#[test]
fn sqlite_keeps_nested_rows_and_its_tables() {
    let (scratch, rows) = (Scratch::new(), nested_rows(3000));
    scratch.gaul(&[r#"write "sqlite:a.db" table=t"#], &rows).text();
    scratch.gaul(&[r#"write "sqlite:a.db" table=T"#], "a\n1\n").fails(1, &["mode=append"]);
    scratch.gaul(&[r#"assert a > 1 | write "sqlite:a.db" table=t mode=replace"#], "a\n1\n").fails(1, &["assertion"]);
    assert!(scratch.gaul(&[r#"read "sqlite:a.db" table=t"#], "").text() == rows);
    let query = r#"read "sqlite:a.db" query="select count(*) as n from t;""#;
    assert_eq!(scratch.gaul(&[query], "").text(), "n\n3000\n");
    scratch.gaul(&[r#"read "sqlite:absent.db" table=t"#], "").fails(1, &["absent.db"]);
    assert!(!scratch.path("absent.db").exists());
}

#[test]
fn an_append_to_sqlite_changes_no_value() {
    let scratch = Scratch::new();
    let write = |rows: &str, mode| scratch.gaul(&["", "-o", "sqlite:a.db", "--out-table", "t", "--mode", mode], rows);
    write("code,name,p\n5,x,0.5\n", "create").text();
    for code in ["007", "12345678901234567890123", " 7"] {
        write(&format!("code\tname\n{code}\ta\nX\tb\n"), "append").fails(1, &[code, "INTEGER"]);
    }
    write("p\n9007199254740993\n", "append").fails(1, &["9007199254740993", "REAL"]);
    write("CODE,name\n6,1.10\nX,2\n", "append").text();
    let read = scratch.gaul(&["", "sqlite:a.db", "--query", "select code, name from t", "--to", "csv"], "");
    assert_eq!(read.text(), "code,name\n5,x\n6,1.10\nX,2\n");
}

#[test]
fn no_write_to_sqlite_is_lost_or_half_done() {
    let scratch = Scratch::new();
    scratch.gaul(&[r#"tee "sqlite:a.db" table=t | write "sqlite:a.db" table=u"#], "a\n1\n").text();
    let twice =
        [r#"tee "sqlite:./a.db" table=T mode=replace"#, "-o", "sqlite:a.db", "--out-table", "t", "--mode", "replace"];
    scratch.gaul(&twice, "a\n2\n").fails(2, &["twice"]);
    let unfit = r#"tee "sqlite:a.db" table=t mode=replace | write "sqlite:a.db" table=u mode=append"#;
    scratch.gaul(&[unfit], "b\n2\n").fails(1, &["no column named b"]);
    assert_eq!(scratch.gaul(&[r#"read "sqlite:a.db" table=t"#], "").text(), "a\n1\n");
}

#[test]
fn a_query_of_sqlite_means_one_thing() {
    let scratch = Scratch::new();
    scratch.gaul(&[r#"write "sqlite:a.db" table=t"#], "a\n1\n").text();
    let query = |steps, sql| scratch.gaul(&[steps, "sqlite:a.db", "--query", sql], "");
    query("", r#"select * from t where "b" != 1"#).fails(1, &["no such column"]);
    query("distinct", "select x'414243' as v union all select 'QUJD'").fails(1, &["blobs", "CAST"]);
    assert_eq!(query("filter a > 1 | set b = a + 1", "select * from t where a = 2").text(), "a\tb\n");
}

#[test]
fn a_password_is_not_shown_with_the_script() {
    let outcome = gaul(&[r#"read "postgres://ann:s3cret@127.0.0.1:1/db" tabel=t"#], "");
    outcome.fails(2, &["ann:******@"]);
    assert!(!outcome.stderr.contains("s3cret"));
    for url in [
        "postgres://ann:s3 cret@127.0.0.1:1/db",
        "postgres://ann:313#s3@127.0.0.1:1/db",
        "mongodb://ann:s3/a?b@127.0.0.1:1/a.b",
    ] {
        let outcome = gaul(&[&format!("write {url:?} table=t"), "--explain"], "a\n1\n");
        let shown = format!("{}{}", String::from_utf8_lossy(&outcome.stdout), outcome.stderr);
        assert!(shown.contains("write") && !shown.contains(":s3") && !shown.contains(":313"), "{shown}");
    }
}
