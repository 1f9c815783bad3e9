//! Operations on one frame in memory: a batch, or the items of a batch's lists.
//!
//! Items are in the order of their origins, the rows that own them, and each row's items are a stream of their own.

use std::sync::Arc;

use parking_lot::Mutex;

use super::aggregate::Fold;
use super::engine::Engine;
use super::group::grouped;
use super::join::Lookup;
use super::narrow::{explode, exploded};
use super::sequenced::run_starts;
use super::sink::{Inspect, at_origin};
use crate::data::{Frame, List, Slot, SlotSet};
use crate::error::{Error, Result};
use crate::expr::running::Carry;
use crate::plan::op::{Aggregate, Op, Stream};
use crate::resources::{Reservation, size_text};
use crate::sort::order_in_lists;

/// The sources that are joined or appended inside lists, each with its operation. They have to fit in memory.
#[derive(Default)]
pub(super) struct Sides<'a> {
    lookups: Vec<(&'a Op, Lookup<'a>)>,
    appended: Vec<(&'a Op, (Frame, Vec<Reservation>))>,
}

impl<'a> Sides<'a> {
    pub fn load(engine: &Engine, ops: &'a [Op]) -> Result<Sides<'a>> {
        let (mut sides, mut pending) = (Sides::default(), vec![ops]);
        let too_large = || {
            let error = Error::data(format!(
                "a source used inside `within` does not fit in {}",
                size_text(engine.resources.memory)
            ));
            error.hint("`explode` the list and use the source on its rows, or raise --memory")
        };
        while let Some(ops) = pending.pop() {
            for op in ops {
                match op {
                    Op::Each { body, .. } => pending.push(body),
                    Op::Join(join) => {
                        sides.lookups.push((op, engine.lookup(join)?.ok_or_else(|| too_large().at(join.keyed.span))?))
                    }
                    Op::Union { other, keep, .. } => {
                        sides.appended.push((op, collect(engine, other, keep, &too_large)?))
                    }
                    _ => {}
                }
            }
        }
        Ok(sides)
    }
}

fn side<'a, T>(sides: &'a [(&Op, T)], op: &Op) -> Result<&'a T> {
    let found = sides.iter().find(|(known, _)| std::ptr::eq(*known, op));
    found.map(|(_, side)| side).ok_or_else(|| Error::meta("another source cannot be used here"))
}

fn collect(
    engine: &Engine,
    stream: &Stream,
    keep: &SlotSet,
    too_large: &(dyn Fn() -> Error + Sync),
) -> Result<(Frame, Vec<Reservation>)> {
    let (parts, store) = (Mutex::new(Vec::new()), &engine.resources.store);
    let sink = Inspect(|frame: Frame, at: super::sink::At| {
        let frame = frame.keep(keep);
        let reservation = store.reserve(4 * frame.size(), 0).ok_or_else(too_large)?;
        parts.lock().push((at.position, frame, reservation));
        Ok(())
    });
    engine.stream(stream, &sink)?;
    let mut parts = parts.into_inner();
    parts.sort_by_key(|(position, ..)| *position);
    let whole = Frame::concat(&parts.iter().map(|(_, frame, _)| frame).collect::<Vec<_>>());
    Ok((whole, parts.into_iter().map(|(.., reservation)| reservation).collect()))
}

pub(super) fn apply_all(ops: &[Op], frame: Frame, outer: Option<&Frame>, sides: &Sides) -> Result<Frame> {
    ops.iter().try_fold(frame, |frame, op| apply(op, frame, outer, sides))
}

/// `outer` is the frame whose items these are. An error's row is an origin of `frame`.
pub(super) fn apply(op: &Op, mut frame: Frame, outer: Option<&Frame>, sides: &Sides) -> Result<Frame> {
    let order = |frame: &Frame, key: Slot| order_in_lists(&frame.origins(), &frame.get(key).texts());
    match op {
        Op::Compute(compute) => {
            let columns = at_origin(&frame, (compute.kernel)(&frame)).map_err(|error| error.at(compute.span))?;
            compute.outputs.iter().zip(columns).for_each(|(&slot, column)| frame.set(slot, column));
        }
        Op::Capture { from, to } => {
            let (column, owners) = (outer.unwrap_or(&frame).get(*from), frame.origins());
            if let crate::data::Column::List(list) = column {
                let items: usize = owners.iter().map(|&owner| list.range(owner as usize).len()).sum();
                let copies = items.saturating_sub(list.items.len());
                crate::expr::growth::claim(copies * 24, "a list that is repeated for each item of another")?;
            }
            let is_one_each = owners.len() == column.len()
                && owners.iter().zip(0..).fold(true, |all, (&owner, row)| all & (owner == row));
            let column = if is_one_each {
                column.clone()
            } else {
                column.gather(&owners.iter().map(|&owner| owner as u32).collect::<Vec<_>>())
            };
            frame.set(*to, column);
        }
        Op::Each { list, body, output, keep } => {
            let list = frame.get(*list).list();
            let items =
                stacker::maybe_grow(128 << 10, 2 << 20, || apply_all(body, list.owned_items(), Some(&frame), sides));
            let items = at_origin(&frame, items)?.keep(keep);
            let changed = match body.iter().all(Op::is_rowwise) {
                true => List { offsets: list.offsets, items: Arc::new(items.without_origins()) },
                false => List::from_owned(items, frame.len()),
            };
            frame.set(*output, changed);
        }
        Op::Filter { flag, keep, .. } => {
            let flags = frame.get(*flag).bools();
            return Ok(frame.keep(keep).filter(&flags));
        }
        Op::Explode { list, moves, keeps_empty, keep } => {
            let list = frame.get(*list).list();
            let (rows, items) = exploded(&list, *keeps_empty);
            return Ok(explode(&frame.keep(keep), &list, moves, &rows, &items));
        }
        Op::Spread { width, cells, keep } => {
            let cell = |cell: usize| (cell..frame.len()).step_by(*width).map(|row| row as u32).collect::<Vec<_>>();
            let mut spread = frame.clone().keep(keep).gather(&cell(0));
            cells.iter().for_each(|&(index, from, to)| spread.set(to, frame.get(from).gather(&cell(index))));
            return Ok(spread);
        }
        Op::Thin(_) | Op::Count { .. } => {}
        Op::RowId(slot) => frame.set(*slot, Vec::from_iter(0..frame.len() as i64)),
        Op::Scan(scan) => {
            let (mut starts, owners) = (run_starts(&frame, scan.key, &mut None), frame.origins());
            starts
                .iter_mut()
                .skip(1)
                .zip(owners.array_windows())
                .for_each(|(is_start, [before, owner])| *is_start |= before != owner);
            let column = at_origin(&frame, (scan.kernel)(&frame, &starts, &mut Carry::default()));
            frame.set(scan.output, column.map_err(|error| error.at(scan.span))?);
        }
        Op::Sort(sort) => {
            let (rows, _) = order(&frame, sort.keyed.key);
            return Ok(frame.keep(&sort.keyed.keep).gather(&rows));
        }
        Op::Group(group) => {
            let (rows, starts) = order(&frame, group.grouping.keyed.key);
            return grouped(group, &frame.keep(&group.grouping.keyed.keep).gather(&rows), starts);
        }
        Op::Aggregate(aggregate) => {
            let (rows, starts) = order(&frame, aggregate.grouping.keyed.key);
            return fold(aggregate, frame, &rows, &starts);
        }
        Op::Window(aggregate) => {
            let (rows, starts) = order(&frame, aggregate.grouping.keyed.key);
            let mut groups = vec![0; frame.len()];
            for (&[start, end], group) in starts.array_windows().zip(0..) {
                rows[start as usize..end as usize].iter().for_each(|&row| groups[row as usize] = group);
            }
            let results = fold(aggregate, frame.clone(), &rows, &starts)?;
            aggregate.calls.iter().for_each(|&(_, output)| frame.set(output, results.get(output).gather(&groups)));
        }
        Op::Join(_) => return side(&sides.lookups, op)?.join_items(&frame, outer, sides),
        Op::Union { keep, .. } => return Ok(append(frame.keep(keep), &side(&sides.appended, op)?.0)),
        Op::Write(write) => return Err(Error::meta("a file cannot be written here").at(write.span)),
    }
    Ok(frame)
}

fn fold(aggregate: &Aggregate, frame: Frame, rows: &[u32], starts: &[u32]) -> Result<Frame> {
    let sorted = frame.keep(&aggregate.grouping.keyed.keep).gather(rows);
    let mut fold = Fold::new(aggregate, &sorted, starts);
    fold.add(&sorted, starts, &vec![0; sorted.len()], &[], &[])?;
    fold.finish()
}

/// Puts all of `more` after each owner's items.
fn append(items: Frame, more: &Frame) -> Frame {
    let (owners, mut rows, mut origins) = (items.origins(), Vec::new(), Vec::new());
    let mut start = 0;
    for run in owners.chunk_by(|left, right| left == right) {
        rows.extend((start..start + run.len()).chain(items.len()..items.len() + more.len()).map(|row| row as u32));
        origins.resize(rows.len(), run[0]);
        start += run.len();
    }
    Frame::concat(&[&items, more]).gather(&rows).with_origins(origins)
}
