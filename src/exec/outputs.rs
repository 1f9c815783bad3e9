//! A run's outputs. They stay open when it starts over or resumes, and get their names together at its end.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::{Error, Result, Signal};
use crate::format::Encoder;
use crate::io::{Compression, Destination, Finished, Folders, Job, Output, uninterrupted};
use crate::plan::Plan;
use crate::plan::op::{Op, Target};

/// An output, with what goes around its rows.
pub(super) struct File {
    pub output: Output,
    pub encoder: Arc<dyn Encoder>,
    pub may_be_shown: bool,
    /// The header, once it has been written. That waits for the first row, so a run that fails early writes nothing.
    pub header: Option<Vec<u8>>,
}

impl File {
    pub fn create(destination: Destination, compression: Compression, encoder: &Arc<dyn Encoder>) -> Result<File> {
        let (may_be_shown, encoder) = (super::watching::may_be_shown(&destination), Arc::clone(encoder));
        Ok(File { output: Output::create(destination, compression)?, encoder, may_be_shown, header: None })
    }

    pub fn is_retractable(&self) -> bool {
        self.output.is_retractable()
    }

    pub fn failure(&self) -> Option<Error> {
        self.output.failure().cloned()
    }

    /// Gives encoded rows the next place in the output.
    pub fn append(&mut self, mut rows: Vec<u8>) -> Job {
        if self.header.is_none() && !rows.is_empty() {
            let header = self.header.insert(self.encoder.header());
            rows.splice(..self.encoder.joint().len(), header.iter().copied());
        }
        self.output.append(rows)
    }

    pub fn finish(self) -> Result<Finished> {
        let header = if self.header.is_none() { self.encoder.header() } else { Vec::new() };
        let completed = self.output.append([header, self.encoder.footer(self.header.is_some())].concat()).complete();
        // Where an earlier write has failed, that is the error to report.
        self.output.finish().and_then(|finished| completed.map(|_| finished))
    }
}

#[derive(Default)]
pub(super) struct Outputs {
    files: Vec<(Target, Mutex<File>)>,
    /// The files that are written one for each value. They are dropped before the folders that were made for them.
    pub finished: Mutex<Vec<Finished>>,
    pub folders: Mutex<Folders>,
}

impl Outputs {
    /// Opens what `plan` writes, so that a path that cannot be written fails before the work is done.
    /// False if an output that has rows already would now need another header.
    pub fn open(&mut self, plan: &Plan, result: &Destination) -> Result<bool> {
        let mut writes = Vec::new();
        plan.visit(&mut |_| {}, &mut |op| writes.extend(if let Op::Write(write) = op { Some(write) } else { None }));
        for write in writes {
            if let Some(file) = self.get(&write.target) {
                let mut file = file.lock();
                file.encoder = Arc::clone(&write.encoder);
                if write.format != crate::format::Format::Table
                    && file.header.as_ref().is_some_and(|header| *header != write.encoder.header())
                {
                    return Ok(false);
                }
                continue;
            }
            let destination = match &write.target {
                Target::Result => result.clone(),
                Target::File(path) => Destination::Path(path.clone()),
                Target::Files(_) => continue,
            };
            self.files.push((
                write.target.clone(),
                Mutex::new(File::create(destination, write.compression, &write.encoder)?),
            ));
        }
        Ok(true)
    }

    pub fn get(&self, target: &Target) -> Option<&Mutex<File>> {
        self.files.iter().find(|(known, _)| known == target).map(|(_, file)| file)
    }

    /// Whether anyone may have seen a byte.
    pub fn has_handed_on(&self) -> bool {
        self.files.iter().map(|(_, file)| file.lock()).any(|file| file.header.is_some() && !file.is_retractable())
    }

    /// Takes back all that has been written, none of which has been handed on.
    pub fn retract(&mut self) {
        self.files.retain(|(_, file)| !file.lock().is_retractable());
        self.finished.get_mut().clear();
    }

    pub fn commit(self) -> Result<()> {
        let mut finished = std::mem::take(&mut *self.finished.lock());
        for (_, file) in self.files {
            match file.into_inner().finish() {
                Err(error) if error.signal() == Some(Signal::ClosedPipe) => {}
                other => finished.push(other?),
            }
        }
        uninterrupted(finished.len(), || {
            finished.into_iter().try_for_each(Finished::commit).map(|()| self.folders.into_inner().keep())
        })
    }
}
