//! Pruning: drops what nothing reads, and tells each operation which columns to carry.

use super::op::{Aggregate, Grouping, Keyed, Op, Start, Store, Stream, visit_ops};
use crate::data::{Layout, Slot, SlotSet, Slots};

/// The slots that an operation's own work reads, beside those that it passes on.
fn inputs(op: &Op) -> Vec<Slot> {
    let keyed = |keyed: &Keyed| std::iter::once(keyed.key).chain(keyed.position).collect::<Vec<_>>();
    match op {
        Op::Compute(compute) => compute.inputs.clone(),
        Op::Capture { from: slot, .. } | Op::Each { list: slot, .. } | Op::Filter { flag: slot, .. } => vec![*slot],
        Op::Explode { list, moves, .. } => moves.iter().map(|&(from, _)| from).chain([*list]).collect(),
        Op::Scan(scan) => scan.inputs.iter().copied().chain(scan.key).collect(),
        Op::Thin(thin) => std::iter::once(thin.key).chain(thin.order).collect(),
        Op::Sort(sort) => keyed(&sort.keyed),
        Op::Group(group) => {
            [keyed(&group.grouping.keyed), spellings(&group.grouping), Vec::from_iter(group.order)].concat()
        }
        Op::Aggregate(aggregate) | Op::Window(aggregate) => {
            [keyed(&aggregate.grouping.keyed), accumulated(aggregate)].concat()
        }
        Op::Spread { cells, .. } => cells.iter().map(|&(_, from, _)| from).collect(),
        Op::Join(join) => join.keyed.shown.iter().map(|&(_, slot)| slot).chain([join.keyed.key, join.row_id]).collect(),
        Op::Write(write) => {
            let path = if let super::op::Target::Files(path) = write.target { Some(path) } else { None };
            write.slots().into_iter().chain(write.only).chain(path).collect()
        }
        Op::Count { fails, .. } => Vec::from_iter(*fails),
        Op::RowId(_) | Op::Union { .. } => Vec::new(),
    }
}

fn spellings(grouping: &Grouping) -> Vec<Slot> {
    grouping.spellings.iter().map(|&(_, slot)| slot).collect()
}

fn accumulated(aggregate: &Aggregate) -> Vec<Slot> {
    let arguments = aggregate.calls.iter().flat_map(|(function, _)| function.inputs());
    arguments.chain(aggregate.cells.map(|(cell, _)| cell)).chain(spellings(&aggregate.grouping)).collect()
}

/// The slots that these operations read, at any depth.
pub(super) fn reads(ops: &[Op]) -> SlotSet {
    let mut read = SlotSet::default();
    visit_ops(ops, &mut |_| {}, &mut |op| read.extend(inputs(op)));
    read
}

fn has_check(ops: &[Op]) -> bool {
    let mut found = false;
    visit_ops(ops, &mut |_| {}, &mut |op| found |= matches!(op, Op::Compute(compute) if compute.is_check));
    found
}

/// Operations on one frame in memory, pruned to what `results` need.
pub(super) fn for_evaluation(ops: Vec<Op>, results: &[Slot], slots: &Slots) -> Vec<Op> {
    Pruner { slots, stores: Vec::new() }.ops(ops, &mut results.iter().copied().collect())
}

/// Prunes every stream. A store keeps what any of its readers needs, and is emptied if it has none.
pub(super) fn prune(stores: &mut [Store], outputs: &mut [Stream], slots: &Slots) {
    let mut pruner = Pruner { slots, stores: vec![None; stores.len()] };
    outputs.iter_mut().for_each(|stream| pruner.stream(stream, SlotSet::default()));
    // A store reads earlier ones only.
    for index in (0..stores.len()).rev() {
        match pruner.stores[index].clone() {
            Some(live) => pruner.stream(&mut stores[index].stream, live),
            None => stores[index].stream = Stream::default(),
        }
    }
    let mut stored = Vec::new();
    for (store, live) in stores.iter_mut().zip(&pruner.stores) {
        let present = lay_out(&mut store.stream, &stored, slots);
        store.layout = Layout::new(&present, &live.clone().unwrap_or_default(), slots);
        stored.push(store.layout.slots().collect());
    }
    outputs.iter_mut().for_each(|stream| drop(lay_out(stream, &stored, slots)));
}

struct Pruner<'a> {
    slots: &'a Slots,
    /// What is read of each store, if it is read.
    stores: Vec<Option<SlotSet>>,
}

impl Pruner<'_> {
    fn stream(&mut self, stream: &mut Stream, mut live: SlotSet) {
        stream.ops = self.ops(std::mem::take(&mut stream.ops), &mut live);
        match &mut stream.start {
            Start::Scan { live: wanted, .. } => *wanted = live,
            Start::Stored(store) => self.stores[*store].get_or_insert_default().extend(live.iter()),
            Start::Unit => {}
        }
    }

    /// Goes backwards, adding to `live` what each operation that stays needs.
    fn ops(&mut self, ops: Vec<Op>, live: &mut SlotSet) -> Vec<Op> {
        let mut kept = Vec::new();
        for mut op in ops.into_iter().rev() {
            let is_read = op.outputs().into_iter().any(|slot| live.contains(slot));
            let is_needed = match &op {
                Op::Compute(compute) => is_read || compute.is_check,
                Op::Each { body, .. } => is_read || has_check(body),
                Op::Capture { .. } | Op::RowId(_) | Op::Scan(_) | Op::Window(_) => is_read,
                _ => true,
            };
            if is_needed {
                stacker::maybe_grow(256 << 10, 4 << 20, || self.narrow(&mut op, live));
                live.extend(inputs(&op));
                kept.push(op);
            }
        }
        kept.reverse();
        kept
    }

    /// Those of `live` that are among `columns`, or inside them at any depth.
    fn within(&self, columns: &[Slot], live: &SlotSet) -> SlotSet {
        let (mut found, mut pending) = (SlotSet::default(), columns.to_vec());
        while let Some(slot) = pending.pop() {
            found.extend(live.contains(slot).then_some(slot));
            pending.extend(self.slots.items(slot));
        }
        found
    }

    /// Fits `op` to what is live after it.
    fn narrow(&mut self, op: &mut Op, live: &mut SlotSet) {
        match op {
            Op::Each { body, output, keep, .. } => {
                *keep = self.slots.items(*output).iter().copied().filter(|&item| live.contains(item)).collect();
                *body = self.ops(std::mem::take(body), live);
            }
            Op::Filter { keep, .. } | Op::Thin(super::op::Thin { keep, .. }) => keep.clone_from(live),
            Op::Explode { moves, keep, .. } => {
                moves.retain(|&(_, to)| live.contains(to));
                keep.clone_from(live);
            }
            Op::Spread { cells, keep, .. } => {
                cells.retain(|&(_, _, to)| live.contains(to));
                keep.clone_from(live);
            }
            Op::Sort(sort) => sort.keyed.keep.clone_from(live),
            Op::Group(group) => {
                group.items = group.members.iter().copied().filter(|&item| live.contains(item)).collect();
                carry(&mut group.grouping, Vec::new(), live);
            }
            Op::Aggregate(aggregate) | Op::Window(aggregate) => {
                aggregate.calls.retain(|&(_, output)| live.contains(output));
                let accumulated = accumulated(aggregate);
                carry(&mut aggregate.grouping, accumulated, live);
            }
            Op::Join(join) => {
                join.keep.clone_from(live);
                if let Some((ops, flag)) = &mut join.condition {
                    live.insert(*flag);
                    *ops = self.ops(std::mem::take(ops), live);
                }
                live.extend(
                    join.overlap
                        .iter()
                        .flat_map(|overlap| [overlap.left, overlap.right])
                        .flatten()
                        .chain(join.right_id),
                );
                live.extend(
                    join.keyed.shown.iter().filter(|_| join.is_lookup).map(|&(_, slot)| slot).chain([join.row_id]),
                );
                join.keyed.keep.clone_from(live);
                // The sides may come from one source, and the right must not carry what only the left is read for.
                let mut right = self.within(&join.right_slots, live);
                right.extend(join.overlap.iter().flat_map(|overlap| overlap.right).chain(join.right_id));
                right.extend(join.right_shown.iter().map(|&(_, slot)| slot).chain([join.right_key]));
                self.stream(&mut join.right, right);
            }
            Op::Union { other, slots, keep } => {
                *keep = slots.iter().copied().filter(|&slot| live.contains(slot)).collect();
                self.stream(other, live.clone());
            }
            Op::Compute(_) | Op::Capture { .. } | Op::RowId(_) | Op::Scan(_) | Op::Write(_) | Op::Count { .. } => {}
        }
    }
}

fn carry(grouping: &mut Grouping, accumulated: Vec<Slot>, live: &SlotSet) {
    grouping.keyed.keep.clone_from(live);
    grouping.keyed.keep.extend(accumulated.into_iter().chain(spellings(grouping)));
    grouping.passed = match &grouping.firsts {
        Some(firsts) => firsts.iter().copied().filter(|&slot| live.contains(slot)).collect(),
        None => live.clone(),
    };
}

/// Goes forwards, giving each wide operation the layout of its rows. Returns the slots that the last rows have.
fn lay_out(stream: &mut Stream, stored: &[Vec<Slot>], slots: &Slots) -> Vec<Slot> {
    let mut present = match &stream.start {
        Start::Scan { binding, .. } => binding.slots(),
        Start::Stored(store) => stored[*store].clone(),
        Start::Unit => Vec::new(),
    };
    for op in &mut stream.ops {
        let lay = |keyed: &mut Keyed, present: &[Slot]| keyed.layout = Layout::new(present, &keyed.keep, slots);
        match op {
            Op::Sort(sort) => lay(&mut sort.keyed, &present),
            Op::Group(super::op::Group { grouping, .. }) | Op::Aggregate(Aggregate { grouping, .. }) => {
                lay(&mut grouping.keyed, &present);
                present.retain(|&slot| grouping.passed.contains(slot));
            }
            Op::Union { slots: common, .. } => present.clone_from(common),
            Op::Join(join) => lay(&mut join.keyed, &present),
            Op::Write(write) => {
                let paths = if let super::op::Target::Files(paths) = write.target { Some(paths) } else { None };
                write.layout = Layout::new(&present, &write.slots().into_iter().chain(paths).collect(), slots);
            }
            _ => {}
        }
        lay_out_sides(std::slice::from_mut(op), stored, slots);
        let is_test = matches!(op, Op::Join(join) if !join.gives_right());
        present.extend(op.outputs().into_iter().filter(|_| !is_test));
        if let Op::Join(join) = op {
            join.restored = join.restored.as_ref().map(|_| Layout::new(&present, &join.keep, slots));
        }
    }
    present
}

/// Lays out the streams that are joined or appended, inside lists too.
fn lay_out_sides(ops: &mut [Op], stored: &[Vec<Slot>], slots: &Slots) {
    for op in ops {
        match op {
            Op::Each { body, .. } => lay_out_sides(body, stored, slots),
            Op::Join(join) => {
                lay_out(&mut join.right, stored, slots);
                join.right_layout = Layout::new(&join.right_slots, &join.keyed.keep, slots);
            }
            Op::Union { other, .. } => drop(lay_out(other, stored, slots)),
            _ => {}
        }
    }
}
