//! Groups of rows that come in key order already, and so need no sorter.
//!
//! A batch's last key may go on in the next, so batches take turns to hand its records on. Whole groups are consumed
//! after the turn. Only a group of more than a batch is consumed in turns, a piece at a time.

use super::engine::{Engine, Upstream};
use super::sequenced::TurnTaker;
use super::sink::{At, Feed, Sink, Traits, traits};
use super::sorting::Outlet;
use crate::data::Frame;
use crate::error::Result;
use crate::format::ListPiece;
use crate::plan::op::Grouping;
use crate::resources::Turns;
use crate::sort::{Batch, Batching, Records, Sorter, Writer};

type Push<'a> = &'a (dyn Fn(&mut Writer, &Frame, At) -> Result<()> + Sync);
type Consume<'a, S> = &'a (dyn Fn(&mut S, &Batch, &mut dyn Outlet) -> Result<()> + Sync);

/// The group that has not ended.
#[derive(Default)]
struct Unended<S> {
    /// Those of its records that have not been consumed. There is one at least, unless no row has come.
    records: Records,
    has_begun: bool,
    state: S,
}

struct Adjacent<'a, S> {
    sorter: &'a Sorter,
    batching: Batching,
    push: Push<'a>,
    consume: Consume<'a, S>,
    turns: Turns<Unended<S>>,
    next: &'a dyn Sink,
}

impl Engine<'_> {
    /// If reading could stop early, a group would be passed on before the order of all rows has been checked.
    pub(super) fn can_stream(&self, grouping: &Grouping, next: &dyn Sink) -> bool {
        grouping.is_adjacent && !traits(next).may_stop && self.runs_whole_passes()
    }

    /// Calls `consume` as a merge would, with the records that `push` makes.
    pub(super) fn stream_groups<S: Default + Send>(
        &self,
        most_groups: usize,
        push: Push,
        consume: Consume<S>,
        upstream: Upstream,
        next: &dyn Sink,
    ) -> Result<()> {
        let batching = Batching { size: self.resources.batch_size(), most_groups: Some(most_groups) };
        let (sorter, turns) = (&Sorter::new(self.resources, None), Turns::new(Unended::default()));
        let sink = Adjacent { sorter, batching, push, consume, turns, next };
        upstream(&sink)?;
        self.single_pass(next, |worker| {
            let Unended { records, has_begun, state } = &mut *sink.turns.lock();
            records.split(0..records.len(), batching, has_begun, false, &mut |batch| consume(state, batch, worker))
        })
    }
}

impl<S: Default + Send> Sink for Adjacent<'_, S> {
    fn feed(&self) -> Box<dyn Feed + '_> {
        let writer = self.sorter.writer(true);
        Box::new(AdjacentFeed { sink: self, writer, taker: TurnTaker::default(), next: self.next.feed() })
    }

    fn next(&self) -> Option<&dyn Sink> {
        Some(self.next)
    }

    fn describe(&self, traits: &mut Traits) {
        traits.is_sequenced = true;
    }

    fn restart(&self) {
        self.turns.restart();
    }

    fn cancel_from(&self, task: u64) {
        self.turns.cancel_from(task);
    }
}

struct AdjacentFeed<'a, S> {
    sink: &'a Adjacent<'a, S>,
    writer: Writer<'a>,
    taker: TurnTaker,
    next: Box<dyn Feed + 'a>,
}

struct Downstream<'a> {
    feed: &'a mut dyn Feed,
    at: At,
    is_held: bool,
}

impl Outlet for Downstream<'_> {
    fn push(&mut self, frame: Frame, _: bool, piece: Option<ListPiece>) -> Result<()> {
        self.feed.push(frame, At { is_last: false, piece, ..self.at })
    }

    fn take_room(&self) -> Result<bool> {
        Ok(!self.is_held)
    }
}

impl<S: Default + Send> Feed for AdjacentFeed<'_, S> {
    fn push(&mut self, frame: Frame, at: At) -> Result<()> {
        let Adjacent { batching, push, consume, turns, next, .. } = self.sink;
        let mut records = self.writer.unsorted(|writer| push(writer, &frame, at))?;
        let mut outlet = Downstream { feed: &mut *self.next, at, is_held: traits(*next).is_held };
        let whole =
            self.taker.in_turn(turns, at.task, at.is_last, |Unended { records: before, has_begun, state }| {
                records.put_first(before);
                let (first_end, last_start) = records.outer_groups();
                let is_piece = last_start == 0 && records.size() > batching.size;
                let end = if is_piece { records.len() - 1 } else { last_start };
                let start = if is_piece || *has_begun { first_end.min(end) } else { 0 };
                records
                    .split(0..start, *batching, has_begun, is_piece, &mut |batch| consume(state, batch, &mut outlet))?;
                *before = records.copy_from(end);
                Ok(start..end)
            })?;
        let mut state = S::default();
        records.split(whole, *batching, &mut false, false, &mut |batch| consume(&mut state, batch, &mut outlet))
    }

    fn next(&mut self) -> Option<&mut dyn Feed> {
        Some(&mut *self.next)
    }

    fn end(&mut self, task: u64) -> Result<()> {
        self.taker.end(&self.sink.turns, task)?;
        self.next.end(task)
    }
}
