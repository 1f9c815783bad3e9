//! `aggregate`, `count`, `pivot` and `distinct`.
//!
//! Each worker combines rows in a hash table of up to `work` bytes for as long as that shrinks them, and from then on
//! sends them to the sorter as they are. A record's payload is the length of its accumulators' states, those states,
//! and a row. A row that stands alone has no states. With states, it is the first of those that they stand for.
//! With no accumulators there is only the row, which for `distinct` is [`abridged`].

use std::sync::Arc;

use super::engine::{Engine, Upstream};
use super::group::{Room, check_spellings, first_rows};
use super::place::Place;
use super::sink::{At, Feed, Sink, Traits, at_origin};
use super::sorting::{Outlet, after_step, positions};
use crate::data::bytes::{put_varint, take_varint};
use crate::data::{Column, Frame, KeyTable, NO_ROW, Range, Texts, TextsBuilder, owners};
use crate::error::Result;
use crate::expr::aggregate::{Accumulator, Overflow, Update};
use crate::plan::op::Aggregate;
use crate::sort::{Batch, Sorter, Writer, abridged, put_position, take_position};

/// After this many rows, a table in which nearly every row has made a group is given up without waiting for it to fill.
const TRIAL_ROWS: usize = 100_000;
/// A batch of results has at most this many pivot cells, empty ones included.
const MOST_CELLS: usize = 32 << 10;
/// But a batch of few rows pays for each column, so a wide pivot's has this many as far as memory allows.
const WIDE_ROWS: usize = 32;

fn accumulators(aggregate: &Aggregate) -> Vec<Box<dyn Accumulator>> {
    aggregate.calls.iter().map(|(function, _)| function.accumulator()).collect()
}

fn width(aggregate: &Aggregate) -> usize {
    aggregate.cells.map_or(1, |(_, width)| width)
}

/// Whether only each group's first row is of any use.
fn takes_firsts(aggregate: &Aggregate) -> bool {
    aggregate.calls.is_empty() && aggregate.grouping.spellings.is_empty()
}

fn is_abridged(aggregate: &Aggregate) -> bool {
    takes_firsts(aggregate) && aggregate.grouping.firsts.is_none()
}

impl Engine<'_> {
    pub(super) fn aggregate(&self, aggregate: &Aggregate, upstream: Upstream, next: &dyn Sink) -> Result<()> {
        let cells = width(aggregate) * aggregate.calls.len().max(1);
        let most_groups = (MOST_CELLS / cells).max((self.resources.work / 96 / cells).clamp(1, WIDE_ROWS));
        let consume = |open: &mut _, batch: &Batch, outlet: &mut dyn Outlet| self.fold(aggregate, open, batch, outlet);
        if self.can_stream(&aggregate.grouping, next) {
            let push = &|writer: &mut Writer, frame: &Frame, at| push_alone(aggregate, writer, frame, at);
            return self.stream_groups(most_groups, push, &consume, upstream, next);
        }
        let (keyed, sorter) = (&aggregate.grouping.keyed, Sorter::new(self.resources, None));
        self.fill(Place::Step(keyed), &sorter, upstream, &CombineSink { aggregate, sorter: &sorter })?;
        let sorted = sorter.finish(true)?;
        if sorted.is_empty() && !aggregate.grouping.has_keys {
            let nothing = Fold::new(aggregate, &Frame::new(1), &[0, 1]).finish()?;
            return self.single_pass(next, |worker| worker.push(nothing.clone(), true, None));
        }
        self.merge(&sorted, Some(most_groups), true, next, |open, batch, worker| consume(open, batch, worker))?;
        sorted.close(self.resources);
        Ok(())
    }

    /// `open` is the group that an earlier batch began.
    fn fold<'p>(
        &self,
        aggregate: &'p Aggregate,
        open: &mut Option<(Fold<'p>, Room)>,
        batch: &Batch,
        outlet: &mut dyn Outlet,
    ) -> Result<()> {
        let keyed = &aggregate.grouping.keyed;
        let first_rows =
            || batch.starts[..batch.groups()].iter().map(|&start| batch.payloads[start as usize]).collect();
        let (bytes, mut rows) = if is_abridged(aggregate) {
            abridged::first_rows(batch)
        } else {
            (Arc::clone(batch.bytes), if takes_firsts(aggregate) { first_rows() } else { batch.payloads.clone() })
        };
        let starts = if takes_firsts(aggregate) { (0..=rows.len() as u32).collect() } else { batch.starts.clone() };
        let mut states = Vec::new();
        for (row, index) in rows.iter_mut().zip(0..).filter(|_| !aggregate.calls.is_empty()) {
            let mut at = row.start as usize;
            let length = take_varint(batch.bytes, &mut at) as usize;
            states.extend((length > 0).then_some((index, at)));
            row.start = (at + length) as u32;
        }
        let first = rows[0];
        let frame = keyed.layout.unpack(&bytes, rows);
        let (mut fold, mut room) = open.take().unwrap_or_else(|| {
            let fold = if batch.ends {
                Fold::new(aggregate, &frame, &starts)
            } else {
                // A group that goes on must not hold the window's buffer.
                Fold::new(aggregate, &keyed.layout.unpack_one(&bytes, first), &[0, 1])
            };
            (fold, Room::default())
        });
        let tails = if aggregate.calls.is_empty() { &[] } else { &batch.tails[..] };
        let positions: Vec<u64> = tails.iter().map(|&tail| take_position(batch.bytes, tail as usize)).collect();
        fold.add(&frame, &starts, &positions, batch.bytes, &states)?;
        if !batch.ends {
            if Overflow::takeable(&mut fold.accumulators) > self.resources.work / 4 {
                let overflow = fold.overflow.get_or_insert_with(|| Overflow::new(self.resources, width(aggregate)));
                overflow.take(&mut fold.accumulators)?;
            }
            room.fit(
                fold.accumulators.iter().map(|state| state.size()).sum(),
                self.resources,
                outlet,
                keyed,
                &fold.firsts,
            )?;
            *open = Some((fold, room));
            return Ok(());
        }
        fold.firsts = std::mem::take(&mut fold.firsts).without_origins();
        let firsts = fold.firsts.clone();
        let pushed = fold.finish().and_then(|frame| outlet.push(frame, batch.is_last, None));
        pushed.map_err(|error| after_step(error, keyed, &firsts))
    }
}

/// Pushes each row as a record without states.
fn push_alone(aggregate: &Aggregate, writer: &mut Writer, frame: &Frame, at: At) -> Result<()> {
    let (keyed, has_states) = (&aggregate.grouping.keyed, !aggregate.calls.is_empty());
    let (keys, packer) = (frame.get(keyed.key).texts(), keyed.layout.packer(frame));
    let is_abridged = is_abridged(aggregate);
    for (row, (key, position)) in keys.ranges.iter().zip(positions(keyed, frame, at)).enumerate() {
        let payload = |out: &mut Vec<u8>| {
            if is_abridged {
                return abridged::pack(&packer, row, key.of(&keys.bytes).unwrap_or_default(), out);
            }
            if has_states {
                out.push(0);
            }
            packer.pack(row, out);
        };
        writer.push(|out| key.append_to(&keys.bytes, out), |out| put_position(out, position), payload)?;
    }
    Ok(())
}

/// The accumulators of some groups whose rows come in key order.
pub(super) struct Fold<'a> {
    aggregate: &'a Aggregate,
    firsts: Frame,
    accumulators: Vec<Box<dyn Accumulator>>,
    overflow: Option<Overflow>,
}

impl<'a> Fold<'a> {
    /// For the groups of `rows` that begin at `starts`. No row is added yet.
    pub fn new(aggregate: &'a Aggregate, rows: &Frame, starts: &[u32]) -> Fold<'a> {
        let (firsts, mut accumulators) = (first_rows(&aggregate.grouping, rows, starts), accumulators(aggregate));
        accumulators.iter_mut().for_each(|state| state.resize(firsts.len() * width(aggregate)));
        Fold { aggregate, firsts, accumulators, overflow: None }
    }

    /// `states` says which rows stand for others, and where in `bytes` their states are.
    pub fn add(
        &mut self,
        rows: &Frame,
        starts: &[u32],
        positions: &[u64],
        bytes: &[u8],
        states: &[(usize, usize)],
    ) -> Result<()> {
        check_spellings(&self.aggregate.grouping, &self.firsts, rows, starts)?;
        if self.accumulators.is_empty() {
            return Ok(());
        }
        let mut groups = owners(starts);
        if let Some((cells, width)) = self.aggregate.cells {
            let cells = rows.get(cells).ints();
            groups.iter_mut().zip(cells.iter()).for_each(|(group, &cell)| *group = *group * width as u32 + cell as u32);
        }
        for &(row, mut at) in states {
            let group = std::mem::replace(&mut groups[row], NO_ROW) as usize;
            self.accumulators.iter_mut().for_each(|state| state.merge(group, bytes, &mut at));
        }
        // A worker sends rows as they are only after its last states.
        let update = Update { frame: rows, groups: &groups, positions, generation: u32::MAX };
        self.accumulators.iter_mut().for_each(|state| state.update(update));
        Ok(())
    }

    /// An error's row is an origin of the first rows.
    pub fn finish(mut self) -> Result<Frame> {
        self.overflow.map_or(Ok(()), |overflow| overflow.settle(&mut self.accumulators))?;
        let mut frame = match width(self.aggregate) {
            1 => self.firsts,
            width => self.firsts.gather(
                &(0..self.firsts.len() as u32).flat_map(|group| std::iter::repeat_n(group, width)).collect::<Vec<_>>(),
            ),
        };
        for (state, &(_, output)) in self.accumulators.into_iter().zip(&self.aggregate.calls) {
            let column: Column =
                at_origin(&frame, state.finish()).map_err(|error| error.at(self.aggregate.grouping.keyed.span))?;
            frame.set(output, column);
        }
        Ok(frame)
    }
}

struct CombineSink<'a> {
    aggregate: &'a Aggregate,
    sorter: &'a Sorter,
}

impl Sink for CombineSink<'_> {
    fn feed(&self) -> Box<dyn Feed + '_> {
        let (aggregate, room) = (self.aggregate, self.sorter.resources().work * 2 / 3);
        let writer = self.sorter.writer(aggregate.grouping.keyed.position.is_none());
        Box::new(CombineFeed { aggregate, writer, table: Some(Table::new(aggregate, 0)), room })
    }

    fn describe(&self, traits: &mut Traits) {
        traits.is_held = true;
    }
}

/// A group's first row.
struct First {
    position: u64,
    key_length: u32,
    packed: Range,
}

struct Table {
    /// Each begins with the sorter's key.
    keys: KeyTable,
    firsts: Vec<First>,
    arena: Vec<u8>,
    accumulators: Vec<Box<dyn Accumulator>>,
    rows: usize,
    generation: u32,
}

impl Table {
    fn new(aggregate: &Aggregate, generation: u32) -> Table {
        let (keys, accumulators) = (KeyTable::default(), accumulators(aggregate));
        Table { keys, firsts: Vec::new(), arena: Vec::new(), accumulators, rows: 0, generation }
    }

    fn size(&self) -> usize {
        let states: usize = self.accumulators.iter().map(|state| state.size()).sum();
        self.keys.size() + size_of_val(self.firsts.as_slice()) + self.arena.len() + states
    }

    fn add(&mut self, aggregate: &Aggregate, frame: &Frame, positions: &[u64]) {
        let keyed = &aggregate.grouping.keyed;
        let keys = frame.get(keyed.key).texts();
        let groups = match (aggregate.grouping.has_keys || aggregate.cells.is_some(), self.firsts.is_empty()) {
            (false, false) => vec![0; frame.len()],
            _ => self.keys.insert_all(&table_keys(aggregate, frame, &keys)),
        };
        if self.keys.len() > self.firsts.len() || keyed.position.is_some() {
            let packer = keyed.layout.packer(frame);
            for (row, (&group, &position)) in groups.iter().zip(positions).enumerate() {
                let known = self.firsts.get(group as usize);
                if known.is_some_and(|first| keyed.position.is_none() || first.position <= position) {
                    continue;
                }
                let start = self.arena.len();
                packer.pack(row, &mut self.arena);
                let first = First {
                    position,
                    key_length: keys.ranges[row].length() as u32,
                    packed: Range::new(start, self.arena.len()),
                };
                match self.firsts.get_mut(group as usize) {
                    Some(known) => *known = first,
                    None => self.firsts.push(first),
                }
            }
        }
        for state in &mut self.accumulators {
            state.resize(self.firsts.len());
            state.update(Update { frame, groups: &groups, positions, generation: self.generation });
        }
        self.rows += frame.len();
    }

    fn flush(&self, aggregate: &Aggregate, writer: &mut Writer) -> Result<()> {
        let mut states = Vec::new();
        for (group, first) in self.firsts.iter().enumerate() {
            states.clear();
            self.accumulators.iter().for_each(|state| state.export(group, &mut states));
            let payload = |out: &mut Vec<u8>| {
                if !self.accumulators.is_empty() {
                    put_varint(out, states.len() as u64);
                    out.extend_from_slice(&states);
                }
                first.packed.append_to(&self.arena, out);
                out.extend(is_abridged(aggregate).then_some(abridged::WHOLE));
            };
            let key = &self.keys.key(group)[..first.key_length as usize];
            writer.push(|out| out.extend_from_slice(key), |out| put_position(out, first.position), payload)?;
        }
        Ok(())
    }
}

/// Rows are combined only within one cell of a pivot, and only if they spell their keys alike.
fn table_keys(aggregate: &Aggregate, frame: &Frame, keys: &Texts) -> Texts {
    if aggregate.cells.is_none() && aggregate.grouping.spellings.is_empty() {
        return keys.clone();
    }
    let cells = aggregate.cells.map(|(cells, _)| frame.get(cells).ints());
    let spellings: Vec<Texts> = aggregate.grouping.spellings.iter().map(|&(_, slot)| frame.get(slot).texts()).collect();
    let mut longer = TextsBuilder::with_capacity(keys.len(), 2 * keys.bytes.len());
    for (row, key) in keys.ranges.iter().enumerate() {
        key.append_to(&keys.bytes, &mut longer.bytes);
        cells.iter().for_each(|cells| put_varint(&mut longer.bytes, cells[row] as u64));
        for spellings in &spellings {
            spellings.ranges[row].append_to(&spellings.bytes, &mut longer.bytes);
            longer.bytes.push(0);
        }
        longer.end();
    }
    longer.finish()
}

struct CombineFeed<'a> {
    aggregate: &'a Aggregate,
    writer: Writer<'a>,
    /// `None` once combining has been given up.
    table: Option<Table>,
    room: usize,
}

impl Feed for CombineFeed<'_> {
    fn push(&mut self, frame: Frame, at: At) -> Result<()> {
        let (aggregate, keyed) = (self.aggregate, &self.aggregate.grouping.keyed);
        let Some(table) = &mut self.table else { return push_alone(aggregate, &mut self.writer, &frame, at) };
        table.add(aggregate, &frame, &positions(keyed, &frame, at));
        let (groups, rows) = (table.firsts.len(), table.rows);
        // A few groups that keep their values must not make records too large to merge.
        let room = self.room / if groups < 64 { 8 } else { 1 };
        if table.size() > room || (rows >= TRIAL_ROWS && groups > rows / 10 * 9) {
            table.flush(aggregate, &mut self.writer)?;
            // Groups that keep every value have not shrunk either, and are better filled one at a time in the merge.
            let has_shrunk = 2 * groups <= rows && (groups < 64 || table.size() < 24 * rows + 400 * groups);
            self.table = has_shrunk.then(|| Table::new(aggregate, table.generation + 1));
            self.writer.is_sharing = self.table.is_some();
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.table.take().map_or(Ok(()), |table| table.flush(self.aggregate, &mut self.writer))?;
        self.writer.flush()
    }
}
