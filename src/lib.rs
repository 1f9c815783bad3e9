//! Sort, group, join and reshape files far larger than memory, on one machine.

mod error;
mod lang;

mod data;
mod format;
mod io;
mod resources;

pub use error::{Error, ErrorKind, Result, Span};
