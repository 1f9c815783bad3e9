//! `count_distinct`, and the table of each group's different keys that `unique` shares with it.

use std::cell::OnceCell;

use super::grouped::Grouped;
use super::{Accumulator, Spillable, Update};
use crate::data::bytes::{put_varint, take_varint, word};
use crate::data::{Column, KeyTable, Range, Slot, TextsBuilder};
use crate::error::Result;

/// So many bytes of merged keys are looked up together, for their cache misses to overlap.
const BATCH: usize = 8 << 10;

/// Numbers the different pairs of a group and a key, in order of first appearance.
#[derive(Default)]
pub(super) struct GroupKeys {
    table: KeyTable,
    waiting: TextsBuilder,
}

impl GroupKeys {
    /// The pair waits for [`GroupKeys::number_waiting`].
    #[inline(always)]
    pub fn push(&mut self, group: u32, bytes: &[u8], key: Range) {
        self.waiting.bytes.extend_from_slice(&group.to_le_bytes());
        key.append_to(bytes, &mut self.waiting.bytes);
        self.waiting.end();
    }

    pub fn number_waiting(&mut self) -> Vec<u32> {
        self.table.insert_all(&std::mem::take(&mut self.waiting).finish())
    }

    pub fn pair(&self, number: usize) -> (u32, &[u8]) {
        let pair = self.table.key(number);
        (word(pair, 0) as u32, &pair[size_of::<u32>()..])
    }

    pub fn size(&self) -> usize {
        self.table.size()
    }
}

pub(crate) struct Distinct {
    key: Slot,
    keys: GroupKeys,
    groups: usize,
    /// The numbers of each group's keys, once they are being exported.
    grouped: OnceCell<Grouped<u32>>,
    /// The number of each group's keys, if they were counted elsewhere.
    pub(super) counts: Option<Vec<i64>>,
}

impl Distinct {
    pub fn new(key: Slot) -> Distinct {
        Distinct { key, keys: GroupKeys::default(), groups: 0, grouped: OnceCell::new(), counts: None }
    }

    /// Each group and key. Those merged since the last update are among them.
    pub(super) fn pairs(&mut self) -> impl Iterator<Item = (u32, &[u8])> {
        self.keys.number_waiting();
        self.numbered()
    }

    pub(super) fn forget_keys(&mut self) {
        self.keys = GroupKeys::default();
    }

    fn numbered(&self) -> impl Iterator<Item = (u32, &[u8])> {
        (0..self.keys.table.len()).map(|number| self.keys.pair(number))
    }

    fn count(&self) -> Vec<usize> {
        let mut counts = vec![0; self.groups];
        self.numbered().for_each(|(group, _)| counts[group as usize] += 1);
        counts
    }
}

impl Accumulator for Distinct {
    fn resize(&mut self, count: usize) {
        self.groups = count;
    }

    fn update(&mut self, update: Update) {
        let keys = update.frame.get(self.key).texts();
        for (&group, &key) in update.groups.iter().zip(keys.ranges.iter()) {
            if (group as usize) < self.groups && !key.is_missing() {
                self.keys.push(group, &keys.bytes, key);
            }
        }
        self.keys.number_waiting();
    }

    fn export(&self, group: usize, out: &mut Vec<u8>) {
        let group_all = || Grouped::new(&self.count(), (0..).zip(self.numbered().map(|(group, _)| group)));
        let numbers = self.grouped.get_or_init(group_all).of(group);
        put_varint(out, numbers.len() as u64);
        let mut keys = Vec::new();
        for numbers in numbers.chunks(32) {
            // A group's keys lie far apart. In a loop of their own, the cache misses overlap.
            keys.extend(numbers.iter().map(|&number| self.keys.pair(number as usize).1));
            for key in keys.drain(..) {
                put_varint(out, key.len() as u64);
                out.extend_from_slice(key);
            }
        }
    }

    fn merge(&mut self, group: usize, bytes: &[u8], at: &mut usize) {
        for _ in 0..take_varint(bytes, at) {
            let length = take_varint(bytes, at) as usize;
            self.keys.push(group as u32, bytes, Range::new(*at, *at + length));
            *at += length;
            if self.keys.waiting.bytes.len() >= BATCH {
                self.keys.number_waiting();
            }
        }
    }

    fn finish(mut self: Box<Self>) -> Result<Column> {
        self.keys.number_waiting();
        let counts = self.counts.take();
        Ok(counts.unwrap_or_else(|| self.count().into_iter().map(|count| count as i64).collect()).into())
    }

    fn size(&self) -> usize {
        // Exporting takes a number for each key, and a count and a start for each group.
        self.keys.size() + self.keys.table.len() * 4 + self.groups * 16
    }

    fn spillable(&mut self) -> Option<Spillable<'_>> {
        Some(Spillable::Distinct(self))
    }
}
