//! The fused narrow steps of a pass.

use super::nested::{self, Sides};
use super::sink::{At, Feed, Sink, Traits};
use crate::data::{Frame, List, NO_ROW};
use crate::error::{Error, Result, Signal};
use crate::expr::growth;
use crate::plan::op::{Moves, Op};
use crate::resources::{MIB, Resources};

pub(super) struct Narrow<'a> {
    pub ops: &'a [Op],
    pub sides: &'a Sides<'a>,
    pub resources: &'a Resources,
    pub next: &'a dyn Sink,
}

impl Narrow<'_> {
    pub fn takes(op: &Op) -> bool {
        (op.is_rowwise() && !matches!(op, Op::Count { .. }))
            || matches!(op, Op::Filter { .. } | Op::Explode { .. } | Op::Spread { .. })
    }
}

impl Sink for Narrow<'_> {
    fn feed(&self) -> Box<dyn Feed + '_> {
        Box::new(NarrowFeed { narrow: self, next: self.next.feed() })
    }

    fn next(&self) -> Option<&dyn Sink> {
        Some(self.next)
    }

    fn describe(&self, traits: &mut Traits) {
        traits.may_stop |= self.ops.iter().any(|op| matches!(op, Op::Filter { is_final: true, .. }));
    }
}

struct NarrowFeed<'a> {
    narrow: &'a Narrow<'a>,
    next: Box<dyn Feed + 'a>,
}

impl NarrowFeed<'_> {
    fn run(&mut self, ops: &[Op], whole: Frame, at: At) -> Result<()> {
        let (fused, rest) =
            ops.split_at(ops.iter().position(|op| matches!(op, Op::Explode { .. })).unwrap_or(ops.len()));
        // A pivot's cells have to stay together until they are spread.
        let unit = fused
            .iter()
            .find_map(|op| if let Op::Spread { width, .. } = op { Some(*width) } else { None })
            .unwrap_or(1);
        let can_halve = whole.len() > unit;
        let bound = if can_halve { MIB } else { self.narrow.resources.record_limit + 2 * whole.size() };
        let mut outcome = Ok(());
        let apply = |frame: Frame, op| {
            let rows = frame.len();
            let frame = nested::apply(op, frame, None, self.narrow.sides)?;
            if matches!(op, Op::Filter { is_final: true, .. }) && frame.len() < rows {
                outcome = Err(Error::signalling(Signal::Enough, "no more rows are wanted"));
            }
            Ok::<Frame, Error>(frame)
        };
        let frame = match growth::bounded(bound, || fused.iter().try_fold(whole.clone(), apply)) {
            Err(error) if error.signal() == Some(Signal::TooLarge) && can_halve => {
                let middle = whole.len() / unit / 2 * unit;
                self.run(ops, whole.slice(0..middle), at.part(false))?;
                return self.run(ops, whole.slice(middle..whole.len()), at);
            }
            applied => applied?,
        };
        drop(whole);
        let [Op::Explode { list, moves, keeps_empty, keep }, rest @ ..] = rest else {
            return self.next.push(frame, at).and(outcome);
        };
        let list = frame.get(*list).list();
        let (frame, (rows, items)) = (frame.keep(keep), exploded(&list, *keeps_empty));
        // Long lists would make a batch many times its size.
        let row_size = frame.size() / frame.len().max(1) + list.items.size() / list.items.len().max(1);
        let most = (2 * self.narrow.resources.batch_size() / (row_size + 16)).max(1);
        let mut parts = rows.chunks(most).zip(items.chunks(most)).peekable();
        while let Some((rows, items)) = parts.next() {
            self.run(rest, explode(&frame, &list, moves, rows, items), at.part(parts.peek().is_none()))?;
        }
        outcome
    }
}

impl Feed for NarrowFeed<'_> {
    fn push(&mut self, frame: Frame, at: At) -> Result<()> {
        self.run(self.narrow.ops, frame, at)
    }

    fn next(&mut self) -> Option<&mut dyn Feed> {
        Some(&mut *self.next)
    }
}

/// For each row of an exploded list, the row and the item that it comes from.
pub(super) fn exploded(list: &List, keeps_empty: bool) -> (Vec<u32>, Vec<u32>) {
    let (mut rows, mut items) = (Vec::with_capacity(list.items.len()), Vec::with_capacity(list.items.len()));
    for (&[start, end], row) in list.offsets.array_windows().zip(0..) {
        items.extend(start..end);
        items.extend((keeps_empty && start == end).then_some(NO_ROW));
        rows.resize(items.len(), row);
    }
    (rows, items)
}

pub(super) fn explode(frame: &Frame, list: &List, moves: &Moves, rows: &[u32], items: &[u32]) -> Frame {
    frame.gather(rows).beside(list.items.moved(moves).gather(items))
}
