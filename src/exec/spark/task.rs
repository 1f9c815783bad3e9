//! One task on an executor. Standard input has its order and then its parcels, and standard output takes those it makes.
//!
//! A fault in the data goes into its outcome. Only a fault of the node makes it fail, so that Spark tries it again.

use std::cell::{Cell, RefCell};
use std::io::{self, BufWriter, Stdin};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use parking_lot::Mutex;

use super::folder::{Folder, Name, TaskId};
use super::frames;
use super::order::{Order, Outcome, Pass, Run, Sites, VERSION, Work};
use super::parts::Discovery;
use super::share::{Parcels, Task, broken_pipe, changed};
use super::survey::{keep_lessons, lessons};
use crate::data::Frame;
use crate::error::{Error, ErrorKind, Notes, Result, Signal};
use crate::exec::checkpoint::{hash_input, hash_plan};
use crate::exec::counts::Counts;
use crate::exec::engine::Engine;
use crate::exec::reading::{Inputs, Mode};
use crate::exec::sequenced::Carries;
use crate::exec::session::Session;
use crate::format::{Dataset, ReadOptions};
use crate::lang::parse_script;
use crate::plan::op::Op;
use crate::plan::{self, Host, Plan, Settings};
use crate::resources::{Grant, peak_memory};
use crate::sort::Parcel;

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
    let listener = Arc::new(move |note: &str| said.lock().push(note.to_owned()));
    let (settings, mut limits) = (Settings { notes: Notes::new(listener), ..run.settings.clone() }, run.limits.clone());
    if limits.tmp.is_empty() {
        limits.tmp.push(Grant::detect().tmp.value);
    }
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
