//! The join of a large right side with a left that is a plain table file. The left's rows stay where they are.
//!
//! A first reading sorts only their keys and ids with the right's rows. The merge gives each id its matches, which are
//! sorted by id, and a second reading streams past those.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::zipping::Zipping;
use super::{Side, Tally};
use crate::data::{Frame, Kind, Leaf, Range, Texts};
use crate::error::{Error, Result};
use crate::exec::engine::{Engine, Upstream};
use crate::exec::pass::Worker;
use crate::exec::sink::{At, Feed, Sink, Traits};
use crate::exec::sorting::SortSink;
use crate::plan::op::{Join, Op, Start};
use crate::sort::key::{self, Order, write_int};
use crate::sort::{Batch, Sorter, Writer, put_position, take_position};

/// Of the pairs of an id and a match in one batch.
const MOST_PAIRS: usize = 1 << 14;

/// Ids that are the same in both readings, and a digest of them with their keys.
fn ids_and_digest(join: &Join, frame: &Frame, at: At) -> (Vec<i64>, u64) {
    let earlier_tasks = ((at.position - at.task) << 32) as i64;
    let ids: Vec<i64> = frame.get(join.row_id).ints().iter().map(|id| id - earlier_tasks).collect();
    let (keys, hasher, mut digest) = (frame.get(join.keyed.key).texts(), foldhash::fast::FixedState::default(), 0u64);
    for (key, &id) in keys.iter().zip(&ids) {
        digest = digest.wrapping_add(hasher.hash_one(key.unwrap_or_default()).wrapping_mul(2 * id as u64 + 1));
    }
    (ids, digest)
}

impl Engine<'_> {
    /// The input that is the join's left side, if to read it twice costs less than to sort its rows twice.
    pub(in crate::exec) fn revisitable(&self, start: &Start, before: &[Op], join: &Join) -> Option<usize> {
        let Start::Scan { input, binding, .. } = start else { return None };
        let is_own = |op: &Op| match op {
            Op::Compute(compute) => compute.step == join.keyed.span || compute.step == Default::default(),
            op => matches!(op, Op::RowId(_)),
        };
        let is_wide = join.keyed.layout.slots().count() > (binding.shape.fields().len() / 2).max(2);
        let is_simple = join.restored.is_some() && !join.keeps_right() && join.condition.is_none();
        let is_quick = before.iter().all(is_own) && self.inputs.is_plain_table(*input) && self.runs_whole_passes();
        (is_wide && is_simple && is_quick).then_some(*input)
    }

    /// `sorter` has the right's rows, and those of any one key fit in memory.
    pub(super) fn revisit(
        &self,
        join: &Join,
        input: usize,
        sorter: Sorter,
        tally: &Tally,
        upstream: Upstream,
        next: &dyn Sink,
    ) -> Result<()> {
        let (digest, tallies) = (AtomicU64::new(0), self.tally_counts());
        let push_keys = |writer: &mut Writer, frame: &Frame, at: At| {
            let (keys, (ids, part)) = (frame.get(join.keyed.key).texts(), ids_and_digest(join, frame, at));
            digest.fetch_add(part, Relaxed);
            for (key, id) in keys.ranges.iter().zip(ids).filter(|(key, _)| !key.is_missing()) {
                writer.push(
                    |out| key.append_to(&keys.bytes, out),
                    |out| out.push(Side::Left as u8),
                    |out| put_position(out, id as u64),
                )?;
            }
            Ok(())
        };
        self.inputs.add_scan(input);
        upstream(&SortSink { sorter: &sorter, are_tails_rising: true, push: push_keys })?;
        // The second reading counts these rows again.
        self.plan.tallies.iter().zip(tallies).for_each(|(tally, count)| tally.count.store(count, Relaxed));
        tally.counted.rows.clear();

        let (both, matches) = (sorter.finish(true)?, Sorter::new(self.resources, None));
        let push_matches = |writer: &mut Writer, frame: &Frame, _: At| {
            let (ids, rows) = (frame.get(join.row_id).ints(), frame.get(join.right_key).texts());
            for (&id, row) in ids.iter().zip(rows.ranges.iter()) {
                writer.push(|out| _ = write_int(id, out), |_| {}, |out| row.append_to(&rows.bytes, out))?;
            }
            Ok(())
        };
        let sink = SortSink { sorter: &matches, are_tails_rising: true, push: push_matches };
        self.merge(&both, Some(usize::MAX), true, &sink, |open, batch, worker| pair(join, tally, open, batch, worker))?;
        both.close(self.resources);

        let matches = matches.finish(true)?;
        let windows = matches.windows(self.resources.work / 6, usize::MAX).unwrap_or_default();
        let zipping = Zipping::by_ids(join, &matches, windows, tally, next);
        upstream(&Rereading { join, digest: &digest, next: &zipping })?;
        drop(zipping);
        matches.close(self.resources);
        if digest.into_inner() != 0 && !tally.was_cut_short.load(Relaxed) {
            return Err(Error::data("the left side's file has changed during the join").at(join.keyed.span));
        }
        Ok(())
    }
}

/// The right rows of the key that is coming in pieces.
#[derive(Default)]
struct OpenKey {
    bytes: Arc<Vec<u8>>,
    rows: Vec<Range>,
    has_matched: bool,
}

/// Pushes a row for each id and each right row of its key: the id, and that row as it is packed.
fn pair(join: &Join, tally: &Tally, open: &mut OpenKey, batch: &Batch, worker: &mut Worker) -> Result<()> {
    let (mut ids, mut rows, mut matched) = (Vec::with_capacity(MOST_PAIRS), Vec::with_capacity(MOST_PAIRS), 0);
    let (is_whole, most) = (batch.begins && batch.ends, if join.gives_right() { usize::MAX } else { 1 });
    let mut flush = |bytes: &Arc<Vec<u8>>, ids: &mut Vec<i64>, rows: &mut Vec<Range>| {
        let pairs = Frame::new(ids.len()).with(join.row_id, ids.split_off(0));
        worker.push(pairs.with(join.right_key, Texts::new(Arc::clone(bytes), rows.split_off(0))), false, None)
    };
    for &[start, end] in batch.starts.array_windows() {
        let (start, end) = (start as usize, end as usize);
        let is_right = |tail: &&u32| batch.bytes[**tail as usize] == Side::Right as u8;
        let (mut rights, lefts) =
            batch.payloads[start..end].split_at(batch.tails[start..end].iter().take_while(is_right).count());
        let (mut bytes, mut is_first) = (batch.bytes, !lefts.is_empty());
        if !is_whole {
            let kept = Arc::make_mut(&mut open.bytes);
            for row in rights {
                open.rows.push(Range::new(kept.len(), kept.len() + row.length()));
                row.append_to(batch.bytes, kept);
            }
            is_first = is_first && !std::mem::replace(&mut open.has_matched, true);
            (rights, bytes) = (&open.rows, &open.bytes);
        }
        matched += if is_first { rights.len() } else { 0 };
        for left in lefts {
            let id = take_position(batch.bytes, left.start as usize) as i64;
            for &row in rights.iter().take(most) {
                ids.push(id);
                rows.push(row);
            }
            if ids.len() >= MOST_PAIRS {
                flush(bytes, &mut ids, &mut rows)?;
            }
        }
    }
    flush(if is_whole { batch.bytes } else { &open.bytes }, &mut ids, &mut rows)?;
    tally.counted.right_matched.fetch_add(matched as u64, Relaxed);
    if batch.ends && !is_whole {
        *open = OpenKey::default();
    }
    Ok(())
}

/// Gives each row of the second reading its id as a key, in the slot of the right's, and takes it out of the digest.
struct Rereading<'a> {
    join: &'a Join,
    digest: &'a AtomicU64,
    next: &'a dyn Sink,
}

impl Sink for Rereading<'_> {
    fn feed(&self) -> Box<dyn Feed + '_> {
        Box::new(RereadingFeed { sink: self, next: self.next.feed() })
    }

    fn next(&self) -> Option<&dyn Sink> {
        Some(self.next)
    }

    fn describe(&self, traits: &mut Traits) {
        traits.is_rereading = true;
    }
}

struct RereadingFeed<'a> {
    sink: &'a Rereading<'a>,
    next: Box<dyn Feed + 'a>,
}

impl Feed for RereadingFeed<'_> {
    fn push(&mut self, frame: Frame, at: At) -> Result<()> {
        let Rereading { join, digest, .. } = self.sink;
        let (ids, part) = ids_and_digest(join, &frame, at);
        digest.fetch_sub(part, Relaxed);
        let id = (Leaf::computed(join.row_id, Kind::Int).into(), Order::default());
        let keys = key::encode(&[id], &Frame::new(ids.len()).with(join.row_id, ids), false);
        self.next.push(frame.with(join.right_key, keys), at)
    }

    fn next(&mut self) -> Option<&mut dyn Feed> {
        Some(&mut *self.next)
    }
}
