//! One pass over an input, by all workers at once.
//!
//! A chunk is retained until all before it have decoded well, so that a scan which meets a contradiction can be
//! resumed. Workers wait rather than let more than two chunks for each of them pile up.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::Decoder;
use super::chunk::{Chunk, File};
use super::source::{Chunks, Keep, OnPanic};
use crate::data::{Frame, Slot, Texts};
use crate::error::{Error, Result, Signal};
use crate::io::Compression;
use crate::resources::Resources;

/// How many of the latest tasks can be placed, which is far more than workers can be apart.
const MOST_PLACES: usize = 1 << 14;

pub(crate) struct Scan {
    pub(super) run: Arc<Run>,
    /// Where the dataset looks for the scan to widen by and to resume.
    pub(super) paused: Arc<Mutex<Option<Arc<Run>>>>,
    pub(super) resources: Arc<Resources>,
    pub(super) name: String,
    pub(super) keep: Keep,
    pub(super) live_columns: usize,
    pub(super) filename: Option<Slot>,
    pub(super) is_settled: bool,
}

/// The tasks of a scan up to the first that has not decoded well.
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Passed {
    pub tasks: u64,
    pub bytes: u64,
    /// Of where each was cut.
    digest: u64,
}

/// The part of a scan that outlives it after a contradiction.
pub(super) struct Run {
    pub chunks: Arc<Chunks>,
    pub decoder: Box<dyn Decoder>,
    progress: Mutex<Progress>,
    has_moved: Condvar,
}

#[derive(Default)]
struct Progress {
    /// The first task that has not decoded well.
    first_open: u64,
    /// Of the tasks before it.
    bytes: u64,
    digest: u64,
    /// The tasks from that one on, and whether each has decoded well.
    retained: BTreeMap<u64, (Result<Chunk>, bool)>,
    has_stopped: bool,
    /// The file and first line of the tasks before `first_open`.
    places: VecDeque<(Arc<File>, u64)>,
}

impl Run {
    pub fn new(chunks: Arc<Chunks>, decoder: Box<dyn Decoder>) -> Arc<Run> {
        Arc::new(Run { chunks, decoder, progress: Mutex::default(), has_moved: Condvar::new() })
    }

    /// The first chunk that has not decoded well, and all that were handed out after it.
    pub fn retained(&self) -> Vec<Result<Chunk>> {
        self.progress.lock().retained.values().map(|(chunk, _)| chunk.clone()).collect()
    }

    fn stop(&self) {
        self.progress.lock().has_stopped = true;
        self.has_moved.notify_all();
    }

    /// Whether the scan goes on.
    fn wait_for_room(&self, most: usize) -> bool {
        let mut progress = self.progress.lock();
        self.has_moved.wait_while(&mut progress, |progress| !progress.has_stopped && progress.retained.len() >= most);
        !progress.has_stopped
    }

    fn finish(&self, task: u64, chunk: Result<Chunk>, is_good: bool) {
        let progress = &mut *self.progress.lock();
        progress.has_stopped |= !is_good;
        progress.retained.insert(task, (chunk, is_good));
        while let Some((Ok(chunk), true)) = progress.retained.get(&progress.first_open) {
            if progress.places.len() == MOST_PLACES {
                progress.places.pop_front();
            }
            progress.places.push_back((Arc::clone(&chunk.file), chunk.first_line));
            progress.bytes += chunk.range.len() as u64;
            progress.digest = (progress.digest ^ chunk.position()).wrapping_mul(0x100_0000_01b3) ^ progress.bytes;
            progress.retained.remove(&progress.first_open);
            progress.first_open += 1;
        }
        self.has_moved.notify_all();
    }
}

impl Scan {
    /// The next task and its rows. After any task has failed there are no more.
    pub fn next(&self) -> Option<(u64, Result<Frame>)> {
        self.take(|chunk| self.decode(chunk))
    }

    /// Passes the next task without decoding it, and tells whether that went well.
    pub fn skip(&self) -> bool {
        self.take(|_| Ok(())).is_some_and(|(_, outcome)| outcome.is_ok())
    }

    pub fn passed(&self) -> Passed {
        let Progress { first_open: tasks, bytes, digest, .. } = *self.run.progress.lock();
        Passed { tasks, bytes, digest }
    }

    pub fn block_size(&self) -> usize {
        self.run.chunks.cursor.block_size()
    }

    /// Before the first task, so that the input is cut as in another scan.
    pub fn set_block_size(&self, size: usize) {
        self.run.chunks.cursor.set_block_size(size);
    }

    fn take<T>(&self, decode: impl FnOnce(&Chunk) -> Result<T>) -> Option<(u64, Result<T>)> {
        let _guard = OnPanic(|| self.run.stop());
        if !self.run.wait_for_room(self.resources.threads + 1) {
            return None;
        }
        let (task, chunk) = self.run.chunks.next(&self.resources, self.keep, self.live_columns)?;
        let frame = chunk.as_ref().map_err(Error::clone).and_then(decode);
        self.run.finish(task, chunk, frame.is_ok());
        Some((task, frame))
    }

    fn decode(&self, chunk: &Chunk) -> Result<Frame> {
        let mut frame = self.run.decoder.decode(chunk).map_err(|error| match error.signal() {
            Some(Signal::Contradiction) if self.is_settled => {
                Error::data(error.message()).hint("the file has changed since its types were inferred")
            }
            Some(Signal::Contradiction) => {
                *self.paused.lock() = Some(Arc::clone(&self.run));
                error
            }
            _ => error,
        })?;
        if let Some(slot) = self.filename {
            let name = chunk.file.name.rsplit('/').next().unwrap_or_default();
            frame.set(slot, Texts::repeated(Some(Compression::from_name(name).0.as_bytes()), frame.len()));
        }
        Ok(frame)
    }

    /// The file and line of the row that has this origin in the frame of `task`.
    pub fn place(&self, task: u64, origin: u64) -> String {
        let progress = self.run.progress.lock();
        if let Some((Ok(chunk), _)) = progress.retained.get(&task) {
            return chunk.place(origin);
        }
        let age = progress.first_open.checked_sub(task + 1);
        match age.and_then(|age| progress.places.iter().nth_back(age as usize)) {
            Some((file, first_line)) => file.place(first_line + origin),
            None => self.name.clone(),
        }
    }
}
