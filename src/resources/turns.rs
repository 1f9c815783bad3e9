//! A turnstile that lets numbered tasks through in order.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::error::{Error, Result};

/// A turn is usually microseconds away, which is less than a sleep costs.
const SPINS: usize = 400;

/// State that tasks 0, 1, 2… use one after another.
pub(crate) struct Turns<T> {
    state: Mutex<T>,
    current: AtomicU64,
    cancelled_from: AtomicU64,
    changed: Condvar,
}

impl<T> Turns<T> {
    pub fn new(state: T) -> Self {
        let (current, cancelled_from) = (AtomicU64::new(0), AtomicU64::new(u64::MAX));
        Turns { state: Mutex::new(state), current, cancelled_from, changed: Condvar::new() }
    }

    /// Waits until every earlier task has passed. The turn stays with `task` until it calls `pass`.
    pub fn wait(&self, task: u64) -> Result<MutexGuard<'_, T>> {
        let is_settled = || self.current.load(SeqCst) >= task || self.cancelled_from.load(SeqCst) <= task;
        for _ in (0..SPINS).take_while(|_| !is_settled()) {
            std::hint::spin_loop();
        }
        let mut state = self.state.lock();
        while !is_settled() {
            self.changed.wait(&mut state);
        }
        if self.cancelled_from.load(SeqCst) <= task { Err(Error::cancelled()) } else { Ok(state) }
    }

    /// Hands the turn that `wait` gave on to the next task.
    pub fn pass(&self, state: MutexGuard<'_, T>) {
        self.current.fetch_add(1, SeqCst);
        drop(state);
        self.changed.notify_all();
    }

    /// Makes `wait` fail for `task` and all after it, so that none waits for a task that has failed.
    pub fn cancel_from(&self, task: u64) {
        let _state = self.state.lock();
        self.cancelled_from.fetch_min(task, SeqCst);
        self.changed.notify_all();
    }

    /// Starts again at task 0 with the same state. No task may be running.
    pub fn restart(&self) {
        self.current.store(0, SeqCst);
        self.cancelled_from.store(u64::MAX, SeqCst);
    }

    /// The state, out of turn.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.state.lock()
    }
}
