//! Drops, before they are sorted, most of the rows that `head … by` would drop afterwards.
//!
//! Each worker remembers the best scores that it has seen for each key, in up to a quarter of `work`. A row that has as
//! many better ones before it as are wanted cannot be among them. Rows of keys that did not fit are all let through.

use super::sink::{At, Feed, Sink};
use crate::data::bytes::{first_bytes, word};
use crate::data::{Frame, KeyTable, Range};
use crate::error::Result;
use crate::plan::op::Thin;

pub(super) struct Thinning<'a> {
    pub thin: &'a Thin,
    pub room: usize,
    pub next: &'a dyn Sink,
}

impl Sink for Thinning<'_> {
    fn feed(&self) -> Box<dyn Feed + '_> {
        Box::new(ThinningFeed {
            sink: self,
            keys: KeyTable::default(),
            bests: Vec::new(),
            rows: 0,
            next: self.next.feed(),
        })
    }

    fn next(&self) -> Option<&dyn Sink> {
        Some(self.next)
    }
}

struct ThinningFeed<'a> {
    sink: &'a Thinning<'a>,
    keys: KeyTable,
    /// For each key, as many scores as rows are wanted, the worst first.
    bests: Vec<u64>,
    rows: u64,
    next: Box<dyn Feed + 'a>,
}

impl Feed for ThinningFeed<'_> {
    fn push(&mut self, frame: Frame, at: At) -> Result<()> {
        let Thin { key, order, count, keep } = self.sink.thin;
        let keys = frame.get(*key).texts();
        let has_room = self.keys.size() + 8 * count * (self.keys.len() + keys.len()) < self.sink.room;
        let groups = if has_room { self.keys.insert_all(&keys) } else { self.keys.find_all(&keys) };
        self.bests.resize(self.keys.len() * count, u64::MAX);
        // The start of a sort key never puts two rows in the wrong order, though it may leave them tied.
        let scores: Vec<u64> = match order.map(|order| frame.get(order).texts()) {
            Some(orders) => {
                let start =
                    |key: &Range| (word(&orders.bytes, key.start as usize) & first_bytes(key.length())).swap_bytes();
                orders.ranges.iter().map(start).collect()
            }
            None => (self.rows..self.rows + frame.len() as u64).collect(),
        };
        self.rows += frame.len() as u64;
        let is_wanted = |(group, score): (u32, u64)| {
            let Some(bests) = self.bests.get_mut(group as usize * count..(group as usize + 1) * count) else {
                return 1;
            };
            if score > bests[0] {
                return 0;
            }
            let worse = bests[1..].partition_point(|&best| best > score);
            bests.copy_within(1..=worse, 0);
            bests[worse] = score;
            1
        };
        let flags: Vec<u8> = groups.into_iter().zip(scores).map(is_wanted).collect();
        self.next.push(frame.keep(keep).filter(&flags), at)
    }

    fn next(&mut self) -> Option<&mut dyn Feed> {
        Some(&mut *self.next)
    }
}
