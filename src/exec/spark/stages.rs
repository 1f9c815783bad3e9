//! Walks a plan from its sources on, and submits a job whenever rows reach a sorter or the end of a stream.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use super::coordinator::{Coordinator, to_json};
use super::driver::{Delivery, Job};
use super::order::{Goal, Order, Outcome, Pass, Site, Sites, Work};
use super::parts::Parts;
use crate::error::{Error, Result};
use crate::exec::checkpoint::hash_plan;
use crate::exec::counts::Counts;
use crate::exec::join::Lookup;
use crate::exec::place::Place;
use crate::format::Portion;
use crate::plan::Plan;
use crate::plan::op::{Join, Op, Start, Stream, visit_ops};
use crate::resources::MIB;
use crate::sort::{Sample, boundaries};

/// A row's id has this many bits for its position.
const POSITIONS: u64 = 1 << 30;
/// Every task gets its own copy, so a larger right side is better shuffled.
const LARGEST_BROADCAST: u64 = 64 * MIB as u64;

/// The parcels for one sorter, which Spark holds.
#[derive(Default)]
struct Exchange {
    jobs: Vec<usize>,
    samples: Vec<Sample>,
    records: u64,
    size: u64,
    is_store: bool,
}

type Delivered = (Site, Rc<Exchange>);

/// Rows on their way through narrow steps, which no job has been submitted for yet.
#[derive(Default)]
struct Flow {
    starts: Vec<(Site, Vec<Portion>)>,
    /// The two sides of a join are cut at the same keys.
    shuffles: Vec<Delivered>,
    broadcasts: Vec<Delivered>,
    /// What the broadcast tables take in a task.
    table_size: usize,
    /// A step goes by the rows before, so one task has them all.
    is_serial: bool,
}

impl Flow {
    fn shuffled(shuffles: Vec<Delivered>) -> Vec<Flow> {
        vec![Flow { shuffles, ..Flow::default() }]
    }

    fn serial(flows: Vec<Flow>) -> Vec<Flow> {
        let mut all = Flow { is_serial: true, ..Flow::default() };
        for flow in flows {
            all.starts.extend(flow.starts.into_iter().map(|(site, _)| (site, Vec::new())));
            all.shuffles.extend(flow.shuffles);
            all.broadcasts.extend(flow.broadcasts);
            all.table_size += flow.table_size;
        }
        all.broadcasts.sort_by_key(|(site, _)| *site);
        all.broadcasts.dedup_by_key(|(site, _)| *site);
        vec![all]
    }
}

pub(super) struct Stages<'a> {
    coordinator: &'a Coordinator<'a>,
    plan: &'a Plan,
    sites: Sites,
    /// What a task has for broadcast tables.
    table_room: usize,
    stores: HashMap<usize, Rc<Exchange>>,
    parts: Parts,
    counts: Counts,
}

impl<'a> Stages<'a> {
    pub fn run(coordinator: &'a Coordinator<'a>, plan: &'a Plan) -> Result<(Parts, Counts)> {
        let of_task = coordinator.run.borrow().limits.clone();
        let resources = of_task.share_out(plan, &coordinator.session.datasets())?;
        let table_room = if of_task.forced_work.is_some() { 0 } else { resources.spare / 2 };
        let (stores, parts, counts) = Default::default();
        let mut stages = Stages { coordinator, plan, sites: Sites::of(plan), table_room, stores, parts, counts };
        for (number, stream) in plan.outputs.iter().enumerate() {
            let flows = stages.flows(stream)?;
            stages.submit(flows, Goal::End(number), "write")?;
        }
        Ok((stages.parts, stages.counts))
    }

    /// The flows that reach the stream's end, in the order of their rows.
    fn flows(&mut self, stream: &Stream) -> Result<Vec<Flow>> {
        let site = self.sites.get(Place::Start(&stream.start));
        let of = |portions| vec![Flow { starts: vec![(site, portions)], ..Flow::default() }];
        let flows = match stream.start {
            Start::Unit => of(Vec::new()),
            Start::Scan { input, .. } => of(self.coordinator.portions.borrow()[input].clone()),
            Start::Stored(store) => Flow::shuffled(vec![(site, self.store(store)?)]),
        };
        stacker::maybe_grow(256 << 10, 4 << 20, || {
            stream.ops.iter().try_fold(flows, |flows, op| self.through(op, flows))
        })
    }

    fn through(&mut self, op: &Op, mut flows: Vec<Flow>) -> Result<Vec<Flow>> {
        match op {
            Op::Join(join) => return self.join(join, flows),
            Op::Scan(_) | Op::Filter { is_final: true, .. } => return Ok(Flow::serial(flows)),
            Op::Union { other, .. } => flows.extend(self.flows(other)?),
            // The optimiser has made a store of each source that is used inside a list.
            Op::Each { body, .. } => {
                let mut starts = Vec::new();
                visit_ops(body, &mut |start| starts.push(start), &mut |_| {});
                for start in starts {
                    let &Start::Stored(store) = start else { continue };
                    let side = (self.sites.get(Place::Start(start)), self.store(store)?);
                    flows.iter_mut().for_each(|flow| flow.broadcasts.push(side.clone()));
                }
            }
            _ => {}
        }
        let Some(keyed) = op.keyed() else { return Ok(flows) };
        Ok(Flow::shuffled(vec![self.exchange(flows, Place::Step(keyed), !matches!(op, Op::Sort(_)), keyed.step)?]))
    }

    fn store(&mut self, number: usize) -> Result<Rc<Exchange>> {
        if !self.stores.contains_key(&number) {
            let store = &self.plan.stores[number];
            let flows = self.flows(&store.stream)?;
            let (_, exchange) = self.exchange(flows, Place::Store(store), false, "let")?;
            self.stores.insert(number, exchange);
        }
        Ok(Rc::clone(&self.stores[&number]))
    }

    fn join(&mut self, join: &Join, mut flows: Vec<Flow>) -> Result<Vec<Flow>> {
        let (step, right) = (join.keyed.step, self.flows(&join.right)?);
        let right = self.exchange(right, Place::Right(join), true, step)?;
        let size = Lookup::size(join, right.1.size, right.1.records);
        let fits = flows.iter().map(|flow| flow.table_size + size).sum::<usize>() < self.table_room;
        // No one task would know which right rows have matched nowhere.
        if fits && right.1.size <= LARGEST_BROADCAST && !join.flags_right() {
            for flow in &mut flows {
                flow.broadcasts.push(right.clone());
                flow.table_size += size;
            }
            return Ok(flows);
        }
        let joined = Flow::shuffled(vec![right, self.exchange(flows, Place::Left(join), true, step)?]);
        match join.restored {
            Some(_) => Ok(Flow::shuffled(vec![self.exchange(joined, Place::Restored(join), false, step)?])),
            None => Ok(joined),
        }
    }

    fn exchange(&mut self, flows: Vec<Flow>, place: Place, keeps_keys: bool, step: &str) -> Result<Delivered> {
        let site = self.sites.get(place);
        let exchange = self.submit(flows, Goal::Sorter { site, keeps_keys }, step)?;
        Ok((site, Rc::new(Exchange { is_store: matches!(place, Place::Store(_)), ..exchange })))
    }

    /// Where the flow's shuffles are cut, and how many tasks it has.
    fn divide(&self, flow: &Flow) -> (Vec<Vec<u8>>, usize) {
        let exchanges = || flow.shuffles.iter().map(|(_, exchange)| exchange).filter(|_| !flow.is_serial);
        let size = self.coordinator.task_size(exchanges().map(|exchange| exchange.size).sum());
        let keys = boundaries(exchanges().flat_map(|exchange| &exchange.samples), size);
        let tasks = flow.starts.iter().map(|(_, portions)| portions.len()).fold(keys.len() + 1, usize::max);
        (keys, tasks)
    }

    fn submit(&mut self, flows: Vec<Flow>, goal: Goal, step: &str) -> Result<Exchange> {
        let divisions: Vec<_> = flows.iter().map(|flow| self.divide(flow)).collect();
        let positions = POSITIONS / divisions.iter().map(|&(_, tasks)| tasks as u64).sum::<u64>();
        let (mut made, mut first_sender) = (Exchange::default(), 0);
        for (flow, (keys, tasks)) in flows.into_iter().zip(divisions) {
            let route = (!keys.is_empty()).then(|| to_json(&Order::Route(keys))).transpose()?;
            let deliver = |(site, exchange): &Delivered| Delivery {
                site: *site,
                jobs: exchange.jobs.clone(),
                route: route.clone(),
            };
            let used_up = flow.shuffles.iter().filter(|(_, exchange)| !exchange.is_store);
            let job = Job {
                name: format!("{} for `{step}`", if flow.shuffles.is_empty() { "read" } else { "merge" }),
                tasks,
                shuffles: flow.shuffles.iter().map(deliver).collect(),
                broadcasts: flow.broadcasts.iter().map(deliver).collect(),
                release: used_up.flat_map(|(_, exchange)| exchange.jobs.clone()).collect(),
                ..Job::default()
            };
            let pass = Pass {
                discoveries: self.coordinator.discoveries.get(),
                plan: hash_plan(self.plan),
                goal,
                starts: flow.starts.clone(),
                deliveries: flow.shuffles.iter().chain(&flow.broadcasts).map(|&(site, _)| site).collect(),
                broadcasts: flow.broadcasts.iter().map(|&(site, _)| site).collect(),
                first_sender,
                positions,
            };
            let (job, outcomes) = self.coordinator.submit(Work::Pass(pass), job)?;
            self.check(&flow, &outcomes)?;
            self.counts.add_tasks(outcomes.iter().map(|outcome| &outcome.counts[..]));
            for (task, outcome) in outcomes.into_iter().enumerate() {
                self.plan
                    .tallies
                    .iter()
                    .zip(outcome.tallies)
                    .for_each(|(tally, count)| _ = tally.count.fetch_add(count, Relaxed));
                outcome.parts.into_iter().for_each(|(site, length)| self.parts.add(site, (job, task), length));
                made.samples.extend(outcome.samples);
                (made.records, made.size) = (made.records + outcome.sent[0], made.size + outcome.sent[1]);
            }
            made.jobs.push(job);
            first_sender += tasks as u64;
        }
        Ok(made)
    }

    /// Gives the error of the earliest task, as a local run would, and sees that every record has arrived once.
    fn check(&self, flow: &Flow, outcomes: &[Outcome]) -> Result<()> {
        for outcome in outcomes {
            outcome.notes.iter().for_each(|note| self.coordinator.session.settings.notes.say(note));
            outcome.error.clone().map_or(Ok(()), Err)?;
        }
        for (deliveries, copies) in [(&flow.shuffles, 1), (&flow.broadcasts, outcomes.len() as u64)] {
            for (site, exchange) in deliveries {
                let (due, came) =
                    (copies * exchange.records, outcomes.iter().filter_map(|it| it.received.get(site)).sum::<u64>());
                if came != due {
                    return Err(Error::remote(
                        "the run on Spark failed",
                        format!("{due} rows were sent, and {came} arrived"),
                    ));
                }
            }
        }
        Ok(())
    }
}
