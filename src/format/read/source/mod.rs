//! An input as numbered chunks of whole records.
//!
//! Workers load blocks side by side, each into the buffer that its frame will point into. They take turns only to
//! hand a block's unfinished last record on to the next block, which has room for it in front.

mod cutter;
mod kept;
mod recognise;
mod text;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::chunk::{Chunk, File, Survey};
use super::portion::Portion;
use super::{BLOCK_SIZE, Reader, Settings};
use crate::error::{Error, Result};
use crate::io::{Block, Compression, Input, Location};
use crate::resources::{KIB, MIB, Meter, Resources, Turns};
use cutter::{Cutter, Loaded};
pub(super) use kept::Keep;
use kept::{Entry, Kept};
pub(super) use recognise::{MAGIC_SIZE, format_by_magic, named_format};

const LEAST_HEADROOM: usize = KIB;

/// One reading of the files from first to last. A pipe has only one, which all its scans share.
pub(super) struct Cursor {
    feed: Mutex<Feed>,
    cutter: Mutex<Cutter>,
    kept: Mutex<Kept>,
    /// The room to leave in front of a block, going by the last unfinished record.
    headroom: AtomicUsize,
    has_failed: AtomicBool,
}

/// The blocks of all files, of which one is open at a time.
struct Feed {
    locations: Arc<[Location]>,
    file: usize,
    portion: Portion,
    input: Option<Input>,
    /// The stored bytes of the files before that one.
    passed: u64,
    block_size: usize,
    window_limit: usize,
    compressions: Vec<Compression>,
}

/// What a worker has taken on.
enum Claim {
    Replay(Result<Entry>),
    Block(Block, Vec<u8>, usize),
    EndOfFile,
    Failure(Error),
}

impl Feed {
    fn claim(&mut self, headroom: usize, meter: &Meter) -> Result<Option<Claim>> {
        let Some(location) = self.locations[..self.portion.files.end].get(self.file) else { return Ok(None) };
        let input = match &mut self.input {
            Some(input) => input,
            None => self
                .input
                .insert(Input::open(location, self.window_limit)?.between(self.portion.start, self.portion.end)),
        };
        if !self.compressions.contains(&input.compression()) {
            self.compressions.push(input.compression());
        }
        let mut buffer = Vec::with_capacity(headroom + self.block_size + 1);
        buffer.resize(headroom, 0);
        let block = input.next(self.block_size, &mut buffer)?;
        meter.reach(self.passed + input.consumed());
        if let Some(block) = block {
            return Ok(Some(Claim::Block(block, buffer, headroom)));
        }
        self.passed += input.consumed();
        (self.input, self.file) = (None, self.file + 1);
        Ok(Some(Claim::EndOfFile))
    }
}

/// The history that a zstd or xz decoder may keep: enough for default levels in any budget, and for all in a large one.
pub(super) fn window_limit(memory: usize) -> usize {
    (memory / 6).clamp(10 * MIB, 130 * MIB)
}

impl Cursor {
    /// Without a `reader` and the place of its family, the first file with content gives them.
    pub fn new(
        locations: &Arc<[Location]>,
        settings: &Arc<Settings>,
        reader: Option<(usize, Arc<dyn Reader>)>,
    ) -> Arc<Cursor> {
        let feed = Feed {
            locations: Arc::clone(locations),
            file: 0,
            portion: Portion::whole(0..locations.len()),
            input: None,
            passed: 0,
            block_size: BLOCK_SIZE,
            window_limit: window_limit(settings.memory),
            compressions: Vec::new(),
        };
        Arc::new(Cursor {
            feed: Mutex::new(feed),
            cutter: Mutex::new(Cutter::new(Arc::clone(locations), Arc::clone(settings), reader)),
            kept: Mutex::default(),
            headroom: AtomicUsize::new(LEAST_HEADROOM),
            has_failed: AtomicBool::new(false),
        })
    }

    /// Before the first chunk. `top` is of the file in whose middle the portion starts.
    pub fn keep_to(&self, portion: &Portion, top: Option<Arc<File>>) {
        let feed = &mut *self.feed.lock();
        (feed.file, feed.portion) = (portion.files.start, portion.clone());
        self.cutter.lock().keep_to(portion, top);
    }

    pub fn reader(&self) -> Option<(usize, Arc<dyn Reader>)> {
        self.cutter.lock().reader.clone()
    }

    pub fn set_block_size(&self, size: usize) {
        self.feed.lock().block_size = size;
    }

    pub fn block_size(&self) -> usize {
        self.feed.lock().block_size
    }

    /// Those of the files opened so far.
    pub fn compressions(&self) -> Vec<Compression> {
        self.feed.lock().compressions.clone()
    }

    /// Whether every chunk cut so far has been kept.
    pub fn is_replayable(&self) -> bool {
        !self.kept.lock().has_gap
    }

    /// The chunks that `block`, or else the end of a file, completes. After an error there are no more.
    fn cut(&self, block: Result<Option<Loaded>>, record_limit: usize) -> Vec<Result<Chunk>> {
        if self.has_failed.load(Relaxed) {
            return Vec::new();
        }
        let mut cutter = self.cutter.lock();
        let mut chunks = Vec::new();
        let failure = block.and_then(|block| cutter.take(block, record_limit, &mut chunks)).err();
        self.headroom.store((2 * cutter.held()).clamp(LEAST_HEADROOM, BLOCK_SIZE), Relaxed);
        self.has_failed.store(failure.is_some(), Relaxed);
        chunks.into_iter().map(Ok).chain(failure.map(Err)).collect()
    }
}

/// The input from its start, for any number of workers: what the cursor has kept, and then what it reads.
pub(super) struct Chunks {
    pub cursor: Arc<Cursor>,
    /// How many of the first claims replay kept chunks.
    replays: u64,
    claims: Mutex<u64>,
    ready: Turns<Ready>,
}

/// Chunks that have been cut, and the number of the first.
#[derive(Default)]
struct Ready {
    chunks: VecDeque<Result<Chunk>>,
    task: u64,
    /// The bytes of the kept chunks that have come by.
    replayed: u64,
}

impl Ready {
    fn take(&mut self, live_columns: usize) -> Option<(u64, Result<Chunk>)> {
        let piece = self.chunks.front_mut()?.as_mut().ok().and_then(|chunk| {
            let size = chunk.file.framing.piece_size(chunk, live_columns)?;
            chunk.take_front(size)
        });
        let chunk = piece.map(Ok).or_else(|| self.chunks.pop_front())?;
        self.task += 1;
        Some((self.task - 1, chunk))
    }
}

/// Runs its action if the thread is panicking, so that no other waits for it.
pub(super) struct OnPanic<F: Fn()>(pub F);

impl<F: Fn()> Drop for OnPanic<F> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            (self.0)();
        }
    }
}

impl Chunks {
    pub fn new(cursor: Arc<Cursor>) -> Chunks {
        let replays = cursor.kept.lock().len() as u64;
        Chunks { cursor, replays, claims: Mutex::new(0), ready: Turns::new(Ready::default()) }
    }

    /// Numbers tasks from 0 again, starting with `chunks`. No worker may be in `next`.
    pub fn put_back(&self, chunks: impl DoubleEndedIterator<Item = Result<Chunk>>) {
        let mut ready = self.ready.lock();
        chunks.rev().for_each(|chunk| ready.chunks.push_front(chunk));
        ready.task = 0;
    }

    /// The next task. Whatever a call claims it also cuts, so the cursor is in order whenever no call is running.
    pub fn next(&self, resources: &Resources, keep: Keep, live_columns: usize) -> Option<(u64, Result<Chunk>)> {
        let _guard = OnPanic(|| self.ready.cancel_from(0));
        loop {
            if let Some(task) = self.ready.lock().take(live_columns) {
                return Some(task);
            }
            let (turn, claim) = self.claim(&resources.meter)?;
            let block = match claim {
                Claim::Replay(entry) => {
                    let chunk = entry.and_then(Entry::load);
                    let mut ready = self.ready.wait(turn).ok()?;
                    ready.replayed += chunk.as_ref().map_or(0, |chunk| chunk.range.len() as u64);
                    resources.meter.reach(ready.replayed);
                    ready.chunks.push_back(chunk);
                    let task = ready.take(live_columns);
                    self.ready.pass(ready);
                    return task;
                }
                Claim::Block(block, mut buffer, start) => block
                    .load(&mut buffer)
                    .map(|()| Some(Loaded { survey: Survey::of(&buffer[start..]), buffer, start })),
                Claim::EndOfFile => Ok(None),
                Claim::Failure(error) => Err(error),
            };
            let mut ready = self.ready.wait(turn).ok()?;
            let chunks = self.cursor.cut(block, resources.record_limit);
            let overflow = self.cursor.kept.lock().add(&chunks, keep, resources);
            ready.chunks.extend(chunks);
            let task = ready.take(live_columns);
            self.ready.pass(ready);
            // A call that has cut a chunk has a task to fail.
            let spilled = overflow.into_iter().try_for_each(|index| Kept::spill(&self.cursor.kept, index, resources));
            if let Some((task, chunk)) = task {
                return Some((task, spilled.and(chunk)));
            }
        }
    }

    fn claim(&self, meter: &Meter) -> Option<(u64, Claim)> {
        let mut claims = self.claims.lock();
        let claim = if *claims < self.replays {
            Claim::Replay(self.cursor.kept.lock().get(*claims as usize))
        } else if self.cursor.has_failed.load(Relaxed) {
            return None;
        } else {
            let mut feed = self.cursor.feed.lock();
            feed.claim(self.cursor.headroom.load(Relaxed), meter).unwrap_or_else(|error| {
                (feed.input, feed.file) = (None, usize::MAX);
                Some(Claim::Failure(error))
            })?
        };
        *claims += 1;
        Some((*claims - 1, claim))
    }
}
