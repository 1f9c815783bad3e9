//! What the coordinator tells the tasks of one job, and what each of them reports.

use std::collections::HashMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::exec::counts::{Subject, Totals};
use crate::exec::limits::Limits;
use crate::exec::place::Place;
use crate::format::{Portion, ReadOptions};
use crate::plan::op::Op;
use crate::plan::{Plan, Settings};
use crate::sort::Sample;

pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A place's number, which is the same in every process that has made the plan.
pub(super) type Site = usize;

pub(super) struct Sites(HashMap<(usize, u8), Site>);

impl Sites {
    pub fn of(plan: &Plan) -> Sites {
        let (mut starts, mut places) = (Vec::new(), Vec::from_iter(plan.stores.iter().map(Place::Store)));
        plan.visit(&mut |start| starts.push(Place::Start(start)), &mut |op| places.extend(places_of(op)));
        Sites(starts.into_iter().chain(places).map(Place::key).zip(0..).collect())
    }

    pub fn get(&self, place: Place) -> Site {
        self.0[&place.key()]
    }
}

pub(super) fn places_of(op: &Op) -> Vec<Place<'_>> {
    match op {
        Op::Join(join) => vec![Place::Right(join), Place::Left(join), Place::Restored(join)],
        Op::Write(write) => vec![Place::Output(write)],
        op => op.keyed().map(Place::Step).into_iter().collect(),
    }
}

/// What all jobs of a run have in common.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Run {
    pub version: String,
    pub working_folder: PathBuf,
    pub shared_folder: PathBuf,
    pub script: String,
    pub settings: Settings,
    /// Each task's. Without a temporary folder, it takes its node's.
    pub limits: Limits,
    /// For each input so far, a hash of its files' names, sizes and times.
    pub inputs: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    /// Cuts parcels at these keys.
    Route(Vec<Vec<u8>>),
    Work {
        run: Box<Run>,
        job: usize,
        work: Work,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Work {
    /// Each task has one of the portions.
    Survey {
        files: Vec<PathBuf>,
        options: Box<ReadOptions>,
        portions: Vec<Portion>,
    },
    Pass(Pass),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Pass {
    /// How many steps have had their keys discovered. If there is another, this is a pass of its discovery.
    pub discoveries: usize,
    pub plan: u64,
    pub goal: Goal,
    /// The starts that are read, each with a portion for each task, or with none if one task reads all.
    pub starts: Vec<(Site, Vec<Portion>)>,
    /// The sorters and the starts of stores whose rows come through Spark.
    pub deliveries: Vec<Site>,
    /// Those of them that every task has whole.
    pub broadcasts: Vec<Site>,
    /// The first task's place among all that share the goal, and how many positions each of those has.
    pub first_sender: u64,
    pub positions: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Goal {
    Sorter {
        site: Site,
        keeps_keys: bool,
    },
    /// The end of one of the plan's output streams.
    End(usize),
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Outcome {
    pub error: Option<Error>,
    pub notes: Vec<String>,
    pub peak_memory: u64,
    pub spilled: u64,
    /// Of a survey, the number of its last line.
    pub lines: u64,
    pub samples: Vec<Sample>,
    /// Records, and their bytes before and after compression.
    pub sent: [u64; 3],
    pub received: HashMap<Site, u64>,
    /// The length of each part that it has written.
    pub parts: Vec<(Site, u64)>,
    pub counts: Vec<(Subject, Totals)>,
    pub tallies: Vec<u64>,
}
