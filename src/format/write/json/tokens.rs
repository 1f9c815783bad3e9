//! A column's values as legal JSON. Most already are, and stay where they were read. It costs 8 bytes a value.

use std::sync::Arc;

use super::spelling::{
    doubtful_numbers, may_need_compacting, may_need_escapes, write_compact, write_escaped, write_float, write_number,
};
use crate::data::native;
use crate::data::number::parse_bool;
use crate::data::simd::widest;
use crate::data::{Bytes, CellStyle, Column, Form, Kind, Leaf, Range, quoted_name};
use crate::error::{Error, Result, shown};

/// What becomes of text that is not UTF-8.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::format::write) enum NotUtf8 {
    Fails,
    /// For JSON within a table's cell, since such bytes pass from table to table.
    Passes,
}

/// Strings are escaped, but have no quotes around them.
pub(super) struct Tokens {
    bytes: Bytes,
    /// The values that had to change. Their ranges count on from the end of `bytes`.
    rewritten: Vec<u8>,
    pub ranges: Arc<Vec<Range>>,
}

pub(super) fn is_string(leaf: &Leaf) -> bool {
    leaf.form == Form::Part || !matches!(leaf.kind, Kind::Int | Kind::Float | Kind::Bool | Kind::Json | Kind::Unknown)
}

/// What a closer look at a value has found.
enum Outcome {
    Unchanged,
    Rewritten,
    Missing,
    NotUtf8,
    NotOfKind,
}

impl Tokens {
    pub fn new(path: &str, leaf: &Leaf, column: &Column, not_utf8: NotUtf8) -> Result<Tokens> {
        let mut texts = native::spelled(column, write_float);
        let style = leaf.style().map(Arc::as_ref);
        let is_missing = |cell: &[u8]| style.is_some_and(|style| style.is_missing(cell, leaf.kind.is_text()));
        // A marker that could pass for a value has to go first. Any other is found by failing the quick look.
        let markers_are_legal = !leaf.kind.is_text() && (is_string(leaf) || leaf.kind == Kind::Json);
        if let Some(style) = style.filter(|style| markers_are_legal || !style.missing.is_empty()) {
            texts = style.present(&texts, leaf.kind.is_text());
        }
        let mut tokens = Tokens { bytes: texts.bytes, rewritten: Vec::new(), ranges: texts.ranges };
        let is_readable = |text: &[u8]| not_utf8 == NotUtf8::Passes || simdutf8::basic::from_utf8(text).is_ok();
        let place = (path, leaf);
        match leaf.kind {
            _ if matches!(column, Column::Int(_) | Column::Float(_) | Column::Bool(_)) => {}
            _ if is_string(leaf) => tokens.repair(place, tokens.rows_where(may_need_escapes), |text, out| {
                if is_readable(text) { escape(text, out) } else { Outcome::NotUtf8 }
            })?,
            Kind::Int | Kind::Float => {
                let has_decimal_comma = style.is_some_and(|style| style.has_decimal_comma);
                tokens.repair(place, doubtful_numbers(&tokens.bytes, &tokens.ranges), |text, out| match text {
                    _ if is_missing(text) => Outcome::Missing,
                    _ if write_number(text, has_decimal_comma, out) => Outcome::Rewritten,
                    _ => Outcome::NotOfKind,
                })?;
            }
            Kind::Bool => {
                let is_doubtful = |bytes: &[u8], range: Range| {
                    style.is_some() || !matches!(range.of(bytes), None | Some(b"true" | b"false"))
                };
                tokens.repair(place, tokens.rows_where(is_doubtful), |text, out| {
                    if is_missing(text) { Outcome::Missing } else { respell_bool(text, style, out) }
                })?;
            }
            Kind::Json => {
                let is_doubtful = |bytes: &[u8], range| style.is_some() || may_need_compacting(bytes, range);
                tokens.repair(place, tokens.rows_where(is_doubtful), |text, out| match text {
                    _ if !is_readable(text) => Outcome::NotUtf8,
                    _ if style.is_some() && !is_json(text) => Outcome::NotOfKind,
                    _ => {
                        write_compact(text, out);
                        Outcome::Rewritten
                    }
                })?;
            }
            // A cell that is no marker is a value, which must not be dropped in silence.
            _ => tokens.repair(place, tokens.rows_where(|_, _| true), |text, _| {
                if style.is_none() || is_missing(text) { Outcome::Missing } else { Outcome::NotOfKind }
            })?,
        }
        Ok(tokens)
    }

    /// Gives each value a quick look.
    fn rows_where(&self, is_doubtful: impl Fn(&[u8], Range) -> bool) -> Vec<usize> {
        let bytes = self.bytes.as_slice();
        let mut doubtful = Vec::new();
        widest(
            #[inline(always)]
            || {
                for (row, &range) in self.ranges.iter().enumerate() {
                    if is_doubtful(bytes, range) {
                        doubtful.push(row);
                    }
                }
            },
        );
        doubtful
    }

    /// Hands the values of the `doubtful` rows to `inspect`, which may append a new spelling.
    fn repair(
        &mut self,
        (path, leaf): (&str, &Leaf),
        doubtful: Vec<usize>,
        inspect: impl Fn(&[u8], &mut Vec<u8>) -> Outcome,
    ) -> Result<()> {
        if doubtful.is_empty() {
            return Ok(());
        }
        let (bytes, ranges) = (self.bytes.as_slice(), Arc::make_mut(&mut self.ranges));
        for row in doubtful {
            let range = &mut ranges[row];
            let Some(text) = range.of(bytes) else { continue };
            let start = bytes.len() + self.rewritten.len();
            match inspect(text, &mut self.rewritten) {
                Outcome::Unchanged => {}
                Outcome::Rewritten => *range = Range::new(start, bytes.len() + self.rewritten.len()),
                Outcome::Missing => *range = Range::MISSING,
                Outcome::NotUtf8 => {
                    let error = fault(path, text, "is not UTF-8, as JSON has to be").in_row(row);
                    return Err(error.hint("name the input's encoding, as in `--encoding ISO-8859-1`"));
                }
                Outcome::NotOfKind => {
                    let error = fault(path, text, &format!("is not of type {}", leaf.kind)).in_row(row);
                    return Err(error.hint("declare the field as text with `--types`"));
                }
            }
        }
        checked_size(bytes.len() + self.rewritten.len()).map(drop)
    }

    /// The buffer of the tokens that were not rewritten.
    #[inline(always)]
    pub fn unchanged(&self) -> &[u8] {
        &self.bytes
    }

    #[inline(always)]
    pub fn get(&self, range: Range) -> Option<&[u8]> {
        match (range.start as usize).checked_sub(self.bytes.len()) {
            Some(start) if !range.is_missing() => self.rewritten.get(start..start + range.length()),
            _ => range.of(&self.bytes),
        }
    }
}

/// The size of a buffer, if ranges can reach all of it.
pub(super) fn checked_size(size: usize) -> Result<usize> {
    u32::try_from(size).map(|_| size).map_err(|_| Error::data("one batch holds more than 4 GiB of text"))
}

#[cold]
fn fault(path: &str, value: &[u8], problem: &str) -> Error {
    let field = if path.is_empty() { String::new() } else { format!(" in field {}", quoted_name(path)) };
    Error::data(format!("{}{field} {problem}", shown(value)))
}

fn escape(text: &[u8], out: &mut Vec<u8>) -> Outcome {
    let start = out.len();
    write_escaped(text, out);
    if out.len() - start > text.len() {
        return Outcome::Rewritten;
    }
    out.truncate(start);
    Outcome::Unchanged
}

fn respell_bool(text: &[u8], style: Option<&CellStyle>, out: &mut Vec<u8>) -> Outcome {
    let declared = style.and_then(|style| {
        let spells = |spelling: &Option<Vec<u8>>| spelling.as_deref() == Some(text);
        if spells(&style.true_text) { Some(true) } else { spells(&style.false_text).then_some(false) }
    });
    let word: &[u8] = match declared.or_else(|| parse_bool(text)) {
        Some(true) => b"true",
        Some(false) => b"false",
        None => return Outcome::NotOfKind,
    };
    if text == word {
        return Outcome::Unchanged;
    }
    out.extend_from_slice(word);
    Outcome::Rewritten
}

fn is_json(text: &[u8]) -> bool {
    serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok()
}
