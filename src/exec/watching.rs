//! Ties the engine's steps to their counts, and names its passes for those who follow its progress.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use super::counts::{Counted, Subject};
use super::engine::{Engine, Upstream};
use super::sink::{Sink, traits};
use super::writing;
use crate::data::Slot;
use crate::error::{Result, Span};
use crate::format::Dataset;
use crate::io::Destination;
use crate::plan::op::{Join, Write};
use crate::resources::{Running, Work};

/// Where in its plan the engine is.
#[derive(Default)]
pub(super) struct Whereabouts {
    /// The wide steps that it is at work on, the innermost last.
    steps: Mutex<Vec<&'static str>>,
    may_show_rows: AtomicBool,
}

/// Is at work on a step until it is dropped.
pub(super) struct InStep<'a>(&'a Whereabouts);

impl Whereabouts {
    pub fn enter(&self, step: &'static str) -> InStep<'_> {
        self.steps.lock().push(step);
        InStep(self)
    }
}

impl Drop for InStep<'_> {
    fn drop(&mut self) {
        self.0.steps.lock().pop();
    }
}

/// Whether it is a terminal, or a pipe to a command that may print on one.
pub(super) fn may_be_shown(destination: &Destination) -> bool {
    let path = match destination {
        Destination::Stdout => Path::new("/dev/stdout"),
        Destination::Path(path) => path,
        _ => return false,
    };
    path.metadata().is_ok_and(|found| {
        let is_null = || Path::new("/dev/null").metadata().is_ok_and(|null| null.rdev() == found.rdev());
        let kind = found.file_type();
        kind.is_fifo() || kind.is_socket() || (kind.is_char_device() && !is_null())
    })
}

impl Engine<'_> {
    fn begin(&self, sink: &dyn Sink, work: Work) -> Running<'_> {
        let name = self
            .whereabouts
            .steps
            .lock()
            .last()
            .map_or(work.name.clone(), |step| format!("{} for `{step}`", work.name));
        let may_show_rows = self.whereabouts.may_show_rows.load(Relaxed) && traits(sink).is_exposed;
        self.resources.meter.begin(Work { name, may_show_rows, ..work })
    }

    pub(super) fn begin_scan(&self, dataset: &Dataset, is_resumed: bool, sink: &dyn Sink) -> Running<'_> {
        let (action, done_before) = if is_resumed { ("go on reading", self.counts.resumed_at.1) } else { ("read", 0) };
        let work = Work::bytes(format!("{action} {}", dataset.name()), dataset.stored_size());
        self.begin(sink, Work { done_before, ..work })
    }

    pub(super) fn begin_merge(&self, tasks: usize, sink: &dyn Sink) -> Running<'_> {
        self.begin(sink, Work::tasks("merge", tasks))
    }

    pub(super) fn counting_input(&self, input: usize, sink: &dyn Sink, read: Upstream) -> Result<()> {
        let work = |counted: &Arc<Counted>| read(&counted.rows.before_sink(None, sink));
        self.counts.count(Subject::Input(input), self.resources.threads, work)
    }

    pub(super) fn write(&self, write: &Write, upstream: Upstream, next: &dyn Sink) -> Result<()> {
        let file = self.outputs.and_then(|outputs| outputs.get(&write.target));
        self.whereabouts.may_show_rows.fetch_or(file.is_some_and(|file| file.lock().may_be_shown), Relaxed);
        self.counts.count(Subject::Output(write.target.clone(), write.span), self.resources.threads, |counted| {
            writing::run(self, write, &|sink| upstream(&counted.rows.before_sink(write.only, sink)), next)
        })
    }

    pub(super) fn count_checked(
        &self,
        span: Span,
        fails: Option<Slot>,
        upstream: Upstream,
        next: &dyn Sink,
    ) -> Result<()> {
        self.counts.count(Subject::Assertion(span), self.resources.threads, |counted| {
            let failing = counted.matched.before_sink(fails, next);
            upstream(&counted.rows.before_sink(None, if fails.is_some() { &failing } else { next }))
        })
    }

    pub(super) fn counted_join(
        &self,
        join: &Join,
        input: Option<usize>,
        upstream: Upstream,
        next: &dyn Sink,
    ) -> Result<()> {
        // The optimiser's own joins, of rows with their aggregates, have one key for both sides.
        if join.right_key == join.keyed.key {
            return self.join(join, None, &Arc::default(), upstream, next);
        }
        let subject =
            Subject::Join { step: join.keyed.step.to_owned(), span: join.keyed.span, has_flags: join.flags_right() };
        self.counts.count(subject, self.resources.threads, |counted| {
            self.join(join, input, counted, &|sink| upstream(&counted.rows.before_sink(None, sink)), next)
        })
    }
}
