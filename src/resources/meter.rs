//! What a run has spent so far, and how far its current pass has come.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Is told when a pass starts and when it ends.
pub(crate) type Watcher = Arc<dyn Fn(&Progress) + Send + Sync>;

/// What a pass's progress is measured in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Unit {
    /// Bytes of the input as it is stored, so before decompression.
    #[default]
    Bytes,
    /// Parts of a merge, which are of about the same size.
    Tasks,
}

/// What is known about a pass when it starts.
#[derive(Debug, Default)]
pub(crate) struct Work {
    pub name: String,
    pub unit: Unit,
    pub total: Option<u64>,
    /// What an earlier pass has done of the total.
    pub done_before: u64,
    pub may_show_rows: bool,
}

impl Work {
    pub fn tasks(name: &str, total: usize) -> Work {
        Work { name: name.to_owned(), unit: Unit::Tasks, total: Some(total as u64), ..Work::default() }
    }

    pub fn bytes(name: String, total: Option<u64>) -> Work {
        Work { name, total, ..Work::default() }
    }
}

/// A live view of one pass. A clone can be kept, and read from any thread while the pass runs.
#[derive(Debug, Clone)]
pub struct Progress(Arc<Pass>);

#[derive(Debug)]
struct Pass {
    work: Work,
    number: usize,
    done: AtomicU64,
    started: Instant,
    duration: OnceLock<Duration>,
}

impl Progress {
    /// The pass's place in the run, from 1.
    pub fn number(&self) -> usize {
        self.0.number
    }

    /// A few words on what the pass does, such as ``read gwas.tsv for `sort` ``.
    pub fn name(&self) -> &str {
        &self.0.work.name
    }

    /// The unit of `done`, `total` and `rate`.
    pub fn unit(&self) -> Unit {
        self.0.work.unit
    }

    /// How far the pass has come.
    pub fn done(&self) -> u64 {
        self.0.done.load(Relaxed)
    }

    /// Where it will end. That is not known of a pipe.
    pub fn total(&self) -> Option<u64> {
        self.0.work.total
    }

    /// Whether the pass has ended, which it may do before its total.
    pub fn has_ended(&self) -> bool {
        self.0.duration.get().is_some()
    }

    /// The time from its start until now, or until its end.
    pub fn elapsed(&self) -> Duration {
        self.0.duration.get().copied().unwrap_or_else(|| self.0.started.elapsed())
    }

    /// The mean number of units in a second.
    pub fn rate(&self) -> f64 {
        self.done().saturating_sub(self.0.work.done_before) as f64 / self.elapsed().as_secs_f64().max(1e-6)
    }

    /// The time that the rest of this pass would take at that rate.
    pub fn time_left(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.total()?.saturating_sub(self.done()) as f64 / self.rate()).ok()
    }

    /// Whether the pass writes to a terminal, or to a pipe that may lead to one.
    pub fn may_show_rows(&self) -> bool {
        self.0.work.may_show_rows
    }
}

#[derive(Default)]
pub(crate) struct Meter {
    /// The bytes written to temporary files.
    pub spilled: AtomicU64,
    passes: Mutex<Vec<Progress>>,
    watcher: Option<Watcher>,
}

/// A pass, which ends when this is dropped.
pub(crate) struct Running<'a> {
    meter: &'a Meter,
    pub progress: Progress,
}

impl Meter {
    pub fn new(watcher: Option<Watcher>) -> Meter {
        Meter { watcher, ..Meter::default() }
    }

    pub fn begin(&self, work: Work) -> Running<'_> {
        let mut passes = self.passes.lock();
        let (number, done) = (passes.len() + 1, AtomicU64::new(work.done_before));
        let progress =
            Progress(Arc::new(Pass { work, number, done, started: Instant::now(), duration: OnceLock::new() }));
        passes.push(progress.clone());
        drop(passes);
        self.tell(&progress);
        Running { meter: self, progress }
    }

    /// Says how many bytes of its input the current pass has taken. Readers call this in turn, so none waits here.
    pub fn reach(&self, bytes: u64) {
        if let Some(pass) = self.passes.lock().last().filter(|pass| !pass.has_ended()) {
            pass.0.done.fetch_max(bytes, Relaxed);
        }
    }

    pub fn passes(&self) -> Vec<Progress> {
        self.passes.lock().clone()
    }

    fn tell(&self, progress: &Progress) {
        self.watcher.iter().for_each(|watcher| watcher(progress));
    }
}

impl Running<'_> {
    pub fn finish_task(&self) {
        self.progress.0.done.fetch_add(1, Relaxed);
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.progress.0.duration.get_or_init(|| self.progress.0.started.elapsed());
        self.meter.tell(&self.progress);
    }
}

fn status_size(label: &str) -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    super::parse_size(status.lines().find_map(|line| line.strip_prefix(label))?).ok()
}

/// The resident bytes of the program and its libraries, on a disk or in a memory file system.
pub(super) fn mapped_files() -> usize {
    ["RssFile:", "RssShmem:"].into_iter().filter_map(status_size).sum()
}

/// The most bytes that this process has had resident.
pub(crate) fn peak_memory() -> u64 {
    // `getrusage` comes second since its figure survives `exec`, and so may be that of a large parent.
    status_size("VmHWM:").map(|bytes| bytes as u64).unwrap_or_else(|| {
        // SAFETY: `rusage` holds only integers, and `getrusage` writes nothing else.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_SELF, &mut usage);
            usage
        };
        usage.ru_maxrss as u64 * super::KIB as u64
    })
}
