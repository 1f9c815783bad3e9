//! A quick compression of sorted records, for runs in which neighbours start alike, as the rows of one group do.
//!
//! A short record becomes its header, two counts, and the rest of its sort key and of its payload. The counts say how
//! many bytes at the start of each are as in the short record before, and so are left out. A long record stays as it is.

use super::record::{LONG, Record, SHORT_HEADER};
use crate::data::blocks::{BLOCK, Block, block_at, mask_of_first};
use crate::data::simd::widest;

const COUNTS: usize = 2;
/// How many pairs of neighbours show whether a run is worth compressing.
const SAMPLES: usize = 64;
/// To spill this many more bytes costs about as much as to compress a record and restore it.
const LEAST_SAVED: usize = 24;
/// The spare bytes after any input and output. Within an array of this size, lengths of one byte need no bounds checks.
pub(super) const PADDING: usize = 640;

/// The first bytes of a sort key or a payload, and how long it is.
#[derive(Clone, Copy, Default)]
struct Start(Block, u8);

impl Start {
    #[inline(always)]
    fn shared_with(self, other: Start) -> u8 {
        (self.0.simd_eq(other.0).to_bitmask().trailing_ones() as u8).min(self.1).min(other.1)
    }
}

/// Whether the records at `offsets` would shrink by enough to pay for the extra passes.
pub(super) fn are_repetitive(bytes: &[u8], offsets: &[u64]) -> bool {
    let (mut count, mut size, mut saved) = (0, 0, 0);
    for pair in offsets.array_windows().step_by(offsets.len() / SAMPLES + 1) {
        let [before, record] = pair.map(|offset| Record::at(bytes, offset as usize));
        let start = |from, end: usize| Start(block_at(bytes, from), (end - from).min(BLOCK) as u8);
        (count, size) = (count + 1, size + record.end - record.key);
        saved += usize::from(start(before.key, before.payload).shared_with(start(record.key, record.payload)));
        saved += usize::from(start(before.payload, before.end).shared_with(start(record.payload, record.end)));
    }
    saved > (LEAST_SAVED * count).max(size / 3)
}

/// Copies at least `length` bytes in whole blocks, with `first` in place of the first.
#[inline(always)]
fn copy(first: Block, source: &[u8], length: u8, out: &mut [u8]) {
    out[..BLOCK].copy_from_slice(&first.to_ne_bytes());
    for at in (BLOCK..256).step_by(BLOCK).take_while(|&at| at < length.into()) {
        out[at..][..BLOCK].copy_from_slice(&source[at..][..BLOCK]);
    }
}

/// Copies the long record at the start of `source`, and gives its length.
#[inline(never)]
fn copy_long(source: &[u8], out: &mut [u8]) -> usize {
    let length = Record::at(source, 0).end;
    out[..length].copy_from_slice(&source[..length]);
    length
}

/// The room that [`compress`] needs for `length` bytes.
pub(super) fn room(length: usize) -> usize {
    BLOCK + length + length / SHORT_HEADER * COUNTS + PADDING
}

/// Puts the records before the padding into `out`, and tells how much of it they fill. They start a block in, so that
/// [`decompress`] can look as far back from any.
pub(super) fn compress(padded: &[u8], out: &mut [u8]) -> usize {
    widest(
        #[inline(always)]
        || {
            let (mut before, mut at, mut filled) = ([Start::default(); 2], 0, BLOCK);
            while at + PADDING < padded.len() {
                let (record, room) = (&padded[at..][..PADDING], &mut out[filled..][..PADDING]);
                let (whole, sorted) = (record[0], record[1]);
                if whole == LONG {
                    let length = copy_long(&padded[at..], &mut out[filled..]);
                    (at, filled) = (at + length, filled + length);
                    continue;
                }
                room[..SHORT_HEADER].copy_from_slice(&record[..SHORT_HEADER]);
                let middle = SHORT_HEADER + usize::from(sorted);
                let own =
                    [Start(block_at(record, SHORT_HEADER), sorted), Start(block_at(record, middle), whole - sorted)];
                let counts = [own[0].shared_with(before[0]), own[1].shared_with(before[1])];
                let rests = [own[0].1 - counts[0], own[1].1 - counts[1]];
                let key = &record[SHORT_HEADER + usize::from(counts[0])..];
                let payload = &record[middle + usize::from(counts[1])..];
                let firsts = [block_at(key, 0), block_at(payload, 0)];
                room[SHORT_HEADER..][..COUNTS].copy_from_slice(&counts);
                let room = &mut room[SHORT_HEADER + COUNTS..];
                copy(firsts[0], key, rests[0], room);
                copy(firsts[1], payload, rests[1], &mut room[rests[0].into()..]);
                filled += SHORT_HEADER + COUNTS + usize::from(rests[0]) + usize::from(rests[1]);
                before = own;
                at += SHORT_HEADER + usize::from(whole);
            }
            filled
        },
    )
}

/// Fills `out` up to its padding with the records that the start of `padded` was made of.
pub(super) fn decompress(padded: &[u8], out: &mut [u8]) {
    widest(
        #[inline(always)]
        || {
            // The start of each part stays in a register, since to load it would wait for the stores that made it.
            let (mut starts, mut at, mut filled) = ([Block::default(); 2], 0, 0);
            while filled + PADDING < out.len() {
                let around = &padded[at..][..PADDING];
                let record = &around[BLOCK..];
                let (whole, sorted) = (record[0], record[1]);
                if whole == LONG {
                    let length = copy_long(&padded[at + BLOCK..], &mut out[filled..]);
                    (at, filled) = (at + length, filled + length);
                    continue;
                }
                let counts = [0, 1].map(|part| usize::from(record[SHORT_HEADER + part]).min(BLOCK));
                // Where each part would be if nothing of it were left out.
                let key = BLOCK + SHORT_HEADER + COUNTS - counts[0];
                let payload = (key + usize::from(sorted)).saturating_sub(counts[1]);
                for (part, from) in [(0, key), (1, payload)] {
                    let known = Block::from_ne_bytes(*mask_of_first(counts[part]));
                    starts[part] = (starts[part] & known) | (block_at(around, from) & !known);
                }
                let room = &mut out[filled..][..PADDING];
                room[..SHORT_HEADER].copy_from_slice(&record[..SHORT_HEADER]);
                let room = &mut room[SHORT_HEADER..];
                copy(starts[0], &around[key..], sorted, room);
                copy(starts[1], &around[payload..], whole - sorted, &mut room[sorted.into()..]);
                at += payload + usize::from(whole - sorted) - BLOCK;
                filled += SHORT_HEADER + usize::from(whole);
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sort::record;

    /// Parts of up to `longest` bytes, of which about one in `sameness` differs from the rest.
    fn records(random: &mut fastrand::Rng, longest: usize, sameness: u8) -> (Vec<u8>, Vec<u64>) {
        let (mut bytes, mut offsets) = (Vec::new(), Vec::new());
        for _ in 0..200 {
            let [key, tail, payload] = [(); 3].map(|()| {
                let length = random.usize(..=longest);
                (0..length).map(|_| if random.u8(..sameness) == 0 { random.u8(..) } else { 0 }).collect::<Vec<u8>>()
            });
            offsets.push(bytes.len() as u64);
            record::write(&mut bytes, |out| out.extend(key), |out| out.extend(tail), |out| out.extend(payload));
        }
        (bytes, offsets)
    }

    #[test]
    fn records_come_back_whole() {
        let mut random = fastrand::Rng::with_seed(8);
        for longest in [0, 1, 5, 20, 40, 200] {
            for sameness in [1, 4, 30, 255] {
                let (bytes, _) = records(&mut random, longest, sameness);
                let (mut packed, mut back) = (vec![1; room(bytes.len())], vec![2; bytes.len() + PADDING]);
                let length = compress(&[&bytes[..], &[3; PADDING]].concat(), &mut packed);
                decompress(&[&packed[..length], &[4; PADDING]].concat(), &mut back);
                assert_eq!(back[..bytes.len()], bytes, "{longest} bytes, sameness {sameness}");
            }
        }
    }

    #[test]
    fn only_records_that_start_alike_are_worth_it() {
        let mut random = fastrand::Rng::with_seed(9);
        for (sameness, is_worth_it) in [(255, true), (1, false)] {
            let (bytes, offsets) = records(&mut random, 40, sameness);
            assert_eq!(are_repetitive(&bytes, &offsets), is_worth_it);
        }
    }
}
