//! Runs one stage: takes it from the checkpoint if it is finished there, and else records it as it goes.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};

use parking_lot::Mutex;

use super::Keeping;
use super::keepers::{Keeper, OutputKeeper, Parts, RunKeeper};
use super::manifest::{Entry, Reach, Record};
use super::stages::{Source, Stage};
use crate::error::Result;
use crate::exec::engine::{Engine, Upstream};
use crate::exec::outputs::File;
use crate::exec::place::Place;
use crate::exec::sink::{Feed, Sink, chain};
use crate::plan::op::{Join, Write};
use crate::sort::Sorter;

/// A stage under way. It stands in the chain just before the stage's sink, where the pass's source finds it.
pub(in crate::exec) struct Filling<'a> {
    pub(super) engine: &'a Engine<'a>,
    keeping: &'a Keeping<'a>,
    stage: &'a Stage,
    keeper: &'a dyn Keeper,
    sink: &'a dyn Sink,
    /// What an earlier run has left. It counts only if the pass's source finds that it can go on from there.
    pub(super) earlier: Option<Record>,
    has_entries: AtomicBool,
    tallies_before: Vec<u64>,
}

impl Sink for Filling<'_> {
    fn feed(&self) -> Box<dyn Feed + '_> {
        self.sink.feed()
    }

    fn next(&self) -> Option<&dyn Sink> {
        Some(self.sink)
    }

    fn filling(&self) -> Option<&Filling<'_>> {
        self.stage.is_divisible.then_some(self)
    }
}

impl Filling<'_> {
    /// The stage that a pass into `sink` fills, if it can be kept an epoch at a time.
    pub fn of(sink: &dyn Sink) -> Option<&Filling<'_>> {
        chain(sink).find_map(|sink| sink.filling())
    }

    pub(super) fn restore(&self, record: &Record) -> Result<()> {
        let Keeping { checkpoint, manifest, .. } = self.keeping;
        checkpoint.has_reused.store(true, Relaxed);
        self.keeper.restore(&mut record.entries.iter().map(|&offset| manifest.lock().work_at(offset)))?;
        self.has_entries.store(true, Relaxed);
        for &(tally, count) in &record.tallies {
            self.engine.plan.tallies.get(tally).inspect(|tally| _ = tally.count.fetch_max(count, Relaxed));
        }
        checkpoint.say(if record.reach == Reach::End { "saves a whole pass" } else { "saves part of a pass" });
        Ok(())
    }

    /// Says that the sink has all the rows up to `reach` and no other. Returns the entry's offset.
    pub(super) fn record(&self, reach: Reach) -> Result<u64> {
        let (folder, stage) = (&self.keeping.checkpoint.folder, self.stage.number);
        let work = self.keeper.save()?;
        let length_of = |number| folder.part(stage, number).metadata().map(|part| part.len());
        let lengths: std::io::Result<_> = (0..self.keeper.file_count()).map(length_of).collect();
        let replaces = if reach == Reach::End { self.stage.replaces.clone() } else { 0..0 };
        let tallies = self.engine.tally_counts().into_iter().enumerate();
        let entry = Entry {
            stage,
            is_first: !self.has_entries.swap(true, Relaxed),
            replaces: replaces.clone(),
            reach,
            work,
            lengths: lengths.map_err(|cause| folder.failure(&cause))?,
            tasks_done: self.engine.tasks_done.load(SeqCst),
            tallies: tallies.filter(|&(tally, count)| count != self.tallies_before[tally]).collect(),
        };
        let offset = self.keeping.manifest.lock().append(entry).map_err(|cause| folder.failure(&cause))?;
        if !replaces.is_empty() {
            folder.remove_stages(|stage| replaces.contains(&stage))?;
        }
        Ok(offset)
    }
}

impl Keeping<'_> {
    fn record_of(&self, stage: &Stage) -> Option<Record> {
        self.manifest.lock().records.get(&stage.number).cloned()
    }

    fn parts(&self, stage: &Stage) -> Parts<'_> {
        Parts { folder: &self.checkpoint.folder, stage: stage.number, are_new: self.record_of(stage).is_none() }
    }
}

impl Engine<'_> {
    /// Runs `upstream` into `sink`, which ends in `sorter`, but for what the checkpoint has of that.
    pub(in crate::exec) fn fill(
        &self,
        place: Place,
        sorter: &Sorter,
        upstream: Upstream,
        sink: &dyn Sink,
    ) -> Result<()> {
        if let Some(task) = self.task {
            return task.fill(place, sorter, upstream, sink);
        }
        let Some((keeping, stage)) = self.stage(place) else {
            sorter.stop_keeping(None);
            return upstream(sink);
        };
        let keeper = RunKeeper::new(sorter, &keeping.parts(stage))?;
        sorter.stop_keeping(self.run_stage(keeping, stage, &keeper, upstream, sink)?);
        Ok(())
    }

    /// The same for a `sink` that writes `file`.
    pub(in crate::exec) fn fill_file(
        &self,
        write: &Write,
        file: &Mutex<File>,
        upstream: Upstream,
        sink: &dyn Sink,
    ) -> Result<()> {
        let found = self.stage(Place::Output(write)).filter(|_| file.lock().output.can_divert());
        let Some((keeping, stage)) = found else { return upstream(sink) };
        let keeper = OutputKeeper::new(file, &keeping.parts(stage), self.resources)?;
        self.run_stage(keeping, stage, &keeper, upstream, sink).map(drop)
    }

    pub(in crate::exec) fn has_finished(&self, place: Place) -> bool {
        self.record(place).is_some_and(|record| record.reach == Reach::End)
            || self.task.is_some_and(|task| task.is_delivered(place))
    }

    /// Whether an earlier run began to sort the join's left side, which is then best carried on.
    pub(in crate::exec) fn has_begun_sorting(&self, join: &Join) -> bool {
        self.record(Place::Left(join)).is_some()
    }

    fn stage(&self, place: Place) -> Option<(&Keeping<'_>, &Stage)> {
        self.keeping.and_then(|keeping| Some((keeping, keeping.stages.get(place)?)))
    }

    fn record(&self, place: Place) -> Option<Record> {
        self.stage(place).and_then(|(keeping, stage)| keeping.record_of(stage))
    }

    pub(in crate::exec) fn tally_counts(&self) -> Vec<u64> {
        self.plan.tallies.iter().map(|tally| tally.count.load(Relaxed)).collect()
    }

    /// Returns the offset of the entry that finished the stage.
    fn run_stage(
        &self,
        keeping: &Keeping,
        stage: &Stage,
        keeper: &dyn Keeper,
        upstream: Upstream,
        sink: &dyn Sink,
    ) -> Result<Option<u64>> {
        let (earlier, tallies_before) = (keeping.record_of(stage), self.tally_counts());
        let filling =
            Filling { engine: self, keeping, stage, keeper, sink, earlier, has_entries: false.into(), tallies_before };
        if let Some(record @ Record { reach: Reach::End, .. }) = &filling.earlier {
            filling.restore(record)?;
            self.pass_over(keeping, &stage.sources);
            return Ok(record.entries.last().copied());
        }
        upstream(&filling)?;
        filling.record(Reach::End).map(Some)
    }

    /// Counts `sources` as read.
    fn pass_over(&self, keeping: &Keeping, sources: &[Source]) {
        let mut pending = sources.to_vec();
        while let Some(source) = pending.pop() {
            match source {
                Source::Input(input) => self.inputs.end_scan(input),
                Source::Store(store) => {
                    let (rows, readings) = &mut *self.stores[store].lock();
                    *readings -= 1;
                    if *readings == 0 && rows.take().is_none() {
                        pending.extend(keeping.stages.sources_of_store(store));
                    }
                }
            }
        }
    }
}
