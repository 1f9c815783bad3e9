//! Nested data as the columns of a table, and the text of their cells before any quoting.

use std::collections::HashSet;

use super::Encoding;
use super::json::{NotUtf8, Program};
use crate::data::blocks::BLOCK;
use crate::data::native;
use crate::data::number::{Decimal, write_float};
use crate::data::{Frame, Kind, Leaf, List, Shape, Slot, Texts, TextsBuilder, quoted_name};
use crate::error::{Error, Result};

/// One column of a table. Its shape is not an entity.
pub(super) struct Field {
    pub name: String,
    pub shape: Shape,
}

/// The columns of one output.
pub(super) struct Fields {
    pub all: Vec<Field>,
    rewrites_markers: bool,
    has_decimal_comma: bool,
}

impl Fields {
    pub fn new(encoding: &Encoding, shape: &Shape) -> Result<Fields> {
        let mut all = Vec::new();
        flatten("", shape, &mut all);
        let mut names = HashSet::new();
        if let Some(field) = all.iter().find(|field| !names.insert(&field.name)) {
            let name = quoted_name(&field.name);
            let error = Error::meta(format!("two columns would be named {name}, as nested keys are joined with a dot"));
            return Err(error.hint("rename one of the two fields, or write `--to jsonl`"));
        }
        Ok(Fields { all, rewrites_markers: encoding.missing.is_some(), has_decimal_comma: encoding.has_decimal_comma })
    }

    pub fn slots(&self) -> Vec<Slot> {
        self.all.iter().flat_map(|field| field.shape.all_slots()).collect()
    }

    /// The field's slot, if the output's options change none of its values.
    pub fn unchanged_slot(&self, field: &Field) -> Option<Slot> {
        let leaf = field.shape.leaf()?;
        let has_markers = self.rewrites_markers && leaf.style().is_some();
        (!has_markers && !self.changes_decimal_mark(leaf)).then_some(leaf.slot)
    }

    fn changes_decimal_mark(&self, leaf: &Leaf) -> bool {
        leaf.kind == Kind::Float && leaf.style().is_some_and(|style| style.has_decimal_comma) != self.has_decimal_comma
    }

    /// The field's cell in each row.
    pub fn cells(&self, field: &Field, frame: &Frame) -> Result<Texts> {
        self.texts(&field.name, &field.shape, frame)
    }

    fn texts(&self, name: &str, shape: &Shape, frame: &Frame) -> Result<Texts> {
        let mut texts = self.unpadded_texts(name, shape, frame)?;
        // Missing values are copied like any other, from the start of the buffer, so that has to exist.
        if texts.bytes.is_empty() {
            texts.bytes = vec![0; BLOCK].into();
        }
        Ok(texts)
    }

    fn unpadded_texts(&self, name: &str, shape: &Shape, frame: &Frame) -> Result<Texts> {
        match shape {
            Shape::Leaf(leaf) => Ok(self.leaf_texts(leaf, frame)),
            Shape::Union(members) => {
                let members = members.iter().map(|member| self.texts(name, member, frame));
                let members = members.collect::<Result<Vec<_>>>()?;
                Ok((0..frame.len()).map(|row| members.iter().find_map(|member| member.get(row))).collect())
            }
            Shape::List(slot, item) if is_plain(item) => {
                let list = frame.get(*slot).list();
                let joined = join(&list, &self.texts(name, item, &list.items)?);
                let is_left_out = |row: &usize| joined.ranges[*row].is_missing() && !list.range(*row).is_empty();
                let rows: Vec<u32> = (0..list.len()).filter(is_left_out).map(|row| row as u32).collect();
                if rows.is_empty() {
                    return Ok(joined);
                }
                let left_out = Frame::new(rows.len()).with(*slot, frame.get(*slot).gather(&rows));
                let as_json = json_texts(name, shape, &left_out);
                let as_json = as_json.map_err(|error| error.map_row(|row| rows[row] as usize))?;
                let mut as_json = as_json.iter().flatten();
                Ok((0..list.len())
                    .map(|row| if is_left_out(&row) { as_json.next() } else { joined.get(row) })
                    .collect())
            }
            Shape::List(..) | Shape::Entity(_) => json_texts(name, shape, frame),
        }
    }

    fn leaf_texts(&self, leaf: &Leaf, frame: &Frame) -> Texts {
        let mut texts = native::spelled(frame.get(leaf.slot), write_float);
        if let Some(style) = leaf.style().filter(|_| self.rewrites_markers) {
            texts = style.present(&texts, leaf.kind.is_text());
        }
        if self.changes_decimal_mark(leaf) {
            texts = with_decimal_mark(&texts, if self.has_decimal_comma { b',' } else { b'.' });
        }
        texts
    }
}

fn flatten(prefix: &str, entity: &Shape, fields: &mut Vec<Field>) {
    for (key, shape) in entity.fields() {
        match shape {
            Shape::Entity(_) => flatten(&format!("{prefix}{key}."), shape, fields),
            _ => fields.push(Field { name: format!("{prefix}{key}"), shape: shape.clone() }),
        }
    }
}

/// Whether no value of this shape has parts.
pub(super) fn is_plain(shape: &Shape) -> bool {
    match shape {
        Shape::Leaf(leaf) => leaf.kind != Kind::Json,
        Shape::Union(members) => members.iter().all(is_plain),
        Shape::Entity(_) | Shape::List(..) => false,
    }
}

fn json_texts(name: &str, shape: &Shape, frame: &Frame) -> Result<Texts> {
    Program::new(name, shape, NotUtf8::Passes).texts(frame)
}

/// Each list's items with commas between them. Missing where splitting that would not give the items back.
fn join(list: &List, items: &Texts) -> Texts {
    let mut joined = TextsBuilder::with_capacity(list.len(), items.size() + items.len());
    for row in 0..list.len() {
        let (start, ranges) = (joined.bytes.len(), &items.ranges[list.range(row)]);
        for range in ranges {
            range.append_to(&items.bytes, &mut joined.bytes);
            joined.bytes.push(b',');
        }
        let written = &joined.bytes[start..];
        if written.len() > 1 && written.iter().filter(|&&byte| byte == b',').count() == ranges.len() {
            joined.bytes.pop();
            joined.end();
        } else {
            joined.end_missing();
        }
    }
    joined.finish()
}

/// Gives numbers this decimal mark. Other cells, such as the marker `.`, stay as they are.
fn with_decimal_mark(texts: &Texts, mark: u8) -> Texts {
    let mut changed = TextsBuilder::with_capacity(texts.len(), texts.size());
    for cell in texts.iter() {
        let Some(cell) = cell else {
            changed.end_missing();
            continue;
        };
        let start = changed.bytes.len();
        changed.bytes.extend_from_slice(cell);
        if let Some(at) = cell.iter().position(|byte| matches!(byte, b'.' | b',')) {
            let number = &mut changed.bytes[start..];
            number[at] = b'.';
            number[at] = if Decimal::parse(number).is_some() { mark } else { cell[at] };
        }
        changed.end();
    }
    changed.finish()
}
