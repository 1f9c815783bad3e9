//! Reads sorted runs as one order, a window at a time.
//!
//! A window is the records between two cuts. It is loaded by reading its part of each run and ordering the whole, which
//! needs no state from the window before, so any worker can take any window. Memory: under `work` for each worker,
//! or twice that after [`Sorted::widen_windows`].

use std::cmp::Ordering;
use std::sync::Arc;

use parking_lot::Mutex;

use super::batch::{Batch, Batching};
use super::frames::PADDING;
use super::order;
use super::record::Record;
use super::run::Run;
use crate::data::{Bytes, Range, Texts};
use crate::error::Result;
use crate::io::Discarder;
use crate::resources::{KIB, MIB, Resources, large_buffer};

/// How many runs one merge can take. A window may need a block of each beyond its own size.
pub(super) fn most_runs(resources: &Resources, block_size: usize) -> usize {
    (resources.work / 4 / block_size).max(4)
}

/// The blocks at a window's edges are read twice, so it should be many times as large as those.
fn window_size(runs: &[Run], most: usize) -> usize {
    let edges: usize = runs.iter().map(|run| run.block_size).sum();
    (8 * edges).max(MIB).min(most)
}

/// A place in the order. Records with the same key and tail go by their run, and then as they lie in it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cut<'a> {
    pub(super) key: &'a [u8],
    run: usize,
    block: usize,
}

const FIRST: Cut = Cut { key: &[], run: 0, block: 0 };

impl Cut<'_> {
    /// Before every record whose key and tail are no less than `key`.
    pub(super) fn before(key: &[u8]) -> Cut<'_> {
        Cut { key, ..FIRST }
    }
}

/// The windows between these cuts, in turn. `None` is the end of all.
pub(crate) type Task<'a> = Vec<Option<Cut<'a>>>;

/// All the records of a range of keys.
pub(crate) struct Window<'a> {
    from: Cut<'a>,
    to: Option<Cut<'a>>,
}

impl Window<'_> {
    pub fn ends_before(&self, key: &[u8]) -> bool {
        self.to.is_some_and(|to| to.key <= key)
    }

    pub fn holds(&self, key: &[u8]) -> bool {
        self.from.key <= key && !self.ends_before(key)
    }
}

/// What one worker reuses from window to window.
#[derive(Default)]
pub(crate) struct Buffers {
    bytes: Bytes,
    offsets: Vec<u64>,
    scratch: Vec<u64>,
}

pub(crate) struct Sorted {
    pub(super) runs: Vec<Run>,
    pub(super) window_size: usize,
    /// How many workers may read it at once.
    pub readers: usize,
    /// See [`super::Sorter::stop_keeping`].
    pub mark: Option<u64>,
    freed: Mutex<Freed>,
    /// Those of [`Sorted::read_window`]. Each is used again once no frame holds its bytes, to spare the page faults.
    lent: Mutex<Vec<Buffers>>,
}

/// The space that has been given back while the runs are read for the last time.
#[derive(Default)]
struct Freed {
    of_runs: Vec<u64>,
    discarder: Discarder,
}

impl Sorted {
    pub(super) fn new(runs: Vec<Run>, resources: &Resources) -> Sorted {
        Sorted {
            window_size: window_size(&runs, resources.work / 3),
            readers: resources.threads,
            runs,
            mark: None,
            freed: Mutex::default(),
            lent: Mutex::default(),
        }
    }

    /// Lets each reader's windows take a second share of `work`.
    pub fn widen_windows(&mut self, resources: &Resources) {
        self.window_size = window_size(&self.runs, resources.work / 6 * 5);
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub(super) fn size(&self) -> u64 {
        self.runs.iter().map(Run::size).sum()
    }

    pub(super) fn longest(&self) -> usize {
        self.runs.iter().map(|run| run.longest).max().unwrap_or(0)
    }

    pub(super) fn discard(self) {
        self.runs.into_iter().for_each(Run::discard);
    }

    /// Frees the runs on all workers, since dropping a large file's cached pages takes a while.
    pub fn close(self, resources: &Resources) {
        if self.size() > 64 * MIB as u64 {
            let files = Mutex::new(self.runs.into_iter().filter_map(Run::into_file).collect::<Vec<_>>());
            files.lock().sort_by_key(Arc::as_ptr);
            files.lock().dedup_by_key(|file| Arc::as_ptr(file));
            resources.on_every_worker(|| std::iter::from_fn(|| files.lock().pop()).for_each(drop));
        }
    }

    /// Gives back the space of what lies before `task`, which will not be read again. So the next pass or the output
    /// can take its place, on the disk and in the system's cache.
    pub fn free_before(&self, task: &Task) {
        let (Some(mut freed), Some(&Some(cut))) = (self.freed.try_lock(), task.first()) else { return };
        let Freed { of_runs, discarder } = &mut *freed;
        of_runs.resize(self.runs.len(), 0);
        for (number, (run, freed)) in self.runs.iter().zip(of_runs).enumerate() {
            *freed += run.free_before(self.blocks_before(number, cut).saturating_sub(1), *freed, discarder);
        }
    }

    pub fn free_before_window(&self, window: &Window) {
        self.free_before(&vec![Some(window.from)]);
    }

    fn blocks_before(&self, run: usize, cut: Cut) -> usize {
        partition_point(self.runs[run].blocks.len(), |block| self.cut(run, block) < cut)
    }

    fn cut(&self, run: usize, block: usize) -> Cut<'_> {
        Cut { key: self.runs[run].key(block), run, block }
    }

    /// Cuts the order into tasks. If `keeps_keys`, the records of one key are in one task, however many they are.
    pub fn tasks(&self, keeps_keys: bool) -> Vec<Task<'_>> {
        self.tasks_of(self.window_size, keeps_keys)
    }

    /// Windows of all keys, each of about `size` bytes. `None` if one key has over `most` times that.
    pub fn windows(&self, size: usize, most: usize) -> Option<Vec<Window<'_>>> {
        let tasks = self.tasks_of(self.window_size.min(size), true).into_iter();
        tasks
            .map(|task| {
                (task.len() - 1 <= most).then(|| Window { from: task[0].unwrap_or(FIRST), to: task[task.len() - 1] })
            })
            .collect()
    }

    fn tasks_of(&self, window_size: usize, keeps_keys: bool) -> Vec<Task<'_>> {
        let blocks = self
            .runs
            .iter()
            .zip(0u32..)
            .flat_map(|(run, number)| (0..run.blocks.len() as u32).map(move |block| (number, block)));
        let mut blocks: Vec<(u32, u32)> = blocks.collect();
        blocks.sort_by_key(|&(run, block)| self.runs[run as usize].key(block as usize));
        let (mut tasks, mut task, mut last, mut weight) = (Vec::new(), vec![Some(FIRST)], FIRST, 0);
        for (run, block) in blocks.into_iter().map(|(run, block)| (run as usize, block as usize)) {
            if weight >= window_size {
                let cut = self.cut(run, block);
                let group_length = cut.key.len().min(self.runs[run].blocks[block].group_length as usize);
                let between = if keeps_keys { Cut { key: &cut.key[..group_length], ..FIRST } } else { cut };
                // A key that fills the window cannot be left whole to the next, so its task takes another.
                let is_between = between > last;
                (last, weight) = (if is_between { between } else { cut }, 0);
                task.push(Some(last));
                if is_between {
                    tasks.push(std::mem::replace(&mut task, vec![Some(last)]));
                }
            }
            weight += self.runs[run].weight(block);
        }
        task.push(None);
        tasks.push(task);
        tasks
    }

    /// Calls `visit` with the task's records, in order.
    pub fn read(
        &self,
        task: &Task,
        batching: Batching,
        buffers: &mut Buffers,
        mut visit: impl FnMut(&Batch) -> Result<()>,
    ) -> Result<()> {
        let mut is_open = false;
        for (index, &[from, to]) in task.array_windows().enumerate() {
            self.load(from.unwrap_or(FIRST), to, buffers)?;
            let next_key = to.filter(|_| index + 2 < task.len()).map(|cut| cut.key);
            batching.split(&buffers.bytes, &buffers.offsets, &mut is_open, next_key, &mut visit)?;
        }
        Ok(())
    }

    /// Calls `visit` once, with all the records, which the caller has made room for.
    pub fn read_whole<T>(&self, visit: impl FnOnce(&Batch) -> Result<T>) -> Result<T> {
        let mut buffers =
            Buffers { bytes: Arc::new(large_buffer(self.size() as usize + PADDING)), ..Buffers::default() };
        self.load(FIRST, None, &mut buffers)?;
        visit(&Batch::of(&buffers.bytes, &buffers.offsets, Batching::WHOLE))
    }

    /// Calls `visit` once, with the window's records in a buffer of their own.
    pub fn read_window<T>(&self, window: &Window, visit: impl FnOnce(&Batch) -> Result<T>) -> Result<T> {
        let idle = self.lent.lock().extract_if(.., |buffers| Arc::strong_count(&buffers.bytes) == 1).next();
        let mut buffers = idle.unwrap_or_else(|| Buffers {
            bytes: Arc::new(Vec::with_capacity(self.window_size.min(self.size() as usize) + PADDING)),
            ..Buffers::default()
        });
        self.load(window.from, window.to, &mut buffers)?;
        let visited = visit(&Batch::of(&buffers.bytes, &buffers.offsets, Batching::WHOLE));
        self.lent.lock().push(buffers);
        visited
    }

    /// Calls `visit` with the keys of all records, some at a time and in no order.
    pub fn for_each_key(&self, mut visit: impl FnMut(&Texts)) -> Result<()> {
        for run in &self.runs {
            let step = (128 * KIB).div_ceil(run.block_size);
            for first in (0..run.blocks.len()).step_by(step) {
                let (mut bytes, mut keys, mut at) = (Vec::new(), Vec::new(), 0);
                run.read(first..run.blocks.len().min(first + step), &mut bytes)?;
                while at < bytes.len() {
                    let record = Record::at(&bytes, at);
                    keys.push(Range::new(record.key, record.tail));
                    at = record.end;
                }
                visit(&Texts::new(Arc::new(bytes), keys));
            }
        }
        Ok(())
    }

    pub(super) fn for_each_window(
        &self,
        buffers: &mut Buffers,
        mut visit: impl FnMut(&[u8], &[u64]) -> Result<()>,
    ) -> Result<()> {
        for task in self.tasks(false) {
            self.free_before(&task);
            for &[from, to] in task.array_windows() {
                self.load(from.unwrap_or(FIRST), to, buffers)?;
                visit(&buffers.bytes, &buffers.offsets)?;
            }
        }
        Ok(())
    }

    fn load(&self, from: Cut, to: Option<Cut>, buffers: &mut Buffers) -> Result<()> {
        if Arc::get_mut(&mut buffers.bytes).is_none_or(|bytes| bytes.capacity() == 0) {
            buffers.bytes = Arc::new(large_buffer((2 * self.window_size).min(self.size() as usize + PADDING)));
        }
        let bytes = Arc::make_mut(&mut buffers.bytes);
        bytes.clear();
        buffers.offsets.clear();
        for run in 0..self.runs.len() {
            self.load_part(run, from, to, bytes, &mut buffers.offsets)?;
        }
        bytes.extend_from_slice(&[0; 128]);
        order::sort(bytes, &mut buffers.offsets, &mut buffers.scratch, self.longest(), true);
        Ok(())
    }

    /// Appends one run's records from `from` up to `to`, and their offsets.
    fn load_part(
        &self,
        number: usize,
        from: Cut,
        to: Option<Cut>,
        bytes: &mut Vec<u8>,
        offsets: &mut Vec<u64>,
    ) -> Result<()> {
        let run = &self.runs[number];
        let blocks_before = |cut| self.blocks_before(number, cut);
        let (mut first, end) = (blocks_before(from), to.map_or(run.blocks.len(), blocks_before));
        // The block that starts before the window may reach into it.
        let straddles = first > 0 && !run.is_known(first - 1);
        first -= usize::from(straddles);
        if first >= end {
            return Ok(());
        }
        let base = bytes.len();
        run.read(first..end, bytes)?;
        let place = |block: usize| base + (run.start(block) - run.start(first)) as usize;
        let compare =
            |record: Record, block, cut: Cut| Cut { key: record.sort_key(bytes), run: number, block }.cmp(&cut);
        let (mut at, first_end, last_start) = (base, place(first + 1), place(end - 1));
        while straddles && at < first_end && compare(Record::at(bytes, at), first, from) == Ordering::Less {
            at = Record::at(bytes, at).end;
        }
        let (skipped, count) = (at - base, offsets.len());
        while at < bytes.len() {
            let record = Record::at(bytes, at);
            if at >= last_start && to.is_some_and(|to| compare(record, end - 1, to) != Ordering::Less) {
                break;
            }
            offsets.push(at as u64);
            at = record.end;
        }
        bytes.truncate(at);
        // What was skipped stays as a gap, unless that would waste more than it holds.
        if skipped > at - base - skipped {
            bytes.drain(base..base + skipped);
            offsets[count..].iter_mut().for_each(|offset| *offset -= skipped as u64);
        }
        Ok(())
    }
}

/// How many of `0..count` pass `test`, which they do up to some point.
fn partition_point(count: usize, test: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = low.midpoint(high);
        if test(middle) { low = middle + 1 } else { high = middle }
    }
    low
}
