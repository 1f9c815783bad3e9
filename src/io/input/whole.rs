//! An input for the libraries that want all of it: as a file to seek in, or as one series of bytes.

use std::fs::File;
use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::reader::{READ_SIZE, Reader};
use super::source::Source;
use super::{Input, Location};
use crate::error::{Error, Result};
use crate::io::{Compression, system};
use crate::resources::Resources;

impl Location {
    /// The first `count` stored bytes, or fewer if a line ends before that. A pipe is changed so as to give them again.
    pub fn peek(&mut self, count: usize) -> Result<Vec<u8>> {
        if let Location::Stream(stream) = self {
            return stream.peek(count);
        }
        let (mut source, mut start) = (Source::open(self)?, Vec::new());
        let mut has_ended = false;
        while start.len() < count && !start.contains(&b'\n') && !has_ended {
            has_ended = source.read_some(count - start.len(), &mut start)? == 0;
        }
        if let Some(file) = source.into_pipe() {
            let rest = (!has_ended).then(|| Arc::new(file));
            *self = Location::Begun { name: self.name(), start: start.as_slice().into(), rest };
        }
        Ok(start)
    }

    /// Itself if it is a plain file with a name, and else a temporary file with its content.
    pub fn into_file(self, resources: &Resources, window_limit: usize) -> Result<Location> {
        let mut reader = Reader::new(Source::open(&self)?);
        let is_plain = Compression::from_content(reader.peek(Compression::MAGIC_SIZE)?) == Compression::None;
        if is_plain && matches!(self, Location::Path(_)) && self.is_replayable() {
            return Ok(self);
        }
        let (name, folder) = (self.name(), resources.spill.folder());
        let failed =
            |cause: io::Error| Error::io(format_args!("cannot keep a copy of {name} in {}", folder.display()), &cause);
        let (mut file, mut bytes) = (tempfile::tempfile_in(folder).map_err(failed)?, Vec::new());
        if is_plain {
            while reader.copy(READ_SIZE, &mut bytes)? > 0 {
                file.write_all(&bytes).map_err(failed)?;
                bytes.clear();
            }
        } else {
            let mut input = Input::of(reader, window_limit)?;
            while input.read_block(&mut bytes)? {
                file.write_all(&bytes).map_err(failed)?;
            }
        }
        file.rewind().map_err(failed)?;
        Ok(Location::Unnamed { name, file: Arc::new(file) })
    }
}

impl Input {
    /// Replaces `bytes` by the next block, and tells whether there was one.
    fn read_block(&mut self, bytes: &mut Vec<u8>) -> Result<bool> {
        bytes.clear();
        self.next(READ_SIZE, bytes)?.map_or(Ok(false), |block| block.load(bytes).map(|()| true))
    }

    pub fn into_reader(self) -> impl BufRead + Send {
        io::BufReader::new(Content { input: self, block: io::Cursor::default() })
    }
}

struct Content {
    input: Input,
    block: io::Cursor<Vec<u8>>,
}

impl Read for Content {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.block.fill_buf()?.is_empty() {
            self.block.set_position(0);
            if !self.input.read_block(self.block.get_mut()).map_err(io::Error::other)? {
                break;
            }
        }
        self.block.read(out)
    }
}

/// A file with a position of its own, so that clones can be read side by side.
#[derive(Clone)]
pub(crate) struct SharedFile {
    file: Arc<File>,
    pub size: u64,
    /// When it was last changed.
    pub version: Option<std::time::SystemTime>,
    position: u64,
}

impl SharedFile {
    /// For what [`Location::into_file`] has given.
    pub fn open(location: &Location) -> Result<SharedFile> {
        let open = || {
            let file = match location {
                Location::Path(path) => Arc::new(File::open(path)?),
                Location::Unnamed { file, .. } => Arc::clone(file),
                _ => return Err(io::ErrorKind::NotSeekable.into()),
            };
            let metadata = file.metadata()?;
            Ok(SharedFile { file, size: metadata.len(), version: metadata.modified().ok(), position: 0 })
        };
        open().map_err(|cause| Error::io(format_args!("cannot read {}", location.name()), &cause))
    }

    pub fn starting_at(&self, position: u64) -> SharedFile {
        SharedFile { position, ..self.clone() }
    }

    /// Nothing is allocated for bytes that the file does not have.
    pub fn bytes_at(&self, start: u64, length: usize) -> io::Result<Vec<u8>> {
        let truncated = || io::Error::new(io::ErrorKind::UnexpectedEof, "the file is truncated");
        start.checked_add(length as u64).filter(|&end| end <= self.size).ok_or_else(truncated)?;
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let (at, most) = (start + bytes.len() as u64, length - bytes.len());
            if system::read_some(&self.file, Some(at), most, &mut bytes)? == 0 {
                return Err(truncated());
            }
        }
        Ok(bytes)
    }
}

impl Read for SharedFile {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(out, self.position).inspect(|&count| self.position += count as u64)
    }
}

impl Seek for SharedFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(self.position)
    }
}
