//! The first reading of an input, which fixes its types and its portions for all later ones.
//!
//! A file is cut at line feeds on trust. The task before a cut tells whether a record ends there, as one inside quotes
//! does not. Cuts that fail are dropped, and the portions that have changed are read again.

use super::coordinator::Coordinator;
use super::driver::Job;
use super::folder::{Folder, Name, TaskId};
use super::frames;
use super::order::{Outcome, Work};
use crate::error::{Error, Result, Signal};
use crate::format::{Dataset, Lesson, Portion};
use crate::resources::KIB;
use std::path::PathBuf;

/// A file's format and header are recognised within its first portion.
const LEAST_PORTION: u64 = 256 * KIB as u64;
/// After this many, a file with a cut that still fails is read whole.
const ROUNDS: usize = 2;

type Surveyed = (Portion, Option<(TaskId, Outcome)>);

impl Coordinator<'_> {
    pub(super) fn survey(&self, input: usize, dataset: &Dataset, files: &[PathBuf]) -> Result<Vec<Portion>> {
        let portions = dataset.portions(self.task_size(dataset.stored_size().unwrap_or(0)).max(LEAST_PORTION))?;
        let is_certain =
            dataset.is_settled() && (dataset.is_typed() || portions.iter().all(|portion| portion.end.is_none()));
        let mut surveyed: Vec<Surveyed> = portions.into_iter().map(|portion| (portion, None)).collect();
        for round in (1..).take_while(|_| !is_certain) {
            let pending: Vec<&mut Surveyed> = surveyed.iter_mut().filter(|(_, done)| done.is_none()).collect();
            if pending.is_empty() {
                break;
            }
            // Until the lines are counted, an offset does as a number that rises through the file.
            let portions =
                pending.iter().map(|(portion, _)| Portion { lines_before: portion.start, ..portion.clone() });
            let (files, options) = (files.to_vec(), Box::new(dataset.sources().1.clone()));
            let job =
                Job { name: format!("infer the types of {}", dataset.name()), tasks: pending.len(), ..Job::default() };
            let (job, outcomes) = self.submit(Work::Survey { files, options, portions: portions.collect() }, job)?;
            for (task, (entry, outcome)) in pending.into_iter().zip(outcomes).enumerate() {
                entry.1 = Some(((job, task), outcome));
            }
            surveyed = without_false_cuts(surveyed, round >= ROUNDS);
        }
        let (mut portions, mut findings, mut lines) = (Vec::new(), Vec::new(), 0);
        for (mut portion, done) in surveyed {
            portion.lines_before = if portion.start == 0 { 0 } else { lines };
            if let Some((task, outcome)) = done {
                if let Some(error) = outcome.error {
                    // Only now can the message have its line.
                    return dataset.survey(&portion, &self.session.sampling, &mut |_| Ok(())).and(Err(error));
                }
                lines = outcome.lines - portion.start + portion.lines_before;
                findings.push((task, portion.clone()));
            }
            portions.push(portion);
        }
        self.learn(input, dataset, &findings).map(|()| portions)
    }

    /// Takes in what the tasks have found, and leaves for later tasks what of it was news.
    fn learn(&self, input: usize, dataset: &Dataset, findings: &[(TaskId, Portion)]) -> Result<()> {
        let folder = &self.folder;
        let mut found = findings.iter().flat_map(|(task, portion)| {
            let placed = |mut lesson: Lesson| {
                lesson.first_line = lesson.first_line - portion.start + portion.lines_before;
                lesson
            };
            lessons(folder, Name::Findings(*task)).map(move |lesson| lesson.map(placed))
        });
        keep_lessons(folder, Name::Lessons(input), |keep| dataset.learn(&mut found, &self.session.sampling, keep))
    }
}

/// Joins each portion that does not end with a record to the next, or else makes its file one portion.
fn without_false_cuts(surveyed: Vec<Surveyed>, is_last_round: bool) -> Vec<Surveyed> {
    let has_failed = |(_, done): &Surveyed| {
        done.as_ref().and_then(|(_, outcome)| outcome.error.as_ref()?.signal()) == Some(Signal::NoSeam)
    };
    let mut kept: Vec<Surveyed> = Vec::new();
    for entry in surveyed {
        match kept.last_mut() {
            Some((before, done)) if entry.0.start > 0 && before.end.is_none() => *done = None,
            Some(before) if entry.0.start > 0 && has_failed(before) => {
                *before = (Portion { end: entry.0.end.filter(|_| !is_last_round), ..before.0.clone() }, None)
            }
            _ => kept.push(entry),
        }
    }
    kept
}

pub(super) fn keep_lessons<T>(
    folder: &Folder,
    name: Name,
    learn: impl FnOnce(&mut dyn FnMut(Lesson) -> Result<()>) -> Result<T>,
) -> Result<T> {
    folder.create(name, |out| {
        let mut keep = |lesson: Lesson| {
            frames::write_labelled(out, 0, &lesson, &lesson.bytes).map_err(|cause| folder.failure(cause))
        };
        let learned = learn(&mut keep)?;
        frames::end(out).map(|()| learned).map_err(|cause| folder.failure(cause))
    })
}

pub(super) fn lessons(folder: &Folder, name: Name) -> impl Iterator<Item = Result<Lesson>> {
    let mut file = folder.open(name);
    std::iter::from_fn(move || {
        let read = |file| frames::read_labelled::<Lesson>(file).map_err(|cause| folder.failure(cause));
        let found = file.as_mut().map_err(|error| Error::clone(error)).and_then(read).transpose()?;
        Some(found.map(|(_, mut lesson, bytes)| {
            lesson.bytes = bytes;
            lesson
        }))
    })
}
