//! Exact quantiles, of R's type 7.

use std::cell::OnceCell;

use super::grouped::Grouped;
use super::selection::neighbours;
use super::{Accumulator, Spillable, Update};
use crate::data::bytes::{put_varint, take_array, take_varint};
use crate::data::{Column, Slot};
use crate::error::Result;
use crate::sort::key::{float_of_rank, float_rank};

pub(crate) struct Quantile {
    floats: Slot,
    share: f64,
    /// Each value's rank among all floats, and its group.
    pub(super) values: Vec<(u64, u32)>,
    counts: Vec<usize>,
    /// Each group's ranks, once they are being exported.
    grouped: OnceCell<Grouped<u64>>,
    /// The ranks on either side of each group's quantile, if they were found elsewhere.
    pub(super) found: Option<Vec<[u64; 2]>>,
}

impl Quantile {
    pub fn new(floats: Slot, share: f64) -> Quantile {
        Quantile { floats, share, values: Vec::new(), counts: Vec::new(), grouped: OnceCell::new(), found: None }
    }

    fn group_ranks(&self) -> Grouped<u64> {
        Grouped::new(&self.counts, self.values.iter().copied())
    }

    /// For each group, the number of its values and the place of the lower neighbour among them.
    pub(super) fn places(&self) -> impl Iterator<Item = (usize, usize)> {
        self.counts.iter().map(|&count| (count, self.position(count).0))
    }

    /// Which of `count` sorted values is the lower neighbour, and how far on to the next the quantile lies.
    fn position(&self, count: usize) -> (usize, f64) {
        let position = count.saturating_sub(1) as f64 * self.share;
        (position as usize, position.fract())
    }
}

impl Accumulator for Quantile {
    fn resize(&mut self, count: usize) {
        self.counts.resize(count, 0);
    }

    fn update(&mut self, update: Update) {
        for (&group, &value) in update.groups.iter().zip(update.frame.get(self.floats).floats().iter()) {
            if let Some(count) = self.counts.get_mut(group as usize).filter(|_| !value.is_nan()) {
                *count += 1;
                self.values.push((float_rank(value), group));
            }
        }
    }

    fn export(&self, group: usize, out: &mut Vec<u8>) {
        let ranks = self.grouped.get_or_init(|| self.group_ranks()).of(group);
        put_varint(out, ranks.len() as u64);
        ranks.iter().for_each(|rank| out.extend_from_slice(&rank.to_le_bytes()));
    }

    fn merge(&mut self, group: usize, bytes: &[u8], at: &mut usize) {
        let count = take_varint(bytes, at) as usize;
        self.counts[group] += count;
        self.values.extend((0..count).map(|_| (u64::from_le_bytes(take_array(bytes, at)), group as u32)));
    }

    fn finish(mut self: Box<Self>) -> Result<Column> {
        let found = self.found.take().unwrap_or_else(|| {
            let mut ranks = self.group_ranks();
            let of_group = |(group, (_, place))| neighbours(ranks.of_mut(group), place, u64::MAX);
            self.places().enumerate().map(of_group).collect()
        });
        // The highest rank, which a group with no values has, is that of a NaN.
        let found = found.into_iter().map(|ranks| ranks.map(float_of_rank));
        let quantile = |([lower, upper], &count): ([f64; 2], &usize)| match self.position(count).1 {
            way if way == 0.0 || lower == upper => lower,
            way => (1.0 - way) * lower + way * upper,
        };
        Ok(found.zip(&self.counts).map(quantile).collect::<Vec<f64>>().into())
    }

    fn size(&self) -> usize {
        // Grouping and exporting take as much again.
        self.values.len() * 32 + self.counts.len() * 16
    }

    fn spillable(&mut self) -> Option<Spillable<'_>> {
        Some(Spillable::Quantile(self))
    }
}
