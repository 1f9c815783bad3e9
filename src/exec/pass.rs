//! Runs one pass: every worker claims tasks from a source until none is left or one fails.
//!
//! The error that is reported is that of the earliest task, so it does not depend on the threads.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::{Condvar, Mutex};

use super::engine::Engine;
use super::sink::{At, Feed, Sink, chain};
use crate::data::Frame;
use crate::error::{Error, Result, Signal};
use crate::format::ListPiece;

struct Pass<'a> {
    sink: &'a dyn Sink,
    /// The first task that is not to be run.
    end: AtomicU64,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Every task before this one is done, and so are those in `done`.
    oldest: u64,
    done: BTreeSet<u64>,
    /// The earliest task that failed, or after which no more rows are wanted.
    stop: Option<(u64, Error)>,
}

/// One worker's way into the pass's sinks.
pub(super) struct Worker<'a> {
    pass: &'a Pass<'a>,
    feed: Box<dyn Feed + 'a>,
    first_position: u64,
    task: Option<u64>,
}

impl Worker<'_> {
    /// Says which task the batches that follow are of.
    pub fn start(&mut self, task: u64) {
        self.task = Some(task);
    }

    pub fn push(&mut self, frame: Frame, is_last: bool, piece: Option<ListPiece>) -> Result<()> {
        let at = self.at(is_last, piece)?;
        self.feed.push(frame, at)
    }

    /// For a source that makes several batches at a time and pushes them itself.
    pub fn feed(&mut self, is_last: bool) -> Result<(&mut dyn Feed, At)> {
        let at = self.at(is_last, None)?;
        Ok((&mut *self.feed, at))
    }

    fn at(&self, is_last: bool, piece: Option<ListPiece>) -> Result<At> {
        let task = self.task.filter(|&task| task < self.pass.end.load(SeqCst)).ok_or_else(Error::cancelled)?;
        Ok(At { task, position: self.first_position + task, is_last, piece })
    }

    /// Every task before this one is done.
    pub fn oldest(&self) -> u64 {
        self.pass.state.lock().oldest
    }

    pub fn traits(&self) -> super::sink::Traits {
        super::sink::traits(self.pass.sink)
    }

    /// Waits until every earlier task is done. Only one task at a time gets past this, and none that another waits for.
    pub fn wait_until_oldest(&self) -> Result<()> {
        let mut state = self.pass.state.lock();
        while self.at(false, None)?.task > state.oldest {
            self.pass.changed.wait(&mut state);
        }
        Ok(())
    }
}

impl Pass<'_> {
    fn complete(&self, task: u64) {
        let state = &mut *self.state.lock();
        state.done.insert(task);
        while state.done.remove(&state.oldest) {
            state.oldest += 1;
        }
        self.changed.notify_all();
    }

    fn stop(&self, task: u64, error: Error) {
        let end = if is_quiet(&error) { task + 1 } else { task };
        {
            let mut state = self.state.lock();
            let rank = |task: u64, error: &Error| (error.signal() == Some(Signal::Cancelled), task, is_quiet(error));
            if state.stop.as_ref().is_none_or(|(first, known)| rank(task, &error) < rank(*first, known)) {
                state.stop = Some((task, error));
            }
            self.end.fetch_min(end, SeqCst);
        }
        self.changed.notify_all();
        chain(self.sink).for_each(|sink| sink.cancel_from(end));
    }
}

/// Whether it only says that no more rows are wanted.
pub(super) fn is_quiet(error: &Error) -> bool {
    matches!(error.signal(), Some(Signal::Enough | Signal::ClosedPipe))
}

fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::data(format!("internal error: {}", cause.unwrap_or("a worker failed"))).hint("please report this"))
    })
}

impl Engine<'_> {
    /// `run_task` claims a task, tells the worker to [`Worker::start`] it and pushes its batches, or returns false if
    /// none is left. An error comes with its task.
    pub(super) fn pass<S: Default>(
        &self,
        sink: &dyn Sink,
        run_task: impl Fn(&mut S, &mut Worker) -> Result<bool> + Sync,
    ) -> std::result::Result<(), (u64, Error)> {
        chain(sink).for_each(Sink::restart);
        let pass = Pass { sink, end: AtomicU64::new(u64::MAX), state: Mutex::default(), changed: Condvar::new() };
        let first_position = self.tasks_done.load(SeqCst);
        self.resources.on_every_worker(|| {
            let (mut worker, mut state) =
                (Worker { pass: &pass, feed: sink.feed(), first_position, task: None }, S::default());
            while pass.end.load(SeqCst) == u64::MAX {
                worker.task = None;
                let ran = guarded(|| run_task(&mut state, &mut worker));
                let task = worker.task.unwrap_or_default();
                match ran {
                    Ok(false) => break,
                    Ok(true) => {}
                    Err(error) if is_quiet(&error) => pass.stop(task, error),
                    Err(error) => {
                        pass.stop(task, error);
                        break;
                    }
                }
                match guarded(|| worker.feed.end(task)) {
                    Ok(()) => pass.complete(task),
                    Err(error) => pass.stop(task, error),
                }
            }
            drop(state);
            let has_failed = pass.state.lock().stop.as_ref().is_some_and(|(_, error)| !is_quiet(error));
            // A later task's failure may yet be overtaken by an earlier one that has had enough.
            if (!has_failed || super::sink::traits(sink).may_stop)
                && let Err(error) = guarded(|| worker.feed.finish())
            {
                pass.stop(0, error);
            }
        });
        let state = pass.state.into_inner();
        self.tasks_done
            .fetch_add(state.done.last().map_or(state.oldest, |last| last + 1) + self.resources.threads as u64, SeqCst);
        state.stop.filter(|(_, error)| !is_quiet(error)).map_or(Ok(()), Err)
    }

    /// A pass of one task.
    pub(super) fn single_pass(&self, sink: &dyn Sink, task: impl Fn(&mut Worker) -> Result<()> + Sync) -> Result<()> {
        self.prepare_exposure(super::sink::traits(sink))?;
        let claims = AtomicU64::new(0);
        let run_task = |(): &mut (), worker: &mut Worker| {
            if claims.fetch_add(1, SeqCst) > 0 {
                return Ok(false);
            }
            worker.start(0);
            task(worker).map(|()| true)
        };
        self.pass(sink, run_task).map_err(|(_, error)| error)
    }
}
