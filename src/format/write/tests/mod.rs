//! Frames built by hand, and their outputs put together as the engine does.

mod json;
mod tables;

use std::sync::Arc;

use serde_json::Value;

use super::{Encoding, encoder};
use crate::data::{CellStyle, Cells, Column, Form, Frame, Kind, Leaf, List, Repr, Shape, Slots, Table, Texts};
use crate::data::{MISSING_BOOL, MISSING_INT};
use crate::error::Result;
use crate::format::Format;

fn encoding(format: Format) -> Encoding {
    let separator = if format == Format::Csv { b',' } else { b'\t' };
    Encoding { format, separator, has_header: true, missing: None, has_decimal_comma: false }
}

fn output(encoding: &Encoding, shape: &Shape, is_single: bool, frames: &[Frame]) -> Result<Vec<u8>> {
    let encoder = encoder(encoding, shape, is_single)?;
    let mut rows = Vec::new();
    frames.iter().try_for_each(|frame| encoder.encode(frame, None, &mut rows))?;
    let has_rows = frames.iter().any(|frame| !frame.is_empty());
    let joint = if has_rows { encoder.joint() } else { b"" };
    Ok([&encoder.header(), rows.strip_prefix(joint).unwrap(), &encoder.footer(has_rows)].concat())
}

fn text(encoding: &Encoding, (shape, frame): &(Shape, Frame)) -> String {
    String::from_utf8(output(encoding, shape, false, std::slice::from_ref(frame)).unwrap()).unwrap()
}

fn leaf(kind: Kind, slots: &mut Slots) -> Shape {
    Leaf::computed(slots.add(Repr::Text), kind).into()
}

fn entity<const N: usize>(fields: [(&str, Shape); N]) -> Shape {
    Shape::Entity(fields.into_iter().map(|(key, shape)| (key.to_owned(), shape)).collect())
}

/// Plain lines as a reader leaves them, in fields called `a`, `b`…
fn table(lines: &[u8], separator: u8, kinds: &[Kind], style: CellStyle) -> (Shape, Frame) {
    let bytes = Arc::new([b"header\n", lines].concat());
    let cells = Cells::all(Table::split(&bytes, "header\n".len(), separator, kinds.len()).unwrap());
    let (mut slots, mut frame, mut fields) = (Slots::default(), Frame::new(cells.len()), Vec::new());
    for ((index, kind), name) in kinds.iter().enumerate().zip('a'..) {
        let slot = slots.add(Repr::Cell(separator));
        frame.set(slot, Column::Cell(Arc::clone(&cells), index));
        let leaf = Leaf { form: Form::Cell(Arc::new(style.clone())), ..Leaf::computed(slot, kind.clone()) };
        fields.push((name.to_string(), leaf.into()));
    }
    (Shape::Entity(fields), frame)
}

/// The frame of `rows`. A value goes to the leaves of its own kind, and so to one member of a union.
fn frame_of(shape: &Shape, rows: &[Value]) -> Frame {
    let frame = Frame::new(rows.len());
    match shape {
        Shape::Leaf(Leaf { slot, kind, .. }) => {
            let values = rows.iter();
            let column: Column = match kind {
                Kind::Int => Vec::from_iter(values.map(|value| value.as_i64().unwrap_or(MISSING_INT))).into(),
                Kind::Float => Vec::from_iter(values.map(|value| value.as_f64().unwrap_or(f64::NAN))).into(),
                Kind::Bool => Vec::from_iter(values.map(|value| value.as_bool().map_or(MISSING_BOOL, u8::from))).into(),
                _ => Texts::from_iter(values.map(|value| value.as_str().map(str::as_bytes))).into(),
            };
            frame.with(*slot, column)
        }
        Shape::Entity(fields) => fields.iter().fold(frame, |frame, (key, field)| {
            frame.beside(frame_of(field, &Vec::from_iter(rows.iter().map(|row| row[key].clone()))))
        }),
        Shape::Union(members) => members.iter().fold(frame, |frame, member| frame.beside(frame_of(member, rows))),
        Shape::List(slot, item) => {
            let (mut offsets, mut items) = (vec![0], Vec::new());
            for row in rows {
                items.extend(row.as_array().into_iter().flatten().cloned());
                offsets.push(items.len() as u32);
            }
            frame.with(*slot, List::new(offsets, frame_of(item, &items)))
        }
    }
}

fn nested(shape: Shape, rows: Value) -> (Shape, Frame) {
    let frame = frame_of(&shape, rows.as_array().unwrap());
    (shape, frame)
}

/// Mostly harmless letters, with lengths on both sides of a block's.
fn random_text(random: &mut fastrand::Rng, rare: &str) -> String {
    let (length, odds) = (random.usize(..=[3, 40, 150][random.clone().usize(..3)]), random.usize(1..60));
    let rare: Vec<char> = rare.chars().collect();
    (0..length).map(|_| if random.usize(..odds) == 0 { rare[random.usize(..rare.len())] } else { 'x' }).collect()
}
