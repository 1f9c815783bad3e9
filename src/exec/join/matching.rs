//! Pairs left rows with their candidates on the right, tests `where`, and makes the result's rows.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::intervals::Intervals;
use crate::data::bytes::prefetch;
use crate::data::{Column, Frame, NO_ROW};
use crate::error::{Error, Result};
use crate::exec::nested::{Sides, apply_all};
use crate::exec::sink::at_origin;
use crate::expr::describe;
use crate::plan::op::Join;

/// An unmatched right row's id is its own with this added, which puts it after every left row.
const AFTER_LEFT: i64 = 1 << 62;

/// Right rows in memory, key by key.
pub(super) struct Right {
    pub rows: Frame,
    /// Where each key's rows start, and where the last's end.
    starts: Vec<u32>,
    intervals: Option<Intervals>,
    row_size: usize,
}

impl Right {
    pub fn new(join: &Join, rows: Frame, starts: Vec<u32>) -> Right {
        let intervals = join.overlap.map(|overlap| {
            let [first, last] = overlap.right.map(|slot| rows.get(slot).floats());
            Intervals::new(&first, &last, &starts)
        });
        Right { row_size: rows.size() / rows.len().max(1), rows, starts, intervals }
    }

    /// A flag for each row, if the join has to know which were matched.
    pub fn flags(join: &Join, rows: usize) -> Vec<AtomicBool> {
        std::iter::repeat_with(AtomicBool::default).take(if join.flags_right() { rows } else { 0 }).collect()
    }

    /// The rows whose flag is not set, in their order, as rows of the result.
    pub fn unmatched(&self, join: &Join, flags: &[AtomicBool], emit: Emit) -> Result<()> {
        let Some(ids) = join.right_id.filter(|_| join.keeps_right()).map(|ids| self.rows.get(ids).ints()) else {
            return Ok(());
        };
        let mut rows: Vec<u32> = (0..flags.len() as u32).filter(|&row| !flags[row as usize].load(Relaxed)).collect();
        rows.sort_by_key(|&row| ids[row as usize]);
        for rows in rows.chunks((256 << 10) / (self.row_size + 8) + 1) {
            let mut frame = self.rows.gather(rows).without_origins();
            join.keyed.keep.iter().filter(|&slot| frame.find(slot).is_none()).collect::<Vec<_>>().into_iter().for_each(
                |slot| {
                    frame.set(slot, Column::Missing(rows.len()));
                },
            );
            emit(
                frame.with(join.row_id, rows.iter().map(|&row| AFTER_LEFT + ids[row as usize]).collect::<Vec<i64>>()),
                false,
            )?;
        }
        Ok(())
    }
}

/// Takes a batch of the result, and whether it is known to be the last for its left rows.
pub(super) type Emit<'a> = &'a mut dyn FnMut(Frame, bool) -> Result<()>;

/// One batch of left rows, on its way past one or more parts of the right side.
pub(super) struct Matching<'a> {
    join: &'a Join,
    left: Frame,
    outer: Option<&'a Frame>,
    sides: &'a Sides<'a>,
    /// For each left row, how many matches it has had, up to 255.
    counts: Vec<u8>,
    /// The candidates in hand. A right row of [`NO_ROW`] stands for the left row alone, if it turns out to match nothing.
    lefts: Vec<u32>,
    rights: Vec<u32>,
}

impl<'a> Matching<'a> {
    pub fn new(join: &'a Join, left: Frame, outer: Option<&'a Frame>, sides: &'a Sides<'a>) -> Self {
        let (rows, left) = (left.len(), left.keep(&join.keyed.keep));
        Matching {
            join,
            left,
            outer,
            sides,
            counts: vec![0; rows],
            lefts: Vec::with_capacity(rows),
            rights: Vec::with_capacity(rows),
        }
    }

    pub fn matched(&self) -> usize {
        self.counts.iter().filter(|&&count| count > 0).count()
    }

    /// `groups` has each left row's key in `right`, or [`NO_ROW`]. If `is_last_part`, this settles the left rows.
    /// An error's row is an origin of the left.
    pub fn meet(
        &mut self,
        right: &Right,
        flags: &[AtomicBool],
        groups: &[u32],
        is_last_part: bool,
        emit: Emit,
    ) -> Result<()> {
        let join = self.join;
        let bounds = join.overlap.map(|overlap| overlap.left.map(|slot| self.left.get(slot).floats()));
        let left_size = self.left.size() / self.left.len().max(1);
        let most = ((1 << 20) / (left_size + right.row_size + 8)).max(1);
        let adds_alone = is_last_part && join.keeps_left() && join.gives_right();
        let wanted = if join.tests_keys() { 1 } else { u32::MAX };
        let mut found = Vec::new();
        // In a loop of their own, the cache misses of a large table overlap.
        let candidates = |&group: &u32| {
            let [first, last] = [0, 1].map(|next| (group as usize + next).min(right.starts.len() - 1));
            (right.starts[first], right.starts[last])
        };
        let candidates: Vec<(u32, u32)> = groups.iter().map(candidates).collect();
        candidates.iter().filter(|_| !flags.is_empty()).for_each(|&(start, _)| prefetch(flags, start as usize));
        for ((start, end), row) in candidates.into_iter().zip(0u32..) {
            // One candidate settles the left row, but all of them match it.
            if wanted == 1 && flags.get(start as usize).is_some_and(|first| !first.load(Relaxed)) {
                flags[start as usize..end as usize].iter().for_each(|flag| flag.store(true, Relaxed));
            }
            let is_settled = !join.gives_right() && self.counts[row as usize] > 0 && (wanted == 1 || flags.is_empty());
            let mut is_matched = false;
            let mut add = |matching: &mut Self, right_row: u32| {
                is_matched = join.condition.is_none();
                matching.lefts.push(row);
                matching.rights.push(right_row);
                if matching.lefts.len() < most { Ok(()) } else { matching.flush(right, flags, false, emit) }
            };
            match (&right.intervals, &bounds) {
                _ if is_settled => {}
                (Some(intervals), Some([starts, ends])) => {
                    found.clear();
                    intervals.find(start as usize..end as usize, starts[row as usize], ends[row as usize], &mut found);
                    if let Some(ids) = join.right_id.filter(|_| found.len() > 1).map(|ids| right.rows.get(ids).ints()) {
                        found.sort_unstable_by_key(|&right_row| ids[right_row as usize]);
                    }
                    found.iter().try_for_each(|&right_row| add(self, right_row))?;
                }
                _ => (start..end.min(start.saturating_add(wanted))).try_for_each(|right_row| add(self, right_row))?,
            }
            if adds_alone && !is_matched {
                self.lefts.push(row);
                self.rights.push(NO_ROW);
            }
        }
        self.flush(right, flags, is_last_part, emit)?;
        if is_last_part && !join.gives_right() {
            let kept: Vec<u8> = self.counts.iter().map(|&count| u8::from((count == 0) == join.keeps_left())).collect();
            emit(self.left.clone().filter(&kept), true)?;
        }
        Ok(())
    }

    fn pairs(&self, right: &Right, lefts: &[u32], rights: &[u32]) -> Frame {
        let is_each_once =
            lefts.len() == self.left.len() && lefts.iter().zip(0..).fold(true, |all, (&left, row)| all & (left == row));
        (if is_each_once { self.left.clone() } else { self.left.gather(lefts) }).beside(right.rows.gather(rights))
    }

    /// Settles the candidates in hand.
    fn flush(&mut self, right: &Right, flags: &[AtomicBool], is_last: bool, emit: Emit) -> Result<()> {
        let join = self.join;
        let passes = join.condition.as_ref().map(|(ops, flag)| {
            let candidates = self.lefts.iter().zip(&self.rights).filter(|(_, right)| **right != NO_ROW);
            let (lefts, rights): (Vec<u32>, Vec<u32>) = candidates.unzip();
            apply_all(ops, self.pairs(right, &lefts, &rights), self.outer, self.sides)
                .map(|tested| tested.get(*flag).bools())
        });
        let (passes, mut kept) = (passes.transpose()?, 0);
        let mut passes = passes.as_ref().map(|passes| passes.iter());
        for index in 0..self.lefts.len() {
            let (left, right_row) = (self.lefts[index], self.rights[index]);
            let count = &mut self.counts[left as usize];
            let is_match = right_row != NO_ROW && passes.as_mut().is_none_or(|passes| passes.next() == Some(&1));
            *count = count.saturating_add(is_match.into());
            if let Some(flag) = flags.get(right_row as usize).filter(|flag| is_match && !flag.load(Relaxed)) {
                flag.store(true, Relaxed);
            }
            (self.lefts[kept], self.rights[kept]) = (left, right_row);
            kept += usize::from(is_match || (right_row == NO_ROW && *count == 0));
        }
        if let Some(row) = join.is_lookup.then(|| self.counts.iter().position(|&count| count > 1)).flatten() {
            let key = describe(&self.left, &join.keyed.shown, row);
            let error = Error::data(format!("`{}` finds more than one row where {key}", join.keyed.step))
                .in_row(row)
                .at(join.keyed.span);
            return at_origin(
                &self.left,
                Err(error.hint(match join.keyed.step {
                    "bring" => "`join` gives a row for each match, and `distinct by` keeps the first",
                    _ => "match on more keys, or keep the source's first with `distinct by`",
                })),
            );
        }
        let frame =
            (join.gives_right() && kept > 0).then(|| self.pairs(right, &self.lefts[..kept], &self.rights[..kept]));
        self.lefts.clear();
        self.rights.clear();
        frame.map_or(Ok(()), |frame| emit(frame, is_last))
    }
}
