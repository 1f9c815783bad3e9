//! Takes records from many workers at once and keeps them as sorted runs.
//!
//! Memory: one arena of up to twice `work` for each worker, runs in the store while it has room, and an index of at most a
//! twentieth of the budget.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::frames::{self, Codec};
use super::merge::{self, Buffers, Sorted};
use super::record::{self, Record};
use super::records::Records;
use super::run::{ENTRY_SIZE, Run, RunWriter, Storage};
use super::stored::Kept;
use super::{order, prefixes};
use crate::error::{Error, Result};
use crate::io::SpillFile;
use crate::resources::{KIB, MIB, Resources, Running, Work, large_buffer};

/// Writers of one file wait for each other in the kernel, but descriptors may be few.
const MOST_FILES: usize = 4;
/// A run is best ordered within the cache, so arenas only grow past this when the runs become many.
const FIRST_ARENA: usize = 32 * MIB;

pub(crate) struct Sorter {
    resources: Arc<Resources>,
    /// Only this many records, the first in order, are wanted.
    limit: Option<usize>,
    pub(super) state: Mutex<State>,
}

pub(super) struct State {
    pub runs: Vec<Run>,
    pub kept: Kept,
    files: Vec<Option<Arc<SpillFile>>>,
    pub block_size: usize,
    index_size: usize,
    /// The index's size when it was last made smaller.
    coarsened_size: usize,
}

impl Sorter {
    pub fn new(resources: &Arc<Resources>, limit: Option<u64>) -> Sorter {
        let block_size = (resources.work / 256).min(16 * KIB);
        let files = vec![None; MOST_FILES.next_multiple_of(resources.spill.folder_count())];
        let state =
            State { runs: Vec::new(), kept: Kept::default(), files, block_size, index_size: 0, coarsened_size: 0 };
        let limit = limit.and_then(|limit| usize::try_from(limit).ok());
        Sorter { resources: Arc::clone(resources), limit, state: Mutex::new(state) }
    }

    pub fn resources(&self) -> &Arc<Resources> {
        &self.resources
    }

    /// If the records of each key are pushed in the order of their tails, `are_tails_rising` saves looking at those.
    pub fn writer(&self, are_tails_rising: bool) -> Writer<'_> {
        Writer {
            sorter: self,
            with_tails: !are_tails_rising,
            is_sharing: true,
            arena: Vec::new(),
            entries: Vec::new(),
            scratch: Vec::new(),
            longest: 0,
            next_check: self.resources.work.min(256 * KIB),
            cutoff: None,
        }
    }

    /// The bytes and the records so far.
    pub fn size(&self) -> (u64, u64) {
        let state = self.state.lock();
        let records = state.runs.iter().flat_map(|run| &run.blocks).map(|block| u64::from(block.records)).sum();
        (state.runs.iter().map(Run::size).sum(), records)
    }

    pub(super) fn run_writer(
        &self,
        size: u64,
        longest: usize,
        is_repetitive: impl FnOnce() -> bool,
    ) -> Result<RunWriter> {
        let mut state = self.state.lock();
        let block_size = state.block_size;
        // The padding lets the last record be copied at a fixed width.
        let reserve = || self.resources.room_to_keep(size as usize + 128);
        let storage = match state.kept.files.is_empty().then(reserve).flatten() {
            Some(reservation) => {
                Storage::Memory { bytes: large_buffer(size as usize + 128), _reservation: reservation }
            }
            None => {
                // Runs that are written at the same time go to different files, and the files to different folders.
                let State { runs, files, kept, .. } = &mut *state;
                files.rotate_left(1);
                let file = match (&mut kept.files[..], &mut files[0]) {
                    (kept @ [_, ..], _) => {
                        kept.rotate_left(1);
                        &kept[0]
                    }
                    (_, Some(file)) => file,
                    (_, empty) => empty.insert(Arc::new(SpillFile::create(&self.resources)?)),
                };
                let is_compressed = self.resources.spill.compresses(file.folder(), runs.iter().map(Run::size).sum());
                let codec = if is_compressed { Some(Codec::Lz4) } else { is_repetitive().then_some(Codec::Prefixes) };
                // What compression does not fill stays a hole in the file.
                let offset = file.reserve(if codec.is_some() { frames::most_size(size, block_size) } else { size });
                Storage::File { file: Arc::clone(file), offset, codec }
            }
        };
        Ok(RunWriter::new(storage, block_size, longest))
    }

    /// Takes back what [`Sorter::finish`] gave.
    pub fn reopen(resources: &Arc<Resources>, sorted: Sorted) -> Sorter {
        let sorter = Sorter::new(resources, None);
        sorted.runs.into_iter().for_each(|run| sorter.add(run));
        sorter
    }

    pub(super) fn add(&self, run: Run) {
        let mut state = self.state.lock();
        state.index_size += run.index_size();
        state.runs.push(run);
        // Long records have a block each, so the index may not shrink. It is then left until it has doubled.
        let is_too_large = state.index_size > (self.resources.memory / 20).max(2 * state.coarsened_size);
        if is_too_large && state.block_size < self.resources.work / 16 {
            let block_size = 2 * state.block_size;
            state.runs.iter_mut().for_each(|run| run.coarsen(block_size));
            state.index_size = state.runs.iter().map(Run::index_size).sum();
            (state.block_size, state.coarsened_size) = (block_size, state.index_size * 3 / 4);
        }
    }

    /// Merges runs until so few are left that a window has room for a block of each. Workers help if `is_shared`.
    pub fn finish(self, is_shared: bool) -> Result<Sorted> {
        self.take_sorted(is_shared)
    }

    pub(super) fn take_sorted(&self, is_shared: bool) -> Result<Sorted> {
        let mut runs = std::mem::take(&mut self.state.lock().runs);
        let most_runs = merge::most_runs(&self.resources, self.state.lock().block_size);
        while runs.len() > most_runs {
            // Each merge of `fan_in` runs leaves one. Only as many are merged as must be, in a share for each worker.
            let excess = runs.len() - most_runs;
            // Between passes the arenas are idle, so a merge can take more runs if that saves a level.
            let widest = runs.len().div_ceil(most_runs / 2).clamp(most_runs, most_runs * if is_shared { 4 } else { 1 });
            let fan_in = (excess.div_ceil(self.resources.threads) + 1).min(widest);
            let merges = excess.div_ceil(fan_in - 1);
            let mut rest = runs.into_iter();
            let groups: Vec<_> =
                (0..merges).map(|_| Mutex::new(Ok(rest.by_ref().take(fan_in).collect::<Vec<Run>>()))).collect();
            let next = AtomicUsize::new(0);
            let pass =
                is_shared.then(|| self.resources.meter.begin(Work::tasks("merge runs into longer ones", merges)));
            let work = || {
                let mut buffers = Buffers::default();
                while let Some(group) = groups.get(next.fetch_add(1, Relaxed)) {
                    let mut group = group.lock();
                    *group = std::mem::replace(&mut *group, Err(Error::cancelled()))
                        .and_then(|runs| self.merge(runs, &mut buffers));
                    pass.iter().for_each(Running::finish_task);
                }
            };
            if is_shared {
                self.resources.on_every_worker(work)
            } else {
                work()
            }
            runs = Vec::new();
            groups.into_iter().try_for_each(|group| group.into_inner().map(|merged| runs.extend(merged)))?;
            runs.extend(rest);
        }
        let mut sorted = Sorted::new(runs, &self.resources);
        sorted.mark = self.state.lock().kept.mark;
        Ok(sorted)
    }

    fn merge(&self, runs: Vec<Run>, buffers: &mut Buffers) -> Result<Vec<Run>> {
        if runs.len() < 2 {
            return Ok(runs);
        }
        let is_repetitive = runs.iter().filter(|run| run.is_repetitive()).count() > runs.len() / 2;
        let sorted = Sorted::new(runs, &self.resources);
        let mut writer = self.run_writer(sorted.size(), sorted.longest(), || is_repetitive)?;
        sorted.for_each_window(buffers, |bytes, offsets| writer.write(bytes, offsets))?;
        sorted.discard();
        Ok(vec![writer.finish(&self.resources.spill)?])
    }
}

/// One worker's way into a sorter. What is pushed counts once it has been flushed.
pub(crate) struct Writer<'a> {
    sorter: &'a Sorter,
    with_tails: bool,
    /// The arena's second share of `work` is in other use.
    pub is_sharing: bool,
    arena: Vec<u8>,
    entries: Vec<u64>,
    scratch: Vec<u64>,
    longest: usize,
    /// The size at which something more than appending is to be done.
    next_check: usize,
    /// Under a limit, the last key that can still be wanted.
    cutoff: Option<Vec<u8>>,
}

impl Writer<'_> {
    /// Whether a record with this key could be among those wanted.
    #[inline(always)]
    pub fn wants(&self, key: &[u8]) -> bool {
        self.cutoff.as_ref().is_none_or(|cutoff| key <= cutoff.as_slice())
    }

    /// Adds the record whose three parts the closures write.
    #[inline(always)]
    pub fn push(
        &mut self,
        key: impl FnOnce(&mut Vec<u8>),
        tail: impl FnOnce(&mut Vec<u8>),
        payload: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        let (start, longest) = (self.arena.len(), &mut self.longest);
        self.entries.push(start as u64);
        // A large arena is not in the cache, and stores would wait for it.
        crate::data::bytes::prefetch(&self.arena, start + 1024);
        crate::data::bytes::prefetch(&self.arena, start + 1088);
        let payload = |out: &mut Vec<u8>| {
            *longest = (out.len() - start - 3).max(*longest);
            payload(out);
        };
        record::write(&mut self.arena, key, tail, payload);
        if self.used() >= self.next_check { self.make_room() } else { Ok(()) }
    }

    #[inline(always)]
    fn used(&self) -> usize {
        self.arena.len() + self.entries.len() * ENTRY_SIZE
    }

    #[cold]
    fn make_room(&mut self) -> Result<()> {
        let work = self.sorter.resources.work * if self.is_sharing { 1 } else { 2 };
        let capacity = (FIRST_ARENA << (self.sorter.state.lock().runs.len() / 128).min(8)).min(work);
        if self.sorter.limit.is_some_and(|limit| self.entries.len() / 2 > limit) && self.used() < capacity / 2 {
            self.keep_wanted();
        } else if self.used() >= capacity {
            self.flush()?;
        }
        // Small inputs and small limits never pay for the whole arena.
        self.next_check = if self.sorter.limit.is_some() {
            (2 * self.used()).clamp(capacity.min(256 * KIB), capacity)
        } else {
            capacity
        };
        if self.next_check == capacity && self.arena.capacity() < capacity {
            let mut arena = large_buffer(capacity + 64 * KIB);
            arena.extend_from_slice(&self.arena);
            self.arena = arena;
        }
        Ok(())
    }

    fn sort(&mut self) {
        order::sort(&self.arena, &mut self.entries, &mut self.scratch, self.longest, self.with_tails);
        let Some(limit) = self.sorter.limit.filter(|&limit| limit < self.entries.len()) else { return };
        self.entries.truncate(limit);
        let last = self.entries.last().map(|&entry| Record::at(&self.arena, entry as usize));
        self.cutoff = Some(last.map_or(Vec::new(), |last| self.arena[last.key..last.tail].to_vec()));
    }

    fn keep_wanted(&mut self) {
        self.sort();
        let mut kept = Vec::new();
        for entry in &mut self.entries {
            let start = std::mem::replace(entry, kept.len() as u64) as usize;
            kept.extend_from_slice(&self.arena[start..Record::at(&self.arena, start).end]);
        }
        self.arena.clear();
        self.arena.extend_from_slice(&kept);
    }

    /// What `push` adds, as it comes, instead of in a run.
    pub fn unsorted(&mut self, push: impl FnOnce(&mut Self) -> Result<()>) -> Result<Records> {
        self.next_check = usize::MAX;
        push(self)?;
        let arena = Vec::with_capacity(self.arena.len().min(MIB) * 5 / 4);
        let bytes = Arc::new(std::mem::replace(&mut self.arena, arena));
        Ok(Records { bytes, offsets: std::mem::take(&mut self.entries) })
    }

    /// Stores what has been pushed as a run.
    pub fn flush(&mut self) -> Result<()> {
        if u32::try_from(self.arena.len()).is_err() {
            return Err(Error::data("a row is larger than the limit of 4 GiB"));
        }
        self.sort();
        if !self.entries.is_empty() {
            let size = |&entry: &u64| Record::at(&self.arena, entry as usize).end as u64 - entry;
            let size =
                if self.sorter.limit.is_some() { self.entries.iter().map(size).sum() } else { self.arena.len() as u64 };
            let is_repetitive = || prefixes::are_repetitive(&self.arena, &self.entries);
            let mut run = self.sorter.run_writer(size, self.longest, is_repetitive)?;
            run.write(&self.arena, &self.entries)?;
            self.sorter.add(run.finish(&self.sorter.resources.spill)?);
        }
        self.arena.clear();
        self.entries.clear();
        self.longest = 0;
        Ok(())
    }
}
