//! Where batches go. Sinks are chained, and each worker has a feed of its own into the first.

use super::checkpoint::Filling;
use crate::data::Frame;
use crate::error::Result;
use crate::format::ListPiece;

/// Which task a batch belongs to. A pass's tasks are numbered from 0, in the order of their rows.
#[derive(Clone, Copy)]
pub(super) struct At {
    pub task: u64,
    /// The task's number among those of all passes.
    pub position: u64,
    /// No batch of this task follows. False is always safe.
    pub is_last: bool,
    pub piece: Option<ListPiece>,
}

impl At {
    /// For one of several batches that this one is cut into.
    pub fn part(self, is_last_part: bool) -> At {
        At { is_last: self.is_last && is_last_part, ..self }
    }
}

/// What a chain of sinks is like, as far as its source cares.
#[derive(Clone, Copy, Default)]
pub(super) struct Traits {
    /// Tasks take turns somewhere in it, so one of several batches would hold the others up.
    pub is_sequenced: bool,
    /// It hands bytes on that cannot be taken back.
    pub is_exposed: bool,
    /// It ends in a wide step, so that starting over would change nothing that anyone has seen.
    pub is_held: bool,
    /// It may stop before its source has ended.
    pub may_stop: bool,
    /// An earlier pass has read the same input, and found its types to hold.
    pub is_rereading: bool,
}

pub(super) trait Sink: Sync {
    fn feed(&self) -> Box<dyn Feed + '_>;

    /// The sink that this one passes rows on to.
    fn next(&self) -> Option<&dyn Sink> {
        None
    }

    /// Adds what this sink alone is like.
    fn describe(&self, _traits: &mut Traits) {}

    /// See [`Filling::of`].
    fn filling(&self) -> Option<&Filling<'_>> {
        None
    }

    /// A pass is about to start at task 0.
    fn restart(&self) {}

    /// Tasks from `task` on will not all arrive, so none of them may wait for its turn.
    fn cancel_from(&self, _task: u64) {}
}

pub(super) fn chain(sink: &dyn Sink) -> impl Iterator<Item = &dyn Sink> {
    std::iter::successors(Some(sink), |sink| sink.next())
}

pub(super) fn traits(sink: &dyn Sink) -> Traits {
    let mut traits = Traits::default();
    chain(sink).for_each(|sink| sink.describe(&mut traits));
    traits
}

pub(super) trait Feed {
    /// An error's row is an origin of `frame`.
    fn push(&mut self, frame: Frame, at: At) -> Result<()>;

    /// The feed that this one passes rows on to.
    fn next(&mut self) -> Option<&mut dyn Feed> {
        None
    }

    /// Ends a task, which may have had no batch.
    fn end(&mut self, task: u64) -> Result<()> {
        self.next().map_or(Ok(()), |next| next.end(task))
    }

    /// This worker has no more tasks in the pass.
    fn finish(&mut self) -> Result<()> {
        self.next().map_or(Ok(()), |next| next.finish())
    }
}

/// A sink, and its feed, that shows each batch to a function.
pub(super) struct Inspect<F>(pub F);

impl<F: Fn(Frame, At) -> Result<()> + Sync> Sink for Inspect<F> {
    fn feed(&self) -> Box<dyn Feed + '_> {
        Box::new(self)
    }
}

impl<F: Fn(Frame, At) -> Result<()>> Feed for &Inspect<F> {
    fn push(&mut self, frame: Frame, at: At) -> Result<()> {
        self.0(frame, at)
    }
}

/// Turns an error's row in `frame` into that row's origin.
pub(super) fn at_origin<T>(frame: &Frame, result: Result<T>) -> Result<T> {
    result.map_err(|error| error.map_row(|row| frame.origin(row) as usize))
}
