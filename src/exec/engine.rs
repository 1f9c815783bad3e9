//! Turns a stream's operations into passes.
//!
//! It goes from the last operation to the first. A narrow one becomes a sink in front of those after it. A wide one
//! first runs all that is before it into a sorter, and is then the source of the next pass.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;

use super::checkpoint::Keeping;
use super::counts::Counts;
use super::narrow::Narrow;
use super::nested::Sides;
use super::outputs::Outputs;
use super::place::Place;
use super::reading::Inputs;
use super::sequenced::{Carries, RowIds, Sequenced};
use super::sink::{Inspect, Sink};
use super::spark::Task;
use super::thinning::Thinning;
use super::watching::Whereabouts;
use crate::data::Frame;
use crate::error::{Notes, Result};
use crate::plan::Plan;
use crate::plan::op::{Op, Start, Stream};
use crate::resources::Resources;
use crate::sort::{Sorted, Sorter};

pub(super) struct Engine<'a> {
    pub plan: &'a Plan,
    pub resources: &'a Arc<Resources>,
    pub notes: &'a Notes,
    pub inputs: Inputs,
    /// `None` in a run that writes nothing.
    pub outputs: Option<&'a Outputs>,
    pub carries: &'a Carries,
    pub counts: &'a Counts,
    pub whereabouts: Whereabouts,
    /// For each store, its rows once they are there, and how many readings of it are still to come.
    pub stores: Vec<Mutex<(Option<Arc<Sorted>>, usize)>>,
    pub tasks_done: AtomicU64,
    /// `None` without a checkpoint.
    pub keeping: Option<&'a Keeping<'a>>,
    /// `None` unless this process is a task on Spark.
    pub task: Option<&'a Task<'a>>,
}

impl<'a> Engine<'a> {
    pub fn new(
        plan: &'a Plan,
        resources: &'a Arc<Resources>,
        notes: &'a Notes,
        inputs: Inputs,
        outputs: Option<&'a Outputs>,
        carries: &'a Carries,
        counts: &'a Counts,
    ) -> Self {
        let stores: Vec<_> = plan.stores.iter().map(|_| Mutex::new((None, 0))).collect();
        plan.visit(
            &mut |start| {
                if let Start::Stored(store) = start {
                    stores[*store].lock().1 += 1
                }
            },
            &mut |_| {},
        );
        let (whereabouts, tasks_done) = Default::default();
        Engine {
            plan,
            resources,
            notes,
            inputs,
            outputs,
            carries,
            counts,
            whereabouts,
            stores,
            tasks_done,
            keeping: None,
            task: None,
        }
    }

    pub fn keeping(self, keeping: Option<&'a Keeping<'a>>) -> Self {
        Engine { keeping, tasks_done: keeping.map_or(0, Keeping::tasks_done).into(), ..self }
    }

    /// Whether each pass is run from its first row to its last, so that a step can stream over rows that are in order.
    pub fn runs_whole_passes(&self) -> bool {
        self.keeping.is_none() && self.task.is_none()
    }

    pub fn run(&self) -> Result<()> {
        self.plan.outputs.iter().try_for_each(|stream| self.stream(stream, &Inspect(|_, _| Ok(()))))
    }

    pub fn stream(&self, stream: &Stream, sink: &dyn Sink) -> Result<()> {
        self.ops(&stream.start, &stream.ops, sink)
    }

    /// Sends the rows that `ops` make of `start` into `next`.
    pub fn ops(&self, start: &Start, ops: &[Op], next: &dyn Sink) -> Result<()> {
        let Some((last, before)) = ops.split_last() else { return self.start(start, next) };
        if self.task.is_some_and(|task| task.passes_over(last)) {
            return Ok(());
        }
        let upstream = |sink: &dyn Sink| self.ops(start, before, sink);
        let _step = last.keyed().map(|keyed| self.whereabouts.enter(keyed.step));
        stacker::maybe_grow(512 << 10, 4 << 20, || match last {
            Op::Sort(sort) => self.sort(sort, &upstream, next),
            Op::Group(group) => self.group(group, &upstream, next),
            Op::Aggregate(aggregate) => self.aggregate(aggregate, &upstream, next),
            Op::Join(join) => self.counted_join(join, self.revisitable(start, before, join), &upstream, next),
            Op::Union { other, .. } => upstream(next).and_then(|()| self.stream(other, next)),
            Op::Scan(scan) => Sequenced::run(
                scan,
                self.carries,
                before.iter().filter(|op| matches!(op, Op::Scan(_))).count(),
                &upstream,
                next,
            ),
            Op::Thin(thin) => upstream(&Thinning { thin, room: self.resources.work / 4, next }),
            Op::RowId(slot) => upstream(&RowIds { slot: *slot, next }),
            Op::Count { span, fails } => self.count_checked(*span, *fails, &upstream, next),
            Op::Write(write) => self.write(write, &upstream, next),
            _ => {
                let (before, fused) =
                    ops.split_at(ops.iter().rposition(|op| !Narrow::takes(op)).map_or(0, |wide| wide + 1));
                let sides = Sides::load(self, fused)?;
                self.ops(start, before, &Narrow { ops: fused, sides: &sides, resources: self.resources, next })
            }
        })
    }

    fn start(&self, start: &Start, sink: &dyn Sink) -> Result<()> {
        let share = self.task.map_or(Some(None), |task| task.share_of(start));
        match start {
            Start::Stored(number) if self.task.is_some() => {
                let sorter = Sorter::new(self.resources, None);
                self.task.iter().try_for_each(|task| task.import(Place::Start(start), &sorter))?;
                self.replay(&sorter.finish(true)?, &self.plan.stores[*number].layout, None, sink)
            }
            _ if share.is_none() => Ok(()),
            Start::Unit => self.single_pass(sink, |worker| worker.push(Frame::new(1), true, None)),
            Start::Scan { input, binding, live } => {
                self.counting_input(*input, sink, &|sink| self.read(*input, binding, live, share.flatten(), sink))
            }
            Start::Stored(number) => {
                let store = &self.plan.stores[*number];
                let known = self.stores[*number].lock().0.take();
                let rows = known.map_or_else(|| self.store(store).map(Arc::new), Ok)?;
                {
                    let (kept, readings) = &mut *self.stores[*number].lock();
                    *readings -= 1;
                    *kept = (*readings > 0).then(|| Arc::clone(&rows));
                }
                self.replay(&rows, &store.layout, None, sink)
            }
        }
    }
}

/// Runs all that comes before an operation into the sink that it is given.
pub(super) type Upstream<'a> = &'a dyn Fn(&dyn Sink) -> Result<()>;
