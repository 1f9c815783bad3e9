//! Rows into the sorter and out of it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::checkpoint::Filling;
use super::engine::{Engine, Upstream};
use super::pass::Worker;
use super::place::Place;
use super::sink::{At, Feed, Sink, Traits, traits};
use crate::data::{Frame, Layout, Slot};
use crate::error::{Error, Result};
use crate::expr::describe;
use crate::format::ListPiece;
use crate::plan::op::{Keyed, Sort, Store};
use crate::sort::{Batch, Batching, Buffers, Sorted, Sorter, Task, Writer, put_position};

/// A sink that ends a pass in a sorter. `push` makes each batch's records.
pub(super) struct SortSink<'a, F> {
    pub sorter: &'a Sorter,
    pub are_tails_rising: bool,
    pub push: F,
}

impl<F: Fn(&mut Writer, &Frame, At) -> Result<()> + Sync> Sink for SortSink<'_, F> {
    fn feed(&self) -> Box<dyn Feed + '_> {
        let mut writer = self.sorter.writer(self.are_tails_rising);
        writer.is_sharing = false;
        Box::new(SortFeed { writer, push: &self.push })
    }

    fn describe(&self, traits: &mut Traits) {
        traits.is_held = true;
    }
}

struct SortFeed<'a, F> {
    writer: Writer<'a>,
    push: &'a F,
}

impl<F: Fn(&mut Writer, &Frame, At) -> Result<()>> Feed for SortFeed<'_, F> {
    fn push(&mut self, frame: Frame, at: At) -> Result<()> {
        (self.push)(&mut self.writer, &frame, at)
    }

    fn finish(&mut self) -> Result<()> {
        self.writer.flush()
    }
}

/// Where the rows go that are made of groups.
pub(super) trait Outlet {
    fn push(&mut self, frame: Frame, is_last: bool, piece: Option<ListPiece>) -> Result<()>;

    /// Waits until no other group is outgrowing its share. Tells whether the arenas' memory is idle.
    fn take_room(&self) -> Result<bool>;
}

impl Outlet for Worker<'_> {
    fn push(&mut self, frame: Frame, is_last: bool, piece: Option<ListPiece>) -> Result<()> {
        Worker::push(self, frame, is_last, piece)
    }

    fn take_room(&self) -> Result<bool> {
        self.wait_until_oldest().map(|()| !self.traits().is_held)
    }
}

/// Pushes each row under its key, with any further key in `order` and then its position as the tail.
pub(super) fn push_rows(keyed: &Keyed, order: Option<Slot>, writer: &mut Writer, frame: &Frame, at: At) -> Result<()> {
    let (keys, orders) = (frame.get(keyed.key).texts(), order.map(|order| frame.get(order).texts()));
    let (packer, positions) = (keyed.layout.packer(frame), positions(keyed, frame, at));
    for (row, (key, &position)) in keys.ranges.iter().zip(&positions).enumerate() {
        if !writer.wants(key.of(&keys.bytes).unwrap_or_default()) {
            continue;
        }
        let tail = |out: &mut Vec<u8>| {
            if let Some(orders) = &orders {
                orders.ranges[row].append_to(&orders.bytes, out);
            }
            put_position(out, position);
        };
        writer.push(|out| key.append_to(&keys.bytes, out), tail, |out| packer.pack(row, out))?;
    }
    Ok(())
}

/// Each row's place in the input's order: its id, or else its task's position, within which rows stay as they are.
pub(super) fn positions(keyed: &Keyed, frame: &Frame, at: At) -> Vec<u64> {
    match keyed.position {
        Some(ids) => frame.get(ids).ints().iter().map(|&id| id as u64).collect(),
        None => vec![at.position; frame.len()],
    }
}

/// Names the step, and the row of its result `frame` that an error is about.
pub(super) fn after_step(error: Error, keyed: &Keyed, frame: &Frame) -> Error {
    let Some(origin) = error.row() else { return error };
    let row = (0..frame.len()).find(|&row| frame.origin(row) == origin as u64);
    match row.map(|row| describe(frame, &keyed.shown, row)).filter(|key| !key.is_empty()) {
        Some(key) => error.within(format_args!("after `{}`, where {key}", keyed.step)),
        None => error.within(format_args!("after `{}`", keyed.step)),
    }
}

impl Engine<'_> {
    pub(super) fn sort(&self, sort: &Sort, upstream: Upstream, next: &dyn Sink) -> Result<()> {
        let sorted = self.sorted(&sort.keyed, None, sort.limit, upstream)?;
        self.replay(&sorted, &sort.keyed.layout, Some(&sort.keyed), next)?;
        sorted.close(self.resources);
        Ok(())
    }

    /// The rows by their key, then by any further key in `order`, then as they came.
    pub(super) fn sorted(
        &self,
        keyed: &Keyed,
        order: Option<Slot>,
        limit: Option<u64>,
        upstream: Upstream,
    ) -> Result<Sorted> {
        let sorter = Sorter::new(self.resources, limit);
        let push = |writer: &mut Writer, frame: &Frame, at: At| push_rows(keyed, order, writer, frame, at);
        let sink = SortSink { sorter: &sorter, are_tails_rising: order.is_none() && keyed.position.is_none(), push };
        self.fill(Place::Step(keyed), &sorter, upstream, &sink)?;
        sorter.finish(true)
    }

    /// The rows in their order, to be replayed.
    pub(super) fn store(&self, store: &Store) -> Result<Sorted> {
        let sorter = Sorter::new(self.resources, None);
        let push = |writer: &mut Writer, frame: &Frame, at: At| {
            let packer = store.layout.packer(frame);
            (0..frame.len()).try_for_each(|row| {
                writer.push(|_| {}, |out| put_position(out, at.position), |out| packer.pack(row, out))
            })
        };
        let sink = SortSink { sorter: &sorter, are_tails_rising: true, push };
        self.fill(Place::Store(store), &sorter, &|sink| self.stream(&store.stream, sink), &sink)?;
        sorter.finish(true)
    }

    pub(super) fn replay(&self, sorted: &Sorted, layout: &Layout, step: Option<&Keyed>, next: &dyn Sink) -> Result<()> {
        // Only a store is read more than once.
        self.merge(sorted, None, step.is_some(), next, |(): &mut (), batch, worker| {
            let frame = layout.unpack(batch.bytes, batch.payloads.clone());
            match step {
                Some(keyed) => {
                    worker.push(frame.clone(), batch.is_last, None).map_err(|error| after_step(error, keyed, &frame))
                }
                None => worker.push(frame, batch.is_last, None),
            }
        })
    }

    /// Runs the pass that reads `sorted`. With `most_groups`, its batches follow the keys; see [`Batching`].
    pub(super) fn merge<S: Default>(
        &self,
        sorted: &Sorted,
        most_groups: Option<usize>,
        is_last_reading: bool,
        next: &dyn Sink,
        consume: impl Fn(&mut S, &Batch, &mut Worker) -> Result<()> + Sync,
    ) -> Result<()> {
        self.prepare_exposure(traits(next))?;
        let tasks = sorted.tasks(most_groups.is_some());
        // A task that takes turns holds the others up until its last batch, so it should have few.
        let is_sequenced = traits(next).is_sequenced && !traits(next).may_stop;
        let batching = Batching {
            size: if is_sequenced { self.resources.work / 4 } else { self.resources.batch_size() },
            most_groups,
        };
        let pass = self.begin_merge(tasks.len(), next);
        let run = |tasks: &[Task]| {
            let claims = AtomicUsize::new(0);
            let run_task = |(buffers, state): &mut (Buffers, S), worker: &mut Worker| {
                let number = claims.fetch_add(1, Relaxed);
                let Some(task) = tasks.get(number) else { return Ok(false) };
                worker.start(number as u64);
                if is_last_reading && number.is_multiple_of(8) {
                    sorted.free_before(&tasks[worker.oldest() as usize]);
                }
                sorted.read(task, batching, buffers, |batch| consume(state, batch, worker))?;
                pass.finish_task();
                Ok(true)
            };
            self.pass(next, run_task).map_err(|(_, error)| error)
        };
        match Filling::of(next) {
            Some(filling) => filling.merge(sorted, tasks, &run),
            None => run(&tasks),
        }
    }
}
