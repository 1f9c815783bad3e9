//! The public interface. The command line uses nothing else.

mod closures;
mod entities;
mod manual;
mod narrow;
mod options;
mod pipeline;
mod records;
mod report;
mod rows;
mod schema;
mod script;
mod text;
mod wide;

pub use manual::Topic;
pub use options::Options;
pub use pipeline::Pipeline;
pub use report::{AssertionReport, JoinMethod, JoinReport, PassReport, Report, RowCount};
pub use rows::Rows;
pub use schema::Schema;
pub use script::Script;
pub use wide::Join;
