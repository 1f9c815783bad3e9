//! Looks at a value 32 bytes at a time. Reading past its end, into the rest of its buffer, saves a loop over the tail.

use wide::i8x32;

use crate::data::Range;

pub(super) const BLOCK: usize = 32;

/// Signed, so that one comparison finds both control characters and bytes that are not ASCII.
pub(super) type Block = i8x32;

#[inline(always)]
pub(super) fn each(byte: u8) -> Block {
    Block::splat(byte as i8)
}

/// The block that starts at `at`, with zeros past the end of `bytes`.
#[inline(always)]
pub(super) fn block_at(bytes: &[u8], at: usize) -> Block {
    #[cold]
    fn padded(rest: &[u8]) -> [u8; BLOCK] {
        std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0))
    }
    match bytes.get(at..at + BLOCK).and_then(<[u8]>::first_chunk) {
        Some(&block) => Block::from_ne_bytes(block),
        None => Block::from_ne_bytes(padded(bytes.get(at..).unwrap_or_default())),
    }
}

/// Whether `test` picks any byte of the value. False for a missing one.
#[inline(always)]
pub(super) fn holds(bytes: &[u8], range: Range, test: impl Fn(Block) -> Block) -> bool {
    let (mut at, mut left) = (range.start as usize, range.length());
    while left > BLOCK {
        if test(block_at(bytes, at)).any() {
            return true;
        }
        (at, left) = (at + BLOCK, left - BLOCK);
    }
    u64::from(test(block_at(bytes, at)).to_bitmask()) & ((1 << left) - 1) != 0
}

/// Appends the value with each `old` byte made a `new` one.
#[inline(always)]
pub(super) fn append_replacing(bytes: &[u8], range: Range, old: u8, new: u8, out: &mut Vec<u8>) {
    let end = out.len() + range.length();
    let mut at = range.start as usize;
    while out.len() < end {
        let block = block_at(bytes, at);
        out.extend_from_slice(&(block ^ (block.simd_eq(each(old)) & each(old ^ new))).to_ne_bytes());
        at += BLOCK;
    }
    out.truncate(end);
}
