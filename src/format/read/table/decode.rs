//! A table's chunks as frames, with the cells checked that the plan relies on.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicU64, Ordering::Relaxed};

use super::super::chunk::Chunk;
use super::super::chunk::Rows;
use super::super::schema::types_hint;
use super::super::{Change, Decoder, Reader, Wanted};
use super::TableReader;
use super::columns::{self, Declaration, cells};
use super::evidence::Evidence;
use super::layout::Layout;
use crate::data::number::is_marker;
use crate::data::{Cells, Column, Frame, Kind, List, Range, Shape, Slot, Table, Texts, quoted_name};
use crate::error::{Error, Result, Signal, shown};

pub(super) struct TableDecoder {
    reader: Arc<TableReader>,
    /// The live columns with their slots, and the slot of a list's items.
    outputs: Vec<(usize, Slot, Option<Slot>)>,
    watches: Vec<Watch>,
    /// The declared columns that a cell could fail to fit.
    declared: Vec<(usize, Arc<Declaration>)>,
}

/// An inferred column that could be contradicted.
struct Watch {
    column: usize,
    /// Otherwise all that matters is that it does not become a list.
    is_checked: bool,
    /// What the chunks that decoded well have shown, which narrows what the column could widen to.
    seen: AtomicU16,
    /// The position of the first of them that had a marker.
    first_marker: AtomicU64,
}

impl Watch {
    fn relevant(&self, known: Evidence, seen: Evidence) -> Evidence {
        if self.is_checked { seen } else { known | seen.of_structure() }
    }

    fn is_contradicted(&self, known: Evidence, seen: Evidence) -> bool {
        let seen = self.relevant(known, seen);
        (seen.narrowest(), seen.is_list()) != (known.narrowest(), known.is_list())
    }
}

impl TableDecoder {
    pub fn new(reader: Arc<TableReader>, wanted: &Wanted) -> TableDecoder {
        let mut is_checked = vec![false; reader.columns.len()];
        wanted.checked.iter().filter(|&&column| column < reader.columns.len()).for_each(|&at| is_checked[at] = true);
        let (mut outputs, mut watches, mut declared) = (Vec::new(), Vec::new(), Vec::new());
        for (index, (column, (_, shape))) in reader.columns.iter().zip(wanted.fields).enumerate() {
            let (slot, item) = match shape {
                Shape::Leaf(leaf) => (leaf.slot, None),
                Shape::List(slot, item) => (*slot, item.leaf().map(|leaf| leaf.slot)),
                _ => continue,
            };
            let is_live = wanted.live.contains(slot) || item.is_some_and(|item| wanted.live.contains(item));
            if is_live {
                outputs.push((index, slot, item));
            }
            if let Some(declaration) = &column.declared {
                declared.extend((declaration.kind != Kind::Text).then(|| (index, Arc::clone(declaration))));
                continue;
            }
            // Whether a marker is a missing list or a list of one text depends on the kind.
            let is_checked = (is_checked[index] || (is_live && column.is_list())) && !column.evidence.is_text();
            if is_checked || (is_live && reader.spelling.infers_lists && !column.is_list()) {
                let (seen, first_marker) = (AtomicU16::new(0), AtomicU64::new(u64::MAX));
                watches.push(Watch { column: index, is_checked, seen, first_marker });
            }
        }
        TableDecoder { reader, outputs, watches, declared }
    }

    fn check_declared(&self, chunk: &Chunk, layout: &Layout, rows: &Rows) -> Result<()> {
        let (spelling, bytes) = (&self.reader.spelling, rows.table.bytes.as_slice());
        let misfits = self.declared.iter().filter_map(|(index, declared)| {
            let fits = |cell| match declared.is_list && spelling.value(bytes, cell).is_some() {
                true => spelling.items(bytes, cell).all(|item| spelling.fits(&declared.kind, bytes, item)),
                false => spelling.fits(&declared.kind, bytes, cell),
            };
            let (row, cell) = cells(&rows.table, layout.place_of(*index)).enumerate().find(|&(_, cell)| !fits(cell))?;
            Some((row, &self.reader.columns[*index], cell.of(bytes)?))
        });
        let Some((row, column, cell)) = misfits.min_by_key(|(row, ..)| *row) else { return Ok(()) };
        let (place, name, of) = (chunk.place(rows.line(row)), quoted_name(&column.name), column.to_type());
        Err(Error::data(format!("{place}: {name} is declared {of}, but holds {}", shown(cell)))
            .hint("declare a wider type, or name a spelling of missing with --missing"))
    }

    fn check_inferred(&self, chunk: &Chunk, layout: &Layout, rows: &Rows) -> Result<()> {
        let observed: Vec<(&Watch, Evidence)> = (self.watches.iter())
            .map(|watch| {
                let known = self.reader.columns[watch.column].evidence.without_marker();
                let cells = cells(&rows.table, layout.place_of(watch.column));
                (watch, self.reader.spelling.observe(known, &rows.table.bytes, cells))
            })
            .collect();
        let faults = observed.iter().filter_map(|&(watch, seen)| self.contradiction(watch, seen, chunk, layout, rows));
        if let Some((_, error)) = faults.min_by_key(|(row, _)| *row) {
            return Err(error);
        }
        // Loading first keeps the cache line shared among the workers.
        for (watch, seen) in observed {
            if watch.seen.load(Relaxed) & seen.0 != seen.0 {
                watch.seen.fetch_or(seen.0, Relaxed);
            }
            if seen.has_marker() && chunk.position() < watch.first_marker.load(Relaxed) {
                watch.first_marker.fetch_min(chunk.position(), Relaxed);
            }
        }
        Ok(())
    }

    /// The first row that contradicts a column, if any does, and the error for it.
    fn contradiction(
        &self,
        watch: &Watch,
        seen: Evidence,
        chunk: &Chunk,
        layout: &Layout,
        rows: &Rows,
    ) -> Option<(usize, Error)> {
        let (column, bytes) = (&self.reader.columns[watch.column], rows.table.bytes.as_slice());
        if !watch.is_contradicted(column.evidence, seen) {
            return None;
        }
        let (row, cell) = cells(&rows.table, layout.place_of(watch.column)).enumerate().find(|&(_, cell)| {
            let seen = self.reader.spelling.observe(column.evidence, bytes, [cell].into_iter());
            watch.is_contradicted(column.evidence, seen)
        })?;
        let (place, name, value) = (chunk.place(rows.line(row)), quoted_name(&column.name), shown(cell.of(bytes)?));
        let message = format!("{place}: {name} holds {value}, though its earlier cells were {}", column.to_type());
        let wider = columns::Column { evidence: seen | Evidence(watch.seen.load(Relaxed)), ..column.clone() };
        let hint = types_hint(&[&column.name], &wider.to_type());
        Some((row, Error::signalling(Signal::Contradiction, message).hint(hint)))
    }

    fn list(&self, table: &Table, place: usize, is_text: bool, item: Slot) -> List {
        let (spelling, bytes) = (&self.reader.spelling, table.bytes.as_slice());
        let (mut offsets, mut items) = (vec![0], Vec::new());
        for cell in cells(table, place) {
            if spelling.value(bytes, cell).is_some_and(|value| is_text || !is_marker(value)) {
                let or_missing = |item: Range| if item.length() == 0 { Range::MISSING } else { item };
                items.extend(spelling.items(bytes, cell).map(or_missing));
            }
            offsets.push(items.len() as u32);
        }
        List::new(offsets, Frame::new(items.len()).with(item, Texts::new(Arc::clone(&table.bytes), items)))
    }
}

impl Decoder for TableDecoder {
    fn decode(&self, chunk: &Chunk) -> Result<Frame> {
        let layout: &Layout = chunk.framing()?;
        let rows = layout.rows(chunk)?;
        self.check_declared(chunk, layout, &rows)?;
        self.check_inferred(chunk, layout, &rows)?;
        let cells = Cells::all(rows.table);
        let mut frame = Frame::new(cells.len());
        for &(index, slot, item) in &self.outputs {
            let (place, is_text) = (layout.place_of(index), || self.reader.columns[index].kind().is_text());
            match item {
                Some(item) => frame.set(slot, self.list(&cells.table, place, is_text(), item)),
                None => frame.set(slot, Column::Cell(Arc::clone(&cells), place)),
            }
        }
        Ok(match rows.lines {
            Some(lines) => frame.with_origins(lines),
            None => frame,
        })
    }

    fn widen(&self, chunk: &Chunk) -> Result<(Box<dyn Reader>, Vec<Change>)> {
        let layout: &Layout = chunk.framing()?;
        let table = layout.rows(chunk)?.table;
        let (mut wider, mut changes) = (TableReader::clone(&self.reader), Vec::new());
        for watch in &self.watches {
            let column = &mut wider.columns[watch.column];
            let known = column.evidence;
            let saw_marker = known.has_marker() || watch.first_marker.load(Relaxed) < chunk.position();
            let earlier = Evidence(watch.seen.load(Relaxed));
            column.evidence = known | if saw_marker { earlier } else { earlier.without_marker() };
            self.reader.observe(column, &table, layout.place_of(watch.column));
            column.evidence = watch.relevant(known, column.evidence);
            if column.evidence.narrowest() != known.narrowest() {
                changes.push(Change::Column {
                    column: watch.column,
                    from: known.kind(),
                    to: column.kind(),
                    saw_marker,
                });
            }
            if column.is_list() != known.is_list() {
                changes.push(Change::Structure);
            }
        }
        wider.note_decimal_commas();
        Ok((Box::new(wider), changes))
    }
}
