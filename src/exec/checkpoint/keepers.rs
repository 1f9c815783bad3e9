//! The two things that a stage can fill: a sorter, and an output file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::folder::{self, Folder};
use super::manifest::Work;
use crate::error::{Error, Result, Signal};
use crate::exec::outputs;
use crate::io::SpillFile;
use crate::resources::{KIB, Resources};
use crate::sort::Sorter;

/// As many as a sorter has anyway, since writers of one file wait for each other.
const RUN_FILES: usize = 4;
const CHECKED_SIZE: usize = 256 * KIB;

/// The files of one stage.
pub(super) struct Parts<'a> {
    pub folder: &'a Folder,
    pub stage: usize,
    /// No entry refers to what they may hold.
    pub are_new: bool,
}

impl Parts<'_> {
    fn open(&self, number: usize) -> io::Result<(File, PathBuf)> {
        let path = self.folder.part(self.stage, number);
        Ok((folder::open(&path, self.are_new)?, path))
    }
}

/// Its methods are called only while no worker is running.
pub(super) trait Keeper: Sync {
    fn file_count(&self) -> usize;

    /// Takes up an earlier run's work, before any of this run's.
    fn restore(&self, works: &mut dyn Iterator<Item = Result<Work>>) -> Result<()>;

    /// What has been added since the last call, or since `restore`.
    fn save(&self) -> Result<Work>;
}

fn damaged() -> Error {
    Error::signalling(Signal::Damaged, "a file of the checkpoint was damaged")
}

pub(super) struct RunKeeper<'a> {
    sorter: &'a Sorter,
    files: Vec<Arc<SpillFile>>,
}

impl<'a> RunKeeper<'a> {
    pub fn new(sorter: &'a Sorter, parts: &Parts) -> Result<RunKeeper<'a>> {
        let open =
            |number| SpillFile::named(parts.open(number)?.0, parts.folder.path(), sorter.resources()).map(Arc::new);
        let files: io::Result<Vec<_>> = (0..RUN_FILES).map(open).collect();
        let files = files.map_err(|cause| parts.folder.failure(&cause))?;
        sorter.keep_in(files.clone());
        Ok(RunKeeper { sorter, files })
    }
}

impl Keeper for RunKeeper<'_> {
    fn file_count(&self) -> usize {
        RUN_FILES
    }

    fn restore(&self, works: &mut dyn Iterator<Item = Result<Work>>) -> Result<()> {
        for work in works {
            let Work::Runs(runs) = work? else { return Err(damaged()) };
            self.sorter.restore(runs, &self.files).ok_or_else(damaged)?;
        }
        Ok(())
    }

    fn save(&self) -> Result<Work> {
        self.sorter.unsaved_runs(&self.files).map(Work::Runs).ok_or_else(damaged)
    }
}

pub(super) struct OutputKeeper<'a> {
    output: &'a Mutex<outputs::File>,
    file: File,
    /// The length at the last entry.
    saved: AtomicU64,
    folder: &'a Folder,
    resources: &'a Resources,
}

impl<'a> OutputKeeper<'a> {
    pub fn new(output: &'a Mutex<outputs::File>, parts: &Parts<'a>, resources: &'a Resources) -> Result<Self> {
        let divert = || {
            let (file, path) = parts.open(0)?;
            output.lock().output.divert(file.try_clone()?, path);
            Ok(file)
        };
        let file = divert().map_err(|cause| parts.folder.failure(&cause))?;
        Ok(OutputKeeper { output, file, saved: AtomicU64::new(0), folder: parts.folder, resources })
    }

    /// Moves `saved` on to `end`, and gives a checksum of the bytes between, which all workers read.
    fn check_until(&self, end: u64) -> Result<u64> {
        let (next, sum) = (AtomicU64::new(self.saved.swap(end, Relaxed)), Mutex::new(Ok(0u64)));
        self.resources.on_every_worker(|| {
            let mut buffer = vec![0; CHECKED_SIZE];
            let starts = std::iter::repeat_with(|| next.fetch_add(CHECKED_SIZE as u64, Relaxed));
            for start in starts.take_while(|&start| start < end) {
                let piece = &mut buffer[..(end - start).min(CHECKED_SIZE as u64) as usize];
                let checksum = self.file.read_exact_at(piece, start).map(|()| u64::from(libdeflater::crc32(piece)));
                match (&mut *sum.lock(), checksum) {
                    (Ok(sum), Ok(checksum)) => *sum = sum.wrapping_add(checksum.wrapping_mul(2 * start + 1)),
                    (sum, Err(cause)) => *sum = Err(cause),
                    (Err(_), _) => return,
                }
            }
        });
        sum.into_inner().map_err(|cause| self.folder.failure(&cause))
    }
}

impl Keeper for OutputKeeper<'_> {
    fn file_count(&self) -> usize {
        1
    }

    fn restore(&self, works: &mut dyn Iterator<Item = Result<Work>>) -> Result<()> {
        let mut last = None;
        for work in works {
            let Work::Output { written, header, checksum } = work? else { return Err(damaged()) };
            if self.check_until(written.length).ok() != Some(checksum) {
                return Err(damaged());
            }
            last = Some((written, header));
        }
        let ((written, header), output) = (last.ok_or_else(damaged)?, &mut *self.output.lock());
        output.header = header;
        let restored = self.file.set_len(written.length).and_then(|()| output.output.go_on_from(written));
        restored.map_err(|cause| self.folder.failure(&cause))
    }

    fn save(&self) -> Result<Work> {
        let output = self.output.lock();
        // An earlier run's bytes that were of no use may lie beyond.
        let written = output.output.written().and_then(|written| self.file.set_len(written.length).map(|()| written));
        let written = written.map_err(|cause| self.folder.failure(&cause))?;
        Ok(Work::Output { checksum: self.check_until(written.length)?, written, header: output.header.clone() })
    }
}
