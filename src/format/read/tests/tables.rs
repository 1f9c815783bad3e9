use super::*;
use crate::format::Format;

#[test]
fn separators_are_recognised() {
    let tables =
        ["a\tb\n1\tx\n", "a,b\n1,x\n", "a;b\n1;x\n", "a|b\n1|x\n", "  a   b\n  1   x \n", "\"a\" \"b\"\n1 \"x\"\n"];
    for (table, is_noted) in tables.into_iter().zip([false, false, true, true, true, true]) {
        let opened = open_file("t.txt", table);
        assert_eq!(opened.rows(), ["{a:1,b:x}"], "{table:?}");
        assert_eq!(opened.notes().contains("separated"), is_noted, "{table:?}");
    }
    assert_eq!(read("t", "name\nJohn Smith\nDoe, Jane\nBo\n"), "{name:John Smith} {name:Doe, Jane} {name:Bo}");
    assert_eq!(read("t.csv", "full name\nJohn Smith\n"), "{full name:John Smith}");
    assert_eq!(read("t", "CHR POS ALT\n1 5 A,T\n2 6 G,C\n"), "{CHR:1,POS:5,ALT:A,T} {CHR:2,POS:6,ALT:G,C}");
    assert_eq!(read("t", "id,tags\n1,a|b|c\n2,d|e|f\n"), "{id:1,tags:a|b|c} {id:2,tags:d|e|f}");
    assert_eq!(read("t.csv", "\"a\tb\",c\n1,2\n"), "{a\\tb:1,c:2}");
    assert_eq!(read("t", "[id]\tn\n1\t2\n"), "{[id]:1,n:2}");
    assert_eq!(read_with("t.tsv", "a:b\n1:2\n", &options(|o| o.sep = Some(":".into()))), "{a:1,b:2}");
}

#[test]
fn line_ends_marks_and_encodings_change_nothing() {
    let utf16 =
        |order: fn(u16) -> [u8; 2]| "\u{feff}id,é\r\nv1,90\r\nv2,5\r\n".encode_utf16().flat_map(order).collect();
    let texts = ["id,é\rv1,90\rv2,5\r", "\u{feff}id,é\r\nv1,90\r\nv2,5\r\n\r\n", "\nid,é\n\nv1,90\n \nv2,5"];
    for content in texts.map(Vec::from).into_iter().chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]) {
        assert_eq!(read("t.csv", content), "{id:v1,é:90} {id:v2,é:5}");
    }
    let latin = options(|o| o.encoding = Some("latin-1".into()));
    assert_eq!(read_with("t.tsv", b"city\nK\xf6ln\n", &latin), "{city:Köln}");
    assert_mentions(&failure("t.txt", b"\xff\xfea\0\n\0\0\xd8"), &["line 2", "UTF-16"]);
    assert_eq!(read("t.tsv", "x\n1\n\n\n2\n\n\n"), "{x:1} {} {} {x:2}");
}

#[test]
fn comments_and_titles_above_the_header_are_skipped() {
    let above = [
        "# exported by the reader\nPlate 7 readings\n\n",
        "Plate 7,,\n,,\n",
        "# made by a, b, and c\n",
        "Results, plate 7, May, 2020\n",
        "Instrument,XYZ\n#remark\n",
    ];
    for top in above {
        let opened = open_file("t.csv", format!("{top}well,od,ok\nA1,0.5,TRUE\n#A2,0.75,False\nA3,1,true\n"));
        assert_eq!(opened.schema(), "{well: text, od: float, ok: bool}", "{top:?}");
        assert_eq!((opened.rows().len(), opened.notes().contains("skipped")), (3, !top.starts_with("# made")));
    }
    assert_eq!(read("t", "##v1\n#x\ty\n#chr\tpos\n1\t5\n"), "{#chr:1,pos:5}");
    assert_eq!(read("t", "# a remark\nn\n1\n"), "{n:1}");
    assert_eq!(read("t", "# chrom pos\n1 5\n2 6\n"), "{chrom:1,pos:5} {chrom:2,pos:6}");
    assert_eq!(open_file("t", "#chr\tpos\n").schema(), "{`#chr`: text, pos: missing}");
    assert_eq!(read_with("t.csv", "x,y\nz,w\na,b\n1,2\n", &options(|o| o.skip = 2)), "{a:1,b:2}");
}

#[test]
fn names_are_made_whole_and_unique() {
    let headers = [
        (",a,b\nx,1,2\n", "{row:x,a:1,b:2}", "`row`"),
        ("a\tb\nx\t1\t2\ny\t3\t\n", "{row:x,a:1,b:2} {row:y,a:3}", "`row`"),
        ("\"x\"\n\"1\" 5\n\"2\" 6\n", "{row:1,x:5} {row:2,x:6}", "`row`"),
        ("a,b\n1,2,\n3,4,\n", "{a:1,b:2} {a:3,b:4}", ""),
        ("a,a,a_2,,a\n1,2,3,4,5\n", "{a:1,a_3:2,a_2:3,c4:4,a_4:5}", "`a_3`"),
        ("1\t10\n2\t20\n", "{1:2,10:20}", "--no-header"),
    ];
    for (table, rows, note) in headers {
        let opened = open_file("t", table);
        assert_eq!(opened.rows().join(" "), rows);
        assert_mentions(&opened.notes(), &[note]);
    }
    let names = |no_header| options(|o| (o.no_header, o.names) = (no_header, vec!["x".into(), "y".into()]));
    assert_eq!(read_with("t", "# remark\n1\t2\n", &options(|o| o.no_header = true)), "{c1:1,c2:2}");
    assert_eq!(read_with("t", "1;2,5\n3;4,5\n", &names(true)), "{x:1,y:2,5} {x:3,y:4,5}");
    assert_eq!(read_with("t", "a,b\n3,4\n", &names(false)), "{x:3,y:4}");
    assert_eq!(open(vec![file("t", "")], &names(true)).unwrap().schema(), "{x: missing, y: missing}");
    assert_mentions(&failure_with("t", "a,b,c\n1,2,3\n", &names(false)), &["3 columns", "--names"]);
}

#[test]
fn a_repeated_header_is_skipped() {
    for again in ["gene,n\n", "\"gene\",\"n\"\r\n", "\u{feff}\"gene\",n\n"] {
        let opened = open_file("t.csv", format!("gene,n\nA,1\n{again}gene,2\n"));
        assert_eq!(opened.rows(), ["{gene:A,n:1}", "{gene:gene,n:2}"]);
        assert_eq!(opened.scan(Asked::default()).places, ["t.csv line 2", "t.csv line 4"]);
        assert_mentions(&opened.notes(), &["repeat the header"]);
    }
}

#[test]
fn a_row_of_the_wrong_width_is_an_error() {
    let ragged = options(|o| o.ragged = true);
    assert_mentions(&failure("t.tsv", "a\tb\tc\n1\t2\t3\n4\t5\n"), &["t.tsv line 3", "--ragged"]);
    assert_mentions(&failure("t", "a,b,c\nx,y\nz,1\nw,2\n"), &["line 2"]);
    assert_mentions(&failure("t", "a,b\n1,2\n3,4,5\n6,7,8\n9,9,9\n"), &["line 3"]);
    assert_mentions(&failure_with("t.tsv", "a\tb\n1\t2\n\n3\t4\t5\n", &ragged), &["line 4", "found 3"]);
    assert_eq!(read_with("t", "a,b,c\nx,y\nz,1\nw\n", &ragged), "{a:x,b:y} {a:z,b:1} {a:w}");
    assert_mentions(&failure("t.csv", format!("a,b\n{}1,2,3\n", "1,2,\n".repeat(200))), &["line 202"]);
}

#[test]
fn quotes_in_tsv_never_swallow_a_row() {
    let stray = "id\tnote\n1\t\"open\n2\tplain\n3\t4\" gel\"\n4\t\"Ab\" strain\n5\t\"a \"\"b\"\"\"\n";
    let rows = "{id:1,note:'open} {id:2,note:plain} {id:3,note:4' gel'} {id:4,note:'Ab' strain} {id:5,note:a 'b'}";
    assert_eq!(read("t.tsv", stray), rows);
    assert_eq!(read("t.tsv", "a\tb\n\"x\ny\"\t\"p\tq\"\n1\t\"r\ns\"\n"), r"{a:x\ny,b:p\tq} {a:1,b:r\ns}");
    assert_eq!(read("t.tsv", "a\tb\n\"x\ty\"\n"), "{a:'x,b:y'}");
    assert_mentions(&failure("t.tsv", "a\tb\n1\t2\n\"x\n3\t4\ny\"\t5\n"), &["line 3"]);
}

#[test]
fn quotes_in_csv_that_could_merge_cells_are_errors() {
    assert_eq!(read("t.csv", "a,b\n5\" disk,\"Ab\" strain\n"), "{a:5' disk,b:'Ab' strain}");
    assert_mentions(&failure("t.csv", "a,b\n1,ok\n2,\"never\n3,lost\n"), &["t.csv line 3", "never closes"]);
    assert_mentions(&failure("t.csv", "a,b\n1,\"open\n2,lost\n3,\"x\"\n"), &["line 2", "middle"]);
}

/// Several chunks of cells that are quoted at random, each row with its line.
fn quoted_table(separator: char, alphabet: &[char], seed: u64) -> (String, Vec<(Vec<String>, usize)>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut table, mut rows, mut line) = (format!("c1{separator}c2{separator}c3\n"), Vec::new(), 2);
    while table.len() < 600_000 {
        let cell = |_| (0..random.usize(..40)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
        let cells: Vec<String> = (0..3).map(cell).collect();
        let written = |cell: &String| match cell.contains([separator, '"', '\n', '\r']) || random.bool() {
            true => format!("\"{}\"", cell.replace('"', "\"\"")),
            false => cell.clone(),
        };
        let record = cells.iter().map(written).collect::<Vec<_>>().join(&separator.to_string());
        // A blank line sends its chunk down the slow path.
        let record = record + if rows.len() == 5000 { "\n\n" } else { ["\n", "\r\n"][random.usize(..2)] };
        rows.push((cells, line));
        line += record.matches('\n').count();
        table += &record;
    }
    (table, rows)
}

#[test]
fn quoted_tables_are_read_across_chunks() {
    let alphabets = [(',', "ab"), (',', "abcdefgh,\"\n\r"), (',', ",\n"), ('\t', "ab"), ('\t', "abcdefgh\"\n")];
    for (seed, (separator, alphabet)) in (0..).zip(alphabets) {
        let (table, expected) = quoted_table(separator, &Vec::from_iter(alphabet.chars()), seed);
        let separator = options(|o| o.sep = Some(separator.to_string()));
        let scanned = open(vec![file("t", table)], &separator).unwrap().scan(Asked::default());
        assert_eq!(scanned.rows.len(), expected.len(), "{:?}", scanned.error);
        for ((cells, line), (row, place)) in expected.iter().zip(scanned.rows.iter().zip(&scanned.places)) {
            let fields = cells.iter().zip(1..).filter(|(cell, _)| !cell.is_empty());
            let fields: Map<_, _> = fields.map(|(cell, column)| (format!("c{column}"), cell.as_str().into())).collect();
            assert_eq!((row, place), (&rendered(&fields.into()), &format!("t line {line}")));
        }
    }
}

#[test]
fn csv_agrees_with_the_reference_parser() {
    let (table, _) = quoted_table(',', &['a', 'b', ' ', ',', '"', '\n'], 9);
    let (mut reference, mut rest, mut cell) = (csv_core::Reader::new(), table.as_bytes(), [0; 64]);
    let (mut rows, mut row, mut column) = (Vec::new(), Map::new(), 0);
    while let (csv_core::ReadFieldResult::Field { record_end }, read, length) = reference.read_field(rest, &mut cell) {
        (rest, column) = (&rest[read..], column + 1);
        row.extend((length > 0).then(|| (format!("c{column}"), String::from_utf8_lossy(&cell[..length]).into())));
        if record_end {
            rows.push(rendered(&std::mem::take(&mut row).into()));
            column = 0;
        }
    }
    assert!(open_file("t.csv", &table).rows() == rows[1..]);
}

#[test]
fn columns_take_the_narrowest_kind() {
    let columns = [
        ("1 -2 NA", "int?"),
        ("1 2.5 Inf", "float"),
        ("TRUE false .", "bool?"),
        ("T F T", "text"),
        ("1 007 2", "text"),
        ("1 99999999999999999999 2", "text"),
        ("2020-01-31 null 2021-02-03", "date?"),
        ("2020-01-31 2020-01-31T10:00:00Z 2021-02-03", "datetime"),
        ("NA . N/A", "missing"),
        ("y NA 1", "text"),
    ];
    for (cells, kind) in columns {
        assert_eq!(open_file("t.tsv", format!("x\n{}\n", cells.replace(' ', "\n"))).schema(), format!("{{x: {kind}}}"));
    }
    let chromosomes = open_file("t", "#CHROM,hg19_chr,Contig,chrome\n1,1,1,1\n");
    assert_eq!(chromosomes.schema(), "{`#CHROM`: text, hg19_chr: text, Contig: text, chrome: int}");
    let spelled =
        options(|o| (o.true_text, o.false_text, o.missing) = (Some("1".into()), Some("n".into()), vec!["-".into()]));
    let opened = open(vec![file("t", "a,b,c\n1,1,-\nn,2,5\n")], &spelled).unwrap();
    assert_eq!(opened.schema(), "{a: bool, b: int, c: int?}");
    let shape = open_file("t", "x\n1\nNA\n<LOD\n").bind().shape;
    assert_eq!(shape.fields()[0].1.leaf().unwrap().style().unwrap().non_number.as_deref(), Some(&b"<LOD"[..]));
}

#[test]
fn decimal_commas_go_with_semicolons() {
    let opened = open_file("t.csv", "a;b;c\r\n1,5;2.5;1,5\r\n20;3;2.5\r\n");
    assert_eq!(opened.schema(), "{a: float, b: float, c: text}");
    let style = opened.dataset.style();
    assert_eq!((style.format, style.separator, style.has_decimal_comma), (Format::Csv, b';', true));
    assert_mentions(&opened.notes(), &["decimal"]);
    let inherits_commas =
        |table| open(vec![file("t", table)], &types("a:float")).unwrap().dataset.style().has_decimal_comma;
    assert_eq!(["a;b\n1,5;x\n", "a;b\n1.5;x\n"].map(inherits_commas), [true, false]);
    assert_eq!(open_file("t", "a\tb\n1,5\t2.5\n").schema(), "{a: text, b: float}");
    let commas = options(|o| o.decimal = Some(",".into()));
    assert_eq!(open(vec![file("t", "a\tb\n1,5\t2.5\n")], &commas).unwrap().schema(), "{a: float, b: text}");
    assert_eq!(open(vec![file("t", "a\n1,5\n2,5\n")], &commas).unwrap().schema(), "{a: float}");
}

#[test]
fn lists_are_split_when_asked_for() {
    let table = "a\tb\tc\n9,,7\tx,.\t1\nNA\t.\t2\n";
    let opened = open(vec![file("t", table)], &options(|o| o.lists = Some(",".into()))).unwrap();
    assert_eq!(opened.schema(), "{a: [int?], b: [text], c: int}");
    assert_eq!(opened.rows(), ["{a:[9,null,7],b:[x,.],c:1}", "{b:[.],c:2}"]);
    assert_eq!(read_with("t", table, &types("a:[int]")), "{a:[9,null,7],b:x,.,c:1} {b:.,c:2}");
}

#[test]
fn declared_types_are_checked() {
    let table = "#id,p.adj,k\n08,1,a\nNA,x,b\n";
    let opened = open(vec![file("t", table)], &types("id:int@Id,p.adj:text,k:enum(\"a\",\"b\")")).unwrap();
    assert_eq!(opened.schema(), "{`#id`: int@Id, `p.adj`: text, k: enum(\"a\", \"b\")}");
    assert_eq!(opened.rows().len(), 2);
    assert_mentions(&failure_with("t", table, &types("p.adj:float")), &["t line 3", "p.adj", "\"x\""]);
    assert_mentions(&failure_with("t", table, &types("k:enum(\"a\")")), &["line 3", "\"b\""]);
    assert_mentions(&failure_with("t", table, &types("padj:int")), &["did you mean `p.adj`"]);
    assert_mentions(&failure_with("t", table, &types("k:{a:int}")), &["cannot be declared"]);
    assert_mentions(&failure_with("t", table, &types("k:string")), &["--types", "`text`"]);
}

#[test]
fn lines_are_taken_as_they_are() {
    let lines = options(|o| o.from = Some(Format::Lines));
    assert_eq!(read_with("t.csv", "# a\tb\r\n\n\"x\"\n\n", &lines), r"{line:# a\tb} {} {line:'x'} {}");
    assert_eq!(open(vec![file("t", "")], &lines).unwrap().schema(), "{line: text}");
}

#[test]
fn what_is_no_table_is_refused() {
    let mut random = fastrand::Rng::with_seed(3);
    assert_mentions(&failure("t", (0..5000).map(|_| random.u8(..)).collect::<Vec<_>>()), &["binary"]);
    assert_mentions(&failure("t.tsv", "a\t".repeat(70_000)), &["70001 columns", "--memory"]);
    for bad in [options(|o| o.sep = Some("ab".into())), options(|o| o.decimal = Some(";".into()))] {
        assert_eq!(open(vec![file("t", "a\n")], &bad).err().unwrap().kind(), crate::ErrorKind::Meta);
    }
    let empty = open_file("t", "\n");
    assert_eq!((empty.schema().as_str(), empty.rows().len(), empty.dataset.is_settled()), ("{}", 0, true));
}

#[test]
fn no_content_makes_the_reader_panic() {
    let mut random = fastrand::Rng::with_seed(4);
    let (mut read, mut refused) = (0, 0);
    for _ in 0..4000 {
        let alphabet = &b"\n\n,\t\"a1 #;\r{}[]:\\\xff"[..random.usize(3..=18)];
        let content: Vec<u8> = (0..random.usize(..40)).map(|_| *random.choice(alphabet).unwrap()).collect();
        let options = options(|o| {
            (o.ragged, o.no_header, o.skip) = (random.u8(..4) == 0, random.u8(..4) == 0, random.usize(..9) / 7);
            o.lists = (random.u8(..8) == 0).then(|| ",".to_owned());
        });
        let name = ["t", "t.csv", "t.tsv", "t.json"][random.usize(..4)];
        match open_on(1, vec![file(name, content)], &options) {
            Ok(opened) => read += opened.rows().len(),
            Err(_) => refused += 1,
        }
    }
    assert!(read > 1000 && refused > 100);
}
