//! The blocks of a compressed run.
//!
//! A frame is the length of some records and the length of what stands for them, 32 bits each, and then that. Records
//! that would not shrink stand for themselves.

use super::prefixes;
pub(super) use super::prefixes::PADDING;
use crate::data::bytes::take_array;

#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub(super) enum Codec {
    Prefixes,
    Lz4,
}

/// The most that records of `size` bytes take as frames. Any two blocks hold more than `block_size` together, but a
/// merge also ends one with each window.
pub(super) fn most_size(size: u64, block_size: usize) -> u64 {
    size + size / 8 + (2 * size / block_size as u64 + 2) * 32
}

impl Codec {
    /// Turns the `count` records from `start` to the end of `bytes` into a frame.
    pub fn make_frame(self, bytes: &mut Vec<u8>, start: usize, count: usize, scratch: &mut Vec<u8>) {
        let length = bytes.len() - start;
        let mut make_room = |room: usize| scratch.resize(scratch.len().max(room), 0);
        let packed = match self {
            // It has no neighbour to share with, and may be too long to be held twice.
            Codec::Prefixes if count == 1 => length,
            Codec::Prefixes => {
                make_room(prefixes::room(length));
                bytes.extend_from_slice(&[0; PADDING]);
                prefixes::compress(&bytes[start..], scratch).min(length)
            }
            Codec::Lz4 => {
                make_room(lz4_flex::block::get_maximum_output_size(length));
                lz4_flex::block::compress_into(&bytes[start..], scratch).map_or(length, |packed| packed.min(length))
            }
        };
        let header = [length, packed].map(|length| (length as u32).to_le_bytes());
        bytes.truncate(if packed < length { start } else { start + length });
        bytes.splice(start..start, header.into_iter().flatten());
        if packed < length {
            bytes.extend_from_slice(&scratch[..packed]);
        }
    }

    /// Appends the records of `frames`, whose checksums have held.
    pub fn read_frames(self, mut frames: Vec<u8>, out: &mut Vec<u8>) -> Option<()> {
        let (mut at, size) = (0, frames.len());
        frames.extend_from_slice(&[0; PADDING]);
        while at < size {
            let [length, packed] = [(); 2].map(|()| u32::from_le_bytes(take_array(&frames, &mut at)) as usize);
            let (body, end) = (&frames[at..at + packed], out.len());
            let start = at;
            at += packed;
            if packed == length {
                out.extend_from_slice(body);
                continue;
            }
            out.resize(end + length + PADDING, 0);
            match self {
                Codec::Prefixes => prefixes::decompress(&frames[start..], &mut out[end..]),
                Codec::Lz4 => _ = lz4_flex::block::decompress_into(body, &mut out[end..][..length]).ok()?,
            }
            out.truncate(end + length);
        }
        Some(())
    }
}
