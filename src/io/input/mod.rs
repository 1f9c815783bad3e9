//! The content of a file or a pipe, decompressed, as a series of blocks.

mod bzip2;
mod foreign;
mod gzip;
mod reader;
mod serial;
mod source;
mod stream;
mod whole;

use std::sync::Arc;

use super::{CodecMemory, Compression};
use crate::error::Result;
use crate::resources::{KIB, MIB};
use reader::{READ_SIZE, Reader};
pub(crate) use source::Location;
use source::{RegularFile, Source};
pub(crate) use stream::{Stream, Supply};
pub(crate) use whole::SharedFile;

/// An open input.
///
/// A worker calls `next` under a lock, and then `Block::load` outside it, with the same buffer. Between them, the two
/// append the block's bytes. Blocks are cut anywhere, and in the order of `next` they make up the content.
pub(crate) struct Input {
    reader: Reader,
    compression: Compression,
    method: Method,
    has_started: bool,
}

enum Method {
    /// Workers read their own stretches of a plain file.
    Stretches {
        file: Arc<RegularFile>,
        offset: u64,
        end: u64,
    },
    Copy,
    Gzip(gzip::Members),
    Bzip2(bzip2::Streams),
    Frames(serial::Frames),
}

/// What is left to do for one block. Load or drop it before the same thread calls `next` again: a bzip2 block waits
/// for those before it.
#[must_use]
pub(crate) struct Block {
    work: Work,
    /// For the first block, the input's name and where in the buffer the content starts.
    opening: Option<(Arc<str>, usize)>,
}

enum Work {
    Done,
    Read { file: Arc<RegularFile>, offset: u64, length: usize },
    Bgzf(gzip::BgzfBlocks),
    Bzip2(bzip2::Task),
}

impl Input {
    /// `window_limit` bounds the history that a zstd or xz file may make its decoder keep. The tools' default levels
    /// need up to 9M, `xz -9` 65M and `zstd --long` 128M.
    pub fn open(location: &Location, window_limit: usize) -> Result<Input> {
        Input::of(Reader::new(Source::open(location)?), window_limit)
    }

    fn of(mut reader: Reader, window_limit: usize) -> Result<Input> {
        let name = reader.name();
        let start = reader.peek(Compression::MAGIC_SIZE)?;
        let compression = Compression::from_content(start);
        let method = match compression {
            Compression::None => {
                foreign::refuse(&name, start)?;
                // A small file is read to its end instead, since those under /proc and /sys misstate their sizes.
                match reader.source().regular_file().filter(|file| file.size() > READ_SIZE as u64) {
                    Some(file) => Method::Stretches { file: Arc::clone(file), offset: 0, end: u64::MAX },
                    None => Method::Copy,
                }
            }
            Compression::Gzip => Method::Gzip(gzip::Members::default()),
            Compression::Bzip2 => Method::Bzip2(bzip2::Streams::new(name)),
            Compression::Zstd => Method::Frames(serial::Frames::zstd(&name, window_limit)?),
            Compression::Xz => Method::Frames(serial::Frames::xz(&name, window_limit)?),
        };
        Ok(Input { reader, compression, method, has_started: false })
    }

    /// Whether it can be read from any offset.
    pub fn is_plain_file(location: &Location) -> Result<bool> {
        let mut reader = Reader::new(Source::open(location)?);
        Ok(Compression::from_content(reader.peek(Compression::MAGIC_SIZE)?) == Compression::None)
    }

    /// Keeps a plain file's blocks to these offsets.
    pub fn between(mut self, start: u64, stop: Option<u64>) -> Input {
        if let Method::Stretches { offset, end, .. } = &mut self.method {
            (*offset, *end, self.has_started) = (start, stop.unwrap_or(u64::MAX), start > 0);
        }
        self
    }

    /// Starts the next block, or gives `None` at the end, once the input is known to be whole.
    ///
    /// A block may be empty. It has at most `size` bytes, or in BGZF at most the larger of `size` and 64K.
    pub fn next(&mut self, size: usize, out: &mut Vec<u8>) -> Result<Option<Block>> {
        let (size, start) = (size.max(1), out.len());
        let work = match &mut self.method {
            Method::Stretches { file, offset, end } => {
                let (start, length) = (*offset, file.claim(*offset, *end, size));
                *offset += length as u64;
                (length > 0).then(|| Work::Read { file: Arc::clone(file), offset: start, length })
            }
            Method::Copy => (self.reader.copy(size, out)? > 0).then_some(Work::Done),
            Method::Gzip(members) => members.next(&mut self.reader, size, out)?,
            Method::Bzip2(streams) => streams.next(&mut self.reader, size)?.map(Work::Bzip2),
            Method::Frames(frames) => frames.next(&mut self.reader, size, out)?.then_some(Work::Done),
        };
        let is_first = !std::mem::replace(&mut self.has_started, true);
        Ok(work.map(|work| Block { work, opening: is_first.then(|| (self.reader.name(), start)) }))
    }

    pub fn compression(&self) -> Compression {
        self.compression
    }

    /// The stored bytes that `next` has passed, out of [`Location::stored_size`].
    pub fn consumed(&self) -> u64 {
        match self.method {
            Method::Stretches { offset, .. } => offset,
            _ => self.reader.position(),
        }
    }
}

impl Block {
    /// Appends whatever `Input::next` has not.
    pub fn load(self, out: &mut Vec<u8>) -> Result<()> {
        match self.work {
            Work::Done => {}
            Work::Read { file, offset, length } => file.read_claimed(offset, length, out)?,
            Work::Bgzf(blocks) => blocks.inflate(out)?,
            Work::Bzip2(task) => task.run(out)?,
        }
        self.opening.map_or(Ok(()), |(name, start)| foreign::refuse(&name, out.get(start..).unwrap_or_default()))
    }
}

impl Compression {
    /// What an `Input` takes when it is opened with `window_limit` and asked for blocks of `block_size`.
    pub fn decoder_memory(self, block_size: usize, window_limit: usize) -> CodecMemory {
        let (per_worker, once) = match self {
            Compression::None => (0, 0),
            Compression::Gzip => (block_size + 128 * KIB, 128 * KIB),
            Compression::Bzip2 => (bzip2::WORKER_MEMORY, 3 * MIB),
            Compression::Zstd | Compression::Xz => (0, window_limit.saturating_add(512 * KIB)),
        };
        CodecMemory { per_worker, once: once.saturating_add(2 * READ_SIZE) }
    }
}
