//! The sink for outputs that take rows and not bytes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::engine::Upstream;
use super::outputs::Outputs;
use super::sequenced::{TurnTaker, run_starts};
use super::sink::{At, Feed, Sink, Traits, at_origin};
use super::writing::Onward;
use crate::data::{Frame, Slot};
use crate::error::Result;
use crate::format::{Loader, Loading};
use crate::plan::op::{Target, Write};
use crate::resources::Turns;

/// One of a run's outputs.
pub(super) struct Loaded {
    pub loader: Box<dyn Loader>,
    pub has_rows: AtomicBool,
}

/// Of a file for each value, the path and the file that are open.
type Open = Option<(Vec<u8>, Box<dyn Loader>)>;

struct LoadSink<'a> {
    write: &'a Write,
    loading: &'a dyn Loading,
    outputs: &'a Outputs,
    turns: Turns<Open>,
    onward: Onward<'a>,
}

pub(super) fn run(
    write: &Write,
    loading: &dyn Loading,
    outputs: &Outputs,
    upstream: Upstream,
    next: &dyn Sink,
) -> Result<()> {
    let sink = LoadSink { write, loading, outputs, turns: Turns::new(None), onward: Onward::new(next) };
    upstream(&sink)?;
    sink.close(&mut sink.turns.lock())
}

impl LoadSink<'_> {
    fn close(&self, open: &mut Open) -> Result<()> {
        open.take().map_or(Ok(()), |(_, loader)| self.outputs.set_aside(loader.finish()?))
    }

    /// The rows of one path come together.
    fn load_by_path(&self, frame: &Frame, paths: Slot, open: &mut Open) -> Result<()> {
        let (texts, mut start) = (frame.get(paths).texts(), 0);
        for run in run_starts(frame, Some(paths), &mut None).chunk_by(|_, is_start| !is_start) {
            let (path, rows) = (texts.get(start).unwrap_or_default(), frame.slice(start..start + run.len()));
            if open.as_ref().is_none_or(|(known, _)| known != path) {
                self.close(open)?;
                let destination = self.outputs.in_new_folders(Path::new(OsStr::from_bytes(path)))?;
                *open = Some((path.to_vec(), self.outputs.loader(self.loading, destination, self.write.compression)?));
            }
            open.iter().try_for_each(|(_, loader)| at_origin(&rows, loader.load(&rows, &mut |work| work())))?;
            start += run.len();
        }
        Ok(())
    }
}

impl Sink for LoadSink<'_> {
    fn feed(&self) -> Box<dyn Feed + '_> {
        Box::new(LoadFeed { sink: self, taker: TurnTaker::default(), next: self.onward.next.feed() })
    }

    fn next(&self) -> Option<&dyn Sink> {
        Some(self.onward.next)
    }

    fn describe(&self, traits: &mut Traits) {
        // Its types are fixed, so no other plan can take over in mid-stream.
        (traits.is_held, traits.is_sequenced) = (true, true);
        traits.is_exposed |=
            self.outputs.loaded(&self.write.target).is_some_and(|loaded| !loaded.loader.is_retractable());
    }

    fn restart(&self) {
        self.turns.restart();
        self.onward.restart();
    }

    fn cancel_from(&self, task: u64) {
        self.turns.cancel_from(task);
    }
}

struct LoadFeed<'a> {
    sink: &'a LoadSink<'a>,
    taker: TurnTaker,
    next: Box<dyn Feed + 'a>,
}

impl Feed for LoadFeed<'_> {
    fn push(&mut self, frame: Frame, at: At) -> Result<()> {
        let (sink, LoadSink { write, turns, outputs, .. }) = (self.sink, self.sink);
        let rows = write.only.map_or_else(|| frame.clone(), |flag| frame.clone().filter(&frame.get(flag).bools()));
        let loaded = match (&write.target, outputs.loaded(&write.target)) {
            _ if rows.is_empty() => Ok(()),
            (&Target::Files(paths), _) => {
                self.taker.in_turn(turns, at.task, at.is_last, |open| sink.load_by_path(&rows, paths, open))
            }
            (_, loaded) => loaded.map_or(Ok(()), |Loaded { loader, has_rows }| {
                has_rows.store(true, Relaxed);
                at_origin(
                    &rows,
                    loader.load(&rows, &mut |work| self.taker.in_turn(turns, at.task, at.is_last, |_| work())),
                )
            }),
        };
        loaded.map_err(|error| error.at(write.span))?;
        sink.onward.pass(at.task, || self.next.push(frame, at))
    }

    fn next(&mut self) -> Option<&mut dyn Feed> {
        Some(&mut *self.next)
    }

    fn end(&mut self, task: u64) -> Result<()> {
        self.taker.end(&self.sink.turns, task)?;
        self.sink.onward.pass(task, || self.next.end(task))
    }
}
