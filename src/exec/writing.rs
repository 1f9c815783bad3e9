//! Sinks that write rows and pass them on.
//!
//! Workers encode their own batches. One whose task is not the oldest leaves its bytes, up to half of `work` for each
//! worker, and goes on. Bytes that have their place are compressed and written by whichever worker comes by. A file takes
//! one write at a time, so what needs no compressing is left to a worker that is writing already.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::engine::{Engine, Upstream};
use super::outputs::{File, Outputs};
use super::pass::is_quiet;
use super::sequenced::{TurnTaker, run_starts};
use super::sink::{At, Feed, Sink, Traits, at_origin, chain};
use crate::data::{Frame, Slot};
use crate::error::{Error, Result, Signal};
use crate::format::Encoder;
use crate::io::Job;
use crate::plan::op::{Target, Write, Writer};
use crate::resources::Turns;

pub(super) fn run(engine: &Engine, write: &Write, upstream: Upstream, next: &dyn Sink) -> Result<()> {
    if let Some(task) = engine.task {
        return task.write(engine, write, upstream, next);
    }
    let Some(outputs) = engine.outputs else { return upstream(next) };
    let encoder = match &write.writer {
        Writer::Bytes(encoder) => encoder,
        Writer::Rows(loading) => return super::loading::run(write, &**loading, outputs, upstream, next),
    };
    if let Target::Files(paths) = write.target {
        let sink = FilesSink { write, encoder, paths, outputs, turns: Turns::new(None) };
        upstream(&sink)?;
        return sink.turns.lock().take().map_or(Ok(()), |(_, file)| sink.release(file));
    }
    let Some(file) = outputs.get(&write.target) else { return upstream(next) };
    into_file(engine, write, &**encoder, file, upstream, next)
}

pub(super) fn into_file(
    engine: &Engine,
    write: &Write,
    encoder: &dyn Encoder,
    file: &Mutex<File>,
    upstream: Upstream,
    next: &dyn Sink,
) -> Result<()> {
    let room = engine.resources.threads * engine.resources.work / 2;
    let (queue, changed, onward) = (Mutex::default(), Condvar::new(), Onward::new(next));
    let sink = WriteSink { write, encoder, file, room, queue, changed, onward };
    engine.fill_file(write, file, upstream, &sink)
}

struct WriteSink<'a> {
    write: &'a Write,
    encoder: &'a dyn Encoder,
    file: &'a Mutex<File>,
    room: usize,
    queue: Mutex<Queue>,
    changed: Condvar,
    onward: Onward<'a>,
}

/// The sinks after one that writes. That they have had enough does not stop that one.
pub(super) struct Onward<'a> {
    pub next: &'a dyn Sink,
    /// The first task that they do not want.
    end: AtomicU64,
}

impl<'a> Onward<'a> {
    pub fn new(next: &'a dyn Sink) -> Self {
        Onward { next, end: AtomicU64::new(u64::MAX) }
    }

    pub fn restart(&self) {
        self.end.store(u64::MAX, SeqCst);
    }

    /// Runs `pass`, which feeds them, if they still want the task.
    pub fn pass(&self, task: u64, pass: impl FnOnce() -> Result<()>) -> Result<()> {
        let is_wanted = || task < self.end.load(SeqCst);
        match if is_wanted() { pass() } else { Ok(()) } {
            Err(error) if is_quiet(&error) => {
                self.end.fetch_min(task + 1, SeqCst);
                chain(self.next).for_each(|sink| sink.cancel_from(task + 1));
                Ok(())
            }
            Err(error) if error.signal() == Some(Signal::Cancelled) && !is_wanted() => Ok(()),
            other => other,
        }
    }
}

#[derive(Default)]
struct Queue {
    oldest: u64,
    cancelled_from: Option<u64>,
    /// Later tasks' bytes, and whether each task has ended.
    waiting: BTreeMap<u64, (Vec<Vec<u8>>, bool)>,
    jobs: VecDeque<(Job, usize)>,
    /// The bytes in both.
    size: usize,
    /// How many workers are completing a job. The last of them leaves no job behind.
    writers: usize,
    spare: Vec<Vec<u8>>,
}

impl WriteSink<'_> {
    fn check(&self, queue: &Queue, task: u64) -> Result<()> {
        if queue.cancelled_from.is_some_and(|from| task >= from) { Err(Error::cancelled()) } else { Ok(()) }
    }

    /// Completes jobs, and waits, until `is_done`.
    fn work_until(&self, queue: &mut MutexGuard<Queue>, task: u64, is_done: impl Fn(&Queue) -> bool) -> Result<()> {
        loop {
            let can_go_on = queue.writers > 0 && queue.size <= self.room && is_done(queue);
            if let Some((job, size)) = queue.jobs.pop_front_if(|(job, _)| !can_go_on || job.is_compressed()) {
                queue.writers += 1;
                let completed = MutexGuard::unlocked(queue, || job.complete());
                queue.writers -= 1;
                queue.size -= size;
                self.changed.notify_all();
                // A job is cancelled when an earlier one has failed, and that failure is the one to report.
                let buffer = completed.map_err(|error| self.file.lock().failure().unwrap_or(error))?;
                if queue.spare.len() < 4 && buffer.capacity() <= self.room / 8 {
                    queue.spare.push(buffer);
                }
            } else if is_done(queue) {
                return Ok(());
            } else {
                self.check(queue, task)?;
                self.changed.wait(queue);
            }
        }
    }

    /// Returns a buffer for the next batch.
    fn submit(&self, task: u64, bytes: Vec<u8>, is_last: bool) -> Result<Vec<u8>> {
        let mut queue = self.queue.lock();
        self.check(&queue, task)?;
        queue.size += bytes.capacity();
        let (buffers, has_ended) = queue.waiting.entry(task).or_default();
        buffers.extend((bytes.capacity() > 0).then_some(bytes));
        *has_ended = is_last;
        while let Some((buffers, has_ended)) = {
            let oldest = queue.oldest;
            queue.waiting.remove(&oldest)
        } {
            let mut file = self.file.lock();
            queue.jobs.extend(
                buffers
                    .into_iter()
                    .map(|bytes| (bytes.capacity(), bytes))
                    .map(|(size, bytes)| (file.append(bytes), size)),
            );
            queue.oldest += u64::from(has_ended);
            self.changed.notify_all();
        }
        self.work_until(&mut queue, task, |queue| task <= queue.oldest || queue.size <= self.room)?;
        Ok(queue.spare.pop().unwrap_or_default())
    }
}

impl Sink for WriteSink<'_> {
    fn feed(&self) -> Box<dyn Feed + '_> {
        Box::new(WriteFeed { sink: self, buffer: Vec::new(), size: 0, ended: None, next: self.onward.next.feed() })
    }

    fn next(&self) -> Option<&dyn Sink> {
        Some(self.onward.next)
    }

    fn describe(&self, traits: &mut Traits) {
        traits.is_exposed |= !self.file.lock().is_retractable();
    }

    fn restart(&self) {
        *self.queue.lock() = Queue::default();
        self.onward.restart();
    }

    fn cancel_from(&self, task: u64) {
        let mut queue = self.queue.lock();
        queue.cancelled_from = Some(queue.cancelled_from.map_or(task, |known| known.min(task)));
        self.changed.notify_all();
    }
}

struct WriteFeed<'a> {
    sink: &'a WriteSink<'a>,
    buffer: Vec<u8>,
    /// How long the last batch was.
    size: usize,
    ended: Option<u64>,
    next: Box<dyn Feed + 'a>,
}

impl Feed for WriteFeed<'_> {
    fn push(&mut self, frame: Frame, at: At) -> Result<()> {
        let WriteSink { write, encoder, queue, onward, .. } = self.sink;
        let rows = write.only.map_or_else(|| frame.clone(), |flag| frame.clone().filter(&frame.get(flag).bools()));
        encoder.check_wanted()?;
        if encoder.needs_order() {
            self.sink.work_until(&mut queue.lock(), at.task, |queue| at.task <= queue.oldest)?;
        }
        if !rows.is_empty() {
            self.buffer.reserve(self.size + self.size / 16);
            at_origin(&rows, encoder.encode(&rows, at.piece, &mut self.buffer))
                .map_err(|error| error.at(write.span))?;
            self.size = self.buffer.len().min(1 << 20);
            self.ended = at.is_last.then_some(at.task);
            self.buffer = self.sink.submit(at.task, std::mem::take(&mut self.buffer), at.is_last)?;
        }
        onward.pass(at.task, || self.next.push(frame, at))
    }

    fn next(&mut self) -> Option<&mut dyn Feed> {
        Some(&mut *self.next)
    }

    fn end(&mut self, task: u64) -> Result<()> {
        if self.ended != Some(task) {
            self.sink.submit(task, Vec::new(), true)?;
        }
        self.sink.onward.pass(task, || self.next.end(task))
    }
}

/// A path and its file, which the workers that still write to it share.
type OpenFile = (Vec<u8>, Arc<Mutex<File>>);

/// A file for each path. The rows of one path come together, so few files are open at a time.
struct FilesSink<'a> {
    write: &'a Write,
    encoder: &'a Arc<dyn Encoder>,
    paths: Slot,
    outputs: &'a Outputs,
    turns: Turns<Option<OpenFile>>,
}

impl FilesSink<'_> {
    /// Finishes the file, unless another worker is still writing to it.
    fn release(&self, file: Arc<Mutex<File>>) -> Result<()> {
        let Some(file) = Arc::into_inner(file) else { return Ok(()) };
        self.outputs.set_aside(file.into_inner().finish()?)
    }

    fn append(&self, open: &mut Option<OpenFile>, path: &[u8], rows: Vec<u8>) -> Result<(Job, Arc<Mutex<File>>)> {
        let file = match open.take() {
            Some((known, file)) if known == path => file,
            before => {
                before.map_or(Ok(()), |(_, file)| self.release(file))?;
                let destination = self.outputs.in_new_folders(Path::new(OsStr::from_bytes(path)))?;
                Arc::new(Mutex::new(File::create(destination, self.write.compression, self.encoder)?))
            }
        };
        *open = Some((path.to_vec(), Arc::clone(&file)));
        let job = file.lock().append(rows);
        Ok((job, file))
    }
}

impl Sink for FilesSink<'_> {
    fn feed(&self) -> Box<dyn Feed + '_> {
        Box::new((self, TurnTaker::default()))
    }

    fn describe(&self, traits: &mut Traits) {
        traits.is_sequenced = true;
    }

    fn restart(&self) {
        self.turns.restart();
    }

    fn cancel_from(&self, task: u64) {
        self.turns.cancel_from(task);
    }
}

impl Feed for (&FilesSink<'_>, TurnTaker) {
    fn push(&mut self, frame: Frame, at: At) -> Result<()> {
        let (sink, paths) = (self.0, frame.get(self.0.paths).texts());
        let (mut parts, mut start) = (Vec::new(), 0);
        for run in run_starts(&frame, Some(sink.paths), &mut None).chunk_by(|_, is_start| !is_start) {
            let (rows, mut bytes) = (frame.slice(start..start + run.len()), Vec::new());
            at_origin(&rows, sink.encoder.encode(&rows, None, &mut bytes))?;
            parts.push((paths.get(start).unwrap_or_default(), bytes));
            start += run.len();
        }
        let complete = |(job, file): (Job, _)| job.complete().and_then(|_| sink.release(file));
        // The last part, which is usually the only one, is compressed and written after the turn has been passed on.
        let last = self.1.in_turn(&sink.turns, at.task, at.is_last, |open| {
            parts.into_iter().try_fold(None, |before: Option<_>, (path, bytes)| {
                before.map_or(Ok(()), complete)?;
                sink.append(open, path, bytes).map(Some)
            })
        })?;
        last.map_or(Ok(()), complete)
    }

    fn end(&mut self, task: u64) -> Result<()> {
        self.1.end(&self.0.turns, task)
    }
}
