//! The operations that go by the order of the whole stream.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::engine::Upstream;
use super::sink::{At, Feed, Sink, Traits, at_origin};
use crate::data::{Frame, Slot};
use crate::error::{Error, Result};
use crate::expr::running::Carry;
use crate::plan::op::Scan;
use crate::resources::Turns;

/// A row's id is its task's position and then its number in the task.
const ROW_BITS: u32 = 32;

/// The state of each of a stream's running columns, by their order, which a resumed run starts from.
#[derive(Default)]
pub(super) struct Carries {
    pub starting: HashMap<usize, Carry>,
    pub reached: Mutex<HashMap<usize, Carry>>,
}

/// Whether each row's key differs from the one before it, which for the first row is `last`.
pub(super) fn run_starts(frame: &Frame, key: Option<Slot>, last: &mut Option<Vec<u8>>) -> Vec<bool> {
    let Some(keys) = key.map(|key| frame.get(key).texts()) else { return vec![false; frame.len()] };
    let mut before = last.as_deref();
    let starts = keys.iter().map(|key| std::mem::replace(&mut before, key) != key).collect();
    *last = before.map(<[u8]>::to_vec);
    starts
}

/// Takes each task's turn once, at the latest when the task ends.
#[derive(Default)]
pub(super) struct TurnTaker {
    passed: Option<u64>,
}

impl TurnTaker {
    /// Runs `work` in the task's turn, and passes the turn on if it is the task's last batch.
    pub fn in_turn<S, T>(
        &mut self,
        turns: &Turns<S>,
        task: u64,
        is_last: bool,
        work: impl FnOnce(&mut S) -> Result<T>,
    ) -> Result<T> {
        let mut state = turns.wait(task)?;
        let done = work(&mut state)?;
        if is_last {
            self.passed = Some(task);
            turns.pass(state);
        }
        Ok(done)
    }

    pub fn end<S>(&mut self, turns: &Turns<S>, task: u64) -> Result<()> {
        if self.passed == Some(task) { Ok(()) } else { self.in_turn(turns, task, true, |_| Ok(())) }
    }
}

pub(super) struct Sequenced<'a> {
    scan: &'a Scan,
    /// With the last row's key.
    turns: Turns<(Carry, Option<Vec<u8>>)>,
    next: &'a dyn Sink,
}

impl Sequenced<'_> {
    pub fn run(scan: &Scan, carries: &Carries, ordinal: usize, upstream: Upstream, next: &dyn Sink) -> Result<()> {
        let carry = carries.starting.get(&ordinal).cloned().unwrap_or_default();
        let sink = Sequenced { scan, turns: Turns::new((carry, None)), next };
        let outcome = upstream(&sink);
        carries.reached.lock().insert(ordinal, sink.turns.lock().0.clone());
        outcome
    }
}

impl Sink for Sequenced<'_> {
    fn feed(&self) -> Box<dyn Feed + '_> {
        Box::new(SequencedFeed { sink: self, taker: TurnTaker::default(), next: self.next.feed() })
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

struct SequencedFeed<'a> {
    sink: &'a Sequenced<'a>,
    taker: TurnTaker,
    next: Box<dyn Feed + 'a>,
}

impl Feed for SequencedFeed<'_> {
    fn push(&mut self, frame: Frame, at: At) -> Result<()> {
        let scan = self.sink.scan;
        // Only the first row needs the turn to know whether it starts a run.
        let mut last = None;
        let mut starts = run_starts(&frame, scan.key, &mut last);
        let column = self.taker.in_turn(&self.sink.turns, at.task, at.is_last, |(carry, before)| {
            if let (Some(key), Some(is_start)) = (scan.key, starts.first_mut()) {
                *is_start = frame.get(key).texts().get(0) != std::mem::replace(before, last).as_deref();
            }
            at_origin(&frame, (scan.kernel)(&frame, &starts, carry)).map_err(|error| error.at(scan.span))
        })?;
        self.next.push(frame.with(scan.output, column), at)
    }

    fn next(&mut self) -> Option<&mut dyn Feed> {
        Some(&mut *self.next)
    }

    fn end(&mut self, task: u64) -> Result<()> {
        self.taker.end(&self.sink.turns, task)?;
        self.next.end(task)
    }
}

pub(super) struct RowIds<'a> {
    pub slot: Slot,
    pub next: &'a dyn Sink,
}

impl Sink for RowIds<'_> {
    fn feed(&self) -> Box<dyn Feed + '_> {
        Box::new(RowIdFeed { slot: self.slot, position: 0, rows: 0, next: self.next.feed() })
    }

    fn next(&self) -> Option<&dyn Sink> {
        Some(self.next)
    }
}

struct RowIdFeed<'a> {
    slot: Slot,
    position: u64,
    rows: u64,
    next: Box<dyn Feed + 'a>,
}

impl Feed for RowIdFeed<'_> {
    fn push(&mut self, frame: Frame, at: At) -> Result<()> {
        let before = if std::mem::replace(&mut self.position, at.position) == at.position { self.rows } else { 0 };
        self.rows = before + frame.len() as u64;
        if self.rows >> ROW_BITS != 0 {
            return Err(Error::data("one key or one chunk of the input gives more rows than the limit of 4 billion"));
        }
        let first = (at.position << ROW_BITS | before) as i64;
        let ids = Vec::from_iter(first..first + frame.len() as i64);
        self.next.push(frame.with(self.slot, ids), at)
    }

    fn next(&mut self) -> Option<&mut dyn Feed> {
        Some(&mut *self.next)
    }
}
