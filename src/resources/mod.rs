//! What a run may use: memory, threads and temporary space.

mod pool;
mod turns;

use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use pool::{Pool, Reservation};
pub(crate) use turns::Turns;

pub(crate) const KIB: usize = 1 << 10;
pub(crate) const MIB: usize = 1 << 20;

/// The memory budget cut into shares that add up to less than the whole.
///
/// One pass runs at a time, so each worker's share is fixed and needs no accounting. Only what outlives a pass
/// draws on a counted pool.
pub(crate) struct Resources {
    /// The whole budget, for messages.
    pub memory: usize,
    pub threads: usize,
    pub tmp: PathBuf,
    /// Each worker's bytes for the run that it is building, and again for the runs that it is merging.
    pub work: usize,
    /// The longest input record.
    pub record_limit: usize,
    /// Sorted runs kept in memory, lookup tables, and the one oversized group at work.
    pub store: Arc<Pool>,
}

/// A size as `--memory` would spell it.
pub(crate) fn size_text(bytes: usize) -> String {
    match bytes {
        _ if bytes >= 10 << 30 => format!("{}G", bytes >> 30),
        MIB.. => format!("{}M", bytes / MIB),
        _ => format!("{}K", bytes / KIB),
    }
}
