//! Table cells left where they were read, so that neighbours can travel and be written as one piece.

use std::sync::{Arc, OnceLock};

use super::column::{Column, NO_ROW};
use super::marks;
use super::texts::{Bytes, Range, Texts};
use crate::resources::large_buffer;

/// Lines of unquoted cells. A separator or a line feed follows each cell, and an empty cell is missing.
#[derive(Debug)]
pub(crate) struct Table {
    pub bytes: Bytes,
    /// Where each cell starts, row by row, and then where one more would.
    pub starts: Vec<u32>,
    pub width: usize,
    pub separator: u8,
    /// No cell needs quotes in a file with this separator, so the lines can be written as they are.
    pub is_plain: bool,
}

impl Table {
    /// Splits the whole lines `bytes[from..]`, in which quotes mean nothing. `None` unless each has `width` cells.
    pub fn split(bytes: &Bytes, from: usize, separator: u8, width: usize) -> Option<Table> {
        let mut starts = large_buffer((bytes.len() - from) / 6 + 128);
        starts.push(from as u32);
        let lines = marks::find(bytes, from, separator, &mut starts);
        let is_regular = starts.len() == lines * width + 1
            && starts.last() == Some(&(bytes.len() as u32))
            && starts.iter().step_by(width.max(1)).skip(1).all(|&start| bytes[start as usize - 1] == b'\n');
        is_regular.then(|| Table { bytes: Arc::clone(bytes), starts, width, separator, is_plain: true })
    }

    pub fn rows(&self) -> usize {
        (self.starts.len() - 1) / self.width.max(1)
    }
}

/// Some rows of a table, in some order. The columns that came from the table share one.
#[derive(Debug)]
pub(crate) struct Cells {
    pub table: Arc<Table>,
    /// `None` is every row. [`NO_ROW`] is a row of missing cells.
    pub rows: Option<Vec<u32>>,
    columns: OnceLock<Vec<OnceLock<Texts>>>,
}

impl Cells {
    pub fn all(table: Table) -> Arc<Cells> {
        Arc::new(Cells { table: Arc::new(table), rows: None, columns: OnceLock::new() })
    }

    pub fn len(&self) -> usize {
        self.rows.as_ref().map_or_else(|| self.table.rows(), Vec::len)
    }

    pub(super) fn gather(&self, rows: &[u32]) -> Cells {
        let rows = match &self.rows {
            None => rows.to_vec(),
            Some(own) => rows.iter().map(|&row| own.get(row as usize).copied().unwrap_or(NO_ROW)).collect(),
        };
        Cells { table: Arc::clone(&self.table), rows: Some(rows), columns: OnceLock::new() }
    }

    /// One column. It is kept, since several steps usually read it.
    pub fn column(&self, index: usize) -> Texts {
        let columns = self.columns.get_or_init(|| vec![OnceLock::new(); self.table.width]);
        columns[index].get_or_init(|| self.texts(index, 1)).clone()
    }

    /// `count` cells from column `first`, with the separators between them. Missing where that is empty.
    fn texts(&self, first: usize, count: usize) -> Texts {
        let (starts, width) = (self.table.starts.as_slice(), self.table.width);
        let range = |start: u32, next: u32| {
            std::hint::select_unpredictable(start + 1 == next, Range::MISSING, Range { start, end: next - 1 })
        };
        let ranges = match &self.rows {
            None => {
                let lines = starts.chunks_exact(width).zip(starts[1..].chunks_exact(width));
                lines.map(|(starts, nexts)| range(starts[first], nexts[first + count - 1])).collect()
            }
            Some(rows) => {
                let cells = |row: usize| starts.get(row * width + first..row * width + first + count + 1);
                let of_row =
                    |&row: &u32| cells(row as usize).map_or(Range::MISSING, |cells| range(cells[0], cells[count]));
                rows.iter().map(of_row).collect()
            }
        };
        let texts = Texts::new(Arc::clone(&self.table.bytes), ranges);
        if self.rows.is_some() { texts.prefetched() } else { texts }
    }
}

/// Part of each line of a table that is being written.
pub(crate) struct Piece {
    pub texts: Texts,
    /// How many cells each text holds. A missing text stands for that many empty cells.
    pub cells: usize,
    /// Known to need no quotes. Otherwise the piece is one cell, and each value has to be looked at.
    pub is_plain: bool,
}

/// Cuts text columns into the fewest pieces that can be copied into lines with this separator.
pub(crate) fn pieces(columns: &[&Column], separator: u8) -> Vec<Piece> {
    let is_plain = |cells: &Cells| cells.table.is_plain && cells.table.separator == separator;
    let are_neighbours = |left: &&Column, right: &&Column| match (left, right) {
        (Column::Cell(left, at), Column::Cell(right, next)) => {
            Arc::ptr_eq(left, right) && at + 1 == *next && is_plain(left)
        }
        _ => false,
    };
    let piece = |run: &[&Column]| match run[0] {
        Column::Cell(cells, first) => {
            let texts = if run.len() == 1 { cells.column(*first) } else { cells.texts(*first, run.len()) };
            Piece { texts, cells: run.len(), is_plain: is_plain(cells) }
        }
        column => Piece { texts: column.texts(), cells: 1, is_plain: false },
    };
    columns.chunk_by(are_neighbours).map(piece).collect()
}
