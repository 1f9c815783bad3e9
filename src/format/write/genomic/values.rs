//! Plain values and lists of them, spelled for a column, a key or a sample.

use super::super::cells::{Field, Fields};
use crate::data::{Frame, Kind, List, Shape, Texts};
use crate::error::{Error, Result, shown};
use crate::format::Format;

/// Where values are written, which decides the bytes that they cannot hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Column,
    Info,
    Sample,
    GffAttribute,
    GtfAttribute,
}

impl Place {
    pub fn of_pairs(format: Format) -> Place {
        match format {
            Format::Vcf => Place::Info,
            Format::Gff => Place::GffAttribute,
            _ => Place::GtfAttribute,
        }
    }

    #[inline]
    fn is_reserved(self, byte: u8) -> bool {
        matches!(byte, b'\t' | b'\n' | b'\r')
            || match self {
                Place::Column => false,
                Place::Info => byte == b';',
                Place::Sample => byte == b':',
                Place::GffAttribute => matches!(byte, b';' | b'=' | b'&' | b'%') || byte.is_ascii_control(),
                Place::GtfAttribute => byte == b'"',
            }
    }

    /// Refuses a key that would not be read back as itself.
    pub fn check_key(self, key: &str) -> Result<()> {
        let is_unfit = |byte| match byte {
            b' ' => self != Place::GffAttribute,
            b';' | b'=' | b',' | b'"' => true,
            _ => self.is_reserved(byte),
        };
        if key.is_empty() || key.bytes().any(is_unfit) {
            return Err(Error::meta(format!("{} cannot be a key in this format", shown(key.as_bytes())))
                .hint("`rename` it to letters, digits and `_`"));
        }
        Ok(())
    }
}

/// One field's values in a frame.
pub(super) struct Values<'a> {
    pub name: &'a str,
    place: Place,
    is_bool: bool,
    list: Option<List>,
    texts: Texts,
}

impl<'a> Values<'a> {
    pub fn new(field: &'a Field, place: Place, spelling: &Fields, frame: &Frame) -> Result<Values<'a>> {
        let (list, texts) = match &field.shape {
            Shape::List(slot, item) => {
                let (list, item) = (frame.get(*slot).list(), Field { name: field.name.clone(), shape: *item.clone() });
                let texts = spelling.cells(&item, &list.items)?;
                (Some(list), texts)
            }
            _ => (None, spelling.cells(field, frame)?),
        };
        let is_bool = field.shape.leaf().is_some_and(|leaf| leaf.kind == Kind::Bool);
        Ok(Values { name: &field.name, place, is_bool, list, texts })
    }

    /// One for a plain value. An empty text cannot be told from a missing one in these formats.
    #[inline]
    pub fn items(&self, row: usize) -> impl Iterator<Item = Option<&[u8]>> {
        let items = self.list.as_ref().map_or(row..row + 1, |list| list.range(row));
        items.map(|item| self.texts.get(item).filter(|value| !value.is_empty()))
    }

    #[inline]
    pub fn is_present(&self, row: usize) -> bool {
        self.items(row).any(|item| item.is_some() || self.list.is_some())
    }

    /// Whether the value is true, if the field is a bool.
    pub fn flag(&self, row: usize) -> Option<bool> {
        self.is_bool.then(|| self.texts.get(row).is_some_and(|value| !value.eq_ignore_ascii_case(b"false")))
    }

    /// Appends the row's items with commas between them, and `.` for what is missing.
    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        for item in self.items(row) {
            if out.len() > start {
                out.push(b',');
            }
            self.write_item(item.unwrap_or(b"."), out).map_err(|error| error.in_row(row))?;
        }
        if out.len() == start {
            out.push(b'.');
        }
        Ok(())
    }

    #[inline]
    pub fn write_item(&self, item: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let is_joined = self.list.is_some() && self.place != Place::GtfAttribute;
        let is_reserved = |byte: u8| self.place.is_reserved(byte) || (is_joined && byte == b',');
        let Some(&reserved) = item.iter().find(|&&byte| is_reserved(byte)) else {
            out.extend_from_slice(item);
            return Ok(());
        };
        if matches!(self.place, Place::Column | Place::GtfAttribute) {
            let (name, item, reserved) = (self.name.escape_debug(), shown(item), shown(&[reserved]));
            return Err(Error::data(format!(
                "`{name}` holds {item}, and this format has no way to write {reserved} there"
            ))
            .hint("`replace` it, or write `--to tsv` or `--to jsonl`"));
        }
        for &byte in item {
            let digit = |value: u8| b"0123456789ABCDEF"[usize::from(value & 0xf)];
            match is_reserved(byte) {
                true => out.extend_from_slice(&[b'%', digit(byte >> 4), digit(byte)]),
                false => out.push(byte),
            }
        }
        Ok(())
    }
}
