//! Rows as bytes, for sorting and spilling.
//!
//! A packed row is its fields and then its table cells:
//!
//! | value | bytes |
//! | --- | --- |
//! | text | varint of length + 1, or 0 if missing; the bytes |
//! | int | zigzag varint of value + 1, wrapping, so that a missing one is short |
//! | float, bool | 8 bytes, 1 byte |
//! | list | varint of the count; each item as a 4-byte length and a packed row |
//! | cells | a line of the table, ending in a line feed; if a cell would need quotes, texts and then a zero byte |

use std::sync::Arc;

use super::bytes::{put_varint, take_varint, word};
use super::column::{Column, List};
use super::frame::Frame;
use super::slot::{Repr, Slot, SlotSet, Slots};
use super::table::{Cells, Piece, Table, pieces};
use super::texts::{Bytes, Range, Texts};
use crate::resources::large_buffer;

/// Which slots a packed row holds, and how.
#[derive(Debug, Clone, Default)]
pub(crate) struct Layout {
    fields: Vec<(Slot, Field)>,
    cells: Vec<Slot>,
    separator: u8,
}

#[derive(Debug, Clone)]
enum Field {
    Text,
    Int,
    Float,
    Bool,
    List(Layout),
}

impl Layout {
    /// Those of `carried` that are `live`, at every depth. Cells keep their order, so give the one they are written in.
    pub fn new(carried: &[Slot], live: &SlotSet, slots: &Slots) -> Layout {
        let (mut layout, mut seen) = (Layout::default(), SlotSet::default());
        for &slot in carried.iter().filter(|&&slot| live.contains(slot)) {
            if seen.contains(slot) {
                continue;
            }
            seen.insert(slot);
            let field = match slots.repr(slot) {
                Repr::Cell(separator) => {
                    layout.separator = if layout.cells.is_empty() { *separator } else { layout.separator };
                    layout.cells.push(slot);
                    continue;
                }
                Repr::Text => Field::Text,
                Repr::Int => Field::Int,
                Repr::Float => Field::Float,
                Repr::Bool => Field::Bool,
                Repr::List(items) => Field::List(Layout::new(items, live, slots)),
            };
            layout.fields.push((slot, field));
        }
        layout
    }

    pub fn of_texts(slots: &[Slot]) -> Layout {
        Layout { fields: slots.iter().map(|&slot| (slot, Field::Text)).collect(), ..Layout::default() }
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.fields.iter().map(|(slot, _)| *slot).chain(self.cells.iter().copied())
    }

    pub fn packer(&self, frame: &Frame) -> Packer {
        let source = |(slot, field): &(Slot, Field)| match (frame.get(*slot), field) {
            (column, Field::Text) => Source::Text(column.texts()),
            (column, Field::Int) => Source::Int(column.ints()),
            (column, Field::Float) => Source::Float(column.floats()),
            (column, Field::Bool) => Source::Bool(column.bools()),
            (column, Field::List(layout)) => {
                let list = column.list();
                Source::List(Box::new(layout.packer(&list.items)), list)
            }
        };
        let cells: Vec<Column> = self.cells.iter().map(|&slot| frame.get(slot).clone()).collect();
        Packer { fields: self.fields.iter().map(source).collect(), cells: CellPacker::new(&cells, self.separator) }
    }

    /// The frame of the packed rows at `rows` in `bytes`. Its texts go on pointing into `bytes`.
    pub fn unpack(&self, bytes: &Bytes, mut rows: Vec<Range>) -> Frame {
        fn each<T>(rows: &mut [Range], mut take: impl FnMut(&mut usize) -> T) -> Vec<T> {
            let of_row = |row: &mut Range| {
                let mut at = row.start as usize;
                let value = take(&mut at);
                row.start = at as u32;
                value
            };
            rows.iter_mut().map(of_row).collect()
        }
        let skip = |at: &mut usize, length: usize| std::mem::replace(at, *at + length);
        let mut frame = Frame::new(rows.len());
        for (slot, field) in &self.fields {
            let column: Column = match field {
                Field::Text => Texts::new(Arc::clone(bytes), each(&mut rows, |at| take_text(bytes, at))).into(),
                Field::Int => each(&mut rows, |at| {
                    let zigzag = take_varint(bytes, at).wrapping_sub(1);
                    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
                })
                .into(),
                Field::Float => each(&mut rows, |at| f64::from_bits(word(bytes, skip(at, 8)))).into(),
                Field::Bool => each(&mut rows, |at| bytes[skip(at, 1)]).into(),
                Field::List(layout) => {
                    let mut items = Vec::new();
                    let ends = each(&mut rows, |at| {
                        for _ in 0..take_varint(bytes, at) {
                            let length = word(bytes, skip(at, 4)) as u32 as usize;
                            items.push(Range::new(skip(at, length), *at));
                        }
                        items.len() as u32
                    });
                    List::new([&[0], &ends[..]].concat(), layout.unpack(bytes, items)).into()
                }
            };
            frame.set(*slot, column);
        }
        if self.cells.is_empty() {
            return frame;
        }
        let cells = Cells::all(self.unpack_cells(bytes, &rows));
        let mut in_slot_order: Vec<(usize, Slot)> = self.cells.iter().copied().enumerate().collect();
        in_slot_order.sort_by_key(|&(_, slot)| slot);
        let add = |frame: Frame, (index, slot)| frame.with(slot, Column::Cell(Arc::clone(&cells), index));
        frame.beside(in_slot_order.into_iter().fold(Frame::new(rows.len()), add))
    }

    /// One row, in a buffer of its own.
    pub fn unpack_one(&self, bytes: &[u8], row: Range) -> Frame {
        self.unpack(&Arc::new(row.of(bytes).unwrap_or_default().to_vec()), vec![Range::new(0, row.length())])
    }

    fn unpack_cells(&self, bytes: &[u8], rows: &[Range]) -> Table {
        let (width, separator) = (self.cells.len(), self.separator);
        let mut lines = large_buffer(rows.iter().map(|row| row.length()).sum::<usize>() + 128);
        let mut are_lines = true;
        for row in rows {
            row.append_to(bytes, &mut lines);
            are_lines &= bytes[row.end as usize - 1] == b'\n';
        }
        let lines = Arc::new(lines);
        if let Some(table) = are_lines.then(|| Table::split(&lines, 0, separator, width)).flatten() {
            return table;
        }
        let mut lines = Arc::unwrap_or_clone(lines);
        lines.clear();
        let mut starts = Vec::with_capacity(rows.len() * width + 1);
        starts.push(0);
        for row in rows {
            let (mut at, end) = (row.start as usize, row.end as usize - 1);
            if bytes[end] == b'\n' {
                let ends = memchr::memchr2_iter(separator, b'\n', &bytes[at..=end]);
                starts.extend(ends.map(|offset| (lines.len() + offset + 1) as u32));
                row.append_to(bytes, &mut lines);
                continue;
            }
            for _ in 0..width {
                take_text(bytes, &mut at).append_to(bytes, &mut lines);
                lines.push(separator);
                starts.push(lines.len() as u32);
            }
        }
        Table { bytes: Arc::new(lines), starts, width, separator, is_plain: false }
    }
}

#[inline(always)]
fn take_text(bytes: &[u8], at: &mut usize) -> Range {
    let Some(length) = (take_varint(bytes, at) as usize).checked_sub(1) else { return Range::MISSING };
    *at += length;
    Range::new(*at - length, *at)
}

enum Source {
    Text(Texts),
    Int(Arc<Vec<i64>>),
    Float(Arc<Vec<f64>>),
    Bool(Arc<Vec<u8>>),
    List(Box<Packer>, List),
}

/// Packs the rows of one frame.
pub(crate) struct Packer {
    fields: Vec<Source>,
    cells: CellPacker,
}

impl Packer {
    #[inline(always)]
    pub fn pack(&self, row: usize, out: &mut Vec<u8>) {
        self.pack_and_locate(row, out);
    }

    /// Also tells where in `out` the cells start.
    #[inline(always)]
    pub fn pack_and_locate(&self, row: usize, out: &mut Vec<u8>) -> usize {
        if !self.fields.is_empty() {
            self.pack_fields(row, out);
        }
        let start = out.len();
        self.cells.pack(row, out, |cell| self.needs_quotes(cell));
        start
    }

    fn needs_quotes(&self, cell: &[u8]) -> bool {
        let separator = self.cells.separator;
        cell.iter().fold(false, |found, &byte| found | (byte == separator) | matches!(byte, b'"' | b'\n' | b'\r'))
    }

    fn pack_fields(&self, row: usize, out: &mut Vec<u8>) {
        for field in &self.fields {
            match field {
                Source::Text(texts) => {
                    let range = texts.ranges[row];
                    put_varint(out, range.length() as u64 + u64::from(!range.is_missing()));
                    range.append_to(&texts.bytes, out);
                }
                Source::Int(values) => {
                    put_varint(out, (((values[row] << 1) ^ (values[row] >> 63)) as u64).wrapping_add(1))
                }
                Source::Float(values) => out.extend_from_slice(&values[row].to_le_bytes()),
                Source::Bool(values) => out.push(values[row]),
                Source::List(items, list) => {
                    put_varint(out, list.range(row).len() as u64);
                    for item in list.range(row) {
                        let start = out.len() + 4;
                        out.resize(start, 0);
                        items.pack(item, out);
                        let length = (out.len() - start) as u32;
                        out[start - 4..start].copy_from_slice(&length.to_le_bytes());
                    }
                }
            }
        }
    }
}

/// Packs the table cells of one frame's rows.
pub(crate) struct CellPacker {
    pieces: Vec<Piece>,
    separator: u8,
}

impl CellPacker {
    pub fn new(cells: &[Column], separator: u8) -> CellPacker {
        CellPacker { pieces: pieces(&cells.iter().collect::<Vec<_>>(), separator), separator }
    }

    /// About the bytes of all rows.
    pub fn size(&self) -> usize {
        self.pieces.iter().map(|piece| piece.texts.size() + piece.texts.len()).sum()
    }

    /// Appends a line, or texts if `is_awkward` holds for a cell that is not from a plain table.
    #[inline(always)]
    pub fn pack(&self, row: usize, out: &mut Vec<u8>, is_awkward: impl Fn(&[u8]) -> bool) {
        let start = out.len();
        for Piece { texts, cells, is_plain } in &self.pieces {
            let range = texts.ranges[row];
            if !is_plain && range.of(&texts.bytes).is_some_and(&is_awkward) {
                out.truncate(start);
                return self.pack_as_texts(row, out);
            }
            range.append_to(&texts.bytes, out);
            if range.is_missing() {
                out.resize(out.len() + cells - 1, self.separator);
            }
            out.push(self.separator);
        }
        if let Some(last) = out[start..].last_mut() {
            *last = b'\n';
        }
    }

    fn pack_as_texts(&self, row: usize, out: &mut Vec<u8>) {
        for Piece { texts, cells, .. } in &self.pieces {
            let mut parts = texts.get(row).unwrap_or_default().splitn(*cells, |&byte| byte == self.separator);
            for cell in (0..*cells).map(|_| parts.next().unwrap_or_default()) {
                put_varint(out, cell.len() as u64 + 1);
                out.extend_from_slice(cell);
            }
        }
        out.push(0);
    }
}
