use serde_json::json;

use super::*;
use crate::format::{ListPiece, write_json_values};

const RARE: &str = "\"\\\n\r\t\0\u{8}\u{c}\u{1f}\u{7f}é東{,";

fn random_entity(random: &mut fastrand::Rng, depth: usize, slots: &mut Slots) -> Shape {
    let field = |index| (format!("{index}{}", random_text(random, RARE)), random_shape(random, depth, slots));
    Shape::Entity((0..depth + 1).map(field).collect())
}

fn random_shape(random: &mut fastrand::Rng, depth: usize, slots: &mut Slots) -> Shape {
    match random.usize(..if depth == 0 { 4 } else { 9 }) {
        kind @ 0..4 => leaf([Kind::Text, Kind::Int, Kind::Float, Kind::Bool][kind].clone(), slots),
        4 | 5 => random_entity(random, depth - 1, slots),
        6 | 7 => Shape::list(random_shape(random, depth - 1, slots), slots),
        _ => {
            let list = Shape::list(random_shape(random, depth - 1, slots), slots);
            Shape::Union(vec![leaf(Kind::Text, slots), random_entity(random, depth - 1, slots), list])
        }
    }
}

/// A value as the output should show it, and null if it is missing.
fn random_value(random: &mut fastrand::Rng, shape: &Shape) -> Value {
    match shape {
        _ if random.usize(..5) < 2 => Value::Null,
        Shape::Leaf(Leaf { kind: Kind::Int, .. }) => json!(random.i64(-i64::MAX..) >> random.usize(..64)),
        Shape::Leaf(Leaf { kind: Kind::Float, .. }) => json!(f64::from(random.i16(..)) + 0.25),
        Shape::Leaf(Leaf { kind: Kind::Bool, .. }) => json!(random.bool()),
        Shape::Leaf(_) => json!(random_text(random, RARE)),
        Shape::Entity(fields) => {
            let fields = fields.iter().map(|(key, field)| (key.clone(), random_value(random, field)));
            let present = serde_json::Map::from_iter(fields.filter(|(_, value)| !value.is_null()));
            if present.is_empty() { Value::Null } else { present.into() }
        }
        Shape::List(_, item) => {
            let longest = if random.usize(..8) == 0 { 20 } else { 4 };
            (0..random.usize(1..longest)).map(|_| random_value(random, item)).collect()
        }
        Shape::Union(members) => {
            let member = random.usize(..members.len());
            random_value(random, &members[member])
        }
    }
}

#[test]
fn any_frame_is_written_as_serde_json_writes_its_rows() {
    let mut random = fastrand::Rng::with_seed(4);
    for round in 0..600 {
        let shape = random_entity(&mut random, (round % 6).min(3), &mut Slots::default());
        let rows: Vec<Value> = (0..random.usize(..30)).map(|_| random_value(&mut random, &shape)).collect();
        let expected: Vec<Option<String>> = rows.iter().map(|row| (!row.is_null()).then(|| row.to_string())).collect();
        let data = nested(shape, rows.into());
        let lines: String = expected.iter().flat_map(|row| [row.as_deref().unwrap_or("{}"), "\n"]).collect();
        assert_eq!(text(&encoding(Format::Jsonl), &data), lines);
        let values = write_json_values(&data.0, &data.1).unwrap();
        assert!(values.iter().eq(expected.iter().map(|row| row.as_deref().map(str::as_bytes))));
    }
}

#[test]
fn a_stream_is_an_array_and_a_single_is_an_object() {
    let (shape, frame) = nested(entity([("n", leaf(Kind::Int, &mut Slots::default()))]), json!([{"n": 1}]));
    let written = |is_single, frames: &[Frame]| output(&encoding(Format::Json), &shape, is_single, frames).unwrap();
    assert_eq!(written(false, &[Frame::new(0), frame.clone(), frame.clone()]), b"[\n{\"n\":1},\n{\"n\":1}\n]\n");
    assert_eq!(written(false, &[]), b"[]\n");
    assert_eq!(written(true, &[frame]), b"{\"n\":1}\n");
    assert_eq!(written(true, &[]), b"{}\n");
}

#[test]
fn the_pieces_of_a_list_add_up_to_its_row() {
    let slots = &mut Slots::default();
    let list = Shape::list(entity([("n", leaf(Kind::Int, slots))]), slots);
    let piece = |is_first, is_last| Some(ListPiece { list: list.slots()[0], is_first, is_last });
    let inner = entity([("xs", list.clone()), ("after", leaf(Kind::Int, slots))]);
    let shape = entity([("key", leaf(Kind::Text, slots)), ("p", inner), ("last", leaf(Kind::Int, slots))]);
    let items = [json!({"n": 1}), json!(null), json!({"n": 3}), json!({"n": 4})];
    let frame = |items: &[Value]| frame_of(&shape, &[json!({"key": "k", "p": {"xs": items}, "last": 9})]);
    for format in [Format::Json, Format::Jsonl] {
        let (encoder, mut whole) = (encoder(&encoding(format), &shape, false).unwrap(), Vec::new());
        encoder.encode(&frame(&items), None, &mut whole).unwrap();
        for size in 1..=items.len() {
            let pieces = items.chunks(size).enumerate().flat_map(|(index, chunk)| {
                let (piece, mut out) = (piece(index == 0, (index + 1) * size >= items.len()), Vec::new());
                encoder.encode(&frame(chunk), piece, &mut out).unwrap();
                out
            });
            assert_eq!(Vec::from_iter(pieces), whole);
        }
    }
    let twice = entity([("xs", list.clone()), ("copy", list.clone())]);
    let encoder = encoder(&encoding(Format::Json), &twice, false).unwrap();
    assert!(encoder.encode(&frame(&items), piece(true, false), &mut Vec::new()).is_err());
}

/// The JSON of each of `cells`, with `-` for a missing one.
fn cells_as_json(kind: Kind, style: CellStyle, cells: &str) -> Result<String> {
    let (shape, frame) = table(format!("{}\n", cells.replace('|', "\n")).as_bytes(), b'\t', &[kind], style);
    let values = write_json_values(&shape.fields()[0].1, &frame)?;
    Ok(Vec::from_iter(values.iter().map(|value| String::from_utf8_lossy(value.unwrap_or(b"-")))).join("|"))
}

#[test]
fn cells_keep_their_spelling_where_json_allows_it() {
    let written = |kind, cells| cells_as_json(kind, CellStyle::default(), cells).unwrap();
    let legal = "1.50|1.2E-2|1e-400|-0|1234567890123456789012345678901234567890";
    assert_eq!(written(Kind::Float, legal), legal);
    assert_eq!(written(Kind::Float, ".5|5.|+1.5|-.5e3|5.e1|Inf|-Inf|NA|.|"), "0.5|5|1.5|-0.5e3|5e1|1e999|-1e999|-|-|-");
    assert_eq!(written(Kind::Int, "08|-007|00|null"), "8|-7|0|-");
    assert_eq!(written(Kind::Bool, "TRUE|False|true|NA"), "true|false|true|-");
    assert_eq!(written(Kind::Text, "NA|007|"), r#""NA"|"007"|-"#);
    assert_eq!(written(Kind::Date, "2021-02-03|NA"), r#""2021-02-03"|-"#);
    assert_eq!(written(Kind::Unknown, "NA|.|"), "-|-|-");
    assert_eq!(written(Kind::Json, r#"{"a b": ["\" \\", 1]}|null"#), r#"{"a b":["\" \\",1]}|-"#);
}

#[test]
fn cells_follow_the_read_options() {
    let (missing, true_text, false_text) = (vec![b"999".to_vec()], Some(b"Y".to_vec()), Some(b"N".to_vec()));
    let style = CellStyle { missing, has_decimal_comma: true, true_text, false_text, ..CellStyle::default() };
    let written = |kind, cells| cells_as_json(kind, style.clone(), cells).unwrap();
    assert_eq!(written(Kind::Float, "1,50|999|-,5e2"), "1.50|-|-0.5e2");
    assert_eq!(written(Kind::Bool, "Y|N|TRUE|999"), "true|false|true|-");
    assert_eq!(written(Kind::Text, "999|1,5"), r#"-|"1,5""#);
}

#[test]
fn computed_infinities_and_raw_json_stay_legal() {
    let slots = &mut Slots::default();
    let shape = entity([("x", leaf(Kind::Float, slots)), ("raw", leaf(Kind::Json, slots))]);
    let raw = Texts::from_iter([Some(b"{\n \"a\": 1\r\n}".as_slice()), Some(b"[2]")]);
    let frame = Frame::new(2).with(shape.slots()[0], vec![f64::INFINITY, -f64::INFINITY]).with(shape.slots()[1], raw);
    let expected = "{\"x\":1e999,\"raw\":{\"a\":1}}\n{\"x\":-1e999,\"raw\":[2]}\n";
    assert_eq!(text(&encoding(Format::Jsonl), &(shape, frame)), expected);
}

#[test]
fn a_cell_that_is_not_of_its_kind_is_an_error() {
    for kind in [Kind::Int, Kind::Float, Kind::Bool, Kind::Json, Kind::Unknown] {
        let error = cells_as_json(kind, CellStyle::default(), "NA|1,5").unwrap_err();
        assert!(error.message().contains("1,5") && error.row() == Some(1), "{error}");
    }
}

#[test]
fn text_that_is_not_utf8_is_an_error_in_the_outer_row() {
    let (item, items) = table(b"Bonn\nBonn\nK\xf6ln\n", b'\t', &[Kind::Text], CellStyle::default());
    let list = Shape::list(item, &mut Slots::default());
    let frame = Frame::new(4).with(list.slots()[0], List::new(vec![0, 2, 2, 3, 3], items));
    let shape = entity([("cities", list)]);
    let error = output(&encoding(Format::Jsonl), &shape, false, std::slice::from_ref(&frame)).unwrap_err();
    assert_eq!(error.row(), Some(2));
    assert!(["cities.a", "K\u{fffd}ln", "--encoding"].iter().all(|part| error.to_string().contains(part)), "{error}");
    assert!(output(&encoding(Format::Tsv), &shape, false, &[frame]).unwrap().ends_with(b"[{\"a\":\"K\xf6ln\"}]\n\n"));
}
