//! Chunks as frames. Only the live keys are looked for, and only those that the plan relies on are checked.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hashbrown::HashMap;
use memchr::memmem::Finder;

use super::super::chunk::Chunk;
use super::super::chunk::Rows;
use super::super::schema::types_hint;
use super::super::{Change, Decoder, Reader, Wanted};
use super::keys::Key;
use super::rows::Layout;
use super::values::Found;
use super::{GenomicReader, is_live};
use crate::data::{Cells, Column, Frame, Kind, List, Shape, Slot};
use crate::error::{Error, Result, Signal, shown};
use crate::format::Format;

/// With more live INFO keys than this, one walk over all the keys is quicker than a search for each.
const MOST_SEARCHES: usize = 4;

pub(super) struct GenomicDecoder {
    reader: Arc<GenomicReader>,
    /// The columns whose text is live.
    texts: Vec<(usize, Slot)>,
    /// The plain columns that are to be checked or split.
    columns: Vec<Output>,
    groups: Vec<Group>,
}

/// A live key.
struct Output {
    place: usize,
    shape: Shape,
    is_checked: bool,
    saw_marker: AtomicBool,
}

/// What is wanted of a column of keys.
struct Group {
    column: usize,
    outputs: Vec<Output>,
    /// Every known key, with its place among the outputs.
    choices: HashMap<Vec<u8>, Option<usize>>,
    /// One for each output, if that is how they are found.
    searches: Option<Vec<Finder<'static>>>,
    /// A key that is not known is a contradiction.
    is_watched: bool,
    /// The list of samples, and the slot of their names if they are live.
    samples: Option<(Slot, Option<Slot>)>,
}

impl Group {
    fn new(reader: &GenomicReader, column: usize, wanted: &Wanted) -> Group {
        let field = &wanted.fields[column].1;
        let live = reader.bound_keys(column, field).filter(|(_, shape)| is_live(shape, wanted.live));
        let outputs: Vec<Output> = live.map(|(place, shape)| Output::new(reader, place, shape, wanted)).collect();
        let output_of = |place: &usize| outputs.binary_search_by_key(place, |output| output.place).ok();
        let known = reader.places[column].iter().flatten();
        let choices: HashMap<_, _> = known.map(|(name, place)| (name.clone(), output_of(place))).collect();
        let is_watched = wanted.checked.contains(&column);
        let samples = field.item().map(|sample| {
            let name = sample.slots().first().copied();
            (field.slots()[0], name.filter(|&name| wanted.live.contains(name)))
        });
        let is_info = reader.header.format == Format::Vcf && samples.is_none();
        let searches = (is_info && !is_watched && outputs.len() <= MOST_SEARCHES).then(|| {
            let name = |output| choices.iter().find(|(_, choice)| **choice == Some(output)).map(|(name, _)| name);
            (0..outputs.len()).filter_map(name).map(|name| Finder::new(name).into_owned()).collect()
        });
        Group { column, outputs, choices, searches, is_watched, samples }
    }
}

impl Output {
    fn new(reader: &GenomicReader, place: usize, shape: &Shape, wanted: &Wanted) -> Output {
        let key = &reader.keys[place];
        // Nothing else would notice that a flag has a value.
        let is_checked = wanted.checked.contains(&place) || key.kind() == Kind::Bool || key.declared.is_some();
        Output { place, shape: shape.clone(), is_checked, saw_marker: AtomicBool::new(false) }
    }
}

impl GenomicDecoder {
    pub fn new(reader: Arc<GenomicReader>, wanted: &Wanted) -> GenomicDecoder {
        let texts = wanted.verbatim.iter().flat_map(|verbatim| &verbatim.columns).map(|&(.., slot)| slot);
        let texts = texts.enumerate().filter(|&(_, slot)| wanted.live.contains(slot)).collect();
        let (mut columns, mut groups) = (Vec::new(), Vec::new());
        for (column, (_, shape)) in wanted.fields.iter().enumerate() {
            let is_live = is_live(shape, wanted.live);
            if reader.places[column].is_some() {
                groups
                    .extend((is_live || wanted.checked.contains(&column)).then(|| Group::new(&reader, column, wanted)));
                continue;
            }
            let output = Output::new(&reader, column, shape, wanted);
            columns.extend((output.is_checked || (is_live && shape.item().is_some())).then_some(output));
        }
        GenomicDecoder { reader, texts, columns, groups }
    }

    /// `per_row` owners make one row.
    fn check(&self, output: &Output, found: &Found, chunk: &Chunk, rows: &Rows, per_row: usize) -> Result<()> {
        let (reader, bytes) = (&self.reader, rows.table.bytes.as_slice());
        let key = &reader.keys[output.place];
        let holds = |at: usize| {
            let place = chunk.place(rows.line(found.owners[at] as usize / per_row));
            let value = found.values[at].of(bytes).filter(|value| !value.is_empty());
            let again = if at > 0 && found.owners[at - 1] == found.owners[at] { "also " } else { "" };
            format!("{place}: {} {again}holds {}", reader.label(key), value.map_or("no value".to_owned(), shown))
        };
        if let Some(declared) = &key.declared {
            let Some(at) = key.misfit(&reader.spelling, bytes, found) else { return Ok(()) };
            return Err(Error::data(format!("{}, but is declared {declared}", holds(at)))
                .hint("declare a wider type, or name a spelling of missing with --missing"));
        }
        let observed = |count: usize| {
            let mut wider = key.clone();
            wider.observe_repeats(&found.owners[..count]);
            if output.is_checked {
                wider.observe_values(&reader.spelling, bytes, &found.values[..count]);
            }
            wider
        };
        let agrees = |wider: &Key| wider.item_type() == key.item_type();
        let wider = observed(found.values.len());
        if agrees(&wider) {
            if wider.seen.evidence.has_marker() && !output.saw_marker.load(Relaxed) {
                output.saw_marker.store(true, Relaxed);
            }
            return Ok(());
        }
        let first = Vec::from_iter(1..found.values.len()).partition_point(|&count| agrees(&observed(count)));
        let message = format!("{}, though it was taken to be {}", holds(first), key.to_type());
        Err(Error::signalling(Signal::Contradiction, message).hint(types_hint(&reader.path(key), &wider.to_type())))
    }

    fn find(&self, group: &Group, chunk: &Chunk, rows: &Rows) -> Result<Vec<Found>> {
        if let Some(searches) = &group.searches {
            return Ok(searches.iter().map(|key| Found::search(rows, group.column, key)).collect());
        }
        let mut unknown = None;
        let mut found = self.reader.find(chunk, rows, group.column, |name: &[u8], row| {
            let choice = group.choices.get(name);
            if choice.is_none() && group.is_watched && unknown.is_none() {
                unknown = Some((row, String::from_utf8_lossy(name).into_owned()));
            }
            choice.copied().flatten()
        })?;
        if let Some((row, name)) = unknown {
            let (place, column) = (chunk.place(rows.line(row)), &*self.reader.keys[group.column].name);
            let message = format!("{place}: {column} has the new key {}", shown(name.as_bytes()));
            let hint = types_hint(&[column, &name], &Kind::Text.into());
            return Err(Error::signalling(Signal::Contradiction, message).hint(hint));
        }
        found.resize_with(group.outputs.len(), Found::default);
        Ok(found)
    }

    /// The frame of a group's keys, with a row for each row or for each sample.
    fn decode_group(&self, group: &Group, chunk: &Chunk, rows: &Rows) -> Result<Frame> {
        let (header, count) = (&self.reader.header, rows.table.rows());
        let per_row = if group.samples.is_some() { header.samples.len() } else { 1 };
        let mut frame = Frame::new(count * per_row);
        for (output, found) in group.outputs.iter().zip(self.find(group, chunk, rows)?) {
            self.check(output, &found, chunk, rows, per_row)?;
            let (key, has_escapes) = (&self.reader.keys[output.place], header.format == Format::Gff);
            let column = key.column(&output.shape, &rows.table.bytes, &found, frame.len(), has_escapes);
            frame.set(output.shape.slots()[0], column);
        }
        let Some((list, names)) = group.samples else { return Ok(frame) };
        if let Some(names) = names {
            frame.set(names, header.samples.with_ranges(header.samples.ranges.repeat(count)));
        }
        let offsets = (0..=count).map(|row| (row * per_row) as u32).collect();
        Ok(Frame::new(count).with(list, List::new(offsets, frame)))
    }
}

impl Decoder for GenomicDecoder {
    fn decode(&self, chunk: &Chunk) -> Result<Frame> {
        let rows = chunk.framing::<Layout>()?.rows(chunk)?;
        let mut frame = Frame::new(rows.table.rows());
        if frame.is_empty() {
            return Ok(frame);
        }
        for output in &self.columns {
            let found = Found::cells(&rows, output.place);
            self.check(output, &found, chunk, &rows, 1)?;
            if let Shape::List(slot, _) = output.shape {
                let key = &self.reader.keys[output.place];
                frame.set(slot, key.column(&output.shape, &rows.table.bytes, &found, frame.len(), false));
            }
        }
        for group in &self.groups {
            frame = frame.beside(self.decode_group(group, chunk, &rows)?);
        }
        let cells = Cells::all(rows.table);
        for &(column, slot) in &self.texts {
            match self.reader.is_samples(column) {
                true => frame.set(slot, cells.column(column)),
                false => frame.set(slot, Column::Cell(Arc::clone(&cells), column)),
            }
        }
        Ok(rows.lines.into_iter().fold(frame, Frame::with_origins))
    }

    fn widen(&self, chunk: &Chunk) -> Result<(Box<dyn Reader>, Vec<Change>)> {
        let mut wider = GenomicReader::clone(&self.reader);
        wider.infer(chunk)?;
        let mut changes = Vec::from_iter((wider.keys.len() > self.reader.keys.len()).then_some(Change::JsonKey));
        for output in self.columns.iter().chain(self.groups.iter().flat_map(|group| &group.outputs)) {
            let (known, now) = (&self.reader.keys[output.place], &wider.keys[output.place]);
            if known.is_list() != now.is_list() {
                changes.push(Change::Structure);
            } else if known.kind() != now.kind() {
                let saw_marker = known.seen.evidence.has_marker() || output.saw_marker.load(Relaxed);
                changes.push(Change::Column { column: output.place, from: known.kind(), to: now.kind(), saw_marker });
            }
        }
        wider.note_overruled();
        Ok((Box::new(wider), changes))
    }
}
