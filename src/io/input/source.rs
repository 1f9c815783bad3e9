//! Where stored bytes come from: a regular file, a pipe or memory.

use std::fs::{File, Metadata};
use std::io::{self, Seek};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::Stream;
use crate::error::{Error, Result};
use crate::io::system;

#[derive(Debug, Clone)]
pub(crate) enum Location {
    Stdin,
    Path(PathBuf),
    Memory {
        name: String,
        bytes: Arc<[u8]>,
    },
    /// A temporary file, whose position is at its start.
    Unnamed {
        name: String,
        file: Arc<File>,
    },
    /// A pipe whose first bytes have been read. It has no `rest` if they were all.
    Begun {
        name: String,
        start: Arc<[u8]>,
        rest: Option<Arc<File>>,
    },
    Stream(Arc<Stream>),
}

impl Location {
    /// The name that messages use.
    pub fn name(&self) -> String {
        match self {
            Location::Stdin => "standard input".to_owned(),
            Location::Path(path) => path.display().to_string(),
            Location::Memory { name, .. } | Location::Unnamed { name, .. } | Location::Begun { name, .. } => {
                name.clone()
            }
            Location::Stream(stream) => stream.name.clone(),
        }
    }

    /// Whether a second `Input::open` gives the same bytes, as it does not for a pipe. Standard input that is
    /// redirected from a file does, since reading leaves its position alone.
    pub fn is_replayable(&self) -> bool {
        self.stored_size().is_some()
    }

    /// Its size before any decompression, unless it is a pipe.
    pub fn stored_size(&self) -> Option<u64> {
        let metadata = match self {
            Location::Stdin => system::duplicate(io::stdin()).and_then(|file| file.metadata()),
            Location::Path(path) => path.metadata(),
            Location::Memory { bytes, .. } => return Some(bytes.len() as u64),
            Location::Unnamed { file, .. } => file.metadata(),
            Location::Begun { .. } | Location::Stream(_) => return None,
        };
        metadata.ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len())
    }
}

/// Stored bytes, read from first to last.
pub(super) struct Source {
    pub name: Arc<str>,
    medium: Medium,
    /// The bytes read so far.
    pub position: u64,
    /// A terminal or a FIFO could go on after its end.
    has_ended: bool,
}

enum Medium {
    Regular(Arc<RegularFile>),
    Pipe(File),
    /// Bytes in memory, and then perhaps a pipe.
    Memory(Arc<[u8]>, Option<Arc<File>>),
    Stream(Arc<Stream>),
}

impl Source {
    pub fn open(location: &Location) -> Result<Source> {
        let name: Arc<str> = location.name().into();
        let medium = match location {
            Location::Stdin => Medium::of(system::duplicate(io::stdin()), &name),
            Location::Path(path) => Medium::of(File::open(path), &name),
            Location::Unnamed { file, .. } => Medium::of(file.try_clone(), &name),
            Location::Memory { bytes, .. } => Ok(Medium::Memory(Arc::clone(bytes), None)),
            Location::Begun { start, rest, .. } => Ok(Medium::Memory(Arc::clone(start), rest.clone())),
            Location::Stream(stream) => Ok(Medium::Stream(Arc::clone(stream))),
        };
        let medium = medium.map_err(|cause| match cause.kind() {
            io::ErrorKind::IsADirectory => unreadable(&name, &cause)
                .hint(format!("name the files in it, as in {}/*.tsv", name.trim_end_matches('/'))),
            _ => unreadable(&name, &cause),
        })?;
        Ok(Source { name, medium, position: 0, has_ended: false })
    }

    /// Appends up to `most` bytes, which is not 0, and returns how many. 0 means the end.
    pub fn read_some(&mut self, most: usize, out: &mut Vec<u8>) -> Result<usize> {
        if self.has_ended {
            return Ok(0);
        }
        let count = match &self.medium {
            Medium::Regular(regular) => {
                system::read_some(&regular.file, Some(regular.start + self.position), most, out)
            }
            Medium::Pipe(file) => system::read_some(file, None, most, out),
            Medium::Stream(stream) => Ok(stream.read_some(most, out)?),
            Medium::Memory(bytes, Some(file)) if self.position >= bytes.len() as u64 => {
                system::read_some(file, None, most, out)
            }
            Medium::Memory(bytes, _) => {
                let rest = &bytes[self.position as usize..];
                let count = most.min(rest.len());
                out.extend_from_slice(&rest[..count]);
                Ok(count)
            }
        };
        let count = count.map_err(|cause| unreadable(&self.name, &cause))?;
        if let (0, Some(regular)) = (count, self.regular_file()) {
            regular.check_unchanged()?;
        }
        self.position += count as u64;
        self.has_ended = count == 0;
        Ok(count)
    }

    pub fn into_pipe(self) -> Option<File> {
        if let Medium::Pipe(file) = self.medium { Some(file) } else { None }
    }

    pub fn regular_file(&self) -> Option<&Arc<RegularFile>> {
        if let Medium::Regular(regular) = &self.medium { Some(regular) } else { None }
    }
}

impl Medium {
    fn of(file: io::Result<File>, name: &Arc<str>) -> io::Result<Medium> {
        let mut file = file?;
        let opened = file.metadata()?;
        if opened.is_dir() {
            return Err(io::Error::new(io::ErrorKind::IsADirectory, "it is a folder"));
        }
        if !opened.is_file() {
            system::widen_pipe(&file);
            return Ok(Medium::Pipe(file));
        }
        // Only a hint, for a longer read-ahead.
        let _ = rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::Sequential);
        let (start, name) = (file.stream_position()?, Arc::clone(name));
        Ok(Medium::Regular(Arc::new(RegularFile { file, name, start, opened, is_all_claimed: AtomicBool::new(false) })))
    }
}

/// A file that can be read at any offset, and that must stay as it was when opened.
pub(super) struct RegularFile {
    file: File,
    name: Arc<str>,
    /// Redirected standard input may be handed over part of the way through.
    start: u64,
    opened: Metadata,
    is_all_claimed: AtomicBool,
}

impl RegularFile {
    pub fn size(&self) -> u64 {
        self.opened.len().saturating_sub(self.start)
    }

    /// The length of the stretch at `offset` that a worker is to read, which is `most` until the end.
    pub fn claim(&self, offset: u64, end: u64, most: usize) -> usize {
        let left = self.size().min(end).saturating_sub(offset);
        self.is_all_claimed.store(left <= most as u64, SeqCst);
        left.min(most as u64) as usize
    }

    pub fn read_claimed(&self, offset: u64, length: usize, out: &mut Vec<u8>) -> Result<()> {
        match system::read_exactly(&self.file, self.start + offset, length, out) {
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Err(self.changed("shrank")),
            Err(cause) => Err(unreadable(&self.name, &cause)),
            // A check is a round trip on a network file system, and one after the last read covers all the others.
            Ok(()) if self.is_all_claimed.load(SeqCst) => self.check_unchanged(),
            Ok(()) => Ok(()),
        }
    }

    fn check_unchanged(&self) -> Result<()> {
        let now = self.file.metadata().map_err(|cause| unreadable(&self.name, &cause))?;
        match now.len().cmp(&self.opened.len()) {
            std::cmp::Ordering::Less => Err(self.changed("shrank")),
            std::cmp::Ordering::Greater => Err(self.changed("grew")),
            _ if now.modified().ok() != self.opened.modified().ok() => Err(self.changed("was modified")),
            _ => Ok(()),
        }
    }

    fn changed(&self, how: &str) -> Error {
        unreadable(&self.name, &io::Error::other(format!("it {how} while it was being read")))
            .hint("run again once nothing is writing to it")
    }
}

fn unreadable(name: &str, cause: &io::Error) -> Error {
    Error::io(format_args!("cannot read {name}"), cause)
}
