//! A stretch of whole records of one file.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use memchr::{memchr, memchr_iter, memchr2};

use super::Framing;
use crate::data::Bytes;
use crate::error::{Error, Result};

pub(super) struct File {
    /// Its place among the input's files.
    pub index: usize,
    pub name: String,
    pub framing: Box<dyn Framing>,
}

impl File {
    pub fn place(&self, line: u64) -> String {
        format!("{} line {line}", self.name)
    }
}

/// What is found out about bytes before their turn to be cut, so that the turn is short.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Survey {
    pub line_feeds: u32,
    /// These two may also be set where there is none.
    pub has_quote: bool,
    pub has_return: bool,
}

impl Survey {
    pub fn of(bytes: &[u8]) -> Survey {
        let rest = &bytes[memchr2(b'"', b'\r', bytes).unwrap_or(bytes.len())..];
        let has = |byte| memchr(byte, rest).is_some();
        Survey { line_feeds: count_lines(bytes), has_quote: has(b'"'), has_return: has(b'\r') }
    }

    pub fn add(&mut self, more: Survey) {
        self.line_feeds += more.line_feeds;
        self.has_quote |= more.has_quote;
        self.has_return |= more.has_return;
    }
}

pub(super) fn count_lines(bytes: &[u8]) -> u32 {
    memchr_iter(b'\n', bytes).count() as u32
}

/// A file's last line has been given a line feed if it lacked one.
#[derive(Clone)]
pub(super) struct Chunk {
    pub file: Arc<File>,
    pub buffer: Bytes,
    pub range: Range<usize>,
    /// Counted from 1.
    pub first_line: u64,
    pub survey: Survey,
    /// See [`super::Boundary`].
    pub starts_in_array: bool,
    pub ends_file: bool,
}

impl Chunk {
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.range.clone()]
    }

    pub fn framing<T: Framing>(&self) -> Result<&T> {
        let framing: &dyn Any = &*self.file.framing;
        framing.downcast_ref().ok_or_else(|| Error::data(format!("{} is not of its input's format", self.file.name)))
    }

    /// The file and line, from the number of lines that precede it in this chunk.
    pub fn place(&self, lines: u64) -> String {
        self.file.place(self.first_line + lines)
    }

    /// The file and line of the byte at `offset` in this chunk.
    pub fn place_of_byte(&self, offset: usize) -> String {
        let bytes = self.bytes();
        self.place(count_lines(&bytes[..offset.min(bytes.len().saturating_sub(1))]).into())
    }

    /// A number that rises through the input.
    pub fn position(&self) -> u64 {
        (self.file.index as u64) << 42 | self.first_line
    }

    /// Takes whole records of about `size` bytes off the front. `None` if that would leave none.
    pub fn take_front(&mut self, size: usize) -> Option<Chunk> {
        let bytes = self.bytes();
        let boundary = std::iter::successors(Some(size.max(1)), |size| Some(size * 2))
            .take_while(|&size| size < bytes.len())
            .find_map(|size| self.file.framing.boundary(&bytes[..size], self.survey.has_quote, self.starts_in_array))?;
        let (middle, line_feeds) = (self.range.start + boundary.at, count_lines(&bytes[..boundary.at]));
        let survey = Survey { line_feeds, ..self.survey };
        let front = Chunk { range: self.range.start..middle, survey, ends_file: false, ..self.clone() };
        self.range.start = middle;
        self.first_line += u64::from(line_feeds);
        self.survey.line_feeds -= line_feeds;
        self.starts_in_array = boundary.is_in_array;
        Some(front)
    }
}

/// A chunk of a table, split into cells.
pub(super) struct Rows {
    pub table: crate::data::Table,
    /// Each row's line within the chunk. `None` is 0, 1, 2…
    pub lines: Option<Vec<u64>>,
}

impl Rows {
    pub fn line(&self, row: usize) -> u64 {
        self.lines.as_ref().map_or(row as u64, |lines| lines[row])
    }

    /// An empty cell is an empty range.
    pub fn cells(&self, column: usize) -> impl Iterator<Item = crate::data::Range> + Clone {
        super::table::cells(&self.table, column)
    }
}
