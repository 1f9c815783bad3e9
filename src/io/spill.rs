//! An unnamed temporary file that many workers append to and read from at once.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::system;
use crate::error::{Error, Result};

/// The system takes the space back when this is dropped or the process dies.
pub(crate) struct SpillFile {
    file: File,
    size: AtomicU64,
    folder: PathBuf,
}

impl SpillFile {
    pub fn create(folder: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(folder).map_err(|cause| failure("create", folder, &cause))?;
        Ok(SpillFile { file, size: AtomicU64::new(0), folder: folder.to_owned() })
    }

    /// Writes `bytes` in one stretch, and returns its offset.
    pub fn append(&self, bytes: &[u8]) -> Result<u64> {
        let offset = self.size.fetch_add(bytes.len() as u64, Relaxed);
        self.file.write_all_at(bytes, offset).map_err(|cause| failure("write", &self.folder, &cause))?;
        Ok(offset)
    }

    /// Appends the `length` bytes at `offset` to `out`.
    pub fn read_into(&self, offset: u64, length: usize, out: &mut Vec<u8>) -> Result<()> {
        system::read_exactly(&self.file, offset, length, out).map_err(|cause| failure("read", &self.folder, &cause))
    }

    /// The bytes appended so far.
    pub fn size(&self) -> u64 {
        self.size.load(Relaxed)
    }
}

fn failure(verb: &str, folder: &Path, cause: &io::Error) -> Error {
    Error::io(format_args!("cannot {verb} a temporary file in {}", folder.display()), cause)
        .hint("name a writable folder with enough room with --tmp")
}
