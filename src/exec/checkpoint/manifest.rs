//! The manifest: a line that names its format, a header, and an entry for each piece of work that was finished.
//!
//! It is only appended to, so a kill can at most cut the last entry short, and that one is then ignored. Header and
//! entries are postcard behind a length and a checksum. Memory: one entry at a time.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::folder::{self, Folder};
use crate::error::{Error, Result, Signal};
use crate::format::Passed;
use crate::io::Written;
use crate::sort::StoredRun;

const NAME: &[u8] = b"gaul checkpoint ";
/// To be raised with any change to what is stored, in the manifest or in runs.
const VERSION: &[u8] = b"4\n";
const DAMAGED: &str = "is damaged";
/// Eight bytes of length and four of checksum.
const FRAME: u64 = 12;

#[derive(Serialize, Deserialize, PartialEq)]
pub(super) struct Header {
    pub request: u64,
    pub plan: u64,
    /// For each input, whether the plan was made for the types of all of it.
    pub settled: Vec<bool>,
}

/// How far a stage has come.
#[derive(Serialize, Deserialize, Clone, PartialEq)]
pub(super) enum Reach {
    Start,
    /// Its pass has read this much of an input, in blocks of this size.
    Scan {
        input: usize,
        block_size: usize,
        passed: Passed,
    },
    /// Its pass has read the records below `key` of the stage that was finished by the entry at `source`.
    Merge {
        source: u64,
        key: Vec<u8>,
    },
    End,
}

/// What a stage has made since its entry before.
#[derive(Serialize, Deserialize)]
pub(super) enum Work {
    Runs(Vec<StoredRun>),
    Output { written: Written, header: Option<Vec<u8>>, checksum: u64 },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub stage: usize,
    /// The stage's earlier entries no longer count.
    pub is_first: bool,
    /// Nor do those of these stages.
    pub replaces: Range<usize>,
    pub reach: Reach,
    pub work: Work,
    /// Those of the stage's files.
    pub lengths: Vec<u64>,
    pub tasks_done: u64,
    /// The plan's tallies that the stage has moved, and their counts.
    pub tallies: Vec<(usize, u64)>,
}

/// What the entries say of one stage.
#[derive(Clone)]
pub(super) struct Record {
    /// The offsets of its entries.
    pub entries: Vec<u64>,
    pub reach: Reach,
    pub tallies: Vec<(usize, u64)>,
    lengths: Vec<u64>,
}

pub(super) struct Manifest {
    file: File,
    length: u64,
    pub records: HashMap<usize, Record>,
    pub tasks_done: u64,
}

impl Manifest {
    /// Clears the folder first.
    pub fn create(folder: &Folder, header: &Header) -> Result<Manifest> {
        folder.clear()?;
        let create = || {
            let mut manifest = Manifest::new(folder::open(&folder.manifest(), true)?);
            manifest.file.write_all_at(&[NAME, VERSION].concat(), 0)?;
            manifest.write(header).map(|()| manifest)
        };
        create().map_err(|cause| folder.failure(&cause))
    }

    fn new(file: File) -> Manifest {
        Manifest { file, length: (NAME.len() + VERSION.len()) as u64, records: HashMap::new(), tasks_done: 0 }
    }

    /// `None` if no run has come as far as the header. Fails with what is wrong with the checkpoint.
    pub fn open(folder: &Folder) -> Result<Option<(Header, Manifest)>, &'static str> {
        let mut manifest = Manifest::new(folder::open(&folder.manifest(), false).map_err(|_| "cannot be read")?);
        let mut line = [0; NAME.len() + VERSION.len()];
        if manifest.file.read_exact_at(&mut line, 0).is_err() {
            return Ok(None);
        }
        if line.strip_prefix(NAME).ok_or(DAMAGED)? != VERSION {
            return Err("is in another version's format");
        }
        let Some((header, end)) = manifest.read(manifest.length).map_err(|_| DAMAGED)? else { return Ok(None) };
        manifest.length = end;
        while let Some((entry, end)) = manifest.read(manifest.length).map_err(|_| DAMAGED)? {
            manifest.apply(entry, manifest.length);
            manifest.length = end;
        }
        manifest.file.set_len(manifest.length).map_err(|_| "cannot be written")?;
        let is_whole = |(&stage, record): (&usize, &Record)| {
            let length_of = |number| folder.part(stage, number).metadata().map(|part| part.len()).ok();
            record.lengths.iter().enumerate().all(|(number, &length)| length_of(number) >= Some(length))
        };
        if manifest.records.iter().all(is_whole) { Ok(Some((header, manifest))) } else { Err("is incomplete") }
    }

    /// Returns the entry's offset.
    pub fn append(&mut self, entry: Entry) -> io::Result<u64> {
        let offset = self.length;
        self.write(&entry)?;
        self.apply(entry, offset);
        Ok(offset)
    }

    pub fn work_at(&self, offset: u64) -> Result<Work> {
        let entry = self.read::<Entry>(offset).ok().flatten();
        let damaged = || Error::signalling(Signal::Damaged, "the checkpoint's manifest was damaged");
        entry.map(|(entry, _)| entry.work).ok_or_else(damaged)
    }

    fn apply(&mut self, entry: Entry, offset: u64) {
        let Entry { stage, is_first, replaces, reach, lengths, tasks_done, tallies, work: _ } = entry;
        let earlier = self.records.remove(&stage).filter(|_| !is_first);
        let mut entries = earlier.map_or(Vec::new(), |record| record.entries);
        entries.push(offset);
        self.records.retain(|stage, _| !replaces.contains(stage));
        self.records.insert(stage, Record { entries, reach, tallies, lengths });
        self.tasks_done = self.tasks_done.max(tasks_done);
    }

    fn write(&mut self, value: &impl Serialize) -> io::Result<()> {
        let body = postcard::to_vec(value).map_err(io::Error::other)?;
        let frame = [&(body.len() as u64).to_le_bytes()[..], &libdeflater::crc32(&body).to_le_bytes(), &body].concat();
        self.file.write_all_at(&frame, self.length)?;
        self.length += frame.len() as u64;
        Ok(())
    }

    /// The value at `offset` and its end, unless the file ends before that.
    fn read<T: DeserializeOwned>(&self, offset: u64) -> io::Result<Option<(T, u64)>> {
        let Some(room) = self.file.metadata()?.len().checked_sub(offset + FRAME) else { return Ok(None) };
        let (mut length, mut checksum) = ([0; 8], [0; 4]);
        self.file.read_exact_at(&mut length, offset)?;
        self.file.read_exact_at(&mut checksum, offset + 8)?;
        let length = u64::from_le_bytes(length);
        if length > room {
            return Ok(None);
        }
        let mut body = vec![0; length as usize];
        self.file.read_exact_at(&mut body, offset + FRAME)?;
        if libdeflater::crc32(&body) != u32::from_le_bytes(checksum) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let value = postcard::from_bytes(&body).map_err(io::Error::other)?;
        Ok(Some((value, offset + FRAME + length)))
    }
}
