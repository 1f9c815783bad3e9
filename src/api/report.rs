//! What a run did, as `--stats` shows it.

use std::fmt::{self, Display};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;

use crate::error::Span;
use crate::exec::{Session, Subject};
use crate::io::Destination;
use crate::plan::op::Target;
use crate::resources::{Chosen, Grant, peak_memory, size_text};

/// A step's text is cut to this many characters.
const LONGEST_STEP: usize = 80;

/// The summary of a run that succeeded. Rows are counted once, however often the run started over.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The rows read from each input. They may be fewer than it has if `head` stopped the reading.
    pub inputs: Vec<RowCount>,
    /// The rows written to each output.
    pub outputs: Vec<RowCount>,
    /// The joins, in the order written, except those inside `within`.
    pub joins: Vec<JoinReport>,
    /// The assertions, in the order written, except those inside `within`. Known with [`Options::stats`](crate::Options::stats).
    pub assertions: Vec<AssertionReport>,
    /// Every pass that was made, also before starting over.
    pub passes: Vec<PassReport>,
    /// The time that the whole run took.
    pub seconds: f64,
    /// The most that the whole process has had resident.
    pub peak_memory_bytes: u64,
    /// All that was written to temporary files, which is more than they held at any one time.
    pub spilled_bytes: u64,
    /// How often the run started over since the rest of an input did not have the types of its sample.
    pub restarts: u64,
    /// How often it went on with wider types from where it was.
    pub resumptions: u64,
    /// The memory budget in bytes.
    pub memory: Chosen<usize>,
    /// The number of workers.
    pub threads: Chosen<usize>,
    /// The folders for temporary files, with commas between them.
    pub tmp: Chosen<String>,
}

/// The rows of an input or an output.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct RowCount {
    /// Its name, as in messages.
    pub name: String,
    /// The number of rows.
    pub rows: u64,
}

/// How a join ran, and what found no partner in it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct JoinReport {
    /// The step as it was written.
    pub step: String,
    /// How the two sides met.
    pub method: JoinMethod,
    /// The rows that came in on the left.
    pub left_rows: u64,
    /// Those of them that matched nothing.
    pub unmatched_left: u64,
    /// The rows of the right side.
    pub right_rows: u64,
    /// Those of them that matched nothing. Known with [`Options::stats`](crate::Options::stats), and of right and full joins.
    pub unmatched_right: Option<u64>,
}

/// How a join's two sides met.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JoinMethod {
    /// The right side fitted in memory, and the left streamed past it.
    Table,
    /// Both sides were sorted by their keys.
    Sort,
    /// The left was known to be in order, and streamed past the sorted right.
    Merge,
}

/// What an assertion saw.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct AssertionReport {
    /// The step as it was written.
    pub step: String,
    /// The rows that it checked.
    pub rows: u64,
    /// Those of them that failed, and went to its `else write`.
    pub diverted: u64,
}

/// One pass over an input or over sorted rows.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PassReport {
    /// A few words on what it did.
    pub name: String,
    /// The time that it took.
    pub seconds: f64,
}

/// Gives `name` the count that `combine` makes of the one that it has and of `rows`.
fn enter(counts: &mut Vec<RowCount>, name: String, rows: u64, combine: fn(u64, u64) -> u64) {
    match counts.iter_mut().find(|known| known.name == name) {
        Some(known) => known.rows = combine(known.rows, rows),
        None => counts.push(RowCount { name, rows }),
    }
}

fn step_text(script: &str, span: Span, otherwise: &str) -> String {
    let text = script.get(span.start..span.end).filter(|text| !text.is_empty()).unwrap_or(otherwise);
    let text = crate::secrets::without_passwords(text).split_whitespace().collect::<Vec<_>>().join(" ");
    text.char_indices().nth(LONGEST_STEP).map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]))
}

/// The threads that a plan runs on, of those that it may have.
pub(super) fn threads_used(threads: usize, grant: &Grant) -> Chosen<usize> {
    let reason = if threads < grant.threads.value { "as many as fit in the memory" } else { &grant.threads.reason };
    Chosen { value: threads, reason: reason.to_owned() }
}

impl Report {
    pub(super) fn new(session: &Session, script: &str, result: &Destination, grant: Grant, time: Duration) -> Report {
        let (counts, meter) = (session.counts.borrow(), &session.limits.meter);
        let mut subjects = counts.subjects.lock().clone();
        subjects.sort_by_key(|(subject, _)| match subject {
            Subject::Input(input) => *input,
            Subject::Output(Target::Result, _) => usize::MAX,
            Subject::Output(_, span) | Subject::Assertion(span) | Subject::Join { span, .. } => span.start,
        });
        let (mut inputs, mut outputs, mut joins, mut assertions) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (subject, counted) in subjects {
            let (rows, right_rows) = (counted.rows.total(), counted.right_rows.total());
            match subject {
                // An input that is read twice has no more rows for that.
                Subject::Input(input) => enter(&mut inputs, session.input_name(input), rows, u64::max),
                Subject::Output(target, span) => {
                    let name = match target {
                        Target::Result => result.name(),
                        Target::File(path) => path.display().to_string(),
                        Target::Files(_) => step_text(script, span, "a file for each value"),
                    };
                    enter(&mut outputs, name, rows, u64::saturating_add);
                }
                Subject::Assertion(span) => {
                    let (step, diverted) = (step_text(script, span, "assert"), counted.matched.total());
                    assertions.push(AssertionReport { step, rows, diverted });
                }
                Subject::Join { step, span, has_flags } => joins.push(JoinReport {
                    step: step_text(script, span, &step),
                    method: match [&counted.is_sorted, &counted.is_zipped].map(|flag| flag.load(Relaxed)) {
                        [true, _] => JoinMethod::Sort,
                        [_, true] => JoinMethod::Merge,
                        _ => JoinMethod::Table,
                    },
                    left_rows: rows,
                    unmatched_left: rows.saturating_sub(counted.matched.total()),
                    right_rows,
                    unmatched_right: has_flags.then(|| right_rows.saturating_sub(counted.right_matched.load(Relaxed))),
                }),
            }
        }
        let folders: Vec<_> = session.limits.tmp.iter().map(|folder| folder.display().to_string()).collect();
        let passes = meter.passes().into_iter();
        Report {
            inputs,
            outputs,
            joins,
            assertions,
            passes: passes
                .map(|pass| PassReport { name: pass.name().to_owned(), seconds: pass.elapsed().as_secs_f64() })
                .collect(),
            seconds: time.as_secs_f64(),
            peak_memory_bytes: peak_memory(),
            spilled_bytes: meter.spilled.load(Relaxed),
            restarts: counts.starts.saturating_sub(1),
            resumptions: counts.resumptions,
            threads: threads_used(session.threads.get(), &grant),
            memory: grant.memory,
            tmp: Chosen { value: folders.join(", "), reason: grant.tmp.reason },
        }
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (label, counts) in [("rows in", &self.inputs), ("rows out", &self.outputs)] {
            counts
                .iter()
                .try_for_each(|count| writeln!(out, "{label}: {} ({})", HumanCount(count.rows), count.name))?;
        }
        for join in &self.joins {
            let method = match join.method {
                JoinMethod::Table => "a table in memory",
                JoinMethod::Sort => "a sort",
                JoinMethod::Merge => "a merge",
            };
            let (unmatched, rows) = (HumanCount(join.unmatched_left), HumanCount(join.left_rows));
            write!(out, "unmatched: {unmatched} of {rows} left rows")?;
            if let Some(unmatched) = join.unmatched_right {
                write!(out, ", {} of {} right rows", HumanCount(unmatched), HumanCount(join.right_rows))?;
            }
            writeln!(out, " (`{}`, by {method})", join.step)?;
        }
        for AssertionReport { step, rows, diverted } in &self.assertions {
            writeln!(out, "failed: {} of {} rows (`{step}`)", HumanCount(*diverted), HumanCount(*rows))?;
        }
        for (pass, number) in self.passes.iter().zip(1..) {
            writeln!(out, "pass {number}: {:.2} s ({})", pass.seconds, pass.name)?;
        }
        writeln!(out, "time: {:.2} s", self.seconds)?;
        writeln!(out, "restarts: {}, resumptions: {}", self.restarts, self.resumptions)?;
        writeln!(out, "peak memory: {}", HumanBytes(self.peak_memory_bytes))?;
        writeln!(out, "spilled: {}", HumanBytes(self.spilled_bytes))?;
        writeln!(out, "memory: {} ({})", size_text(self.memory.value), self.memory.reason)?;
        writeln!(out, "threads: {} ({})", self.threads.value, self.threads.reason)?;
        writeln!(out, "temporary folder: {} ({})", self.tmp.value, self.tmp.reason)
    }
}
