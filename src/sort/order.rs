//! Orders the records of one buffer, stably.
//!
//! An entry is 64 bits: the record's offset, under as much of its key as fits. Bits in which no two keys differ are
//! left out, so the long shared start of `ENSG00000…` and the upper half of each digit cost nothing. Entries are
//! radix sorted, and those that tie are given the next bits of their keys and sorted again.

use super::bits::Squeeze;
use super::radix;
use super::record::{self, Record};
use crate::data::Texts;
use crate::data::blocks::{BLOCK, mask_of_first};
use crate::data::bytes::{equal, first_bytes, is_after, prefetch, word};
use crate::data::simd::widest;

/// How many words of the keys one round looks at, at most.
const WORDS: usize = BLOCK / 8;
/// Up to this many entries are ordered by comparing their keys.
const FEW: usize = 12;

/// Sorts `entries`, which are the rising offsets of records in `bytes` and are offsets again afterwards.
/// `longest` bounds the keys' lengths. Tails count only `with_tails`.
pub(super) fn sort(bytes: &[u8], entries: &mut [u64], scratch: &mut Vec<u64>, longest: usize, with_tails: bool) {
    let offset_bits = (bytes.len() | 1).ilog2() + 1;
    let keys = Keys { bytes, with_tails, offset_bits, offset_mask: (1 << offset_bits) - 1 };
    let mut pending = vec![(0..entries.len(), 0)];
    while let Some((range, depth)) = pending.pop() {
        let part = &mut entries[range.clone()];
        let round = match longest.saturating_sub(depth) {
            ..=8 => keys.pack::<1>(part, depth),
            9..=16 => keys.pack::<2>(part, depth),
            _ => keys.pack::<WORDS>(part, depth),
        };
        radix::sort(part, scratch, offset_bits, round.bits);
        let Some(depth) = round.next_depth else { continue };
        keys.settle(part, depth, |ties| pending.push((range.start + ties.start..range.start + ties.end, depth)));
    }
    entries.iter_mut().for_each(|entry| *entry &= keys.offset_mask);
}

struct Keys<'a> {
    bytes: &'a [u8],
    with_tails: bool,
    offset_bits: u32,
    offset_mask: u64,
}

struct Round {
    /// How many bits of key the entries hold.
    bits: u32,
    /// The byte of the keys at which ties go on, unless they are settled.
    next_depth: Option<usize>,
}

impl Keys<'_> {
    #[inline(always)]
    fn bounds(&self, entry: u64, depth: usize) -> (usize, usize) {
        let record = Record::at(self.bytes, (entry & self.offset_mask) as usize);
        let end = if self.with_tails { record.payload } else { record.tail };
        ((record.key + depth).min(end), end)
    }

    #[inline(always)]
    fn is_after(&self, left: u64, right: u64, depth: usize) -> bool {
        let [left, right] = [left, right].map(|entry| self.bounds(entry, depth));
        is_after(self.bytes, left.0..left.1, right.0..right.1)
    }

    /// Orders the entries that tie by their keys from `depth` on, or hands them to `defer` if they are many.
    /// Most ties are rows of one key, which are in order already, so neighbours are only checked at first.
    fn settle(&self, entries: &mut [u64], depth: usize, mut defer: impl FnMut(std::ops::Range<usize>)) {
        const STRETCH: usize = 256;
        let are_tied = |left: u64, right: u64| (left ^ right) >> self.offset_bits == 0;
        let mut settled = 1;
        while settled < entries.len() {
            let (mut ties, mut count, end) = ([0; STRETCH], 0, entries.len().min(settled + STRETCH));
            for at in settled..end {
                ties[count % STRETCH] = at;
                count += usize::from(are_tied(entries[at - 1], entries[at]));
            }
            for &at in &ties[..count] {
                [at - 1, at]
                    .into_iter()
                    .for_each(|at| prefetch(self.bytes, (entries[at] & self.offset_mask) as usize + 8));
            }
            for &at in &ties[..count] {
                if at < settled || !self.is_after(entries[at - 1], entries[at], depth) {
                    continue;
                }
                let is_tied = |other: &&u64| are_tied(**other, entries[at]);
                let start = at - entries[..at].iter().rev().take_while(is_tied).count();
                settled = at + entries[at..].iter().take_while(is_tied).count();
                if settled - start > FEW {
                    defer(start..settled);
                    continue;
                }
                for mut at in at..settled {
                    while at > start && self.is_after(entries[at - 1], entries[at], depth) {
                        entries.swap(at - 1, at);
                        at -= 1;
                    }
                }
            }
            settled = settled.max(end);
        }
    }

    /// A key's words from `depth`, first byte lowest and padded with zeros, and how many bytes it has left.
    #[inline(always)]
    fn words<const N: usize>(&self, entry: u64, depth: usize) -> ([u64; N], usize) {
        let (start, end) = self.bounds(entry, depth);
        let length = end - start;
        let Some(bytes) = self.bytes.get(start..start + 8 * N) else {
            let word =
                |index: usize| word(self.bytes, start + 8 * index) & first_bytes(length.saturating_sub(8 * index));
            return (std::array::from_fn(word), length);
        };
        let (bytes, masks) = (bytes.as_chunks().0, mask_of_first(length).as_chunks().0);
        (std::array::from_fn(|index| u64::from_le_bytes(bytes[index]) & u64::from_le_bytes(masks[index])), length)
    }

    #[inline(always)]
    fn look_ahead(&self, entries: &[u64], index: usize, depth: usize) {
        if let Some(entry) = entries.get(index + 16) {
            prefetch(self.bytes, (entry & self.offset_mask) as usize + depth);
        }
    }

    /// Puts the next bits of their keys into `entries`.
    fn pack<const N: usize>(&self, entries: &mut [u64], depth: usize) -> Round {
        let Some(&first) = entries.first() else { return Round { bits: 0, next_depth: None } };
        let (first, mut longest) = self.words::<N>(first, depth);
        let mut varying = [0; N];
        for (index, &entry) in entries.iter().enumerate() {
            self.look_ahead(entries, index, depth);
            let (words, length) = self.words::<N>(entry, depth);
            (0..N).for_each(|word| varying[word] |= words[word] ^ first[word]);
            longest = longest.max(length);
        }
        let mut masks = varying.map(u64::swap_bytes);
        let (mut room, mut settled) = (64 - self.offset_bits, 8 * N);
        for (index, mask) in masks.iter_mut().enumerate() {
            while mask.count_ones() > room {
                settled = settled.min(8 * index + 7 - mask.trailing_zeros() as usize / 8);
                *mask &= *mask - 1;
            }
            room -= mask.count_ones();
        }
        self.extract(entries, depth, masks);
        Round { bits: 64 - self.offset_bits - room, next_depth: (longest > settled).then_some(depth + settled) }
    }

    fn extract<const N: usize>(&self, entries: &mut [u64], depth: usize, masks: [u64; N]) {
        const STRETCH: usize = 64;
        let squeezes = masks.map(|mask| (mask != 0).then(|| Squeeze::new(mask)));
        let mut words = [[0; STRETCH]; N];
        widest(
            #[inline(always)]
            || {
                for start in (0..entries.len()).step_by(STRETCH) {
                    let count = STRETCH.min(entries.len() - start);
                    for index in 0..count {
                        self.look_ahead(entries, start + index, depth);
                        let (own, _) = self.words::<N>(entries[start + index], depth);
                        (0..N).for_each(|word| words[word][index] = own[word]);
                        entries[start + index] &= self.offset_mask;
                    }
                    let mut shift = self.offset_bits;
                    for (squeeze, words) in squeezes.iter().zip(&words).rev() {
                        let Some(squeeze) = squeeze else { continue };
                        for (entry, word) in entries[start..start + count].iter_mut().zip(words) {
                            *entry |= squeeze.apply(word.swap_bytes()) << shift;
                        }
                        shift += squeeze.width();
                    }
                }
            },
        );
    }
}

/// The order of a frame's rows by owner and then by key, and where in it each run of equal pairs starts and the last ends.
pub(crate) fn order_in_lists(owners: &[u64], keys: &Texts) -> (Vec<u32>, Vec<u32>) {
    let (mut bytes, mut entries) =
        (Vec::with_capacity(keys.size() + 11 * keys.len() + 128), Vec::with_capacity(keys.len()));
    for ((&owner, key), row) in owners.iter().zip(keys.ranges.iter()).zip(0u32..) {
        entries.push(bytes.len() as u64);
        let key = |out: &mut Vec<u8>| {
            out.extend_from_slice(&(owner as u32).to_be_bytes());
            key.append_to(&keys.bytes, out);
        };
        record::write(&mut bytes, key, |_| {}, |out| out.extend_from_slice(&row.to_le_bytes()));
    }
    let longest = 4 + keys.ranges.iter().map(|key| key.length()).max().unwrap_or(0);
    sort(&bytes, &mut entries, &mut Vec::new(), longest, false);
    let (mut rows, mut starts, mut before) = (Vec::with_capacity(entries.len()), Vec::new(), None);
    for record in entries.iter().map(|&entry| Record::at(&bytes, entry as usize)) {
        if !before.replace(record).is_some_and(|before| same_key(&bytes, before, record)) {
            starts.push(rows.len() as u32);
        }
        rows.push(word(&bytes, record.payload) as u32);
    }
    starts.push(rows.len() as u32);
    (rows, starts)
}

#[inline(always)]
pub(super) fn same_key(bytes: &[u8], left: Record, right: Record) -> bool {
    // No key is the start of another, so one length is enough.
    left.tail - left.key == right.tail - right.key && equal(bytes, left.key, bytes, right.key, left.tail - left.key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_that_of_a_stable_sort() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..150 {
            let (shared, longest, letters) = (random.usize(..70), random.usize(1..300), random.u8(2..255));
            let mut key = || {
                let length = random.usize(..longest);
                [vec![7; shared], (0..length).map(|_| 1 + random.u8(..letters) / 2).collect(), vec![0]].concat()
            };
            let keys: Vec<Vec<u8>> = (0..[3, 40, 2000][longest % 3]).map(|_| key()).collect();
            let texts: Texts = keys.iter().map(|key| Some(key.as_slice())).collect();
            let mut wanted: Vec<u32> = (0..keys.len() as u32).collect();
            wanted.sort_by_key(|&row| &keys[row as usize]);
            assert_eq!(order_in_lists(&vec![0; keys.len()], &texts).0, wanted);
        }
    }
}
