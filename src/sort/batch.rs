//! Cuts an ordered window into batches that fit the cache.

use super::order::same_key;
use super::record::Record;
use crate::data::bytes::prefetch;
use crate::data::{Bytes, Range, Texts};
use crate::error::Result;

#[derive(Clone, Copy)]
pub(crate) struct Batching {
    /// About how many bytes a batch has.
    pub size: usize,
    /// If set, a batch is up to this many whole groups of records with one key, or else a piece of one group.
    pub most_groups: Option<usize>,
}

/// Records in order.
pub(crate) struct Batch<'a> {
    pub bytes: &'a Bytes,
    offsets: &'a [u64],
    pub payloads: Vec<Range>,
    /// If there are groups: where each record's tail starts, and where each group starts and the last ends.
    pub tails: Vec<u32>,
    pub starts: Vec<u32>,
    /// Both are true but for a piece of a group.
    pub begins: bool,
    pub ends: bool,
    /// No batch of this task follows.
    pub is_last: bool,
}

impl<'a> Batch<'a> {
    /// The first records of `offsets` that fill a batch, and one more than its groups if there is one.
    pub(super) fn of(bytes: &'a Bytes, offsets: &'a [u64], batching: Batching) -> Batch<'a> {
        let guess = offsets.len().min(batching.size / 16);
        let (mut payloads, mut tails, mut are_firsts) = (Vec::with_capacity(guess), Vec::new(), Vec::new());
        let (mut size, mut groups, mut before, data) = (0, 0, None, bytes.as_slice());
        for (index, &offset) in offsets.iter().enumerate() {
            if let Some(&ahead) = offsets.get(index + 24) {
                prefetch(data, ahead as usize);
                prefetch(data, ahead as usize + 64);
            }
            let record = Record::at(data, offset as usize);
            payloads.push(record.payload_range());
            // A row costs something in every column, however short it is.
            size += record.end - offset as usize + 32;
            if let Some(most_groups) = batching.most_groups {
                tails.push(record.tail as u32);
                let is_first = !before.replace(record).is_some_and(|before| same_key(data, before, record));
                are_firsts.push(is_first);
                groups += usize::from(is_first);
                if groups > most_groups {
                    break;
                }
            }
            if size >= batching.size {
                break;
            }
        }
        // Whether a group starts is hard to predict, and in the loop above later loads would wait for these places.
        let (mut starts, mut group) = (vec![0; groups + 1], 0);
        for (is_first, row) in are_firsts.into_iter().zip(0..) {
            starts[group] = row;
            group += usize::from(is_first);
        }
        starts[groups] = payloads.len() as u32;
        Batch { bytes, offsets, payloads, tails, starts, begins: true, ends: true, is_last: false }
    }

    pub fn groups(&self) -> usize {
        self.starts.len() - 1
    }

    /// The key of each group.
    pub fn group_keys(&self) -> Texts {
        let mut keys = vec![Range::MISSING; self.groups()];
        for (key, &row) in keys.iter_mut().zip(&self.starts) {
            let record = Record::at(self.bytes, self.offsets[row as usize] as usize);
            *key = Range::new(record.key, record.tail);
        }
        Texts::new(self.bytes.clone(), keys)
    }

    fn keep_groups(&mut self, count: usize) {
        self.starts.truncate(count + 1);
        self.payloads.truncate(self.starts[count] as usize);
        self.tails.truncate(self.payloads.len());
    }
}

impl Batching {
    pub(super) const WHOLE: Batching = Batching { size: usize::MAX, most_groups: Some(usize::MAX) };

    /// `is_open` says whether a group goes on from the batch before. `next_key` starts the task's next window.
    pub(super) fn split(
        self,
        bytes: &Bytes,
        mut offsets: &[u64],
        is_open: &mut bool,
        next_key: Option<&[u8]>,
        visit: &mut impl FnMut(&Batch) -> Result<()>,
    ) -> Result<()> {
        while !offsets.is_empty() {
            let mut batch = Batch::of(bytes, offsets, self);
            if let Some(most_groups) = self.most_groups {
                let (rows, groups) = (batch.payloads.len(), batch.groups());
                let last = Record::at(bytes, offsets[rows - 1] as usize);
                let goes_on = match offsets.get(rows) {
                    Some(&next) => same_key(bytes, last, Record::at(bytes, next as usize)),
                    None => next_key.is_some_and(|key| key.starts_with(&bytes[last.key..last.tail])),
                };
                batch.keep_groups(if *is_open { 1 } else { (groups - usize::from(goes_on)).clamp(1, most_groups) });
                (batch.begins, batch.ends) = (!*is_open, groups > 1 || !goes_on);
                *is_open = !batch.ends;
            }
            offsets = &offsets[batch.payloads.len()..];
            batch.is_last = offsets.is_empty() && next_key.is_none();
            visit(&batch)?;
        }
        Ok(())
    }
}
