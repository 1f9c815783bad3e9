//! Finds the values of chosen keys in a column, as ranges of the chunk.

use memchr::{memchr, memmem};

use super::super::chunk::Chunk;
use super::super::chunk::Rows;
use crate::data::Range;
use crate::error::{Error, Result, shown};
use crate::format::Format;
use crate::format::genomic::for_each_pair;

/// One key's values in order, each with the row or the sample that has it. An empty one is a key that stands alone.
#[derive(Clone, Default)]
pub(super) struct Found {
    pub owners: Vec<u32>,
    pub values: Vec<Range>,
}

impl Found {
    #[inline(always)]
    fn push(&mut self, owner: usize, value: Range) {
        if !value.is_missing() {
            self.owners.push(owner as u32);
            self.values.push(value);
        }
    }

    /// The cells of a plain column.
    pub fn cells(rows: &Rows, column: usize) -> Found {
        let (owners, values) = (0..).zip(rows.cells(column)).filter(|(_, cell)| cell.length() > 0).unzip();
        Found { owners, values }
    }

    /// One key of an INFO column, without a look at the others.
    pub fn search(rows: &Rows, column: usize, key: &memmem::Finder) -> Found {
        let (bytes, mut found) = (rows.table.bytes.as_slice(), Found::default());
        for (row, cell) in rows.cells(column).enumerate() {
            let (first, text) = (cell.start as usize, cell.of(bytes).unwrap_or_default());
            for start in key.find_iter(text) {
                if !matches!(text[..start].trim_ascii_end(), [] | [.., b';']) {
                    continue;
                }
                let end = start + key.needle().len();
                match &text[end..] {
                    [] | [b';', ..] => found.push(row, Range::new(first + end, first + end)),
                    [b'='] | [b'=', b';', ..] => {}
                    [b'=', rest @ ..] => {
                        let length = memchr(b';', rest).unwrap_or(rest.len());
                        found.push(row, Range::new(first + end + 1, first + end + 1 + length));
                    }
                    _ => {}
                }
            }
        }
        found
    }
}

/// Gives a key, as met in a row, its place among those that are wanted.
pub(super) trait Choose: FnMut(&[u8], usize) -> Option<usize> {}

impl<F: FnMut(&[u8], usize) -> Option<usize>> Choose for F {}

#[inline(always)]
fn at(found: &mut Vec<Found>, place: usize) -> &mut Found {
    if found.len() <= place {
        found.resize_with(place + 1, Found::default);
    }
    &mut found[place]
}

/// The chosen keys of an INFO or attributes column. Those at the end that no row has are left out.
pub(super) fn in_pairs(rows: &Rows, column: usize, format: Format, mut choose: impl Choose) -> Vec<Found> {
    let mut found = Vec::new();
    for (row, cell) in rows.cells(column).enumerate() {
        for_each_pair(format, &rows.table.bytes, cell, |pair| {
            if let Some(place) = choose(pair.key, row) {
                at(&mut found, place).push(row, pair.value);
            }
        });
    }
    found
}

/// Like [`in_pairs`], for the FORMAT keys of each of a row's `samples`.
pub(super) fn in_samples(
    chunk: &Chunk,
    rows: &Rows,
    column: usize,
    samples: usize,
    mut choose: impl Choose,
) -> Result<Vec<Found>> {
    let (bytes, mut found) = (rows.table.bytes.as_slice(), Vec::new());
    let (mut known, mut places): (Option<&[u8]>, Vec<Option<usize>>) = (None, Vec::new());
    for (row, cell) in rows.cells(column).enumerate() {
        let text = cell.of(bytes).unwrap_or_default();
        let keys = &text[..memchr(b'\t', text).unwrap_or(text.len())];
        if known.replace(keys) != Some(keys) {
            let place = |key: &[u8]| if matches!(key, b"" | b".") { None } else { choose(key, row) };
            places.clear();
            places.extend(keys.split(|&byte| byte == b':').map(place));
        }
        if places.iter().all(Option::is_none) {
            continue;
        }
        let first = cell.start as usize + keys.len() + 1;
        let (mut start, mut sample, mut key) = (first, row * samples, 0);
        // The line feed ends the last value.
        let ends = bytes.get(first..=cell.end as usize).unwrap_or_default().iter().zip(first..);
        for (&mark, end) in ends.filter(|(byte, _)| matches!(byte, b':' | b'\t' | b'\n')) {
            match places.get(key) {
                Some(&Some(place)) if start < end => at(&mut found, place).push(sample, Range::new(start, end)),
                None if start < end => {
                    let (place, number) = (chunk.place(rows.line(row)), sample - row * samples + 1);
                    let keys = shown(keys);
                    return Err(Error::data(format!("{place}: sample {number} has more values than FORMAT {keys}")));
                }
                _ => {}
            }
            start = end + 1;
            (sample, key) = if mark == b':' { (sample, key + 1) } else { (sample + 1, 0) };
        }
    }
    Ok(found)
}
