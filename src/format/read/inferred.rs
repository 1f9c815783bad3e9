//! Text with its types: sampled when it is opened, and widened when the rest contradicts the sample.

use std::sync::Arc;

use parking_lot::Mutex;

use super::chunk::File;
use super::dataset::{Binding, ScanRequest, filename_clash};
use super::portion::{Keeper, Lesson, Portion, no_seam};
use super::scan::{Run, Scan};
use super::source::{self, Chunks, Cursor, Keep, OnPanic};
use super::{Change, FAMILIES, InputStyle, Reader, Settings, Start, Wanted, family};
use crate::data::Slots;
use crate::error::{Error, Result};
use crate::format::Format;
use crate::io::{Compression, Location};
use crate::resources::{MIB, Resources, Turns, Work};

const SAMPLE_SIZE: usize = MIB;
/// How many times its length a long record takes as columns, packed and as output, where its samples are read.
const RECORD_GROWTH: usize = 12;

pub(super) struct Inferred {
    pub locations: Arc<[Location]>,
    settings: Arc<Settings>,
    family: usize,
    /// The one reading of an input that cannot be opened again.
    pipe: Option<Arc<Cursor>>,
    pub is_single: bool,
    is_compressed: bool,
    /// What decompression and long records take: once, and for each worker.
    pub decoder_memory: (usize, usize),
    known: Mutex<Known>,
    /// The latest scan, if it has met a contradiction.
    paused: Arc<Mutex<Option<Arc<Run>>>>,
}

/// The types at one time.
#[derive(Clone)]
pub(super) struct Known {
    pub reader: Arc<dyn Reader>,
    pub is_settled: bool,
}

impl Inferred {
    pub fn open(locations: Vec<Location>, settings: Settings, resources: &Arc<Resources>) -> Result<Inferred> {
        settings.options.from.map(family).transpose()?;
        let settings = Arc::new(settings);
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
        Ok(Inferred {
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

    fn name(&self) -> String {
        self.settings.name.clone()
    }

    pub fn style(&self) -> InputStyle {
        self.known.lock().reader.style()
    }

    fn stored_size(&self) -> Option<u64> {
        self.locations.iter().map(Location::stored_size).sum()
    }

    pub fn is_plain_table(&self) -> bool {
        !self.is_pipe() && !self.is_compressed && matches!(self.style().format, Format::Tsv | Format::Csv)
    }

    pub fn is_pipe(&self) -> bool {
        self.pipe.is_some()
    }

    pub fn is_replayable(&self) -> bool {
        self.pipe.as_ref().is_none_or(|pipe| pipe.is_replayable())
    }

    pub fn is_settled(&self) -> bool {
        self.known.lock().is_settled
    }

    /// The types as they are now known, if asked with one more key in each column of keys.
    pub fn known(&self, has_unseen_keys: bool) -> Known {
        let mut known = self.known.lock().clone();
        if has_unseen_keys && let Some(reader) = known.reader.with_unseen_keys().filter(|_| !known.is_settled) {
            known.reader = reader.into();
        }
        known
    }

    pub fn scan(&self, known: &Known, request: ScanRequest, resources: &Arc<Resources>) -> Result<Scan> {
        let ScanRequest { binding: Binding { shape, verbatim, .. }, live, checked, portion, keep, resume } = request;
        let paused = self.paused.lock().take();
        let chunks = if resume {
            let paused = paused.ok_or_else(|| self.not_paused())?;
            paused.chunks.put_back(paused.retained().into_iter());
            Arc::clone(&paused.chunks)
        } else {
            drop(paused);
            Arc::new(self.chunks(&known.reader, portion, resources)?)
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

    pub fn settle(&self, resources: &Arc<Resources>) -> Result<()> {
        let known = self.known.lock().clone();
        if known.is_settled {
            return Ok(());
        }
        *self.paused.lock() = None;
        let chunks = self.chunks(&known.reader, None, resources)?;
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

    pub fn survey(&self, portion: &Portion, resources: &Resources, keep: Keeper) -> Result<u64> {
        let known = self.known.lock().clone();
        let (chunks, mut reader) = (self.chunks(&known.reader, Some(portion), resources)?, known.reader.duplicate());
        let mut lines = portion.lines_before;
        while let Some((_, chunk)) = chunks.next(resources, Keep::Nothing, 0) {
            let chunk = chunk?;
            lines = chunk.first_line - 1 + u64::from(chunk.survey.line_feeds);
            if !known.is_settled && reader.infer(&chunk)? {
                keep(Lesson::of(&chunk))?;
            }
        }
        Ok(lines)
    }

    pub fn learn(
        &self,
        lessons: &mut dyn Iterator<Item = Result<Lesson>>,
        resources: &Resources,
        keep: Keeper,
    ) -> Result<()> {
        let known = self.known.lock().clone();
        if known.is_settled {
            return Ok(());
        }
        let mut reader = known.reader.duplicate();
        for lesson in lessons {
            let lesson = lesson?;
            let file = self.top_of(lesson.file, &known.reader, resources)?;
            let chunk = lesson.into_chunk(file);
            if reader.infer(&chunk)? {
                keep(Lesson::of(&chunk))?;
            }
        }
        reader.conclude(true)?;
        *self.known.lock() = Known::new(reader, true, &self.settings)?;
        Ok(())
    }

    /// What the top of a file says about its records.
    fn top_of(&self, file: usize, reader: &Arc<dyn Reader>, resources: &Resources) -> Result<Arc<File>> {
        let chunks = self.chunks(reader, Some(&Portion::whole(file..file + 1)), resources)?;
        chunks.next(resources, Keep::Nothing, 0).ok_or_else(no_seam)?.1.map(|chunk| chunk.file)
    }

    /// The input, or a portion of it, from its first row.
    fn chunks(&self, reader: &Arc<dyn Reader>, portion: Option<&Portion>, resources: &Resources) -> Result<Chunks> {
        if !self.is_replayable() {
            return Err(Error::data(format!("{} has been read, and a pipe cannot be read again", self.name()))
                .hint("save it to a file first"));
        }
        let reopen = || Cursor::new(&self.locations, &self.settings, Some((self.family, Arc::clone(reader))));
        let cursor = self.pipe.clone().unwrap_or_else(reopen);
        cursor.set_block_size(reader.block_size(resources.work).min(resources.work / 2));
        if let Some(portion) = portion {
            let top = (portion.start > 0).then(|| self.top_of(portion.files.start, reader, resources));
            cursor.keep_to(portion, top.transpose()?);
        }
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
            return Err(filename_clash(&settings.name, key));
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
