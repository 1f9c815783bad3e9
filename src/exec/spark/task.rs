//! One task on an executor. Standard input has its order and then its parcels, and standard output takes those it makes.
//!
//! A fault in the data goes into its outcome. Only a fault of the node makes it fail, so that Spark tries it again.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::{self, BufWriter, Stdin};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use parking_lot::Mutex;

use super::folder::{Folder, Name, TaskId};
use super::frames;
use super::order::{Goal, Order, Outcome, Pass, Run, Site, Sites, VERSION, Work, places_of};
use super::parts::{Discovery, encoder_of_parts};
use super::survey::{keep_lessons, lessons};
use crate::data::Frame;
use crate::error::{Error, ErrorKind, Notes, Result, Signal};
use crate::exec::checkpoint::{hash_input, hash_plan};
use crate::exec::counts::Counts;
use crate::exec::engine::{Engine, Upstream};
use crate::exec::outputs::File;
use crate::exec::place::Place;
use crate::exec::reading::{Inputs, Mode};
use crate::exec::sequenced::Carries;
use crate::exec::session::{Limits, Session};
use crate::exec::sink::{Inspect, Sink};
use crate::exec::writing;
use crate::format::{Dataset, Portion, ReadOptions};
use crate::io::{Compression, Destination, SpillFile, Stretch};
use crate::lang::parse_script;
use crate::plan::op::{Op, Start, Stream, Write};
use crate::plan::{self, Host, Plan, Settings};
use crate::resources::{Grant, MIB, peak_memory};
use crate::sort::{Label, Parcel, Sorter};

fn broken_pipe(cause: io::Error) -> Error {
    Error::io("cannot exchange rows with Spark", &cause)
}

fn changed() -> Error {
    Error::data("an input has changed during the run, or is not the same on every node")
}

/// What `gaul --spark-task` does.
#[doc(hidden)]
pub fn run_spark_task() -> Result<()> {
    // An executor that is killed must not leave its tasks running.
    let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::TERM));
    let mut input = io::stdin();
    let (number, order) = frames::read(&mut input).map_err(broken_pipe)?.unwrap_or_default();
    let other_version = || Error::meta("the executors were given another version of gaul");
    match serde_json::from_slice(&order).map_err(|_| other_version())? {
        Order::Route(boundaries) => {
            let mut out = BufWriter::new(crate::io::standard_output().map_err(broken_pipe)?);
            while let Some((_, label, packed)) = frames::read_labelled(&mut input).map_err(broken_pipe)? {
                let send = |range, parcel: Parcel| frames::write_parcel(&mut out, range, &parcel).map_err(broken_pipe);
                Parcel { label, packed }.route(&boundaries, send)?;
            }
            io::Write::flush(&mut out).map_err(broken_pipe)
        }
        Order::Work { run, job, work } if run.version == VERSION => report(&run, (job, number), &work, input),
        Order::Work { .. } => Err(other_version()),
    }
}

/// Does the work, and leaves its outcome in the shared folder.
fn report(run: &Run, id: TaskId, work: &Work, input: Stdin) -> Result<()> {
    std::env::set_current_dir(&run.working_folder)
        .map_err(|cause| Folder(run.working_folder.clone()).failure(cause))?;
    let (folder, notes) = (Folder(run.shared_folder.clone()), Arc::new(Mutex::new(Vec::new())));
    let said = Arc::clone(&notes);
    let settings = Settings {
        files: run.files.clone(),
        read: run.read.clone(),
        output: run.output.clone(),
        write: run.write.clone(),
        presentation: run.presentation,
        parameters: run.parameters.clone(),
        notes: Notes::new(Arc::new(move |note| said.lock().push(note.to_owned()))),
        embedded: Default::default(),
        stats: run.stats,
        is_distributed: true,
    };
    let limits = Limits {
        memory: run.memory,
        threads: 1,
        tmp: if run.tmp.is_empty() { vec![Grant::detect().tmp.value] } else { run.tmp.clone() },
        compresses_spill: run.compresses_spill,
        checkpoint: None,
        forced_work: run.forced_work,
        meter: Arc::default(),
    };
    let script = parse_script(&run.script)?;
    let session = Session::new(&script, &settings, &limits);
    let (parcels, mut outcome) = (Parcels::receive(input, &session)?, Outcome::default());
    let done = match work {
        Work::Survey { files, options, portions } => session.open(files, options).and_then(|(_, dataset)| {
            let survey = |keep: &mut dyn FnMut(_) -> _| dataset.survey(&portions[id.1], &session.sampling, keep);
            keep_lessons(&folder, Name::Findings(id), survey).map(|lines| outcome.lines = lines)
        }),
        Work::Pass(_) if folder.has_earlier_failure(id) => Err(Error::cancelled()),
        Work::Pass(pass) => {
            let (parcels, discoveries) = (RefCell::new(parcels), Cell::new(0));
            let host = Replay {
                session: &session,
                run,
                folder: &folder,
                id,
                pass,
                parcels,
                discoveries,
                outcome: RefCell::default(),
            };
            let done = plan::compile(&script, &settings, &host).and_then(|plan| host.run(&plan));
            outcome = host.outcome.into_inner();
            done.or_else(|error| if error.signal() == Some(Signal::Shipped) { Ok(()) } else { Err(error) })
        }
    };
    outcome.error = match done {
        Err(error) if error.kind() == ErrorKind::Io || error.signal() == Some(Signal::Damaged) => return Err(error),
        done => done.inspect_err(|_| folder.mark_failed(id)).err(),
    };
    (outcome.notes, outcome.peak_memory) = (notes.lock().clone(), peak_memory());
    outcome.spilled = limits.meter.spilled.load(Relaxed);
    folder.create(Name::Outcome(id), |out| {
        serde_json::to_writer(out, &outcome).map_err(|cause| folder.failure(cause.into()))
    })
}

/// What has come through Spark, in whatever order, and waits in a temporary file.
#[derive(Default)]
struct Parcels {
    file: Option<SpillFile>,
    by_site: HashMap<Site, Vec<(Label, Stretch)>>,
}

impl Parcels {
    fn receive(mut input: Stdin, session: &Session) -> Result<Parcels> {
        let mut parcels = Parcels::default();
        while let Some((site, label, packed)) = frames::read_labelled(&mut input).map_err(broken_pipe)? {
            let file = parcels.file.take().map_or_else(|| SpillFile::create(&session.sampling), Ok)?;
            parcels.by_site.entry(site).or_default().push((label, parcels.file.insert(file).append(&packed)?));
        }
        Ok(parcels)
    }
}

/// Makes the coordinator's plan again, from what that has learned.
struct Replay<'a> {
    session: &'a Session<'a>,
    run: &'a Run,
    folder: &'a Folder,
    id: TaskId,
    pass: &'a Pass,
    parcels: RefCell<Parcels>,
    discoveries: Cell<usize>,
    outcome: RefCell<Outcome>,
}

impl Host for Replay<'_> {
    fn open(&self, files: &[PathBuf], options: &ReadOptions) -> Result<(usize, Arc<Dataset>)> {
        let known = self.session.datasets().len();
        let (input, dataset) = self.session.open(files, options)?;
        if input == known {
            if hash_input(&dataset).ok() != self.run.inputs.get(input).copied() {
                return Err(changed());
            }
            dataset.learn(&mut lessons(self.folder, Name::Lessons(input)), &self.session.sampling, &mut |_| Ok(()))?;
        }
        Ok((input, dataset))
    }

    fn evaluate(&self, ops: &[Op], frame: Frame) -> Result<Frame> {
        self.session.evaluate(ops, frame)
    }

    fn discover(&self, plan: &Plan) -> Result<()> {
        let (discovery, number) = (Discovery::of(plan)?, self.discoveries.replace(self.discoveries.get() + 1));
        if number < self.pass.discoveries { discovery.recall(self.folder, number) } else { self.run(&discovery.plan) }
    }
}

impl Replay<'_> {
    /// Ends with [`Signal::Shipped`] if all has gone well.
    fn run(&self, plan: &Plan) -> Result<()> {
        let Replay { session, pass, folder, id, .. } = *self;
        if hash_plan(plan) != pass.plan {
            return Err(changed());
        }
        let (sites, parcels, mut outcome) = (Sites::of(plan), self.parcels.take(), Outcome::default());
        for (&site, parcels) in &parcels.by_site {
            outcome.received.insert(site, parcels.iter().map(|(label, _)| label.records).sum());
        }
        let task = Task { id, pass, folder, sites, parcels, outcome: outcome.into() };
        let (resources, carries, counts) = (session.resources(plan)?, Carries::default(), Counts::default());
        let inputs = Inputs::new(plan, session.datasets(), Mode::default());
        let mut engine = Engine::new(plan, &resources, &session.settings.notes, inputs, None, &carries, &counts);
        (engine.task, engine.tasks_done) = (Some(&task), (task.sender() * pass.positions).into());
        let done = task.reach_goal(&engine);
        if engine.tasks_done.load(SeqCst) > (task.sender() + 1) * pass.positions {
            return Err(Error::data("one task has too many rows").hint("cut the largest compressed files into several"));
        }
        let tallies = engine.tally_counts();
        drop(engine);
        self.outcome.replace(Outcome { tallies, counts: counts.totals(), ..task.outcome.into_inner() });
        done.and(Err(Error::signalling(Signal::Shipped, "")))
    }
}

/// What the engine asks, in a task, about which rows are its own.
pub(in crate::exec) struct Task<'a> {
    id: TaskId,
    pass: &'a Pass,
    folder: &'a Folder,
    sites: Sites,
    parcels: Parcels,
    outcome: Mutex<Outcome>,
}

impl Task<'_> {
    fn sender(&self) -> u64 {
        self.pass.first_sender + self.id.1 as u64
    }

    fn reach_goal(&self, engine: &Engine) -> Result<()> {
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
