//! Orders the records of one buffer, stably.
//!
//! An entry is 64 bits: the record's offset, under as much of its key as fits. Bits in which no two keys differ are
//! left out, so the long shared start of `ENSG00000…` and the upper half of each digit cost nothing. Entries are
//! radix sorted, and those that tie are given the next bits of their keys and sorted again.

use super::bits::Squeeze;
use super::radix;
use super::record::{self, Record};
use crate::data::blocks::{BLOCK, mask_of_first};
use crate::data::bytes::{equal, first_bytes, is_after, prefetch, word};
use crate::data::simd::widest;
use crate::data::{Range, Texts};

/// How many words of the keys one round looks at, at most.
const WORDS: usize = BLOCK / 8;
/// Ties are settled by inserting, until an entry has to pass this many.
const FEW: usize = 24;
/// So many entries are settled together. A byte tells their places.
const STRETCH: usize = 256;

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
    fn settle(&self, entries: &mut [u64], depth: usize, mut defer: impl FnMut(std::ops::Range<usize>)) {
        let mut start = 0;
        while start + 1 < entries.len() {
            let rest = &mut entries[start..];
            let is_cut = |&at: &usize| at == rest.len() || !self.are_tied(rest[at - 1], rest[at]);
            let cut = (1..=rest.len().min(STRETCH)).rfind(is_cut);
            let end = cut.or_else(|| (STRETCH..=rest.len()).find(is_cut)).unwrap_or(rest.len());
            if cut.is_some() {
                self.settle_stretch(&mut rest[..end], depth, |ties| defer(start + ties.start..start + ties.end));
            } else if !self.are_in_order(&rest[..end], depth) {
                defer(start..start + end);
            }
            start += end;
        }
    }

    #[inline(always)]
    fn are_tied(&self, left: u64, right: u64) -> bool {
        (left ^ right) >> self.offset_bits == 0
    }

    /// Most long ties are the rows of one key, which need no sorting.
    fn are_in_order(&self, entries: &[u64], depth: usize) -> bool {
        entries.array_windows().enumerate().all(|(index, &[before, entry])| {
            self.look_ahead(entries, index, depth);
            !self.is_after(before, entry, depth)
        })
    }

    /// [`Keys::settle`] for up to a [`STRETCH`] of entries. The next bytes of each key are fetched once, as a number.
    fn settle_stretch(&self, entries: &mut [u64], depth: usize, mut defer: impl FnMut(std::ops::Range<usize>)) {
        let (mut tied, mut count, mut follows_tie) = ([0; STRETCH], 0, false);
        for at in 0..entries.len() {
            let leads_tie = entries.get(at + 1).is_some_and(|&next| self.are_tied(entries[at], next));
            tied[count % STRETCH] = at as u8;
            count += usize::from(leads_tie | follows_tie);
            follows_tie = leads_tie;
        }
        let tied = || tied[..count].iter().map(|&at| usize::from(at));
        tied().for_each(|at| prefetch(self.bytes, (entries[at] & self.offset_mask) as usize + 8));
        let (mut heads, mut longest) = ([0; STRETCH], 0);
        for at in tied() {
            let ([high, low], length) = self.words(entries[at], depth);
            heads[at] = u128::from(high.swap_bytes()) << 64 | u128::from(low.swap_bytes());
            longest = longest.max(length);
        }
        let mut deferred = 0;
        for at in tied() {
            let (entry, head, mut place) = (entries[at], heads[at], at);
            while place > deferred && place + FEW > at {
                let (before, its_head) = (entries[place - 1], heads[place - 1]);
                let is_after = match longest > size_of::<u128>() && its_head == head {
                    true => self.is_after(before, entry, depth),
                    false => its_head > head,
                };
                if !(is_after & self.are_tied(before, entry)) {
                    break;
                }
                (entries[place], heads[place]) = (before, its_head);
                place -= 1;
            }
            (entries[place], heads[place]) = (entry, head);
            if place + FEW == at {
                let is_tied = |other: &&u64| self.are_tied(**other, entry);
                deferred = at + entries[at..].iter().take_while(is_tied).count();
                let ties = at - entries[..at].iter().rev().take_while(is_tied).count()..deferred;
                // The next round wants rising offsets.
                entries[ties.clone()].sort_unstable();
                defer(ties);
            }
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
        const AT_ONCE: usize = 64;
        let squeezes = masks.map(|mask| (mask != 0).then(|| Squeeze::new(mask)));
        let mut words = [[0; AT_ONCE]; N];
        widest(
            #[inline(always)]
            || {
                for start in (0..entries.len()).step_by(AT_ONCE) {
                    let count = AT_ONCE.min(entries.len() - start);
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
    let longest = 4 + Range::longest(&keys.ranges);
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

    fn check(keys: &[Vec<u8>]) {
        let texts: Texts = keys.iter().map(|key| Some(key.as_slice())).collect();
        let mut wanted: Vec<u32> = (0..keys.len() as u32).collect();
        wanted.sort_by_key(|&row| &keys[row as usize]);
        assert_eq!(order_in_lists(&vec![0; keys.len()], &texts).0, wanted);
    }

    #[test]
    fn ties_of_any_size_and_depth_are_settled() {
        let mut random = fastrand::Rng::with_seed(7);
        for tied in [2, 5, FEW + 1, 100, STRETCH, 3 * STRETCH] {
            for shared in [0, 7, 15, 16, 40] {
                let starts: Vec<Vec<u8>> = (0..9).map(|_| (0..9 + shared).map(|_| random.u8(..)).collect()).collect();
                let key = |row: usize| [&starts[row % 9][..], &[random.u8(..4), random.u8(..3)]].concat();
                check(&(0..9 * tied).map(key).collect::<Vec<_>>());
            }
        }
    }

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
            check(&keys);
        }
    }
}
