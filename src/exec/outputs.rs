//! A run's outputs. They stay open when it starts over or resumes, and get their names together at its end.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::loading::Loaded;
use crate::error::{Error, Result, Signal};
use crate::format::{Encoder, Format, LateZones, Loader, Loading};
use crate::io::{Compression, Destination, Finished, Folders, Job, Output, local_path, scheme, uninterrupted};
use crate::plan::Plan;
use crate::plan::op::{Op, Target, Writer};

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

pub(super) struct Outputs {
    files: Vec<(Target, Mutex<File>)>,
    loaded: Vec<(Target, Loaded)>,
    /// The files that are written one for each value. They are dropped before the folders that were made for them.
    finished: Mutex<Vec<Finished>>,
    folders: Mutex<Folders>,
    tmp: PathBuf,
    late_zones: LateZones,
}

impl Outputs {
    pub fn new(tmp: &Path) -> Outputs {
        let (finished, folders, late_zones) = Default::default();
        Outputs { files: Vec::new(), loaded: Vec::new(), finished, folders, tmp: tmp.to_owned(), late_zones }
    }

    pub fn loader(
        &self,
        loading: &dyn Loading,
        destination: Destination,
        compression: Compression,
    ) -> Result<Box<dyn Loader>> {
        let zones = self.late_zones.zones_of(destination.name());
        loading.open(destination, compression, &self.tmp, zones)
    }

    fn destination(&self, path: &Path) -> Result<Destination> {
        Ok(match scheme(path).as_deref() {
            Some("s3") => Destination::Object { url: path.to_string_lossy().into_owned(), tmp: self.tmp.clone() },
            _ => Destination::Path(local_path(path)?),
        })
    }

    /// For one of the files that are written one for each value.
    pub fn in_new_folders(&self, path: &Path) -> Result<Destination> {
        let destination = self.destination(path)?;
        if let Destination::Path(path) = &destination {
            self.folders.lock().create_for(path)?;
        }
        Ok(destination)
    }

    /// Keeps such a file until the commit.
    pub fn set_aside(&self, mut finished: Finished) -> Result<()> {
        finished.park().map(|()| self.finished.lock().push(finished))
    }

    /// Opens what `plan` writes, so that a path that cannot be written fails before the work is done.
    /// False if an output that has rows already would now need another header.
    pub fn open(&mut self, plan: &Plan, result: &Destination) -> Result<bool> {
        let mut writes = Vec::new();
        plan.visit(&mut |_| {}, &mut |op| writes.extend(if let Op::Write(write) = op { Some(write) } else { None }));
        for write in writes {
            let destination = match (&write.target, result) {
                (Target::File(path), _) | (Target::Result, Destination::Path(path)) => self.destination(path)?,
                (Target::Result, _) => result.clone(),
                (Target::Files(_), _) => continue,
            };
            let target = write.target.clone();
            match (&write.writer, self.get(&target)) {
                (Writer::Bytes(encoder), Some(file)) => {
                    let mut file = file.lock();
                    file.encoder = Arc::clone(encoder);
                    if write.format != Some(Format::Table)
                        && file.header.as_ref().is_some_and(|header| *header != encoder.header())
                    {
                        return Ok(false);
                    }
                }
                (Writer::Bytes(encoder), None) => {
                    self.files.push((target, Mutex::new(File::create(destination, write.compression, encoder)?)));
                }
                (Writer::Rows(_), _) if self.loaded(&target).is_some_and(|loaded| loaded.has_rows.load(Relaxed)) => {
                    return Ok(false);
                }
                (Writer::Rows(loading), _) => {
                    // The new one comes first, or a FIFO's reader would see its end.
                    let loaded = Loaded {
                        loader: self.loader(&**loading, destination, write.compression)?,
                        has_rows: false.into(),
                    };
                    self.loaded.retain(|(known, _)| *known != target);
                    self.loaded.push((target, loaded));
                }
            }
        }
        Ok(true)
    }

    pub fn loaded(&self, target: &Target) -> Option<&Loaded> {
        self.loaded.iter().find(|(known, _)| known == target).map(|(_, loaded)| loaded)
    }

    pub fn get(&self, target: &Target) -> Option<&Mutex<File>> {
        self.files.iter().find(|(known, _)| known == target).map(|(_, file)| file)
    }

    /// Whether anyone may have seen a byte.
    pub fn has_handed_on(&self) -> bool {
        self.files.iter().map(|(_, file)| file.lock()).any(|file| file.header.is_some() && !file.is_retractable())
            || self.loaded.iter().any(|(_, loaded)| loaded.has_rows.load(Relaxed) && !loaded.loader.is_retractable())
    }

    /// Takes back all that has been written, none of which has been handed on.
    pub fn retract(&mut self) {
        self.files.retain(|(_, file)| !file.lock().is_retractable());
        self.loaded.retain(|(_, loaded)| !loaded.loader.is_retractable());
        self.finished.get_mut().clear();
    }

    pub fn commit(self) -> Result<()> {
        let mut finished = std::mem::take(&mut *self.finished.lock());
        let files = self.files.into_iter().map(|(_, file)| file.into_inner().finish());
        for outcome in files.chain(self.loaded.into_iter().map(|(_, loaded)| loaded.loader.finish())) {
            match outcome {
                Err(error) if error.signal() == Some(Signal::ClosedPipe) => {}
                other => finished.push(other?),
            }
        }
        // A server is likelier to refuse than a rename is, and may take long.
        let (elsewhere, finished): (Vec<_>, Vec<_>) = finished.into_iter().partition(Finished::is_elsewhere);
        elsewhere.into_iter().try_for_each(Finished::commit)?;
        uninterrupted(finished.len(), || {
            finished.into_iter().try_for_each(Finished::commit).map(|()| self.folders.into_inner().keep())
        })
    }
}
