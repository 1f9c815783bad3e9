//! The data phase: passes in which every worker takes batches from a source through the fused steps into a sink.

mod adjacent;
mod aggregate;
mod checkpoint;
mod counts;
mod engine;
mod group;
mod join;
mod loading;
mod narrow;
mod nested;
mod outputs;
mod pass;
mod reading;
mod sequenced;
mod session;
mod sink;
mod sorting;
mod thinning;
mod watching;
mod writing;

pub(crate) use counts::Subject;
pub(crate) use session::{Limits, Session};
