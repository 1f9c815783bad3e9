//! What a run may use: memory, threads and temporary space.

mod allocation;
mod grant;
mod meter;
mod pool;
mod spill;
mod turns;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

pub(crate) use allocation::large_buffer;
pub use allocation::tune_allocator;
pub(crate) use grant::Grant;
pub use grant::{Chosen, parse_size};
use meter::mapped_files;
pub(crate) use meter::{Meter, Running, Watcher, Work, peak_memory};
pub use meter::{Progress, Unit};
pub(crate) use pool::{Pool, Reservation};
pub(crate) use spill::Spill;
pub(crate) use turns::Turns;

pub(crate) const KIB: usize = 1 << 10;
pub(crate) const MIB: usize = 1 << 20;

/// The program's code, stacks and plan.
const PROGRAM: usize = 10 * MIB;
const STACKS_AND_PLAN: usize = 2 * MIB;
/// Mapped files past this are those of a program that calls the library.
const MOST_CODE: usize = 32 * MIB;
/// The batch that a worker has in hand, in all its forms from input to output.
const BATCHES: usize = 3 * MIB;
const LEAST_WORK: usize = 2 * MIB;
/// What one worker takes beside its inputs and outputs.
pub(crate) const LEAST_MEMORY: usize = PROGRAM + BATCHES + 3 * LEAST_WORK;
const MOST_WORK: usize = 128 * MIB;
/// What a column of an input takes in the reader and the plan, and in each worker's frames.
pub(crate) const COLUMN_ONCE: usize = KIB;
pub(crate) const COLUMN_PER_WORKER: usize = 512;

/// The memory budget cut into shares that add up to less than the whole.
///
/// One pass runs at a time, so each worker's share is fixed and needs no accounting. Only what outlives a pass
/// draws on a counted pool.
pub(crate) struct Resources {
    /// The whole budget, for messages.
    pub memory: usize,
    pub threads: usize,
    pub spill: Spill,
    /// Each worker's bytes for the run that it is building, and again for the runs that it is merging.
    pub work: usize,
    /// The longest input record.
    pub record_limit: usize,
    /// Sorted runs kept in memory, lookup tables, and the one oversized group at work.
    pub store: Arc<Pool>,
    /// How much of the store sorted runs leave for the others.
    pub spare: usize,
    left_free: OnceLock<usize>,
    pub meter: Arc<Meter>,
    workers: OnceLock<Option<rayon::ThreadPool>>,
}

impl Resources {
    /// Shares out `memory`, of which `once` and `per_worker` go to decoders and encoders. Threads that do not fit go.
    pub fn new(memory: usize, threads: usize, tmp: PathBuf, once: usize, per_worker: usize) -> Resources {
        let usable = memory.saturating_sub(PROGRAM + memory / 16 + once);
        let threads = threads.min(usable * 3 / 5 / (BATCHES + per_worker + 3 * LEAST_WORK)).max(1);
        let shared = usable.saturating_sub(threads * (BATCHES + per_worker));
        let work = (shared / 2 / threads / 3).clamp(LEAST_WORK, MOST_WORK);
        // A sorter's index takes up to a twentieth, and a merge of its runs makes another beside it.
        let store = Pool::new(shared.saturating_sub(3 * work * threads + memory / 16));
        let (spill, meter) = (Spill::new(vec![tmp], false), Arc::default());
        let (left_free, workers) = Default::default();
        Resources { memory, threads, spill, work, record_limit: work, store, spare: 0, left_free, meter, workers }
    }

    /// For tests: the same but for a `work` that may be tiny, and with no room for anything that could be spilled.
    pub fn forcing(self, work: Option<usize>) -> Resources {
        match work {
            Some(work) => Resources { work: work.max(KIB), spare: usize::MAX, ..self },
            None => self,
        }
    }

    /// Room in the store for what could be spilled instead.
    ///
    /// How much code is resident depends on the build and on the kernel, which maps it in pieces of its own choosing.
    /// What passes the program's share comes out of this room, so that no limit on an input varies from run to run.
    pub fn room_to_keep(&self, bytes: usize) -> Option<Reservation> {
        let left = self.left_free.get_or_init(|| {
            let overrun = (mapped_files().min(MOST_CODE) + STACKS_AND_PLAN).saturating_sub(PROGRAM);
            self.spare + overrun.min(self.store.free().saturating_sub(self.spare) / 4 * 3)
        });
        self.store.reserve(bytes, *left)
    }

    /// About how many bytes a batch should hold, to stay in the cache in all its forms.
    pub fn batch_size(&self) -> usize {
        (self.work / 8).min(256 * KIB)
    }

    /// Runs `work` on every worker at once, the calling thread among them, and waits for them all.
    pub fn on_every_worker(&self, work: impl Fn() + Sync) {
        // Where threads cannot be started, the caller does all the work.
        let start = || rayon::ThreadPoolBuilder::new().num_threads(self.threads - 1).build().ok();
        match self.workers.get_or_init(|| (self.threads > 1).then(start).flatten()) {
            Some(others) => others.in_place_scope(|scope| {
                scope.spawn_broadcast(|_, _| work());
                work();
            }),
            None => work(),
        }
    }
}

/// How many input columns leave room in `memory` for one worker.
pub(crate) fn most_columns(memory: usize) -> usize {
    memory.saturating_sub(LEAST_MEMORY) / (COLUMN_ONCE + COLUMN_PER_WORKER)
}

/// A size as `--memory` would spell it.
pub(crate) fn size_text(bytes: usize) -> String {
    match bytes {
        _ if bytes >= 10 << 30 => format!("{}G", bytes >> 30),
        MIB.. => format!("{}M", bytes / MIB),
        _ => format!("{}K", bytes / KIB),
    }
}
