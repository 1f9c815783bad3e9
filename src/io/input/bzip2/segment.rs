//! Cuts bzip2 data at its magic numbers, which stand at any bit offset.

use crate::error::Result;
use crate::io::Compression;
use crate::io::input::reader::{Fault, Reader};

pub(super) const MAGIC_BITS: usize = 48;
pub(super) const CHECKSUM_BITS: usize = 32;
const BLOCK_MAGIC: u64 = 0x3141_5926_5359;
pub(super) const END_MAGIC: u64 = 0x1772_4538_5090;

/// 900,000 symbols of 20 bits, and their tables.
pub(super) const LONGEST_BLOCK: usize = 2_300_000;

/// The search looks at two bytes in every four. A magic number covers five whole bytes, so it holds one such pair,
/// which starts within its first 32 bits.
const STRIDE: usize = 4;

/// A bit for each pair of bytes, set if it can stand that early in a magic number.
static TELLING_PAIRS: [u64; 1 << 10] = {
    let mut pairs = [0; 1 << 10];
    let mut index = 0;
    while index < 2 * STRIDE * 8 {
        let pair = ([BLOCK_MAGIC, END_MAGIC][index % 2] >> (MAGIC_BITS - 16 - index / 2)) as u16 as usize;
        pairs[pair / 64] |= 1 << (pair % 64);
        index += 1;
    }
    pairs
};

/// What a segment starts with.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Mark {
    #[default]
    FileStart,
    Block,
    StreamEnd,
}

/// The bits from one apparent magic number to the next.
pub(super) struct Segment {
    pub mark: Mark,
    /// Where `bytes` starts in the file.
    pub offset: u64,
    pub bytes: Vec<u8>,
    /// The range of bits within `bytes`.
    pub start: usize,
    pub end: usize,
    pub is_last: bool,
}

impl Segment {
    /// The checksum that follows the magic number.
    pub fn checksum(&self) -> Option<u32> {
        let at = self.start + MAGIC_BITS;
        bits_at(&self.bytes, at, CHECKSUM_BITS).filter(|_| at + CHECKSUM_BITS <= self.end).map(|bits| bits as u32)
    }

    /// Undoes the cut between this segment and the one after it.
    pub fn absorb(&mut self, next: &Segment) {
        self.bytes.truncate(self.end / 8);
        self.end = self.bytes.len() * 8 + next.end;
        self.bytes.extend_from_slice(&next.bytes);
        self.is_last = next.is_last;
    }
}

/// The `count` bits from bit `start` on, highest first. `count` is at most 56.
fn bits_at(bytes: &[u8], start: usize, count: usize) -> Option<u64> {
    let end = (start + count).div_ceil(8);
    let covering = bytes.get(start / 8..end)?.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    Some(covering >> (end * 8 - start - count) & ((1 << count) - 1))
}

/// The first magic number that starts at or after bit `from`.
fn find_magic(bytes: &[u8], from: usize) -> Option<(usize, Mark)> {
    let first = from.div_ceil(8);
    let pairs =
        bytes.get(first..)?.windows(2).step_by(STRIDE).map(|pair| usize::from(pair[0]) << 8 | usize::from(pair[1]));
    pairs.enumerate().filter(|&(_, pair)| TELLING_PAIRS[pair / 64] >> (pair % 64) & 1 == 1).find_map(|(index, _)| {
        let latest = (first + index * STRIDE) * 8;
        (latest.saturating_sub(STRIDE * 8 - 1).max(from)..=latest).find_map(|start| {
            match bits_at(bytes, start, MAGIC_BITS)? {
                BLOCK_MAGIC => Some((start, Mark::Block)),
                END_MAGIC => Some((start, Mark::StreamEnd)),
                _ => None,
            }
        })
    })
}

#[derive(Default)]
pub(super) struct Cutter {
    /// What the coming segment starts with, and at which bit of the reader's next byte.
    mark: Mark,
    start: usize,
    pub has_ended: bool,
}

impl Cutter {
    pub fn cut(&mut self, reader: &mut Reader) -> Result<Segment> {
        let (mark, start, offset) = (self.mark, self.start, reader.position());
        let mut searched: usize = 0;
        while searched <= LONGEST_BLOCK {
            let coming = reader.peek(searched + 1)?;
            let found = find_magic(coming, (searched * 8).saturating_sub(MAGIC_BITS).max(start + 1));
            if found.is_none() && coming.len() > searched {
                searched = coming.len();
                continue;
            }
            let (end, next_mark) = found.unwrap_or((coming.len() * 8, mark));
            let bytes = coming[..end.div_ceil(8)].to_vec();
            reader.consume(end / 8);
            *self = Cutter { mark: next_mark, start: end % 8, has_ended: found.is_none() };
            return Ok(Segment { mark, offset, bytes, start, end, is_last: self.has_ended });
        }
        let fault = if mark == Mark::StreamEnd { Fault::Trailing } else { Fault::corrupt("a block has no end") };
        Err(reader.error(Compression::Bzip2, fault))
    }
}
