//! A source with look-ahead, and the ways in which compressed data can fail.

use std::fmt::Display;
use std::io;
use std::sync::Arc;

use super::source::Source;
use crate::error::{Error, Result};
use crate::io::Compression;
use crate::resources::{KIB, size_text};

pub(super) const READ_SIZE: usize = 128 * KIB;

pub(super) struct Reader {
    source: Source,
    buffer: Vec<u8>,
    /// The first byte of `buffer` that has not been consumed.
    start: usize,
}

impl Reader {
    pub fn new(source: Source) -> Self {
        Reader { source, buffer: Vec::new(), start: 0 }
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    pub fn name(&self) -> Arc<str> {
        Arc::clone(&self.source.name)
    }

    /// The bytes consumed so far.
    pub fn position(&self) -> u64 {
        self.source.position - (self.buffer.len() - self.start) as u64
    }

    /// The coming bytes: `least` or more, unless the source ends first.
    pub fn peek(&mut self, least: usize) -> Result<&[u8]> {
        if self.buffer.len() - self.start < least {
            self.buffer.drain(..self.start);
            self.start = 0;
            while self.buffer.len() < least && self.source.read_some(READ_SIZE, &mut self.buffer)? > 0 {}
        }
        Ok(&self.buffer[self.start..])
    }

    /// Passes over `count` bytes that `peek` has shown.
    pub fn consume(&mut self, count: usize) {
        self.start += count;
    }

    /// Appends `size` bytes, or what is left, straight from the source. Returns how many.
    pub fn copy(&mut self, size: usize, out: &mut Vec<u8>) -> Result<usize> {
        let mut done = size.min(self.buffer.len() - self.start);
        out.extend_from_slice(&self.buffer[self.start..][..done]);
        self.consume(done);
        while done < size {
            match self.source.read_some(size - done, out)? {
                0 => break,
                count => done += count,
            }
        }
        Ok(done)
    }

    /// The error for a fault at the current position.
    pub fn error(&self, compression: Compression, fault: Fault) -> Error {
        fault.error(&self.source.name, compression, self.position())
    }
}

/// Why compressed data cannot be decoded.
pub(super) enum Fault {
    Truncated,
    Corrupt(String),
    /// Something else follows the compressed data.
    Trailing,
    /// The window is larger than this limit.
    Window(usize),
    OutOfMemory,
}

impl Fault {
    pub fn corrupt(detail: impl Display) -> Fault {
        Fault::Corrupt(detail.to_string())
    }

    pub fn error(self, name: &str, compression: Compression, offset: u64) -> Error {
        const FETCH: &str = "copy or download it again";
        let error = |what: String| Error::data(format!("cannot read {name}: {what}"));
        match self {
            Fault::Truncated => error(format!("its {compression} data is truncated")).hint(FETCH),
            Fault::Corrupt(detail) => {
                error(format!("its {compression} data is corrupt near byte {offset} ({detail})")).hint(FETCH)
            }
            Fault::Trailing => error(format!("something else follows its {compression} data, near byte {offset}"))
                .hint("check whether uncompressed text was appended to it"),
            Fault::Window(limit) => error(format!(
                "its {compression} window is larger than the {} that the memory budget leaves for it",
                size_text(limit)
            ))
            .hint(format!("give a larger --memory, or pipe it in through `{compression} -dc`")),
            Fault::OutOfMemory => Error::io(format_args!("cannot read {name}"), &io::ErrorKind::OutOfMemory.into()),
        }
    }
}
