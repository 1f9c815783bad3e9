//! An input with its types: sampled when it is opened, and widened when the rest contradicts the sample.

use std::sync::Arc;

use parking_lot::Mutex;

use super::scan::{Run, Scan};
use super::source::{self, Chunks, Cursor, Keep, OnPanic};
use super::{Change, FAMILIES, InputStyle, Reader, Settings, Start, Wanted, family};
use crate::data::{Kind, Shape, Slot, SlotSet, Slots, quoted_name};
use crate::error::{Error, Notes, Result};
use crate::format::{Format, ReadOptions, Verbatim};
use crate::io::{Compression, Location};
use crate::resources::{MIB, Resources, Turns, Work};

const SAMPLE_SIZE: usize = MIB;
/// How many times its length a long record takes as columns, packed and as output, where its samples are read.
const RECORD_GROWTH: usize = 12;

/// Files and pipes that are read as one stream.
pub(crate) struct Dataset {
    locations: Arc<[Location]>,
    settings: Arc<Settings>,
    family: usize,
    /// The one reading of an input that cannot be opened again.
    pipe: Option<Arc<Cursor>>,
    is_single: bool,
    is_compressed: bool,
    decoder_memory: (usize, usize),
    known: Mutex<Known>,
    /// The latest scan, if it has met a contradiction.
    paused: Arc<Mutex<Option<Arc<Run>>>>,
}

/// The types at one time.
#[derive(Clone)]
struct Known {
    reader: Arc<dyn Reader>,
    is_settled: bool,
}

/// An input's types, tied to slots.
#[derive(Clone)]
pub(crate) struct Binding {
    /// An entity.
    pub shape: Shape,
    pub verbatim: Option<Verbatim>,
    known: Known,
}

impl Binding {
    /// The slots that a scan can fill, with the text of each column in that column's place.
    pub fn slots(&self) -> Vec<Slot> {
        let texts = self.verbatim.iter().flat_map(|verbatim| &verbatim.columns).map(|&(.., text)| text);
        texts.chain(self.shape.slots()).collect()
    }

    /// The columns that a plan relies on if it reads the `live` slots, or uses every key that there is.
    pub fn doubts(&self, live: &SlotSet, needs_all_keys: bool) -> Vec<usize> {
        if self.known.is_settled {
            Vec::new()
        } else {
            self.known.reader.doubts(self.shape.fields(), live, needs_all_keys)
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ScanRequest<'a> {
    pub binding: &'a Binding,
    /// The slots that frames must hold, at any depth.
    pub live: &'a SlotSet,
    /// The table columns whose inferred kind the plan relies on.
    pub checked: &'a [usize],
    /// Save what a pipe gives, for later scans.
    pub keep: bool,
    /// Go on from the chunk that contradicted the last scan, in place of starting over.
    pub resume: bool,
}

impl Dataset {
    pub fn open(
        locations: Vec<Location>,
        options: &ReadOptions,
        resources: &Arc<Resources>,
        notes: &Notes,
    ) -> Result<Dataset> {
        let name = match locations.as_slice() {
            [] => return Err(Error::meta("there is no file to read")),
            [only] => only.name(),
            [first, second] => format!("{} and {}", first.name(), second.name()),
            [first, others @ ..] => format!("{} and {} other files", first.name(), others.len()),
        };
        options.from.map(family).transpose()?;
        let settings = Arc::new(Settings::new(name, options, resources.memory, notes)?);
        let locations: Arc<[Location]> = locations.into();
        let is_pipe = !locations.iter().all(Location::is_replayable);
        let cursor = Cursor::new(&locations, &settings, None);
        let (found, is_whole, line_length) =
            sample(&cursor, if is_pipe { Keep::Sample } else { Keep::Nothing }, resources)?;
        let (family, mut reader) = match found {
            Some(found) => found,
            None => reader_of_nothing(&locations[0].name(), &settings)?,
        };
        reader.conclude(is_whole)?;
        let is_single = is_whole && locations.len() == 1 && reader.is_single();

        // A file is opened again for each scan, so only its name tells how one beyond the sample is compressed.
        let named = locations.iter().map(|location| Compression::from_name(&location.name()).1);
        let is_compressed = named.clone().chain(cursor.compressions()).any(|each| each != Compression::None);
        let (block_size, window_limit) = (reader.block_size(resources.work), source::window_limit(settings.memory));
        let needs = named.chain(cursor.compressions()).map(|each| each.decoder_memory(block_size, window_limit));
        let (once, per_worker) = needs.fold((0, 0), |most, need| (need.once.max(most.0), need.per_worker.max(most.1)));
        let decoder_memory =
            (once + if is_pipe { SAMPLE_SIZE } else { 0 }, per_worker + RECORD_GROWTH * line_length.min(MIB));

        let known = Mutex::new(Known::new(reader, is_whole, &settings)?);
        let pipe = is_pipe.then_some(cursor);
        Ok(Dataset {
            locations,
            settings,
            family,
            pipe,
            is_single,
            is_compressed,
            decoder_memory,
            known,
            paused: Arc::default(),
        })
    }

    pub fn name(&self) -> String {
        self.settings.name.clone()
    }

    pub fn sources(&self) -> (&[Location], &ReadOptions) {
        (&self.locations, &self.settings.options)
    }

    /// Whether the input is one entity, and not a stream of them.
    pub fn is_single(&self) -> bool {
        self.is_single
    }

    pub fn style(&self) -> InputStyle {
        self.known.lock().reader.style()
    }

    /// What decompression and long records take: once, and for each worker.
    pub fn decoder_memory(&self) -> (usize, usize) {
        self.decoder_memory
    }

    /// The bytes of all its files, unless one is a pipe.
    pub fn stored_size(&self) -> Option<u64> {
        self.locations.iter().map(Location::stored_size).sum()
    }

    /// Whether it is files of a table that are quick to read again.
    pub fn is_plain_table(&self) -> bool {
        !self.is_pipe() && !self.is_compressed && matches!(self.style().format, Format::Tsv | Format::Csv)
    }

    pub fn is_pipe(&self) -> bool {
        self.pipe.is_some()
    }

    /// Whether a scan can start from the first row.
    pub fn is_replayable(&self) -> bool {
        self.pipe.as_ref().is_none_or(|pipe| pipe.is_replayable())
    }

    /// Whether the types hold for the whole input.
    pub fn is_settled(&self) -> bool {
        self.known.lock().is_settled
    }

    /// Whether any row may still bring a new key or kind.
    pub fn has_open_schema(&self) -> bool {
        self.watches_every_key() || (!self.is_settled() && self.style().format.is_genomic())
    }

    /// Whether a new key or kind contradicts every scan, and not only one that has asked for it to be checked.
    pub fn watches_every_key(&self) -> bool {
        !self.is_settled() && self.style().format.is_json()
    }

    /// New slots for the types as they are now known. `input` goes into the origins of table columns.
    pub fn bind(&self, input: usize, slots: &mut Slots) -> Binding {
        let known = self.known.lock().clone();
        self.bind_known(known, input, slots)
    }

    /// A binding that cannot be scanned, in which each column of keys has one more than is known.
    pub fn bind_with_unseen_keys(&self, input: usize, slots: &mut Slots) -> Binding {
        let mut known = self.known.lock().clone();
        if let Some(reader) = known.reader.with_unseen_keys().filter(|_| !known.is_settled) {
            known.reader = reader.into();
        }
        self.bind_known(known, input, slots)
    }

    fn bind_known(&self, known: Known, input: usize, slots: &mut Slots) -> Binding {
        let mut fields = known.reader.bind(input, slots);
        let verbatim = known.reader.verbatim(&fields, slots);
        if let Some(name) = &self.settings.options.filename {
            fields.push((name.clone(), Shape::spelled(&Kind::Text.into(), slots)));
        }
        Binding { shape: Shape::Entity(fields), verbatim, known }
    }

    pub fn scan(&self, request: ScanRequest, resources: &Arc<Resources>) -> Result<Scan> {
        let ScanRequest { binding: Binding { shape, verbatim, known }, live, checked, keep, resume } = request;
        let paused = self.paused.lock().take();
        let chunks = if resume {
            let paused = paused.ok_or_else(|| self.not_paused())?;
            paused.chunks.put_back(paused.retained().into_iter());
            Arc::clone(&paused.chunks)
        } else {
            drop(paused);
            Arc::new(self.chunks(&known.reader, resources)?)
        };
        let (fields, filename) = match shape.fields().split_last() {
            Some(((_, last), fields)) if self.settings.options.filename.is_some() => (fields, last.leaf()),
            _ => (shape.fields(), None),
        };
        let checked = if known.is_settled { &[] } else { checked };
        let wanted =
            Wanted { fields, verbatim: verbatim.as_ref(), live, checked, record_limit: resources.record_limit };
        Ok(Scan {
            run: Run::new(chunks, Arc::clone(&known.reader).decoder(&wanted)),
            paused: Arc::clone(&self.paused),
            resources: Arc::clone(resources),
            name: self.name(),
            keep: self.keep(keep),
            live_columns: shape.all_slots().into_iter().filter(|&slot| live.contains(slot)).count(),
            filename: filename.map(|leaf| leaf.slot).filter(|&slot| live.contains(slot)),
            is_settled: known.is_settled,
        })
    }

    /// Takes in the chunk that contradicted the last scan, once its workers have stopped.
    pub fn widen(&self) -> Result<Vec<Change>> {
        let paused = self.paused.lock().clone().ok_or_else(|| self.not_paused())?;
        let chunk = paused.retained().into_iter().next().ok_or_else(|| self.not_paused())??;
        let (reader, changes) = paused.decoder.widen(&chunk)?;
        if changes.is_empty() {
            return Err(self.not_paused());
        }
        *self.known.lock() = Known::new(reader, false, &self.settings)?;
        Ok(changes)
    }

    /// Infers the types from the whole input. A pipe is kept, so that it can be scanned afterwards.
    pub fn settle(&self, resources: &Arc<Resources>) -> Result<()> {
        let known = self.known.lock().clone();
        if known.is_settled {
            return Ok(());
        }
        *self.paused.lock() = None;
        let chunks = self.chunks(&known.reader, resources)?;
        let _pass =
            resources.meter.begin(Work::bytes(format!("infer the types of {}", self.name()), self.stored_size()));
        let turns = Turns::new(Ok(known.reader.duplicate()));
        resources.on_every_worker(|| {
            let _guard = OnPanic(|| turns.cancel_from(0));
            // Nearly every chunk teaches a worker's own copy nothing. The others are taken in again, in order, so the
            // result is that of one reader going from the first row to the last.
            let mut own = known.reader.duplicate();
            while let Some((task, chunk)) = chunks.next(resources, self.keep(true), 0) {
                let is_known = chunk.as_ref().is_ok_and(|chunk| matches!(own.infer(chunk), Ok(false)));
                let Ok(mut turn) = turns.wait(task) else { return };
                if let (false, Ok(shared)) = (is_known, &mut *turn) {
                    match chunk.and_then(|chunk| shared.infer(&chunk)) {
                        Ok(_) => own = shared.duplicate(),
                        Err(error) => *turn = Err(error),
                    }
                }
                let has_failed = turn.is_err();
                turns.pass(turn);
                if has_failed {
                    return turns.cancel_from(task);
                }
            }
        });
        let mut reader = std::mem::replace(&mut *turns.lock(), Err(Error::cancelled()))?;
        reader.conclude(true)?;
        *self.known.lock() = Known::new(reader, true, &self.settings)?;
        Ok(())
    }

    fn keep(&self, is_wanted: bool) -> Keep {
        if is_wanted && self.is_pipe() { Keep::All } else { Keep::Nothing }
    }

    /// The input from its first row.
    fn chunks(&self, reader: &Arc<dyn Reader>, resources: &Resources) -> Result<Chunks> {
        if !self.is_replayable() {
            return Err(Error::data(format!("{} has been read, and a pipe cannot be read again", self.name()))
                .hint("save it to a file first"));
        }
        let reopen = || Cursor::new(&self.locations, &self.settings, Some((self.family, Arc::clone(reader))));
        let cursor = self.pipe.clone().unwrap_or_else(reopen);
        cursor.set_block_size(reader.block_size(resources.work).min(resources.work / 2));
        Ok(Chunks::new(cursor))
    }

    fn not_paused(&self) -> Error {
        Error::data(format!("cannot go on with {}: no contradiction has stopped its scan", self.name()))
    }
}

impl Known {
    fn new(reader: Box<dyn Reader>, is_whole: bool, settings: &Settings) -> Result<Known> {
        if let Some(key) = &settings.options.filename
            && reader.bind(0, &mut Slots::default()).iter().any(|(name, _)| name == key)
        {
            return Err(Error::meta(format!("{} already has a field {}", settings.name, quoted_name(key)))
                .hint("give --filename another name"));
        }
        Ok(Known { is_settled: is_whole || !reader.can_widen(), reader: reader.into() })
    }
}

/// A reader and the place of its family.
type Found = (usize, Box<dyn Reader>);

/// Infers from the first chunks, and tells whether they were all and how long their lines are.
/// There is no reader if no file has content.
fn sample(cursor: &Arc<Cursor>, keep: Keep, resources: &Resources) -> Result<(Option<Found>, bool, usize)> {
    let chunks = Chunks::new(Arc::clone(cursor));
    let first = || cursor.reader().map(|(family, reader)| (family, reader.duplicate()));
    let (mut found, mut size, mut longest) = (None, 0, 0);
    while let Some((_, chunk)) = chunks.next(resources, keep, 0) {
        let chunk = chunk?;
        found = found.or_else(first);
        let Some((_, reader)) = &mut found else { continue };
        reader.infer(&chunk)?;
        size += chunk.range.len();
        longest = longest.max(chunk.range.len() / (chunk.survey.line_feeds as usize).max(1));
        // Only the end of the input shows that a document is the only one.
        if size >= SAMPLE_SIZE && !reader.is_single() {
            return Ok((found, false, longest));
        }
    }
    Ok((found.or_else(first), true, longest))
}

/// The reader for an empty input, which has only the fields that the options name.
fn reader_of_nothing(name: &str, settings: &Arc<Settings>) -> Result<Found> {
    let named = source::named_format(name, settings);
    let format = named.unwrap_or(Format::Csv);
    let start = Start { name, format, is_guessed: named.is_none(), bytes: &[], is_all: true };
    let family = family(format)?;
    Ok((family, FAMILIES[family].1(&start, settings)?))
}
