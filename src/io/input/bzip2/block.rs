//! Decodes one bzip2 block. The `bzip2` crate takes several times as long, most of it in waiting for memory.

use std::io::Read;

use super::rotations::Rotations;
use super::runs::Runs;
use super::segment::{CHECKSUM_BITS, END_MAGIC, MAGIC_BITS, Segment};
use super::symbols::{Bits, read_column};
use crate::io::input::reader::Fault;
use crate::resources::MIB;

/// Enough for a whole block, unless it has long runs of one byte.
const PART_SIZE: usize = MIB;

/// Up to `PART_SIZE` bytes of a block's content.
pub(super) enum Part {
    Plain(Vec<u8>),
    /// Runs let a block expand to 45 MB. Squeezed by a fast codec until their turn, its parts take about 1 MB.
    Squeezed(Vec<u8>),
}

impl Part {
    pub fn into_bytes(self) -> Result<Vec<u8>, Fault> {
        match self {
            Part::Plain(bytes) => Ok(bytes),
            Part::Squeezed(bytes) => zstd::bulk::decompress(&bytes, PART_SIZE).map_err(|_| Fault::OutOfMemory),
        }
    }
}

pub(super) struct Decoded {
    pub parts: Vec<Part>,
    pub checksum: u32,
}

/// Buffers that serve one block after another.
#[derive(Default)]
pub(super) struct Decoder {
    text: Vec<u8>,
    rotations: Rotations,
}

impl Decoder {
    /// Gives `None` unless the segment is exactly one block with the right checksum.
    pub fn decode(&mut self, segment: &Segment) -> Result<Option<Decoded>, Fault> {
        let Some(checksum) = segment.checksum() else { return Ok(None) };
        let mut bits = Bits::new(&segment.bytes, segment.start + MAGIC_BITS + CHECKSUM_BITS);
        if bits.take_flag() {
            // A randomised block, which only writers from before 2000 and their ports make.
            return collect(bzip2::bufread::BzDecoder::new(&as_stream(segment, checksum)[..]), checksum);
        }
        let origin = bits.take(24);
        let Some(length) = read_column(&mut bits, &mut self.text).filter(|_| bits.position == segment.end) else {
            return Ok(None);
        };
        let text = &mut self.text[..length];
        match self.rotations.restore(text, origin) {
            Some(()) => collect(Runs::new(text), checksum),
            None => Ok(None),
        }
    }
}

fn collect(mut content: impl Read, checksum: u32) -> Result<Option<Decoded>, Fault> {
    let (mut parts, mut hasher) = (Vec::new(), crc32fast::Hasher::new());
    loop {
        let mut bytes = Vec::with_capacity(PART_SIZE);
        match content.by_ref().take(PART_SIZE as u64).read_to_end(&mut bytes) {
            Ok(0) => return Ok((hasher.finalize().reverse_bits() == checksum).then_some(Decoded { parts, checksum })),
            Ok(_) => hash_mirrored(&mut hasher, &bytes),
            Err(_) => return Ok(None),
        }
        if parts.is_empty() {
            parts.push(Part::Plain(bytes));
        } else {
            let mut squeezed = zstd::bulk::compress(&bytes, 1).map_err(|_| Fault::OutOfMemory)?;
            squeezed.shrink_to_fit();
            parts.push(Part::Squeezed(squeezed));
        }
    }
}

/// bzip2's checksum is the mirror image of gzip's.
fn hash_mirrored(hasher: &mut crc32fast::Hasher, bytes: &[u8]) {
    let mut mirrored = [0; 4096];
    for piece in bytes.chunks(mirrored.len()) {
        mirrored.iter_mut().zip(piece).for_each(|(to, from)| *to = from.reverse_bits());
        hasher.update(&mirrored[..piece.len()]);
    }
}

/// A header, the segment moved to a byte boundary, and a trailer. A stream of one block has that block's checksum.
fn as_stream(segment: &Segment, checksum: u32) -> Vec<u8> {
    let (whole, odd) = ((segment.end - segment.start) / 8, (segment.end - segment.start) % 8);
    let shifted = |high: u8, low: u8| (u16::from_be_bytes([high, low]) >> (8 - segment.start)) as u8;
    let byte = |index: usize| segment.bytes.get(index).copied().unwrap_or(0);

    let mut stream = Vec::with_capacity(whole + 16);
    stream.extend_from_slice(b"BZh9");
    stream.extend((0..whole).map(|index| shifted(byte(index), byte(index + 1))));

    let odd_bits = u128::from(shifted(byte(whole), byte(whole + 1))) >> (8 - odd);
    let tail = (odd_bits << MAGIC_BITS | u128::from(END_MAGIC)) << CHECKSUM_BITS | u128::from(checksum);
    let tail_bits = odd + MAGIC_BITS + CHECKSUM_BITS;
    stream.extend_from_slice(&(tail << (128 - tail_bits)).to_be_bytes()[..tail_bits.div_ceil(8)]);
    stream
}
