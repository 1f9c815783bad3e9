//! An unnamed temporary file that many workers append to and read from at once.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::system;
use crate::error::{Error, Result};
use crate::resources::{Meter, Resources};

/// The system takes the space back when this is dropped or the process dies.
pub(crate) struct SpillFile {
    file: File,
    size: AtomicU64,
    folder: PathBuf,
    is_named: bool,
    meter: Arc<Meter>,
}

impl SpillFile {
    pub fn create(resources: &Resources) -> Result<Self> {
        let (folder, meter) = (resources.spill.folder(), Arc::clone(&resources.meter));
        let file = tempfile::tempfile_in(folder).map_err(|cause| failure("create", folder, "--tmp", &cause))?;
        Ok(SpillFile { file, size: AtomicU64::new(0), folder: folder.to_owned(), is_named: false, meter })
    }

    /// A file in `folder` that another process may read. It is appended to, and none of it is ever discarded.
    pub fn named(file: File, folder: &Path, resources: &Resources) -> io::Result<Self> {
        let (size, meter) = (file.metadata()?.len().into(), Arc::clone(&resources.meter));
        Ok(SpillFile { file, size, folder: folder.to_owned(), is_named: true, meter })
    }

    /// Writes `bytes` in one stretch, and returns its offset.
    pub fn append(&self, bytes: &[u8]) -> Result<u64> {
        let offset = self.reserve(bytes.len() as u64);
        self.write_at(bytes, offset).map(|()| offset)
    }

    /// The offset of a stretch that the caller will fill with `write_at`.
    pub fn reserve(&self, length: u64) -> u64 {
        self.size.fetch_add(length, Relaxed)
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.meter.spilled.fetch_add(bytes.len() as u64, Relaxed);
        self.file.write_all_at(bytes, offset).map_err(|cause| self.failure("write", &cause))
    }

    /// Frees a stretch that will not be read again, where the file system can.
    pub fn discard(&self, offset: u64, length: u64) {
        use rustix::fs::{FallocateFlags, fallocate};
        if !self.is_named {
            let _ = fallocate(&self.file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, offset, length);
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Appends the `length` bytes at `offset` to `out`.
    pub fn read_into(&self, offset: u64, length: usize, out: &mut Vec<u8>) -> Result<()> {
        system::read_exactly(&self.file, offset, length, out).map_err(|cause| self.failure("read", &cause))
    }

    /// The bytes appended so far.
    pub fn size(&self) -> u64 {
        self.size.load(Relaxed)
    }

    fn failure(&self, verb: &str, cause: &io::Error) -> Error {
        failure(verb, &self.folder, if self.is_named { "--checkpoint" } else { "--tmp" }, cause)
    }
}

fn failure(verb: &str, folder: &Path, flag: &str, cause: &io::Error) -> Error {
    Error::io(format_args!("cannot {verb} a temporary file in {}", folder.display()), cause)
        .hint(format!("name a writable folder with enough room with {flag}"))
}
