//! Decodes one bzip2 block, by dressing it as a stream of its own.

use super::segment::{CHECKSUM_BITS, END_MAGIC, MAGIC_BITS, Segment};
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

/// Gives `None` unless the segment is exactly one block with the right checksum.
pub(super) fn decode(segment: &Segment) -> Result<Option<Decoded>, Fault> {
    let Some(checksum) = segment.checksum() else { return Ok(None) };
    let stream = as_stream(segment, checksum);
    let mut decoder = bzip2::Decompress::new(false);
    let (mut parts, mut bytes) = (Vec::new(), Vec::new());
    loop {
        bytes.reserve_exact(PART_SIZE);
        let has_ended = match decoder.decompress_vec(&stream[decoder.total_in() as usize..], &mut bytes) {
            Ok(bzip2::Status::StreamEnd) => true,
            Ok(bzip2::Status::MemNeeded) => return Err(Fault::OutOfMemory),
            Ok(_) if bytes.len() == bytes.capacity() => false,
            _ => return Ok(None),
        };
        if parts.is_empty() {
            parts.push(Part::Plain(std::mem::take(&mut bytes)));
        } else {
            let mut squeezed = zstd::bulk::compress(&bytes, 1).map_err(|_| Fault::OutOfMemory)?;
            squeezed.shrink_to_fit();
            parts.push(Part::Squeezed(squeezed));
            bytes.clear();
        }
        if has_ended {
            return Ok((decoder.total_in() == stream.len() as u64).then_some(Decoded { parts, checksum }));
        }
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
