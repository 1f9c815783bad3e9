//! An unnamed temporary file that many workers append to and read from at once.

use std::fs::File;
use std::io;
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

/// Where `append` put some bytes, and how to know them again.
#[derive(Clone, Copy)]
pub(crate) struct Stretch {
    offset: u64,
    length: usize,
    checksum: u32,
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

    pub fn append(&self, bytes: &[u8]) -> Result<Stretch> {
        let offset = self.reserve(bytes.len() as u64);
        self.write_at(bytes, offset)?;
        Ok(Stretch { offset, length: bytes.len(), checksum: libdeflater::crc32(bytes) })
    }

    /// The bytes that were appended, or an error if the disk gives back others.
    pub fn read(&self, stretch: Stretch) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_into(stretch.offset, stretch.length, &mut bytes)?;
        if libdeflater::crc32(&bytes) == stretch.checksum { Ok(bytes) } else { Err(self.damaged()) }
    }

    pub fn damaged(&self) -> Error {
        Error::data(format!("a temporary file in {} was damaged", self.folder.display()))
            .hint("check that disk, or name another folder with --tmp")
    }

    /// The offset of a stretch that the caller will fill with `write_at`.
    pub fn reserve(&self, length: u64) -> u64 {
        self.size.fetch_add(length, Relaxed)
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.meter.spilled.fetch_add(bytes.len() as u64, Relaxed);
        system::write_all_at(&self.file, bytes, offset).map_err(|cause| self.failure("write", &cause))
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

    /// Appends the `length` bytes at `offset` to `out`, for the caller to check.
    pub fn read_into(&self, offset: u64, length: usize, out: &mut Vec<u8>) -> Result<()> {
        system::read_exactly(&self.file, offset, length, out).map_err(|cause| self.failure("read", &cause))?;
        #[cfg(test)]
        super::tests::faults::damage(&self.file, out.rchunks_mut(length.max(1)).next().unwrap_or_default());
        Ok(())
    }

    fn failure(&self, verb: &str, cause: &io::Error) -> Error {
        failure(verb, &self.folder, if self.is_named { "--checkpoint" } else { "--tmp" }, cause)
    }
}

fn failure(verb: &str, folder: &Path, flag: &str, cause: &io::Error) -> Error {
    let error = Error::io(format_args!("cannot {verb} a temporary file in {}", folder.display()), cause);
    match cause.raw_os_error() {
        Some(libc::EFBIG | libc::EMFILE) => error,
        _ => error.hint(format!("name a writable folder with enough room with {flag}")),
    }
}
