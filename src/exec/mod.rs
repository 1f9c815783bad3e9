//! The data phase: passes in which every worker takes batches from a source through the fused steps into a sink.

mod adjacent;
mod aggregate;
mod checkpoint;
mod counts;
mod engine;
mod group;
mod join;
mod limits;
mod loading;
mod narrow;
mod nested;
mod outputs;
mod pass;
mod place;
mod reading;
mod sequenced;
mod session;
mod sink;
mod sorting;
mod spark;
mod thinning;
mod watching;
mod writing;

pub(crate) use counts::Subject;
pub(crate) use limits::Limits;
pub(crate) use session::Session;
pub(crate) use spark::run_on_spark;
pub use spark::{Spark, run_spark_task};
