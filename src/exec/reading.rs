//! Passes that read an input, and what has to be known about the inputs' types before a pass that cannot be undone.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::checkpoint::Filling;
use super::engine::Engine;
use super::pass::Worker;
use super::sink::{Sink, Traits, traits};
use crate::data::{SlotSet, Slots};
use crate::error::{Error, Result, Signal};
use crate::format::{Binding, Dataset, Format, Portion, Scan, ScanRequest};
use crate::plan::op::{Op, Start};
use crate::plan::{Plan, Reliance};

/// How one attempt at a plan reads its inputs.
#[derive(Clone, Copy, Default)]
pub(super) struct Mode {
    /// This input goes on from the chunk that contradicted the attempt before.
    pub resumed: Option<usize>,
    /// Another run will follow, so pipes are kept.
    pub is_trial: bool,
    /// A trial has read all that this attempt will, and found the types to hold.
    pub is_rehearsed: bool,
}

/// The scan that contradicted the plan.
#[derive(Clone, Copy)]
pub(super) struct Culprit {
    pub input: usize,
    pub can_resume: bool,
    /// `head` may never need the rest of the input.
    pub may_stop: bool,
}

pub(super) struct Inputs {
    datasets: Vec<Arc<Dataset>>,
    mode: Mode,
    /// How many scans of each input have yet to end.
    scans: Vec<AtomicUsize>,
    pub culprit: Mutex<Option<Culprit>>,
}

impl Inputs {
    pub fn new(plan: &Plan, datasets: Vec<Arc<Dataset>>, mode: Mode) -> Inputs {
        let scans: Vec<AtomicUsize> = datasets.iter().map(|_| AtomicUsize::new(0)).collect();
        plan.visit(
            &mut |start| {
                if let Start::Scan { input, .. } = start {
                    scans[*input].fetch_add(1, Relaxed);
                }
            },
            &mut |_| {},
        );
        Inputs { datasets, mode, scans, culprit: Mutex::default() }
    }

    /// For a reading that the plan does not show.
    pub fn add_scan(&self, input: usize) {
        self.scans[input].fetch_add(1, Relaxed);
    }

    pub fn is_plain_table(&self, input: usize) -> bool {
        self.datasets[input].is_plain_table()
    }

    pub fn end_scan(&self, input: usize) {
        self.scans[input].fetch_sub(1, Relaxed);
    }
}

/// Infers the types of a whole input, and tells whether they have changed.
pub(super) fn settle(dataset: &Dataset, resources: &Arc<crate::resources::Resources>) -> Result<bool> {
    let types = || {
        let mut shape = dataset.bind(0, &mut Slots::default()).shape;
        shape.set_optional(false);
        shape.to_type()
    };
    let before = types();
    dataset.settle(resources)?;
    Ok(types() != before)
}

/// Whether the plan is one streaming pass over `input` that could be left at any chunk and taken up by another plan.
fn can_resume(plan: &Plan, input: usize) -> bool {
    let is_restartable = |op: &Op| !matches!(op, Op::Write(_) | Op::Scan(_));
    let goes_on = |op: &Op| match op {
        Op::Scan(scan) => scan.inputs.is_empty(),
        // The next plan's encoder would lack the rows that this one holds.
        Op::Write(write) => !write.encoder().is_some_and(|encoder| encoder.has_state()),
        Op::Join(join) => {
            let (mut reads_input, mut is_pure) = (false, true);
            let mut start =
                |start: &Start| reads_input |= matches!(start, Start::Scan { input: read, .. } if *read == input);
            join.right.visit(&mut start, &mut |op| is_pure &= is_restartable(op));
            !join.keeps_right() && !reads_input && is_pure
        }
        _ => !op.is_wide(),
    };
    let [stream] = &plan.outputs[..] else { return false };
    plan.stores.is_empty()
        && matches!(stream.start, Start::Scan { input: read, .. } if read == input)
        && stream.ops.iter().all(goes_on)
}

impl Engine<'_> {
    /// Whether the rest of an input could call for another plan.
    fn is_doubtful(&self, input: usize, least: Reliance) -> bool {
        let dataset = &self.inputs.datasets[input];
        dataset.watches_every_key() || (!dataset.is_settled() && !self.plan.reliances.columns(input, least).is_empty())
    }

    /// Whether it could call for one that writes the earlier rows otherwise.
    fn could_change_rows(&self, input: usize) -> bool {
        if !self.inputs.datasets[input].watches_every_key() {
            return self.is_doubtful(input, Reliance::Markers);
        }
        self.plan.needs_all_keys
            || self.plan.has_op(|op| matches!(op, Op::Write(write) if !write.format.is_some_and(Format::is_json)))
    }

    fn make_sure_of(&self, input: usize, traits: Traits) -> Result<()> {
        match self.inputs.mode {
            Mode { is_rehearsed: true, .. } | Mode { is_trial: true, .. } => Ok(()),
            // `head` may never need the rest of the input, which may have no end.
            _ if traits.may_stop => Err(Error::signalling(Signal::Rehearse, "")),
            _ if settle(&self.inputs.datasets[input], self.resources)? => Err(Error::signalling(Signal::Replan, "")),
            _ => Ok(()),
        }
    }

    /// Settles the inputs that are still to be read, except `own`.
    fn make_sure_of_others(&self, own: Option<usize>, traits: Traits) -> Result<()> {
        let is_ahead = |&input: &usize| self.inputs.scans[input].load(Relaxed) > usize::from(Some(input) == own);
        let mut ahead =
            (0..self.inputs.datasets.len()).filter(is_ahead).filter(|&input| self.is_doubtful(input, Reliance::Parsed));
        ahead.try_for_each(|input| self.make_sure_of(input, traits))
    }

    /// Called before a pass that reads no input.
    pub(super) fn prepare_exposure(&self, traits: Traits) -> Result<()> {
        if traits.is_exposed { self.make_sure_of_others(None, traits) } else { Ok(()) }
    }

    pub(super) fn read(
        &self,
        input: usize,
        binding: &Binding,
        live: &SlotSet,
        portion: Option<&Portion>,
        sink: &dyn Sink,
    ) -> Result<()> {
        let (Inputs { datasets, mode, scans, .. }, traits) = (&self.inputs, traits(sink));
        let (dataset, can_resume) =
            (&datasets[input], can_resume(self.plan, input) && !traits.is_held && !traits.is_rereading);
        let is_doubtful = !traits.is_rereading && self.is_doubtful(input, Reliance::Parsed);
        let keep =
            mode.is_trial || scans[input].load(Relaxed) > 1 || (is_doubtful && !(can_resume && dataset.is_endless()));
        if traits.is_exposed || (dataset.is_pipe() && !keep) {
            self.make_sure_of_others(Some(input), traits)?;
        }
        if let Some(parts) = dataset.parts(binding, live, portion, traits.is_sequenced, self.resources) {
            let _pass = self.begin_scan(dataset, false, sink);
            let run_task = |(): &mut (), worker: &mut Worker| {
                let Some((task, part)) = parts.next() else { return Ok(false) };
                worker.start(task);
                parts.read(part?, |frame, is_last| worker.push(frame, is_last, None)).map(|()| true)
            };
            return self.pass(sink, run_task).map(|()| self.inputs.end_scan(input)).map_err(|(_, error)| error);
        }
        // A pipe that streams is not held back: it goes on where it can, and else it stops.
        if traits.is_exposed && is_doubtful && (!can_resume || (self.could_change_rows(input) && !dataset.is_endless()))
        {
            self.make_sure_of(input, traits)?;
        }
        // With a pipe in the run, it may be too late to start over by the time that a kernel reads the cell.
        let checks_all = datasets.iter().any(|other| other.is_pipe()) && !dataset.is_pipe();
        let checked = self.plan.reliances.columns(input, if checks_all { Reliance::Parsed } else { Reliance::Value });
        let request =
            ScanRequest { binding, live, checked: &checked, portion, keep, resume: mode.resumed == Some(input) };
        let open = || dataset.scan(request, self.resources);
        let pass = self.begin_scan(dataset, mode.resumed == Some(input), sink);
        let run = |scan: &Scan, first: u64, goes_on: &(dyn Fn() -> bool + Sync)| {
            let run_task = |(): &mut (), worker: &mut Worker| {
                let Some((task, frame)) = goes_on().then(|| scan.next()).flatten() else { return Ok(false) };
                worker.start(task - first);
                worker.push(frame?, true, None).map(|()| true)
            };
            self.pass(sink, run_task).map_err(|(task, error)| {
                if error.signal() == Some(Signal::Contradiction) {
                    *self.inputs.culprit.lock() = Some(Culprit { input, can_resume, may_stop: traits.may_stop });
                    *self.counts.stopped_at.lock() = (first + task, pass.progress.done());
                }
                match error.row() {
                    Some(origin) => error.within(scan.place(first + task, origin as u64)),
                    None => error,
                }
            })
        };
        match Filling::of(sink) {
            Some(filling) => filling.scan(input, &open, &run)?,
            None => run(&open()?, 0, &|| true)?,
        }
        self.inputs.end_scan(input);
        Ok(())
    }
}
