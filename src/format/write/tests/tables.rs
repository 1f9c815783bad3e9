use serde_json::json;

use super::*;
use crate::error::ErrorKind;

fn read_with_csv_core(mut input: &[u8], separator: u8) -> Vec<Vec<String>> {
    let mut reader = csv_core::ReaderBuilder::new().delimiter(separator).build();
    let (mut rows, mut row, mut cell) = (Vec::new(), Vec::new(), vec![0; input.len()]);
    while let (csv_core::ReadFieldResult::Field { record_end }, read, written) = reader.read_field(input, &mut cell) {
        input = &input[read..];
        row.push(String::from_utf8(cell[..written].to_vec()).unwrap());
        if record_end {
            rows.push(std::mem::take(&mut row));
        }
    }
    rows
}

#[test]
fn any_selection_of_cells_and_computed_values_reads_back() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..1000 {
        let (width, height) = (random.usize(1..6), random.usize(1..8));
        let (own, rare) = if random.bool() { ("\t", ",;\"é") } else { (",", "\t;é") };
        let mut rows: Vec<Vec<String>> =
            (0..height).map(|_| (0..width).map(|_| random_text(&mut random, rare)).collect()).collect();
        let lines: String = rows.iter().map(|row| row.join(own) + "\n").collect();
        let (shape, mut frame) = table(lines.as_bytes(), own.as_bytes()[0], &vec![Kind::Text; width], <_>::default());

        let mut slots = Slots::default();
        (0..width).for_each(|_| _ = slots.add(Repr::Text));
        let mut fields: Vec<_> = shape.fields().iter().cloned().enumerate().collect();
        if random.bool() {
            let texts: Vec<String> = (0..height).map(|_| random_text(&mut random, "\"\n\r\t,;")).collect();
            let ints: Vec<i64> = (0..height).map(|_| random.i64(-99..99)).collect();
            for (kind, values) in [(Kind::Text, json!(texts)), (Kind::Int, json!(ints))] {
                let (name, field, values) = (format!("{kind},"), leaf(kind, &mut slots), values.as_array().unwrap());
                frame = frame.beside(frame_of(&field, values));
                fields.insert(random.usize(..=fields.len()), (rows[0].len(), (name, field)));
                let spelled = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
                rows.iter_mut().zip(values).for_each(|(row, value)| row.push(spelled(value)));
            }
            fields.remove(random.usize(..fields.len()));
        }
        let mut order: Vec<u32> = (0..height as u32).collect();
        if random.bool() {
            order.push(crate::data::NO_ROW);
            random.shuffle(&mut order);
            frame = frame.gather(&order);
        }

        let cell = |row: u32, column: usize| rows.get(row as usize).map_or(String::new(), |row| row[column].clone());
        let mut expected = vec![Vec::from_iter(fields.iter().map(|(_, (name, _))| name.clone()))];
        expected.extend(order.iter().map(|&row| fields.iter().map(|(column, _)| cell(row, *column)).collect()));
        let shape = Shape::Entity(fields.into_iter().map(|(_, field)| field).collect());
        let separator = b",,;-"[random.usize(..4)];
        let written = text(&Encoding { separator, ..encoding(Format::Csv) }, &(shape, frame));
        assert_eq!(read_with_csv_core(written.as_bytes(), separator), expected, "{written}");
    }
}

#[test]
fn tsv_quotes_only_what_would_not_read_back() {
    let shape = entity([("s", leaf(Kind::Text, &mut Slots::default()))]);
    let written = |cell: &str| text(&encoding(Format::Tsv), &nested(shape.clone(), json!([{"s": cell}])));
    for cell in ["\"open", "4\" gel\"", "\"Ab\" strain", "\"a\" and \"b\"", "\"", "x, y", "D:\\new", ""] {
        assert_eq!(written(cell), format!("s\n{cell}\n"));
    }
    for cell in ["a\tb", "two\nlines", "a\rb", "\"whole\"", "\"\"", "\"a\"\"b\"", "\"a\tb"] {
        assert_eq!(written(cell), format!("s\n\"{}\"\n", cell.replace('"', "\"\"")));
    }
}

#[test]
fn markers_are_copied_unless_a_spelling_of_missing_is_given() {
    let lines = "NA\tNA\t.\n-\t\tnull\nx\t4\t\n";
    let style = CellStyle { missing: vec![b"-".to_vec()], ..CellStyle::default() };
    let data = table(lines.as_bytes(), b'\t', &[Kind::Text, Kind::Int, Kind::Unknown], style);
    let tsv =
        |missing: Option<&str>| text(&Encoding { missing: missing.map(Into::into), ..encoding(Format::Tsv) }, &data);
    assert_eq!(tsv(None), format!("a\tb\tc\n{lines}"));
    assert_eq!(tsv(Some("?")), "a\tb\tc\nNA\t?\t?\n?\t?\t?\nx\t4\t?\n");
    assert_eq!(tsv(Some("")), "a\tb\tc\nNA\t\t\n\t\t\nx\t4\t\n");
}

#[test]
fn floats_get_the_decimal_mark_of_the_output() {
    let style = CellStyle { has_decimal_comma: true, ..CellStyle::default() };
    let cells = table(b"1,50;1,5\n.;a\n", b';', &[Kind::Float, Kind::Text], style);
    let with_comma = |separator| Encoding { separator, has_decimal_comma: true, ..encoding(Format::Csv) };
    assert_eq!(text(&with_comma(b';'), &cells), "a;b\n1,50;1,5\n.;a\n");
    assert_eq!(text(&encoding(Format::Csv), &cells), "a,b\n1.50,\"1,5\"\n.,a\n");
    let computed = nested(entity([("x", leaf(Kind::Float, &mut Slots::default()))]), json!([{"x": 2.5}, {"x": 1e5}]));
    assert_eq!(text(&encoding(Format::Csv), &computed), "x\n2.5\n100000\n");
    assert_eq!(text(&with_comma(b';'), &computed), "x\n2,5\n100000\n");
    assert_eq!(text(&with_comma(b','), &computed), "x\n\"2,5\"\n100000\n");
}

#[test]
fn nested_data_becomes_columns() {
    let slots = &mut Slots::default();
    let shape = entity([
        ("p", entity([("q", entity([("ok", leaf(Kind::Bool, slots))]))])),
        ("xs", Shape::list(leaf(Kind::Text, slots), slots)),
        ("es", Shape::list(entity([("n", leaf(Kind::Int, slots))]), slots)),
        ("u", Shape::Union(vec![leaf(Kind::Int, slots), entity([("k", leaf(Kind::Text, slots))])])),
    ]);
    let rows = json!([
        {"p": {"q": {"ok": true}}, "xs": ["a", null, "b"], "es": [{"n": 1}, null], "u": 7},
        {"xs": ["a,b", "c"], "u": {"k": "v"}},
        {},
        {"xs": [null]},
    ]);
    let expected = r#"p.q.ok|xs|es|u
true|a,,b|[{"n":1},null]|7
|["a,b","c"]||{"k":"v"}
|||
|[null]||
"#;
    assert_eq!(text(&encoding(Format::Tsv), &nested(shape, rows)).replace('\t', "|"), expected);
}

#[test]
fn what_a_format_cannot_hold_is_a_meta_error() {
    let slots = &mut Slots::default();
    let field = leaf(Kind::Int, slots);
    let fails = |encoding: Encoding, shape: Shape, part: &str| {
        let error = output(&encoding, &shape, false, &[]).unwrap_err();
        assert!(error.kind() == ErrorKind::Meta && error.message().contains(part), "{error}");
    };
    fails(encoding(Format::Tsv), entity([("a", entity([("b", field.clone())])), ("a.b", field.clone())]), "a.b");
    fails(encoding(Format::Lines), entity([("a", field.clone()), ("b", field.clone())]), "2 fields");
    fails(encoding(Format::Lines), entity([("a", Shape::list(field.clone(), slots))]), "[int]");
    fails(Encoding { separator: b'"', ..encoding(Format::Csv) }, entity([("a", field)]), "separate");
}

#[test]
fn a_table_with_no_fields_is_empty() {
    for format in [Format::Tsv, Format::Csv, Format::Table] {
        assert_eq!(text(&encoding(format), &(entity([]), Frame::new(3))), "");
    }
}

#[test]
fn lines_are_never_quoted() {
    let shape = entity([("line", leaf(Kind::Text, &mut Slots::default()))]);
    let data = nested(shape, json!([{"line": "\"a\tb\""}, {}, {"line": ">id\nACGT"}]));
    assert_eq!(text(&encoding(Format::Lines), &data), "\"a\tb\"\n\n>id\nACGT\n");
}

#[test]
fn an_aligned_table_counts_display_width_and_escapes_controls() {
    let lines = ["東京\t5\tx\n\x1b[2J\t\t\n".as_bytes(), b"K\xf6ln\t1200\ty\n"].concat();
    let (shape, frame) = table(&lines, b'\t', &[Kind::Text, Kind::Int, Kind::Text], CellStyle::default());
    let expected = "a             b  c\n東京          5  x\n\\u{1b}[2J\nK\\xf6ln    1200  y\n";
    assert_eq!(text(&encoding(Format::Table), &(shape.clone(), frame)), expected);
    assert_eq!(text(&encoding(Format::Table), &(shape, Frame::new(0))), "a  b  c\n");
}

#[test]
fn an_aligned_table_does_not_depend_on_the_batches() {
    let lines = format!("{}wider\t1\n", "a\t1\n".repeat(70_000));
    let (shape, frame) = table(lines.as_bytes(), b'\t', &[Kind::Text, Kind::Int], CellStyle::default());
    let written = |frames: &[Frame]| output(&encoding(Format::Table), &shape, false, frames).unwrap();
    let whole = written(std::slice::from_ref(&frame));
    assert!(whole.starts_with(b"a  b\na  1\n") && whole.ends_with(b"a  1\nwider  1\n"));
    assert!(whole == written(&[frame.slice(0..10), frame.slice(10..frame.len())]));
}
