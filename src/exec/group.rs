//! `group`: each key's rows as one list.

use std::sync::Arc;

use super::engine::{Engine, Upstream};
use super::sink::{Sink, traits};
use super::sorting::{Outlet, after_step, push_rows};
use crate::data::{Frame, List, Range};
use crate::error::{Error, Result};
use crate::expr::describe;
use crate::expr::running::check_spelling;
use crate::format::ListPiece;
use crate::plan::op::{Group, Grouping, Keyed};
use crate::resources::{Reservation, Resources, size_text};
use crate::sort::{Batch, Writer};

/// How many times its packed size a group takes on its way through the steps and into the output.
const EXPANSION: f64 = 3.5;

/// Checks that each group of `rows` spells its keys as its row of `firsts` does.
pub(super) fn check_spellings(grouping: &Grouping, firsts: &Frame, rows: &Frame, starts: &[u32]) -> Result<()> {
    for (name, slot) in &grouping.spellings {
        let (firsts, spellings) = (firsts.get(*slot).texts(), rows.get(*slot).texts());
        for (first, &[start, end]) in firsts.iter().zip(starts.array_windows()) {
            let check = |row| check_spelling(name, first, spellings.get(row as usize));
            (start..end).try_for_each(check).map_err(|error| error.at(grouping.keyed.span))?;
        }
    }
    Ok(())
}

/// The first row of each group, with the columns that are passed on or checked.
pub(super) fn first_rows(grouping: &Grouping, rows: &Frame, starts: &[u32]) -> Frame {
    let mut wanted = grouping.passed.clone();
    wanted.extend(grouping.spellings.iter().chain(&grouping.keyed.shown).map(|&(_, slot)| slot));
    rows.clone().keep(&wanted).gather(&starts[..starts.len() - 1])
}

pub(super) fn grouped(group: &Group, rows: &Frame, starts: Vec<u32>) -> Result<Frame> {
    let firsts = first_rows(&group.grouping, rows, &starts);
    with_members(group, firsts, rows, starts)
}

fn with_members(group: &Group, firsts: Frame, rows: &Frame, starts: Vec<u32>) -> Result<Frame> {
    check_spellings(&group.grouping, &firsts, rows, &starts)?;
    Ok(firsts.with(group.output, List::new(starts, rows.clone().keep(&group.items).without_origins())))
}

/// Memory for one group that has outgrown its worker's share. One group at a time may have any.
#[derive(Default)]
pub(super) struct Room {
    size: usize,
    reservations: Vec<Reservation>,
}

impl Room {
    /// Makes room for a group of `size` bytes, whose first row is `first`.
    pub fn fit(
        &mut self,
        size: usize,
        resources: &Resources,
        outlet: &dyn Outlet,
        keyed: &Keyed,
        first: &Frame,
    ) -> Result<()> {
        let needed = (EXPANSION * size as f64) as usize;
        if needed <= resources.work {
            return Ok(());
        }
        // A pass that ends in no sorter leaves the arenas' memory unused.
        let idle = if outlet.take_room()? { resources.threads * resources.work * 3 / 2 } else { 0 };
        let more = needed.saturating_sub(resources.work + idle + self.size);
        let reservation = resources.store.reserve(more, 0).filter(|_| size < 1 << 30).ok_or_else(|| {
            let key = Some(describe(first, &keyed.shown, 0)).filter(|key| !key.is_empty());
            let group = key.map_or("a group".to_owned(), |key| format!("the group where {key}"));
            let message = format!(
                "{group} is over {}, too large to hold whole in {}",
                size_text(size),
                size_text(resources.memory)
            );
            Error::data(message)
                .at(keyed.span)
                .hint("raise --memory or add keys; a group of any size can be written as JSON, or reduced to plain values with `aggregate`")
        })?;
        self.size += more;
        self.reservations.push(reservation);
        Ok(())
    }
}

/// The group whose pieces are coming in.
#[derive(Default)]
struct Open {
    first: Frame,
    bytes: Vec<u8>,
    rows: Vec<Range>,
    room: Room,
}

impl Engine<'_> {
    pub(super) fn group(&self, group: &Group, upstream: Upstream, next: &dyn Sink) -> Result<()> {
        let keyed = &group.grouping.keyed;
        let consume = |open: &mut Open, batch: &Batch, outlet: &mut dyn Outlet| {
            let (frame, piece) = match self.take_batch(group, open, batch, outlet)? {
                Some((frame, piece)) => (frame.without_origins(), piece),
                None => return Ok(()),
            };
            let pushed =
                outlet.push(frame.clone(), batch.is_last, piece).map_err(|error| after_step(error, keyed, &frame));
            if batch.ends {
                *open = Open::default();
            }
            pushed
        };
        if self.can_stream(&group.grouping, next) {
            let push = &|writer: &mut Writer, frame: &Frame, at| push_rows(keyed, None, writer, frame, at);
            return self.stream_groups(usize::MAX, push, &consume, upstream, next);
        }
        let mut sorted = self.sorted(keyed, group.order, None, upstream)?;
        if sorted.is_empty() && !group.grouping.has_keys {
            let nothing = Frame::new(1).with(group.output, crate::data::Column::Missing(1));
            return self.single_pass(next, |worker| worker.push(nothing.clone(), true, None));
        }
        // No group will need the idle arenas' memory, and a group's runs are compressed, so edges cost much.
        if group.streamed.is_some() && !traits(next).is_held {
            sorted.widen_windows(self.resources);
        }
        self.merge(&sorted, Some(usize::MAX), true, next, |open, batch, worker| consume(open, batch, worker))?;
        sorted.close(self.resources);
        Ok(())
    }

    /// The rows that are ready once `batch` has come.
    fn take_batch(
        &self,
        group: &Group,
        open: &mut Open,
        batch: &Batch,
        outlet: &dyn Outlet,
    ) -> Result<Option<(Frame, Option<ListPiece>)>> {
        let layout = &group.grouping.keyed.layout;
        if batch.begins && batch.ends {
            return Ok(Some((
                grouped(group, &layout.unpack(batch.bytes, batch.payloads.clone()), batch.starts.clone())?,
                None,
            )));
        }
        if batch.begins {
            open.first = first_rows(&group.grouping, &layout.unpack_one(batch.bytes, batch.payloads[0]), &[0, 1]);
        }
        let (rows, piece) = if let Some(list) = group.streamed {
            (
                layout.unpack(batch.bytes, batch.payloads.clone()),
                Some(ListPiece { list, is_first: batch.begins, is_last: batch.ends }),
            )
        } else {
            for payload in &batch.payloads {
                let start = open.bytes.len();
                payload.append_to(batch.bytes, &mut open.bytes);
                open.rows.push(Range::new(start, open.bytes.len()));
            }
            let size = open.bytes.len() + open.rows.len() * 8 * (1 + layout.slots().count());
            open.room.fit(size, self.resources, outlet, &group.grouping.keyed, &open.first)?;
            if !batch.ends {
                return Ok(None);
            }
            (layout.unpack(&Arc::new(std::mem::take(&mut open.bytes)), std::mem::take(&mut open.rows)), None)
        };
        Ok(Some((with_members(group, open.first.clone(), &rows, vec![0, rows.len() as u32])?, piece)))
    }
}
