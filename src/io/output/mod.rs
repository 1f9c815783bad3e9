//! An output that workers compress and write side by side, and that a failed run leaves untouched.

mod diverted;
mod encode;
mod exhaustion;
mod provisional;
mod staged;
mod target;

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, PoisonError};

use parking_lot::Mutex;

use super::{Compression, system};
use crate::error::{Error, Result, Signal};
use crate::resources::Turns;
pub(crate) use diverted::Written;
pub use exhaustion::ExitingAllocator;
pub use provisional::clean_up_on_signals;
pub(crate) use provisional::{ScratchFolder, uninterrupted};
pub(crate) use staged::Folders;
use staged::Staged;
pub(crate) use target::Destination;
use target::Target;

/// An open output. Dropping it takes back whatever `is_retractable` says can be.
pub(crate) struct Output {
    shared: Arc<Shared>,
    cursor: Mutex<Cursor>,
}

struct Shared {
    name: String,
    target: Target,
    compression: Compression,
    /// The order of writes that have no offset. Its state collects the bytes of a `Target::Memory`.
    turns: Turns<Vec<u8>>,
    incomplete_jobs: AtomicUsize,
    first_failure: OnceLock<Error>,
}

#[derive(Default)]
struct Cursor {
    offset: u64,
    tickets: u64,
    /// The start of a piece that later bytes will fill.
    carry: Vec<u8>,
}

/// Bytes that have their place in the output, and are still to be written.
#[must_use]
pub(crate) struct Job {
    shared: Arc<Shared>,
    place: Place,
    bytes: Vec<u8>,
    /// The bytes carried over from earlier jobs. With the first `length` of `bytes`, they make whole pieces.
    carried: Vec<u8>,
    length: usize,
    compressed: Option<Vec<u8>>,
}

#[derive(Clone, Copy)]
enum Place {
    /// There is nothing to write, or nothing more.
    Nowhere,
    Offset(u64),
    Ticket(u64),
}

/// An output that is written in full, and lacks only its name. Dropping it leaves nothing behind.
#[must_use]
pub(crate) struct Finished {
    name: String,
    rest: Rest,
}

enum Rest {
    Nothing,
    File(Staged),
    Memory(Arc<std::sync::Mutex<Vec<u8>>>, Vec<u8>),
    Elsewhere(Box<dyn FnOnce() -> Result<()> + Send>),
}

impl Output {
    /// Opening a FIFO waits for its reader.
    pub fn create(destination: Destination, compression: Compression) -> Result<Output> {
        let name = destination.name();
        let target = Target::open(destination).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => unwritable(&name, &cause).hint("make its folder first"),
            _ => unwritable(&name, &cause),
        })?;
        let (turns, incomplete_jobs) = (Turns::new(Vec::new()), AtomicUsize::new(0));
        let shared = Shared { name, target, compression, turns, incomplete_jobs, first_failure: OnceLock::new() };
        Ok(Output { shared: Arc::new(shared), cursor: Mutex::default() })
    }

    /// Whether nobody sees a byte before the commit.
    pub fn is_retractable(&self) -> bool {
        matches!(self.shared.target, Target::Staged(..) | Target::Memory(_) | Target::Object(_))
    }

    /// The first write that failed.
    pub fn failure(&self) -> Option<&Error> {
        self.shared.first_failure.get()
    }

    /// Gives `bytes` the next place. This copies less than one piece, and nothing if there is no compression.
    pub fn append(&self, bytes: Vec<u8>) -> Job {
        let cursor = &mut *self.cursor.lock();
        let compression = self.shared.compression;
        let left_over = (cursor.carry.len() + bytes.len()) % compression.piece_size();
        let length = bytes.len().saturating_sub(left_over);
        let (place, carried) = if length == 0 {
            (Place::Nowhere, Vec::new())
        } else if compression == Compression::None && matches!(self.shared.target, Target::Staged(..)) {
            (Place::Offset(cursor.offset), Vec::new())
        } else {
            cursor.tickets += 1;
            (Place::Ticket(cursor.tickets - 1), std::mem::take(&mut cursor.carry))
        };
        cursor.offset += bytes.len() as u64;
        if left_over > 0 {
            cursor.carry.reserve_exact(compression.piece_size() - cursor.carry.len());
            cursor.carry.extend_from_slice(&bytes[length..]);
        }
        self.shared.incomplete_jobs.fetch_add(1, SeqCst);
        Job { shared: Arc::clone(&self.shared), place, bytes, carried, length, compressed: None }
    }

    /// Writes what is left. This fails unless every job has been completed.
    pub fn finish(self) -> Result<Finished> {
        if let Some(failure) = self.shared.first_failure.get() {
            return Err(failure.clone());
        }
        let incomplete = unwritable(&self.shared.name, &io::Error::other("part of it was never written"));
        let shared = Arc::into_inner(self.shared).filter(|shared| shared.incomplete_jobs.load(SeqCst) == 0);
        let (shared, cursor) = (shared.ok_or(incomplete)?, self.cursor.into_inner());

        let mut last = Vec::new();
        let encoded = shared.compression.encode_last(&cursor.carry, cursor.offset == 0, &mut last);
        encoded.map_err(|cause| shared.fail(&cause))?;
        shared.write_in_turn(cursor.tickets, &last)?;
        shared.target.file().map_or(Ok(()), system::check_close).map_err(|cause| shared.fail(&cause))?;
        let rest = match shared.target {
            Target::Stdout(_) | Target::Direct(_) => Rest::Nothing,
            Target::Staged(staged, _) => Rest::File(staged),
            Target::Object(upload) => {
                let mut upload = upload.into_inner();
                upload.finish()?;
                Rest::Elsewhere(Box::new(|| upload.commit()))
            }
            Target::Memory(destination) => Rest::Memory(destination, std::mem::take(&mut *shared.turns.lock())),
        };
        Ok(Finished { name: shared.name, rest })
    }
}

impl Shared {
    fn write_in_turn(&self, ticket: u64, bytes: &[u8]) -> Result<()> {
        let mut collected = self.turns.wait(ticket)?;
        match (&self.target, self.target.file()) {
            (_, Some(file)) => system::write_all(file, bytes).map_err(|cause| self.fail(&cause))?,
            (Target::Object(upload), _) => {
                upload.lock().write(bytes).map_err(|error| self.fail(&io::Error::other(error)))?
            }
            _ => collected.extend_from_slice(bytes),
        }
        self.turns.pass(collected);
        Ok(())
    }

    fn fail(&self, cause: &io::Error) -> Error {
        let error = match (cause.kind(), &self.target) {
            (io::ErrorKind::BrokenPipe, Target::Stdout(_)) => {
                Error::signalling(Signal::ClosedPipe, "standard output was closed")
            }
            _ => unwritable(&self.name, cause),
        };
        self.first_failure.get_or_init(|| error.clone());
        error
    }
}

impl Job {
    pub fn is_compressed(&self) -> bool {
        self.shared.compression != Compression::None
    }

    /// Does the part of `complete` that waits for no other job. A worker that holds several jobs should compress them
    /// all before it completes the first, or it would compress the rest only once its turn had come.
    pub fn compress(&mut self) -> Result<()> {
        if !self.is_compressed() || self.length == 0 || self.compressed.is_some() {
            return Ok(());
        }
        let compression = self.shared.compression;
        let size = compression.piece_size();
        let mut first = std::mem::take(&mut self.carried);
        let (filling, rest) = self.bytes[..self.length].split_at((size - first.len()) % size);
        first.extend_from_slice(filling);
        let mut compressed = Vec::new();
        let mut pieces = first.chunks(size).chain(rest.chunks(size));
        let encoded = pieces.try_for_each(|piece| compression.encode(piece, &mut compressed));
        encoded.map_err(|cause| self.shared.fail(&cause))?;
        self.compressed = Some(compressed);
        Ok(())
    }

    /// Compresses and writes, and gives the buffer back empty. This may wait for earlier jobs, and is cancelled if one
    /// of those fails or is dropped.
    pub fn complete(mut self) -> Result<Vec<u8>> {
        self.compress()?;
        let bytes = self.compressed.as_ref().unwrap_or(&self.bytes);
        match (self.place, self.shared.target.file()) {
            (Place::Ticket(ticket), _) => self.shared.write_in_turn(ticket, bytes)?,
            (Place::Offset(offset), Some(file)) => {
                system::write_all_at(file, bytes, offset).map_err(|cause| self.shared.fail(&cause))?;
            }
            _ => {}
        }
        self.place = Place::Nowhere;
        self.shared.incomplete_jobs.fetch_sub(1, SeqCst);
        self.bytes.clear();
        Ok(std::mem::take(&mut self.bytes))
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Place::Ticket(ticket) = self.place {
            self.shared.turns.cancel_from(ticket);
        }
    }
}

impl Finished {
    /// What a server has, and makes visible when `commit` is called.
    pub fn elsewhere(commit: impl FnOnce() -> Result<()> + Send + 'static) -> Finished {
        Finished { name: String::new(), rest: Rest::Elsewhere(Box::new(commit)) }
    }

    pub fn is_elsewhere(&self) -> bool {
        matches!(self.rest, Rest::Elsewhere(_))
    }

    /// Lets any number of files await their commit. Once descriptors run short, the file trades its own for a hidden
    /// name in its folder, which SIGKILL leaves behind.
    pub fn park(&mut self) -> Result<()> {
        match &mut self.rest {
            Rest::File(staged) => staged.park().map_err(|cause| unwritable(&self.name, &cause)),
            Rest::Nothing | Rest::Memory(..) | Rest::Elsewhere(_) => Ok(()),
        }
    }

    /// Puts the output in its place, in one step.
    pub fn commit(self) -> Result<()> {
        match self.rest {
            Rest::Nothing => {}
            Rest::Elsewhere(commit) => commit()?,
            Rest::File(staged) => staged.commit().map_err(|cause| unwritable(&self.name, &cause))?,
            Rest::Memory(destination, mut bytes) => {
                let mut destination = destination.lock().unwrap_or_else(PoisonError::into_inner);
                if destination.is_empty() { *destination = bytes } else { destination.append(&mut bytes) }
            }
        }
        Ok(())
    }
}

fn unwritable(name: &str, cause: &io::Error) -> Error {
    let own = cause.get_ref().and_then(|cause| cause.downcast_ref::<Error>());
    own.cloned().unwrap_or_else(|| Error::io(format_args!("cannot write {name}"), cause))
}
