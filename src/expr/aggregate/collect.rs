//! `list` and `unique`: aggregates that keep a group's values.

use std::cell::OnceCell;
use std::sync::Arc;

use super::distinct::GroupKeys;
use super::grouped::Grouped;
use super::{Accumulator, Place, Update, look_ahead};
use crate::data::bytes::{prefetch, put_varint, take_varint};
use crate::data::{Column, Frame, List, Range, Slot, Texts};
use crate::error::Result;

struct Entry {
    group: u32,
    value: Range,
    position: u64,
    generation: u32,
    /// How many rows had come to the accumulator that it first came to.
    arrival: u64,
}

impl Entry {
    /// As in the input. Entries' numbers cannot settle ties, since a key keeps its number when an earlier row brings it.
    fn order(&self) -> (Place, u64) {
        ((self.position, self.generation), self.arrival)
    }
}

pub(super) struct Collect {
    value: Slot,
    /// If there is one, a group keeps one entry for each key.
    key: Option<Slot>,
    /// The slot of the list's items.
    item: Slot,
    /// Each entry's group and key.
    keys: GroupKeys,
    entries: Vec<Entry>,
    /// How many entries each group has.
    counts: Vec<usize>,
    arena: Vec<u8>,
    rows: u64,
    /// The numbers of each group's entries, once they are being exported.
    grouped: OnceCell<Grouped<u32>>,
}

impl Collect {
    pub fn new(value: Slot, key: Option<Slot>, item: Slot) -> Collect {
        let (keys, entries, counts, arena, grouped) = Default::default();
        Collect { value, key, item, keys, entries, counts, arena, rows: 0, grouped }
    }

    /// Takes entries whose values are in `bytes`, and whose keys have been pushed if there are any.
    fn add(&mut self, bytes: &[u8], entries: Vec<Entry>) {
        let numbers = if self.key.is_some() { self.keys.number_waiting() } else { Vec::new() };
        for (index, mut entry) in entries.into_iter().enumerate() {
            look_ahead(&self.entries, &numbers, index);
            let known = numbers.get(index).and_then(|&number| self.entries.get_mut(number as usize));
            if known.as_ref().is_some_and(|known| known.order() <= entry.order()) {
                continue;
            }
            let start = self.arena.len();
            entry.value.append_to(bytes, &mut self.arena);
            entry.value = Range::new(start, self.arena.len());
            match known {
                Some(known) => *known = entry,
                None => {
                    self.counts[entry.group as usize] += 1;
                    self.entries.push(entry);
                }
            }
        }
    }

    fn group_entries(&self) -> Grouped<u32> {
        Grouped::new(&self.counts, (0..).zip(self.entries.iter().map(|entry| entry.group)))
    }
}

impl Accumulator for Collect {
    fn resize(&mut self, count: usize) {
        self.counts.resize(count, 0);
    }

    fn update(&mut self, update: Update) {
        let (values, keys) = (update.frame.get(self.value).texts(), self.key.map(|key| update.frame.get(key).texts()));
        let mut entries = Vec::with_capacity(values.len());
        for (row, (&group, &value)) in update.groups.iter().zip(values.ranges.iter()).enumerate() {
            let lacks_key = keys.as_ref().is_some_and(|keys| keys.ranges[row].is_missing());
            if (group as usize) < self.counts.len() && !value.is_missing() && !lacks_key {
                keys.iter().for_each(|keys| self.keys.push(group, &keys.bytes, keys.ranges[row]));
                let ((position, generation), arrival) = (update.place(row), self.rows + row as u64);
                entries.push(Entry { group, value, position, generation, arrival });
            }
        }
        self.rows += values.len() as u64;
        self.add(&values.bytes, entries);
    }

    fn export(&self, group: usize, out: &mut Vec<u8>) {
        let numbers = self.grouped.get_or_init(|| self.group_entries()).of(group);
        put_varint(out, numbers.len() as u64);
        // A group's entries lie far apart. In a loop of their own, the cache misses overlap.
        for numbers in numbers.chunks(32) {
            let entries = numbers.iter().map(|&number| (number as usize, &self.entries[number as usize]));
            entries.clone().for_each(|(_, entry)| prefetch(&self.arena, entry.value.start as usize));
            for (number, entry) in entries {
                let key = if self.key.is_some() { self.keys.pair(number).1 } else { &[] };
                let (order, lengths) =
                    ([entry.position, entry.generation.into(), entry.arrival], [key.len(), entry.value.length()]);
                order.into_iter().for_each(|number| put_varint(out, number));
                lengths.into_iter().for_each(|length| put_varint(out, length as u64));
                out.extend_from_slice(key);
                entry.value.append_to(&self.arena, out);
            }
        }
    }

    fn merge(&mut self, group: usize, bytes: &[u8], at: &mut usize) {
        let entries = (0..take_varint(bytes, at)).map(|_| {
            let [position, generation, arrival, key_length, value_length] = [(); 5].map(|()| take_varint(bytes, at));
            let [key, value] = [key_length, value_length].map(|length| {
                *at += length as usize;
                Range::new(*at - length as usize, *at)
            });
            if self.key.is_some() {
                self.keys.push(group as u32, bytes, key);
            }
            Entry { group: group as u32, value, position, generation: generation as u32, arrival }
        });
        let entries = entries.collect();
        self.add(bytes, entries);
    }

    fn finish(self: Box<Self>) -> Result<Column> {
        let (mut grouped, mut offsets) = (self.group_entries(), vec![0]);
        let mut values = Vec::with_capacity(self.entries.len());
        for group in 0..self.counts.len() {
            let numbers = grouped.of_mut(group);
            numbers.sort_by_key(|&number| self.entries[number as usize].order());
            values.extend(numbers.iter().map(|&number| self.entries[number as usize].value));
            offsets.push(values.len() as u32);
        }
        let values = Texts::new(Arc::new(self.arena), values);
        Ok(List::new(offsets, Frame::new(values.len()).with(self.item, values)).into())
    }

    fn size(&self) -> usize {
        // Grouping them takes a number for each entry and a start for each group.
        self.keys.size() + self.arena.len() + self.entries.len() * (size_of::<Entry>() + 4) + self.counts.len() * 16
    }
}
