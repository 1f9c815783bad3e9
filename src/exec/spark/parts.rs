//! What tasks write, and how the coordinator makes outputs of it.
//!
//! A part is encoded rows with no header. Where a writer needs all rows in one process, as Parquet's does, it is packed
//! rows instead.

use std::collections::HashMap;
use std::fs;
use std::io::Read;
use std::sync::Arc;

use parking_lot::Mutex;

use super::folder::{Folder, Name, TaskId};
use super::frames;
use super::order::{Site, Sites};
use crate::data::bytes::take_array;
use crate::data::{Column, Frame, Layout, Range, Slot};
use crate::error::{Error, Result};
use crate::exec::counts::Counts;
use crate::exec::engine::Engine;
use crate::exec::outputs::{File, Outputs};
use crate::exec::pass::Worker;
use crate::exec::place::Place;
use crate::exec::reading::{Inputs, Mode};
use crate::exec::sequenced::Carries;
use crate::exec::session::Session;
use crate::exec::sink::{Inspect, Sink};
use crate::exec::writing;
use crate::format::{Encoder, Format, ListPiece};
use crate::plan::Plan;
use crate::plan::op::{Op, Scan, Target, Write};
use crate::resources::{MIB, Work};

/// A number of rows, and their bytes.
type Packed = (usize, Vec<u8>);

/// Each batch becomes a frame of its rows, each behind its length.
struct Packing(Layout);

impl Encoder for Packing {
    fn header(&self) -> Vec<u8> {
        Vec::new()
    }

    fn encode(&self, frame: &Frame, _: Option<ListPiece>, out: &mut Vec<u8>) -> Result<()> {
        let (packer, mut rows) = (self.0.packer(frame), Vec::new());
        for row in 0..frame.len() {
            let start = rows.len() + 4;
            rows.resize(start, 0);
            packer.pack(row, &mut rows);
            let length = (rows.len() - start) as u32;
            rows[start - 4..start].copy_from_slice(&length.to_le_bytes());
        }
        frames::write(out, frame.len(), &[&rows]).map_err(|cause| Error::io("cannot pack rows", &cause))
    }

    fn slots(&self) -> Vec<Slot> {
        self.0.slots().collect()
    }
}

fn unpack(layout: &Layout, (count, mut bytes): Packed) -> Frame {
    let mut at = 0;
    let mut next = || {
        let length = u32::from_le_bytes(take_array(&bytes, &mut at)) as usize;
        at += length;
        Range::new(at - length, at)
    };
    let rows = (0..count).map(|_| next()).collect();
    bytes.extend_from_slice(&[0; 128]);
    layout.unpack(&Arc::new(bytes), rows)
}

/// The write's own encoder, if tasks can use that side by side.
fn divisible(write: &Write) -> Option<&Arc<dyn Encoder>> {
    write.encoder().filter(|encoder| !encoder.has_state() && !matches!(write.target, Target::Files(_)))
}

pub(super) fn encoder_of_parts(write: &Write) -> Arc<dyn Encoder> {
    divisible(write).cloned().unwrap_or_else(|| Arc::new(Packing(write.layout.clone())))
}

/// For each write, its parts in order, with their lengths.
#[derive(Default)]
pub(super) struct Parts(HashMap<Site, Vec<(TaskId, u64)>>);

/// Reads one write's parts as a series, and removes each that it has opened.
struct Reading<'a> {
    folder: &'a Folder,
    site: Site,
    ahead: &'a [(TaskId, u64)],
    open: Option<std::io::Take<std::io::BufReader<fs::File>>>,
    pieces: u64,
}

impl Reading<'_> {
    /// The next piece, as `take` cuts it off a part, and its number.
    fn next<T>(&mut self, take: impl Fn(&mut dyn Read, u64) -> std::io::Result<T>) -> Result<Option<(u64, T)>> {
        loop {
            if let Some(part) = self.open.as_mut().filter(|part| part.limit() > 0) {
                let left = part.limit();
                self.pieces += 1;
                return take(part, left)
                    .map(|piece| Some((self.pieces - 1, piece)))
                    .map_err(|cause| self.folder.failure(cause));
            }
            let Some(&(task, length)) = self.ahead.split_off_first() else { return Ok(None) };
            self.open = Some(self.folder.open(Name::Part(task, self.site))?.take(length));
            let _ = fs::remove_file(self.folder.path(Name::Part(task, self.site)));
        }
    }

    fn next_packed(&mut self) -> Result<Option<(u64, Packed)>> {
        self.next(|mut part, _| frames::read(&mut part)?.ok_or(std::io::ErrorKind::InvalidData.into()))
    }
}

impl Parts {
    pub fn add(&mut self, site: Site, task: TaskId, length: u64) {
        self.0.entry(site).or_default().push((task, length));
    }

    fn reading<'a>(&'a self, folder: &'a Folder, site: Site) -> Reading<'a> {
        Reading { folder, site, ahead: self.0.get(&site).map_or(&[], Vec::as_slice), open: None, pieces: 0 }
    }

    pub fn assemble(&self, session: &Session, plan: &Plan, folder: &Folder, outputs: &Outputs) -> Result<()> {
        let (resources, sites, mut writes) = (session.resources(plan)?, Sites::of(plan), Vec::new());
        session.threads.set(resources.threads);
        plan.visit(&mut |_| {}, &mut |op| writes.extend(if let Op::Write(write) = op { Some(write) } else { None }));
        // Standard output cannot be taken back.
        writes.sort_by_key(|write| write.target == Target::Result);
        let (carries, counts) = (Carries::default(), Counts::default());
        let inputs = Inputs::new(plan, session.datasets(), Mode::default());
        let engine = Engine::new(plan, &resources, &session.settings.notes, inputs, Some(outputs), &carries, &counts);
        let _pass = resources.meter.begin(Work::tasks("put the outputs together", 1));
        let nowhere = Inspect(|_, _| Ok(()));
        for write in writes {
            let reading = Mutex::new(self.reading(folder, sites.get(Place::Output(write))));
            match divisible(write).and(outputs.get(&write.target)) {
                Some(file) => engine
                    .pass(&nowhere, |(): &mut (), worker| copy_piece(&reading, file, worker))
                    .map_err(|(_, error)| error)?,
                None => {
                    let push = |(): &mut (), worker: &mut Worker| {
                        let Some((task, packed)) = reading.lock().next_packed()? else { return Ok(false) };
                        worker.start(task);
                        worker.push(unpack(&write.layout, packed), true, None).map(|()| true)
                    };
                    let upstream = |sink: &dyn Sink| engine.pass(sink, push).map_err(|(_, error)| error);
                    writing::run(&engine, &Write { only: None, ..write.clone() }, &upstream, &nowhere)?
                }
            }
        }
        Ok(())
    }
}

fn copy_piece(reading: &Mutex<Reading>, file: &Mutex<File>, worker: &mut Worker) -> Result<bool> {
    let take = |part: &mut dyn Read, left: u64| {
        let mut bytes = vec![0; left.min(MIB as u64) as usize];
        part.read_exact(&mut bytes).map(|()| bytes)
    };
    let mut reading = reading.lock();
    let Some((task, bytes)) = reading.next(take)? else { return Ok(false) };
    let job = file.lock().append(bytes);
    drop(reading);
    worker.start(task);
    job.complete().map(|_| true)
}

/// A plan that is run for what its last running column sees. Tasks write that column's input, and the coordinator
/// shows it to the column. Later tasks are shown only the batches from which it has learned something.
pub(super) struct Discovery {
    pub plan: Plan,
    observer: Scan,
    write: Write,
}

impl Discovery {
    pub fn of(plan: &Plan) -> Result<Discovery> {
        let mut plan = plan.clone();
        let ops = &mut plan.outputs[0].ops;
        let tail = ops.split_off(ops.iter().rposition(|op| matches!(op, Op::Scan(_))).unwrap_or(0));
        let Some(Op::Scan(observer)) = tail.into_iter().next() else { return Err(Error::cancelled()) };
        let layout = Layout::of_texts(&observer.inputs);
        let packing = Arc::new(Packing(layout.clone()));
        let write = Write { layout, ..Write::plain(Format::Lines, packing, observer.span) };
        ops.push(Op::Write(write.clone()));
        Ok(Discovery { plan, observer, write })
    }

    /// Tells whether the batch has taught anything.
    fn show(&self, packed: Packed) -> Result<bool> {
        let (starts, frame) = (vec![false; packed.0], unpack(&self.write.layout, packed));
        (self.observer.kernel)(&frame, &starts, &mut Default::default()).map(|seen| !matches!(seen, Column::Missing(_)))
    }

    pub fn learn(&self, parts: &Parts, folder: &Folder, number: usize) -> Result<()> {
        let Some(Op::Write(write)) = self.plan.outputs[0].ops.last() else { return Err(Error::cancelled()) };
        let mut reading = parts.reading(folder, Sites::of(&self.plan).get(Place::Output(write)));
        folder.create(Name::Discovery(number), |out| {
            while let Some((_, packed)) = reading.next_packed()? {
                if self.show(packed.clone()).map_err(|error| error.at(write.span))? {
                    frames::write(out, packed.0, &[&packed.1]).map_err(|cause| folder.failure(cause))?;
                }
            }
            frames::end(out).map_err(|cause| folder.failure(cause))
        })
    }

    pub fn recall(&self, folder: &Folder, number: usize) -> Result<()> {
        let mut file = folder.open(Name::Discovery(number))?;
        while let Some(packed) = frames::read(&mut file).map_err(|cause| folder.failure(cause))? {
            self.show(packed)?;
        }
        Ok(())
    }
}
