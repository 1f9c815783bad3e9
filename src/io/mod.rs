//! Bytes in and out: sources, sinks, compression, atomic files and spill files.
//!
//! Nothing here starts a thread. Each operation is split into a short ordered part and a long part that the
//! engine's workers run side by side.

mod compression;
mod input;
mod output;
mod spill;
mod system;
#[cfg(test)]
mod tests;

pub(crate) use compression::{CodecMemory, Compression, FileName};
pub(crate) use input::{Block, Input, Location};
pub use output::clean_up_on_signals;
pub(crate) use output::{Destination, Finished, Folders, Job, Output, Written, remove_provisional, uninterrupted};
pub(crate) use spill::{SpillFile, Stretch};
