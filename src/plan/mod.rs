//! The meta phase: a script is checked against the inputs' schemas and becomes a plan of operations.

mod aggregates;
mod bounds;
mod builder;
mod coerce;
mod discover;
mod embedded;
mod endpoints;
mod explain;
mod expression;
mod functions;
mod genomic;
mod keys;
mod liveness;
mod nesting;
pub(crate) mod op;
mod optimise;
mod paths;
mod scope;
mod script;
mod select;
mod steps;
mod unify;
mod windows;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

pub(crate) use embedded::{Closure, Embedded, Receiver, RustType};
pub(crate) use explain::explain;
pub(crate) use functions::FAMILIES;
pub(crate) use script::{compile, goes_to_result};

use crate::data::{Frame, Origin, Type};
use crate::error::{Notes, Result};
use crate::format::{Dataset, ReadOptions, WriteOptions};
use op::{Op, Store, Stream};

/// What the command line says about a script.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Settings {
    pub files: Vec<PathBuf>,
    pub read: ReadOptions,
    /// Where the result goes, if to a file. Its name may give the format.
    pub output: Option<PathBuf>,
    pub write: WriteOptions,
    pub presentation: Presentation,
    pub parameters: HashMap<String, String>,
    #[serde(skip, default = "Notes::unheard")]
    pub notes: Notes,
    #[serde(skip)]
    pub embedded: Embedded,
    /// Whether to count what takes time to count.
    pub stats: bool,
    /// Whether the passes are shared among processes.
    pub is_distributed: bool,
}

/// Whom the result is for.
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Presentation {
    Data,
    Terminal,
    /// A summary of each field takes the place of the rows.
    Profile,
}

/// What the meta phase needs of the engine.
pub(crate) trait Host {
    /// The input with these files and options, and its number. It is opened once, however often it is asked for.
    fn open(&self, files: &[PathBuf], options: &ReadOptions) -> Result<(usize, Arc<Dataset>)>;
    /// Runs operations on a frame that is in memory.
    fn evaluate(&self, ops: &[Op], frame: Frame) -> Result<Frame>;
    /// Runs a plan that writes nothing, for what its checks see.
    fn discover(&self, plan: &Plan) -> Result<()>;
}

#[derive(Clone)]
pub(crate) struct Plan {
    pub stores: Vec<Store>,
    /// Run in this order.
    pub outputs: Vec<Stream>,
    /// The type of the last pipeline's rows, and whether there is a single one.
    pub row: Type,
    pub is_single: bool,
    pub reliances: Reliances,
    pub needs_all_keys: bool,
    pub tallies: Vec<Tally>,
}

impl Plan {
    /// [`Stream::visit`] of every stream.
    pub fn visit<'a>(&'a self, start: &mut dyn FnMut(&'a op::Start), op: &mut dyn FnMut(&'a Op)) {
        self.stores.iter().map(|store| &store.stream).chain(&self.outputs).for_each(|stream| stream.visit(start, op));
    }

    pub fn has_op(&self, test: impl Fn(&Op) -> bool) -> bool {
        let mut found = false;
        self.visit(&mut |_| {}, &mut |op| found |= test(op));
        found
    }
}

/// How much a plan depends on the type that was inferred for a table column.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reliance {
    /// A kernel reads every cell as a number, so the run fails by itself if the column is really text.
    Parsed,
    /// On its being int rather than float.
    Value,
    /// On its markers being missing.
    Markers,
    /// On whether JSON writes it as a string, as it does both dates and text.
    Quoting,
    /// On its exact kind.
    Kind,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Reliances {
    levels: HashMap<Origin, Reliance>,
    /// Join keys that meet text by their spelling. As floats they would meet it by value, and so match more rows.
    pub spelled_keys: Vec<Origin>,
}

impl Reliances {
    fn add(&mut self, origin: Origin, reliance: Reliance) {
        let known = self.levels.entry(origin).or_insert(reliance);
        *known = reliance.max(*known);
    }

    /// The columns of `input` with a reliance of `least` or more, in order.
    pub fn columns(&self, input: usize, least: Reliance) -> Vec<usize> {
        let relied = self.levels.iter().filter(|(origin, reliance)| origin.input == input && **reliance >= least);
        let mut columns: Vec<usize> = relied.map(|(origin, _)| origin.column).collect();
        columns.sort_unstable();
        columns
    }
}

/// A count that kernels keep for a note at the end of the run.
#[derive(Clone)]
pub(crate) struct Tally {
    pub count: Arc<AtomicU64>,
    pub note: Arc<TallyNote>,
}

type TallyNote = dyn Fn(u64) -> Option<String> + Send + Sync;

impl Tally {
    pub fn say(&self, notes: &Notes) {
        (self.note)(self.count.load(std::sync::atomic::Ordering::Relaxed)).into_iter().for_each(|note| notes.say(note));
    }
}
