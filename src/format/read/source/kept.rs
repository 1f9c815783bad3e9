//! What a pipe has given so far, so that it can be read again. A spilled chunk costs about 80 bytes of memory.

use std::sync::Arc;

use parking_lot::Mutex;

use super::super::chunk::Chunk;
use crate::data::Bytes;
use crate::error::Result;
use crate::io::{SpillFile, Stretch};
use crate::resources::{MIB, Reservation, Resources};

/// Sorted runs have better use for the store, since they would be written and read back more than once.
const MOST_IN_MEMORY: usize = 16 * MIB;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::format::read) enum Keep {
    Nothing,
    /// In memory, outside the store.
    Sample,
    All,
}

#[derive(Clone)]
pub(super) struct Entry {
    chunk: Chunk,
    /// Where the bytes are, if the chunk has none.
    spilled: Option<(Arc<SpillFile>, Stretch)>,
}

impl Entry {
    pub fn load(self) -> Result<Chunk> {
        let Some((file, stretch)) = self.spilled else { return Ok(self.chunk) };
        let buffer = file.read(stretch)?;
        Ok(Chunk { range: 0..buffer.len(), buffer: Arc::new(buffer), ..self.chunk })
    }
}

#[derive(Default)]
pub(super) struct Kept {
    entries: Vec<Result<Entry>>,
    /// Something has been read and not kept.
    pub has_gap: bool,
    in_memory: usize,
    reservations: Vec<Reservation>,
    file: Option<Arc<SpillFile>>,
    no_bytes: Bytes,
}

impl Kept {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, index: usize) -> Result<Entry> {
        self.entries[index].clone()
    }

    /// Takes in newly cut chunks, and gives the entries that the caller must spill.
    pub fn add(&mut self, chunks: &[Result<Chunk>], keep: Keep, resources: &Resources) -> Vec<usize> {
        let mut overflow = Vec::new();
        for chunk in chunks {
            self.has_gap |= keep == Keep::Nothing;
            if self.has_gap {
                break;
            }
            if keep == Keep::All && chunk.as_ref().is_ok_and(|chunk| !self.reserve(chunk.buffer.len(), resources)) {
                overflow.push(self.entries.len());
            }
            self.entries.push(chunk.clone().map(|chunk| Entry { chunk, spilled: None }));
        }
        overflow
    }

    /// Takes no more than a quarter of what the store has free.
    fn reserve(&mut self, bytes: usize, resources: &Resources) -> bool {
        let total = self.in_memory + bytes;
        let reservation = (total <= MOST_IN_MEMORY).then(|| resources.store.reserve(bytes, 3 * total)).flatten();
        let Some(reservation) = reservation else { return false };
        self.in_memory = total;
        self.reservations.push(reservation);
        true
    }

    /// Moves an entry to the disk, with the lock released while it writes.
    pub fn spill(kept: &Mutex<Kept>, index: usize, resources: &Resources) -> Result<()> {
        let (file, chunk) = {
            let mut kept = kept.lock();
            let file = match &kept.file {
                Some(file) => file,
                None => kept.file.insert(Arc::new(SpillFile::create(resources)?)),
            };
            (Arc::clone(file), kept.get(index)?.chunk)
        };
        let stretch = file.append(chunk.bytes())?;
        let mut kept = kept.lock();
        let chunk = Chunk { buffer: Arc::clone(&kept.no_bytes), ..chunk };
        kept.entries[index] = Ok(Entry { chunk, spilled: Some((file, stretch)) });
        Ok(())
    }
}
