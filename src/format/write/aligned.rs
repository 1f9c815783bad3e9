//! Aligned columns for people to read.
//!
//! The first rows, a few megabytes at most, are held back and settle the widths. They are counted row by row, so the
//! output does not depend on how the rows were batched.

use std::fmt::Write;

use parking_lot::Mutex;
use unicode_width::UnicodeWidthStr;

use super::cells::Fields;
use super::{Encoder, Encoding, ListPiece};
use crate::data::{Frame, Shape, Slot};
use crate::error::Result;

const MOST_HELD_BYTES: usize = 2 << 20;
/// What a held cell counts for beyond its text. It also bounds the padding that is written for the held rows.
const BYTES_PER_CELL: usize = 16;
/// A wider cell pushes the rest of its row aside, so that one long value does not pad all the others.
const MOST_WIDTH: usize = 80;
const GAP: usize = 2;

pub(super) struct Aligned {
    fields: Fields,
    missing: String,
    layout: Mutex<Layout>,
}

pub(super) struct Layout {
    columns: Vec<Alignment>,
    /// Rows not yet written, with a tab between cells and a line feed after each. Cells hold neither.
    held: String,
    held_cells: usize,
    is_settled: bool,
}

struct Alignment {
    width: usize,
    is_right: bool,
}

impl Aligned {
    pub fn new(encoding: &Encoding, shape: &Shape) -> Result<Aligned> {
        let fields = Fields::new(encoding, shape)?;
        let mut layout = Layout::new(fields.all.iter().map(|field| is_number(&field.shape)));
        if encoding.has_header {
            layout.hold(fields.all.iter().map(|field| field.name.as_bytes()));
        }
        Ok(Aligned { fields, missing: encoding.missing.clone().unwrap_or_default(), layout: Mutex::new(layout) })
    }
}

fn is_number(shape: &Shape) -> bool {
    match shape {
        Shape::Leaf(leaf) => leaf.kind.is_number(),
        Shape::Union(members) => members.iter().all(is_number),
        Shape::Entity(_) | Shape::List(..) => false,
    }
}

impl Layout {
    /// For columns that are each aligned to the right or not.
    pub fn new(are_right: impl Iterator<Item = bool>) -> Layout {
        let columns = are_right.map(|is_right| Alignment { width: 0, is_right }).collect();
        Layout { columns, held: String::new(), held_cells: 0, is_settled: false }
    }

    pub fn hold<'a>(&mut self, row: impl Iterator<Item = &'a [u8]>) {
        for (cell, column) in row.zip(&mut self.columns) {
            let start = self.held.len();
            append_inert(cell, &mut self.held);
            if !self.is_settled {
                column.width = column.width.max(self.held[start..].width().min(MOST_WIDTH));
            }
            self.held.push('\t');
        }
        if self.held.pop().is_some() {
            self.held.push('\n');
        }
        self.held_cells += self.columns.len();
        self.is_settled |= self.held.len() + BYTES_PER_CELL * self.held_cells > MOST_HELD_BYTES;
    }

    pub fn write_held(&mut self, out: &mut Vec<u8>) {
        for line in self.held.split_terminator('\n') {
            // Spaces are written only ahead of text, so that no line ends in them.
            let (mut column_start, mut position) = (0, 0);
            for (cell, column) in line.split('\t').zip(&self.columns) {
                if !cell.is_empty() {
                    let width = cell.width();
                    let wanted = column_start + if column.is_right { column.width.saturating_sub(width) } else { 0 };
                    let start = if position == 0 { wanted } else { wanted.max(position + GAP) };
                    out.resize(out.len() + start - position, b' ');
                    out.extend_from_slice(cell.as_bytes());
                    position = start + width;
                }
                column_start += column.width + GAP;
            }
            out.push(b'\n');
        }
        self.held.clear();
    }
}

/// Whether it could drive a terminal or reorder its line.
pub(super) fn is_live(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn append_inert(cell: &[u8], out: &mut String) {
    for chunk in cell.utf8_chunks() {
        for letter in chunk.valid().chars() {
            if is_live(letter) {
                out.extend(letter.escape_default());
            } else {
                out.push(letter);
            }
        }
        // Writing to a string cannot fail.
        let _ = write!(out, "{}", chunk.invalid().escape_ascii());
    }
}

impl Encoder for Aligned {
    /// The names wait for the widths.
    fn header(&self) -> Vec<u8> {
        Vec::new()
    }

    fn encode(&self, frame: &Frame, _: Option<ListPiece>, out: &mut Vec<u8>) -> Result<()> {
        let columns = self.fields.all.iter().map(|field| self.fields.cells(field, frame));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let mut layout = self.layout.lock();
        for row in 0..frame.len() {
            layout.hold(columns.iter().map(|cells| cells.get(row).unwrap_or(self.missing.as_bytes())));
            if layout.is_settled {
                layout.write_held(out);
            }
        }
        Ok(())
    }

    fn footer(&self, _: bool) -> Vec<u8> {
        let mut out = Vec::new();
        self.layout.lock().write_held(&mut out);
        out
    }

    fn needs_order(&self) -> bool {
        true
    }

    fn has_state(&self) -> bool {
        true
    }

    fn slots(&self) -> Vec<Slot> {
        self.fields.slots()
    }
}
