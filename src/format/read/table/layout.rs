//! One file's records, and a chunk of them as a table.
//!
//! A clean chunk is split where it lies. One with regular quotes or CRLF is copied once without them. Anything else
//! goes a record at a time, which is also where the errors are found.

use std::sync::Arc;

use memchr::memchr3;

use super::super::chunk::Rows;
use super::super::chunk::{Chunk, count_lines};
use super::super::{Boundary, Framing, MOST_CELLS, Settings};
use super::dialect::{Dialect, Record, Splitter, Stop, has_quoted_cell, line_end};
use super::unquote::{self, Quotes};
use crate::data::Table;
use crate::data::bytes::{first_bytes, word};
use crate::error::{Error, Result, shown};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub(super) struct Layout {
    pub splitter: Splitter,
    /// Every line ends with a separator that the header lacks, so the last cell is no field.
    pub has_empty_end: bool,
    /// The header as a line of a decoded table. Empty if there is none.
    pub header: Vec<u8>,
    /// For each of the input's columns, its place in this file's records, if that differs.
    pub order: Option<Vec<usize>>,
    pub settings: Arc<Settings>,
}

impl Framing for Layout {
    fn boundary(&self, bytes: &[u8], has_quote: bool, _: bool) -> Option<Boundary> {
        self.splitter.boundary(bytes, has_quote).map(|at| Boundary { at, is_in_array: false })
    }

    fn piece_size(&self, chunk: &Chunk, _: usize) -> Option<usize> {
        // Only padding makes more cells than there are bytes.
        let cells = chunk.survey.line_feeds as usize * self.splitter.width;
        let is_too_many = self.splitter.is_ragged && cells > MOST_CELLS.max(chunk.range.len());
        is_too_many.then(|| chunk.range.len() * MOST_CELLS / cells / 2)
    }

    fn has_blank_rows(&self) -> bool {
        self.splitter.width == 1 && self.splitter.dialect != Dialect::Lines
    }
}

impl Layout {
    pub fn place_of(&self, column: usize) -> usize {
        self.order.as_ref().map_or(column, |order| order[column])
    }

    pub fn rows(&self, chunk: &Chunk) -> Result<Rows> {
        self.split(chunk).inspect(|rows| self.note_footer(&rows.table))
    }

    /// A spreadsheet may end in totals or in empty rows. Either could be data, so they are kept.
    fn note_footer(&self, table: &Table) {
        let Some(last) = table.rows().checked_sub(1).filter(|_| table.width > 1) else { return };
        let (starts, name) = (&table.starts[last * table.width..], &self.settings.name);
        let first = &table.bytes[starts[0] as usize..starts[1] as usize - 1];
        if ["total", "totals", "grand total"].iter().any(|word| first.eq_ignore_ascii_case(word.as_bytes())) {
            let first = shown(first);
            self.settings
                .notes
                .say(format!("{name}: the row {first} is read as data; `filter @1 != {first}` drops it"));
        } else if (starts[table.width] - starts[0]) as usize == table.width {
            self.settings.notes.say(format!("{name}: rows of empty cells are read as rows of missing values"));
        }
    }

    fn split(&self, chunk: &Chunk) -> Result<Rows> {
        let Some(table) = self.split_regular(chunk).filter(|table| self.is_all_data(table)) else {
            return self.split_records(chunk);
        };
        let lines = (table.rows() != chunk.survey.line_feeds as usize).then(|| {
            let starts = || table.starts.iter().step_by(table.width).map(|&start| start as usize);
            let lengths = starts().zip(starts().skip(1)).map(|(start, end)| count_lines(&table.bytes[start..end]));
            lengths.scan(0, |line, length| Some(std::mem::replace(line, *line + u64::from(length)))).collect()
        });
        Ok(Rows { table, lines })
    }

    fn split_regular(&self, chunk: &Chunk) -> Option<Table> {
        let Splitter { dialect, width, .. } = self.splitter;
        let (separator, survey) = (dialect.separator(), chunk.survey);
        let quotes = match dialect {
            Dialect::Spaces | Dialect::Padded(_) => return None,
            _ if dialect == Dialect::Lines || !survey.has_quote => Quotes::Ordinary,
            _ if !has_quoted_cell(chunk.bytes(), separator) => Quotes::Ordinary,
            Dialect::Csv(_) => Quotes::Binding,
            _ => Quotes::Needless,
        };
        let mut table = if quotes == Quotes::Ordinary && !survey.has_return && chunk.range.end == chunk.buffer.len() {
            Table::split(&chunk.buffer, chunk.range.start, separator, width)?
        } else {
            unquote::split(chunk.bytes(), separator, width, quotes)?
        };
        table.is_plain &= !(survey.has_quote && quotes == Quotes::Ordinary && matches!(dialect, Dialect::Csv(_)));
        Some(table)
    }

    /// Whether no row needs a second look.
    fn is_all_data(&self, table: &Table) -> bool {
        let (bytes, width) = (table.bytes.as_slice(), table.width);
        if self.has_empty_end && !table.starts[1..].chunks_exact(width).all(|row| row[width - 1] == row[width - 2] + 1)
        {
            return false;
        }
        if self.header.is_empty() {
            return true;
        }
        let mask = first_bytes(self.header.len());
        let (header, mark) = (word(&self.header, 0) & mask, word(BYTE_ORDER_MARK, 0));
        !table.starts.iter().step_by(width).any(|&start| {
            let first = word(bytes, start as usize);
            (first & mask == header && bytes[start as usize..].starts_with(&self.header)) || first & 0xff_ffff == mark
        })
    }

    fn split_records(&self, chunk: &Chunk) -> Result<Rows> {
        let Splitter { dialect, width, is_ragged } = self.splitter;
        let (bytes, separator) = (chunk.bytes(), dialect.separator());
        let may_need_quotes = chunk.survey.has_quote || chunk.survey.has_return;
        let (mut out, mut starts) = (Vec::with_capacity(bytes.len() + 128), vec![0]);
        let (mut lines, mut is_plain, mut record) = (Vec::new(), true, Record::new(width));
        let (mut at, mut line) = (0, 0);
        while at < bytes.len() {
            let (row, first_start) = (out.len(), starts.len());
            // `cat` leaves each file's byte order mark before its header.
            let mark = if bytes[at..].starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
            let is_marked_header = mark > 0 && self.is_header_at(bytes, at + mark);
            let start = if is_marked_header { at + mark } else { at };
            let next = self.splitter.split(bytes, start, false, &mut record).map_err(|stop| malformed(chunk, stop))?;
            for cell in &record.cells {
                let from = out.len();
                cell.append_to(bytes, &mut out);
                is_plain = is_plain && !(may_need_quotes && needs_quotes(&out[from..], separator));
                out.push(separator);
                starts.push(out.len() as u32);
            }
            let is_blank = width > 1 && record.count <= 1 && bytes[at..next].trim_ascii().is_empty();
            let is_header = record.count <= width && self.is_header(&out[row..]);
            if is_blank || is_header {
                out.truncate(row);
                starts.truncate(first_start);
                if !is_blank {
                    let name = &self.settings.name;
                    self.settings.notes.say(format!("{name}: skipped rows that repeat the header"));
                }
            } else {
                let fields = width - usize::from(self.has_empty_end);
                let is_long =
                    record.count > width || record.cells.get(fields).is_some_and(|cell| cell.range.length() > 0);
                if is_long || (record.count < fields && !is_ragged && width > 1) {
                    return Err(wrong_width(chunk, line, &bytes[at..line_end(bytes, at).0], record.count, fields));
                }
                starts.extend((out.len() as u32 + 1..).take(width - record.count));
                out.resize(out.len() + width - record.count, separator);
                out.pop();
                out.push(b'\n');
                lines.push(line);
            }
            line += if chunk.survey.has_quote { count_lines(&bytes[at..next]).into() } else { 1 };
            at = next;
        }
        Ok(Rows { table: Table { bytes: Arc::new(out), starts, width, separator, is_plain }, lines: Some(lines) })
    }

    /// Whether `cells`, each with one byte after it, are the header's.
    fn is_header(&self, cells: &[u8]) -> bool {
        self.header.split_last().zip(cells.split_last()).is_some_and(|((_, header), (_, cells))| header == cells)
    }

    fn is_header_at(&self, bytes: &[u8], at: usize) -> bool {
        let mut record = Record::new(self.splitter.width);
        self.splitter.split(bytes, at, false, &mut record).is_ok()
            && self.is_header(&decoded_line(&record, bytes, self.splitter.dialect))
    }
}

/// A record as a line of a decoded table.
pub(super) fn decoded_line(record: &Record, bytes: &[u8], dialect: Dialect) -> Vec<u8> {
    let mut line = Vec::new();
    for cell in &record.cells {
        cell.append_to(bytes, &mut line);
        line.push(dialect.separator());
    }
    line.pop();
    line.push(b'\n');
    line
}

fn needs_quotes(cell: &[u8], separator: u8) -> bool {
    let has_quotes = if separator == b'\t' { matches!(cell, [b'"', .., b'"']) } else { cell.contains(&b'"') };
    has_quotes || memchr3(separator, b'\n', b'\r', cell).is_some()
}

fn malformed(chunk: &Chunk, stop: Stop) -> Error {
    let (at, problem) = match stop {
        Stop::Unclosed(at) => (at, "never closes"),
        Stop::Stray(at) => (at, "closes in the middle of a cell"),
    };
    let (bytes, place) = (chunk.bytes(), chunk.place_of_byte(at));
    Error::data(format!("{place}: the quote that starts {} {problem}", shown(&bytes[at..line_end(bytes, at).0])))
        .hint("in CSV, a quote inside a quoted cell is written twice")
}

fn wrong_width(chunk: &Chunk, line: u64, text: &[u8], found: usize, expected: usize) -> Error {
    let (place, cells) = (chunk.place(line), if expected == 1 { "cell" } else { "cells" });
    let error = Error::data(format!("{place}: expected {expected} {cells}, found {found} in {}", shown(text)));
    error.hint(if found < expected {
        "--ragged pads short rows"
    } else {
        "a cell that holds the separator needs quotes; --sep and --skip correct a wrong guess at the header"
    })
}
