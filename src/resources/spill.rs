//! Where spill files go, and whether sorted runs are compressed on their way there.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// LZ4 packs a table to about half at this many bytes a second, so it pays on a disk that takes less than half of that.
const LZ4_SPEED: f64 = 400e6;
/// The system takes the first writes into its cache, so this many bytes must have been slow, one run after another.
const SLOW_BYTES: u64 = 1 << 30;
const LEAST_FREE: u64 = 1 << 30;

pub(crate) struct Spill {
    /// Never empty.
    folders: Vec<PathBuf>,
    turn: AtomicUsize,
    is_compressed: AtomicBool,
    slow_bytes: AtomicU64,
}

impl Spill {
    pub fn new(folders: Vec<PathBuf>, is_compressed: bool) -> Spill {
        let slow_bytes = AtomicU64::new(0);
        Spill { folders, turn: AtomicUsize::new(0), is_compressed: is_compressed.into(), slow_bytes }
    }

    pub fn folder_count(&self) -> usize {
        self.folders.len()
    }

    /// Each folder in turn.
    pub fn folder(&self) -> &Path {
        &self.folders[self.turn.fetch_add(1, Relaxed) % self.folders.len()]
    }

    /// Whether to compress the next run, which goes to `folder`. Space is short if half of the `sorted` bytes so far
    /// would not fit again.
    pub fn compresses(&self, folder: &Path, sorted: u64) -> bool {
        let free = rustix::fs::statvfs(folder).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        let is_short = free < (sorted / 2).max(LEAST_FREE);
        self.is_compressed.fetch_or(is_short, Relaxed) || is_short
    }

    /// One worker has spent `time` writing `bytes`.
    pub fn has_written(&self, bytes: u64, time: Duration) {
        if (bytes as f64) >= time.as_secs_f64() * LZ4_SPEED / 2.0 {
            self.slow_bytes.store(0, Relaxed);
        } else if self.slow_bytes.fetch_add(bytes, Relaxed) >= SLOW_BYTES {
            self.is_compressed.store(true, Relaxed);
        }
    }
}
