//! The join of a right side that fits in memory: a hash table that the left streams past.

use std::sync::atomic::AtomicBool;

use super::matching::{Matching, Right};
use super::{Side, Tally};
use crate::data::{Frame, KeyTable};
use crate::error::Result;
use crate::exec::engine::{Engine, Upstream};
use crate::exec::nested::Sides;
use crate::exec::sink::{At, Feed, Sink};
use crate::plan::op::Join;
use crate::resources::Reservation;
use crate::sort::{Sorted, Sorter};

/// Offsets into the table's bytes have 32 bits.
const LARGEST: u64 = 2 << 30;

pub(in crate::exec) struct Lookup<'a> {
    join: &'a Join,
    keys: KeyTable,
    right: Right,
    flags: Vec<AtomicBool>,
    _room: Reservation,
}

impl<'a> Lookup<'a> {
    /// Room for what `sorter` holds as a table, and for building it, if `spare` bytes of the store stay free.
    pub(super) fn reserve(join: &Join, sorter: &Sorter, spare: usize) -> Option<Reservation> {
        let (bytes, rows) = sorter.size();
        sorter.resources().store.reserve(Lookup::size(join, bytes, rows), spare).filter(|_| bytes < LARGEST)
    }

    pub fn size(join: &Join, bytes: u64, rows: u64) -> usize {
        if join.tests_keys() {
            // For each row its place in the table, a start and a flag. A record's own header and tail take five bytes.
            return (bytes + rows * (KeyTable::PER_KEY as u64 + 4 + 1 - 5)) as usize;
        }
        let per_row = 72 + 8 * join.right_layout.slots().count() as u64 + if join.overlap.is_some() { 48 } else { 0 };
        (2 * bytes + rows * per_row) as usize
    }

    pub(super) fn new(join: &'a Join, sorter: Sorter, room: Reservation) -> Result<Lookup<'a>> {
        let ((size, count), sorted) = (sorter.size(), sorter.finish(true)?);
        let (keys, right) = match join.tests_keys() {
            true => Lookup::of_keys(join, &sorted, count as usize, size as usize)?,
            false => sorted.read_whole(|batch| {
                let all = batch.group_keys();
                let mut keys = KeyTable::with_capacity(all.len(), all.size());
                keys.insert_all(&all);
                drop(all);
                let rows = join.right_layout.unpack(batch.bytes, batch.payloads.clone());
                Ok((keys, Right::new(join, rows, batch.starts.clone())))
            })?,
        };
        Ok(Lookup { join, keys, flags: Right::flags(join, right.rows.len()), right, _room: room })
    }

    /// Rows without columns, which need no sorting: only as many for each key as the right side has.
    fn of_keys(join: &Join, sorted: &Sorted, count: usize, size: usize) -> Result<(KeyTable, Right)> {
        let (mut keys, mut starts, mut total) = (KeyTable::with_capacity(count, size), vec![0], 0);
        sorted.for_each_key(|some| {
            let numbers = keys.insert_all(some);
            starts.resize(keys.len() + 1, 0);
            numbers.into_iter().for_each(|number| starts[number as usize] += 1);
        })?;
        starts.iter_mut().for_each(|start| (*start, total) = (total, total + *start));
        keys.shrink();
        Ok((keys, Right::new(join, Frame::new(count), starts)))
    }

    pub(super) fn run(&self, engine: &Engine, tally: &Tally, upstream: Upstream, next: &dyn Sink) -> Result<()> {
        let probe = Probe { lookup: self, tally, sides: Sides::default(), next };
        tally.counted.with_flags(&self.flags, || upstream(&probe))?;
        if !self.join.keeps_right() {
            return Ok(());
        }
        engine.single_pass(next, |worker| {
            self.right.unmatched(self.join, &self.flags, &mut |frame, _| worker.push(frame, false, None))
        })
    }

    /// Joins the items of lists. Each list has its own unmatched right rows.
    pub fn join_items(&self, items: &Frame, outer: Option<&Frame>, sides: &Sides) -> Result<Frame> {
        let (join, owners, mut parts, mut start) = (self.join, items.origins(), Vec::new(), 0);
        let (mut size, items_size) = (0, items.size());
        for run in owners.chunk_by(|left, right| left == right || !join.keeps_right()) {
            let flagged = if join.keeps_right() { self.right.rows.len() } else { 0 };
            let (left, flags) = (items.slice(start..start + run.len()), Right::flags(join, flagged));
            let groups = self.keys.find_all(&left.get(join.keyed.key).texts());
            let mut keep = |frame: Frame| {
                size += frame.size();
                crate::expr::growth::claim(size.saturating_sub(items_size), "the joined list")
                    .map_err(|error| error.in_row(run[0] as usize))?;
                parts.push(frame);
                Ok(())
            };
            Matching::new(join, left, outer, sides)
                .meet(&self.right, &flags, &groups, true, &mut |frame, _| keep(frame))?;
            self.right
                .unmatched(join, &flags, &mut |frame, _| keep(frame.clone().with_origins(vec![run[0]; frame.len()])))?;
            start += run.len();
        }
        Ok(Frame::concat(&parts.iter().collect::<Vec<_>>()))
    }
}

struct Probe<'a> {
    lookup: &'a Lookup<'a>,
    tally: &'a Tally,
    sides: Sides<'a>,
    next: &'a dyn Sink,
}

impl Sink for Probe<'_> {
    fn feed(&self) -> Box<dyn Feed + '_> {
        Box::new(ProbeFeed { probe: self, next: self.next.feed() })
    }

    fn next(&self) -> Option<&dyn Sink> {
        Some(self.next)
    }
}

struct ProbeFeed<'a> {
    probe: &'a Probe<'a>,
    next: Box<dyn Feed + 'a>,
}

impl Feed for ProbeFeed<'_> {
    fn push(&mut self, frame: Frame, at: At) -> Result<()> {
        let Probe { lookup: Lookup { join, keys, right, flags, .. }, tally, sides, .. } = self.probe;
        tally.see(Side::Left, join, &frame, at);
        let groups = keys.find_all(&frame.get(join.keyed.key).texts());
        let mut matching = Matching::new(join, frame, None, sides);
        let met =
            matching.meet(right, flags, &groups, true, &mut |frame, is_last| self.next.push(frame, at.part(is_last)));
        tally.add_matched(at, matching.matched());
        met
    }

    fn next(&mut self) -> Option<&mut dyn Feed> {
        Some(&mut *self.next)
    }
}
