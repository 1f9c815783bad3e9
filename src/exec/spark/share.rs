//! A task's share of the plan: where its rows come from, and where they go.

use std::collections::HashMap;
use std::io::{self, BufWriter, Stdin};

use parking_lot::Mutex;

use super::folder::{Folder, Name, TaskId};
use super::frames;
use super::order::{Goal, Outcome, Pass, Site, Sites, places_of};
use super::parts::encoder_of_parts;
use crate::error::{Error, Result, Signal};
use crate::exec::engine::{Engine, Upstream};
use crate::exec::outputs::File;
use crate::exec::place::Place;
use crate::exec::session::Session;
use crate::exec::sink::{Inspect, Sink};
use crate::exec::writing;
use crate::format::Portion;
use crate::io::{Compression, Destination, SpillFile, Stretch};
use crate::plan::op::{Op, Start, Stream, Write};
use crate::resources::MIB;
use crate::sort::{Label, Sorter};

pub(super) fn broken_pipe(cause: io::Error) -> Error {
    Error::io("cannot exchange rows with Spark", &cause)
}

pub(super) fn changed() -> Error {
    Error::data("an input has changed during the run, or is not the same on every node")
}

/// What has come through Spark, in whatever order, and waits in a temporary file.
#[derive(Default)]
pub(super) struct Parcels {
    file: Option<SpillFile>,
    pub by_site: HashMap<Site, Vec<(Label, Stretch)>>,
}

impl Parcels {
    pub fn receive(mut input: Stdin, session: &Session) -> Result<Parcels> {
        let mut parcels = Parcels::default();
        while let Some((site, label, packed)) = frames::read_labelled(&mut input).map_err(broken_pipe)? {
            let file = parcels.file.take().map_or_else(|| SpillFile::create(&session.sampling), Ok)?;
            parcels.by_site.entry(site).or_default().push((label, parcels.file.insert(file).append(&packed)?));
        }
        Ok(parcels)
    }
}

/// What the engine asks, in a task, about which rows are its own.
pub(in crate::exec) struct Task<'a> {
    pub(super) id: TaskId,
    pub(super) pass: &'a Pass,
    pub(super) folder: &'a Folder,
    pub(super) sites: Sites,
    pub(super) parcels: Parcels,
    pub(super) outcome: Mutex<Outcome>,
}

impl Task<'_> {
    pub(super) fn sender(&self) -> u64 {
        self.pass.first_sender + self.id.1 as u64
    }

    pub(super) fn reach_goal(&self, engine: &Engine) -> Result<()> {
        let (plan, nowhere) = (engine.plan, Inspect(|_, _| Ok(())));
        if let Goal::End(stream) = self.pass.goal {
            return engine.stream(&plan.outputs[stream], &nowhere);
        }
        if let Some(store) = plan.stores.iter().find(|store| self.is_goal(Place::Store(store))) {
            return engine.store(store).map(drop);
        }
        let mut streams: Vec<&Stream> = plan.stores.iter().map(|store| &store.stream).chain(&plan.outputs).collect();
        plan.visit(&mut |_| {}, &mut |op| match op {
            Op::Join(join) => streams.push(&join.right),
            Op::Union { other, .. } => streams.push(other),
            _ => {}
        });
        let has_goal = |op: &Op| places_of(op).into_iter().any(|place| self.is_goal(place));
        let found = streams.into_iter().find_map(|stream| Some((stream, stream.ops.iter().position(has_goal)?)));
        found.map_or(Err(changed()), |(stream, last)| engine.ops(&stream.start, &stream.ops[..=last], &nowhere))
    }

    fn is_goal(&self, place: Place) -> bool {
        matches!(self.pass.goal, Goal::Sorter { site, .. } if site == self.sites.get(place))
    }

    pub fn is_delivered(&self, place: Place) -> bool {
        self.pass.deliveries.contains(&self.sites.get(place))
    }

    pub fn is_broadcast(&self, place: Place) -> bool {
        self.pass.broadcasts.contains(&self.sites.get(place))
    }

    /// Whether it is a wide step on another branch of a union, which none of this task's rows come out of.
    pub fn passes_over(&self, op: &Op) -> bool {
        op.keyed().is_some() && !places_of(op).into_iter().any(|place| self.is_goal(place) || self.is_delivered(place))
    }

    /// `None` if the start is not this task's. Else its portion, unless it reads all.
    pub fn share_of(&self, start: &Start) -> Option<Option<&Portion>> {
        let site = self.sites.get(Place::Start(start));
        self.pass.starts.iter().find(|(own, _)| *own == site).map(|(_, portions)| portions.get(self.id.1))
    }

    pub fn import(&self, place: Place, sorter: &Sorter) -> Result<()> {
        let Parcels { file: Some(file), by_site } = &self.parcels else { return Ok(()) };
        sorter.import(by_site.get(&self.sites.get(place)).cloned().unwrap_or_default(), |&stretch| file.read(stretch))
    }

    /// A sorter is where the task's rows come from, or where they go and it ends.
    pub fn fill(&self, place: Place, sorter: &Sorter, upstream: Upstream, sink: &dyn Sink) -> Result<()> {
        let (Goal::Sorter { keeps_keys, .. }, true) = (self.pass.goal, self.is_goal(place)) else {
            return self.import(place, sorter);
        };
        upstream(sink)?;
        let outcome = &mut *self.outcome.lock();
        let mut out = BufWriter::with_capacity(MIB / 16, crate::io::standard_output().map_err(broken_pipe)?);
        outcome.samples = sorter.export(self.sender(), keeps_keys, |parcel| {
            let sizes = [parcel.label.records, parcel.label.size, parcel.packed.len() as u64];
            outcome.sent.iter_mut().zip(sizes).for_each(|(total, size)| *total += size);
            frames::write_parcel(&mut out, 0, &parcel).map_err(broken_pipe)
        })?;
        io::Write::flush(&mut out).map_err(broken_pipe)?;
        Err(Error::signalling(Signal::Shipped, ""))
    }

    pub fn write(&self, engine: &Engine, write: &Write, upstream: Upstream, next: &dyn Sink) -> Result<()> {
        let (site, encoder) = (self.sites.get(Place::Output(write)), encoder_of_parts(write));
        let path = self.folder.path(Name::Part(self.id, site));
        let part = File::create(Destination::Path(path), Compression::None, &encoder)?;
        let part = Mutex::new(File { header: Some(Vec::new()), ..part });
        writing::into_file(engine, write, &*encoder, &part, upstream, next)?;
        let output = part.into_inner().output;
        let length = output.written().map_err(|cause| self.folder.failure(cause))?.length;
        if length > 0 {
            output.finish()?.commit()?;
            self.outcome.lock().parts.push((site, length));
        }
        Ok(())
    }
}
