//! Keeps finished work in a folder, so that the same command goes on from there.
//!
//! What is kept is [`stages`]: the fillings of sorters, and the writing of a result. A finished one stands in for all
//! that comes before it ([`filling`]), and an unfinished one for the first [`epochs`] of its pass. The [`manifest`] says
//! which there are, and for which [`identity`] of script and inputs.

mod epochs;
mod filling;
mod folder;
mod identity;
mod keepers;
mod manifest;
mod stages;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

pub(super) use filling::Filling;
use folder::Folder;
pub(super) use identity::{Request, hash_input, hash_plan};
use manifest::{Header, Manifest};
use stages::Stages;

use super::reading::settle;
use crate::error::{Error, Notes, Result, Signal};
use crate::format::Dataset;
use crate::plan::Plan;
use crate::resources::Resources;

/// The folder, for as long as one run has it.
pub(super) struct Checkpoint {
    folder: Folder,
    notes: Notes,
    /// Whether anything that was read back could be the cause of a failure.
    has_reused: AtomicBool,
}

/// What one attempt at a plan keeps.
pub(super) struct Keeping<'a> {
    checkpoint: &'a Checkpoint,
    stages: Stages,
    manifest: Mutex<Manifest>,
}

impl Checkpoint {
    pub fn open(path: &Path, notes: &Notes) -> Result<Checkpoint> {
        Ok(Checkpoint { folder: Folder::lock(path)?, notes: notes.clone(), has_reused: AtomicBool::new(false) })
    }

    /// Takes up the folder's work if it was done for this plan, and else clears it. `None` if nothing can be kept.
    pub fn attach(
        &self,
        request: &Request,
        plan: &Plan,
        datasets: &[Arc<Dataset>],
        resources: &Arc<Resources>,
    ) -> Result<Option<Keeping<'_>>> {
        let header = match Header::of(request, plan, datasets) {
            Ok(header) => header,
            Err(reason) => {
                self.say(format_args!("is not used, since {reason}"));
                return Ok(None);
            }
        };
        let found = match Manifest::open(&self.folder) {
            Ok(Some((saved, _))) if saved.request != header.request => {
                self.say("is of another command, other inputs or another build of gaul, so the run starts over");
                None
            }
            Ok(Some((saved, manifest))) => {
                // The earlier run had to learn the types of a whole input, so its plan is the one that comes of those.
                let mut unsettled = datasets.iter().zip(&saved.settled).filter(|(it, was)| **was && !it.is_settled());
                if let Some((dataset, _)) = unsettled.next() {
                    settle(dataset, resources)?;
                    return Err(Error::signalling(Signal::Replan, ""));
                }
                (saved == header).then_some(manifest)
            }
            Ok(None) => None,
            Err(fault) => {
                self.say(format_args!("{fault}, so the run starts over"));
                None
            }
        };
        let manifest = found.map_or_else(|| Manifest::create(&self.folder, &header), Ok)?;
        Ok(Some(Keeping { checkpoint: self, stages: Stages::of(plan), manifest: Mutex::new(manifest) }))
    }

    /// Whether a run that found a file damaged could fare better without the checkpoint, which is then cleared.
    pub fn give_up(&self) -> Result<bool> {
        let has_reused = self.has_reused.swap(false, Relaxed);
        if has_reused {
            self.say("is damaged, and has been discarded");
            self.folder.clear()?;
        }
        Ok(has_reused)
    }

    /// The outputs are in place by now, so a failure here is none of the run's.
    pub fn remove(&self) {
        if let Err(error) = self.folder.remove() {
            self.notes.say(error.message());
        }
    }

    fn say(&self, what: impl std::fmt::Display) {
        self.notes.say(format!("the checkpoint in {} {what}", self.folder.path().display()));
    }
}

impl Keeping<'_> {
    /// A position above those of all the rows that are kept.
    pub fn tasks_done(&self) -> u64 {
        self.manifest.lock().tasks_done
    }
}
