//! Bounds the kernels whose result can be far larger than their input, such as `range`.
//!
//! A kernel that would pass the bound fails, and the pass tries again with fewer rows at a time.

use std::cell::Cell;

use crate::error::{Error, Result, Signal};
use crate::resources::{MIB, size_text};

thread_local! {
    /// Kernels are shared by all workers and all batch sizes, so the bound is the worker's.
    static BOUND: Cell<usize> = const { Cell::new(64 * MIB) };
}

/// Runs `work`, in which a kernel may make `bytes`.
pub(crate) fn bounded<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    let outer = BOUND.replace(bytes);
    let done = work();
    BOUND.set(outer);
    done
}

/// Called before a result of `bytes` is made. `what` names it.
pub(crate) fn claim(bytes: usize, what: &str) -> Result<()> {
    if bytes <= BOUND.get() {
        return Ok(());
    }
    let message = format!("{what} of one row would take {}, which is more than a worker's memory", size_text(bytes));
    Err(Error::signalling(Signal::TooLarge, message).in_row(0).hint("raise --memory, or lower --threads"))
}
