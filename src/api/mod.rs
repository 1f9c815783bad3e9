//! The public interface. The command line uses nothing else.

mod options;
mod schema;
mod script;

pub use options::Options;
pub use schema::Schema;
pub use script::Script;
