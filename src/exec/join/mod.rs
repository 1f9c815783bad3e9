//! Joins.
//!
//! The right side goes into a sorter first. If it then fits in the store it becomes a hash table, and the left streams
//! past it. If not, the left goes into the same sorter, each key's rows meet in the merge, and the result is sorted back
//! into the left's order unless the next step can go by row ids. A left that is known to be in key order is not
//! sorted, and of one that is a plain table file only the keys are.

mod intervals;
mod lookup;
mod matching;
mod merging;
mod revisiting;
mod zipping;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

pub(super) use lookup::Lookup;
use zipping::Zipping;

use super::counts::Counted;
use super::engine::{Engine, Upstream};
use super::nested::Sides;
use super::place::Place;
use super::sink::{At, Sink};
use super::sorting::SortSink;
use crate::data::{Frame, Layout, Slot};
use crate::error::{Error, Result};
use crate::expr::describe;
use crate::plan::op::Join;
use crate::sort::key::{float_rank, write_int};
use crate::sort::{Sorter, Writer, put_position};

/// Which side a record is of: the first byte of its tail, so a key's right rows come before its left ones.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Right,
    Left,
}

/// What is counted about a join, for its notes.
#[derive(Default)]
struct Tally {
    matches: AtomicU64,
    counted: Arc<Counted>,
    /// No more rows were wanted before the left had ended.
    was_cut_short: AtomicBool,
    /// For each side, the earliest task that had a key, and that key as a message shows it.
    examples: [Mutex<Option<(u64, String)>>; 2],
}

impl Tally {
    /// Takes the number of left rows in a batch that have matched.
    fn add_matched(&self, at: At, rows: usize) {
        self.matches.fetch_add(rows as u64, Relaxed);
        self.counted.matched.add(at.task, rows);
    }

    fn see(&self, side: Side, join: &Join, frame: &Frame, at: At) {
        let (key, shown) =
            if side == Side::Left { (join.keyed.key, &join.keyed.shown) } else { (join.right_key, &join.right_shown) };
        let mut example = self.examples[side as usize].lock();
        if example.as_ref().is_none_or(|(position, _)| at.position < *position)
            && let Some(row) = frame.get(key).presence().iter().position(|&is_present| is_present == 1)
        {
            *example = Some((at.position, describe(frame, shown, row)));
        }
    }
}

/// Pushes one side's rows. One that can match nothing is dropped, or kept under a key that the other side never has.
fn push_side(side: Side, join: &Join, writer: &mut Writer, frame: &Frame, at: At) -> Result<()> {
    let (key, layout, is_kept, bounds) = match side {
        Side::Left => (join.keyed.key, &join.keyed.layout, join.keeps_left(), join.overlap.map(|overlap| overlap.left)),
        Side::Right => {
            (join.right_key, &join.right_layout, join.keeps_right(), join.overlap.map(|overlap| overlap.right))
        }
    };
    let (keys, packer) = (frame.get(key).texts(), layout.packer(frame));
    let bounds = bounds.map(|bounds| bounds.map(|slot| frame.get(slot).floats()));
    for (row, key) in keys.ranges.iter().enumerate().filter(|(_, key)| is_kept || !key.is_missing()) {
        let key = |out: &mut Vec<u8>| {
            if key.is_missing() { out.extend([0, side as u8]) } else { key.append_to(&keys.bytes, out) }
        };
        let tail = |out: &mut Vec<u8>| {
            out.push(side as u8);
            match &bounds {
                Some([starts, ends]) => {
                    out.push(intervals::length_class(starts[row], ends[row]));
                    out.extend_from_slice(&float_rank(starts[row]).to_be_bytes()[..6]);
                }
                None if side == Side::Right => put_position(out, at.position),
                None => {}
            }
        };
        writer.push(key, tail, |out| packer.pack(row, out))?;
    }
    Ok(())
}

fn side_sink<'a>(side: Side, join: &'a Join, sorter: &'a Sorter, tally: &'a Tally) -> impl Sink + 'a {
    let push = move |writer: &mut Writer, frame: &Frame, at: At| {
        tally.see(side, join, frame, at);
        if side == Side::Right {
            tally.counted.right_rows.add(at.task, frame.len());
        }
        push_side(side, join, writer, frame, at)
    };
    SortSink { sorter, are_tails_rising: join.overlap.is_none(), push }
}

impl Engine<'_> {
    /// `input` is the left side, if it can be read twice.
    pub(super) fn join(
        &self,
        join: &Join,
        input: Option<usize>,
        counted: &Arc<Counted>,
        upstream: Upstream,
        next: &dyn Sink,
    ) -> Result<()> {
        if let Some(layout) = join.restored.as_ref().filter(|_| self.has_finished(Place::Restored(join))) {
            return self.replay_restored(join, layout, self.by_row_ids(join, layout, &|_| Ok(()))?, next);
        }
        let (sorter, tally) =
            (Sorter::new(self.resources, None), Tally { counted: Arc::clone(counted), ..Tally::default() });
        let right = |sink: &dyn Sink| self.stream(&join.right, sink);
        self.fill(Place::Right(join), &sorter, &right, &side_sink(Side::Right, join, &sorter, &tally))?;
        let room = match self.task {
            Some(task) if task.is_broadcast(Place::Right(join)) => {
                Some(Lookup::reserve(join, &sorter, 0).ok_or_else(|| {
                    Error::data("the right side does not fit in a task").at(join.keyed.span).hint("raise --memory")
                })?)
            }
            Some(_) => None,
            // Some of the store stays free for other joins and for large groups.
            None => Lookup::reserve(join, &sorter, self.resources.spare / 4).filter(|_| !self.has_begun_sorting(join)),
        };
        match room {
            Some(room) => Lookup::new(join, sorter, room)?.run(self, &tally, upstream, next)?,
            None => {
                if let Some(sorter) = self.stream_left(join, input, sorter, &tally, upstream, next)? {
                    counted.is_sorted.store(true, Relaxed);
                    self.fill(Place::Left(join), &sorter, upstream, &side_sink(Side::Left, join, &sorter, &tally))?;
                    self.merge_sides(join, sorter, &tally, next)?;
                }
            }
        }
        if let [Some((_, right)), Some((_, left))] = tally.examples.map(Mutex::into_inner)
            && tally.matches.load(Relaxed) == 0
            && self.task.is_none()
        {
            let examples =
                if left.is_empty() { String::new() } else { format!("; on the left {left}, and on the right {right}") };
            let condition = if join.condition.is_some() { "; a match must also pass `where`" } else { "" };
            self.notes.say(format!("nothing matched in `{}`{examples}{condition}", join.keyed.step));
        }
        Ok(())
    }

    /// Joins without sorting the left's rows, or gives the sorter back if that cannot be done.
    fn stream_left(
        &self,
        join: &Join,
        input: Option<usize>,
        sorter: Sorter,
        tally: &Tally,
        upstream: Upstream,
        next: &dyn Sink,
    ) -> Result<Option<Sorter>> {
        let flags = if join.is_zipped && join.flags_right() { sorter.size().1 as usize } else { 0 };
        let room = self.resources.store.reserve(flags, 0);
        if !(join.is_zipped || input.is_some()) || !self.runs_whole_passes() || room.is_none() {
            return Ok(Some(sorter));
        }
        let sorted = sorter.finish(true)?;
        match (sorted.windows(self.resources.work / 8, 3), input) {
            (None, _) => return Ok(Some(Sorter::reopen(self.resources, sorted))),
            (Some(windows), None) => {
                tally.counted.is_zipped.store(true, Relaxed);
                let zipping = Zipping::by_keys(join, &sorted, windows, tally, next);
                upstream(&zipping).map(|()| zipping.count_matched())?;
            }
            (Some(_), Some(input)) => {
                tally.counted.is_sorted.store(true, Relaxed);
                return self
                    .revisit(join, input, Sorter::reopen(self.resources, sorted), tally, upstream, next)
                    .map(|()| None);
            }
        }
        sorted.close(self.resources);
        Ok(None)
    }

    /// The right side as a table in memory, if it fits.
    pub(super) fn lookup<'a>(&self, join: &'a Join) -> Result<Option<Lookup<'a>>> {
        let sorter = Sorter::new(self.resources, None);
        self.stream(&join.right, &side_sink(Side::Right, join, &sorter, &Tally::default()))?;
        Lookup::reserve(join, &sorter, 0).map(|room| Lookup::new(join, sorter, room)).transpose()
    }

    fn merge_sides(&self, join: &Join, sorter: Sorter, tally: &Tally, next: &dyn Sink) -> Result<()> {
        let (both, sides) = (sorter.finish(true)?, Sides::default());
        let run = |sink: &dyn Sink| {
            self.merge(&both, Some(usize::MAX), true, sink, |open, batch, worker| {
                merging::consume(self, join, &sides, tally, open, batch, worker)
            })
        };
        let Some(layout) = &join.restored else {
            run(next)?;
            both.close(self.resources);
            return Ok(());
        };
        let sorter = self.by_row_ids(join, layout, &run)?;
        both.close(self.resources);
        self.replay_restored(join, layout, sorter, next)
    }

    fn by_row_ids(&self, join: &Join, layout: &Layout, upstream: Upstream) -> Result<Sorter> {
        // A sweep finds a row's matches in another order than the right's.
        let ids: Vec<Slot> = std::iter::once(join.row_id)
            .chain(join.right_id.filter(|_| join.overlap.is_some() && join.gives_right()))
            .collect();
        let push = |writer: &mut Writer, frame: &Frame, _: At| {
            let (ids, packer): (Vec<_>, _) =
                (ids.iter().map(|&id| frame.get(id).ints()).collect(), layout.packer(frame));
            (0..frame.len()).try_for_each(|row| {
                let key = |out: &mut Vec<u8>| ids.iter().for_each(|ids| _ = write_int(ids[row], out));
                writer.push(key, |_| {}, |out| packer.pack(row, out))
            })
        };
        let sorter = Sorter::new(self.resources, None);
        self.fill(
            Place::Restored(join),
            &sorter,
            upstream,
            &SortSink { sorter: &sorter, are_tails_rising: true, push },
        )?;
        Ok(sorter)
    }

    fn replay_restored(&self, join: &Join, layout: &Layout, sorter: Sorter, next: &dyn Sink) -> Result<()> {
        let restored = sorter.finish(true)?;
        self.replay(&restored, layout, Some(&join.keyed), next)?;
        restored.close(self.resources);
        Ok(())
    }
}
