//! `list`, `unique` and `count_distinct`: aggregates that keep a group's values.

use std::sync::Arc;

use super::{Accumulator, Place, Spillable, Update};
use crate::data::bytes::{put_varint, take_varint};
use crate::data::{Column, Frame, KeyTable, List, NO_ROW, Range, Slot, Texts, TextsBuilder};
use crate::error::Result;

struct Entry {
    group: u32,
    /// The group's entry before this one.
    previous: u32,
    value: Range,
    place: Place,
}

pub(crate) struct Collect {
    /// If there is one, a group keeps one entry for each key.
    key: Option<Slot>,
    /// The values, and the slot of the list's items. Without them the entries are counted.
    value: Option<(Slot, Slot)>,
    /// Each entry's group and key.
    keys: KeyTable,
    entries: Vec<Entry>,
    /// Each group's last entry.
    lasts: Vec<u32>,
    arena: Vec<u8>,
    scratch: Vec<u8>,
    /// The number of each group's keys, if they were counted elsewhere.
    pub(super) counts: Option<Vec<i64>>,
}

impl Collect {
    pub fn new(key: Option<Slot>, value: Option<(Slot, Slot)>) -> Collect {
        let (keys, entries, lasts) = (KeyTable::default(), Vec::new(), Vec::new());
        Collect { key, value, keys, entries, lasts, arena: Vec::new(), scratch: Vec::new(), counts: None }
    }

    /// `index` is the entry's number, which is the count of entries if it is new.
    fn add(&mut self, index: usize, group: u32, value: &[u8], place: Place) {
        if self.entries.get(index).is_some_and(|entry| self.value.is_none() || entry.place <= place) {
            return;
        }
        self.arena.extend_from_slice(value);
        let value = Range::new(self.arena.len() - value.len(), self.arena.len());
        match self.entries.get_mut(index) {
            Some(entry) => (entry.value, entry.place) = (value, place),
            None => {
                let previous = std::mem::replace(&mut self.lasts[group as usize], index as u32);
                self.entries.push(Entry { group, previous, value, place });
            }
        }
    }

    /// Each entry's group and key.
    pub(super) fn keys(&self) -> impl Iterator<Item = (u32, &[u8])> {
        self.entries.iter().enumerate().map(|(index, entry)| (entry.group, self.key_of(index)))
    }

    pub(super) fn forget_keys(&mut self) {
        *self = Collect { lasts: vec![NO_ROW; self.lasts.len()], ..Collect::new(self.key, None) };
    }

    fn key_of(&self, entry: usize) -> &[u8] {
        if self.key.is_some() { &self.keys.key(entry)[4..] } else { &[] }
    }
}

impl Accumulator for Collect {
    fn resize(&mut self, count: usize) {
        self.lasts.resize(count, NO_ROW);
    }

    fn update(&mut self, update: Update) {
        let texts = |slot: Option<Slot>| slot.map(|slot| update.frame.get(slot).texts());
        let (keys, values) = (texts(self.key), texts(self.value.map(|(value, _)| value)));
        let is_present = |row: usize| keys.iter().chain(&values).all(|texts| !texts.ranges[row].is_missing());
        let is_taken = |&row: &usize| (update.groups[row] as usize) < self.lasts.len() && is_present(row);
        let rows: Vec<usize> = (0..update.groups.len()).filter(is_taken).collect();
        let numbers = keys.map(|keys| {
            let mut grouped = TextsBuilder::with_capacity(rows.len(), keys.size() + 4 * rows.len() + 128);
            for &row in &rows {
                grouped.bytes.extend_from_slice(&update.groups[row].to_le_bytes());
                keys.ranges[row].append_to(&keys.bytes, &mut grouped.bytes);
                grouped.end();
            }
            self.keys.insert_all(&grouped.finish())
        });
        for (taken, &row) in rows.iter().enumerate() {
            let index = numbers.as_ref().map_or(self.entries.len(), |numbers| numbers[taken] as usize);
            let value = values.as_ref().and_then(|values| values.get(row)).unwrap_or_default();
            self.add(index, update.groups[row], value, update.place(row));
        }
    }

    fn export(&self, group: usize, out: &mut Vec<u8>) {
        let is_entry = |entry: u32| (entry != NO_ROW).then_some(entry as usize);
        let entries: Vec<usize> =
            std::iter::successors(is_entry(self.lasts[group]), |&entry| is_entry(self.entries[entry].previous))
                .collect();
        put_varint(out, entries.len() as u64);
        for &index in entries.iter().rev() {
            let (entry, key) = (&self.entries[index], self.key_of(index));
            let numbers = [entry.place.0, entry.place.1.into(), key.len() as u64, entry.value.length() as u64];
            numbers.into_iter().for_each(|number| put_varint(out, number));
            out.extend_from_slice(key);
            entry.value.append_to(&self.arena, out);
        }
    }

    fn merge(&mut self, group: usize, bytes: &[u8], at: &mut usize) {
        for _ in 0..take_varint(bytes, at) {
            let [position, generation, key_length, value_length] = [(); 4].map(|()| take_varint(bytes, at));
            let (key, value) = bytes[*at..][..(key_length + value_length) as usize].split_at(key_length as usize);
            *at += key.len() + value.len();
            let mut index = self.entries.len();
            if self.key.is_some() {
                self.scratch.clear();
                self.scratch.extend_from_slice(&(group as u32).to_le_bytes());
                self.scratch.extend_from_slice(key);
                index = self.keys.insert(&self.scratch) as usize;
            }
            self.add(index, group as u32, value, (position, generation as u32));
        }
    }

    fn finish(mut self: Box<Self>) -> Result<Column> {
        let mut counts = self.counts.take().unwrap_or_else(|| vec![0; self.lasts.len()]);
        self.entries.iter().for_each(|entry| counts[entry.group as usize] += 1);
        let Some((_, item)) = self.value else { return Ok(counts.into()) };
        // An entry whose place was lowered came from a later part, and so no longer ties with any before it.
        self.entries.sort_by_key(|entry| (entry.group, entry.place));
        let values = Texts::new(Arc::new(self.arena), self.entries.iter().map(|entry| entry.value).collect());
        let mut offsets = vec![0];
        counts.iter().for_each(|&count| offsets.push(offsets[offsets.len() - 1] + count as u32));
        Ok(List::new(offsets, Frame::new(values.len()).with(item, values)).into())
    }

    fn size(&self) -> usize {
        self.keys.size() + self.arena.len() + self.entries.len() * size_of::<Entry>() + self.lasts.len() * 4
    }

    fn spillable(&mut self) -> Option<Spillable<'_>> {
        self.value.is_none().then_some(Spillable::Distinct(self))
    }
}
