//! Runs a plan's passes as stages on Apache Spark.
//!
//! The [`coordinator`] is the process that the user started. It has each input [`survey`]ed, so that all tasks make the
//! same plan, and then walks that plan into [`stages`]. Each is a job that the [`driver`] hands to Spark. A [`task`] is
//! gaul itself, which runs the ordinary engine on its [`share`], from one portion or key range up to the next sorter. Rows that are
//! written gather as [`parts`] in a shared [`folder`], and become outputs once all stages are done.
//!
//! A task has one thread, so a retried one gives the very same records.

mod coordinator;
mod driver;
mod folder;
mod frames;
mod order;
mod parts;
mod share;
mod stages;
mod survey;
mod task;

use std::path::PathBuf;

pub(crate) use coordinator::run_on_spark;
pub(super) use share::Task;
pub use task::run_spark_task;

/// A Spark cluster, which is reached through the `spark-submit` on the path.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Spark {
    /// Any master URL, such as `spark://head:7077` or `yarn`.
    pub master: String,
    /// Spark's settings, as keys and values.
    pub conf: Vec<(String, String)>,
    /// The `gaul` command that is shipped to the executors. It must be of this version.
    pub program: PathBuf,
}

impl Spark {
    /// With Spark's own settings.
    pub fn new(master: impl Into<String>, program: impl Into<PathBuf>) -> Spark {
        Spark { master: master.into(), conf: Vec::new(), program: program.into() }
    }
}
