//! A chunk as a table of its rows. It is split where it lies, unless it holds comments or carriage returns.
//!
//! A VCF's FORMAT and samples are one cell, so a row's cost in memory does not grow with its samples.

use std::sync::Arc;

use memchr::{memchr_iter, memmem, memrchr};

use super::super::chunk::{Chunk, Rows};
use super::super::{Boundary, Framing, MOST_CELLS};
use super::header::{FASTA_MARK, Header, is_no_row, without_end, words};
use crate::data::{Bytes, Range, Table};
use crate::error::{Error, Notes, Result, shown};
use crate::format::Format;

pub(super) struct Layout {
    format: Format,
    width: usize,
    /// How many tabs the last cell holds.
    samples: usize,
    is_spaced: bool,
    /// The line that names a VCF's samples. Joined files repeat it, and it must not change.
    sample_line: Vec<u8>,
    notes: Notes,
}

impl Framing for Layout {
    /// The sequences at the end of a GFF file count as an array, which hands that state on from chunk to chunk.
    fn boundary(&self, bytes: &[u8], _: bool, is_in_sequences: bool) -> Option<Boundary> {
        let at = memrchr(b'\n', bytes)? + 1;
        Some(Boundary { at, is_in_array: is_in_sequences || self.sequences(&bytes[..at]).is_some() })
    }

    fn piece_size(&self, chunk: &Chunk, live_columns: usize) -> Option<usize> {
        let cells = chunk.survey.line_feeds as usize * live_columns;
        (cells > MOST_CELLS).then(|| chunk.range.len() * MOST_CELLS / cells / 2)
    }
}

impl Layout {
    pub fn new(header: &Header, notes: &Notes) -> Layout {
        let sample_line = header.text.split(|&byte| byte == b'\n').rfind(|line| line.starts_with(b"#CHROM"));
        Layout {
            format: header.format,
            width: header.names.len(),
            samples: header.samples.len(),
            is_spaced: header.is_spaced,
            sample_line: sample_line.unwrap_or_default().to_vec(),
            notes: notes.clone(),
        }
    }

    /// Where the sequences of a GFF file begin.
    fn sequences(&self, bytes: &[u8]) -> Option<usize> {
        let has_them = matches!(self.format, Format::Gff | Format::Gtf);
        let mut marks = memmem::find_iter(if has_them { bytes } else { &[] }, FASTA_MARK);
        marks.find(|&at| at == 0 || bytes[at - 1] == b'\n')
    }

    pub fn rows(&self, chunk: &Chunk) -> Result<Rows> {
        let is_clean = !chunk.survey.has_return && !self.is_spaced && !chunk.starts_in_array;
        let is_all_rows = |table: &Table| {
            let starts = table.starts.iter().step_by(self.width).map(|&start| start as usize);
            starts.clone().zip(starts.skip(1)).all(|(start, end)| !is_no_row(&table.bytes[start..end]))
        };
        let in_place = is_clean.then(|| self.split(&chunk.buffer, chunk.range.clone()).ok()).flatten();
        let mut rows = match in_place.filter(is_all_rows) {
            Some(table) => Rows { table, lines: None },
            None => self.copy_rows(chunk)?,
        };
        // In TSV, a cell in quotes would lose them.
        rows.table.is_plain = !chunk.survey.has_quote || memmem::find(chunk.bytes(), b"\t\"").is_none();
        Ok(rows)
    }

    /// Fails with the first row that has another number of cells, and its place.
    fn split(&self, bytes: &Bytes, range: std::ops::Range<usize>) -> std::result::Result<Table, (usize, Range)> {
        if self.samples == 0
            && range.end == bytes.len()
            && let Some(table) = Table::split(bytes, range.start, b'\t', self.width)
        {
            return Ok(table);
        }
        let (mut starts, mut start) = (vec![range.start as u32], range.start);
        for (row, feed) in memchr_iter(b'\n', &bytes[range.clone()]).enumerate() {
            let end = range.start + feed;
            let tabs = memchr_iter(b'\t', &bytes[start..end]).take(self.width - 1);
            starts.extend(tabs.map(|tab| (start + tab + 1) as u32));
            let last = starts[starts.len() - 1] as usize;
            if starts.len() != (row + 1) * self.width || memchr_iter(b'\t', &bytes[last..end]).count() != self.samples {
                return Err((row, Range::new(start, end)));
            }
            start = end + 1;
            starts.push(start as u32);
        }
        Ok(Table { bytes: Arc::clone(bytes), starts, width: self.width, separator: b'\t', is_plain: true })
    }

    fn copy_rows(&self, chunk: &Chunk) -> Result<Rows> {
        let (mut bytes, mut lines) = (if chunk.starts_in_array { &[] } else { chunk.bytes() }, Vec::new());
        if let Some(end) = self.sequences(bytes) {
            self.notes.say(format!("{}: skipped the sequences after ##FASTA", chunk.file.name));
            bytes = &bytes[..end];
        }
        let (mut copy, mut start) = (Vec::with_capacity(bytes.len()), 0);
        for (feed, number) in memchr_iter(b'\n', bytes).zip(0..) {
            let line = &bytes[std::mem::replace(&mut start, feed + 1)..=feed];
            if self.format == Format::Vcf && line.starts_with(b"#CHROM") && without_end(line) != self.sample_line {
                return Err(Error::data(format!("{}: a second header names other samples", chunk.place(number)))
                    .hint("read the files separately and combine them with `union`"));
            }
            if is_no_row(line) {
                continue;
            }
            match self.is_spaced {
                true => copy.extend(words(line).join(&b'\t')),
                false => copy.extend_from_slice(without_end(line)),
            }
            copy.push(b'\n');
            lines.push(number);
        }
        let copy = Arc::new(copy);
        let table = self.split(&copy, 0..copy.len()).map_err(|(row, text)| {
            let (place, text) = (chunk.place(lines[row]), text.of(&copy).unwrap_or_default());
            let (expected, found) = (self.width + self.samples, memchr_iter(b'\t', text).count() + 1);
            Error::data(format!("{place}: expected {expected} cells, found {found} in {}", shown(text))).hint(format!(
                "it is read as {}, with tabs between its cells; --from names another format",
                self.format
            ))
        })?;
        Ok(Rows { table, lines: Some(lines) })
    }
}
