//! Files that state their own types: Parquet, Avro and Arrow. Each is read as Arrow batches, which become frames.

mod avro;
mod columns;
mod intervals;
mod ipc;
mod parquet;
mod shapes;

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Once};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parking_lot::Mutex;

pub(in crate::format) use self::columns::{cast, in_seconds, relabelled};
pub(crate) use self::parquet::Bound;
use self::shapes::Extents;
use super::Settings;
use super::portion::{self, Portion, Seams};
use super::source::window_limit;
use crate::data::{Frame, Shape, Slot, SlotSet, Slots, Texts, quoted_name};
use crate::error::{Error, Fault, Result, relayed};
use crate::format::Format;
use crate::io::{Compression, Location, SharedFile};
use crate::resources::{KIB, Resources};

/// About what a batch should hold.
const BATCH_SIZE: usize = 256 * KIB;

type Batches = Box<dyn Iterator<Item = Result<RecordBatch, Fault>> + Send>;

/// Rows that one worker can decode by itself.
struct Piece {
    batches: Batches,
    rows: u64,
    /// How far into the file it reaches.
    end: u64,
}

type Pieces = Box<dyn Iterator<Item = Result<Piece, Fault>> + Send>;

/// What is wanted of a file.
struct Request {
    shape: Shape,
    live: SlotSet,
    bounds: Vec<Bound>,
    /// The most that one piece may take.
    room: usize,
}

/// What the top or the foot of a file says.
struct Summary {
    schema: SchemaRef,
    extents: Extents,
    /// What reading takes whatever is read, and for each worker by top-level field.
    memory_once: usize,
    memory_by_field: Vec<usize>,
}

struct Family {
    summarise: fn(&SharedFile) -> Result<Summary, Fault>,
    read: fn(SharedFile, &Request) -> Result<Pieces, Fault>,
}

pub(super) struct Typed {
    format: Format,
    family: Family,
    /// Each with its size and time when its summary was read.
    files: Vec<(Location, (u64, Option<std::time::SystemTime>))>,
    summary: Summary,
}

/// The libraries index by what a file says, so a damaged one can make them panic.
fn guarded<T>(location: &Location, format: Format, work: impl FnOnce() -> Result<T, Fault>) -> Result<T> {
    thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    // Such a panic is reported as the error that it is, so the usual text about it is left out.
    HOOK.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| _ = (!IS_GUARDED.get()).then(|| usual(panic))));
    });
    IS_GUARDED.set(true);
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err("it is damaged".into()));
    IS_GUARDED.set(false);
    outcome.map_err(|fault| match fault.downcast::<Error>() {
        Ok(error) => error.within(location.name()),
        Err(fault) => Error::data(format!("cannot read {} as {format}: {}", location.name(), relayed(fault))),
    })
}

impl Typed {
    pub fn open(format: Format, locations: &[Location], settings: &Settings, resources: &Resources) -> Result<Typed> {
        settings.refuse_text_options(format)?;
        let family = match format {
            Format::Parquet => Family { summarise: parquet::summarise, read: parquet::read },
            Format::Avro => Family { summarise: avro::summarise, read: avro::read },
            _ => Family { summarise: ipc::summarise, read: ipc::read },
        };
        let (mut files, mut all) = (Vec::<(Location, _)>::new(), None::<Summary>);
        for location in locations {
            let location = location.clone().into_file(resources, window_limit(resources.memory))?;
            let file = SharedFile::open(&location)?;
            if file.size == 0 && locations.len() > 1 {
                settings.notes.say(format!("{} is empty, and is skipped", location.name()));
                continue;
            }
            let summary = guarded(&location, format, || (family.summarise)(&file))?;
            guarded(&location, format, || Ok(shapes::check(summary.schema.fields())?))?;
            match &mut all {
                Some(all) => all.include(summary).map_err(|field| {
                    let (name, first) = (location.name(), files[0].0.name());
                    Error::meta(format!("{name} and {first} differ in the field {}", quoted_name(&field)))
                        .hint("files that are read together need the same fields and types; `union` combines others")
                })?,
                None => all = Some(summary),
            }
            files.push((location, (file.size, file.version)));
        }
        let summary = all.ok_or_else(|| Error::data(format!("{} are all empty", settings.name)))?;
        Ok(Typed { format, family, files, summary })
    }

    pub fn bind(&self, slots: &mut Slots) -> Vec<(String, Shape)> {
        shapes::fields(self.summary.schema.fields(), &self.summary.extents, slots)
    }

    /// What reading the `live` slots of `shape` takes: once, and for each worker.
    pub fn memory(&self, shape: &Shape, live: &SlotSet) -> (usize, usize) {
        let needs = shape.fields().iter().zip(&self.summary.memory_by_field);
        let read = needs.filter(|((_, field), _)| is_read(field, live)).map(|(_, need)| need);
        (self.summary.memory_once, read.fold(0, |total, need| need.saturating_add(total)))
    }

    /// If `is_by_batch`, each task is one batch, and only one worker at a time decodes.
    pub fn scan(
        self: &Arc<Self>,
        shape: &Shape,
        filename: Option<Slot>,
        live: &SlotSet,
        bounds: &[Bound],
        is_by_batch: bool,
        resources: &Arc<Resources>,
    ) -> Parts {
        let fields = &shape.fields()[..self.summary.schema.fields().len()];
        let request = Request {
            shape: Shape::Entity(fields.to_vec()),
            live: live.clone(),
            bounds: bounds.to_vec(),
            room: resources.work,
        };
        let (typed, resources) = (Arc::clone(self), Arc::clone(resources));
        let portion = Portion::whole(0..self.files.len());
        Parts { typed, request, filename, is_by_batch, portion, resources, progress: Mutex::default() }
    }

    /// Only Parquet can pass over a piece without reading it.
    pub fn portions(&self, size: u64) -> Result<Vec<Portion>> {
        let files: Vec<Location> = self.files.iter().map(|(location, _)| location.clone()).collect();
        portion::cut(&files, size, |_| {
            Ok(if self.format == Format::Parquet { Seams::Anywhere } else { Seams::Nowhere })
        })
    }
}

fn is_read(shape: &Shape, live: &SlotSet) -> bool {
    shape.all_slots().into_iter().any(|slot| live.contains(slot))
}

impl Summary {
    /// Takes in another file's, or gives the name of a field in which they differ.
    fn include(&mut self, other: Summary) -> Result<(), String> {
        let (ours, theirs) = (self.schema.fields(), other.schema.fields());
        if let Some(extra) = theirs.iter().find(|field| ours.find(field.name()).is_none()) {
            return Err(extra.name().clone());
        }
        for (field, need) in ours.iter().zip(&mut self.memory_by_field) {
            let same =
                theirs.find(field.name()).filter(|(_, other)| shapes::are_alike(field.data_type(), other.data_type()));
            *need = other.memory_by_field[same.ok_or_else(|| field.name().clone())?.0].max(*need);
        }
        self.extents.include(other.extents);
        self.memory_once = self.memory_once.max(other.memory_once);
        Ok(())
    }
}

/// One pass over the files, by all workers at once.
pub(crate) struct Parts {
    typed: Arc<Typed>,
    request: Request,
    filename: Option<Slot>,
    is_by_batch: bool,
    portion: Portion,
    resources: Arc<Resources>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    tasks: u64,
    file: usize,
    pieces: Option<Pieces>,
    /// The piece that is being handed out a batch at a time.
    begun: Option<Piece>,
    rows: u64,
    /// Of the files before.
    bytes: u64,
}

/// One task's rows.
pub(crate) struct Part {
    piece: Piece,
    file: usize,
    first_row: u64,
}

impl Parts {
    pub fn within(mut self, portion: Option<&Portion>) -> Parts {
        self.portion = portion.cloned().unwrap_or(self.portion);
        self.progress.get_mut().file = self.portion.files.start;
        self
    }

    /// The next task and its rows. After a failure there are no more.
    pub fn next(&self) -> Option<(u64, Result<Part>)> {
        let progress = &mut *self.progress.lock();
        loop {
            let (location, version) = self.typed.files[..self.portion.files.end].get(progress.file)?;
            match guarded(location, self.typed.format, || self.next_piece(progress, location, *version)) {
                Ok(None) => {
                    let (tasks, file, bytes) = (progress.tasks, progress.file + 1, progress.bytes + version.0);
                    *progress = Progress { tasks, file, bytes, ..Progress::default() };
                }
                Ok(Some(piece)) => {
                    let first_row = progress.rows;
                    (progress.tasks, progress.rows) = (progress.tasks + 1, first_row.saturating_add(piece.rows));
                    self.resources.meter.reach(progress.bytes + piece.end);
                    return Some((progress.tasks - 1, Ok(Part { piece, file: progress.file, first_row })));
                }
                Err(error) => {
                    progress.file = usize::MAX;
                    return Some((progress.tasks, Err(error)));
                }
            }
        }
    }

    fn next_piece(
        &self,
        progress: &mut Progress,
        location: &Location,
        version: (u64, Option<std::time::SystemTime>),
    ) -> Result<Option<Piece>, Fault> {
        if progress.pieces.is_none() {
            let file = SharedFile::open(location)?;
            if (file.size, file.version) != version {
                return Err("it has changed since the run began".into());
            }
            progress.pieces = Some((self.typed.family.read)(file, &self.request)?);
        }
        loop {
            if let Some(begun) = &mut progress.begun {
                if let Some(batch) = begun.next_batch()? {
                    let (rows, end) = (batch.num_rows() as u64, begun.end);
                    return Ok(Some(Piece { batches: Box::new(std::iter::once(Ok(batch))), rows, end }));
                }
                // What has been skipped still counts for the rows' numbers.
                progress.rows += begun.rows;
            }
            let piece = progress.pieces.as_mut().and_then(Iterator::next).transpose()?;
            if let Some(other) = piece.as_ref().filter(|piece| !self.portion.has_piece_ending_at(piece.end)) {
                (progress.rows, progress.begun) = (progress.rows + other.rows, None);
                continue;
            }
            if !self.is_by_batch || piece.is_none() {
                return Ok(piece);
            }
            progress.begun = piece;
        }
    }

    /// Gives `push` each of the part's frames, and whether it is the last.
    pub fn read(&self, mut part: Part, mut push: impl FnMut(Frame, bool) -> Result<()>) -> Result<()> {
        let location = &self.typed.files[part.file].0;
        loop {
            let frame = guarded(location, self.typed.format, || {
                let batch = part.piece.next_batch()?;
                batch.map(|batch| columns::frame(&batch, &self.request.shape, &self.request.live)).transpose()
            });
            let Some(mut frame) = frame? else { return Ok(()) };
            if let Some(slot) = self.filename {
                let name = location.name();
                let base = Compression::from_name(name.rsplit('/').next().unwrap_or_default()).0;
                frame.set(slot, Texts::repeated(Some(base.as_bytes()), frame.len()));
            }
            let rows = frame.len() as u64;
            push(frame, part.piece.rows == 0).map_err(|error| match error.row() {
                Some(row) => error.within(format_args!("{} row {}", location.name(), part.first_row + row as u64 + 1)),
                None => error,
            })?;
            part.first_row += rows;
        }
    }
}

impl Piece {
    /// Counts its rows off.
    fn next_batch(&mut self) -> Result<Option<RecordBatch>, Fault> {
        let batch = self.batches.next().transpose()?;
        let left = self.rows.checked_sub(batch.as_ref().map_or(0, RecordBatch::num_rows) as u64);
        self.rows = left.ok_or("it has more rows than it says")?;
        Ok(batch)
    }
}

/// A large batch in slices that suit the engine. They share its memory.
fn sliced(batch: RecordBatch) -> Batches {
    let rows = batch.num_rows();
    let most = (BATCH_SIZE * rows / batch.get_array_memory_size().max(1)).clamp(16, 4096);
    Box::new((0..rows).step_by(most).map(move |start| Ok(batch.slice(start, most.min(rows - start)))))
}
