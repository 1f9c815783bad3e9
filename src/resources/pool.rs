//! Counted memory, given back on drop.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(crate) struct Pool {
    free: AtomicUsize,
}

impl Pool {
    pub fn new(bytes: usize) -> Arc<Self> {
        Arc::new(Pool { free: AtomicUsize::new(bytes) })
    }

    pub fn free(&self) -> usize {
        self.free.load(Relaxed)
    }

    /// Takes `bytes`, if at least `spare` more stay free.
    pub fn reserve(self: &Arc<Self>, bytes: usize, spare: usize) -> Option<Reservation> {
        let take = |free: usize| free.checked_sub(bytes).filter(|&left| left >= spare);
        self.free.try_update(Relaxed, Relaxed, take).ok()?;
        Some(Reservation { pool: Arc::clone(self), bytes })
    }
}

pub(crate) struct Reservation {
    pool: Arc<Pool>,
    bytes: usize,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.pool.free.fetch_add(self.bytes, Relaxed);
    }
}
