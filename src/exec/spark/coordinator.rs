//! The process that the user started: it makes the plan, submits its jobs and writes its outputs.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use indicatif::HumanBytes;

use super::Spark;
use super::driver::{Driver, Job};
use super::folder::{Folder, Name};
use super::order::{Order, Outcome, Run, VERSION, Work};
use super::parts::Discovery;
use super::stages::Stages;
use crate::data::Frame;
use crate::error::{Error, Result, Signal};
use crate::exec::checkpoint::hash_input;
use crate::exec::limits::Limits;
use crate::exec::outputs::Outputs;
use crate::exec::session::Session;
use crate::format::{Dataset, Portion, ReadOptions};
use crate::io::{Destination, ScratchFolder, scheme};
use crate::plan::op::Op;
use crate::plan::{self, Host, Plan};
use crate::resources::{self, MIB, size_text};

/// The bytes that one task takes on: enough to be worth a task, and few enough to be done again.
const TASK_SIZES: [u64; 2] = [16 * MIB as u64, 256 * MIB as u64];

pub(super) struct Coordinator<'a> {
    pub session: &'a Session<'a>,
    pub folder: Folder,
    pub run: RefCell<Run>,
    driver: RefCell<Driver>,
    /// Of each input.
    pub portions: RefCell<Vec<Vec<Portion>>>,
    pub discoveries: Cell<usize>,
    usage: RefCell<Usage>,
}

#[derive(Default)]
struct Usage {
    jobs: usize,
    tasks: usize,
    shuffled: u64,
    peak_memory: u64,
}

/// Runs the session's script, whose text is `script`. Each task has `memory`, and `tmp` or else its node's folder.
pub(crate) fn run_on_spark(
    session: &Session,
    script: &str,
    spark: &Spark,
    (memory, tmp): (usize, &[PathBuf]),
    result: &Destination,
) -> Result<()> {
    let (settings, limits) = (session.settings, session.limits);
    let embedded = &settings.embedded;
    if !embedded.closures.is_empty() || embedded.receiver.is_some() {
        let error = Error::meta("Rust closures and iterators cannot be sent to Spark");
        return Err(error.hint("use expressions, and write the result to a file"));
    }
    if limits.checkpoint.is_some() {
        return Err(Error::meta("--checkpoint cannot be used with --spark, which retries its own tasks"));
    }
    match Session::new(session.script, settings, limits).compile() {
        Err(error) if error.signal() != Some(Signal::Undiscovered) => return Err(error),
        _ => {}
    }
    let working_folder =
        std::env::current_dir().map_err(|cause| Error::io("cannot find the working folder", &cause))?;
    let scratch = ScratchFolder::create(&working_folder.join(home_of_parts(result)))?;
    let run = Run {
        version: VERSION.to_owned(),
        working_folder,
        shared_folder: scratch.path().to_owned(),
        script: script.to_owned(),
        settings: settings.clone(),
        limits: Limits { memory, threads: 1, tmp: tmp.to_vec(), ..limits.clone() },
        inputs: Vec::new(),
    };
    let driver = {
        let _pass = limits.meter.begin(resources::Work::tasks("start Spark", 1));
        Driver::start(spark, &limits.tmp[0], &settings.notes)?
    };
    let (folder, (portions, discoveries, usage)) = (Folder(scratch.path().to_owned()), Default::default());
    Coordinator { session, folder, run: run.into(), driver: driver.into(), portions, discoveries, usage }.run(result)
}

/// Beside the result, where there is room for it, or else the working folder.
fn home_of_parts(result: &Destination) -> &Path {
    let is_url = |path: &Path| scheme(path).is_some() || !matches!(crate::database::Database::at(path), Ok(None));
    let is_file = |path: &Path| !is_url(path) && !path.starts_with("/dev") && !path.starts_with("/proc");
    match result {
        Destination::Path(path) if is_file(path) => path.parent().unwrap_or(Path::new("")),
        _ => Path::new(""),
    }
}

pub(super) fn to_json(order: &Order) -> Result<String> {
    serde_json::to_string(order).map_err(|cause| Error::meta(format!("the run cannot be sent to Spark: {cause}")))
}

impl Coordinator<'_> {
    fn run(self, result: &Destination) -> Result<()> {
        let (session, notes) = (self.session, &self.session.settings.notes);
        let plan = plan::compile(session.script, session.settings, &self)?;
        let mut outputs = Outputs::new(&session.limits.tmp[0]);
        outputs.open(&plan, result)?;
        let (parts, counts) = Stages::run(&self, &plan)?;
        let Coordinator { folder, usage, run, driver, .. } = self;
        // The cluster is let go while the outputs are put together.
        let mut driver = driver.into_inner();
        driver.release();
        parts.assemble(session, &plan, &folder, &outputs)?;
        plan.tallies.iter().for_each(|tally| tally.say(notes));
        counts.joins_without_matches().for_each(|step| notes.say(format!("nothing matched in `{step}`")));
        session.counts.replace(counts);
        if session.settings.stats {
            let Usage { jobs, tasks, shuffled, peak_memory } = usage.into_inner();
            let (shuffled, peak, share) =
                (HumanBytes(shuffled), HumanBytes(peak_memory), size_text(run.into_inner().limits.memory));
            notes.say(format!("Spark ran {tasks} tasks in {jobs} jobs and shuffled {shuffled}; the largest task took {peak} of {share}"));
        }
        outputs.commit()
    }

    /// How many of `total` bytes each task should have.
    pub fn task_size(&self, total: u64) -> u64 {
        let even = total.div_ceil(self.driver.borrow().slots as u64).clamp(TASK_SIZES[0], TASK_SIZES[1]);
        self.session.limits.forced_work.map_or(even, |work| 16 * work as u64)
    }

    /// Runs a job to its end, and gives its number and the outcomes of its tasks.
    pub fn submit(&self, work: Work, job: Job) -> Result<(usize, Vec<Outcome>)> {
        let (usage, meter) = (&mut *self.usage.borrow_mut(), &self.session.limits.meter);
        let (number, tasks) = (usage.jobs, job.tasks);
        (usage.jobs, usage.tasks) = (number + 1, usage.tasks + tasks);
        let order = to_json(&Order::Work { run: Box::new(self.run.borrow().clone()), job: number, work })?;
        let _pass = meter.begin(resources::Work::tasks(&format!("{} on Spark", job.name), 1));
        self.driver.borrow_mut().ask(&Job { number, order, ..job })?;
        let read = |task| {
            let outcome = serde_json::from_reader(self.folder.open(Name::Outcome((number, task)))?);
            let outcome: Outcome = outcome.map_err(|cause| self.folder.failure(cause.into()))?;
            (usage.shuffled, usage.peak_memory) =
                (usage.shuffled + outcome.sent[2], outcome.peak_memory.max(usage.peak_memory));
            meter.spilled.fetch_add(outcome.spilled, Relaxed);
            Ok(outcome)
        };
        Ok((number, (0..tasks).map(read).collect::<Result<_>>()?))
    }
}

impl Host for Coordinator<'_> {
    fn open(&self, files: &[PathBuf], options: &ReadOptions) -> Result<(usize, Arc<Dataset>)> {
        let (input, dataset) = self.session.open(files, options)?;
        if input == self.portions.borrow().len() {
            self.run.borrow_mut().inputs.push(hash_input(&dataset).map_err(Error::meta)?);
            let portions = self.survey(input, &dataset, files)?;
            self.portions.borrow_mut().push(portions);
        }
        Ok((input, dataset))
    }

    fn evaluate(&self, ops: &[Op], frame: Frame) -> Result<Frame> {
        self.session.evaluate(ops, frame)
    }

    fn discover(&self, plan: &Plan) -> Result<()> {
        let (discovery, number) = (Discovery::of(plan)?, self.discoveries.get());
        let (parts, _) = Stages::run(self, &discovery.plan)?;
        self.discoveries.set(number + 1);
        discovery.learn(&parts, &self.folder, number)
    }
}
