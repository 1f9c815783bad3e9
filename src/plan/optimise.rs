//! Rewrites that save passes, sorts and memory. None changes a result.

use super::liveness::{prune, reads};
use super::op::{Aggregate, Group, Grouping, Join, Keyed, Op, Sort, SpelledAlike, Start, Store, Stream, Target};
use crate::data::{Layout, Repr, Slot, SlotSet, Slots};
use crate::lang::ast::JoinKind;

/// If `is_distributed`, each source that is used inside a list becomes a store, which every process can be sent.
pub(super) fn optimise(
    mut stores: Vec<Store>,
    mut outputs: Vec<Stream>,
    slots: &Slots,
    is_distributed: bool,
) -> (Vec<Store>, Vec<Stream>) {
    let mut slots = slots.clone();
    prune(&mut stores, &mut outputs, &slots);
    let mut readers = vec![0; stores.len()];
    for stream in stores.iter().map(|store| &store.stream).chain(&outputs) {
        stream.visit(
            &mut |start| {
                if let Start::Stored(store) = start {
                    readers[*store] += 1
                }
            },
            &mut |_| {},
        );
    }
    let mut rewriter =
        Rewriter { old: stores, readers, places: Vec::new(), stores: Vec::new(), slots: &mut slots, is_distributed };
    for index in 0..rewriter.old.len() {
        let place = (rewriter.readers[index] > 1).then(|| {
            let stream = std::mem::take(&mut rewriter.old[index].stream);
            let stream = rewriter.stream(stream);
            rewriter.store(stream)
        });
        rewriter.places.push(place);
    }
    let mut outputs: Vec<Stream> = outputs.into_iter().map(|stream| rewriter.stream(stream)).collect();
    // What goes to standard output cannot be taken back, so it comes after all that could fail or start over.
    outputs.sort_by_key(|stream| matches!(stream.ops.last(), Some(Op::Write(write)) if write.target == Target::Result));
    let mut stores = rewriter.stores;
    prune(&mut stores, &mut outputs, &slots);
    outputs.iter_mut().for_each(|stream| stream_groups(&mut stream.ops));
    (stores, outputs)
}

struct Rewriter<'a> {
    old: Vec<Store>,
    readers: Vec<usize>,
    /// Where each old store went. One with a single reader is run in that reader's stream instead.
    places: Vec<Option<Start>>,
    stores: Vec<Store>,
    slots: &'a mut Slots,
    is_distributed: bool,
}

impl Rewriter<'_> {
    fn store(&mut self, stream: Stream) -> Start {
        self.stores.push(Store { stream, ..Store::default() });
        Start::Stored(self.stores.len() - 1)
    }

    fn stream(&mut self, Stream { mut start, mut ops }: Stream) -> Stream {
        while let Start::Stored(store) = start {
            if let Some(place) = &self.places[store] {
                start = place.clone();
                break;
            }
            let before = std::mem::take(&mut self.old[store].stream);
            (start, ops) = (before.start, before.ops.into_iter().chain(ops).collect());
        }
        let mut stream = Stream { start, ops: Vec::new() };
        for op in merge_windows(self.sides(ops, false)) {
            match op {
                Op::Window(aggregate) => stream = self.window_as_join(stream, aggregate),
                op => stream.ops.push(op),
            }
        }
        skip_restores(&mut stream.ops);
        sort_members(&mut stream.ops);
        stream
    }

    fn sides(&mut self, mut ops: Vec<Op>, is_in_list: bool) -> Vec<Op> {
        for op in &mut ops {
            stacker::maybe_grow(256 << 10, 4 << 20, || match op {
                Op::Each { body, .. } => *body = self.sides(std::mem::take(body), true),
                Op::Join(join) => join.right = self.side(std::mem::take(&mut join.right), is_in_list),
                Op::Union { other, .. } => *other = self.side(std::mem::take(other), is_in_list),
                _ => {}
            });
        }
        ops
    }

    fn side(&mut self, stream: Stream, is_in_list: bool) -> Stream {
        let stream = self.stream(stream);
        if is_in_list && self.is_distributed { Stream { start: self.store(stream), ops: Vec::new() } } else { stream }
    }

    /// The rows are stored, aggregated, and joined to their aggregates. So no key's rows need fit in memory.
    fn window_as_join(&mut self, stream: Stream, aggregate: Aggregate) -> Stream {
        let (start, row_id) = (self.store(stream), self.slots.add(Repr::Int));
        let keyed = Keyed { shown: Vec::new(), ..aggregate.grouping.keyed.clone() };
        let join = Join {
            kind: JoinKind::Left,
            right_key: keyed.key,
            keyed,
            right_slots: aggregate.calls.iter().map(|&(_, output)| output).collect(),
            right: Stream {
                start: start.clone(),
                ops: vec![Op::Aggregate(Aggregate {
                    grouping: Grouping { has_keys: true, ..aggregate.grouping },
                    ..aggregate
                })],
            },
            right_shown: Vec::new(),
            right_layout: Layout::default(),
            condition: None,
            overlap: None,
            is_lookup: false,
            is_zipped: false,
            is_counted: false,
            row_id,
            right_id: None,
            restored: Some(Layout::default()),
            keep: SlotSet::default(),
        };
        Stream { start, ops: vec![Op::RowId(row_id), Op::Join(Box::new(join))] }
    }
}

/// Makes one window of those with the same key that do not need each other's results.
fn merge_windows(ops: Vec<Op>) -> Vec<Op> {
    let mut merged = Vec::new();
    // The window that may still grow, what must come after it, and the slots that only exist from there on.
    let mut open: Option<(Aggregate, Vec<Op>, SlotSet)> = None;
    let close = |open: Option<(Aggregate, Vec<Op>, SlotSet)>, merged: &mut Vec<Op>| {
        merged.extend(open.into_iter().flat_map(|(window, after, _)| std::iter::once(Op::Window(window)).chain(after)));
    };
    for op in ops {
        let is_after = open
            .as_ref()
            .is_some_and(|(.., later)| reads(std::slice::from_ref(&op)).iter().any(|slot| later.contains(slot)));
        let outputs = op.outputs();
        match (op, &mut open) {
            (Op::Window(next), Some((window, _, later)))
                if !is_after && next.grouping.keyed.key == window.grouping.keyed.key =>
            {
                window.calls.extend(next.calls);
                later.extend(outputs);
            }
            (Op::Window(window), _) => {
                close(open.replace((window, Vec::new(), outputs.into_iter().collect())), &mut merged)
            }
            (op, Some((_, after, later))) if op.is_rowwise() && is_after => {
                after.push(op);
                later.extend(outputs);
            }
            (op, _) if op.is_rowwise() => merged.push(op),
            (op, _) => {
                close(open.take(), &mut merged);
                merged.push(op);
            }
        }
    }
    close(open, &mut merged);
    merged
}

/// Rows need not be put back in order for a step that sorts them again: it can go by their ids.
fn skip_restores(ops: &mut Vec<Op>) {
    for index in (0..ops.len()).rev() {
        let row_id = match &ops[index] {
            Op::Sort(Sort { restores: Some(row_id), limit: None, .. }) => *row_id,
            Op::Join(join) if join.overlap.is_none() && !join.is_zipped => join.row_id,
            _ => continue,
        };
        let ignores_order =
            |op: &Op| op.is_rowwise() || matches!(op, Op::Filter { is_final: false, .. } | Op::Explode { .. });
        match ops[index + 1..].iter_mut().find(|op| !ignores_order(op)) {
            Some(
                Op::Sort(Sort { keyed, .. })
                | Op::Group(Group { grouping: Grouping { keyed, is_adjacent: false, .. }, .. })
                | Op::Aggregate(Aggregate { grouping: Grouping { keyed, is_adjacent: false, .. }, .. }),
            ) if keyed.position.is_none() => keyed.position = Some(row_id),
            _ => continue,
        }
        match &mut ops[index] {
            Op::Join(join) => join.restored = None,
            _ => drop(ops.remove(index)),
        }
    }
}

/// `group … | within (sort …)` becomes one sort by both keys.
fn sort_members(ops: &mut Vec<Op>) {
    let is_json =
        matches!(ops.last(), Some(Op::Write(write)) if write.encoder().is_some_and(|it| it.can_stream_lists()));
    let needed = if is_json { SpelledAlike::InJson } else { SpelledAlike::Everywhere };
    for index in (0..ops.len().saturating_sub(1)).rev() {
        let (Op::Group(group), Op::Each { list, body, .. }) = (&ops[index], &ops[index + 1]) else { continue };
        let keys = body.iter().take_while(|op| matches!(op, Op::Compute(_))).count();
        let is_read_later = reads(&ops[index + 2..]).contains(*list) || !matches!(ops.last(), Some(Op::Write(_)));
        let Some(Op::Sort(sort)) =
            body.get(keys).filter(|_| *list == group.output && group.spelled_alike >= needed && !is_read_later)
        else {
            continue;
        };
        let (order, group, each) = (Some(sort.keyed.key), group.clone(), ops.remove(index + 1));
        let Op::Each { list, mut body, output, keep } = each else { continue };
        let rest = body.split_off(keys + 1);
        body.pop();
        // The members carry what the rest of the body reads, which may include what was computed for the key.
        let members = [group.members.clone(), body.iter().flat_map(Op::outputs).collect()].concat();
        let is_all = rest.is_empty();
        let grouping = Grouping { is_adjacent: false, ..group.grouping.clone() };
        body.push(Op::Group(Group { grouping, order, members, output: if is_all { output } else { list }, ..group }));
        body.extend((!is_all).then_some(Op::Each { list, body: rest, output, keep }));
        ops.splice(index..=index, body);
    }
}

/// A group can be written a piece at a time if all that happens to it is done item by item.
fn stream_groups(ops: &mut [Op]) {
    let Some(index) = ops.iter().rposition(|op| !op.is_rowwise() && !matches!(op, Op::Write(_))) else { return };
    let (before, after) = ops.split_at_mut(index + 1);
    let (Some(Op::Group(group)), Some((Op::Write(write), between))) = (before.last_mut(), after.split_last()) else {
        return;
    };
    let mut lists: Vec<Slot> = vec![group.output];
    for op in between {
        let reads_any = |ops: &[Op]| {
            let read = reads(ops);
            lists.iter().any(|&list| read.contains(list))
        };
        match op {
            Op::Each { list, body, output, .. }
                if lists.last() == Some(list) && body.iter().all(Op::is_rowwise) && !reads_any(body) =>
            {
                lists.push(*output);
            }
            _ if op.is_rowwise() && !reads_any(std::slice::from_ref(op)) => {}
            _ => return,
        }
    }
    let written: Vec<Slot> = write.slots().into_iter().filter(|slot| lists.contains(slot)).collect();
    let is_one_file = !matches!(write.target, Target::Files(_)) && write.only.is_none();
    if write.encoder().is_some_and(|encoder| encoder.can_stream_lists())
        && is_one_file
        && written == lists[lists.len() - 1..]
    {
        group.streamed = lists.pop();
    }
}
