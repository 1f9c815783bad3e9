//! Serializes Rust values straight into the columns of a batch.

use serde::Serialize;

use super::events::{Event, Listener, Taken, announce};
use super::{Fault, Json};
use crate::data::{Column, Frame, Kind, List, MISSING_BOOL, MISSING_INT, Shape, Slot, TextsBuilder};
use crate::error::Result;

/// Builds the columns of a shape, a value at a time.
pub(in crate::api) struct Columns<'a> {
    /// Every part of the shape. The first is the whole.
    parts: Vec<Part<'a>>,
    /// The lists and entities that are open, outermost first.
    open: Vec<usize>,
    /// The part that the next value goes to.
    next: usize,
    /// The value so far of a part that is kept as JSON, and how many of its brackets are open.
    json: Json,
    json_depth: usize,
}

struct Part<'a> {
    name: &'a str,
    length: usize,
    content: Content,
}

enum Content {
    Int(Slot, Vec<i64>),
    Float(Slot, Vec<f64>),
    Bool(Slot, Vec<u8>),
    Text(Slot, TextsBuilder),
    Json(Slot, TextsBuilder),
    /// Its items are the next part.
    List(Slot, Vec<u32>),
    Entity(Vec<usize>),
}

impl<'a> Columns<'a> {
    pub fn new(shape: &'a Shape) -> Self {
        let mut columns =
            Columns { parts: Vec::new(), open: Vec::new(), next: 0, json: Json::default(), json_depth: 0 };
        columns.add("", shape);
        columns
    }

    fn add(&mut self, name: &'a str, shape: &'a Shape) -> usize {
        let index = self.parts.len();
        self.parts.push(Part { name, length: 0, content: Content::Entity(Vec::new()) });
        self.parts[index].content = match shape {
            Shape::Leaf(leaf) => match leaf.kind {
                Kind::Int => Content::Int(leaf.slot, Vec::new()),
                Kind::Float => Content::Float(leaf.slot, Vec::new()),
                Kind::Bool => Content::Bool(leaf.slot, Vec::new()),
                Kind::Json => Content::Json(leaf.slot, TextsBuilder::default()),
                _ => Content::Text(leaf.slot, TextsBuilder::default()),
            },
            Shape::List(slot, item) => {
                self.add(name, item);
                Content::List(*slot, vec![0])
            }
            _ => Content::Entity(shape.fields().iter().map(|(name, field)| self.add(name, field)).collect()),
        };
        index
    }

    pub fn push(&mut self, value: &impl Serialize) -> Result<()> {
        announce(value, self).map_err(Fault::into_error)
    }

    /// In the order of [`Shape::slots`].
    pub fn finish(mut self) -> Vec<Column> {
        self.take_columns(0).into_iter().map(|(_, column)| column).collect()
    }

    fn take_columns(&mut self, index: usize) -> Vec<(Slot, Column)> {
        vec![match std::mem::replace(&mut self.parts[index].content, Content::Entity(Vec::new())) {
            Content::Int(slot, values) => (slot, values.into()),
            Content::Float(slot, values) => (slot, values.into()),
            Content::Bool(slot, values) => (slot, values.into()),
            Content::Text(slot, texts) | Content::Json(slot, texts) => (slot, texts.finish().into()),
            Content::List(slot, offsets) => {
                let mut items = Frame::new(self.parts[index + 1].length);
                self.take_columns(index + 1).into_iter().for_each(|(slot, column)| items.set(slot, column));
                (slot, List::new(offsets, items).into())
            }
            Content::Entity(fields) => return fields.into_iter().flat_map(|field| self.take_columns(field)).collect(),
        }]
    }

    fn fields(&self, index: usize) -> &[usize] {
        if let Content::Entity(fields) = &self.parts[index].content { fields } else { &[] }
    }

    /// Ends a value of the part at `index`. What has not been given of it is missing.
    fn end_value(&mut self, index: usize) {
        let items = self.parts.get(index + 1).map_or(0, |items| items.length);
        let part = &mut self.parts[index];
        part.length += 1;
        match &mut part.content {
            Content::Int(_, values) => values.push(MISSING_INT),
            Content::Float(_, values) => values.push(f64::NAN),
            Content::Bool(_, values) => values.push(MISSING_BOOL),
            Content::Text(_, texts) | Content::Json(_, texts) => texts.end_missing(),
            Content::List(_, offsets) => offsets.push(items as u32),
            Content::Entity(fields) => {
                for position in 0..fields.len() {
                    let field = self.fields(index)[position];
                    if self.parts[field].length < self.parts[index].length {
                        self.end_value(field);
                    }
                }
            }
        }
    }

    fn misfit(&self, problem: &str) -> Fault {
        let place = match self.parts[self.next].name {
            "" => "the closure's result".to_owned(),
            name => format!("`{name}` in the closure's result"),
        };
        Fault(format!("{place} {problem}"))
    }
}

impl Listener for Columns<'_> {
    fn take(&mut self, event: Event) -> Taken {
        const UNLIKE: &str = "is serialized in another form than it is deserialized from";
        let Part { content, length, .. } = &mut self.parts[self.next];
        let is_in_json = self.json_depth > 0;
        match (content, event) {
            (_, Event::Missing) if !is_in_json => self.end_value(self.next),
            (_, Event::CloseList | Event::CloseEntity) if !is_in_json => {
                self.next = self.open.pop().unwrap_or_default();
                self.end_value(self.next);
            }
            (_, Event::Key(key)) if !is_in_json => {
                self.next = self.open.last().copied().unwrap_or_default();
                let row = self.parts[self.next].length;
                let is_wanted = |&&field: &&usize| self.parts[field].name == key && self.parts[field].length == row;
                self.next = *self.fields(self.next).iter().find(is_wanted).ok_or_else(|| {
                    self.misfit(&format!("is serialized with a field `{key}` that it is not deserialized from"))
                })?;
            }
            (Content::Json(_, texts), _) => {
                self.json.take(event)?;
                self.json_depth += usize::from(matches!(event, Event::OpenList | Event::OpenEntity));
                self.json_depth -= usize::from(matches!(event, Event::CloseList | Event::CloseEntity));
                if self.json_depth == 0 {
                    texts.push(Some(&self.json.text));
                    self.json.text.clear();
                    *length += 1;
                }
            }
            (Content::List(..), Event::OpenList) | (Content::Entity(_), Event::OpenEntity) => {
                self.open.push(self.next);
                self.next += usize::from(matches!(event, Event::OpenList));
            }
            (content, _) => {
                match (content, event) {
                    (Content::Int(_, values), Event::Int(value)) => match i64::try_from(value) {
                        Ok(value) if value != MISSING_INT => values.push(value),
                        _ => return Err(self.misfit(&format!("is {value}, which is beyond the range of an int"))),
                    },
                    (Content::Float(_, values), Event::Float(value)) => values.push(value),
                    (Content::Bool(_, values), Event::Bool(value)) => values.push(value.into()),
                    (Content::Text(_, texts), Event::Text(value)) => texts.push(Some(value.as_bytes())),
                    _ => return Err(self.misfit(UNLIKE)),
                }
                *length += 1;
            }
        }
        Ok(())
    }
}
