//! Sort, group, join and reshape files far larger than memory, on one machine.

#![warn(missing_docs)]

mod api;
mod data;
mod error;
mod exec;
mod expr;
mod format;
mod io;
mod lang;
mod plan;
mod resources;
mod sort;

pub use api::{Options, Schema, Script};
pub use error::{Error, ErrorKind, Result, Span};
pub use format::{Format, ReadOptions, WriteOptions};
pub use lang::MOST_SCRIPT_BYTES;
pub use resources::{parse_size, tune_allocator};
