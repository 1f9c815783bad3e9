//! One run of a script, from its inputs' samples to its committed outputs.
//!
//! A plan is made for the types of the samples. When the rest of an input contradicts them, the plan is made again, and
//! the run goes on from that chunk if the rows before would have come out the same, or else starts over.

use std::cell::{Cell, OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::checkpoint::{Checkpoint, Request};
use super::counts::Counts;
use super::engine::Engine;
use super::limits::Limits;
use super::nested::{Sides, apply_all};
use super::outputs::Outputs;
use super::reading::{Culprit, Inputs, Mode, settle};
use super::sequenced::Carries;
use crate::data::{Frame, Kind};
use crate::database::Database;
use crate::error::{Error, Result, Signal};
use crate::format::{Change, Dataset, ReadOptions, locations};
use crate::io::{Destination, Location, scheme};
use crate::lang::ast::Script;
use crate::plan::op::Op;
use crate::plan::{self, Host, Plan, Reliance, Settings};
use crate::resources::Resources;

struct Input {
    files: Vec<PathBuf>,
    options: ReadOptions,
    dataset: Arc<Dataset>,
}

pub(crate) struct Session<'a> {
    pub(super) script: &'a Script,
    pub(super) settings: &'a Settings,
    pub limits: &'a Limits,
    /// For the samples, before the plan says what else needs memory.
    pub(super) sampling: Arc<Resources>,
    inputs: RefCell<Vec<Input>>,
    may_discover: Cell<bool>,
    culprit: Cell<Option<Culprit>>,
    checkpoint: OnceCell<Checkpoint>,
    pub counts: RefCell<Counts>,
    /// Those of the latest attempt.
    pub threads: Cell<usize>,
}

impl Host for Session<'_> {
    fn open(&self, files: &[PathBuf], options: &ReadOptions) -> Result<(usize, Arc<Dataset>)> {
        let mut inputs = self.inputs.borrow_mut();
        let is_stdin = |files: &[PathBuf]| files.is_empty() || files.iter().any(|file| file.as_os_str() == "-");
        let is_same = |input: &Input| {
            input.files == files || (input.files.len() + files.len() == 1 && is_stdin(files) && is_stdin(&input.files))
        };
        if let Some(number) = inputs.iter().position(|input| is_same(input) && input.options == *options) {
            return Ok((number, Arc::clone(&inputs[number].dataset)));
        }
        if let Some(used) = inputs.iter().find(|input| {
            input.dataset.has_named_pipe() && (is_same(input) || is_stdin(files) && is_stdin(&input.files))
        }) {
            return Err(Error::meta(format!("{} is a pipe, so it cannot be read in two ways", used.dataset.name())));
        }
        let embedded = files.first().and_then(|file| self.settings.embedded.inputs.get(file));
        let (resources, notes) = (&self.sampling, &self.settings.notes);
        let database = if let [url] = files { Database::at(url)? } else { None };
        let is_shared =
            embedded.is_none() && database.is_none() && !is_stdin(files) && files.iter().all(|file| is_shareable(file));
        if self.settings.is_distributed && !is_shared {
            let names: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
            return Err(not_shared(if is_stdin(files) { "standard input".to_owned() } else { names.join(", ") }));
        }
        let dataset = Arc::new(match (embedded, database) {
            (Some(location), _) => Dataset::open(vec![Location::clone(location)], options, resources, notes)?,
            (None, Some(database)) => Dataset::of_rows(database.read(options)?, options, resources, notes)?,
            _ => Dataset::open(locations(files)?, options, resources, notes)?,
        });
        if self.settings.is_distributed && dataset.is_pipe() {
            return Err(not_shared(dataset.name()));
        }
        inputs.push(Input { files: files.to_vec(), options: options.clone(), dataset: Arc::clone(&dataset) });
        Ok((inputs.len() - 1, dataset))
    }

    fn evaluate(&self, ops: &[Op], frame: Frame) -> Result<Frame> {
        apply_all(ops, frame, None, &Sides::default())
    }

    fn discover(&self, plan: &Plan) -> Result<()> {
        if !self.may_discover.get() {
            return Err(Error::signalling(Signal::Undiscovered, "this step's keys come from the data"));
        }
        self.attempt(plan, None, &Carries::default(), Mode { is_trial: true, ..Mode::default() })
    }
}

impl<'a> Session<'a> {
    pub fn new(script: &'a Script, settings: &'a Settings, limits: &'a Limits) -> Self {
        let sampling = Arc::new(limits.resources((0, 0), 0));
        Session {
            script,
            settings,
            limits,
            sampling,
            inputs: RefCell::default(),
            may_discover: Cell::new(false),
            culprit: Cell::default(),
            checkpoint: OnceCell::new(),
            counts: RefCell::default(),
            threads: Cell::default(),
        }
    }

    pub(super) fn datasets(&self) -> Vec<Arc<Dataset>> {
        self.inputs.borrow().iter().map(|input| Arc::clone(&input.dataset)).collect()
    }

    pub fn input_name(&self, input: usize) -> String {
        self.datasets()[input].name()
    }

    pub fn resources(&self, plan: &Plan) -> Result<Arc<Resources>> {
        self.limits.share_out(plan, &self.datasets())
    }

    /// The meta phase. It stops at a step whose keys come from the data, unless the session is running.
    pub fn compile(&self) -> Result<Plan> {
        loop {
            let error = match plan::compile(self.script, self.settings, self) {
                Ok(plan) => return Ok(plan),
                Err(error) => error,
            };
            let has_changed = match (error.signal(), self.culprit.take()) {
                (Some(Signal::Contradiction), Some(culprit)) => {
                    self.datasets()[culprit.input].settle(&self.sampling).map(|()| true)?
                }
                // A typo should not have to wait for the end of a pipe.
                (Some(Signal::UnknownField), _) => {
                    let is_typo = error.hints().iter().any(|hint| hint.starts_with("did you mean"));
                    self.settle_where(|_, dataset| dataset.has_open_schema() && !(dataset.is_pipe() && is_typo))?
                }
                (Some(Signal::Incomparable), _) => self.settle_where(|_, dataset| !dataset.is_endless())?,
                _ => false,
            };
            if !has_changed {
                return Err(error);
            }
        }
    }

    /// Tells whether any types have changed.
    fn settle_where(&self, is_wanted: impl Fn(usize, &Dataset) -> bool) -> Result<bool> {
        let mut has_changed = false;
        for (input, dataset) in self.datasets().iter().enumerate() {
            has_changed |= is_wanted(input, dataset) && dataset.is_replayable() && settle(dataset, &self.sampling)?;
        }
        Ok(has_changed)
    }

    fn attempt(&self, plan: &Plan, outputs: Option<&Outputs>, carries: &Carries, mode: Mode) -> Result<()> {
        let resources = self.resources(plan)?;
        self.threads.set(resources.threads);
        let counts = outputs.map_or_else(Counts::default, |_| self.counts.take().next(mode.resumed.is_some()));
        let request = Request { script: self.script, settings: self.settings };
        // A plan that takes over from another in mid-stream has not made all of its output.
        let keeping = match self.checkpoint.get().filter(|_| !mode.is_trial && mode.resumed.is_none()) {
            Some(checkpoint) => checkpoint.attach(&request, plan, &self.datasets(), &resources)?,
            None => None,
        };
        let engine = Engine::new(
            plan,
            &resources,
            &self.settings.notes,
            Inputs::new(plan, self.datasets(), mode),
            outputs,
            carries,
            &counts,
        )
        .keeping(keeping.as_ref());
        let outcome = engine.run();
        self.culprit.set(*engine.inputs.culprit.lock());
        drop(engine);
        if outputs.is_some() {
            self.counts.replace(counts);
        }
        outcome
    }

    pub fn run(&self, result: &Destination) -> Result<()> {
        if let Some(folder) = &self.limits.checkpoint {
            _ = self.checkpoint.set(Checkpoint::open(folder, &self.settings.notes)?);
        }
        self.may_discover.set(true);
        let (mut outputs, mut carries, mut mode) =
            (Outputs::new(&self.limits.tmp[0]), Carries::default(), Mode::default());
        // What made the run resume, in case the new plan turns out not to fit what has been written.
        let mut contradiction = None;
        loop {
            let plan = self.compile().map_err(|error| explained(error, contradiction.as_ref()))?;
            let fits = outputs.open(&plan, result)?;
            let error = match contradiction.take() {
                Some(error) if !fits => {
                    self.start_over(&mut outputs, None, error)?;
                    (carries, mode) = Default::default();
                    continue;
                }
                _ => match self.attempt(&plan, (!mode.is_trial).then_some(&outputs), &carries, mode) {
                    Ok(()) if mode.is_trial => {
                        mode = Mode { is_rehearsed: true, ..Mode::default() };
                        continue;
                    }
                    Ok(()) => {
                        plan.tallies.iter().for_each(|tally| tally.say(&self.settings.notes));
                        self.datasets().iter().for_each(|dataset| dataset.close());
                        return outputs
                            .commit()
                            .map(|()| self.checkpoint.get().into_iter().for_each(Checkpoint::remove));
                    }
                    Err(error) => error,
                },
            };
            let reached = std::mem::take(&mut carries).reached.into_inner();
            mode.resumed = None;
            match (error.signal(), self.culprit.take()) {
                (Some(Signal::Replan), _) => self.start_over(&mut outputs, None, error)?,
                (Some(Signal::Rehearse), _) => {
                    self.start_over(&mut outputs, None, error)?;
                    mode.is_trial = true;
                }
                (Some(Signal::Contradiction), Some(Culprit { input, can_resume, may_stop })) => {
                    let changes = self.datasets()[input].widen()?;
                    if can_resume && !mode.is_trial && changes.iter().all(|change| is_harmless(change, &plan, input)) {
                        (carries.starting, mode.resumed) = (reached, Some(input));
                    } else {
                        self.start_over(&mut outputs, (!may_stop).then_some(input), error.clone())?;
                    }
                    contradiction = Some(error);
                }
                (Some(Signal::NoNumber), _) if self.can_start_over(&outputs) => {
                    let is_parsed = |input, _: &Dataset| !plan.reliances.columns(input, Reliance::Parsed).is_empty();
                    if !self.settle_where(is_parsed)? {
                        return Err(error);
                    }
                    outputs.retract();
                    contradiction = Some(error);
                }
                (Some(Signal::Damaged), _) if self.checkpoint.get().map_or(Ok(false), Checkpoint::give_up)? => {
                    if !self.can_start_over(&outputs) {
                        return Err(error.hint("rows have been passed on, so run the command again"));
                    }
                    outputs.retract();
                }
                _ => return Err(error),
            }
        }
    }

    fn can_start_over(&self, outputs: &Outputs) -> bool {
        !outputs.has_handed_on() && self.datasets().iter().all(|dataset| dataset.is_replayable())
    }

    /// Gives `error` back if that cannot be done. The `culprit` is settled, so that it is the cause only once.
    fn start_over(&self, outputs: &mut Outputs, culprit: Option<usize>, error: Error) -> Result<()> {
        if !self.can_start_over(outputs) {
            return Err(error.hint("this would change rows that have been passed on, and a pipe cannot be read again"));
        }
        outputs.retract();
        self.settle_where(|input, _| Some(input) == culprit).map(drop)
    }
}

/// Whether another process would find the same bytes under this path. It may be a glob, or not be there at all.
fn is_shareable(path: &Path) -> bool {
    let is_pipe = path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
    let is_descriptor = path.starts_with("/dev/stdin") || path.starts_with("/dev/fd");
    scheme(path).is_none_or(|scheme| scheme == "file") && !is_pipe && !is_descriptor
}

fn not_shared(name: String) -> Error {
    Error::meta(format!("{name} cannot be read on Spark"))
        .hint("save it as TSV, JSONL or Parquet in a folder that all nodes see")
}

/// A meta error that only a late value has brought on says where that value is.
fn explained(error: Error, contradiction: Option<&Error>) -> Error {
    contradiction.into_iter().fold(error, |error, cause| error.hint(cause.message()))
}

/// Whether the rows before the change would have come out the same with it.
fn is_harmless(change: &Change, plan: &Plan, input: usize) -> bool {
    match change {
        Change::Column { column, from: Kind::Int, to: Kind::Float, .. } => {
            !plan.reliances.spelled_keys.iter().any(|key| (key.input, key.column) == (input, *column))
        }
        Change::Column { column, from, to, saw_marker } => {
            let relies = |least| plan.reliances.columns(input, least).contains(column);
            let least_upset =
                if matches!(from, Kind::Date | Kind::Datetime) { Reliance::Kind } else { Reliance::Quoting };
            *to != Kind::Text
                || !relies(Reliance::Markers)
                || (!saw_marker && (*from == Kind::Unknown || !relies(least_upset)))
        }
        Change::JsonKey | Change::JsonKind => !plan.needs_all_keys,
        Change::Structure => false,
    }
}
