//! What the sorter moves: a key, a tail that orders the records of one key, and a payload.
//!
//! A header gives the lengths of the whole, of the key with its tail, and of the key. It is three bytes, or for a long
//! record 0xFF and three 32-bit numbers.

use crate::data::Range;
use crate::data::bytes::word;

pub(super) const SHORT_HEADER: usize = 3;
pub(super) const LONG: u8 = 0xFF;

/// The bounds of one record's parts in its buffer.
#[derive(Clone, Copy)]
pub(super) struct Record {
    pub key: usize,
    pub tail: usize,
    pub payload: usize,
    pub end: usize,
}

impl Record {
    #[inline(always)]
    pub fn at(bytes: &[u8], start: usize) -> Record {
        let (key, [whole, sorted, keyed]) = match bytes[start..start + SHORT_HEADER] {
            [whole, sorted, keyed] if whole != LONG => {
                (start + SHORT_HEADER, [whole.into(), sorted.into(), keyed.into()])
            }
            _ => (start + 13, long_lengths(bytes, start)),
        };
        Record { key, tail: key + keyed, payload: key + sorted, end: key + whole }
    }

    /// The key and its tail.
    #[inline(always)]
    pub fn sort_key(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.key..self.payload]
    }

    #[inline(always)]
    pub fn payload_range(self) -> Range {
        Range::new(self.payload, self.end)
    }
}

/// Kept out of the loops over short records, where it would cost registers.
#[cold]
#[inline(never)]
fn long_lengths(bytes: &[u8], start: usize) -> [usize; 3] {
    [1, 5, 9].map(|offset| word(bytes, start + offset) as u32 as usize)
}

/// Appends a record whose three parts the closures write.
#[inline(always)]
pub(super) fn write(
    out: &mut Vec<u8>,
    key: impl FnOnce(&mut Vec<u8>),
    tail: impl FnOnce(&mut Vec<u8>),
    payload: impl FnOnce(&mut Vec<u8>),
) {
    out.extend_from_slice(&[0; SHORT_HEADER]);
    let start = out.len();
    key(out);
    let keyed = out.len() - start;
    tail(out);
    let sorted = out.len() - start;
    payload(out);
    let lengths = [out.len() - start, sorted, keyed];
    if lengths[0] < LONG.into() {
        out[start - SHORT_HEADER..start].copy_from_slice(&lengths.map(|length| length as u8));
    } else {
        lengthen(out, start, lengths);
    }
}

fn lengthen(out: &mut Vec<u8>, start: usize, lengths: [usize; 3]) {
    out.extend_from_slice(&[0; 10]);
    out.copy_within(start..start + lengths[0], start + 10);
    out[start - SHORT_HEADER] = LONG;
    out[start - 2..start + 10].copy_from_slice(lengths.map(|length| (length as u32).to_le_bytes()).as_flattened());
}

/// Appends a number in few bytes that sort as it does: as many leading ones as bytes follow the first.
#[inline(always)]
pub(crate) fn put_position(out: &mut Vec<u8>, position: u64) {
    let more = (position | 1).ilog2() / 7;
    if more >= 8 {
        out.push(0xFF);
        return out.extend_from_slice(&position.to_be_bytes());
    }
    let end = out.len() + more as usize + 1;
    out.extend_from_slice(&(position << (56 - 8 * more) | !(u64::MAX >> more)).to_be_bytes());
    out.truncate(end);
}

#[inline(always)]
pub(crate) fn take_position(bytes: &[u8], at: usize) -> u64 {
    let head = word(bytes, at).swap_bytes();
    match head.leading_ones() {
        more @ ..8 => (head & u64::MAX >> more) >> (56 - 8 * more),
        _ => word(bytes, at + 1).swap_bytes(),
    }
}
