//! Numbers the stages of a plan, and finds which of them can be kept. None of this depends on the grant.

use std::collections::HashMap;
use std::ops::Range;

use crate::exec::place::Place;
use crate::plan::Plan;
use crate::plan::op::{Op, Start, Stream};

#[derive(Clone, Copy)]
pub(super) enum Source {
    Input(usize),
    Store(usize),
}

/// A stage that can be kept.
pub(super) struct Stage {
    pub number: usize,
    /// The stages that it alone needs. A store's are not among them, since others may read the store.
    pub replaces: Range<usize>,
    /// What is read for it.
    pub sources: Vec<Source>,
    /// Whether it is filled by one pass in which no task depends on an earlier one.
    pub is_divisible: bool,
}

#[derive(Default)]
pub(super) struct Stages {
    stages: HashMap<(usize, u8), Stage>,
    /// What comes before each store.
    stores: HashMap<usize, Before>,
}

/// All that leads up to a point in a stream.
#[derive(Clone, Default)]
struct Before {
    first_stage: usize,
    sources: Vec<Source>,
    /// A file exists only once the run has succeeded, so what writes one cannot be skipped.
    writes: bool,
    /// The pass that goes by here carries state from task to task, may stop early, or is one of several.
    is_indivisible: bool,
}

impl Before {
    fn include(&mut self, side: Before) {
        self.sources.extend(side.sources);
        self.writes |= side.writes;
    }
}

impl Stages {
    pub fn of(plan: &Plan) -> Stages {
        let mut stages = Stages::default();
        (0..plan.stores.len()).for_each(|store| stages.add_store(plan, store));
        for Stream { start, ops } in &plan.outputs {
            match ops.split_last() {
                Some((Op::Write(write), ops)) if write.encoder().is_some_and(|encoder| !encoder.has_state()) => {
                    let before = stages.walk(start, ops);
                    stages.add(Place::Output(write), &before);
                }
                _ => drop(stages.walk(start, ops)),
            }
        }
        stages
    }

    pub fn get(&self, place: Place) -> Option<&Stage> {
        self.stages.get(&place.key())
    }

    pub fn sources_of_store(&self, store: usize) -> &[Source] {
        &self.stores[&store].sources
    }

    /// After the stores that it reads, so that their numbers lie outside the range that it replaces.
    fn add_store(&mut self, plan: &Plan, number: usize) {
        if self.stores.contains_key(&number) {
            return;
        }
        let store = &plan.stores[number];
        let mut start = |start: &Start| {
            if let Start::Stored(read) = *start {
                stacker::maybe_grow(128 << 10, 2 << 20, || self.add_store(plan, read));
            }
        };
        store.stream.visit(&mut start, &mut |_| {});
        let before = self.walk(&store.stream.start, &store.stream.ops);
        self.add(Place::Store(store), &before);
        self.stores.insert(number, before);
    }

    fn add(&mut self, place: Place, before: &Before) {
        self.add_until(place, before, self.stages.len());
    }

    fn add_until(&mut self, place: Place, before: &Before, end: usize) {
        if !before.writes {
            let (number, replaces, sources) = (self.stages.len(), before.first_stage..end, before.sources.clone());
            self.stages.insert(place.key(), Stage { number, replaces, sources, is_divisible: !before.is_indivisible });
        }
    }

    fn walk(&mut self, start: &Start, ops: &[Op]) -> Before {
        let mut before = Before { first_stage: self.stages.len(), ..Before::default() };
        match *start {
            Start::Unit => {}
            Start::Scan { input, .. } => before.sources.push(Source::Input(input)),
            Start::Stored(store) => {
                before.sources.push(Source::Store(store));
                before.writes = self.stores.get(&store).is_none_or(|store| store.writes);
            }
        }
        stacker::maybe_grow(128 << 10, 2 << 20, || ops.iter().for_each(|op| self.step(op, &mut before)));
        before
    }

    fn step(&mut self, op: &Op, before: &mut Before) {
        match op {
            Op::Compute(_)
            | Op::Capture { .. }
            | Op::Explode { .. }
            | Op::Spread { .. }
            | Op::RowId(_)
            | Op::Count { .. } => {}
            // Without its state it only lets more rows through.
            Op::Thin(_) => {}
            Op::Filter { is_final, .. } => before.is_indivisible |= is_final,
            Op::Scan(_) | Op::Window(_) => before.is_indivisible = true,
            Op::Write(_) => before.writes = true,
            Op::Each { body, .. } => self.sides(body, before),
            Op::Union { other, .. } => {
                before.include(self.walk(&other.start, &other.ops));
                before.is_indivisible = true;
            }
            Op::Sort(_) | Op::Group(_) | Op::Aggregate(_) => {
                op.keyed().into_iter().for_each(|keyed| self.add(Place::Step(keyed), before));
                before.is_indivisible = false;
            }
            Op::Join(join) => {
                let right = self.walk(&join.right.start, &join.right.ops);
                self.add(Place::Right(join), &right);
                before.writes |= right.writes;
                self.add_until(Place::Left(join), before, right.first_stage);
                before.include(right);
                self.add(Place::Restored(join), &Before { is_indivisible: false, ..before.clone() });
                // Under another grant the left may stream past a table, which notes the right rows that have matched.
                before.is_indivisible |= join.keeps_right();
            }
        }
    }

    /// The streams that are joined or appended inside lists.
    fn sides(&mut self, body: &[Op], before: &mut Before) {
        for op in body {
            match op {
                Op::Each { body, .. } => self.sides(body, before),
                Op::Join(join) => before.include(self.walk(&join.right.start, &join.right.ops)),
                Op::Union { other, .. } => before.include(self.walk(&other.start, &other.ops)),
                _ => {}
            }
        }
    }
}
