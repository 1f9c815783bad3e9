//! Exact quantiles, of R's type 7.

use std::sync::Arc;

use super::{Accumulator, Update};
use crate::data::bytes::{put_varint, take_array, take_varint, word};
use crate::data::{Column, Slot};
use crate::error::Result;
use crate::resources::Resources;
use crate::sort::GroupedValues;
use crate::sort::key::{float_of_rank, float_rank};

pub(super) struct Quantile {
    floats: Slot,
    share: f64,
    /// Each value's rank among all floats, and its group.
    values: Vec<(u64, u32)>,
    counts: Vec<usize>,
    /// The values' ranks, group by group, and where each group's end.
    gathered: std::cell::OnceCell<(Vec<u64>, Vec<usize>)>,
    spilled: Option<GroupedValues>,
}

impl Quantile {
    pub fn new(floats: Slot, share: f64) -> Quantile {
        Quantile {
            floats,
            share,
            values: Vec::new(),
            counts: Vec::new(),
            gathered: std::cell::OnceCell::new(),
            spilled: None,
        }
    }

    fn gather(&self) -> (Vec<u64>, Vec<usize>) {
        let mut ends: Vec<usize> =
            self.counts.iter().scan(0, |total, count| Some(std::mem::replace(total, *total + count))).collect();
        let mut ranks = vec![0; self.values.len()];
        for &(rank, group) in &self.values {
            ranks[ends[group as usize]] = rank;
            ends[group as usize] += 1;
        }
        (ranks, ends)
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
        let (ranks, ends) = self.gathered.get_or_init(|| self.gather());
        put_varint(out, self.counts[group] as u64);
        ranks[ends[group] - self.counts[group]..ends[group]]
            .iter()
            .for_each(|rank| out.extend_from_slice(&rank.to_le_bytes()));
    }

    fn merge(&mut self, group: usize, bytes: &[u8], at: &mut usize) {
        let count = take_varint(bytes, at) as usize;
        self.counts[group] += count;
        self.values.extend((0..count).map(|_| (u64::from_le_bytes(take_array(bytes, at)), group as u32)));
    }

    fn finish(mut self: Box<Self>) -> Result<Column> {
        let mut neighbours = vec![[f64::NAN; 2]; self.counts.len()];
        if let Some(resources) = self.spilled.as_ref().map(GroupedValues::resources) {
            self.spill(&resources)?;
        }
        if let Some(spilled) = self.spilled.take() {
            let mut seen = vec![0usize; self.counts.len()];
            spilled.for_each(|group, rank, _| {
                let side = seen[group].wrapping_sub(self.position(self.counts[group]).0);
                neighbours[group]
                    .get_mut(side)
                    .into_iter()
                    .for_each(|value| *value = float_of_rank(word(rank, 0).swap_bytes()));
                seen[group] += 1;
            })?;
        } else {
            let (mut ranks, ends) = self.gather();
            for (group, &count) in self.counts.iter().enumerate().filter(|(_, count)| **count > 0) {
                let (_, &mut lower, above) =
                    ranks[ends[group] - count..ends[group]].select_nth_unstable(self.position(count).0);
                neighbours[group] = [lower, above.iter().copied().min().unwrap_or(lower)].map(float_of_rank);
            }
        }
        let quantile = |([lower, upper], &count): ([f64; 2], &usize)| match self.position(count).1 {
            way if way == 0.0 || lower == upper => lower,
            way => (1.0 - way) * lower + way * upper,
        };
        Ok(neighbours.into_iter().zip(&self.counts).map(quantile).collect::<Vec<f64>>().into())
    }

    fn size(&self) -> usize {
        // Gathering and exporting take as much again.
        self.values.len() * 32 + self.counts.len() * 16
    }

    fn spill(&mut self, resources: &Arc<Resources>) -> Result<()> {
        let spilled = self.spilled.get_or_insert_with(|| GroupedValues::new(resources));
        spilled.add(self.values.drain(..).map(|(rank, group)| (group, rank.to_be_bytes())))
    }
}
