//! Summaries of a column that take a fixed amount of memory.

use std::hash::BuildHasher;

use crate::data::{KeyTable, Range, Texts};

const BINS: usize = 128;
const BARS: usize = 8;
const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// A longer value is counted by its start and a hash.
const LONGEST: usize = 96;

/// Bins start at multiples of their width, which is a power of two that doubles until they span the values. So the counts
/// do not depend on the order.
#[derive(Default)]
pub(super) struct Histogram {
    range: Option<[f64; 2]>,
    width: f64,
    counts: Vec<u64>,
}

impl Histogram {
    pub fn add(&mut self, values: &[f64]) {
        let finite = || values.iter().copied().filter(|value| value.is_finite());
        let widen = |range: Option<[f64; 2]>, value| {
            Some(range.map_or([value; 2], |[least, most]| [least.min(value), most.max(value)]))
        };
        let Some([least, most]) = finite().fold(self.range, widen) else { return };
        // At least the spacing of floats at the ends, so that the bins' numbers are exact.
        let end = least.abs().max(most.abs()).max(1e-290);
        let mut width = self.width.max(end - end.next_down());
        while (most / width).floor() - (least / width).floor() >= BINS as f64 {
            width *= 2.0;
        }
        let bin = |value: f64| (((value / width).floor() - (least / width).floor()) as usize).min(BINS - 1);
        let mut counts = vec![0; BINS];
        self.starts().for_each(|(start, count)| counts[bin(start)] += count);
        finite().for_each(|value| counts[bin(value)] += 1);
        *self = Histogram { range: Some([least, most]), width, counts };
    }

    /// Where each bin starts, and its count.
    fn starts(&self) -> impl Iterator<Item = (f64, u64)> {
        let first = self.range.map_or(0.0, |[least, _]| (least / self.width).floor());
        self.counts.iter().enumerate().map(move |(bin, &count)| ((first + bin as f64) * self.width, count))
    }

    /// Empty if all values are the same.
    pub fn bars(&self) -> String {
        let Some([least, most]) = self.range.filter(|[least, most]| least < most) else { return String::new() };
        let mut bars = [0; BARS];
        let bar = |start: f64| {
            (((start / 2.0 - least / 2.0) / (most / 2.0 - least / 2.0) * BARS as f64) as usize).min(BARS - 1)
        };
        self.starts().for_each(|(start, count)| bars[bar(start)] += count);
        let highest = bars.into_iter().max().unwrap_or(1);
        let level = |count: u64| (count * LEVELS.len() as u64).div_ceil(highest).checked_sub(1);
        bars.into_iter().map(|count| level(count).map_or('·', |level| LEVELS[level as usize])).collect()
    }
}

/// Misra and Gries's counters. With n of them, a count is short by at most one in n of all values.
#[derive(Default)]
pub(super) struct Commonest {
    values: KeyTable,
    counts: Vec<u64>,
    has_dropped: bool,
}

impl Commonest {
    pub fn add(&mut self, values: &Texts, counters: usize) {
        let present = values.ranges.iter().copied().filter(|range| !range.is_missing());
        let short: Vec<Range> = present.filter(|range| range.length() <= LONGEST).collect();
        let mut numbers = self.values.insert_all(&values.with_ranges(short));
        for long in values.iter().flatten().filter(|value| value.len() > LONGEST) {
            let hash = foldhash::quality::FixedState::default().hash_one(long);
            numbers.push(self.values.insert(&[&long[..LONGEST], &hash.to_le_bytes()].concat()));
        }
        self.counts.resize(self.values.len(), 0);
        numbers.into_iter().for_each(|number| self.counts[number as usize] += 1);
        if self.counts.len() > counters {
            let cut = *self.counts.clone().select_nth_unstable_by(counters, |left, right| right.cmp(left)).1;
            let mut kept = Commonest { has_dropped: true, ..Commonest::default() };
            for (number, &count) in self.counts.iter().enumerate().filter(|&(_, &count)| count > cut) {
                kept.values.insert(self.values.key(number));
                kept.counts.push(count - cut);
            }
            *self = kept;
        }
    }

    /// `None` if there are too many values to know.
    pub fn distinct(&self) -> Option<usize> {
        (!self.has_dropped).then_some(self.counts.len())
    }

    pub fn ranked(&self) -> Vec<(&[u8], u64)> {
        let mut all: Vec<_> =
            self.counts.iter().enumerate().map(|(number, &count)| (self.values.key(number), count)).collect();
        all.sort_by_key(|&(value, count)| (std::cmp::Reverse(count), value));
        all
    }
}
