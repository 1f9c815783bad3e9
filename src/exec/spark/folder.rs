//! The files that the coordinator and the tasks leave for each other, in a folder that all nodes see.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::path::PathBuf;

use tempfile::NamedTempFile;

use super::order::Site;
use crate::error::{Error, Result};

/// A job's number, and a task's within it.
pub(super) type TaskId = (usize, usize);

#[derive(Clone, Copy)]
pub(super) enum Name {
    Outcome(TaskId),
    Part(TaskId, Site),
    /// What one portion has taught its task, and what of all that has taught the coordinator.
    Findings(TaskId),
    Lessons(usize),
    Discovery(usize),
}

#[derive(Clone)]
pub(super) struct Folder(pub PathBuf);

impl Folder {
    pub fn path(&self, name: Name) -> PathBuf {
        self.0.join(match name {
            Name::Outcome((job, task)) => format!("outcome-{job}-{task}"),
            Name::Part((job, task), site) => format!("part-{job}-{task}-{site}"),
            Name::Findings((job, task)) => format!("findings-{job}-{task}"),
            Name::Lessons(input) => format!("lessons-{input}"),
            Name::Discovery(number) => format!("discovery-{number}"),
        })
    }

    pub fn failure(&self, cause: io::Error) -> Error {
        let error = Error::io(format_args!("cannot use the folder {}", self.0.display()), &cause);
        match cause.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => {
                error.hint("every node must see it at this path, and Spark must run as you")
            }
            _ => error,
        }
    }

    pub fn open(&self, name: Name) -> Result<BufReader<File>> {
        File::open(self.path(name)).map(BufReader::new).map_err(|cause| self.failure(cause))
    }

    /// The file appears whole, so two attempts at one task do each other no harm.
    pub fn create<T>(&self, name: Name, fill: impl FnOnce(&mut BufWriter<&File>) -> Result<T>) -> Result<T> {
        let file = NamedTempFile::new_in(&self.0).map_err(|cause| self.failure(cause))?;
        let mut writer = BufWriter::new(file.as_file());
        let filled = fill(&mut writer)?;
        writer.flush().map_err(|cause| self.failure(cause))?;
        drop(writer);
        file.persist(self.path(name)).map_err(|fault| self.failure(fault.error))?;
        Ok(filled)
    }

    fn failures(&self, job: usize) -> PathBuf {
        self.0.join(format!("failed-{job}"))
    }

    /// Only to save the later tasks their work.
    pub fn mark_failed(&self, (job, task): TaskId) {
        let _ = fs::create_dir_all(self.failures(job).join(task.to_string()));
    }

    pub fn has_earlier_failure(&self, (job, task): TaskId) -> bool {
        let mut failed = fs::read_dir(self.failures(job)).into_iter().flatten().flatten();
        failed.any(|entry| entry.file_name().to_string_lossy().parse().is_ok_and(|other: usize| other < task))
    }
}
