//! Every member of a gzip file. A BGZF member states its length, so workers inflate those side by side; any other is
//! inflated in order. The two kinds may alternate, as `cat` leaves them.

use std::cell::Cell;
use std::sync::Arc;

use super::Work;
use super::reader::{Fault, Reader};
use super::serial::Decoder;
use crate::error::{Error, Result};
use crate::io::Compression;
use crate::io::compression::{BGZF_END, GZIP_MAGIC};

/// A member's header up to and with the length of its extra field.
const FIXED_HEADER: usize = 12;
/// A member's checksum and content size.
const TRAILER: usize = 8;
const LARGEST_BGZF_CONTENT: usize = 1 << 16;

thread_local! {
    /// The buffer of this worker's last `BgzfBlocks`.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

#[derive(Default)]
pub(super) struct Members {
    /// The plain member under way.
    plain: Option<flate2::Decompress>,
    /// The last member was a BGZF block with content, so an empty one must still come.
    needs_end_marker: bool,
}

impl Members {
    pub fn next(&mut self, reader: &mut Reader, size: usize, out: &mut Vec<u8>) -> Result<Option<Work>> {
        let start = out.len();
        loop {
            if let Some(member) = &mut self.plain {
                if !member.fill(reader, out, start + size)? {
                    return Ok(Some(Work::Done));
                }
                self.plain = None;
            }
            let inflated = (out.len() > start).then_some(Work::Done);
            if peek_bgzf(reader)?.is_some() {
                return if inflated.is_some() { Ok(inflated) } else { self.gather(reader, size).map(Some) };
            }
            if self.needs_end_marker {
                return Err(Error::data(format!(
                    "cannot read {}: its BGZF data stops at byte {} without an end marker, so it is probably truncated",
                    reader.name(),
                    reader.position()
                ))
                .hint("copy or download it again, or if it is whole, pipe it in through `gzip -dc`"));
            }
            match reader.peek(GZIP_MAGIC.len())? {
                coming if coming.starts_with(GZIP_MAGIC) || coming == &GZIP_MAGIC[..1] => {
                    self.plain = Some(flate2::Decompress::new_gzip(15));
                }
                _ => return skip_padding(reader).map(|()| inflated),
            }
        }
    }

    /// Takes one BGZF block, and as many more as fit `size`.
    fn gather(&mut self, reader: &mut Reader, size: usize) -> Result<Work> {
        let mut stored = SPARE.take();
        stored.clear();
        let mut blocks = BgzfBlocks { name: reader.name(), offset: reader.position(), stored, layouts: Vec::new() };
        let mut content = 0;
        while let Some(layout) = peek_bgzf(reader)? {
            content += layout.content;
            if !blocks.layouts.is_empty() && content.max(blocks.stored.len()) > size {
                break;
            }
            blocks.stored.extend_from_slice(&reader.peek(layout.length)?[..layout.length]);
            reader.consume(layout.length);
            self.needs_end_marker = layout.content > 0;
            blocks.layouts.push(layout);
        }
        Ok(Work::Bgzf(blocks))
    }
}

/// Reads to the end through the zeros with which tapes and block devices pad a file.
fn skip_padding(reader: &mut Reader) -> Result<()> {
    loop {
        match reader.peek(1)? {
            [] => return Ok(()),
            coming if coming.iter().all(|&byte| byte == 0) => {
                let count = coming.len();
                reader.consume(count);
            }
            _ => return Err(reader.error(Compression::Gzip, Fault::Trailing)),
        }
    }
}

/// The sizes and the checksum of one BGZF block.
struct Layout {
    header: usize,
    length: usize,
    content: usize,
    checksum: u32,
}

fn little_endian(bytes: &[u8]) -> usize {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte))
}

/// The layout of the coming member, if it is a BGZF block.
fn peek_bgzf(reader: &mut Reader) -> Result<Option<Layout>> {
    let fixed = reader.peek(FIXED_HEADER)?;
    if fixed.len() < FIXED_HEADER || fixed[..4] != BGZF_END[..4] {
        return Ok(None);
    }
    let header = FIXED_HEADER + little_endian(&fixed[FIXED_HEADER - 2..FIXED_HEADER]);
    let Some(length) = reader.peek(header)?.get(FIXED_HEADER..header).and_then(stated_length) else { return Ok(None) };
    let fault = match reader.peek(length)?.get(..length) {
        None => Fault::Truncated,
        Some(_) if length < header + TRAILER => Fault::corrupt("a BGZF block is shorter than its header"),
        Some(block) => {
            let (checksum, content) = block[length - TRAILER..].split_at(4);
            let (checksum, content) = (little_endian(checksum) as u32, little_endian(content));
            if content <= LARGEST_BGZF_CONTENT {
                return Ok(Some(Layout { header, length, content, checksum }));
            }
            Fault::corrupt("a BGZF block claims more than 64K")
        }
    };
    Err(reader.error(Compression::Gzip, fault))
}

/// The member's length as the `BC` subfield of its extra field gives it.
fn stated_length(mut extra: &[u8]) -> Option<usize> {
    loop {
        let (head, rest) = extra.split_at_checked(4)?;
        let (value, rest) = rest.split_at_checked(little_endian(&head[2..]))?;
        if head == b"BC\x02\0" {
            return Some(little_endian(value) + 1);
        }
        extra = rest;
    }
}

/// Consecutive BGZF blocks, as stored.
pub(super) struct BgzfBlocks {
    name: Arc<str>,
    offset: u64,
    stored: Vec<u8>,
    layouts: Vec<Layout>,
}

impl BgzfBlocks {
    pub fn inflate(self, out: &mut Vec<u8>) -> Result<()> {
        let mut inflater = libdeflater::Decompressor::new();
        out.reserve(self.layouts.iter().map(|layout| layout.content).sum());
        let mut at = 0;
        for layout in &self.layouts {
            let start = out.len();
            // libdeflater takes only initialised bytes. A block at a time, they are still in the cache when it writes.
            out.resize(start + layout.content, 0);
            let deflated = &self.stored[at + layout.header..at + layout.length - TRAILER];
            let corrupt = |detail| Fault::corrupt(detail).error(&self.name, Compression::Gzip, self.offset + at as u64);
            if inflater.deflate_decompress(deflated, &mut out[start..]) != Ok(layout.content) {
                return Err(corrupt("a BGZF block does not inflate"));
            }
            if libdeflater::crc32(&out[start..]) != layout.checksum {
                return Err(corrupt("a BGZF block has the wrong checksum"));
            }
            at += layout.length;
        }
        SPARE.set(self.stored);
        Ok(())
    }
}
