//! A column, an INFO key, a FORMAT key or an attribute: its type, and its values as a column of a frame.

use std::sync::Arc;

use memchr::memchr;

use super::super::table::{Evidence, Spelling};
use super::values::Found;
use crate::data::number::{float_at, int_at};
use crate::data::{Bytes, Column, Frame, Kind, List, Range, Shape, Texts, TextsBuilder, Type};

/// The value of a key that stands alone.
const TRUE: &[u8] = b"true";

#[derive(Clone)]
pub(super) struct Key {
    pub name: Arc<str>,
    /// The column that it is found in. `None` if it is one.
    pub column: Option<usize>,
    pub commas: Commas,
    /// What the format or the header says, which the data may overrule.
    pub stated: Option<Kind>,
    /// From `--types`.
    pub declared: Option<Type>,
    pub seen: Seen,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Commas {
    AreText,
    Separate,
    SeparateNumbers,
}

/// What the values have shown. More values only ever add to it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Seen {
    pub evidence: Evidence,
    has_comma: bool,
    repeats: bool,
}

fn is_dot(bytes: &[u8], value: Range) -> bool {
    value.of(bytes).is_none_or(|value| value == b".")
}

fn items(bytes: &[u8], value: Range, is_split: bool) -> impl Iterator<Item = Range> {
    let mut start = value.start as usize;
    let is_whole = value.length() == 0;
    value.of(bytes).unwrap_or_default().split(move |&byte| is_split && byte == b',').map(move |item| {
        let range = Range::new(start, start + item.len());
        start += item.len() + 1;
        if item.is_empty() && !is_whole { Range::MISSING } else { range }
    })
}

fn observe_one(spelling: &Spelling, known: Evidence, value: &[u8]) -> Evidence {
    spelling.observe(known, value, [Range::new(0, value.len())].into_iter())
}

impl Key {
    pub fn new(name: &str, column: Option<usize>, commas: Commas) -> Key {
        Key { name: name.into(), column, commas, stated: None, declared: None, seen: Seen::default() }
    }

    pub fn stating(mut self, kind: Kind, spelling: &Spelling) -> Key {
        let example: &[u8] = match kind {
            Kind::Int => b"1",
            Kind::Float => b"0.5",
            Kind::Bool => TRUE,
            _ => b"text",
        };
        self.seen.evidence = observe_one(spelling, Evidence::default(), example);
        Key { stated: Some(kind), ..self }
    }

    /// The type of one value or item, and whether the key holds lists.
    pub fn item_type(&self) -> (Type, bool) {
        match &self.declared {
            Some(Type::List(item)) => (Type::clone(item), true),
            Some(plain) => (plain.clone(), false),
            None => {
                let kind = self.seen.evidence.kind();
                let kind = if self.seen.has_comma && !self.is_split() { Kind::Text } else { kind };
                (kind.into(), self.seen.repeats || self.is_split())
            }
        }
    }

    pub fn kind(&self) -> Kind {
        if let (Type::Plain { kind, .. }, _) = self.item_type() { kind } else { Kind::Text }
    }

    pub fn is_list(&self) -> bool {
        self.item_type().1
    }

    pub fn to_type(&self) -> Type {
        if self.is_list() { Type::List(Box::new(self.kind().into())) } else { self.kind().into() }
    }

    fn is_split(&self) -> bool {
        let is_numeric = || matches!(self.seen.evidence.kind(), Kind::Int | Kind::Float | Kind::Unknown);
        match (&self.declared, self.commas) {
            (Some(declared), _) => matches!(declared, Type::List(_)),
            (None, Commas::SeparateNumbers) => self.seen.has_comma && is_numeric(),
            (None, commas) => commas == Commas::Separate,
        }
    }

    /// Whether values that are still to come could make it a list, or make text of one.
    pub fn may_change_structure(&self) -> bool {
        let may_change = match self.commas {
            Commas::SeparateNumbers => !self.seen.evidence.is_text(),
            _ => self.column.is_some() && self.stated.is_none() && !self.seen.repeats,
        };
        may_change && self.declared.is_none()
    }

    pub fn observe_repeats(&mut self, owners: &[u32]) {
        self.seen.repeats |= owners.array_windows().any(|[before, owner]| before == owner);
    }

    pub fn observe_values(&mut self, spelling: &Spelling, bytes: &[u8], values: &[Range]) {
        if self.seen.evidence.is_text() || self.declared.is_some() {
            return;
        }
        // A header's word is taken for spellings such as `+1` and `007`, and for a flag that is set to 0 or 1.
        let is_as_stated = |item: Range| match self.stated {
            Some(Kind::Int) => int_at(bytes, item).is_some(),
            Some(Kind::Float) => float_at(bytes, item).is_some(),
            Some(Kind::Bool) => matches!(item.of(bytes), Some(b"" | b"0" | b"1")),
            _ => false,
        };
        let seen = &mut self.seen;
        for &value in values.iter().filter(|&&value| !is_dot(bytes, value) && !is_as_stated(value)) {
            if value.length() == 0 {
                seen.evidence = observe_one(spelling, seen.evidence, TRUE);
                continue;
            }
            let items = items(bytes, value, self.commas != Commas::AreText)
                .inspect(|&item| seen.has_comma |= item != value)
                .filter(|&item| !is_dot(bytes, item) && !is_as_stated(item));
            seen.evidence = spelling.observe(seen.evidence, bytes, items);
        }
    }

    /// The place in `found` of the first value that its declared type does not allow.
    pub fn misfit(&self, spelling: &Spelling, bytes: &[u8], found: &Found) -> Option<usize> {
        let (kind, is_list) = (self.kind(), self.is_list());
        let fits = |item: Range| match item.of(bytes) {
            Some(b"") => kind == Kind::Bool || kind == Kind::Text,
            _ => is_dot(bytes, item) || spelling.fits(&kind, bytes, item),
        };
        (0..found.values.len()).find(|&at| {
            let is_repeat = at > 0 && found.owners[at - 1] == found.owners[at];
            (is_repeat && !is_list) || !items(bytes, found.values[at], is_list).all(fits)
        })
    }

    /// The column of `shape`, for this many rows or samples.
    pub fn column(&self, shape: &Shape, bytes: &Bytes, found: &Found, owners: usize, has_escapes: bool) -> Column {
        let entries = found.owners.iter().zip(&found.values);
        let Some(item) = shape.item().and_then(Shape::leaf) else {
            let mut values = vec![Range::MISSING; owners];
            entries.for_each(|(&owner, &value)| values[owner as usize] = value);
            return self.texts(bytes, values, has_escapes).into();
        };
        let (mut offsets, mut values, is_split) = (Vec::with_capacity(owners + 1), Vec::new(), self.is_split());
        for (&owner, &value) in entries.filter(|&(_, &value)| !is_dot(bytes, value)) {
            offsets.resize(owner as usize + 1, values.len() as u32);
            values.extend(items(bytes, value, is_split));
        }
        offsets.resize(owners + 1, values.len() as u32);
        List::new(offsets, Frame::new(values.len()).with(item.slot, self.texts(bytes, values, has_escapes))).into()
    }

    /// The values stay in the chunk unless one of them is not spelled there.
    fn texts(&self, bytes: &Bytes, values: Vec<Range>, has_escapes: bool) -> Texts {
        let texts = Texts::new(Arc::clone(bytes), values);
        let is_flag = self.stated == Some(Kind::Bool) && self.kind() == Kind::Bool;
        let is_special = |value: &[u8]| is_flag || value.is_empty() || (has_escapes && memchr(b'%', value).is_some());
        if !texts.iter().flatten().any(is_special) {
            return texts;
        }
        let mut spelled = TextsBuilder::with_capacity(texts.len(), texts.size() + 64);
        for value in texts.iter() {
            match value {
                Some(b"") => spelled.push(Some(TRUE)),
                Some(b"1") if is_flag => spelled.push(Some(TRUE)),
                Some(b"0") if is_flag => spelled.push(Some(b"false")),
                Some(value) if has_escapes => {
                    unescape(value, &mut spelled.bytes);
                    spelled.end();
                }
                value => spelled.push(value),
            }
        }
        spelled.finish()
    }
}

/// A `%` that two hexadecimal digits do not follow stands for itself.
fn unescape(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = memchr(b'%', text) {
        let digit = |offset: usize| char::from(*text.get(at + offset)?).to_digit(16);
        let byte = digit(1).zip(digit(2)).map(|(high, low)| (high * 16 + low) as u8);
        out.extend_from_slice(&text[..at]);
        out.push(byte.unwrap_or(b'%'));
        text = &text[at + if byte.is_some() { 3 } else { 1 }..];
    }
    out.extend_from_slice(text);
}
