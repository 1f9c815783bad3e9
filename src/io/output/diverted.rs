//! An output whose bytes gather in a named file, so that another process can go on with them.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Output;
use super::target::Target;
use crate::io::Compression;

/// Where an output stands while it has no job.
#[derive(Serialize, Deserialize)]
pub(crate) struct Written {
    /// The bytes in the file.
    pub length: u64,
    /// The bytes appended, before compression.
    offset: u64,
    carry: Vec<u8>,
}

impl Output {
    /// Whether it is a regular file to which nothing has been written.
    pub fn can_divert(&self) -> bool {
        matches!(&self.shared.target, Target::Staged(staged, _) if !staged.is_diverted())
            && self.cursor.lock().offset == 0
            && Arc::strong_count(&self.shared) == 1
    }

    /// Writes to `file` from its start, and moves that from `path` into place on commit. See `can_divert`.
    pub fn divert(&mut self, file: File, path: PathBuf) {
        if let Some(Target::Staged(staged, own)) = Arc::get_mut(&mut self.shared).map(|shared| &mut shared.target) {
            staged.divert(path, std::mem::replace(own, file));
        }
    }

    pub fn written(&self) -> io::Result<Written> {
        let cursor = self.cursor.lock();
        let length = match self.shared.target.file() {
            Some(mut file) if self.shared.compression != Compression::None => file.stream_position()?,
            _ => cursor.offset,
        };
        Ok(Written { length, offset: cursor.offset, carry: cursor.carry.clone() })
    }

    /// The file must hold the bytes that it held then.
    pub fn go_on_from(&self, Written { length, offset, carry }: Written) -> io::Result<()> {
        let cursor = &mut *self.cursor.lock();
        (cursor.offset, cursor.carry) = (offset, carry);
        self.shared.target.file().map_or(Ok(()), |mut file| file.seek(SeekFrom::Start(length)).map(drop))
    }
}
